"""Vector drawing primitives for synthetic faces: curves, and layers that are rasterized as a photo or as a sketch.

Points are float64 (n, 2) as (x, y), with y pointing down.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from ghfr.runtime.array_types import Float32Array, Float64Array

_SUBPIXEL_BITS = 4
_SUBPIXEL_SCALE = 1 << _SUBPIXEL_BITS

Knots = Sequence[tuple[float, float]] | Float64Array


@dataclass
class Layer:
    """A filled or stroked shape, with its appearance in both modalities.

    Attributes:
        points: One curve (n, 2), or several strokes (m, n, 2).
        color: The RGB color in a photo, in [0, 1].
        tone: The darkness in a sketch, from 0 for blank paper to 1 for solid graphite.
        opacity: From 0 to 1.
        blur: The standard deviation of a Gaussian blur, in pixels.
        line_width: The stroke width in pixels, or 0 to fill the curve.
        outline_opacity: The opacity of the outline in a sketch. Photos have no outlines.
        is_clipped: Whether the layer is clipped to the most recent unclipped layer.
    """

    points: Float64Array
    color: Float64Array
    tone: float
    opacity: float = 1
    blur: float = 0
    line_width: int = 0
    outline_opacity: float = 0
    is_clipped: bool = False


@cache
def get_spline_weights(knot_count: int, point_count: int) -> Float64Array:
    """Return the Catmull-Rom matrix (point_count, knot_count) that maps knots to points on their curve."""
    d = np.abs(np.linspace(0, knot_count - 1, point_count)[:, None] - np.arange(-1, knot_count + 1))  # distances
    weights = np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, np.where(d < 2, ((2.5 - d / 2) * d - 4) * d + 2, 0))
    return np.asarray(weights @ np.pad(np.eye(knot_count), ((1, 1), (0, 0)), mode="edge"))


def create_curve(*segments: Knots) -> Float64Array:
    """Interpolate a spline through each of `segments`, and concatenate them, with a corner where two meet."""
    return np.concatenate(
        [get_spline_weights(len(knots), 6 * len(knots) - 5) @ np.asarray(knots) for knots in segments]
    )


def create_symmetric_curve(half: Knots) -> Float64Array:
    """Interpolate a spline through the knots `half`, which end at x = 0, and through their mirror images."""
    return create_curve(np.concatenate([half, np.asarray(half)[-2::-1] * (-1, 1)]))


def create_ellipse(x: float, y: float, radius_x: float, radius_y: float, exponent: float = 1) -> Float64Array:
    """Return 33 points on an ellipse centered at (x, y). An `exponent` below 1 gives a squarer superellipse."""
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 33)).view(np.float64).reshape(-1, 2)
    return np.asarray(np.sign(circle) * np.abs(circle) ** exponent * (radius_x, radius_y) + (x, y))


def composite_layers(canvas: Float32Array, layers: list[Layer], *, is_sketch: bool) -> None:
    """Blend `layers`, in pixel coordinates, onto `canvas` in place. For speed, each touches only its bounding box.

    `canvas` is (height, width) for a sketch, and (height, width, 3) for a photo.
    """
    stencil = np.zeros(canvas.shape[:2], np.float32)
    for layer in layers:
        curves = np.rint(layer.points * _SUBPIXEL_SCALE).astype(np.int32).reshape(-1, *layer.points.shape[-2:])
        left, top, width, height = cv2.boundingRect(curves.reshape(-1, 2) >> _SUBPIXEL_BITS)
        padding = int(3 * layer.blur) + layer.line_width + 2
        x, y = max(left - padding, 0), max(top - padding, 0)
        box = np.s_[y : top + height + padding, x : left + width + padding]
        region = canvas[box]
        paths = list(curves - np.array([_SUBPIXEL_SCALE * x, _SUBPIXEL_SCALE * y], np.int32))
        passes = [(layer.line_width, layer.tone if is_sketch else layer.color, layer.opacity, layer.blur)]
        if is_sketch and layer.outline_opacity:
            passes.append((1, 1, layer.outline_opacity, 0))
        for pass_index, (line_width, color, opacity, blur) in enumerate(passes):
            mask = np.zeros(region.shape[:2], np.uint8)
            if line_width:
                cv2.polylines(mask, paths, False, 255, line_width, cv2.LINE_AA, _SUBPIXEL_BITS)
            else:
                cv2.fillPoly(mask, paths, 255, cv2.LINE_AA, _SUBPIXEL_BITS)
            alpha = (cv2.GaussianBlur(mask, (0, 0), blur) if blur else mask) * np.float32(opacity / 255)
            if layer.is_clipped:
                alpha *= stencil[box]
            elif pass_index == 0:
                stencil.fill(0)
                stencil[box] = alpha
            fill = cv2.merge([np.full(mask.shape, value, np.float32) for value in np.atleast_1d(color)])
            region[:] = cv2.blendLinear(fill, region, alpha, 1 - alpha)
