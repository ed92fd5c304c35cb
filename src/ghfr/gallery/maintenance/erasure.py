"""Erasing subjects and photos from a gallery's catalog, indexes, models, cases and audit log.

An erasure leaves only tombstones (see `tombstone_repository`). The cases and the audit log are redacted after the
transaction commits, from the updates that it queues.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from operator import itemgetter

from ghfr.gallery.label_validation import label_checks, label_warnings
from ghfr.gallery.maintenance import metadata_retention, model_erasure
from ghfr.gallery.maintenance.erasure_list import parse_erasure_list
from ghfr.gallery.storage import audit_log, digests, segment_updates
from ghfr.gallery.storage.audit_entries import ERASED_DIGESTS_KEY, tag_subject_value
from ghfr.gallery.storage.catalog import (
    photo_repository,
    settings_repository,
    subject_lookup,
    subject_repository,
    tombstone_repository,
)
from ghfr.gallery.storage.catalog.gallery_state_repository import SANITIZATION_PENDING_SETTING
from ghfr.gallery.storage.catalog.manifest_row_state import load_row_state
from ghfr.gallery.storage.catalog.photo_repository import IdPair, PhotoIdentity
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.catalog.settings_repository import DeletedPhoto
from ghfr.gallery.storage.catalog.tombstone_repository import Tombstones
from ghfr.gallery.storage.store import Store
from ghfr.inputs.text_normalization import MAX_LISTED_NAMES, format_examples
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.messages import format_count
from ghfr.runtime.notices import Notice, emit_notice


def erase_subjects_and_photos(
    store: Store, catalog: Catalog, names: Sequence[str], photo_ids: Sequence[int], *, blocklist: bool = True
) -> int:
    """Erase the subjects `names` and the individual photos `photo_ids`.

    Args:
        store: The gallery's files.
        catalog: A write transaction.
        names: Subject names as a user types them. A name may be one that only a model or the audit log still has.
        photo_ids: Photos to erase, which may still be enrolled later under another subject.
        blocklist: Refuse to enroll these subjects and photos again unless they are readmitted.

    Returns:
        The number of erased photos.

    Raises:
        GhfrError: A name or an id is unknown.
    """
    subject_names = [_resolve_erasable_name(store, catalog, name) for name in names]
    photos = [photo_repository.get_identity(catalog, photo_id) for photo_id in photo_ids]
    tombstones: Tombstones = {}
    subject_photo_ids: set[int] = set()
    for subject_name in subject_names:
        tombstones |= dict.fromkeys(map(digests.hash_subject, catalog.get_name_history(subject_name)), blocklist)
        subject_photo_ids.update(photo_repository.list_photo_ids(catalog, catalog.find_subject_id(subject_name)))
    for photo in photos:
        # The remedy for a corrupt photo is to remove it and enroll it again, so it is not blocklisted.
        is_blocklisted = blocklist and not photo_repository.is_photo_corrupt(catalog, photo.photo_id)
        tombstones |= dict.fromkeys(_compute_labeled_image_digests(catalog, photo), is_blocklisted)
    return _erase_photos(
        store,
        catalog,
        subject_photo_ids.union(photo_ids),
        tombstones,
        blocklisted_ids=subject_photo_ids if blocklist else (),
        requested_names=subject_names,
    )


def apply_erasure_list(store: Store, catalog: Catalog, lines: Iterable[str]) -> int:
    """Repeat the erasures in `lines`, another copy's erasure list, and return the number of erased photos."""
    tombstones = parse_erasure_list(lines)
    photos = photo_repository.list_identities(catalog)
    subject_ids = {
        former.subject_id
        for former in subject_repository.list_former_names(catalog)
        if digests.hash_subject(former.name) in tombstones
    }
    photo_ids = {
        photo.photo_id
        for photo in photos
        if photo.subject_id in subject_ids
        or not tombstones.keys().isdisjoint(
            tombstone_repository.compute_photo_digests(photo.subject_name, photo.sha256)
        )
    }
    return _erase_photos(store, catalog, photo_ids, tombstones)


def _erase_photos(
    store: Store,
    catalog: Catalog,
    photo_ids: Collection[int],
    tombstones: Tombstones,
    *,
    blocklisted_ids: Collection[int] = (),
    requested_names: Collection[str] = (),
) -> int:
    """Erase `photo_ids` and everything else that has one of `tombstones`.

    The images of `blocklisted_ids` are blocklisted under every name. `requested_names` are the subjects that the user
    named, which need not have any photo.

    Returns:
        The number of erased photos.
    """
    photos = [photo_repository.get_identity(catalog, photo_id) for photo_id in sorted(photo_ids)]
    names_by_id = {photo.subject_id: photo.subject_name for photo in photos}
    deleted_names = [
        name
        for subject_id, name in names_by_id.items()
        if all(photo_id in photo_ids for photo_id in photo_repository.list_photo_ids(catalog, subject_id))
    ]
    # These queries need the rows that are about to be deleted.
    erased_names = [name for deleted_name in deleted_names for name in catalog.get_name_history(deleted_name)]
    reference_matches = model_erasure.match_reference_subjects(store, catalog, photo_ids)
    aliases = label_warnings.find_possible_aliases(catalog, deleted_names)

    _delete_photos(store, catalog, photos)

    tombstones = dict.fromkeys(map(digests.hash_subject, erased_names), False) | tombstones
    for photo in photos:
        if other_names := catalog.find_subjects_with_image(photo.sha256):
            aliases |= {(photo.subject_name, other_name) for other_name in other_names}
        else:
            image_digest = digests.hash_image(photo.sha256)
            tombstones[image_digest] = photo.photo_id in blocklisted_ids or tombstones.get(image_digest, False)
    for model, matched_names in reference_matches:
        reference_digests = model_erasure.erase_from_model(store, catalog, model, matched_names, tombstones)
        tombstones |= dict.fromkeys(reference_digests, False)
    tombstone_repository.insert_tombstones(catalog, tombstones)

    has_remaining_subject = len(deleted_names) < len(names_by_id)
    _log_erasure(catalog, [*requested_names, *names_by_id.values()], photo_ids, tombstones, has_remaining_subject)
    _enqueue_redaction(catalog, photos, tombstones, {*erased_names, *requested_names})
    _warn_of_aliases(aliases)
    return len(photo_ids)


