"""The procedural geometry and colors of a synthetic identity, as a stack of layers.

Coordinates are in face units: the origin is between the eyes, which are about one unit apart, and y points down. Most
features are defined for x > 0 and then mirrored. Changing the order of the random draws changes every face.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ghfr.demo.drawing import Layer, create_curve, create_ellipse, create_symmetric_curve, get_spline_weights
from ghfr.runtime.array_types import Float64Array

_SKIN_COLORS = np.array([(250, 218, 198), (230, 188, 160), (200, 152, 118), (158, 112, 84), (108, 74, 58)]) / 255
_HAIR_COLORS = (
    np.array([(26, 22, 24), (50, 35, 28), (92, 60, 38), (146, 78, 42), (200, 164, 104), (176, 174, 172)]) / 255
)
_IRIS_COLORS = np.array([(48, 30, 22), (90, 56, 30), (92, 108, 66), (82, 120, 152)]) / 255
_BLACK = np.array([0.09, 0.06, 0.06])
_WHITE = np.array([0.95, 0.93, 0.91])
_REFLECTIONS = np.array([(-1, 1), (1, 1)])  # multipliers of (x, y) for the left and right halves of the image


class _Head(NamedTuple):
    """The colors and proportions that several features share. Widths are measured from the midline."""

    skin_darkness: float  # a fractional index into `_SKIN_COLORS`
    skin_color: Float64Array
    hair_color: Float64Array
    clothing_color: Float64Array
    half_width: float
    top_y: float
    eye_x: float
    nose_y: float
    mouth_x: float
    mouth_y: float
    chin_y: float
    neck_x: float
    contour: Float64Array


class _Hairstyle(NamedTuple):
    volume: float  # the distance that the hair extends beyond the skull
    length: float  # the y of the ends of long hair, or 0 for short hair
    sideburn_y: float
    crown: Float64Array  # knots from the top of the hair to one side


def generate_face_layers(rng: Generator) -> tuple[list[Layer], Float64Array]:
    """Draw an identity from `rng`, and return its layers from back to front, and its landmarks (5, 2)."""
    head = _sample_head(rng)
    hairstyle = _sample_hairstyle(rng, head)
    layers = [
        *_generate_back_hair(rng, head, hairstyle),
        *_generate_torso_and_ears(rng, head),
        *_generate_skin(rng, head),
        *_generate_beard(rng, head, hairstyle),
        *_generate_nose(rng, head.nose_y, head.skin_color),
        *_generate_mouth(rng, head.mouth_x, head.mouth_y, head.skin_color),
        *_generate_eyes(rng, head.eye_x, head.skin_color, head.hair_color),
        *_generate_front_hair(rng, head, hairstyle),
        *_generate_glasses(rng, head),
    ]
    eyes = (-head.eye_x, 0), (head.eye_x, 0)
    mouth_corners = (-head.mouth_x, head.mouth_y), (head.mouth_x, head.mouth_y)
    return layers, np.array([*eyes, (0, head.nose_y), *mouth_corners])


def _sample_head(rng: Generator) -> _Head:
    skin_darkness = rng.uniform(0, len(_SKIN_COLORS) - 1)
    skin_index = int(skin_darkness)
    skin_color = _SKIN_COLORS[skin_index] + skin_darkness % 1 * np.diff(_SKIN_COLORS, axis=0)[skin_index]
    hair_color = _HAIR_COLORS[rng.integers(6 if skin_darkness < 2.2 else 2)] * rng.uniform(0.85, 1.1)
    clothing_color = rng.uniform(0.15, 0.5, 3) + rng.uniform(0, 0.25)
    eye_x, nose_y, mouth_x = rng.uniform(0.475, 0.525), rng.uniform(0.52, 0.72), rng.uniform(0.32, 0.47)
    half_width, top_y = rng.uniform(1, 1.2), rng.uniform(-1.6, -1.42)
    mouth_y = nose_y + rng.uniform(0.38, 0.5)
    chin_y = mouth_y + rng.uniform(0.6, 0.8)
    jaw_x, neck_x = half_width * rng.uniform(0.72, 0.88), half_width * rng.uniform(0.52, 0.66)
    contour_knots = [
        (0, top_y),
        (half_width * 0.75, top_y + 0.3),
        (half_width, -0.4),
        (half_width * rng.uniform(0.95, 1.02), 0.4),
        (jaw_x, mouth_y + rng.uniform(0, 0.12)),
        (rng.uniform(0.32, 0.5), chin_y - 0.13),
        (0, chin_y),
    ]
    colors = skin_color, hair_color, clothing_color
    proportions = half_width, top_y, eye_x, nose_y, mouth_x, mouth_y, chin_y, neck_x
    return _Head(skin_darkness, *colors, *proportions, create_symmetric_curve(contour_knots))


def _sample_hairstyle(rng: Generator, head: _Head) -> _Hairstyle:
    volume = rng.uniform(0.04, 0.26)
    length = rng.uniform(0.9, 2.2) * (rng.random() < 0.42)
    sideburn_y = rng.uniform(-0.2, 0.15)
    outline = create_ellipse(0, -0.5, head.half_width + volume, head.top_y + 0.38 - volume, rng.uniform(0.8, 1))
    return _Hairstyle(volume, length, sideburn_y, outline[8::-2])


def _create_shadow(
    points: Float64Array, skin_color: Float64Array, opacity: float, blur: float, line_width: int = 0
) -> Layer:
    return Layer(points, skin_color * (0.52, 0.42, 0.4), 0.7, opacity, blur, line_width, is_clipped=True)


def _generate_hair_section(
    rng: Generator, outer_edge: Float64Array, inner_edge: Float64Array, color: Float64Array
) -> Iterator[Layer]:
    """Yield a fill between two curves with equal point counts, and dark and light strands that follow them."""
    tone = 0.72 - 0.8 * color.mean()
    yield Layer(np.concatenate([outer_edge, inner_edge[::-1]]), color, tone, outline_opacity=0.7)
    for strand_color, strand_tone in ((color * 0.5, 1), (color * 1.2 + 0.12, 0.05)):
        indices = rng.integers(len(outer_edge) - 9, size=(36, 1)) + np.arange(10)
        strands = outer_edge[indices] + rng.random((36, 1, 1)) * (inner_edge - outer_edge)[indices]
        yield Layer(strands, strand_color, strand_tone, 0.4, line_width=1, is_clipped=True)


def _generate_back_hair(rng: Generator, head: _Head, hairstyle: _Hairstyle) -> Iterator[Layer]:
    if not hairstyle.length:
        return
    middle = head.half_width + hairstyle.volume + rng.uniform(0, 0.1), hairstyle.length / 2
    end = head.half_width + rng.uniform(0, 0.25), hairstyle.length
    edge = create_curve([*hairstyle.crown, middle, end, (0.5, hairstyle.length + 0.1)])
    for reflection in _REFLECTIONS:
        yield from _generate_hair_section(rng, edge * reflection, edge * reflection * (0.3, 1), head.hair_color * 0.8)


def _generate_front_hair(rng: Generator, head: _Head, hairstyle: _Hairstyle) -> Iterator[Layer]:
    """Yield each half of the hair, from the parting down to one ear."""
    half_width = head.half_width
    parting_x, hairline_y = rng.uniform(-0.5, 0.5), head.top_y + rng.uniform(0.25, 0.65)
    is_curly = not hairstyle.length and rng.random() < 0.35
    wave_amplitude = 0.035 * is_curly
    sideburn = half_width + (hairstyle.volume if hairstyle.length else 0.02), hairstyle.sideburn_y
    outer_edge = create_curve([*hairstyle.crown, sideburn])
    waves = wave_amplitude * np.sin(np.arange(len(outer_edge))[:, None] * 1.4 + (0, 1.6))
    for reflection in _REFLECTIONS:
        inner_knots = [
            (parting_x * reflection[0] - 0.02, hairline_y),
            (half_width * rng.uniform(0.55, 0.8), min(hairline_y + rng.uniform(0, 0.45), -0.62)),
            (half_width - rng.uniform(0.07, 0.14), -0.4),
            (half_width - 0.04, hairstyle.sideburn_y + 0.1),
        ]
        inner_edge = create_curve(inner_knots)
        inner_edge = get_spline_weights(len(inner_edge), len(outer_edge)) @ inner_edge
        yield from _generate_hair_section(
            rng, (outer_edge + waves) * reflection, (inner_edge + waves / 2) * reflection, head.hair_color
        )


def _generate_torso_and_ears(rng: Generator, head: _Head) -> Iterator[Layer]:
    """Yield the shoulders and the neck, and then for each side any collar and the ear."""
    neck_x, skin_color = head.neck_x, head.skin_color
    shoulder_y, neckline_depth = head.chin_y + rng.uniform(0, 0.15), rng.uniform(0.25, 0.65)
    neckline_y = shoulder_y + neckline_depth
    neckline_middle = neck_x * rng.uniform(0.5, 0.85), shoulder_y + neckline_depth * 0.65
    neckline = create_symmetric_curve([(neck_x + 0.06, shoulder_y), neckline_middle, (0, neckline_y)])
    shoulder = create_curve([(neck_x, shoulder_y - 0.05), (1.2, shoulder_y + 0.25), (1.9, shoulder_y + 0.6), (2.2, 4)])
    neck = create_curve([(neck_x, 0.8), (neck_x, shoulder_y - 0.2), (neck_x + 0.06, shoulder_y)])
    yield Layer(np.concatenate([shoulder, shoulder[::-1] * (-1, 1)]), head.clothing_color, 0.16, outline_opacity=0.7)
    yield Layer(np.concatenate([neck, neckline, neck[::-1] * (-1, 1)]), skin_color * 0.92, 0.03, outline_opacity=0.7)
    yield _create_shadow(create_ellipse(0.05, head.chin_y - 0.25, neck_x * 1.2, 0.42), skin_color, 0.6, 4)

    nape, button, collar_tip = (neck_x, shoulder_y - 0.15), (0, neckline_y - 0.03), (neck_x * 0.8, neckline_y + 0.25)
    collar = create_curve(
        [nape, (neck_x + 0.22, shoulder_y + 0.2), collar_tip],
        [collar_tip, button],
        [button, (neck_x * 0.7, shoulder_y + neckline_depth / 3), nape],
    )
    ear_width, ear_y, ear_half_height = rng.uniform(0.1, 0.2), rng.uniform(0.15, 0.32), rng.uniform(0.26, 0.37)
    has_collar = rng.random() < 0.45
    ear_knots = [(-0.1, -0.4), (ear_width / 2, -1), (ear_width, -0.5), (ear_width * 0.6, 0.5), (-0.1, 1)]
    ear, ear_position = create_curve(ear_knots) * (1, ear_half_height), np.array([head.half_width, ear_y])
    for reflection in _REFLECTIONS:
        if has_collar:
            yield Layer(collar * reflection, head.clothing_color / 2 + 0.5, 0, outline_opacity=0.7)
        yield Layer((ear + ear_position) * reflection, skin_color * (0.95, 0.88, 0.87), 0.06, outline_opacity=0.75)
        yield _create_shadow((ear * 0.55 + ear_position) * reflection, skin_color, 0.7, 1, line_width=2)


def _generate_skin(rng: Generator, head: _Head) -> Iterator[Layer]:
    """Yield the head's fill and shading: eye sockets, cheeks, nasolabial folds and a highlight on the forehead."""
    skin_color, mouth_x, mouth_y = head.skin_color, head.mouth_x, head.mouth_y
    yield Layer(head.contour, skin_color, 0.02 + head.skin_darkness * 0.025, outline_opacity=0.9)
    yield _create_shadow(head.contour - (0.04, 0), skin_color, 0.45, 7, line_width=14)
    socket_opacity, blush_opacity, fold_opacity = rng.uniform(0.15, 0.35), rng.uniform(0.1, 0.4), rng.uniform(0, 0.55)
    socket, cheek = create_ellipse(head.eye_x - 0.04, -0.06, 0.28, 0.15), create_ellipse(0.64, 0.55, 0.22, 0.17)
    fold = create_curve([(0.33, head.nose_y), (mouth_x + 0.06, mouth_y - 0.2), (mouth_x + 0.12, mouth_y + 0.03)])
    for reflection in _REFLECTIONS:
        yield _create_shadow(socket * reflection, skin_color, socket_opacity, 4)
        yield Layer(cheek * reflection, skin_color * (1.04, 0.8, 0.8), 0, blush_opacity, 6, is_clipped=True)
        yield _create_shadow(fold * reflection, skin_color, fold_opacity, 1.4, line_width=1)
    yield Layer(create_ellipse(-0.1, -0.7, 0.5, 0.2), skin_color * 1.1 + 0.08, 0, 0.45, 8, is_clipped=True)


