"""The subset of spreadsheet number formats (ECMA-376, 18.8.31) that produces identifiers: zero padding and literals.

Other formats round or localize a quantity, so the stored value is used instead.
"""

import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d+(?:\.\d+)?)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "<>": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
}
_PADDING_BY_PLACEHOLDER = {"0": "0", "#": "", "?": " "}
_QUANTITY_TOKENS = frozenset(",%eEyYmMdDhHsS")  # grouping, percentages, exponents, dates and times
_MAX_EXACT_VALUE = 10**15


class _Section(NamedTuple):
    tokens: list[str]
    condition: Callable[[float], bool] | None


def format_identifier(value: object, format_code: str) -> str | None:
    """Return the text that Excel displays for `value`, or `None` if `format_code` does not produce an identifier."""
    sections = _parse_sections(format_code)
    if isinstance(value, str):
        tokens = sections[-1].tokens
        return "".join(value if token == "@" else _get_literal(token) for token in tokens) if "@" in tokens else None
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < _MAX_EXACT_VALUE:
        return None
    section = _select_section(sections, value)
    return _format_number(value, section.tokens) if section and _is_identifier_section(section.tokens) else None


def is_identifier_format(format_code: str) -> bool:
    """Return whether any section of `format_code` adds zero padding or literal text."""
    return any(_is_identifier_section(section.tokens) for section in _parse_sections(format_code))


@lru_cache(maxsize=1024)
def _parse_sections(format_code: str) -> list[_Section]:
    sections = [_Section([], None)]
    for token in _TOKEN.findall(format_code):
        if token == ";":
            sections.append(_Section([], None))
        elif match := _CONDITION.fullmatch(token):
            sections[-1] = sections[-1]._replace(condition=_build_condition(match[1], float(match[2])))
        else:
            sections[-1].tokens.append("General" if token.lower() == "general" else token)
    return sections


def _select_section(sections: list[_Section], value: float) -> _Section | None:
    """Return the section for the non-negative `value`. Without conditions, the third section formats zero."""
    if any(section.condition for section in sections):
        return next((section for section in sections if not section.condition or section.condition(value)), None)
    has_zero_section = len(sections) > 2 and "@" not in sections[2].tokens
    return sections[2] if value == 0 and has_zero_section else sections[0]


def _build_condition(symbol: str, bound: float) -> Callable[[float], bool]:
    return lambda value: bool(_COMPARISONS[symbol](value, bound))


def _is_identifier_section(tokens: list[str]) -> bool:
    is_fraction = "/" in tokens and "0" not in tokens
    if is_fraction or not _QUANTITY_TOKENS.isdisjoint(tokens):
        return False
    integer_tokens = tokens[: tokens.index(".")] if "." in tokens else tokens
    has_literal = any(_get_literal(token).strip() for token in tokens if token not in (*"0#?.@", "General"))
    return has_literal or integer_tokens.count("0") > 1


def _format_number(value: float, tokens: list[str]) -> str | None:
    """Substitute the digits of `value` into `tokens`, or return None if that would round it."""
    if "General" in tokens:
        return "".join(f"{value:.15G}" if token == "General" else _get_literal(token) for token in tokens)
    placeholder_indices = [index for index, token in enumerate(tokens) if token in _PADDING_BY_PLACEHOLDER]
    decimal_tokens = tokens[tokens.index(".") :] if "." in tokens else []
    decimal_count = decimal_tokens.count("0")
    has_optional_decimals = "#" in decimal_tokens or "?" in decimal_tokens
    if not placeholder_indices or has_optional_decimals or round(value, decimal_count) != value:
        return None
    digits = list(f"{value:.{decimal_count}f}".replace(".", "").lstrip("0"))
    token_texts = [_get_literal(token) for token in tokens]
    for index in reversed(placeholder_indices):
        token_texts[index] = digits.pop() if digits else _PADDING_BY_PLACEHOLDER[tokens[index]]
    token_texts.insert(placeholder_indices[0], "".join(digits))  # excess digits precede the first placeholder
    return "".join(token_texts)


def _get_literal(token: str) -> str:
    """Return the text that `token` displays. Colors, locales and alignment padding display none."""
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if token[0] in '"\\':
        return token[1:-1] if token[0] == '"' else token[1:]
    return "" if token[0] in "[_*" else token
