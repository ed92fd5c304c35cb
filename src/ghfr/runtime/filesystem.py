"""File system queries that distinguish a missing or read-only path from a temporary I/O failure."""

import errno
import os
import stat
from pathlib import Path

from ghfr.runtime.atomic_write import CAPACITY_ERRNOS, PRIVATE_FILE_MODE, get_temporary_path
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

StrPath = str | os.PathLike[str]


def check_output_path(path: Path) -> None:
    """Raise GhfrError if no file can be written at `path`. Call it before a long operation starts."""
    if path.is_dir():
        raise GhfrError(f"The output path {path} is a directory. Specify a file name.", code=ErrorCode.BAD_OUTPUT)
    if not path.parent.is_dir():
        raise GhfrError(f"Cannot write {path}: there is no directory {path.parent}.", code=ErrorCode.BAD_OUTPUT)
    if not is_writable(path.parent):
        raise GhfrError(f"Cannot write {path}: its directory is read-only.", code=ErrorCode.BAD_OUTPUT)


def is_writable(directory: Path) -> bool:
    """Return whether a file can be created in `directory`. Permission bits would not reflect Windows ACLs."""
    test_path = get_temporary_path(directory)
    try:
        test_path.touch(PRIVATE_FILE_MODE)
        test_path.unlink()
    except OSError as error:
        if error.errno in (*CAPACITY_ERRNOS, errno.EMFILE, errno.ENFILE, errno.EIO):  # unrelated to permissions
            message = f"Cannot create a file in {directory}: {error.strerror}."
            raise GhfrError(message, code=ErrorCode.UNAVAILABLE) from error
        return False
    return True


def is_regular_file(path: Path) -> bool:
    """Return whether `path` is a regular file. Unlike `Path.is_file`, raise if it cannot be examined."""
    try:
        return stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError, NotADirectoryError, ValueError:  # ValueError: the path has a NUL character
        return False
    except OSError as error:
        raise create_read_error(path, error) from error


def create_read_error(path: Path, error: OSError) -> GhfrError | MemoryError:
    """Return the exception for an `error` that prevents reading `path` but does not show that it is corrupt."""
    message = f"Cannot read {path}: {error.strerror or error}."
    return MemoryError(message) if error.errno == errno.ENOMEM else GhfrError(message, code=ErrorCode.UNAVAILABLE)


def get_file_signature(path: StrPath) -> str:
    """Return the size and modification time of `path` as a string, which detects a change without reading the file."""
    status = os.stat(path)  # noqa: PTH116 (several times faster, for a hundred thousand files)
    return f"{status.st_size} {status.st_mtime_ns}"
