"""CMC, ROC and open-set identification curves, averaged over partitions."""

from collections.abc import Sequence

import numpy as np

from ghfr.evaluation import metrics
from ghfr.evaluation.metrics import FAILED_SCORE
from ghfr.evaluation.score_table import ScoreTable

_MAX_CMC_RANK = 100
_ERROR_RATE_GRID = 10 ** (np.arange(-120, 1) / 20)  # the FARs and FPIRs of the curves: 20 per decade, from 1e-6 to 1

type Curves = dict[str, dict[str, list[float]]]


def compute_curves(score_tables: Sequence[ScoreTable]) -> Curves:
    """Return the `cmc`, `roc` and `open_set` curves of `score_tables`, each as two named lists: x, then y.

    An error rate is omitted if any partition has too few non-mated scores to measure it.
    """
    max_rank = min(_MAX_CMC_RANK, *(len(table.people) for table in score_tables))
    ranks = np.arange(1, max_rank + 1)
    identification_rates, verification_rates, fnirs = [], [], []
    comparison_counts, search_counts = [], []
    for table in score_tables:
        mated_scores, non_mated_scores = table.split_mated_scores()
        mated_scores = mated_scores[table.mated]
        top_scores = non_mated_scores.max(axis=1)
        identification_rates.append(metrics.compute_cumulative_rates(table.ranks[table.mated], ranks.astype(float)))
        verification_rates.append(metrics.compute_verification_rates(mated_scores, non_mated_scores, _ERROR_RATE_GRID))
        fnirs.append(metrics.compute_fnirs(mated_scores, non_mated_scores[table.mated], top_scores, _ERROR_RATE_GRID))
        comparison_counts.append((non_mated_scores > FAILED_SCORE).sum())
        search_counts.append((top_scores > FAILED_SCORE).sum())
    is_measurable_far = _ERROR_RATE_GRID * min(comparison_counts) >= 1
    is_measurable_fpir = _ERROR_RATE_GRID * min(search_counts) >= 1
    return {
        "cmc": {"rank": ranks.tolist(), "found": np.mean(identification_rates, axis=0).tolist()},
        "roc": {
            "far": _ERROR_RATE_GRID[is_measurable_far].tolist(),
            "verified": np.mean(verification_rates, axis=0)[is_measurable_far].tolist(),
        },
        "open_set": {
            "fpir": _ERROR_RATE_GRID[is_measurable_fpir].tolist(),
            "fnir": np.mean(fnirs, axis=0)[is_measurable_fpir].tolist(),
        },
    }
