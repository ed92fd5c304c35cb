"""Transactions on `cases.sqlite`, which stores a gallery's cases and users.

It is separate from the catalog, so that examiners can save their work during an enrollment or a rebuild. A writer that
finds a photo in the catalog holds this database's write lock, so the erasure of that photo is propagated here only
after the writer has committed.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ghfr.gallery.storage import audit_log, audit_outbox, sqlite_connection
from ghfr.gallery.storage.audit_entries import create_entry
from ghfr.gallery.storage.cases import tables
from ghfr.gallery.storage.cases.rows import UserRow
from ghfr.gallery.storage.paths import CASE_DATABASE_FILE_NAME
from ghfr.gallery.storage.sqlite_connection import Database
from ghfr.gallery.storage.sqlite_errors import create_corruption_error
from ghfr.gallery.storage.sqlite_page_sanitizer import sanitize_pages
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import is_regular_file

CASE_FORMAT_VERSION = 2  # PRAGMA user_version, independent of the catalog's. No release wrote version 1.
DELETE_CASE_ACTION = "case delete"  # while an entry with this action is pending, the pages need sanitizing


class CaseDatabase:
    """The tables of the case database, in the open transaction `connection`."""

    def __init__(self, connection: Database) -> None:
        self.connection = connection
        self.users = tables.UserTable(connection)
        self.cases = tables.CaseTable(connection)
        self.files = tables.FileTable(connection)
        self.probes = tables.ProbeTable(connection)
        self.probe_features = tables.ProbeFeaturesTable(connection)
        self.searches = tables.SearchTable(connection)
        self.candidates = tables.CandidateTable(connection)
        self.shortlist = tables.ShortlistTable(connection)
        self.reviews = tables.ReviewTable(connection)
        self.alerts = tables.AlertTable(connection)

    @property
    def case_child_tables(self) -> list[tables.CaseChildTable[Any]]:
        """The tables whose rows each belong to one case."""
        return [
            self.files,
            self.probes,
            self.probe_features,
            self.searches,
            self.candidates,
            self.shortlist,
            self.reviews,
            self.alerts,
        ]

    def create_schema(self) -> None:
        """Create all tables and the audit outbox in an empty database."""
        self.connection.execute(f"PRAGMA user_version = {CASE_FORMAT_VERSION}")
        self.connection.execute(f"CREATE {audit_outbox.TABLE_DEFINITION}")
        self.users.create_schema()
        self.cases.create_schema()
        for table in self.case_child_tables:
            table.create_schema()

    def log_action(self, action: str, **details: Any) -> None:
        """Enqueue an audit entry for `action` with `details`, which commits with this transaction."""
        audit_outbox.enqueue_entry(self.connection, create_entry(action, **details))

    def delete_case(self, case_id: int) -> None:
        """Delete the case `case_id` and all its rows. The caller must log `DELETE_CASE_ACTION`."""
        for table in self.case_child_tables:
            table.delete_by_case(case_id)
        self.cases.delete(case_id)

    def revoke_user(self, user: UserRow) -> None:
        """Delete `user`, which invalidates their token, and log that."""
        self.users.delete(user.id)
        self.log_action("user remove", name=user.name)


def has_database_file(gallery_directory: Path) -> bool:
    """Return whether `cases.sqlite` exists. A gallery that has never had a case or a user has no such file."""
    return is_regular_file(gallery_directory / CASE_DATABASE_FILE_NAME)


@contextmanager
def read_transaction(gallery_directory: Path) -> Iterator[CaseDatabase]:
    """Open the case database for reading, or an empty in-memory one if it has never been written."""
    if has_database_file(gallery_directory):
        with sqlite_connection.open_transaction(gallery_directory / CASE_DATABASE_FILE_NAME, write=False) as connection:
            if _has_schema(connection):
                yield CaseDatabase(connection)
                return
    in_memory_connection = sqlite_connection.create_in_memory_database()
    with closing(in_memory_connection.connection):
        database = CaseDatabase(in_memory_connection)
        database.create_schema()
        yield database


@contextmanager
def write_transaction(gallery_directory: Path) -> Iterator[CaseDatabase]:
    """Open or create the case database for one atomic change, and move its audit entries to the log afterwards.

    A change that has audit entries is rolled back if the audit log cannot be written.

    Yields:
        The database, in a transaction that commits if the block succeeds.
    """
    with sqlite_connection.open_transaction(
        gallery_directory / CASE_DATABASE_FILE_NAME, write=True, create=True
    ) as connection:
        database = CaseDatabase(connection)
        if not _has_schema(connection):
            database.create_schema()
        yield database
        has_audit_entries = audit_outbox.has_pending_entries(connection)
        if has_audit_entries:
            audit_log.require_writable(gallery_directory)
    if has_audit_entries:
        with suppress(GhfrError, OSError):  # the entries stay in the outbox, and the next writer retries
            run_post_commit_tasks(gallery_directory)


def has_pending_audit_entries(gallery_directory: Path) -> bool:
    """Return whether `run_post_commit_tasks` has entries to move. An unreadable database has none."""
    with suppress(GhfrError), read_transaction(gallery_directory) as database:
        return audit_outbox.has_pending_entries(database.connection)
    return False


def run_post_commit_tasks(gallery_directory: Path, *, force_sanitize: bool = False) -> None:
    """Move pending audit entries to the log. This is idempotent.

    First, if a case was deleted or with `force_sanitize`, overwrite the unused bytes in the database's pages.
    """
    if not has_database_file(gallery_directory):
        return
    with sqlite_connection.open_transaction(gallery_directory / CASE_DATABASE_FILE_NAME, write=True) as connection:
        if not _has_schema(connection):
            return
        pending_entries = audit_outbox.read_pending_entries(connection)
        if force_sanitize or any(entry["action"] == DELETE_CASE_ACTION for _, entry in pending_entries):
            sanitize_pages(connection)
        if pending_entries:
            audit_outbox.move_entries_to_log(connection, gallery_directory, pending_entries)


def find_integrity_errors(gallery_directory: Path) -> list[str]:
    """Verify SQLite's structures and every row checksum, and return the first error's message, if any, in a list."""
    try:
        with read_transaction(gallery_directory) as database:
            if sqlite_errors := database.connection.find_integrity_errors():
                raise create_corruption_error(database.connection.path, sqlite_errors[0])
            cases = database.cases.list_all()
            database.users.list_all()  # reading verifies the checksums
        for case in cases:  # one transaction for each case, since an open reader blocks examiners' commits
            with read_transaction(gallery_directory) as database:
                for table in database.case_child_tables:
                    table.verify_checksums(case.id)
    except GhfrError as error:
        return [str(error)]
    return []


def _has_schema(connection: Database) -> bool:
    return bool(connection.fetch_value("SELECT count(*) FROM sqlite_master"))
