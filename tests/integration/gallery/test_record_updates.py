"""Correcting the subjects, metadata and landmarks of enrolled photos, and the breakdown of a score by region."""

from dataclasses import replace

import numpy as np
import pytest

import ghfr
from ghfr.gallery.storage.catalog import photo_repository
from ghfr.gallery.storage.catalog.repository import open_catalog
from ghfr.preprocessing.pipeline import read_face
from ghfr.reports.case_report import render_case_report
from ghfr.reports.csv_export import render_search_csv
from support.cli_runner import run_cli
from support.disk_full import fail_segment_writes
from support.files import read_directory_bytes
from support.synthetic_data import get_ranking, get_subject_id, make_face, make_picture

PROBE = make_picture(103, "sketch")
MATE = get_subject_id(103)


def enroll_mislabeled_photo(gallery):
    """Enroll the photo of seed 150 under the subject of seed 100, and return its id."""
    gallery.enroll(replace(make_picture(150), subject=get_subject_id(100), metadata={"sex": "f"}))
    assert gallery.search(make_picture(150, "sketch")).candidates[0].subject == get_subject_id(100)
    return gallery.photos(get_subject_id(100))[-1].id


def get_scores(result):
    return dict(get_ranking(result))


def test_remove_photo_blocklists_image_only_for_its_subject(gallery):
    original_ranking = get_ranking(gallery.search(PROBE))
    photo_id = enroll_mislabeled_photo(gallery)
    head_crop_jpeg = gallery.face(photo_id).portrait
    assert run_cli("remove", gallery.path, "--photo", photo_id).returncode == 0
    assert get_ranking(gallery.search(PROBE)) == original_ranking
    assert (gallery.check(), gallery.columns()) == ([], {"sex": ["f"]})
    assert head_crop_jpeg[1500:1540] not in read_directory_bytes(gallery.path)
    result = gallery.enroll([replace(make_picture(150), subject=get_subject_id(100)), make_picture(150)])
    assert (result.added, [failure.code for failure in result.failures]) == (1, ["erased"])


def test_move_transfers_templates_and_metadata(gallery):
    photo_id, probe = enroll_mislabeled_photo(gallery), make_picture(150, "sketch")
    score = gallery.search(probe).candidates[0].score
    assert run_cli("move", gallery.path, photo_id, "newcomer").returncode == 0
    assert get_ranking(gallery.search(probe))[0] == ("newcomer", score)
    assert gallery.search(probe, where="sex=m").filter.removed == 2
    assert "newcomer" not in get_scores(gallery.search(probe, where="sex=m"))
    gallery.move(photo_id, get_subject_id(101))
    assert (gallery.photos("newcomer"), gallery.info()["people"], gallery.check()) == ([], 12, [])


def test_rename_then_merge_combines_photos_metadata_and_log(gallery):
    gallery.enroll([replace(make_picture(103, take=take), subject="twin", metadata={"sex": "m"}) for take in (0, 1)])
    with pytest.raises(ghfr.GhfrError, match="merge them"):
        gallery.rename("twin", MATE)
    with ghfr.noticing() as notices:
        gallery.rename("twin", MATE.upper())
    assert [notice.code for notice in notices] == ["namesake"]
    best_score = max(score for _, score in get_ranking(gallery.search(PROBE))[:2])
    assert run_cli("merge", gallery.path, MATE.upper(), MATE).returncode == 0
    assert [photo.metadata for photo in gallery.photos(MATE)] == [{"sex": "m"}] * 2
    assert get_ranking(gallery.search(PROBE))[0] == (MATE, best_score)
    assert (gallery.info()["people"], gallery.check()) == (12, [])
    actions = [entry["action"] for entry in gallery.log(subject=MATE)]
    assert actions[-5:] == ["rename", "search", "edit", "merge", "search"]


