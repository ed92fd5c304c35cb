"""A gallery with several models. The additional ones are also fitted on synthetic sketches, under other modalities."""

import json
from dataclasses import replace

import pytest

import ghfr
from support.cli_runner import run_cli
from support.synthetic_data import ENROLLED_SEEDS, get_ranking, get_subject_id, make_pairs, make_picture

pytestmark = pytest.mark.slow

UNLABELED_PROBE = replace(make_picture(103, "sketch"), modality=None)


def fit_relabeled_model(seeds, modality):
    """Fit a model on the pairs of `seeds`, with the sketches labeled as `modality`."""
    samples = [
        replace(sample, modality=modality) if sample.modality == "sketch" else sample for sample in make_pairs(seeds)
    ]
    return ghfr.fit(samples, preset="patches")


@pytest.fixture(scope="module")
def nir_model():
    return fit_relabeled_model(range(200, 212), "nir")


@pytest.fixture
def two_model_gallery(gallery, nir_model):
    gallery.add_model(nir_model)
    return gallery


def test_rankings_match_single_model_galleries_after_changes(two_model_gallery, model, nir_model, tmp_path):
    single_model_galleries = [
        ghfr.Gallery(tmp_path / "sketch", model),
        ghfr.Gallery(tmp_path / "nir", nir_model),
    ]
    for gallery in two_model_gallery, *single_model_galleries:
        gallery.enroll(map(make_picture, [*ENROLLED_SEEDS, 150]))
        gallery.remove(get_subject_id(101))
        gallery.correct(gallery.photos(get_subject_id(104))[0].id, make_picture(104).landmarks + 3)
    reopened_gallery = ghfr.Gallery(two_model_gallery.path)
    for gallery in single_model_galleries:
        result = reopened_gallery.search(UNLABELED_PROBE, modality=gallery.model.modality.upper())
        assert get_ranking(result) == get_ranking(gallery.search(UNLABELED_PROBE))
    assert reopened_gallery.check() == []


def test_search_with_several_models_requires_modality(two_model_gallery):
    nir_probe = replace(UNLABELED_PROBE, modality="nir")
    for modality in None, "thermal":
        with pytest.raises(ghfr.GhfrError, match="sketch, nir") as error_info:
            two_model_gallery.search(UNLABELED_PROBE, modality=modality)
        assert error_info.value.code == "which_modality"
    with pytest.raises(ghfr.GhfrError, match="several models"):
        two_model_gallery.search_many([nir_probe, UNLABELED_PROBE])
    result = two_model_gallery.search(nir_probe)
    assert result.to_json()["modality"] == "nir"
    assert list(two_model_gallery.log())[-1]["modality"] == "nir"
    assert two_model_gallery.explain(result)[0].map.mean() == pytest.approx(result.candidates[0].score, abs=1e-5)


def test_rebuild_replaces_only_model_of_same_modality(two_model_gallery, other_model, nir_model):
    two_model_gallery.rebuild(other_model)
    fingerprints = [model.fingerprint for model in two_model_gallery.models.values()]
    assert fingerprints == [other_model.fingerprint, nir_model.fingerprint]
    thermal_model = fit_relabeled_model(range(6), "thermal")
    for invalid_operation, expected_message in [
        (lambda: two_model_gallery.rebuild(thermal_model), "no model for thermal"),
        (lambda: two_model_gallery.rebuild(nir_model, modality="sketch"), "has another"),
        (lambda: two_model_gallery.rebuild(no_pairs=True), "several models"),
        (lambda: two_model_gallery.add_model(nir_model), "already has a model"),
        (lambda: two_model_gallery.add_model(replace(thermal_model, aligned=True)), "already cropped"),
    ]:
        with pytest.raises(ghfr.GhfrError, match=expected_message):
            invalid_operation()
    assert list(two_model_gallery.models) == ["sketch", "nir"]
    assert two_model_gallery.check() == []


def test_removal_erases_reference_subjects_from_every_model(two_model_gallery):
    two_model_gallery.enroll([make_picture(3), make_picture(203)])
    old_models = two_model_gallery.models
    two_model_gallery.remove(get_subject_id(3), get_subject_id(203), get_subject_id(100))
    erased_subjects = {
        modality: old_models[modality].people - model.people for modality, model in two_model_gallery.models.items()
    }
    assert erased_subjects == {"sketch": {get_subject_id(3)}, "nir": {get_subject_id(203)}}
    assert two_model_gallery.check() == []


def test_enrollment_indexes_for_concurrently_added_model(gallery, nir_model):
    def add_model_once(progress_label, _completed_count, _total_count):
        if progress_label == "Enrolling" and len(gallery.models) == 1:
            ghfr.Gallery(gallery.path).add_model(nir_model)

    with ghfr.progress(add_model_once):
        assert gallery.enroll(make_picture(150)).added == 1
    assert len(gallery.models) == 2
    assert gallery.check() == []


@pytest.mark.parametrize(
    ("method_name", "arguments"),
    [("add_model", {"modality": "nir", "preset": "patches"}), ("rebuild", {"no_pairs": True, "discard_pairs": True})],
)
def test_subject_removed_during_fit_is_in_no_model(gallery, method_name, arguments):
    gallery.enroll(map(make_picture, range(112, 132)))

    def remove_subject_once(*_progress):
        if gallery.photos(get_subject_id(100)):
            gallery.remove(get_subject_id(100))

    with ghfr.progress(remove_subject_once), pytest.raises(ghfr.GhfrError, match="removed while"):
        getattr(gallery, method_name)(**arguments)
    assert all(get_subject_id(100) not in model.subjects for model in gallery.models.values())


def test_corrupt_models_are_reported_and_individually_replaceable(two_model_gallery, model, nir_model):
    for path in two_model_gallery.path.glob("data/model-*"):
        path.write_bytes(b"")
    reopened_gallery = ghfr.Gallery(two_model_gallery.path)
    sketch_error, nir_error = reopened_gallery.check()
    assert sketch_error.startswith("The gallery's sketch model")
    assert nir_error.startswith("The gallery's nir model")
    reopened_gallery.rebuild(nir_model)
    with pytest.raises(ghfr.GhfrError, match="sketch model cannot be opened"):
        reopened_gallery.info()
    reopened_gallery.rebuild(model)
    assert reopened_gallery.check() == []


def test_cli_adds_searches_and_removes_models(workspace, nir_model):
    nir_model.save("nir.ghfr")
    ghfr.enroll("gallery", list(map(make_picture, range(100, 130))), model="model.ghfr")
    assert run_cli("add-model", "gallery", "nir.ghfr").returncode == 0
    assert run_cli("add-model", "gallery", "--modality", "thermal", "--preset", "patches").returncode == 0
    assert "thermal model real pairs" in run_cli("info", "gallery").stdout

    process = run_cli("search", "gallery", "pairs.csv", "--modality", "nir", "--json", "--report", "report.html")
    first_result = json.loads(process.stdout.splitlines()[0])
    assert first_result["modality"] == "nir"
    assert "other_modality" in first_result["notice_codes"]
    report = (workspace / "report.html").read_text("utf-8")
    assert nir_model.fingerprint in report
    assert ghfr.Model.load("model.ghfr").fingerprint not in report

    statuses = [run_cli("remove-model", "gallery", modality).returncode for modality in ("sketch", "nir", "thermal")]
    assert statuses == [0, 0, 2]
    assert len(list((workspace / "gallery/data").iterdir())) == 2
