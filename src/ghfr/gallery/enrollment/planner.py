"""Planning an enrollment: comparing a request with the catalog, without face detection and without writing."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ghfr.gallery.enrollment import sample_matching
from ghfr.gallery.enrollment.missing_photos import plan_missing_photos
from ghfr.gallery.enrollment.plan import EnrollmentPlan, PlannedSample, report_blocklisted_sample
from ghfr.gallery.enrollment.request import CatalogOpener, EnrollmentRequest
from ghfr.gallery.maintenance.metadata_edits import diff_cells
from ghfr.gallery.results import Change, Enrolment, Misfit
from ghfr.gallery.storage import audit_log, digests
from ghfr.gallery.storage.catalog import metadata_index, photo_repository, subject_repository, tombstone_repository
from ghfr.gallery.storage.catalog.manifest_row_state import ManifestRowState, is_row_unchanged
from ghfr.gallery.storage.catalog.photo_repository import EnrolledRecord
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.inputs.sample import Picture
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import Failure, GhfrError
from ghfr.runtime.parallel import iter_chunks
from ghfr.runtime.progress import track_progress
from ghfr.search.results import Photo

_READ_BATCH_SIZE = 2000  # samples in one read transaction, which blocks writers from committing


def plan_enrollment(open_catalog: CatalogOpener, request: EnrollmentRequest, *, is_aligned: bool) -> EnrollmentPlan:
    """Return the changes that `request` would make to the gallery.

    Args:
        open_catalog: Opens a read transaction on the gallery's catalog.
        request: The samples and options.
        is_aligned: The gallery takes images as already cropped.

    Raises:
        GhfrError: A column's type cannot be determined, or the subjects have lost their leading zeros.
    """
    samples, records = _match_samples(open_catalog, request)
    duplicate_count = len(request.samples) - len(samples)
    plan = EnrollmentPlan(Enrolment(unchanged=duplicate_count), is_aligned, samples)
    for batch in track_progress("Comparing the records", iter_chunks(samples, _READ_BATCH_SIZE), len(samples)):
        with open_catalog() as catalog:
            for planned in batch:
                _classify_sample(catalog, plan, planned, request.readmitted_names)
    plan.result.kept_out = list(dict.fromkeys(plan.result.kept_out))
    with open_catalog() as catalog:
        _plan_column_types(catalog, plan, request)
        if request.is_full_export:
            plan_missing_photos(catalog, plan, records, request.invalid_rows)
    _check_leading_zeros(plan.changed_samples)
    if request.dry_run:  # otherwise the executor reports them when it opens the files
        missing_samples = [planned.sample for planned in plan.new_samples if planned.is_file_missing]
        plan.result.failures += [
            Failure(sample.name, "there is no such file").log_warning() for sample in missing_samples
        ]
    return plan


def _match_samples(
    open_catalog: CatalogOpener, request: EnrollmentRequest
) -> tuple[list[PlannedSample], list[EnrolledRecord]]:
    """Return the distinct samples of `request` with their enrolled photos, and the records that were candidates."""
    with open_catalog() as catalog:
        current_names = subject_repository.get_current_names(catalog)
        samples = [_create_planned_sample(sample, current_names) for sample in request.samples]
        if request.is_full_export:
            records = photo_repository.list_enrolled_records(catalog)
        else:
            records = photo_repository.find_records_by_subject(catalog, {planned.subject_name for planned in samples})
        is_empty = not photo_repository.has_any_photo(catalog) and not tombstone_repository.has_any_tombstone(catalog)
    sample_matching.reuse_stored_hashes(samples, records)
    if not is_empty:  # an empty gallery has nothing to match, so its files are hashed when they are decoded
        sample_matching.hash_samples([planned for planned in samples if not planned.sha256])
    if not request.is_full_export:
        with open_catalog() as catalog:
            records = photo_repository.find_records_by_hash(catalog, {planned.sha256 for planned in samples})
    samples = sample_matching.deduplicate_samples(samples)
    sample_matching.match_records(samples, records, is_full_export=request.is_full_export)
    return samples, records


def _create_planned_sample(sample: Picture, current_names: Mapping[str, str]) -> PlannedSample:
    """Return the initial plan for `sample`. A manifest row with a former name belongs to the renamed subject."""
    subject_name = sample.subject or ""
    if sample.row:
        subject_name = current_names.get(subject_name, subject_name)
    return PlannedSample(sample, subject_name, listed_subject_name=subject_name)


def _classify_sample(
    catalog: Catalog, plan: EnrollmentPlan, planned: PlannedSample, readmitted_names: Collection[str]
) -> None:
    """Add `planned` to `plan` as blocklisted, new, changed or unchanged."""
    record, result = planned.record, plan.result
    if (
        planned.is_new_to_subject
        and planned.subject_name not in readmitted_names
        and tombstone_repository.is_blocklisted(catalog, planned.subject_name, planned.sha256)
    ):
        planned.record, planned.is_blocklisted = None, True
        report_blocklisted_sample(result, planned)
    elif record is None:
        plan.new_samples.append(planned)
        if not planned.is_file_missing:
            result.added += 1
            result.to_known_people += catalog.find_subject_id(planned.subject_name) is not None
            result.changes.append(Change("add", planned.subject_name, planned.sample.name))
    elif changes := _plan_update(catalog, planned, record, is_aligned=plan.is_aligned):
        plan.changed_samples.append(planned)
        result.updated += 1
        result.changes += changes
    else:
        result.unchanged += 1
        if _is_provenance_stale(planned, record):
            plan.touched_samples.append(planned)


def _is_provenance_stale(planned: PlannedSample, record: EnrolledRecord) -> bool:
    """Return whether the manifest row, file signature or path of `planned` differs from that in `record`."""
    if planned.sample.row and not is_row_unchanged(record.manifest_state, planned.sample):
        return True
    if planned.file_signature is None:
        return False
    return planned.file_signature != record.file_signature or planned.sample.stored_name != record.path


def _plan_update(catalog: Catalog, planned: PlannedSample, record: EnrolledRecord, *, is_aligned: bool) -> list[Change]:
    """Set the `cell_changes` and `needs_realignment` of `planned`, and return all changes to its photo `record`."""
    sample = planned.sample
    planned.needs_realignment = record.is_aligned != is_aligned
    if is_row_unchanged(record.manifest_state, sample) and not planned.needs_realignment and not planned.is_moved:
        return []
    photo = catalog.get_photo(record.photo_id)
    cells: Mapping[str, str | None]
    if sample.row is None:
        cells = {name: value for name, value in sample.metadata.items() if value is not None}
    else:
        old_state = ManifestRowState.from_serialized(record.manifest_state)
        new_state = ManifestRowState.from_sample(sample, catalog.get_columns())
        cells = {
            name: sample.metadata.get(name)
            for name, checksum in new_state.cell_checksums.items()
            if checksum != old_state.cell_checksums.get(name)
        }
        if not is_aligned and _has_new_landmarks(catalog, sample, photo, old_state, new_state):
            planned.needs_realignment = True
    planned.cell_changes = diff_cells(photo.metadata, cells)
    return _describe_update(planned, photo)


def _has_new_landmarks(
    catalog: Catalog, sample: Picture, photo: Photo, old_state: ManifestRowState, new_state: ManifestRowState
) -> bool:
    """Return whether the manifest row of `sample` has changed the landmarks of `photo`, or has cleared them."""
    if new_state.landmarks_checksum in (None, old_state.landmarks_checksum):
        return False
    is_different = sample.landmarks is not None and not np.array_equal(sample.landmarks, photo.landmarks or ())
    if old_state.landmarks_checksum is None:
        # No earlier row had landmarks, so only the audit log tells whether the stored ones are a manual correction.
        return is_different and not _has_manual_correction(catalog, photo)
    return is_different or sample.landmarks is None


def _has_manual_correction(catalog: Catalog, photo: Photo) -> bool:
    log_filter = audit_log.AuditLogFilter([digests.hash_image(photo.sha256)], "correct")
    entry_count, _ = audit_log.read_page(catalog.path.parent, log_filter, 0, 0)
    return entry_count > 0


def _describe_update(planned: PlannedSample, photo: Photo) -> list[Change]:
    """Return the changes that `planned` makes to `photo`."""
    sample, subject_name = planned.sample, planned.subject_name
    changes = []
    if planned.is_moved:
        changes.append(Change("move", subject_name, sample.name, photo.subject, subject_name))
    if planned.needs_realignment:
        landmarks = None if sample.landmarks is None else np.asarray(sample.landmarks).tolist()
        changes.append(Change("landmarks", subject_name, sample.name, photo.landmarks, landmarks))
    for name, (old_value, new_value) in planned.cell_changes.items():
        changes.append(Change("cell", subject_name, sample.name, old_value, new_value, name))
    return changes


def _plan_column_types(catalog: Catalog, plan: EnrollmentPlan, request: EnrollmentRequest) -> None:
    """Set `plan.columns`, and report the type mismatches.

    All the input's values in a column determine its type, but only the cells that will be stored are reported.
    """
    stored_cells: list[tuple[Picture, Mapping[str, str | None]]] = [
        *((planned.sample, planned.sample.metadata) for planned in plan.new_samples),
        *((planned.sample, planned.new_cell_values) for planned in plan.changed_samples),
    ]
    values_by_column = _collect_column_values(request, {name for _, cells in stored_cells for name in cells})
    plan.columns = metadata_index.resolve_column_types(catalog, values_by_column, request.layout, catalog.get_layout())
    expected_types = {
        (column.name, value): column.type
        for column in plan.columns
        for value in values_by_column.get(column.name, ())
        if not column.is_valid_value(value)
    }
    if not expected_types:
        return
    for sample, cells in stored_cells:
        for name, cell in cells.items():
            for column_name, value in metadata_index.get_index_entries({name: cell}):
                if expected_type := expected_types.get((column_name, value)):
                    plan.result.misfits.append(Misfit(sample.name, column_name, str(cell), expected_type))


def _collect_column_values(request: EnrollmentRequest, names: Collection[str]) -> dict[str, set[str]]:
    """Return the distinct normalized values that `request` has in the columns `names`, by normalized name.

    A manifest column with a declared type is included even if it has no value yet.
    """
    values_by_column = defaultdict[str, set[str]](set)
    for name in names:
        cells = {str(sample.metadata[name]) for sample in request.samples if sample.metadata.get(name) is not None}
        for cell in cells:
            for column_name, value in metadata_index.get_index_entries({name: cell}):
                values_by_column[column_name].add(value)
    if request.layout.types:
        for row in {sample.row for sample in request.samples if sample.row}:
            for column_name in request.layout.types.keys() & row.metadata_columns:
                values_by_column.setdefault(column_name, set())
    return dict(values_by_column)


def _check_leading_zeros(changed_samples: Sequence[PlannedSample]) -> None:
    """Check that the subject names in `changed_samples` have not lost their leading zeros.

    Every subject would otherwise get a new name, under which the erased ones could be enrolled again.

    Raises:
        GhfrError: `LOST_ZEROS`, if a photo would move to its subject's name without leading zeros.
    """
    for planned in changed_samples:
        if planned.record and planned.is_moved and planned.record.subject_name.lstrip("0") == planned.subject_name:
            raise GhfrError(
                f"The subject {planned.record.subject_name} has become {planned.subject_name}, as when a spreadsheet "
                "drops leading zeros, so nothing was changed. Export it again or, if this is intended, rename the "
                "subject.",
                code=ErrorCode.LOST_ZEROS,
            )
