"""Deduplication: comparing all enrolled photos with each other to find one person enrolled as two subjects."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ghfr.gallery.label_validation import label_warnings
from ghfr.gallery.label_validation.enrolled_embeddings import EmbeddingIndex, PhotoEmbeddings, find_embedding_index
from ghfr.gallery.results import Doubt
from ghfr.gallery.storage.catalog.label_warning_repository import LabelWarningRow
from ghfr.gallery.storage.store import Store
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.parallel import iter_chunks
from ghfr.runtime.progress import track_progress

_QUERY_BATCH_SIZE = 2048
# A photo with more copies than this in one segment is paired with only the first of them. A placeholder image would
# otherwise give a quadratic number of pairs.
_MAX_COPIES_PER_SEGMENT = 8


class _Match(NamedTuple):
    """Two similar photos of different subjects. `photo_id` is the higher id, and matches sort by similarity."""

    similarity: float
    photo_id: int
    other_id: int
    subject_ids: frozenset[int]


def find_duplicate_subjects(store: Store) -> list[Doubt]:
    """Return an alias warning for the best match of each pair of duplicate subjects, most similar first.

    Dismissed pairs are omitted, and nothing is stored.

    Raises:
        GhfrError: `NO_NETWORK`, if no model has a network channel.
    """
    with store.read_transaction() as catalog:
        index, photo_count = find_embedding_index(store, catalog), catalog.count_photos()
    if index is None:
        raise GhfrError(
            "Finding duplicates requires the face network, which none of the gallery's models has. Add it with "
            "`ghfr rebuild --preset default`.",
            code=ErrorCode.NO_NETWORK,
        )
    best_matches = {match.subject_ids: match for match in sorted(_iter_matches(index, photo_count))}
    with store.read_transaction() as catalog:
        return [
            label_warnings.load_warning(catalog, LabelWarningRow("alias", photo_id, other_id, similarity))
            for similarity, photo_id, other_id, _ in sorted(best_matches.values(), reverse=True)
            if catalog.has_photo(photo_id)
            and catalog.has_photo(other_id)
            and not label_warnings.is_alias_dismissed(catalog, photo_id, other_id)
        ]


def _iter_matches(index: EmbeddingIndex, photo_count: int) -> Iterator[_Match]:
    """Compare each segment of `index` with itself and with every earlier segment."""
    threshold, segment_files = index.thresholds.get_duplicate_threshold(photo_count), index.segment_files
    progress = track_progress(
        "Comparing everyone", (segment_file.photo_ids for segment_file in segment_files), photo_count
    )
    for segment_index, _ in enumerate(progress):
        queries = index.read_segment(segment_files[segment_index])
        for segment_file in segment_files[: segment_index + 1]:
            yield from _compare_segments(
                queries, index.read_segment(segment_file), threshold, index.thresholds.near_copy
            )


def _compare_segments(
    queries: PhotoEmbeddings, enrolled: PhotoEmbeddings, threshold: float, copy_threshold: float
) -> Iterator[_Match]:
    """Yield the non-mated pairs of `queries` and `enrolled` whose cosine similarity exceeds `threshold`.

    From `copy_threshold`, a pair counts toward `_MAX_COPIES_PER_SEGMENT`.
    """
    for query_indices in iter_chunks(range(len(queries.photo_ids)), _QUERY_BATCH_SIZE):
        batch_similarities = queries.embeddings[query_indices] @ enrolled.embeddings.T
        for row in np.flatnonzero(batch_similarities.max(axis=1) > threshold):
            similarities, query_index = batch_similarities[row], query_indices[row]
            photo_id, subject_id = int(queries.photo_ids[query_index]), int(queries.subject_ids[query_index])
            is_match = (similarities > threshold) & (enrolled.subject_ids != subject_id)
            copy_indices = np.flatnonzero(is_match & (similarities >= copy_threshold))
            if len(copy_indices) > _MAX_COPIES_PER_SEGMENT:
                is_match[copy_indices[1:]] = False
            for column in np.flatnonzero(is_match):
                lower_id, higher_id = sorted((photo_id, int(enrolled.photo_ids[column])))
                subject_ids = frozenset((subject_id, int(enrolled.subject_ids[column])))
                yield _Match(float(similarities[column]), higher_id, lower_id, subject_ids)
