"""The alternatives in figure 4 of the G-HFR paper: LLE weights, and similarity measures other than CRSM.

LLE is locally linear embedding, and CRSM is the paper's coupled representation similarity metric.
"""

from typing import NamedTuple

import numpy as np

from ghfr.channels.patches.knn_search import FACE_BLOCK_SIZE, QUANTIZED_NORM, Neighbors, ReferenceDescriptors
from ghfr.runtime.array_types import Float32Array, Int8Array, Int32Array
from ghfr.runtime.jit import kernel
from ghfr.runtime.parallel import parallel_map

SIMILARITY_MEASURES = ("CRSM", "L1", "L2", "L∞", "cosine", "chi-square")
LLE_REGULARIZATION = 1e-3  # ridge on the local Gram matrix, as a fraction of its trace


class NeighborWeights(NamedTuple):
    """The reconstruction weights of patches on their K nearest neighbors.

    Attributes:
        values: The weights, float32 (..., K).
        reference_indices: Each neighbor's subject, as an index into the representation set, int32 (..., K).
    """

    values: Float32Array
    reference_indices: Int32Array

    def select_patch(self, patch_index: int) -> NeighborWeights:
        """Return one patch of weights of shape (faces, patches, K), as contiguous arrays (faces, K)."""
        return NeighborWeights(self.values[:, patch_index].copy(), self.reference_indices[:, patch_index].copy())


def compute_lle_weights(
    descriptor_cache: ReferenceDescriptors, descriptors: Int8Array, neighbors: Neighbors
) -> Float32Array:
    """Return the least-squares reconstruction weights of each patch on its own, float32 (faces, patches, K).

    A patch's weights sum to 1, and may be negative.

    Args:
        descriptor_cache: The descriptors of the representation set.
        descriptors: The faces' quantized descriptors, int8 (faces, patches, dimensions).
        neighbors: Each patch's K nearest neighbors in `descriptor_cache`.
    """
    blocks = descriptor_cache.blocked.reshape(*descriptor_cache.blocked.shape[:3], FACE_BLOCK_SIZE, 2)
    block_indices, slot_indices = np.divmod(neighbors.reference_indices, FACE_BLOCK_SIZE)
    atoms = blocks[neighbors.positions, block_indices, :, slot_indices].reshape(*neighbors.reference_indices.shape, -1)
    offsets = (atoms.astype(np.float32) - descriptors[:, :, None]) / QUANTIZED_NORM
    gram = (offsets @ offsets.swapaxes(2, 3)).astype(float)
    ridge = LLE_REGULARIZATION * np.maximum(np.trace(gram, axis1=2, axis2=3), 1e-6)
    gram += ridge[..., None, None] * np.eye(gram.shape[-1])
    weights = np.linalg.solve(gram, np.ones((*gram.shape[:-1], 1)))[..., 0]
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True), np.float32)


def compute_similarities(
    probes: NeighborWeights, photos: NeighborWeights, reference_count: int
) -> dict[str, Float32Array]:
    """Return each of `SIMILARITY_MEASURES`, averaged over patches, float32 (probes, photos). Distances are negated.

    `probes` and `photos` have the shape (faces, patches, K). A patch is compared as a vector of `reference_count`
    weights, which is zero outside its K neighbors.
    """

    def compare_patch(patch_index: int) -> Float32Array:
        return _compare_weights(probes.select_patch(patch_index), photos.select_patch(patch_index), reference_count)

    patch_count = probes.values.shape[1]
    totals = sum(similarities.astype(float) for similarities in parallel_map(compare_patch, range(patch_count)))
    return dict(zip(SIMILARITY_MEASURES, np.asarray(totals / patch_count, np.float32), strict=True))


@kernel
def _to_dense(weights: NeighborWeights, reference_count: int) -> Float32Array:
    """Scatter `weights` of shape (faces, K) into a float32 array (reference_count, faces)."""
    dense = np.zeros((reference_count, len(weights.values)), np.float32)
    for i in range(len(weights.values)):
        for k in range(weights.values.shape[1]):
            dense[weights.reference_indices[i, k], i] = weights.values[i, k]
    return dense


@kernel
def _compare_weights(probes: NeighborWeights, photos: NeighborWeights, reference_count: int) -> Float32Array:
    """Return `SIMILARITY_MEASURES` for one patch, float32 (measures, probes, photos), from weights of shape (faces, K).

    Each distance is that between the photo and a zero vector, plus a correction for each nonzero weight of the probe.
    """
    dense_probes, dense_photos = _to_dense(probes, reference_count), _to_dense(photos, reference_count)
    photo_count = len(photos.values)
    photo_l1_norms = np.abs(photos.values).sum(axis=1)
    photo_squared_norms = (photos.values**2).sum(axis=1)
    epsilon = np.float32(1e-12)
    result = np.zeros((len(SIMILARITY_MEASURES), len(probes.values), photo_count), np.float32)
    for i in range(len(probes.values)):
        crsm, l1, l2 = result[0, i], result[1, i], result[2, i]
        l_infinity, cosine, chi_square = result[3, i], result[4, i], result[5, i]
        for k in range(probes.values.shape[1]):
            probe_weight = probes.values[i, k]
            if probe_weight == 0:
                continue
            photo_weights = dense_photos[probes.reference_indices[i, k]]
            for j in range(photo_count):
                photo_weight = photo_weights[j]
                difference = probe_weight - photo_weight
                squared_difference = difference * difference
                magnitude_sum = abs(probe_weight) + abs(photo_weight) + epsilon
                crsm[j] += probe_weight + photo_weight if probe_weight > 0 and photo_weight > 0 else np.float32(0)
                l1[j] += abs(difference) - abs(photo_weight)
                l2[j] += squared_difference - photo_weight * photo_weight
                l_infinity[j] = max(l_infinity[j], abs(difference))
                cosine[j] += probe_weight * photo_weight
                chi_square[j] += squared_difference / magnitude_sum - abs(photo_weight)
        probe_norm = np.sqrt((probes.values[i] ** 2).sum())
        dense_probe = dense_probes[:, i].copy()
        for j in range(photo_count):
            for k in range(photos.values.shape[1]):
                difference = photos.values[j, k] - dense_probe[photos.reference_indices[j, k]]
                l_infinity[j] = max(l_infinity[j], abs(difference))
            crsm[j] = crsm[j] / 2
            l1[j] = -(l1[j] + photo_l1_norms[j])
            l2[j] = -np.sqrt(max(l2[j] + photo_squared_norms[j], 0))
            l_infinity[j] = -l_infinity[j]
            cosine[j] = cosine[j] / (probe_norm * np.sqrt(photo_squared_norms[j]))
            chi_square[j] = -(chi_square[j] + photo_l1_norms[j])
    return result
