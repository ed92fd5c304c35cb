"""Transactions on the catalog, the SQLite database of a gallery's subjects, photos and index files.

The SQL is in the neighboring modules, one for each group of tables. Their functions take the transaction as their first
argument, and `Catalog` binds those that several packages call as methods.
"""

from collections.abc import Generator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ghfr.gallery.storage import sqlite_connection
from ghfr.gallery.storage.audit_entries import create_entry
from ghfr.gallery.storage.audit_outbox import enqueue_entry
from ghfr.gallery.storage.catalog import (
    index_repository,
    metadata_index,
    migrations,
    photo_repository,
    schema,
    settings_repository,
    subject_repository,
    tombstone_repository,
)
from ghfr.gallery.storage.paths import CATALOG_FILE_NAME
from ghfr.gallery.storage.sqlite_connection import Database
from ghfr.runtime.filesystem import get_file_signature


class Catalog(Database):
    """One open transaction on a gallery's catalog."""

    count_photos = photo_repository.count_photos
    find_corrupt_photo_ids = photo_repository.find_corrupt_photo_ids
    find_photo_id = photo_repository.find_photo_id
    find_subjects_with_image = photo_repository.find_subjects_with_image
    get_face = photo_repository.get_face
    get_max_photo_id = photo_repository.get_max_photo_id
    get_photo = photo_repository.get_photo
    has_photo = photo_repository.has_photo
    insert_photo = photo_repository.insert_photo
    is_input_aligned = photo_repository.is_input_aligned
    list_alignment_flags = photo_repository.list_alignment_flags
    list_id_pairs = photo_repository.list_id_pairs
    list_photos = photo_repository.list_photos
    update_photo = photo_repository.update_photo

    count_subjects = subject_repository.count_subjects
    find_names_containing = subject_repository.find_names_containing
    find_subject_id = subject_repository.find_subject_id
    get_max_subject_id = subject_repository.get_max_subject_id
    get_name_history = subject_repository.get_name_history
    list_subjects = subject_repository.list_subjects

    get_columns = metadata_index.get_columns
    get_subject_ids_by_value = metadata_index.get_subject_ids_by_value

    get_layout = settings_repository.get_layout
    get_search_version = settings_repository.get_search_version
    get_setting = settings_repository.get_setting
    renew_search_version = settings_repository.renew_search_version
    set_setting = settings_repository.set_setting

    get_model_fingerprints = index_repository.get_model_fingerprints
    list_segment_names = index_repository.list_segment_names
    remove_model = index_repository.remove_model
    set_model = index_repository.set_model
    set_segment_names = index_repository.set_segment_names

    has_tombstone = tombstone_repository.has_tombstone

    def get_format_version(self) -> int | None:
        """Return the format version, which is 0 for an empty file and `None` for another application's database."""
        if self.fetch_value("PRAGMA application_id") == schema.APPLICATION_ID:
            return int(self.fetch_value("PRAGMA user_version"))
        return None if self.fetch_column("SELECT name FROM sqlite_master") else 0

    def get_state_token(self) -> str:
        """Return a token that changes with every write transaction.

        It includes the file's size and modification time, because a restored backup can repeat a revision number.
        """
        return f"{self.fetch_value('SELECT revision FROM gallery')} {get_file_signature(self.path)}"

    def log_action(self, action: str, **details: Any) -> None:
        """Add an entry for `action` to the audit outbox, so that it commits atomically with the change."""
        enqueue_entry(self, create_entry(action, **details))


@contextmanager
def open_catalog(
    gallery_directory: Path, *, write: bool, migrate: bool = False, create: bool = False
) -> Generator[Catalog]:
    """Yield a transaction on the catalog in `gallery_directory`.

    Args:
        gallery_directory: The gallery's root directory.
        write: Take the write lock.
        migrate: Store the migration of an older format. Otherwise temporary tables present it in the current format.
        create: Create the database file if it does not exist.
    """
    with sqlite_connection.open_transaction(
        gallery_directory / CATALOG_FILE_NAME, write=write, create=create
    ) as database:
        catalog = Catalog(database.connection, database.path)
        migrations.migrate_catalog(catalog, catalog.get_format_version(), is_persistent=migrate)
        yield catalog


@contextmanager
def open_empty_catalog() -> Generator[Catalog]:
    """Yield an empty in-memory catalog, against which to plan the first enrollment of a new gallery."""
    with closing(sqlite_connection.create_in_memory_database().connection) as connection:
        catalog = Catalog(connection, Path())
        migrations.create_schema(catalog)
        yield catalog
