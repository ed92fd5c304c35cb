"""Text search for subjects, ignoring diacritics and word order.

It is only for listing subjects: an operation that changes or erases one resolves its name with `subject_lookup`.
SQLite matches ASCII values itself and returns the others for normalization, so no text index is stored.
"""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

from ghfr.gallery.storage.catalog import metadata_index, subject_repository
from ghfr.gallery.storage.sqlite_connection import IN_JSON_LIST, Database
from ghfr.inputs.text_normalization import casefold_text
from ghfr.metadata.diacritics import expand_digraphs, strip_diacritics

_APOSTROPHES = re.compile(r"['\u2018\u2019\u02bb\u02bc]")
# Punctuation separates terms only after a letter, so a date or a booking number remains one term.
_TERM_SEPARATOR = re.compile(r"[\s,;]+|(?<=[^\W\d_])(?:[-_/.\u2010-\u2015](?=[^\W\d_])|\.(?!\w))")
_NAME_COLUMN = re.compile(r"name|alias|apellido|(^|_)(nam|aka|first|middle|last|given|family|(pr[eé]|cog)?nom\w*)(_|$)")

# Each subject's name, and its values in the columns that the JSON list ?1 names.
_SELECT_NAME_VALUES = """SELECT CAST(value AS TEXT), person FROM (
    SELECT folded AS value, id AS person FROM people UNION ALL
    SELECT value, person FROM facts WHERE name IN (SELECT value FROM json_each(?1)))"""
# The value contains either spelling of a term, ?2 and ?3, or is not ASCII.
_PREFILTER_CONDITION = "instr(value, ?2) OR instr(value, ?3) OR length(value) != length(CAST(value AS BLOB))"


class _SearchTerm(NamedTuple):
    """A word of the query without diacritics, as in `muller`, and with digraphs for them, as in `mueller`."""

    stripped: str
    expanded: str


def search_subjects(database: Database, text: str) -> list[tuple[int, str]]:
    """Return the id and name of each subject that matches every term of `text`, sorted by name.

    The terms may be distributed over the subject's name and name columns, such as first_name and last_name. In any
    other column, one value must contain them all.
    """
    text = casefold_text(text).encode(errors="replace").decode()
    if not text:
        return subject_repository.list_subjects(database)
    column_names = metadata_index.list_column_names(database)
    name_columns = [name for name in column_names if _NAME_COLUMN.search(name)]
    literal_terms = [_SearchTerm(text, text)]  # for text that has only punctuation
    subject_ids = _match_names(database, name_columns, _parse_terms(_APOSTROPHES.sub("", text)) or literal_terms)
    terms = _parse_terms(text) or literal_terms
    for column_name in set(column_names) - set(name_columns):
        subject_ids.update(_match_column(database, column_name, terms))
    query = "SELECT id, subject FROM people WHERE id IN (SELECT value FROM json_each(?)) ORDER BY subject"
    return database.execute(query, json.dumps(list(subject_ids))).fetchall()


def _parse_terms(text: str) -> list[_SearchTerm]:
    """Return the distinct terms of `text`, longest first."""
    words = sorted(set(_TERM_SEPARATOR.split(text)), key=len, reverse=True)
    terms = [_SearchTerm(strip_diacritics(word), strip_diacritics(expand_digraphs(word))) for word in words]
    return [term for term in terms if term.stripped and term.expanded]


def _match_names(database: Database, name_columns: list[str], terms: Sequence[_SearchTerm]) -> set[int]:
    """Return the ids of the subjects whose name and `name_columns` together contain all `terms`."""
    columns_json = json.dumps(name_columns)
    query = f"{_SELECT_NAME_VALUES} WHERE {_PREFILTER_CONDITION} OR instr(value, '''')"
    rows = database.execute(query, columns_json, *terms[0]).fetchall()
    subject_ids = {subject_id for _, subject_id in _filter_rows(rows, terms[:1])}
    if len(terms) == 1:
        return subject_ids
    joined_names = dict.fromkeys(subject_ids, "")
    query = f"{_SELECT_NAME_VALUES} WHERE person {IN_JSON_LIST}"
    for value, subject_id in database.execute(query, columns_json, json.dumps(list(subject_ids))):
        joined_names[subject_id] += f" {value}"
    rows = [(joined_name, subject_id) for subject_id, joined_name in joined_names.items()]
    return {subject_id for _, subject_id in _filter_rows(rows, terms[1:])}


def _match_column(database: Database, column_name: str, terms: Sequence[_SearchTerm]) -> list[int]:
    """Return the ids of the subjects that have a value in `column_name` containing all `terms`."""
    query = f"SELECT DISTINCT CAST(value AS TEXT) FROM facts WHERE name = ?1 AND ({_PREFILTER_CONDITION})"
    rows = database.execute(query, column_name, *terms[0]).fetchall()
    values = [value for (value,) in _filter_rows(rows, terms)]
    query = f"SELECT person FROM facts WHERE name = ? AND value {IN_JSON_LIST}"
    return database.fetch_column(query, column_name, json.dumps(values))


def _filter_rows[Row: tuple[str, *tuple[int, ...]]](rows: Sequence[Row], terms: Iterable[_SearchTerm]) -> list[Row]:
    """Return the `rows` whose first element contains all `terms` in some spelling."""
    # Normalizing the joined values once is several times faster than normalizing each value.
    joined = "\n".join(row[0].replace("\n", " ") for row in rows)
    unquoted = _APOSTROPHES.sub("", joined)
    variants = {joined, *map(strip_diacritics, {unquoted, expand_digraphs(unquoted)})}
    spellings = list(map("\n".join, zip(*(variant.split("\n") for variant in variants), strict=True)))
    for stripped, expanded in terms:
        keep_mask = [stripped in spelling or expanded in spelling for spelling in spellings]
        rows, spellings = list(compress(rows, keep_mask)), list(compress(spellings, keep_mask))
    return list(rows)
