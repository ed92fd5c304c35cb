"""Conversion of a search record into the response that the workbench displays."""

from ghfr import Candidate, Comparison, Face, Record
from ghfr.reports.data_urls import encode_face_url, encode_ignored_pixels_url, encode_score_map_url
from ghfr.web.response_models import AlignedProbe, CandidateDetails, InspectionResponse, SearchResponse

_PROBE_ZOOM = 5


def build_inspection_response(record: Record) -> InspectionResponse:
    """Return the result in `record`, with its aligned probes and each candidate's photo and score map."""
    result_json = record.to_json()
    search_json = result_json.pop("search")
    return InspectionResponse(
        result=SearchResponse(**result_json),
        search=search_json,
        probes=[_build_aligned_probe(face) for face in record.result.probes],
        details=list(map(_build_candidate_details, record.result.candidates, record.comparisons, strict=True)),
        full_scale=record.model["full_scale"],
    )


def _build_aligned_probe(face: Face) -> AlignedProbe:
    return AlignedProbe(
        face=encode_face_url(face, _PROBE_ZOOM), ignored=encode_ignored_pixels_url(face), place=face.place.tolist()
    )


def _build_candidate_details(candidate: Candidate, comparison: Comparison) -> CandidateDetails:
    return CandidateDetails(
        photo=candidate.photo,
        other_photos=list(candidate.other_photos),
        chance_text=candidate.chance_text,
        stands_out=candidate.stands_out,
        regions=comparison.regions,
        map=comparison.to_json()["map"],
        overlay=encode_score_map_url(comparison),
        mirrored=comparison.mirrored,
    )
