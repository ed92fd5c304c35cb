"""Fine-tuning the backbone for probes, on synthetic subjects in simulated near-infrared and thermal images."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
lazy import torch

import ghfr
from ghfr.backbones.sface import SFACE, SFace
from ghfr.channels.fitting_data import SubjectSamples
from ghfr.channels.network.fine_tuning_dataset import build_dataset
from ghfr.channels.network.test_time_augmentation import align_grayscale
from ghfr.demo.runner import write_faces
from ghfr.preprocessing.pipeline import read_face
from support.cli_runner import run_cli
from support.environment import get_repetition_count
from support.infrared_simulation import make_infrared_pairs, simulate_infrared_picture
from support.synthetic_data import ENROLLED_SEEDS, get_ranking, get_subject_id, make_face, make_pairs, make_picture
lazy from ghfr.channels.network import fine_tuning_loop

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("network", "strict_erasure_threshold")]
FITTING_SEEDS = range(40)
STEP_COUNT = get_repetition_count(10, 40)
SMALL_PRESET = replace(ghfr.PRESETS["default"], references=20)


@pytest.fixture(autouse=True)
def shorten_training_setup(monkeypatch):
    """Scale the learning rate's warmup and the calibration sample with STEP_COUNT."""
    for name, short_value in ("_WARMUP_STEPS", 2), ("_CALIBRATION_PROBE_COUNT", 12):
        monkeypatch.setattr(fine_tuning_loop, name, get_repetition_count(short_value, getattr(fine_tuning_loop, name)))


@pytest.fixture
def forward_passes(monkeypatch):
    """A list that gets one entry for each image that goes through SFace."""
    calls, extract_feature_map = [], SFace.extract_feature_map

    def record_call(backbone, image):
        calls.append(image.shape)
        return extract_feature_map(backbone, image)

    monkeypatch.setattr(SFace, "extract_feature_map", record_call)
    return calls


@cache
def fit_cached_model(modality, *, tune=True):
    options = {"tune": True, "tune_steps": STEP_COUNT} if tune else {}
    return ghfr.fit(make_infrared_pairs(FITTING_SEEDS, modality), preset=SMALL_PRESET, **options)


def create_gallery(directory, model):
    gallery = ghfr.Gallery(directory, model)
    gallery.enroll(map(make_picture, ENROLLED_SEEDS))
    return gallery


def search_thermal_probe(gallery):
    return get_ranking(gallery.search(simulate_infrared_picture(103, "thermal")))


@pytest.mark.parametrize("modality", ["thermal", "nir"][: get_repetition_count(1, 2)])
def test_fine_tuning_improves_unseen_subjects(modality):
    seeds = range(300, get_repetition_count(320, 330))
    photos, probes = (
        [*map(make_face, seeds)],
        [read_face(simulate_infrared_picture(seed, modality), aligned=False) for seed in seeds],
    )

    def compute_mated_z_score(model):
        collection = model.fusion.build_index(model.templates(photos, "photo"))
        scores = model.network.score(collection, model.network.encode(probes, "probe"), None)
        return (scores.diagonal().mean() - scores.mean()) / scores.std()

    model = fit_cached_model(modality)
    assert model.tuned.after.lead > model.tuned.before.lead
    assert compute_mated_z_score(model) > 1.05 * compute_mated_z_score(fit_cached_model(modality, tune=False))
    assert (len(model.subjects), len(model.tuned_on), model.tuned.held_out) == (20, 30, 10)


def test_integer_kernels_match_pytorch_before_and_after_a_weight_update(default_model):
    channel = default_model.network
    network = fine_tuning_loop.TrainableBackbone(SFACE, channel, torch.device("cpu"))
    image = align_grayscale(SFACE, make_face(1, "sketch"), channel.canonical_landmarks)
    pretrained, generator = network.pretrained_parameters, torch.Generator().manual_seed(0)
    before = network.forward([image], pretrained).numpy()
    np.testing.assert_allclose(before, channel.embed_feature_maps(SFACE.extract_feature_map(image)[None]), atol=1e-3)
    deltas = [0.05 * parameter * torch.randn(parameter.shape, generator=generator) for parameter in pretrained]
    after = network.forward([image], [*map(torch.add, pretrained, deltas, strict=True)]).numpy()
    assert abs(after - before).max() > 0.02
    backbone = SFACE.with_weight_delta(fine_tuning_loop.flatten_deltas(deltas))
    assert backbone.weight_delta.shape == (SFACE.parameter_count,)
    np.testing.assert_allclose(after, channel.embed_feature_maps(backbone.extract_feature_map(image)[None]), atol=1e-3)


