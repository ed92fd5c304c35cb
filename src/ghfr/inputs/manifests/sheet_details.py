"""Parsers for worksheet properties that calamine omits: number formats, uncalculated formulas and ODS merged ranges."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from xml.etree.ElementTree import Element, fromstring, iterparse

lazy import xlrd

from ghfr.inputs.manifests.number_formats import format_identifier, is_identifier_format

CellPosition = tuple[int, int]  # zero-based row and column
CellValues = Sequence[Sequence[object]]

OLE_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_FORMULA_TAG = re.compile(rb"[<:]f[ >/]")
_ODF_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODF_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_ODF_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_CALC_VALUE_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
_QUANTITY_TEXT = re.compile(r"(0|[1-9]\d*|[1-9]\d{0,2}([.,'\u2019\s]\d{3})+)([.,]\d+)?(E[+-]\d+)?|\D*")
_MAX_ROW_COUNT = 1 << 20


@dataclass
class SheetDetails:
    """The properties of one worksheet that calamine does not report.

    Attributes:
        formatted_cells: The displayed text of each cell whose number format produces an identifier.
        error_cells: The text of each ODS cell that has an error value.
        uncalculated_cells: The cells that have a formula without a stored result.
        merged_ranges: The top-left and bottom-right cells of each merged range.
    """

    formatted_cells: dict[CellPosition, str] = field(default_factory=dict)
    error_cells: dict[CellPosition, str] = field(default_factory=dict)
    uncalculated_cells: list[CellPosition] = field(default_factory=list)
    merged_ranges: list[tuple[CellPosition, CellPosition]] = field(default_factory=list)

    def apply_format(self, values: CellValues, row: int, column: int, format_code: str) -> None:
        """Record the displayed text of `values[row][column]` if `format_code` produces an identifier."""
        value = values[row][column] if row < len(values) and column < len(values[row]) else ""
        if value != "" and (text := format_identifier(value, format_code)):
            self.formatted_cells[row, column] = text


def read_sheet_details(content: bytes, sheet_name: str, values: CellValues) -> SheetDetails:
    """Read the details of one sheet, whose stored `values` calamine has read. An .xlsb file yields none."""
    if content.startswith(OLE_SIGNATURE):
        return _read_xls_details(content, sheet_name, values)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        if "xl/workbook.xml" in members:
            return _read_xlsx_details(archive, members, sheet_name, values)
        return _read_ods_details(archive, sheet_name, values) if "content.xml" in members else SheetDetails()


def _read_xls_details(content: bytes, sheet_name: str, values: CellValues) -> SheetDetails:
    details = SheetDetails()
    with xlrd.open_workbook(
        file_contents=content,
        formatting_info=True,
        on_demand=True,
        ragged_rows=True,
        logfile=io.StringIO(),
        ignore_workbook_corruption=True,
    ) as workbook:
        format_codes = {
            style.xf_index: format_code
            for style in workbook.xf_list
            if is_identifier_format(format_code := workbook.format_map[style.format_key].format_str or "")
        }
        sheet = workbook.sheet_by_name(sheet_name)
        for row in range(sheet.nrows):
            for column in range(sheet.row_len(row)):
                if format_code := format_codes.get(sheet.cell_xf_index(row, column)):
                    details.apply_format(values, row, column, format_code)
    return details


def _read_xlsx_details(
    archive: zipfile.ZipFile, members: dict[str, str], sheet_name: str, values: CellValues
) -> SheetDetails:
    def read_member(name: str) -> bytes:
        return archive.read(members[name.lower()])

    workbook = fromstring(read_member("xl/workbook.xml"))
    sheet = next(sheet for sheet in workbook.iterfind("{*}sheets/{*}sheet") if sheet.get("name") == sheet_name)
    relationship_id = next(value for name, value in sheet.items() if name.endswith("}id"))
    relationships = fromstring(read_member("xl/_rels/workbook.xml.rels"))
    targets = {relationship.get("Id"): relationship.get("Target", "") for relationship in relationships}
    target = targets[relationship_id].lstrip("/")
    sheet_xml = read_member(posixpath.normpath(target if target.startswith("xl/") else f"xl/{target}"))
    format_codes = _parse_xlsx_formats(read_member("xl/styles.xml")) if "xl/styles.xml" in members else {}
    details = SheetDetails()
    if not format_codes and not _FORMULA_TAG.search(sheet_xml):
        return details
    zero_result_cells, calculated_columns = [], set()
    for row, column, cell in _iter_xlsx_cells(sheet_xml):
        if format_code := format_codes.get(cell.get("s", "0")):
            details.apply_format(values, row, column, format_code)
        if len(cell) and cell[0].tag.endswith("}f"):
            result, cell_type = cell.findtext("{*}v"), cell.get("t")
            if result == "0":
                zero_result_cells.append((row, column))
            elif result or cell_type == "inlineStr" or (result == "" and cell_type == "str"):
                calculated_columns.add(column)
            else:
                details.uncalculated_cells.append((row, column))
    # XlsxWriter stores 0 as every formula's result, and asks the spreadsheet to recalculate on load.
    if any(settings.get("fullCalcOnLoad") in ("1", "true") for settings in workbook.iterfind("{*}calcPr")):
        details.uncalculated_cells += [
            position for position in zero_result_cells if position[1] not in calculated_columns
        ]
    return details


def _parse_xlsx_formats(styles_xml: bytes) -> dict[str, str]:
    """Return the identifier format codes by style index. No built-in format is one."""
    styles = fromstring(styles_xml)
    codes_by_id = {item.get("numFmtId"): item.get("formatCode", "") for item in styles.iterfind("{*}numFmts/{*}numFmt")}
    return {
        str(index): format_code
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if is_identifier_format(format_code := codes_by_id.get(style.get("numFmtId"), ""))
    }


def _iter_xlsx_cells(sheet_xml: bytes) -> Iterator[tuple[int, int, Element]]:
    """Yield each cell's row index, column index and element. One without a reference follows the previous one."""
    row_number, column_indices = 0, dict[str, int]()
    for _, element in iterparse(io.BytesIO(sheet_xml)):
        if not element.tag.endswith("}row"):
            continue
        row_number, column = int(element.get("r", row_number + 1)), -1
        for cell in element:
            if (letters := cell.get("r", "").rstrip("0123456789")) and letters not in column_indices:
                column_indices[letters] = _parse_column_letters(letters)
            column = column_indices[letters] if letters else column + 1
            yield row_number - 1, column, cell
        element.clear()


