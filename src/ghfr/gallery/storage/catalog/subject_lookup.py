"""Resolving a subject name, as a user types it, to the stored name."""

from ghfr.gallery.storage.catalog import subject_repository
from ghfr.gallery.storage.sqlite_connection import Database
from ghfr.inputs.text_normalization import casefold_text, escape_control_characters, normalize_subject
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError


def find_subject_name(database: Database, name: str) -> str | None:
    """Return the stored subject name that `name` refers to, or `None`.

    That is `name` itself or its normalized form. Failing those, it is the only stored name that is printed as `name`,
    or that differs from it only in whitespace.

    Raises:
        GhfrError: `NO_SUBJECT`, if `name` is not a string.
    """
    if not isinstance(name, str):
        message = f"A subject name must be a string, not {name!r}. Pass each subject as a separate argument."
        raise GhfrError(message, code=ErrorCode.NO_SUBJECT)
    normalized_name = normalize_subject(name)
    for spelling in name.encode(errors="replace").decode(), normalized_name:
        if subject_repository.find_subject_id(database, spelling) is not None:
            return spelling
    # Only a name with a repeated space, or a character outside printable ASCII, can match inexactly.
    query = "SELECT CAST(subject AS TEXT) FROM people WHERE subject GLOB '*[^ -~]*' OR subject GLOB '*  *'"
    words = normalized_name.split()
    matches = [
        stored_name
        for stored_name in database.fetch_column(query)
        if escape_control_characters(stored_name) == name.strip() or normalize_subject(stored_name).split() == words
    ]
    return matches[0] if len(matches) == 1 else None


def require_subject_name(database: Database, name: str) -> str:
    """Return the stored subject name that `name` refers to. Raise `GhfrError` if there is none."""
    if (subject_name := find_subject_name(database, name)) is None:
        raise create_unknown_subject_error(database, name)
    return subject_name


def create_unknown_subject_error(database: Database, name: str, consequence: str = "") -> GhfrError:
    """Return the error for the unknown subject `name`, with the clause `consequence` appended to its first sentence."""
    similar_names = find_name_collisions(database, name)
    suggestion = f"Did you mean {similar_names[0]!r}?" if similar_names else "See `ghfr list`."
    return GhfrError(f"{name!r} is not in the gallery{consequence}. {suggestion}", code=ErrorCode.NO_SUBJECT)


def validate_subject_name(name: str) -> str:
    """Return `name` normalized for storage. Raise `GhfrError` if it is blank or not a string."""
    if not isinstance(name, str) or not (subject_name := normalize_subject(name)):
        raise GhfrError(f"A subject name must be a non-blank string, not {name!r}.", code=ErrorCode.NO_SUBJECT)
    return subject_name


def find_name_collisions(database: Database, name: str) -> list[str]:
    """Return the sorted subject names that equal `name` when case and spaces are ignored."""
    query = "SELECT subject FROM people WHERE replace(folded, ' ', '') = ? ORDER BY subject"
    return database.fetch_column(query, casefold_text(normalize_subject(name)).replace(" ", ""))
