"""Read-only routes for the gallery's subjects, photos, label warnings and audit log."""

from contextlib import suppress
from datetime import date
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response

from ghfr import REGIONS, ImageError, Users, noticing
from ghfr.cases.probe_settings import MAX_TOP_K
from ghfr.gallery.storage.audit_context import get_current_user
from ghfr.reports.csv_export import render_log_csv
from ghfr.reports.data_urls import encode_data_url, encode_face_jpeg, encode_mask_url
from ghfr.runtime.notices import serialize_notices
from ghfr.web.attachments import create_attachment_response
from ghfr.web.middleware import MAX_BODY_BYTES
from ghfr.web.parameters import GalleryDependency, Limit, Offset, PhotoId
from ghfr.web.request_models import MAX_PHOTOS_PER_REQUEST, Id, parse_landmarks
from ghfr.web.response_models import (
    AuditLogResponse,
    GalleryInfoResponse,
    GalleryStateResponse,
    LabelWarningsResponse,
    PhotoResponse,
    SubjectListResponse,
    SubjectPhotos,
)

_OVERLAY_URLS_BY_REGION = {region: encode_mask_url(mask) for region, mask in REGIONS.items()}

router = APIRouter()


def _get_log_filters(
    subject: str = "",
    action: str = "",
    user: str = "",
    case: str = "",
    since: date | None = None,
    until: date | None = None,
) -> dict[str, Any]:
    """Return these query parameters as the keyword arguments of `Gallery.log`."""
    return {"subject": subject, "action": action, "user": user, "case": case, "since": since, "until": until}


LogFilters = Annotated[dict[str, Any], Depends(_get_log_filters)]


@router.get("/info", operation_id="info_api_info_get")
def get_gallery_info(gallery: GalleryDependency, request: Request) -> GalleryInfoResponse:
    """Return the output of `ghfr info`, the values that a search can filter by, and the regions that it can ignore."""
    # The tokens are read first, so that a concurrent change makes the client fetch this again.
    state, version = gallery.state, gallery.version
    model_notices = dict.fromkeys(notice for model in gallery.models.values() for notice in model.notices)
    notice_fields: dict[str, Any] = serialize_notices(model_notices)
    return GalleryInfoResponse(
        state=state,
        version=version,
        **gallery.info(),
        name=gallery.path.resolve().name,
        values=gallery.columns(),
        choices=gallery.choices(),
        regions=list(REGIONS),
        overlays=_OVERLAY_URLS_BY_REGION,
        user=get_current_user(),
        role=request.user.role,
        users=[user.name for user in Users(gallery).list()],
        logging=gallery.is_logging,
        **notice_fields,
        max_bytes=MAX_BODY_BYTES,
    )


@router.get("/state", operation_id="state_api_state_get")
def get_gallery_state(
    gallery: GalleryDependency,
    photo_ids: Annotated[list[Id] | None, Query(alias="photo", max_length=MAX_TOP_K)] = None,
) -> GalleryStateResponse:
    """Return the gallery's change tokens, and the ids in `photo` that have been removed. The workbench polls this."""
    return GalleryStateResponse(state=gallery.state, version=gallery.version, missing=gallery.missing(photo_ids or ()))


@router.get("/people", operation_id="people_api_people_get")
def list_subjects(
    gallery: GalleryDependency,
    text: str = "",
    filters: Annotated[list[str] | None, Query(alias="where")] = None,
    offset: Offset = 0,
    limit: Limit = 50,
) -> SubjectListResponse:
    """Return a page of the subjects, by name, who have `text` in their name or metadata and pass the filters."""
    with noticing() as notices:
        page = gallery.people(text, where=filters or (), offset=offset, limit=limit)
    subjects = [SubjectPhotos(subject=subject, photos=photos) for subject, photos in page.photos.items()]
    return SubjectListResponse(total=page.total, people=subjects, **serialize_notices(notices))


