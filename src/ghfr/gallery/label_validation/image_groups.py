"""Grouping enrolled photos that are one image: the same file, or a re-encoded or resized copy of it."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from ghfr.gallery.storage.catalog import label_warning_repository, photo_repository
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.preprocessing.near_duplicates import WINDOW_SIZE, CopyDetector, NearDuplicateIndex
from ghfr.runtime.array_types import BoolArray, Float32Array, Int64Array, UInt8Array


def group_photos(
    catalog: Catalog, photo_ids: Sequence[int], embeddings: Float32Array | None = None, match_threshold: float = -1
) -> Int64Array:
    """Label each of `photo_ids` with the index of the first one that is the same image.

    Args:
        catalog: A transaction on the catalog.
        photo_ids: The n photos to group.
        embeddings: Their (n, dimensions) float32 unit embeddings. With these, only the crops of photos that resemble
            another are read.
        match_threshold: The cosine similarity above which two embeddings resemble each other.

    Returns:
        An (n,) int64 array of indices into `photo_ids`.
    """
    hashes = photo_repository.get_image_hashes(catalog, photo_ids)
    first_index_by_key: dict[str | int, int] = {}
    keys = (hashes.get(photo_id, photo_id) for photo_id in photo_ids)
    labels = np.array([first_index_by_key.setdefault(key, index) for index, key in enumerate(keys)], np.int64)
    indices = np.unique(labels)
    if embeddings is not None and embeddings.shape[1]:
        indices = indices[_has_similar_row(embeddings[indices], match_threshold)]
    index_by_id = {photo_ids[index]: index for index in indices.tolist()}
    detector = CopyDetector()
    for photo_id, crop in _iter_crops(catalog, index_by_id):
        index = index_by_id[photo_id]
        if original_indices := detector.find_originals(crop):
            merged_labels = labels[[index, *original_indices]]
            labels[np.isin(labels, merged_labels)] = merged_labels.min()
        detector.add_crop(index, crop)
    return labels


def expand_groups(catalog: Catalog, groups: Sequence[Sequence[int]]) -> list[list[int]]:
    """Return each of the `groups` of photo ids, followed by the gallery's other photos of its image.

    Near copies are found only through the alias warnings that enrollment stores for them.
    """
    expanded_groups = [list(group) for group in groups]
    group_by_id = {photo_id: group for group in expanded_groups for photo_id in group}
    if linked_ids := sorted(_find_linked_ids(catalog, group_by_id) - group_by_id.keys()):
        photo_ids = [*sorted(_find_linked_ids(catalog, linked_ids) & group_by_id.keys()), *linked_ids]
        for photo_id, label in zip(linked_ids, group_photos(catalog, photo_ids)[-len(linked_ids) :], strict=True):
            if group := group_by_id.get(photo_ids[label]):
                group.append(photo_id)
    return expanded_groups


def find_near_copies(
    catalog: Catalog, photo_ids: Collection[int], window_size: int, skipped_ids: Collection[int]
) -> Iterator[tuple[int, int]]:
    """Yield (photo id, original id) for each original of each of `photo_ids`, except `skipped_ids`.

    Originals are searched for among the earlier `photo_ids` and the gallery's `window_size` newest other photos.
    """
    detector = CopyDetector()
    for photo_id, crop in _iter_crops(catalog, photo_repository.list_newest_photo_ids(catalog, window_size, photo_ids)):
        detector.add_crop(photo_id, crop)
    for photo_id, crop in _iter_crops(catalog, sorted(set(photo_ids).difference(skipped_ids))):
        yield from ((photo_id, original_id) for original_id in detector.find_originals(crop))
        detector.add_crop(photo_id, crop)


def is_near_copy(catalog: Catalog, photo_id: int, original_ids: Iterable[int]) -> bool:
    """Return whether `photo_id` is a near copy of one of `original_ids`.

    The answer can permit an erasure, so it uses verified crops and no thumbnail prefilter.
    """
    originals = NearDuplicateIndex(catalog.get_face(original_id).crop for original_id in original_ids)
    return bool(originals.match_crop(catalog.get_face(photo_id).crop).any())


def _find_linked_ids(catalog: Catalog, photo_ids: Collection[int]) -> set[int]:
    """Return the transitive closure of `photo_ids` under equal image hashes and alias warnings."""
    linked_ids, frontier = set(photo_ids), set(photo_ids)
    while frontier:
        neighbor_ids = photo_repository.find_exact_copy_ids(catalog, frontier)
        neighbor_ids |= label_warning_repository.find_alias_neighbors(catalog, frontier)
        frontier = neighbor_ids - linked_ids
        linked_ids |= frontier
    return linked_ids


def _has_similar_row(embeddings: Float32Array, match_threshold: float) -> BoolArray:
    """Return an (n,) mask of the rows of (n, dimensions) `embeddings` above `match_threshold` with another row.

    Each row is compared with at least `WINDOW_SIZE` rows on either side.
    """
    has_match = np.zeros(len(embeddings), bool)
    for start in range(0, len(embeddings), WINDOW_SIZE):
        block, neighbors = slice(start, start + WINDOW_SIZE), slice(start, start + 2 * WINDOW_SIZE)
        matches = np.triu(embeddings[block] @ embeddings[neighbors].T > match_threshold, 1)
        has_match[block] |= matches.any(axis=1)
        has_match[neighbors] |= matches.any(axis=0)
    return has_match


def _iter_crops(catalog: Catalog, photo_ids: Iterable[int]) -> Iterator[tuple[int, UInt8Array]]:
    """Yield each of `photo_ids` with its crop. Crops are not verified, since a corrupt one can only fail to match."""
    for photo_id in photo_ids:
        if (crop := photo_repository.find_unverified_crop(catalog, photo_id)) is not None:
            yield photo_id, crop
