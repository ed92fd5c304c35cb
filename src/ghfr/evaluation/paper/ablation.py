"""One partition's scores for each variant in figures 4 and 5 of the G-HFR paper, and the maps of its figure 2.

K is the number of nearest neighbors of a patch. A template has one layer of weights for each value of K.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ghfr.channels.fitting_data import NO_EXCLUSION, Role
from ghfr.channels.linalg import compute_weighted_sum
from ghfr.channels.patches.descriptors.hog import Hog
from ghfr.channels.patches.descriptors.sift import Sift
from ghfr.channels.patches.descriptors.surf import Surf
from ghfr.channels.patches.encoder import PatchEncoder
from ghfr.channels.patches.feature import Feature
from ghfr.channels.patches.inverted_index import build_index, compute_layer_scores, compute_similarity_maps
from ghfr.channels.patches.knn_search import Neighbors, find_neighbors
from ghfr.channels.patches.layer_fusion import fit_svm_weights
from ghfr.channels.patches.sparse_template import SparseWeights, sparsify_weights
from ghfr.evaluation.paper.ablation_variants import NeighborWeights, compute_lle_weights, compute_similarities
from ghfr.evaluation.split_runner import PartitionData
from ghfr.model.presets import PAPER_PATCHES
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.patch_grid import PATCH_COUNT
from ghfr.runtime.array_types import Float32Array
from ghfr.runtime.parallel import map_batches, parallel_map

NEIGHBOR_COUNT_SWEEP = tuple(range(15, 81, 5))  # the values of K that are evaluated with the first descriptor
WEIGHT_VARIANTS = ("Markov network", "α = 0", "LLE")
_DESCRIPTOR_LABELS: dict[type, str] = {Surf: "SURF", Sift: "SIFT", Hog: "HOG"}

type PanelScores = dict[str, dict[str, Float32Array]]  # by panel and then by variant: float32 (probes, photos)


class MapRequest(NamedTuple):
    """A row of figure 2, as indices into the probes and photos of a `PartitionData`."""

    probe_index: int
    photo_index: int
    is_mated: bool


class SimilarityMaps(NamedTuple):
    """The patch similarities of a probe and a photo: one row of figure 2.

    Attributes:
        probe: The probe's face.
        photo: The photo's face.
        same_person: Whether the pair is mated.
        neighbours: The value of K for each map.
        similarities: The maps, float32 (len(neighbours), patch rows, patch columns).
    """

    probe: Face
    photo: Face
    same_person: bool
    neighbours: tuple[int, ...]
    similarities: Float32Array


class _EncodedFace(NamedTuple):
    template: SparseWeights
    weight_variants: list[NeighborWeights]  # each of `WEIGHT_VARIANTS` at the smallest K; empty unless requested


def run_ablation(data: PartitionData, map_requests: Sequence[MapRequest]) -> tuple[PanelScores, list[SimilarityMaps]]:
    """Return the scores of every variant on `data`, and the similarity maps for `map_requests`.

    All panels but `descriptors` use the first descriptor of the `paper` preset only.
    """
    reference_count = len(data.reference_subjects)
    panels: PanelScores = {}
    maps: list[SimilarityMaps] = []
    test_scores: dict[str, Float32Array] = {}  # by descriptor: float32 (layers, probes, photos)
    training_scores: dict[str, Float32Array] = {}  # the same for the pairs on which fusion is fitted
    for feature_index, preset_feature in enumerate(PAPER_PATCHES.features):
        is_first = feature_index == 0
        label = _get_descriptor_label(preset_feature)
        feature = _replace_neighbor_counts(preset_feature, preset_feature.neighbours, reference_count)
        test_feature = _replace_neighbor_counts(feature, NEIGHBOR_COUNT_SWEEP, reference_count) if is_first else feature
        layer_count = len(feature.neighbours)
        photos, training_photos = _encode_modality(data, "photo", feature, test_feature, include_variants=is_first)
        probes, training_probes = _encode_modality(data, "probe", feature, test_feature, include_variants=is_first)
        scores = _compute_layer_scores(probes, photos, len(test_feature.neighbours), reference_count)
        test_scores[label] = scores[:layer_count]  # the preset's values of K are a prefix of the sweep
        training_scores[label] = _compute_layer_scores(training_probes, training_photos, layer_count, reference_count)
        if not is_first:
            continue

        scores_by_variant = {
            variant: compute_similarities(_stack_variant(probes, i), _stack_variant(photos, i), reference_count)
            for i, variant in enumerate(WEIGHT_VARIANTS)
        }
        panels["weights"] = {variant: by_measure["CRSM"] for variant, by_measure in scores_by_variant.items()}
        panels["measures"] = scores_by_variant[WEIGHT_VARIANTS[0]]
        panels["neighbours"] = dict(zip(map(str, test_feature.neighbours), scores, strict=True))
        panels["fusion"] = {
            str(count): _fuse_layers(test_scores[label][:count], training_scores[label][:count])
            for count in range(1, layer_count + 1)
        }
        for probe_index, photo_index, is_mated in map_requests:
            index = build_index([photos[photo_index].template], len(scores) * PATCH_COUNT * reference_count)
            similarities = compute_similarity_maps(index, [0], probes[probe_index].template, len(scores))[
                0, :layer_count
            ]
            probe, photo = data.probes[probe_index], data.photos[photo_index]
            maps.append(SimilarityMaps(probe, photo, is_mated, feature.neighbours, similarities))

    panels["descriptors"] = {label: _fuse_layers(test_scores[label], training_scores[label]) for label in test_scores}
    panels["descriptors"]["fused"] = _fuse_layers(
        np.vstack(list(test_scores.values())), np.vstack(list(training_scores.values()))
    )
    return panels, maps


def _get_descriptor_label(feature: Feature) -> str:
    return _DESCRIPTOR_LABELS[type(feature.descriptor)]


def _replace_neighbor_counts(feature: Feature, neighbor_counts: Sequence[int], reference_count: int) -> Feature:
    """Return `feature` with those of `neighbor_counts` that are below `reference_count`."""
    return replace(feature, neighbours=tuple(count for count in neighbor_counts if count < reference_count))


def _encode_modality(
    data: PartitionData, role: Role, training_feature: Feature, test_feature: Feature, *, include_variants: bool
) -> tuple[list[_EncodedFace], list[_EncodedFace]]:
    """Return the test faces of `role` encoded with `test_feature`, and its training faces with `training_feature`.

    As in model fitting, if there is no training set, the representation set is encoded leave-one-out instead.
    `include_variants` applies to the test faces only.
    """
    reference_crops = np.array([getattr(subject, role).crop for subject in data.reference_subjects])
    references = PatchEncoder([test_feature], [None], reference_crops)
    descriptor_cache = references.load_descriptors()[0]

    def encode_batch(batch: Sequence[tuple[Face, int]], feature: Feature, *, has_variants: bool) -> list[_EncodedFace]:
        """Encode each (face, index of the reference subject to exclude) of `batch`."""
        descriptors = references.compute_quantized_descriptors(0, [face.crop for face, _ in batch])
        excluded_indices = [excluded_index for _, excluded_index in batch]
        neighbors = find_neighbors(descriptor_cache, descriptors, feature.neighbours[-1], excluded_indices)
        weights = feature.compute_weights(descriptor_cache, descriptors, neighbors)
        min_k = feature.neighbours[0]
        min_k_neighbors = Neighbors(*(array[..., :min_k].copy() for array in neighbors))
        variant_values = []
        if has_variants:
            uncoupled_feature = replace(feature, neighbours=(min_k,), alpha=0)
            variant_values = [
                weights[:, 0, :, :min_k].copy(),
                uncoupled_feature.compute_weights(descriptor_cache, descriptors, min_k_neighbors)[:, 0],
                compute_lle_weights(descriptor_cache, descriptors, min_k_neighbors),
            ]
        return [
            _EncodedFace(
                sparsify_weights(weights[i], neighbors.reference_indices[i], 0, len(reference_crops)),
                [NeighborWeights(values[i], min_k_neighbors.reference_indices[i]) for values in variant_values],
            )
            for i in range(len(batch))
        ]

    test_inputs = [(face, NO_EXCLUSION) for face in (data.photos if role == "photo" else data.probes)]
    if data.training_subjects:
        training_inputs = [(getattr(subject, role), NO_EXCLUSION) for subject in data.training_subjects]
    else:
        training_inputs = [(getattr(subject, role), i) for i, subject in enumerate(data.reference_subjects)]
    progress_label = f"{_get_descriptor_label(test_feature)}: encoding the {role}s"
    encode_test_batch = partial(encode_batch, feature=test_feature, has_variants=include_variants)
    encode_training_batch = partial(encode_batch, feature=training_feature, has_variants=False)
    return (
        list(map_batches(progress_label, encode_test_batch, test_inputs)),
        list(map_batches(f"{progress_label} for fusion", encode_training_batch, training_inputs)),
    )


def _compute_layer_scores(
    probes: Sequence[_EncodedFace], photos: Sequence[_EncodedFace], layer_count: int, reference_count: int
) -> Float32Array:
    """Return the CRSM score of each layer, float32 (layer_count, probes, photos)."""
    index = build_index([photo.template for photo in photos], layer_count * PATCH_COUNT * reference_count)
    return np.stack(
        list(parallel_map(lambda probe: compute_layer_scores(index, probe.template, layer_count), probes)), axis=1
    )


def _stack_variant(faces: Sequence[_EncodedFace], variant_index: int) -> NeighborWeights:
    """Return one weight variant of all `faces`, with the shape (faces, patches, K)."""
    variants = [face.weight_variants[variant_index] for face in faces]
    return NeighborWeights(
        np.array([variant.values for variant in variants]),
        np.array([variant.reference_indices for variant in variants]),
    )


def _fuse_layers(test_scores: Float32Array, training_scores: Float32Array) -> Float32Array:
    """Return the weighted sum of the layers of `test_scores`, with SVM weights fitted on `training_scores`.

    Both are float32 (layers, probes, photos). The mated training scores are on the diagonal.
    """
    if len(test_scores) == 1:
        return np.asarray(test_scores[0])
    is_mated = np.eye(training_scores.shape[1], dtype=bool)
    return compute_weighted_sum(test_scores, fit_svm_weights(training_scores, is_mated))
