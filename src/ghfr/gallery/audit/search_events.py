"""Writing the audit entries of searches, with every value that may identify a subject tagged for erasure."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from ghfr.gallery.audit.subject_attribution import tag_file_name, tag_filter_condition
from ghfr.gallery.storage import audit_log, digests
from ghfr.gallery.storage.audit_entries import (
    ERASED_PLACEHOLDER,
    ErasableValue,
    create_entry,
    get_owner_digests,
    tag_subject_value,
    tag_value,
)
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.store import Store
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.search.metadata_filter import MAX_CONDITION_COUNT
from ghfr.search.results import Photo, Result


def log_search(store: Store, result: Result) -> Result:
    """Log the search that produced `result`, and return `result`. If the log cannot be written, add a notice to it."""
    probes = result.probes
    conditions = result.filter.where if result.filter else ()
    # A concurrent erasure cannot commit during this read transaction, so it finds the entry in the log afterwards.
    with store.read_transaction() as catalog:
        entry = create_entry(
            "search",
            probes=[tag_file_name(catalog, probe.image, probe.sha256) for probe in probes],
            sha256=[tag_value(probe.sha256, digests.hash_image(probe.sha256)) for probe in probes],
            pages=[probe.page for probe in probes if probe.page],
            modality=result.query.modality,
            top=result.query.top,
            where=[tag_filter_condition(catalog, condition) for condition in conditions],
            ignored=list(result.ignored),
            landmarks=[None if probe.landmarks is None else probe.landmarks.round(2).tolist() for probe in probes],
            model=result.fingerprint,
            found=_tag_subject_names(catalog, (candidate.photo for candidate in result.candidates)),
        )
        if other_photos := [photo for candidate in result.candidates for photo in candidate.other_photos]:
            entry["also_found"] = _tag_subject_names(catalog, other_photos)
        if not audit_log.try_append_entry(store.directory, entry):
            result.notices.append(audit_log.NOT_LOGGING_NOTICE)
    return result


def log_search_failure(
    store: Store, probe_names: Sequence[str], where: Sequence[str], reason: str, code: ErrorCode
) -> None:
    """Log a search that failed with `reason` and `code`. Errors are suppressed, so that they do not mask that one."""
    with suppress(GhfrError), store.read_transaction() as catalog:
        tagged_names = [tag_file_name(catalog, name) for name in probe_names]
        tagged_conditions = [tag_filter_condition(catalog, condition) for condition in where[:MAX_CONDITION_COUNT]]
        # `reason` may quote a condition, so it is erased with any of them.
        owner_digests = [digest for condition in tagged_conditions for digest in get_owner_digests(condition)]
        tagged_reason = tag_value(reason, *owner_digests)
        entry = create_entry(
            "search failed", probes=tagged_names, where=tagged_conditions, reason=tagged_reason, code=code
        )
        audit_log.try_append_entry(store.directory, entry)


def _tag_subject_names(catalog: Catalog, photos: Iterable[Photo]) -> list[ErasableValue | str]:
    """Return each photo's subject as an erasable value, or a placeholder if the photo has been removed since."""
    return [
        tag_subject_value(photo.subject, photo.subject) if catalog.has_photo(photo.id) else ERASED_PLACEHOLDER
        for photo in photos
    ]
