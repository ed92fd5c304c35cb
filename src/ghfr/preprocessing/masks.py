"""Masks that exclude parts of a probe from matching: named regions of the crop, mask images, and brush strokes."""

import base64
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from ghfr.inputs.images import reader
from ghfr.inputs.text_normalization import escape_surrogates
from ghfr.preprocessing.alignment import CROP_HEIGHT, CROP_WIDTH, resize_image
from ghfr.runtime.array_types import BoolArray, UInt8Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError, ImageError
from ghfr.runtime.filesystem import StrPath

_MAX_COORDINATE_PIXELS = 10**6
_MAX_LINE_THICKNESS_PIXELS = 32_767  # OpenCV's limit
_SUBPIXEL_BITS = 4
_MAX_ASPECT_RATIO_ERROR = 0.01  # between a mask image and its probe
_MAX_MIDTONE_FRACTION = 0.1  # an image with more is probably not a mask

_Y, _X = np.indices((CROP_HEIGHT, CROP_WIDTH))
_MIDLINE_DISTANCE = abs(_X - (CROP_WIDTH - 1) / 2)


def _select_rectangle(top: int, bottom: int, half_width: float) -> BoolArray:
    """Return the pixels of the crop inside a rectangle that is centered on the midline."""
    return np.asarray((top <= _Y) & (bottom > _Y) & (half_width > _MIDLINE_DISTANCE))


def _select_outside_ellipse(center_y: float, radius_x: float, radius_y: float) -> BoolArray:
    """Return the pixels of the crop outside an ellipse that is centered on the midline."""
    return np.asarray(np.hypot(_MIDLINE_DISTANCE / radius_x, (_Y - center_y) / radius_y) > 1)


# The pixels, bool (125, 100), of each facial region in a typical aligned crop. Regions may overlap.
REGIONS = {
    "hair": _select_outside_ellipse(75, 34, 36) & ~_select_rectangle(100, CROP_HEIGHT, 22),
    "forehead": _select_rectangle(30, 46, 30),
    "eyebrows": _select_rectangle(45, 55, 28),
    "eyes": _select_rectangle(53, 66, 27),
    "nose": _select_rectangle(62, 82, 12),
    "mouth": _select_rectangle(82, 98, 19),
    "chin": _select_rectangle(97, 118, 22),
    "ears": _select_rectangle(52, 88, 46) & (_MIDLINE_DISTANCE > 30),
    "outline": _select_outside_ellipse(70, 28, 35) & (_Y >= 45),
}


class MaskImage(NamedTuple):
    """A mask image: its `name` in results, and a binary `png` in which white marks the pixels to ignore."""

    name: str
    png: bytes


@dataclass(frozen=True)
class Stroke:
    """A brush stroke over the part of a probe to ignore.

    Attributes:
        width: The brush's diameter in pixels.
        path: One or more points (x, y), in the pixels of the probe image.

    Raises:
        GhfrError: `width` is not positive, or `path` is not a nonempty sequence of finite points.
    """

    width: float
    path: tuple[tuple[float, float], ...]

    def __post_init__(self) -> None:
        try:
            points = np.asarray(self.path, float).reshape(len(self.path), 2)
            is_path_valid = len(points) and np.abs(points).max() < _MAX_COORDINATE_PIXELS
            if not (is_path_valid and 0 < self.width < _MAX_COORDINATE_PIXELS):
                raise ValueError
        except (TypeError, ValueError) as error:
            raise GhfrError(
                "A stroke requires a positive `width` and a `path` of one or more (x, y) points, all in pixels and "
                f"less than {_MAX_COORDINATE_PIXELS:,}.",
                code=ErrorCode.BAD_MASK,
            ) from error
        object.__setattr__(self, "path", tuple(map(tuple, points.tolist())))


