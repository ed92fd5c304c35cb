"""The shortlist of each probe: the subjects whom examiners have selected for follow-up, with their notes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ghfr.cases.blind_review import Opinion, list_submitted_opinions
from ghfr.cases.case_transaction import CaseTransaction
from ghfr.cases.validation import apply_note_edit
from ghfr.gallery.storage.audit_context import get_current_user
from ghfr.gallery.storage.audit_entries import tag_subject_value
from ghfr.gallery.storage.cases.rows import ProbeRow, ShortlistRow
from ghfr.search.results import Candidate, Photo


@dataclass(frozen=True)
class Entry:
    """One subject on a probe's shortlist.

    Attributes:
        id: The entry's id.
        probe: The probe's id.
        subject: The subject's current name, or `None` if they have been erased.
        photo: The shortlisted photo, or `None` if it has been removed.
        listed: False once the subject is taken off the shortlist. The note and opinions are kept.
        note: The examiners' note.
        users: The users who shortlisted the subject or changed the entry.
        opinions: The reviewers' opinions, from submitted reviews only.
    """

    id: int
    probe: int
    subject: str | None
    photo: Photo | None
    listed: bool
    note: str = ""
    users: list[str] = field(default_factory=list)
    opinions: list[Opinion] = field(default_factory=list)

    def find_candidate(self, candidates: Sequence[Candidate]) -> Candidate | None:
        """Find this entry's subject in a candidate list.

        A stored list has the names from the time of its search, so a match by photo takes precedence.

        Args:
            candidates: A search's candidates.

        Returns:
            The candidate with this entry's photo, or else with its subject's name, or else `None`.
        """
        for candidate in candidates:
            if self.photo and candidate.photo.id == self.photo.id:
                return candidate
        return next((candidate for candidate in candidates if candidate.subject == self.subject), None)

    def to_json(self) -> dict[str, Any]:
        """Serialize the entry.

        Returns:
            An item of `shortlist` in the output of `ghfr case show --json`.
        """
        return {
            "id": self.id,
            "probe": self.probe,
            "subject": self.subject,
            "photo": self.photo.to_json() if self.photo else None,
            "listed": self.listed,
            "note": self.note,
            "users": self.users,
            "opinions": [opinion.to_json() for opinion in self.opinions],
        }


def build_entry(transaction: CaseTransaction, row: ShortlistRow) -> Entry:
    """Return the public form of the shortlist entry `row`. That of an erased subject has no personal data."""
    photo = transaction.find_linked_photo(row)
    if photo is None:
        return Entry(id=row.id, probe=row.probe_id, subject=None, photo=None, listed=row.is_listed)
    return Entry(
        id=row.id,
        probe=row.probe_id,
        subject=photo.subject,
        photo=photo if row.has_shortlisted_photo else None,
        listed=row.is_listed,
        note=row.note,
        users=row.editors,
        opinions=list_submitted_opinions(transaction, row),
    )


def find_or_add_entry(transaction: CaseTransaction, probe: ProbeRow, photo: Photo) -> ShortlistRow:
    """Return the entry on the shortlist of `probe` for the subject of `photo`, or else add an unlisted one.

    A subject has one entry, whichever of their photos a later search returns. An unlisted entry that no reviewer has
    answered is returned with `photo` as its photo, which `update_entry` then stores.
    """

    def is_same_subject(entry: ShortlistRow) -> bool:
        linked_photo = transaction.find_linked_photo(entry)
        return linked_photo is not None and linked_photo.subject == photo.subject

    probe_entries = [entry for entry in transaction.list_shortlist_entries() if entry.probe_id == probe.id]
    subject_entries = list(filter(is_same_subject, probe_entries))
    if not subject_entries:
        new_entry = ShortlistRow(case_id=probe.case_id, probe_id=probe.id, photo_id=photo.id, photo_sha256=photo.sha256)
        return transaction.database.shortlist.insert(new_entry)
    # There are several entries only after a merge of subjects.
    best_entry = max(subject_entries, key=lambda entry: (entry.is_listed, entry.photo_id == photo.id))
    if best_entry.is_listed or best_entry.answers_by_review_id:
        return best_entry
    return replace(best_entry, photo_id=photo.id, photo_sha256=photo.sha256, has_shortlisted_photo=True)


def update_entry(
    transaction: CaseTransaction, entry: ShortlistRow, is_listed: bool | None, note: str | None, base_note: str | None
) -> ShortlistRow:
    """Store `entry` with `is_listed`, and with `note` merged against `base_note`. A value of `None` is no change.

    If the subject has been erased, only `is_listed` changes.

    Returns:
        The stored row.
    """
    updated_entry = entry if is_listed is None else replace(entry, is_listed=bool(is_listed))
    if photo := transaction.find_linked_photo(entry):
        updated_entry = replace(
            updated_entry,
            note=apply_note_edit(entry.note, note, base_note),
            editors=list(dict.fromkeys([*entry.editors, get_current_user()])),
        )
        if updated_entry.is_listed != entry.is_listed:
            action = "case shortlist" if updated_entry.is_listed else "case unlist"
            transaction.log_action(action, subject=tag_subject_value(photo.subject, photo.subject), photo=photo.id)
    return transaction.database.shortlist.update(updated_entry)
