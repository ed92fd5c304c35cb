"""The audit log: a hash chain of entries in `log.sqlite`.

It is a separate database, so that logging a search never waits for a catalog writer. The entry of a change is
committed with that change and moved here afterwards, by `audit_outbox`.
"""

import json
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from ghfr.gallery.storage import audit_entries, sqlite_connection
from ghfr.gallery.storage.audit_entries import ERASED_DIGESTS_KEY, AuditEntry, ErasableValue
from ghfr.gallery.storage.format1 import jsonl_log
from ghfr.gallery.storage.paths import AUDIT_LOG_FILE_NAME
from ghfr.gallery.storage.sqlite_connection import Database
from ghfr.gallery.storage.sqlite_page_sanitizer import sanitize_pages
from ghfr.runtime.codes import ErrorCode, NoticeCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import is_regular_file
from ghfr.runtime.notices import Notice

NOT_LOGGING_NOTICE = Notice(
    "The gallery's audit log cannot be written, so this is not being logged.", NoticeCode.NOT_LOGGING
)
ACCEPT_LOG_ACTION = "accept log"  # integrity errors before an entry with this action are no longer reported

_READ_BATCH_SIZE = 500  # entries per read transaction, since an open reader blocks the logging of searches
_MAX_DATE = date(9999, 12, 30)  # the last date to which a day can be added
_MALFORMED_ENTRY_ERRORS = (ValueError, TypeError, KeyError, AttributeError)
_SCHEMA = (
    # `key` makes an append idempotent. `time`, `user` and `action` repeat the entry's fields, for filtering.
    """CREATE TABLE IF NOT EXISTS entries (
        number INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, time TEXT, user TEXT, action TEXT,
        previous TEXT NOT NULL, hash TEXT NOT NULL, entry TEXT NOT NULL)""",
    # The index from each owner digest to the entries that have a value of that owner.
    "CREATE TABLE IF NOT EXISTS mentions (mark TEXT, number INTEGER, PRIMARY KEY (mark, number)) WITHOUT ROWID",
)
_SELECT_ROWS = "SELECT number, previous, hash, entry, time, user, action FROM entries"

_write_lock = threading.Lock()  # queues threads, which SQLite's busy handler would make sleep and retry


class LogHead(NamedTuple):
    """The number and hash of the log's last entry. A copy stored elsewhere detects changes up to that entry."""

    number: int = 0
    hash: str = ""


@dataclass(frozen=True)
class AuditLogFilter:
    """The conditions that selected entries must all meet. An empty field is no condition.

    Attributes:
        owner_digests: Digests of subjects or images. An entry must have a value of at least one of them.
        action: An action, or its leading words, in any letter case.
        user: A user's name, in any letter case.
        since: The first UTC date, inclusive.
        until: The last UTC date, inclusive.
        case_digest: The digest of a case's reference or UUID.
    """

    owner_digests: Sequence[str] = ()
    action: str | None = None
    user: str | None = None
    since: date | str | None = None
    until: date | str | None = None
    case_digest: str | None = None

    def to_sql(self) -> tuple[str, list[str]]:
        """Return a SQL condition on the `entries` table, and its parameters."""
        parameters_by_clause: dict[str, str] = {}
        if self.owner_digests:
            clause = "number IN (SELECT number FROM mentions, json_each(?) WHERE mark = value)"
            parameters_by_clause[clause] = json.dumps(self.owner_digests)
        if self.case_digest:
            parameters_by_clause["number IN (SELECT number FROM mentions WHERE mark = ?)"] = self.case_digest
        if self.action:
            parameters_by_clause["instr(action || ' ', lower(?) || ' ') = 1"] = self.action
        if self.user:
            parameters_by_clause["user = ? COLLATE NOCASE"] = self.user
        if self.since:
            parameters_by_clause["time >= ?"] = _parse_date(self.since, "since").isoformat()
        if self.until:
            parameters_by_clause["time < ?"] = (_parse_date(self.until, "until") + timedelta(days=1)).isoformat()
        return " AND ".join(parameters_by_clause) or "1", list(parameters_by_clause.values())


