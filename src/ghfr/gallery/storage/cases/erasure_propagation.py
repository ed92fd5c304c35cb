"""Updating the case database after photos or subjects have been removed from the catalog."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple, Self

from ghfr.gallery.storage import digests
from ghfr.gallery.storage.audit_entries import ERASED_PLACEHOLDER
from ghfr.gallery.storage.cases.case_database import CaseDatabase, has_database_file, write_transaction
from ghfr.gallery.storage.cases.rows import ERASED_PHOTO_ID, CaseRow, ReviewAnswer, ShortlistRow
from ghfr.gallery.storage.redaction import has_name, redact_name
from ghfr.inputs.text_normalization import casefold_text
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.notices import Notice, emit_notice


class _RemovedPhoto(NamedTuple):
    """A photo that is no longer in the catalog.

    Attributes:
        is_erased: Whether the image was erased. Otherwise it was merged with a copy of itself.
        replacement: The id and SHA-256 of a photo that its subject still has, if any.
    """

    photo_id: int
    is_erased: bool
    replacement: tuple[int, str] | None


@dataclass(frozen=True)
class _CaseUpdate:
    """The removals of one catalog change."""

    removed_photos: list[_RemovedPhoto]
    erased_digests: list[str]
    erased_names: list[str]

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        removed_photos = [
            _RemovedPhoto(photo_id, is_erased, (replacement[0], replacement[1]) if replacement else None)
            for photo_id, is_erased, replacement in stored["photos"]
        ]
        return cls(removed_photos, erased_digests=stored["marks"], erased_names=stored["names"])


def apply_pending_case_updates(
    gallery_directory: Path,
    stored_updates: Sequence[Mapping[str, Any]],
    find_names_containing: Callable[[str], list[str]],
) -> None:
    """Remove erased photos, subjects and tokens from the case database, in one transaction. This is idempotent.

    Args:
        gallery_directory: The directory that contains the case database.
        stored_updates: The pending case updates, as the catalog stores them.
        find_names_containing: Returns the names of the enrolled subjects that contain a text.
    """
    if not stored_updates or not has_database_file(gallery_directory):
        return
    updates = [_CaseUpdate.from_stored(stored) for stored in stored_updates]
    with write_transaction(gallery_directory) as database:
        for update in updates:
            _revoke_erased_tokens(database, update.erased_digests)
            for digest in update.erased_digests:
                _erase_subject(database, digest)
            for removed_photo in update.removed_photos:
                _unlink_photo(database, removed_photo)
        if erased_names := {name for update in updates for name in update.erased_names}:
            _redact_notes(database, erased_names, find_names_containing)


def _revoke_erased_tokens(database: CaseDatabase, erased_digests: Collection[str]) -> None:
    """Revoke the users whose tokens are erased. They exist in a backup that predates their removal."""
    for user in database.users.list_all():
        if digests.hash_token(user.token_hash) in erased_digests:
            database.revoke_user(user)


def _erase_subject(database: CaseDatabase, subject_digest: str) -> None:
    """Delete the subject's candidates, and erase the probe file names that are attributed to them."""
    database.candidates.delete_by_subject(subject_digest)
    for probe in database.probes.list_by_subject(subject_digest):
        file_name = ERASED_PLACEHOLDER + PurePath(probe.file_name).suffix
        database.probes.update(replace(probe, subject_digest="", file_name=file_name))


def _unlink_photo(database: CaseDatabase, photo: _RemovedPhoto) -> None:
    """Relink or delete the rows that refer to `photo`. A shortlist note is kept while its subject has any photo."""
    for entry in database.shortlist.list_by_photo(photo.photo_id):
        if photo.replacement is None:
            updated_entry = replace(entry, photo_id=ERASED_PHOTO_ID)  # `to_stored` then omits all personal fields
        else:
            replacement_id, replacement_sha256 = photo.replacement
            updated_entry = replace(
                entry,
                photo_id=replacement_id,
                photo_sha256=replacement_sha256,
                has_shortlisted_photo=entry.has_shortlisted_photo and not photo.is_erased,
            )
        database.shortlist.update(updated_entry)
    for table in database.candidates, database.alerts:
        if photo.replacement and not photo.is_erased:
            table.relink_photo(photo.photo_id, *photo.replacement)
        table.delete_by_photo(photo.photo_id)


def _redact_notes(
    database: CaseDatabase, erased_names: Collection[str], find_names_containing: Callable[[str], list[str]]
) -> None:
    """Redact `erased_names` from the notes of all cases, longest first, and warn of ambiguous names that remain."""
    cases = database.cases.list_all()
    entries = [entry for entry in database.shortlist.list_all() if not entry.is_erased]
    notes = [case.notes for case in cases] + [note for entry in entries for note in entry.all_notes]
    casefolded_notes = casefold_text(" ".join(notes))
    mentioned_names = [name for name in erased_names if casefold_text(name) in casefolded_notes]
    for name in sorted(mentioned_names, key=len, reverse=True):
        redact_text = partial(redact_name, name=name, protected_names=find_names_containing(name))
        cases = [_redact_case(database, case, redact_text) for case in cases]
        entries = [_redact_shortlist_entry(database, entry, redact_text) for entry in entries]
        _warn_if_name_remains(name, cases, entries)


def _redact_case(database: CaseDatabase, case: CaseRow, redact_text: Callable[[str], str]) -> CaseRow:
    notes = redact_text(case.notes)
    return case if notes == case.notes else database.cases.update(replace(case, notes=notes))


def _redact_shortlist_entry(
    database: CaseDatabase, entry: ShortlistRow, redact_text: Callable[[str], str]
) -> ShortlistRow:
    answers_by_review_id = {
        review_id: ReviewAnswer(answer.verdict, redact_text(answer.note))
        for review_id, answer in entry.answers_by_review_id.items()
    }
    redacted_entry = replace(entry, note=redact_text(entry.note), answers_by_review_id=answers_by_review_id)
    return entry if redacted_entry == entry else database.shortlist.update(redacted_entry)


def _warn_if_name_remains(name: str, cases: Sequence[CaseRow], entries: Sequence[ShortlistRow]) -> None:
    case_ids = {entry.case_id for entry in entries if any(has_name(note, name) for note in entry.all_notes)}
    references = [case.reference for case in cases if case.id in case_ids or has_name(case.notes, name)]
    if references:
        text = f"{name!r} was not redacted from the notes of {', '.join(references)}, where it may mean something else."
        emit_notice(Notice(text, NoticeCode.IN_NOTES))
