"""The HTTP API's response bodies. Field names and schema names are public."""

from typing import Any

from pydantic import ConfigDict, Field

from ghfr import Change, Doubt, Failure, Filtered, Misfit, Photo, Summary
from ghfr.web.api_model import ApiModel

_STATE_DESCRIPTION = "A token that changes with every modification of the gallery."
_VERSION_DESCRIPTION = "A token that changes with every modification that could alter a candidate list."


class ErrorResponse(ApiModel, schema_name="Refusal"):
    """The body of every error response."""

    error: str
    code: str = Field(description="The stable error code. The message may be reworded.")
    about: str | None = Field(None, description="The invalid value, such as one of several filters.")


class NoticesResponse(ApiModel, schema_name="Noticed"):
    """The notices to display with a result."""

    notices: list[str]
    notice_codes: list[str] = Field(description="The stable code of each notice.")


class RankedCandidate(ApiModel, schema_name="Candidate"):
    """One subject in a candidate list, with the path of their best-matching photo."""

    model_config = ConfigDict(extra="allow")

    rank: int
    subject: str
    score: float
    chance: float | None
    image: str
    channels: dict[str, float] = Field(
        description="Each channel's weighted score, and any correction. They sum to the score."
    )
    missing: list[str] = Field([], description="The filter's columns in which this subject has no value.")
    other_subjects: list[str] = Field([], description="The further subjects enrolled with the same image.")


class SearchResponse(NoticesResponse, schema_name="Search"):
    """The object that `ghfr search --json` prints."""

    model_config = ConfigDict(extra="allow")

    probe: str
    candidates: list[RankedCandidate]
    modality: str
    page: int | None = None
    face: int | None = None
    probes: list[str] = Field([], description="The images of a fused search.")
    filter: Filtered | None = None
    ignored: list[str] = Field([], description="The names of the ignored regions and masks.")


class CandidateDetails(ApiModel, schema_name="Detail"):
    """A candidate's photo, and the breakdown of their score by region and by patch."""

    photo: Photo
    other_photos: list[Photo] = Field(description="The photo of each of the candidate's other_subjects.")
    chance_text: str
    stands_out: bool
    regions: dict[str, float | None]
    map: list[list[float | None]] = Field(description="The 24×19 score map, whose mean is the score; null if ignored.")
    overlay: str = Field(description="The map as a PNG data URL, to overlay on the photo.")
    mirrored: bool = Field(description="Whether the patches matched the probe's mirror image.")


class AlignedProbe(ApiModel, schema_name="Matched"):
    """An aligned probe and any mask of its ignored pixels, as data URLs."""

    face: str
    ignored: str | None
    place: list[list[float]] = Field(description="The 2×3 transform from the 100×125 crop to the original image.")


class InspectionResponse(ApiModel, schema_name="Inspection"):
    """A search's result, with everything that the workbench displays of it."""

    result: SearchResponse
    search: dict[str, Any] = Field(description="Its time, user, model and gallery, and in a case its id and settings.")
    probes: list[AlignedProbe]
    details: list[CandidateDetails] = Field(description="One for each candidate.")
    full_scale: float = Field(description="The absolute map value at which an overlay's color saturates.")


class DetectionResponse(NoticesResponse, schema_name="View"):
    """One decoded page of a file, and the faces detected in it."""

    page: int
    pages: int
    others: list[int] = Field(description="The numbers of the other pages that have a face.")
    width: int
    height: int
    preview: str = Field(description="The decoded page, possibly downscaled, as a JPEG data URL.")
    faces: list[list[list[float]]] = Field(description="Each face's five landmarks, the most prominent face first.")


class PageThumbnail(ApiModel, schema_name="PageThumbnail"):
    """A small preview of one page."""

    page: int
    preview: str | None = Field(description="A JPEG data URL, or null if the page cannot be decoded.")
    error: str | None = Field(description="Why the page cannot be decoded.")


class PageThumbnailsResponse(ApiModel, schema_name="PageThumbnails"):
    """Previews of a range of a file's pages."""

    total: int = Field(description="The file's page count.")
    previews: list[PageThumbnail]


