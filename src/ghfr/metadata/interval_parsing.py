"""Parsing of casefolded numbers, dates and heights as the half-open intervals that they can denote.

A year covers all its days, and a height in inches covers half an inch on each side. An ambiguous value has one
interval for each interpretation, and an unparsable value has none. Dates are in proleptic Gregorian ordinals, and
heights in units of 0.01 mm. Galleries store checksums of the intervals' `repr`, so their units and types are fixed.
"""

import calendar
import math
import re
from datetime import date
from functools import lru_cache

Interval = tuple[float, float]
_DateFields = tuple[str, str | int, str | int]  # the year's digits, the month and the day; 0 means unknown

_VALUE_SEPARATOR = re.compile(r"[;|]")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+|,\d\d?)?")  # excludes 1,800, whose comma is ambiguous

_TIME_SUFFIX = re.compile(r"(,? |t)\d\d?:\d\d.*")
_DELIMITED_DATE = re.compile(r"(\w+?)(?:st|nd|rd|th)?[-/., ]+(\w+?)(?:st|nd|rd|th)?(?:[-/., ]+(\w+))?\.?")
_COMPACT_DATE = re.compile(r"(\d\d?)([a-z]{3})(\d{4}|\d\d)")  # as in 04mar1975
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
_VALID_YEARS = range(1800, 2200)
_MAX_FUTURE_YEARS = 10  # for a two-digit year
SERIAL_DATE = re.compile(r"\d{5}([.,]\d+)?")  # a spreadsheet's day count, with an optional time of day
_SERIAL_DATE_EPOCH = date(1899, 12, 30).toordinal()
_VALID_SERIAL_DAYS = range(10_000, 60_000)  # 1927 to 2064; shorter numbers are years
# The sentinel values that databases and spreadsheets write for a missing date.
_PLACEHOLDER = re.compile(
    r"[0\W]*|[9\W]*|(0001|1753|1800|1899|9999)\W?\d\d\W?\d\d"
    r"|1900\W?0?[01]\W?0?[01]|0?[01]\W?0?[01]\W?1[89]00|(12\W?3[01]|3[01]\W?12)\W?(1899|9999)"
)

_UNITS_PER_CM, _UNITS_PER_INCH = 1000, 2540  # integers, so that adjacent intervals share their bounds exactly
_FEET_AND_INCHES = re.compile(
    r"([3-8]) ?(?:['\u2019\u2032`-]|ft\.?|feet|foot) ?-?"
    r"(?:(\d\d?(?:\.\d)?) ?(?:[\"'\u201d\u2019\u2032]*|in\.?|inches))?"
)
_EBTS_FEET_AND_INCHES = re.compile(r"([3-7])(0\d|1[01])")  # 510 is 5 ft 10 in
_EBTS_INCHES = re.compile(r"n(\d\d)")
_NUMBER_AND_UNIT = re.compile(r"(\d+(?:[.,]\d+)?) ?(cm|m|in\.?|inches|\"|)")


@lru_cache(maxsize=1 << 16)  # every filter parses all values of its column
def parse_intervals(column_type: str, text: str, date_order: str | None = None) -> list[Interval]:
    """Return the sorted intervals that `text` can denote. The list is cached, so do not modify it.

    Args:
        column_type: `"date"` or `"height"`. Any other type is parsed as a number.
        text: A casefolded value, or several separated by `;` or `|`. If any is unparsable, the result is empty.
        date_order: `"dmy"` or `"mdy"`, or None to accept both.
    """
    if len(parts := _VALUE_SEPARATOR.split(text)) > 1:
        values = [part.strip() for part in parts]
        results = [parse_intervals(column_type, value, date_order) for value in values if not is_placeholder(value)]
        return sorted({interval for intervals in results for interval in intervals}) if all(results) else []
    if column_type == "date":
        return _parse_date(text, date_order)
    return _parse_height(text) if column_type == "height" else _parse_number(text)


def is_placeholder(text: str) -> bool:
    """Return whether `text` is a sentinel for an unknown date or height, such as 000 or 1900-01-01."""
    return bool(_PLACEHOLDER.fullmatch(_TIME_SUFFIX.sub("", text)))


def is_number(text: str) -> bool:
    """Return whether `text` is a decimal number without digit grouping."""
    return bool(_NUMBER.fullmatch(text))


def _parse_number(text: str) -> list[Interval]:
    if not is_number(text):
        return []
    number = float(text.replace(",", "."))
    return [(number, math.nextafter(number, math.inf))]


