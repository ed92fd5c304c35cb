"""The HTML case report, for a stored case or for a single search."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ghfr.cases.case import Case
from ghfr.cases.probes import Probe
from ghfr.cases.shortlist import Entry
from ghfr.cases.stored_search import Record
from ghfr.cases.summaries import Contents
from ghfr.gallery.gallery import Gallery
from ghfr.inputs.images import reader
from ghfr.inputs.sample import Picture
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.previews import encode_preview
from ghfr.reports.rendering import render_template, write_file
from ghfr.reports.search_report import check_report_output
from ghfr.reports.shortlists import create_unsaved_entry, find_candidate
from ghfr.runtime.errors import GhfrError, ImageError
from ghfr.runtime.filesystem import StrPath
from ghfr.search.comparison import Comparison
from ghfr.search.results import Candidate, Result

_MAX_PREVIEW_SIZE_PIXELS = 1000


class _SubmittedImage(NamedTuple):
    """A probe image before alignment.

    `jpeg` is None if the file has changed since the search, or if the result was loaded from a case (`is_stored`),
    since such a result does not hold its input images.
    """

    name: str
    sha256: str
    jpeg: bytes | None
    is_stored: bool = False


class _ShortlistItem(NamedTuple):
    """A shortlist entry, with its `candidate` and `comparison` if it is in the reported candidate list.

    `shortlisted_face` is set if the photo that was shortlisted is not the candidate's photo.
    """

    entry: Entry
    shortlisted_face: Face | None
    candidate: Candidate | None
    comparison: Comparison | None


class _ProbeSection(NamedTuple):
    """The report's section on one probe. `record` is None if the probe has not been searched."""

    images: list[_SubmittedImage]
    record: Record | None
    shortlist: list[_ShortlistItem]


def write_case_report(
    path: StrPath,
    gallery: Gallery,
    result: Result,
    shortlist: Mapping[str, str],
    *,
    case: str = "",
    examiner: str = "",
    notes: str = "",
) -> None:
    """Write the case report of a single search, without storing a case, and record the export in the audit log.

    Args:
        path: The `.html` file to write.
        gallery: The gallery that was searched.
        result: The search's result.
        shortlist: The examiner's note on each shortlisted subject. A subject who is not a candidate in `result` is
            marked as such, and has no score.
        case: The case reference to show in the title.
        examiner: The examiner's name.
        notes: The examiner's notes on the case.

    Raises:
        GhfrError: If `path` does not end in `.html` or is not writable.
    """
    check_report_output(path)
    write_file(path, [render_case_report(gallery, result, shortlist, case=case, examiner=examiner, notes=notes)])


def render_case_report(
    gallery: Gallery,
    result: Result,
    shortlist: Mapping[str, str],
    *,
    case: str = "",
    examiner: str = "",
    notes: str = "",
) -> bytes:
    """Return the HTML that `write_case_report` writes, and record the export in the audit log."""
    record = Record.from_result(gallery, result)
    candidate_subjects = {photo.subject for candidate in result.candidates for photo in candidate.photos}
    entries = []
    for subject, note in shortlist.items():
        is_erased = subject in candidate_subjects and not gallery.photos(subject)
        entries.append(create_unsaved_entry(None, "") if is_erased else create_unsaved_entry(subject, note))
    if result.stored:
        images = [_SubmittedImage(face.title, face.sha256, None, is_stored=True) for face in result.probes]
    else:
        images = list(map(_read_submitted_image, result.pictures, result.probes, strict=False))
    section = _ProbeSection(images, record, _build_shortlist(gallery, entries, record))
    html = _render_sections(gallery, [section], None, reference=case, examiner=examiner, notes=notes)
    audit_details = {"reference": case} if case else {}
    gallery.log_export("report", html, result, **audit_details)
    return html


