"""The calibration of estimated false positive identification rates (FPIR), and the notices that depend on them."""

import numpy as np
import pytest

from ghfr.search.fpir_estimation import estimate_fpir
from support.environment import get_repetition_count
from support.synthetic_data import get_subject_id, make_picture


def estimate_top_100_fpir(scores, top_photo_counts=(1, 1)):
    return estimate_fpir(np.sort(scores)[::-1][:100], scores, len(scores), top_photo_counts)


@pytest.mark.parametrize("subject_count", [600, 10_000])
@pytest.mark.parametrize("distribution", ["normal", "gamma"])
def test_fpir_of_non_mated_searches_is_calibrated_within_factor_of_two(subject_count, distribution):
    rng = np.random.default_rng(0)
    sample_scores = {"normal": rng.standard_normal, "gamma": lambda size: rng.gamma(20, size=size)}[distribution]
    search_count = get_repetition_count(1000, 2500)
    rank_1_estimates = np.array([estimate_top_100_fpir(sample_scores(subject_count))[0] for _ in range(search_count)])
    for nominal_fpir in 0.01, 0.1:
        assert nominal_fpir / 2 < np.mean(rank_1_estimates <= nominal_fpir) < nominal_fpir * 2


def test_fpir_of_duplicated_mate_is_low_and_grows_with_photo_count():
    scores = np.append(np.random.default_rng(0).standard_normal(600), [7, 7])
    single_photo_fpir = estimate_top_100_fpir(scores)
    many_photos_fpir = estimate_top_100_fpir(scores, top_photo_counts=(301, 1))
    assert single_photo_fpir[0] == single_photo_fpir[1] < 0.001
    assert many_photos_fpir[0] == pytest.approx(2 * single_photo_fpir[0], rel=0.01)
    assert (np.diff(many_photos_fpir) >= 0).all()


def test_fpir_with_few_or_tied_scores_is_none():
    assert estimate_top_100_fpir(np.random.default_rng(0).standard_normal(99)) is None
    assert estimate_top_100_fpir(np.append(np.zeros(500), 1)) is None


@pytest.mark.slow
def test_search_without_significant_candidate_has_notice(gallery):
    small_gallery_result = gallery.search(make_picture(103, "sketch"))
    assert small_gallery_result.candidates[0].chance is None
    assert small_gallery_result.notices[0].code == "too_few"
    gallery.enroll(map(make_picture, range(112, 220)))

    def find_significant_subjects(seeds):
        results = list(gallery.search_many([make_picture(seed, "sketch") for seed in seeds], top=3))
        for result in results:
            has_notice = any(notice.code == "nobody_stands_out" for notice in result.notices)
            assert has_notice == (result.candidates[0].chance > 0.05)
        return {result.candidates[0].subject for result in results if not result.notices}

    mated_seeds, non_mated_seeds = range(100, 120), range(400, 420)
    identified_subjects = find_significant_subjects(mated_seeds)
    assert len(identified_subjects) >= 10
    assert identified_subjects <= set(map(get_subject_id, mated_seeds))
    assert len(find_significant_subjects(non_mated_seeds)) <= 3
