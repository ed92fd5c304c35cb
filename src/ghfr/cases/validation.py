"""Validating the names, case references and notes that users type."""

from ghfr.cases.three_way_merge import merge_text
from ghfr.gallery.storage.cases.case_database import CaseDatabase
from ghfr.inputs.text_normalization import normalize_subject
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

MAX_NAME_LENGTH = 200  # characters
MAX_NOTE_LENGTH = 100_000  # characters


def validate_name(name: object, description: str) -> str:
    """Return `name` normalized as a subject's name is. `description` says what it names, in the error message."""
    normalized_name = normalize_subject(name) if isinstance(name, str) else ""
    if not 0 < len(normalized_name) <= MAX_NAME_LENGTH:
        message = f"The {description} must be text of 1 to {MAX_NAME_LENGTH} characters, not {name!r:.60}."
        raise GhfrError(message, code=ErrorCode.BAD_NAME)
    return normalized_name


def validate_reference(reference: object) -> str:
    """Return the case `reference`, normalized."""
    return validate_name(reference, "case reference")


def validate_unused_reference(database: CaseDatabase, reference: str, case_id: int | None = None) -> str:
    """Return `reference`, normalized. Raise `GhfrError` if a case other than `case_id` has it."""
    reference = validate_reference(reference)
    existing_case = database.cases.find_by_reference(reference)
    if existing_case and existing_case.id != case_id:
        message = f"A case with the reference {existing_case.reference} already exists. Choose another reference."
        raise GhfrError(message, code=ErrorCode.CASE_EXISTS)
    return reference


def validate_note(note: object) -> str:
    """Return `note` with its lone surrogates replaced, so that it can be encoded as UTF-8."""
    if not isinstance(note, str):
        raise GhfrError(f"A note must be a string, not {type(note).__name__}.", code=ErrorCode.BAD_SETTING)
    if len(note) > MAX_NOTE_LENGTH:
        message = f"The note has {len(note):,} characters, but the limit is {MAX_NOTE_LENGTH:,}. Shorten it."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING)
    return note.encode(errors="replace").decode()


def apply_note_edit(stored_note: str, edited_note: str | None, base_note: str | None) -> str:
    """Validate `edited_note`, an edit of `base_note`, and merge it with `stored_note`.

    Returns:
        The merged note. It is `stored_note` if `edited_note` is `None`, and otherwise the edit alone if `base_note` is
        `None`.
    """
    return stored_note if edited_note is None else merge_text(base_note, validate_note(edited_note), stored_note)
