"""Routes that modify, verify or back up the gallery. They require the custodian role."""

import shutil
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response, UploadFile
from fastapi.responses import JSONResponse, StreamingResponse

from ghfr import Photo, noticing
from ghfr.runtime.notices import serialize_notices
from ghfr.web.attachments import create_attachment_headers, create_attachment_response
from ghfr.web.enrollment import compute_result_digest, enroll_uploaded_photos, sync_uploaded_export
from ghfr.web.parameters import MULTIPART_FORM, GalleryDependency, PhotoId
from ghfr.web.request_models import (
    DismissLabelWarningRequest,
    EnrollmentForm,
    MergeSubjectsRequest,
    MovePhotoRequest,
    RenameSubjectRequest,
    SyncForm,
    UpdateLandmarksRequest,
    UpdateMetadataRequest,
)
from ghfr.web.response_models import (
    EnrollmentResponse,
    IntegrityCheckResponse,
    NoticesResponse,
    RemovalResponse,
    SyncResponse,
    UpdatedPhotosResponse,
)

_BACKUP_CHUNK_BYTES = 2**20


async def _require_custodian(request: Request) -> None:
    if request.user.role != "custodian":
        raise HTTPException(HTTPStatus.FORBIDDEN, "Only a custodian can change, check or back up the gallery.")


router = APIRouter(dependencies=[Depends(_require_custodian)])


@router.post("/photos", operation_id="enroll_api_photos_post", response_model=EnrollmentResponse)
def enroll_photos(gallery: GalleryDependency, form: Annotated[EnrollmentForm, MULTIPART_FORM]) -> Response:
    """Enroll photos. Unusable ones are listed in `failures`, and the others are enrolled."""
    with noticing() as notices:
        result = enroll_uploaded_photos(gallery, form)
    return JSONResponse(result.to_json() | serialize_notices(notices))


@router.post("/sync", operation_id="sync_api_sync_post", response_model=SyncResponse)
def sync_gallery(gallery: GalleryDependency, form: Annotated[SyncForm, MULTIPART_FORM]) -> Response:
    """Synchronize the gallery with a full export, whose photos must be in the photo directory of the last sync."""
    with noticing() as notices:
        result = sync_uploaded_export(gallery, form)
    preview_digest = compute_result_digest(result) if form.dry_run else None
    return JSONResponse({**result.to_json(), **serialize_notices(notices), "preview_digest": preview_digest})


@router.put("/photos/{photo}/landmarks", operation_id="correct_api_photos__photo__landmarks_put")
def update_landmarks(gallery: GalleryDependency, photo_id: PhotoId, body: UpdateLandmarksRequest) -> Photo:
    """Replace a photo's landmarks, and recompute its template."""
    return gallery.correct(photo_id, body.landmarks)


@router.put("/photos/{photo}/subject", operation_id="move_api_photos__photo__subject_put")
def move_photo(gallery: GalleryDependency, photo_id: PhotoId, body: MovePhotoRequest) -> UpdatedPhotosResponse:
    """Reassign a photo to an existing or a new subject."""
    with noticing() as notices:
        photo = gallery.move(photo_id, body.subject, keep_record=body.keep_record)
    return UpdatedPhotosResponse(photos=[photo], **serialize_notices(notices))


@router.put("/records", operation_id="edit_api_records_put")
def update_metadata(gallery: GalleryDependency, body: UpdateMetadataRequest) -> UpdatedPhotosResponse:
    """Set or clear metadata values of one photo, or of all of a subject's photos."""
    with noticing() as notices:
        photos = gallery.edit(body.get_target(), body.cells)
    return UpdatedPhotosResponse(photos=photos, **serialize_notices(notices))


@router.put("/people/name", operation_id="rename_api_people_name_put")
def rename_subject(gallery: GalleryDependency, body: RenameSubjectRequest) -> UpdatedPhotosResponse:
    """Rename a subject. The new name must be unused."""
    with noticing() as notices:
        gallery.rename(body.subject, body.name)
    return UpdatedPhotosResponse(photos=gallery.photos(body.name), **serialize_notices(notices))


