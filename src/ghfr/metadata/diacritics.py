"""Transliteration of casefolded text to spellings without diacritics."""

import re
import unicodedata

# Latin, Greek and Cyrillic accents, Hebrew and Arabic vowel points, and invisible format characters.
_IGNORED_MARKS = re.compile(r"[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f\u00ad\u200b-\u200f\u202a-\u202e]")
# Unicode has no decomposition for these letters.
_BASE_LETTERS = dict(zip("øłđðħŧ\u0131ə", "olddhtie", strict=True)) | {"æ": "ae", "œ": "oe", "þ": "th"}
_DIGRAPHS = {"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa", "đ": "dj"}


def strip_diacritics(text: str) -> str:
    """Return `text` with each accented letter replaced by its base letter."""
    if text.isascii():
        return text
    stripped = _IGNORED_MARKS.sub("", unicodedata.normalize("NFD", text))
    return stripped if stripped.isascii() else unicodedata.normalize("NFC", _replace_letters(stripped, _BASE_LETTERS))


def expand_digraphs(text: str) -> str:
    """Return `text` with the digraphs that conventionally replace some accented letters, such as ue for ü."""
    return _replace_letters(text, _DIGRAPHS)


def _replace_letters(text: str, replacements: dict[str, str]) -> str:
    """On long non-ASCII text, this is much faster than `str.translate`."""
    for letter, replacement in replacements.items():
        text = text.replace(letter, replacement)
    return text