def _generate_beard(rng: Generator, head: _Head, hairstyle: _Hairstyle) -> Iterator[Layer]:
    has_beard = not hairstyle.length and rng.random() < 0.4
    if not has_beard:
        return
    nose_y, mouth_x, mouth_y = head.nose_y, head.mouth_x, head.mouth_y
    is_goatee = rng.random() < 0.4
    outer_x, outer_y = (mouth_x + 0.15, mouth_y - 0.08) if is_goatee else (head.half_width + 0.1, 0.2)
    opacity = rng.uniform(0.3, 0.9)
    top_knots = [(outer_x, outer_y), (mouth_x + 0.14, mouth_y - 0.1), (0.25, nose_y + 0.22), (0, nose_y + 0.2)]
    beard = np.vstack([create_symmetric_curve(top_knots), (-outer_x, 2.3), (outer_x, 2.3)])
    yield Layer(beard, head.hair_color, 0.6, opacity, 1.8, is_clipped=True)
    yield Layer(create_ellipse(0, mouth_y + 0.13, mouth_x, 0.15), head.skin_color * 0.92, 0.08, 0.9, 2, is_clipped=True)


def _generate_nose(rng: Generator, tip_y: float, skin_color: Float64Array) -> Iterator[Layer]:
    half_width, bridge_x, tip_drop = rng.uniform((0.19, 0.07, 0.02), (0.32, 0.14, 0.09))
    base = create_symmetric_curve(
        [(half_width * 0.75, tip_y + 0.1), (half_width * 0.45, tip_y + 0.08), (0, tip_y + 0.09 + tip_drop)]
    )
    yield _create_shadow(base, skin_color, 0.65, 2.2, line_width=4)
    yield _create_shadow(base, skin_color, 0.6, 0, line_width=1)
    bridge = create_curve([(0.22, -0.2), (bridge_x, 0.1), (half_width * 0.7, tip_y - 0.12)])
    wing_top, wing_bottom = (half_width * 0.75, tip_y - 0.12), (half_width * 0.8, tip_y + 0.11)
    wing = create_curve([wing_top, (half_width, tip_y), (half_width, tip_y + 0.07), wing_bottom])
    nostril = create_ellipse(half_width * 0.52, tip_y + 0.085, half_width * 0.2, 0.02)
    for reflection, shadow_opacity in zip(_REFLECTIONS, (0.25, 0.5), strict=True):
        yield _create_shadow(bridge * reflection, skin_color, shadow_opacity, 2.5, line_width=3)
        yield _create_shadow(wing * reflection, skin_color, 0.9, 0.6, line_width=1)
        yield Layer(nostril * reflection, skin_color * 0.25, 1, 0.8, 0.7, is_clipped=True)
    highlight = create_curve([(0, 0.05), (0, tip_y - 0.04)])
    yield Layer(highlight, skin_color * 1.1 + 0.1, 0, 0.5, 2.5, line_width=5, is_clipped=True)


