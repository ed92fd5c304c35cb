"""The enrollment plan, which the planner builds and the executor applies."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ghfr.gallery.maintenance.metadata_edits import CellChange
from ghfr.gallery.results import Enrolment
from ghfr.gallery.storage.catalog.photo_repository import EnrolledRecord
from ghfr.inputs.sample import Picture
from ghfr.metadata.column_types import Column
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import Failure
from ghfr.search.results import Photo


@dataclass(slots=True)
class PlannedSample:
    """An input sample, the enrolled photo that it corresponds to, and the changes to make.

    Attributes:
        sample: The input.
        subject_name: The subject to store it under.
        listed_subject_name: The current name of the subject that the input lists, which may have been renamed.
            `subject_name` differs from it if a user has moved the photo.
        file_signature: The size and modification time of its file, or `None` if there is no such file.
        sha256: The hash that identifies it in the gallery, or "" if it was not hashed or cannot be read.
        record: The enrolled photo of the same image, if any.
        cell_changes: The changes to that photo's metadata, by column name.
        needs_realignment: Its landmarks have changed, or that photo was enrolled with the wrong framing.
        is_blocklisted: Its subject or its image was erased, and is not readmitted.
        is_displaced: Its image is enrolled under another subject, but is added again and not moved, because it
            overwrites a photo of this subject.
        predecessor_ids: The photos of its subject that are missing from the export, and that it may replace.
    """

    sample: Picture
    subject_name: str
    listed_subject_name: str
    file_signature: str | None = None
    sha256: str = ""
    record: EnrolledRecord | None = None
    cell_changes: dict[str, CellChange] = field(default_factory=dict)
    needs_realignment: bool = False
    is_blocklisted: bool = False
    is_displaced: bool = False
    predecessor_ids: Sequence[int] = ()

    @property
    def is_moved(self) -> bool:
        """Whether its enrolled photo must move to `subject_name`."""
        return self.record is not None and self.record.subject_name != self.subject_name

    @property
    def is_new_to_subject(self) -> bool:
        """Whether `subject_name` gains a photo, by an addition or a move."""
        return self.record is None or self.is_moved

    @property
    def is_file_missing(self) -> bool:
        """Whether the sample names a file that does not exist or cannot be accessed."""
        return self.file_signature is None and self.sample.path is not None

    @property
    def new_cell_values(self) -> dict[str, str | None]:
        """The new value of each changed cell, by column name."""
        return {name: change.new_value for name, change in self.cell_changes.items()}


@dataclass
class EnrollmentPlan:
    """The changes that an enrollment request would make.

    Attributes:
        result: The predicted result, which a dry run returns.
        is_aligned: The gallery takes images as already cropped.
        samples: All distinct samples.
        new_samples: Those to add.
        changed_samples: Those whose photo gets another subject, other metadata or other landmarks.
        touched_samples: Those whose photo is unchanged, but has a new path, file signature or manifest row state.
        columns: The affected metadata columns, with their updated types.
        removable_photos: The photos that are missing from a full export and may be erased.
    """

    result: Enrolment
    is_aligned: bool
    samples: Sequence[PlannedSample]
    new_samples: list[PlannedSample] = field(default_factory=list)
    changed_samples: list[PlannedSample] = field(default_factory=list)
    touched_samples: list[PlannedSample] = field(default_factory=list)
    columns: list[Column] = field(default_factory=list)
    removable_photos: list[Photo] = field(default_factory=list)

    @property
    def samples_to_update(self) -> list[PlannedSample]:
        """The samples whose catalog record must be updated, which needs no image decoding."""
        edited_samples = [planned for planned in self.changed_samples if planned.cell_changes or planned.is_moved]
        return edited_samples + self.touched_samples

    @property
    def samples_to_encode(self) -> list[PlannedSample]:
        """The samples whose image must be decoded, aligned and encoded."""
        return [planned for planned in self.changed_samples if planned.needs_realignment] + self.new_samples


def report_blocklisted_sample(result: Enrolment, planned: PlannedSample) -> None:
    """Add the blocklisted sample `planned` to `result`.

    An export continues to list erased subjects, so a manifest row is reported as skipped and not as a failure.
    """
    if planned.sample.row:
        result.kept_out.append(planned.subject_name)
    else:
        reason = (
            f"it, or {planned.subject_name!r}, was erased from this gallery; readmit the subject to enroll it again"
        )
        result.failures.append(Failure(planned.sample.name, reason, ErrorCode.ERASED).log_warning())