class GalleryInfoResponse(NoticesResponse, schema_name="About"):
    """The object that `ghfr info --json` prints, with the search options and the authenticated user."""

    model_config = ConfigDict(extra="allow")

    name: str
    people: int
    photos: int
    model: dict[str, Any]
    models: dict[str, dict[str, Any]]
    values: dict[str, list[str]] = Field(description="The first few values in each metadata column.")
    types: dict[str, str] = Field(description="Each column's type: text, number, date or height.")
    choices: dict[str, list[str]] = Field(description="All the values of each text column that has few distinct ones.")
    doubts: int
    state: str = Field(description=_STATE_DESCRIPTION)
    version: str = Field(description=_VERSION_DESCRIPTION)
    regions: list[str]
    overlays: dict[str, str] = Field(description="Each region as a PNG data URL, to overlay on an aligned face.")
    user: str
    role: str
    users: list[str]
    logging: bool
    max_bytes: int


class GalleryStateResponse(ApiModel, schema_name="State"):
    """The tokens by which a client detects changes to the gallery."""

    state: str = Field(description=_STATE_DESCRIPTION)
    version: str = Field(description=_VERSION_DESCRIPTION)
    missing: list[int] = Field(description="The requested photo ids that are no longer in the gallery.")


class CaseListResponse(ApiModel, schema_name="CaseList"):
    """One page of cases, and the total count."""

    total: int
    cases: list[Summary]


class ReviewQuestion(ApiModel, schema_name="Question"):
    """A shortlist entry as a reviewer sees it, with their saved answer."""

    entry: int
    probes: list[str] = Field(description="The aligned probes, as JPEG data URLs.")
    subject: str
    photo: Photo
    verdict: str | None
    note: str


class AlertsResponse(ApiModel, schema_name="Alerts"):
    """Reverse search alerts, and the probes that could not be searched."""

    alerts: list[dict[str, Any]] = Field(description="The objects that `ghfr watch --json` prints.")
    failures: list[Failure]


class SubjectPhotos(ApiModel, schema_name="Person"):
    """A subject and their enrolled photos."""

    subject: str
    photos: list[Photo]


class SubjectListResponse(NoticesResponse, schema_name="People"):
    """One page of subjects, and the total count."""

    total: int
    people: list[SubjectPhotos]


class PhotoResponse(ApiModel, schema_name="Portrait"):
    """An enrolled photo, with its stored head crop."""

    photo: Photo
    frame: tuple[int, int, int, int] = Field(description="The head crop's bounding box: left, top, right, bottom.")
    preview: str = Field(description="The head crop, as a JPEG data URL.")
    earlier_landmarks: list[list[float]] | None = Field(description="The landmarks before the last correction.")


class EnrollmentResponse(NoticesResponse, schema_name="Enrolled"):
    """The object that `ghfr enroll --json` prints, with notices."""

    added: int
    to_known_people: int
    unchanged: int
    updated: int
    failures: list[Failure]
    changes: list[Change]
    doubts: list[Doubt]
    misfits: list[Misfit]
    kept_out: list[str]
    left: list[str]
    left_photos: list[Photo]
    replaced: list[int]
    removed: int
    retained: list[Photo]


class SyncResponse(EnrollmentResponse, schema_name="Synced"):
    """The object that `ghfr sync --json` prints, with notices and a dry run's digest."""

    preview_digest: str | None = Field(description="Identifies a dry run's result. Send it back to apply only that.")


class UpdatedPhotosResponse(NoticesResponse, schema_name="Changed"):
    """The affected photos, after an update."""

    photos: list[Photo]


class LabelWarningsResponse(ApiModel, schema_name="Doubts"):
    """Label warnings, and their total count."""

    total: int
    doubts: list[Doubt]


class IntegrityCheckResponse(ApiModel, schema_name="Checked"):
    """The integrity errors, each with its remedy."""

    faults: list[str]


class RemovalResponse(NoticesResponse, schema_name="Removed"):
    """The number of erased photos."""

    photos: int


class AuditLogResponse(ApiModel, schema_name="Log"):
    """One page of audit log entries, and the total count."""

    total: int
    entries: list[dict[str, Any]]