def _generate_mouth(rng: Generator, x: float, y: float, skin_color: Float64Array) -> Iterator[Layer]:
    """Yield the lips of a mouth whose corners are at (±x, y)."""
    upper_height, lower_height, smile_depth, bow_depth, green_gain = rng.uniform(
        (0.05, 0.08, 0.01, 0.005, 0.6), (0.13, 0.18, 0.08, 0.04, 0.76)
    )
    center_y, color = y + smile_depth, skin_color * (0.9, green_gain, green_gain + 0.04)
    top_y, bottom_y = center_y - upper_height, center_y + lower_height
    lip_line = create_symmetric_curve([(x, y), (x / 2, center_y), (x / 5, center_y - 0.01), (0, center_y + 0.005)])
    top_edge = create_symmetric_curve(
        [(x, y), (x * 0.6, center_y - upper_height * 0.7), (x / 4, top_y), (0, top_y + bow_depth)]
    )
    bottom_edge = create_symmetric_curve([(x, y), (x * 0.55, center_y + lower_height * 0.8), (0, bottom_y)])
    lower_lip, upper_lip = np.concatenate([bottom_edge, lip_line[::-1]]), np.concatenate([top_edge, lip_line[::-1]])
    yield _create_shadow(create_ellipse(0, bottom_y + 0.07, x / 2, 0.04), skin_color, 0.5, 2.5)
    yield Layer(lower_lip, color, 0.2, blur=0.6, outline_opacity=0.35, is_clipped=True)
    yield Layer(upper_lip, color * 0.86, 0.42, blur=0.6, outline_opacity=0.35, is_clipped=True)
    yield Layer(create_ellipse(0, center_y + lower_height / 2, x / 3, 0.015), _WHITE, 0, 0.25, 1.2, is_clipped=True)
    yield Layer(lip_line, color * 0.35, 1, 0.9, line_width=1, is_clipped=True)


