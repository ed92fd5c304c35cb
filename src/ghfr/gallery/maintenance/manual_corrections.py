"""The corrections that a user makes to enrolled photos and subjects, each as one write transaction."""

from numpy.typing import ArrayLike

from ghfr.gallery.label_validation import label_checks
from ghfr.gallery.maintenance import record_updates
from ghfr.gallery.maintenance.metadata_edits import CellValues, edit_metadata
from ghfr.gallery.maintenance.metadata_retention import clear_inherited_cells, preserve_metadata
from ghfr.gallery.maintenance.realignment import correct_landmarks
from ghfr.gallery.storage.catalog import subject_lookup
from ghfr.gallery.storage.catalog.tombstone_repository import delete_tombstones
from ghfr.gallery.storage.store import Store
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.notices import Notice, emit_notice
from ghfr.search.results import Photo


def apply_landmark_correction(store: Store, photo_id: int, landmarks: ArrayLike) -> Photo:
    """Realign `photo_id` with `landmarks`, replace its templates, and return its new record."""
    with store.read_transaction() as catalog:
        models = store.get_models(catalog)
    for model in models:
        model.prepare("photo")  # this is slow, so it precedes the write lock
    with store.write_transaction() as catalog:
        correct_landmarks(store, catalog, photo_id, landmarks)
        return catalog.get_photo(photo_id)


def apply_metadata_edit(store: Store, target: str | int, field_values: CellValues) -> list[Photo]:
    """Set `field_values` in the photos of `target`, a subject name or a photo ID, and return their new records."""
    with store.write_transaction() as catalog:
        if isinstance(target, str):
            photos = catalog.list_photos(subject_lookup.require_subject_name(catalog, target))
        else:
            photos = [catalog.get_photo(target)]
        photo_ids = [photo.id for photo in photos]
        edit_metadata(catalog, photo_ids, field_values)
        return [catalog.get_photo(photo_id) for photo_id in photo_ids]


def apply_photo_move(store: Store, photo_id: int, subject_name: str, *, keep_metadata: bool) -> Photo:
    """Assign `photo_id` to the new or existing subject `subject_name`.

    Unless `keep_metadata`, the fields that it shares with its former subject's other photos are cleared.

    Returns:
        The photo's record after the move.
    """
    with store.write_transaction() as catalog:
        subject_name = subject_lookup.find_subject_name(catalog, subject_name) or subject_lookup.validate_subject_name(
            subject_name
        )
        photo = catalog.get_photo(photo_id)
        if subject_name == photo.subject:
            return photo
        if not keep_metadata:
            clear_inherited_cells(catalog, photo_id, subject_name)
        preserve_metadata(catalog, [photo_id])
        record_updates.move_photos(store, catalog, {photo_id: subject_name})
        delete_tombstones(catalog, subject_name, photo.sha256)
        for label_warning in label_checks.check_labels(store, catalog, [photo_id]):
            emit_notice(Notice(str(label_warning), NoticeCode.DOUBT))
        return catalog.get_photo(photo_id)


def apply_subject_rename(store: Store, old_name: str, new_name: str) -> None:
    """Rename the subject `old_name` to `new_name`, and delete any tombstone of `new_name`."""
    with store.write_transaction() as catalog:
        old_name = subject_lookup.require_subject_name(catalog, old_name)
        new_name = subject_lookup.validate_subject_name(new_name)
        record_updates.rename_subject(catalog, old_name, new_name)
        delete_tombstones(catalog, new_name, "")


def apply_subject_merge(store: Store, source_name: str, target_name: str) -> None:
    """Move all photos of the subject `source_name` to the subject `target_name`."""
    with store.write_transaction() as catalog:
        source_name = subject_lookup.require_subject_name(catalog, source_name)
        target_name = subject_lookup.require_subject_name(catalog, target_name)
        record_updates.merge_subjects(store, catalog, source_name, target_name)
