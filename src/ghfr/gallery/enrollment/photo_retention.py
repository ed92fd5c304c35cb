"""Deciding which photos a sync must retain although they are missing from the export."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from enum import Enum, auto

from ghfr.gallery.enrollment.plan import PlannedSample
from ghfr.gallery.storage import digests
from ghfr.gallery.storage.catalog import tombstone_repository
from ghfr.gallery.storage.catalog.label_warning_repository import find_open_pairs
from ghfr.gallery.storage.catalog.manifest_row_state import load_row_state
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.search.results import Photo


class _RowStatus(Enum):
    """Whether an export row's image can replace a missing photo of its subject."""

    USABLE = auto()
    UNUSABLE = auto()  # it is a profile, or a user has moved or erased it
    BLOCKING = auto()  # it failed to enroll, or may not show its subject


def partition_missing_photos(
    catalog: Catalog,
    missing_photos: Sequence[Photo],
    samples: Iterable[PlannedSample],
    *,
    is_applied: bool,
    retained_ids: Collection[int] = (),
) -> tuple[list[Photo], list[Photo]]:
    """Split `missing_photos` into those to retain and those that may be erased.

    A photo is retained while its subject is listed but has no usable replacement for it, while erasing it would
    resolve an open label warning, and if a user has moved it away from a row that is still listed.

    Args:
        catalog: A transaction on the catalog.
        missing_photos: The enrolled photos that the export no longer lists.
        samples: All rows of the export.
        is_applied: The rows have been enrolled. Otherwise this is a prediction, in which every new image is usable.
        retained_ids: Photos to retain in any case.

    Returns:
        The retained photos and the removable photos, each in the order of `missing_photos`.
    """
    missing_ids = {photo.id for photo in missing_photos}
    missing_names = {photo.subject for photo in missing_photos}
    missing_paths = {photo.image for photo in missing_photos}
    rows_by_subject = defaultdict[str, list[tuple[str, _RowStatus]]](list)
    listed_names_by_path = defaultdict[str, set[str]](set)
    for planned in samples:
        subject_name, path = planned.listed_subject_name, planned.sample.stored_name
        if subject_name in missing_names:
            rows_by_subject[subject_name].append((path, _get_row_status(catalog, planned, is_applied=is_applied)))
        if path in missing_paths:
            listed_names_by_path[path].add(subject_name)
    retained_photos, removable_photos = [], []
    for photo in missing_photos:
        subject_rows = rows_by_subject.get(photo.subject, [])
        if (
            photo.id in retained_ids
            or _is_awaiting_replacement(photo, subject_rows)
            or _has_blocking_warning(catalog, photo, missing_ids, is_subject_listed=bool(subject_rows))
            or _is_manually_moved(catalog, photo, listed_names_by_path[photo.image])
        ):
            retained_photos.append(photo)
        else:
            removable_photos.append(photo)
    return retained_photos, removable_photos


def _get_row_status(catalog: Catalog, planned: PlannedSample, *, is_applied: bool) -> _RowStatus:
    if not is_applied and planned.sha256 and planned.is_new_to_subject and not planned.is_blocklisted:
        return _RowStatus.USABLE
    subject_name = planned.listed_subject_name
    photo_id = catalog.find_photo_id(subject_name, planned.sha256)
    if photo_id is None:
        is_manually_moved = planned.subject_name != subject_name
        if is_manually_moved or tombstone_repository.is_blocklisted(catalog, subject_name, planned.sha256):
            return _RowStatus.UNUSABLE
        return _RowStatus.BLOCKING
    if any(pair.photo_id == photo_id for pair in find_open_pairs(catalog, photo_id, "stranger")):
        return _RowStatus.BLOCKING
    return _RowStatus.UNUSABLE if find_open_pairs(catalog, photo_id, "profile") else _RowStatus.USABLE


def _is_awaiting_replacement(photo: Photo, subject_rows: Sequence[tuple[str, _RowStatus]]) -> bool:
    """Return whether the subject of `photo` has `subject_rows`, as (path, status), but they cannot replace it."""
    if not subject_rows:
        return False
    statuses = {status for _, status in subject_rows}
    return (
        _RowStatus.USABLE not in statuses
        or _RowStatus.BLOCKING in statuses
        or (photo.image, _RowStatus.UNUSABLE) in subject_rows
    )


def _has_blocking_warning(catalog: Catalog, photo: Photo, missing_ids: set[int], *, is_subject_listed: bool) -> bool:
    """Return whether erasing `photo` would resolve an open `"stranger"` warning that a user must decide.

    The export may withdraw the suspect photo of a pair if it is the later one, or both photos with their subject.
    """
    for suspect_id, other_id, _ in find_open_pairs(catalog, photo.id, "stranger"):
        if {suspect_id, other_id} <= missing_ids:
            if is_subject_listed:
                return True
        elif photo.id != suspect_id or suspect_id <= other_id:
            return True
    return False


def _is_manually_moved(catalog: Catalog, photo: Photo, listed_names: set[str]) -> bool:
    """Return whether `photo` was enrolled under another of the `listed_names` that the export has for its path."""
    row_subject_digest = load_row_state(catalog, photo.id).subject_digest
    names = (name for listed_name in listed_names - {photo.subject} for name in catalog.get_name_history(listed_name))
    return any(digests.hash_subject(name) == row_subject_digest for name in names)