def test_edit_updates_all_photos_and_rejects_type_mismatch(gallery):
    gallery.enroll(replace(make_picture(103, take=1), metadata={"Born": "1975-03-04", "town": "Harbour"}))
    assert run_cli("edit", gallery.path, MATE, "born=1990", "town=").returncode == 0
    assert [photo.metadata for photo in gallery.photos(MATE)] == [{"born": "1990"}, {"Born": "1990"}]
    assert (gallery.search(PROBE, where="born<1980").filter.removed, list(gallery.columns())) == (1, ["born"])
    entry = list(gallery.log(action="edit"))[-1]
    assert (entry["old"], entry["new"]) == ({"Born": "1975-03-04", "town": "Harbour"}, {"Born": "1990", "town": None})
    for value, expected_message in ("soon", "not a date"), ("03/04/1975", "day or the month"):
        with pytest.raises(ghfr.GhfrError, match=expected_message):
            gallery.edit(1, {"born": value})


@pytest.mark.parametrize("name", ["a\u00a0b", "\u5c71\u3000\u7530", "\u0645\u06cc\u200c\u0631", "a  b", r"a\x07"])
def test_remove_accepts_name_as_list_prints_it(gallery, name):
    gallery.enroll(replace(make_picture(1), subject=name))
    (line,) = (line for line in run_cli("list", gallery.path).stdout.splitlines()[1:] if "synthetic" not in line)
    assert gallery.remove(line.removesuffix("1").rstrip(" ")) == 1


def test_stored_name_with_control_characters_is_escaped_and_removable(gallery, tmp_path):
    with open_catalog(gallery.path, write=True) as catalog:  # format 1 allowed such names
        photo_repository.rename_subject(catalog, catalog.find_subject_id(MATE), "a\u202e\x1bb")
    result = gallery.search(PROBE)
    ghfr.write_report(tmp_path / "report.html", gallery, result)
    for content in (
        (tmp_path / "report.html").read_bytes(),
        render_case_report(gallery, result, {}, case="", examiner="", notes=""),
        render_search_csv(result, {}),
    ):
        assert (rb"a\u202e\x1bb" in content, "\u202e".encode() in content) == (True, False)
    assert gallery.remove(run_cli("list", gallery.path).stdout.splitlines()[1].split()[0]) == 1


def test_aligned_input_or_model_in_unaligned_gallery_raises(gallery, aligned_model):
    with pytest.raises(ghfr.GhfrError, match="already cropped"):
        gallery.enroll(make_picture(1), aligned=True)
    with pytest.raises(ghfr.GhfrError, match="already cropped"):
        gallery.rebuild(aligned_model)


def test_misframed_stored_photo_is_reported_and_repaired_by_enroll(gallery):
    original_ranking = get_ranking(gallery.search(PROBE))
    with open_catalog(gallery.path, write=True) as catalog:  # as an earlier release could store it
        catalog.update_photo(4, face=read_face(make_picture(103), aligned=True))
    gallery.rebuild()
    assert get_ranking(gallery.search(PROBE)) != original_ranking
    assert MATE in gallery.check()[0]
    assert gallery.enroll(make_picture(103)).updated == 1
    assert (get_ranking(gallery.search(PROBE)), gallery.check()) == (original_ranking, [])


def test_enroll_uncropped_photo_with_aligned_model_fails_as_misframed(tmp_path, aligned_model, detector):
    uncropped_pixels = np.pad(make_picture(101).source, ((100, 100), (80, 80), (0, 0)), mode="edge")
    pictures = [ghfr.Picture(make_face(100).view(2), "a"), ghfr.Picture(uncropped_pixels, "b")]
    result = ghfr.enroll(tmp_path, pictures, model=aligned_model)
    assert (result.added, [failure.code for failure in result.failures]) == (1, ["misframed"])


