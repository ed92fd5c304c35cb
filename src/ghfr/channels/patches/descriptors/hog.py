"""Histograms of oriented gradients in the UoCTTI variant of Felzenszwalb et al., with VLFeat's conventions."""

from dataclasses import dataclass

import numpy as np

from ghfr.channels.patches.descriptors.pooling import bin_orientations, compute_gradients, pool_cells, transpose_pooled
from ghfr.preprocessing.patch_grid import PATCH_SIZE
from ghfr.runtime.array_types import Float32Array, Int32Array, UInt8Array
from ghfr.runtime.jit import kernel

_CELL_SIZE = PATCH_SIZE // 2
_UNSIGNED_BIN_COUNT = 9
_SIGNED_BIN_COUNT = 2 * _UNSIGNED_BIN_COUNT
_BIN_COUNT = _SIGNED_BIN_COUNT + _UNSIGNED_BIN_COUNT
_VALUES_PER_CELL = _BIN_COUNT + 4  # one texture value for each normalization block
_CLIP_THRESHOLD = np.float32(0.2)
_ENERGY_EPSILON = np.float32(1e-4)


@dataclass(frozen=True)
class Hog:
    """The HOG descriptor that `vl_hog` computes for a 10×10 patch cropped from the image, with 5-pixel cells.

    Each of the 2×2 cells, in row-major order, has 18 signed orientations, 9 unsigned ones and 4 texture values. VLFeat
    stores the same values with the cell index varying fastest. Pixels outside the patch have no effect, and a constant
    patch gives zeros.
    """

    def describe(self, image: UInt8Array, tops: Int32Array, lefts: Int32Array) -> Float32Array:
        """Compute the descriptor of the 10×10 patch at each combination of `tops` and `lefts`.

        Args:
            image: A grayscale image, uint8 (height, width).
            tops: The patches' top edges in pixels, int32 (Y,).
            lefts: The patches' left edges in pixels, int32 (X,).

        Returns:
            The descriptors, float32 (Y, X, 124).
        """
        dy, dx = compute_gradients(image)
        # A vertical gradient lies midway between two bins. The offset selects the lower one, as VLFeat does.
        # No other gradient of 8-bit pixels is within 3e-5 bins of a tie.
        nearest_bins = np.rint(np.arctan2(dy, dx) * (_UNSIGNED_BIN_COUNT / np.pi) - 1e-5)
        # VLFeat does not halve its central differences, and the scale matters relative to `_ENERGY_EPSILON`.
        maps = bin_orientations(nearest_bins, 2 * np.sqrt(dx * dx + dy * dy), _SIGNED_BIN_COUNT)
        # The border of a cropped patch has no central difference, so only the interior pixels vote.
        interior_offsets = np.tile(np.arange(1.0, PATCH_SIZE - 1), (2, 1))
        cell_centers = _CELL_SIZE * np.arange(2)[:, None] + (_CELL_SIZE - 1) / 2
        weights = np.maximum(1 - abs(interior_offsets - cell_centers) / _CELL_SIZE, 0)
        return transpose_pooled(_normalize_blocks(pool_cells(maps, interior_offsets, weights, tops, lefts)))


@kernel
def _normalize_blocks(pooled: Float32Array) -> Float32Array:
    """Convert signed histograms (tops, 4·18, lefts) to block-normalized features (tops, 4·31, lefts)."""
    row_count, _, column_count = pooled.shape
    features = np.zeros((row_count, 4 * _VALUES_PER_CELL, column_count), np.float32)
    histograms = np.empty((4, _BIN_COUNT, column_count), np.float32)
    for row in range(row_count):
        energies = np.zeros((4, column_count), np.float32)
        for cell in range(4):
            for k in range(_UNSIGNED_BIN_COUNT):
                for i in range(column_count):
                    forward = pooled[row, cell * _SIGNED_BIN_COUNT + k, i]
                    opposite = pooled[row, cell * _SIGNED_BIN_COUNT + _UNSIGNED_BIN_COUNT + k, i]
                    histograms[cell, k, i] = forward
                    histograms[cell, _UNSIGNED_BIN_COUNT + k, i] = opposite
                    histograms[cell, _SIGNED_BIN_COUNT + k, i] = forward + opposite
                    energies[cell, i] += (forward + opposite) ** 2
        for cell in range(4):
            cell_features = features[row, cell * _VALUES_PER_CELL : (cell + 1) * _VALUES_PER_CELL]
            for block in range(4):
                inverse_norms = _compute_inverse_block_norms(energies, cell, block)
                _accumulate_block(histograms[cell], inverse_norms, cell_features, _BIN_COUNT + block)
    return features


@kernel
def _compute_inverse_block_norms(energies: Float32Array, cell: int, block: int) -> Float32Array:
    """Return the inverse norms (lefts,) of one of the four 2×2 blocks that contain `cell`, from `energies` (4, lefts).

    Cells and blocks are numbered in row-major order. Where a block extends beyond the patch, border cells are repeated.
    """
    y, x = divmod(cell, 2)
    block_y, block_x = divmod(block, 2)
    center, horizontal = energies[cell], energies[2 * y + block_x]
    vertical, diagonal = energies[2 * block_y + x], energies[block]
    inverse_norms: Float32Array = np.float32(1) / np.sqrt(center + horizontal + vertical + diagonal + _ENERGY_EPSILON)
    return inverse_norms


@kernel
def _accumulate_block(
    histogram: Float32Array, inverse_norms: Float32Array, features: Float32Array, texture_index: int
) -> None:
    """Add a cell's `histogram` (27, lefts), normalized for one block and clipped, to its `features` (31, lefts)."""
    for k in range(_BIN_COUNT):
        for i in range(len(inverse_norms)):
            clipped = min(histogram[k, i] * inverse_norms[i], _CLIP_THRESHOLD)
            features[k, i] += clipped * np.float32(0.5)
            if k >= _SIGNED_BIN_COUNT:
                features[texture_index, i] += clipped * np.float32(_SIGNED_BIN_COUNT**-0.5)
