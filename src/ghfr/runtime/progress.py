"""Progress reporting for long operations."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar

ProgressListener = Callable[[str, int, int], None]

_listener: ContextVar[ProgressListener] = ContextVar("listener", default=lambda stage, completed, total: None)


@contextmanager
def progress(listener: ProgressListener) -> Iterator[None]:
    """Report the progress of the operations that this thread starts inside the `with` block.

    Args:
        listener: Called as `listener(stage, completed_count, total_count)` when a stage starts, and after each batch.
            `stage` is a description such as "Reading the files".
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def track_progress[Batch: Sized](stage: str, batches: Iterable[Batch], total_count: int) -> Iterator[Batch]:
    """Yield `batches`, which contain `total_count` items together, and report each as progress of `stage`."""
    listener = _listener.get()
    completed_count = 0
    listener(stage, completed_count, total_count)
    for batch in batches:
        completed_count += len(batch)
        listener(stage, completed_count, total_count)
        yield batch