@dataclass(frozen=True)
class Mask:
    """The parts of a probe to ignore.

    Attributes:
        regions: Keys of `REGIONS`, which apply to the aligned crop.
        images: Mask images, which apply to the probe image.
        strokes: Brush strokes, which apply to the probe image.
    """

    regions: tuple[str, ...] = ()
    images: tuple[MaskImage, ...] = ()
    strokes: tuple[Stroke, ...] = ()

    def __post_init__(self) -> None:
        for name in self.regions:
            if name not in REGIONS:
                raise _create_unknown_region_error(name)

    @property
    def names(self) -> tuple[str, ...]:
        """The labels of this mask's components in results. All strokes share the label "paint"."""
        stroke_names = ["paint"] if self.strokes else []
        return (*self.regions, *(image.name for image in self.images), *stroke_names)

    @cached_property
    def region_pixels(self) -> BoolArray:
        """The union of the named regions in the aligned crop, bool (125, 100)."""
        pixels = np.zeros((CROP_HEIGHT, CROP_WIDTH), bool)
        for name in self.regions:
            pixels |= REGIONS[name]
        return pixels

    def rasterize_markings(self, probe_pixels: UInt8Array) -> BoolArray:
        """Return the union of the mask images and strokes at the size of `probe_pixels`, bool (height, width)."""
        height, width = probe_pixels.shape[:2]
        is_marked = np.zeros((height, width), bool)
        for image in self.images:
            mask_pixels = reader.decode_image(image.png)[..., 0]
            mask_height, mask_width = mask_pixels.shape
            if abs(mask_width / mask_height * height / width - 1) > _MAX_ASPECT_RATIO_ERROR:
                sizes = f"it is {width}×{height} pixels but the mask is {mask_width}×{mask_height}"
                raise ImageError(f"{sizes}; draw the mask on the probe", code=ErrorCode.BAD_MASK)
            is_marked |= resize_image(mask_pixels, width, height) > 0
        for stroke in self.strokes:
            path = np.array([stroke.path[0], *stroke.path])  # OpenCV needs two points to draw a dot
            points = np.rint(path * 2**_SUBPIXEL_BITS).astype(np.int32)
            thickness = min(max(round(stroke.width), 1), _MAX_LINE_THICKNESS_PIXELS)
            cv2.polylines(is_marked.view(np.uint8), [points], False, 1, thickness, shift=_SUBPIXEL_BITS)
        return is_marked

    def to_json(self) -> dict[str, Any]:
        """Return the stored representation of this mask."""
        return {
            "regions": list(self.regions),
            "drawn": [{"name": image.name, "png": base64.b64encode(image.png).decode()} for image in self.images],
            "paint": [{"width": stroke.width, "path": [*map(list, stroke.path)]} for stroke in self.strokes],
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Create a mask from the result of `to_json`."""
        return cls(
            tuple(stored["regions"]),
            tuple(MaskImage(image["name"], base64.b64decode(image["png"])) for image in stored["drawn"]),
            tuple(Stroke(stroke["width"], stroke["path"]) for stroke in stored["paint"]),
        )


_ImageSource = StrPath | bytes | NDArray[Any]
MaskSpec = _ImageSource | Stroke | Iterable[_ImageSource | Stroke] | None


def parse_mask(ignore: MaskSpec) -> Mask | None:
    """Convert the public `ignore` argument to a `Mask`.

    Args:
        ignore: One item or an iterable of items. An item is a string of region names separated by commas or spaces, a
            mask image (a path, a file's bytes or an array) in which white marks the pixels to ignore, or a `Stroke`.

    Returns:
        The mask, or None if it excludes nothing.

    Raises:
        GhfrError: An item is neither a known region nor a usable mask image.
    """  # noqa: DOC501 (ruff mistakes the error factory for an exception class)
    is_single_item = isinstance(ignore, str | os.PathLike | bytes | np.ndarray | Stroke)
    items: Any = [ignore] if is_single_item else ignore or ()
    regions, images, strokes = [], [], []
    for item in items:
        words = item.casefold().replace(",", " ").split() if isinstance(item, str) else []
        if words and set(words) <= REGIONS.keys():
            regions += words
        elif isinstance(item, Stroke):
            strokes.append(item)
        elif isinstance(item, bytes | np.ndarray):
            images.append(_read_mask_image(item, "a mask"))
        elif Path(item).is_file():
            images.append(_read_mask_image(item, f"the mask {escape_surrogates(item)}"))
        else:
            raise _create_unknown_region_error(str(item))
    mask = Mask(tuple(dict.fromkeys(regions)), tuple(images), tuple(strokes))
    return mask if mask.names else None


def _create_unknown_region_error(name: str) -> GhfrError:
    message = f"Cannot ignore {name!r}. Specify a mask image, or one or more of these regions: {', '.join(REGIONS)}."
    return GhfrError(message, code=ErrorCode.BAD_MASK)


def _read_mask_image(source: _ImageSource, name: str) -> MaskImage:
    """Decode `source` and binarize it. Transparent pixels are black."""
    try:
        with reader.open_document(source) as document:
            gray = cv2.cvtColor(document.read_page(1, "black").pixels, cv2.COLOR_RGB2GRAY)
    except ImageError as error:
        raise ImageError(error.reason, name, code=ErrorCode.BAD_MASK) from error
    midtone_fraction = np.mean((gray > 32) & (gray < 224))
    if midtone_fraction > _MAX_MIDTONE_FRACTION or gray.max() < 128:
        message = f"Cannot use {name}. A mask is white where the probe is to be ignored, and black elsewhere."
        raise GhfrError(message, code=ErrorCode.BAD_MASK)
    return MaskImage(name, reader.encode_image(gray >= 128, "PNG"))
