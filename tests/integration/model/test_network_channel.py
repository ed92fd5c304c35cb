"""The network channel with SFace, in the `default` preset, on synthetic faces."""

from dataclasses import replace
from urllib.request import urlopen

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from PIL import Image

import ghfr
from ghfr.backbones.sface import SFACE, WEIGHTS
from ghfr.model import fitting
from ghfr.model.cohort_normalization import NormalizedIndex
from ghfr.model.presets import DEFAULT_PRESET
from ghfr.preprocessing.inpainting import apply_crop_mask
from ghfr.preprocessing.masks import parse_mask
from ghfr.reports.data_urls import encode_score_map_url
from support.environment import get_repetition_count
from support.synthetic_data import (
    ENROLLED_SEEDS,
    get_ranking,
    get_subject_id,
    make_crop,
    make_face,
    make_pairs,
    make_picture,
)

pytestmark = pytest.mark.slow
PROBE = make_picture(103, "sketch")
MASK = np.zeros(PROBE.source.shape[:2], bool)
MASK[:190, :110] = True


@pytest.fixture
def gallery(tmp_path, default_model):
    gallery = ghfr.Gallery(tmp_path / "gallery", default_model)
    gallery.enroll(map(make_picture, ENROLLED_SEEDS))
    return gallery


@pytest.mark.usefixtures("network")
def test_cell_embeddings_sum_to_the_onnx_reference_output():
    image, onnx_model = make_face(1).warp(SFACE.input_landmarks, 112, 112), onnx.load(WEIGHTS.ensure_downloaded())
    for node in onnx_model.graph.node:  # with a momentum attribute, the evaluator runs batch norm in training mode
        if node.op_type == "BatchNormalization":
            node.attribute.remove(next(attribute for attribute in node.attribute if attribute.name == "momentum"))
    inputs = {"data": image.transpose(2, 0, 1)[None].astype(np.float32)}
    (expected,) = ReferenceEvaluator(onnx_model).run(None, inputs)
    cell_embeddings = SFACE.compute_cell_embeddings(SFACE.extract_feature_map(image)[None])
    np.testing.assert_allclose(cell_embeddings.sum(axis=1), expected, atol=3e-3)


def test_integer_score_equals_weighted_mean_of_two_cosines(default_model):
    channel = default_model.network
    photos = default_model.encode([*map(make_face, ENROLLED_SEEDS)], "photo")
    (probe,) = channel.encode([make_face(103, "sketch")], "probe")
    photo_rows = np.array([photo.features["network"] for photo in photos], float)

    def compute_cosines(rows, vector):
        return rows @ vector / np.linalg.norm(rows, axis=1) / np.linalg.norm(vector)

    expected = (1 - channel.local_feature_weight) * compute_cosines(photo_rows[:, :128], probe.embedding)
    expected += channel.local_feature_weight * compute_cosines(photo_rows[:, 128:], probe.local_features.ravel())
    scores = channel.score(default_model.fusion.build_index(photos), [probe], None)
    np.testing.assert_allclose(scores[0], expected, atol=5e-3)


@pytest.mark.usefixtures("strict_erasure_threshold")
def test_both_channels_rank_mates_first_and_scores_are_independent_of_the_gallery(gallery):
    results = list(gallery.search_many(make_picture(seed, "sketch") for seed in ENROLLED_SEEDS))
    assert [result.candidates[0].subject for result in results] == list(map(get_subject_id, ENROLLED_SEEDS))
    for name in "patches", "network":
        best_indices = [np.argmax([candidate.channels[name] for candidate in result.candidates]) for result in results]
        assert best_indices.count(0) >= 9
    scores_before = dict(get_ranking(results[3]))
    gallery.enroll(map(make_picture, range(300, 312)))  # this merges two segments
    gallery.remove(get_subject_id(100))
    scores_after = dict(get_ranking(ghfr.Gallery(gallery.path).search(PROBE)))
    assert all(scores_after[name] == score for name, score in scores_before.items() if name != get_subject_id(100))
    assert ghfr.verify(PROBE, make_picture(105), gallery.model).score == scores_before[get_subject_id(105)]


def test_non_mated_terms_have_zero_mean_and_the_fusion_weight_as_deviation(default_model):
    seeds, fusion = range(300, get_repetition_count(324, 340)), default_model.fusion
    index = NormalizedIndex(fusion.build_index(default_model.templates([*map(make_face, seeds)], "photo")))
    probes = default_model.templates([make_face(seed + 100, "sketch") for seed in seeds], "probe")
    terms = np.stack([fusion.score(index, [probe]).terms for probe in probes], axis=1)
    assert terms[:2].std(axis=(1, 2)) == pytest.approx([*default_model.shares.values()], rel=0.35)
    assert terms[:2].mean(axis=(1, 2)) == pytest.approx([0, 0], abs=0.1)


@pytest.mark.parametrize(
    "ignore", [(), "hair,outline", MASK, {1: "eyes,mouth"}], ids=["none", "regions", "image", "per-probe"]
)
def test_channels_map_and_regions_each_sum_to_the_score(gallery, ignore):
    probes = [PROBE, make_picture(103, "sketch", 1)] if isinstance(ignore, dict) else [PROBE]
    result = gallery.search(probes, ignore=ignore, same_person=True)
    assert result.candidates[0].channels["network"] > 0.5
    for candidate, comparison in zip(result.candidates, gallery.explain(result), strict=True):
        assert list(candidate.channels) == ["patches", "network", "correction"]
        region_total = sum(filter(None, comparison.regions.values()))
        totals = sum(candidate.channels.values()), np.nanmean(comparison.map), region_total
        assert totals == pytest.approx([candidate.score] * 3, abs=2e-3)


