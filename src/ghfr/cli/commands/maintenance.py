"""The commands that list, describe, verify, back up and rebuild a gallery, and that add and remove its models."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import ghfr
from ghfr.cli.options import FiltersOption, GalleryArgument, JsonFlag, ModalityOption, PresetOption
from ghfr.cli.output import format_cell, print_json, print_properties, print_status, print_table
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.messages import format_count

_MAX_CANDIDATES_PER_LOG_LINE = 5
_LEADING_LOG_KEYS = ("time", "user", "interface", "action")
_JSON_ONLY_LOG_KEYS = ("sha256", "model", "landmarks")  # their values are too long for a line of text


def list_subjects(
    gallery_directory: GalleryArgument,
    text: Annotated[
        str, Argument(metavar="TEXT", description="List only subjects with this in their name or metadata.")
    ] = "",
    filters: FiltersOption = None,
    list_photos: Annotated[bool, Option("--photos", description="List each photo, with its id and metadata.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """List a gallery's subjects or, with --json, every photo's record."""
    gallery = ghfr.Gallery(gallery_directory)
    if text or filters:
        matches = gallery.people(text, where=filters or (), limit=None)
        photos = [photo for subject_photos in matches.photos.values() for photo in subject_photos]
    else:
        photos = gallery.photos()
    if as_json:
        for photo in photos:
            print_json(photo.to_json())
    elif list_photos:
        rows = ((photo.id, photo.subject, photo.image, photo.metadata) for photo in photos)
        print_table(("id", "subject", "image", "record"), rows)
    else:
        print_table(("subject", "photos"), Counter(photo.subject for photo in photos).items())


def show_log(
    gallery_directory: GalleryArgument,
    subject: Annotated[
        str | None, Option("--subject", metavar="NAME", description="Only entries about this subject.")
    ] = None,
    action: Annotated[
        str | None,
        Option("--action", metavar="ACTION", description="Only this action, such as search, edit or remove."),
    ] = None,
    user_name: Annotated[str | None, Option("--user", metavar="NAME", description="Only this user's entries.")] = None,
    case_reference: Annotated[
        str | None, Option("--case", metavar="REF", description="Only entries about this case.")
    ] = None,
    start_date: Annotated[
        str | None, Option("--since", metavar="YYYY-MM-DD", description="From the start of this day, in UTC.")
    ] = None,
    end_date: Annotated[
        str | None, Option("--until", metavar="YYYY-MM-DD", description="Up to the end of this day, in UTC.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print the audit log: every search and change, oldest first."""
    entries = ghfr.Gallery(gallery_directory).log(
        subject=subject, action=action, user=user_name, case=case_reference, since=start_date, until=end_date
    )
    is_empty = True
    for entry in entries:
        is_empty = False
        if as_json:
            print_json(entry)
        else:
            print_table((), [_format_log_entry(entry)])
    if is_empty:
        print_status("The audit log has no matching entries.")


def show_info(
    path: Annotated[Path, Argument(metavar="GALLERY|MODEL", description="A gallery's directory or a model file.")],
    as_json: JsonFlag = False,
) -> None:
    """Describe a gallery or a model."""
    if not path.exists():
        raise ghfr.GhfrError(f"There is no gallery or model at {path}.", code=ErrorCode.NO_FILE)
    info = ghfr.Model.load(path).info() if path.is_file() else ghfr.Gallery(path).info()
    if as_json:
        print_json(info)
    else:
        print_properties(_condense_info(info))


def check_integrity(
    gallery_directory: GalleryArgument,
    accept_log: Annotated[
        bool,
        Option("--accept-log", description="Record the audit log's current errors in it, and stop reporting them."),
    ] = False,
) -> None:
    """Verify a gallery's checksums and its audit log."""
    gallery = ghfr.Gallery(gallery_directory)
    if accept_log:
        gallery.accept_log()
    if integrity_errors := gallery.check():
        message = "\n  ".join([f"The gallery {gallery_directory} failed the integrity check:", *integrity_errors])
        raise ghfr.GhfrError(message, code=ErrorCode.DAMAGED)
    print_status(f"{gallery_directory} passed the integrity check.")


