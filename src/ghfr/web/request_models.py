"""The HTTP API's request bodies, and their conversion into the library's types.

Field names are public. No text in a request is ever interpreted as a file path.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import UploadFile
from pydantic import ConfigDict, Field, FiniteFloat, Json, TypeAdapter, ValidationError

from ghfr import REGIONS, GhfrError, Layout, Picture, Query, Stroke
from ghfr.cases.probe_settings import MAX_TOP_K
from ghfr.runtime.codes import ErrorCode
from ghfr.search.query import MAX_FUSED_PROBES
from ghfr.web.api_model import ApiModel
from ghfr.web.parameters import ID_LIMIT

MAX_PHOTOS_PER_REQUEST = 256

Id = Annotated[int, Field(ge=0, lt=ID_LIMIT)]
Landmarks = Annotated[list[tuple[FiniteFloat, FiniteFloat]], Field(max_length=5)]
ShortText = Annotated[str, Field(max_length=1000)]
LongText = Annotated[str, Field(max_length=20_000)]
Ordinal = Annotated[int, Field(ge=1, le=10**6)]
DateOrder = Literal["dmy", "mdy", ""]
MergeBase = Annotated[
    str | None, Field(description="The text before this edit. If it is sent, concurrent edits are merged, not lost.")
]


_LANDMARKS_ADAPTER: TypeAdapter[Landmarks | None] = TypeAdapter(Landmarks | None)


def parse_landmarks(landmarks_json: str) -> Landmarks | None:
    """Return the landmarks in a query parameter, which FastAPI cannot parse as JSON itself."""
    try:
        return _LANDMARKS_ADAPTER.validate_json(landmarks_json)
    except ValidationError as error:
        message = f"landmarks must be [[x, y], …] or null, but is {landmarks_json!r}."
        raise GhfrError(message, code=ErrorCode.BAD_REQUEST) from error


def read_upload(upload: UploadFile) -> Picture:
    """Return the content of `upload` as a sample. Its file name is only a label."""
    return Picture(upload.file.read(), label=upload.filename)


class RequestModel(ApiModel):
    """A request body that rejects unknown fields. Ignoring a misspelled one could run a search without its filter."""

    model_config = ConfigDict(extra="forbid")


class ImagesForm(RequestModel):
    """Uploaded images. A per-image field is sent either once for each image or not at all."""

    image: list[UploadFile]
    landmarks: list[Json[Landmarks | None]] = Field([], description="Per image: [[x, y], …], or null to detect them.")
    page: list[Json[Ordinal | None]] = Field([], description="Per image: the page number, or null.")
    face: list[Json[Ordinal | None]] = Field([], description="Per image: the face number, by prominence, or null.")
    aligned: bool = Field(False, description="Treat the images as already cropped, even if the model does not.")

    def read_samples(self) -> list[Picture]:
        """Return the uploaded images, each with its landmarks, page and face number."""
        return [
            replace(read_upload(upload), landmarks=landmarks, page=page_number, face=face_number)
            for upload, landmarks, page_number, face_number in zip(
                self.image,
                self._get_per_image_values(self.landmarks, "landmarks"),
                self._get_per_image_values(self.page, "page"),
                self._get_per_image_values(self.face, "face"),
                strict=True,
            )
        ]

    def _get_per_image_values[T](self, values: Sequence[T], field_name: str) -> Sequence[T | None]:
        """Return `values`, which must have one item for each image, or a None for each image if it is empty."""
        if values and len(values) != len(self.image):
            raise GhfrError(
                f"Send one {field_name} field for each image, or none: expected {len(self.image)}, got {len(values)}.",
                code=ErrorCode.BAD_REQUEST,
            )
        return values or [None] * len(self.image)


class SearchForm(ImagesForm, schema_name="SearchForm"):
    """The probe images and the settings of one search."""

    image: list[UploadFile] = Field(max_length=MAX_FUSED_PROBES)
    same_person: bool = Field(False, description="Required for several images, whose scores are averaged.")
    modality: ShortText = Field("", description="Selects the model, if the gallery has several.")
    top: int = Field(50, ge=1, le=MAX_TOP_K)
    where: list[str] = Field([], description="Metadata filters, such as sex=f or born=1970..1980.")
    ignore: list[str] = Field([], description=f"Regions to ignore in every image: {', '.join(REGIONS)}.")
    mask: list[UploadFile] = Field([], description="Per image: an image that is white where ignored, or an empty file.")
    regions: list[Json[list[str]]] = Field([], description="Per image: a list of regions to ignore.")
    paint: list[Json[list[Stroke]]] = Field([], description='Per image: [{"width": 9, "path": [[x, y], …]}, …].')

    def read_query(self) -> Query:
        """Return the search's settings, with the uploaded masks."""
        if len(self.image) > 1 and not self.same_person:
            raise GhfrError(
                f"A search with {len(self.image)} images requires same_person=true. Otherwise send one at a time.",
                code=ErrorCode.BAD_REQUEST,
            )
        shared_regions = " ".join(self.ignore).casefold().replace(",", " ").split()
        per_image_fields = zip(
            self._get_per_image_values(self.regions, "regions"),
            self._get_per_image_values(self.mask, "mask"),
            self._get_per_image_values(self.paint, "paint"),
            strict=True,
        )
        mask_parts_by_index = {
            image_index: _read_mask_parts([*shared_regions, *(regions or ())], mask_upload, strokes or ())
            for image_index, (regions, mask_upload, strokes) in enumerate(per_image_fields)
        }
        return Query.of(
            top=self.top,
            where=self.where,
            ignore=mask_parts_by_index,
            same_person=True,
            modality=self.modality,
            aligned=self.aligned,
        )


