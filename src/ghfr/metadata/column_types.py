"""Inference of a metadata column's type and date order from its name and values."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from ghfr.inputs.manifests.column_mapping import DATE_ORDERS
from ghfr.metadata.attributes import DATE_COLUMN, HEIGHT_COLUMN
from ghfr.metadata.interval_parsing import SERIAL_DATE, Interval, is_number, is_placeholder, parse_intervals
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

_NAME_PATTERNS = {"date": DATE_COLUMN, "height": HEIGHT_COLUMN}
# Values that parse as the type, but could equally be plain numbers.
_NUMERIC_VALUE_PATTERNS = {"date": SERIAL_DATE, "height": re.compile(r"n?[\d.,;| ]+")}
_DATE_ORDER_LABELS = {"dmy": "day first", "mdy": "month first"}


@dataclass(frozen=True)
class Column:
    """A typed column of a gallery's metadata.

    Attributes:
        name: The normalized column name.
        type: `"text"`, `"number"`, `"date"` or `"height"`.
        date_order: `"dmy"` or `"mdy"`, or None if no date in the column has required an order.
    """

    name: str
    type: str = "text"
    date_order: str | None = None

    def __str__(self) -> str:
        return f"{self.type} ({_DATE_ORDER_LABELS[self.date_order]})" if self.date_order else self.type

    def parse_value(self, value: str) -> list[Interval]:
        """Return the intervals that the casefolded `value` can denote in this column."""
        return parse_intervals(self.type, value, self.date_order)

    def is_valid_value(self, value: str) -> bool:
        """Return whether the casefolded `value` has this column's type or is a placeholder for a missing value."""
        return self.type == "text" or bool(self.parse_value(value)) or is_placeholder(value)


def infer_column_type(name: str, values: Collection[str]) -> str:
    """Return the type of the majority of the distinct, casefolded `values` in the column `name`.

    Plain numbers count as dates or heights only if `name` or over a tenth of the parsable values indicates that type.
    A matching `name` also lowers the required fraction of parsable values to about a quarter.
    """
    values = [value for value in values if not is_placeholder(value)] or values
    for column_type, name_pattern in _NAME_PATTERNS.items():
        parsable_values = [value for value in values if parse_intervals(column_type, value)]
        parsable_count = len(parsable_values)
        is_plausible = parsable_count > 0 or all(map(is_placeholder, values))
        if name_pattern.search(name) and is_plausible and 4 * parsable_count >= len(values) - 1:
            return column_type
        unambiguous_count = sum(not _NUMERIC_VALUE_PATTERNS[column_type].fullmatch(value) for value in parsable_values)
        if 2 * parsable_count > len(values) and 10 * unambiguous_count > parsable_count:
            return column_type
    return "number" if 2 * sum(map(is_number, values)) > len(values) else "text"


def resolve_date_order(
    column: Column, values: Collection[str], *, requested_order: str | None, default_order: str | None
) -> Column:
    """Return the date `column` with the order that `values` imply or, if they are ambiguous, the user's order.

    Args:
        column: The column, with any date order that it already has.
        values: Its casefolded values.
        requested_order: The order that the user passed to this command. Without it, an existing order is retained.
        default_order: The order in the gallery's stored layout.

    Raises:
        GhfrError: The order is ambiguous and unspecified, or the majority of `values` contradict the existing order.
    """
    evidence, ambiguous_value = _collect_order_evidence(values)
    if column.date_order and not requested_order:
        _check_order_unchanged(column.name, column.date_order, evidence)
        return column
    if not evidence and not ambiguous_value:
        return column
    if len(evidence) == 1:
        return replace(column, date_order=next(iter(evidence)))
    if date_order := requested_order or default_order:
        return replace(column, date_order=date_order)
    if evidence:
        detail = " and ".join(examples[0] for examples in evidence.values()) + " disagree"
    else:
        detail = f"{ambiguous_value} may be either"
    raise GhfrError(
        f"Do the dates in {column.name} have the day or the month first? {detail}. Specify the date order with "
        '`Layout.date_order="dmy"` or `Layout.date_order="mdy"`, or write dates like 1980-12-31.',
        code=ErrorCode.WHICH_DATE_ORDER,
    )


def _collect_order_evidence(values: Collection[str]) -> tuple[dict[str, list[str]], str | None]:
    """Return the values that are valid in only one date order, by order, and a value that differs between both."""
    evidence: dict[str, list[str]] = {}
    ambiguous_value = None
    for value in values:
        intervals_by_order = {order: parse_intervals("date", value, order) for order in DATE_ORDERS}
        valid_orders = [order for order in DATE_ORDERS if intervals_by_order[order]]
        if len(valid_orders) == 1:
            evidence.setdefault(valid_orders[0], []).append(value)
        elif intervals_by_order["dmy"] != intervals_by_order["mdy"]:
            ambiguous_value = value
    return evidence, ambiguous_value


def _check_order_unchanged(column_name: str, date_order: str, evidence: dict[str, list[str]]) -> None:
    """Raise `GhfrError` if `evidence` has more values in the opposite order than in `date_order`."""
    for other_order, examples in evidence.items():
        if len(examples) > len(evidence.get(date_order, ())):
            raise GhfrError(
                f"The dates in {column_name} have been {_DATE_ORDER_LABELS[date_order]}, but {examples[0]} is "
                f"{_DATE_ORDER_LABELS[other_order]}. Write it like 1980-12-31 or, if the entire column has changed, "
                f'specify the date order with `Layout.date_order="{other_order}"`.',
                code=ErrorCode.WHICH_DATE_ORDER,
            )
