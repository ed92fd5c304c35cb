"""Decoding of the single-page formats that Pillow parses. Invalid metadata is ignored if the pixel data is intact."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import Image, JpegImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base as Tag
lazy import imagecodecs
lazy import pillow_heif

from ghfr.inputs.images import flir_decoder
from ghfr.inputs.images.raster import PageHeader, Raster, compute_pixel_aspect_ratio
from ghfr.inputs.images.stream_repair import PNG_SIGNATURE, load_jpeg, open_repaired_png
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.errors import ImageError
from ghfr.runtime.notices import Notice

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "PPM", "WEBP", "JPEG2000", "GIF", "AVIF")
_JPEG_FORMATS = ("JPEG", "MPO")
_JPEG_SIGNATURE = b"\xff\xd8\xff"
_HEIF_BRAND_PREFIXES = (b"hei", b"hev", b"mif", b"msf")
_MULTICHANNEL_MODES = ("RGB", "RGBA", "LA")  # Pillow stores these with only 8 bits per sample
_HIGH_BIT_DEPTH_PIXEL_BYTES = 8  # four 16-bit samples
_PREFIX_BYTES = 1 << 20
_GIF_ASPECT_RATIO_OFFSET = 12
_OTHER_FRAMES_NOTICE = Notice("The file is animated, and only its first frame was read.", NoticeCode.OTHER_FRAMES)


def open_image(file: BinaryIO) -> Image.Image:
    """Parse the header of `file`, and return an image whose pixels are not yet decoded."""
    try:
        return Image.open(file, formats=_FORMATS)
    except (UnidentifiedImageError, ValueError) as error:
        prefix = _peek_prefix(file)
        if prefix.startswith(PNG_SIGNATURE):
            return open_repaired_png(file)
        if isinstance(error, ValueError):
            raise
        if prefix.startswith(_JPEG_SIGNATURE):
            _check_jpeg_supported(file)
        if prefix[4:8] != b"ftyp" or prefix[8:11] not in _HEIF_BRAND_PREFIXES:
            raise
    file.seek(0)
    return pillow_heif.HeifImageFile(file)  # type: ignore[no-untyped-call]


def read_header(file: BinaryIO) -> PageHeader:
    """Return the size of the image in `file`, with the decoder for its format and bit depth."""
    image = open_image(file)
    if image.format in _JPEG_FORMATS:
        return PageHeader(*image.size, partial(_decode_jpeg, file, image))
    if image.format == "PNG":
        file = image.fp  # type: ignore[attr-defined]  # it may be a repaired copy
    if image.format == "JPEG2000" and image.mode in _MULTICHANNEL_MODES and _read_jpeg_2000_bit_depth(file) > 8:
        return PageHeader(*image.size, partial(_decode_jpeg_2000, file), _HIGH_BIT_DEPTH_PIXEL_BYTES)
    if _is_high_bit_depth_color(image):
        return PageHeader(*image.size, partial(_decode_with_opencv, file, image), _HIGH_BIT_DEPTH_PIXEL_BYTES)
    return PageHeader(*image.size, partial(_decode_png if image.format == "PNG" else _decode_first_frame, file, image))


def wrap_image(image: Image.Image) -> PageHeader:
    """Return a header for the current frame of the caller's `image`."""
    return PageHeader(*image.size, partial(_load_raster, image))


def _peek_prefix(file: BinaryIO) -> bytes:
    """Return the first bytes of `file`, and restore its offset."""
    offset = file.tell()
    file.seek(0)
    prefix = file.read(_PREFIX_BYTES)
    file.seek(offset)
    return prefix


def _check_jpeg_supported(file: BinaryIO) -> None:
    """Raise `NotImplementedError` with the JPEG plugin's reason, such as 12-bit samples. `Image.open` discards it."""
    file.seek(0)
    try:
        JpegImagePlugin.JpegImageFile(file)
    except SyntaxError as error:
        if str(error).startswith("cannot handle"):
            raise NotImplementedError(f"the JPEG decoder {error}") from error


