"""Conversion of the rows of a format 1 catalog to format 2."""

from pathlib import Path
from typing import NamedTuple

from ghfr.gallery.storage.catalog import metadata_index, schema
from ghfr.gallery.storage.paths import get_model_path
from ghfr.gallery.storage.sqlite_connection import Database
from ghfr.model.model_file import decode_header, open_arrays
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

_UNKNOWN_MODALITY = "unknown"
# A record gets a checksum only if its format 1 checksum is valid, so that migration hides no corruption.
_RECORD_CHECKSUM_SQL = f"""(
    SELECT CASE WHEN crc = compute_image_checksum({schema.IMAGE_CHECKSUM_COLUMNS})
        THEN compute_record_checksum({schema.RECORD_CHECKSUM_COLUMNS}) END
    FROM people, pictures WHERE people.id = person AND photo = photos.id)"""
# A photo whose image name is a path may have come from a manifest.
_MANIFEST_SOURCE_SQL = "CASE WHEN image GLOB '*[/\\]*' THEN '' END"


class _ModelRow(NamedTuple):
    """A row of the `models` table, without its position."""

    modality: str
    fingerprint: str


def convert_rows(database: Database, *, is_persistent: bool) -> None:
    """Fill the format 2 tables and columns of `database` from its format 1 rows. See `migrations.RowConverter`."""
    model_row = _read_model_row(database, must_be_readable=is_persistent)
    database.execute(
        "INSERT INTO models (modality, fingerprint) VALUES (?, ?)", model_row.modality, model_row.fingerprint
    )
    database.execute(
        "INSERT INTO indexes (position, modality, file) SELECT position, ?, file FROM segments", model_row.modality
    )
    _register_columns(database, is_persistent=is_persistent)
    database.connection.create_function("compute_image_checksum", 3, schema.compute_image_checksum)
    database.connection.create_function("compute_record_checksum", 8, schema.compute_record_checksum)
    if is_persistent:
        database.execute("DROP TABLE segments")
        database.execute("ALTER TABLE gallery DROP COLUMN fingerprint")
        database.execute(f"UPDATE photos SET source = {_MANIFEST_SOURCE_SQL}, seal = {_RECORD_CHECKSUM_SQL}")
    else:
        _create_photos_view(database)


def _read_model_row(database: Database, *, must_be_readable: bool) -> _ModelRow:
    """Return the only model of the format 1 catalog `database`, whose modality is stored only in the model file.

    If that file is corrupt, the modality is "unknown", so that the gallery opens and the model can be replaced.

    Args:
        database: The catalog, which still has the `gallery.fingerprint` column.
        must_be_readable: Whether to raise if the file is temporarily unreadable. It may be intact, so the unknown
            modality must not be stored.

    Raises:
        GhfrError: `UNAVAILABLE`, if `must_be_readable` is set and the file is temporarily unreadable.
    """
    fingerprint = database.fetch_value("SELECT CAST(fingerprint AS TEXT) FROM gallery") or ""
    try:
        return _ModelRow(_read_modality(get_model_path(database.path.parent, fingerprint)), fingerprint)
    except GhfrError as error:
        if must_be_readable and error.code == ErrorCode.UNAVAILABLE:
            raise
        return _ModelRow(_UNKNOWN_MODALITY, fingerprint)


def _read_modality(model_path: Path) -> str:
    with open_arrays(model_path) as arrays:
        return str(decode_header(arrays)["modality"])


def _register_columns(database: Database, *, is_persistent: bool) -> None:
    """Fill the `columns` table, which format 1 lacks. Checksums and types are computed only if `is_persistent`."""
    next_name_query = "SELECT CAST(min(name) AS TEXT) FROM facts WHERE name > ?"  # one index seek for each column
    previous_name = ""
    while (name := database.fetch_value(next_name_query, previous_name) or "") > previous_name:
        checksum = metadata_index.compute_column_checksum(database, name) if is_persistent else None
        database.execute("INSERT INTO columns (name, tally) VALUES (?, ?)", name, checksum)
        previous_name = name
    if is_persistent:
        metadata_index.store_column_types(database, ())


def _create_photos_view(database: Database) -> None:
    """Shadow the `photos` table with a temporary view that has the columns of format 2."""
    database.execute(
        f"""CREATE TEMP VIEW photos AS
        SELECT *, NULL AS stamp, {_MANIFEST_SOURCE_SQL} AS source, {_RECORD_CHECKSUM_SQL} AS seal
        FROM main.photos AS photos"""
    )
