"""Every supported format decodes to the same face, and an unusable file is rejected with its cause."""

import subprocess
import sys

import numpy as np
import pytest
from matplotlib import colormaps
from PIL import Image

import ghfr
from ghfr.inputs.images import intensity_normalization, reader
from ghfr.model.notices import CUT_OFF_NOTICE
from ghfr.preprocessing.pipeline import read_face
from support.files import DATA_DIRECTORY
from support.image_formats import (
    FORMAT_ENCODERS,
    NON_SQUARE_PIXEL_ENCODERS,
    add_defective_pixels,
    build_nist_record,
    convert_to_gray,
    convert_to_narrow_range,
    encode_multipage,
    encode_nist_transaction,
    encode_pixels,
    encode_radiometric_jpeg,
    encode_tagged_record,
)
from support.synthetic_data import ENROLLED_SEEDS, get_subject_id, make_picture

PHOTO, PHOTO_LANDMARKS = make_picture(104).source, make_picture(104).landmarks
GRAY_PHOTO = convert_to_gray(PHOTO)
SKETCH = make_picture(104, "sketch").source
RESIZING_FORMATS = [name for name in FORMAT_ENCODERS if name.endswith(("fax", "degrees", "page", "megapixels"))]


def compute_correlation(first_image, second_image):
    return np.corrcoef(np.ravel(first_image), np.ravel(second_image))[0, 1]


def compute_contrast(gray_pixels):
    return np.ptp(np.percentile(gray_pixels, (1, 99)))


def read_gray(source):
    return convert_to_gray(ghfr.read_image(source))


def read_notice_codes(source):
    return [notice.code for notice in reader.read_image(source).notices]


def get_bounding_box(landmarks, margin):
    return (landmarks.min(axis=0) - margin).astype(int), (landmarks.max(axis=0) + margin).astype(int)


@pytest.fixture(scope="module")
def shared_gallery(tmp_path_factory, model):
    gallery = ghfr.Gallery(tmp_path_factory.mktemp("gallery"), model)
    gallery.enroll(map(make_picture, ENROLLED_SEEDS))
    return gallery


@pytest.mark.parametrize("format_name", [name for name in FORMAT_ENCODERS if name not in RESIZING_FORMATS])
def test_format_with_wrong_extension_decodes_to_original_pixels(format_name, tmp_path):
    path = tmp_path / "é 照片.GIF"
    path.write_bytes(FORMAT_ENCODERS[format_name](PHOTO))
    pixels = read_gray(path)
    assert compute_correlation(pixels, GRAY_PHOTO) > 0.98
    assert compute_contrast(pixels) > 0.9 * compute_contrast(GRAY_PHOTO)


@pytest.mark.usefixtures("detector")
@pytest.mark.parametrize("format_name", RESIZING_FORMATS)
def test_resized_or_rotated_probe_gives_same_candidate_and_score(shared_gallery, format_name):
    padded = np.pad(PHOTO, ((40, 40), (40, 40), (0, 0)), mode="edge")  # keeps the page background out of the crop
    expected = shared_gallery.search(padded).candidates[0]
    actual = shared_gallery.search(FORMAT_ENCODERS[format_name](padded)).candidates[0]
    assert actual.subject == expected.subject == get_subject_id(104)
    assert actual.score == pytest.approx(expected.score, rel=0.15)


@pytest.mark.usefixtures("detector")
@pytest.mark.parametrize("pixels", [PHOTO, SKETCH], ids=["photo", "sketch"])
def test_landmarks_of_rotated_image_are_in_its_coordinates(pixels):
    expected = read_face(ghfr.Picture(pixels), aligned=False).landmarks
    for _ in range(3):
        expected = np.column_stack([expected[:, 1], pixels.shape[1] - 1 - expected[:, 0]])
        pixels = np.rot90(pixels)
        np.testing.assert_allclose(read_face(ghfr.Picture(pixels), aligned=False).landmarks, expected, atol=0.5)
        np.testing.assert_allclose(ghfr.find_faces(pixels), [expected], atol=0.5)


@pytest.mark.usefixtures("detector")
def test_face_that_fills_image_is_detected():
    (left, top), (right, bottom) = get_bounding_box(PHOTO_LANDMARKS, 28)
    np.testing.assert_allclose(ghfr.find_faces(PHOTO[top:bottom, left:right]), [PHOTO_LANDMARKS - (left, top)], atol=9)


