"""The case database's typed rows, against the rows that a released version stored."""

import shutil
import sqlite3
from contextlib import closing

from ghfr.gallery.storage.cases import case_database
from support.files import DATA_DIRECTORY


def dump_database(gallery_directory):
    with closing(sqlite3.connect(gallery_directory / "cases.sqlite")) as connection:
        return sorted(connection.iterdump())


def list_tables(database):
    return [database.users, database.cases, *database.case_child_tables]


def test_format_2_rows_copied_to_new_database_have_identical_schema_bodies_and_checksums(tmp_path):
    shutil.unpack_archive(DATA_DIRECTORY / "released_formats/format-2.zip", tmp_path)
    source_directory, copy_directory = tmp_path / "gallery", tmp_path / "copy"
    copy_directory.mkdir()
    with (
        case_database.read_transaction(source_directory) as source,
        case_database.write_transaction(copy_directory) as copy,
    ):
        for source_table, copy_table in zip(list_tables(source), list_tables(copy), strict=True):
            rows = source_table.list_all()
            assert rows, source_table.name
            for row in rows:
                copy_table.update(row)
    assert dump_database(copy_directory) == dump_database(source_directory)
