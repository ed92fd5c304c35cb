"""A backbone that is added with public names only. Its shapes all differ from SFace's, which is not installed here."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import ghfr
from support.synthetic_data import ENROLLED_SEEDS, get_ranking, get_subject_id, make_pairs, make_picture

PROBE = make_picture(103, "sketch")


class GradientBackbone:
    """Describes each cell of a 4×4 grid by its gradient magnitudes, under a random linear head."""

    name = "gradients"
    input_size, grid_size, feature_depth, embedding_size = 64, 4, 64, 48
    input_landmarks = np.array([(22, 27), (42, 27), (32, 38), (24, 49), (40, 49)], float)
    thresholds = ghfr.VerificationThresholds(
        non_match=-0.5,
        match=0.95,
        erasure_match=0.95,
        replacement_match=0.97,
        near_copy=0.97,
        min_duplicate=0.95,
        duplicate_at_1000=0.95,
        duplicate_slope=0,
    )
    head = np.random.default_rng(0).standard_normal((16, 64, 48), np.float32)

    def ensure_available(self): ...

    def prepare(self): ...

    def extract_feature_map(self, image):
        magnitudes = cv2.GaussianBlur(np.hypot(*np.gradient(image.astype(np.float32))), (0, 0), 1)[::2, ::2]
        return (magnitudes / magnitudes.mean()).reshape(4, 8, 4, 8).swapaxes(1, 2).reshape(16, 64)

    def compute_cell_embeddings(self, feature_maps):
        return np.einsum("ncd,cde->nce", feature_maps, self.head)


def make_preset(backbone, patches=None):
    network = ghfr.Network(dimensions=16, backbone=backbone)
    return ghfr.Preset("custom", patches, network, hubs=ghfr.HubCorrection(0.5, 3))


@pytest.fixture(scope="module")
def network_only_model():
    return ghfr.fit(make_pairs(range(30)), preset=make_preset(GradientBackbone()))


@pytest.fixture
def gallery(tmp_path, network_only_model):
    gallery = ghfr.Gallery(tmp_path / "gallery", network_only_model)
    gallery.enroll(map(make_picture, ENROLLED_SEEDS))
    return gallery


@pytest.mark.parametrize("ignore", [(), "mouth"])
def test_network_only_model_ranks_mates_first_and_explains_scores(gallery, ignore):
    results = list(gallery.search_many((make_picture(seed, "sketch") for seed in ENROLLED_SEEDS), ignore=ignore))
    subjects = zip(map(get_subject_id, ENROLLED_SEEDS), results, strict=True)
    assert sum(result.candidates[0].subject == subject for subject, result in subjects) >= 9
    for candidate, comparison in zip(results[0].candidates, gallery.explain(results[0]), strict=True):
        assert [*candidate.channels] == ["network", "correction"]
        assert np.nanmean(comparison.map) == pytest.approx(candidate.score, abs=2e-3)


def test_model_file_records_the_backbone(gallery, tmp_path):
    gallery.model.save(tmp_path / "model")
    with pytest.raises(ghfr.GhfrError, match="needs the Python backbone 'gradients'") as error_info:
        ghfr.Model.load(tmp_path / "model")
    assert error_info.value.code == "no_network"
    loaded_model = ghfr.Model.load(tmp_path / "model", using=[GradientBackbone()])
    assert loaded_model.info()["backbone"] == "gradients"
    assert get_ranking(ghfr.Gallery(gallery.path, loaded_model).search(PROBE)) == get_ranking(gallery.search(PROBE))


def test_erasure_finds_a_reference_subject_under_an_alias(gallery):
    gallery.enroll(replace(make_picture(7), subject="alias"))
    gallery.remove("alias")
    assert set(map(get_subject_id, range(30))) - set(gallery.model.subjects) == {get_subject_id(7)}
    assert gallery.check() == []


def test_label_checks_use_the_backbones_thresholds(gallery, tmp_path):
    assert gallery.duplicates() == []
    lenient_backbone = GradientBackbone()
    lenient_backbone.thresholds = lenient_backbone.thresholds._replace(min_duplicate=0, duplicate_at_1000=0)
    gallery.model.save(tmp_path / "model")
    assert ghfr.Gallery(gallery.path, ghfr.Model.load(tmp_path / "model", using=[lenient_backbone])).duplicates()


def test_exported_templates_have_the_backbones_shapes(network_only_model):
    templates = ghfr.templates([PROBE], network_only_model, side="probe")
    assert (templates.vectors.shape, templates.weights.shape, templates.layers) == ((1, 48 + 16 * 16), (1, 0), [])


def test_backbone_is_fused_with_the_patch_channel():
    preset = make_preset(GradientBackbone(), ghfr.PRESETS["default"].patches)
    comparison = ghfr.verify(PROBE, make_picture(103), ghfr.fit(make_pairs(range(8)), preset=preset))
    assert min(comparison.channels["patches"], comparison.channels["network"]) > 0


def test_fit_rejects_fine_tuning_and_a_base_with_another_backbone(network_only_model):
    with pytest.raises(ghfr.GhfrError, match="'gradients' cannot be fine-tuned"):
        ghfr.fit(make_pairs(range(6)), preset=network_only_model.preset, tune=True)
    with pytest.raises(ghfr.GhfrError, match=r"gradients.*sface"):
        ghfr.fit(make_pairs(range(6)), base=network_only_model)


def test_load_rejects_a_backbone_with_the_same_name_and_other_weights(network_only_model, tmp_path):
    network_only_model.save(tmp_path / "model")
    retrained_backbone = GradientBackbone()
    retrained_backbone.head = retrained_backbone.head + np.random.default_rng(1).normal(0, 0.2, (16, 64, 48)).astype(
        "f4"
    )
    with pytest.raises(ghfr.GhfrError, match="'gradients' returns other values"):
        ghfr.Model.load(tmp_path / "model", using=[retrained_backbone])


@pytest.mark.parametrize(
    ("member_name", "value", "message"),
    [
        ("name", None, "with a `name`"),
        ("thresholds", None, "members of Backbone: thresholds"),
        ("embedding_size", 128, r"compute_cell_embeddings.*\(1, 16, 48\).*\(1, 16, 128\)"),
        ("grid_size", 5, r"extract_feature_map.*\(16, 64\).*\(25, 64\)"),
    ],
)
def test_fit_rejects_an_inconsistent_backbone(member_name, value, message):
    backbone = GradientBackbone()
    setattr(backbone, member_name, value)
    with pytest.raises(ghfr.GhfrError, match=message):
        ghfr.fit(make_pairs(range(6)), preset=make_preset(backbone))
