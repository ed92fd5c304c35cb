"""Fitting, saving and loading models that have only the patch channel."""

import ast
import io
import os
import subprocess
import sys
from dataclasses import replace

import llvmlite.binding
import numpy as np
import pytest

import ghfr
from ghfr.model import serialization
from ghfr.model.presets import PAPER_PATCHES
from support.environment import get_repetition_count
from support.synthetic_data import (
    ENROLLED_SEEDS,
    REFERENCE_SEEDS,
    get_ranking,
    get_subject_id,
    make_crop,
    make_face,
    make_pairs,
    make_picture,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def paper_model():
    return ghfr.fit(make_pairs(range(42)), preset="paper")


def assert_mates_rank_first(gallery, seeds, take=0):
    results = gallery.search_many(make_picture(seed, "sketch", take) for seed in seeds)
    assert [result.candidates[0].subject for result in results] == [*map(get_subject_id, seeds)]


def test_paper_preset_has_18_layers_and_ranks_mates_first(paper_model, tmp_path):
    shapes = [feature.compute_descriptors(make_crop(0)).shape for feature in PAPER_PATCHES.features]
    assert shapes == [(456, 64), (456, 128), (456, 124)]
    assert paper_model.patches.layer_weights.shape == (18,)
    assert np.ptp(paper_model.patches.layer_weights) > 0
    paper_model.save(tmp_path / "paper.ghfr")
    gallery = ghfr.Gallery(tmp_path / "gallery", tmp_path / "paper.ghfr")
    seeds = ENROLLED_SEEDS[: get_repetition_count(6, 12)]
    gallery.enroll(map(make_picture, seeds))
    assert_mates_rank_first(gallery, seeds)


def test_training_pairs_change_fusion_weights_but_not_references(paper_model):
    training_pairs = make_pairs(range(300, get_repetition_count(308, 320)))
    trained_model = ghfr.fit(make_pairs(range(42)), preset="paper", train=training_pairs)
    assert trained_model.subjects == paper_model.subjects
    assert not np.allclose(trained_model.patches.layer_weights, paper_model.patches.layer_weights)
    assert len(ghfr.fit(make_pairs(range(8)), train=make_pairs(range(5, 12)), preset="patches").fusion.cohort) == 12


def test_templates_are_independent_of_the_batch(model):
    encoder, crops = model.patches.encoders["photo"], [*map(make_crop, ENROLLED_SEEDS)]
    np.testing.assert_equal(encoder.encode(crops), [encoder.encode([crop])[0] for crop in crops])


@pytest.mark.usefixtures("no_memoization")
@pytest.mark.parametrize("thread_count", ["1", "5"])
def test_fingerprint_is_independent_of_the_thread_count(small_model, monkeypatch, thread_count):
    monkeypatch.setenv("GHFR_THREADS", thread_count)
    assert ghfr.fit(make_pairs(range(12)), preset="patches").fingerprint == small_model.fingerprint


@pytest.mark.parametrize("cpu_name", ["generic", "haswell"])
def test_scores_are_independent_of_the_instruction_set(small_model, tmp_path, cpu_name):
    """`generic` has only the architecture's baseline instructions, and `haswell` has AVX2 but no AVX-512."""
    if cpu_name == "haswell" and not llvmlite.binding.get_host_cpu_features().get("avx2"):
        pytest.skip("needs a processor with AVX2")
    crops = make_crop(99, "sketch"), make_crop(99)
    small_model.save(tmp_path / "model")
    np.save(tmp_path / "crops.npy", crops)
    script = "import ghfr, numpy as np; print(ghfr.verify(*np.load('crops.npy'), 'model', aligned=True).to_json())"
    environment = os.environ | {"NUMBA_CPU_NAME": cpu_name, "NUMBA_CPU_FEATURES": ""}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert ast.literal_eval(output) == ghfr.verify(*crops, small_model, aligned=True).to_json()


def test_excluded_reference_gets_no_weight(model):
    encoder, reference_count = model.patches.encoders["photo"], len(REFERENCE_SEEDS)
    (included,), (excluded,) = encoder.encode([make_crop(7)]), encoder.encode([make_crop(7)], [7])
    assert included.weights[included.keys % reference_count == 7].sum() > 0.9 * included.weights.sum()
    assert 7 not in excluded.keys % reference_count


def test_enrolled_reference_subjects_rank_first_and_do_not_become_hubs(gallery):
    """The even seeds are enrolled with their reference photo, and the odd ones with another photo."""
    reference_seeds = range(12)
    gallery.enroll(make_picture(seed, take=seed % 2) for seed in reference_seeds)
    seeds = [*reference_seeds, *ENROLLED_SEEDS]
    for take in 0, 2:
        assert_mates_rank_first(gallery, seeds, take)
    non_mated_results = list(gallery.search_many(make_picture(seed, "sketch") for seed in range(400, 440)))
    reference_subjects = {*map(get_subject_id, reference_seeds)}
    assert np.mean([result.candidates[0].subject in reference_subjects for result in non_mated_results]) < 0.65
    rankings = [dict(get_ranking(result)) for result in non_mated_results]
    scores = np.array([[ranking[get_subject_id(seed)] for seed in seeds] for ranking in rankings])
    assert scores[:, :12:2].std(axis=0).mean() < 1.15 * scores[:, 12:].std(axis=0).mean()


def test_reference_photo_has_only_the_minimum_weight_on_itself(model):
    keys, weights = model.encode([make_face(7)], "photo")[0].features["patches"]
    (expected,) = model.patches.encoders["photo"].encode([make_crop(7)], [7])
    is_self_weight = keys % len(REFERENCE_SEEDS) == 7
    assert weights[is_self_weight].tolist() == [1] * 2 * 456
    np.testing.assert_equal((keys[~is_self_weight], weights[~is_self_weight]), expected)


def test_loaded_model_equals_saved_model(model, tmp_path):
    model.save(tmp_path / "model")
    loaded_model = ghfr.Model.load(tmp_path / "model")
    assert (loaded_model.fingerprint, loaded_model.preset) == (model.fingerprint, model.preset)
    images = make_picture(99, "sketch"), make_picture(99)
    assert ghfr.verify(*images, loaded_model).to_json() == ghfr.verify(*images, model).to_json()


def test_load_rejects_corrupt_foreign_and_newer_files(model, tmp_path, monkeypatch):
    path, foreign_archive = tmp_path / "model", io.BytesIO()
    model.save(path)
    valid = path.read_bytes()
    np.savez(foreign_archive, a=[1])
    flipped = valid[:99_999] + bytes([valid[99_999] ^ 1]) + valid[100_000:]
    invalid_files = {"truncated": valid[:-999], "not a ghfr": foreign_archive.getvalue(), "damaged": flipped}
    for message, content in invalid_files.items():
        path.write_bytes(content)
        with pytest.raises(ghfr.GhfrError, match=message):
            ghfr.Model.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(serialization, "FORMAT_VERSION", serialization.FORMAT_VERSION + 1)
        replace(model).save(path)
    with pytest.raises(ghfr.GhfrError, match="newer ghfr"):
        ghfr.Model.load(path)


def test_save_overwrites_only_model_files(model, tmp_path):
    (tmp_path / "pairs.csv").write_text("path")
    with pytest.raises(ghfr.GhfrError, match="not overwritten"):
        model.save(tmp_path / "pairs.csv")
    assert (tmp_path / "pairs.csv").read_text() == "path"


def test_fit_accepts_any_modality_label():
    thermal_pairs = [
        replace(sample, modality="Thermal") if sample.modality == "sketch" else sample
        for sample in make_pairs(range(6))
    ]
    assert ghfr.fit(thermal_pairs, preset="patches").modality == "thermal"
    with pytest.raises(ghfr.GhfrError, match="one of: sketch, thermal"):
        ghfr.fit(thermal_pairs + make_pairs(range(6)), preset="patches")
    sketch_model = ghfr.fit(thermal_pairs + make_pairs(range(9)), modality="sketch", preset="patches")
    assert sketch_model.subjects == tuple(map(get_subject_id, range(9)))


def test_fit_skips_unreadable_image_and_uses_the_subjects_next():
    missing = [ghfr.Picture(f"missing-{seed}.png", get_subject_id(seed), "photo", [(1, 1), (20, 1)]) for seed in (0, 6)]
    model = ghfr.fit([*missing, *make_pairs(range(6)), make_picture(6, "sketch")], preset="patches")
    assert model.subjects == tuple(map(get_subject_id, range(6)))
    assert [failure.image for failure in model.failures] == ["missing-0.png", "missing-6.png"]


def test_fit_rejects_too_few_pairs():
    with pytest.raises(ghfr.GhfrError, match="5 to 10,000 usable pairs, not 4"):
        ghfr.fit(make_pairs(range(4)), preset="patches")


def test_representation_set_is_a_seeded_sample():
    preset, pairs = replace(ghfr.PRESETS["patches"], references=6), make_pairs(range(20))
    model = ghfr.fit(pairs, preset=preset, seed=0)
    assert len(model.subjects) == 6
    assert ghfr.fit(pairs[::-1], preset=preset, seed=0).fingerprint == model.fingerprint
    assert ghfr.fit(pairs, preset=preset, seed=1).subjects != model.subjects
