"""Storage errors name their actual cause, and storage works with other platforms' paths and system calls."""

import errno
import mmap
import os
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest

import ghfr
from ghfr.gallery.gallery import get_gallery_store
from ghfr.gallery.maintenance import backup
from ghfr.gallery.storage import sqlite_connection
from ghfr.gallery.storage.format1.jsonl_log import FORMAT_1_LOG_FILE_NAME
from ghfr.gallery.storage.paths import AUDIT_LOG_FILE_NAME, CASE_DATABASE_FILE_NAME, CATALOG_FILE_NAME
from ghfr.runtime import atomic_write
from ghfr.runtime.filesystem import check_output_path
from support.child_process import requires_fork, run_in_child
from support.files import flip_bit, read_directory_bytes
from support.small_gallery import fit_small_model
from support.small_gallery import gallery as gallery
from support.synthetic_data import get_subject_id, make_picture


def create_failing_function(error_number):
    """Return a function that raises `OSError` with `error_number`, whatever its arguments."""

    def raise_error(*_, **__):
        raise OSError(error_number, os.strerror(error_number))

    return raise_error


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names of arbitrary bytes")
@pytest.mark.parametrize("name", ["a?mode=ro&b #c %41%00 é", os.fsdecode(b"latin-\xe9")])
def test_gallery_path_may_contain_any_bytes(tmp_path, name):
    gallery = ghfr.Gallery(tmp_path / name / "gallery", fit_small_model())
    gallery.enroll(make_picture(100))
    gallery.backup(tmp_path / name / name)
    assert ghfr.Gallery(tmp_path / name / name).check() == []
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.skipif(os.name != "posix", reason="uses a Windows path as a POSIX file name")
@pytest.mark.parametrize("windows_path", [r"\\server\share\a #1.db", r"C:\a%20b.db", r"\\?\UNC\server\share\a.db"])
def test_sqlite_decodes_uri_to_native_windows_path(tmp_path, monkeypatch, windows_path):
    monkeypatch.chdir(tmp_path)
    Path(windows_path).touch()
    with closing(sqlite_connection._open_connection(PureWindowsPath(windows_path))) as connection:
        connection.execute("CREATE TABLE example (value)")
    assert Path(windows_path).stat().st_size


@requires_fork
@pytest.mark.parametrize("file_name", [CATALOG_FILE_NAME, "model"])
def test_backup_over_file_size_limit_names_destination(tmp_path, file_name):
    resource = pytest.importorskip("resource")
    gallery, destination = ghfr.Gallery(tmp_path / "gallery", fit_small_model()), tmp_path / "destination"
    size_limit = next(gallery.path.rglob(f"{file_name}*")).stat().st_size - 1

    def assert_backup_fails():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
        with pytest.raises(ghfr.GhfrError, match=r"file size limit|File too large") as error_info:
            gallery.backup(destination)
        message = str(error_info.value)
        assert str(destination) in message
        assert str(gallery.path) not in message
        assert error_info.value.code == "unavailable"

    assert run_in_child(assert_backup_fails) == 0
    assert not any(destination.iterdir())


def test_backup_to_full_database_names_destination(gallery, tmp_path, monkeypatch):
    open_connection = sqlite_connection._open_connection

    def connect_with_page_limit(path):
        connection = open_connection(path)
        if path.is_relative_to(tmp_path / "destination"):
            connection.execute("PRAGMA max_page_count = 2")  # gives SQLITE_FULL, as ENOSPC does
        return connection

    monkeypatch.setattr(sqlite_connection, "_open_connection", connect_with_page_limit)
    with pytest.raises(ghfr.GhfrError, match=r"Cannot write the copy .*destination.*no space is left"):
        gallery.backup(tmp_path / "destination")


def test_corrupt_copy_of_valid_gallery_names_destination(gallery, tmp_path, monkeypatch):
    copy_gallery = backup._copy_gallery

    def copy_with_corruption(store, directory):
        copy_gallery(store, directory)
        flip_bit(next(directory.rglob("*.npy")), 5000)

    monkeypatch.setattr(backup, "_copy_gallery", copy_with_corruption)
    with pytest.raises(ghfr.GhfrError, match="gallery itself is intact") as error_info:
        gallery.backup(tmp_path / "destination")
    assert str(gallery.path) not in str(error_info.value)


@pytest.fixture
def indexed_database(tmp_path):
    """The path of a database with one indexed row."""
    path = tmp_path / "indexed.sqlite"
    with sqlite_connection.open_transaction(path, write=True, create=True) as database:
        database.execute("CREATE TABLE example (column_name)")
        database.execute("CREATE INDEX example_index ON example (column_name)")
        database.execute("INSERT INTO example VALUES ('stored value')")
    return path


@pytest.mark.parametrize(
    ("original", "replacement", "code_name"),
    [
        (b"stored value", b"stored other", "SQLITE_CORRUPT_INDEX"),
        (b"stored value", b"stored valu\xff", None),
        (b"TABLE example", b"TABL\xff example", None),
        (b"SQLite format", b"Sqlite format", "SQLITE_NOTADB"),
    ],
)
def test_corruption_is_reported_as_damaged(indexed_database, original, replacement, code_name):
    indexed_database.write_bytes(indexed_database.read_bytes().replace(original, replacement, 1))

    def read_and_delete_row():
        with sqlite_connection.open_transaction(indexed_database, write=True) as database:
            database.fetch_column("SELECT * FROM example NOT INDEXED")
            database.execute("DELETE FROM example WHERE rowid = 1")

    with pytest.raises(ghfr.GhfrError) as error_info:
        read_and_delete_row()
    assert error_info.value.code == "damaged"
    assert getattr(error_info.value.__cause__, "sqlite_errorname", None) == code_name