@router.put("/people/merge", operation_id="merge_api_people_merge_put")
def merge_subjects(gallery: GalleryDependency, body: MergeSubjectsRequest) -> UpdatedPhotosResponse:
    """Merge two subjects who are the same person."""
    gallery.merge(body.subject, body.into)
    return UpdatedPhotosResponse(photos=gallery.photos(body.into), **serialize_notices([]))


@router.put("/doubts/dismissed", operation_id="dismiss_api_doubts_dismissed_put")
def dismiss_label_warning(gallery: GalleryDependency, body: DismissLabelWarningRequest) -> NoticesResponse:
    """Record that a label warning is a false alarm, so that it is not listed again."""
    gallery.dismiss(body.photo, body.other)
    return NoticesResponse(**serialize_notices([]))


@router.delete("/people", operation_id="remove_api_people_delete")
def remove_subjects(
    gallery: GalleryDependency, subjects: Annotated[list[str], Query(alias="subject")]
) -> RemovalResponse:
    """Erase subjects from the gallery, its models and its audit log."""
    with noticing() as notices:
        removed_count = gallery.remove(*subjects)
    return RemovalResponse(photos=removed_count, **serialize_notices(notices))


@router.delete("/photos/{photo}", operation_id="remove_photo_api_photos__photo__delete")
def remove_photo(gallery: GalleryDependency, photo_id: PhotoId) -> RemovalResponse:
    """Erase one photo."""
    with noticing() as notices:
        removed_count = gallery.remove(photos=[photo_id])
    return RemovalResponse(photos=removed_count, **serialize_notices(notices))


@router.get(
    "/erasures",
    operation_id="erasures_api_erasures_get",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}},
)
def export_erasures(gallery: GalleryDependency) -> Response:
    """Return the erasure list, which has the digests of everything that has been erased."""
    content = "".join(f"{line}\n" for line in gallery.erasures()).encode()
    return create_attachment_response("erasures.txt", "text/plain", content)


@router.post("/erasures", operation_id="apply_erasures_api_erasures_post")
def apply_erasures(gallery: GalleryDependency, erasures: UploadFile) -> RemovalResponse:
    """Apply the erasure list of another copy of the gallery."""
    with noticing() as notices:
        removed_count = gallery.apply_erasures(erasures.file.read().decode(errors="replace"))
    return RemovalResponse(photos=removed_count, **serialize_notices(notices))


@router.get("/check", operation_id="check_api_check_get")
def check_integrity(gallery: GalleryDependency) -> IntegrityCheckResponse:
    """Verify the gallery's checksums and audit log, and return each integrity error with its remedy."""
    return IntegrityCheckResponse(faults=gallery.check())


@router.get(
    "/backup",
    operation_id="backup_api_backup_get",
    response_class=Response,
    responses={200: {"content": {"application/x-tar": {}}}},
)
def download_backup(gallery: GalleryDependency) -> Response:
    """Return a verified backup as a tar archive of the directory `gallery`. It is staged in the temporary directory."""
    # It is deleted when the response ends, or by its finalizer if the response is never sent.
    staging_directory = TemporaryDirectory(prefix="ghfr-")
    staging_path = Path(staging_directory.name)
    gallery.backup(staging_path / "gallery")
    archive_path = Path(shutil.make_archive(str(staging_path / "backup"), "tar", staging_path, "gallery"))

    def iter_chunks() -> Iterator[bytes]:
        with staging_directory, archive_path.open("rb") as file:
            while chunk := file.read(_BACKUP_CHUNK_BYTES):
                yield chunk

    headers = create_attachment_headers("backup.tar") | {"Content-Length": str(archive_path.stat().st_size)}
    return StreamingResponse(iter_chunks(), headers=headers, media_type="application/x-tar")
