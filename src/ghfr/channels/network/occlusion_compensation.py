"""A linear model of the bias that masking part of a probe adds to its network features.

The fill color moves every face's features in nearly the same direction, which would favor the photos in that
direction. The bias is modeled as linear in each cell's occluded fraction, and is fitted on masked reference probes.
"""

from collections.abc import Iterator

import numpy as np

from ghfr.channels.network.feature_map_geometry import FeatureMapGeometry
from ghfr.preprocessing.alignment import CROP_HEIGHT, CROP_WIDTH
from ghfr.preprocessing.masks import REGIONS
from ghfr.runtime.array_types import BoolArray, Float32Array
from ghfr.runtime.parallel import limit_blas_threads

_RIDGE_PENALTY = 1.5
_MAX_OCCLUDED_FRACTION = 0.8  # of the crop
_REGION_FREQUENCIES = {"hair": 4, "outline": 3}  # relative to 1 for the other regions


def generate_training_masks() -> Iterator[BoolArray]:
    """Yield an endless seeded sequence of (HEIGHT, WIDTH) bool masks: named regions, cropped borders and ellipses."""
    rng, (y, x) = np.random.default_rng(0), np.indices((CROP_HEIGHT, CROP_WIDTH))
    regions = np.array([*REGIONS.values()])
    frequencies = np.array([_REGION_FREQUENCIES.get(name, 1) for name in REGIONS])
    while True:
        uniform_draw = rng.random()
        if uniform_draw < 0.7:
            mask = rng.choice(regions, rng.integers(1, 4), replace=False, p=frequencies / frequencies.sum()).any(axis=0)
        elif uniform_draw < 0.85:
            left, right, top, bottom = rng.uniform(0, (25, 25, 40, 25))
            mask = (x < left) | (x >= CROP_WIDTH - right) | (y < top) | (y >= CROP_HEIGHT - bottom)
        else:
            center_x, center_y, radius_x, radius_y = rng.uniform((20, 30, 8, 8), (80, 105, 35, 35))
            mask = np.hypot((x - center_x) / radius_x, (y - center_y) / radius_y) < 1
        if mask.mean() < _MAX_OCCLUDED_FRACTION:
            yield mask


def count_regressors(grid_size: int) -> int:
    """Return the number of cells in the left half of the grid, with its middle column. The right half mirrors it."""
    return grid_size * (grid_size // 2 + 1)


def compute_occluded_fractions(geometry: FeatureMapGeometry, patch_mask: BoolArray | None) -> Float32Array:
    """Return the (regressors,) float32 fraction of each left-half cell that `patch_mask` excludes."""
    visibility = geometry.compute_cell_visibility(patch_mask).reshape(geometry.grid_size, geometry.grid_size)
    return 1 - visibility[:, : geometry.grid_size // 2 + 1].ravel()


def fit_occlusion_offsets(occluded_fractions: Float32Array, feature_changes: Float32Array) -> Float32Array:
    """Fit a ridge regression of (n, cells, values) `feature_changes` on (n, regressors) `occluded_fractions`.

    Returns:
        The coefficients, (regressors, cells, values) float32.
    """
    with limit_blas_threads():
        gram = occluded_fractions.T @ occluded_fractions + _RIDGE_PENALTY * np.eye(occluded_fractions.shape[1])
        sample_weights = np.linalg.solve(gram, occluded_fractions.T)
        return np.asarray(np.tensordot(sample_weights, feature_changes, 1), np.float32)
