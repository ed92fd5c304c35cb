"""Synthesizing a probe from a photo, for a model that is fitted without real pairs."""

from dataclasses import replace

import cv2
import numpy as np

from ghfr.inputs.images.reader import encode_image
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.alignment import CROP_HEIGHT, CROP_LANDMARKS, CROP_WIDTH, rescale_points
from ghfr.preprocessing.sketch_filter import apply_sketch_filter
from ghfr.runtime.array_types import UInt8Array

_DRAWING_KEYWORDS = ("sketch", "composite", "drawing", "forensic")
_HEAD_CROP_SCALE = 2


def synthesize_probe(photo: Face, modality: str) -> Face:
    """Return a sketch-filtered copy of `photo` if `modality` is a kind of drawing, and otherwise `photo` itself."""
    if not any(keyword in modality for keyword in _DRAWING_KEYWORDS):
        return photo
    return replace(
        photo,
        crop=apply_sketch_filter(photo.crop, sigma=3, gamma=2.5),
        portrait=encode_image(_draw_outlined_sketch(photo.view(_HEAD_CROP_SCALE)), "BMP"),
        landmarks=None if photo.landmarks is None else rescale_points(CROP_LANDMARKS, _HEAD_CROP_SCALE),
        frame=(0, 0, CROP_WIDTH * _HEAD_CROP_SCALE, CROP_HEIGHT * _HEAD_CROP_SCALE),
    )


def _draw_outlined_sketch(rgb_image: UInt8Array) -> UInt8Array:
    """Return pencil shading with Canny edges drawn over it. With shading alone, a network still sees a photo."""
    grayscale = np.asarray(cv2.cvtColor(rgb_image, cv2.COLOR_RGB2GRAY), np.uint8)
    edges = cv2.Canny(cv2.GaussianBlur(grayscale, (0, 0), 2), 15, 30)
    soft_edges = cv2.GaussianBlur(edges.astype(np.float32), (0, 0), 0.7)
    return np.asarray(np.minimum(245 - 0.9 * soft_edges, apply_sketch_filter(grayscale, sigma=3, gamma=2)), np.uint8)
