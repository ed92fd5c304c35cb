"""The notices that accompany a model's results."""

from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.notices import Notice

MIN_RECOMMENDED_REFERENCES = 50

NO_PAIRS_NOTICE = Notice(
    "The model was built without real pairs: its probe side was synthesised from photos.", NoticeCode.NO_PAIRS
)
CUT_OFF_NOTICE = Notice(
    "The probe's picture cuts off part of the head, which is ignored. A wider picture gives a better list.",
    NoticeCode.CUT_OFF,
)
MISFRAMED_NOTICE = Notice(
    "The model's pictures and these are framed differently: one set was taken as already cropped, and the other was "
    "not. Matching is poor unless all faces are framed alike.",
    NoticeCode.MISFRAMED,
)


def create_few_references_notice(reference_count: int) -> Notice:
    """Return the notice for a model whose `reference_count` is below MIN_RECOMMENDED_REFERENCES."""
    text = f"The model has only {reference_count} reference people, so its lists and maps are coarse."
    return Notice(text, NoticeCode.FEW_PEOPLE)
