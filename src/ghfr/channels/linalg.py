"""Linear algebra that the channels share.

Functions that run for each face avoid BLAS, whose threads would contend with ghfr's thread pool, and whose rounding
varies with the batch.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.linalg import eigh

from ghfr.runtime.array_types import Float32Array
from ghfr.runtime.jit import kernel
from ghfr.runtime.simd import LANES, load_vector, round_up, store_vector


def normalize_rows(vectors: Float32Array) -> Float32Array:
    """Return `vectors` (n, D) with each row scaled to unit L2 norm. A row of zeros is unchanged."""
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return np.asarray(vectors / np.maximum(norms, np.float32(1e-12))[:, None])


def compute_weighted_sum(arrays: Iterable[Float32Array], weights: Float32Array) -> Float32Array:
    """Return the sum of `weights[i] * arrays[i]`, added in a fixed order so that no score depends on its batch."""
    return np.asarray(sum(weight * array for weight, array in zip(weights, arrays, strict=True)), np.float32)


def project_vectors(vectors: Float32Array, axes: Float32Array, offset: Float32Array | None = None) -> Float32Array:
    """Return `vectors @ axes + offset`, float32 (n, d), for `vectors` (n, D), `axes` (D, d) and `offset` (d,)."""
    input_size, output_size = axes.shape
    if offset is None:
        offset = np.zeros(output_size, np.float32)
    if vectors.shape[1] != input_size or offset.shape != (output_size,):
        raise ValueError(
            f"Cannot project vectors of shape {vectors.shape} with an offset of shape {offset.shape}: axes of shape "
            f"{axes.shape} require (n, {input_size}) and ({output_size},)."
        )
    if padding := round_up(output_size) - output_size:  # the kernel loads and stores complete SIMD vectors
        axes, offset = np.pad(axes, ((0, 0), (0, padding))), np.pad(offset, (0, padding))
    operands = (np.ascontiguousarray(array, np.float32) for array in (vectors, axes, offset))
    return _multiply_add(*operands)[:, :output_size]


def fit_cross_modal_axes(photos: NDArray[Any], probes: NDArray[Any], axis_count: int, shrinkage: float) -> Float32Array:
    """Find the axes that maximize the cross-covariance of mated rows, relative to the scatter of their differences.

    Args:
        photos: Centered features (n, D).
        probes: Centered features (n, D), where row i is mated with row i of `photos`.
        axis_count: The number of axes.
        shrinkage: The multiple of the identity that is added to the normalized scatter, so that few rows suffice.

    Returns:
        The leading generalized eigenvectors, float32 (D, axis_count).
    """
    differences = photos - probes
    scatter, cross_covariance = differences.T @ differences, photos.T @ probes
    scale = np.trace(scatter) / len(scatter) or 1
    _, eigenvectors = eigh(cross_covariance + cross_covariance.T, scatter / scale + shrinkage * np.eye(len(scatter)))
    return np.ascontiguousarray(eigenvectors[:, : -axis_count - 1 : -1], np.float32)


@kernel
def _multiply_add(vectors: Float32Array, axes: Float32Array, offset: Float32Array) -> Float32Array:
    """Return `vectors @ axes + offset`, in tiles of four rows. A partial tile repeats the last row."""
    output = np.empty((len(vectors), len(offset)), np.float32)
    last_row = len(vectors) - 1
    for row0 in range(0, len(vectors), 4):
        row1, row2, row3 = min(row0 + 1, last_row), min(row0 + 2, last_row), min(row0 + 3, last_row)
        for column in range(0, len(offset), LANES):
            sum0 = sum1 = sum2 = sum3 = load_vector(offset, (column,))
            for i in range(len(axes)):
                coefficients = load_vector(axes, (i, column))
                sum0 += coefficients * vectors[row0, i]
                sum1 += coefficients * vectors[row1, i]
                sum2 += coefficients * vectors[row2, i]
                sum3 += coefficients * vectors[row3, i]
            for row, total in ((row0, sum0), (row1, sum1), (row2, sum2), (row3, sum3)):
                store_vector(output, (row, column), total)
    return output
