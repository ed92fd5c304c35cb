"""The fused score: the weighted sum of the channels' z-normalized scores, minus each photo's cohort offset."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ghfr.channels.base import Channel, Collection
from ghfr.channels.fitting_data import Role
from ghfr.channels.linalg import compute_weighted_sum
from ghfr.model.cohort_normalization import CohortNormalizer, HubCorrection, NormalizedIndex
from ghfr.model.template import FaceTemplate, get_features
from ghfr.model.weighted_channel import COHORT_TERM_NAME, WeightedChannel, sum_terms
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.patch_grid import GRID_COLUMNS, GRID_ROWS, PATCH_COUNT
from ghfr.runtime.array_types import BoolArray, Float32Array

_MAX_WEIGHT_OUTSIDE_PREFILTER = 1 / 3  # the prefilter's recall was measured with a fifth


class FusedScores(NamedTuple):
    """The scores of all photos in an index.

    Attributes:
        scores: (photos,) float32.
        terms: (terms, photos) float32 addends of `scores`, in the order of `ScoreFusion.term_names`.
    """

    scores: Float32Array
    terms: Float32Array


class Explanation(NamedTuple):
    """One photo's score attributed to patches. Each map is (24, 19) float32, and NaN where every probe is masked.

    Attributes:
        score_map: The map whose mean is the fused score.
        channel_maps: Each channel's raw map, by name.
        is_mirrored: The photo matched a mirror image. Maps have the probe's orientation, so they are flipped on it.
    """

    score_map: Float32Array
    channel_maps: dict[str, Float32Array]
    is_mirrored: bool


@dataclass(frozen=True, eq=False)
class ScoreFusion:
    """Encodes, indexes and scores with several channels together.

    Attributes:
        weighted_channels: The channels, in the order in which their terms are added.
        cohort_settings: The settings of cohort normalization, or None for none.
        cohort: The non-mated probe templates for cohort normalization.
    """

    weighted_channels: tuple[WeightedChannel, ...]
    cohort_settings: HubCorrection | None = None
    cohort: Sequence[FaceTemplate] = ()

    @cached_property
    def channels(self) -> dict[str, Channel[Any]]:
        """The channels by name."""
        return {weighted.name: weighted.channel for weighted in self.weighted_channels}

    @cached_property
    def normalizer(self) -> CohortNormalizer:
        """The stage that computes cohort offsets."""
        return CohortNormalizer(self.cohort_settings, self.weighted_channels, self.cohort)

    @property
    def term_names(self) -> list[str]:
        """The channels' names, followed by that of the cohort term if there is one."""
        names = [weighted.name for weighted in self.weighted_channels]
        return [*names, COHORT_TERM_NAME] if self.cohort_settings else names

    @property
    def is_row_indexed(self) -> bool:
        """Whether any subset of photos can be gathered from an index by row and scored alone."""
        return all(channel.is_row_indexed for channel in self.channels.values())

    @property
    def supports_prefilter(self) -> bool:
        """Whether `approximate_scores` predicts the score well enough to select the rows to score exactly."""
        omitted = [weighted for weighted in self.weighted_channels if not weighted.channel.is_in_prefilter]
        omitted_weight = sum(weighted.fusion_weight for weighted in omitted)
        return self.is_row_indexed and omitted_weight <= _MAX_WEIGHT_OUTSIDE_PREFILTER

    def fit_z_normalization(self, probes: Sequence[FaceTemplate], photos: Sequence[FaceTemplate]) -> Self:
        """Return a copy in which each channel's non-mated scores have mean 0 and its fusion weight as their deviation.

        `probes[i]` is the mate of `photos[i]`. Mated scores are excluded: a sketch drawn from the photo, or a subject
        in a network's training set, does not show how reliable a channel is in casework.
        """
        collection, is_non_mated = self.build_index(photos), ~np.eye(len(probes), len(photos), dtype=bool)
        total_weight = sum(weighted.fusion_weight for weighted in self.weighted_channels)
        normalized_channels = []
        for weighted in self.weighted_channels:
            scores = weighted.channel.score(collection, get_features(probes, weighted.name), None)[is_non_mated]
            fusion_weight, deviation = weighted.fusion_weight / total_weight, float(scores.std())
            scale = fusion_weight / deviation if deviation > 1e-6 else 0
            normalized_channels.append(
                weighted._replace(fusion_weight=fusion_weight, scale=scale, non_mated_mean=float(scores.mean()))
            )
        return replace(self, weighted_channels=tuple(normalized_channels))

    def prepare(self, role: Role) -> None:
        """Prepare every channel to encode faces in `role`."""
        for channel in self.channels.values():
            channel.prepare(role)

    def encode(self, faces: Sequence[Face], role: Role, excluded_indices: Sequence[int] = ()) -> list[FaceTemplate]:
        """Return the templates of a small batch of `faces`, each without its reference in `excluded_indices`."""
        if not faces:
            return []
        features_by_channel = [channel.encode(faces, role, excluded_indices) for channel in self.channels.values()]
        return [
            FaceTemplate(dict(zip(self.channels, features, strict=True)), face.patch_mask)
            for face, *features in zip(faces, *features_by_channel, strict=True)
        ]

    def build_index(self, photos: Sequence[FaceTemplate]) -> Collection:
        """Return the index of the templates `photos`."""
        indexes = (channel.index(get_features(photos, name)) for name, channel in self.channels.items())
        return Collection.from_indexes(len(photos), indexes)

    def merge_indexes(self, older: Collection, newer: Collection) -> Collection:
        """Return the index of the photos of `older` followed by those of `newer`."""
        indexes = (channel.merge(older, newer) for channel in self.channels.values())
        return Collection.from_indexes(older.size + newer.size, indexes)

    def filter_index(self, photos: Collection, keep_mask: BoolArray) -> Collection:
        """Return the index of the `photos` that the (photos,) bool `keep_mask` selects."""
        indexes = (channel.subset(photos, keep_mask) for channel in self.channels.values())
        return Collection.from_indexes(int(keep_mask.sum()), indexes)

    def score(self, index: NormalizedIndex, probes: Sequence[FaceTemplate]) -> FusedScores:
        """Return each photo's mean score against `probes`, which show one subject. Every score is computed here."""

        def compute_terms(probe: FaceTemplate) -> Float32Array:
            terms = [
                weighted.score(index.collection, [probe], probe.patch_mask)[0] for weighted in self.weighted_channels
            ]
            if self.cohort_settings:
                terms.append(-index.get_offsets(self.normalizer, probe))
            return np.array(terms)

        terms = compute_terms(probes[0]) if len(probes) == 1 else np.mean([*map(compute_terms, probes)], axis=0)
        return FusedScores(sum_terms(terms), terms)

    def approximate_scores(self, indexes: Sequence[Collection], probes: Sequence[FaceTemplate]) -> Float32Array:
        """Estimate the mean score against `probes` of all photos in `indexes`, up to a constant and the offsets."""
        terms = (
            np.float32(weighted.scale / len(probes))
            * weighted.channel.approximate_scores(indexes, probe.features[weighted.name], probe.patch_mask)
            for probe in probes
            for weighted in self.weighted_channels
            if weighted.channel.is_in_prefilter
        )
        return np.asarray(sum(terms))

    def explain(
        self, index: NormalizedIndex, row_indices: Sequence[int], probes: Sequence[FaceTemplate]
    ) -> list[Explanation]:
        """Attribute the mean score against `probes` to patches, for each photo at `row_indices` of `index`."""
        masks = np.array(
            [np.ones(PATCH_COUNT, bool) if probe.patch_mask is None else probe.patch_mask for probe in probes]
        )
        is_visible = masks.any(axis=0)
        # A probe with fewer unmasked patches has its entire score in those, so each of them weighs more.
        patch_weights = (masks * is_visible.sum() / masks.sum(axis=1, keepdims=True) / len(probes)).astype(np.float32)

        def average_over_probes(maps: Iterable[Float32Array]) -> Float32Array:
            mean_maps = np.where(is_visible, compute_weighted_sum(maps, patch_weights), np.float32("nan"))
            return mean_maps.reshape(-1, GRID_ROWS, GRID_COLUMNS)

        term_maps, channel_maps, is_mirrored = [], {}, np.zeros(len(row_indices), bool)
        for weighted in self.weighted_channels:
            traces = [
                weighted.channel.explain(index.collection, row_indices, probe.features[weighted.name], probe.patch_mask)
                for probe in probes
            ]
            raw_maps = np.array([trace.maps for trace in traces])  # (probes, photos, patches)
            term_maps.append(weighted.normalize_scores(raw_maps))
            channel_maps[weighted.name] = average_over_probes(raw_maps)
            is_mirrored |= np.mean([trace.mirrored for trace in traces], axis=0) > 0.5
        offsets = np.array([index.get_offsets(self.normalizer, probe)[row_indices] for probe in probes])
        score_maps = average_over_probes(sum_terms(term_maps) - offsets[..., None])
        return [
            Explanation(score_maps[i], {name: maps[i] for name, maps in channel_maps.items()}, bool(is_mirrored[i]))
            for i in range(len(row_indices))
        ]
