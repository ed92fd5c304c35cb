"""Paired comparison of two methods on the same searches, with a subject-level permutation test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ghfr.evaluation.bootstrap import CONFIDENCE_QUANTILES, REPORTED_RANKS, compute_zero_event_bound, resample_subjects
from ghfr.evaluation.score_table import ScoreTable
from ghfr.runtime.array_types import Float64Array

PERMUTATION_COUNT = 99_999


class Difference(NamedTuple):
    """The paired difference between two methods' identification rates.

    Attributes:
        value: The method's rate minus the baseline's, from −1 to 1.
        low: The lower bound of the 95% confidence interval.
        high: The upper bound of the 95% confidence interval.
        p: The two-sided p-value, under the null hypothesis of no difference.
    """

    value: float
    low: float
    high: float
    p: float

    def __str__(self) -> str:
        p_text = f"p = {self.p:.2g}" if self.p >= 1e-4 else "p < 0.0001"
        return f"{100 * self.value:+.2f} ({100 * self.low:+.2f} to {100 * self.high:+.2f}), {p_text}"

    def to_json(self) -> dict[str, float]:
        """Return this difference as a JSON object."""
        return {"value": self.value, "low": self.low, "high": self.high, "p": self.p}


def compare_methods(
    score_tables: Sequence[ScoreTable], baseline_tables: Sequence[ScoreTable], seed: int
) -> dict[str, Difference]:
    """Return the identification rate of `score_tables` minus that of `baseline_tables`, at each reported rank.

    Both have one table per partition. The sampling unit is the subject, with all of that subject's searches.
    """
    subject_ids, draw_counts = resample_subjects(score_tables, seed)
    zero_event_bound = compute_zero_event_bound(len(subject_ids))
    differences = {}
    for rank in REPORTED_RANKS:
        hit_differences, search_counts = np.zeros((2, len(score_tables), len(subject_ids)))
        for i, (table, baseline) in enumerate(zip(score_tables, baseline_tables, strict=True)):
            subject_indices = np.searchsorted(subject_ids, table.probe_subjects)
            np.add.at(hit_differences[i], subject_indices, (table.ranks <= rank).astype(int) - (baseline.ranks <= rank))
            np.add.at(search_counts[i], subject_indices, table.mated)
        with np.errstate(invalid="ignore"):
            rate_differences = hit_differences @ draw_counts.T / (search_counts @ draw_counts.T)
            replicates = np.ma.masked_invalid(rate_differences).mean(axis=0)
        value = replicates[0]
        low, high = np.quantile(replicates[1:].compressed(), CONFIDENCE_QUANTILES)
        low = min(low, value - (1 + value) * zero_event_bound)
        high = max(high, value + (1 - value) * zero_event_bound)
        subject_differences = (hit_differences / np.maximum(search_counts.sum(axis=1, keepdims=True), 1)).sum(axis=0)
        p_value = compute_sign_flip_p_value(subject_differences, seed)
        differences[f"rank_{rank}"] = Difference(float(value), float(low), float(high), p_value)
    return differences


def compute_sign_flip_p_value(subject_differences: Float64Array, seed: int) -> float:
    """Return the two-sided Monte Carlo p-value of the sum of `subject_differences`, float64 (subjects,).

    Each permutation flips the sign of each subject's difference with probability 0.5. With one search per subject,
    this is McNemar's exact test.
    """
    rng = np.random.default_rng(seed)
    permuted_sums = np.zeros(PERMUTATION_COUNT)
    magnitudes, subject_counts = np.unique(abs(subject_differences).round(12), return_counts=True)
    for magnitude, subject_count in zip(magnitudes, subject_counts, strict=True):
        permuted_sums += magnitude * (2 * rng.binomial(subject_count, 0.5, PERMUTATION_COUNT) - subject_count)
    extreme_count = (abs(permuted_sums) >= abs(subject_differences.sum()) - 1e-8).sum()
    return float(1 + extreme_count) / (1 + PERMUTATION_COUNT)
