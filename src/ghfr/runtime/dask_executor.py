"""Task execution on a Dask cluster, or on local threads if no scheduler is specified."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import cycle
from typing import Any

lazy from distributed import Client, KilledWorker

from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.parallel import PENDING_TASKS_PER_THREAD, get_thread_count, parallel_map

CLUSTER_TIMEOUT_SECONDS = 30  # for connecting to the scheduler, and for the first worker to join
_clients_by_address: dict[str, Client] = {}
_clients_lock = threading.Lock()


def distributed_map[Item, Result](
    scheduler: str | None, function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Yield `function(item)` for each of `items`, in order.

    A given index of `items` is assigned to the same worker for as long as that worker is alive, so a shard stays in
    one worker's memory. Dask reschedules the tasks of a lost worker.

    Args:
        scheduler: The address of a Dask scheduler, or None to use local threads.
        function: The task. It must be picklable.
        items: The tasks' arguments. They must be picklable.
    """
    if scheduler is None:
        yield from parallel_map(function, items)
        return
    with _use_client(scheduler) as client:
        thread_counts = _wait_for_workers(client)
        max_pending_count = PENDING_TASKS_PER_THREAD * sum(thread_counts.values())
        futures = deque[Any]()
        for item, worker in zip(items, cycle(sorted(thread_counts)), strict=False):
            futures.append(client.submit(function, item, pure=False, workers=[worker], allow_other_workers=True))
            if len(futures) > max_pending_count:
                yield _wait_for_result(client, futures.popleft())
        while futures:
            yield _wait_for_result(client, futures.popleft())


def get_concurrency(scheduler: str | None) -> int:
    """Return the number of tasks that `distributed_map` runs concurrently with `scheduler`."""
    if scheduler is None:
        return get_thread_count()
    with _use_client(scheduler) as client:
        return sum(_wait_for_workers(client).values())


@contextmanager
def _use_client(address: str) -> Iterator[Client]:
    """Yield the client for `address`, and convert cluster failures to GhfrError."""
    client = _get_client(address)
    try:
        yield client
    except KilledWorker as error:
        message = f"A task killed every Dask worker that ran it. Increase the workers' memory limit. {error}"
        raise GhfrError(message, code=ErrorCode.OUT_OF_MEMORY) from error
    except Exception as error:  # the exception type depends on when the scheduler disconnected
        is_dask_error = isinstance(error, CancelledError) or type(error).__module__.startswith("distributed")
        if client.status == "running" and not is_dask_error:
            raise
        raise GhfrError(
            f"The connection to the Dask scheduler at {address} was lost. Committed changes are preserved: "
            "run the same command again.",
            code=ErrorCode.UNAVAILABLE,
        ) from error


def _get_client(address: str) -> Client:
    """Return the cached client for `address`, and connect first if none is running."""
    try:
        client_class: Any = Client  # resolves the lazy import
    except ImportError as error:
        message = "`scheduler` requires the extra ghfr[dask]. In a checkout: pip install '.[dask]'"
        raise GhfrError(message, code=ErrorCode.NO_EXTRA) from error
    with _clients_lock:
        client = _clients_by_address.get(address)
        if client is None or client.status != "running":
            try:
                client = client_class(address, timeout=CLUSTER_TIMEOUT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                message = f"Cannot reach a Dask scheduler at {address}: {error}"
                raise GhfrError(message, code=ErrorCode.UNAVAILABLE) from error
            _clients_by_address[address] = client
        return _clients_by_address[address]


def _wait_for_workers(client: Client) -> dict[str, int]:
    """Wait until the cluster has a worker, and return the thread count of each worker by address."""
    try:
        client.wait_for_workers(1, timeout=CLUSTER_TIMEOUT_SECONDS)
    except TimeoutError as error:
        raise GhfrError(
            f"The Dask scheduler has no workers after {CLUSTER_TIMEOUT_SECONDS} s. Start one with `dask worker`.",
            code=ErrorCode.UNAVAILABLE,
        ) from error
    return dict(client.nthreads())


def _wait_for_result(client: Client, future: Any) -> Any:
    """Return the result of `future`. A task may take any time, but one with no worker would block forever."""
    while True:
        try:
            return future.result(timeout=CLUSTER_TIMEOUT_SECONDS)
        except TimeoutError:
            if future.status == "error":  # the task itself raised, possibly this TimeoutError
                return future.result()
            _wait_for_workers(client)
