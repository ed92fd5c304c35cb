"""Validating a preset's settings before they reach a kernel, and storing a search's settings."""

import json
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
from PIL import Image

import ghfr
from ghfr.backbones.sface import SFace
from ghfr.channels.linalg import normalize_rows, project_vectors
from ghfr.channels.patches.markov_solver import Precision
from ghfr.model.presets import DEFAULT_PRESET, PATCHES_PRESET
from support.synthetic_data import get_ranking, get_subject_id, make_crop, make_face, make_pairs, make_picture

FEATURE = PATCHES_PRESET.patches.features[0]


def make_preset(**feature_changes):
    patches = replace(PATCHES_PRESET.patches, features=(replace(FEATURE, **feature_changes),))
    return replace(PATCHES_PRESET, patches=patches)


@pytest.mark.parametrize("dimensions", [1, 40, 50])
def test_projection_of_any_size_matches_numpy(dimensions, tmp_path):
    ghfr.fit(make_pairs(range(8)), preset=make_preset(dimensions=dimensions)).save(tmp_path / "model")
    model = ghfr.Model.load(tmp_path / "model")
    encoder = model.patches.encoders["photo"]
    (axes, offset), descriptors = encoder.projections[0], encoder.compute_quantized_descriptors(0, [make_crop(99)])[0]
    expected = 127 * normalize_rows(normalize_rows(FEATURE.compute_descriptors(make_crop(99))) @ axes + offset)
    np.testing.assert_allclose(descriptors[:, :dimensions], expected, atol=0.6)
    assert not descriptors[:, dimensions:].any()
    if dimensions > 1:
        probes, photos = ([make_face(seed, modality) for seed in range(100, 106)] for modality in ("sketch", "photo"))
        scores = model.compare(model.templates(probes, "probe"), model.templates(photos, "photo"))
        assert scores.argmax(axis=1).tolist() == list(range(6))


def test_descriptor_length_is_padded_to_a_multiple_of_four():
    @dataclass(frozen=True)
    class TruncatedDescriptor:
        def describe(self, image, tops, lefts):
            return FEATURE.descriptor.describe(image, tops, lefts)[..., :213]

    model = ghfr.fit(make_pairs(range(8)), preset=make_preset(descriptor=TruncatedDescriptor(), dimensions=None))
    assert model.patches.encoders["photo"].compute_quantized_descriptors(0, [make_crop(1)]).shape[-1] == 216


@pytest.mark.parametrize(
    "make_invalid_preset",
    [
        lambda: make_preset(dimensions=0),
        lambda: make_preset(dimensions=217),
        lambda: make_preset(dimensions=40.0),
        lambda: make_preset(neighbours=()),
        lambda: make_preset(neighbours=(20, 10)),
        lambda: make_preset(neighbours=(129,)),
        lambda: make_preset(steps=0),
        lambda: make_preset(steps=7),
        lambda: make_preset(radius=-1),
        lambda: make_preset(alpha=float("nan")),
        lambda: make_preset(precision=Precision(1e-3, 0)),
        lambda: make_preset(descriptor=ghfr.Edges(cell=4, bins=0)),
        lambda: replace(PATCHES_PRESET, patches=None),
        lambda: replace(PATCHES_PRESET, patches=replace(PATCHES_PRESET.patches, features=())),
        lambda: replace(PATCHES_PRESET, patches=replace(PATCHES_PRESET.patches, fusion="mean")),
        lambda: replace(PATCHES_PRESET, others=(PATCHES_PRESET.patches,)),
        lambda: replace(PATCHES_PRESET, hubs=ghfr.HubCorrection(0.5, 0)),
        lambda: replace(DEFAULT_PRESET, network=ghfr.Network(dimensions=2000)),
        lambda: replace(DEFAULT_PRESET, network=ghfr.Network(share=-1)),
        lambda: replace(DEFAULT_PRESET, network=ghfr.Network(backbone=SFace())),
    ],
)
def test_invalid_setting_raises_bad_setting(make_invalid_preset):
    with pytest.raises(ghfr.GhfrError) as error_info:
        ghfr.fit(make_pairs(range(6)), preset=make_invalid_preset())
    assert error_info.value.code == "bad_setting"


def test_default_preset_equals_its_pickled_copy():
    """A cluster's worker chooses the preset's unpaired or fine-tuned variant by this comparison."""
    assert pickle.loads(pickle.dumps(DEFAULT_PRESET)) == DEFAULT_PRESET


