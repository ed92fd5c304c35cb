"""The kernel cache: a stale, corrupt or unwritable entry causes a recompilation, and never an error."""

import errno
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def call_kernel(tmp_path):
    """Define a kernel as a new process would, call it, and return its result and whether the cache was hit."""

    def define_and_call(factor=2):
        source = f"from ghfr.runtime.jit import kernel\n@kernel\ndef multiply(x):\n    return {factor} * x\n"
        (tmp_path / "module.py").write_text(source)
        multiply = runpy.run_path(tmp_path / "module.py", run_name=__name__)["multiply"]
        define_and_call.cache_directory = Path(multiply.stats.cache_path)
        return multiply(21), bool(multiply.stats.cache_hits)

    return define_and_call


@pytest.mark.parametrize(
    "corrupt_content",
    [lambda content: b"", lambda content: content[:-100], lambda content: content[:500] + bytes(200) + content[700:]],
    ids=["empty", "truncated", "overwritten"],
)
def test_corrupt_cache_file_is_replaced(call_kernel, corrupt_content):
    assert call_kernel() == (42, False)
    (path,) = call_kernel.cache_directory.glob("*.nbc")
    path.write_bytes(corrupt_content(path.read_bytes()))
    assert [call_kernel(), call_kernel()] == [(42, False), (42, True)]


def test_full_disk_leaves_no_partial_file_and_no_stale_kernel(call_kernel, monkeypatch):
    def fail_write(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    call_kernel(factor=2)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fail_write)
        assert call_kernel(factor=3) == (63, False)
    assert [path.suffix for path in call_kernel.cache_directory.iterdir()] == [".nbc"]
    assert call_kernel(factor=3) == (63, False)


def test_kernel_runs_without_writable_cache_directory(tmp_path):
    """Each cache directory's path is occupied by a regular file, which prevents writing even as root."""
    blocking_file = tmp_path / "__pycache__"
    blocking_file.touch()
    script = "from ghfr.runtime.jit import kernel\n@kernel\ndef multiply(x):\n    return 2 * x\nprint(multiply(21))"
    (tmp_path / "script.py").write_text(script)
    environment = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocking_file))
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], env=environment).strip() == b"42"


def test_kernel_is_recompiled_when_imported_constant_or_function_changes(tmp_path):
    (tmp_path / "main.py").write_text(
        "from ghfr.runtime.jit import kernel\nfrom helpers import SIZE, multiply\n"
        "@kernel\ndef compute():\n    return multiply(SIZE)\n"
        "print(compute(), sum(compute.stats.cache_hits.values()))"
    )

    def run_script(size, factor):
        """Return the kernel's result and its number of cache hits."""
        (tmp_path / "sizes.py").write_text(f"SIZE = {size}")
        (tmp_path / "helpers.py").write_text(
            "from ghfr.runtime.jit import inline_kernel\nfrom sizes import SIZE\n"
            f"@inline_kernel\ndef multiply(x):\n    return {factor} * x\n"
        )
        return subprocess.check_output([sys.executable, "-B", "main.py"], cwd=tmp_path, text=True).split()

    assert run_script(size=1, factor=2) == ["2", "0"]
    assert run_script(size=1, factor=2) == ["2", "1"]
    assert run_script(size=5, factor=2) == ["10", "0"]
    assert run_script(size=5, factor=3) == ["15", "0"]
