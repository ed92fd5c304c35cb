"""Checks of the process's memory limits, and detection of allocation failures in third-party libraries."""

import errno
import re
import sys
lazy import resource

from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.parallel import get_thread_count

_MIB = 2**20
BASE_ADDRESS_SPACE_BYTES = 1280 * _MIB  # shared libraries, the compiler, and a model of 300 subjects
THREAD_ADDRESS_SPACE_BYTES = 128 * _MIB  # stacks, a malloc arena and BLAS buffers

# From threading, the dynamic loader, OpenCV, the C++ runtime and PyTorch, none of which raises MemoryError.
_ALLOCATION_FAILURE_PATTERN = re.compile(
    r"can't start new thread|failed to map segment|Insufficient memory|bad_alloc|can't allocate memory"
)


def check_memory_limits() -> None:
    """Check that the process has enough address space to load the libraries.

    LLVM, OpenBLAS and OpenCV abort or hang when they cannot allocate while loading, so that cannot be caught later.

    Raises:
        GhfrError: `OUT_OF_MEMORY`, if `ulimit -v` or `ulimit -d` is too low.
    """
    if sys.platform == "win32":
        return
    for ulimit_option, resource_id in ("-v", resource.RLIMIT_AS), ("-d", resource.RLIMIT_DATA):
        limit_bytes, _ = resource.getrlimit(resource_id)
        if limit_bytes == resource.RLIM_INFINITY:
            continue
        thread_count = get_thread_count()
        required_bytes = BASE_ADDRESS_SPACE_BYTES + THREAD_ADDRESS_SPACE_BYTES * thread_count
        if limit_bytes < required_bytes:
            raise GhfrError(
                f"Not enough memory: `ulimit {ulimit_option}` is {limit_bytes // 1024} KiB, and ghfr needs at least "
                f"{required_bytes // 1024} KiB with GHFR_THREADS={thread_count}. Raise the limit.",
                code=ErrorCode.OUT_OF_MEMORY,
            )


def is_out_of_memory(error: BaseException | None) -> bool:
    """Return whether `error`, or an exception in its chain of causes, is a failed allocation."""
    if error is None:
        return False
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    may_quote_user_input = isinstance(error, GhfrError | OSError)
    if not may_quote_user_input and _ALLOCATION_FAILURE_PATTERN.search(str(error)):
        return True
    return is_out_of_memory(error.__cause__)
