"""Routes for stored cases: their probes, searches, shortlists, reviews, exports and alerts."""

from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Response

from ghfr import Cases, Contents, Entry, GhfrError, Opinion, Probe, Review, Summary
from ghfr.reports.case_export import ExportFormat, build_case_export, sanitize_file_name
from ghfr.reports.data_urls import encode_face_url
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.notices import serialize_notices
from ghfr.web.attachments import create_attachment_response
from ghfr.web.inspection import build_inspection_response
from ghfr.web.parameters import (
    MULTIPART_FORM,
    AlertId,
    CaseDependency,
    EntryId,
    GalleryDependency,
    Limit,
    Offset,
    ProbeId,
    ReviewId,
    SearchId,
)
from ghfr.web.request_models import (
    AddProbeForm,
    AddShortlistEntryRequest,
    CreateCaseForm,
    Id,
    ReviewAnswerRequest,
    ShortText,
    UpdateCaseRequest,
    UpdateProbeRequest,
    UpdateShortlistEntryRequest,
    read_upload,
)
from ghfr.web.response_models import (
    AlertsResponse,
    CaseListResponse,
    InspectionResponse,
    NoticesResponse,
    ReviewQuestion,
)

_MEDIA_TYPES_BY_FORMAT = {"zip": "application/zip", "html": "text/html", "csv": "text/csv"}
_REVIEW_PROBE_ZOOM = 4

router = APIRouter()


@router.get("/cases", operation_id="find_api_cases_get")
def list_cases(
    gallery: GalleryDependency,
    text: str = "",
    status: Literal["open", "closed"] | None = None,
    offset: Offset = 0,
    limit: Limit = 50,
) -> CaseListResponse:
    """Return a page of the cases with `text` in their reference, notes or probe names, most recently changed first."""
    total_count, summaries = Cases(gallery).find(text, status=status, offset=offset, limit=limit)
    return CaseListResponse(total=total_count, cases=summaries)


@router.post("/cases", operation_id="start_api_cases_post")
def create_case(gallery: GalleryDependency, form: Annotated[CreateCaseForm, MULTIPART_FORM]) -> Contents:
    """Create an empty case."""
    return Cases(gallery).start(form.reference or None, unfiled=form.unfiled).read()


@router.get("/cases/{case}", operation_id="read_api_cases__case__get")
def get_case(case: CaseDependency) -> Contents:
    """Return a case, without its images and candidate lists."""
    return case.read()


@router.get("/cases/{case}/summary", operation_id="summary_api_cases__case__summary_get")
def get_case_summary(case: CaseDependency) -> Summary:
    """Return a case's summary, which a blind reviewer may also see. Its revision increases with every change."""
    return case.summary()


@router.put("/cases/{case}", operation_id="edit_api_cases__case__put")
def update_case(case: CaseDependency, body: UpdateCaseRequest) -> Contents:
    """Change a case's reference, examiner or notes, or close or reopen it."""
    # Only an open case can be edited, so reopening comes first and closing last.
    if body.status == "open":
        case.reopen()
    if any(text is not None for text in (body.reference, body.examiner, body.notes, body.before)):
        case.edit(reference=body.reference, examiner=body.examiner, notes=body.notes, before=body.before)
    if body.status == "closed":
        case.close()
    return case.read()


@router.delete("/cases/{case}", operation_id="delete_api_cases__case__delete")
def delete_case(case: CaseDependency) -> NoticesResponse:
    """Erase a case with its probes, searches and notes."""
    case.delete()
    return NoticesResponse(**serialize_notices([]))


@router.post("/cases/{case}/probes", operation_id="add_api_cases__case__probes_post")
def add_probe(case: CaseDependency, form: Annotated[AddProbeForm, MULTIPART_FORM]) -> Probe:
    """Store an image as a probe, or combine stored probes of one person."""
    if form.image and form.parts:
        raise GhfrError("Send either the field image or the field parts, not both.", code=ErrorCode.BAD_REQUEST)
    if form.image:
        return case.add(replace(read_upload(form.image), page=form.page), form.settings)
    return case.combine(form.parts, form.settings)


@router.put("/cases/{case}/probes/{probe}", operation_id="change_api_cases__case__probes__probe__put")
def update_probe(case: CaseDependency, probe_id: ProbeId, body: UpdateProbeRequest) -> Probe:
    """Change a probe's settings, mark it as removed, or restore it."""
    return case.change(probe_id, body.settings, before=body.before, removed=body.removed)


@router.get(
    "/cases/{case}/probes/{probe}/file",
    operation_id="file_api_cases__case__probes__probe__file_get",
    response_class=Response,
)
def get_probe_file(case: CaseDependency, probe_id: ProbeId, preview: bool = False) -> Response:
    """Return a probe's original file or, with `preview`, a JPEG of the decoded image."""
    content = case.file(probe_id, preview=preview)
    if preview:
        return Response(content, media_type="image/jpeg")
    return create_attachment_response("probe", "application/octet-stream", content)


