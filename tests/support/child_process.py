"""Forked child processes that are killed at a chosen call. Unlike a new interpreter, a fork has no start-up cost."""

import itertools
import os
import signal
import sys
import traceback
import warnings

import pytest

EXCEPTION_STATUS = 1
requires_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def run_in_child(function, *arguments):
    """Call `function` in a forked process. Return 0, EXCEPTION_STATUS, or the negated number of the fatal signal."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the parent has idle threads
        child_pid = os.fork()
    if child_pid:
        _, wait_status = os.waitpid(child_pid, 0)
        return os.waitstatus_to_exitcode(wait_status)
    try:
        function(*arguments)
    except BaseException:
        os.write(2, traceback.format_exc().encode())
        os._exit(EXCEPTION_STATUS)
    else:
        os._exit(0)
    finally:
        os._exit(EXCEPTION_STATUS)  # reached only if the traceback cannot be written


def kill_before_call(function_names, call_index):
    """SIGKILL this process before its call number `call_index`, from 0, of any C function in `function_names`."""
    call_indices = itertools.count()

    def count_call(_frame, event, function):
        if event == "c_call" and function.__name__ in function_names and next(call_indices) == call_index:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(count_call)
