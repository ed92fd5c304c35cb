"""Conversion of a manifest, a table with one image per row, to samples. All invalid rows are reported together."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ghfr.inputs.images.reader import read_image, read_stored_shape
from ghfr.inputs.landmark_validation import validate_landmarks
from ghfr.inputs.manifests.column_mapping import Layout, Upload
from ghfr.inputs.manifests.path_resolution import PathResolver, Resolution
from ghfr.inputs.manifests.row_parser import RowParser, check_columns, get_cell
from ghfr.inputs.manifests.table_reader import NumberedRow, Table, get_table_name, read_table
from ghfr.inputs.sample import Picture, RoleFilter
from ghfr.inputs.text_normalization import casefold_text, is_spreadsheet_error, normalize_subject
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import Failure, GhfrError, ImageError
from ghfr.runtime.messages import format_count, logger
from ghfr.runtime.parallel import iter_chunks
from ghfr.runtime.progress import track_progress

_PROGRESS_BATCH_SIZE = 1000  # rows
_MAX_REPORTED_ROWS = 20
_MAX_REPORTED_VALUES = 8


class UnresolvedRow(NamedTuple):
    """A row of a full export that has an ambiguous path, or a blank or error value in a required cell.

    It adds no photo, and it prevents the removal of the enrolled photos that it may refer to.

    Attributes:
        stored_name: The stored name of a photo that the row may refer to, or "" for all photos of `subject`.
        subject: The normalized subject cell, which may be empty.
        failure: The row's number and defect, for reporting.
        is_selected: The row meets the layout's conditions. If False, the defect is in a column that they test.
    """

    stored_name: str
    subject: str
    failure: Failure
    is_selected: bool


@dataclass
class ManifestReader:
    """A reader for the manifests of one command. Reading updates the last three attributes.

    Attributes:
        layout: The layout that the user passed to this command.
        stored_layout: The gallery's layout, which supplies defaults unless a header has only the standard columns.
        get_enrolled_names: Returns the gallery's stored names, whose files need no validation.
        upload_photo_directory: The base directory of an upload's paths, which must not lead outside it.
        is_full_export: The manifests are a system's complete export, in which an incomplete row is not an error.
        photo_directory: The base directory of the last manifest's relative paths.
        unresolved_rows: The incomplete and ambiguous rows of a full export.
        unformatted_subjects: The stored cell value of each subject that a workbook's number format changes.
    """

    layout: Layout = field(default_factory=Layout)
    stored_layout: Layout = field(default_factory=Layout)
    get_enrolled_names: Callable[[], Collection[str]] = tuple
    upload_photo_directory: str | None = None
    is_full_export: bool = False
    photo_directory: Path | None = None
    unresolved_rows: list[UnresolvedRow] = field(default_factory=list)
    unformatted_subjects: dict[str, str] = field(default_factory=dict)

    def read_samples(
        self, source: Path | Upload, *, required_fields: tuple[str, ...] = (), role: RoleFilter | None = None
    ) -> list[Picture]:
        """Return a sample for each row of `source` that meets the layout's conditions.

        Args:
            source: A CSV file or a workbook.
            required_fields: The fields that every row needs besides its path, of `"subject"` and `"modality"`.
            role: The files and landmarks of the samples with this role are also validated. Their defects are only
                logged, and each such sample fails later like any other unusable image.

        Raises:
            GhfrError: The table or a row cannot be parsed or, except for probes, no file with `role` is usable.
        """
        name = get_table_name(source)
        table = self._read_table(source)
        check_columns(name, table, required_fields)
        self.photo_directory = self._get_photo_directory(source, table.layout)
        self.unformatted_subjects |= table.unformatted_subjects
        rows = _select_rows(name, table)
        collector = _SampleCollector(
            name,
            table,
            self.photo_directory,
            self.get_enrolled_names(),
            required_fields=required_fields,
            role=role,
            is_upload=isinstance(source, Upload),
            is_full_export=self.is_full_export,
        )
        collector.add_rows(rows)
        collector.report_errors()
        self.unresolved_rows += collector.unresolved_rows
        return collector.samples

    def _read_table(self, source: Path | Upload) -> Table:
        table = read_table(source, [self.layout.with_defaults(self.stored_layout), self.layout])
        if table.layout.subject_column not in table.columns and {"path", "subject"} <= set(table.columns):
            return read_table(source, [self.layout])  # a standard manifest, to which the stored layout does not apply
        return table

    def _get_photo_directory(self, source: Path | Upload, layout: Layout) -> Path:
        if not isinstance(source, Upload):
            return Path(layout.folder or source.parent)
        if self.upload_photo_directory is None:
            message = "The gallery has no photo directory for uploaded exports. Run `ghfr sync` on an export first."
            raise GhfrError(message, code=ErrorCode.NO_PHOTO_FOLDER)
        return Path(self.upload_photo_directory)


class _SampleCollector:
    """The samples, unresolved rows and row errors of one manifest. `ManifestReader` describes the arguments."""

    def __init__(
        self,
        manifest_name: str,
        table: Table,
        photo_directory: Path,
        enrolled_names: Collection[str],
        *,
        required_fields: tuple[str, ...],
        role: RoleFilter | None,
        is_upload: bool,
        is_full_export: bool,
    ) -> None:
        self.samples: list[Picture] = []
        self.unresolved_rows: list[UnresolvedRow] = []
        self._manifest_name, self._table = manifest_name, table
        self._photo_directory, self._enrolled_names = photo_directory, enrolled_names
        self._role, self._is_upload, self._is_full_export = role, is_upload, is_full_export
        self._row_parser = row_parser = RowParser(table, required_fields)
        self._resolver = PathResolver(
            photo_directory,
            (row_parser.get_path_and_subject(cells) for _, cells in table.rows),
            enrolled_names,
            is_explicit=bool(table.layout.folder),
            is_confined=is_upload,
        )
        self._error_lines: list[str] = []
        self._has_usable_file = self._has_invalid_row = self._has_ambiguous_row = False

    def add_rows(self, rows: Sequence[NumberedRow]) -> None:
        """Convert the selected `rows` to samples, and record their errors for `report_errors`."""
        if self._is_full_export:
            rows = self._exclude_incomplete_rows(rows)
        batches = track_progress(
            f"Reading {Path(self._manifest_name).name}", iter_chunks(rows, _PROGRESS_BATCH_SIZE), len(rows)
        )
        for row_number, cells in chain.from_iterable(batches):
            try:
                self._add_row(row_number, cells)
            except GhfrError as error:
                self._error_lines.append(f"row {row_number}: {error}")
                self._has_invalid_row = True

    def report_errors(self) -> None:
        """Raise `GhfrError` with the row errors if a row is invalid or no file is usable, and otherwise log them."""
        if not (error_count := len(self._error_lines)):
            return
        lines = [f"{self._manifest_name} has {format_count(error_count, 'row')} to correct:"]
        lines += self._error_lines[:_MAX_REPORTED_ROWS]
        if error_count > _MAX_REPORTED_ROWS:
            lines.append(f"and {error_count - _MAX_REPORTED_ROWS:,} more")
        report = "\n  ".join(lines)
        can_continue = self._has_usable_file or self._role == "probes"  # a search reports each probe's failure itself
        if can_continue and not self._has_invalid_row:
            logger.warning(report)
            return
        if self._role == "photos" and not (self._has_invalid_row or self._has_ambiguous_row):
            report += "\nIf its photos are in another directory, enroll them with `Layout.folder` set to it."
        raise GhfrError(report, code=ErrorCode.BAD_MANIFEST)

    def _add_row(self, row_number: int, cells: list[str]) -> None:
        path_cell, subject_cell = self._row_parser.get_path_and_subject(cells)
        resolution = self._resolver.resolve_path(path_cell)
        sample = self._row_parser.parse_sample(cells, resolution.path)
        if self._is_full_export and resolution.ambiguity and sample.has_role(self._role or "both"):
            failure = self._build_failure(row_number, resolution.ambiguity, ErrorCode.AMBIGUOUS_PATH)
            self._add_unresolved_row(resolution, subject_cell, failure, is_selected=True)
            self._error_lines.append(f"row {row_number}: {path_cell}: {resolution.ambiguity}")
            self._has_ambiguous_row = True
            return
        is_new = sample.stored_name not in self._enrolled_names
        # An upload must not give access to this computer's other files.
        if self._is_upload and is_new and not self._resolver.is_inside_directory(sample.stored_name):
            reason = f"its photo lies outside {self._photo_directory}, the only directory that an upload may refer to"
            raise GhfrError(resolution.ambiguity or reason, code=ErrorCode.BAD_MANIFEST)
        self.samples.append(sample)
        if not (self._role and sample.has_role(self._role)):
            return
        try:
            if is_new:
                _validate_file(sample, resolution)
        except ImageError as error:
            self._error_lines.append(f"row {row_number}: {sample.name}: {error}")
        else:
            self._has_usable_file = True

    def _exclude_incomplete_rows(self, selected_rows: Sequence[NumberedRow]) -> Sequence[NumberedRow]:
        """Return the `selected_rows` that have a path and a subject, and record incomplete rows as unresolved.

        If no row is complete, all are returned, so that parsing reports them as errors.
        """
        columns, layout = self._table.columns, self._table.layout
        condition_indices = [columns.index(condition.column) for condition in layout.parse_conditions()]
        key_indices = [columns.index(layout.path_column), columns.index(layout.subject_column)]
        row_numbers = {row_number for row_number, _ in selected_rows}
        for row_number, cells in self._table.rows:
            is_selected = row_number in row_numbers
            for index in key_indices if is_selected else condition_indices:
                if _is_missing(get_cell(cells, index)):
                    self._add_incomplete_row(row_number, cells, index, is_selected=is_selected)
                    row_numbers.discard(row_number)
                    break
        return [row for row in selected_rows if row[0] in row_numbers] or selected_rows

    def _add_incomplete_row(self, row_number: int, cells: list[str], missing_index: int, *, is_selected: bool) -> None:
        path_cell, subject_cell = self._row_parser.get_path_and_subject(cells)
        if _is_missing(path_cell) and _is_missing(subject_cell) and (path_cell or subject_cell):
            raise GhfrError(  # the row could refer to any enrolled photo, so none could safely be removed
                f"Row {row_number} of {self._manifest_name} has the spreadsheet error {path_cell or subject_cell}, and "
                "neither a path nor a subject. Correct its formulas or delete the row.",
                code=ErrorCode.SPREADSHEET_ERROR,
            )
        cell = get_cell(cells, missing_index)
        defect = f"the spreadsheet error {cell}" if cell else "empty"
        reason = f"its {self._table.columns[missing_index]} is {defect}"
        failure = self._build_failure(row_number, reason, ErrorCode.BLANK_CELL)
        resolution = None if _is_missing(path_cell) else self._resolver.resolve_path(path_cell)
        self._add_unresolved_row(resolution, subject_cell, failure, is_selected=is_selected)

    def _add_unresolved_row(
        self, resolution: Resolution | None, subject_cell: str, failure: Failure, *, is_selected: bool
    ) -> None:
        """Protect the photos that the row may refer to or, if its file is unknown, all of its subject's photos."""
        if resolution is None:
            stored_names = []
        elif resolution.ambiguity:
            stored_names = [file for file in resolution.candidates if file in self._enrolled_names]
        else:
            stored_names = [Picture(resolution.path).stored_name]
        subject = normalize_subject(subject_cell)
        self.unresolved_rows += [UnresolvedRow(name, subject, failure, is_selected) for name in stored_names or [""]]

    def _build_failure(self, row_number: int, reason: str, code: ErrorCode) -> Failure:
        return Failure(f"row {row_number} of {self._manifest_name}", reason, code)


