"""Identification and verification metrics, as pure functions of similarity scores.

Ties count against the method: a non-mate that ties with the mate ranks above it, and is accepted at every threshold
that accepts the mate. A failed comparison has the score `FAILED_SCORE`. A failed mated comparison is a miss, and a
failed non-mated comparison is excluded from the count.

Scores are float32, or float64 if an external method supplied that precision. Rates are float64 from 0 to 1.
"""

import numpy as np
from numpy.typing import NDArray

from ghfr.runtime.array_types import BoolArray, Float32Array, Float64Array

FAILED_SCORE = np.float32(-np.inf)


def compute_ranks(mated_scores: Float32Array, non_mated_scores: Float32Array) -> Float64Array:
    """Return each mate's 1-based rank, float64 (probes,), which is infinite if its comparison failed.

    Args:
        mated_scores: Each probe's score against its mate, (probes,).
        non_mated_scores: Each probe's scores against the other subjects, (probes, subjects).
    """
    ranks = 1 + (non_mated_scores >= mated_scores[:, None]).sum(axis=1)
    return np.where(mated_scores > FAILED_SCORE, ranks, np.inf)


def compute_cumulative_rates(values: Float64Array, cutoffs: Float64Array) -> Float64Array:
    """Return the fraction of `values` that is at most each of `cutoffs`. For ranks, this is the CMC curve."""
    return np.asarray(np.searchsorted(np.sort(values), cutoffs, side="right") / len(values))


def count_false_accepts(thresholds: Float32Array, non_mated_scores: Float32Array) -> NDArray[np.intp]:
    """Return how many valid `non_mated_scores`, of any shape, are at or above each of `thresholds`."""
    sorted_scores = np.sort(non_mated_scores[non_mated_scores > FAILED_SCORE])
    return np.asarray(len(sorted_scores) - np.searchsorted(sorted_scores, thresholds))


def compute_false_accept_rates(mated_scores: Float32Array, non_mated_scores: Float32Array) -> Float64Array:
    """Return the lowest false accept rate (FAR) at which each of `mated_scores` is accepted; infinite if it failed."""
    fars = count_false_accepts(mated_scores, non_mated_scores) / (non_mated_scores > FAILED_SCORE).sum()
    return np.where(mated_scores > FAILED_SCORE, fars, np.inf)


def compute_verification_rates(
    mated_scores: Float32Array, non_mated_scores: Float32Array, fars: Float64Array
) -> Float64Array:
    """Return the ROC curve: the best verification rate of any threshold whose FAR is at most each of `fars`."""
    return compute_cumulative_rates(compute_false_accept_rates(mated_scores, non_mated_scores), fars)


def compute_fnirs(
    mated_scores: Float32Array, non_mated_scores: Float32Array, top_scores: Float32Array, fpirs: Float64Array
) -> Float64Array:
    """Return the fraction of mates that are not both at rank 1 and above the threshold, at each of `fpirs`.

    Args:
        mated_scores: Each mated probe's score against its mate, (probes,).
        non_mated_scores: The same probes' scores against the other subjects, (probes, subjects).
        top_scores: The highest score of each non-mated search, (searches,).
        fpirs: The false positive identification rates that set the thresholds.
    """
    rank_1_scores = np.where(compute_ranks(mated_scores, non_mated_scores) == 1, mated_scores, FAILED_SCORE)
    return 1 - compute_verification_rates(rank_1_scores, top_scores, fpirs)


def compute_weighted_rate(indicators: BoolArray, weights: Float64Array) -> Float64Array:
    """Return the weighted mean of `indicators` along the last axis, or NaN where `weights` sum to zero."""
    with np.errstate(invalid="ignore"):
        return np.asarray((indicators * weights).sum(axis=-1) / weights.sum(axis=-1))


def compute_equal_error_rate(fars: Float64Array, weights: Float64Array) -> Float64Array:
    """Return the minimum, over thresholds, of the larger of the false accept rate and the false reject rate.

    Args:
        fars: The FAR at which each mated score is first accepted, (..., probes).
        weights: Each probe's weight, (..., probes).
    """
    order = np.argsort(fars, axis=-1)
    fars = np.take_along_axis(fars, order, axis=-1)
    weights = np.take_along_axis(weights, order, axis=-1)
    with np.errstate(invalid="ignore"):
        false_reject_rates = 1 - weights.cumsum(axis=-1) / weights.sum(axis=-1, keepdims=True)
    return np.asarray(np.minimum(np.maximum(fars, false_reject_rates).min(axis=-1), 1))
