"""Parsing one metadata filter condition, such as `sex=f` or `born=1970..1980`, and matching values against it."""

import csv
import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from ghfr.inputs.text_normalization import casefold_text, normalize_column_name
from ghfr.metadata import categorical_matching, interval_parsing
from ghfr.metadata.attributes import get_attribute, is_missing_code
from ghfr.metadata.column_types import Column

FILTER_SYNTAX_HINT = "Write filters like sex=f, eyes=blue,grey, sex!=m, born=1970..1980 or height>=180."

_CONDITION_PATTERN = re.compile(r"(?P<column>[^=!<>]+)(?P<operator>!=|<=|>=|=|<|>)(?P<operand>[^=<>].*)")
_RANGE_SEPARATOR_PATTERN = re.compile(r" to | ?[-\u2013\u2014] ?")
_ORDERED_TYPES = ("number", "date", "height")
_EXPECTED_FORMAT_BY_TYPE = {
    "number": "a number",
    "date": "a date such as 1980 or 1980-12-31",
    "height": "a height such as 180, 1.80 or 5'11\"",
    "text": "a number, a date or a height",
}


class TypedInterval(NamedTuple):
    """The half-open interval [`start`, `stop`) of values of the column type `value_type`."""

    value_type: str
    start: float
    stop: float


class RangeOption(NamedTuple):
    """A range in a condition: its source `text`, and one interval for each type that the text can be parsed as."""

    text: str
    intervals: tuple[TypedInterval, ...]

    def __str__(self) -> str:
        return self.text


Option = str | RangeOption  # one comma-separated alternative: a casefolded categorical value, or a range


@dataclass(frozen=True)
class Condition:
    """A parsed condition: a value of `column` must match any of `options` or, if `is_negated`, none of them."""

    text: str
    column: Column
    options: tuple[Option, ...]
    is_negated: bool = False

    def is_comparable(self, value: str) -> bool:
        """Return whether the casefolded `value` is comparable. A missing-value code is only if an option names it."""
        if self.column.type != "text" and not self.column.parse_value(value):
            return False
        if not is_missing_code(self.column.name, value):
            return True
        return any(
            is_missing_code(self.column.name, str(option)) and self._match_value(option, value)
            for option in self.options
        )

    def match_values(self, option: Option, values: Collection[str]) -> list[bool | None]:
        """Return whether each of a column's casefolded `values` matches `option`, with None where that is uncertain."""
        if isinstance(option, RangeOption):
            return [self._match_range(option, value) for value in values]
        may_be_abbreviation = categorical_matching.may_be_abbreviation(option, values)
        is_column_value = categorical_matching.strip_optional_marks(option) in map(
            categorical_matching.strip_optional_marks, values
        )
        return [self._match_value(option, value, may_be_abbreviation, is_column_value) for value in values]

    def rejoin_options(self, values: Collection[str]) -> Self:
        """Return a copy with one option if the options, joined by commas, are among `values`, as `doe, jo` may be."""
        if len(self.options) < 2:
            return self
        joined_text = ", ".join(option for option in self.options if isinstance(option, str))
        spellings = tuple(text for text in (joined_text, joined_text.replace(", ", ",")) if text in values)
        return replace(self, options=spellings) if spellings else self

    def _match_value(
        self, option: Option, value: str, may_be_abbreviation: bool = False, is_column_value: bool = False
    ) -> bool | None:
        if isinstance(option, RangeOption):
            return self._match_range(option, value)
        if self.is_negated:
            return categorical_matching.is_certain_match(self.column.name, option, value)
        return categorical_matching.compare_categorical(
            self.column.name, option, value, expand_option=may_be_abbreviation, is_column_value=is_column_value
        )

    def _match_range(self, option: RangeOption, value: str) -> bool | None:
        """Return whether `value` overlaps `option` or, if negated, lies within it. Return None if it is unparsable.

        An imprecise value that only overlaps the range may be inside or outside it, so both `=` and `!=` keep it.
        """
        pairs = [
            (interval, value_start, value_stop)
            for interval in option.intervals
            for value_start, value_stop in interval_parsing.parse_intervals(
                interval.value_type, value, self.column.date_order
            )
        ]
        if not pairs:
            return None
        if self.is_negated:
            return all(interval.start <= start and stop <= interval.stop for interval, start, stop in pairs)
        return any(start < interval.stop and interval.start < stop for interval, start, stop in pairs)


