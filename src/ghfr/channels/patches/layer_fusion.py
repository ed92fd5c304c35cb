"""The weights that fuse the scores of a template's layers into one score."""

import numpy as np
lazy from sklearn.svm import SVC

from ghfr.channels.linalg import compute_weighted_sum
from ghfr.runtime.array_types import BoolArray, Float32Array
from ghfr.runtime.messages import logger

_SVM_C = 0.1  # for scores with unit standard deviation


def create_uniform_weights(layer_count: int) -> Float32Array:
    """Return equal weights (layer_count,) that sum to 1."""
    return np.full(layer_count, 1 / layer_count, np.float32)


def fit_svm_weights(scores: Float32Array, is_mated: BoolArray) -> Float32Array:
    """Fit a linear SVM that separates all mated pairs from the same number of the highest-scoring non-mated pairs.

    If the hardest non-mated pairs outscore the mated ones, as they do on a difficult modality, the SVM learns a
    reversed ranking. Uniform weights are therefore returned if they rank the training pairs better.

    Args:
        scores: float32 (layers, probes, photos).
        is_mated: bool (probes, photos).

    Returns:
        Weights with unit L1 norm, float32 (layers,).
    """
    mated_scores, non_mated_scores = scores[:, is_mated].T, scores[:, ~is_mated].T
    hard_negatives = non_mated_scores[np.argsort(-non_mated_scores.sum(axis=1), kind="stable")[: len(mated_scores)]]
    samples = np.concatenate([mated_scores, hard_negatives])
    labels = np.arange(len(samples)) < len(mated_scores)
    svm = SVC(kernel="linear", C=_SVM_C).fit(samples / (samples.std() or 1), labels)
    svm_weights = np.asarray(svm.coef_[0], np.float32)
    uniform_weights = create_uniform_weights(len(scores))
    if _compute_mrr(svm_weights, scores, is_mated) < _compute_mrr(uniform_weights, scores, is_mated):
        logger.info("The SVM ranked its training pairs worse than uniform weights, so the model uses uniform weights.")
        return uniform_weights
    return np.asarray(svm_weights / abs(svm_weights).sum(), np.float32)


def _compute_mrr(weights: Float32Array, scores: Float32Array, is_mated: BoolArray) -> float:
    """Return the mean reciprocal rank of each probe's best mate. A tied non-mate ranks above the mate."""
    fused_scores = compute_weighted_sum(scores, weights)
    best_mated_scores = np.where(is_mated, fused_scores, -np.inf).max(axis=1, keepdims=True)
    ranks = 1 + ((fused_scores >= best_mated_scores) & ~is_mated).sum(axis=1)
    return float(np.mean(1 / ranks))
