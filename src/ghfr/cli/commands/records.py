"""The commands that correct and erase a gallery's records, and that list its label warnings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ghfr
from ghfr.cli.options import GalleryArgument, JsonFlag, parse_assignments
from ghfr.cli.output import print_json, print_status, print_table
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.messages import format_count
lazy from ghfr.gallery.results import serialize_label_warning

PhotoIdArgument = Annotated[int, Argument(metavar="PHOTO", description="The photo's id, as `list --photos` shows it.")]
SubjectArgument = Annotated[str, Argument(metavar="SUBJECT", description="The subject, as `list` shows it.")]


def remove_records(
    gallery_directory: GalleryArgument,
    subjects: Annotated[
        list[str] | None, Argument(metavar="SUBJECT", description="The subjects, as `list` shows them.")
    ] = None,
    photo_ids: Annotated[
        list[int] | None, Option("--photo", metavar="ID", description="Erase this photo, not its subject; repeatable.")
    ] = None,
) -> None:
    """Erase subjects or photos from a gallery, its models and its audit log."""
    if not subjects and not photo_ids:
        raise ghfr.GhfrError("Specify the subjects to remove, or --photo ID.", code=ErrorCode.BAD_SETTING)
    photo_count = ghfr.Gallery(gallery_directory).remove(*(subjects or ()), photos=photo_ids or ())
    counts = format_count(photo_count, "photo")
    if subjects:
        counts = f"{format_count(len(set(subjects)), 'subject')} and {counts}"
    print_status(f"Removed {counts}. Enrolling them again requires --readmit.")


def list_or_apply_erasures(
    gallery_directory: GalleryArgument,
    source_path: Annotated[
        Path | None,
        Option("--apply", metavar="FILE|GALLERY", description="Apply the erasures of this list or gallery to GALLERY."),
    ] = None,
    output_path: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", description="Write the list to this file atomically.")
    ] = None,
) -> None:
    """Print the digests of everything that has been erased, or apply such a list to a restored backup."""
    gallery = ghfr.Gallery(gallery_directory)
    if source_path:
        _apply_erasures(gallery, source_path)
    if output_path:
        gallery.save_erasures(output_path)
    elif not source_path:
        print(*gallery.erasures(), sep="\n")


def edit_metadata(
    gallery_directory: GalleryArgument,
    arguments: Annotated[
        list[str],
        Argument(
            metavar="[SUBJECT] COLUMN=VALUE", description="The subject and the new values. COLUMN= clears a value."
        ),
    ],
    photo_id: Annotated[
        int | None, Option("--photo", metavar="ID", description="Instead of SUBJECT: edit only this photo.")
    ] = None,
) -> None:
    """Change the metadata of all of a subject's photos, or of one photo."""
    target, assignments = (arguments[0], arguments[1:]) if photo_id is None else (photo_id, arguments)
    if not assignments:
        raise ghfr.GhfrError(
            "Specify a subject or --photo ID, and then the new values, as in: 017 sex=f born=1975-03-04",
            code=ErrorCode.BAD_SETTING,
        )
    photos = ghfr.Gallery(gallery_directory).edit(target, parse_assignments(assignments))
    print_status(f"Edited the metadata of {format_count(len(photos), 'photo')}.")


def correct_landmarks(
    gallery_directory: GalleryArgument,
    photo_id: PhotoIdArgument,
    points: Annotated[
        list[str] | None,
        Argument(metavar="X,Y", description="Both eyes; or both eyes, the nose and the mouth's corners."),
    ] = None,
    undo: Annotated[
        bool, Option("--undo", description="Restore the landmarks from before the last correction.")
    ] = False,
) -> None:
    """Replace a photo's landmarks, and recompute its template."""
    if bool(points) == undo:
        raise ghfr.GhfrError("Specify either landmarks, as in 92,130 147,131, or --undo.", code=ErrorCode.BAD_SETTING)
    gallery = ghfr.Gallery(gallery_directory)
    landmarks = [point.split(",") for point in points] if points else gallery.earlier_landmarks(photo_id)
    if not landmarks:
        gallery.photo(photo_id)  # raises the more specific error if there is no such photo
        message = f"Photo {photo_id} has no correction to undo, so nothing was changed."
        raise ghfr.GhfrError(message, code=ErrorCode.BAD_SETTING)
    photo = gallery.correct(photo_id, landmarks)
    print_status(f"Corrected photo {photo_id} of {photo.subject!r}.")


