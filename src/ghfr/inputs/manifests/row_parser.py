"""Validation of a manifest's columns, and conversion of each row to a `Picture`."""

import math
import re
import unicodedata
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from ghfr.inputs.landmark_validation import LANDMARK_NAMES
from ghfr.inputs.manifests.table_reader import Table
from ghfr.inputs.sample import ManifestSchema, Picture
from ghfr.inputs.text_normalization import is_spreadsheet_error, normalize_modality, normalize_subject
from ghfr.runtime.array_types import Float64Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

LANDMARK_COLUMNS = [f"{landmark}_{axis}" for landmark in LANDMARK_NAMES for axis in "xy"]
_EYE_COLUMN_COUNT = 4
_RESERVED_COLUMNS = ["modality", "image_page", "image_face", *LANDMARK_COLUMNS]
# Other tools' names for a landmark coordinate, without punctuation: leye_x, x_nose, MouthLeftY, re_x, x1.
_LANDMARK_ALIAS = (
    r"(left|right|[lr])?(eye|nose|mouth)(left|right|tip|corner|cent(er|re)|[lr\d])*|[lr][em]|(landmark|point|lm)\d+"
)
_COORDINATE_ALIAS = re.compile(rf"({_LANDMARK_ALIAS})[xy](px)?|[xy]({_LANDMARK_ALIAS})|[xy]\d")
_SCIENTIFIC_NOTATION = re.compile(r"\d([.,]\d+)?E\+\d+")
_LINE_BREAK_OR_NULL = re.compile(r"[\r\n\0]")
_POSITIVE_INTEGER = re.compile(r"0*[1-9]\d{0,5}([.,]0*)?")


class RowParser:
    """A converter from the rows of `table` to samples.

    Args:
        table: The table, whose columns `check_columns` has accepted.
        required_fields: The fields that every row needs besides its path, of `"subject"` and `"modality"`.
    """

    def __init__(self, table: Table, required_fields: tuple[str, ...]) -> None:
        columns, layout = table.columns, table.layout
        self._columns = columns
        self._is_subject_required = "subject" in required_fields
        self._path_index = columns.index(layout.path_column)
        self._subject_index = columns.index(layout.subject_column) if layout.subject_column in columns else None
        key_columns = {"path": layout.path_column, "subject": layout.subject_column, "modality": "modality"}
        self._columns_by_field = {field: column for field, column in key_columns.items() if column in columns}
        non_metadata_columns = {"", *_RESERVED_COLUMNS, *key_columns.values()}
        self._schema = ManifestSchema(
            metadata_columns=tuple(column for column in columns if column not in non_metadata_columns),
            has_landmarks=any(column in columns for column in LANDMARK_COLUMNS),
        )

    def get_path_and_subject(self, cells: list[str]) -> tuple[str, str]:
        """Return the unvalidated path and subject in `cells`. An absent cell is empty."""
        subject_cell = "" if self._subject_index is None else get_cell(cells, self._subject_index)
        return get_cell(cells, self._path_index), subject_cell

    def parse_sample(self, cells: list[str], path: Path) -> Picture:
        """Return the sample that `cells` describe, with the resolved `path`. Raise `GhfrError` for an invalid cell."""
        if any(cells[len(self._columns) :]):
            raise _create_manifest_error(
                f"{len(cells)} cells under {len(self._columns)} columns; quote any cell that contains the delimiter"
            )
        row = dict(zip(self._columns, cells, strict=False))
        key_cells = {field: row.get(column, "") for field, column in self._columns_by_field.items()}
        for field, cell in key_cells.items():
            if field != "subject" or self._is_subject_required:
                _check_key_cell(field, cell)
        subject = normalize_subject(key_cells.get("subject", ""))
        if self._is_subject_required and _SCIENTIFIC_NOTATION.fullmatch(subject):
            raise _create_manifest_error(
                f"the subject {subject} was rounded by a spreadsheet; format the column as text and enter it again"
            )
        return Picture(
            source=path,
            subject=subject or None,
            modality=normalize_modality(key_cells["modality"]) if "modality" in key_cells else None,
            landmarks=_parse_landmarks(row) if self._schema.has_landmarks else None,
            metadata={column: value for column in self._schema.metadata_columns if (value := row.get(column))},
            page=_parse_positive_integer(row, "image_page"),
            face=_parse_positive_integer(row, "image_face"),
            row=self._schema,
        )


