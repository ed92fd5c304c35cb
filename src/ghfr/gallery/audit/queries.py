"""Queries on the audit log for users: filtering, blinding for reviewers, and the history of landmark corrections."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date

from ghfr.gallery.storage import audit_log, digests
from ghfr.gallery.storage.audit_context import is_current_user
from ghfr.gallery.storage.audit_entries import AuditEntry
from ghfr.gallery.storage.audit_log import AuditLogFilter
from ghfr.gallery.storage.cases import case_database
from ghfr.gallery.storage.catalog import subject_lookup
from ghfr.gallery.storage.store import Store
from ghfr.inputs.text_normalization import casefold_text, normalize_subject
from ghfr.runtime.errors import GhfrError

OptionalDate = date | str | None

_HIDDEN_PLACEHOLDER = "[hidden until you have given your review]"
_CANDIDATE_LIST_KEYS = {"found", "also_found"}
_RANKING_KEYS = {*_CANDIDATE_LIST_KEYS, "rank", "chance"}


def build_log_filter(
    store: Store,
    subject: str | None = None,
    action: str | None = None,
    user: str | None = None,
    since: OptionalDate = None,
    until: OptionalDate = None,
    case: str | None = None,
) -> AuditLogFilter:
    """Move pending entries to the log, and convert the arguments of `Gallery.log`.

    `subject` also matches their former names. An erased subject is still matched by digest, although no entry shows
    their name.

    Returns:
        The filter, which has digests instead of subject names and the case reference.
    """
    store.recover()
    subject_names = []
    if subject:
        with store.read_transaction() as catalog:
            subject_names = catalog.get_name_history(
                subject_lookup.find_subject_name(catalog, subject) or normalize_subject(subject)
            )
    return AuditLogFilter(
        owner_digests=[digests.hash_subject(name) for name in subject_names],
        action=action.strip() if action else None,
        user=user.strip() if user else None,
        since=since,
        until=until,
        case_digest=digests.hash_case_reference(casefold_text(normalize_subject(case))) if case else None,
    )


def hide_rankings_from_reviewer(store: Store, entries: Iterable[AuditEntry]) -> Iterator[AuditEntry]:
    """Yield `entries`, with other users' candidates and ranks hidden while the current user has a pending review.

    This applies to all entries, since a case's first searches may have been logged before the case was started.
    """
    has_pending_review = False
    # The log must stay readable when the case database is corrupt.
    with suppress(GhfrError), case_database.read_transaction(store.directory) as database:
        has_pending_review = database.reviews.has_pending_for_current_user()
    for entry in entries:
        if has_pending_review and not is_current_user(entry.get("user", "")):
            yield entry | {
                key: [_HIDDEN_PLACEHOLDER] if key in _CANDIDATE_LIST_KEYS else _HIDDEN_PLACEHOLDER
                for key in entry.keys() & _RANKING_KEYS
            }
        else:
            yield entry


def find_previous_landmarks(store: Store, photo_id: int) -> list[list[float]] | None:
    """Return the landmarks from before the last correction of `photo_id`, or `None` if there is nothing to undo.

    A correction that restores those landmarks is an undo, and cannot be undone itself.
    """
    store.recover()
    with store.read_transaction() as catalog:
        photo = catalog.get_photo(photo_id)
    undo_target = None
    for entry in audit_log.iter_entries(store.directory, AuditLogFilter([digests.hash_image(photo.sha256)], "correct")):
        match entry.get("landmarks"):
            case [before, after] if before != after and entry.get("photo", photo_id) == photo_id:
                undo_target = None if after == undo_target else before
    return undo_target
