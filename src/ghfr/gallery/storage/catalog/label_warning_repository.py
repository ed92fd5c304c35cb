"""The catalog's `doubts` table: label warnings about pairs of photos.

A warning is open until it is dismissed, or until its photos are labeled as it suggests: under one subject for an
`"alias"` warning, and under different subjects for a `"stranger"` warning. A `"profile"` warning pairs a photo with
itself.
"""

import json
from collections.abc import Iterable
from typing import NamedTuple

from ghfr.gallery.results import LabelWarningKind
from ghfr.gallery.storage.sqlite_connection import Database

_FROM_WARNINGS = "FROM doubts JOIN photos AS first ON first.id = photo JOIN photos AS second ON second.id = other"
_FROM_OPEN_WARNINGS = f"{_FROM_WARNINGS} WHERE NOT dismissed AND (first.person = second.person) = (kind != 'alias')"
_INSERT_WARNING = "REPLACE INTO doubts (kind, photo, other, likeness, dismissed) VALUES (?, ?, ?, ?, ?)"


class LabelWarningRow(NamedTuple):
    """A warning about `photo_id`, which was compared with `other_id`. The fields are as in `Doubt`."""

    kind: LabelWarningKind
    photo_id: int
    other_id: int
    similarity: float | None = None


class WarningPair(NamedTuple):
    """The suspect photo of a warning, the photo that it was compared with, and whether a user dismissed it."""

    photo_id: int
    other_id: int
    is_dismissed: bool


def insert_warning(database: Database, warning: LabelWarningRow, *, is_dismissed: bool = False) -> None:
    """Store `warning`, replacing any other for the same ordered pair of photos."""
    database.execute(
        _INSERT_WARNING, warning.kind, warning.photo_id, warning.other_id, warning.similarity, is_dismissed
    )


def find_warning(database: Database, kind: LabelWarningKind, photo_id: int, other_id: int) -> WarningPair | None:
    """Return the warning of `kind`, open or not, for the ordered pair of `photo_id` and `other_id`, or `None`."""
    query = "SELECT photo, other, dismissed FROM doubts WHERE photo = ? AND other = ? AND kind = ?"
    return next(iter(_select_pairs(database, query, photo_id, other_id, kind)), None)


def has_mismatch_warning(database: Database, photo_id: int) -> bool:
    """Return whether `photo_id` is the suspect of an open or dismissed `"stranger"` warning within its subject."""
    query = f"SELECT 1 {_FROM_WARNINGS} WHERE kind = 'stranger' AND photo = ? AND first.person = second.person"
    return bool(database.fetch_value(query, photo_id))


def count_open_warnings(database: Database) -> int:
    """Return the number of open warnings."""
    return int(database.fetch_value(f"SELECT count(*) {_FROM_OPEN_WARNINGS}"))


def list_open_rows(database: Database, offset: int, limit: int) -> list[LabelWarningRow]:
    """Return `limit` open warnings from `offset`, newest first with profiles last. A negative `limit` means all."""
    query = f"""SELECT kind, photo, other, likeness {_FROM_OPEN_WARNINGS}
        ORDER BY kind = 'profile', photo DESC LIMIT ?, ?"""
    return [LabelWarningRow(*row) for row in database.execute(query, offset, limit)]


def find_open_pairs(database: Database, photo_id: int, kind: LabelWarningKind) -> list[WarningPair]:
    """Return the open warnings of `kind` that have `photo_id` on either side."""
    query = f"SELECT photo, other, dismissed {_FROM_OPEN_WARNINGS} AND kind = ?2 AND (photo = ?1 OR other = ?1)"
    return _select_pairs(database, query, photo_id, kind)


def find_alias_pairs(database: Database, subject_id: int | None, other_subject_id: int | None) -> list[WarningPair]:
    """Return the open and dismissed alias warnings between photos of `subject_id` and of `other_subject_id`."""
    query = f"""SELECT photo, other, dismissed {_FROM_WARNINGS} WHERE kind = 'alias'
        AND ((first.person = ?1 AND second.person = ?2) OR (first.person = ?2 AND second.person = ?1))"""
    return _select_pairs(database, query, subject_id, other_subject_id)


def find_alias_neighbors(database: Database, photo_ids: Iterable[int]) -> set[int]:
    """Return the ids of the photos that share an alias warning, open or not, with one of `photo_ids`."""
    query = """SELECT other FROM doubts WHERE kind = 'alias' AND photo IN (SELECT value FROM json_each(?1))
        UNION SELECT photo FROM doubts WHERE kind = 'alias' AND other IN (SELECT value FROM json_each(?1))"""
    return set(database.fetch_column(query, json.dumps(list(photo_ids))))


def list_open_alias_names(database: Database) -> list[tuple[str, str]]:
    """Return the two subject names of each open alias warning."""
    select_name = "SELECT CAST(subject AS TEXT) FROM people WHERE id"
    query = f"""SELECT ({select_name} = first.person), ({select_name} = second.person)
        {_FROM_OPEN_WARNINGS} AND kind = 'alias'"""
    return database.execute(query).fetchall()


def list_profile_photo_ids(database: Database) -> list[int]:
    """Return the ids of the photos that have an open or dismissed profile warning."""
    return database.fetch_column("SELECT photo FROM doubts WHERE kind = 'profile'")


def _select_pairs(database: Database, query: str, *parameters: object) -> list[WarningPair]:
    rows = database.execute(query, *parameters)
    return [WarningPair(photo_id, other_id, bool(dismissed_flag)) for photo_id, other_id, dismissed_flag in rows]
