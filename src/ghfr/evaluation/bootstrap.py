"""Metric estimates over all partitions, with 95% confidence intervals from a subject-level bootstrap.

An estimate is the mean over partitions. The bootstrap resamples the probes' subjects, each with all their searches in
all partitions, because a subject's results are correlated across partitions. Thresholds are recomputed in each
partition and each resample.

In the shapes below, the `resamples` axis has 1 + RESAMPLE_COUNT entries, and the first is the original sample.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ghfr.evaluation import metrics
from ghfr.evaluation.curves import Curves, compute_curves
from ghfr.evaluation.metrics import FAILED_SCORE
from ghfr.evaluation.score_table import ScoreTable
from ghfr.evaluation.subgroups import Subgroups
from ghfr.inputs.sample import Picture
from ghfr.runtime.array_types import Float32Array, Float64Array

RESAMPLE_COUNT = 1000
CONFIDENCE_QUANTILES = (0.025, 0.975)
REPORTED_RANKS = (1, 10, 50)
REPORTED_FARS = (0.001, 0.01)
REPORTED_FPIRS = (0.01, 0.1)
FALSE_ALARM_FPIR = 0.1  # the overall FPIR at whose threshold each subgroup's false alarms are counted
METRIC_LABELS = (  # by JSON key
    {f"rank_{rank}": f"Rank {rank}" for rank in REPORTED_RANKS}
    | {f"vr_at_far_{far}": f"Verified at {100 * far:g}% FAR" for far in REPORTED_FARS}
    | {"eer": "Equal error rate"}
    | {f"fnir_at_fpir_{fpir}": f"FNIR at {100 * fpir:g}% FPIR" for fpir in REPORTED_FPIRS}
    | {"false_alarms": f"False alarms at {100 * FALSE_ALARM_FPIR:g}% FPIR"}
)
SUBGROUP_METRICS = ("rank_1", "rank_10", "rank_50", "vr_at_far_0.01", "false_alarms")

type _Replicates = dict[str, list[Float64Array]]  # by metric: each partition's values, float64 (resamples,)


class Estimate(NamedTuple):
    """A rate from 0 to 1 with its 95% confidence interval.

    Attributes:
        value: The mean over partitions.
        low: The interval's lower bound.
        high: The interval's upper bound.
        partitions: The rate in each partition in which it is defined.
    """

    value: float
    low: float
    high: float
    partitions: list[float]

    def __str__(self) -> str:
        return f"{100 * self.value:.2f} ({100 * self.low:.2f} to {100 * self.high:.2f})"

    def to_json(self) -> dict[str, Any]:
        """Return this estimate as a JSON object."""
        return {"value": self.value, "low": self.low, "high": self.high, "partitions": self.partitions}


class SubgroupSummary(NamedTuple):
    """The metrics of the probes that share one value of a column, at thresholds set on all probes.

    Attributes:
        people: The number of subjects in the subgroup.
        failed: The fraction of their searches that had no usable probe.
        figures: The estimates, by the keys in `SUBGROUP_METRICS`.
    """

    people: int
    failed: float
    figures: dict[str, Estimate]

    def to_json(self) -> dict[str, Any]:
        """Return this summary as a JSON object."""
        return {"people": self.people, "failed": self.failed} | _serialize_estimates(self.figures)


@dataclass(frozen=True)
class MethodSummary:
    """One method's metrics over all partitions.

    Attributes:
        figures: The estimates, by the keys of `METRIC_LABELS`. A metric is omitted if there are too few non-mated
            scores to measure its error rate.
        curves: `cmc`, `roc` and `open_set`, each as two named lists: x, then y.
        groups: The subgroups' metrics, by column and then by value.
    """

    figures: dict[str, Estimate]
    curves: Curves
    groups: dict[str, dict[str, SubgroupSummary]]

    def to_json(self) -> dict[str, Any]:
        """Return this summary as a JSON object."""
        groups = {
            column: {value: subgroup.to_json() for value, subgroup in subgroups.items()}
            for column, subgroups in self.groups.items()
        }
        return _serialize_estimates(self.figures) | {"groups": groups, "curves": self.curves}


def summarize_scores(score_tables: Sequence[ScoreTable], subgroups: Subgroups, seed: int) -> MethodSummary:
    """Return one method's estimates and curves from its `score_tables`, one per partition."""
    subject_ids, draw_counts = resample_subjects(score_tables, seed)
    probes_by_subgroup = {
        (column, value): probes for column, by_value in subgroups.items() for value, probes in by_value.items()
    }
    replicates: _Replicates = defaultdict(list)
    subgroup_replicates: dict[tuple[str, str], _Replicates] = {key: defaultdict(list) for key in probes_by_subgroup}
    for table in score_tables:
        probe_weights = draw_counts[:, np.searchsorted(subject_ids, table.probe_subjects)]
        member_masks = {
            key: np.array([entry.pictures[0] in probes for entry in table.probes])
            for key, probes in probes_by_subgroup.items()
        }
        for metric, terms, weights in _iter_metric_terms(table, probe_weights):
            if metric == "eer":
                replicates[metric].append(metrics.compute_equal_error_rate(terms, weights))
            elif metric != "false_alarms":  # over all probes, that is FALSE_ALARM_FPIR by construction
                replicates[metric].append(metrics.compute_weighted_rate(terms, weights))
            if metric in SUBGROUP_METRICS:
                for key, is_member in member_masks.items():
                    rates = metrics.compute_weighted_rate(terms[..., is_member], weights[:, is_member])
                    subgroup_replicates[key][metric].append(rates)

    subgroup_summaries: dict[str, dict[str, SubgroupSummary]] = {column: {} for column in subgroups}
    for (column, value), probes in probes_by_subgroup.items():
        if summary := _summarize_subgroup(score_tables, probes, subgroup_replicates[column, value]):
            subgroup_summaries[column][value] = summary
    estimates = _estimate_metrics(replicates, len(score_tables), len(subject_ids))
    return MethodSummary(estimates, compute_curves(score_tables), subgroup_summaries)


