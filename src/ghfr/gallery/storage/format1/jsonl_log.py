"""Importing the audit log of gallery format 1, a JSON Lines file with names and image hashes in plain text."""

import hashlib
import json
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

from ghfr.gallery.storage.audit_entries import AuditEntry, create_damaged_entry, tag_subject_value
from ghfr.runtime.filesystem import is_regular_file

FORMAT_1_LOG_FILE_NAME = "audit.jsonl"


def iter_entries(gallery_directory: Path) -> Iterator[tuple[str, AuditEntry]]:
    """Yield an idempotency key and an entry in the current format for each line of the log, if there is one."""
    path = gallery_directory / FORMAT_1_LOG_FILE_NAME
    if not is_regular_file(path):
        return
    content = path.read_bytes()
    file_digest = hashlib.sha256(content).hexdigest()[:32]
    for line_index, line in enumerate(filter(bytes.strip, content.splitlines())):
        try:
            entry = _tag_personal_values(json.loads(line))
        except ValueError, TypeError:  # a truncated line may contain part of a name, so its text is discarded
            entry = create_damaged_entry()
        yield f"{file_digest} {line_index}", entry


@contextmanager
def delete_after_import(gallery_directory: Path) -> Generator[None]:
    """Delete the log, if there is one, once the block has succeeded. The block must commit all of `iter_entries`."""
    path = gallery_directory / FORMAT_1_LOG_FILE_NAME
    has_log = is_regular_file(path)
    yield
    if has_log:
        with suppress(OSError):  # `residual_data.delete_jsonl_log` reports a failure after an erasure
            path.unlink()


def _tag_personal_values(entry: AuditEntry) -> AuditEntry:
    """Return `entry` with its names, image hashes and landmarks wrapped as erasable values."""
    tagged_fields: AuditEntry = {}
    if "subject" in entry:
        for name in entry.keys() & {"subject", "sha256", "landmarks"}:
            tagged_fields[name] = tag_subject_value(entry[name], entry["subject"], entry.get("sha256", ""))
    elif "subjects" in entry:
        image_hashes = entry.get("sha256") or [""] * len(entry["subjects"])
        for name in entry.keys() & {"subjects", "sha256"}:
            tagged_fields[name] = [
                tag_subject_value(value, subject_name, image_sha256)
                for value, subject_name, image_sha256 in zip(entry[name], entry["subjects"], image_hashes, strict=False)
            ]
    elif "probes" in entry:
        tagged_fields["probes"] = [tag_subject_value(name, PurePath(name).stem) for name in entry["probes"]]
    return entry | tagged_fields