def test_network_map_drops_most_where_the_photo_is_occluded(default_model):
    def compute_network_map(photo):
        return ghfr.verify(PROBE, photo, default_model).similarities["network"]

    photo = make_picture(103)
    occluded_pixels, eye_y = photo.source.copy(), round(photo.landmarks[0, 1])
    occluded_pixels[eye_y - 18 : eye_y + 14] = 128
    row_losses = (compute_network_map(photo) - compute_network_map(replace(photo, source=occluded_pixels))).sum(axis=1)
    assert abs(row_losses.argmax() - 11) <= 2  # row 11 of the patches is centered on the eyes


@pytest.mark.parametrize(("ignore", "max_ratio"), [("hair,outline", 0.7), ("mouth,chin", 1)])
def test_occlusion_offsets_reduce_the_bias_of_masked_probes(default_model, ignore, max_ratio):
    """With 50 reference subjects, the reduction is small for a mask that is rare among the training masks."""
    unmasked_faces = [make_face(seed, "sketch") for seed in range(300, 324)]
    masked_faces = [apply_crop_mask(face, parse_mask(ignore).region_pixels) for face in unmasked_faces]

    def measure_bias(channel):
        unmasked_mean, masked_mean = (
            np.mean([*map(channel.to_vector, channel.encode(faces, "probe"))], axis=0)
            for faces in (unmasked_faces, masked_faces)
        )
        return np.linalg.norm(masked_mean - unmasked_mean)

    channel = default_model.network
    uncompensated_channel = replace(channel, occlusion_offsets=0 * channel.occlusion_offsets)
    assert measure_bias(channel) < max_ratio * measure_bias(uncompensated_channel)


def test_masked_pixels_affect_no_channel(gallery):
    noisy_pixels = PROBE.source.copy()
    noisy_pixels[MASK] = np.random.default_rng(0).integers(0, 256, noisy_pixels[MASK].shape)
    original, noisy = (gallery.search(probe, ignore=MASK) for probe in (PROBE, replace(PROBE, source=noisy_pixels)))
    assert original.candidates == noisy.candidates
    assert original.candidates[0].channels["network"] != gallery.search(PROBE).candidates[0].channels["network"]
    assert np.isnan(gallery.explain(original)[0].map[8, [2, 16]]).tolist() == [True, False]


@pytest.mark.parametrize("mask", [None, MASK], ids=["unmasked", "masked"])
def test_mirrored_probe_gives_the_same_ranking(gallery, mask):
    landmarks = (PROBE.landmarks * (-1, 1) + (PROBE.source.shape[1] - 1, 0))[[1, 0, 2, 4, 3]]
    mirrored_probe = replace(PROBE, source=PROBE.source[:, ::-1].copy(), landmarks=landmarks)
    result = gallery.search(PROBE, ignore=mask)
    mirrored_result = gallery.search(mirrored_probe, ignore=None if mask is None else mask[:, ::-1])
    original, mirrored = gallery.explain(result)[0], gallery.explain(mirrored_result)[0]
    assert (original.mirrored, mirrored.mirrored, mirrored.notices[-1].code) == (False, True, "mirrored")
    alphas = [
        np.array(Image.open(urlopen(encode_score_map_url(comparison))))[..., 3].ravel()
        for comparison in (original, mirrored)
    ]
    assert np.corrcoef(alphas)[0, 1] > 0.9
    # The crop's resampling is not exactly symmetric. Non-mated scores have a standard deviation of about 1.
    assert dict(get_ranking(mirrored_result)) == pytest.approx(dict(get_ranking(result)), abs=0.15)


@pytest.mark.usefixtures("network", "no_memoization")
def test_model_is_unchanged_by_thread_count_and_by_saving(tmp_path, monkeypatch):
    model = ghfr.fit(make_pairs(range(9)))
    monkeypatch.setenv("GHFR_THREADS", "1")
    assert ghfr.fit(make_pairs(range(9))).fingerprint == model.fingerprint
    model.save(tmp_path / "model")
    loaded_model = ghfr.Model.load(tmp_path / "model")
    assert (loaded_model.preset, loaded_model.shares) == (DEFAULT_PRESET, model.shares)
    expected = ghfr.verify(PROBE, make_picture(103), model, ignore="hair").to_json()
    assert ghfr.verify(PROBE, make_picture(103), loaded_model, ignore="hair").to_json() == expected


@pytest.mark.usefixtures("network")
@pytest.mark.parametrize(("modality", "probe_style"), [("sketch", "sketch"), ("nir", "photo")])
def test_unpaired_model_includes_the_network(tmp_path, monkeypatch, modality, probe_style):
    subject_count = get_repetition_count(16, fitting.MIN_UNPAIRED_SUBJECTS)
    monkeypatch.setattr(fitting, "MIN_UNPAIRED_SUBJECTS", subject_count)
    ghfr.enroll(tmp_path, map(make_picture, range(subject_count)), modality=modality)
    results = list(ghfr.Gallery(tmp_path).search_many(make_picture(seed, probe_style, 1).source for seed in range(8)))
    assert [result.candidates[0].subject for result in results] == list(map(get_subject_id, range(8)))
    assert all(result.candidates[0].channels["network"] > 0.5 for result in results)


@pytest.mark.usefixtures("network")
def test_canonical_landmarks_are_estimated_for_tightly_cropped_images():
    samples = [
        ghfr.Picture(make_crop(seed, modality)[25:, 10:90], get_subject_id(seed), modality)
        for seed in range(12)
        for modality in ("photo", "sketch")
    ]
    landmarks = ghfr.fit(samples, aligned=True).canonical_landmarks
    np.testing.assert_allclose(landmarks[:2], [(30, 42.5), (69, 42.5)], atol=3)
