"""Conversion of workbook cells to text, with identifiers, merged ranges and errors as a spreadsheet displays them."""

import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, time
from typing import NamedTuple

lazy import python_calamine

from ghfr.inputs.manifests.sheet_details import CellPosition, SheetDetails, read_sheet_details
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.messages import format_count


class SheetRows(NamedTuple):
    """The `rows` below a header, and the stored value of each key cell that a number format changed."""

    rows: list[list[str]]
    stored_values: dict[CellPosition, str]


class Workbook:
    """The visible sheets of an .xlsx, .xlsm, .xlsb, .xls or .ods file. `name` is used in messages."""

    def __init__(self, name: str, content: bytes) -> None:
        self._name, self._content = name, content
        with self._translate_errors():
            workbook = python_calamine.load_workbook(io.BytesIO(content))
            self._sheets = {
                sheet.name: _load_sheet(workbook, sheet.name)
                for sheet in workbook.sheets_metadata
                if sheet.visible == python_calamine.SheetVisibleEnum.Visible
            }

    def read_first_rows(self, row_count: int) -> dict[str, list[list[str]]]:
        """Return the stored values in the first `row_count` rows, by sheet name."""
        return {
            sheet_name: [[*map(_format_value, row)] for row in sheet.to_python(skip_empty_area=False, nrows=row_count)]
            for sheet_name, sheet in self._sheets.items()
        }

    def read_rows(self, sheet_name: str, header_index: int, key_column_indices: Collection[int]) -> SheetRows:
        """Read the rows below `header_index`. Only `key_column_indices` keep a unit that a number format appends."""
        sheet = self._sheets[sheet_name]
        with self._translate_errors():
            values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            details = read_sheet_details(self._content, sheet_name, values)
        with suppress(python_calamine.MergedCellsNotSupported):  # an ODS file's ranges are in `details` already
            details.merged_ranges += sheet.merged_cell_ranges
        rows = [[*map(_format_value, row)] for row in values]
        self._check_formulas(sheet_name, details, rows[header_index], header_index)
        stored_values = {}
        for (row, column), text in (details.formatted_cells | details.error_cells).items():
            if header_index < row < len(rows):
                if column in key_column_indices:
                    stored_values[row - header_index - 1, column] = rows[row][column]
                elif _is_value_with_unit(text.strip(), rows[row][column]):
                    continue
                rows[row][column] = text.strip()
        _fill_merged_ranges(rows, details.merged_ranges, header_index)
        return SheetRows(rows[header_index + 1 :], stored_values)

    def _check_formulas(self, sheet_name: str, details: SheetDetails, header: list[str], header_index: int) -> None:
        """Raise `GhfrError` if the header or a named column has a formula without a stored result."""
        positions = sorted(
            (row, column)
            for row, column in details.uncalculated_cells
            if row == header_index or (row > header_index and column < len(header) and header[column])
        )
        if positions:
            raise GhfrError(
                f"{self._name} has {format_count(len(positions), 'formula')} with no stored result, the first in cell "
                f"{_format_reference(*positions[0])} of sheet {sheet_name!r}. Open it in Excel or LibreOffice, "
                "recalculate it and save it, or export values instead of formulas.",
                code=ErrorCode.UNCALCULATED_FORMULA,
            )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except python_calamine.PasswordError as error:
            message = f"{self._name} is password-protected. Save a copy without a password."
            raise GhfrError(message, code=ErrorCode.BAD_MANIFEST) from error
        except MemoryError, ImportError:
            raise
        except Exception as error:  # the ZIP, XML and BIFF parsers have no common base class
            message = f"{self._name} cannot be read as a workbook ({error}). Save it as .xlsx or 'CSV UTF-8'."
            raise GhfrError(message, code=ErrorCode.BAD_MANIFEST) from error


def _load_sheet(workbook: python_calamine.CalamineWorkbook, sheet_name: str) -> python_calamine.CalamineSheet:
    try:
        return workbook.get_sheet_by_name(sheet_name, load_merged_cells=True)
    except python_calamine.MergedCellsNotSupported:
        return workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)


def _format_value(value: object) -> str:
    """Return `value` as a CSV file would contain it, with dates in ISO 8601 order."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float):
        return f"{value:.15G}"
    if isinstance(value, python_calamine.CellError):
        return value.value
    return str(value.date() if isinstance(value, datetime) and value.time() == time() else value)


def _is_value_with_unit(text: str, stored_value: str) -> bool:
    """Return whether `text` only adds a unit, as in `80 kg`, which would stop a number from being parsed."""
    unit = text.removeprefix(stored_value)
    return bool(stored_value) and unit != text and not any(map(str.isdigit, unit))


def _fill_merged_ranges(
    rows: list[list[str]], ranges: list[tuple[CellPosition, CellPosition]], header_index: int
) -> None:
    """Repeat each merged value down its first column, in the rows that have other content.

    It is not repeated across columns, because that would turn a section heading into a path and a subject.
    """
    covered_cells = []
    for (top, left), (bottom, right) in ranges:
        for row in range(max(top, header_index + 1), min(bottom + 1, len(rows))):
            for column in range(left + (row == top), min(right + 1, len(rows[row]))):
                rows[row][column] = ""  # LibreOffice keeps the values that a merge hides
            if header_index < top < row and left < len(rows[row]):
                covered_cells.append((row, left, rows[top][left]))
    for row, column, text in covered_cells:
        if any(rows[row]):
            rows[row][column] = text


def _format_reference(row: int, column: int) -> str:
    """Return the A1-style reference of the zero-based `row` and `column`."""
    letters, column_number = "", column + 1
    while column_number:
        column_number, remainder = divmod(column_number - 1, 26)
        letters = chr(ord("A") + remainder) + letters
    return f"{letters}{row + 1}"
