"""Translation of SQLite's errors into `GhfrError`s that name the cause."""

import errno
import os
import sqlite3
import tempfile
from pathlib import Path

from ghfr.gallery.storage.paths import get_journal_path
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

_MAX_PATH_BYTES = 512  # MAX_PATHNAME of SQLite's Unix VFS, which also applies to the journal's path
# Corruption for which SQLite or the sqlite3 module has no specific result code.
_CORRUPTION_MESSAGES = ("no such table", "no such column", "unsupported file format", "Could not decode to UTF-8")
_CAUSES_BY_CODE_NAME = {
    "SQLITE_BUSY": "another process or thread did not release its lock before the timeout",
    "SQLITE_FULL": "no space is left on the device",
    "SQLITE_IOERR_CORRUPTFS": "the file system is corrupt",
    "SQLITE_IOERR_LOCK": "the file system does not provide working locks",
    "SQLITE_IOERR_RDLOCK": "the file system does not provide working locks",
    "SQLITE_IOERR_WRITE": "a write exceeded a disk quota or a file size limit, or the device failed",
    "SQLITE_READONLY_DIRECTORY": "this account cannot create the journal in that directory",
    "SQLITE_READONLY_ROLLBACK": "an interrupted transaction must first be rolled back by an account with write access",
}


def create_corruption_error(database_path: Path, reason: str) -> GhfrError:
    """Return the `DAMAGED` error for the database at `database_path`, quoting `reason`."""
    message = f"{database_path} is damaged ({reason}). Restore the gallery from a backup."
    return GhfrError(message, code=ErrorCode.DAMAGED)


def get_primary_code(error: Exception) -> int:
    """Return the low byte of SQLite's extended result code, or 0 if `error` has none."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def get_code_name(error: BaseException | None) -> str:
    """Return the name of SQLite's extended result code, such as "SQLITE_BUSY", or "" if `error` has none."""
    return str(getattr(error, "sqlite_errorname", ""))


def is_corruption(error: Exception) -> bool:
    """Return whether `error` shows that the database is corrupt.

    A `UnicodeDecodeError` does, because SQLite's message may quote corrupt text from the schema.
    """
    return (
        get_primary_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        or isinstance(error, UnicodeDecodeError)
        or str(error).startswith(_CORRUPTION_MESSAGES)
    )


def translate_error(error: Exception, database_path: Path, *, write: bool) -> GhfrError:
    """Return the `DAMAGED` or `UNAVAILABLE` error for a transaction on `database_path` that failed with `error`."""
    if is_corruption(error):
        return create_corruption_error(database_path, str(error))
    operation = "change" if write else "read"
    cause = describe_error(error, database_path, write=write)
    return GhfrError(f"Cannot {operation} the gallery {database_path.parent}: {cause}.", code=ErrorCode.UNAVAILABLE)


def describe_error(error: Exception, database_path: Path, *, write: bool) -> str:
    """Return the cause of `error`, followed by SQLite's message and result code."""
    code_name = get_code_name(error) or type(error).__name__
    if get_primary_code(error) == sqlite3.SQLITE_CANTOPEN:
        cause = _diagnose_open_failure(database_path, write=write)
    else:
        cause = _CAUSES_BY_CODE_NAME.get(code_name)
    file_name = database_path.name
    return f"{cause} ({file_name}: {error}, {code_name})" if cause else f"{error} ({file_name}, {code_name})"


def _diagnose_open_failure(database_path: Path, *, write: bool) -> str | None:
    """Return the likely cause of SQLITE_CANTOPEN, or `None`. The sqlite3 module does not expose errno.

    This must not open `database_path`: closing it would release the process's POSIX locks on it.
    """
    journal_path = get_journal_path(database_path)
    if os.name == "posix" and len(os.fsencode(journal_path)) > _MAX_PATH_BYTES:
        return f"the path of {journal_path.name} exceeds SQLite's limit of {_MAX_PATH_BYTES} bytes"
    for path, access_mode in (database_path, os.R_OK), (journal_path, os.R_OK | os.W_OK):
        if path.exists() and not os.access(path, access_mode):
            return f"permission is denied for {path.name}, so check its group and mode"
    try:
        tempfile.TemporaryFile(dir=database_path.parent).close()
    except OSError as error:
        if write or error.errno in (errno.EMFILE, errno.ENFILE):
            return error.strerror
    return None if database_path.is_file() else f"{database_path.name} is missing or is not a regular file"
