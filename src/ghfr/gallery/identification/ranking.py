"""The last stage of a search: from top scores to a candidate list with FPIR estimates and notices."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ghfr.gallery.identification.image_ranks import ImageRanks, read_group_photos
from ghfr.gallery.identification.snapshot import Snapshot
from ghfr.gallery.identification.top_candidates import TopCandidates
from ghfr.gallery.label_validation.label_warnings import is_possibly_mislabeled
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.model.model import Model
from ghfr.runtime.array_types import Float64Array, Int64Array
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.notices import Notice
from ghfr.search.comparison import label_score_terms, round_score
from ghfr.search.fpir_estimation import MIN_SUBJECT_COUNT, assign_duplicate_groups, estimate_fpir
from ghfr.search.results import MIN_REPORTED_FPIR, Candidate

FPIR_CANDIDATE_COUNT = MIN_SUBJECT_COUNT + 40  # so that enough remain after aliases are counted once
_NOTICE_RANK_LIMIT = 10  # the last rank whose photo can cause a notice
NOBODY_STANDS_OUT_NOTICE = Notice(
    "Nobody stands out: a stranger could well score as high as the first candidate. That excludes nobody. With real "
    "forensic sketches, the G-HFR paper found only 32% of the people sought in its top 50.",
    NoticeCode.NOBODY_STANDS_OUT,
)
TOO_FEW_NOTICE = Notice(
    f"No chances are given: they are estimated from {MIN_SUBJECT_COUNT} or more different people searched.",
    NoticeCode.TOO_FEW,
)


class CandidateList(NamedTuple):
    """The ranked candidates, and the notices about them."""

    candidates: list[Candidate]
    notices: list[Notice]


def build_candidate_list(catalog: Catalog, snapshot: Snapshot, ranks: ImageRanks, length: int) -> CandidateList:
    """Read the records of the first `length` of `ranks`, and estimate each one's FPIR."""
    model, filter_result, top = snapshot.model, snapshot.filter_result, ranks.candidates
    photo_groups = read_group_photos(catalog, ranks.photo_id_groups[:length], snapshot.excluded_subjects)
    embeddings = top.embeddings[:FPIR_CANDIDATE_COUNT]
    alias_group_ids = assign_duplicate_groups(
        np.einsum("ik,jk->ij", embeddings, embeddings) > model.backbone.thresholds.match
    )
    fpirs = _estimate_fpirs(catalog, model, top, alias_group_ids)
    candidates = [
        Candidate(
            rank=i + 1,
            score=round_score(top.scores[i]),
            chance=None if fpirs is None else max(float(f"{fpirs[i]:.2g}"), MIN_REPORTED_FPIR),
            photo=photos[0],
            channels=label_score_terms(model, top.terms[i]),
            missing=filter_result.get_missing_columns(top.subject_ids[i]) if filter_result else (),
        ).with_photos(photos)
        for i, photos in enumerate(photo_groups)
    ]
    notices = [*_iter_photo_notices(catalog, candidates, alias_group_ids)]
    if fpirs is None:
        notices.append(TOO_FEW_NOTICE)
    elif not candidates[0].stands_out:
        notices.append(NOBODY_STANDS_OUT_NOTICE)
    return CandidateList(candidates, notices)


def _estimate_fpirs(
    catalog: Catalog, model: Model, top: TopCandidates, alias_group_ids: Int64Array
) -> Float64Array | None:
    """Estimate each candidate's FPIR. Aliases count once, or they would pass for high non-mated scores.

    `alias_group_ids` holds, for each leading candidate, the index of the first one with the same face.

    Returns:
        The (candidates,) float64 estimates, or `None` if there are too few distinct non-mated scores.
    """
    distinct_indices, subject_ids = np.unique(alias_group_ids), top.subject_ids[: len(alias_group_ids)]
    photo_counts = [
        sum(map(catalog.count_photos, subject_ids[alias_group_ids == group_id].tolist()))
        for group_id in distinct_indices[:2]
    ]
    return estimate_fpir(
        top.scores[distinct_indices],
        top.sample_scores,
        top.searched_count,
        photo_counts,
        is_fused=model.is_z_normalized,
        candidate_scores=top.scores,
    )


def _iter_photo_notices(
    catalog: Catalog, candidates: Sequence[Candidate], alias_group_ids: Int64Array
) -> Iterator[Notice]:
    """Yield the notices about aliases, mislabeled photos and images that several subjects share."""
    leading_candidates = candidates[:_NOTICE_RANK_LIMIT]
    group_ids = alias_group_ids[: len(leading_candidates)]
    for group_id in np.unique(group_ids):
        *earlier_ranks, last_rank = np.flatnonzero(group_ids == group_id) + 1
        if earlier_ranks:
            ranks = f"{', '.join(map(str, earlier_ranks))} and {last_rank}"
            yield Notice(f"Candidates {ranks} look like one person under several names.", NoticeCode.ALIASES)
    for candidate in leading_candidates:
        if is_possibly_mislabeled(catalog, candidate.photo.id):
            yield Notice(
                f"The photo of candidate {candidate.rank} has not been matched to that person's other photos, so one "
                "of them may be filed under the wrong name.",
                NoticeCode.MISFILED,
            )
    if shared_ranks := [str(candidate.rank) for candidate in candidates if candidate.other_subjects]:
        text = "One image is enrolled under several subjects, so it is a placeholder, an alias or misfiled, at rank"
        yield Notice(f"{text} {', '.join(shared_ranks)}.", NoticeCode.SAME_IMAGE)
