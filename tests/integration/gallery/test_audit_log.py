"""The audit log: its contents, filters, atomicity with changes, and tamper detection."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest

import ghfr
from ghfr.gallery.storage import audit_context, audit_entries, audit_log, digests, recovery, sqlite_connection
from support.cli_runner import run_cli
from support.small_gallery import gallery as gallery
from support.small_gallery import model as model
from support.synthetic_data import get_subject_id, make_picture

PROBE = make_picture(103, "sketch")

APPEND_ENTRIES_SCRIPT = """
import sys
from pathlib import Path
from ghfr.gallery.storage import audit_entries, audit_log

gallery_directory, action = sys.argv[1:]
for index in range(60):
    assert audit_log.try_append_entry(Path(gallery_directory), audit_entries.create_entry(action, index=index))
"""


def list_actions(gallery, **filters):
    return [entry["action"] for entry in gallery.log(**filters)]


def tamper_with_log(gallery, statement):
    with closing(sqlite3.connect(gallery.path / "log.sqlite")) as connection, connection:
        assert connection.execute(statement).rowcount


def test_operations_are_logged_with_affected_subjects(gallery, model):
    probe = gallery.search(PROBE).probe
    with ghfr.logged_as("script"):
        list(gallery.search_many([PROBE], ignore="hair"))
    landmarks = make_picture(100).landmarks
    gallery.correct(1, landmarks + 1)
    gallery.remove(get_subject_id(101))
    gallery.rebuild(model)

    expected_actions = ["enroll started", "added", "enroll", "search", "search", "correct", "remove", "rebuild"]
    assert list_actions(gallery) == expected_actions
    _, addition, enrollment, api_search, script_search, correction, removal, _ = gallery.log()
    assert addition["subjects"][3] == get_subject_id(103)
    assert addition["sha256"][3] == gallery.photos(get_subject_id(103))[0].sha256
    assert enrollment["added"] == 12
    assert (api_search["sha256"], api_search["interface"]) == ([probe.sha256], "api")
    assert (script_search["interface"], script_search["ignored"]) == ("script", ["hair"])
    assert script_search["model"] == model.fingerprint
    np.testing.assert_allclose(correction["landmarks"], [landmarks, landmarks + 1])
    assert removal["subjects"] == addition["subjects"][1:2] == addition["sha256"][1:2] == ["[erased]"]


@pytest.fixture
def spoofed_account(monkeypatch):
    for variable in "LOGNAME", "USER", "LNAME", "USERNAME":
        monkeypatch.setenv(variable, "spoofed")


@pytest.mark.usefixtures("spoofed_account")
@pytest.mark.skipif(os.name != "posix", reason="needs id")
def test_log_ignores_account_name_in_environment(gallery):
    expected = subprocess.run(["id", "-run"], capture_output=True, text=True).stdout.strip()
    gallery.edit(1, {"sex": "f"})
    assert next(gallery.log(action="edit"))["user"] == audit_context.get_current_user() == expected


@pytest.mark.usefixtures("spoofed_account")
@pytest.mark.skipif(os.name != "posix", reason="needs uids")
def test_account_without_passwd_entry_is_logged_by_uid(monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 1_234_567)
    assert audit_entries.create_entry("edit")["user"] == "1234567"


@pytest.mark.usefixtures("spoofed_account")
def test_windows_account_comes_from_getlogin(monkeypatch):
    monkeypatch.setattr(audit_context, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(os, "getlogin", lambda: "examiner-01")
    assert audit_entries.create_entry("edit")["user"] == "examiner-01"


def test_failed_enrollments_and_searches_are_logged(gallery):
    unreadable_sample = ghfr.Picture(b"words", "a", landmarks=[(1, 1), (20, 1)], label="bad.png")
    gallery.enroll(unreadable_sample)
    list(gallery.search_many(unreadable_sample))
    for probe, where in (unreadable_sample, ()), (PROBE, "age=3"):
        with pytest.raises(ghfr.GhfrError):
            gallery.search(probe, where=where)
    (entry,) = gallery.log(action="not added")
    assert (entry["images"], entry["codes"]) == (["bad.png"], ["unreadable"])
    assert [entry["code"] for entry in gallery.log(action="search")] == ["unreadable", "unreadable", "bad_filter"]


def test_log_filters_by_subject_action_user_and_date(gallery):
    gallery.edit(get_subject_id(100), {"sex": "f"})
    gallery.rename(get_subject_id(100), "renamed")
    gallery.remove(get_subject_id(101))
    today, user = datetime.now(UTC).date(), next(gallery.log())["user"]
    assert list_actions(gallery, subject="renamed") == ["added", "edit", "rename"]
    assert list_actions(gallery, subject=get_subject_id(101)) == ["added", "remove"]
    enroll_actions = list_actions(gallery, action="Enroll", user=user, since=today - timedelta(1), until=str(today))
    assert enroll_actions == ["enroll started", "enroll"]
    assert list_actions(gallery, user="nobody") == []
    assert list_actions(gallery, since="2999-01-01") == []
    assert list_actions(gallery, until="2001-01-01") == []
    output = run_cli("log", gallery.path, "--subject", "renamed", "--action", "edit", "--json").stdout
    assert json.loads(output)["new"] == {"sex": "f"}
    assert run_cli("log", gallery.path, "--since", "03/04/2026").returncode == 2


def test_removal_that_fails_to_commit_is_not_logged(gallery, monkeypatch):
    monkeypatch.setattr(sqlite_connection, "LOCK_TIMEOUT_SECONDS", 0.05)
    with closing(sqlite3.connect(gallery.path / "catalogue.sqlite")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM photos").fetchall()  # takes the shared lock that blocks a commit
        with pytest.raises(ghfr.GhfrError, match="locked"):
            gallery.remove(get_subject_id(101))
    assert list_actions(gallery)[-1] == "enroll"


@pytest.mark.parametrize(
    ("owner", "function_name"),
    [(recovery.PostCommitTasks, "run"), (audit_log, "_read_head"), (recovery, "sanitize_pages")],
)
def test_change_interrupted_after_commit_is_logged_once(gallery, monkeypatch, owner, function_name):
    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(owner, function_name, raise_interrupt)
        with pytest.raises(KeyboardInterrupt):
            gallery.remove(get_subject_id(101))
    assert list_actions(gallery)[3:] == ["remove"]
    assert gallery.photos(get_subject_id(101)) == []
    assert gallery.check() == []


def test_search_is_logged_while_catalog_is_write_locked(gallery):
    with closing(sqlite3.connect(gallery.path / "catalogue.sqlite")) as writer:
        writer.execute("BEGIN IMMEDIATE")
        gallery.search(PROBE)
    assert list_actions(gallery)[-1] == "search"


@pytest.mark.slow
def test_concurrent_processes_append_to_one_valid_chain(tmp_path):
    actions = ["a", "b", "c"]
    writers = [subprocess.Popen([sys.executable, "-c", APPEND_ENTRIES_SCRIPT, tmp_path, action]) for action in actions]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    entries = audit_log.iter_entries(tmp_path, audit_log.AuditLogFilter())
    expected = [(action, index) for action in actions for index in range(60)]
    assert sorted((entry["action"], entry["index"]) for entry in entries) == expected
    assert audit_log.find_integrity_errors(tmp_path, audit_log.LogHead()) == []


def test_unwritable_log_adds_search_notice_and_blocks_changes(gallery):
    (gallery.path / "log.sqlite").unlink()
    (gallery.path / "log.sqlite").mkdir()  # unlike permissions, this also blocks root
    result = gallery.search(PROBE)
    assert result.candidates[0].subject == get_subject_id(103)
    assert audit_log.NOT_LOGGING_NOTICE in result.notices
    with pytest.raises(ghfr.GhfrError, match="audit log cannot be written"):
        gallery.remove(get_subject_id(100))
    with pytest.raises(ghfr.GhfrError, match="audit log cannot be written"):
        gallery.enroll(make_picture(1))
    assert (gallery.is_logging, gallery.info()["people"]) == (False, 12)


@pytest.mark.parametrize(
    ("statement", "error_pattern"),
    [
        ("UPDATE entries SET entry = replace(entry, 'synthetic-100', 'other') WHERE number = 2", "entry 2 was edited"),
        ("UPDATE entries SET user = 'other' WHERE number = 4", "entry 4 was edited"),
        ("DELETE FROM entries WHERE number = 1", "entry 1 is missing"),
        ("DELETE FROM entries WHERE number IN (2, 3)", "entries 2 to 3 are missing"),
        ("DELETE FROM entries WHERE number = 4", "entry 4 is missing"),
        pytest.param(None, "not the log|missing", id="log file deleted"),
    ],
)
def test_check_reports_edited_or_missing_entry_until_accepted(gallery, statement, error_pattern):
    gallery.search(PROBE)
    if statement:
        tamper_with_log(gallery, statement)
    else:
        (gallery.path / "log.sqlite").unlink()
    for value in "1234":  # later entries must not hide the error
        (error,) = gallery.check()
        assert re.search(error_pattern, error)
        gallery.edit(1, {"count": value})
    assert "other" not in json.dumps(list(gallery.log()))
    assert run_cli("check", gallery.path, "--accept-log").returncode == 0
    assert next(gallery.log(action="accept log"))["faults"]


def test_check_reports_value_erased_without_logged_erasure(gallery):
    gallery.enroll(replace(make_picture(1), subject="hidden"))
    with closing(sqlite3.connect(gallery.path / "log.sqlite")) as connection, connection:
        (entry_json,) = connection.execute("SELECT entry FROM entries WHERE number = 5").fetchone()
        erased_entry = audit_entries.erase_values(json.loads(entry_json), [digests.hash_subject("hidden")])
        connection.execute("UPDATE entries SET entry = ? WHERE number = 5", [json.dumps(erased_entry)])
    assert "entry 5 was blanked" in gallery.check()[0]
