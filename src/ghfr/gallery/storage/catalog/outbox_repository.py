"""The catalog's audit outbox: entries that commit with their change, and are moved to the audit log afterwards."""

from contextlib import suppress
from pathlib import Path

from ghfr.gallery.storage.audit_entries import ERASED_DIGESTS_KEY
from ghfr.gallery.storage.audit_outbox import move_entries_to_log, read_pending_entries
from ghfr.gallery.storage.cases import case_database
from ghfr.gallery.storage.catalog.gallery_state_repository import read_audit_log_head, write_audit_log_head
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.runtime.errors import GhfrError


def flush_catalog_outbox(gallery_directory: Path, catalog: Catalog) -> None:
    """Move the outbox entries of `catalog` to the audit log, and store the log's new head.

    If the log no longer contains the stored head, that head is retained as evidence of tampering.
    """
    keyed_entries = read_pending_entries(catalog)
    if not keyed_entries:
        return
    if any(ERASED_DIGESTS_KEY in entry for _, entry in keyed_entries):
        # An erasure redacts only earlier entries, so the case database's outbox must be flushed first.
        with suppress(GhfrError, OSError):
            case_database.run_post_commit_tasks(gallery_directory)
    if new_head := move_entries_to_log(catalog, gallery_directory, keyed_entries, read_audit_log_head(catalog)):
        write_audit_log_head(catalog, new_head)
