"""Detection of false-color thermal images, and inversion of their colormap to recover the intensities.

The luminance of a rainbow colormap is not monotonic in temperature, so a plain grayscale conversion distorts the face.
"""

import math
from functools import cache

import cv2
import numpy as np
lazy from matplotlib import colormaps

from ghfr.inputs.images.intensity_normalization import split_into_strips
from ghfr.runtime.array_types import BoolArray, Float32Array, UInt8Array
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.notices import Notice

_MATPLOTLIB_COLORMAPS = (
    "jet turbo rainbow gist_rainbow nipy_spectral hsv inferno magma plasma viridis hot gnuplot gnuplot2 CMRmap"
)
_OPENCV_COLORMAPS = {"jet": cv2.COLORMAP_JET, "rainbow": cv2.COLORMAP_RAINBOW, "parula": cv2.COLORMAP_PARULA}
# Thermal cameras' "iron" colormap, at equal steps from cold to hot. It differs slightly between manufacturers.
_IRON_CONTROL_POINTS = [
    (0, 0, 10),
    (45, 0, 140),
    (140, 0, 157),
    (195, 15, 140),
    (228, 70, 30),
    (243, 120, 0),
    (253, 175, 0),
    (255, 225, 40),
    (255, 255, 245),
]
_GRID_SIZE = 48  # sample points along each axis
_NEIGHBOR_OFFSETS = ((0, 0), (-1, -1), (-1, 2), (2, -1), (2, 2))  # rows and columns from a sample point
_PREFILTER_COLOR_COUNT = 24
_LOOKUP_BATCH_SIZE = 20_000  # colors
_MAX_GRAY_CHROMA = 40  # the difference between a color's largest and smallest channel
_MIN_MEDIAN_SATURATION = 150  # of 255; photos are less saturated
_MAX_MATCH_DISTANCE = 26  # Euclidean RGB distance to a colormap, which allows for JPEG artifacts
_MAX_EXACT_MATCH_DISTANCE = 5


def invert_false_color(pixels: UInt8Array) -> tuple[UInt8Array, Notice] | None:
    """Return the intensities and a notice if `pixels` uses a known colormap, and otherwise None.

    Both arrays are uint8 RGB of shape (height, width, 3). Gray margins and captions keep their intensity.
    """
    name = _detect_colormap(pixels)
    if name is None:
        return None
    message = f"The image is in false color, with a palette like {name}, and was converted back to intensities."
    return _invert_colormap(pixels, _load_colormaps()[name]), Notice(message, NoticeCode.FALSE_COLOUR)


