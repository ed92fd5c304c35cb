"""The transactional outbox through which the catalog and the case database write to the audit log.

A change inserts its audit entry into its own database's `unlogged` table, so the two commit atomically. The entries
are moved to the audit log after the commit. Each has a random idempotency key, so an interrupted move can be repeated.
"""

import json
import uuid
from collections.abc import Iterable
from pathlib import Path

from ghfr.gallery.storage import audit_log
from ghfr.gallery.storage.audit_entries import AuditEntry
from ghfr.gallery.storage.audit_log import LogHead
from ghfr.gallery.storage.sqlite_connection import Database
from ghfr.gallery.storage.sqlite_errors import create_corruption_error

TABLE_DEFINITION = "TABLE unlogged (position INTEGER PRIMARY KEY, key TEXT NOT NULL, entry TEXT NOT NULL)"

PendingEntry = tuple[str, AuditEntry]  # an idempotency key and its entry


def enqueue_entry(database: Database, entry: AuditEntry) -> None:
    """Insert `entry` into the outbox of `database`, in the transaction of the change that it describes."""
    database.execute("INSERT INTO unlogged (key, entry) VALUES (?, ?)", uuid.uuid4().hex, json.dumps(entry))


def has_pending_entries(database: Database) -> bool:
    """Return whether the outbox of `database` has entries that are yet to be moved to the audit log."""
    return bool(database.fetch_value("SELECT 1 FROM unlogged LIMIT 1"))


def read_pending_entries(database: Database) -> list[PendingEntry]:
    """Return the entries in the outbox of `database`, oldest first."""
    try:
        rows = database.execute("SELECT key, entry FROM unlogged ORDER BY position")
        return [(idempotency_key, json.loads(entry_json)) for idempotency_key, entry_json in rows]
    except (ValueError, TypeError) as error:
        raise create_corruption_error(database.path, "a pending audit entry is not valid JSON") from error


def move_entries_to_log(
    database: Database,
    gallery_directory: Path,
    pending_entries: Iterable[PendingEntry],
    expected_head: LogHead | None = None,
) -> LogHead | None:
    """Append `pending_entries` to the audit log, and empty the outbox of `database`.

    Args:
        database: An open write transaction.
        gallery_directory: The directory that contains the audit log.
        pending_entries: The result of `read_pending_entries` in the same transaction.
        expected_head: An earlier head that the log must still contain.

    Returns:
        The log's new head, or `None` if the log no longer contains `expected_head`.
    """
    head = audit_log.append_entries(gallery_directory, pending_entries, expected_head)
    database.execute("DELETE FROM unlogged")
    return head
