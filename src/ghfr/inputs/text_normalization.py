"""Normalization of subject names, modalities, column names and metadata values, and escaping of text for display."""

import os
import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches

from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import StrPath

PHOTO_MODALITY = "photo"  # the modality of gallery images; every other label is a probe modality

MAX_LISTED_NAMES = 20  # in a message whose reader must act on each name
_MAX_EXAMPLE_COUNT = 5
_SURROUNDING_WHITESPACE = re.compile(r"^[\s\u200b\ufeff]+|(?<![\s\u200b\ufeff])[\s\u200b\ufeff]+$")
_TABS_AND_LINE_BREAKS = re.compile(r"[\t-\r\x85\u2028\u2029]+")
_BIDI_CONTROLS = r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"
_CONTROL_CHARACTER = re.compile(rf"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff{_BIDI_CONTROLS}]")
_NON_WHITESPACE_CONTROL_CHARACTER = re.compile(rf"(?![\t\n\r]){_CONTROL_CHARACTER.pattern}")
_MISSING_VALUES = {"", "unknown", "unk", "not known", "n/a", "na", "nan", "null", "<na>", "?", "-"}
_SPREADSHEET_ERROR = re.compile(
    r"#(n/a|name\?|getting_data|(ref|value|div/0|num|null|spill|calc|field|blocked|connect|busy|python|unknown)!)"
    r"|err:5\d\d",
    re.IGNORECASE,
)


def escape_surrogates(path: StrPath) -> str:
    """Return `path` as text that can be stored and printed, with backslash escapes for bytes that are not UTF-8."""
    return os.fspath(path).encode(errors="backslashreplace").decode()


def escape_control_characters(text: str, *, is_multiline: bool = False) -> str:
    """Return `text` with backslash escapes for the characters that could move or reorder the text around it.

    With `is_multiline`, tabs and line breaks are preserved.
    """
    pattern = _NON_WHITESPACE_CONTROL_CHARACTER if is_multiline else _CONTROL_CHARACTER
    return pattern.sub(lambda match: ascii(match[0])[1:-1], text)


def normalize_subject(name: str) -> str:
    """Return `name` in Unicode NFC, without control characters or surrounding whitespace. Letter case is preserved."""
    if name.isascii() and name.isprintable():
        return name.strip()
    name = _TABS_AND_LINE_BREAKS.sub(" ", escape_surrogates(name))
    name = _CONTROL_CHARACTER.sub("", name)
    return unicodedata.normalize("NFC", _SURROUNDING_WHITESPACE.sub("", name))


def normalize_modality(label: str) -> str:
    """Return the modality `label` casefolded and in Unicode NFKC.

    Raises:
        GhfrError: `label` resembles `photo`. Every other label denotes a probe, so a typo would change the role.
    """
    modality = unicodedata.normalize("NFKC", normalize_subject(label)).casefold()
    if modality not in (PHOTO_MODALITY, "") and get_close_matches(
        modality, ("photo", "foto", "photograph"), cutoff=0.8
    ):
        raise GhfrError(
            f"the modality {label!r} is nearly {PHOTO_MODALITY!r}; write {PHOTO_MODALITY}, or a distinct label",
            code=ErrorCode.WHICH_MODALITY,
        )
    return modality


def casefold_text(text: object) -> str:
    """Return `str(text)` casefolded and in Unicode NFKC, with its words separated by single spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def normalize_column_name(name: object) -> str:
    """Return `name` casefolded, with underscores for spaces and hyphens, and without a byte order mark."""
    return casefold_text(str(name).replace("-", " ").replace("\ufeff", "")).replace(" ", "_")


def normalize_metadata_value(value: object) -> str | None:
    """Return `value` casefolded as filters compare it, or None if it denotes a missing value."""
    if value is None:
        return None
    text = casefold_text(value)
    return None if text in _MISSING_VALUES or is_spreadsheet_error(text) else text


def is_spreadsheet_error(cell: str) -> bool:
    """Return whether `cell` is a spreadsheet's error value, such as `#N/A`."""
    return _SPREADSHEET_ERROR.fullmatch(cell) is not None


def format_examples(names: Sequence[str], max_count: int = _MAX_EXAMPLE_COUNT) -> str:
    """Join the first `max_count` of `names` for a message."""
    return ", ".join(names[:max_count]) + (", …" if len(names) > max_count else "")
