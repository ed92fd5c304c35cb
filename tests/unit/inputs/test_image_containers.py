"""Images inside PDF, TIFF and HEIF containers, and the causes that are reported when they cannot be read."""

import errno
import io
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from ghfr.inputs.images import pillow_decoder
from ghfr.inputs.images.reader import encode_image, read_image
from ghfr.runtime.errors import ImageError
from support.image_formats import encode_tiff

GRAY = (np.add.outer(np.arange(96), 2 * np.arange(64)) + np.random.default_rng(0).integers(0, 4, (96, 64))).astype("u1")
RGB = np.dstack([GRAY, GRAY // 2, GRAY // 3])
JPEG = encode_image(RGB, "JPEG", quality=95)
RGB_COLOR_SPACE, GRAY_COLOR_SPACE = (
    "/ColorSpace/DeviceRGB/BitsPerComponent 8",
    "/ColorSpace/DeviceGray/BitsPerComponent 8",
)
BUTTON = "/Subtype/Widget/FT/Btn/Ff 65536/T(photo)"
APPEARANCE = "/AP<</N 4 0 R>>"
PDF_IMAGE_STREAMS = {
    "jpeg": (f"{RGB_COLOR_SPACE}/Filter/DCTDecode", JPEG),
    "progressive": (f"{RGB_COLOR_SPACE}/Filter/DCTDecode", encode_image(RGB, "JPEG", progressive=True)),
    "deflated-jpeg": (f"{RGB_COLOR_SPACE}/Filter[/FlateDecode/DCTDecode]", zlib.compress(JPEG)),
    "jpeg-2000": ("/Filter/JPXDecode", encode_image(RGB, "JPEG2000")),
    "deflate": (f"{RGB_COLOR_SPACE}/Filter/FlateDecode", zlib.compress(RGB.tobytes())),
    "predictor": (
        f"{GRAY_COLOR_SPACE}/Filter/FlateDecode/DecodeParms<</Predictor 15/Columns 64>>",
        zlib.compress(np.pad(GRAY, ((0, 0), (1, 0))).tobytes()),
    ),
    "lzw": (f"{RGB_COLOR_SPACE}/Filter/LZWDecode", imagecodecs.lzw_encode(RGB.tobytes())),
    "raw": (GRAY_COLOR_SPACE, GRAY.tobytes()),
    "16-bit": (
        "/ColorSpace/DeviceGray/BitsPerComponent 16/Filter/FlateDecode",
        zlib.compress(GRAY.repeat(2).tobytes()),
    ),
    "4-bit": ("/ColorSpace/DeviceGray/BitsPerComponent 4", GRAY[:, ::2].tobytes()),
    "1-bit": ("/ColorSpace/DeviceGray/BitsPerComponent 1", np.packbits(GRAY > 99).tobytes()),
    "stencil": ("/ImageMask true", np.packbits(GRAY > 99).tobytes()),
    "indexed": ("/ColorSpace[/Indexed/DeviceRGB 1<ff000000ff00>]/BitsPerComponent 8", (GRAY > 99).tobytes()),
    "indexed-2-bit": ("/ColorSpace[/Indexed/DeviceRGB 1<ff000000ff00>]/BitsPerComponent 2", b"\x11" * 96 * 16),
    "cmyk": ("/ColorSpace/DeviceCMYK/BitsPerComponent 8", np.dstack([RGB, GRAY]).tobytes()),
}


def build_pdf(stream=PDF_IMAGE_STREAMS["deflate"], annotation=None, catalog="", is_in_content=False):
    """Return a PDF whose page is filled by the image, as content or as `annotation`. The page inherits its box."""
    resources = "/Resources<</XObject<</Image 5 0 R>>>>"
    objects = [
        f"/Type/Catalog/Pages 2 0 R{catalog}",
        f"/Type/Pages/Kids[3 0 R]/Count 1/MediaBox[0 0 32 48]{resources}",
        "/Type/Page/Parent 2 0 R"
        + "/Annots[7 0 R 8 0 R]" * bool(annotation)
        + "/Contents 6 0 R" * (is_in_content or not annotation),
        (f"/Type/XObject/Subtype/Form/BBox[0 0 2 3]{resources}", b"2 0 0 3 0 0 cm /Image Do"),
        (f"/Type/XObject/Subtype/Image/Width 64/Height 96{stream[0]}", stream[1]),
        ("", b"32 0 0 48 0 0 cm /Image Do"),
        f"/Type/Annot/Rect[0 0 32 48]{annotation or ''}",
        "/Type/Annot/Rect[0 0 1 1]/Subtype/Widget/FT/Tx/T(empty)",
    ]
    content = b"%PDF-1.7\n"
    for number, item in enumerate(objects, 1):
        dictionary, data = (item, None) if isinstance(item, str) else (f"{item[0]}/Length {len(item[1])}", item[1])
        body = b"" if data is None else b"stream\n%b\nendstream\n" % data
        content += b"%d 0 obj\n<<%b>>\n%bendobj\n" % (number, dictionary.encode(), body)
    return content + b"trailer\n<</Root 1 0 R>>\n%%EOF\n"


def assert_similar(content, expected, tolerance=2):
    pixels = read_image(content).pixels
    assert pixels.shape[:2] == expected.shape[:2]
    assert np.abs(pixels.astype(int) - np.atleast_3d(expected)).mean() < tolerance


@pytest.mark.parametrize(
    "options",
    [
        {"annotation": BUTTON + APPEARANCE, "catalog": "/AcroForm<</Fields[7 0 R]>>"},
        {"annotation": BUTTON + APPEARANCE, "catalog": "/AcroForm<</Fields[7 0 R]/NeedAppearances true>>"},
        {"annotation": BUTTON + APPEARANCE},
        {"annotation": f"/Subtype/Stamp{APPEARANCE}"},
        {"annotation": f"/Subtype/Stamp/F 2{APPEARANCE}", "is_in_content": True},
    ],
)
def test_pdf_annotation_image_is_rendered_at_native_resolution(options):
    assert_similar(build_pdf(**options), RGB)


def test_pdf_button_icon_without_appearance_stream_is_rendered():
    pixels = read_image(build_pdf(annotation=f"{BUTTON}/MK<</I 4 0 R/TP 1>>")).pixels
    np.testing.assert_allclose(pixels[len(pixels) // 2, pixels.shape[1] // 2], RGB[48, 32], atol=8)


@pytest.mark.parametrize("name", PDF_IMAGE_STREAMS)
def test_pdf_with_truncated_image_stream_is_rejected(name):
    dictionary, data = PDF_IMAGE_STREAMS[name]
    assert read_image(build_pdf((dictionary, data))).pixels.shape == RGB.shape
    for length in len(data) * 3 // 5, len(data) * 9 // 10, 20:
        for annotation in None, BUTTON + APPEARANCE:
            with pytest.raises(ImageError, match="truncated"):
                read_image(build_pdf((dictionary, data[:length]), annotation))


def test_pdf_with_half_of_8_bit_image_is_not_read_as_4_bit():
    with pytest.raises(ImageError, match="truncated"):
        read_image(build_pdf((GRAY_COLOR_SPACE, GRAY[:48].tobytes())))


@pytest.mark.parametrize(
    "wrap_stream", [bytes, lambda data: build_pdf((PDF_IMAGE_STREAMS["jpeg"][0], data))], ids=["file", "pdf"]
)
def test_jpeg_truncation_is_detected_behind_end_marker_or_padding(wrap_stream):
    for suffix in b"\xff\xd9", bytes(100_000):
        assert_similar(wrap_stream(JPEG[:-2] + suffix), RGB)
        with pytest.raises(ImageError, match="truncated"):
            read_image(wrap_stream(JPEG[: len(JPEG) * 2 // 3] + suffix))
    mid_gray = np.full_like(RGB, 128)
    assert_similar(wrap_stream(encode_image(mid_gray, "JPEG") + bytes(100)), mid_gray)


@pytest.mark.parametrize("compression", ["webp", "jpegxl", "jpeg2000", "zstd"])
def test_tiff_compression_is_decoded(compression):
    assert_similar(encode_tiff(RGB, compression=compression), RGB)


def test_tiff_palette_and_cmyk_are_decoded_without_pillow_codec():
    colormap = (np.arange(256) // [[1], [2], [3]] * 257).astype("u2")
    assert_similar(encode_tiff(GRAY, compression="png", colormap=colormap), RGB)
    assert_similar(encode_tiff(np.dstack([255 - RGB, 0 * GRAY]), compression="png", photometric="separated"), RGB)


def test_unsupported_encodings_name_their_cause():
    with tifffile.TiffFile(file := io.BytesIO(encode_tiff(RGB)), mode="r+") as tiff:
        tiff.pages[0].tags["Compression"].overwrite(34661)
    for content, cause in [
        (file.getvalue(), r"compression \(JBIG\) is not supported"),
        (imagecodecs.jpeg8_encode(RGB.astype("u2"), bitspersample=12), "unsupported.*12-bit"),
        (b"", "empty"),
    ]:
        with pytest.raises(ImageError, match=cause):
            read_image(content)


@pytest.mark.parametrize(
    ("error", "expected_type", "message"),
    [
        (MemoryError("decoder"), MemoryError, "decoder"),
        (OSError("out of memory when reading image file"), MemoryError, "out of memory"),
        (RuntimeError("std::bad_alloc"), MemoryError, "bad_alloc"),
        (OSError(errno.ENOMEM, "Not enough space"), MemoryError, "Not enough space"),
        (ImportError("failed to map segment"), ImportError, "map segment"),
        (OSError(errno.EIO, "Input/output error"), ImageError, r"^cannot be read \(Input/output"),
    ],
)
def test_system_failure_is_not_reported_as_corruption(monkeypatch, error, expected_type, message):
    def raise_error(file):
        raise error

    monkeypatch.setattr(pillow_decoder, "read_header", raise_error)
    with pytest.raises(expected_type, match=message):
        read_image(JPEG)


@pytest.mark.parametrize("image_format", ["JPEG", "WEBP"])
def test_decoder_failure_without_free_memory_is_memory_error(monkeypatch, image_format):
    def fail_allocation(*arguments):
        raise MemoryError

    content = encode_image(RGB, image_format, quality=95)
    monkeypatch.setattr(np, "empty", fail_allocation)
    with pytest.raises(MemoryError):
        read_image(content[: len(content) * 2 // 3])


@pytest.mark.parametrize("orientation", [2, 6])
def test_10_bit_heic_is_read_upright_unless_truncated(orientation):
    image = Image.fromarray(RGB)
    exif = image.getexif()
    exif[ExifTags.Base.Orientation] = orientation
    heif = pillow_heif.from_bytes("RGB;16", image.size, (RGB.astype("<u2") * 257).tobytes())
    heif.save(file := io.BytesIO(), exif=exif.tobytes(), quality=90)
    assert_similar(file.getvalue(), np.asarray(ImageOps.exif_transpose(image)), 3)
    with pytest.raises(ImageError, match="damaged"):
        read_image(file.getvalue()[: file.tell() * 3 // 4])