def _delete_photos(store: Store, catalog: Catalog, photos: Sequence[PhotoIdentity]) -> None:
    """Delete the records and templates of `photos`, and preserve the remaining photos' metadata and label warnings."""
    photo_ids = {photo.photo_id for photo in photos}
    counterpart_ids = label_warnings.find_counterparts(catalog, photo_ids)
    metadata_retention.preserve_metadata(catalog, photo_ids)
    photo_repository.delete_photos(catalog, [IdPair(photo.photo_id, photo.subject_id) for photo in photos])
    segment_updates.remove_templates(store, catalog, photo_ids)
    label_checks.recheck_labels(store, catalog, counterpart_ids)


def _log_erasure(
    catalog: Catalog,
    subject_names: Iterable[str],
    photo_ids: Collection[int],
    erased_digests: Iterable[str],
    include_photo_ids: bool,
) -> None:
    details: dict[str, object] = {
        "subjects": [tag_subject_value(name, name) for name in dict.fromkeys(subject_names)],
        "photos": len(photo_ids),
    }
    if include_photo_ids:
        details["ids"] = sorted(photo_ids)
    details[ERASED_DIGESTS_KEY] = list(erased_digests)
    catalog.log_action("remove", **details)


def _enqueue_redaction(
    catalog: Catalog, photos: Sequence[PhotoIdentity], erased_digests: Iterable[str], erased_names: Iterable[str]
) -> None:
    """Queue the work that follows the commit: redacting the cases, and overwriting erased bytes in all files."""
    catalog.set_setting(SANITIZATION_PENDING_SETTING, True)
    newest_photo_ids = {
        subject_id: max(photo_repository.list_photo_ids(catalog, subject_id), default=None)
        for subject_id in {photo.subject_id for photo in photos}
    }
    deleted_photos = [
        DeletedPhoto(photo.photo_id, is_erased=True, replacement_photo_id=newest_photo_ids[photo.subject_id])
        for photo in photos
    ]
    settings_repository.enqueue_case_update(catalog, deleted_photos, erased_digests, erased_names)


def _warn_of_aliases(aliases: Iterable[tuple[str, str]]) -> None:
    """Emit one notice for each erased subject among the (erased name, enrolled name) pairs `aliases`."""
    for subject_name, pairs in groupby(sorted(aliases), itemgetter(0)):
        other_names = [repr(other_name) for _, other_name in pairs]
        message = (
            f"The face of {subject_name!r} may still be enrolled under {format_count(len(other_names), 'other name')}: "
            f"{format_examples(other_names, MAX_LISTED_NAMES)}. See `ghfr list`."
        )
        emit_notice(Notice(message, NoticeCode.STILL_ENROLLED))


def _compute_labeled_image_digests(catalog: Catalog, photo: PhotoIdentity) -> set[str]:
    """Return the digests of the image of `photo` under each name of its subject, and under its manifest row's."""
    subject_digests = set(map(digests.hash_subject, catalog.get_name_history(photo.subject_name)))
    if row_subject_digest := load_row_state(catalog, photo.photo_id).subject_digest:
        subject_digests.add(row_subject_digest)
    return {digests.hash_subject_image_pair(subject_digest, photo.sha256) for subject_digest in subject_digests}


def _resolve_erasable_name(store: Store, catalog: Catalog, name: str) -> str:
    """Return the stored name that `name` refers to in the catalog, a model or the audit log, or raise `GhfrError`."""
    if (subject_name := subject_lookup.find_subject_name(catalog, name)) is not None:
        return subject_name
    subject_name = subject_lookup.validate_subject_name(name)
    if not _has_residual_data(store, catalog, subject_name):
        raise subject_lookup.create_unknown_subject_error(catalog, subject_name, ", so nobody was removed")
    return subject_name


def _has_residual_data(store: Store, catalog: Catalog, name: str) -> bool:
    """Return whether a model or the audit log has `name`, and it is not the former name of an enrolled subject."""
    if subject_repository.is_former_name(catalog, name):
        return False
    if any(name in model.people for model in store.get_models(catalog)):
        return True
    entries = audit_log.iter_entries(store.directory, audit_log.AuditLogFilter([digests.hash_subject(name)]))
    details = (detail for entry in entries for detail in entry.values())
    return any(name in detail if isinstance(detail, list) else name == detail for detail in details)
