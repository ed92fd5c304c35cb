"""Atomic, durable file replacement: write a temporary file, flush it to disk, and rename it."""

import errno
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO
lazy import fcntl

PRIVATE_FILE_MODE = 0o600  # the default, because files contain personal data
CAPACITY_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def get_temporary_path(directory: Path) -> Path:
    """Return a unique, hidden path in `directory`."""
    return directory / f".{uuid.uuid4().hex}.part"


@contextmanager
def write_atomically(path: Path, mode: int = PRIVATE_FILE_MODE) -> Iterator[BinaryIO]:
    """Yield a temporary file with the permissions `mode`, which replaces `path` once it is complete and on disk."""
    temporary_path = get_temporary_path(path.parent)
    try:
        with open(temporary_path, "xb", opener=partial(os.open, mode=PRIVATE_FILE_MODE)) as file:
            set_shared_permissions(temporary_path, mode)
            yield file
            file.flush()
            sync_descriptor(file.fileno())
        temporary_path.replace(path)
        sync_directory(path.parent)
    except OSError as error:
        if error.filename == str(temporary_path) or (error.filename is None and error.errno in CAPACITY_ERRNOS):
            raise OSError(error.errno, error.strerror, str(path)) from error  # name the destination
        raise
    finally:
        with suppress(OSError):  # a failed cleanup must not replace the original error
            temporary_path.unlink()


def set_shared_permissions(path: Path, mode: int) -> None:
    """Give the new file `path` the permissions `mode` and its directory's group, unless `mode` is private.

    The umask and the creator's primary group would otherwise deny access to the other accounts.
    """
    if mode != PRIVATE_FILE_MODE:
        with suppress(OSError, AttributeError):  # Windows has no groups, and some file systems have no modes
            os.chown(path, -1, path.parent.stat().st_gid)
        with suppress(OSError):
            path.chmod(mode)


def sync_descriptor(descriptor: int) -> None:
    """Flush an open file or directory to stable storage. On macOS, `fsync` leaves the data in the drive's cache."""
    if sys.platform == "darwin":
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):  # as on some network file systems
                raise
        else:
            return
    os.fsync(descriptor)


def sync_directory(directory: Path) -> None:
    """Flush the entries of `directory` to stable storage, so that a rename survives a power failure.

    Raises:
        OSError: For a capacity or I/O error only. Other errors are ignored, because Windows cannot open a directory,
            and some network drives cannot sync one.
    """
    try:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            sync_descriptor(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno in (*CAPACITY_ERRNOS, errno.EIO):
            raise OSError(error.errno, error.strerror, str(directory)) from error
