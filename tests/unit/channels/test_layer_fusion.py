"""The SVM that weights a template's layers."""

import numpy as np
import pytest

from ghfr.channels.patches.layer_fusion import create_uniform_weights, fit_svm_weights

IS_MATED = np.eye(80, dtype=bool)


def test_svm_weights_favor_discriminative_layer():
    scores = np.random.default_rng(0).normal(size=(3, 80, 80)).astype(np.float32)
    scores[1] += 6 * IS_MATED
    weights = fit_svm_weights(scores, IS_MATED)
    assert weights[1] > 0.5
    assert abs(weights).sum() == pytest.approx(1)


def test_svm_weights_with_reversed_ranking_fall_back_to_uniform():
    scores = (np.random.default_rng(0).normal(size=(3, 80, 80)) + 0.5 * IS_MATED).astype(np.float32)
    np.testing.assert_array_equal(fit_svm_weights(scores, IS_MATED), create_uniform_weights(3))
