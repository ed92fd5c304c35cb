"""The `Face` type: an aligned grayscale crop for the patch channel, and a color image of the head for networks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ghfr.inputs.images import reader
from ghfr.inputs.sample import append_part_suffix
from ghfr.preprocessing.alignment import CROP_HEIGHT, CROP_LANDMARKS, CROP_WIDTH, rescale_points
from ghfr.preprocessing.head_crop import (
    BoundingBox,
    align_region,
    compute_crop_to_image_transform,
    get_out_of_bounds_mask,
)
from ghfr.preprocessing.patch_grid import compute_patch_coverage
from ghfr.runtime.array_types import BoolArray, Float64Array, UInt8Array
from ghfr.runtime.notices import Notice

_MAX_OUT_OF_BOUNDS_FRACTION = 0.12  # of the crop; with more outside the image, the face is considered truncated
_MAX_IGNORED_PATCH_FRACTION = 0.25  # of a patch's pixels; with more ignored, the patch is not scored


@dataclass(frozen=True, eq=False)
class Face:
    """A detected and aligned face.

    Attributes:
        image: The name of the input image.
        sha256: The digest of the input file, or of the RGB pixels if the input was not a file.
        landmarks: float64 (2 or 5, 2) as (x, y) in the input image, or None if the input was already aligned.
        crop: The aligned grayscale crop, uint8 (125, 100).
        portrait: A color JPEG of the head with a margin, at most 512 pixels on its longer side.
        frame: The bounding box of `portrait` in the input image, as (left, top, right, bottom).
        ignored: bool (125, 100), the pixels of a probe's crop that are excluded from matching, or None if none are.
        metadata: The subject's metadata that the file itself contains, as an ANSI/NIST-ITL file does.
        painted: This face with the `ignored` pixels filled in, which networks use instead. None if none are ignored.
        page: The page number from 1, or None if the file has one page.
        number: The face's number on its page from 1, or None if the page has one face.
        notices: Warnings about how the image was read.
        feature_cache: Features that channels computed from this face alone, or None unless `with_feature_cache` created
            the face.
    """

    image: str
    sha256: str
    landmarks: Float64Array | None
    crop: UInt8Array
    portrait: bytes
    frame: BoundingBox
    ignored: BoolArray | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    painted: Face | None = field(default=None, repr=False)
    page: int | None = None
    number: int | None = None
    notices: tuple[Notice, ...] = ()
    feature_cache: dict[object, Any] | None = field(default=None, init=False, repr=False)

    @classmethod
    def from_crop(cls, crop: UInt8Array, *, aligned: bool) -> Self:
        """Create a face of which only the aligned crop is available.

        Args:
            crop: uint8 (125, 100).
            aligned: Whether the original input was already aligned, so that the face has no landmarks.

        Returns:
            An unnamed face whose portrait is `crop`.
        """
        landmarks = None if aligned else CROP_LANDMARKS
        return cls("", "", landmarks, crop, reader.encode_image(crop, "BMP"), (0, 0, CROP_WIDTH, CROP_HEIGHT))

    @property
    def title(self) -> str:
        """The image's name, followed by any page and face number."""
        return append_part_suffix(self.image, self.page, self.number)

    @property
    def truncation_mask(self) -> BoolArray | None:
        """The pixels (125, 100) of the crop that are outside the input image, or None if they are at most 12%."""
        if self.landmarks is None:
            return None
        mask = get_out_of_bounds_mask(self.frame, self.landmarks)
        return mask if mask.mean() > _MAX_OUT_OF_BOUNDS_FRACTION else None

    @property
    def patch_mask(self) -> BoolArray | None:
        """The patches to score, bool (PATCH_COUNT,), or None if no pixel is ignored."""
        if self.ignored is None:
            return None
        return compute_patch_coverage(self.ignored).ravel() <= _MAX_IGNORED_PATCH_FRACTION

    @property
    def place(self) -> Float64Array:
        """The affine transform from crop coordinates to input image coordinates, float64 (2, 3)."""
        if self.landmarks is not None:
            return compute_crop_to_image_transform(self.landmarks)
        scale = np.divide(self.frame[2:], (CROP_WIDTH, CROP_HEIGHT))
        return np.column_stack([np.diag(scale), (scale - 1) / 2])

    def with_feature_cache(self) -> Self:
        """Enable caching of features, which saves running a network again if the face is encoded more than once.

        Returns:
            This face if it has a cache, and otherwise a copy with an empty one.
        """
        if self.feature_cache is not None:
            return self
        copy = replace(self)
        object.__setattr__(copy, "feature_cache", {})  # not an `__init__` argument, so that `replace` drops the cache
        return copy

    def view(self, zoom: int) -> UInt8Array:
        """Render the aligned crop in color.

        Args:
            zoom: The magnification.

        Returns:
            RGB pixels, uint8 (125 · zoom, 100 · zoom, 3).
        """
        return self.warp(rescale_points(CROP_LANDMARKS, zoom), CROP_WIDTH * zoom, CROP_HEIGHT * zoom)

    def warp(self, targets: ArrayLike, width: int, height: int) -> UInt8Array:
        """Align the portrait to a landmark template with a similarity transform. Without landmarks it is resized.

        Args:
            targets: (5, 2), the output coordinates (x, y) of the eyes, the nose tip and the mouth corners.
            width: The output width in pixels.
            height: The output height in pixels.

        Returns:
            RGB pixels, uint8 (height, width, 3).
        """
        head = reader.decode_image(self.portrait)
        return align_region(head, self.frame, self.landmarks, np.asarray(targets), width, height)
