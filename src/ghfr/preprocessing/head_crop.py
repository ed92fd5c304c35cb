"""The region of an image that contains the head, and conversions between image and region coordinates.

A *region* is the content of a bounding box, possibly downscaled.
"""

import numpy as np

from ghfr.preprocessing.alignment import (
    CROP_HEIGHT,
    CROP_LANDMARKS,
    CROP_WIDTH,
    downscale_image,
    estimate_similarity_transform,
    invert_transform,
    rescale_points,
    resize_image,
    transform_points,
    warp_image,
)
from ghfr.runtime.array_types import BoolArray, Float64Array, UInt8Array

BoundingBox = tuple[int, int, int, int]  # left, top, right, bottom

_CROP_PIXEL_COORDINATES = np.dstack(np.meshgrid(np.arange(CROP_WIDTH), np.arange(CROP_HEIGHT))).astype(np.float64)
_MARGIN_PIXELS = 10  # around the head, at the scale of the aligned crop
_HEAD_CORNERS = np.array(
    [
        (x, y)
        for x in (-_MARGIN_PIXELS, CROP_WIDTH + _MARGIN_PIXELS)
        for y in (-_MARGIN_PIXELS, CROP_HEIGHT + _MARGIN_PIXELS)
    ],
    np.float64,
)


def compute_crop_to_image_transform(landmarks: Float64Array) -> Float64Array:
    """Return the transform (2, 3) from the aligned crop to an image that has `landmarks` (2 or 5, 2)."""
    return invert_transform(estimate_similarity_transform(landmarks, CROP_LANDMARKS))


def compute_head_box(image: UInt8Array, landmarks: Float64Array) -> BoundingBox:
    """Return the bounding box of the head at `landmarks`, with a margin, clipped to `image`."""
    corners = transform_points(_HEAD_CORNERS, compute_crop_to_image_transform(landmarks))
    box = np.clip([np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0))], 0, image.shape[1::-1])
    left, top, right, bottom = map(int, box.flat)
    return left, top, right, bottom


def get_out_of_bounds_mask(box: BoundingBox, landmarks: Float64Array) -> BoolArray:
    """Return the pixels (125, 100) of the aligned crop for `landmarks` that map to points outside `box`."""
    points = transform_points(_CROP_PIXEL_COORDINATES, compute_crop_to_image_transform(landmarks)) + 0.5
    return np.asarray(((points < box[:2]) | (points > box[2:])).any(axis=-1))


def crop_region(image: UInt8Array, box: BoundingBox, max_size: int) -> UInt8Array:
    """Return the region of `image` in `box`, with its longer side at most `max_size` pixels."""
    left, top, right, bottom = box
    return downscale_image(image[top:bottom, left:right], max_size)[0]


def to_region_coordinates(region: UInt8Array, box: BoundingBox, points: Float64Array) -> Float64Array:
    """Convert `points` from image coordinates to those of the `region` that was cropped at `box`."""
    return rescale_points(points - box[:2], _get_region_scale(region, box))


def to_image_coordinates(region: UInt8Array, box: BoundingBox, points: Float64Array) -> Float64Array:
    """Convert `points` from the coordinates of the `region` that was cropped at `box` to image coordinates."""
    return rescale_points(points, 1 / _get_region_scale(region, box)) + box[:2]


def align_region(
    region: UInt8Array, box: BoundingBox, landmarks: Float64Array | None, targets: Float64Array, width: int, height: int
) -> UInt8Array:
    """Warp `region` to `width` × `height`, so that `landmarks` are as close to `targets` (5, 2) as possible.

    `landmarks` and `box` are in image coordinates. If `landmarks` is None, the entire region is resized.

    Returns:
        The uint8 image, with `height` rows, `width` columns and the channels of `region`.
    """
    if landmarks is None:
        return resize_image(region, width, height)
    transform = estimate_similarity_transform(to_region_coordinates(region, box, landmarks), targets)
    return warp_image(region, transform, width, height)


def _get_region_scale(region: UInt8Array, box: BoundingBox) -> Float64Array:
    return np.asarray(region.shape[1::-1] / np.subtract(box[2:], box[:2]))
