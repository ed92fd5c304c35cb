"""Comparison of casefolded categorical values, allowing for codes, synonyms, abbreviations and diacritics."""

import re
from collections.abc import Collection, Iterable
from functools import cache

from ghfr.metadata.attributes import get_attribute, is_missing_code
from ghfr.metadata.diacritics import strip_diacritics

# Each category with its synonyms. The three-letter codes are those of the FBI's NCIC and of ANSI/NIST-ITL.
# The EBTS sex codes G, N, Y and Z are omitted because each leaves the sex uncertain, so they match either sex.
_SEXES = {"male": "m man men masculine", "female": "f w woman women feminine"}
_RACES = {
    "white": "w caucasian",
    "black": "b african_american",
    "asian": "a indian asian_indian",
    "american indian": "i indian native_american alaska_native alaskan_native",
}
_COLORS = {
    "bald": "bal bld",
    "black": "blk bk bl",
    "blond": "bln bld blonde bl fair",
    "blue": "blu bl",
    "brown": "bro brn br brunette",
    "grey": "gry gray gy gr",
    "green": "grn gn gr",
    "hazel": "haz hzl",
    "maroon": "mar",
    "multicoloured": "mul multicolored multi",
    "orange": "ong",
    "pink": "pnk",
    "purple": "ple",
    "red": "auburn ginger",
    "sandy": "sdy",
    "streaked": "str",
    "white": "whi wht",
}
_VOCABULARIES = {"sex": _SEXES, "race": _RACES, "color": _COLORS}
_MIXED_COLORS = {"multicoloured", "streaked"}
_LOCATION_ATTRIBUTES = {"state", "country"}  # these columns often mix codes and names, such as TX and Texas
_MAX_CODE_LENGTH = 3


def parse_categories(column_name: str, value: str) -> set[str]:
    """Return the categories that `value` can denote in a sex, race or color column. `bro/grn` is brown and green."""
    if (attribute := get_attribute(column_name)) not in _VOCABULARIES:
        return set()
    pattern, categories_by_spelling = _compile_vocabulary(attribute)
    spellings = pattern.findall(value.replace("-", " "))
    return {category for spelling in spellings for category in categories_by_spelling[spelling]}


def list_filter_options(column_name: str, values: Iterable[str]) -> list[str]:
    """Return the sorted options that a filter on `values` can offer: their categories, or else the values."""
    known_values = [value for value in values if not is_missing_code(column_name, value)]
    return sorted({option for value in known_values for option in parse_categories(column_name, value) or [value]})


def compare_categorical(
    column_name: str, option: str, value: str, *, expand_option: bool, is_column_value: bool
) -> bool | None:
    """Return whether `value` equals the filter's `option`, or None if it may be an unrecognized spelling of it.

    Args:
        column_name: The normalized column name, which selects the vocabulary.
        option: One of the values that the filter lists.
        value: A subject's value.
        expand_option: `option` can be an abbreviation of `value`. The reverse is always allowed.
        is_column_value: Some subject has `option` verbatim, so the column's other values are distinct from it.
    """
    option, value = strip_optional_marks(option), strip_optional_marks(value)
    if option == value:
        return True
    if is_missing_code(column_name, option):
        return False
    attribute = get_attribute(column_name)
    option_categories, value_categories = parse_categories(column_name, option), parse_categories(column_name, value)
    if option_categories & value_categories:
        return True
    if _MIXED_COLORS & (option_categories | value_categories):
        return None
    if option_categories and value_categories:
        return False
    if option_categories or value_categories:
        if len(option) == len(value) == 1:  # two codes of one scheme, such as the races H and W
            return None if attribute == "sex" and option_categories else False
        is_other_race = attribute == "race" and is_column_value and not option_categories and option[:1] != value[:1]
        return False if is_other_race else None
    if is_column_value and attribute not in _LOCATION_ATTRIBUTES:
        expand_option = expand_option and option == _get_initials(value)
    is_possible_match = _may_abbreviate(value, option) or (expand_option and _may_abbreviate(option, value))
    return None if is_possible_match else False


def is_certain_match(column_name: str, option: str, value: str) -> bool:
    """Return whether `value` equals `option` under every interpretation of both, as a negated filter requires."""
    option, value = strip_optional_marks(option), strip_optional_marks(value)
    if option == value:
        return True
    option_categories = parse_categories(column_name, option)
    return len(option_categories) == 1 and option_categories == parse_categories(column_name, value)


def may_be_abbreviation(option: str, column_values: Collection[str]) -> bool:
    """Return False if `option` is a complete word: three letters with a vowel, in a column of mostly longer values."""
    option = strip_optional_marks(option)
    if len(option) < _MAX_CODE_LENGTH or not re.search("[aeiouy]", option):
        return True
    code_count = sum(len(value) <= _MAX_CODE_LENGTH and value.isalpha() for value in column_values)
    return code_count > 1 and 2 * code_count >= len(column_values)


def strip_optional_marks(text: str) -> str:
    """Return `text` without diacritics or periods after letters, both of which users type inconsistently."""
    text = strip_diacritics(text)
    return re.sub(r"(?<=[^\W\d])\.", "", text) if "." in text else text


def _get_initials(text: str) -> str:
    return "".join(word[0] for word in re.findall(r"\w+", text))


def _may_abbreviate(code: str, word: str) -> bool:
    """Return whether `code` has the first letter of `word` and others in order, as hbr has those of harbor.

    A code never abbreviates another code, so N differs from NE and from N1204.
    """
    if not (code.isalpha() and len(code) <= _MAX_CODE_LENGTH < len(word) and code[0] == word[0]):
        return False
    letters = iter(word)
    return all(letter in letters for letter in code) and sum(map(str.isalpha, word)) > _MAX_CODE_LENGTH


@cache
def _compile_vocabulary(attribute: str) -> tuple[re.Pattern[str], dict[str, set[str]]]:
    """Return a pattern that matches the spellings of `attribute`, longest first, and the categories of each."""
    categories_by_spelling: dict[str, set[str]] = {}
    for category, spellings in _VOCABULARIES[attribute].items():
        for spelling in category, *spellings.split():
            categories_by_spelling.setdefault(spelling.replace("_", " "), set()).add(category)
    alternatives = "|".join(sorted(categories_by_spelling, key=len, reverse=True))
    return re.compile(rf"\b(?:{alternatives})\b"), categories_by_spelling