@pytest.mark.usefixtures("detector")
def test_blank_image_is_rejected():
    with pytest.raises(ghfr.ImageError, match="it is blank"):
        read_face(ghfr.Picture(np.full_like(PHOTO, 255)), aligned=False)


def test_rotated_heic_is_decoded_upright():
    """The file stores this ramp rotated by 90 degrees, as a phone would."""
    ramp = np.add.outer(np.arange(96), 2 * np.arange(64))
    np.testing.assert_allclose(read_gray(DATA_DIRECTORY / "ramp.heic"), ramp, atol=4)


@pytest.mark.parametrize("format_name", NON_SQUARE_PIXEL_ENCODERS)
def test_non_square_pixels_are_resampled_to_square(format_name):
    assert compute_correlation(read_gray(NON_SQUARE_PIXEL_ENCODERS[format_name](PHOTO)), GRAY_PHOTO) > 0.98


def test_standard_fax_keeps_image_aspect_ratio():
    height, width, _ = ghfr.read_image(FORMAT_ENCODERS["standard fax"](PHOTO)).shape
    assert height / width == pytest.approx(PHOTO.shape[0] / PHOTO.shape[1], abs=0.01)


@pytest.mark.parametrize("colormap", ["jet", "turbo", "rainbow", "nipy_spectral", "inferno", "viridis", "hot"])
@pytest.mark.parametrize(("image_format", "options", "tolerance"), [("PNG", {}, 1), ("JPEG", {"quality": 90}, 4)])
def test_false_color_is_inverted_with_notice(shared_gallery, colormap, image_format, options, tolerance):
    false_color = colormaps[colormap](GRAY_PHOTO, bytes=True)[..., :3]
    with_margin = np.pad(false_color, ((0, 30), (0, 0), (0, 0)), constant_values=255)
    content = encode_pixels(with_margin, image_format, **options)
    assert np.abs(read_gray(content)[:300].astype(int) - GRAY_PHOTO).mean() < tolerance
    result = shared_gallery.search(ghfr.Picture(content, landmarks=PHOTO_LANDMARKS))
    assert "false_colour" in [notice.code for notice in result.notices]


@pytest.mark.parametrize(("image_format", "has_margins"), [("JPEG", False), ("PDF", False), ("PNG", True)])
def test_false_color_is_detected_despite_noise_compression_or_margins(image_format, has_margins):
    noise = np.random.default_rng(0).normal(0, 25, (300, 240)) * (np.arange(240) % 60 < 25)
    pixels = colormaps["jet"]((GRAY_PHOTO + noise).clip(0, 255).astype(np.uint8), bytes=True)[..., :3]
    if has_margins:
        pixels = np.pad(pixels, ((100, 800), (100, 500), (0, 0)), constant_values=255)
    assert read_notice_codes(encode_pixels(pixels, image_format)) == ["false_colour"]


def test_color_photos_are_not_detected_as_false_color():
    assert [seed for seed in range(100, 160) if read_notice_codes(make_picture(seed).source)] == []


def test_skipped_animation_frames_give_notice():
    assert read_notice_codes(encode_multipage("GIF", PHOTO, SKETCH)) == ["other_frames"]


def test_radiometric_jpeg_decodes_to_raw_frame_if_extra_is_installed(monkeypatch):
    content = encode_radiometric_jpeg(GRAY_PHOTO.astype(np.uint16) * 4 + 15_000, displayed_pixels=255 - PHOTO)
    page = reader.read_image(content)
    assert compute_correlation(convert_to_gray(page.pixels), GRAY_PHOTO) > 0.99
    assert page.notices[0].code == "raw_frame"
    monkeypatch.setitem(sys.modules, "flyr", None)
    assert "ghfr[flir]" in reader.read_image(content).notices[0]


@pytest.mark.parametrize("format_name", ["transparent PNG", "palette PNG", "narrow 16-bit PNG with alpha"])
def test_conversion_in_strips_matches_single_pass(monkeypatch, format_name):
    content = FORMAT_ENCODERS[format_name](PHOTO)
    expected = ghfr.read_image(content)
    monkeypatch.setattr(intensity_normalization, "_STRIP_PIXEL_COUNT", 20_000)
    np.testing.assert_allclose(ghfr.read_image(content), expected, atol=12)