def test_nested_transaction_names_failing_database(gallery, indexed_database):
    indexed_database.write_bytes(indexed_database.read_bytes().replace(b"stored value", b"stored other", 1))
    with (
        pytest.raises(ghfr.GhfrError, match=r"indexed\.sqlite is damaged"),
        sqlite_connection.open_transaction(indexed_database, write=True) as outer_database,
        get_gallery_store(gallery).read_transaction(),
    ):
        outer_database.execute("DELETE FROM example WHERE rowid = 1")


@requires_fork
def test_open_file_limit_is_named_in_error(gallery):
    resource = pytest.importorskip("resource")

    def assert_listing_fails():
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
        with pytest.raises(ghfr.GhfrError, match="Too many open files"):
            gallery.photos()

    assert run_in_child(assert_listing_fails) == 0


def test_locked_log_is_not_reported_as_tampering(gallery, monkeypatch):
    monkeypatch.setattr(sqlite_connection, "LOCK_TIMEOUT_SECONDS", 0)
    with closing(sqlite3.connect(gallery.path / AUDIT_LOG_FILE_NAME)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        with pytest.raises(ghfr.GhfrError, match="did not release its lock"):
            gallery.check()


def test_failed_mapping_raises_memory_error(gallery, tmp_path, monkeypatch):
    monkeypatch.setattr(mmap, "mmap", create_failing_function(errno.ENOMEM))
    for operation in (
        gallery.check,
        lambda: gallery.backup(tmp_path / "backup"),
        lambda: gallery.remove(get_subject_id(100)),
    ):
        with pytest.raises(MemoryError):
            operation()


def test_full_device_error_names_destination(tmp_path, monkeypatch):
    monkeypatch.setattr(atomic_write, "sync_descriptor", create_failing_function(errno.ENOSPC))
    with (
        pytest.raises(OSError, match=r"No space left.*report\.html"),
        atomic_write.write_atomically(tmp_path / "report.html"),
    ):
        pass
    monkeypatch.setattr(Path, "touch", create_failing_function(errno.ENOSPC))
    with pytest.raises(ghfr.GhfrError, match="No space left"):
        check_output_path(tmp_path / "report.html")


@pytest.mark.parametrize(
    ("suffix", "error_number"),
    [(".npy", errno.EACCES), (".npy", errno.EBUSY), (".ghfr", errno.EIO), (".jsonl", errno.EPERM)],
)
def test_failed_deletion_after_erasure_is_reported_and_retried(gallery, monkeypatch, suffix, error_number):
    (gallery.path / FORMAT_1_LOG_FILE_NAME).write_text(
        f'{{"action": "added", "subjects": ["{get_subject_id(100)}"]}}\n'
    )
    unlink, raise_error = Path.unlink, create_failing_function(error_number)

    def unlink_or_fail(path, **options):
        return raise_error() if path.suffix == suffix else unlink(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", unlink_or_fail)
        with ghfr.noticing() as notices:
            gallery.remove(get_subject_id(100), get_subject_id(1))
        (notice,) = [notice for notice in notices if notice.code == "unfinished"]
        assert os.strerror(error_number) in notice
        assert notice in ghfr.Gallery(gallery.path).check()
    list(ghfr.Gallery(gallery.path).log())  # reading the log also runs recovery
    assert sorted(path.suffix for path in gallery.path.rglob("*.*")) == [".ghfr", ".npy", ".sqlite", ".sqlite"]
    assert get_subject_id(100).encode() not in read_directory_bytes(gallery.path)
    assert notice not in gallery.check()


def test_every_connection_requests_full_sync(gallery):
    ghfr.Cases(gallery).start("case")
    for file_name in CATALOG_FILE_NAME, AUDIT_LOG_FILE_NAME, CASE_DATABASE_FILE_NAME:
        with sqlite_connection.open_transaction(gallery.path / file_name, write=True) as database:
            assert database.fetch_value("PRAGMA fullfsync") == 1
            assert database.fetch_value("PRAGMA synchronous") == 3  # EXTRA
        with sqlite_connection.open_transaction(gallery.path / file_name, write=False) as database:
            assert database.fetch_value("PRAGMA fullfsync") == 1


@pytest.mark.skipif(os.name != "posix", reason="needs to open a directory")
def test_macos_syncs_file_and_directory_with_fullfsync(tmp_path, monkeypatch):
    calls = []
    fcntl = SimpleNamespace(F_FULLFSYNC="F_FULLFSYNC", fcntl=lambda _, command: calls.append(command))
    monkeypatch.setattr(atomic_write, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(atomic_write, "fcntl", fcntl)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))

    def write_file():
        calls.clear()
        with atomic_write.write_atomically(tmp_path / "file"):
            return calls

    assert write_file() == ["F_FULLFSYNC"] * 2
    fcntl.fcntl = create_failing_function(errno.ENOTSUP)
    assert write_file() == ["fsync"] * 2
    fcntl.fcntl = create_failing_function(errno.EIO)
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        write_file()
