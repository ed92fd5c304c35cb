"""The geometry of the aligned crop, and the similarity transforms that align a face to it.

Points are float64 (..., 2) as (x, y) in pixels, with pixel centers at integer coordinates. A transform is a float64
(2, 3) affine matrix.
"""

import cv2
import numpy as np

from ghfr.runtime.array_types import Float64Array, UInt8Array

CROP_WIDTH, CROP_HEIGHT = 100, 125

# The eyes, nose tip and mouth corners of a typical face, with the eyes one unit apart and centered on the origin.
MEAN_SHAPE = np.array([(-0.5, 0), (0.5, 0), (0, 0.54), (-0.43, 0.96), (0.43, 0.96)])
# The crop includes the entire head, because the hair and the outline carry much of a sketch's identity information.
CROP_LANDMARKS = MEAN_SHAPE * 31 + ((CROP_WIDTH - 1) / 2, 59)


def estimate_similarity_transform(points: Float64Array, targets: Float64Array) -> Float64Array:
    """Return the least-squares similarity transform from `points` (n, 2) to the first n of `targets`."""
    source, target = points @ (1, 1j), targets[: len(points)] @ (1, 1j)  # as complex numbers
    centered_source = source - source.mean()
    multiplier = np.vdot(centered_source, target) / np.vdot(centered_source, centered_source)  # rotates and scales
    translation = target.mean() - multiplier * source.mean()
    return np.array(
        [(multiplier.real, -multiplier.imag, translation.real), (multiplier.imag, multiplier.real, translation.imag)]
    )


def transform_points(points: Float64Array, transform: Float64Array) -> Float64Array:
    """Apply `transform` to `points`."""
    return points @ transform[:, :2].T + transform[:, 2]


def invert_transform(transform: Float64Array) -> Float64Array:
    """Return the inverse of `transform`."""
    return np.asarray(cv2.invertAffineTransform(transform), np.float64)


def rescale_points(points: Float64Array, scale: float | Float64Array) -> Float64Array:
    """Return the coordinates of `points` after their image is resized by `scale`, which is a scalar or (x, y)."""
    return (points + 0.5) * scale - 0.5


def downscale_image(image: UInt8Array, max_size: int) -> tuple[UInt8Array, Float64Array]:
    """Return `image` with its longer side at most `max_size` pixels, and the scale factors (x, y).

    An image that is already small enough is returned without a copy.
    """
    size = np.array(image.shape[1::-1])
    if size.max() <= max_size:
        return image, np.ones(2)
    width, height = np.maximum(np.rint(size * max_size / size.max()), 1).astype(int)
    return resize_image(image, width, height), (width, height) / size


def resize_image(image: UInt8Array, width: int, height: int) -> UInt8Array:
    """Resize `image` to `width` × `height`, with area interpolation if it becomes narrower and bilinear otherwise."""
    interpolation = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, (width, height), interpolation=interpolation), np.uint8)


def warp_image(image: UInt8Array, transform: Float64Array, width: int, height: int) -> UInt8Array:
    """Warp `image` by the similarity `transform` to `width` × `height`, with anti-aliasing and replicated borders."""
    scale = np.hypot(*transform[0, :2])
    filtered = cv2.GaussianBlur(image, (0, 0), 0.5 * np.sqrt(scale**-2 - 1)) if scale < 1 else image
    return np.asarray(cv2.warpAffine(filtered, transform, (width, height), borderMode=cv2.BORDER_REPLICATE), np.uint8)
