"""Decoding, face detection and alignment."""

import hashlib
import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import ghfr
from ghfr.inputs.images import raster, reader
from ghfr.preprocessing.alignment import CROP_LANDMARKS, estimate_similarity_transform, transform_points
from ghfr.preprocessing.pipeline import read_face
from support.synthetic_data import make_crop, make_picture

PIXELS, LANDMARKS = make_picture(16).source, make_picture(16).landmarks
GRAY_PIXELS = np.asarray(Image.fromarray(PIXELS).convert("L"))


def preprocess_image(source, landmarks=None, aligned=False):
    return read_face(ghfr.Picture(source, landmarks=landmarks), aligned=aligned)


def compute_mean_absolute_error(actual, expected):
    return np.abs(actual.astype(int) - expected).mean()


def make_rotation_exif():
    """Return EXIF data whose Orientation tag rotates the image 90 degrees clockwise."""
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


def make_bystander_image():
    """Return another subject's photo at half size, padded to the height of `PIXELS`."""
    return np.pad(make_picture(18).source[::2, ::2], ((75, 75), (0, 0), (0, 0)), mode="edge")


def test_similarity_transform_is_recovered_from_two_or_five_points():
    transform = np.array([(1.2, -0.5, 30), (0.5, 1.2, -4)])
    targets = transform_points(CROP_LANDMARKS, transform)
    for point_count in 2, 5:
        np.testing.assert_allclose(estimate_similarity_transform(CROP_LANDMARKS[:point_count], targets), transform)


def test_crop_has_landmarks_at_canonical_positions():
    landmarks, image = CROP_LANDMARKS * 9 + (300, 200), np.zeros((1600, 1500), np.uint8)
    for x, y in landmarks.round().astype(int):
        image[y - 9 : y + 10, x - 9 : x + 10] = 255
    face = preprocess_image(image, landmarks)
    for x, y in CROP_LANDMARKS:
        rows, columns = np.ogrid[round(y) - 4 : round(y) + 5, round(x) - 4 : round(x) + 5]
        weights = face.crop[rows, columns] / face.crop[rows, columns].sum()
        centroid = (weights * columns).sum(), (weights * rows).sum()
        np.testing.assert_allclose(centroid, (x, y), atol=0.15)
    assert max(Image.open(io.BytesIO(face.portrait)).size) == 512


def test_rotated_image_gives_same_crop():
    rotated_landmarks = np.column_stack([LANDMARKS[:, 1], PIXELS.shape[1] - 1 - LANDMARKS[:, 0]])
    face = preprocess_image(np.rot90(PIXELS), rotated_landmarks)
    assert compute_mean_absolute_error(face.crop, make_crop(16)) < 0.5


def test_aligned_input_uses_entire_image():
    crop = make_crop(16)
    np.testing.assert_array_equal(preprocess_image(crop, aligned=True).crop, crop)
    assert compute_mean_absolute_error(preprocess_image(crop.repeat(2, 0).repeat(2, 1), aligned=True).crop, crop) == 0


@pytest.mark.parametrize(
    ("landmarks", "reason"),
    [
        (LANDMARKS[[1, 0]], "swapped"),
        (LANDMARKS[[1, 0, 2, 4, 3]], "swapped"),
        (LANDMARKS[[0, 1, 2, 4, 3]], "swapped"),
        (LANDMARKS * 4, "outside"),
        (LANDMARKS * np.nan, "outside"),
        (LANDMARKS / 300, "in pixels"),
        (LANDMARKS[:3], "two or five"),
        ([(1, 2), (3,)], "two or five"),
        ("eyes", "two or five"),
    ],
)
def test_invalid_landmarks_raise(landmarks, reason):
    with pytest.raises(ghfr.ImageError, match=reason):
        preprocess_image(PIXELS, landmarks)


def test_high_bit_depth_transparent_and_rotated_files_decode_as_displayed(tmp_path):
    normalized = np.rint((GRAY_PIXELS - GRAY_PIXELS.min()) / np.ptp(GRAY_PIXELS) * 255)
    cases = {
        "narrow_range.png": (Image.fromarray(GRAY_PIXELS.astype(np.uint16) + 30_000), {}, normalized),
        "float.tif": (Image.fromarray(GRAY_PIXELS / np.float32(255)), {}, normalized),
        "alpha.png": (Image.fromarray(np.dstack([0 * GRAY_PIXELS, 255 - GRAY_PIXELS])), {}, GRAY_PIXELS),
        "rotated.png": (Image.fromarray(np.rot90(GRAY_PIXELS)), {"exif": make_rotation_exif()}, GRAY_PIXELS),
    }
    for filename, (image, save_options, expected) in cases.items():
        image.save(tmp_path / filename, **save_options)
        pixels, sha256, *_ = reader.read_image(tmp_path / filename)
        np.testing.assert_allclose(pixels[..., 1], expected, atol=1, err_msg=filename)
        assert sha256 == hashlib.sha256((tmp_path / filename).read_bytes()).hexdigest()


