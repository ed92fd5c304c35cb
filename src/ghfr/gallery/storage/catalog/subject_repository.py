"""The catalog's `people` and `former_names` tables: each subject's id, current name and former names."""

from collections.abc import Iterable
from typing import NamedTuple

from ghfr.gallery.storage.sqlite_connection import Database
from ghfr.inputs.text_normalization import casefold_text


class FormerName(NamedTuple):
    """A name that the subject `subject_id` had before a rename or a merge."""

    subject_id: int
    name: str


def count_subjects(database: Database) -> int:
    """Return the number of enrolled subjects."""
    return int(database.fetch_value("SELECT count(*) FROM people"))


def find_subject_id(database: Database, subject_name: str) -> int | None:
    """Return the id of the subject whose current name is exactly `subject_name`, or `None`."""
    subject_id: int | None = database.fetch_value("SELECT id FROM people WHERE subject = ?", subject_name)
    return subject_id


def get_max_subject_id(database: Database) -> int:
    """Return the highest subject id ever assigned, or 0."""
    sequence_value = database.fetch_value("SELECT CAST(seq AS INTEGER) FROM sqlite_sequence WHERE name = 'people'")
    return int(max(sequence_value or 0, database.fetch_value("SELECT max(id) FROM people") or 0))


def list_subjects(database: Database) -> list[tuple[int, str]]:
    """Return the id and name of every subject, ordered by name."""
    return database.execute("SELECT id, subject FROM people ORDER BY subject").fetchall()


def find_names_containing(database: Database, text: str) -> list[str]:
    """Return the subject names that contain `text`, ignoring case."""
    return database.fetch_column("SELECT subject FROM people WHERE instr(folded, ?)", casefold_text(text))


def get_name_history(database: Database, subject_name: str) -> list[str]:
    """Return `subject_name`, followed by that subject's former names."""
    subject_id = find_subject_id(database, subject_name)
    return [subject_name, *database.fetch_column("SELECT subject FROM former_names WHERE person = ?", subject_id)]


def list_former_names(database: Database) -> list[FormerName]:
    """Return the former names of all subjects."""
    return [FormerName(*row) for row in database.execute("SELECT person, subject FROM former_names")]


def is_former_name(database: Database, name: str) -> bool:
    """Return whether an enrolled subject used to have `name`."""
    return bool(database.fetch_value("SELECT 1 FROM former_names WHERE subject = ?", name))


def get_current_names(database: Database) -> dict[str, str]:
    """Return a mapping from each former name to its subject's current name."""
    return dict(
        database.execute("SELECT former_names.subject, people.subject FROM former_names JOIN people ON id = person")
    )


def get_known_names(database: Database) -> set[str]:
    """Return all current and former subject names."""
    return set(database.fetch_column("SELECT subject FROM people UNION SELECT subject FROM former_names"))


def get_or_create_subject(database: Database, subject_name: str) -> int:
    """Return the id of `subject_name`. A new subject takes that name over from any subject that used to have it."""
    if (subject_id := find_subject_id(database, subject_name)) is not None:
        return subject_id
    _delete_former_name(database, subject_name)
    cursor = database.execute(
        "INSERT INTO people (subject, folded) VALUES (?, ?)", subject_name, casefold_text(subject_name)
    )
    return cursor.lastrowid or 0


def update_subject_name(database: Database, subject_id: int, subject_name: str) -> None:
    """Set the name of `subject_id`. Call it through `photo_repository.rename_subject`, which updates the checksums."""
    query = "UPDATE people SET subject = ?, folded = ? WHERE id = ?"
    database.execute(query, subject_name, casefold_text(subject_name), subject_id)
    _delete_former_name(database, subject_name)


def insert_former_names(database: Database, subject_id: int, names: Iterable[str]) -> None:
    """Make each of `names` a former name of `subject_id`."""
    rows = ((name, subject_id) for name in names)
    database.execute_many("REPLACE INTO former_names (subject, person) VALUES (?, ?)", rows)


def delete_subject(database: Database, subject_id: int) -> None:
    """Delete `subject_id` and, by cascade, every row that refers to it."""
    database.execute("DELETE FROM people WHERE id = ?", subject_id)


def _delete_former_name(database: Database, name: str) -> None:
    database.execute("DELETE FROM former_names WHERE subject = ?", name)
