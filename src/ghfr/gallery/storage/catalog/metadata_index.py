"""The catalog's `facts` and `columns` tables: the inverted index that metadata filters read, and the column types.

The index maps a normalized column name and value to the ids of the subjects that have it in any photo.
"""

import json
import zlib
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from ghfr.gallery.storage.sqlite_connection import Database
from ghfr.gallery.storage.sqlite_errors import create_corruption_error
from ghfr.inputs.manifests.column_mapping import COLUMN_TYPES, DATE_ORDERS, Layout
from ghfr.inputs.text_normalization import normalize_column_name, normalize_metadata_value
from ghfr.metadata.column_types import Column, infer_column_type, resolve_date_order
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

# Type inference reads at most this many of a column's stored values, and of its new values.
_STORED_VALUE_SAMPLE_SIZE = 400
_NEW_VALUE_SAMPLE_SIZE = 5000
_CHECKSUM_MODULUS = 2**61 - 1
_SELECT_VALUES = "SELECT DISTINCT CAST(value AS TEXT) FROM facts WHERE name = ?"
_UPDATE_COLUMN_TYPE = "UPDATE columns SET type = ?, date_order = ? WHERE name = ?"


def get_index_entries(metadata: Mapping[str, object]) -> list[tuple[str, str]]:
    """Return the normalized (column name, value) of each cell in `metadata` that has a value."""
    values = ((name, normalize_metadata_value(value)) for name, value in metadata.items())
    return [(normalize_column_name(name), value) for name, value in values if value is not None]


def resolve_column_name(name: str, existing_names: Collection[str]) -> str:
    """Return the only one of `existing_names` that equals `name` when word separators are ignored, or else `name`."""
    if (normalized := normalize_column_name(name)) in existing_names:
        return name
    matches = [existing for existing in existing_names if existing.replace("_", "") == normalized.replace("_", "")]
    return matches[0] if len(matches) == 1 else name


def list_column_names(database: Database) -> list[str]:
    """Return the names of the columns in which some subject has a value."""
    return database.fetch_column("SELECT CAST(name AS TEXT) FROM columns")


def get_columns(database: Database) -> dict[str, Column]:
    """Return the columns in which some subject has a value, by name in sorted order."""
    columns = {}
    rows = database.execute("SELECT name, type, date_order FROM columns ORDER BY name").fetchall()
    for name, type_name, date_order in rows:
        if (
            not isinstance(name, str)
            or type_name not in (None, *COLUMN_TYPES)
            or date_order not in (None, *DATE_ORDERS)
        ):
            raise create_corruption_error(
                database.path, f"the column {name!r} has the type {type_name!r} and order {date_order!r}"
            )
        columns[name] = Column(name, type_name, date_order) if type_name else _infer_column(database, name)
    return columns


def list_values(database: Database, name: str, limit: int) -> list[str]:
    """Return the first `limit` distinct values of the column `name`, in sorted order."""
    return database.fetch_column(f"{_SELECT_VALUES} ORDER BY value LIMIT ?", name, limit)


def get_subject_ids_by_value(database: Database, name: str) -> dict[str, list[int]]:
    """Return the subject ids for each value of the column `name`. Raise `GhfrError` if its checksum differs."""
    subject_ids_by_value = _read_postings(database, name)
    stored_checksum = database.fetch_value("SELECT tally FROM columns WHERE name = ?", name)
    if stored_checksum not in (None, _compute_checksum(subject_ids_by_value)):
        raise create_corruption_error(database.path, f"the values of the column {name} do not match their checksum")
    return subject_ids_by_value


def find_subjects_by_leading_word(database: Database, name: str, word: str, limit: int) -> list[str]:
    """Return the names of up to `limit` subjects whose value in the column `name` is `word` or begins with it."""
    # The word separators, a space and a comma, sort before a hyphen.
    query = """SELECT DISTINCT subject FROM facts JOIN people ON id = person
        WHERE name = ?1 AND value BETWEEN ?2 AND ?2 || '-' LIMIT ?3"""
    return database.fetch_column(query, name, word.encode(errors="replace").decode(), limit)


def index_subject(database: Database, subject_id: int, photo_metadata: Iterable[Mapping[str, str]]) -> None:
    """Replace the index entries of `subject_id` by those of `photo_metadata`, which has one mapping for each photo."""
    new_entries = {entry for metadata in photo_metadata for entry in get_index_entries(metadata)}
    old_entries = set(
        database.execute("SELECT CAST(name AS TEXT), CAST(value AS TEXT) FROM facts WHERE person = ?", subject_id)
    )
    for name, value in new_entries - old_entries:
        database.execute("INSERT INTO facts (name, value, person) VALUES (?, ?, ?)", name, value, subject_id)
        database.execute("INSERT OR IGNORE INTO columns (name, tally) VALUES (?, 0)", name)
        _add_to_checksum(database, name, _compute_checksum({value: [subject_id]}))
    removed_entries = old_entries - new_entries
    for name, value in removed_entries:
        database.execute("DELETE FROM facts WHERE name = ? AND value = ? AND person = ?", name, value, subject_id)
        _add_to_checksum(database, name, _CHECKSUM_MODULUS - _compute_checksum({value: [subject_id]}))
    for name in {name for name, _ in removed_entries}:
        database.execute(
            "DELETE FROM columns WHERE name = ?1 AND NOT EXISTS (SELECT 1 FROM facts WHERE name = ?1)", name
        )


