"""TIFF decoding. tifffile lists the pages and decodes high bit depths and newer codecs, and Pillow decodes the rest."""

import io
import logging
import re
import struct
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import islice
from typing import Any, BinaryIO

from PIL import Image
lazy import tifffile

from ghfr.inputs.images.raster import TRUNCATED_REASON, PageHeader, Raster, compute_pixel_aspect_ratio
from ghfr.runtime.errors import ImageError

SIGNATURE = re.compile(rb"II[*+]\0|MM\0[*+]")
_MAX_IFD_COUNT = 10_000  # image file directories
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6  # PhotometricInterpretation values
_GRAY_AND_RGB = (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB)
_ALPHA_SAMPLE_TYPES = (1, 2)  # the ExtraSamples values for associated and unassociated alpha
# None, CCITT, LZW, JPEG, Deflate, PackBits, ThunderScan, LZMA and Zstandard. Pillow lists WebP, but lacks the codec.
_PILLOW_COMPRESSIONS = frozenset({1, 2, 3, 4, 5, 6, 7, 8, 32771, 32773, 32809, 32946, 34925, 50000})
_YCBCR_CONVERTING_COMPRESSIONS = frozenset({7, 33007, 34892})  # tifffile's JPEG decoder returns RGB

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # failures are reported as ImageError instead


def list_pages(file: BinaryIO, exit_stack: ExitStack) -> list[Callable[[], PageHeader]]:
    """Return a header reader for each page of `file` that is not a thumbnail or mask. `exit_stack` closes the TIFF."""
    tiff = exit_stack.enter_context(tifffile.TiffFile(file))
    pages = list[Any]()
    for page in islice(tiff.pages, _MAX_IFD_COUNT):
        pages += [page, *(getattr(page, "pages", None) or ())]  # the full image can be a SubIFD of its thumbnail
    if not pages:
        raise ImageError("the file is damaged (it has no page)")
    full_size_pages = [page for page in pages if not (page.is_reduced or page.is_mask)]
    return [partial(_read_header, file, page) for page in full_size_pages or pages[:1]]


def _read_header(file: BinaryIO, page: Any) -> PageHeader:
    segments = zip(page.dataoffsets, page.databytecounts, strict=False)
    if any(offset + byte_count > page.parent.filehandle.size for offset, byte_count in segments):
        raise ImageError(TRUNCATED_REASON)
    width, height = page.imagewidth, page.imagelength
    is_low_bit_depth = str(page.dtype) in ("None", "uint8", "bool")
    if page.compression in _PILLOW_COMPRESSIONS and (is_low_bit_depth or page.photometric not in _GRAY_AND_RGB):
        return PageHeader(width, height, partial(_decode_with_pillow, file, page))
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise _create_unsupported_error("compression", page.compression)
    is_converted_to_rgb = page.photometric == _YCBCR and page.compression in _YCBCR_CONVERTING_COMPRESSIONS
    if page.photometric not in (*_GRAY_AND_RGB, _PALETTE, _CMYK) and not is_converted_to_rgb:
        raise _create_unsupported_error("color space", page.photometric)
    return PageHeader(width, height, partial(_decode_with_tifffile, page), page.nbytes // max(width * height, 1))


def _create_unsupported_error(tag_name: str, value: object) -> ImageError:
    value_name = getattr(value, "name", value)
    return ImageError(
        f"its TIFF {tag_name} ({value_name}) is not supported; save it as an RGB TIFF with LZW, or as PNG"
    )


def _read_geometry(page: Any) -> tuple[int, float]:
    """Return the orientation and the pixel aspect ratio. Both default to 1."""
    orientation_tag = page.tags.valueof("Orientation", 1)
    orientation = int(orientation_tag) if orientation_tag in range(1, 9) else 1
    x_rational, y_rational = page.tags.valueof("XResolution"), page.tags.valueof("YResolution")
    if not all(isinstance(rational, tuple) and len(rational) == 2 for rational in (x_rational, y_rational)):
        return orientation, 1
    return orientation, compute_pixel_aspect_ratio(x_rational[0] * y_rational[1], y_rational[0] * x_rational[1])


def _decode_with_tifffile(page: Any) -> Raster:
    plane_count, _, height, width, sample_count = page.shaped
    array = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, height, width, samples)
    array = array.transpose(1, 2, 0, 3).reshape(height, width, plane_count * sample_count)
    if page.photometric == _PALETTE:
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        return Raster(palette.astype("uint8")[array[..., 0]], *_read_geometry(page))
    if page.photometric == _CMYK:
        cmyk = (array[..., :4] >> max(page.bitspersample - 8, 0)).astype("uint8")
        return Raster(Image.frombytes("CMYK", (width, height), cmyk.tobytes()), *_read_geometry(page))
    if array.dtype == "uint8" and page.bitspersample < 8:
        array = array * (255 // (2**page.bitspersample - 1))
    has_alpha = any(sample_type in _ALPHA_SAMPLE_TYPES for sample_type in page.extrasamples[:1])
    channel_count = (3 if page.photometric in (_RGB, _YCBCR) else 1) + has_alpha
    return Raster(array[..., :channel_count], *_read_geometry(page), is_min_white=page.photometric == _WHITE_IS_ZERO)


def _decode_with_pillow(file: BinaryIO, page: Any) -> Raster:
    """Decode a copy of `file` whose first IFD offset points at `page`, because Pillow cannot seek to a SubIFD."""
    file.seek(0)
    patched_file = io.BytesIO(file.read())
    tiff_format = page.parent.tiff
    patched_file.seek(tiff_format.offsetsize)
    patched_file.write(struct.pack(tiff_format.offsetformat, page.offset))
    image = Image.open(patched_file, formats=["TIFF"])
    orientation, pixel_aspect_ratio = _read_geometry(page)
    image.load()  # applies the orientation; those from 5 to 8 swap the axes
    return Raster(image, pixel_aspect_ratio=1 / pixel_aspect_ratio if orientation >= 5 else pixel_aspect_ratio)
