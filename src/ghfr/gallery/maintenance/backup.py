"""Verified backup of a gallery that may be in use."""

import errno
import shutil
from pathlib import Path

from ghfr.gallery.maintenance import integrity_check
from ghfr.gallery.operation_logging import log_backup
from ghfr.gallery.storage import sqlite_connection
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.format1.jsonl_log import FORMAT_1_LOG_FILE_NAME
from ghfr.gallery.storage.paths import (
    AUDIT_LOG_FILE_NAME,
    CASE_DATABASE_FILE_NAME,
    CATALOG_FILE_NAME,
    get_data_directory,
    get_model_path,
)
from ghfr.gallery.storage.permissions import create_private_directory
from ghfr.gallery.storage.store import Store
from ghfr.runtime.array_types import UInt8Array
from ghfr.runtime.atomic_write import sync_directory, write_atomically
from ghfr.runtime.codes import ErrorCode, NoticeCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import create_read_error, is_regular_file
from ghfr.runtime.mmap import map_file
from ghfr.runtime.notices import Notice, emit_notice
from ghfr.runtime.progress import track_progress

_STAGING_DIRECTORY_NAME = ".unfinished"


def create_backup(store: Store, backup_directory: Path) -> None:
    """Copy the gallery to `backup_directory`, log the backup, and warn of consistency errors that it inherits.

    The copy is staged in a subdirectory, and becomes a gallery only after it has been read back and verified.

    Raises:
        GhfrError: The gallery cannot be read, or the copy cannot be written or verified.
    """
    store.recover()
    try:
        staging_directory = _create_staging_directory(store.directory, backup_directory)
        try:
            _copy_gallery(store, staging_directory)
            _verify_copy(store, staging_directory)
            _commit_copy(staging_directory, backup_directory)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
    except OSError as error:  # `_copy_gallery` has already translated the source's errors
        message = f"Cannot write the backup {backup_directory}: {error.strerror or error}."
        raise GhfrError(message, code=ErrorCode.UNAVAILABLE) from error
    log_backup(store, backup_directory)
    for message in integrity_check.find_consistency_errors(store):
        emit_notice(Notice(f"The backup has the same fault as the gallery: {message}", NoticeCode.COPIED_FAULT))


def _create_staging_directory(gallery_directory: Path, backup_directory: Path) -> Path:
    """Validate `backup_directory`, and return a new private staging directory inside it."""
    if backup_directory.resolve().is_relative_to(gallery_directory.resolve()):
        raise GhfrError(
            f"The backup directory {backup_directory} is inside the gallery, where erasure would not reach it. "
            "Specify another directory.",
            code=ErrorCode.BAD_OUTPUT,
        )
    _delete_interrupted_backup(backup_directory)
    if backup_directory.exists() and not _is_empty_directory(backup_directory):
        raise GhfrError(
            f"{backup_directory} is not a new or empty directory, and a backup overwrites nothing. Specify another "
            "directory.",
            code=ErrorCode.BAD_OUTPUT,
        )
    staging_directory = backup_directory / _STAGING_DIRECTORY_NAME
    for directory in backup_directory, staging_directory, get_data_directory(staging_directory):
        create_private_directory(directory)
    return staging_directory


def _is_empty_directory(path: Path) -> bool:
    return path.is_dir() and all(child.name == "lost+found" for child in path.iterdir())


def _delete_interrupted_backup(backup_directory: Path) -> None:
    """Delete the files of an earlier backup that was killed before it committed, if there was one."""
    staging_directory = backup_directory / _STAGING_DIRECTORY_NAME
    if staging_directory.is_dir() and not (backup_directory / CATALOG_FILE_NAME).exists():
        for directory in get_data_directory(backup_directory), staging_directory:
            shutil.rmtree(directory, ignore_errors=True)
        for file_name in CASE_DATABASE_FILE_NAME, AUDIT_LOG_FILE_NAME, FORMAT_1_LOG_FILE_NAME:
            (backup_directory / file_name).unlink(missing_ok=True)


def _copy_gallery(store: Store, staging_directory: Path) -> None:
    """Copy a consistent snapshot of the gallery to `staging_directory`.

    Writers wait only while the databases are copied, since a mapped file stays readable after a writer deletes it.

    Raises:
        GhfrError: A file of the gallery cannot be read.
        OSError: The copy cannot be written.
    """  # noqa: DOC501 (ruff mistakes the error factory for an exception class)
    with store.lock_for_reading() as catalog:
        contents_by_path = _map_immutable_files(store.directory, catalog)
        for file_name in CATALOG_FILE_NAME, CASE_DATABASE_FILE_NAME, AUDIT_LOG_FILE_NAME:
            if is_regular_file(store.directory / file_name):
                with sqlite_connection.open_transaction(store.directory / file_name, write=False) as database:
                    database.copy_to(staging_directory / file_name)
    for (source_path,) in track_progress("Copying", ([path] for path in contents_by_path), len(contents_by_path)):
        try:
            with write_atomically(staging_directory / source_path.relative_to(store.directory)) as file:
                file.write(contents_by_path[source_path].data)
        except OSError as error:
            if error.errno == errno.EFAULT:  # write() could not page in the source's mapping
                raise create_read_error(source_path, OSError(errno.EIO, "the device or the server failed")) from error
            raise


def _map_immutable_files(gallery_directory: Path, catalog: Catalog) -> dict[Path, UInt8Array]:
    """Map the segments, the models and any format 1 log. A missing file is left for verification to report."""
    paths = [get_data_directory(gallery_directory) / file_name for file_name in catalog.list_segment_names()]
    paths += [
        get_model_path(gallery_directory, fingerprint) for fingerprint in catalog.get_model_fingerprints().values()
    ]
    paths.append(gallery_directory / FORMAT_1_LOG_FILE_NAME)
    contents_by_path = {}
    for path in filter(is_regular_file, paths):
        try:
            with path.open("rb") as file:
                contents_by_path[path] = map_file(file)
        except OSError as error:
            raise create_read_error(path, error) from error
    return contents_by_path


def _verify_copy(store: Store, staging_directory: Path) -> None:
    """Raise `GhfrError` if the copy is corrupt. The source is then checked too, so that the error names the cause."""
    copy_errors = integrity_check.find_corruption(store.open_copy(staging_directory))
    if not copy_errors:
        return
    if source_errors := integrity_check.find_corruption(store):
        heading = f"No backup was created, because the gallery {store.directory} is damaged:"
        raise GhfrError("\n  ".join([heading, *source_errors]), code=ErrorCode.DAMAGED)
    first_sentence = copy_errors[0].partition(". ")[0]  # the remedy that follows would apply to the source
    raise GhfrError(
        f"No backup was created, because the copy in {staging_directory.parent} failed verification. The gallery "
        f"itself is intact, so check the destination's device. {first_sentence}.",
        code=ErrorCode.UNAVAILABLE,
    )


def _commit_copy(staging_directory: Path, backup_directory: Path) -> None:
    """Move the staged files into `backup_directory`. The catalog moves last, since it marks a backup as complete."""
    for path in sorted(staging_directory.iterdir()):
        if path.name != CATALOG_FILE_NAME:
            path.rename(backup_directory / path.name)
    sync_directory(backup_directory)
    (staging_directory / CATALOG_FILE_NAME).rename(backup_directory / CATALOG_FILE_NAME)
    sync_directory(backup_directory)