def _is_high_bit_depth_color(image: Image.Image) -> bool:
    """Return whether Pillow would keep only each sample's high byte, which can be constant in an infrared frame."""
    tiles = getattr(image, "tile", None)
    if image.mode not in _MULTICHANNEL_MODES or not tiles:
        return False
    decoder_arguments = tiles[0].args
    if image.format == "PPM":  # the last argument is the maximum sample value
        return not isinstance(decoder_arguments, str) and decoder_arguments[-1] > 255
    return image.format == "PNG" and ";16" in str(decoder_arguments)


def _read_jpeg_2000_bit_depth(file: BinaryIO) -> int:
    """Return the first component's bit depth, from the SIZ marker segment."""
    match = re.search(rb"\xff\x4f\xff\x51.{38}(.)", _peek_prefix(file), re.DOTALL)
    return (match[1][0] & 0x7F) + 1 if match else 8


def _load_raster(image: Image.Image) -> Raster:
    image.load()  # before reading tags: a PNG's can follow its pixels, and loading a TIFF applies its orientation
    return Raster(image, *_read_geometry(image))


def _decode_first_frame(file: BinaryIO, image: Image.Image) -> Raster:
    notices = (_OTHER_FRAMES_NOTICE,) if getattr(image, "is_animated", False) else ()
    raster = _load_raster(image)._replace(notices=notices)
    if image.format == "GIF" and (aspect_byte := _peek_prefix(file)[_GIF_ASPECT_RATIO_OFFSET]):  # Pillow ignores it
        return raster._replace(pixel_aspect_ratio=compute_pixel_aspect_ratio(64, aspect_byte + 15))
    return raster


def _decode_png(file: BinaryIO, image: Image.Image) -> Raster:
    try:
        return _decode_first_frame(file, image)
    except ValueError:  # Pillow rejected a chunk that follows the pixel data
        return _decode_first_frame(file, open_repaired_png(file))


def _decode_jpeg(file: BinaryIO, image: Image.Image) -> Raster:
    """Decode the first image only. An MPO file's other images show the same scene, so they need no notice."""
    raster = _load_raster(load_jpeg(file, image))
    return flir_decoder.decode_raw_frame(file, raster, image.size) if flir_decoder.is_radiometric(image) else raster


def _decode_jpeg_2000(file: BinaryIO) -> Raster:
    file.seek(0)
    return Raster(imagecodecs.jpeg2k_decode(file.read()))


def _decode_with_opencv(file: BinaryIO, image: Image.Image) -> Raster:
    file.seek(0)
    pixels = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ImageError("the file is damaged (its pixel data cannot be decoded)")
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA, pixels)
    metadata_image = Image.new("1", (1, 1))  # `image.getexif` would decode the pixels again
    metadata_image.info = image.info
    return Raster(pixels, *_read_geometry(metadata_image))


def _read_geometry(image: Image.Image) -> tuple[int, float]:
    """Return the EXIF orientation and the pixel aspect ratio. Both default to 1."""
    tags = _read_exif_tags(image)
    orientation_text = str(tags.get(Tag.Orientation)).strip("\0 ")  # some writers store it as a string
    orientation = int(orientation_text) if re.fullmatch("[2-8]", orientation_text) else 1
    densities = _get_header_densities(image) or (tags.get(Tag.XResolution), tags.get(Tag.YResolution))
    return orientation, compute_pixel_aspect_ratio(*densities)


def _read_exif_tags(image: Image.Image) -> Mapping[int, Any]:
    try:
        exif = image.getexif()
        return {tag: exif.get(tag) for tag in (Tag.Orientation, Tag.XResolution, Tag.YResolution)}
    except MemoryError:
        raise
    except Exception:  # Pillow raises many types for corrupt EXIF data
        return {}


def _get_header_densities(image: Image.Image) -> Any:
    """Return the horizontal and vertical pixel densities in the format's header, or None if it specifies none."""
    if image.format not in _JPEG_FORMATS:
        return image.info.get("dpi") or image.info.get("aspect") or image.info.get("resolution")
    densities = image.info.get("jfif_density", ())  # Pillow's "dpi" can be a single EXIF value repeated
    return densities if image.info.get("jfif_unit") or len(set(densities)) > 1 else None
