"""Models that are fitted on photos alone."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ghfr
from ghfr.demo.runner import write_faces
from ghfr.model import fitting
from support.cli_runner import run_cli
from support.environment import get_repetition_count
from support.synthetic_data import get_subject_id, make_crops, make_picture

pytestmark = pytest.mark.slow


def test_gallery_from_photos_alone_reports_that_it_has_no_pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_faces(Path("all.csv"), [*((seed, "photo") for seed in range(get_repetition_count(30, 50))), (7, "sketch")])
    assert run_cli("enroll", "gallery", "all.csv", "--preset", "patches").returncode == 0
    result = json.loads(run_cli("search", "gallery", "all.csv", "--json", "--report", "report.html").stdout)
    assert result["candidates"][0]["subject"] == get_subject_id(7)
    assert "without real pairs" in result["notices"][0]
    assert "without real pairs" in Path("report.html").read_text(encoding="utf-8")
    assert run_cli("fit", "--photos", "all.csv", "-o", "model", "--preset", "patches").returncode == 0
    assert ghfr.Model.load("model").fingerprint == ghfr.Gallery("gallery").model.fingerprint
    with pytest.raises(ghfr.GhfrError, match="for sketch probes"):
        ghfr.enroll("gallery", "all.csv", modality="nir")


def test_subjects_inside_and_outside_the_representation_set_rank_first(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "MAX_UNPAIRED_SUBJECTS", 60)
    all_seeds = range(100, 190)
    ghfr.enroll(tmp_path / "gallery", map(make_picture, all_seeds), preset="patches")
    gallery = ghfr.Gallery(tmp_path / "gallery")
    reference_subjects = gallery.model.subjects
    assert reference_subjects == ghfr.fit_photos(map(make_picture, all_seeds[::-1]), preset="patches").subjects
    assert len(reference_subjects) == 60
    for is_reference in True, False:
        seeds = [seed for seed in all_seeds if (get_subject_id(seed) in reference_subjects) == is_reference][:20]
        results = zip(seeds, gallery.search_many(make_picture(seed, "sketch") for seed in seeds), strict=True)
        assert sum(result.candidates[0].subject == get_subject_id(seed) for seed, result in results) >= 17


@pytest.mark.parametrize("evidence", ["landmarks", "metadata"])
def test_profile_view_is_reported_and_never_becomes_a_reference(tmp_path, evidence, monkeypatch):
    monkeypatch.setattr(fitting, "MIN_UNPAIRED_SUBJECTS", get_repetition_count(8, fitting.MIN_UNPAIRED_SUBJECTS))
    frontal_count = fitting.MIN_UNPAIRED_SUBJECTS + 1

    def make_profile(seed):
        photo, nose_offset = make_picture(seed, take=1), np.outer(np.arange(5) == 2, (32, 0))
        if evidence == "landmarks":
            return replace(photo, landmarks=photo.landmarks + nose_offset)
        return replace(photo, metadata={"View": "Left profile"})

    photos = [*map(make_profile, range(frontal_count + 1)), *map(make_picture, range(frontal_count))]
    warnings = ghfr.enroll(tmp_path, photos, preset="patches").doubts
    expected_warnings = [("profile", photo_id) for photo_id in range(1, frontal_count + 2)]
    assert [(warning.kind, warning.photo.id) for warning in warnings] == expected_warnings
    gallery = ghfr.Gallery(tmp_path)
    for _ in "after enrollment", "after a rebuild":
        np.testing.assert_array_equal(gallery.model.crops["photo"], make_crops(range(frontal_count)))
        gallery.rebuild(no_pairs=True)
