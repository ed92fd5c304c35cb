"""Upright SURF-64, implemented from the description by Bay, Ess, Tuytelaars and Van Gool (2008)."""

from dataclasses import dataclass

import cv2
import numpy as np

from ghfr.channels.patches.descriptors.pooling import pool_cells, transpose_pooled
from ghfr.preprocessing.patch_grid import PATCH_SIZE
from ghfr.runtime.array_types import Float32Array, Int32Array, UInt8Array
from ghfr.runtime.errors import check_setting

_REGIONS_PER_AXIS = 4
_SAMPLES_PER_REGION = 5  # along one axis
_SAMPLES_PER_AXIS = _REGIONS_PER_AXIS * _SAMPLES_PER_REGION
_WINDOW_SIGMA_SAMPLES = 3.3


@dataclass(frozen=True)
class Surf:
    """Sums of Haar wavelet responses in a window centered on a patch.

    Each of the 4×4 regions, in row-major order, has the Gaussian-weighted sums of dx, dy, |dx| and |dy| over 5×5
    samples. A response is a difference of sums of intensities in [0, 1], so a constant window gives zeros. Pixels are
    replicated beyond the image's border. Unlike Bay et al., this neither rotates the window nor normalizes the result.

    As with an integral image, wavelets are aligned to the pixel grid: a sample is rounded to the nearest pixel corner,
    and its wavelet has a radius of `scale` pixels, rounded and at least 1. The Gaussian is evaluated before rounding.

    Attributes:
        scale: The distance between samples in pixels, from 0.1 to 16, which is the s of Bay et al. The window is 20s
            wide, and a wavelet 2s.
    """

    scale: float = 1.6

    def __post_init__(self) -> None:
        check_setting("Surf.scale", self.scale, 0.1, 16)

    def describe(self, image: UInt8Array, tops: Int32Array, lefts: Int32Array) -> Float32Array:
        """Compute the descriptor of the 10×10 patch at each combination of `tops` and `lefts`.

        Args:
            image: A grayscale image, uint8 (height, width).
            tops: The patches' top edges in pixels, int32 (Y,).
            lefts: The patches' left edges in pixels, int32 (X,).

        Returns:
            The descriptors, float32 (Y, X, 64).
        """
        radius = max(round(self.scale), 1)
        # Beyond this padding the responses are constant, so replicating them is equivalent to replicating pixels.
        padded_image = np.pad(image.T, radius, mode="edge")
        step_filter, box_filter = np.repeat([-1.0, 1.0], radius), np.ones(2 * radius)
        # Filtering integer intensities is exact, so a constant window has no noise for normalization to amplify.
        dx, dy = (
            cv2.sepFilter2D(padded_image, cv2.CV_32F, y_filter, x_filter, borderType=cv2.BORDER_REPLICATE)
            for y_filter, x_filter in [(box_filter, step_filter), (step_filter, box_filter)]
        )
        maps = np.stack([dx, dy, abs(dx), abs(dy)], axis=1, dtype=np.float32) / np.float32(255)
        samples = np.arange(_SAMPLES_PER_AXIS).reshape(_REGIONS_PER_AXIS, -1) - (_SAMPLES_PER_AXIS - 1) / 2
        offsets = radius + PATCH_SIZE // 2 + np.rint(samples * self.scale)
        weights = np.exp(-0.5 * (samples / _WINDOW_SIGMA_SAMPLES) ** 2)
        return transpose_pooled(pool_cells(maps, offsets, weights, tops, lefts))
