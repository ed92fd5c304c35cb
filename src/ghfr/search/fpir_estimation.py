"""Estimating the false positive identification rate (FPIR) at each candidate's score, from the search's own scores.

The FPIR at a score is the probability that at least one non-mated subject scores as high. A calibration from fitting
time would not transfer to another sketch style, mask, filter or kind of gallery. But in any search nearly all subjects
are non-mated, so the top scores are a sample of the tail from which the best non-mated score is drawn.

The estimator follows from three steps.

1. Above the median score, the tail is modeled as a Weibull tail, so some power of a score's excess over the median is
   exponentially distributed. The power comes from a linear fit of the log excess to log(-log(tail probability)).
2. Sort exponential values of scale s in descending order. The spacing between the k-th and the next, times k, is again
   exponential with scale s, and these spacings are independent (Rényi's representation). So the sum S of G such
   weighted spacings, from rank 3 down, is s times a Gamma(G) variable.
3. If ranks 1 and 2 are non-mated too, their margins over rank 3 are two independent exponential values. The larger
   exceeds x with probability 2·exp(−x/s) − exp(−2x/s). With x = L·S, the expectation of exp(−L·S/s) over the Gamma
   distribution is (1 + L)^−G, which is free of s. So a margin of L·S or more has the probability
   2·(1 + L)^−G − (1 + 2L)^−G.

That probability covers the photos of the other subjects. A candidate with m of the N photos has had m trials, so the
probability that no non-mated subject scores as high is raised to the power N / (N − m).
"""

from collections.abc import Sequence

import numpy as np

from ghfr.runtime.array_types import BoolArray, Float32Array, Float64Array, Int64Array

MIN_SUBJECT_COUNT = 100  # the top subjects whose scores determine the tail's shape
_SPACING_COUNT = 20  # G: the spacings from rank 3 down, which determine the tail's scale
_RANK_3_INDEX = 2
_FIRST_FITTED_INDEX = 4  # the top four scores are left out of the shape fit
# The far tail is lighter than the range where its shape is fitted, and more so for a sum of several channels. These
# factors increase the fitted power accordingly. Both were chosen on tuning splits.
_SHAPE_CORRECTION = 1.15
_FUSED_SHAPE_CORRECTION = 1.3
_MIN_POWER, _MAX_POWER = 0.5, 2.5


def estimate_fpir(
    top_scores: Float32Array,
    score_sample: Float32Array,
    photo_count: int,
    top_photo_counts: Sequence[int],
    *,
    is_fused: bool = False,
    candidate_scores: Float32Array | None = None,
) -> Float64Array | None:
    """Estimate the FPIR at each candidate's score.

    Args:
        top_scores: The (n_subjects,) float32 best scores of the top distinct subjects, in descending order. It must
            cover `MIN_SUBJECT_COUNT` subjects if that many were searched.
        score_sample: A (n_samples,) float32 uniform sample of the scores of all searched photos.
        photo_count: The number of photos searched.
        top_photo_counts: The number of photos of the first subject, and of the second.
        is_fused: Whether the scores are sums of z-normalized channel scores.
        candidate_scores: The (n_candidates,) float32 descending scores to estimate at, by default `top_scores`. They
            may include a subject twice, under different names.

    Returns:
        The (n_candidates,) float64 non-decreasing estimates, or `None` if there are too few distinct non-mated scores.
    """
    if candidate_scores is None:
        candidate_scores = top_scores
    if len(candidate_scores) < MIN_SUBJECT_COUNT:
        return None
    median_score = np.median(score_sample)
    excesses = top_scores.astype(float) - median_score
    power = _fit_tail_power(excesses, photo_count, _FUSED_SHAPE_CORRECTION if is_fused else _SHAPE_CORRECTION)
    if power is None:
        return None

    # Step 2. Margins are measured from rank 3, so that a mate with a lookalike or an undetected alias is significant.
    tail = (excesses[: 3 + _SPACING_COUNT] ** power)[_RANK_3_INDEX:]
    weighted_spacing_sum = np.arange(3, 3 + _SPACING_COUNT) @ -np.diff(tail)
    candidate_excesses = np.maximum(candidate_scores.astype(float) - median_score, excesses[_RANK_3_INDEX])
    margins = (candidate_excesses**power - tail[0]) / weighted_spacing_sum

    # Step 3, followed by the correction for each candidate's photo count.
    uncorrected_fpir = 2 * (1 + margins) ** -_SPACING_COUNT - (1 + 2 * margins) ** -_SPACING_COUNT
    trial_counts = np.where(np.arange(len(margins)) == 0, top_photo_counts[0], top_photo_counts[1])
    fpir = 1 - (1 - uncorrected_fpir) ** (photo_count / (photo_count - trial_counts))
    return np.asarray(np.maximum.accumulate(fpir))


def assign_duplicate_groups(is_same_subject: BoolArray) -> Int64Array:
    """Group the candidates who appear to be one person.

    Args:
        is_same_subject: A (n_candidates, n_candidates) bool matrix of matching pairs, in rank order.

    Returns:
        The (n_candidates,) int64 index of the first candidate in each candidate's group.
    """
    group_ids = np.arange(len(is_same_subject))
    for i in range(len(is_same_subject)):
        earlier_matches = np.flatnonzero(is_same_subject[i, :i])
        if earlier_matches.size:
            group_ids[i] = group_ids[earlier_matches[0]]
    return group_ids


def _fit_tail_power(excesses: Float64Array, photo_count: int, shape_correction: float) -> float | None:
    """Return the power that makes the descending `excesses` exponential (step 1), or `None` if too few or tied."""
    indices = np.arange(_FIRST_FITTED_INDEX, min(MIN_SUBJECT_COUNT, len(excesses), photo_count // 4))
    indices = indices[excesses[indices] > 0]
    if len(indices) < _SPACING_COUNT:
        return None
    if excesses[_RANK_3_INDEX] == excesses[_RANK_3_INDEX + _SPACING_COUNT] or np.ptp(excesses[indices]) == 0:
        return None
    # Half of the photos score above the median, so the tail probability at index i is (i + 1/2) / (photo_count / 2).
    log_cumulative_hazards = np.log(np.log(photo_count / (2 * indices + 1)))
    slope = np.polyfit(log_cumulative_hazards, np.log(excesses[indices]), 1)[0]
    return float(np.clip(shape_correction / slope, _MIN_POWER, _MAX_POWER))
