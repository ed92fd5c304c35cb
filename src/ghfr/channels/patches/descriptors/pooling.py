"""Spatial pooling for the descriptors: weighted sums of per-pixel maps over a square grid of cells at each patch.

Two float32 layouts keep the inner loops long and contiguous, so that they vectorize without reordering any sum:

- *maps* are (width, channels, height);
- *pooled* values are (tops, values, lefts), until `transpose_pooled` converts them to descriptors.
"""

import numpy as np

from ghfr.runtime.array_types import Float32Array, Float64Array, Int32Array, UInt8Array
from ghfr.runtime.jit import kernel


def compute_gradients(image: UInt8Array | Float32Array) -> Float32Array:
    """Return dy and dx of `image / 255`, float32 (2, height, width): central differences, one-sided at the edges."""
    return np.divide(np.gradient(image.astype(np.float32)), 255, dtype=np.float32)


@kernel
def bin_orientations(angles: Float32Array, magnitudes: Float32Array, bin_count: int) -> Float32Array:
    """Distribute each pixel's magnitude linearly between the two orientation bins nearest to its angle.

    Args:
        angles: float32 (height, width), in units of bins, and taken modulo `bin_count`.
        magnitudes: float32 (height, width).
        bin_count: The number of orientation bins.

    Returns:
        Maps, float32 (width, bin_count, height).
    """
    height, width = angles.shape
    maps = np.zeros((width, bin_count, height), np.float32)
    for x in range(width):
        for y in range(height):
            lower_bin = int(np.floor(angles[y, x]))
            upper_magnitude = (angles[y, x] - lower_bin) * magnitudes[y, x]
            maps[x, lower_bin % bin_count, y] = magnitudes[y, x] - upper_magnitude
            maps[x, (lower_bin + 1) % bin_count, y] = upper_magnitude
    return maps


def pool_cells(
    maps: Float32Array, offsets: Float64Array, weights: Float64Array, tops: Int32Array, lefts: Int32Array
) -> Float32Array:
    """Sum `maps` over the cells of each patch with a separable filter, replicating the maps' borders.

    Args:
        maps: float32 (width, channels, height).
        offsets: (cells, taps), the integer offsets from the patch's corner that a cell reads, along either axis.
        weights: (cells, taps), the weight of each offset.
        tops: int32 (Y,), the patches' top edges.
        lefts: int32 (X,), the patches' left edges.

    Returns:
        Pooled values, float32 (Y, cells² · channels, X), ordered by cell row, cell column and channel.
    """
    tap_offsets, tap_weights = offsets.astype(np.int32), weights.astype(np.float32)
    # Each pass pools the first axis, and then swaps it with the last.
    for starts in lefts, tops:
        maps = np.ascontiguousarray(maps)
        first_axis_size, channel_count, last_axis_size = maps.shape
        maps = _pool_rows(maps.reshape(first_axis_size, -1), tap_offsets, tap_weights, starts)
        maps = maps.reshape(len(starts), len(offsets) * channel_count, last_axis_size).T
    return maps.T


@kernel
def transpose_pooled(pooled: Float32Array) -> Float32Array:
    """Return `pooled` transposed in place to (tops, lefts, values). A new allocation would cost more than the copy."""
    row_count, value_count, column_count = pooled.shape
    descriptors = pooled.reshape(row_count, column_count, value_count)
    for row in range(row_count):
        source = pooled[row].copy()
        for column in range(column_count):
            for k in range(value_count):
                descriptors[row, column, k] = source[k, column]
    return descriptors


@kernel
def _pool_rows(rows: Float32Array, offsets: Int32Array, weights: Float32Array, starts: Int32Array) -> Float32Array:
    """Pool `rows` (row_count, row_length) along the first axis, and return (starts, cells, row_length)."""
    row_count, row_length = rows.shape
    cell_count, tap_count = offsets.shape
    sums = np.empty((len(starts), cell_count, row_length), np.float32)
    for start_index, start in enumerate(starts):
        for cell in range(cell_count):
            total = sums[start_index, cell]
            total[:] = 0
            for tap in range(tap_count):
                row = rows[min(max(start + offsets[cell, tap], 0), row_count - 1)]
                weight = weights[cell, tap]
                for i in range(row_length):
                    total[i] += weight * row[i]
    return sums
