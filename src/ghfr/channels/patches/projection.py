"""Dimensionality reduction and 8-bit quantization of descriptors."""

from typing import NamedTuple

import numpy as np

from ghfr.channels.linalg import fit_cross_modal_axes, normalize_rows, project_vectors
from ghfr.channels.patches.knn_search import QUANTIZED_NORM
from ghfr.runtime.array_types import Float32Array, Int8Array
from ghfr.runtime.simd import round_up

_SHRINKAGE = 2  # of the within-pair scatter toward the identity, so that a few dozen pairs suffice


class Projection(NamedTuple):
    """The affine map `x @ axes + offset` for one modality's normalized descriptors.

    Attributes:
        axes: float32 (D, dimensions).
        offset: float32 (dimensions,).
    """

    axes: Float32Array
    offset: Float32Array


def quantize_descriptors(descriptors: Float32Array, projection: Projection | None) -> Int8Array:
    """Apply any `projection` to `descriptors` (n, D), and quantize them.

    Returns:
        n int8 rows of norm `QUANTIZED_NORM`. They are zero-padded to a multiple of four values, because the kernels
        read four at a time.
    """
    vectors = normalize_rows(descriptors)
    if projection is not None:
        vectors = normalize_rows(project_vectors(vectors, *projection))
    vectors *= QUANTIZED_NORM
    quantized = np.zeros((len(vectors), round_up(vectors.shape[1], 4)), np.int8)
    quantized[:, : vectors.shape[1]] = np.rint(vectors, out=vectors)
    return quantized


def fit_projections(photos: Float32Array, probes: Float32Array, dimensions: int) -> tuple[Projection, Projection]:
    """Fit the projections for photos and for probes, which share their axes and subtract separate means.

    Args:
        photos: Normalized descriptors, float32 (n, D).
        probes: Normalized descriptors, float32 (n, D). Row i has the same subject and patch as row i of `photos`.
        dimensions: The length of a projected descriptor.

    Returns:
        The projection for photos, then the one for probes.
    """
    photo_mean, probe_mean = photos.mean(axis=0, dtype=np.float64), probes.mean(axis=0, dtype=np.float64)
    axes = fit_cross_modal_axes(photos - photo_mean, probes - probe_mean, dimensions, _SHRINKAGE)
    return (
        Projection(axes, (-photo_mean @ axes).astype(np.float32)),
        Projection(axes, (-probe_mean @ axes).astype(np.float32)),
    )
