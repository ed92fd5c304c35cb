"""Connections and transactions on a gallery's SQLite databases.

The databases use the rollback journal because, unlike the write-ahead log, it lets a reader work without write access.
"""

import os
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any, BinaryIO
from urllib.parse import quote

from ghfr.gallery.storage.paths import get_journal_path
from ghfr.gallery.storage.permissions import create_empty_file, get_inherited_file_mode
from ghfr.gallery.storage.sqlite_errors import (
    describe_error,
    get_code_name,
    get_primary_code,
    is_corruption,
    translate_error,
)
from ghfr.runtime.atomic_write import PRIVATE_FILE_MODE, set_shared_permissions
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

LOCK_TIMEOUT_SECONDS = 60  # the total wait for another connection's lock
MAX_ROW_ID = 2**63 - 1  # SQLite's largest integer; sqlite3 cannot bind a larger one
IN_JSON_LIST = "IN (SELECT value FROM json_each(?))"  # binds a list of any length as the next parameter, a JSON array
_BUSY_TIMEOUT_SECONDS = 0.05  # each wait inside SQLite, during which Python cannot raise KeyboardInterrupt
_BACKUP_BATCH_PAGES = 4096
_SQLITE_ERRORS = (sqlite3.DatabaseError, UnicodeDecodeError)  # SQLite's message may quote corrupt text

# Closing any descriptor of a file releases all the process's POSIX locks on that file. A raw file therefore stays open
# until the last connection to its database has closed.
_registry_lock = threading.Lock()
_connection_counts = Counter[Path]()
_raw_files_by_path: dict[Path, list[BinaryIO]] = {}


class Database:
    """A SQLite connection with an open transaction.

    Attributes:
        connection: The underlying connection.
        path: The database file, or `Path()` for an in-memory database.
    """

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self.connection = connection
        self.path = path

    def execute(self, statement: str, *parameters: object) -> sqlite3.Cursor:
        """Execute `statement` with `parameters`, retrying for up to `LOCK_TIMEOUT_SECONDS` while it is locked out."""
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        while True:
            try:
                return self.connection.execute(statement, parameters)
            except _SQLITE_ERRORS as error:
                if get_primary_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    self._attach_path(error)
                    raise

    def execute_many(self, statement: str, parameter_rows: Iterable[Sequence[object]]) -> None:
        """Execute `statement` once for each of `parameter_rows`."""
        try:
            self.connection.executemany(statement, parameter_rows)
        except _SQLITE_ERRORS as error:
            self._attach_path(error)
            raise

    def fetch_column(self, query: str, *parameters: object) -> list[Any]:
        """Return the first column of every row of `query`."""
        try:
            return [row[0] for row in self.execute(query, *parameters)]
        except _SQLITE_ERRORS as error:
            self._attach_path(error)
            raise

    def fetch_value(self, query: str, *parameters: object) -> Any:
        """Return the first column of the first row of `query`, or `None` if it has no rows."""
        values = self.fetch_column(query, *parameters)
        return values[0] if values else None

    def find_integrity_errors(self) -> list[str]:
        """Return a list of the first error that SQLite's integrity check finds, or an empty list."""
        return [message for message in self.fetch_column("PRAGMA integrity_check(1)") if message != "ok"]

    def open_raw_file(self) -> BinaryIO:
        """Open the database file for unbuffered reading and writing.

        Returns:
            The file. The caller must not close it, which would release this process's locks. It is closed after the
            last connection.
        """
        file = self.path.open("r+b", buffering=0)
        _raw_files_by_path.setdefault(self.path, []).append(file)
        return file

    def copy_to(self, destination_path: Path) -> None:
        """Copy the database to `destination_path` with SQLite's backup API, which requires a read transaction."""
        self.execute("SELECT count(*) FROM sqlite_master").fetchall()  # acquires the shared lock
        create_empty_file(destination_path)
        try:
            with closing(_open_connection(destination_path)) as destination:
                destination.execute("PRAGMA fullfsync = ON")
                # The callback returns to Python after each batch, so that KeyboardInterrupt can be raised.
                self.connection.backup(destination, pages=_BACKUP_BATCH_PAGES, progress=lambda *_: None)
        except sqlite3.DatabaseError as error:
            is_source_error = is_corruption(error) or get_code_name(error).endswith("_READ")
            if is_source_error:
                raise
            cause = describe_error(error, destination_path, write=True)
            message = f"Cannot write the copy {destination_path}: {cause}."
            raise GhfrError(message, code=ErrorCode.UNAVAILABLE) from error

    def _attach_path(self, error: Exception) -> None:
        """Record this database's path on `error`, since a nested transaction on another database may catch it."""
        if self.path.name:
            vars(error).setdefault("database_path", self.path)


