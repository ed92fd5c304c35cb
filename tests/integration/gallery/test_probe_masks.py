"""Masking parts of a probe, and fusing the scores of several probes."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import ghfr
from ghfr.preprocessing.patch_grid import PATCH_COUNT
from support.reference_implementations import compute_crsm
from support.synthetic_data import ENROLLED_SEEDS, get_ranking, get_subject_id, make_crop, make_face, make_picture

PROBE = make_picture(103, "sketch")
MASK = np.zeros(PROBE.source.shape[:2], bool)
MASK[:100] = True


def fill_with_noise(pixels, mask):
    noisy_pixels = pixels.copy()
    noisy_pixels[mask] = np.random.default_rng(0).integers(0, 256, noisy_pixels[mask].shape)
    return noisy_pixels


@pytest.mark.parametrize("region", ghfr.REGIONS)
def test_pixels_in_an_ignored_region_do_not_affect_scores(gallery, region):
    crop = make_crop(103, "sketch")
    original = gallery.search(crop, ignore=region.upper(), aligned=True)
    noisy = gallery.search(fill_with_noise(crop, ghfr.REGIONS[region]), ignore=region.upper(), aligned=True)
    assert get_ranking(original) == get_ranking(noisy) != get_ranking(gallery.search(crop, aligned=True))


def test_pixels_under_a_mask_image_do_not_affect_scores(gallery, tmp_path):
    Image.fromarray(MASK).save(tmp_path / "mask.png")
    original = gallery.search(PROBE, ignore=[tmp_path / "mask.png", "chin"])
    noisy = gallery.search(replace(PROBE, source=fill_with_noise(PROBE.source, MASK)), ignore=[MASK, "chin"])
    assert get_ranking(original) == get_ranking(noisy) != get_ranking(gallery.search(PROBE, ignore="chin"))
    assert original.candidates[0].subject == get_subject_id(103)
    score_map = gallery.explain(original)[0].map
    assert np.isnan(score_map[0]).all()
    assert not np.isnan(score_map[14]).any()


@pytest.mark.usefixtures("detector")
def test_masked_pixels_do_not_affect_detected_landmarks(gallery):
    original = gallery.search(PROBE.source, ignore=MASK)
    noisy = gallery.search(fill_with_noise(PROBE.source, MASK), ignore=MASK)
    assert get_ranking(original) == get_ranking(noisy)


def test_score_and_cohort_offset_use_only_unmasked_patches(gallery, model):
    def to_dense_weights(template):
        keys, quantized_weights = template.features["patches"]
        weights = np.zeros(2 * PATCH_COUNT * len(model.subjects))
        weights[keys] = quantized_weights / 255
        return weights.reshape(2, PATCH_COUNT, -1)

    result = gallery.search(PROBE, ignore="hair,outline")
    (probe,), scores = result.encodings, dict(get_ranking(result))
    for seed in ENROLLED_SEEDS[:3]:
        photo = to_dense_weights(model.encode([make_face(seed)], "photo")[0])
        raw_score, *cohort_scores = (
            compute_crsm(to_dense_weights(template), photo)[:, probe.patch_mask].mean()
            for template in (probe, *model.fusion.cohort)
        )
        expected_score = raw_score - 0.75 * np.mean(sorted(cohort_scores)[-5:])
        assert scores[get_subject_id(seed)] == pytest.approx(expected_score, abs=2e-6)
    assert ghfr.verify(PROBE, make_picture(100), model, ignore="hair,outline").score == scores[get_subject_id(100)]


@pytest.mark.parametrize(
    ("ignore", "message"),
    [
        ("hairs", "these regions: hair"),
        (MASK[:, :100], "draw the mask on the probe"),
        (np.ones_like(MASK) * np.uint8(255), "too little"),
        (",".join(ghfr.REGIONS), "too little"),
        (make_picture(1).source, "A mask is white"),
    ],
)
def test_search_rejects_invalid_mask(gallery, ignore, message):
    with pytest.raises(ghfr.GhfrError, match=message):
        gallery.search(PROBE, ignore=ignore)


def test_probe_scores_are_averaged_only_with_same_person(gallery):
    probes = [make_picture(103, "sketch", take) for take in range(3)]
    separate_scores = [dict(get_ranking(result)) for result in gallery.search_many(probes)]
    fused_result = gallery.search(probes, same_person=True)
    assert len(fused_result.to_json()["probes"]) == 3
    for subject, score in get_ranking(fused_result):
        assert score == pytest.approx(np.mean([scores[subject] for scores in separate_scores]), abs=2e-6)
    with pytest.raises(ghfr.GhfrError, match="3 images"):
        gallery.search(probes)