def test_defective_pixels_do_not_change_intensity_range():
    original = convert_to_narrow_range(PHOTO).astype(np.float64)
    defective = add_defective_pixels(original, 0, 65_535, np.nan, -np.inf, 1e300)
    defective[:20, :20] = np.nan
    defective[-1] = 65_535
    defective[:, 99] = 0
    is_intact = defective == original
    np.testing.assert_allclose(ghfr.read_image(defective)[is_intact], ghfr.read_image(original)[is_intact], atol=2)


def test_array_without_finite_pixels_is_rejected():
    with pytest.raises(ghfr.ImageError, match="finite"):
        ghfr.read_image(np.full(GRAY_PHOTO.shape, np.nan))


def test_thin_lines_are_not_treated_as_defective_pixels():
    is_line = np.eye(50, dtype=bool)
    np.testing.assert_array_equal(ghfr.read_image(is_line * 900)[..., 0], is_line * 255)


@pytest.mark.parametrize(
    "format_name",
    ["gray JPEG", "16-bit PNG", "rotated TIFF", "BMP", "WEBP", "AVIF", "ANSI/NIST-ITL", "PDF", "float16 TIFF"],
)
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_truncated_file_is_rejected(format_name):
    content = FORMAT_ENCODERS[format_name](PHOTO)
    for length in 0, 20, 200, len(content) // 2:
        with pytest.raises(ghfr.ImageError, match="damaged"):
            ghfr.read_image(content[:length])


@pytest.mark.skipif(sys.platform != "linux", reason="requires RLIMIT_AS and /proc")
def test_large_images_under_memory_limit_report_their_cause(tmp_path):
    paths = []
    for size in 8_900, 9_000, 14_000:
        paths.append(tmp_path / f"{size}.png")
        Image.new("1", (size, size)).save(paths[-1])
    script = """if True:
        import resource, sys, ghfr
        from ghfr.preprocessing.pipeline import call_capturing_failure, read_face
        limit_bytes = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + (200 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit_bytes, limit_bytes))
        for path in sys.argv[1:]:
            print(call_capturing_failure(read_face, ghfr.Picture(path), aligned=True).reason)
    """
    reasons = subprocess.check_output([sys.executable, "-c", script, *paths], text=True).splitlines()
    assert reasons == [reader.OUT_OF_MEMORY_REASON] + ["it has over 80,000,000 pixels; scale it down"] * 2


def test_tightly_cropped_probe_masks_missing_region_with_notice(shared_gallery, model):
    full_probe = make_picture(104, "sketch")
    (left, top), (right, bottom) = get_bounding_box(full_probe.landmarks, 40)
    cropped_probe = ghfr.Picture(SKETCH[top:bottom, left:right], landmarks=full_probe.landmarks - (left, top))
    result, full_result = shared_gallery.search(cropped_probe), shared_gallery.search(full_probe)
    assert result.candidates[0].subject == get_subject_id(104)
    assert result.probe.ignored[:15].all()
    assert not result.probe.ignored[50:95, 25:75].any()
    assert CUT_OFF_NOTICE in result.notices
    assert CUT_OFF_NOTICE not in full_result.notices
    assert full_result.probe.ignored is None

    comparison = ghfr.verify(cropped_probe, make_picture(104), model)
    batch_result = next(shared_gallery.search_many(cropped_probe))
    assert comparison.score == batch_result.candidates[0].score == result.candidates[0].score
    assert CUT_OFF_NOTICE in comparison.notices