@router.post(
    "/cases/{case}/probes/{probe}/searches",
    operation_id="run_api_cases__case__probes__probe__searches_post",
    response_model_exclude_unset=True,
)
def search_with_probe(case: CaseDependency, probe_id: ProbeId) -> InspectionResponse:
    """Search with a stored probe and its settings, and store the candidate list."""
    return build_inspection_response(case.run(probe_id))


@router.get(
    "/cases/{case}/searches/{search}",
    operation_id="record_api_cases__case__searches__search__get",
    response_model_exclude_unset=True,
)
def get_stored_search(case: CaseDependency, search_id: SearchId) -> InspectionResponse:
    """Return a stored search with its original scores. The gallery is not searched again."""
    return build_inspection_response(case.record(search_id))


@router.put("/cases/{case}/shortlist", operation_id="shortlist_api_cases__case__shortlist_put")
def add_shortlist_entry(case: CaseDependency, body: AddShortlistEntryRequest) -> Entry:
    """Add a photo's subject to a probe's shortlist."""
    return case.shortlist(body.probe, body.photo, body.note, before=body.before)


@router.put("/cases/{case}/shortlist/{entry}", operation_id="amend_api_cases__case__shortlist__entry__put")
def update_shortlist_entry(case: CaseDependency, entry_id: EntryId, body: UpdateShortlistEntryRequest) -> Entry:
    """Change an entry's note, remove it from the shortlist, or restore it."""
    return case.amend(entry_id, listed=body.listed, note=body.note, before=body.before)


@router.post("/cases/{case}/reviews", operation_id="ask_review_api_cases__case__reviews_post")
def request_review(case: CaseDependency, reviewer: Annotated[ShortText, Form()]) -> Review:
    """Request a review. Until they submit it, `reviewer` can access only the case's summary and questions."""
    return case.ask_review(reviewer)


@router.delete(
    "/cases/{case}/reviews/{review}", operation_id="withdraw_review_api_cases__case__reviews__review__delete"
)
def withdraw_review(case: CaseDependency, review_id: ReviewId) -> Summary:
    """Withdraw the request for a review that has not been submitted."""
    case.withdraw_review(review_id)
    return case.summary()


@router.get("/cases/{case}/questions", operation_id="questions_api_cases__case__questions_get")
def list_review_questions(case: CaseDependency) -> list[ReviewQuestion]:
    """Return the entries that the authenticated user must review, without the examiner's notes, ranks or scores."""
    return [
        ReviewQuestion(
            entry=question.entry,
            probes=[encode_face_url(face, _REVIEW_PROBE_ZOOM) for face in question.probes],
            subject=question.subject,
            photo=question.photo,
            verdict=question.verdict,
            note=question.note,
        )
        for question in case.questions()
    ]


@router.put("/cases/{case}/questions/{entry}", operation_id="answer_api_cases__case__questions__entry__put")
def save_review_answer(case: CaseDependency, entry_id: EntryId, body: ReviewAnswerRequest) -> Opinion:
    """Save the authenticated user's opinion of one shortlist entry."""
    return case.answer(entry_id, body.verdict, body.note, before=body.before)


@router.post("/cases/{case}/answers", operation_id="give_review_api_cases__case__answers_post")
def submit_review(case: CaseDependency) -> Summary:
    """Make the authenticated user's saved answers final."""
    case.give_review()
    return case.summary()


@router.get(
    "/cases/{case}/export",
    operation_id="export_api_cases__case__export_get",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES_BY_FORMAT.values()}}},
)
def export_case(
    case: CaseDependency,
    export_format: Annotated[ExportFormat, Query(alias="format")] = "zip",
    search_id: Annotated[Id | None, Query(alias="search")] = None,
) -> Response:
    """Return the disclosure archive, the report, or one candidate list. `search` replaces the latest search."""
    ascii_reference = sanitize_file_name(case.summary().reference).encode("ascii", "ignore").decode()
    content = build_case_export(case, export_format, search_id=search_id)
    file_name = f"case-{ascii_reference}.{export_format}"
    return create_attachment_response(file_name, _MEDIA_TYPES_BY_FORMAT[export_format], content)


@router.get("/alerts", operation_id="alerts_api_alerts_get")
def list_alerts(gallery: GalleryDependency) -> AlertsResponse:
    """Return the open cases' alerts that have not been dismissed, newest first."""
    return AlertsResponse(alerts=[alert.to_json() for alert in Cases(gallery).alerts()], failures=[])


@router.post("/watch", operation_id="watch_api_watch_post")
def run_reverse_search(gallery: GalleryDependency) -> AlertsResponse:
    """Compare the open cases' probes with the photos enrolled since the last run, and return the new alerts."""
    result = Cases(gallery).watch()
    return AlertsResponse(alerts=[alert.to_json() for alert in result.alerts], failures=result.failures)


@router.delete("/cases/{case}/alerts/{alert}", operation_id="dismiss_api_cases__case__alerts__alert__delete")
def dismiss_alert(case: CaseDependency, alert_id: AlertId) -> Summary:
    """Dismiss an alert. It remains in the case's report."""
    case.dismiss(alert_id)
    return case.summary()
