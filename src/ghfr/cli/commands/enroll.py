"""The commands `enroll` and `sync`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import ghfr
from ghfr.cli.options import (
    AlignedFlag,
    FaceOption,
    GalleryArgument,
    JsonFlag,
    ModalityOption,
    PageOption,
    PresetOption,
    SchedulerOption,
    SubjectFromOption,
    parse_assignments,
)
from ghfr.cli.output import finish_batch, print_result_json, print_table
from ghfr.runtime.messages import format_count


def _create_layout_option(flag: str, metavar: str, description: str) -> Any:
    return Option(
        flag, metavar=metavar, description=description, rich_help_panel="Parsing an export (stored in the gallery)"
    )


PathColumnOption = Annotated[
    str | None, _create_layout_option("--path-column", "NAME", "The column with the photos' paths.")
]
SubjectColumnOption = Annotated[
    str | None, _create_layout_option("--subject-column", "NAME", "The column that identifies subjects.")
]
RowConditionsOption = Annotated[
    list[str] | None,
    _create_layout_option(
        "--rows", "COLUMN=VALUE", "A condition that rows must meet; repeatable. '' selects all rows."
    ),
]
PhotoDirectoryOption = Annotated[
    Path | None,
    _create_layout_option("--photo-folder", "DIR", "The base of relative paths; by default the export's directory."),
]
SheetOption = Annotated[str | None, _create_layout_option("--sheet", "NAME", "The sheet of a workbook.")]
ColumnTypesOption = Annotated[
    list[str] | None, _create_layout_option("--type", "COLUMN=TYPE", "text, number, date or height; repeatable.")
]
DateOrderOption = Annotated[
    Literal["dmy", "mdy"] | None,
    _create_layout_option("--date-order", "dmy|mdy", "The order in ambiguous dates, such as 03/04/1975."),
]
EncodingOption = Annotated[
    str | None,
    Option("--encoding", metavar="NAME", description="The encoding of a CSV file that is not UTF-8, such as cp1252."),
]
InitialModelOption = Annotated[
    Path | None,
    Option(
        "--model", metavar="MODEL", description="The model of a new gallery. By default, one is fitted on the photos."
    ),
]
ReadmitOption = Annotated[
    list[str] | None,
    Option("--readmit", metavar="SUBJECT", description="Enroll this erased subject again; repeatable."),
]
DryRunFlag = Annotated[bool, Option("--dry-run", description="List the changes without applying them.")]


def enroll_photos(
    gallery_directory: GalleryArgument,
    inputs: Annotated[list[str], Argument(metavar="INPUT", description="Photos, directories or manifests.")],
    model_path: InitialModelOption = None,
    preset: PresetOption = None,
    modality: ModalityOption = None,
    subject: Annotated[
        str | None, Option("--subject", metavar="NAME", description="The subject of all the inputs.")
    ] = None,
    subject_from: SubjectFromOption = None,
    is_aligned: AlignedFlag = False,
    page_number: PageOption = None,
    face_number: FaceOption = None,
    path_column: PathColumnOption = None,
    subject_column: SubjectColumnOption = None,
    row_conditions: RowConditionsOption = None,
    photo_directory: PhotoDirectoryOption = None,
    sheet_name: SheetOption = None,
    column_types: ColumnTypesOption = None,
    date_order: DateOrderOption = None,
    encoding: EncodingOption = None,
    readmitted_subjects: ReadmitOption = None,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
    scheduler_address: SchedulerOption = None,
) -> None:
    """Add photos to a gallery, creating it on first use."""
    layout = _build_layout(
        path_column, subject_column, row_conditions, photo_directory, sheet_name, column_types, date_order, encoding
    )
    result = ghfr.enroll(
        gallery_directory,
        inputs,
        model=model_path,
        preset=preset,
        modality=modality,
        subject=subject,
        subject_from=subject_from,
        aligned=is_aligned,
        page=page_number,
        face=face_number,
        layout=layout,
        readmit=readmitted_subjects or (),
        dry_run=dry_run,
        scheduler=scheduler_address,
    )
    _print_enrollment_result(result, gallery_directory, dry_run=dry_run, as_json=as_json)


def sync_gallery(
    gallery_directory: GalleryArgument,
    export_paths: Annotated[
        list[Path], Argument(metavar="EXPORT", description="The full export, as CSV or a workbook.")
    ],
    dry_run: DryRunFlag = False,
    remove_missing: Annotated[
        bool, Option("--remove-missing", description="Erase the subjects and photos that are no longer in the export.")
    ] = False,
    max_removed_count: Annotated[
        int | None,
        Option(
            "--most-removed",
            metavar="N",
            ge=0,
            description="Stop if more photos would be erased, or moved; by default a tenth of them, or 20.",
        ),
    ] = None,
    model_path: InitialModelOption = None,
    preset: PresetOption = None,
    modality: ModalityOption = None,
    path_column: PathColumnOption = None,
    subject_column: SubjectColumnOption = None,
    row_conditions: RowConditionsOption = None,
    photo_directory: PhotoDirectoryOption = None,
    sheet_name: SheetOption = None,
    column_types: ColumnTypesOption = None,
    date_order: DateOrderOption = None,
    encoding: EncodingOption = None,
    readmitted_subjects: ReadmitOption = None,
    as_json: JsonFlag = False,
    scheduler_address: SchedulerOption = None,
) -> None:
    """Synchronize a gallery with a booking system's export, and list who is missing. Suitable as a nightly job."""
    layout = _build_layout(
        path_column, subject_column, row_conditions, photo_directory, sheet_name, column_types, date_order, encoding
    )
    result = ghfr.sync(
        gallery_directory,
        export_paths,
        model=model_path,
        preset=preset,
        modality=modality,
        layout=layout,
        readmit=readmitted_subjects or (),
        dry_run=dry_run,
        remove_missing=remove_missing,
        most_removed=max_removed_count,
        scheduler=scheduler_address,
    )
    _print_enrollment_result(result, gallery_directory, dry_run=dry_run, as_json=as_json)