class _LogRow(NamedTuple):
    """A row of the `entries` table, in the column order of `_SELECT_ROWS`."""

    number: int
    previous_hash: str
    hash: str
    entry_json: str
    time: str
    user: str
    action: str

    def parse_verified_entry(self) -> AuditEntry | None:
        """Return the row's entry, or `None` if it contradicts the row's hash or filter columns."""
        with suppress(*_MALFORMED_ENTRY_ERRORS):
            entry: AuditEntry = json.loads(self.entry_json)
            has_valid_hash = audit_entries.compute_entry_hash(entry, self.number, self.previous_hash) == self.hash
            has_valid_columns = (self.time, self.user, self.action) == (entry["time"], entry["user"], entry["action"])
            if has_valid_hash and has_valid_columns:
                return entry
        return None

    def to_display_entry(self) -> AuditEntry:
        """Return the row's entry with its values unwrapped, or a placeholder if it fails verification."""
        if entry := self.parse_verified_entry():
            return audit_entries.unwrap_values(entry)
        return audit_entries.create_damaged_entry() | {"number": self.number}


def try_append_entry(gallery_directory: Path, entry: AuditEntry) -> bool:
    """Append an `entry` that belongs to no database change, and return whether the log could be written."""
    try:
        append_entries(gallery_directory, [(None, entry)])
    except GhfrError:
        return False
    return True


def append_entries(
    gallery_directory: Path,
    keyed_entries: Iterable[tuple[str | None, AuditEntry]],
    expected_head: LogHead | None = None,
) -> LogHead | None:
    """Append entries in one transaction.

    Args:
        gallery_directory: The directory that contains the log.
        keyed_entries: Pairs of an optional idempotency key and an entry. A key that is already logged is skipped.
        expected_head: An earlier head that the log must still contain.

    Returns:
        The new head, or `None` if the log no longer contains `expected_head`.
    """
    with _write_transaction(gallery_directory) as database:
        for idempotency_key, entry in keyed_entries:
            _insert_entry(database, idempotency_key, entry)
        if expected_head is not None and not _has_head(database, expected_head):
            return None
        return _read_head(database)


def require_writable(gallery_directory: Path) -> None:
    """Raise `GhfrError` unless the log can be written. Permissions are inconclusive, so this attempts a write."""
    try:
        with (
            _write_lock,
            sqlite_connection.open_transaction(
                gallery_directory / AUDIT_LOG_FILE_NAME, write=True, create=True
            ) as database,
        ):
            database.execute("PRAGMA user_version = 2")
            database.execute("ROLLBACK")
    except GhfrError as error:
        remedy = (
            f" Move {AUDIT_LOG_FILE_NAME} out of the gallery to begin a new log."
            if error.code == ErrorCode.DAMAGED
            else ""
        )
        message = f"Changes are refused while the audit log cannot be written. {error}{remedy}"
        raise GhfrError(message, code=ErrorCode.NOT_LOGGING) from error


def sanitize_log_pages(gallery_directory: Path) -> None:
    """Overwrite the unused bytes in the log's database pages, which may still contain erased values."""
    with (
        _write_lock,
        sqlite_connection.open_transaction(gallery_directory / AUDIT_LOG_FILE_NAME, write=True) as database,
    ):
        sanitize_pages(database)


def iter_entries(gallery_directory: Path, log_filter: AuditLogFilter) -> Iterator[AuditEntry]:
    """Return an iterator over the entries that match `log_filter`, oldest first, in their display form."""
    condition, parameters = log_filter.to_sql()
    return (row.to_display_entry() for row in _iter_rows(gallery_directory, condition, parameters))