def test_trained_weights_depend_only_on_the_seed(default_model, monkeypatch):
    subjects = [
        SubjectSamples(
            get_subject_id(seed),
            photos=[make_face(seed), make_face(seed, "photo", 1)],
            probes=[make_face(seed, "sketch")] * (1 + seed % 2),
        )
        for seed in range(4)
    ]
    dataset, thread_count = build_dataset(default_model.network, subjects), torch.get_num_threads()
    assert (dataset.subject_indices.tolist(), dataset.target_embeddings.shape) == ([0, 1, 1, 2, 3, 3], (4, 128))

    def train_weight_delta(seed):
        return fine_tuning_loop.train_backbone(SFACE, dataset, default_model.network, 2, seed).weight_delta

    weight_delta = train_weight_delta(seed=0)
    assert not np.array_equal(train_weight_delta(seed=1), weight_delta)
    monkeypatch.setenv("GHFR_THREADS", "1")
    assert np.array_equal(train_weight_delta(seed=0), weight_delta)
    assert torch.get_num_threads() == thread_count


def test_mislabeled_pairs_keep_the_pretrained_backbone():
    """Only the validation subjects are paired with their own sketch."""
    validation_seeds = np.random.default_rng([0, 1]).permutation(30)[:10]
    pairs = [*map(make_picture, range(30))]
    for seed in range(30):
        sketch = make_picture(seed if seed in validation_seeds else seed + 50, "sketch")
        pairs.append(replace(sketch, subject=get_subject_id(seed)))
    preset = replace(SMALL_PRESET, references=get_repetition_count(10, 30))
    with ghfr.noticing() as notices:
        model = ghfr.fit(pairs, preset=preset, tune=True, tune_steps=get_repetition_count(4, 25))
    assert [notice.code for notice in notices] == ["not_tuned"]
    assert model.tuned.after.lead < model.tuned.before.lead
    assert (model.tuned_on, model.network.fine_tuned_backbone, model.info()["tuning"]["kept"]) == ((), None, False)
    images = make_picture(103, "sketch"), make_picture(103)
    assert ghfr.verify(*images, model).score == ghfr.verify(*images, ghfr.fit(pairs, preset=preset)).score


def test_saved_model_gives_the_same_ranking_without_pytorch(tmp_path):
    gallery, probe = (
        create_gallery(tmp_path / "gallery", fit_cached_model("thermal")),
        simulate_infrared_picture(103, "thermal"),
    )
    np.savez(tmp_path / "probe", pixels=probe.source, landmarks=probe.landmarks)
    script = f"""
import json, sys
sys.modules["torch"] = None
import numpy, ghfr
probe = numpy.load({str(tmp_path / "probe.npz")!r})
result = ghfr.Gallery({str(gallery.path)!r}).search(ghfr.Picture(probe["pixels"], landmarks=probe["landmarks"]))
print(json.dumps([(candidate.subject, candidate.score) for candidate in result.candidates]))
try:
    ghfr.fit("pairs.csv", tune=True)
except ghfr.GhfrError as error:
    print(error.code, error)
"""
    ranking_line, error_line = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert list(map(tuple, json.loads(ranking_line))) == search_thermal_probe(gallery)
    assert error_line.startswith("no_torch")
    assert "ghfr[tune]" in error_line


def test_rebuild_with_fine_tuned_model_runs_no_forward_pass(tmp_path, forward_passes):
    model, gallery = (
        fit_cached_model("thermal"),
        create_gallery(tmp_path / "a", fit_cached_model("thermal", tune=False)),
    )
    gallery.remove(get_subject_id(100))
    forward_passes.clear()
    gallery.rebuild(model)
    assert not forward_passes
    assert gallery.check() == []
    full_ranking = search_thermal_probe(create_gallery(tmp_path / "b", model))
    assert search_thermal_probe(gallery) == [row for row in full_ranking if row[0] != get_subject_id(100)]


def test_model_fitted_on_a_base_reuses_the_gallery_index(tmp_path, default_model, forward_passes):
    gallery, pairs = create_gallery(tmp_path / "a", default_model), make_infrared_pairs(range(60, 70), "thermal")
    model = ghfr.fit(pairs, base=gallery.path)
    assert get_subject_id(3) in model.base_people
    assert model.people == {*map(get_subject_id, range(50)), *model.subjects}
    forward_passes.clear()
    gallery.add_model(model)
    assert not forward_passes
    gallery.remove_model("sketch")
    assert search_thermal_probe(gallery) == search_thermal_probe(create_gallery(tmp_path / "b", model))
    forward_passes.clear()
    gallery.rebuild(ghfr.fit(pairs))
    assert len(forward_passes) >= 2 * len(ENROLLED_SEEDS) + 60


