"""Invocation of the `ghfr` command, in the test process or in a subprocess."""

import contextvars
import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import pytest

from ghfr.cli.main import main


def run_cli(*arguments, **environment):
    """Call the CLI's entry point in this process, and return its exit status and output as a CompletedProcess."""
    command = ["ghfr", *map(str, arguments)]
    with (
        mock.patch.dict(os.environ, environment),
        mock.patch.object(sys, "argv", command),
        redirect_stdout(io.StringIO()) as stdout,
        redirect_stderr(io.StringIO()) as stderr,
        pytest.raises(SystemExit) as exit_info,
    ):
        contextvars.Context().run(main)
    return subprocess.CompletedProcess(command, exit_info.value.code, stdout.getvalue(), stderr.getvalue())


def run_cli_subprocess(*arguments, **environment):
    """Run the CLI in a new process. That takes over 1 s, so use `run_cli` unless the process is under test."""
    command = [sys.executable, "-m", "ghfr", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)
    assert "Traceback" not in process.stderr, process.stderr
    return process
