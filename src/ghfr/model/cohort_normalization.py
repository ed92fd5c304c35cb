"""Cohort normalization: an offset for each photo, from its best scores against non-mated probes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ghfr.channels.base import Collection
from ghfr.channels.linalg import compute_weighted_sum
from ghfr.model.template import NO_MASK_KEY, FaceTemplate, get_features
from ghfr.model.weighted_channel import WeightedChannel, sum_terms
from ghfr.runtime.array_types import BoolArray, Float32Array
from ghfr.runtime.parallel import map_batches, parallel_map

_PHOTO_BATCH_SIZE = 384
_MAX_CACHED_MASKS = 16


class HubCorrection(NamedTuple):
    """The settings of cohort normalization.

    Some photos, called hubs, resemble every probe and would rank high in every list. Each photo's score is therefore
    reduced by a fraction of its best scores against a cohort of non-mated probes. The offset depends only on the
    photo and the model, so a pair has the same score in any gallery.

    Attributes:
        share: The fraction of the mean cohort score that is subtracted.
        nearest: The number of best cohort scores in that mean.
        skipped: The number of highest scores that are dropped first, since a cohort probe may be the photo's mate.
    """

    share: float
    nearest: int
    skipped: int = 0


@dataclass(frozen=True, eq=False)
class CohortNormalizer:
    """Computes photos' offsets from their fused scores under `channels` against the probe templates in `cohort`."""

    settings: HubCorrection | None
    channels: Sequence[WeightedChannel]
    cohort: Sequence[FaceTemplate]

    def compute_offsets(self, photos: Collection, patch_mask: BoolArray | None = None) -> Float32Array:
        """Return the (photos,) float32 values to subtract from the scores of probes that have `patch_mask`."""
        settings = self.settings
        if settings is None or len(self.cohort) <= settings.skipped:  # erasure can empty the cohort
            return np.zeros(photos.size, np.float32)
        ascending_scores = np.sort(self.score_cohort(photos, patch_mask), axis=0)
        best_scores = ascending_scores[: len(self.cohort) - settings.skipped][-settings.nearest :]
        return compute_weighted_sum(
            best_scores, np.full(len(best_scores), settings.share / len(best_scores), np.float32)
        )

    def score_cohort(self, photos: Collection, patch_mask: BoolArray | None) -> Float32Array:
        """Return the (cohort, photos) fused scores, in parallel over photos if they are rows, or else over probes."""

        def score_probe_batch(probes: Sequence[FaceTemplate]) -> list[Float32Array]:
            return [*sum_terms([weighted.score(photos, probes, patch_mask) for weighted in self.channels])]

        if not all(weighted.channel.is_row_indexed for weighted in self.channels):
            return np.array([*map_batches(None, score_probe_batch, self.cohort)])
        cohort_indexes = self._cohort_indexes

        def score_photo_batch(start: int) -> Float32Array:
            arrays = {name: array[start : start + _PHOTO_BATCH_SIZE] for name, array in photos.arrays.items()}
            batch = Collection(min(_PHOTO_BATCH_SIZE, photos.size - start), arrays)
            terms = [
                weighted.normalize_scores(
                    weighted.channel.score_cohort(batch, cohort_indexes[weighted.name], patch_mask)
                )
                for weighted in self.channels
            ]
            return sum_terms(terms)

        return np.hstack([*parallel_map(score_photo_batch, range(0, photos.size, _PHOTO_BATCH_SIZE))])

    @cached_property
    def _cohort_indexes(self) -> dict[str, Any]:
        return {
            weighted.name: weighted.channel.index_cohort(get_features(self.cohort, weighted.name))
            for weighted in self.channels
        }


@dataclass(frozen=True, eq=False)
class NormalizedIndex:
    """A template index with a cache of its cohort offsets. Threads may share it.

    Attributes:
        offsets_by_mask: (photos,) float32 offsets by `FaceTemplate.mask_key`. Missing ones are computed on demand.
    """

    collection: Collection
    offsets_by_mask: dict[bytes, Float32Array] = field(default_factory=dict)

    def get_offsets(self, normalizer: CohortNormalizer, probe: FaceTemplate) -> Float32Array:
        """Return the (photos,) float32 offsets for the mask of `probe`."""
        offsets = self.offsets_by_mask.get(probe.mask_key)
        if offsets is None:
            if len(self.offsets_by_mask) > _MAX_CACHED_MASKS:
                for mask_key in self.offsets_by_mask.copy().keys() - {NO_MASK_KEY}:
                    self.offsets_by_mask.pop(mask_key, None)
            offsets = normalizer.compute_offsets(self.collection, probe.patch_mask)
            self.offsets_by_mask[probe.mask_key] = offsets
        return offsets
