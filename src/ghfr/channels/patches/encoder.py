"""Encoding a face as sparse weights on the reference faces of its own modality."""

import threading
from collections.abc import Sequence

import numpy as np

from ghfr.channels.base import DescriptorCache
from ghfr.channels.fitting_data import NO_EXCLUSION
from ghfr.channels.patches.feature import Feature
from ghfr.channels.patches.knn_search import (
    ReferenceDescriptors,
    allocate_descriptors,
    find_neighbors,
    store_descriptors,
)
from ghfr.channels.patches.projection import Projection, quantize_descriptors
from ghfr.channels.patches.sparse_template import SparseWeights, concatenate_weights, sparsify_weights
from ghfr.channels.patches.top_k_index import keep_top_k_weights
from ghfr.preprocessing.patch_grid import PATCH_LEFTS, PATCH_TOPS
from ghfr.runtime.array_types import Float32Array, Int8Array, Int32Array, UInt8Array
from ghfr.runtime.parallel import map_batches, parallel_map

# A reference face that is the nearest neighbor in more of the patches than this is a near duplicate of the face.
# Among 250 reference faces, the most similar non-mated one is nearest in under a fifth.
NEAR_DUPLICATE_PATCH_FRACTION = 1 / 3


class PatchEncoder:
    """Encodes faces against one modality's reference faces. Threads may share it.

    Attributes:
        features: The descriptors and their settings.
        projections: Each feature's learned projection, or None if it has none.
        crops: (references, 125, 100) uint8 reference faces.
        mean_crop: (125, 100) uint8 mean of `crops`.
    """

    def __init__(
        self, features: Sequence[Feature], projections: Sequence[Projection | None], crops: UInt8Array
    ) -> None:
        self.features, self.projections, self.crops = features, projections, crops
        self.mean_crop = crops.mean(axis=0).round().astype(np.uint8)
        self._references_by_feature: list[ReferenceDescriptors] = []
        self._lock = threading.Lock()

    def load_descriptors(self, cache: DescriptorCache | None = None) -> list[ReferenceDescriptors]:
        """Return each feature's reference descriptors, read from `cache` or computed on first use.

        They are many times larger than `crops`. Call this before encoding in parallel, so that all cores compute them.
        """
        with self._lock:
            self._references_by_feature = self._references_by_feature or self._build_descriptors(cache)
            return self._references_by_feature

    def is_equivalent(self, other: PatchEncoder) -> bool:
        """Return whether `other` gives every face the same weights as this encoder."""
        return tuple(self.features) == tuple(other.features) and all(
            map(np.array_equal, self.parameters, other.parameters, strict=True)
        )

    @property
    def parameters(self) -> list[UInt8Array | Float32Array]:
        """The reference crops, followed by each projection's arrays."""
        return [self.crops, *(array for projection in self.projections for array in projection or ())]

    def compute_quantized_descriptors(
        self,
        feature_index: int,
        crops: Sequence[UInt8Array],
        tops: Int32Array = PATCH_TOPS,
        lefts: Int32Array = PATCH_LEFTS,
    ) -> Int8Array:
        """Return the (faces, positions, D) int8 projected descriptors of `crops` for one feature."""
        feature, projection = self.features[feature_index], self.projections[feature_index]
        return np.array(
            [quantize_descriptors(feature.compute_descriptors(crop, tops, lefts), projection) for crop in crops]
        )

    def encode(
        self,
        crops: Sequence[UInt8Array],
        excluded_indices: Sequence[int] = (),
        *,
        exclude_near_duplicates: bool = False,
        top_k: int | None = None,
    ) -> list[SparseWeights]:
        """Return the sparse weights of each crop in a small batch.

        Args:
            crops: (125, 100) uint8 face crops.
            excluded_indices: If not empty, a reference face that each crop must not use.
            exclude_near_duplicates: Give only the minimum weight to a reference face that a crop nearly duplicates.
            top_k: The number of weights to keep in each patch, or None for all.
        """
        if not len(crops):
            return []
        references_by_feature = self.load_descriptors()

        def encode_feature(feature_index: int) -> list[SparseWeights]:
            feature, references = self.features[feature_index], references_by_feature[feature_index]
            descriptors, neighbor_count = (
                self.compute_quantized_descriptors(feature_index, crops),
                feature.neighbours[-1],
            )
            duplicate_indices = [NO_EXCLUSION] * len(crops)
            neighbors = find_neighbors(references, descriptors, neighbor_count, excluded_indices or duplicate_indices)
            if exclude_near_duplicates and not excluded_indices:
                duplicate_indices = [*map(_find_near_duplicate, neighbors.reference_indices)]
            if max(duplicate_indices) != NO_EXCLUSION:
                neighbors = find_neighbors(references, descriptors, neighbor_count, duplicate_indices)
            weights = feature.compute_weights(references, descriptors, neighbors)
            first_layer = sum(len(previous.neighbours) for previous in self.features[:feature_index])
            return [
                sparsify_weights(*_truncate_weights(*face, top_k), first_layer, len(self.crops))
                for face in zip(weights, neighbors.reference_indices, duplicate_indices, strict=True)
            ]

        weights_by_feature = parallel_map(encode_feature, range(len(self.features)))
        return [concatenate_weights(face_weights) for face_weights in zip(*weights_by_feature, strict=True)]

    def _build_descriptors(self, cache: DescriptorCache | None) -> list[ReferenceDescriptors]:
        references_by_feature = []
        for feature_index, feature in enumerate(self.features):
            dimensions = self.compute_quantized_descriptors(feature_index, [self.crops[0]]).shape[-1]
            references_by_feature.append(
                allocate_descriptors(self.crops, steps=feature.steps, radius=feature.radius, dimensions=dimensions)
            )
        arrays = [
            array
            for references in references_by_feature
            for array in (references.blocked, references.row_major, references.squared_norms)
            if array.size
        ]
        if cache:
            if cache.read(arrays):
                return references_by_feature
            for array in arrays:
                array.fill(0)

        def compute_batch(reference_indices: Sequence[int]) -> Sequence[int]:
            crops = [self.crops[index] for index in reference_indices]
            for feature_index, references in enumerate(references_by_feature):
                descriptors = self.compute_quantized_descriptors(
                    feature_index, crops, references.tops, references.lefts
                )
                store_descriptors(references, reference_indices[0], descriptors)
            return reference_indices

        list(map_batches("Preparing the model", compute_batch, range(len(self.crops))))
        if cache:
            cache.write(arrays)
        return references_by_feature


