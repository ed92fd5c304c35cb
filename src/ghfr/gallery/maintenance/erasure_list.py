"""The erasure list: a gallery's tombstones as text, with which a backup can repeat its erasures.

Each line is a digest of 32 hexadecimal digits, followed by ` barred` if it is blocklisted.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ghfr.gallery.storage import audit_log
from ghfr.gallery.storage.catalog import tombstone_repository
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.catalog.tombstone_repository import Tombstones
from ghfr.gallery.storage.store import Store
from ghfr.runtime.atomic_write import write_atomically
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import check_output_path

_BLOCKLIST_SUFFIX = " barred"
_LINE_PATTERN = re.compile(rf"(?P<digest>[0-9a-f]{{32}})(?P<suffix>{_BLOCKLIST_SUFFIX})?")


def format_erasure_list(catalog: Catalog) -> list[str]:
    """Return the sorted lines of the erasure list of `catalog`."""
    tombstones = tombstone_repository.list_tombstones(catalog)
    return [digest + _BLOCKLIST_SUFFIX if is_blocklisted else digest for digest, is_blocklisted in tombstones.items()]


def parse_erasure_list(lines: Iterable[str]) -> Tombstones:
    """Return the tombstones in `lines`. Raise `GhfrError` for a line that is neither blank nor a tombstone."""
    tombstones = {}
    for line_number, line in enumerate(lines, 1):
        text = line.strip("\ufeff \t\r\n")
        if match := _LINE_PATTERN.fullmatch(text):
            tombstones[match["digest"]] = bool(match["suffix"])
        elif text:
            raise GhfrError(
                f"Line {line_number:,} is not from a list of erasures, so nobody was removed. Each line must be a "
                "digest of 32 hexadecimal digits, as `ghfr erasures` prints.",
                code=ErrorCode.BAD_SETTING,
            )
    return tombstones


def save_erasure_list(store: Store, path: Path, lines: Sequence[str]) -> None:
    """Write the erasure list `lines` to `path` atomically.

    Raises:
        GhfrError: `path` exists, and is not a list of erasures that this gallery has made.
    """
    check_output_path(path)
    try:
        saved_tombstones = parse_erasure_list(path.read_text("utf-8", "replace").splitlines()) if path.exists() else {}
    except GhfrError as error:
        message = f"{path} exists and is not a list of erasures, so it was not overwritten. Save to another path."
        raise GhfrError(message, code=ErrorCode.BAD_OUTPUT) from error
    missing_digests = saved_tombstones.keys() - parse_erasure_list(lines)
    # Readmission deletes a tombstone, but the audit log still has its erasure.
    if missing_digests and missing_digests - audit_log.read_erased_digests(store.directory):
        message = f"{path} lists erasures that this gallery has not made. Apply it first, or save to another path."
        raise GhfrError(message, code=ErrorCode.BAD_OUTPUT)
    with write_atomically(path) as file:
        file.writelines(f"{line}\n".encode() for line in lines)
