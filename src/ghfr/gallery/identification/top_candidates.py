"""The input and the output of the scoring stage."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ghfr.gallery.storage.segments import Segment
from ghfr.model.model import Model
from ghfr.model.template import FaceTemplate
from ghfr.runtime.array_types import BoolArray, Float32Array, Int64Array
from ghfr.search.top_k import select_top_subjects


class ScoringTask(NamedTuple):
    """The request that every shard receives.

    Attributes:
        fingerprint: Identifies the model.
        probes: The templates of one subject's probes.
        top_k: The number of subjects to return.
        excluded_subjects: A bool mask indexed by subject id, or None to exclude nobody.
    """

    fingerprint: str
    probes: Sequence[FaceTemplate]
    top_k: int
    excluded_subjects: BoolArray | None

    @property
    def is_masked(self) -> bool:
        """Whether any probe has a patch mask."""
        return any(probe.patch_mask is not None for probe in self.probes)

    def get_included_rows(self, segment: Segment) -> Int64Array:
        """Return the indices of the photos in `segment` whose subjects are not excluded."""
        if self.excluded_subjects is None:
            return np.arange(len(segment.subject_ids))
        return np.flatnonzero(~self.excluded_subjects[segment.subject_ids])


class TopCandidates(NamedTuple):
    """The best photo of each of the best subjects in descending order, and a sample of all scores.

    Attributes:
        scores: (candidates,) float32.
        terms: (candidates, terms) float32 addends of `scores`.
        photo_ids: (candidates,) int64.
        subject_ids: (candidates,) int64.
        embeddings: (candidates, embedding_size) float32. It has no columns if the model has no network.
        sample_scores: (sample,) float32 scores of evenly spaced photos.
        sample_photo_ids: (sample,) int64.
        searched_count: The number of photos that were searched.
    """

    scores: Float32Array
    terms: Float32Array
    photo_ids: Int64Array
    subject_ids: Int64Array
    embeddings: Float32Array
    sample_scores: Float32Array
    sample_photo_ids: Int64Array
    searched_count: int

    @classmethod
    def create_empty(cls) -> TopCandidates:
        """Return the result of searching no photos."""
        scores, ids = np.empty(0, np.float32), np.empty(0, np.int64)
        return cls(scores, scores[:, None], ids, ids, scores[:, None], scores, ids, 0)

    def select_rows(self, indices: Int64Array) -> TopCandidates:
        """Return the candidates at `indices`, with the same sample."""
        return self._replace(
            scores=self.scores[indices],
            terms=self.terms[indices],
            photo_ids=self.photo_ids[indices],
            subject_ids=self.subject_ids[indices],
            embeddings=self.embeddings[indices],
        )


def score_segment(
    model: Model, task: ScoringTask, segment: Segment, rows: Int64Array, sample_rows: Int64Array
) -> TopCandidates:
    """Score `segment` exactly, and return the best subjects among `rows` with the scores at `sample_rows`."""
    scores, terms = model.fusion.score(segment.index, task.probes)
    best_rows = rows[select_top_subjects(scores[rows], segment.subject_ids[rows], task.top_k)]
    embeddings = np.empty((len(best_rows), 0), np.float32)
    if model.network:
        embeddings = model.network.get_embeddings(segment.collection, best_rows)
    return TopCandidates(
        scores=scores[best_rows],
        terms=terms.T[best_rows],
        photo_ids=segment.photo_ids[best_rows],
        subject_ids=segment.subject_ids[best_rows],
        embeddings=embeddings,
        sample_scores=scores[sample_rows],
        sample_photo_ids=segment.photo_ids[sample_rows],
        searched_count=len(rows),
    )


def merge_candidates(partial_results: Sequence[TopCandidates], top_k: int) -> TopCandidates:
    """Return the `top_k` best subjects of `partial_results`, with all of their samples."""
    *array_lists, searched_counts = zip(*partial_results, strict=True)
    merged = TopCandidates._make([*map(np.concatenate, array_lists), sum(searched_counts)])
    return merged.select_rows(select_top_subjects(merged.scores, merged.subject_ids, top_k))
