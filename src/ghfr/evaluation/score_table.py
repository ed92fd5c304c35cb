"""One partition's score matrix, aggregated from images to templates and subjects as a gallery search does."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ghfr.evaluation.face_cache import FaceCache
from ghfr.evaluation.metrics import FAILED_SCORE, compute_ranks
from ghfr.evaluation.protocol_importers import TEMPLATE_ID_COLUMN
from ghfr.evaluation.splits import Partition
from ghfr.inputs.sample import Picture
from ghfr.runtime.array_types import BoolArray, Float32Array, Float64Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError


class TemplateEntry(NamedTuple):
    """The images behind one row or column of a score table.

    Each probe is a row and each subject's photos are a column, unless a `template_id` column groups the images.

    Attributes:
        subject: The subject id.
        name: The `template_id`, or else the probe's name or the photos' subject id.
        pictures: The images.
    """

    subject: str
    name: str
    pictures: list[Picture]


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """One method's scores in one partition.

    Attributes:
        probes: The rows, one per search.
        gallery: The columns.
        values: The similarity scores, float32 (probes, gallery), or float64 if the method gave that precision. A failed
            comparison, such as one in which either entry has no usable image, is minus infinity.
    """

    probes: list[TemplateEntry]
    gallery: list[TemplateEntry]
    values: Float32Array

    @cached_property
    def people(self) -> list[str]:
        """The distinct subject ids in `gallery`, in order."""
        return list(dict.fromkeys(entry.subject for entry in self.gallery))

    @cached_property
    def probe_subjects(self) -> list[str]:
        """The subject id of each of `probes`."""
        return [entry.subject for entry in self.probes]

    @cached_property
    def mated(self) -> BoolArray:
        """Whether each probe's subject is in the gallery, bool (probes,)."""
        return np.isin(self.probe_subjects, self.people)

    @cached_property
    def failed_probe_mask(self) -> BoolArray:
        """Whether all of each probe's comparisons failed, bool (probes,)."""
        return np.asarray((self.values == FAILED_SCORE).all(axis=1))

    @cached_property
    def ranks(self) -> Float64Array:
        """The rank of each probe's mate, float64 (probes,): infinite if the comparison failed or there is no mate."""
        return compute_ranks(*self.split_mated_scores())

    def split_mated_scores(self) -> tuple[Float32Array, Float32Array]:
        """Separate the mated from the non-mated scores, where a subject's score is the maximum over its columns.

        Returns:
            The mated scores, (probes,), with `FAILED_SCORE` for a probe with no mate; and the non-mated scores,
            (probes, subjects), with `FAILED_SCORE` at each mate's index.
        """
        subject_indices = {subject: index for index, subject in enumerate(self.people)}
        column_groups = [subject_indices[entry.subject] for entry in self.gallery]
        subject_scores = _compute_group_maxima(self.values, column_groups, len(subject_indices))
        mate_indices = np.array([subject_indices.get(subject, -1) for subject in self.probe_subjects])
        is_mate = np.arange(len(subject_indices)) == mate_indices[:, None]
        mated_scores = np.where(is_mate, subject_scores, FAILED_SCORE).max(axis=1)
        return mated_scores, np.where(is_mate, FAILED_SCORE, subject_scores)


def validate_scores(values: ArrayLike, source: object) -> Float32Array:
    """Return `values` as a float array with `FAILED_SCORE` for NaN. `source` names the method in errors.

    The dtype is at least float32, and is never narrowed, because rounding could create ties.

    Raises:
        GhfrError: A score is positive infinity.
    """
    scores = np.asarray(values)
    scores = scores.astype(np.result_type(scores, np.float32), copy=False)
    if np.isposinf(scores).any():
        raise GhfrError(
            f"{source} gave an infinite score. Scores must be finite, or NaN for a failed comparison.",
            code=ErrorCode.BAD_SCORES,
        )
    return np.where(np.isnan(scores), FAILED_SCORE, scores)


def build_score_table(partition: Partition, face_cache: FaceCache | None, image_scores: Float32Array) -> ScoreTable:
    """Aggregate `image_scores` as a search does: the mean over a row's probes, then the maximum over a column's photos.

    Args:
        partition: The tested images.
        face_cache: Determines which images are usable. If None, `image_scores` covers all of them.
        image_scores: Float32 or float64 (usable probes, usable photos).

    Returns:
        The table, with `FAILED_SCORE` in each row that has no usable probe.
    """
    probes, photos = partition.probes, partition.gallery
    probe_entries, row_indices = _group_by_template(probes, [(i, probe.name) for i, probe in enumerate(probes)])
    gallery_entries, column_indices = _group_by_template(photos, [(0, photo.subject or "") for photo in photos])
    if face_cache is not None:
        row_indices = [row_indices[i] for i, probe in enumerate(probes) if probe in face_cache.probe_faces]
        column_indices = [column_indices[i] for i, photo in enumerate(photos) if photo in face_cache.unmasked_faces]
    sums = np.zeros((len(probe_entries), image_scores.shape[1]), image_scores.dtype)
    np.add.at(sums, row_indices, image_scores)
    counts = np.bincount(row_indices, minlength=len(probe_entries)).astype(np.float32)[:, None]
    means = np.divide(sums, counts, out=np.full_like(sums, FAILED_SCORE), where=counts > 0)
    scores = _compute_group_maxima(means, column_indices, len(gallery_entries))
    return ScoreTable(probe_entries, gallery_entries, scores)


def _group_by_template(
    samples: Sequence[Picture], default_keys: Sequence[tuple[int, str]]
) -> tuple[list[TemplateEntry], list[int]]:
    """Return the entries that `samples` form, and each sample's entry index.

    A sample with no `template_id` is grouped by its default key: an integer that separates equal names, and a name.
    """
    entries: list[TemplateEntry] = []
    indices_by_key: dict[tuple[str, int, str], int] = {}
    entry_indices = []
    for sample, (discriminator, name) in zip(samples, default_keys, strict=True):
        if TEMPLATE_ID_COLUMN in sample.metadata:
            discriminator, name = 0, sample.metadata[TEMPLATE_ID_COLUMN]
        subject = sample.subject or ""
        index = indices_by_key.setdefault((subject, discriminator, name), len(entries))
        if index == len(entries):
            entries.append(TemplateEntry(subject, name, []))
        entries[index].pictures.append(sample)
        entry_indices.append(index)
    return entries, entry_indices


def _compute_group_maxima(scores: Float32Array, column_groups: Sequence[int], group_count: int) -> Float32Array:
    """Return the maximum over each group's columns of `scores`, (rows, group_count); `FAILED_SCORE` if it has none."""
    maxima = np.full((group_count, len(scores)), FAILED_SCORE, scores.dtype)
    for column, group in zip(scores.T, column_groups, strict=True):
        np.maximum(maxima[group], column, out=maxima[group])
    return maxima.T
