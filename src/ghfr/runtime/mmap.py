"""Memory mapping that retains no file descriptor, because a large gallery has more files than the descriptor limit."""

import errno
import mmap
import os
import sys
from typing import BinaryIO

import numpy as np

from ghfr.runtime.array_types import UInt8Array

_MMAP_OPTIONS = {} if sys.platform == "win32" else {"trackfd": False}  # Windows has no such option or limit


def map_file(file: BinaryIO) -> UInt8Array:
    """Return the content of `file` as a read-only array (size,), which stays mapped while any view of it exists."""
    size = os.fstat(file.fileno()).st_size
    if not size:
        return np.empty(0, np.uint8)
    try:
        return np.frombuffer(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ, **_MMAP_OPTIONS), np.uint8)
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError(f"Cannot map the {size:,} bytes of {file.name}.") from error
        raise
