"""The `occasion` column excludes each probe's source photo from the gallery."""

from dataclasses import replace

import pytest

import ghfr
from support.partitioning import draw_partitions
from support.synthetic_data import make_picture

UNREAD_MODEL_PATH = "unread.ghfr"  # with `model` set, no subject is reserved for fitting


def make_session_sample(seed, modality, take):
    return replace(make_picture(seed, modality, take), metadata={"occasion": f"day {take}"})


def make_session_pairs(seeds, session_count=3):
    return [
        make_session_sample(seed, modality, take)
        for seed in seeds
        for take in range(session_count)
        for modality in ("photo", "sketch")
    ]


def get_subject_sessions(samples):
    return {(sample.subject, sample.metadata["occasion"]) for sample in samples}


@pytest.mark.parametrize(("one_image", "expected_probe_count"), [(False, 8), (True, 4)])
def test_partitions_draw_one_gallery_session_and_probe_with_the_others(one_image, expected_probe_count):
    pairs = make_session_pairs(range(100, 104)) + make_session_pairs([104], session_count=1)
    partitions = draw_partitions(pairs=pairs, splits=4, one_image=one_image, model=UNREAD_MODEL_PATH)
    for partition in partitions:
        assert (len(partition.gallery), len(partition.probes)) == (5, expected_probe_count)
        assert not get_subject_sessions(partition.gallery) & get_subject_sessions(partition.probes)
    assert len({frozenset(get_subject_sessions(partition.gallery)) for partition in partitions}) > 1


def test_fixed_test_set_with_photos_from_other_sessions_keeps_all_probes():
    probes = [make_session_sample(seed, "sketch", 0) for seed in (100, 101)]
    (partition,) = draw_partitions(gallery=make_session_pairs((100, 101)), probes=probes, model=UNREAD_MODEL_PATH)
    assert len(partition.probes) == 2
    assert {session for _, session in get_subject_sessions(partition.gallery)} == {"day 1", "day 2"}


def test_one_image_without_session_raises():
    with pytest.raises(ghfr.GhfrError, match="has no occasion"):
        draw_partitions(pairs=[*make_session_pairs((100, 101)), make_picture(100, take=3)], model=UNREAD_MODEL_PATH)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [({}, "has no occasion"), ({"occasion": "Unknown"}, "has no occasion"), ({"occassion": "1"}, "misspelling")],
)
def test_subject_with_missing_or_misspelled_session_raises(metadata, message):
    invalid_pairs = [replace(sample, metadata=metadata) for sample in make_session_pairs([102])]
    with pytest.raises(ghfr.GhfrError, match=message):
        draw_partitions(pairs=make_session_pairs((100, 101)) + invalid_pairs, model=UNREAD_MODEL_PATH)


def test_single_session_for_all_subjects_raises():
    with pytest.raises(ghfr.GhfrError, match="another occasion"):
        draw_partitions(pairs=make_session_pairs((100, 101), session_count=1), model=UNREAD_MODEL_PATH)


@pytest.mark.parametrize(("probe_session", "expected_count"), [("7.0", 2), ("007", 2), ("7,00", 2), ("70", 0)])
def test_numeric_session_matches_in_any_number_format(probe_session, expected_count):
    def make_samples(session, modality):
        return [replace(make_picture(seed, modality), metadata={"occasion": session}) for seed in (100, 101)]

    gallery = make_samples("7", "photo") + make_samples("8", "photo")
    probes = make_samples(probe_session, "sketch")
    (partition,) = draw_partitions(gallery=gallery, probes=probes, model=UNREAD_MODEL_PATH)
    assert partition.excluded_photo_count == expected_count


def test_evaluate_with_sessions_adds_notice_and_no_subgroups(model):
    evaluation = ghfr.evaluate(make_session_pairs(range(100, 104), session_count=2), model=model, splits=2)
    assert evaluation.to_json()["notice_codes"] == ["other_occasion"]
    assert not evaluation.results["ghfr"].groups