def parse_condition(text: str, columns: Mapping[str, Column]) -> Condition:
    """Parse `text` as a condition on one of `columns`, which are keyed by name.

    Returns:
        The condition, with an option for each comma-separated value of an `=` or `!=` comparison.

    Raises:
        ValueError: If `text` is malformed, names no column, or has an operand of the wrong type.
    """
    text = " ".join(text.split())
    match = _CONDITION_PATTERN.fullmatch(text)
    if not match:
        raise ValueError("expected a column name, a comparison operator and a value")
    name, operator, operand = normalize_column_name(match["column"]), match["operator"], casefold_text(match["operand"])
    column = columns.get(name)
    if column is None:
        raise ValueError(f"there is no column {name!r}")
    if column.type == "text" and get_attribute(name) == "height":
        with suppress(ValueError):  # its stored type may predate a notation, such as N70, or most values may be words
            return parse_condition(text, {name: replace(column, type="height")})
    if operator not in ("=", "!="):
        return Condition(text, column, (_parse_inequality(column, operator, operand),))
    option_texts = next(csv.reader([operand], skipinitialspace=True))
    options = tuple(_parse_option(column, option_text.strip()) for option_text in option_texts)
    return Condition(text, column, options, is_negated=operator == "!=")


def _parse_inequality(column: Column, operator: str, operand: str) -> RangeOption:
    intervals = []
    for value_type, (start, stop) in _parse_bound(column, operand).items():
        limits = {"<": (-math.inf, start), "<=": (-math.inf, stop), ">": (stop, math.inf), ">=": (start, math.inf)}
        intervals.append(TypedInterval(value_type, *limits[operator]))
    return RangeOption(operand, tuple(intervals))


def _parse_option(column: Column, text: str) -> Option:
    """Parse one alternative. In a column of an ordered type, a dash or `to` may replace `..` in a range."""
    lower_text, range_operator, upper_text = (part.strip() for part in text.partition(".."))
    if not lower_text and not upper_text:
        raise ValueError("a value is missing")
    if range_operator:
        return _parse_range(column, text, lower_text, upper_text)
    if column.type == "text":
        return text
    if not column.parse_value(text):  # a single value, such as 1980-12-31 or 6-2, takes precedence over a range
        for separator in _RANGE_SEPARATOR_PATTERN.finditer(text):
            lower_text, upper_text = text[: separator.start()], text[separator.end() :]
            if column.parse_value(lower_text) and column.parse_value(upper_text):
                return _parse_range(column, text, lower_text, upper_text)
    return _parse_range(column, text, text, text)


def _parse_range(column: Column, text: str, lower_text: str, upper_text: str) -> RangeOption:
    """Parse the inclusive range from `lower_text` to `upper_text`. An empty bound is unlimited."""
    unlimited = dict.fromkeys(_ORDERED_TYPES, (-math.inf, math.inf))
    lower_bounds = _parse_bound(column, lower_text) if lower_text else unlimited
    upper_bounds = _parse_bound(column, upper_text) if upper_text else unlimited
    intervals = [
        TypedInterval(value_type, lower_bounds[value_type][0], upper_bounds[value_type][1])
        for value_type in lower_bounds
        if value_type in upper_bounds
    ]
    nonempty_intervals = tuple(interval for interval in intervals if interval.start < interval.stop)
    if not nonempty_intervals:
        raise ValueError(f"the range {text!r} is empty; its lower bound must not exceed its upper bound")
    return RangeOption(text, nonempty_intervals)


def _parse_bound(column: Column, text: str) -> dict[str, interval_parsing.Interval]:
    """Return the interval that `text` denotes, by type. In a text column, every ordered type is tried."""
    value_types = _ORDERED_TYPES if column.type == "text" else [column.type]
    bounds_by_type = {}
    for value_type in value_types:
        interpretations = interval_parsing.parse_intervals(value_type, text, column.date_order)
        if len(interpretations) > 1:
            raise ValueError(f"{text!r} is an ambiguous date; write it like 1980-12-31")
        if interpretations:
            bounds_by_type[value_type] = interpretations[0]
    if not bounds_by_type:
        raise ValueError(f"{text!r} is not {_EXPECTED_FORMAT_BY_TYPE[column.type]}")
    return bounds_by_type
