"""Several system accounts share one gallery. Child processes switch to numeric IDs, so no account is created."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

import ghfr
from ghfr.gallery.storage import sqlite_connection
from ghfr.gallery.storage.paths import AUDIT_LOG_FILE_NAME, CASE_DATABASE_FILE_NAME, CATALOG_FILE_NAME, get_journal_path
from support.child_process import kill_before_call, run_in_child
from support.environment import get_repetition_count
from support.files import read_directory_bytes
from support.small_gallery import copy_small_gallery, fit_small_model, memoize_descriptors
from support.synthetic_data import get_subject_id, make_picture

pytestmark = pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="needs root, to change uid")

GROUP_ID, FIRST_UID, SECOND_UID = 60000, 60001, 60002


def change_all_databases(gallery_directory, subject_seed):
    """Write to the case database, the catalog and the audit log, and assert that the gallery is then intact."""
    gallery = ghfr.Gallery(gallery_directory)
    ghfr.Cases(gallery).open(f"case-{subject_seed}", start=True)
    gallery.remove(get_subject_id(subject_seed))
    assert gallery.check() == []


def run_as_account(uid, function, *arguments):
    """Call `function` in a child process with `uid`, membership of GROUP_ID and a private umask."""

    def switch_account_and_call():
        os.setgroups([GROUP_ID])
        os.setgid(uid)
        os.setuid(uid)
        os.umask(0o077)
        function(*arguments)

    return run_in_child(switch_account_and_call)


def share_directory(directory):
    """Give GROUP_ID recursive read and write access to `directory`, and return it."""
    subprocess.run(["chgrp", "-R", str(GROUP_ID), directory], check=True)
    subprocess.run(["chmod", "-R", "g+rwX", directory], check=True)
    return directory


@pytest.fixture
def gallery_directory(tmp_path_factory, tmp_path, monkeypatch):
    """A private gallery outside `tmp_path`, which other accounts cannot traverse."""
    monkeypatch.setenv("GHFR_THREADS", "1")
    # Load the lazy imports and the kernels now, since the other accounts may be unable to read their files.
    change_all_databases(copy_small_gallery(tmp_path_factory, tmp_path / "warm-up").path, 100)
    with tempfile.TemporaryDirectory() as parent_directory:
        Path(parent_directory).chmod(0o755)
        yield copy_small_gallery(tmp_path_factory, Path(parent_directory, "gallery")).path


def leave_hot_journal(path):
    """Kill this process during a write transaction on the database at `path`."""
    with sqlite_connection.open_transaction(path, write=True, create=True) as database:
        database.execute("PRAGMA cache_size = 1")  # so that the change spills into the database file
        database.execute("CREATE TABLE uncommitted AS SELECT randomblob(1000000)")
        os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("database_name", [CATALOG_FILE_NAME, AUDIT_LOG_FILE_NAME, CASE_DATABASE_FILE_NAME])
def test_other_account_rolls_back_hot_journal(gallery_directory, database_name):
    path = share_directory(gallery_directory) / database_name
    assert run_as_account(FIRST_UID, leave_hot_journal, path) == -signal.SIGKILL
    assert get_journal_path(path).read_bytes()[0]  # the magic number, which only a hot journal has
    assert run_as_account(SECOND_UID, change_all_databases, gallery_directory, 101) == 0
    assert b"CREATE TABLE uncommitted" not in path.read_bytes()
    assert get_subject_id(101).encode() not in read_directory_bytes(gallery_directory)
    assert not list(gallery_directory.glob("*-journal"))


@pytest.mark.slow
def test_other_account_continues_after_any_kill(gallery_directory, monkeypatch):
    memoize_descriptors(monkeypatch)

    def change_until_killed(directory, call_index):
        kill_before_call({"chown", "chmod", "link", "fsync", "unlink"}, call_index)
        change_all_databases(directory, 101)

    # The first calls create the case database and its journal, so none of them is skipped.
    for call_index in *range(12), *range(12, 1000, get_repetition_count(9, 1)):
        directory = share_directory(shutil.copytree(gallery_directory, gallery_directory.with_name(str(call_index))))
        status = run_as_account(FIRST_UID, change_until_killed, directory, call_index)
        assert run_as_account(SECOND_UID, change_all_databases, directory, 102) == 0, call_index
        if status != -signal.SIGKILL:
            break
    assert status == 0
    assert call_index > 12


def test_recreated_data_directory_is_shared(gallery_directory):
    def rebuild_gallery(directory):
        ghfr.Gallery(directory).rebuild(fit_small_model())

    rebuild_gallery(gallery_directory)
    shutil.rmtree(share_directory(gallery_directory) / "data")
    assert run_as_account(FIRST_UID, rebuild_gallery, gallery_directory) == 0
    assert run_as_account(SECOND_UID, change_all_databases, gallery_directory, 101) == 0


def test_files_created_by_root_belong_to_gallery_owner(gallery_directory):
    subprocess.run(["chown", "-R", f"{FIRST_UID}:{FIRST_UID}", gallery_directory], check=True)
    change_all_databases(gallery_directory, 101)
    ghfr.Gallery(gallery_directory).remove(get_subject_id(1))  # replaces the model
    ghfr.Gallery(gallery_directory).search(make_picture(103, "sketch"))  # writes the descriptor cache
    assert {path.stat().st_uid for path in gallery_directory.rglob("*")} == {FIRST_UID}
    assert run_as_account(FIRST_UID, change_all_databases, gallery_directory, 102) == 0


@pytest.mark.parametrize(
    "pattern", [".", "data", "data/*.npy", "data/*.ghfr", CATALOG_FILE_NAME, f"{CATALOG_FILE_NAME}-journal"]
)
def test_denied_permission_is_reported_as_unavailable(gallery_directory, pattern):
    ghfr.Gallery(share_directory(gallery_directory)).search(make_picture(103, "sketch"))
    if pattern.endswith("-journal"):
        assert run_in_child(leave_hot_journal, gallery_directory / CATALOG_FILE_NAME) == -signal.SIGKILL
    denied_path = gallery_directory if pattern == "." else next(gallery_directory.glob(pattern))
    denied_path.chmod(0o700)

    def assert_search_is_denied():
        with pytest.raises(ghfr.GhfrError, match=r"[Pp]ermission (is )?denied") as error_info:
            ghfr.Gallery(gallery_directory).search(make_picture(103, "sketch"))
        assert error_info.value.code == "unavailable"

    assert run_as_account(FIRST_UID, assert_search_is_denied) == 0