def move_photo(
    gallery_directory: GalleryArgument,
    photo_id: PhotoIdArgument,
    subject: Annotated[str, Argument(metavar="SUBJECT", description="An existing or a new subject.")],
    keep_metadata: Annotated[
        bool, Option("--keep-record", description="Also keep the metadata that the former subject's other photos have.")
    ] = False,
) -> None:
    """Reassign a photo to another subject."""
    photo = ghfr.Gallery(gallery_directory).move(photo_id, subject, keep_record=keep_metadata)
    print_status(f"Moved photo {photo_id} to {photo.subject!r}.")


def rename_subject(
    gallery_directory: GalleryArgument,
    subject: SubjectArgument,
    new_name: Annotated[str, Argument(metavar="NAME", description="The new name, which must be unused.")],
) -> None:
    """Rename a subject."""
    ghfr.Gallery(gallery_directory).rename(subject, new_name)
    print_status(f"Renamed {subject!r} to {new_name!r}.")


def merge_subjects(
    gallery_directory: GalleryArgument,
    subject: SubjectArgument,
    target_subject: Annotated[str, Argument(metavar="INTO", description="The subject who receives the photos.")],
) -> None:
    """Merge two subjects who are the same person."""
    ghfr.Gallery(gallery_directory).merge(subject, target_subject)
    print_status(f"Merged {subject!r} into {target_subject!r}.")


def list_label_warnings(gallery_directory: GalleryArgument, as_json: JsonFlag = False) -> None:
    """List the photos that enrollment flagged as mislabeled, as an alias or as a profile view."""
    _print_label_warnings(ghfr.Gallery(gallery_directory).doubts(), as_json=as_json)


def find_duplicate_subjects(gallery_directory: GalleryArgument, as_json: JsonFlag = False) -> None:
    """Compare all pairs of subjects, and list those that are probably the same person."""
    _print_label_warnings(ghfr.Gallery(gallery_directory).duplicates(), as_json=as_json)


def dismiss_label_warning(
    gallery_directory: GalleryArgument,
    photo_id: PhotoIdArgument,
    other_photo_id: Annotated[
        int | None, Argument(metavar="OTHER", description="The id of the doubt's other photo.")
    ] = None,
) -> None:
    """Record that a doubt is a false alarm, so that it is not listed again."""
    ghfr.Gallery(gallery_directory).dismiss(photo_id, other_photo_id)
    print_status("Dismissed.")


def _apply_erasures(gallery: ghfr.Gallery, source_path: Path) -> None:
    """Apply to `gallery` the erasures of `source_path`, which is a gallery directory or an erasure list."""
    if source_path.is_dir():
        lines = ghfr.Gallery(source_path).erasures()
    else:
        lines = source_path.read_text("utf-8", "replace").splitlines()
    message = f"Removed {format_count(gallery.apply_erasures(lines), 'photo')}."
    if not any(line.strip() for line in lines):
        message += f" {source_path} lists no erasures."
    print_status(message)


def _print_label_warnings(warnings: Sequence[ghfr.Doubt], *, as_json: bool) -> None:
    if as_json:
        for warning in warnings:
            print_json(serialize_label_warning(warning))
    elif warnings:
        header = ("doubt", "photo", "subject", "other photo", "its subject", "likeness")
        print_table(header, map(_build_warning_row, warnings))
    advice = " Compare the faces in the workbench before you decide." if warnings else ""
    print_status(f"{format_count(len(warnings), 'doubt')}.{advice}")


def _build_warning_row(warning: ghfr.Doubt) -> tuple[object, ...]:
    other_photo = warning.other
    comparison_cells = (other_photo.id, other_photo.subject, warning.likeness) if other_photo else ("", "", "")
    return warning.kind, warning.photo.id, warning.photo.subject, *comparison_cells
