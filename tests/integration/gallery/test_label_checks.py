"""Label warnings for mislabeled photos and aliases. benchmarks/label_check_accuracy.py measures them on real faces."""

import json
from dataclasses import replace

import pytest

import ghfr
from support.cli_runner import run_cli
from support.synthetic_data import get_subject_id, make_picture

pytestmark = pytest.mark.slow


@pytest.fixture
def gallery(tmp_path, default_model):
    gallery = ghfr.Gallery(tmp_path / "gallery", default_model)
    assert gallery.enroll(map(make_picture, range(100, 106))).doubts == []
    return gallery


def make_labeled_picture(subject_name, seed, take=0):
    return replace(make_picture(seed, take=take), subject=subject_name)


def summarize_warnings(warnings):
    return [(warning.kind, warning.photo.subject, warning.other.subject) for warning in warnings]


def test_mislabeled_photo_and_alias_warnings_stay_open_until_corrected(gallery):
    mislabeled_photo, alias_photo = (
        make_labeled_picture(get_subject_id(101), 150),
        make_labeled_picture("alias", 102, 1),
    )
    warnings = gallery.enroll([make_picture(100, take=1), mislabeled_photo, alias_photo]).doubts
    assert summarize_warnings(warnings) == [
        ("stranger", get_subject_id(101), get_subject_id(101)),
        ("alias", "alias", get_subject_id(102)),
    ]
    assert gallery.doubts() == warnings[::-1]
    assert "misfiled" in [notice.code for notice in gallery.search(make_picture(150, "sketch")).notices]
    assert gallery.enroll(make_labeled_picture("alias", 102, 2)).doubts == []
    gallery.move(warnings[0].photo.id, get_subject_id(150))
    gallery.merge("alias", get_subject_id(102))
    assert (gallery.doubts(), gallery.duplicates(), gallery.info()["doubts"]) == ([], [], 0)


def test_photos_in_one_batch_are_compared_with_each_other(gallery):
    pictures = [make_labeled_picture("a", 150), make_labeled_picture("a", 151), make_labeled_picture("b", 150, 1)]
    assert summarize_warnings(gallery.enroll(pictures).doubts) == [("stranger", "a", "a"), ("alias", "b", "a")]


def test_duplicates_lists_each_subject_pair_once_until_dismissed(gallery, tmp_path):
    gallery.enroll([make_labeled_picture("alias", 102, 1), make_labeled_picture("alias", 102, 2)])
    (line,) = run_cli("duplicates", gallery.path, "--json").stdout.splitlines()
    photo, other_photo = (json.loads(line)[key] for key in ("photo", "other"))
    assert (photo["subject"], other_photo["subject"]) == ("alias", get_subject_id(102))
    gallery.backup(tmp_path / "copy")
    with ghfr.noticing() as notices:
        ghfr.Gallery(tmp_path / "copy").remove("alias")
    assert "still_enrolled" in [notice.code for notice in notices]
    assert run_cli("dismiss", gallery.path, photo["id"], other_photo["id"]).returncode == 0
    assert (gallery.duplicates(), gallery.doubts()) == ([], [])


def test_duplicates_without_network_raises(tmp_path, model):
    with pytest.raises(ghfr.GhfrError, match="--preset default"):
        ghfr.Gallery(tmp_path / "other", model).duplicates()


@pytest.mark.parametrize("model_fixture", ["default_model", "model"])
def test_mate_with_three_aliases_still_stands_out(tmp_path, network, request, monkeypatch, model_fixture):
    has_network_channel = model_fixture == "default_model"
    if has_network_channel:  # the takes of a synthetic face are near copies, and would share one rank
        monkeypatch.setattr("ghfr.preprocessing.near_duplicates._MIN_DETAIL_CORRELATION", 2)
    gallery = ghfr.Gallery(tmp_path, request.getfixturevalue(model_fixture))
    gallery.enroll(map(make_picture, range(100, 225)))
    results = gallery.search_many(make_picture(seed, "sketch") for seed in range(100, 108))
    mate = min((result.candidates[0] for result in results), key=lambda candidate: candidate.chance)
    seed = int(mate.subject[-3:])
    gallery.enroll(make_labeled_picture(name, seed, take) for name, take in [("b", 1), ("c", 2), ("d", 0)])
    result = gallery.search(make_picture(seed, "sketch"))
    top_subjects = {photo.subject for candidate in result.candidates[:4] for photo in candidate.photos}
    assert top_subjects >= {mate.subject, "b", "c", "d"}
    assert (mate.stands_out, result.candidates[0].stands_out) == (True, True)
    assert "same_image" in [notice.code for notice in result.notices]
    has_alias_notice = any(notice.startswith("Candidates 1, 2 and 3") for notice in result.notices)
    assert has_alias_notice == has_network_channel