def test_project_rejects_mismatched_shapes():
    with pytest.raises(ValueError, match=r"\(2, 5\).*\(6, 16\)"):
        project_vectors(np.ones((2, 5), np.float32), np.ones((6, 16), np.float32))


@pytest.mark.parametrize("array_name", ["photo.0.axes", "probe.crops", "fusion", "cohort.weights"])
def test_load_rejects_array_with_wrong_shape(model, tmp_path, array_name):
    model.save(tmp_path / "model.npz")
    arrays = dict(np.load(tmp_path / "model.npz"))
    np.savez(tmp_path / "model.npz", **arrays | {array_name: arrays[array_name][..., :-1]})
    with pytest.raises(ghfr.GhfrError, match=f"damaged .*{array_name}"):
        ghfr.Model.load(tmp_path / "model.npz")


def test_stored_query_repeats_the_search_without_its_mask_file(gallery, tmp_path):
    gallery.enroll(replace(make_picture(150), metadata={"born": "1990"}))
    probes, mask = [make_picture(103, "sketch", take) for take in range(2)], np.zeros((300, 240), bool)
    mask[:90] = True
    mask_path = tmp_path / "mask.png"
    Image.fromarray(mask).save(mask_path)
    result = gallery.search(probes, top=5, where="born<1980", ignore={1: ["chin", mask_path]}, same_person=True)
    mask_path.unlink()
    query = ghfr.Query.from_json(json.loads(json.dumps(result.query.to_json())))
    assert (query, query.modality) == (result.query, "sketch")
    assert gallery.search(probes, query).to_json() == result.to_json()
    with pytest.raises(ghfr.GhfrError, match="not both"):
        gallery.search(probes, query, top=50)
    for invalid_query in 10, query.to_json():
        with pytest.raises(ghfr.GhfrError, match="give a Query"):
            gallery.search(probes, invalid_query)
    for name, value in {"top": 2.5, "where": "sex=f", "mask": "hair", "aligned": "false"}.items():
        with pytest.raises(ghfr.GhfrError, match=name):
            ghfr.Query(**{name: value})
    with pytest.raises(ghfr.GhfrError, match="not a stored query"):
        ghfr.Query.from_json({"top": 3})


def test_aligned_model_implies_aligned_enrollment_and_search(tmp_path):
    def make_aligned_samples(seeds, *modalities):
        return [
            ghfr.Picture(make_crop(seed, modality), get_subject_id(seed), modality)
            for seed in seeds
            for modality in modalities
        ]

    model = ghfr.fit(make_aligned_samples(range(10), "photo", "sketch"), preset="patches", aligned=True)
    ghfr.enroll(tmp_path, make_aligned_samples(range(100, 104), "photo"), model=model)
    result = ghfr.Gallery(tmp_path).search(make_crop(102, "sketch"))
    expected_score = ghfr.verify(make_crop(102, "sketch"), make_crop(102), model).score
    assert get_ranking(result)[0] == (get_subject_id(102), expected_score)
    assert (result.query.aligned, [notice.code for notice in result.notices]) == (True, ["few_people", "too_few"])


def test_probe_framing_follows_the_photos_if_the_model_differs(gallery, aligned_model, monkeypatch):
    """Format 1 galleries can be in this state, which the current checks prevent."""
    expected_ranking = get_ranking(gallery.search(make_picture(103, "sketch")))
    monkeypatch.setattr("ghfr.gallery.maintenance.model_management._require_compatible_model", lambda *_: None)
    gallery.rebuild(aligned_model)
    result = gallery.search(make_picture(103, "sketch"))
    assert (get_ranking(result), result.notices[0].code) == (expected_ranking, "misframed")


def test_unpaired_rebuild_keeps_a_custom_preset(tmp_path):
    ghfr.enroll(tmp_path, map(make_picture, range(30)), preset=make_preset(dimensions=32))
    ghfr.Gallery(tmp_path).rebuild(no_pairs=True)
    assert ghfr.Gallery(tmp_path).model.preset.patches == make_preset(dimensions=32).patches


def test_search_many_returns_a_coded_failure_for_each_unusable_probe(gallery):
    probe, striped_mask = make_picture(103, "sketch"), np.zeros((300, 240), bool)
    striped_mask[::8] = True  # it covers under half of the pixels, but too much of every patch
    probes = [replace(probe, source=b"text"), replace(probe, landmarks=[(1, 1), (2, 1)]), probe]
    codes = [failure.code for failure in gallery.search_many(probes, ignore=striped_mask)]
    assert codes == ["unreadable", "bad_landmarks", "all_ignored"]
