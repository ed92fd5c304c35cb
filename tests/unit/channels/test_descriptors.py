"""The paper's three descriptors: their common contract, and their agreement with independent implementations."""

import dataclasses
import json

import cv2
import numpy as np
import pytest

from ghfr import GhfrError
from ghfr.channels.patches.descriptors.hog import Hog
from ghfr.channels.patches.descriptors.sift import Sift
from ghfr.channels.patches.descriptors.surf import Surf
from ghfr.preprocessing.alignment import CROP_HEIGHT, CROP_WIDTH
from ghfr.preprocessing.patch_grid import PATCH_LEFTS, PATCH_SIZE, PATCH_TOPS
from support.vlfeat_bindings import compute_dense_sift, compute_hog, requires_vlfeat

ALL_TOPS = np.arange(CROP_HEIGHT - PATCH_SIZE + 1, dtype=np.int32)
ALL_LEFTS = np.arange(CROP_WIDTH - PATCH_SIZE + 1, dtype=np.int32)
DESCRIPTOR_LENGTHS = {Hog(): 124, Sift(): 128, Sift(cell=6): 128, Surf(): 64}


def make_test_images():
    noise = np.random.default_rng(0).integers(0, 256, (CROP_HEIGHT, CROP_WIDTH), dtype=np.uint8)
    return {
        "noise": noise,
        "smooth": cv2.normalize(cv2.GaussianBlur(noise, (0, 0), 3), None, 0, 255, cv2.NORM_MINMAX),
        # Gradients of one gray level, for which the normalizations' epsilons matter.
        "faint": 120 + noise // 128,
        # Constant areas, and edges whose orientations are exactly on or between bins.
        "blocks": noise.repeat(17, axis=0).repeat(13, axis=1)[:CROP_HEIGHT, :CROP_WIDTH],
    }


IMAGES = make_test_images()
parametrize_image = pytest.mark.parametrize("image", IMAGES.values(), ids=IMAGES)
parametrize_descriptor = pytest.mark.parametrize("descriptor", DESCRIPTOR_LENGTHS, ids=repr)


