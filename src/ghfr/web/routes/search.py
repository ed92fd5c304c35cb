"""Routes that take an uploaded probe. It is stored only if a search names a case."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Form, Response, UploadFile
from fastapi.responses import HTMLResponse, JSONResponse

from ghfr import Cases, GhfrError, Record
from ghfr.preprocessing.previews import decode_pages, preview_pages
from ghfr.reports.case_report import render_case_report
from ghfr.reports.csv_export import render_search_csv
from ghfr.reports.data_urls import encode_data_url
from ghfr.reports.json_export import serialize_case_search
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.notices import serialize_notices
from ghfr.web.attachments import create_attachment_response
from ghfr.web.inspection import build_inspection_response
from ghfr.web.parameters import MULTIPART_FORM, GalleryDependency
from ghfr.web.request_models import CaseSearchForm, ReportForm, SearchForm, read_upload
from ghfr.web.response_models import (
    DetectionResponse,
    InspectionResponse,
    PageThumbnail,
    PageThumbnailsResponse,
    SearchResponse,
)

router = APIRouter()


@router.post("/search", operation_id="search_api_search_post", response_model=SearchResponse)
def search_gallery(gallery: GalleryDependency, form: Annotated[CaseSearchForm, MULTIPART_FORM]) -> Response:
    """Rank the gallery's subjects for a probe. Candidates are leads, not identifications."""
    samples, query = form.read_samples(), form.read_query()
    if form.case is None:
        return JSONResponse(gallery.search(samples, query).to_json())
    case = Cases(gallery).open(form.case, start=True)
    return JSONResponse(serialize_case_search(case, case.search(samples, query)))


@router.post("/inspect", operation_id="inspect_api_inspect_post", response_model_exclude_unset=True)
def search_with_details(gallery: GalleryDependency, form: Annotated[SearchForm, MULTIPART_FORM]) -> InspectionResponse:
    """Search, and also return each candidate's photo record, score map and region scores."""
    result = gallery.search(form.read_samples(), form.read_query())
    return build_inspection_response(Record.from_result(gallery, result))


@router.post(
    "/report",
    operation_id="report_api_report_post",
    response_class=HTMLResponse,
    responses={200: {"content": {"text/csv": {}}}},
)
def export_search(gallery: GalleryDependency, form: Annotated[ReportForm, MULTIPART_FORM]) -> Response:
    """Search, and return the case report or the candidate list as CSV. A client cannot supply ranks or scores."""
    result = gallery.search(form.read_samples(), form.read_query())
    if form.version not in (None, result.scope.version):
        raise GhfrError("The gallery has changed since that list was made. Search again.", code=ErrorCode.CHANGED)
    if form.format == "html":
        content = render_case_report(
            gallery, result, form.shortlist, case=form.case, examiner=form.examiner, notes=form.notes
        )
        return create_attachment_response("case-report.html", "text/html", content)
    content = render_search_csv(result, form.shortlist, case=form.case, examiner=form.examiner, case_notes=form.notes)
    gallery.log_export("list", content, result)
    return create_attachment_response("candidates.csv", "text/csv", content)


@router.post("/faces", operation_id="faces_api_faces_post")
def detect_faces(image: UploadFile, page: Annotated[int | None, Form()] = None) -> DetectionResponse:
    """Decode one page of `image`, by default the first with a face, and detect its faces.

    A rotated image is not turned upright: the landmarks refer to the page as it is decoded.
    """  # noqa: DOC201 (this docstring is the OpenAPI description, and the schema documents the response)
    view, *other_views = decode_pages(replace(read_upload(image), page=page))
    return DetectionResponse(
        page=view.page,
        pages=view.page_count,
        others=[other_view.page for other_view in other_views],
        width=view.width,
        height=view.height,
        preview=encode_data_url(view.preview, "JPEG"),
        faces=[landmarks.tolist() for landmarks in view.faces],
        **serialize_notices(view.notices),
    )


@router.post("/pages", operation_id="list_pages_api_pages_post")
def list_page_thumbnails(
    image: UploadFile, offset: Annotated[int, Form(ge=0)] = 0, limit: Annotated[int, Form(ge=1, le=50)] = 12
) -> PageThumbnailsResponse:
    """Return thumbnails of up to `limit` pages of `image`, after the first `offset`. No face is detected."""
    page_count, previews = preview_pages(read_upload(image), offset=offset, limit=limit)
    thumbnails = [
        PageThumbnail(page=page_number, preview=encode_data_url(jpeg, "JPEG") if jpeg else None, error=error)
        for page_number, jpeg, error in previews
    ]
    return PageThumbnailsResponse(total=page_count, previews=thumbnails)
