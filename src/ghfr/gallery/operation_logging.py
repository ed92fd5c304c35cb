"""Audit log entries for exports and backups, which copy data out of a gallery without changing it."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ghfr.gallery.storage import audit_log, digests
from ghfr.gallery.storage.audit_entries import AuditEntry, create_entry, tag_value
from ghfr.gallery.storage.store import Store
from ghfr.inputs.text_normalization import escape_surrogates
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.notices import emit_notice
from ghfr.search.results import Result


def log_export(
    store: Store, kind: str, content: bytes | None, results: Sequence[Result], details: Mapping[str, Any]
) -> None:
    """Log the export of a file of `kind`, with `details` and the hashes of `content` and of the probes in `results`."""
    entry_fields = dict(details)
    if content:
        entry_fields["file"] = hashlib.sha256(content).hexdigest()
    if probe_hashes := [probe.sha256 for result in results for probe in result.probes]:
        entry_fields["sha256"] = [tag_value(probe_hash, digests.hash_image(probe_hash)) for probe_hash in probe_hashes]
    _append_or_warn(store, create_entry("export", kind=kind, **entry_fields))


def log_backup(store: Store, backup_directory: Path) -> None:
    """Log the creation of a backup in `backup_directory`."""
    _append_or_warn(store, create_entry("backup", folder=escape_surrogates(backup_directory)))


def is_audit_log_writable(store: Store) -> bool:
    """Return whether an entry could be appended to the audit log now."""
    try:
        audit_log.require_writable(store.directory)
    except GhfrError:
        return False
    return True


def _append_or_warn(store: Store, entry: AuditEntry) -> None:
    if not audit_log.try_append_entry(store.directory, entry):
        emit_notice(audit_log.NOT_LOGGING_NOTICE)
