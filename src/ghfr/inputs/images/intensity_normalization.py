"""Conversion of high-bit-depth and floating-point images, which have no standard black and white levels, to 8 bits."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ghfr.runtime.array_types import BoolArray, Float32Array, UInt8Array
from ghfr.runtime.errors import ImageError

_MIN_NO_DATA_MAGNITUDE = 1e30  # larger magnitudes mark a missing value, as NaN does
_OUTLIER_MARGIN_FRACTION = 0.25  # of the filtered range; a pixel further outside that range is an outlier
_STRIP_PIXEL_COUNT = 2_000_000


def split_into_strips(height: int, width: int) -> list[slice]:
    """Return row slices that divide an image into strips small enough for temporary copies."""
    strip_height = max(_STRIP_PIXEL_COUNT // width, 1)
    return [slice(top, min(top + strip_height, height)) for top in range(0, height, strip_height)]


def normalize_intensity(
    array: NDArray[Any], alpha: NDArray[Any] | None = None, *, is_min_white: bool = False
) -> UInt8Array:
    """Map the intensity range of `array` linearly to 0-255, since a sensor may use a small part of its full range.

    The range is estimated with a median filter, which excludes hot and dead pixels. A missing value is replaced by the
    median of its neighbors or, if they are missing too, by the median of the image.

    Args:
        array: Samples of any numeric dtype, of shape (height, width, channels).
        alpha: Opacities of any numeric dtype, of shape (height, width). They are ignored if all are 0.
        is_min_white: The lowest value is white.

    Returns:
        A uint8 array of the same shape as `array`, with `alpha` appended as a further channel unless it is ignored.

    Raises:
        ImageError: No visible pixel is finite.
    """
    height, width, channel_count = array.shape
    max_alpha = 0 if alpha is None else float(np.nanmax(alpha))
    if not max_alpha:
        alpha = None
    stride = int(np.sqrt(height * width / _STRIP_PIXEL_COUNT)) + 1
    subsample = np.s_[::stride, ::stride]
    offset = _estimate_offset(array[subsample])
    values, is_missing = _convert_to_float32(array[subsample], offset)
    if alpha is not None and (is_visible := alpha[subsample] > 0).any():
        is_missing |= ~is_visible[..., None]
    if is_missing.all():
        raise ImageError("none of its pixels is a finite number")
    median = float(np.median(values[~is_missing])) if is_missing.any() else None
    filtered_values = _impute_missing(values, is_missing, median or 0)
    low, high = _estimate_range(values, filtered_values)
    del filtered_values
    fill_value = float(low + high) / 2 if median is None else median

    pixels = np.empty((height, width, channel_count + (alpha is not None)), np.uint8)
    for rows in split_into_strips(height, width):
        values, is_missing = _convert_to_float32(array[rows], offset)
        if is_missing.any():
            _impute_missing(values, is_missing, fill_value)
        values = (values.clip(low, high) - low) / np.float32((high - low) or 1) * 255
        pixels[rows, :, :channel_count] = np.rint(255 - values if is_min_white else values)
        if alpha is not None:
            pixels[rows, :, -1] = np.rint(np.nan_to_num(alpha[rows] / max_alpha).clip(0, 1) * 255)
    return pixels


def _estimate_offset(array: NDArray[Any]) -> float:
    """Return the value to subtract so that float32 can resolve intensities that are far from 0."""
    if np.can_cast(array.dtype, np.float32):
        return 0
    valid_values = array[np.abs(array) < _MIN_NO_DATA_MAGNITUDE]
    return float(np.median(valid_values)) if valid_values.size else 0


def _convert_to_float32(array: NDArray[Any], offset: float) -> tuple[Float32Array, BoolArray]:
    """Return a float32 copy of `array` minus `offset`, and the mask of its missing values."""
    with np.errstate(over="ignore"):
        values = (array - offset if offset else array).astype(np.float32, order="C")
    return values, ~(np.abs(values) < _MIN_NO_DATA_MAGNITUDE)


def _impute_missing(values: Float32Array, is_missing: BoolArray, fill_value: float) -> Float32Array:
    """Overwrite the missing `values` with their 3×3 medians, and return the median-filtered image."""
    values[is_missing] = fill_value
    filtered_values = np.asarray(cv2.medianBlur(values, 3), np.float32).reshape(values.shape)
    np.copyto(values, filtered_values, where=is_missing)
    return filtered_values


def _estimate_range(values: Float32Array, filtered_values: Float32Array) -> tuple[np.float32, np.float32]:
    """Return the minimum and maximum of `values`, excluding outliers relative to the range of `filtered_values`."""
    if min(filtered_values.shape[:2]) > 2:  # the median filter preserves a defective line at the border
        filtered_values = filtered_values[1:-1, 1:-1]
    low, high = filtered_values.min(), filtered_values.max()
    # Filtering removes thin lines on a uniform background. They are then the only content, so nothing is an outlier.
    margin = _OUTLIER_MARGIN_FRACTION * (high - low) or np.inf
    is_inlier = (values >= low - margin) & (values <= high + margin)
    return values.min(where=is_inlier, initial=low), values.max(where=is_inlier, initial=high)
