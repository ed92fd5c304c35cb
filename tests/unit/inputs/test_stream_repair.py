"""JPEG and PNG streams with recoverable defects are decoded, without changing Pillow's process-wide settings."""

import re
import subprocess
import sys
import zlib
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from ghfr.inputs.images.reader import read_image
from ghfr.runtime.errors import ImageError
from support.image_formats import build_exif, encode_pixels
from support.synthetic_data import make_picture

PHOTO = make_picture(104).source
JPEG = encode_pixels(PHOTO, "JPEG")
END_MARKER = b"\xff\xd9"
PADDING = b" " * (2 << 20)  # twice Pillow's limit for a decompressed chunk
# Each chunk exceeds that limit. The text chunks specify orientation 3, a rotation by 180 degrees.
LARGE_CHUNKS = {
    b"iTXt": b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(PADDING + b'tiff:Orientation="3"'),
    b"zTXt": b"Raw profile type exif\0\0"
    + zlib.compress(b"\nexif\n" + PADDING + b"\n" + build_exif(Orientation=3).tobytes().hex().encode()),
    b"iCCP": b"profile\0\0" + zlib.compress(PADDING),
}


def insert_png_chunk(content, chunk_type, data, next_chunk_type):
    offset = content.index(next_chunk_type) - 4
    chunk = len(data).to_bytes(4) + chunk_type + data + zlib.crc32(chunk_type + data).to_bytes(4)
    return content[:offset] + chunk + content[offset:]


def test_import_and_decoding_leave_pillow_settings_unchanged(tmp_path):
    (tmp_path / "a.png").write_bytes(insert_png_chunk(encode_pixels(PHOTO), b"iTXt", LARGE_CHUNKS[b"iTXt"], b"IDAT"))
    (tmp_path / "a.jpg").write_bytes(JPEG.removesuffix(END_MARKER))
    script = """if True:
        import sys
        from pathlib import Path
        from PIL import Image, ImageFile, PngImagePlugin

        def get_settings():
            return (
                Image.MAX_IMAGE_PIXELS, Image.core.get_block_size(), Image.core.get_blocks_max(), dict(Image.OPEN),
                ImageFile.LOAD_TRUNCATED_IMAGES, PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY,
            )

        def check_settings(frame, event, argument):
            if event == "call" and frame.f_code.co_name == "load":  # what another thread would see during decoding
                assert get_settings() == expected

        Image.init()
        expected = get_settings()
        from ghfr.inputs.images.reader import read_image
        assert get_settings() == expected
        sys.setprofile(check_settings)
        for path in Path(sys.argv[1]).iterdir():
            read_image(path)
        assert get_settings() == expected
    """
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


@pytest.mark.parametrize("next_chunk_type", [b"IDAT", b"IEND"])
@pytest.mark.parametrize("chunk_type", LARGE_CHUNKS)
def test_png_with_oversized_metadata_is_decoded_upright(chunk_type, next_chunk_type):
    stored_pixels = PHOTO if chunk_type == b"iCCP" else np.rot90(PHOTO, 2)
    content = insert_png_chunk(encode_pixels(stored_pixels), chunk_type, LARGE_CHUNKS[chunk_type], next_chunk_type)
    np.testing.assert_array_equal(read_image(content).pixels, PHOTO)


def test_png_with_wrong_text_checksum_is_decoded_unless_otherwise_corrupt():
    png_info = PngImagePlugin.PngInfo()
    png_info.add_text("Comment", "scanned")
    original = encode_pixels(PHOTO, "PNG", pnginfo=png_info, dpi=(200, 100))
    edited = original.replace(b"scanned", b"altered")
    np.testing.assert_array_equal(read_image(edited).pixels, read_image(original).pixels)
    with_corrupt_header = edited[:19] + bytes([edited[19] ^ 1]) + edited[20:]
    for content in with_corrupt_header, edited[:33], edited[:60], edited[:-2000]:
        with pytest.raises(ImageError, match="damaged"):
            read_image(content)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"comment": END_MARKER}])
def test_jpeg_without_end_marker_is_decoded_unless_pixel_data_is_missing(options):
    content = encode_pixels(PHOTO, "JPEG", **options)
    for missing_byte_count in 1, 2:
        np.testing.assert_array_equal(read_image(content[:-missing_byte_count]).pixels, read_image(content).pixels)
    for missing_byte_count in 40, 1000:
        with pytest.raises(ImageError, match="damaged"):
            read_image(content[:-missing_byte_count])


def test_progressive_jpeg_truncated_between_scans_is_rejected():
    content = encode_pixels(PHOTO, "JPEG", progressive=True)
    with pytest.raises(ImageError, match="truncated"):
        read_image(content[: content.rindex(b"\xff\xc4")])


def test_jpeg_truncated_before_restart_marker_is_rejected():
    content = encode_pixels(PHOTO, "JPEG", restart_marker_rows=1)
    offsets = [marker.start() for marker in re.finditer(rb"\xff[\xd0-\xd7]", content)]
    assert len(offsets) > 8
    for offset in offsets:
        with pytest.raises(ImageError, match="truncated"):
            read_image(content[:offset])


@pytest.mark.parametrize(
    ("content", "expected_count"),
    [
        pytest.param(JPEG, 1, id="complete"),
        pytest.param(JPEG + b"trailer" * 1000, 1, id="trailer"),
        pytest.param(JPEG[:-2], 2, id="no-end-marker"),
        pytest.param(JPEG[:-1000], 2, id="truncated"),
        pytest.param(JPEG[:-1000] + END_MARKER, 2, id="truncated-with-end-marker"),
        pytest.param(JPEG[:-1000] + bytes(100_000), 2, id="truncated-with-padding"),
    ],
)
def test_jpeg_is_decoded_twice_only_if_it_may_be_truncated(monkeypatch, content, expected_count):
    decoder_calls, create_decoder = [], Image.core.jpeg_decoder

    def record_call(*arguments):
        decoder_calls.append(arguments)
        return create_decoder(*arguments)

    monkeypatch.setattr(Image.core, "jpeg_decoder", record_call)
    with suppress(ImageError):
        read_image(content)
    assert len(decoder_calls) == expected_count