def resolve_column_types(
    database: Database, new_values: Mapping[str, Collection[str]], requested_layout: Layout, stored_layout: Layout
) -> list[Column]:
    """Return the affected columns with the types that they will have once they also hold `new_values`.

    Args:
        database: A transaction on the catalog, which is not modified.
        new_values: The distinct normalized values to be added, by column name.
        requested_layout: The types and date order that the user has specified now.
        stored_layout: Those that the gallery has stored, which apply where `requested_layout` has none.

    Raises:
        GhfrError: `requested_layout` names an unknown column, or a date order is ambiguous.
    """
    old_columns = get_columns(database)
    if unknown_names := requested_layout.types.keys() - old_columns.keys() - new_values.keys():
        known_names = ", ".join(sorted({*old_columns, *new_values})) or "none"
        raise GhfrError(
            f"There is no column {min(unknown_names)}, which `Layout.types` names. The columns are: {known_names}.",
            code=ErrorCode.BAD_SETTING,
        )
    declared_types = requested_layout.with_defaults(stored_layout).types
    requested_order = requested_layout.date_order
    affected_names = {*new_values, *requested_layout.types}
    if requested_order:
        affected_names |= {name for name, column in old_columns.items() if column.type == "date"}
    columns = []
    for name in sorted(affected_names):
        old_column, values = old_columns.get(name, Column(name)), new_values.get(name, ())
        stored_values = _sample_values(database, name)
        type_name = declared_types.get(name) or _infer_updated_type(old_column, stored_values, values)
        column = Column(name, type_name, old_column.date_order if type_name == "date" else None)
        if type_name == "date":
            dates = values if column.date_order and not requested_order else {*stored_values, *values}
            column = resolve_date_order(
                column, dates, requested_order=requested_order, default_order=stored_layout.date_order
            )
        columns.append(column)
    return columns


def store_column_types(database: Database, columns: Iterable[Column]) -> None:
    """Store the types of `columns`, and infer the type of every other column that has none."""
    database.execute_many(_UPDATE_COLUMN_TYPE, ((column.type, column.date_order, column.name) for column in columns))
    for name in database.fetch_column("SELECT name FROM columns WHERE type IS NULL"):
        column = _infer_column(database, name)
        database.execute(_UPDATE_COLUMN_TYPE, column.type, column.date_order, name)


def compute_column_checksum(database: Database, name: str) -> int:
    """Return the checksum of the index entries that the column `name` now has."""
    return _compute_checksum(_read_postings(database, name))


def _infer_updated_type(old_column: Column, stored_values: Iterable[str], new_values: Collection[str]) -> str:
    """Return the type of `old_column` with `new_values`. A date or height column stays so if half of them fit."""
    if old_column.type in ("date", "height") and 2 * sum(map(old_column.is_valid_value, new_values)) >= len(new_values):
        return old_column.type
    stride = len(new_values) // _NEW_VALUE_SAMPLE_SIZE + 1
    return infer_column_type(old_column.name, {*stored_values, *sorted(new_values)[::stride]})


def _infer_column(database: Database, name: str) -> Column:
    """Infer the column `name` from its stored values. An ambiguous date order stays `None`, which matches both."""
    values = _sample_values(database, name)
    column = Column(name, infer_column_type(name, values))
    if column.type == "date":
        with suppress(GhfrError):
            return resolve_date_order(column, values, requested_order=None, default_order=None)
    return column


def _sample_values(database: Database, name: str) -> list[str]:
    """Return the lowest and the highest distinct values of the column `name`."""
    limit = _STORED_VALUE_SAMPLE_SIZE // 2
    highest_values = database.fetch_column(f"{_SELECT_VALUES} ORDER BY value DESC LIMIT ?", name, limit)
    return list({*list_values(database, name, limit), *highest_values})


def _read_postings(database: Database, name: str) -> dict[str, list[int]]:
    """Return the subject ids for each value of the column `name`, without verifying them."""
    query = """SELECT CAST(value AS TEXT), json_group_array(CAST(person AS INTEGER))
        FROM facts WHERE name = ? GROUP BY value"""
    return {value or "": json.loads(subject_ids_json) for value, subject_ids_json in database.execute(query, name)}


def _compute_checksum(subject_ids_by_value: Mapping[str, list[int]]) -> int:
    """Return an additive checksum, so that an update adjusts the stored one and cannot hide earlier corruption."""
    terms = (
        (zlib.crc32(value.encode()) + 1) * sum(filter(None, subject_ids))
        for value, subject_ids in subject_ids_by_value.items()
    )
    return sum(terms) % _CHECKSUM_MODULUS


def _add_to_checksum(database: Database, name: str, amount: int) -> None:
    database.execute(f"UPDATE columns SET tally = (tally + ?) % {_CHECKSUM_MODULUS} WHERE name = ?", amount, name)