def _generate_eyes(rng: Generator, x: float, skin_color: Float64Array, hair_color: Float64Array) -> Iterator[Layer]:
    """Yield the eyes and eyebrows, centered at (±x, 0)."""
    half_width, height = rng.uniform(0.19, 0.26), rng.uniform(0.07, 0.125)
    tilt, peak_x = rng.uniform(-0.045, 0.02), rng.uniform(-0.04, 0.04)
    crease_height, bag_opacity = rng.uniform(0.02, 0.08), rng.uniform(0, 0.4)
    iris_color = _IRIS_COLORS[rng.integers(4 if skin_color[0] > 0.8 else 2)]
    inner_corner, outer_corner = (-half_width, -tilt), (half_width, tilt)
    arc = (
        (peak_x - half_width / 2, -0.8 * height),
        (peak_x, -height),
        (peak_x + half_width / 2, tilt / 2 - 0.8 * height),
    )
    upper_lid = create_curve([inner_corner, *arc, outer_corner])
    lower_lid = create_curve(
        [outer_corner, (half_width / 2, 0.6 * height), (-half_width / 3, 0.65 * height), inner_corner]
    )
    opening = np.concatenate([upper_lid, lower_lid])
    bag = create_curve([(-half_width, 0.1), (0, height + 0.08), (half_width, 0.12)])
    eyebrow = _sample_eyebrow(rng)
    for reflection in _REFLECTIONS:
        for layer in (
            Layer(eyebrow, hair_color * 0.6, 0.85, 0.9, blur=0.8),
            Layer(upper_lid * (1.08, 1) - (0, crease_height), skin_color * 0.5, 0.9, 0.5, line_width=1),
            Layer(bag, skin_color * 0.5, 0.9, bag_opacity, 0.9, line_width=1),
            Layer(opening, _WHITE * (0.75 + skin_color[0] / 4), 0, outline_opacity=0.4),
            Layer(create_ellipse(0, -0.015, 0.095, 0.095), iris_color, 0.65, outline_opacity=0.8, is_clipped=True),
            Layer(create_ellipse(0, -0.015, 0.04, 0.04), _BLACK, 1, is_clipped=True),
            Layer(create_ellipse(-0.035 * reflection[0], -0.04, 0.01, 0.01), _WHITE, 0, 0.9, is_clipped=True),
            Layer(upper_lid, _BLACK, 1, 0.85, line_width=2),
        ):
            layer.points = (layer.points + np.array([x, 0])) * reflection
            yield layer