def _detect_colormap(pixels: UInt8Array) -> str | None:
    """Return the name of the colormap that `pixels` uses, or None. The cheapest tests run first."""
    if (samples := _sample_colors(pixels)) is None:
        return None
    colors, is_smooth = samples
    hues, saturations, _ = np.asarray(cv2.cvtColor(colors[:, None], cv2.COLOR_RGB2HSV), np.uint8).reshape(-1, 3).T
    hue_bin_count = (np.bincount(hues // 10) > len(hues) / 100).sum()
    if not is_smooth.any() or hue_bin_count < 3 or np.median(saturations) < _MIN_MEDIAN_SATURATION:
        return None
    if not _may_match_colormap(colors[:: len(colors) // _PREFILTER_COLOR_COUNT + 1]):
        return None

    name, intensities, distances = _find_best_colormap(colors)
    is_match = distances < _MAX_MATCH_DISTANCE
    intensity_bin_count = (np.bincount(intensities[is_match] // 16) > len(intensities) / 200).sum()
    if is_match[is_smooth].mean() < 0.85 or intensity_bin_count < 5:
        return None
    if hue_bin_count >= 7:
        return name
    # A photo under red light is close to a colormap with few hues, so such a colormap requires a stricter match.
    is_exact_match = name == "iron" or np.median(distances[is_smooth]) <= _MAX_EXACT_MATCH_DISTANCE
    return name if is_match.mean() > 0.8 and is_exact_match else None


def _may_match_colormap(colors: UInt8Array) -> bool:
    """Return whether half of `colors` match one colormap. A few colors suffice to reject almost every photo."""
    distances_by_colormap = (_find_nearest_entries(colors, colormap)[1] for colormap in _load_colormaps().values())
    return any((distances < _MAX_MATCH_DISTANCE).mean() >= 0.5 for distances in distances_by_colormap)


def _find_best_colormap(colors: UInt8Array) -> tuple[str, UInt8Array, Float32Array]:
    """Return the name of the colormap with the lowest mean clipped distance, and its `_find_nearest_entries`."""
    matches = {name: _find_nearest_entries(colors, colormap) for name, colormap in _load_colormaps().items()}
    errors = {name: np.minimum(distances, 2 * _MAX_MATCH_DISTANCE).mean() for name, (_, distances) in matches.items()}
    best_name = min(errors, key=lambda name: float(errors[name]))
    return best_name, *matches[best_name]


def _sample_colors(pixels: UInt8Array) -> tuple[UInt8Array, BoolArray] | None:
    """Sample the chromatic region of a page, or return None if it has none.

    Returns:
        The uint8 colors, of shape (count, 3), and a mask of shape (count,) of those in smooth areas. At an edge, JPEG
        compression mixes colors into ones that no colormap contains.
    """
    if (region := _crop_chromatic_region(pixels)) is None:
        return None
    neighborhoods = np.array([_sample_grid(region, *offsets) for offsets in _NEIGHBOR_OFFSETS])
    colors = neighborhoods[0]
    is_chromatic = _is_chromatic(colors)
    if not is_chromatic.any():
        return None
    local_contrast = np.ptp(neighborhoods, axis=0).max(axis=-1)
    is_smooth = local_contrast <= np.quantile(local_contrast, 0.6)
    return colors[is_chromatic], is_smooth[is_chromatic]


def _crop_chromatic_region(pixels: UInt8Array) -> UInt8Array | None:
    """Return the bounding box of the chromatic sample points, or None if they are absent or too sparse in it."""
    is_chromatic = _is_chromatic(_sample_grid(pixels))
    rows = np.flatnonzero(is_chromatic.sum(axis=1) > 2)
    columns = np.flatnonzero(is_chromatic.sum(axis=0) > 2)
    if not (len(rows) and len(columns)):
        return None
    top, bottom, left, right = rows[0], rows[-1] + 1, columns[0], columns[-1] + 1
    min_chromatic_fraction = 0.15 if is_chromatic.mean() > 0.15 else 0.5
    if is_chromatic[top:bottom, left:right].mean() < min_chromatic_fraction:
        return None
    row_step, column_step = pixels.shape[0] / _GRID_SIZE, pixels.shape[1] / _GRID_SIZE
    row_slice = slice(int(top * row_step), math.ceil(bottom * row_step))
    column_slice = slice(int(left * column_step), math.ceil(right * column_step))
    return pixels[row_slice, column_slice]


def _sample_grid(pixels: UInt8Array, row_offset: int = 0, column_offset: int = 0) -> UInt8Array:
    """Return the colors on a regular grid, as uint8 of shape (_GRID_SIZE, _GRID_SIZE, 3)."""
    height, width = pixels.shape[:2]
    rows = (np.arange(_GRID_SIZE) * height // _GRID_SIZE + row_offset).clip(0, height - 1)
    columns = (np.arange(_GRID_SIZE) * width // _GRID_SIZE + column_offset).clip(0, width - 1)
    return np.asarray(pixels[rows[:, None], columns])


def _is_chromatic(colors: UInt8Array) -> BoolArray:
    red, green, blue = np.moveaxis(colors, -1, 0)
    chroma = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    return np.asarray(chroma > _MAX_GRAY_CHROMA)


@cache
def _load_colormaps() -> dict[str, Float32Array]:
    """Return each known colormap by name, as float32 RGB of shape (256, 3)."""
    ramp = np.arange(256, dtype=np.uint8)
    tables = {name: colormaps[name](ramp, bytes=True)[:, :3] for name in _MATPLOTLIB_COLORMAPS.split()}
    for name, colormap_id in _OPENCV_COLORMAPS.items():
        tables[f"OpenCV's {name}"] = cv2.applyColorMap(ramp, colormap_id).reshape(-1, 3)[:, ::-1]
    control_intensities = np.linspace(0, 255, len(_IRON_CONTROL_POINTS))
    iron_channels = [np.interp(ramp, control_intensities, channel) for channel in np.transpose(_IRON_CONTROL_POINTS)]
    tables["iron"] = np.transpose(iron_channels)
    return {name: np.asarray(table, np.float32) for name, table in tables.items()}


def _find_nearest_entries(colors: UInt8Array, colormap: Float32Array) -> tuple[UInt8Array, Float32Array]:
    """Return the uint8 index of the nearest entry to each of `colors` (count, 3), and its float32 distance."""
    values = colors.astype(np.float32)
    indices = (np.square(colormap).sum(axis=1) - 2 * values @ colormap.T).argmin(axis=1)
    return indices.astype(np.uint8), np.linalg.norm(values - colormap[indices], axis=1)


def _invert_colormap(pixels: UInt8Array, colormap: Float32Array) -> UInt8Array:
    """Replace each color by its index in `colormap`. A lookup table ensures that each color is matched only once."""
    gray = np.empty(pixels.shape[:2], np.uint8)
    lookup_table = np.full(1 << 24, -1, np.int16)
    channel_shifts = np.array([16, 8, 0], np.int32)
    for rows in split_into_strips(*gray.shape):
        packed_colors = (pixels[rows].astype(np.int32) << channel_shifts).sum(axis=2, dtype=np.int32)
        new_colors = np.unique(packed_colors[lookup_table[packed_colors] < 0])
        for batch in np.array_split(new_colors, len(new_colors) // _LOOKUP_BATCH_SIZE + 1):
            colors = (batch[:, None] >> channel_shifts).astype(np.uint8)
            intensities, distances = _find_nearest_entries(colors, colormap)
            is_caption = (distances > 2 * _MAX_MATCH_DISTANCE) & ~_is_chromatic(colors)
            lookup_table[batch] = np.where(is_caption, colors[:, 1], intensities)
        gray[rows] = lookup_table[packed_colors]
    return np.asarray(cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB), np.uint8)