def render_stored_case_report(case: Case, contents: Contents, selected_record: Record | None) -> bytes:
    """Return the HTML report of `case`, with each probe's latest search. `selected_record` replaces its probe's."""
    sections = [_build_section(case, contents, probe, selected_record) for probe in _select_reported_probes(contents)]
    user_names = dict.fromkeys([contents.user, *(search.user for search in contents.searches)])
    examiner = contents.examiner or ", ".join(user_names)
    return _render_sections(
        case.gallery, sections, contents, reference=contents.reference, examiner=examiner, notes=contents.notes
    )


def _select_reported_probes(contents: Contents) -> list[Probe]:
    """Return the reviewed probes and the active ones, except those searched only as part of a combination."""
    reviewed_ids = {entry.probe for entry in contents.shortlist if entry.opinions}
    active_probes = [probe for probe in contents.probes if not probe.removed]
    part_ids = {part_id for probe in active_probes for part_id in probe.parts}
    reported_ids = reviewed_ids | {probe.id for probe in active_probes if probe.search or probe.id not in part_ids}
    return [probe for probe in contents.probes if probe.id in reported_ids]


def _build_section(case: Case, contents: Contents, probe: Probe, selected_record: Record | None) -> _ProbeSection:
    record = None
    if selected_record and selected_record.probe == probe.id:
        record = selected_record
    elif probe.search:
        record = case.record(probe.search)
    probes_by_id = {case_probe.id: case_probe for case_probe in contents.probes}
    images = [_load_stored_image(case, probes_by_id[probe_id]) for probe_id in probe.parts or [probe.id]]
    entries = [entry for entry in contents.shortlist if entry.probe == probe.id and (entry.listed or entry.opinions)]
    return _ProbeSection(images, record, _build_shortlist(case.gallery, entries, record))


def _build_shortlist(gallery: Gallery, entries: Sequence[Entry], record: Record | None) -> list[_ShortlistItem]:
    """Return an item for each of `entries`, by rank. Non-candidates follow, and unlisted entries come last."""
    candidates = record.result.candidates if record else []
    comparisons = record.comparisons if record else []
    comparisons_by_rank = dict(zip((candidate.rank for candidate in candidates), comparisons, strict=True))
    items = []
    for entry in entries:
        candidate = find_candidate(entry, candidates)
        comparison = comparisons_by_rank[candidate.rank] if candidate else None
        shortlisted_face = None
        if entry.photo and (not candidate or candidate.photo.id != entry.photo.id):
            with suppress(GhfrError):  # the photo may have been removed since the case was read
                shortlisted_face = gallery.face(entry.photo.id)
        items.append(_ShortlistItem(entry, shortlisted_face, candidate, comparison))
    return sorted(items, key=lambda item: (not item.entry.listed, item.candidate.rank if item.candidate else math.inf))


def _load_stored_image(case: Case, probe: Probe) -> _SubmittedImage:
    pixels = reader.decode_image(case.file(probe.id, preview=True))
    return _SubmittedImage(probe.name, probe.sha256 or "", encode_preview(pixels, _MAX_PREVIEW_SIZE_PIXELS))


def _read_submitted_image(sample: Picture, face: Face) -> _SubmittedImage:
    """Read `sample` again, with a preview only if it is still the image from which `face` was extracted."""
    with suppress(ImageError), reader.open_document(sample.source) as document:
        decoded_page = document.read_page(face.page or 1)
        if decoded_page.sha256 == face.sha256:
            return _SubmittedImage(
                face.title, face.sha256, encode_preview(decoded_page.pixels, _MAX_PREVIEW_SIZE_PIXELS)
            )
    return _SubmittedImage(face.title, face.sha256, None)


def _render_sections(
    gallery: Gallery,
    sections: list[_ProbeSection],
    stored_case: Contents | None,
    *,
    reference: str,
    examiner: str,
    notes: str,
) -> bytes:
    chunks = render_template(
        "case.html",
        gallery_directory=gallery.path.absolute(),
        sections=sections,
        stored_case=stored_case,
        probes_by_id={probe.id: probe for probe in stored_case.probes} if stored_case else {},
        reference=reference,
        examiner=examiner,
        notes=notes,
        notices=[],
    )
    return b"".join(chunks)
