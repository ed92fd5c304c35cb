"""Procedural photos and sketches for the demo and the tests. No real face or fitted model is involved."""

from collections.abc import Callable
from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator, default_rng

from ghfr.demo.drawing import Layer, composite_layers
from ghfr.demo.face_layout import generate_face_layers
from ghfr.runtime.array_types import Float32Array, Float64Array, UInt8Array

IMAGE_WIDTH, IMAGE_HEIGHT = 240, 300
_SKETCH_DISTORTION = 0.016  # in face units

Modality = Literal["photo", "sketch"]


def render_face(identity_seed: int, modality: Modality, capture_seed: int = 0) -> tuple[UInt8Array, Float64Array]:
    """Render a synthetic face. The result depends only on the arguments.

    Args:
        identity_seed: Determines the face's geometry and colors.
        modality: The rendering style.
        capture_seed: Determines the pose, lighting, background and noise.

    Returns:
        RGB pixels, uint8 (300, 240, 3), and landmarks, float64 (5, 2) as (x, y) in pixels. The landmarks are the eyes,
        the nose tip and the mouth corners, with the one on the image's left first in each pair.

    Raises:
        ValueError: `modality` is unknown, or a seed is negative.
    """
    if modality not in ("photo", "sketch"):
        raise ValueError(f"modality must be 'photo' or 'sketch', not {modality!r}")
    if identity_seed < 0 or capture_seed < 0:
        raise ValueError(f"identity_seed and capture_seed must not be negative, got {identity_seed} and {capture_seed}")
    is_sketch = modality == "sketch"
    layers, landmarks = generate_face_layers(default_rng(identity_seed))
    rng = default_rng([identity_seed, capture_seed, 1 + is_sketch])
    to_pixels = _sample_pose(rng, distortion=_SKETCH_DISTORTION if is_sketch else 0)
    for layer in layers:
        layer.points = to_pixels(layer.points)
    image = _render_sketch(rng, layers) if is_sketch else _render_photo(rng, layers)
    return (image.clip(0, 1) * 255).round().astype(np.uint8), to_pixels(landmarks)


def _sample_pose(rng: Generator, distortion: float) -> Callable[[Float64Array], Float64Array]:
    """Return a map from face units to pixels. A smooth warp of amplitude `distortion` simulates an artist's errors."""
    roll = np.radians(rng.uniform(-4, 4))
    scaled_rotation = rng.uniform(53, 57) * np.array([(np.cos(roll), np.sin(roll)), (-np.sin(roll), np.cos(roll))])
    center = rng.uniform((113, 131), (127, 143))
    frequencies = rng.normal(0, 2, (2, 6))
    phases = rng.uniform(0, 2 * np.pi, 6)
    amplitudes = rng.uniform(-distortion, distortion, (6, 2))
    return lambda points: (points + np.sin(points @ frequencies + phases) @ amplitudes) @ scaled_rotation + center


def _render_photo(rng: Generator, layers: list[Layer]) -> Float32Array:
    """Rasterize `layers` in color, with uneven lighting and sensor noise, as RGB in approximately [0, 1]."""
    background_color = (rng.uniform(0.6, 0.78) + rng.uniform(0, 0.12, 3)).astype(np.float32)
    canvas = np.tile(background_color, (IMAGE_HEIGHT, IMAGE_WIDTH, 1))
    composite_layers(canvas, layers, is_sketch=False)
    corner_gains = rng.uniform(0.86, 1.12, (2, 2, 1)) * rng.uniform(0.97, 1.03, 3)
    illumination = cv2.resize(corner_gains.astype(np.float32), (IMAGE_WIDTH, IMAGE_HEIGHT))
    noise = 0.01 * rng.standard_normal((IMAGE_HEIGHT, IMAGE_WIDTH, 1), np.float32)
    return np.asarray(cv2.GaussianBlur(canvas, (0, 0), 0.6) * illumination + noise, np.float32)


def _render_sketch(rng: Generator, layers: list[Layer]) -> Float32Array:
    """Rasterize `layers` as pencil on paper, as RGB in approximately [0, 1]."""
    tone = np.zeros((IMAGE_HEIGHT, IMAGE_WIDTH), np.float32)
    composite_layers(tone, layers, is_sketch=True)
    # Noise blurred along a diagonal resembles hatching. It is strongest in the midtones, so lines stay continuous.
    grain = rng.standard_normal((IMAGE_HEIGHT, IMAGE_WIDTH), np.float32)
    hatching = cv2.filter2D(grain, -1, np.eye(13, dtype=np.float32)[::-1] / 13**0.5)
    tone += 0.38 * tone * (1 - tone) * hatching + 0.05 * tone * grain
    intensities = 0.99 - rng.uniform(0.74, 0.88) * tone + 0.005 * grain
    return np.dstack([intensities] * 3).astype(np.float32)
