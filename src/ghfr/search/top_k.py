"""Selecting the top-k subjects from per-photo scores."""

import numpy as np

from ghfr.runtime.array_types import Float32Array, Int64Array

_POOL_GROWTH_FACTOR = 4


def select_top_subjects(scores: Float32Array, subject_ids: Int64Array, top_k: int) -> Int64Array:
    """Return the index of the best photo of each of the `top_k` best subjects, in descending order of score.

    Args:
        scores: The (n_photos,) float32 scores. Ties go to the lower index.
        subject_ids: The (n_photos,) int64 subject id of each photo.
        top_k: The maximum number of subjects.

    Returns:
        At most `top_k` int64 indices into `scores`.
    """
    # Only a pool of the highest scores is sorted. It grows while too few subjects' photos fill it.
    pool_size = top_k
    while True:
        pool_size *= _POOL_GROWTH_FACTOR
        is_exhaustive = pool_size >= len(scores)
        score_threshold = -np.inf if is_exhaustive else np.partition(scores, -pool_size)[-pool_size]
        pool_indices = np.flatnonzero(scores >= score_threshold)
        sorted_indices = pool_indices[np.argsort(-scores[pool_indices], kind="stable")]
        _, first_occurrences = np.unique(subject_ids[sorted_indices], return_index=True)
        if len(first_occurrences) >= top_k or is_exhaustive:
            return sorted_indices[np.sort(first_occurrences)[:top_k]]