def resample_subjects(score_tables: Sequence[ScoreTable], seed: int) -> tuple[NDArray[np.str_], Float64Array]:
    """Return the probes' sorted subject ids, and how often each is drawn, float64 (resamples, subjects)."""
    subject_ids = np.unique([subject for table in score_tables for subject in table.probe_subjects])
    subject_count = len(subject_ids)
    probabilities = np.full(subject_count, 1 / subject_count)
    draw_counts = np.random.default_rng(seed).multinomial(subject_count, probabilities, RESAMPLE_COUNT)
    return subject_ids, np.vstack([np.ones(subject_count), draw_counts])


def compute_zero_event_bound(subject_count: int) -> float:
    """Return the Clopper-Pearson upper bound on the rate of an outcome that none of `subject_count` subjects had.

    If all subjects have the same outcome, the bootstrap interval has zero width. Intervals are therefore widened to
    allow for this fraction of the population having the opposite outcome.
    """
    return float(1 - CONFIDENCE_QUANTILES[0] ** (1 / subject_count))


def _iter_metric_terms(table: ScoreTable, probe_weights: Float64Array) -> Iterator[tuple[str, Any, Float64Array]]:
    """Yield each measurable metric's key, its per-probe terms, and the weights of those terms.

    The terms are bool indicators, (probes,) or (resamples, probes), except for `eer`, whose terms are float64 FARs.
    `probe_weights` and the yielded weights are float64 (resamples, probes).
    """
    mated_scores, non_mated_scores = table.split_mated_scores()
    mated_weights = probe_weights * table.mated
    top_scores = non_mated_scores.max(axis=1, keepdims=True)  # of each search, with its mate removed from the gallery
    probe_subjects = np.array(table.probe_subjects)
    subject_ids, first_probe_indices = np.unique(probe_subjects, return_index=True)

    def compute_resampled_fars(thresholds: Float32Array, impostor_scores: Float32Array) -> Float64Array:
        """Return `metrics.compute_false_accept_rates` in each resample, float64 (resamples, thresholds)."""
        extended_thresholds = np.append(thresholds, FAILED_SCORE)  # the last one counts all valid scores
        accept_counts = [
            metrics.count_false_accepts(extended_thresholds, impostor_scores[probe_subjects == subject_id])
            for subject_id in subject_ids
        ]
        totals = probe_weights[:, first_probe_indices] @ np.array(accept_counts, float)
        return np.where(thresholds > FAILED_SCORE, totals[:, :-1] / np.maximum(totals[:, -1:], 1), np.inf)

    for rank in REPORTED_RANKS:
        yield f"rank_{rank}", table.ranks <= rank, mated_weights
    comparison_count = (non_mated_scores > FAILED_SCORE).sum()
    search_count = (top_scores > FAILED_SCORE).sum()
    if comparison_count:
        fars = compute_resampled_fars(mated_scores, non_mated_scores)
        for far in REPORTED_FARS:
            if far * comparison_count >= 1:
                yield f"vr_at_far_{far}", fars <= far, mated_weights
        yield "eer", fars, mated_weights
        fpirs = compute_resampled_fars(np.where(table.ranks == 1, mated_scores, FAILED_SCORE), top_scores)
        for fpir in REPORTED_FPIRS:
            if fpir * search_count >= 1:
                yield f"fnir_at_fpir_{fpir}", fpirs > fpir, mated_weights
    if FALSE_ALARM_FPIR * search_count >= 1:
        is_false_alarm = compute_resampled_fars(top_scores[:, 0], top_scores) <= FALSE_ALARM_FPIR
        yield "false_alarms", is_false_alarm, probe_weights * (top_scores[:, 0] > FAILED_SCORE)


