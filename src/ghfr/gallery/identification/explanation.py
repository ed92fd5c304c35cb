"""Computing the score maps of a search's candidates."""

from collections.abc import Iterable, Sequence

import numpy as np

from ghfr.gallery.identification.snapshot import load_current_model
from ghfr.gallery.storage.segment_cache import create_index_mismatch_error
from ghfr.gallery.storage.segment_file import SegmentFile
from ghfr.gallery.storage.segments import gather_rows
from ghfr.gallery.storage.store import Store
from ghfr.model.score_fusion import Explanation, ScoreFusion
from ghfr.model.template import FaceTemplate
from ghfr.runtime.array_types import Int64Array
from ghfr.search.comparison import Comparison
from ghfr.search.results import Result


def explain_result(store: Store, result: Result) -> list[Comparison | None]:
    """Return a comparison for each candidate in `result`, or None if its photo has been removed.

    Once the gallery has changed, a result from a case uses its stored maps, since those match its scores.

    Raises:
        GhfrError: `CHANGED` if the model has been replaced, and `DAMAGED` if the index lacks a candidate's photo.
    """  # noqa: DOC501 (ruff mistakes the error factory for an exception class)
    with store.read_transaction() as catalog:
        photo_ids = [candidate.photo.id for candidate in result.candidates if catalog.has_photo(candidate.photo.id)]
        if result.stored and result.scope.version != catalog.get_search_version():
            comparisons, existing_ids = result.stored.comparisons_by_rank, set(photo_ids)
            return [
                comparisons[candidate.rank] if candidate.photo.id in existing_ids else None
                for candidate in result.candidates
            ]
        model = load_current_model(store, catalog, str(result.query.modality), result.lineage)
        faces = {photo_id: catalog.get_face(photo_id) for photo_id in photo_ids}
        files = store.get_segment_files(catalog, model.modality).values()
    has_current_templates = result.encodings and model.fingerprint == result.fingerprint
    probes = result.encodings if has_current_templates else model.encode(result.probes, "probe")
    explanations = _explain_photos(model.fusion, files, np.fromiter(faces, np.int64), probes)
    if explanations.keys() != faces.keys():
        raise create_index_mismatch_error()
    return [
        Comparison.from_explanation(
            model, result.probes, faces[photo_id], candidate.score, candidate.channels, explanations[photo_id]
        )
        if (photo_id := candidate.photo.id) in faces
        else None
        for candidate in result.candidates
    ]


def _explain_photos(
    fusion: ScoreFusion, files: Iterable[SegmentFile], photo_ids: Int64Array, probes: Sequence[FaceTemplate]
) -> dict[int, Explanation]:
    """Return the explanation of each of `photo_ids` that is in `files`."""
    selections = [
        (file.read_verified(), rows)
        for file in files
        if (rows := np.flatnonzero(np.isin(file.photo_ids, photo_ids))).size
    ]
    if selections and fusion.is_row_indexed:  # a masked probe then needs the cohort offsets of only these photos
        segment = gather_rows(selections)
        selections = [(segment, np.arange(len(segment.photo_ids)))]
    explanations: dict[int, Explanation] = {}
    for segment, rows in selections:
        segment_explanations = fusion.explain(segment.index, rows.tolist(), probes)
        explanations.update(zip(segment.photo_ids[rows].tolist(), segment_explanations, strict=True))
    return explanations