def _parse_column_letters(letters: str) -> int:
    return sum((int(letter, 36) - 9) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def _read_ods_details(archive: zipfile.ZipFile, sheet_name: str, values: CellValues) -> SheetDetails:
    """Read an ODS sheet. Its cells store their displayed text, so no format code is interpreted."""
    details, row = SheetDetails(), 0
    with archive.open("content.xml") as file:
        for _, element in iterparse(file):
            if element.tag == f"{_ODF_TABLE}table-row":
                row_count = int(element.get(f"{_ODF_TABLE}number-rows-repeated", 1))
                _add_ods_row(details, element, range(row, min(row + row_count, _MAX_ROW_COUNT)), values)
                row += row_count
                element.clear()
            elif element.tag == f"{_ODF_TABLE}table":
                if element.get(f"{_ODF_TABLE}name") == sheet_name:
                    break
                details, row = SheetDetails(), 0
    return details


def _add_ods_row(details: SheetDetails, element: Element, rows: range, values: CellValues) -> None:
    column, width = 0, len(values[0]) if values else 0
    for cell in element:
        column_count = int(cell.get(f"{_ODF_TABLE}number-columns-repeated", 1))
        columns = range(column, min(column + column_count, width))
        column += column_count
        if not rows or not columns:
            continue
        row_span, column_span = (int(cell.get(f"{_ODF_TABLE}number-{axis}-spanned", 1)) for axis in ("rows", "columns"))
        if row_span * column_span > 1:
            details.merged_ranges.append(
                ((rows[0], columns[0]), (rows[0] + row_span - 1, columns[0] + column_span - 1))
            )
        paragraph, value_type = cell.find(f"{_ODF_TEXT}p"), cell.get(f"{_ODF_OFFICE}value-type")
        if paragraph is None:
            if cell.get(f"{_ODF_TABLE}formula") and value_type is None:
                details.uncalculated_cells.append((rows[0], columns[0]))
        elif cell.get(_CALC_VALUE_TYPE) == "error":
            details.error_cells |= dict.fromkeys(product(rows, columns), _get_ods_text(paragraph))
        elif _is_ods_identifier(cell, text := _get_ods_text(paragraph)):
            details.formatted_cells |= dict.fromkeys(product(rows, columns), text)


def _get_ods_text(element: Element) -> str:
    if element.tag == f"{_ODF_TEXT}s":
        return " "
    return (element.text or "") + "".join(_get_ods_text(child) + (child.tail or "") for child in element)


def _is_ods_identifier(cell: Element, text: str) -> bool:
    """Return whether the displayed `text` contains the cell's value without rounding or digit grouping."""
    if stored_text := cell.get(f"{_ODF_OFFICE}string-value"):
        return stored_text != text and stored_text in text
    stored_number = cell.get(f"{_ODF_OFFICE}value", "")
    if cell.get(f"{_ODF_OFFICE}value-type") != "float" or stored_number.startswith("-"):
        return False
    return (stored_number.isdigit() or stored_number in text) and not _QUANTITY_TEXT.fullmatch(text.strip())