def get_cell(cells: list[str], index: int) -> str:
    """Return `cells[index]`, or an empty string if the row is too short."""
    return cells[index] if index < len(cells) else ""


def check_columns(manifest_name: str, table: Table, required_fields: tuple[str, ...]) -> None:
    """Raise `GhfrError` if `table` lacks a required column, or seems to misspell a modality or landmark column."""
    columns, layout = table.columns, table.layout
    required_columns = [layout.subject_column if field == "subject" else field for field in required_fields]
    required_columns += [condition.column for condition in layout.parse_conditions()]
    for column in required_columns:
        if column not in columns:
            message = f"{manifest_name} has no {column} column. Its columns are: {', '.join(columns)}."
            if column == layout.subject_column:
                message += " For enrollment, `Layout.subject` selects another column."
            raise GhfrError(message, code=ErrorCode.WHICH_COLUMNS)
    absent_columns = [column for column in ("modality", *LANDMARK_COLUMNS) if column not in columns]
    if misnamed_columns := [column for column in columns if _is_misnamed(column, absent_columns)]:
        raise _create_manifest_error(
            f"{manifest_name} has columns that look misnamed: {', '.join(misnamed_columns)}. Rename each to one of "
            f"{', '.join(absent_columns)} or, if it is metadata, to a clearly different name."
        )


def _is_misnamed(column: str, absent_columns: list[str]) -> bool:
    if column in _RESERVED_COLUMNS:
        return False
    if get_close_matches(column, absent_columns, cutoff=0.85):
        return True
    return LANDMARK_COLUMNS[0] in absent_columns and bool(_COORDINATE_ALIAS.fullmatch(re.sub(r"[\W_]", "", column)))


def _check_key_cell(field: str, cell: str) -> None:
    if not normalize_subject(cell):  # which also removes invisible characters
        raise _create_manifest_error(f"the {field} is empty")
    if is_spreadsheet_error(cell):
        raise _create_manifest_error(f"the {field} is the spreadsheet error {cell}; correct its formula")
    if _LINE_BREAK_OR_NULL.search(cell):
        raise _create_manifest_error(f"the {field} contains a line break or a null; look for an unclosed quote")


def _parse_landmarks(row: dict[str, str]) -> Float64Array | None:
    """Return the landmarks as float64 of shape (2, 2) or (5, 2), or None if all their cells are empty."""
    cells = [row.get(column, "") for column in LANDMARK_COLUMNS]
    if not any(cells):
        return None
    if not any(cells[_EYE_COLUMN_COUNT:]):
        cells = cells[:_EYE_COLUMN_COUNT]
    if "" in cells:
        empty_column = LANDMARK_COLUMNS[cells.index("")]
        raise _create_manifest_error(f"{empty_column} is missing; specify both eyes, all five points or none")
    coordinates = [_parse_number(column, cell) for column, cell in zip(LANDMARK_COLUMNS, cells, strict=False)]
    return np.reshape(coordinates, (-1, 2))


def _parse_positive_integer(row: dict[str, str], column: str) -> int | None:
    if not (cell := row.get(column)):
        return None
    if not _POSITIVE_INTEGER.fullmatch(cell):
        raise _create_manifest_error(f"{column} is {cell!r}; expected an integer from 1, or an empty cell")
    return int(_parse_number(column, cell))


def _parse_number(column: str, cell: str) -> float:
    try:
        number = float(unicodedata.normalize("NFKC", cell).replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise _create_manifest_error(f"{column} is {cell!r}, not a number; leave the landmarks empty to detect them")
    return number


def _create_manifest_error(message: str) -> GhfrError:
    return GhfrError(message, code=ErrorCode.BAD_MANIFEST)