@contextmanager
def open_transaction(path: Path, *, write: bool, create: bool = False) -> Iterator[Database]:
    """Open a transaction on the database at `path`. It commits if the block succeeds, and otherwise rolls back.

    Writers are serialized, and none commits while a reader holds its shared lock.

    Args:
        path: The database file.
        write: Whether to acquire the write lock.
        create: Whether to create the file if it is missing.

    Yields:
        The database, on a new connection that is closed when the block exits.

    Raises:
        GhfrError: `DAMAGED` or `UNAVAILABLE`, for any SQLite error, including one raised in the block.
    """  # noqa: DOC501 (ruff mistakes the error factory for an exception class)
    path = path.resolve()
    try:
        with _register_connection(path, create=create), closing(_open_connection(path)) as connection:
            database = Database(connection, path)
            _configure_connection(database, write=write)
            with _begin_transaction(database, write=write):
                yield database
            if connection.in_transaction:
                database.execute("COMMIT")
    except _SQLITE_ERRORS as error:
        raise translate_error(error, getattr(error, "database_path", path), write=write) from error


def create_in_memory_database() -> Database:
    """Return an empty in-memory database, whose connection the caller must close."""
    return Database(sqlite3.connect(":memory:", isolation_level=None), Path())


def build_uri(path: PurePath) -> str:
    """Return a URI that opens `path` without creating it.

    SQLite rejects the authority that `Path.as_uri` derives from a UNC path's server. With every separator escaped the
    URI has no authority, and SQLite decodes it to the native path.
    """
    return f"file:{quote(os.fsencode(path), safe='')}?mode=rw"


def _open_connection(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(build_uri(path), uri=True, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None)


def _configure_connection(database: Database, *, write: bool) -> None:
    database.execute("PRAGMA temp_store = MEMORY")
    database.execute("PRAGMA fullfsync = ON")  # F_FULLFSYNC on macOS; a reader also syncs when it rolls back a journal
    if write:
        database.execute("PRAGMA foreign_keys = ON")
        database.execute("PRAGMA secure_delete = ON")  # erased faces must not remain in free pages
        # Without EXTRA, a power failure could roll back a commit after its replaced files have been deleted.
        database.execute("PRAGMA synchronous = EXTRA")
        database.execute("PRAGMA cache_size = -65536")  # KiB; a transaction that spills the cache blocks readers


@contextmanager
def _begin_transaction(database: Database, *, write: bool) -> Iterator[None]:
    """Begin a transaction. In a group-accessible gallery, pre-create its rollback journal with the directory's group.

    SQLite would create the journal with the process's group, and after a crash no other account could roll it back.
    SQLite reuses an empty file, and deletes it at commit as usual, so no erased bytes persist.
    """
    if not (write and _needs_shared_journal(database.path)):
        database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        yield
        return
    journal_path = get_journal_path(database.path)
    with suppress(OSError):  # here and below, SQLite reports the cause if it cannot create the journal either
        if not database.path.stat().st_size:  # BEGIN IMMEDIATE itself opens the journal of an empty database
            create_empty_file(journal_path)
    database.execute("BEGIN IMMEDIATE")
    with suppress(OSError):
        if database.path.stat().st_size:
            journal_path.unlink(missing_ok=True)  # it is stale, since BEGIN rolls back a hot journal
            journal_path.touch(PRIVATE_FILE_MODE)
        set_shared_permissions(journal_path, get_inherited_file_mode(database.path.parent))
    try:
        yield
    finally:
        with suppress(OSError):
            if database.connection.in_transaction and not journal_path.stat().st_size:  # SQLite has not opened it
                journal_path.unlink()


def _needs_shared_journal(path: Path) -> bool:
    """Return whether the database at `path` is accessible to its group and writable by this process.

    On a read-only file BEGIN IMMEDIATE takes no write lock, so an existing journal may belong to another writer.
    """
    return os.name == "posix" and os.access(path, os.W_OK) and bool(path.stat().st_mode & 0o060)


@contextmanager
def _register_connection(path: Path, *, create: bool) -> Iterator[None]:
    """Count a connection to `path` during the block, and close the database's raw files after its last connection."""
    with _registry_lock:
        if create:
            with suppress(OSError):  # `translate_error` reports why the file cannot be created
                create_empty_file(path)
        _connection_counts[path] += 1
    try:
        yield
    finally:
        with _registry_lock:
            _connection_counts[path] -= 1
            if not _connection_counts[path]:
                del _connection_counts[path]
                for file in _raw_files_by_path.pop(path, ()):
                    file.close()