def test_rebuild_does_not_reuse_a_corrupt_index(tmp_path):
    gallery = create_gallery(tmp_path / "a", fit_cached_model("thermal", tune=False))
    (segment_path,) = gallery.path.glob("data/*.npy")
    segment_path.write_bytes(segment_path.read_bytes()[:-5000] + bytes(5000))
    gallery.rebuild(fit_cached_model("thermal"))
    expected_ranking = search_thermal_probe(create_gallery(tmp_path / "b", fit_cached_model("thermal")))
    assert search_thermal_probe(gallery) == expected_ranking


def test_fine_tuning_subjects_are_tracked_by_erasure_and_evaluation(tmp_path):
    model = fit_cached_model("thermal")
    tuning_only_subjects = {*model.tuned_on} - {*model.subjects}
    named_seed, aliased_seed = [seed for seed in FITTING_SEEDS if get_subject_id(seed) in tuning_only_subjects][:2]
    gallery = create_gallery(tmp_path, model)
    gallery.enroll([make_picture(named_seed, "photo", 2), replace(make_picture(aliased_seed), subject="alias")])
    with ghfr.noticing() as notices:
        gallery.remove(get_subject_id(named_seed), "alias", get_subject_id(100))
    assert "still_in_model" in [notice.code for notice in notices]
    erased_model = ghfr.Gallery(tmp_path).model
    assert get_subject_id(named_seed) not in erased_model.people
    assert not erased_model.was_fitted_on(make_face(aliased_seed))
    assert len(erased_model.tuned_on) == len(model.tuned_on)
    with pytest.raises(ghfr.GhfrError, match="both in the model and tested"):
        ghfr.evaluate(make_infrared_pairs([named_seed, 100, 101], "thermal"), model=model)
    with pytest.raises(ghfr.GhfrError, match="is tuned"):
        gallery.rebuild(preset="default")
    assert gallery.model.fingerprint == erased_model.fingerprint


def test_evaluate_fine_tunes_only_on_the_training_split(monkeypatch):
    """The training loop has its own tests, so an already trained backbone replaces it."""
    backbone, training_subjects = fit_cached_model("thermal").network.fine_tuned_backbone, []

    def record_subjects(channel, subjects):
        training_subjects.extend(samples.subject for samples in subjects)
        return build_dataset(channel, subjects)

    monkeypatch.setattr("ghfr.model.fine_tuning.train_backbone", lambda *_: backbone)
    monkeypatch.setattr("ghfr.model.fine_tuning.build_dataset", record_subjects)
    pairs = make_infrared_pairs(range(get_repetition_count(34, 45)), "thermal")
    evaluation = ghfr.evaluate(pairs, fit_pairs=30, splits=1, methods="ghfr,default", tune=True, tune_steps=STEP_COUNT)
    (fine_tuned_scores,), (pretrained_scores,) = evaluation.scores.values()
    assert len(training_subjects) == 20
    assert set(training_subjects).isdisjoint(fine_tuned_scores.people)
    assert not np.allclose(fine_tuned_scores.values, pretrained_scores.values, atol=0.1)


def test_fit_command_fine_tunes_on_several_manifests(tmp_path, monkeypatch):
    monkeypatch.setattr("ghfr.model.fine_tuning.MIN_SUBJECTS", 20)
    manifests = [
        write_faces(
            tmp_path / f"{start}.csv",
            [(seed, modality) for seed in range(start, start + 11) for modality in ("photo", "sketch")],
        )
        for start in (0, 10)
    ]
    process = run_cli("fit", *manifests, "-o", tmp_path / "model", "--tune", "--tune-steps", 1, "--seed", 4)
    assert process.returncode == 0
    for text in "1 subject is in several manifests", "of 11 people, with 10 more", "before: rank 1", "after:  rank 1":
        assert text in process.stderr
    info = json.loads(run_cli("info", tmp_path / "model", "--json").stdout)
    assert (info["reference_people"], info["tuning"]["steps"], info["tuning"]["seed"]) == (21, 1, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tune": True}, "at least 30 people, not 8"),
        ({"tune": True, "preset": "patches"}, "no network to tune"),
        ({"tune": True, "tune_steps": 0}, "`tune_steps` is 0"),
        ({"tune_steps": 5}, "`tune` is not set"),
        ({"seed": -1}, "`seed` is -1"),
    ],
)
def test_fit_rejects_invalid_fine_tuning_options(options, message):
    with pytest.raises(ghfr.GhfrError, match=message):
        ghfr.fit(make_pairs(range(8)), **options)
