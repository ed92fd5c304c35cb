"""Thread-based parallelism over batches.

Kernels are single-threaded and release the GIL, so Python threads are sufficient. The threads share the reference
descriptors, and unlike Numba's thread pool this one can be used from several threads concurrently.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import batched
from typing import Any

lazy import cv2
lazy from threadpoolctl import threadpool_limits

from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.progress import track_progress

# Faces that share one pass over the reference descriptors. With more, their running minima exceed the CPU cache.
FACE_BATCH_SIZE = 8
PENDING_TASKS_PER_THREAD = 4  # bounds the memory of results that the consumer has not yet read

_thread_state = threading.local()


def get_thread_count() -> int:
    """Return `GHFR_THREADS` if it is set, and otherwise the number of cores available to this process."""
    setting = os.environ.get("GHFR_THREADS")
    if not setting:
        return os.process_cpu_count() or 1
    if not setting.isdecimal() or int(setting) < 1:
        message = f"GHFR_THREADS is {setting!r}, but must be a positive integer. Change it or unset it."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING)
    return int(setting)


def parallel_map[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `function(item)` for each of `items`, in order, using the thread pool with bounded read-ahead.

    Only the outermost call with several items uses the pool, and nested calls run serially. Many faces are therefore
    parallelized by batch, and a single face by feature.
    """
    thread_count = get_thread_count()
    if thread_count == 1 or len(items) == 1 or hasattr(_thread_state, "is_pool_thread"):
        yield from map(function, items)
    else:
        pool = _get_thread_pool(thread_count, os.getpid())
        yield from pool.map(function, items, buffersize=PENDING_TASKS_PER_THREAD * thread_count)


def map_batches[Item, Result](
    stage: str | None,
    function: Callable[[Sequence[Item]], Sequence[Result]],
    items: Sequence[Item],
    map_function: Callable[[Any, Any], Iterator[Any]] = parallel_map,
) -> Iterator[Result]:
    """Apply `function` to `items` in batches of `FACE_BATCH_SIZE`.

    Args:
        stage: The description for progress reports, or None to report nothing.
        function: Maps a batch of items to the same number of results.
        items: The inputs.
        map_function: The implementation of `map` that runs the batches.

    Yields:
        One result per item, in order.
    """
    batches = [items[start : start + FACE_BATCH_SIZE] for start in range(0, len(items), FACE_BATCH_SIZE)]
    result_batches = map_function(function, batches)
    if stage:
        result_batches = track_progress(stage, result_batches, len(items))
    for results in result_batches:
        yield from results


def iter_chunks[Item](items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Return an iterator over consecutive lists of up to `size` of `items`."""
    return map(list, batched(items, size, strict=False))


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Restrict BLAS to one thread. Its rounding varies with the thread count, and a fitted model must not."""
    import scipy.linalg  # noqa: F401 (its BLAS must be loaded before it can be limited)

    with threadpool_limits(1, "blas"):
        yield


@contextmanager
def limit_opencv_threads() -> Iterator[None]:
    """Restrict OpenCV to one thread, for work that already uses every core, where its threads would only busy-wait."""
    previous_thread_count = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(previous_thread_count)


@cache
def _get_thread_pool(thread_count: int, process_id: int) -> ThreadPoolExecutor:
    """Return a persistent pool, so that its threads retain their detectors.

    `process_id` is part of the cache key because a forked process inherits no threads.
    """
    return ThreadPoolExecutor(thread_count, "ghfr", initializer=lambda: setattr(_thread_state, "is_pool_thread", True))
