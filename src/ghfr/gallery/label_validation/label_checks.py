"""Checking newly labeled photos against the gallery, to find mislabeled photos and aliases.

A check only stores label warnings. It never changes a photo's subject, which is for a user to decide.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

import numpy as np

from ghfr.gallery.label_validation import image_groups, label_warnings
from ghfr.gallery.label_validation.enrolled_embeddings import EmbeddingIndex, find_embedding_index
from ghfr.gallery.results import Doubt
from ghfr.gallery.storage.catalog import label_warning_repository, photo_repository
from ghfr.gallery.storage.catalog.label_warning_repository import LabelWarningRow
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.store import Store
from ghfr.runtime.array_types import BoolArray, Float32Array, Int64Array
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.parallel import iter_chunks

_RECHECK_BATCH_SIZE = 256
_COPY_WINDOW_SIZE = 512  # the number of newest photos that a gallery with no network searches for near copies
_MASKED_SIMILARITY = -2  # below any cosine

type _BestMatches = dict[int, tuple[float, int]]  # the highest similarity and the matched photo's id, by photo id


def check_labels(store: Store, catalog: Catalog, photo_ids: Collection[int]) -> list[Doubt]:
    """Compare the newly enrolled or moved `photo_ids` with all photos, and store and return the new warnings."""
    if not photo_ids:
        return []
    original_ids = _find_exact_originals(catalog, photo_ids)
    index = find_embedding_index(store, catalog)
    if index is None:
        original_ids |= _find_near_originals(catalog, photo_ids, original_ids)
    copy_rows = [LabelWarningRow("alias", photo_id, original_id, 1) for photo_id, original_id in original_ids.items()]
    warnings = label_warnings.store_warnings(catalog, copy_rows)
    if index is not None:
        warnings += label_warnings.store_warnings(catalog, _compare_embeddings(catalog, index, photo_ids, original_ids))
    return warnings


def check_replacements(store: Store, catalog: Catalog, predecessors: Mapping[int, Collection[int]]) -> list[Doubt]:
    """Store a `"stranger"` warning for each photo that does not clearly match one of its predecessors.

    A predecessor is about to be erased, so the threshold is stricter than in `check_labels`, and with no network only a
    near copy passes. A photo that already has such a warning, open or dismissed, is skipped.

    Args:
        store: The gallery's files.
        catalog: A write transaction.
        predecessors: The ids of the photos that each photo may replace, by its id. Those of another subject are
            ignored.

    Returns:
        The new warnings.
    """
    unchecked: dict[int, list[int]] = {}
    for photo_id, candidate_ids in predecessors.items():
        predecessor_ids = [other_id for other_id in candidate_ids if _has_same_subject(catalog, photo_id, other_id)]
        if predecessor_ids and not label_warning_repository.has_mismatch_warning(catalog, photo_id):
            unchecked[photo_id] = predecessor_ids
    if not unchecked:
        return []
    if index := find_embedding_index(store, catalog):
        return label_warnings.store_warnings(catalog, _find_mismatched_replacements(index, unchecked))
    rows = [
        LabelWarningRow("stranger", photo_id, max(predecessor_ids))
        for photo_id, predecessor_ids in unchecked.items()
        if not image_groups.is_near_copy(catalog, photo_id, predecessor_ids)
    ]
    return label_warnings.store_warnings(catalog, rows)


def recheck_labels(store: Store, catalog: Catalog, photo_ids: Collection[int]) -> None:
    """Check `photo_ids` again after their warnings were deleted with the other photo, since the cause may remain."""
    for batch in iter_chunks(sorted(photo_ids), _RECHECK_BATCH_SIZE):
        with suppress(GhfrError):  # corruption elsewhere in the gallery must not block a deletion
            check_labels(store, catalog, batch)


def _has_same_subject(catalog: Catalog, photo_id: int, other_id: int) -> bool:
    subject_id = photo_repository.find_owner_id(catalog, photo_id)
    return subject_id is not None and subject_id == photo_repository.find_owner_id(catalog, other_id)


def _find_exact_originals(catalog: Catalog, photo_ids: Collection[int]) -> dict[int, int]:
    """Map each of `photo_ids` to the first other photo with its hash, unless that is a later one of `photo_ids`."""
    checked_ids, original_ids = set(photo_ids), {}
    for photo_id in sorted(photo_ids):
        copy_id = photo_repository.find_first_exact_copy(catalog, photo_id)
        if copy_id is not None and (copy_id < photo_id or copy_id not in checked_ids):
            original_ids[photo_id] = copy_id
    return original_ids


def _find_near_originals(catalog: Catalog, photo_ids: Collection[int], skipped_ids: Collection[int]) -> dict[int, int]:
    """Map each of `photo_ids`, except `skipped_ids`, to its first near copy under another subject, if it has one."""
    original_ids: dict[int, int] = {}
    for photo_id, original_id in image_groups.find_near_copies(catalog, photo_ids, _COPY_WINDOW_SIZE, skipped_ids):
        if not _has_same_subject(catalog, photo_id, original_id):
            original_ids.setdefault(photo_id, original_id)
    return original_ids


def _find_mismatched_replacements(
    index: EmbeddingIndex, predecessors: Mapping[int, Collection[int]]
) -> Iterator[LabelWarningRow]:
    """Yield a warning for each photo whose best match among its `predecessors` is below the replacement threshold."""
    photos = index.read_photos(set(predecessors).union(*predecessors.values()))
    embeddings: dict[int, Float32Array] = dict(zip(photos.photo_ids.tolist(), photos.embeddings, strict=True))
    for photo_id, predecessor_ids in predecessors.items():
        matches = [(float(embeddings[photo_id] @ embeddings[other_id]), other_id) for other_id in predecessor_ids]
        similarity, predecessor_id = max(matches)
        if similarity < index.thresholds.replacement_match:
            yield LabelWarningRow("stranger", photo_id, predecessor_id, similarity)


def _compare_embeddings(
    catalog: Catalog, index: EmbeddingIndex, photo_ids: Collection[int], copy_ids: Collection[int]
) -> list[LabelWarningRow]:
    """Return the `"stranger"` and `"alias"` warnings of `photo_ids`. Those in `copy_ids` already have the latter."""
    queries = index.read_photos(photo_ids)
    profile_ids = label_warning_repository.list_profile_photo_ids(catalog)
    alias_threshold = index.thresholds.get_duplicate_threshold(catalog.count_photos())
    mated_matches: _BestMatches = {}
    non_mated_matches: _BestMatches = {}
    for segment_file in index.segment_files:
        enrolled = index.read_segment(segment_file)
        similarities = queries.embeddings @ enrolled.embeddings.T
        # Two of `photo_ids` are compared once, with the later one as the query. Profiles are never compared.
        is_compared = ~np.isin(enrolled.photo_ids, queries.photo_ids) | (
            enrolled.photo_ids < queries.photo_ids[:, None]
        )
        is_compared &= ~np.isin(enrolled.photo_ids, profile_ids) & ~np.isin(queries.photo_ids, profile_ids)[:, None]
        is_mated = queries.subject_ids[:, None] == enrolled.subject_ids
        for best_matches, pair_mask, threshold in (
            (mated_matches, is_compared & is_mated, _MASKED_SIMILARITY),
            (non_mated_matches, is_compared & ~is_mated, alias_threshold),
        ):
            _update_best_matches(
                best_matches, queries.photo_ids, enrolled.photo_ids, similarities, pair_mask, threshold
            )
    mismatches = [
        LabelWarningRow("stranger", photo_id, other_id, similarity)
        for photo_id, (similarity, other_id) in mated_matches.items()
        if similarity < index.thresholds.non_match
    ]
    aliases = [
        LabelWarningRow("alias", photo_id, other_id, similarity)
        for photo_id, (similarity, other_id) in non_mated_matches.items()
        if photo_id not in copy_ids
    ]
    return mismatches + aliases


def _update_best_matches(
    best_matches: _BestMatches,
    query_ids: Int64Array,
    enrolled_ids: Int64Array,
    similarities: Float32Array,
    pair_mask: BoolArray,
    threshold: float,
) -> None:
    """Merge into `best_matches` each query's best match above `threshold` among the pairs in `pair_mask`.

    `similarities` and `pair_mask` have the shape (len(query_ids), len(enrolled_ids)).
    """
    masked_similarities = np.where(pair_mask, similarities, _MASKED_SIMILARITY)
    for row in np.flatnonzero(masked_similarities.max(axis=1) > threshold):
        column, query_id = masked_similarities[row].argmax(), int(query_ids[row])
        match = float(masked_similarities[row, column]), int(enrolled_ids[column])
        best_matches[query_id] = max(match, best_matches.get(query_id, match))
