"""Repair of JPEG and PNG streams whose pixel data is intact, and detection of JPEG truncation that libjpeg hides.

Pillow can tolerate these defects only through process-wide settings, which belong to the application. Each repair
therefore passes Pillow a corrected copy of the stream.
"""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageChops

from ghfr.inputs.images.raster import TRUNCATED_REASON
from ghfr.runtime.errors import ImageError

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_REQUIRED_ANCILLARY_CHUNKS = (b"tRNS", b"pHYs")  # transparency and pixel aspect ratio change the face's appearance
_PNG_ORIENTATION_KEYWORDS = (b"XML:com.adobe.xmp", b"Raw profile type exif")  # the text that `Image.getexif` reads
_MAX_PNG_TEXT_BYTES = 64 << 20

_JPEG_END_MARKER = b"\xff\xd9"
_MAX_JPEG_TRAILER_BYTES = 1024
_MIN_ZERO_PADDING = bytes(64)
_JPEG_FILL_INTENSITIES = (127, 128)  # mid-gray, which libjpeg outputs for blocks that have no data
# Arbitrary entropy-coded data around each restart marker, so that libjpeg decodes some of it wherever a stream ends.
_JPEG_FILLER = b"".join(b"\xaa" * 64 + bytes([0xFF, marker]) for marker in range(0xD0, 0xD8)) + b"\xaa" * 64
_JPEG_SCAN_HEADER = re.compile(rb"\xff\xda\0(?:\x08\x01..|\x0a\x02.{4}|\x0c\x03.{6}|\x0e\x04.{8})...", re.DOTALL)


def open_repaired_png(file: BinaryIO) -> Image.Image:
    """Open a copy of the PNG in `file` without the ancillary chunks that Pillow may reject.

    Those are chunks with a wrong checksum, which libpng also skips, and compressed metadata, such as an editor's
    history, which can exceed Pillow's size limit.

    Returns:
        The unloaded image. Text that can specify an orientation is restored in its `info`.
    """
    parts, compressed_texts = [PNG_SIGNATURE], {}
    for header, data, checksum in _iter_png_chunks(file):
        chunk_type = header[4:]
        is_optional = chunk_type[:1].islower() and chunk_type not in _PNG_REQUIRED_ANCILLARY_CHUNKS
        if is_optional and (chunk_type == b"iCCP" or zlib.crc32(chunk_type + data).to_bytes(4) != checksum):
            continue
        if compressed_text := _get_compressed_text(chunk_type, data):
            compressed_texts[data.partition(b"\0")[0]] = compressed_text
        else:
            parts += header, data, checksum
    image = Image.open(io.BytesIO(b"".join(parts)), formats=["PNG"])
    for keyword in compressed_texts.keys() & _PNG_ORIENTATION_KEYWORDS:
        with suppress(zlib.error):
            text = zlib.decompressobj().decompress(compressed_texts[keyword], _MAX_PNG_TEXT_BYTES)
            image.info[keyword.decode()] = text.decode(errors="replace")
    return image


def _iter_png_chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Yield each chunk's header (its length and type), data and checksum. The last chunk may be truncated."""
    file.seek(len(PNG_SIGNATURE))
    stream = io.BytesIO(file.read())  # a file object would allocate a corrupt length before reading
    while re.fullmatch(rb".{4}\w{4}", header := stream.read(8), re.DOTALL):
        yield header, stream.read(int.from_bytes(header[:4])), stream.read(4)


def _get_compressed_text(chunk_type: bytes, data: bytes) -> bytes | None:
    """Return the zlib stream of a zTXt chunk or a compressed iTXt chunk, and None for any other chunk."""
    if chunk_type not in (b"zTXt", b"iTXt"):
        return None
    _, _, fields = data.partition(b"\0")
    if chunk_type == b"zTXt":
        return fields[1:]  # after the compression method
    # After the compression flag and method, the language tag and the translated keyword.
    return fields[2:].split(b"\0", 2)[-1] if fields.startswith(b"\1") else None


