"""Detection of the personal attribute that a column's name denotes, and of each attribute's missing-value codes.

Column names and values are already casefolded. The three-letter names and codes are those of FBI EBTS and NCIC.
"""

import re
from functools import lru_cache

from ghfr.metadata.interval_parsing import is_placeholder

DATE_COLUMN = re.compile(r"(^|_)(born|dob|d\.o\.b\.?|year|photographed|dt)(_|$)|birth|date(?!d)|datum")
HEIGHT_COLUMN = re.compile(r"height|stature|(^|_)(hgt|ht)(_|$)")

# A column such as sex_offender, hair_length or age_group has an attribute in its name, but stores something else.
_OTHER_PROPERTIES = r"offen[cdsz]|crime|length|style|texture|shape|glasses|wear|quality|image|scan|sample|track|count"
_CATEGORIES = r"group|band|class|categor|rank|index|diff|change"


def _compile_column_pattern(names: str, excluded_suffixes: str = _OTHER_PROPERTIES) -> re.Pattern[str]:
    """Match one of `names` as a word of a column name. Common qualifiers need no separator, as in HairColorCode."""
    prefix = r"(?<![a-z])(?<!facial_)(subject|person|offender|inmate|left|right|body)?"
    suffix = r"(s|colou?r|clr|code|cd|desc|description|lb|kg)*(?![a-z])"
    return re.compile(rf"{prefix}({names}){suffix}(?!_({excluded_suffixes}))")


_COLUMN_PATTERNS = {
    "sex": _compile_column_pattern("sex|gender"),
    "race": _compile_column_pattern("race|rac"),
    "ethnicity": _compile_column_pattern("ethnicity|eth|etn"),
    "color": _compile_column_pattern("eye|iris|hair|hai|shc"),
    "skin": _compile_column_pattern("skin|skn|skin_?tone|complexion"),
    "state": _compile_column_pattern("state|province|canton"),
    "country": _compile_column_pattern("pob|ctz|citizenship|nationality|birth_?place|place_of_birth|country"),
    "name": _compile_column_pattern("name|nam"),
    "height": HEIGHT_COLUMN,
    "measurement": _compile_column_pattern(
        "weight|wgt|wght|wt|mass|lb|kg|pound|gewicht|poids|peso|age|alter|edad|bmi|waist|chest|shoe"
        "|(körper)?gr(ö|oe)sse|taille|estatura|altura",
        _CATEGORIES,
    ),
    "date": DATE_COLUMN,
}

_MISSING_CATEGORY = r"u|x+|unkn?|unspecified|undetermined|unreported|not (stated|recorded|reported|specified)"
_MISSING_MEASUREMENT = r"(n?0+|9{3,}|-1|-9+)([.,]0+)? ?(lbs?|kg|cm|in)?|u|x+"
_MISSING_CODES = {
    "sex": re.compile(rf"{_MISSING_CATEGORY}|9"),  # ISO/IEC 5218 also has 0, but many tables code sex as 0 and 1
    "race": re.compile(_MISSING_CATEGORY),
    "ethnicity": re.compile(_MISSING_CATEGORY),
    "color": re.compile(_MISSING_CATEGORY),
    "skin": re.compile(_MISSING_CATEGORY),
    "state": re.compile(r"xx"),
    "country": re.compile(r"xx"),
    "name": re.compile(r"unknown (amnesia|deceased), ?xx|doe, ?(john|jane)"),
    "height": re.compile(_MISSING_MEASUREMENT),
    "measurement": re.compile(_MISSING_MEASUREMENT),
}
_MIN_DATE_LENGTH = 6  # characters; a shorter 0 or 9 is a value in a column such as birth_order


@lru_cache(maxsize=1024)
def get_attribute(column_name: str) -> str | None:
    """Return the key of `_COLUMN_PATTERNS` that first matches `column_name`, or None."""
    return next((attribute for attribute, pattern in _COLUMN_PATTERNS.items() if pattern.search(column_name)), None)


def is_missing_code(column_name: str, value: str) -> bool:
    """Return whether `value` is a code for "unknown" in this column, as 000 is for a weight and U for a race."""
    if value == "xxx":  # EBTS uses it in most coded fields, whatever their columns are named
        return True
    attribute = get_attribute(column_name)
    if attribute == "date":
        return len(value) >= _MIN_DATE_LENGTH and is_placeholder(value)
    return attribute is not None and bool(_MISSING_CODES[attribute].fullmatch(value))