def _find_near_duplicate(reference_indices: Int32Array) -> int:
    """Return the reference face that dominates the (patches, K) neighbors `reference_indices`, or NO_EXCLUSION.

    It would take nearly all the weight, and CRSM would then give extreme scores to non-mated probes that resemble it.
    """
    votes = np.bincount(reference_indices[:, 0])
    return int(votes.argmax()) if votes.max() > NEAR_DUPLICATE_PATCH_FRACTION * len(reference_indices) else NO_EXCLUSION


def _truncate_weights(
    weights: Float32Array, reference_indices: Int32Array, duplicate_index: int, top_k: int | None
) -> tuple[Float32Array, Int32Array]:
    """Keep the `top_k` largest of one face's (layers, patches, K) `weights`.

    The reference `duplicate_index` gets the minimum weight in every patch, so that a mated probe still shares it.

    Returns:
        The truncated weights and their reference indices. Both gain a first column for `duplicate_index`, unless it is
        `NO_EXCLUSION`.
    """
    if duplicate_index != NO_EXCLUSION:
        weights = keep_top_k_weights(weights, top_k - 1) if top_k else weights
        weights = np.insert(weights, 0, 1e-6, axis=2)
        reference_indices = np.insert(reference_indices, 0, duplicate_index, axis=1)
    return keep_top_k_weights(weights, top_k) if top_k else weights, reference_indices