def _sample_eyebrow(rng: Generator) -> Float64Array:
    """Return the contour of an eyebrow, relative to the center of its eye."""
    y, thickness, inner_x = rng.uniform(-0.36, -0.23), rng.uniform(0.04, 0.11), rng.uniform(-0.37, -0.22)
    arch_x, arch_y = rng.uniform(0, 0.18), y - rng.uniform(0.01, 0.08)
    tail = rng.uniform(0.29, 0.4), y + rng.uniform(-0.02, 0.09)
    lower_knots = [(inner_x, y + thickness / 3), (arch_x, arch_y), tail]
    upper_knots = [tail, (arch_x, arch_y - thickness), (inner_x + 0.03, y - thickness * 0.7)]
    return create_curve(lower_knots, upper_knots)


def _generate_glasses(rng: Generator, head: _Head) -> Iterator[Layer]:
    has_glasses = rng.random() < 0.22
    if not has_glasses:
        return
    rim = create_ellipse(head.eye_x, 0.03, 0.38, rng.uniform(0.23, 0.32), rng.uniform(0.5, 1))
    color, line_width = rng.uniform(0.05, 0.3, 3), int(rng.integers(1, 3))
    bridge = create_curve([(0, -0.07), (head.eye_x - 0.37, -0.04)])
    temple = create_curve([(head.eye_x + 0.38, -0.04), (head.half_width, -0.1)])
    for curve in rim, bridge, temple:
        yield Layer(curve * _REFLECTIONS[:, None], color, 1, 0.9, line_width=line_width)
