"""An out-of-memory condition ends a command with an error message and exit status 2."""

import errno
import subprocess
import sys

import cv2
import numpy as np
import pytest

import ghfr
from ghfr.runtime.memory import is_out_of_memory


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit")
@pytest.mark.parametrize("ulimit_arguments", ["-v 1200000", "-v 400000", "-d 500000"])
def test_low_ulimit_fails_before_libraries_load(tmp_path, ulimit_arguments):
    option, limit_kib = ulimit_arguments.split()
    command = ["sh", "-c", f'ulimit {ulimit_arguments}; exec "$0" -m ghfr search gallery probe.png', sys.executable]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=120)
    assert (process.returncode, process.stdout) == (2, "")
    assert process.stderr.startswith(f"Error: Not enough memory: `ulimit {option}` is {limit_kib} KiB")


def test_memory_error_exits_despite_blocked_thread():
    script = """
import threading, ghfr, ghfr.cli.main
threading.Thread(target=threading.Event().wait).start()
ghfr.download = lambda directory: bytes(2**62)
ghfr.cli.main.main()
"""
    command = [sys.executable, "-c", script, "download", "directory"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert process.returncode == 2
    assert process.stderr.startswith("Error: Not enough memory.")


def test_is_out_of_memory_recognizes_failures_from_each_library():
    with pytest.raises(cv2.error) as opencv_failure:
        cv2.resize(np.zeros((2, 2), np.uint8), (2**30, 2**30))
    chained_error = ghfr.GhfrError("The index cannot be read.")
    chained_error.__cause__ = OSError(errno.ENOMEM, "Cannot allocate memory")
    with pytest.raises(MemoryError) as numpy_failure:
        np.empty(2**62, np.uint8)
    assert all(map(is_out_of_memory, [opencv_failure.value, numpy_failure.value, chained_error]))
    assert not any(map(is_out_of_memory, [ghfr.GhfrError("No subject 'bad_alloc'."), RuntimeError("other")]))
