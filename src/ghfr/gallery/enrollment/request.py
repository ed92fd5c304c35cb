"""The enrollment request: a user's inputs resolved to samples, with the options that apply to them."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from ghfr.gallery.enrollment.formatted_subjects import restore_existing_subjects
from ghfr.gallery.storage.catalog import photo_repository, settings_repository
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.inputs.manifests.column_mapping import Layout, Upload
from ghfr.inputs.manifests.parser import ManifestReader, UnresolvedRow
from ghfr.inputs.sample import Picture
from ghfr.inputs.sample_discovery import Inputs, collect_photos, is_manifest, set_default_part
from ghfr.inputs.subject_assignment import SubjectFrom
from ghfr.inputs.text_normalization import normalize_subject
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError, check_setting
from ghfr.runtime.filesystem import StrPath

SubjectNames = str | Iterable[str]
# Opens a read transaction. An open one blocks writers, so long work opens several short ones.
CatalogOpener = Callable[[], AbstractContextManager[Catalog]]

_MAX_REMOVAL_LIMIT = 2**40


@dataclass(frozen=True, kw_only=True)
class EnrollmentRequest:
    """The samples to enroll, and every option of the enrollment.

    Attributes:
        samples: The input images, each with its subject.
        layout: The manifest layout that the user specified, without the gallery's stored one.
        photo_directory: The base directory of the last manifest's relative paths, if there is a manifest.
        invalid_rows: The rows of a full export that gave no sample.
        readmitted_names: The subjects to enroll even if they, or their images, are blocklisted.
        is_aligned: The user asks to take the images as already cropped.
        dry_run: Only plan the enrollment.
        is_full_export: `samples` are all that the source system has, so any other photo from a manifest is missing.
        remove_missing: Erase the missing photos.
        max_removed: The limit on the number of photos to erase, and on the number to move. `None` is the default.
    """

    samples: Sequence[Picture]
    layout: Layout
    photo_directory: Path | None
    invalid_rows: Sequence[UnresolvedRow]
    readmitted_names: Collection[str]
    is_aligned: bool = False
    dry_run: bool = False
    is_full_export: bool = False
    remove_missing: bool = False
    max_removed: int | None = None


def build_enrollment_request(
    open_catalog: CatalogOpener,
    inputs: Inputs,
    layout: Layout | None,
    readmit: SubjectNames,
    subject: str | None = None,
    subject_from: SubjectFrom | None = None,
    page: int | None = None,
    face: int | None = None,
    *,
    is_aligned: bool = False,
    dry_run: bool = False,
) -> EnrollmentRequest:
    """Return the request for the arguments of `Gallery.enroll`, reading manifests with the gallery's stored layout."""
    manifest_parser = _create_manifest_parser(open_catalog, layout, is_full_export=False)
    samples = set_default_part(collect_photos(inputs, manifest_parser, subject, subject_from), page, face)
    request = _create_request(open_catalog, manifest_parser, samples, readmit)
    return replace(request, is_aligned=is_aligned, dry_run=dry_run)


def build_sync_request(
    open_catalog: CatalogOpener,
    export: StrPath | Upload | Iterable[StrPath],
    layout: Layout | None,
    readmit: SubjectNames,
    *,
    dry_run: bool = False,
    remove_missing: bool = False,
    max_removed: int | None = None,
) -> EnrollmentRequest:
    """Return the request for the arguments of `Gallery.sync`, reading `export` with the gallery's stored layout."""
    manifests: list[Any] = [export] if isinstance(export, str | os.PathLike | Upload) else list(export)
    for manifest in manifests:
        if not is_manifest(manifest):
            name = manifest if isinstance(manifest, str | Path) else type(manifest).__name__
            raise GhfrError(
                f"An export must be a CSV file or a workbook, and {name} is neither. To add images, use `ghfr enroll`.",
                code=ErrorCode.BAD_MANIFEST,
            )
    if max_removed is not None:
        check_setting("most_removed", max_removed, 0, _MAX_REMOVAL_LIMIT, is_integer=True)
    manifest_parser = _create_manifest_parser(open_catalog, layout, is_full_export=True)
    request = _create_request(open_catalog, manifest_parser, collect_photos(manifests, manifest_parser), readmit)
    return replace(
        request, is_full_export=True, dry_run=dry_run, remove_missing=remove_missing, max_removed=max_removed
    )


def _create_manifest_parser(
    open_catalog: CatalogOpener, layout: Layout | None, *, is_full_export: bool
) -> ManifestReader:
    @cache
    def get_enrolled_paths() -> set[str]:
        with open_catalog() as catalog:
            return photo_repository.get_enrolled_paths(catalog)

    with open_catalog() as catalog:
        stored_layout, photo_directory = catalog.get_layout(), settings_repository.get_photo_directory(catalog)
    return ManifestReader(layout or Layout(), stored_layout, get_enrolled_paths, photo_directory, is_full_export)


def _create_request(
    open_catalog: CatalogOpener, manifest_parser: ManifestReader, samples: list[Picture], readmit: SubjectNames
) -> EnrollmentRequest:
    """Return a request with default options for `samples`, whose manifests `manifest_parser` has read."""
    invalid_rows = manifest_parser.unresolved_rows
    if unformatted_names := manifest_parser.unformatted_subjects:
        enrolled_paths = manifest_parser.get_enrolled_names()
        with open_catalog() as catalog:
            samples, invalid_rows = restore_existing_subjects(
                catalog, samples, invalid_rows, unformatted_names, enrolled_paths
            )
    readmitted_names = {normalize_subject(name) for name in ([readmit] if isinstance(readmit, str) else readmit)}
    if unknown_names := readmitted_names - {sample.subject for sample in samples}:
        message = f"`readmit` names {min(unknown_names)!r}, but the input has no photo of that subject."
        raise GhfrError(message, code=ErrorCode.NO_SUBJECT)
    return EnrollmentRequest(
        samples=samples,
        layout=manifest_parser.layout,
        photo_directory=manifest_parser.photo_directory,
        invalid_rows=invalid_rows,
        readmitted_names=readmitted_names,
    )
