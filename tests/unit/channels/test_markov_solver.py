"""The solver for the Markov network's weights, compared with the general-purpose solver Clarabel."""

from dataclasses import replace

import numpy as np
import pytest

from ghfr.channels.patches.descriptors.hog import Hog
from ghfr.channels.patches.encoder import Feature, PatchEncoder
from ghfr.channels.patches.markov_solver import DEFAULT_PRECISION
from support.reference_implementations import HIGH_PRECISION, QuadraticProgram
from support.synthetic_data import make_crop, make_crops

TWO_LAYER_FEATURE = Feature(Hog(), neighbours=(6, 17), radius=3, steps=2)


def make_program(reference_crops=None, crop=None, **feature_overrides):
    reference_crops = make_crops(range(20)) if reference_crops is None else reference_crops
    references = PatchEncoder([replace(TWO_LAYER_FEATURE, **feature_overrides)], [None], reference_crops)
    return QuadraticProgram(references, 0, make_crop(99) if crop is None else crop)


@pytest.mark.parametrize(("alpha", "layer"), [(0.025, 0), (0.025, 1), (0.0, 1), (0.5, 0)])
def test_objective_at_high_precision_matches_clarabel(alpha, layer):
    (gap,) = make_program(alpha=alpha).compute_optimality_gaps(layer, HIGH_PRECISION)
    assert abs(gap) < 1e-4


@pytest.mark.slow
def test_objective_at_default_precision_is_near_optimal(model):
    program = QuadraticProgram(model.patches.encoders["probe"], 0, make_crop(99, "sketch"))
    high_precision_gap, default_gap = program.compute_optimality_gaps(0, HIGH_PRECISION, DEFAULT_PRECISION)
    assert abs(high_precision_gap) < 1e-4
    assert high_precision_gap < default_gap < 2e-3


def test_weights_are_convex_sparse_and_limited_to_k_neighbors():
    weights = make_program().solve_weights(DEFAULT_PRECISION)
    assert weights.min() == 0
    np.testing.assert_allclose(weights.sum(axis=-1), 1, atol=1e-5)
    assert not weights[0, :, 6:].any()
    assert 2 < np.count_nonzero(weights[1], axis=-1).mean() < 12


def test_weights_for_duplicate_and_constant_faces_are_finite():
    constant_crop = np.full((125, 100), 200, np.uint8)
    reference_crops = np.array([constant_crop] * 10 + [make_crop(0)] * 10)
    weights = make_program(reference_crops, constant_crop).solve_weights(HIGH_PRECISION)
    np.testing.assert_allclose(weights.sum(axis=-1), 1, atol=1e-5)