def _read_mask_parts(
    regions: Sequence[str], mask_upload: UploadFile | None, strokes: Sequence[Stroke]
) -> list[str | bytes | Stroke]:
    """Return one image's `ignore` argument. An unknown region is rejected, or the library would open it as a path."""
    if unknown_regions := [region for region in regions if region not in REGIONS]:
        raise GhfrError(
            f"Cannot ignore {unknown_regions[0]!r}. Upload a mask, or choose regions from: {', '.join(REGIONS)}.",
            code=ErrorCode.BAD_MASK,
        )
    mask_images = [mask_upload.file.read()] if mask_upload and mask_upload.size else []
    return [*regions, *mask_images, *strokes]


class CaseSearchForm(SearchForm, schema_name="FilingForm"):
    """A search that may be stored in a case."""

    case: ShortText | None = Field(None, description="The reference of the case, which is created if it is new.")


class ReportForm(SearchForm, schema_name="ReportForm"):
    """A search, and the examiner's additions to its report."""

    shortlist: Json[dict[ShortText, LongText]] = Field({}, max_length=MAX_TOP_K, description='{"subject": "note", …}')
    case: ShortText = Field("", description="The reference to show in the report. No case is stored.")
    examiner: ShortText = ""
    notes: LongText = ""
    format: Literal["html", "csv"] = "html"
    version: str | None = Field(
        None, description="The gallery version of the list that was displayed. The request fails if it is outdated."
    )


class EnrollmentForm(ImagesForm, schema_name="EnrolForm"):
    """Photos to enroll."""

    image: list[UploadFile] = Field(max_length=MAX_PHOTOS_PER_REQUEST)
    subject: ShortText = Field("", description="The subject of all the images. By default, each file's stem.")
    metadata: Json[dict[ShortText, ShortText]] = Field(
        {}, max_length=100, description='{"column": "value", …}, for every image.'
    )
    date_order: DateOrder = Field("", description="The order of day and month in ambiguous dates.")
    readmit: bool = Field(False, description="Enroll the subjects even if they were erased.")
    require_page: bool = Field(False, description="Fail a multi-page file that has no `page`, as `page_required`.")


