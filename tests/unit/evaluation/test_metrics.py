"""Metrics checked against scikit-learn, pyeer and direct counts, and confidence intervals checked by simulation."""

import numpy as np
import pytest
from pyeer.eer_stats import calculate_roc, get_eer_values
from sklearn.metrics import roc_curve, top_k_accuracy_score

from ghfr import Picture
from ghfr.evaluation.bootstrap import summarize_scores
from ghfr.evaluation.metrics import FAILED_SCORE, compute_false_accept_rates
from ghfr.evaluation.score_table import ScoreTable, TemplateEntry


def make_entries(subjects):
    return [TemplateEntry(str(subject), str(subject), [Picture(str(subject))]) for subject in subjects]


def make_score_table(scores, probe_subjects=None):
    """Return a table in which column j is subject j, and row i is subject i unless `probe_subjects` is given."""
    probes = make_entries(range(len(scores)) if probe_subjects is None else probe_subjects)
    return ScoreTable(probes, make_entries(range(len(scores[0]))), np.array(scores, np.float32))


def make_random_scores(seed, probe_count=200, subject_count=300, mated_mean=3, decimals=9):
    """Return normally distributed scores with the mean `mated_mean` on the diagonal, and 0 elsewhere."""
    noise = np.random.default_rng(seed).standard_normal((probe_count, subject_count))
    return (noise + mated_mean * np.eye(probe_count, subject_count)).round(decimals)


def estimate_metrics(*score_tables):
    return summarize_scores(score_tables, {}, 0).figures


def compute_sklearn_verification_rate(mated_scores, non_mated_scores, far):
    labels = [1] * len(mated_scores) + [0] * len(non_mated_scores)
    fars, verification_rates, _ = roc_curve(labels, [*mated_scores, *non_mated_scores], drop_intermediate=False)
    return verification_rates[fars <= far].max()


def test_identification_rates_match_sklearn():
    table = make_score_table(make_random_scores(0))
    summary = summarize_scores([table], {}, 0)
    for rank in (1, 10, 50):
        expected = top_k_accuracy_score(range(200), table.values, k=rank, labels=range(300))
        assert summary.figures[f"rank_{rank}"].value == pytest.approx(expected)
        assert summary.curves["cmc"]["found"][rank - 1] == pytest.approx(expected)


@pytest.mark.parametrize("decimals", [9, 1], ids=["distinct", "tied"])
def test_verification_metrics_match_sklearn_and_pyeer(decimals):
    table = make_score_table(make_random_scores(1, decimals=decimals))
    mated_scores, non_mated_scores = table.values.diagonal(), table.values[~np.eye(200, 300, dtype=bool)]
    summary = summarize_scores([table], {}, 0)
    for far in (0.001, 0.01):
        expected = compute_sklearn_verification_rate(mated_scores, non_mated_scores, far)
        assert summary.figures[f"vr_at_far_{far}"].value == pytest.approx(expected)
    roc_points = list(zip(*summary.curves["roc"].values(), strict=True))
    for far, verification_rate in roc_points[::15]:
        expected = compute_sklearn_verification_rate(mated_scores, non_mated_scores, far)
        assert verification_rate == pytest.approx(expected)
    _, fars, frrs = calculate_roc(mated_scores, non_mated_scores)
    assert summary.figures["eer"].value == pytest.approx(np.maximum(fars, frrs).min())
    assert summary.figures["eer"].value == pytest.approx(get_eer_values(fars, frrs)[-1], abs=0.005)