class TestAnsiNist:
    FRONTAL_RECORD = build_nist_record(
        10, {3: "FACE", 5: "20200131", 11: "PNG", 20: "F", 27: "BLU", 999: encode_pixels(PHOTO)}
    )
    PROFILE_RECORD = build_nist_record(10, {3: "FACE", 11: "PNG", 20: "R", 999: encode_pixels(SKETCH)})
    TATTOO_RECORD = build_nist_record(10, {3: "TATTOO", 11: "PNG", 999: encode_pixels(SKETCH)})
    TYPE_2_RECORD = build_nist_record(
        2, {16: "000000000", 18: "SYNTHETIC,104", 22: "19710300", 24: "F", 25: "U", 31: "XXX", 32: "BRO"}
    )

    def test_frontal_face_is_enrolled_with_metadata(self, tmp_path, aligned_model):
        input_directory = tmp_path / "input"
        input_directory.mkdir()
        records = self.TYPE_2_RECORD, self.TATTOO_RECORD, self.PROFILE_RECORD, self.FRONTAL_RECORD
        (input_directory / "a.AN2").write_bytes(encode_nist_transaction(*records))
        np.testing.assert_array_equal(ghfr.read_image(input_directory), PHOTO)
        ghfr.enroll(tmp_path / "gallery", input_directory, model=aligned_model)
        (photo,) = ghfr.Gallery(tmp_path / "gallery").photos("a")
        type_2_metadata = {"name": "SYNTHETIC,104", "born": "1971-03", "sex": "F", "hair": "BRO"}
        assert photo.metadata == type_2_metadata | {"eyes": "BLU", "photographed": "2020-01-31"}

    @pytest.mark.parametrize(("profile", "is_ebts"), [("NORAM", True), ("INT-I", False)])
    def test_type_2_fields_are_read_only_for_ebts_profile(self, profile, is_ebts):
        content = encode_nist_transaction(self.TYPE_2_RECORD, self.FRONTAL_RECORD, profile=profile)
        assert ("sex" in reader.read_image(content).metadata) == is_ebts

    def test_uncompressed_planar_image_is_decoded(self):
        height, width, _ = PHOTO.shape
        fields = {3: "FACE", 6: width, 7: height, 11: "NONE", 12: "RGB", 999: PHOTO.transpose(2, 0, 1).tobytes()}
        np.testing.assert_array_equal(ghfr.read_image(encode_nist_transaction(build_nist_record(10, fields))), PHOTO)

    @pytest.mark.parametrize(
        ("poses", "expected_index"),
        [(({20: "L"}, {}), 1), (({}, {20: "F"}), 1), (({20: "A", 21: -15}, {20: "A", 21: 60}), 0)],
    )
    def test_face_with_smallest_yaw_is_selected(self, poses, expected_index):
        images = PHOTO, SKETCH
        records = (
            build_nist_record(10, {3: "FACE", **pose, 999: encode_pixels(image)})
            for pose, image in zip(poses, images, strict=True)
        )
        np.testing.assert_array_equal(read_gray(encode_nist_transaction(*records)), read_gray(images[expected_index]))

    def test_equally_frontal_faces_give_notice(self):
        records = (
            build_nist_record(10, {3: "FACE", 11: "JPEGB", 20: "F", 999: encode_pixels(image, "JPEG")})
            for image in (PHOTO, SKETCH)
        )
        assert read_notice_codes(encode_nist_transaction(*records)) == ["other_faces"]

    @pytest.mark.parametrize(("set_index", "encoding"), [(b"003", "utf-8"), (b"002", "utf-16-be"), (b"004", "utf-32")])
    def test_unusual_valid_transaction_is_decoded(self, set_index, encoding):
        """It has a binary record, an unknown record type, text that resembles a tag, and a trailing newline."""
        face_fields = {3: b"FACE", 9: b"2", 10: b"1", 38: b"FILED 10.999: ANNEX", 999: encode_pixels(PHOTO[::2])}
        header_fields = {3: b"1\x1f4\x1e2\x1f0\x1e11\x1f1\x1e4\x1f2\x1e10\x1f3", 15: set_index + b"\x1fUnicode"}
        records = [
            encode_tagged_record(1, header_fields),
            encode_tagged_record(2, {18: "ÉCHANTILLON,Ñ".encode(encoding)}),
            encode_tagged_record(11, {999: b"\x1d\x1c"}),
            (9).to_bytes(4) + b"print",
            encode_tagged_record(10, face_fields),
        ]
        page = reader.read_image(b"".join(records) + b"\r\n")
        assert page.metadata == {"name": "ÉCHANTILLON,Ñ"}
        assert compute_correlation(page.pixels, PHOTO) > 0.98

    def test_transaction_without_face_is_rejected(self):
        with pytest.raises(ghfr.ImageError, match="no face in a Type-10"):
            ghfr.read_image(encode_nist_transaction(self.TYPE_2_RECORD, self.TATTOO_RECORD))

    def test_transaction_with_several_subjects_is_rejected(self):
        records = self.TYPE_2_RECORD, self.TYPE_2_RECORD, self.FRONTAL_RECORD, self.PROFILE_RECORD
        with pytest.raises(ghfr.ImageError, match="several people"):
            ghfr.read_image(encode_nist_transaction(*records))

    def test_missing_extra_is_named_in_error(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "nistitl", None)
        with pytest.raises(ghfr.ImageError, match=r"ghfr\[nist\]"):
            ghfr.read_image(encode_nist_transaction(self.FRONTAL_RECORD))