def read_page(
    gallery_directory: Path, log_filter: AuditLogFilter, offset: int, limit: int
) -> tuple[int, list[AuditEntry]]:
    """Return the count of entries that match `log_filter`, and up to `limit` of them from `offset`, newest first."""
    condition, parameters = log_filter.to_sql()
    with _read_transaction(gallery_directory) as database:
        query = f"{_SELECT_ROWS} WHERE {condition} ORDER BY number DESC LIMIT ?, ?"
        rows = database.execute(query, *parameters, offset, limit).fetchall()
        total_count = database.fetch_value(f"SELECT count(*) FROM entries WHERE {condition}", *parameters)
    return total_count, [_LogRow(*row).to_display_entry() for row in rows]


def read_erased_digests(gallery_directory: Path) -> set[str]:
    """Return the owner digests of every logged erasure, including those of subjects who were enrolled again."""
    erased_digests = set[str]()
    for row in _iter_rows(gallery_directory, "action GLOB 'remove*'", []):
        if entry := row.parse_verified_entry():
            erased_digests.update(entry.get(ERASED_DIGESTS_KEY, ()))
    return erased_digests


def find_integrity_errors(gallery_directory: Path, expected_head: LogHead) -> list[str]:
    """Verify the hash chain of the audit log in `gallery_directory`.

    `expected_head` is the last head that the catalog stored, which reveals a truncated or replaced log.

    Returns:
        A description of each entry that is edited, missing, or erased without a logged erasure.
    """
    with _read_transaction(gallery_directory) as database:
        errors = database.find_integrity_errors()
        head = _read_head(database)
        has_expected_head = _has_head(database, expected_head)

    previous = LogHead()
    erased_values_by_number: dict[int, list[ErasableValue]] = {}
    for row in _iter_rows(gallery_directory, "number <= ?", [head.number]):
        if row.number > previous.number + 1:
            errors.append(_describe_missing_entries(previous.number + 1, row.number - 1))
        elif row.previous_hash != previous.hash:
            errors.append(f"entry {row.number - 1:,} was replaced")
        previous = LogHead(row.number, row.hash)

        entry = row.parse_verified_entry()
        if entry is None:
            errors.append(f"entry {row.number:,} was edited or is damaged")
        elif entry["action"] == ACCEPT_LOG_ACTION:
            errors, erased_values_by_number = [], {}
        elif erased_values := list(filter(audit_entries.is_erased, audit_entries.list_erasable_values(entry))):
            erased_values_by_number[row.number] = erased_values

    erased_digests = read_erased_digests(gallery_directory)
    for number, erased_values in erased_values_by_number.items():
        if any(erased_digests.isdisjoint(audit_entries.get_owner_digests(value)) for value in erased_values):
            errors.append(f"entry {number:,} was blanked without a logged erasure")
    if previous.number < head.number:
        errors.append(_describe_missing_entries(previous.number + 1, head.number))
    if head.number < expected_head.number:  # AUTOINCREMENT never reuses a number, so this log was created later
        errors.append(f"the log that had {expected_head.number:,} entries is missing, and a newer one replaces it")
    if not errors and not has_expected_head:
        errors.append(f"it is not the log that the gallery had up to entry {expected_head.number:,}")
    return errors


@contextmanager
def _write_transaction(gallery_directory: Path) -> Iterator[Database]:
    with (
        jsonl_log.delete_after_import(gallery_directory),
        _write_lock,
        sqlite_connection.open_transaction(
            gallery_directory / AUDIT_LOG_FILE_NAME, write=True, create=True
        ) as database,
    ):
        _initialize_database(database, gallery_directory)
        yield database


@contextmanager
def _read_transaction(gallery_directory: Path) -> Iterator[Database]:
    """Open the log for reading. If it has never been written in the current format, build it in memory."""
    if is_regular_file(gallery_directory / AUDIT_LOG_FILE_NAME):
        with sqlite_connection.open_transaction(gallery_directory / AUDIT_LOG_FILE_NAME, write=False) as database:
            if database.fetch_value("SELECT count(*) FROM sqlite_master"):
                yield database
                return
    database = sqlite_connection.create_in_memory_database()
    with closing(database.connection):
        _initialize_database(database, gallery_directory)
        yield database


