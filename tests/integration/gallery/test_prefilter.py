"""The top-k patch index, and the prefilter that selects which photos of a large gallery are scored exactly."""

from dataclasses import replace

import numpy as np
import pytest

import ghfr
from ghfr.channels.patches.top_k_index import keep_top_k_weights
from ghfr.gallery.identification import prefilter, searcher, sharded_search
from ghfr.gallery.identification.prefilter import ScoredRows, SelectionSize
from ghfr.gallery.storage.segments import gather_rows
from ghfr.model.subject_removal import remove_subjects, remove_subjects_from_index
from ghfr.preprocessing.patch_grid import PATCH_COUNT
from support.synthetic_data import get_ranking, get_subject_id, make_face, make_picture

pytestmark = pytest.mark.slow
SEEDS = range(300, 360)
RANDOM_PATCH_MASK = np.random.default_rng(0).random(PATCH_COUNT) < 0.6


def test_top_k_weights_are_quantized_to_six_bits():
    weights = np.random.default_rng(0).dirichlet(np.full(32, 0.1), 200).astype(np.float32)
    top_weights = keep_top_k_weights(weights, 6)
    assert np.array_equal(top_weights > 0, weights >= np.sort(weights)[:, [-6]])
    assert abs(top_weights - weights)[top_weights > 0].max() < 1 / 63


@pytest.mark.parametrize("patch_mask", [None, RANDOM_PATCH_MASK], ids=["unmasked", "masked"])
def test_row_index_and_inverted_index_give_equal_scores(default_model, patch_mask):
    row_channel, inverted_channel = default_model.patches, replace(default_model.patches, top_k=None)
    photos = row_channel.encode([*map(make_face, [3, *range(100, 105)])], "photo")  # the first is a reference face
    # With more than 255 probes, the cohort's inverted index needs entries that only bridge a gap.
    probes = [probe.features["patches"] for probe in default_model.fusion.cohort] * 6
    rows, inverted = (ghfr.Collection(6, channel.index(photos)) for channel in (row_channel, inverted_channel))
    scores = row_channel.score(rows, probes, patch_mask)
    np.testing.assert_array_equal(row_channel.score_cohort(rows, row_channel.index_cohort(probes), patch_mask), scores)
    np.testing.assert_array_equal(inverted_channel.score(inverted, probes[:9], patch_mask), scores[:9])
    np.testing.assert_allclose(
        row_channel.explain(rows, [4, 1], probes[9], patch_mask).maps,
        inverted_channel.explain(inverted, [4, 1], probes[9], patch_mask).maps,
        atol=1e-6,
    )


def test_reference_removal_from_the_index_equals_removal_from_each_template(default_model):
    photos = default_model.encode([*map(make_face, range(100, 104))], "photo")
    model, removal = remove_subjects(default_model, {get_subject_id(0), get_subject_id(17)}, lambda checksum: False)
    actual = remove_subjects_from_index(model, default_model.fusion.build_index(photos), removal).arrays
    expected = model.patches.index(
        [model.patches.remove_subjects_from_probe(photo.features["patches"], removal) for photo in photos]
    )
    np.testing.assert_array_equal(*(np.sort(arrays["strongest"].reshape(-1, 6)) for arrays in (actual, expected)))


def test_approximate_network_scores_correlate_with_exact_scores(default_model):
    channel = default_model.network
    photos = default_model.fusion.build_index(default_model.templates([*map(make_face, SEEDS)], "photo"))
    (probe,) = channel.encode([make_face(103, "sketch")], "probe")
    approximate, exact = channel.approximate_scores([photos], probe, None), channel.score(photos, [probe], None)[0]
    assert np.corrcoef(approximate, exact)[0, 1] > 0.95
    assert 0.8 < approximate.std() / exact.std() < 1.4


def test_prefiltered_search_returns_the_exact_top_candidates(tmp_path, default_model, monkeypatch):
    gallery = ghfr.Gallery(tmp_path, default_model)
    for seeds in SEEDS[:42], SEEDS[42:56], SEEDS[56:]:  # three segments
        gallery.enroll(replace(make_picture(seed), metadata={"sex": "mf"[seed % 2]}) for seed in seeds)
    probes = [make_picture(303, "sketch"), make_picture(303, "sketch", 1)]
    queries = [{}, {"ignore": "hair"}, {"where": "sex=f"}, {"where": "sex=f", "ignore": {1: "mouth"}}]
    exact_rankings = [get_ranking(gallery.search(probes, top=3, same_person=True, **query)) for query in queries]
    scored_row_counts = []

    def record_gathered_rows(selections):
        scored_row_counts.extend(len(rows) for _, rows in selections)
        return gather_rows(selections)

    monkeypatch.setattr(sharded_search, "gather_rows", record_gathered_rows)
    monkeypatch.setattr(prefilter, "get_selection_size", lambda *_: SelectionSize(photo_count=20, subject_count=9))
    monkeypatch.setattr(searcher, "FPIR_CANDIDATE_COUNT", 3)
    for name in "_PREFILTERED_SAMPLE_SIZE", "_MASKED_SAMPLE_SIZE":
        monkeypatch.setattr(sharded_search, name, 4)
    for thread_count in "1", "3":
        monkeypatch.setenv("GHFR_THREADS", thread_count)
        for query, expected_ranking in zip(queries, exact_rankings, strict=True):
            scored_row_counts.clear()
            assert get_ranking(gallery.search(probes, top=3, same_person=True, **query)) == expected_ranking
            assert 20 <= sum(scored_row_counts) <= (33 if "ignore" in query else 24)
    assert gallery.search(probes[0], where=["sex=f", "sex=m"]).candidates == []


@pytest.mark.parametrize(
    ("photo_count", "subject_count", "expected_count"), [(3, 1, 3), (3, 3, 8), (9, 3, 9), (3, 6, 10)]
)
def test_selection_extends_past_many_photos_of_one_subject(photo_count, subject_count, expected_count):
    subject_ids = np.array([1, 1, 1, 1, 1, 2, 1, 3, 4, 5])
    rows = ScoredRows(-np.arange(10, dtype=np.float32), subject_ids, np.zeros(10, int), np.arange(10))
    assert rows.select_best(SelectionSize(photo_count, subject_count)).row_indices.tolist() == [*range(expected_count)]
