"""The wheel's contents and the installed command."""

import subprocess
import sys
import zipfile
from importlib.metadata import version

from support.cli_runner import run_cli, run_cli_subprocess
from support.files import REPOSITORY_ROOT


def test_wheel_contains_every_package_file(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(command, cwd=REPOSITORY_ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel_paths = {name for name in wheel.namelist() if name.startswith("ghfr/")}
    source_directory = REPOSITORY_ROOT / "src"
    source_paths = {
        path.relative_to(source_directory).as_posix()
        for path in (source_directory / "ghfr").rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert wheel_paths == source_paths
    assert "ghfr/py.typed" in wheel_paths


def test_version_flag_prints_package_version():
    assert run_cli("--version").stdout == f"ghfr {version('ghfr')}\n"


def test_shell_completion_suggests_command():
    process = run_cli_subprocess(_GHFR_COMPLETE="complete_bash", COMP_WORDS="ghfr enr", COMP_CWORD="1")
    assert process.stdout.split() == ["enroll"]