def _parse_date(text: str, date_order: str | None) -> list[Interval]:
    text = _TIME_SUFFIX.sub("", text)
    if is_placeholder(text):
        return []
    if SERIAL_DATE.fullmatch(text):
        serial_day = int(text[:5])
        ordinal = _SERIAL_DATE_EPOCH + serial_day
        return [(ordinal, ordinal + 1)] if serial_day in _VALID_SERIAL_DAYS else []
    intervals = (
        _build_date_interval(year, int(month), int(day))
        for year_digits, month, day in _parse_date_fields(text, date_order)
        for year in _expand_year(year_digits)
    )
    return sorted({interval for interval in intervals if interval})


def _parse_date_fields(text: str, date_order: str | None) -> list[_DateFields]:
    """Return every interpretation of `text` as a year, month and day, without checking their ranges."""
    if re.fullmatch(r"\d{4}(\.0)?", text):
        return [(text[:4], 0, 0)]
    if re.fullmatch(r"\d{8}", text):
        return [(text[:4], text[4:6], text[6:]), *_apply_date_order(text[:2], text[2:4], text[4:], date_order)]
    if not (match := _DELIMITED_DATE.fullmatch(text) or _COMPACT_DATE.fullmatch(text)):
        return []
    tokens = [token for token in match.groups() if token]
    named_month = next((_MONTH_NUMBERS[token] for token in tokens if token in _MONTH_NUMBERS), 0)
    numbers = [token for token in tokens if token.isdecimal() and len(token) <= 4]
    if len(numbers) + bool(named_month) != len(tokens):
        return []
    if len(numbers[0]) == 4:  # the year comes first
        if named_month:
            return [(numbers[0], named_month, numbers[1] if len(numbers) == 2 else 0)]
        return [(numbers[0], numbers[1], numbers[2] if len(numbers) == 3 else 0)]
    if named_month:
        return [(numbers[-1], named_month, numbers[0] if len(numbers) == 2 else 0)]
    if len(numbers) == 2:
        return [(numbers[1], numbers[0], 0)] if len(numbers[1]) == 4 else []
    return _apply_date_order(numbers[0], numbers[1], numbers[2], date_order)


def _apply_date_order(first: str, second: str, year: str, date_order: str | None) -> list[_DateFields]:
    """Assign `first` and `second` to the month and day in `date_order`, or in both orders if it is None."""
    fields_by_order: dict[str, _DateFields] = {"mdy": (year, first, second), "dmy": (year, second, first)}
    return [fields for order, fields in fields_by_order.items() if date_order in (None, order)]


def _expand_year(digits: str) -> list[int]:
    """Return the years that `digits` can denote. Two digits are in either century, unless that is far in the future."""
    if len(digits) == 2:
        max_year = date.today().year + _MAX_FUTURE_YEARS
        return [year for year in (1900 + int(digits), 2000 + int(digits)) if year <= max_year]
    return [int(digits)] if int(digits) in _VALID_YEARS else []


def _build_date_interval(year: int, month: int, day: int) -> Interval | None:
    """Return the ordinals of a year, month or day, or None if it is invalid. A `month` or `day` of 0 is unknown."""
    if month > 12 or (day and not month):
        return None
    last_month = month or 12
    _, day_count = calendar.monthrange(year, last_month)
    if day > day_count:
        return None
    first_date, last_date = date(year, month or 1, day or 1), date(year, last_month, day or day_count)
    return first_date.toordinal(), last_date.toordinal() + 1


def _parse_height(text: str) -> list[Interval]:
    """Parse a height. A number without a unit has the only unit that makes it a plausible human height."""
    if match := _FEET_AND_INCHES.fullmatch(text) or _EBTS_FEET_AND_INCHES.fullmatch(text):
        feet, inches = int(match[1]), float(match[2] or 0)
        return [_build_height_interval(12 * feet + inches, _UNITS_PER_INCH)] if inches < 12 else []
    if match := _EBTS_INCHES.fullmatch(text):
        text = f"{match[1]} in"
    if not (match := _NUMBER_AND_UNIT.fullmatch(text)):
        return []
    number, unit = float(match[1].replace(",", ".")), match[2]
    if unit in ("m", "") and 0.85 <= number < 2.75:
        return [_build_height_interval(100 * number, _UNITS_PER_CM)]
    if unit in ("cm", "") and 85 <= number < 275:
        return [_build_height_interval(number, _UNITS_PER_CM)]
    if unit not in ("m", "cm") and 36 <= number < (108 if unit else 85):
        return [_build_height_interval(number, _UNITS_PER_INCH)]
    return []


def _build_height_interval(height: float, unit_size: int) -> Interval:
    """Return the interval that rounds to `height`, which is measured in multiples of `unit_size`."""
    center = round(height * unit_size)
    return center - unit_size // 2, center + unit_size // 2