def compute_reference_surf(image, top, left, scale):
    """Compute the SURF descriptor of one patch directly, one wavelet at a time."""
    radius = max(round(scale), 1)
    sums = np.zeros((4, 4, 4))
    for row, column in np.ndindex(20, 20):
        y, x = (row - 9.5) * scale, (column - 9.5) * scale
        pixel_rows = np.clip(top + 5 + round(y) + np.arange(-radius, radius), 0, CROP_HEIGHT - 1)
        pixel_columns = np.clip(left + 5 + round(x) + np.arange(-radius, radius), 0, CROP_WIDTH - 1)
        window = image[np.ix_(pixel_rows, pixel_columns)] / 255
        dx = window[:, radius:].sum() - window[:, :radius].sum()
        dy = window[radius:].sum() - window[:radius].sum()
        weight = np.exp(-(x * x + y * y) / (2 * (3.3 * scale) ** 2))
        sums[row // 5, column // 5] += weight * np.array([dx, dy, abs(dx), abs(dy)])
    return sums.ravel()


@parametrize_descriptor
def test_describe_returns_contiguous_float32(descriptor):
    result = descriptor.describe(IMAGES["noise"], PATCH_TOPS, PATCH_LEFTS)
    assert result.shape == (len(PATCH_TOPS), len(PATCH_LEFTS), DESCRIPTOR_LENGTHS[descriptor])
    assert result.dtype == np.float32
    assert result.flags.c_contiguous


@parametrize_descriptor
@pytest.mark.parametrize(
    ("tops", "lefts"), [(PATCH_TOPS, PATCH_LEFTS), ([0, 7, 115], [3, 4, 90]), ([58], [41]), ([], [])]
)
def test_describe_subset_of_positions_matches_dense_result(descriptor, tops, lefts):
    tops, lefts = np.array(tops, np.int32), np.array(lefts, np.int32)
    dense_result = descriptor.describe(IMAGES["smooth"], ALL_TOPS, ALL_LEFTS)
    np.testing.assert_array_equal(descriptor.describe(IMAGES["smooth"], tops, lefts), dense_result[np.ix_(tops, lefts)])


@parametrize_descriptor
@pytest.mark.parametrize("intensity", [0, 77, 255])
def test_describe_constant_image_returns_zeros(descriptor, intensity):
    image = np.full((CROP_HEIGHT, CROP_WIDTH), intensity, np.uint8)
    assert not descriptor.describe(image, PATCH_TOPS, PATCH_LEFTS).any()


@parametrize_descriptor
def test_describe_fortran_order_matches_c_order(descriptor):
    expected = descriptor.describe(IMAGES["noise"], PATCH_TOPS, PATCH_LEFTS)
    actual = descriptor.describe(np.asfortranarray(IMAGES["noise"]), PATCH_TOPS, PATCH_LEFTS)
    np.testing.assert_array_equal(actual, expected)


@parametrize_descriptor
def test_descriptor_settings_round_trip_through_json(descriptor):
    assert type(descriptor)(**json.loads(json.dumps(dataclasses.asdict(descriptor)))) == descriptor


@pytest.mark.parametrize(
    ("descriptor_class", "size"), [(Sift, 0), (Sift, 2.5), (Surf, 0), (Surf, np.nan), (Surf, np.inf)]
)
def test_descriptor_invalid_size_raises(descriptor_class, size):
    with pytest.raises(GhfrError, match=f"is {size}, but must be"):
        descriptor_class(size)


@requires_vlfeat
@parametrize_image
def test_hog_matches_vlfeat_on_cropped_patches(image):
    expected = [
        [compute_hog(image[top : top + PATCH_SIZE, left : left + PATCH_SIZE]) for left in PATCH_LEFTS]
        for top in PATCH_TOPS
    ]
    np.testing.assert_allclose(Hog().describe(image, PATCH_TOPS, PATCH_LEFTS), expected, rtol=0, atol=1e-5)


@requires_vlfeat
@parametrize_image
def test_sift_matches_vlfeat_at_every_position(image):
    expected = compute_dense_sift(image, 3)
    np.testing.assert_allclose(Sift().describe(image, ALL_TOPS, ALL_LEFTS), expected, rtol=0, atol=2e-5)


@requires_vlfeat
@pytest.mark.parametrize(("cell_size", "first_center"), [(1, 3), (2, 1), (4, -2), (5, -3), (8, -8)])
def test_sift_other_cell_sizes_match_vlfeat(cell_size, first_center):
    # VLFeat omits frames that extend beyond the image. With a constant border, padding equals replicating gradients.
    image, margin = np.pad(IMAGES["noise"][2:-2, 2:-2], 2), 8
    frames = compute_dense_sift(np.pad(image, margin), cell_size)
    expected = frames[np.ix_(PATCH_TOPS + margin + first_center, PATCH_LEFTS + margin + first_center)]
    np.testing.assert_allclose(Sift(cell_size).describe(image, PATCH_TOPS, PATCH_LEFTS), expected, rtol=0, atol=2e-5)


def test_sift_replicates_gradients_beyond_image_border():
    ramp = np.tile(np.arange(CROP_WIDTH, dtype=np.uint8), (CROP_HEIGHT, 1))
    result = Sift(cell=8).describe(ramp, PATCH_TOPS, PATCH_LEFTS)
    np.testing.assert_allclose(result, np.broadcast_to(result[12, 9], result.shape), rtol=0, atol=1e-5)


@parametrize_image
@pytest.mark.parametrize("scale", [0.4, 1.0, 1.6, 2.7])
def test_surf_matches_reference_implementation(image, scale):
    tops, lefts = np.array([0, 58, 115], np.int32), np.array([0, 90], np.int32)
    expected = [[compute_reference_surf(image, top, left, scale) for left in lefts] for top in tops]
    np.testing.assert_allclose(Surf(scale).describe(image, tops, lefts), expected, rtol=1e-6, atol=1e-5)
