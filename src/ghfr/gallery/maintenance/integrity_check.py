"""Verification of every checksum and invariant in a gallery. Each error is returned as a message with its remedy."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ghfr.gallery.storage import audit_log
from ghfr.gallery.storage.audit_log import LogHead
from ghfr.gallery.storage.cases import case_database
from ghfr.gallery.storage.catalog import integrity_repository
from ghfr.gallery.storage.catalog.gallery_state_repository import read_audit_log_head, write_audit_log_head
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.format1 import residual_data
from ghfr.gallery.storage.model_cache import create_model_load_error
from ghfr.gallery.storage.segment_cache import create_index_mismatch_error
from ghfr.gallery.storage.store import Store
from ghfr.runtime.array_types import Int64Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.messages import format_count
from ghfr.runtime.parallel import iter_chunks, parallel_map
from ghfr.runtime.progress import track_progress

_MAX_LISTED_ITEMS = 5  # in one message
_PHOTO_BATCH_SIZE = 1000


def check_gallery(store: Store) -> list[str]:
    """Complete any interrupted change, and return the gallery's corruption and consistency errors."""
    store.recover()
    return find_corruption(store) + find_consistency_errors(store)


def find_corruption(store: Store) -> list[str]:
    """Return a message for each instance of corruption in the catalog, the models, the indexes and the cases."""
    with store.lock_for_reading() as catalog:
        if sqlite_errors := catalog.find_integrity_errors():
            return [f"The catalog is damaged ({sqlite_errors[0]}). Restore the gallery from a backup."]
        id_pairs = catalog.list_id_pairs()
        errors = _find_photo_errors(catalog, id_pairs) + _find_metadata_index_errors(catalog)
        for modality, fingerprint in catalog.get_model_fingerprints().items():
            try:
                store.model_cache.read_model_file(fingerprint)
            except GhfrError as error:
                errors.append(str(create_model_load_error(modality, error)))
            errors += find_index_errors(store, catalog.list_segment_names(modality), id_pairs)
    return errors + case_database.find_integrity_errors(store.directory)


def find_consistency_errors(store: Store) -> list[str]:
    """Return a message for each defect that an earlier release, an incomplete erasure or an edited log has left."""
    errors = []
    with store.read_transaction() as catalog, suppress(GhfrError):  # `find_corruption` reports an unloadable model
        is_aligned = catalog.is_input_aligned(store.get_models(catalog)[0].aligned)
        if photo_ids := integrity_repository.find_photos_with_other_alignment(catalog, is_aligned=is_aligned):
            errors.append(
                f"{format_count(len(photo_ids), 'photo was', 'photos were')} enrolled with another `aligned` setting "
                f"than the rest: {_describe_photos(catalog, photo_ids)}. Enroll their files again."
            )
        errors += residual_data.find_incomplete_erasures(store.directory, catalog, store.get_models(catalog))
    if erasure_notice := store.post_commit_tasks.erasure_notice:
        errors.append(str(erasure_notice))
    if log_errors := find_audit_log_errors(store):
        errors.append(_summarize_audit_log_errors(log_errors))
    return errors


def find_audit_log_errors(store: Store) -> list[str]:
    """Return a clause for each edit, deletion or truncation in the audit log since its errors were last accepted."""
    with store.read_transaction() as catalog:
        expected_head = read_audit_log_head(catalog)
    try:
        return audit_log.find_integrity_errors(store.directory, expected_head)
    except GhfrError as error:
        if error.code == ErrorCode.UNAVAILABLE:  # an unreadable log is not evidence of tampering
            raise
        return [str(error).rstrip(".")]


def accept_audit_log_errors(store: Store) -> None:
    """Record the audit log's current errors in the log, so that later checks report only newer ones."""
    store.recover()
    log_errors = find_audit_log_errors(store)
    if not log_errors:
        raise GhfrError("The audit log is intact, so there is nothing to accept.", code=ErrorCode.REFUSED)
    with store.write_transaction() as catalog:
        write_audit_log_head(catalog, LogHead())
        catalog.log_action(audit_log.ACCEPT_LOG_ACTION, faults=log_errors)


def find_index_errors(store: Store, file_names: Sequence[str], expected_pairs: Sequence[tuple[int, int]]) -> list[str]:
    """Return a message for each corrupt segment of one index, or else one if it lists other photos than the catalog.

    Args:
        store: The gallery.
        file_names: The segment files of the index.
        expected_pairs: The (photo ID, subject ID) of every photo in the catalog, sorted by photo ID.
    """

    def read_id_pairs(file_name: str) -> list[Int64Array | GhfrError]:
        """Return the file's int64 pairs of shape (photo_count, 2) or its error, as a batch of one."""
        try:
            segment = store.segment_cache.open_uncached_file(file_name).read_verified()
        except GhfrError as error:
            return [error]
        return [np.column_stack([segment.photo_ids, segment.subject_ids])]

    errors = []
    pair_arrays = [np.empty((0, 2), np.int64)]
    for (result,) in track_progress("Checking the index", parallel_map(read_id_pairs, file_names), len(file_names)):
        if isinstance(result, GhfrError):
            errors.append(str(result))
        else:
            pair_arrays.append(result)
    if errors:
        return errors
    actual_pairs = np.vstack(pair_arrays)
    sorted_pairs = actual_pairs[np.argsort(actual_pairs[:, 0])]
    if np.array_equal(sorted_pairs, np.reshape(expected_pairs, (-1, 2))):
        return []
    return [str(create_index_mismatch_error())]


def _find_photo_errors(catalog: Catalog, id_pairs: Sequence[tuple[int, int]]) -> list[str]:
    corrupt_ids = []
    for batch in track_progress("Checking the records", iter_chunks(id_pairs, _PHOTO_BATCH_SIZE), len(id_pairs)):
        (first_photo_id, _), (last_photo_id, _) = batch[0], batch[-1]
        corrupt_ids += catalog.find_corrupt_photo_ids(first_photo_id, last_photo_id)
    if not corrupt_ids:
        return []
    return [
        f"Records or images are damaged ({len(corrupt_ids):,}): {_describe_photos(catalog, corrupt_ids)}. Restore the "
        "gallery from a backup, or remove each photo with `ghfr remove GALLERY --photo ID` and enroll it again."
    ]


def _find_metadata_index_errors(catalog: Catalog) -> list[str]:
    try:
        for column_name in catalog.get_columns():
            catalog.get_subject_ids_by_value(column_name)  # reading a column verifies its checksum
    except GhfrError as error:
        return [str(error)]
    return []


def _describe_photos(catalog: Catalog, photo_ids: Sequence[int]) -> str:
    return ", ".join(
        f"photo {photo_id} of {integrity_repository.read_unverified_subject_name(catalog, photo_id)!r}"
        for photo_id in photo_ids[:_MAX_LISTED_ITEMS]
    )


def _summarize_audit_log_errors(log_errors: Sequence[str]) -> str:
    summary = "; ".join(log_errors[:_MAX_LISTED_ITEMS])
    if len(log_errors) > _MAX_LISTED_ITEMS:
        summary += f", and {len(log_errors) - _MAX_LISTED_ITEMS:,} more"
    return (
        f"The audit log failed verification: {summary}. After investigating, run `ghfr check --accept-log` to record "
        "these faults, so that only later ones are reported."
    )