def test_open_set_rates_count_non_mated_searches_and_mates_below_rank_1():
    non_mated_rows = make_random_scores(3, probe_count=100, mated_mean=0) + 0.3
    scores = np.vstack([make_random_scores(2, mated_mean=4), non_mated_rows]).astype(np.float32)
    summary = summarize_scores([make_score_table(scores, [*range(200), *range(1000, 1100)])], {}, 0)
    top_scores = [np.delete(row, i).max() if i < 200 else row.max() for i, row in enumerate(scores)]
    rank_1_scores = [scores[i, i] if scores[i].argmax() == i else -99 for i in range(200)]
    for fpir in (0.01, 0.1):
        expected = 1 - compute_sklearn_verification_rate(rank_1_scores, top_scores, fpir)
        assert summary.figures[f"fnir_at_fpir_{fpir}"].value == pytest.approx(expected)
    fpirs, fnirs = summary.curves["open_set"].values()
    assert fnirs[-1] == pytest.approx(1 - summary.figures["rank_1"].value)
    assert fnirs[fpirs.index(0.1)] == pytest.approx(summary.figures["fnir_at_fpir_0.1"].value)


def test_constant_scores_give_worst_case_metrics():
    estimates = estimate_metrics(make_score_table(np.ones((100, 100))))
    metrics = ("rank_50", "vr_at_far_0.01", "fnir_at_fpir_0.1", "eer")
    assert [estimates[metric].value for metric in metrics] == [0, 0, 1, 1]


def test_failed_comparisons_count_as_misses_and_do_not_lower_far():
    scores = make_random_scores(4, probe_count=20, subject_count=20, mated_mean=20)
    scores[0], scores[:, 1] = FAILED_SCORE, FAILED_SCORE
    estimates = estimate_metrics(make_score_table(scores))
    assert [estimates[metric].value for metric in ("rank_1", "rank_50", "vr_at_far_0.01")] == [0.9] * 3
    assert estimates["eer"].value == pytest.approx(0.1)
    assert "vr_at_far_0.001" not in estimates  # there are too few non-mated scores to measure it
    assert compute_false_accept_rates(np.float32([1]), np.float32([2, 0, FAILED_SCORE, FAILED_SCORE])) == 0.5


def test_repeated_partitions_or_probes_do_not_narrow_intervals():
    scores = make_random_scores(5)
    expected = estimate_metrics(make_score_table(scores))
    with_repeated_partitions = estimate_metrics(*[make_score_table(scores)] * 5)
    with_repeated_probes = estimate_metrics(make_score_table(np.vstack([scores] * 3), [*range(200)] * 3))
    for estimates in (with_repeated_partitions, with_repeated_probes):
        for metric in ("rank_1", "vr_at_far_0.001", "eer", "fnir_at_fpir_0.1"):
            assert estimates[metric][:3] == pytest.approx(expected[metric][:3])


def test_intervals_have_near_nominal_coverage():
    runs = [
        estimate_metrics(make_score_table(make_random_scores(seed, probe_count=100, subject_count=100)))
        for seed in range(100)
    ]
    for metric in ("rank_1", "vr_at_far_0.01", "eer", "fnir_at_fpir_0.1"):
        values, lower_bounds, upper_bounds = np.array([estimates[metric][:3] for estimates in runs]).T
        assert np.mean((lower_bounds <= values.mean()) & (values.mean() <= upper_bounds)) >= 0.88
        assert np.mean(upper_bounds - lower_bounds) < 5.5 * values.std()


def test_interval_without_misses_is_clopper_pearson():
    estimate = estimate_metrics(make_score_table(np.eye(100)))["rank_1"]
    assert estimate[:3] == pytest.approx((1, 0.9638, 1), abs=1e-4)


def test_subgroup_metrics_use_global_thresholds():
    scores = make_random_scores(6, mated_mean=20)
    scores[:50] = make_random_scores(7, probe_count=50, mated_mean=0) + 10  # equally high against every subject
    table = make_score_table(scores)
    probes = [entry.pictures[0] for entry in table.probes]
    summary = summarize_scores([table], {"set": {"hard": set(probes[:50]), "easy": set(probes[50:])}}, 0)
    hard, easy = summary.groups["set"].values()
    assert (hard.people, easy.people, easy.figures["rank_1"].value) == (50, 150, 1)
    assert hard.figures["rank_1"].value < 0.1
    assert (hard.figures["false_alarms"].value, easy.figures["false_alarms"].value) == (0.4, 0)