def _build_layout(
    path_column: str | None,
    subject_column: str | None,
    row_conditions: list[str] | None,
    photo_directory: Path | None,
    sheet_name: str | None,
    column_types: list[str] | None,
    date_order: str | None,
    encoding: str | None,
) -> ghfr.Layout:
    return ghfr.Layout(
        path=path_column,
        subject=subject_column,
        rows=tuple(row_conditions or ()),
        folder=photo_directory,
        sheet=sheet_name,
        encoding=encoding,
        types=parse_assignments(column_types),
        date_order=date_order,
    )


def _print_enrollment_result(result: ghfr.Enrolment, gallery_directory: Path, *, dry_run: bool, as_json: bool) -> None:
    if as_json:
        print_result_json(result.to_json())
    elif rows := _build_change_rows(result, include_additions=dry_run):
        print_table(("change", "subject", "image", ""), rows)
    finish_batch(_format_summary(result, gallery_directory, dry_run=dry_run), len(result.failures))


def _build_change_rows(result: ghfr.Enrolment, *, include_additions: bool) -> list[tuple[str, str, str, str]]:
    """Return a table row for each change, then for each subject and photo that is missing from the export."""
    rows: list[tuple[str, str, str, str]] = [
        (change.what, change.subject, change.image, change.detail)
        for change in result.changes
        if include_additions or change.what != "add"
    ]
    missing_label = "remove" if result.removed else "left"
    rows += [(missing_label, subject, "", "") for subject in result.left]
    replaced_ids = set(result.replaced)
    for photo in result.left_photos:
        reason = ", whose file now holds another image" if photo.id in replaced_ids else ""
        rows.append((missing_label, photo.subject, photo.image, f"photo {photo.id}{reason}"))
    return rows


def _format_summary(result: ghfr.Enrolment, gallery_directory: Path, *, dry_run: bool) -> str:
    summary = (
        f"{'Would enroll' if dry_run else 'Enrolled'} {format_count(result.added, 'photo')} in {gallery_directory}"
    )
    if result.to_known_people:
        summary += f" ({result.to_known_people:,} under existing subjects)"
    if result.unchanged:
        summary += f", {result.unchanged:,} already enrolled and unchanged"
    if result.updated:
        summary += f", {result.updated:,} already enrolled and {'to be updated' if dry_run else 'updated'}"
    if result.left or result.left_photos:
        counts = f"{format_count(len(result.left), 'subject')}, {format_count(len(result.left_photos), 'other photo')}"
        if result.removed:
            consequence = "would be erased" if dry_run else "were erased"
        else:
            consequence = "stay enrolled without --remove-missing"
        summary += f". The records that are missing from the export ({counts}) {consequence}"
    return summary
