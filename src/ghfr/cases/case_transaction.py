"""Transactions on one case: access checks, row lookups, audit entries and revision tracking."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from ghfr.gallery.storage import digests
from ghfr.gallery.storage.audit_context import get_current_user, is_current_user
from ghfr.gallery.storage.audit_entries import ErasableValue, get_timestamp, tag_value
from ghfr.gallery.storage.cases import case_database
from ghfr.gallery.storage.cases.case_database import CaseDatabase
from ghfr.gallery.storage.cases.rows import (
    AlertRow,
    CaseChildRow,
    CaseRow,
    FileRow,
    PhotoLinkedRow,
    ProbeRow,
    ReviewRow,
    SearchRow,
    ShortlistRow,
)
from ghfr.gallery.storage.cases.tables import CaseChildTable
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.store import Store
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.search.results import Photo


@dataclass
class CaseTransaction:
    """One case in an open transaction. Each `get_` method raises `GhfrError` if the case has no such row.

    Attributes:
        database: The case database.
        catalog: The gallery's catalog, open for reading.
        case: The case's row. `open_case` stores its final value at the end of a write transaction.
    """

    database: CaseDatabase
    catalog: Catalog
    case: CaseRow

    def get_probe(self, probe_id: int) -> ProbeRow:
        """Return the probe `probe_id`."""
        return self._get_row(self.database.probes, probe_id, "probe")

    def get_search(self, search_id: int) -> SearchRow:
        """Return the search `search_id`."""
        return self._get_row(self.database.searches, search_id, "search")

    def get_shortlist_entry(self, entry_id: int) -> ShortlistRow:
        """Return the shortlist entry `entry_id`."""
        return self._get_row(self.database.shortlist, entry_id, "shortlist entry")

    def get_alert(self, alert_id: int) -> AlertRow:
        """Return the alert `alert_id`."""
        return self._get_row(self.database.alerts, alert_id, "alert")

    def list_probes(self) -> list[ProbeRow]:
        """Return all of the case's probes, including removed ones."""
        return self.database.probes.list_by_case(self.case.id)

    def list_active_probes(self) -> list[ProbeRow]:
        """Return the probes that have not been removed."""
        return [probe for probe in self.list_probes() if not probe.is_removed]

    def list_image_probes(self, probe: ProbeRow) -> list[ProbeRow]:
        """Return the parts of `probe` if it is a combination, or else `probe` itself."""
        return [self.get_probe(part_id) for part_id in probe.part_ids] or [probe]

    def list_searches(self) -> list[SearchRow]:
        """Return the case's searches, oldest first."""
        return self.database.searches.list_by_case(self.case.id)

    def count_searches(self) -> int:
        """Return the number of the case's stored searches."""
        return self.database.searches.count_by_case(self.case.id)

    def list_shortlist_entries(self) -> list[ShortlistRow]:
        """Return the entries of all of the case's shortlists, including unlisted ones."""
        return self.database.shortlist.list_by_case(self.case.id)

    def list_reviews(self) -> list[ReviewRow]:
        """Return the case's pending and submitted reviews."""
        return self.database.reviews.list_by_case(self.case.id)

    def find_pending_review(self) -> ReviewRow | None:
        """Return the review of this case that the current user has yet to submit, or `None`."""
        return next(iter(self.database.reviews.list_pending_for_current_user(self.case.id)), None)

    def list_alerts(self) -> list[AlertRow]:
        """Return the case's alerts, including dismissed ones."""
        return self.database.alerts.list_by_case(self.case.id)

    def store_file(self, content: bytes) -> str:
        """Store `content` unless the case already has it, and return its SHA-256."""
        sha256 = hashlib.sha256(content).hexdigest()
        if not self.database.files.has_sha256(self.case.id, sha256):
            self.database.files.insert(FileRow(case_id=self.case.id, sha256=sha256, content=content))
        return sha256

    def read_file(self, sha256: str | None) -> bytes:
        """Return the content of the case's file with `sha256`."""
        file = self.database.files.find_by_sha256(self.case.id, sha256) if sha256 else None
        if file is None:
            message = f"The file {sha256} of the case {self.case.reference} is missing. Restore a gallery backup."
            raise GhfrError(message, code=ErrorCode.DAMAGED)
        return file.content

    def find_photo(self, photo_id: int, sha256: str) -> Photo | None:
        """Return the current record of the photo `photo_id`, or `None` if it has been removed.

        `sha256` must match too, since a catalog that was restored from a backup may have reassigned the id.
        """
        photo = self.catalog.get_photo(photo_id) if self.catalog.has_photo(photo_id) else None
        return photo if photo and photo.sha256 == sha256 else None

    def find_linked_photo(self, row: PhotoLinkedRow) -> Photo | None:
        """Return the current record of the photo that `row` refers to, or `None` if it has been removed."""
        return self.find_photo(row.photo_id, row.photo_sha256)

    def is_read_by_current_user(self) -> bool:
        """Return whether the current user has seen the case's contents."""
        return any(map(is_current_user, self.case.readers))

    def add_reader(self, user_name: str) -> None:
        """Record that `user_name` has seen the case's contents, so that a later review by them is not blind."""
        self.case = replace(self.case, readers=[*self.case.readers, user_name])

    def require_open(self) -> None:
        """Raise `GhfrError` if the case is closed."""
        if not self.case.is_open:
            raise GhfrError(f"The case {self.case.reference} is closed. Reopen it first.", code=ErrorCode.CASE_CLOSED)

    def save_revision(self) -> None:
        """Store `case` with its revision incremented."""
        self.case = self.database.cases.update(replace(self.case, revision=self.case.revision + 1))

    def create_audit_tag(self) -> ErasableValue:
        """Return the `case` field of an audit entry, indexed by the current reference and by the case's UUID."""
        case = self.case
        return tag_value(
            case.reference,
            digests.hash_case_reference(case.casefolded_reference),
            digests.hash_case_reference(case.uuid),
        )

    def log_action(self, action: str, **details: Any) -> None:
        """Enqueue an audit entry about this case for `action`, with `details`."""
        self.database.log_action(action, case=self.create_audit_tag(), **details)

    def _get_row[RowT: CaseChildRow](self, table: CaseChildTable[RowT], row_id: int, description: str) -> RowT:
        row = table.find_in_case(self.case.id, row_id)
        if row is None:
            message = f"The case {self.case.reference} has no {description} {row_id!r}."
            raise GhfrError(message, code=ErrorCode.NOT_IN_CASE)
        return row


