"""Enrolling into a gallery directory, which is created with a model on first use."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from ghfr.api.fitting import fit_photos
from ghfr.gallery.enrollment.pipeline import check_framing, emit_notices, run_enrollment
from ghfr.gallery.enrollment.planner import plan_enrollment
from ghfr.gallery.enrollment.request import (
    CatalogOpener,
    EnrollmentRequest,
    SubjectNames,
    build_enrollment_request,
    build_sync_request,
)
from ghfr.gallery.results import Enrolment
from ghfr.gallery.storage.catalog.repository import open_empty_catalog
from ghfr.gallery.storage.gallery_detection import is_gallery
from ghfr.gallery.storage.store import Store
from ghfr.inputs.manifests.column_mapping import Layout
from ghfr.inputs.sample_discovery import Inputs, resolve_probe_modality
from ghfr.inputs.subject_assignment import SubjectFrom
from ghfr.model.model import Model, resolve_model
from ghfr.model.presets import Preset, resolve_preset
from ghfr.preprocessing.pipeline import ensure_detector
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import StrPath
from ghfr.runtime.messages import logger


def enroll(
    gallery: StrPath,
    inputs: Inputs,
    *,
    model: Model | StrPath | None = None,
    preset: str | Preset | None = None,
    modality: str | None = None,
    subject: str | None = None,
    subject_from: SubjectFrom | None = None,
    aligned: bool = False,
    page: int | None = None,
    face: int | None = None,
    layout: Layout | None = None,
    readmit: SubjectNames = (),
    dry_run: bool = False,
    scheduler: str | None = None,
) -> Enrolment:
    """Enroll photos as `Gallery.enroll` does. A missing gallery is created once the inputs have been validated.

    Args:
        gallery: The gallery's directory.
        inputs: Files, directories, manifests, arrays or `Picture`s.
        model: A model, or the path of its file. Without one, a new gallery gets a model from `fit_photos`.
        preset: The preset for `fit_photos`. An existing gallery must have it already.
        modality: The probes' modality for `fit_photos`. An existing gallery must have a model for it.
        subject: The one subject whom all inputs show.
        subject_from: What names the subject of a file in a subdirectory: its `"folder"` or its own `"name"`.
        aligned: Take the images as already cropped. The model must do so too.
        page: The page of each file to use, from 1, unless a manifest specifies it.
        face: The face to use, from 1 for the most prominent. Otherwise an image with several faces fails.
        layout: How to read a manifest that another system wrote. The gallery stores it.
        readmit: The subjects to enroll although they, or their photos, were erased.
        dry_run: Change and create nothing, and return what would change.
        scheduler: The address of a Dask scheduler whose workers encode the photos.

    Returns:
        What was added or updated, with a failure for each unusable image.

    Raises:
        GhfrError: An argument or a manifest is invalid, or conflicts with the existing gallery.
    """
    build_request = partial(
        build_enrollment_request,
        inputs=inputs,
        layout=layout,
        readmit=readmit,
        subject=subject,
        subject_from=subject_from,
        page=page,
        face=face,
        is_aligned=aligned,
        dry_run=dry_run,
    )
    return _create_and_enroll(Path(gallery), build_request, model, preset, modality, scheduler)


def sync(
    gallery: StrPath,
    export: StrPath | Iterable[StrPath],
    *,
    model: Model | StrPath | None = None,
    preset: str | Preset | None = None,
    modality: str | None = None,
    layout: Layout | None = None,
    readmit: SubjectNames = (),
    dry_run: bool = False,
    remove_missing: bool = False,
    most_removed: int | None = None,
    scheduler: str | None = None,
) -> Enrolment:
    """Apply a booking system's full export as `Gallery.sync` does. A missing gallery is created as in `enroll`.

    Args:
        gallery: The gallery's directory.
        export: A manifest, or several that together list every photo.
        model: A model, or the path of its file. Without one, a new gallery gets a model from `fit_photos`.
        preset: The preset for `fit_photos`. An existing gallery must have it already.
        modality: The probes' modality for `fit_photos`. An existing gallery must have a model for it.
        layout: How to read the export. The gallery stores it.
        readmit: The subjects to enroll although they, or their photos, were erased.
        dry_run: Change and create nothing, and return what would change.
        remove_missing: Erase the photos that are no longer in the export.
        most_removed: Change nothing if more photos than this would be erased, or moved. The default is a tenth of the
            gallery, and at least 20.
        scheduler: The address of a Dask scheduler whose workers encode the photos.

    Returns:
        What was added, updated or erased, and what is missing from the export.

    Raises:
        GhfrError: An argument or the export is invalid, conflicts with the gallery, or exceeds `most_removed`.
    """
    build_request = partial(
        build_sync_request,
        export=export,
        layout=layout,
        readmit=readmit,
        dry_run=dry_run,
        remove_missing=remove_missing,
        max_removed=most_removed,
    )
    return _create_and_enroll(Path(gallery), build_request, model, preset, modality, scheduler)


def _create_and_enroll(
    directory: Path,
    build_request: Callable[[CatalogOpener], EnrollmentRequest],
    model: Model | StrPath | None,
    preset: str | Preset | None,
    modality: str | None,
    scheduler: str | None,
) -> Enrolment:
    model = None if model is None else resolve_model(model)
    if preset and model:
        raise GhfrError(
            "A model has its own preset, so give `model` or `preset`, not both.", code=ErrorCode.BAD_SETTING
        )
    if is_gallery(directory):
        store = Store.open(directory.absolute(), model)
        request = build_request(store.read_transaction)
    else:
        request = build_request(open_empty_catalog)
        is_aligned = model.aligned if model else request.is_aligned
        check_framing(request.is_aligned, is_aligned)
        # Planning raises for an ambiguous column, before a model is fitted or a directory is created.
        plan = plan_enrollment(open_empty_catalog, request, is_aligned=is_aligned)
        if request.dry_run:
            return emit_notices(plan.result)
        ensure_detector(request.samples, aligned=is_aligned)
        if model is None:
            logger.info(f"There is no gallery at {directory} and no model is given, so one is built from the photos.")
            model = fit_photos(request.samples, preset=preset or "default", modality=modality, aligned=is_aligned)
        model.preset.require()
        store = Store.open(directory.absolute(), model)
    _check_model_options(store, preset, modality)
    return run_enrollment(store, request, scheduler)


def _check_model_options(store: Store, preset: str | Preset | None, modality: str | None) -> None:
    """Raise `GhfrError` if the gallery has no model with `preset`, or none for `modality`."""
    with store.read_transaction() as catalog:
        preset_names = {model.modality: model.preset.name for model in store.get_models(catalog)}
    if modality and resolve_probe_modality([], modality) not in preset_names:
        message = f"The gallery is for {' and '.join(preset_names)} probes. `ghfr add-model` adds another modality."
        raise GhfrError(message, code=ErrorCode.OTHER_MODEL)
    if preset and resolve_preset(preset).name not in preset_names.values():
        message = (
            f"The gallery has the {next(iter(preset_names.values()))} preset. `ghfr rebuild --preset` changes that."
        )
        raise GhfrError(message, code=ErrorCode.OTHER_MODEL)
