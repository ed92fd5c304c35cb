"""Selecting the photos of a large gallery that are worth an exact score.

The first stage ranks all photos by approximate scores. For a masked probe, a second stage scores the survivors exactly
but with their stored unmasked cohort offsets, so that only the best of them need offsets for the mask. Each stage
applies one threshold to the entire gallery, so the result is independent of its segments and of the core count.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ghfr.gallery.identification.top_candidates import ScoringTask
from ghfr.gallery.storage.segments import Segment
from ghfr.model.cohort_normalization import NormalizedIndex
from ghfr.model.model import Model
from ghfr.model.template import FaceTemplate
from ghfr.runtime.array_types import Float32Array, Int64Array
from ghfr.search.top_k import select_top_subjects

MIN_SELECTED_PHOTOS = 4096
GALLERY_PHOTOS_PER_SELECTED = 80
SELECTED_PHOTOS_PER_CANDIDATE = 20
EXTRA_SUBJECTS = 20  # beyond the requested number

type RowsBySegment = Mapping[str, Int64Array]  # row indices by segment name


class SelectionSize(NamedTuple):
    """The minimum numbers of photos and of distinct subjects that pass a stage."""

    photo_count: int
    subject_count: int


class ScoredRows(NamedTuple):
    """Photos in the gallery's order, with their scores from one stage. Each array has one value for each photo."""

    scores: Float32Array
    subject_ids: Int64Array
    segment_indices: Int64Array
    row_indices: Int64Array

    @classmethod
    def concatenate_shards(cls, shards: Sequence[ScoredRows]) -> ScoredRows:
        """Return the photos of all `shards`, in order."""
        return cls(*map(np.concatenate, zip(*shards, strict=True)))

    def select_best(self, size: SelectionSize) -> ScoredRows:
        """Return the photos at or above the highest threshold that passes `size`."""
        indices = np.flatnonzero(self.scores >= _find_threshold(self.scores, self.subject_ids, size))
        return ScoredRows(
            self.scores[indices], self.subject_ids[indices], self.segment_indices[indices], self.row_indices[indices]
        )

    def group_by_segment(self, segment_names: Sequence[str]) -> RowsBySegment:
        """Return the row indices in each of `segment_names`."""
        boundaries = np.searchsorted(self.segment_indices, range(1, len(segment_names)))
        return dict(zip(segment_names, np.split(self.row_indices, boundaries), strict=True))


def get_selection_size(task: ScoringTask, photo_count: int) -> SelectionSize:
    """Return what must pass the first stage for `task` among `photo_count` photos.

    The more of a face is masked, the less the approximate score and the stored offsets predict, so the more must pass.
    """
    factor = float(np.clip(_estimate_offset_scale(task.probes) ** -2 - 0.4, 1, 4))
    selected_count = max(
        MIN_SELECTED_PHOTOS, photo_count // GALLERY_PHOTOS_PER_SELECTED, SELECTED_PHOTOS_PER_CANDIDATE * task.top_k
    )
    return SelectionSize(int(selected_count * factor), int((task.top_k + EXTRA_SUBJECTS) * factor))


def select_by_approximate_score(
    model: Model, task: ScoringTask, segments: Mapping[int, Segment], size: SelectionSize
) -> ScoredRows:
    """Run the first stage on `segments`, which are keyed by their indices in the gallery."""
    scores = model.fusion.approximate_scores([segment.collection for segment in segments.values()], task.probes)
    scores -= _estimate_offset_scale(task.probes) * np.concatenate(
        [segment.cohort_offsets for segment in segments.values()]
    )
    subject_ids = np.concatenate([segment.subject_ids for segment in segments.values()])
    if task.excluded_subjects is not None:
        scores[task.excluded_subjects[subject_ids]] = -np.inf
    indices = np.flatnonzero(scores >= max(_find_threshold(scores, subject_ids, size), float(np.finfo(np.float32).min)))
    start_offsets = np.cumsum([0, *(len(segment.subject_ids) for segment in segments.values())])
    positions = np.searchsorted(start_offsets, indices, "right") - 1
    segment_indices, row_indices = np.array([*segments])[positions], indices - start_offsets[positions]
    return ScoredRows(scores[indices], subject_ids[indices], segment_indices, row_indices)


def score_with_stored_offsets(model: Model, probes: Sequence[FaceTemplate], segment: Segment) -> Float32Array:
    """Return the second stage's (photos,) float32 scores, which use rescaled stored offsets."""
    offsets_by_mask = {probe.mask_key: _estimate_offset_scale([probe]) * segment.cohort_offsets for probe in probes}
    return model.fusion.score(NormalizedIndex(segment.collection, offsets_by_mask), probes).scores


def _find_threshold(scores: Float32Array, subject_ids: Int64Array, size: SelectionSize) -> float:
    best_indices = select_top_subjects(scores, subject_ids, size.subject_count)
    if len(best_indices) < size.subject_count or len(scores) <= size.photo_count:
        return -np.inf
    return float(min(scores[best_indices[-1]], np.partition(scores, -size.photo_count)[-size.photo_count]))


def _estimate_offset_scale(probes: Sequence[FaceTemplate]) -> np.float32:
    """Return the approximate ratio of the cohort offsets for the masks of `probes` to the unmasked ones."""
    return np.float32(np.mean([1 if probe.patch_mask is None else probe.patch_mask.mean() ** 0.5 for probe in probes]))
