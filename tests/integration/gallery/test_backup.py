"""Backups, commit durability, and a gallery's behavior under resource limits and lock contention."""

import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace

import pytest

import ghfr
from ghfr.gallery.enrollment import executor
from ghfr.gallery.storage import segment_file
from ghfr.gallery.storage.paths import CATALOG_FILE_NAME
from support.cli_runner import run_cli
from support.environment import get_repetition_count
from support.files import flip_bit
from support.small_gallery import gallery as gallery
from support.small_gallery import model as model
from support.synthetic_data import get_ranking, get_subject_id, make_picture


def test_backup_during_removal_is_consistent_snapshot(gallery, tmp_path):
    probe = make_picture(103, "sketch")
    original_ranking = get_ranking(gallery.search(probe))
    pending_removals = [get_subject_id(103)]

    def remove_during_copy(progress_label, _completed_count, _total_count):
        if progress_label == "Copying" and pending_removals:
            ghfr.Gallery(gallery.path).remove(pending_removals.pop())

    with ghfr.progress(remove_during_copy):
        gallery.backup(tmp_path / "backup")
    backup = ghfr.Gallery(tmp_path / "backup")
    assert pending_removals == []
    assert backup.check() == []
    assert get_ranking(backup.search(probe)) == original_ranking
    assert [entry["action"] for entry in gallery.log()][-2:] == ["remove", "backup"]


def test_backup_rejects_unsuitable_destination_and_corrupt_source(gallery, tmp_path):
    assert run_cli("backup", gallery.path, tmp_path / "backup").returncode == 0
    assert run_cli("backup", gallery.path, tmp_path / "backup").returncode == 2
    with pytest.raises(ghfr.GhfrError, match="inside the gallery") as error_info:
        gallery.backup(gallery.path / "copy")
    assert error_info.value.code == "bad_output"
    flip_bit(next(gallery.path.rglob("*.npy")), 5000)
    with pytest.raises(ghfr.GhfrError, match="No backup"):
        gallery.backup(tmp_path / "second")
    assert not any((tmp_path / "second").iterdir())


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace, to observe SQLite's system calls")
def test_commit_is_synced_before_old_segment_is_deleted(gallery, tmp_path):
    (old_segment,) = gallery.path.rglob("*.npy")
    script = "import sys, ghfr; ghfr.Gallery(sys.argv[1]).move(1, 'other')"
    trace_options = ["-fy", "--seccomp-bpf", "-o", tmp_path / "trace", "-e", "trace=/^(f(data)?sync|unlink|rename)"]
    subprocess.run(["strace", *trace_options, sys.executable, "-c", script, gallery.path], check=True)
    (new_segment,) = gallery.path.rglob("*.npy")
    # Each successful call, as (operation, file name).
    calls = re.findall(r"(sync|unlink|rename)\w*\(.*/([^/>\"]+)[>\"].* = 0$", (tmp_path / "trace").read_text(), re.M)
    journal_name = f"{CATALOG_FILE_NAME}-journal"
    rename_index = calls.index(("rename", new_segment.name))
    commit_index = calls.index(("unlink", journal_name), rename_index)
    deletion_index = calls.index(("unlink", old_segment.name))

    preceding_operation, preceding_file_name = calls[rename_index - 1]
    assert preceding_operation == "sync"
    assert preceding_file_name.endswith(".part")
    assert calls[rename_index + 1] == ("sync", "data")
    assert ("sync", journal_name) in calls[rename_index:commit_index]
    assert calls[commit_index - 1] == ("sync", CATALOG_FILE_NAME)
    # One sync is SQLite's, from synchronous = EXTRA, and the other precedes the deletion of orphan files.
    assert calls[commit_index + 1 : deletion_index] == [("sync", gallery.path.name)] * 2


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs resource limits")
def test_segment_count_may_exceed_open_file_limit(tmp_path, model, monkeypatch):
    monkeypatch.setattr(executor, "COMMIT_BATCH_SIZE", 1)
    monkeypatch.setattr(segment_file, "MAX_SEGMENT_BYTES", 0)
    gallery = ghfr.Gallery(tmp_path / "gallery", model)
    photo_count = get_repetition_count(54, 80)
    gallery.enroll(replace(make_picture(100 + i), subject=str(i)) for i in range(photo_count))
    script = f"""import resource, ghfr
resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))
gallery = ghfr.Gallery({str(gallery.path)!r})
result = gallery.search(gallery.face(1).crop, aligned=True, top=80)
gallery.remove("7")
gallery.backup({str(tmp_path / "backup")!r})
print(len(gallery.explain(result)), gallery.check())"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stdout == f"{photo_count} []\n", process.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_sigint_interrupts_wait_for_write_lock(gallery, request):
    """An uninterruptible wait would end only after the timer had rolled back the other writer."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    with closing(sqlite3.connect(gallery.path / CATALOG_FILE_NAME, check_same_thread=False)) as other_writer:
        other_writer.execute("BEGIN IMMEDIATE")
        rollback_timer = threading.Timer(20, other_writer.rollback)
        rollback_timer.start()
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            gallery.remove(get_subject_id(100))
        rollback_timer.cancel()
        assert other_writer.in_transaction