@contextmanager
def open_databases(store: Store, *, write: bool) -> Iterator[tuple[CaseDatabase, Catalog]]:
    """Open the case database of `store` for reading or writing, and then its catalog for reading."""
    open_transaction = case_database.write_transaction if write else case_database.read_transaction
    with open_transaction(store.directory) as database, store.read_transaction() as catalog:
        yield database, catalog


@contextmanager
def open_case(
    store: Store, case_id: int, *, write: bool, allow_closed: bool = False, allow_reviewer: bool = False
) -> Iterator[CaseTransaction]:
    """Open a transaction on the case `case_id`, after checking that the current user may access it.

    Args:
        store: The gallery's storage.
        case_id: The case's id.
        write: Whether the case is changed. Its revision and modification time are then updated at the end.
        allow_closed: Whether a closed case may be changed.
        allow_reviewer: Whether the operation reveals nothing that a blind reviewer must not see. It is then permitted
            during a pending review, and does not make the user a reader.

    Yields:
        The transaction, which commits if the block succeeds.

    Raises:
        GhfrError: `NO_CASE` if the case has been deleted, `REVIEW_FIRST` if the user has a pending review, and
            `CASE_CLOSED` if a closed case would be changed.
    """
    with open_databases(store, write=write) as (database, catalog):
        case = database.cases.find_by_id(case_id)
        if case is None:
            raise GhfrError(f"The case with id {case_id} has been deleted.", code=ErrorCode.NO_CASE)
        transaction = CaseTransaction(database, catalog, case)
        if not allow_reviewer and transaction.find_pending_review():
            message = f"Your review of the case {case.reference} is pending. Submit it to see the rest of the case."
            raise GhfrError(message, code=ErrorCode.REVIEW_FIRST)
        if write and not allow_closed:
            transaction.require_open()
        yield transaction
        if write and database.cases.has_id(case_id):  # the operation may have deleted the case
            if not allow_reviewer and not transaction.is_read_by_current_user():
                transaction.add_reader(get_current_user())
            transaction.case = replace(transaction.case, changed_at=get_timestamp())
            transaction.save_revision()
