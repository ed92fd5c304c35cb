"""Giving each image one rank, however many subjects it is enrolled under."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ghfr.gallery.identification.top_candidates import TopCandidates
from ghfr.gallery.label_validation import image_groups
from ghfr.gallery.storage.catalog import photo_repository
from ghfr.gallery.storage.catalog.photo_repository import get_image_hashes
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.runtime.array_types import BoolArray, Int64Array
from ghfr.search.results import Photo


class ImageRanks(NamedTuple):
    """One candidate for each distinct image, and the ids of all top photos of that image in descending score."""

    candidates: TopCandidates
    photo_id_groups: list[list[int]]


def collapse_copies(catalog: Catalog, candidates: TopCandidates, match_threshold: float) -> ImageRanks:
    """Keep the best of each image's `candidates`, and drop its copies from the score sample and the searched count.

    Only photos whose embeddings have a cosine similarity above `match_threshold` are compared pixel by pixel.

    Returns:
        One candidate for each distinct image, and the photo ids of each image, best first.
    """
    photo_ids, groups = candidates.photo_ids.tolist(), defaultdict[int, list[int]](list)
    labels = image_groups.group_photos(catalog, photo_ids, candidates.embeddings, match_threshold)
    for photo_id, label in zip(photo_ids, labels, strict=True):
        groups[int(label)].append(photo_id)
    is_copy = np.isin(candidates.sample_photo_ids, [photo_id for group in groups.values() for photo_id in group[1:]])
    is_copy |= _find_repeated_files(catalog, candidates, ~is_copy)
    distinct_candidates = candidates.select_rows(np.fromiter(groups, np.int64))
    if is_copy.any() and not is_copy.all():
        distinct_candidates = distinct_candidates._replace(
            sample_scores=candidates.sample_scores[~is_copy],
            sample_photo_ids=candidates.sample_photo_ids[~is_copy],
            searched_count=max(round(candidates.searched_count * float((~is_copy).mean())), len(groups)),
        )
    return ImageRanks(distinct_candidates, [*groups.values()])


def read_group_photos(
    catalog: Catalog, photo_id_groups: Sequence[Sequence[int]], excluded_subjects: BoolArray | None
) -> list[list[Photo]]:
    """Return all photos of each group's image, the best first, except those of the subjects in `excluded_subjects`."""

    def is_included(photo_id: int) -> bool:
        if excluded_subjects is None:
            return True
        subject_id = photo_repository.find_owner_id(catalog, photo_id)
        return subject_id is not None and subject_id < len(excluded_subjects) and not excluded_subjects[subject_id]

    return [
        [catalog.get_photo(best_id), *map(catalog.get_photo, sorted(filter(is_included, other_ids)))]
        for best_id, *other_ids in image_groups.expand_groups(catalog, photo_id_groups)
    ]


def _find_repeated_files(catalog: Catalog, candidates: TopCandidates, is_included: BoolArray) -> BoolArray:
    """Mark each included sample whose file equals an earlier one's. Only tied scores need to be looked up."""
    _, inverse_indices, counts = np.unique(candidates.sample_scores, return_inverse=True, return_counts=True)
    tied_indices: Int64Array = np.flatnonzero((counts[inverse_indices] > 1) & is_included)
    tied_ids = candidates.sample_photo_ids[tied_indices].tolist()
    checksums, seen_checksums = get_image_hashes(catalog, tied_ids), set[str | None]()
    is_repeated = np.zeros(len(candidates.sample_scores), bool)
    for index, photo_id in zip(tied_indices, tied_ids, strict=True):
        is_repeated[index] = checksums.get(photo_id) in seen_checksums
        seen_checksums.add(checksums.get(photo_id))
    return is_repeated