def _initialize_database(database: Database, gallery_directory: Path) -> None:
    """Create any missing tables, and import any format 1 log."""
    for statement in _SCHEMA:
        database.execute(statement)
    for idempotency_key, entry in jsonl_log.iter_entries(gallery_directory):
        _insert_entry(database, idempotency_key, entry)


def _insert_entry(database: Database, idempotency_key: str | None, entry: AuditEntry) -> None:
    """Chain `entry` to the head, index its owner digests, and apply its erasures to all entries so far."""
    if idempotency_key and database.fetch_value("SELECT 1 FROM entries WHERE key = ?", idempotency_key):
        return
    head = _read_head(database)
    number = head.number + 1
    database.execute(
        "INSERT INTO entries (number, key, time, user, action, previous, hash, entry) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        number,
        idempotency_key,
        entry.get("time"),
        entry.get("user"),
        entry.get("action"),
        head.hash,
        audit_entries.compute_entry_hash(entry, number, head.hash),
        json.dumps(entry),
    )
    erasable_values = audit_entries.list_erasable_values(entry)
    owner_digests = {digest for value in erasable_values for digest in audit_entries.get_owner_digests(value)}
    database.execute_many(
        "INSERT OR IGNORE INTO mentions (mark, number) VALUES (?, ?)", ((digest, number) for digest in owner_digests)
    )
    if erased_digests := entry.get(ERASED_DIGESTS_KEY):
        _erase_logged_values(database, erased_digests)


def _erase_logged_values(database: Database, owner_digests: Sequence[str]) -> None:
    condition, parameters = AuditLogFilter(owner_digests).to_sql()
    digest_set = set(owner_digests)
    for number in database.fetch_column(f"SELECT number FROM entries WHERE {condition}", *parameters):
        entry_json = database.fetch_value("SELECT entry FROM entries WHERE number = ?", number)
        try:
            erased_entry = audit_entries.erase_values(json.loads(entry_json), digest_set)
        except _MALFORMED_ENTRY_ERRORS:  # a corrupt entry may still contain the values, so all of it is erased
            erased_entry = {}
        database.execute("UPDATE entries SET entry = ? WHERE number = ?", json.dumps(erased_entry), number)


def _read_head(database: Database) -> LogHead:
    """Return the head. Its number is the highest that SQLite ever assigned, so deleting final entries leaves a gap."""
    number = database.fetch_value("SELECT CAST(seq AS INTEGER) FROM sqlite_sequence")
    last_hash = database.fetch_value("SELECT CAST(hash AS TEXT) FROM entries ORDER BY number DESC LIMIT 1")
    return LogHead(number or 0, last_hash or "")


def _has_head(database: Database, head: LogHead) -> bool:
    return (
        not head.number or database.fetch_value("SELECT hash FROM entries WHERE number = ?", head.number) == head.hash
    )


def _iter_rows(gallery_directory: Path, condition: str, parameters: Sequence[object]) -> Iterator[_LogRow]:
    """Yield the rows that meet the SQL `condition`, oldest first, reading each batch in its own transaction."""
    query = f"{_SELECT_ROWS} WHERE number > ? AND {condition} ORDER BY number LIMIT ?"
    last_number = 0
    while True:
        with _read_transaction(gallery_directory) as database:
            is_in_memory = not database.path.name
            limit = -1 if is_in_memory else _READ_BATCH_SIZE  # each transaction would rebuild an in-memory log
            rows = [_LogRow(*row) for row in database.execute(query, last_number, *parameters, limit)]
        yield from rows
        if len(rows) != limit or rows[-1].number <= last_number:  # a corrupt table may return rows out of order
            return
        last_number = rows[-1].number


def _describe_missing_entries(first_number: int, last_number: int) -> str:
    if first_number == last_number:
        return f"entry {first_number:,} is missing"
    return f"entries {first_number:,} to {last_number:,} are missing"


def _parse_date(value: date | str, parameter_name: str) -> date:
    try:
        return min(date.fromisoformat(str(value).strip()[:10]), _MAX_DATE)
    except ValueError as error:
        message = f"`{parameter_name}` must be a date such as 2026-12-31, not {value!r}."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING) from error