def _summarize_subgroup(
    score_tables: Sequence[ScoreTable], probes: set[Picture], replicates: _Replicates
) -> SubgroupSummary | None:
    """Return the summary of the searches whose first image is in `probes`, or None if there are none."""
    searches = [
        (entry.subject, is_failed)
        for table in score_tables
        for entry, is_failed in zip(table.probes, table.failed_probe_mask, strict=True)
        if entry.pictures[0] in probes
    ]
    if not searches:
        return None
    subject_count = len({subject for subject, _ in searches})
    failure_rate = float(np.mean([is_failed for _, is_failed in searches]))
    return SubgroupSummary(subject_count, failure_rate, _estimate_metrics(replicates, len(score_tables), subject_count))


def _estimate_metrics(replicates: _Replicates, partition_count: int, subject_count: int) -> dict[str, Estimate]:
    """Return an estimate of each metric that is measurable in every partition and has probes in at least one."""
    estimates = {}
    for metric in METRIC_LABELS:
        rates = np.array(replicates.get(metric, []))
        if len(rates) == partition_count and not np.isnan(rates[:, 0]).all():
            estimates[metric] = _estimate_rate(rates, subject_count)
    return estimates


def _estimate_rate(rates: Float64Array, subject_count: int) -> Estimate:
    """Return the estimate from `rates`, float64 (partitions, resamples), which is NaN where no probe was counted."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        means = np.nanmean(rates, axis=0)
    value = means[0]
    low, high = np.nanquantile(means[1:], CONFIDENCE_QUANTILES)
    zero_event_bound = compute_zero_event_bound(subject_count)
    low = min(low, value * (1 - zero_event_bound))
    high = max(high, value + (1 - value) * zero_event_bound)
    partition_rates = rates[:, 0]
    return Estimate(float(value), float(low), float(high), partition_rates[~np.isnan(partition_rates)].tolist())


def _serialize_estimates(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    return {metric: estimate.to_json() for metric, estimate in estimates.items()}
