"""A segment: an immutable part of one model's template index, with the ids of its photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ghfr.channels.base import Collection
from ghfr.model.cohort_normalization import NormalizedIndex
from ghfr.model.score_fusion import ScoreFusion
from ghfr.model.template import NO_MASK_KEY, FaceTemplate
from ghfr.runtime.array_types import BoolArray, Float32Array, Int64Array


@dataclass(frozen=True, eq=False)
class Segment:
    """The templates of several photos.

    Attributes:
        collection: Every channel's index arrays.
        photo_ids: (photos,) int64 catalog ids.
        subject_ids: (photos,) int64 catalog id of each photo's subject.
        cohort_offsets: (photos,) float32 offsets for probes without a mask.
    """

    collection: Collection
    photo_ids: Int64Array
    subject_ids: Int64Array
    cohort_offsets: Float32Array

    @classmethod
    def from_collection(cls, id_pairs: Sequence[tuple[int, int]], collection: Collection, fusion: ScoreFusion) -> Self:
        """Compute the cohort offsets of `collection`, whose rows have the (photo id, subject id) in `id_pairs`."""
        photo_ids, subject_ids = np.array(id_pairs, np.int64).T
        return cls(collection, photo_ids, subject_ids, fusion.normalizer.compute_offsets(collection))

    @property
    def nbytes(self) -> int:
        """The size of the index arrays."""
        return sum(array.nbytes for array in self.collection.arrays.values())

    @cached_property
    def index(self) -> NormalizedIndex:
        """The argument for `ScoreFusion.score`. It caches the offsets for recently used masks."""
        return NormalizedIndex(self.collection, {NO_MASK_KEY: self.cohort_offsets})


def create_segment(
    id_pairs: Sequence[tuple[int, int]], templates: Sequence[FaceTemplate], fusion: ScoreFusion
) -> Segment:
    """Index the photo `templates`, which have the (photo id, subject id) in `id_pairs`."""
    return Segment.from_collection(id_pairs, fusion.build_index(templates), fusion)


def merge_segments(older: Segment, newer: Segment, fusion: ScoreFusion) -> Segment:
    """Return a segment with the photos of `older` followed by those of `newer`."""
    return Segment(
        fusion.merge_indexes(older.collection, newer.collection),
        np.concatenate([older.photo_ids, newer.photo_ids]),
        np.concatenate([older.subject_ids, newer.subject_ids]),
        np.concatenate([older.cohort_offsets, newer.cohort_offsets]),
    )


def filter_segment(segment: Segment, keep_mask: BoolArray, fusion: ScoreFusion) -> Segment:
    """Return the photos of `segment` that the (photos,) bool `keep_mask` selects."""
    return Segment(
        fusion.filter_index(segment.collection, keep_mask),
        segment.photo_ids[keep_mask],
        segment.subject_ids[keep_mask],
        segment.cohort_offsets[keep_mask],
    )


def gather_rows(selections: Sequence[tuple[Segment, Int64Array]]) -> Segment:
    """Copy the given rows of each (segment, row indices) in `selections` into one segment. All must be row-indexed."""
    segments = [segment for segment, _ in selections]
    end_offsets = np.cumsum([len(rows) for _, rows in selections])

    def gather_array(arrays: Sequence[NDArray[Any]]) -> Any:
        output = np.empty((end_offsets[-1], *arrays[0].shape[1:]), arrays[0].dtype)
        for array, (_, rows), end in zip(arrays, selections, end_offsets, strict=True):
            array.take(rows, axis=0, out=output[end - len(rows) : end], mode="clip")  # "raise" would copy twice
        return output

    arrays = {
        name: gather_array([segment.collection.arrays[name] for segment in segments])
        for name in segments[0].collection.arrays
    }
    return Segment(
        Collection(int(end_offsets[-1]), arrays),
        gather_array([segment.photo_ids for segment in segments]),
        gather_array([segment.subject_ids for segment in segments]),
        gather_array([segment.cohort_offsets for segment in segments]),
    )