def _is_missing(cell: str) -> bool:
    return not cell or is_spreadsheet_error(cell)


def _select_rows(manifest_name: str, table: Table) -> Sequence[NumberedRow]:
    """Return the rows that meet the layout's conditions. Log the other rows' values, which reveals misspellings."""
    rows = table.rows
    for column, values, is_negated in table.layout.parse_conditions():
        column_index = table.columns.index(column)
        row_values = [casefold_text(get_cell(cells, column_index)) for _, cells in rows]
        excluded_counts = Counter(value for value in row_values if (value in values) == is_negated)
        if not excluded_counts:
            continue
        rows = [row for row, value in zip(rows, row_values, strict=True) if value not in excluded_counts]
        frequent_values = excluded_counts.most_common(_MAX_REPORTED_VALUES)
        summary = ", ".join(f"{value or 'empty'} ({count:,})" for value, count in frequent_values)
        if not rows:
            message = f"No row of {manifest_name} meets `Layout.rows`: its {column} is {summary}."
            raise GhfrError(message, code=ErrorCode.WHICH_COLUMNS)
        logger.info(f"Skipped the rows whose {column} is {summary}.")
    return rows


def _validate_file(sample: Picture, resolution: Resolution) -> None:
    """Raise `ImageError` if the file is missing or its landmarks are invalid. Usually only the header is read."""
    if not resolution.is_found:
        raise ImageError(resolution.ambiguity or "there is no such file")
    if sample.landmarks is None:
        return
    with suppress(ImageError):  # the orientation can swap the stored height and width, so only decoding is conclusive
        validate_landmarks(sample.landmarks, read_stored_shape(resolution.path))
        return
    validate_landmarks(sample.landmarks, read_image(resolution.path, sample.page).pixels.shape)