@router.get("/person", operation_id="person_api_person_get")
def get_subject(gallery: GalleryDependency, subject: Annotated[str, Query(min_length=1)]) -> SubjectPhotos:
    """Return the photos of `subject`. The list is empty if there is no such subject."""
    return SubjectPhotos(subject=subject, photos=gallery.photos(subject))


@router.get("/namesakes", operation_id="namesakes_api_namesakes_get")
def find_name_collisions(
    gallery: GalleryDependency, names: Annotated[list[str], Query(alias="name", max_length=MAX_PHOTOS_PER_REQUEST)]
) -> list[list[str]]:
    """Return, for each `name`, the subjects whose name equals it apart from case and spacing."""
    return [gallery.namesakes(name) for name in names]


@router.get("/photos/{photo}", operation_id="portrait_api_photos__photo__get")
def get_photo(gallery: GalleryDependency, photo_id: PhotoId) -> PhotoResponse:
    """Return a photo's record and its stored head crop."""
    face = gallery.face(photo_id)
    return PhotoResponse(
        photo=gallery.photo(photo_id),
        frame=face.frame,
        preview=encode_data_url(face.portrait, "JPEG"),
        earlier_landmarks=gallery.earlier_landmarks(photo_id),
    )


@router.get(
    "/photos/{photo}/face",
    operation_id="aligned_face_api_photos__photo__face_get",
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}},
)
def get_aligned_face(
    gallery: GalleryDependency,
    photo_id: PhotoId,
    zoom: Annotated[int, Query(ge=1, le=8)] = 2,
    landmarks_json: Annotated[str, Query(alias="landmarks")] = "null",
) -> Response:
    """Return a photo's aligned face as a color JPEG of `zoom` times 100×125 pixels.

    The JSON points in `landmarks` replace the stored ones for this response, unless they are implausible.
    """
    face = gallery.face(photo_id)
    if landmarks := parse_landmarks(landmarks_json):
        # The workbench sends a stored search's landmarks. Detected ones can fail the validation for manual ones, and
        # the face is then shown with its current alignment.
        with suppress(ImageError):
            return Response(encode_face_jpeg(face, zoom, landmarks), media_type="image/jpeg")
    return Response(encode_face_jpeg(face, zoom), media_type="image/jpeg")


@router.get("/doubts", operation_id="doubts_api_doubts_get")
def list_label_warnings(gallery: GalleryDependency, offset: Offset = 0, limit: Limit = 50) -> LabelWarningsResponse:
    """Return a page of the label warnings that enrollment recorded for manual review."""
    return LabelWarningsResponse(total=gallery.info()["doubts"], doubts=gallery.doubts(offset=offset, limit=limit))


@router.get("/duplicates", operation_id="duplicates_api_duplicates_get")
def find_duplicate_subjects(gallery: GalleryDependency) -> LabelWarningsResponse:
    """Compare all pairs of subjects, and return those that are probably the same person."""
    duplicates = gallery.duplicates()
    return LabelWarningsResponse(total=len(duplicates), doubts=duplicates)


@router.get("/log", operation_id="audit_log_api_log_get")
def list_log_entries(
    gallery: GalleryDependency, filters: LogFilters, offset: Offset = 0, limit: Limit = 100
) -> AuditLogResponse:
    """Return a page of the audit log, newest first."""
    total_count, entries = gallery.log_page(offset, limit, **filters)
    return AuditLogResponse(total=total_count, entries=entries)


@router.get(
    "/log.csv",
    operation_id="audit_sheet_api_log_csv_get",
    response_class=Response,
    responses={200: {"content": {"text/csv": {}}}},
)
def export_log(gallery: GalleryDependency, filters: LogFilters) -> Response:
    """Return the audit log as CSV, oldest first."""
    gallery.log_export("log")
    return create_attachment_response("audit-log.csv", "text/csv", render_log_csv(gallery.log(**filters)))
