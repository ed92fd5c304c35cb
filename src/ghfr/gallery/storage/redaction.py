"""Redacting an erased subject's name from free text, without changing any other word."""

import re
from collections.abc import Iterable

from ghfr.gallery.storage.audit_entries import ERASED_PLACEHOLDER

# A single word or a short number, such as "Brown" or "180", may not refer to the subject.
_AMBIGUOUS_NAME_PATTERN = re.compile(r"[^\W\d_]+|(?!0)\d{1,4}")


def has_name(text: str, name: str) -> bool:
    """Return whether `text` contains `name` in any letter case and spacing, except in a longer or hyphenated word."""
    return bool(re.search(_build_word_pattern(name), text))


def redact_name(text: str, name: str, protected_names: Iterable[str] = ()) -> str:
    """Return `text` with `name` replaced by `ERASED_PLACEHOLDER`, or unchanged if `name` is ambiguous.

    `protected_names` are other subjects' names that contain `name`. Their occurrences are not changed.
    """
    if _AMBIGUOUS_NAME_PATTERN.fullmatch(name):
        return text
    protected_spans = [
        match.span()
        for protected_name in protected_names
        for match in re.finditer(_build_literal_pattern(protected_name), text)
    ]

    def replace_match(match: re.Match[str]) -> str:
        is_protected = any(start <= match.start() and match.end() <= end for start, end in protected_spans)
        return match[0] if is_protected else ERASED_PLACEHOLDER

    return re.sub(_build_word_pattern(name), replace_match, text)


def _build_word_pattern(name: str) -> str:
    """Return a case-insensitive pattern for `name` that no letter or digit adjoins, directly or through a hyphen."""
    return rf"(?i)(?<![^\W_])(?<![^\W_]-){_build_literal_pattern(name)}(?!-?[^\W_])"


def _build_literal_pattern(name: str) -> str:
    """Return a pattern for `name` with any whitespace between its words."""
    return r"\s+".join(map(re.escape, name.split()))