def create_backup(
    gallery_directory: GalleryArgument,
    backup_directory: Annotated[Path, Argument(metavar="DEST", description="A new or empty directory.")],
) -> None:
    """Make a verified copy of a gallery, even while it is in use."""
    ghfr.Gallery(gallery_directory).backup(backup_directory)
    print_status(f"{backup_directory} is a verified copy of {gallery_directory}.")


def rebuild_gallery(
    gallery_directory: GalleryArgument,
    model_path: Annotated[
        Path | None, Option("--model", metavar="MODEL", description="The new model; by default the current one.")
    ] = None,
    preset: PresetOption = None,
    fit_without_pairs: Annotated[
        bool, Option("--no-pairs", description="Fit a new model on the gallery's photos.")
    ] = False,
    modality: Annotated[
        str | None, Option("--modality", metavar="NAME", description="Rebuild only the model for this modality.")
    ] = None,
    discard_pairs: Annotated[
        bool, Option("--discard-pairs", description="Replace the model even if it was fitted on real pairs.")
    ] = False,
) -> None:
    """Recompute all templates, optionally with another model or preset. The original photos are not needed."""
    gallery = ghfr.Gallery(gallery_directory)
    gallery.rebuild(
        model_path, preset=preset, no_pairs=fit_without_pairs, modality=modality, discard_pairs=discard_pairs
    )
    print_status(f"Rebuilt {gallery_directory}: {format_count(gallery.info()['photos'], 'photo')}.")


def add_model(
    gallery_directory: GalleryArgument,
    model_path: Annotated[
        Path | None,
        Argument(
            metavar="MODEL", description="A model file. By default, one is fitted on the gallery, for --modality."
        ),
    ] = None,
    modality: ModalityOption = None,
    preset: PresetOption = None,
) -> None:
    """Make a gallery searchable with probes of another modality."""
    model = ghfr.Gallery(gallery_directory).add_model(model_path, modality=modality, preset=preset)
    print_status(
        f"{gallery_directory} now also accepts {model.modality} probes. Select a model with `ghfr search --modality`."
    )


def remove_model(
    gallery_directory: GalleryArgument,
    modality: Annotated[str, Argument(metavar="MODALITY", description="The model's modality, as `info` shows it.")],
) -> None:
    """Delete one of a gallery's models, with its index."""
    ghfr.Gallery(gallery_directory).remove_model(modality)
    print_status(f"Removed the {modality} model from {gallery_directory}.")


def _format_log_entry(entry: Mapping[str, Any]) -> list[str]:
    """Return the cells of the text line for `entry`. Empty values are omitted, and a candidate list is truncated."""
    cells = [entry[key] for key in _LEADING_LOG_KEYS]
    for key, value in entry.items():
        if key in _LEADING_LOG_KEYS or key in _JSON_ONLY_LOG_KEYS or value in ([], None):
            continue
        if key == "found" and (omitted_count := len(value) - _MAX_CANDIDATES_PER_LOG_LINE) > 0:
            value = [*value[:_MAX_CANDIDATES_PER_LOG_LINE], f"and {omitted_count:,} more"]
        cells.append(f"{key}: {format_cell(value)}")
    return cells


def _condense_info(info: Mapping[str, Any]) -> dict[str, Any]:
    """Return a gallery's or a model's `info` for text output: each column with its type, and each model once."""
    properties = dict(info)
    properties.pop("model", None)  # a duplicate of the first item of "models"
    date_orders = properties.pop("date_orders", {})
    if column_types := properties.pop("types", None):
        properties["columns"] = [
            f"{column} ({column_type} {date_orders[column]})"
            if date_orders.get(column)
            else f"{column} ({column_type})"
            for column, column_type in column_types.items()
        ]
    model_infos = properties.pop("models", {})
    for modality, model_info in model_infos.items():
        properties["model" if len(model_infos) == 1 else f"{modality} model"] = model_info
    return properties
