"""Lowe's SIFT descriptor, upright and at one scale, with the conventions of VLFeat's dense SIFT."""

from dataclasses import dataclass

import numpy as np

from ghfr.channels.patches.descriptors.pooling import bin_orientations, compute_gradients, pool_cells, transpose_pooled
from ghfr.preprocessing.patch_grid import PATCH_SIZE
from ghfr.runtime.array_types import Float32Array, Int32Array, UInt8Array
from ghfr.runtime.errors import check_setting
from ghfr.runtime.jit import kernel

_CELLS_PER_AXIS = 4
_BIN_COUNT = 8
_WINDOW_SIGMA_CELLS = 2
_CLIP_THRESHOLD = np.float32(0.2)
_EPSILON = np.finfo(np.float32).eps


@dataclass(frozen=True)
class Sift:
    """The `vl_dsift` descriptor of the frame centered on a patch, with a Gaussian window and no smoothing.

    Each of the 4×4 cells, in row-major order, has 8 orientations. A descriptor has unit norm, or is zero where the
    image is constant. Gradients are replicated beyond the image's border. VLFeat does that for the tails of its cells,
    and here it also covers the frames that extend beyond the image, which VLFeat omits.

    VLFeat treats a norm below 1e-4 as zero, which distorts a frame whose only gradient is one gray level at its corner.
    This implementation uses the true norm.

    Attributes:
        cell: The distance between cell centers in pixels, from 1 to 32. With 3, the outer centers are the patch's
            corner pixels and the cells' tails extend 2 pixels further, so a frame is 14 pixels wide. An even size
            cannot be centered on the pixel grid, so its frame is shifted half a pixel up and to the left.
    """

    cell: int = 3

    def __post_init__(self) -> None:
        check_setting("Sift.cell", self.cell, 1, 32, is_integer=True)

    def describe(self, image: UInt8Array, tops: Int32Array, lefts: Int32Array) -> Float32Array:
        """Compute the descriptor of the 10×10 patch at each combination of `tops` and `lefts`.

        Args:
            image: A grayscale image, uint8 (height, width).
            tops: The patches' top edges in pixels, int32 (Y,).
            lefts: The patches' left edges in pixels, int32 (X,).

        Returns:
            The descriptors, float32 (Y, X, 128).
        """
        dy, dx = compute_gradients(image)
        angles = _approximate_arctan2(dy, dx) * (_BIN_COUNT / (2 * np.pi))
        maps = bin_orientations(angles, np.sqrt(dx * dx + dy * dy), _BIN_COUNT)
        cell_offsets = np.arange(1 - self.cell, self.cell)  # from the center of a cell
        frame_offsets = cell_offsets + self.cell * (np.arange(_CELLS_PER_AXIS)[:, None] - (_CELLS_PER_AXIS - 1) / 2)
        bilinear_weights = 1 - abs(cell_offsets) / self.cell
        weights = bilinear_weights * np.exp(-0.5 * (frame_offsets / (_WINDOW_SIGMA_CELLS * self.cell)) ** 2)
        pooled = pool_cells(maps, np.floor(frame_offsets + (PATCH_SIZE - 1) / 2), weights, tops, lefts)
        _normalize_and_clip(pooled, _CLIP_THRESHOLD)
        _normalize_and_clip(pooled, np.float32(1))
        return transpose_pooled(pooled)


def _approximate_arctan2(dy: Float32Array, dx: Float32Array) -> Float32Array:
    """Approximate `arctan2(dy, dx)` by VLFeat's cubic. The exact angle would not reproduce VLFeat's descriptors."""
    abs_dy, abs_dx = abs(dy) + _EPSILON, abs(dx)
    tangent = (abs_dy - abs_dx) / (abs_dy + abs_dx)  # of the angle from the diagonal
    acute_angle = np.pi / 4 + tangent * (0.9675 - 0.1821 * tangent * tangent)
    return np.copysign(np.where(dx < 0, np.pi - acute_angle, acute_angle), dy)


@kernel
def _normalize_and_clip(pooled: Float32Array, max_value: np.float32) -> None:
    """Scale each descriptor in `pooled` (tops, values, lefts) to unit norm, and clip it at `max_value`, in place."""
    row_count, value_count, column_count = pooled.shape
    for row in range(row_count):
        squared_norms = np.zeros(column_count, np.float32)
        for k in range(value_count):
            for i in range(column_count):
                squared_norms[i] += pooled[row, k, i] ** 2
        inverse_norms = np.float32(1) / (np.sqrt(squared_norms) + _EPSILON)
        for k in range(value_count):
            for i in range(column_count):
                pooled[row, k, i] = min(pooled[row, k, i] * inverse_norms[i], max_value)
