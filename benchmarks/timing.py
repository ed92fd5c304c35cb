"""Measuring the wall time of function calls, and the wall time and peak memory of child processes."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from typing import NamedTuple


class ProcessUsage(NamedTuple):
    """A process's wall time, and its peak resident set size, which includes memory-mapped files."""

    seconds: float
    peak_rss_bytes: int


def run_python(*arguments):
    """Run Python with `arguments` in a new process, and return its `ProcessUsage`.

    Exit status 1 is not an error: ghfr returns it if some images had no usable face.
    """
    with tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=stderr)
        _, wait_status, resource_usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
        stderr.seek(0)
        error_output = stderr.read()
    if "Traceback" in error_output or os.waitstatus_to_exitcode(wait_status) not in (0, 1):
        raise RuntimeError(f"Python with the arguments {arguments} failed:\n{error_output}")
    return ProcessUsage(seconds, resource_usage.ru_maxrss * 1024)


def run_cli(*arguments):
    """Run the `ghfr` command with `arguments` in a new process, and return its `ProcessUsage`."""
    return run_python("-m", "ghfr", *arguments)


def time_call(function):
    """Return the seconds that one call of `function` takes."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def time_median(function, inputs, *, warm_up=True):
    """Return the median seconds of `function` on each of `inputs`, after an untimed pass over them if `warm_up`."""
    if warm_up:
        for argument in inputs:
            function(argument)
    return statistics.median(time_call(partial(function, argument)) for argument in inputs)
