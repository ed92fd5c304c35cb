"""The patch grid: 10×10 patches with 50% overlap on the 100×125 crop, numbered in row-major order."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ghfr.preprocessing.alignment import CROP_HEIGHT, CROP_WIDTH
from ghfr.runtime.array_types import BoolArray, Float64Array

PATCH_SIZE = 10
PATCH_STRIDE = 5
PATCH_TOPS = np.arange(0, CROP_HEIGHT - PATCH_SIZE + 1, PATCH_STRIDE, dtype=np.int32)
PATCH_LEFTS = np.arange(0, CROP_WIDTH - PATCH_SIZE + 1, PATCH_STRIDE, dtype=np.int32)
GRID_ROWS, GRID_COLUMNS = len(PATCH_TOPS), len(PATCH_LEFTS)
PATCH_COUNT = GRID_ROWS * GRID_COLUMNS


def compute_patch_coverage(pixel_mask: BoolArray) -> Float64Array:
    """Return the fraction of each patch that is set in `pixel_mask` (125, 100), as (GRID_ROWS, GRID_COLUMNS)."""
    patches = sliding_window_view(pixel_mask, (PATCH_SIZE, PATCH_SIZE))[::PATCH_STRIDE, ::PATCH_STRIDE]
    return np.asarray(patches.mean(axis=(2, 3)))