def load_jpeg(file: BinaryIO, image: Image.Image, *, allow_draft: bool = False) -> Image.Image:
    """Decode a JPEG whose end marker may be missing.

    A stream is decoded once, and a second time only if it may be truncated.

    Args:
        file: The stream, at the offset where `Image.open` left it, which is the start of the first scan.
        image: The unloaded image that `Image.open` returned for `file`.
        allow_draft: Decode at a reduced scale if that suffices to detect truncation.

    Returns:
        The loaded image, which is `image` itself unless the end marker is missing.

    Raises:
        ImageError: The stream ends before its last pixel.
    """
    scan_offset = file.tell()
    file.seek(0)
    content = file.read()
    has_end_marker = content.rfind(_JPEG_END_MARKER, scan_offset) >= 0  # an earlier one belongs to a thumbnail
    # libjpeg would decode zero padding as pixels.
    is_terminated = has_end_marker and not content.endswith(_MIN_ZERO_PADDING)
    draft_size = (1, 1) if allow_draft and is_terminated else None
    if not has_end_marker:
        image = _open_jpeg(_strip_jpeg_trailer(content) + _JPEG_END_MARKER)
    image.draft(None, draft_size)
    image.load()
    if is_terminated and not _ends_with_fill_color(image):
        return image

    # The data that follows a complete stream cannot affect its pixels.
    content = _strip_jpeg_trailer(content)
    if _has_missing_scans(content):
        raise ImageError(TRUNCATED_REASON)
    extended_image = _open_jpeg(content + _JPEG_FILLER + _JPEG_END_MARKER)
    extended_image.draft(None, draft_size)
    if ImageChops.difference(image, extended_image).getbbox(alpha_only=False):
        raise ImageError(TRUNCATED_REASON)
    return image


def check_jpeg_complete(content: bytes) -> None:
    """Raise `ImageError` if the JPEG stream `content` ends before its last pixel."""
    file = io.BytesIO(content)
    try:
        image = Image.open(file, formats=["JPEG"])
    except OSError as error:  # Pillow rejects some headers that other decoders accept
        if _JPEG_END_MARKER in content[-_MAX_JPEG_TRAILER_BYTES:]:
            return
        raise ImageError(TRUNCATED_REASON) from error
    load_jpeg(file, image, allow_draft=True)


def _open_jpeg(content: bytes) -> Image.Image:
    return Image.open(io.BytesIO(content), formats=["JPEG"])


def _ends_with_fill_color(image: Image.Image) -> bool:
    """Return whether the last pixel is mid-gray. libjpeg reports no error if an end marker follows truncated data."""
    last_pixel = np.asarray(image.crop((image.width - 1, image.height - 1, image.width, image.height)))
    return bool(np.isin(last_pixel, _JPEG_FILL_INTENSITIES).all())


def _strip_jpeg_trailer(content: bytes) -> bytes:
    """Return `content` without its padding and its complete or partial end marker."""
    if (unpadded := content.rstrip(b"\0\r\n")).endswith(_JPEG_END_MARKER):
        content = unpadded.removesuffix(_JPEG_END_MARKER)
    if content.endswith(_MIN_ZERO_PADDING):  # an interrupted copy into a preallocated file
        content = content.rstrip(b"\0")
    return content.removesuffix(b"\xff")


def _has_missing_scans(content: bytes) -> bool:
    """Return whether a progressive JPEG ends before the last bit of some coefficient of some component."""
    required, completed = set[tuple[int, int]](), set[tuple[int, int]]()  # pairs of component and coefficient
    for header in _JPEG_SCAN_HEADER.findall(content):
        components = header[5:-3:2]
        first_coefficient, last_coefficient, bit_positions = header[-3:]
        if (first_coefficient, last_coefficient) == (0, 63):  # a baseline scan, such as a thumbnail's
            continue
        required.update(product(components, range(64)))
        if bit_positions & 0x0F == 0:  # the scan includes the least significant bit
            completed.update(product(components, range(first_coefficient, last_coefficient + 1)))
    return not required <= completed
