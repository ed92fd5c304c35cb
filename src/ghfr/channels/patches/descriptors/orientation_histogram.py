"""The descriptor of the `default` and `patches` presets: gradient orientation histograms of log intensity."""

from dataclasses import dataclass

import cv2
import numpy as np

from ghfr.channels.patches.descriptors.pooling import bin_orientations, compute_gradients, pool_cells, transpose_pooled
from ghfr.preprocessing.patch_grid import PATCH_SIZE
from ghfr.runtime.array_types import Float32Array, Int32Array, UInt8Array
from ghfr.runtime.errors import check_setting

_CELLS_PER_AXIS = 6
_INTENSITY_OFFSET = 20  # added before the logarithm, so that noise in dark areas produces no strong gradients
_HISTOGRAM_EPSILON = np.float32(1e-5)  # gives a constant window a uniform histogram instead of rounding noise


@dataclass(frozen=True)
class Edges:
    """The square roots of 6×6 orientation histograms in row-major order, each pooled by a Gaussian of half a cell.

    Gradients are taken of log intensity, so an edge is as strong in shadow as in light. The square root increases the
    weight of faint pencil lines relative to a strong outline. Gradients are replicated beyond the image's border.

    Attributes:
        cell: The distance between cell centers in pixels, from 1 to 32.
        bins: The number of orientation bins in a histogram, from 2 to 64.
        signed: Whether orientations span 360 degrees, so that dark-to-light differs from light-to-dark.
        blur: The standard deviation in pixels of a Gaussian high-pass filter that is applied first, or 0 for none. The
            filter removes shading, and makes a step edge resemble a drawn line.
    """

    cell: int
    bins: int
    signed: bool = False
    blur: float = 0

    def __post_init__(self) -> None:
        check_setting("Edges.cell", self.cell, 1, 32, is_integer=True)
        check_setting("Edges.bins", self.bins, 2, 64, is_integer=True)
        check_setting("Edges.blur", self.blur, 0, 32)

    def describe(self, image: UInt8Array, tops: Int32Array, lefts: Int32Array) -> Float32Array:
        """Compute the descriptor of the 10×10 patch at each combination of `tops` and `lefts`.

        Args:
            image: A grayscale image, uint8 (height, width).
            tops: The patches' top edges in pixels, int32 (Y,).
            lefts: The patches' left edges in pixels, int32 (X,).

        Returns:
            The descriptors, float32 (Y, X, 36 · bins).
        """
        log_intensities = 255 * np.log(image.astype(np.float32) + _INTENSITY_OFFSET)
        if self.blur:
            log_intensities -= cv2.GaussianBlur(log_intensities, (0, 0), self.blur)
        dy, dx = compute_gradients(log_intensities)
        angles = np.arctan2(dy, dx) * (self.bins / (2 * np.pi if self.signed else np.pi))
        maps = bin_orientations(angles, np.sqrt(dx * dx + dy * dy), self.bins) + _HISTOGRAM_EPSILON
        taps = np.arange(-self.cell - 1, self.cell + 2)
        cell_coordinates = np.arange(_CELLS_PER_AXIS)[:, None] - (_CELLS_PER_AXIS - 1) / 2
        cell_centers = np.floor(self.cell * cell_coordinates + PATCH_SIZE / 2)
        weights = np.tile(np.exp(-2 * (taps / self.cell) ** 2), (_CELLS_PER_AXIS, 1))
        histograms = transpose_pooled(pool_cells(maps, cell_centers + taps, weights, tops, lefts))
        return np.sqrt(histograms, out=histograms)
