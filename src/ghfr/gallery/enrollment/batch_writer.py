"""Writing one batch of an enrollment plan to the catalog and the indexes, within one write transaction.

Another process may have changed the gallery since the plan was made, so each write first checks its preconditions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from ghfr.gallery.enrollment.feature_extraction import EncodedFace, encode_stored_face
from ghfr.gallery.enrollment.photo_retention import partition_missing_photos
from ghfr.gallery.enrollment.plan import EnrollmentPlan, PlannedSample, report_blocklisted_sample
from ghfr.gallery.enrollment.request import EnrollmentRequest
from ghfr.gallery.label_validation import label_checks, label_warnings
from ghfr.gallery.maintenance import erasure, metadata_edits, metadata_retention, realignment, record_updates
from ghfr.gallery.results import Change, Enrolment
from ghfr.gallery.storage import segment_updates
from ghfr.gallery.storage.audit_entries import tag_subject_value
from ghfr.gallery.storage.catalog import metadata_index, photo_repository, tombstone_repository
from ghfr.gallery.storage.catalog.label_warning_repository import LabelWarningRow
from ghfr.gallery.storage.catalog.manifest_row_state import serialize_row_state
from ghfr.gallery.storage.catalog.photo_repository import EnrolledRecord, IdPair
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.segments import create_segment
from ghfr.gallery.storage.store import Store
from ghfr.metadata.column_types import Column
from ghfr.model.model import Model
from ghfr.model.template import FaceTemplate
from ghfr.preprocessing import pose
from ghfr.preprocessing.aligned_face import Face
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import Failure


@dataclass
class EnrollmentState:
    """The state that the batches of one enrollment share.

    Attributes:
        result: The result so far.
        initial_max_subject_id: The highest subject id before the first batch.
        columns: All metadata columns with their planned types, by name.
        shared_image_names: The name of each image that was added under a further subject, by its SHA-256.
    """

    result: Enrolment
    initial_max_subject_id: int
    columns: Mapping[str, Column]
    shared_image_names: dict[str, str] = field(default_factory=dict)

    def copy(self) -> Self:
        """Return a copy for a batch to modify, which is discarded if its transaction rolls back."""
        result = replace(
            self.result,
            failures=list(self.result.failures),
            changes=list(self.result.changes),
            doubts=list(self.result.doubts),
            kept_out=list(self.result.kept_out),
        )
        return replace(self, result=result, shared_image_names=dict(self.shared_image_names))


@dataclass(frozen=True)
class BatchWriter:
    """Applies a batch of `plan` in the write transaction `catalog`, and accumulates its results in `state`."""

    store: Store
    catalog: Catalog
    request: EnrollmentRequest
    plan: EnrollmentPlan
    state: EnrollmentState

    def update_records(self, samples: Sequence[PlannedSample]) -> None:
        """Apply the moves, cell changes and provenance of `samples` to those of their photos that still exist."""
        store, catalog = self.store, self.catalog
        updates = [
            (planned.record, planned)
            for planned in samples
            if planned.record and catalog.has_photo(planned.record.photo_id)
        ]
        moved_samples = {
            record.photo_id: planned
            for record, planned in updates
            if planned.is_moved and catalog.get_photo(record.photo_id).subject != planned.subject_name
        }
        subject_names = {photo_id: planned.subject_name for photo_id, planned in moved_samples.items()}
        record_updates.move_photos(store, catalog, subject_names)
        for record, planned in updates:
            if record.photo_id in moved_samples:
                tombstone_repository.delete_tombstones(catalog, planned.subject_name, planned.sha256)
            if planned.cell_changes:
                metadata_edits.update_cells(catalog, record.photo_id, planned.new_cell_values)
            # Storing the row state before the realignment would make an interrupted run skip the new landmarks.
            if not planned.needs_realignment:
                self._update_provenance(record, planned)
        metadata_index.store_column_types(catalog, self.plan.columns)
        self._check_labels(moved_samples)

    def write_photos(
        self, models: Sequence[Model], batch: Sequence[tuple[PlannedSample, EncodedFace | Failure]]
    ) -> None:
        """Add or realign the photos in `batch`, and index their templates.

        Raises:
            GhfrError: `models`, which encoded the photos, are no longer the gallery's.
        """
        catalog = self.catalog
        self.store.require_unchanged_models(catalog, [model.fingerprint for model in models])
        templates: dict[IdPair, tuple[FaceTemplate, ...]] = {}
        realigned_ids: list[int] = []
        added_samples: dict[int, PlannedSample] = {}
        additions: list[tuple[str, str]] = []
        failures: list[tuple[str, Failure]] = []
        for planned, extracted in batch:
            record = planned.record
            if record and not catalog.has_photo(record.photo_id):
                continue
            encoded = self._resolve_face(planned, extracted, models)
            if isinstance(encoded, Failure):
                failures.append((planned.subject_name, encoded.log_warning()))
                if record and not planned.cell_changes and not planned.is_moved:
                    self.state.result.updated -= 1  # the realignment was its only update
            elif record:
                templates[realignment.store_alignment(catalog, record.photo_id, encoded.face)] = encoded.templates
                self._update_provenance(record, planned)
                realigned_ids.append(record.photo_id)
            elif id_pair := self._add_photo(planned, encoded.face):
                templates[id_pair] = encoded.templates
                added_samples[id_pair.photo_id] = planned
                additions.append((planned.subject_name, encoded.face.sha256))
        if realigned_ids:
            segment_updates.remove_templates(self.store, catalog, realigned_ids)
        if templates:
            self._index_templates(models, templates)
        metadata_index.store_column_types(catalog, self.plan.columns)
        self._check_labels(added_samples)
        self._log_additions(additions)
        self._log_failures(failures)
        self.state.result.failures += [failure for _, failure in failures]

    def resolve_missing_photos(self) -> None:
        """Retain the missing photos whose replacements proved unusable, and erase the others if that is requested."""
        catalog, result, samples = self.catalog, self.state.result, self.plan.samples
        if self.request.remove_missing:
            # A replacement that an earlier `enroll` added has not been compared with its predecessor.
            predecessors = {
                record.photo_id: [photo_id for photo_id in planned.predecessor_ids if photo_id < record.photo_id]
                for planned in samples
                if (record := planned.record) and planned.predecessor_ids
            }
            result.doubts += label_checks.check_replacements(self.store, catalog, predecessors)
        planned_ids = [photo.id for photo in (*result.retained, *self.plan.removable_photos)]
        missing_photos = [catalog.get_photo(photo_id) for photo_id in planned_ids if catalog.has_photo(photo_id)]
        # Whatever the plan retained stays retained, so that a sync erases no more than its dry run lists.
        result.retained, removable_photos = partition_missing_photos(
            catalog, missing_photos, samples, is_applied=True, retained_ids={photo.id for photo in result.retained}
        )
        if self.request.remove_missing and removable_photos:
            result.removed = self._erase_photos({photo.id for photo in removable_photos})

    def _erase_photos(self, photo_ids: set[int]) -> int:
        """Erase `photo_ids`, and the missing subjects that have no other photo. Return the number of photos."""
        subject_names, individual_ids = [], set(photo_ids)
        for subject_name in self.state.result.left:
            subject_photo_ids = {photo.id for photo in self.catalog.list_photos(subject_name)}
            if subject_photo_ids and subject_photo_ids <= photo_ids:
                subject_names.append(subject_name)
                individual_ids -= subject_photo_ids
        return erasure.erase_subjects_and_photos(
            self.store, self.catalog, subject_names, sorted(individual_ids), blocklist=False
        )

    def _resolve_face(
        self, planned: PlannedSample, extracted: EncodedFace | Failure, models: Sequence[Model]
    ) -> EncodedFace | Failure:
        """Return `extracted`, unless the stored face must replace a missing file or the subject's name is ambiguous."""
        if planned.record:
            if planned.is_file_missing and planned.sample.landmarks is not None:
                return encode_stored_face(self.catalog.get_face(planned.record.photo_id), planned.sample, models)
        elif isinstance(extracted, EncodedFace) and self._has_name_conflict(planned, extracted.face):
            reason = (
                f"{planned.subject_name!r} already names someone with another image; rename the file or its "
                "directory or, if it is the same person, give their name as the subject"
            )
            return Failure(planned.sample.name, reason, ErrorCode.NAME_CLASH)
        return extracted

    def _has_name_conflict(self, planned: PlannedSample, face: Face) -> bool:
        """Return whether only its path names the subject of `planned`, and that subject has unrelated photos."""
        sample = planned.sample
        if not (sample.named_by_file or sample.named_by_folder):
            return False
        photos = self.catalog.list_photos(planned.subject_name)
        if not photos or any(photo.sha256 == face.sha256 for photo in photos):
            return False
        return not sample.can_join_subject(photo.image for photo in photos)

    def _add_photo(self, planned: PlannedSample, face: Face) -> IdPair | None:
        """Insert `face` and return its ids, or `None` if it has been enrolled or blocklisted since it was planned."""
        catalog, result = self.catalog, self.state.result
        sample, subject_name = planned.sample, planned.subject_name
        if catalog.find_photo_id(subject_name, face.sha256) is not None:
            result.unchanged += 1
            return None
        is_blocklisted = tombstone_repository.is_blocklisted(catalog, subject_name, face.sha256)
        if is_blocklisted and subject_name not in self.request.readmitted_names:
            report_blocklisted_sample(result, planned)
            return None
        tombstone_repository.delete_tombstones(catalog, subject_name, face.sha256)
        if is_blocklisted:
            catalog.log_action("readmit", subject=tag_subject_value(subject_name, subject_name))
        if catalog.find_subject_id(subject_name) is None:
            record_updates.warn_of_name_collision(catalog, subject_name)
        if photo_repository.has_image(catalog, face.sha256):
            self.state.shared_image_names.setdefault(face.sha256, sample.name)
        metadata = {**face.metadata, **sample.metadata}
        photo_id, subject_id = id_pair = catalog.insert_photo(
            subject_name,
            replace(face, image=sample.stored_name),
            metadata,
            file_signature=planned.file_signature,
            manifest_state=serialize_row_state(sample, self.state.columns),
        )
        if pose.is_profile(face, metadata):
            result.doubts += label_warnings.store_warnings(catalog, [LabelWarningRow("profile", photo_id, photo_id)])
        for predecessor_id in filter(catalog.has_photo, planned.predecessor_ids):
            metadata_retention.copy_manual_edits(catalog, predecessor_id, photo_id, sample.metadata)
        result.changes.append(Change("add", subject_name, sample.name))
        result.added += 1
        result.to_known_people += subject_id <= self.state.initial_max_subject_id
        return id_pair

    def _update_provenance(self, record: EnrolledRecord, planned: PlannedSample) -> None:
        """Store the path, file signature and row state of `planned`, so that the next run can skip its file and row."""
        sample = planned.sample
        has_same_path = sample.stored_name == record.path
        if sample.row and planned.file_signature and not has_same_path:
            self.catalog.update_photo(record.photo_id, path=sample.stored_name)
        # Outside a manifest, a copy at another path does not become the photo's source file.
        file_signature = planned.file_signature if sample.row or has_same_path else None
        manifest_state = serialize_row_state(sample, self.state.columns, record.manifest_state)
        photo_repository.update_provenance(self.catalog, record.photo_id, file_signature, manifest_state)

    def _index_templates(self, models: Sequence[Model], templates: Mapping[IdPair, Sequence[FaceTemplate]]) -> None:
        """Append one segment to the index of each of `models`. `templates` has each photo's, in the same order."""
        for model, model_templates in zip(models, zip(*templates.values(), strict=True), strict=True):
            segment = create_segment(list(templates), model_templates, model.fusion)
            segment_updates.append_segment(self.store, self.catalog, model, segment)

    def _check_labels(self, samples_by_id: Mapping[int, PlannedSample]) -> None:
        """Compare the added or moved photos in `samples_by_id` with the gallery and with their predecessors."""
        predecessors = {photo_id: planned.predecessor_ids for photo_id, planned in samples_by_id.items()}
        self.state.result.doubts += label_checks.check_labels(self.store, self.catalog, samples_by_id)
        self.state.result.doubts += label_checks.check_replacements(self.store, self.catalog, predecessors)

    def _log_additions(self, additions: Sequence[tuple[str, str]]) -> None:
        """Log the added photos, whose (subject name, SHA-256) are `additions`."""
        if additions:
            self.catalog.log_action(
                "added",
                subjects=[tag_subject_value(subject_name, subject_name, sha256) for subject_name, sha256 in additions],
                sha256=[tag_subject_value(sha256, subject_name, sha256) for subject_name, sha256 in additions],
            )

    def _log_failures(self, failures: Sequence[tuple[str, Failure]]) -> None:
        """Log `failures`, each of which is paired with its subject's name."""
        if failures:
            self.catalog.log_action(
                "not added",
                subjects=[tag_subject_value(subject_name, subject_name) for subject_name, _ in failures],
                images=[tag_subject_value(failure.image, subject_name) for subject_name, failure in failures],
                reasons=[tag_subject_value(failure.reason, subject_name) for subject_name, failure in failures],
                codes=[failure.code for _, failure in failures],
            )
