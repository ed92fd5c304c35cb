"""The types that all decoders return, their size limits, and conversion to upright RGB with square pixels."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ghfr.inputs.images.intensity_normalization import normalize_intensity, split_into_strips
from ghfr.runtime.array_types import UInt8Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import ImageError
from ghfr.runtime.notices import Notice

MAX_PIXELS = 80_000_000
MAX_DECODED_BYTES = 1_000_000_000  # only high-bit-depth images can reach it
PILLOW_PIXEL_BYTES = 4  # Pillow pads RGB to 32 bits
TOO_LARGE_REASON = f"it has over {MAX_PIXELS:,} pixels; scale it down"
TRUNCATED_REASON = "the file is damaged (it is truncated)"
_MIN_PIXEL_ELONGATION = 1.015
_MAX_PIXEL_ELONGATION = 4.5  # a fax can have 408×98 dpi; a larger ratio is an error in the header


class Raster(NamedTuple):
    """Decoded pixels as the file stores them, with the metadata that is needed to display them.

    Attributes:
        pixels: A Pillow image, or a numeric array of shape (height, width) or (height, width, 1 to 4).
        orientation: The EXIF orientation, from 1 to 8.
        pixel_aspect_ratio: A pixel's height divided by its width, before `orientation` is applied.
        is_min_white: The lowest sample value is white.
        metadata: The subject's attributes that the file specifies, by column name.
        notices: Warnings about how the file was decoded.
    """

    pixels: Image.Image | NDArray[Any]
    orientation: int = 1
    pixel_aspect_ratio: float = 1
    is_min_white: bool = False
    metadata: Mapping[str, str] = MappingProxyType({})
    notices: tuple[Notice, ...] = ()


class PageHeader(NamedTuple):
    """The size of a page and the function that decodes it, so that limits are checked before any allocation."""

    width: int
    height: int
    decode: Callable[[], Raster]
    bytes_per_pixel: int = PILLOW_PIXEL_BYTES

    @property
    def decoded_byte_count(self) -> int:
        """The estimated size of the decoded pixels."""
        return self.width * self.height * max(self.bytes_per_pixel, PILLOW_PIXEL_BYTES)

    def check_limits(self) -> None:
        """Raise `ImageError` if the page is empty, or exceeds `MAX_PIXELS` or `MAX_DECODED_BYTES`."""
        check_pixel_count(self.width, self.height)
        if self.decoded_byte_count > MAX_DECODED_BYTES:
            reason = f"its decoded samples take over {MAX_DECODED_BYTES // 10**6:,} MB; scale it down"
            raise ImageError(reason, code=ErrorCode.TOO_LARGE)


def check_pixel_count(width: int, height: int) -> None:
    """Raise `ImageError` if `width` × `height` is 0 or exceeds `MAX_PIXELS`."""
    if width * height > MAX_PIXELS:
        raise ImageError(TOO_LARGE_REASON, code=ErrorCode.TOO_LARGE)
    if width * height == 0:
        raise ImageError("it has no pixels")


def compute_pixel_aspect_ratio(*densities: Any) -> float:
    """Return a pixel's height divided by its width, from the horizontal and vertical `densities` in any one unit.

    The result is 1 if `densities` is malformed, or if the ratio is implausible or negligibly different from 1.
    """
    try:
        horizontal_density, vertical_density = map(float, densities)
        ratio = horizontal_density / vertical_density
    except TypeError, ValueError, ZeroDivisionError:
        return 1
    return ratio if ratio > 0 and _MIN_PIXEL_ELONGATION < max(ratio, 1 / ratio) < _MAX_PIXEL_ELONGATION else 1


def wrap_array(array: NDArray[Any]) -> PageHeader:
    """Return a header for `array`, which must have shape (height, width) or (height, width, 1, 3 or 4)."""
    if array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)) or not array.size:
        raise ImageError(f"its array has shape {array.shape}; expected (height, width) or (height, width, 3 or 4)")
    return PageHeader(array.shape[1], array.shape[0], lambda: Raster(array))


def render_raster(raster: Raster, background_color: str) -> UInt8Array:
    """Return `raster` upright with square pixels over `background_color`, as uint8 RGB of shape (height, width, 3)."""
    pixels = _convert_to_rgb(raster, background_color)
    if (ratio := raster.pixel_aspect_ratio) != 1:
        height, width = pixels.shape[:2]
        size = round(width / min(ratio, 1)), round(height * max(ratio, 1))  # always upsample, to lose no detail
        check_pixel_count(*size)
        pixels = np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC), np.uint8)
    return _apply_orientation(pixels, raster.orientation)


def _apply_orientation(pixels: UInt8Array, orientation: int) -> UInt8Array:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return np.ascontiguousarray(pixels)


def _convert_to_rgb(raster: Raster, background_color: str) -> UInt8Array:
    image = raster.pixels
    if not isinstance(image, Image.Image) or image.mode.startswith(("I", "F")):  # Pillow would clip these modes at 255
        array = _convert_to_uint8(np.atleast_3d(np.asarray(image)), raster.is_min_white)
        if array.shape[2] == 3:
            return array
        image = Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)
    strips = split_into_strips(image.height, image.width)
    if len(strips) == 1:
        return _composite_to_rgb(image, background_color)
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    for rows in strips:  # each Pillow operation copies its input, so strips limit peak memory
        pixels[rows] = _composite_to_rgb(image.crop((0, rows.start, image.width, rows.stop)), background_color)
    return pixels


def _composite_to_rgb(image: Image.Image, background_color: str) -> UInt8Array:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, background_color), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _convert_to_uint8(array: NDArray[Any], is_min_white: bool) -> UInt8Array:
    """Convert `array` of shape (height, width, channels). An alpha channel does not affect the intensity range."""
    if array.dtype.kind not in "buif":
        raise ImageError(f"its pixels have dtype {array.dtype}; expected booleans, integers or floats")
    if array.dtype == np.uint8 and not is_min_white:
        return array
    if array.shape[2] in (2, 4):
        return normalize_intensity(array[..., :-1], array[..., -1], is_min_white=is_min_white)
    return normalize_intensity(array, is_min_white=is_min_white)
