"""Reading of CSV files and workbooks as text tables, with detection of the header row, delimiter and worksheet."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ghfr.inputs.images.reader import IMAGE_SUFFIXES
from ghfr.inputs.manifests.column_mapping import Layout, Upload
from ghfr.inputs.manifests.sheet_details import OLE_SIGNATURE
from ghfr.inputs.manifests.workbook_reader import Workbook
from ghfr.inputs.text_normalization import normalize_column_name, normalize_subject
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *_WORKBOOK_SUFFIXES)
MAX_COLUMN_COUNT = 16_384  # as in Excel
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", OLE_SIGNATURE)
_DELIMITERS = ",;\t|"
_MAX_HEADER_ROW_NUMBER = 50
_SENTINEL_LINE = "\0"  # appended to the text; it is parsed as a separate row unless a quote is unclosed

NumberedRow = tuple[int, list[str]]  # the row number that a spreadsheet displays, and the cells


class Table(NamedTuple):
    """The text of a CSV file or worksheet.

    Attributes:
        columns: The normalized column names.
        rows: The non-empty rows below the header.
        layout: The layout that matches the header.
        unformatted_subjects: The stored value of each subject that a number format changes, such as 123 for 000123.
    """

    columns: list[str]
    rows: list[NumberedRow]
    layout: Layout
    unformatted_subjects: Mapping[str, str]


class _HeaderCandidate(NamedTuple):
    row_number: int
    delimiter: str
    cells: list[str]


def get_table_name(source: Path | Upload) -> str:
    """Return the name of `source` for messages."""
    return source.name if isinstance(source, Upload) else str(source)


def read_table(source: Path | Upload, layouts: Sequence[Layout]) -> Table:
    """Read `source` with the first of `layouts` whose path column is in its header.

    Returns:
        The table, without blank rows and repeated headers.

    Raises:
        GhfrError: The file is unreadable or malformed, or no layout matches.
    """
    name = get_table_name(source)
    try:
        content = source.content if isinstance(source, Upload) else source.read_bytes()
    except OSError as error:
        raise GhfrError(f"Cannot read {name}: {error.strerror}.", code=ErrorCode.NO_FILE) from error
    is_workbook = name.lower().endswith(_WORKBOOK_SUFFIXES) or content.startswith(_WORKBOOK_SIGNATURES)
    table = _parse_workbook(name, content, layouts) if is_workbook else _parse_text(name, content, layouts)
    columns, path_column = table.columns, table.layout.path_column
    if duplicates := [column for column, count in Counter(columns).items() if column and count > 1]:
        raise GhfrError(f"{name} has two columns named {duplicates[0]}. Rename one.", code=ErrorCode.BAD_MANIFEST)
    path_index = columns.index(path_column)

    def is_repeated_header(cells: list[str]) -> bool:  # as in concatenated files
        has_path_name = len(cells) > path_index and normalize_column_name(cells[path_index]) == path_column
        return has_path_name and _normalize_header(cells) == columns

    data_rows = [
        (row_number, cells) for row_number, cells in table.rows if any(cells) and not is_repeated_header(cells)
    ]
    return table._replace(rows=data_rows)


def _parse_text(name: str, content: bytes, layouts: Sequence[Layout]) -> Table:
    try:
        lines = io.StringIO(content.decode(layouts[0].codec), newline="").readlines()
    except UnicodeError as error:
        raise _create_encoding_error(name, layouts[0], str(error)) from error
    candidates, limit_errors = _list_header_candidates(name, lines)
    for layout in layouts:
        for row_number, delimiter, cells in candidates:
            columns = _normalize_header(cells)
            if layout.path_column in columns:
                path_index = columns.index(layout.path_column)
                rows = _iter_text_rows(name, lines[row_number:], row_number + 1, delimiter, path_index)
                return Table(columns, list(rows), layout, {})
    if lines and "\0" in lines[0]:
        raise _create_encoding_error(name, layouts[0], "it contains null characters")
    if limit_errors:
        raise limit_errors[0]
    raise _create_missing_header_error(name, layouts[0], [candidate.cells for candidate in candidates])


def _list_header_candidates(name: str, lines: list[str]) -> tuple[list[_HeaderCandidate], list[GhfrError]]:
    """Split the first lines with every delimiter. Also return an error for each attempt that exceeds a size limit."""
    candidates, limit_errors = [], []
    for row_number, line in enumerate(lines[:_MAX_HEADER_ROW_NUMBER], 1):
        if (column_count := max(map(line.count, _DELIMITERS)) + 1) > MAX_COLUMN_COUNT:
            message = (
                f"{name} has {column_count:,} columns in row {row_number}, and the limit is {MAX_COLUMN_COUNT:,}. "
                "Remove the columns that are not needed, and check that each record is on a separate line."
            )
            limit_errors.append(GhfrError(message, code=ErrorCode.TOO_MANY_COLUMNS))
            continue
        for delimiter in _DELIMITERS:
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                candidates.append(_HeaderCandidate(row_number, delimiter, cells))
            except csv.Error:  # with the wrong delimiter, the entire line is one cell
                limit_errors.append(_create_long_cell_error(name, row_number))
    return candidates, limit_errors


def _iter_text_rows(
    name: str, lines: list[str], first_row_number: int, delimiter: str, path_index: int
) -> Iterator[NumberedRow]:
    """Yield the number and the cells of each row in `lines`.

    A quoted cell can span several lines, but not a line with an image path: two stray quotes would hide that row.

    Raises:
        GhfrError: `BAD_MANIFEST` at an unclosed quote, and `CELL_TOO_LONG` at a cell over `csv.field_size_limit`.
    """  # noqa: DOC501 (ruff mistakes the error factory for an exception class)
    reader = csv.reader([*lines, _SENTINEL_LINE], delimiter=delimiter, skipinitialspace=True)
    row_number, consumed_line_count = first_row_number, 0
    try:
        for cells in reader:
            if cells == [_SENTINEL_LINE]:
                return
            continuation_lines = lines[consumed_line_count + 1 : reader.line_num]
            if any(_has_image_path(line.split(delimiter), path_index) for line in continuation_lines):
                break
            if reader.line_num <= len(lines):
                yield row_number, [cell.strip() for cell in cells]
                row_number += 1
                consumed_line_count = reader.line_num
    except csv.Error as error:  # a cell exceeds `csv.field_size_limit`
        if reader.line_num == consumed_line_count + 1:
            raise _create_long_cell_error(name, row_number) from error
    message = f'{name} has an unclosed quote in row {row_number}. Close it, and write a quote within a cell as "".'
    raise GhfrError(message, code=ErrorCode.BAD_MANIFEST)


def _has_image_path(cells: list[str], path_index: int) -> bool:
    return len(cells) > path_index and Path(cells[path_index].strip().strip('"')).suffix.lower() in IMAGE_SUFFIXES


def _parse_workbook(name: str, content: bytes, layouts: Sequence[Layout]) -> Table:
    workbook = Workbook(name, content)
    first_rows = workbook.read_first_rows(_MAX_HEADER_ROW_NUMBER)
    for layout in layouts:
        header_indices = _find_sheet_headers(first_rows, layout.path_column)
        if not header_indices:
            continue
        sheet_names = [
            sheet_name
            for sheet_name in header_indices
            if not layout.sheet or normalize_column_name(sheet_name) == normalize_column_name(layout.sheet)
        ]
        if len(sheet_names) != 1:
            message = f"{name} has photos on the sheets {', '.join(header_indices)}. Select one with `Layout.sheet`."
            raise GhfrError(message, code=ErrorCode.WHICH_COLUMNS)
        (sheet_name,) = sheet_names
        header_index = header_indices[sheet_name]
        columns = _normalize_header(first_rows[sheet_name][header_index])
        return _read_sheet(workbook, sheet_name, header_index, columns, layout)
    raise _create_missing_header_error(name, layouts[0], [row for rows in first_rows.values() for row in rows])


def _find_sheet_headers(first_rows: Mapping[str, list[list[str]]], path_column: str) -> dict[str, int]:
    """Return the index of the first row that contains `path_column`, for each sheet that has such a row."""
    header_indices: dict[str, int] = {}
    for sheet_name, rows in first_rows.items():
        for row_index, cells in enumerate(rows):
            if path_column in _normalize_header(cells):
                header_indices[sheet_name] = row_index
                break
    return header_indices


def _read_sheet(workbook: Workbook, sheet_name: str, header_index: int, columns: list[str], layout: Layout) -> Table:
    key_columns = (layout.path_column, layout.subject_column)
    key_indices = [index for index, column in enumerate(columns) if column in key_columns]
    rows, stored_values = workbook.read_rows(sheet_name, header_index, key_indices)
    unformatted_subjects = {
        normalize_subject(rows[row_index][column_index]): normalize_subject(stored_value)
        for (row_index, column_index), stored_value in stored_values.items()
        if columns[column_index] == layout.subject_column
    }
    return Table(columns, list(enumerate(rows, header_index + 2)), layout, unformatted_subjects)


def _normalize_header(cells: Sequence[object]) -> list[str]:
    return list(map(normalize_column_name, cells))


def _create_long_cell_error(name: str, row_number: int) -> GhfrError:
    message = f"{name} has a cell of over {csv.field_size_limit():,} characters in row {row_number}. Shorten it."
    return GhfrError(message, code=ErrorCode.CELL_TOO_LONG)


def _create_encoding_error(name: str, layout: Layout, reason: str) -> GhfrError:
    return GhfrError(
        f"{name} is not {layout.encoding or 'UTF-8'} CSV text ({reason}). Save it as 'CSV UTF-8' or, to enroll or sync "
        'it, pass its encoding, as in `Layout.encoding="cp1252"` or `Layout.encoding="utf-16"`.',
        code=ErrorCode.WHICH_ENCODING,
    )


def _create_missing_header_error(name: str, layout: Layout, candidate_rows: list[list[str]]) -> GhfrError:
    """Build an error that lists the widest of `candidate_rows`, which is probably the header."""
    previews = ([cell.strip()[:40] for cell in cells if cell.strip()] for cells in candidate_rows)
    widest_row = max(previews, key=len, default=[])
    detail = f"; its columns seem to be: {', '.join(widest_row[:50])}" if widest_row else ""
    return GhfrError(
        f"{name} has no header with a {layout.path or 'path'} column{detail}. A manifest begins: "
        "path,subject,modality. To enroll or sync another system's export, specify its columns and rows once, as in "
        '`Layout.path="PhotoFile"` `Layout.subject="SID"` `Layout.rows="View=FRONT"`.',
        code=ErrorCode.WHICH_COLUMNS,
    )
