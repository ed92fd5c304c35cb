"""Selection of the best photo of each top-ranked subject from a channel's scores."""

import numpy as np
import pytest

from ghfr.search.top_k import select_top_subjects


@pytest.mark.parametrize("seed", range(20))
def test_top_k_subjects_match_full_sort(seed):
    rng = np.random.default_rng(seed)
    photo_count, top_k = rng.integers(1, 400), rng.integers(1, 12)
    subject_ids = rng.geometric(0.4, photo_count)
    # The scores have ties, and one subject has most of the highest ones.
    scores = (rng.integers(0, 30, photo_count) - 5 * subject_ids).astype(np.float32)
    best_photo_by_subject = {}
    for photo in sorted(range(photo_count), key=lambda photo: -scores[photo]):
        best_photo_by_subject.setdefault(subject_ids[photo], photo)
    assert select_top_subjects(scores, subject_ids, top_k).tolist() == list(best_photo_by_subject.values())[:top_k]