@pytest.mark.parametrize(("landmark_index", "offset"), [(2, (0, -60)), (2, (0, 70)), (2, (-90, 0)), (3, (0, -55))])
def test_correct_with_implausible_landmarks_raises(gallery, landmark_index, offset):
    landmarks = make_picture(100).landmarks + np.outer(np.arange(5) == landmark_index, offset)
    with pytest.raises(ghfr.ImageError, match=r"no face has|swapped"):
        gallery.correct(1, landmarks)


def test_correct_undo_restores_previous_landmarks_once(gallery):
    landmarks = gallery.photo(1).landmarks
    assert run_cli("correct", gallery.path, 1, "--undo").returncode == 2
    assert run_cli("correct", gallery.path, 1, *(f"{x + 3},{y}" for x, y in landmarks)).returncode == 0
    assert gallery.photo(1).landmarks != landmarks
    assert run_cli("correct", gallery.path, 1, "--undo").returncode == 0
    assert gallery.photo(1).landmarks == landmarks
    second_undo = run_cli("correct", gallery.path, 1, "--undo")
    assert (second_undo.returncode, "no correction to undo" in second_undo.stderr) == (2, True)
    assert (gallery.photo(1).landmarks, gallery.earlier_landmarks(1)) == (landmarks, None)
    for _ in range(2):  # saving the same landmarks again is not a correction
        gallery.correct(1, np.add(landmarks, (3, 0)))
    assert gallery.earlier_landmarks(1) == landmarks


def test_correct_restores_mated_score_and_keeps_non_mated_scores(gallery):
    picture, expected_scores = make_picture(103), get_scores(gallery.search(PROBE))
    gallery.remove(MATE)
    gallery.enroll(replace(picture, landmarks=picture.landmarks + np.array((14, 18))), readmit=MATE)
    misaligned_score = get_scores(gallery.search(PROBE))[MATE]
    (photo,) = gallery.photos(MATE)
    assert gallery.correct(photo.id, picture.landmarks).landmarks == picture.landmarks.tolist()
    corrected_scores = get_scores(gallery.search(PROBE))
    expected_mated_score = expected_scores.pop(MATE)
    assert abs(corrected_scores.pop(MATE) - expected_mated_score) < (expected_mated_score - misaligned_score) / 4
    assert corrected_scores == expected_scores


def test_rejected_or_failed_correction_leaves_gallery_unchanged(gallery, monkeypatch):
    original_ranking, original_photos = get_ranking(gallery.search(PROBE)), gallery.photos()
    with pytest.raises(ghfr.ImageError, match="outside"):
        gallery.correct(1, make_picture(100).landmarks + 900)
    fail_segment_writes(monkeypatch)
    with pytest.raises(OSError, match="no space"):
        gallery.correct(1, make_picture(100).landmarks + 5)
    assert (get_ranking(gallery.search(PROBE)), gallery.photos()) == (original_ranking, original_photos)


def test_region_scores_sum_their_area_of_map(gallery):
    comparison = gallery.explain(gallery.search(PROBE, top=1, ignore="mouth"))[0]
    assert [name for name in ("mouth", "eyes", "hair") if comparison.regions[name] is None] == ["mouth"]
    upper_face_map = np.zeros((24, 19), np.float32)
    upper_face_map[:14] = 1  # the patches that reach above y = 66
    regions = replace(comparison, map=upper_face_map).regions
    assert (regions["mouth"], regions["chin"]) == (0, 0)
    assert regions["hair"] > regions["forehead"] > 0
    assert sum(regions.values()) == pytest.approx(14 / 24, abs=1e-3)


def test_fused_search_with_per_probe_mask_averages_single_scores(gallery):
    second_probe = make_picture(103, "sketch", 1)
    fused_result = gallery.search([PROBE, second_probe], same_person=True, ignore={1: "hair"})
    first_scores = get_scores(gallery.search(PROBE, ignore=()))
    second_scores = get_scores(gallery.search(second_probe, ignore="hair"))
    for name, score in get_ranking(fused_result):
        assert score == pytest.approx((first_scores[name] + second_scores[name]) / 2, abs=2e-6)
