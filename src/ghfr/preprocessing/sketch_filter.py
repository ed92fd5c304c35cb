"""A filter that makes an image resemble a pencil sketch."""

import cv2
import numpy as np

from ghfr.runtime.array_types import UInt8Array


def apply_sketch_filter(image: UInt8Array, *, sigma: float, gamma: float) -> UInt8Array:
    """Divide `image` by its Gaussian blur, which turns uniform areas white and retains locally dark lines.

    Args:
        image: uint8 (height, width).
        sigma: The standard deviation of the blur in pixels.
        gamma: The exponent applied to the ratio. Larger values darken the lines.

    Returns:
        uint8 (height, width).
    """
    intensities = image.astype(np.float32) + 4
    ratios = np.minimum(intensities / cv2.GaussianBlur(intensities, (0, 0), sigma), 1)
    return np.asarray(np.rint(255 * ratios**gamma), np.uint8)