def test_unusable_file_error_has_filename_and_reason(tmp_path, monkeypatch):
    contents_by_reason = {
        "not a JPEG": b"plain text",
        "damaged": reader.encode_image(PIXELS, "JPEG")[:2000],
        "blank": reader.encode_image(0 * GRAY_PIXELS, "PNG"),
        "over": reader.encode_image(np.tile(GRAY_PIXELS, (2, 2)), "PNG"),
    }
    monkeypatch.setattr(raster, "MAX_PIXELS", 100_000)
    for reason, content in contents_by_reason.items():
        (tmp_path / "a.jpg").write_bytes(content)
        with pytest.raises(ghfr.ImageError, match=rf"a\.jpg: .*{reason}"):
            preprocess_image(tmp_path / "a.jpg", aligned=True)


def test_bytes_and_pillow_images_are_valid_inputs(gallery):
    content = reader.encode_image(np.rot90(PIXELS), "PNG", exif=make_rotation_exif())
    image = Image.open(io.BytesIO(content))
    for source in content, image, image:  # reading must not modify the Pillow image
        np.testing.assert_array_equal(ghfr.read_image(source), PIXELS)
    assert image.size == PIXELS.shape[:2]
    assert gallery.enroll(ghfr.Picture(content, "upload", landmarks=LANDMARKS, label="a/b.png")).added == 1
    top_candidate = gallery.search(make_picture(16, "sketch")).candidates[0]
    assert (top_candidate.subject, top_candidate.photo.image) == ("upload", "a/b.png")
    assert preprocess_image(content, LANDMARKS).sha256 == hashlib.sha256(content).hexdigest()
    with pytest.raises(ghfr.ImageError, match=r"^note\.txt: not a JPEG"):
        ghfr.read_image(ghfr.Picture(b"plain text", label="note.txt"))


@pytest.mark.usefixtures("detector")
class TestDetection:
    def test_small_face_on_large_page_gives_same_landmarks(self):
        expected = preprocess_image(PIXELS).landmarks
        assert np.hypot(*(expected - LANDMARKS).T).max() < 9
        page = np.pad(PIXELS, ((300, 2400), (1500, 500), (0, 0)), constant_values=255)
        np.testing.assert_allclose(preprocess_image(page).landmarks - (1500, 300), expected, atol=3)

    def test_explicit_landmarks_override_detection(self):
        sample = replace(make_picture(16), landmarks=LANDMARKS + 9)
        np.testing.assert_array_equal(read_face(sample, aligned=False).landmarks, LANDMARKS + 9)

    def test_image_without_face_raises(self):
        with pytest.raises(ghfr.ImageError, match="no face found"):
            preprocess_image(np.random.default_rng(0).integers(0, 255, (300, 240), np.uint8))

    def test_small_second_face_is_ignored_and_equal_one_raises(self):
        face = preprocess_image(np.hstack([PIXELS, make_bystander_image()]))
        np.testing.assert_allclose(face.landmarks, preprocess_image(PIXELS).landmarks, atol=3)
        with pytest.raises(ghfr.ImageError, match="2 faces"):
            preprocess_image(np.hstack([PIXELS, make_picture(18).source]))

    def test_find_faces_returns_all_faces_primary_first(self):
        image = np.hstack([make_bystander_image(), PIXELS])
        primary, bystander = ghfr.find_faces(image)
        np.testing.assert_array_equal(primary, preprocess_image(image).landmarks)
        np.testing.assert_allclose(bystander, make_picture(18).landmarks / 2 + (0, 75), atol=6)
        assert len(ghfr.find_faces(np.hstack([PIXELS, make_picture(18).source]))) == 2
        assert ghfr.find_faces(0 * PIXELS) == []

    @pytest.mark.parametrize("degrees", [-30, 15, 30])
    def test_detected_roll_equals_applied_rotation(self, degrees):
        def measure_roll(image):
            left_eye, right_eye = preprocess_image(image).landmarks[:2]
            return np.degrees(np.arctan2(*(right_eye - left_eye)[::-1]))

        for seed in range(5):
            upright = Image.fromarray(make_picture(seed, "sketch").source)
            rotated = upright.rotate(-degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
            assert measure_roll(rotated) - measure_roll(upright) == pytest.approx(degrees, abs=4)
