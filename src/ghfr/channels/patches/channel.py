"""The patch channel, which implements G-HFR. It is sensitive to hair, pose and lighting, and best on coarse probes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ghfr.channels.base import Channel, Collection, DescriptorCache, SerializedProbe, Trace
from ghfr.channels.fitting_data import ROLES, Role
from ghfr.channels.linalg import compute_weighted_sum
from ghfr.channels.patches.encoder import PatchEncoder
from ghfr.channels.patches.feature import Feature
from ghfr.channels.patches.inverted_index import InvertedIndexFormat, build_index
from ghfr.channels.patches.sparse_template import SparseWeights, concatenate_weights
from ghfr.channels.patches.top_k_index import TopKIndexFormat
from ghfr.channels.reference_removal import ReferenceRemoval
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.patch_grid import GRID_COLUMNS, GRID_ROWS, PATCH_COUNT
from ghfr.runtime.array_types import BoolArray, Float32Array, NamedArrays, UInt8Array

_PATCH_GRID = np.arange(PATCH_COUNT).reshape(GRID_ROWS, GRID_COLUMNS)
# (2, patches): each patch's index in a probe, and in the probe's mirror image.
_PATCH_INDICES_BY_VIEW = np.array([_PATCH_GRID.ravel(), _PATCH_GRID[:, ::-1].ravel()])


@dataclass(frozen=True, eq=False)
class PatchChannel(Channel[SparseWeights]):
    """A fitted patch channel. Its features are sparse weights, in which a mirror image's layers follow the probe's.

    Attributes:
        encoders: The encoder of each role.
        layer_weights: (layers,) float32 fusion weights.
        scores_mirror_image: Whether a probe's mirror image is scored too.
        top_k: The number of weights that a photo keeps in each patch, or None for all.
    """

    encoders: dict[Role, PatchEncoder]
    layer_weights: Float32Array
    scores_mirror_image: bool
    top_k: int | None

    name = "patches"
    is_in_prefilter = False

    @property
    def is_row_indexed(self) -> bool:
        """Whether photos are stored as top-k rows, and not in an inverted index."""
        return self.top_k is not None

    @property
    def key_count(self) -> int:
        """The number of possible keys in a photo's sparse weights."""
        return self._index_format.key_count

    @property
    def view_count(self) -> int:
        """2 if a probe's mirror image is scored, and otherwise 1."""
        return 1 + self.scores_mirror_image

    @property
    def layer_names(self) -> list[str]:
        """Each layer's descriptor class and K."""
        return [
            f"{type(feature.descriptor).__name__}, K = {k}" for feature in self._features for k in feature.neighbours
        ]

    def prepare(self, side: Role) -> None:
        """Compute the reference descriptors for the role `side`."""
        self.encoders[side].load_descriptors()

    def load_descriptor_cache(self, cache: DescriptorCache) -> None:
        """Read the reference probes' descriptors from `cache`, or compute them and write them to it."""
        self.encoders["probe"].load_descriptors(cache)

    def encode(self, faces: Sequence[Face], side: Role, excluded: Sequence[int] = ()) -> list[SparseWeights]:
        """Return the sparse weights of `faces`, each without its reference face in `excluded`."""
        encoder = self.encoders[side]
        crops = [_fill_masked_pixels(face, encoder.mean_crop) for face in faces]
        if side == "photo":
            return encoder.encode(crops, excluded, exclude_near_duplicates=True, top_k=self.top_k)
        if not self.scores_mirror_image:
            return encoder.encode(crops, excluded)
        weights = encoder.encode([*crops, *(crop[:, ::-1].copy() for crop in crops)], [*excluded, *excluded])
        return [
            concatenate_weights([original, mirrored._replace(keys=mirrored.keys + self.key_count)])
            for original, mirrored in zip(weights[: len(crops)], weights[len(crops) :], strict=True)
        ]

    def index(self, photos: Sequence[SparseWeights]) -> NamedArrays:
        """Return the top-k rows or the inverted index of `photos`."""
        return self._index_format.index(photos)

    def indexes_like(self, other: Channel[Any]) -> bool:
        """Return whether `other` encodes and stores photos identically."""
        if not isinstance(other, PatchChannel) or other.top_k != self.top_k:
            return False
        return self.encoders["photo"].is_equivalent(other.encoders["photo"])

    def merge(self, older: Collection, newer: Collection) -> NamedArrays:
        """Return the index of the photos of `older` followed by those of `newer`."""
        return self._index_format.merge(older, newer)

    def subset(self, photos: Collection, keep_mask: BoolArray, /) -> NamedArrays:
        """Return the index of the `photos` that `keep_mask` selects."""
        return self._index_format.subset(photos, keep_mask)

    def score(
        self, photos: Collection, probes: Sequence[SparseWeights], patch_mask: BoolArray | None, /
    ) -> Float32Array:
        """Return the (probes, photos) float32 CRSM scores, fused over layers."""
        return self._fuse_layers(np.array([self.score_layers(photos, probe, patch_mask) for probe in probes]))

    def score_layers(self, photos: Collection, probe: SparseWeights, patch_mask: BoolArray | None) -> Float32Array:
        """Return the (views, layers, photos) float32 mean similarities over the patches in `patch_mask`."""
        scores = self._index_format.score_layers(photos, self.split_views(probe, patch_mask))
        return scores / np.float32(1 if patch_mask is None else patch_mask.mean())

    def index_cohort(self, cohort: Sequence[SparseWeights]) -> Any:
        """Return an inverted index of `cohort` if photos are stored as rows, so that one pass scores all its probes."""
        return build_index(cohort, self.view_count * self.key_count) if self.is_row_indexed else cohort

    def score_cohort(self, photos: Collection, cohort: Any, patch_mask: BoolArray | None, /) -> Float32Array:
        """Return the (probes, photos) float32 scores of the result of `index_cohort`."""
        index_format = self._index_format
        if isinstance(index_format, InvertedIndexFormat):
            return self.score(photos, cohort, patch_mask)
        is_visible = np.ones(PATCH_COUNT, bool) if patch_mask is None else patch_mask
        scores = index_format.score_cohort(photos, cohort, is_visible[_PATCH_INDICES_BY_VIEW[: self.view_count]])
        return self._fuse_layers(scores / np.float32(is_visible.mean()))

    def explain(
        self, photos: Collection, row_indices: Sequence[int], probe: SparseWeights, patch_mask: BoolArray | None, /
    ) -> Trace:
        """Return the patch similarities of each photo's better view. A mirror image's map is flipped back."""

        def compute_maps(view: SparseWeights, patch_indices: NDArray[np.intp]) -> Float32Array:
            layer_maps = self._index_format.score_patches(photos, row_indices, view).swapaxes(0, 1)
            return compute_weighted_sum(layer_maps, self.layer_weights)[:, patch_indices]

        maps = np.array([*map(compute_maps, self.split_views(probe, patch_mask), _PATCH_INDICES_BY_VIEW, strict=False)])
        best_views = maps.sum(axis=2).argmax(axis=0)
        return Trace(maps[best_views, range(len(row_indices))], best_views > 0)

    def split_views(self, probe: SparseWeights, patch_mask: BoolArray | None) -> list[SparseWeights]:
        """Return the weights of `probe` and of any mirror image, each with a photo's keys and only unmasked patches."""
        if patch_mask is None and not self.scores_mirror_image:
            return [probe]
        views, view_indices = [], probe.keys // self.key_count
        for view_index, patch_indices in enumerate(_PATCH_INDICES_BY_VIEW[: self.view_count]):
            is_selected = view_indices == view_index
            if patch_mask is not None:
                is_selected &= patch_mask[patch_indices][probe.keys // self._reference_count % PATCH_COUNT]
            views.append(
                SparseWeights(probe.keys[is_selected] - view_index * self.key_count, probe.weights[is_selected])
            )
        return views

    def to_arrays(self, cohort: Sequence[SparseWeights]) -> NamedArrays:
        """Return the fitted parameters and `cohort` under their stored names. The model stores the reference crops."""
        arrays: dict[str, NDArray[Any]] = {"fusion": self.layer_weights}
        for role in ROLES:
            for i, projection in enumerate(self.encoders[role].projections):
                if projection is not None:
                    arrays[f"{role}.{i}.axes"], arrays[f"{role}.{i}.offset"] = projection
        if cohort:
            arrays["cohort.keys"], arrays["cohort.weights"] = concatenate_weights(cohort)
            arrays["cohort.ends"] = np.cumsum([len(probe.keys) for probe in cohort])
        return arrays

    def serialize_probe(self, probe: SparseWeights) -> SerializedProbe:
        """Return the keys and the weights of `probe`."""
        return SerializedProbe("Template", [probe.keys, probe.weights])

    def deserialize_probe(self, arrays: Sequence[NDArray[Any]]) -> SparseWeights:
        """Return the sparse weights that consist of `arrays`."""
        return SparseWeights(*arrays)

    @property
    def min_reference_count(self) -> int:
        """The smallest set in which each feature's largest K stays distinct. Merging layers would change every key."""
        return max((feature.neighbours[-2] + 2 for feature in self._features if len(feature.neighbours) > 1), default=0)

    def remove_subjects(self, removal: ReferenceRemoval) -> PatchChannel:
        """Return this channel without the reference faces that `removal` drops. The projections are unchanged."""
        features = limit_neighbor_counts(self._features, removal.reference_count - 1)
        encoders = {
            role: PatchEncoder(features, encoder.projections, removal.filter_crops(encoder.crops))
            for role, encoder in self.encoders.items()
        }
        return replace(self, encoders=encoders)

    def remove_subjects_from_probe(self, probe: SparseWeights, removal: ReferenceRemoval) -> SparseWeights:
        """Drop the weights of `probe` on removed subjects, and renumber its other keys."""
        patch_offsets, old_indices = np.divmod(probe.keys, len(removal.keep_mask))
        new_indices = np.cumsum(removal.keep_mask) - 1
        keys = (patch_offsets * removal.reference_count + new_indices[old_indices]).astype(np.int32)
        is_retained = removal.keep_mask[old_indices]
        return SparseWeights(keys[is_retained], probe.weights[is_retained])

    def remove_subjects_from_index(self, photos: Collection, removal: ReferenceRemoval) -> NamedArrays:
        """Drop the weights of `photos` on removed subjects, without encoding any photo again."""
        index_format = self._get_index_format(reference_count=len(removal.keep_mask))
        return index_format.remove_references(photos, removal.keep_mask, removal.blank_count)

    @property
    def _features(self) -> Sequence[Feature]:
        return self.encoders["photo"].features

    @property
    def _reference_count(self) -> int:
        return len(self.encoders["photo"].crops)

    @property
    def _index_format(self) -> InvertedIndexFormat | TopKIndexFormat:
        return self._get_index_format(self._reference_count)

    def _get_index_format(self, reference_count: int) -> InvertedIndexFormat | TopKIndexFormat:
        layer_count = len(self.layer_weights)
        if self.top_k is None:
            return InvertedIndexFormat(layer_count, reference_count)
        return TopKIndexFormat(layer_count, reference_count, self.top_k)

    def _fuse_layers(self, scores: Float32Array) -> Float32Array:
        """Reduce (probes, views, layers, photos) `scores` to the (probes, photos) weighted sum of the better view."""
        return np.asarray(compute_weighted_sum(scores.transpose(2, 0, 1, 3), self.layer_weights).max(axis=1))


def limit_neighbor_counts(features: Sequence[Feature], max_count: int) -> tuple[Feature, ...]:
    """Return `features` with no K above `max_count`, for a small representation set. Equal layers are merged."""
    return tuple(
        replace(feature, neighbours=tuple(sorted({min(k, max_count) for k in feature.neighbours})))
        for feature in features
    )


def _fill_masked_pixels(face: Face, mean_crop: UInt8Array) -> UInt8Array:
    """Return the crop of `face`, with its ignored pixels taken from `mean_crop`.

    Dropping the masked patches is not sufficient: a descriptor's support extends beyond its patch, and the overlap
    term couples adjacent patches.
    """
    return face.crop if face.ignored is None else np.where(face.ignored, mean_crop, face.crop)