class SyncForm(RequestModel, schema_name="SyncForm"):
    """A booking system's export. An empty layout field takes the value that the gallery stored at the last sync."""

    export: UploadFile
    path_column: ShortText = ""
    subject_column: ShortText = ""
    rows: list[ShortText] = Field([], max_length=32, description="Row conditions, such as View=FRONT.")
    sheet: ShortText = ""
    encoding: ShortText = ""
    date_order: DateOrder = ""
    types: Json[dict[ShortText, ShortText]] = Field({}, max_length=100, description='{"column": "date", …}')
    readmit: list[ShortText] = Field([], description="Erased subjects to enroll again.")
    dry_run: bool = False
    remove_missing: bool = False
    most_removed: int | None = None
    preview_digest: ShortText = Field(
        "", description="From a dry run. If the result would now differ, nothing is changed."
    )

    def to_layout(self) -> Layout:
        """Return the settings for parsing `export`."""
        return Layout(
            path=self.path_column.strip() or None,
            subject=self.subject_column.strip() or None,
            rows=tuple(self.rows),
            sheet=self.sheet.strip() or None,
            encoding=self.encoding.strip() or None,
            types=self.types,
            date_order=self.date_order or None,
        )


class UpdateLandmarksRequest(RequestModel, schema_name="Correction"):
    """A photo's new landmarks, in the pixels of its original image."""

    landmarks: Landmarks


class MovePhotoRequest(RequestModel, schema_name="Move"):
    """The subject to whom a photo is reassigned."""

    subject: ShortText
    keep_record: bool = Field(False, description="Also keep the metadata that the former subject's other photos have.")


class RenameSubjectRequest(RequestModel, schema_name="Renaming"):
    """A subject and their new name."""

    subject: ShortText
    name: ShortText


class MergeSubjectsRequest(RequestModel, schema_name="Merging"):
    """A subject, and the subject who receives their photos."""

    subject: ShortText
    into: ShortText


class DismissLabelWarningRequest(RequestModel, schema_name="Dismissal"):
    """The ids of a label warning's photo and of any photo that it was compared with."""

    photo: Id
    other: Id | None = None


class UpdateMetadataRequest(RequestModel, schema_name="Edit"):
    """New metadata values, for either one photo or one subject."""

    photo: Id | None = None
    subject: ShortText | None = Field(None, description="Instead of photo: update all of this subject's photos.")
    cells: dict[ShortText, LongText | None] = Field(max_length=100, description='By column. null or "" clears a value.')

    def get_target(self) -> int | str:
        """Return the photo id or the subject. Exactly one of them must be set."""
        if self.photo is not None and self.subject is None:
            return self.photo
        if self.subject is not None and self.photo is None:
            return self.subject
        raise GhfrError("Send exactly one of the fields photo and subject.", code=ErrorCode.BAD_REQUEST)


class CreateCaseForm(RequestModel, schema_name="Starting"):
    """A new case."""

    reference: ShortText = Field("", description="By default, the date and a sequence number.")
    unfiled: int = Field(0, description="The number of earlier searches, which is added to the case's search count.")


class UpdateCaseRequest(RequestModel, schema_name="Editing"):
    """Changes to a case. A null field is left unchanged."""

    reference: ShortText | None = None
    status: Literal["open", "closed"] | None = None
    examiner: ShortText | None = None
    notes: str | None = None
    before: MergeBase = None


class AddProbeForm(RequestModel, schema_name="Adding"):
    """A new probe: either an image, or a combination of stored probes."""

    image: UploadFile | None = None
    page: int | None = None
    parts: list[Id] = Field([], description="Instead of image: the ids of the probes to combine.")
    settings: Json[dict[str, Any]] = Field({}, description="In the format of a Probe's settings.")


class UpdateProbeRequest(RequestModel, schema_name="Changing"):
    """Changes to a probe."""

    settings: dict[str, Any] = Field({}, description="The settings to change.")
    before: dict[str, Any] = Field({}, description="Their previous values. Concurrent additions to lists are merged.")
    removed: bool | None = None


class AddShortlistEntryRequest(RequestModel, schema_name="Shortlisting"):
    """The ids of a probe and of a photo whose subject is added to its shortlist."""

    probe: Id
    photo: Id
    note: str | None = None
    before: MergeBase = None


class UpdateShortlistEntryRequest(RequestModel, schema_name="Amending"):
    """Changes to a shortlist entry. A null field is left unchanged."""

    listed: bool | None = None
    note: str | None = None
    before: MergeBase = None


class ReviewAnswerRequest(RequestModel, schema_name="Answering"):
    """A reviewer's opinion of one shortlist entry. A null field is left unchanged."""

    verdict: Literal["agree", "unsure", "disagree"] | None = None
    note: str | None = None
    before: MergeBase = None
