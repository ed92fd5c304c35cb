"""Keeping metadata with its subject when the photos that hold it are erased, moved or replaced."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from ghfr.gallery.maintenance.metadata_edits import update_cells
from ghfr.gallery.storage.catalog import metadata_index, photo_repository
from ghfr.gallery.storage.catalog.manifest_row_state import load_row_state
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.inputs.text_normalization import normalize_column_name
from ghfr.preprocessing.pose import is_view_column
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.notices import Notice, emit_notice
from ghfr.search.results import Photo


def preserve_metadata(catalog: Catalog, departing_ids: Collection[int]) -> None:
    """Copy the cells that only the photos `departing_ids` hold to their subjects' remaining photos."""
    departing_ids = set(departing_ids)
    subject_ids = {photo_repository.find_owner_id(catalog, photo_id) for photo_id in departing_ids}
    for subject_id in sorted(filter(None, subject_ids)):
        photo_ids = photo_repository.list_photo_ids(catalog, subject_id)
        if departing_ids.issuperset(photo_ids):
            continue
        photos = _read_valid_photos(catalog, photo_ids)
        departing_photos = [photo for photo in photos if photo.id in departing_ids]
        remaining_photos = [photo for photo in photos if photo.id not in departing_ids]
        cells = _find_orphaned_cells(catalog, departing_photos, remaining_photos)
        if not cells or not remaining_photos:
            continue
        for photo in remaining_photos:
            update_cells(catalog, photo.id, cells)
        message = (
            f"These cells were copied to the remaining photos of {remaining_photos[0].subject!r}, which had no value "
            f"for them: {', '.join(cells)}."
        )
        emit_notice(Notice(message, NoticeCode.CELLS_KEPT))


def clear_inherited_cells(catalog: Catalog, photo_id: int, new_subject_name: str) -> None:
    """Clear the cells that describe the current subject of `photo_id`, before it moves to `new_subject_name`.

    They are those whose value another photo of the current subject has, and no photo of the new subject has.
    """
    photo = catalog.get_photo(photo_id)

    def collect_entries(subject_name: str) -> set[tuple[str, str]]:
        other_photos = (other for other in catalog.list_photos(subject_name) if other.id != photo_id)
        return {entry for other in other_photos for entry in metadata_index.get_index_entries(other.metadata)}

    inherited_entries = collect_entries(photo.subject) - collect_entries(new_subject_name)
    names = [
        name for name, value in metadata_index.get_index_entries(photo.metadata) if (name, value) in inherited_entries
    ]
    if names:
        update_cells(catalog, photo_id, dict.fromkeys(names))
        message = (
            f"These cells of photo {photo_id} were cleared, since they describe {photo.subject!r}: "
            f"{', '.join(names)}. The audit log has their values."
        )
        emit_notice(Notice(message, NoticeCode.CELLS_BLANKED))


def copy_manual_edits(catalog: Catalog, predecessor_id: int, photo_id: int, row_cells: Mapping[str, str]) -> None:
    """Copy the manually edited cells of `predecessor_id` to `photo_id`, which replaces it.

    A cell is copied, or cleared, only if it is the same in both photos' manifest rows. A value that was read from the
    new photo's image file, and therefore differs from its `row_cells`, takes precedence.
    """
    photos = _read_valid_photos(catalog, [predecessor_id, photo_id])
    if len(photos) < 2:
        return
    old_cells, new_cells = (
        {normalize_column_name(name): value for name, value in photo.metadata.items()} for photo in photos
    )
    old_checksums, new_checksums = (load_row_state(catalog, photo.id).cell_checksums for photo in photos)
    cells = {
        name: old_cells.get(name)
        for name in sorted(old_cells.keys() | old_checksums.keys())
        if old_checksums.get(name) == new_checksums.get(name)
        and new_cells.get(name, "") == row_cells.get(name, "")
        and not is_view_column(name)
    }
    update_cells(catalog, photo_id, cells)


def _find_orphaned_cells(
    catalog: Catalog, departing_photos: Iterable[Photo], remaining_photos: Iterable[Photo]
) -> dict[str, str]:
    """Return the cells of `departing_photos` in the columns where no remaining photo has a value.

    The newest departing photo takes precedence. A blank in a manifest row that has other values is deliberate, so its
    column is skipped.
    """
    covered_names = set[str]()
    for photo in remaining_photos:
        if filled_names := _get_subject_cells(photo).keys():
            covered_names.update(
                filled_names, map(normalize_column_name, load_row_state(catalog, photo.id).cell_checksums)
            )
    departing_cells: dict[str, tuple[str, str]] = {}
    for photo in departing_photos:
        departing_cells |= _get_subject_cells(photo)
    return dict(cell for name, cell in departing_cells.items() if name not in covered_names)


def _get_subject_cells(photo: Photo) -> dict[str, tuple[str, str]]:
    """Return the (name, value) of each non-blank cell by normalized name, except views, which describe the photo."""
    return {
        normalize_column_name(name): (name, value)
        for name, value in photo.metadata.items()
        if metadata_index.get_index_entries({name: value}) and not is_view_column(name)
    }


def _read_valid_photos(catalog: Catalog, photo_ids: Iterable[int]) -> list[Photo]:
    """Return the records of those `photo_ids` that pass both checksums. A corrupt photo must not block an erasure."""
    photos = []
    for photo_id in photo_ids:
        with suppress(GhfrError):
            catalog.get_face(photo_id)
            photos.append(catalog.get_photo(photo_id))
    return photos
