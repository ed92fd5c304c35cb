"""Changing the subject labels of enrolled photos: moving photos, and renaming and merging subjects.

Each function runs in its caller's write transaction.
"""

from collections.abc import Mapping

from ghfr.gallery.label_validation import label_checks, label_warnings
from ghfr.gallery.maintenance import metadata_edits
from ghfr.gallery.storage import segment_updates
from ghfr.gallery.storage.audit_entries import tag_subject_value
from ghfr.gallery.storage.catalog import photo_repository, settings_repository, subject_lookup, subject_repository
from ghfr.gallery.storage.catalog.photo_repository import IdPair
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.catalog.settings_repository import DeletedPhoto
from ghfr.gallery.storage.store import Store
from ghfr.runtime.codes import ErrorCode, NoticeCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.notices import Notice, emit_notice


def move_photos(store: Store, catalog: Catalog, subject_names: Mapping[int, str]) -> None:
    """Assign photos to the subjects in `subject_names`, by photo id. A subject that loses its last photo is deleted."""
    if not subject_names:
        return
    for photo_id, subject_name in subject_names.items():
        photo = catalog.get_photo(photo_id)
        if (copy_id := catalog.find_photo_id(subject_name, photo.sha256)) is not None:
            message = f"{subject_name!r} already has the image of photo {photo_id}, as photo {copy_id}."
            raise GhfrError(message, code=ErrorCode.NAME_CLASH)
        if catalog.find_subject_id(subject_name) is None:
            warn_of_name_collision(catalog, subject_name, ignored_name=photo.subject)
        catalog.update_photo(photo_id, subject_name=subject_name)
        catalog.log_action(
            "move",
            photo=photo_id,
            old=tag_subject_value(photo.subject, photo.subject, photo.sha256),
            new=tag_subject_value(subject_name, subject_name, photo.sha256),
        )
    subject_ids = {photo_id: catalog.find_subject_id(name) or 0 for photo_id, name in subject_names.items()}
    segment_updates.reassign_templates(store, catalog, subject_ids)


def rename_subject(catalog: Catalog, old_name: str, new_name: str) -> None:
    """Rename the subject `old_name` to the unused `new_name`, and store `old_name` as its former name."""
    if new_name == old_name:
        return
    if catalog.find_subject_id(new_name) is not None:
        message = f"{new_name!r} already names someone. If both subjects are the same person, merge them."
        raise GhfrError(message, code=ErrorCode.NAME_CLASH)
    warn_of_name_collision(catalog, new_name, ignored_name=old_name)
    subject_id = catalog.find_subject_id(old_name) or 0
    photo_repository.rename_subject(catalog, subject_id, new_name)
    subject_repository.insert_former_names(catalog, subject_id, [old_name])
    catalog.log_action("rename", old=tag_subject_value(old_name, old_name), new=tag_subject_value(new_name, new_name))


def merge_subjects(store: Store, catalog: Catalog, source_name: str, target_name: str) -> None:
    """Move all photos and names of the subject `source_name` to the subject `target_name`.

    Of an image that both have, the target's photo remains, and its blank cells are filled from the source's.

    Raises:
        GhfrError: `NAME_CLASH`, if `source_name` equals `target_name`.
    """
    if source_name == target_name:
        raise GhfrError(f"The subject {source_name!r} cannot be merged into itself.", code=ErrorCode.NAME_CLASH)
    source_id, target_id = catalog.find_subject_id(source_name) or 0, catalog.find_subject_id(target_name) or 0
    source_names, photos = catalog.get_name_history(source_name), catalog.list_photos(source_name)
    moved_ids: list[int] = []
    replacement_ids: dict[int, int] = {}  # the target's photo of the same image, by the id of the source's
    for photo in photos:
        if (copy_id := catalog.find_photo_id(target_name, photo.sha256)) is None:
            catalog.update_photo(photo.id, subject_name=target_name)
            moved_ids.append(photo.id)
        else:
            _fill_blank_cells(catalog, copy_id, photo.metadata)
            replacement_ids[photo.id] = copy_id
    counterpart_ids = label_warnings.find_counterparts(catalog, replacement_ids)
    photo_repository.delete_photos(catalog, [IdPair(photo_id, source_id) for photo_id in replacement_ids])
    subject_repository.insert_former_names(catalog, target_id, source_names)
    deleted_photos = [
        DeletedPhoto(photo_id, is_erased=False, replacement_photo_id=replacement_id)
        for photo_id, replacement_id in replacement_ids.items()
    ]
    settings_repository.enqueue_case_update(catalog, deleted_photos)
    segment_updates.remove_templates(store, catalog, replacement_ids)
    segment_updates.reassign_templates(store, catalog, dict.fromkeys(moved_ids, target_id))
    label_checks.recheck_labels(store, catalog, counterpart_ids)
    catalog.log_action(
        "merge",
        old=tag_subject_value(source_name, source_name),
        new=tag_subject_value(target_name, target_name),
        photos=moved_ids,
        dropped=[
            tag_subject_value(photo.metadata, source_name, photo.sha256)
            for photo in photos
            if photo.id in replacement_ids
        ],
    )


def warn_of_name_collision(catalog: Catalog, subject_name: str, ignored_name: str = "") -> None:
    """Emit a notice if a subject other than `ignored_name` differs from `subject_name` only in case or spacing."""
    collisions = subject_lookup.find_name_collisions(catalog, subject_name)
    if other_names := [name for name in collisions if name not in (subject_name, ignored_name)]:
        message = (
            f"{subject_name!r} differs from {other_names[0]!r} only in case or spacing. They are separate subjects "
            "unless you merge them."
        )
        emit_notice(Notice(message, NoticeCode.NAMESAKE))


def _fill_blank_cells(catalog: Catalog, photo_id: int, cells: Mapping[str, str]) -> None:
    changes = metadata_edits.diff_cells(catalog.get_photo(photo_id).metadata, cells)
    missing_cells = {name: change.new_value for name, change in changes.items() if change.old_value is None}
    metadata_edits.update_cells(catalog, photo_id, missing_cells)
