"""Detection of truncated image streams in a PDF. PDFium fills their missing pixels and reports no error."""

import math
import zlib
from typing import Any

import numpy as np
lazy import pypdfium2

from ghfr.inputs.images.stream_repair import check_jpeg_complete
from ghfr.runtime.errors import ImageError

_TRUNCATED_IMAGE_REASON = "the file is damaged (an image in the PDF is truncated)"
_JPEG_2000_TILE_MARKER, _JPEG_2000_END_MARKER = b"\xff\x90\x00\x0a", b"\xff\xd9"
_INFLATE_CHUNK_BYTES = 1 << 14


def check_image_complete(image: Any) -> None:
    """Raise `ImageError` if the stream of `image`, a `pypdfium2.PdfImage`, ends before its last pixel."""
    match image.get_filters(skip_simple=True):
        case ["DCTDecode" | "DCT"]:
            try:
                check_jpeg_complete(bytes(image.get_data(decode_simple=True)))
            except ImageError as error:
                raise ImageError(_TRUNCATED_IMAGE_REASON) from error
        case ["JPXDecode"]:
            content = bytes(image.get_data(decode_simple=True))
            if content.rfind(_JPEG_2000_END_MARKER) <= content.rfind(_JPEG_2000_TILE_MARKER):
                raise ImageError(_TRUNCATED_IMAGE_REASON)
        case [] if not _has_all_samples(image):
            raise ImageError(_TRUNCATED_IMAGE_REASON)


def _has_all_samples(image: Any) -> bool:
    """Compare the decoded length with that of each valid bit depth, since PDFium does not expose BitsPerComponent."""
    raw, metadata = pypdfium2.raw, image.get_metadata()
    byte_count = raw.FPDFImageObj_GetImageDataDecoded(image, None, 0)
    if not metadata.bits_per_pixel:  # PDFium could not decode the first row
        return False
    if metadata.bits_per_pixel == 1:
        return bool(byte_count >= metadata.height * math.ceil(metadata.width / 8))
    component_count = _get_component_count(metadata, byte_count)
    for bit_depth in (16, 8, 4, 2, 1):
        row_size = math.ceil(metadata.width * component_count * bit_depth / 8)
        if (excess_bytes := byte_count - metadata.height * row_size) < 0:
            continue
        if bit_depth >= 8:
            return not excess_bytes or not _is_truncated_deflate(image)
        return bool(excess_bytes < row_size) and _count_colors(image) <= 1 << (bit_depth * component_count)
    return False


def _get_component_count(metadata: Any, byte_count: int) -> int:
    """Return the components per pixel. `bits_per_pixel` describes the bitmap, and is 24 for 16-bit grayscale too."""
    raw, color_space = pypdfium2.raw, metadata.colorspace
    if color_space == raw.FPDF_COLORSPACE_DEVICECMYK:
        return 4
    if color_space in (raw.FPDF_COLORSPACE_DEVICERGB, raw.FPDF_COLORSPACE_CALRGB, raw.FPDF_COLORSPACE_LAB):
        return 3
    if color_space in (raw.FPDF_COLORSPACE_ICCBASED, raw.FPDF_COLORSPACE_DEVICEN):
        return 1 if metadata.bits_per_pixel == 8 or byte_count == 2 * metadata.width * metadata.height else 3
    return 1


def _is_truncated_deflate(image: Any) -> bool:
    if image.get_filters() != ["FlateDecode"]:
        return False
    content, inflater = memoryview(image.get_data()), zlib.decompressobj()
    try:
        for offset in range(0, len(content), _INFLATE_CHUNK_BYTES):
            inflater.decompress(content[offset : offset + _INFLATE_CHUNK_BYTES])
    except zlib.error:  # a wrong checksum, which viewers ignore
        return False
    return not inflater.eof


def _count_colors(image: Any) -> int:
    """Count the distinct colors. Half of an 8-bit image has the length of a 4-bit one, but more colors."""
    bitmap = image.get_bitmap()
    try:
        pixels = np.atleast_3d(bitmap.to_numpy())[::4, ::4, :3]
        return len(np.unique(pixels @ 256 ** np.arange(pixels.shape[2])))
    finally:
        bitmap.close()
