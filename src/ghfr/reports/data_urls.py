"""Faces, score maps and masks as data URLs. Reports and the workbench share these, so both show the same images."""

import base64
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ghfr.inputs.images.reader import encode_image
from ghfr.inputs.landmark_validation import validate_landmarks
from ghfr.preprocessing.aligned_face import Face
from ghfr.runtime.array_types import BoolArray
from ghfr.search.comparison import Comparison

_POSITIVE_RGBA = (255, 150, 0, 150)
_NEGATIVE_RGBA = (0, 190, 200, 150)
_IGNORED_RGBA = (36, 54, 79, 215)
_UNBOUNDED_IMAGE_SIZE = (10**6, 10**6)  # for validating landmarks where the original image's size is unknown


def encode_face_jpeg(face: Face, zoom: int, landmarks: ArrayLike | None = None) -> bytes:
    """Return `face` as an aligned color JPEG of `zoom` times 100×125 pixels.

    If `landmarks` (2, 2) or (5, 2) are passed, they determine the alignment instead of `face.landmarks`.
    """
    if landmarks is not None:
        face = replace(face, landmarks=validate_landmarks(landmarks, _UNBOUNDED_IMAGE_SIZE))
    return encode_image(face.view(zoom), "JPEG", quality=90)


def encode_face_url(face: Face, zoom: int) -> str:
    """Return the JPEG of `encode_face_jpeg` as a data URL."""
    return encode_data_url(encode_face_jpeg(face, zoom), "JPEG")


def encode_score_map_url(comparison: Comparison) -> str:
    """Return the score map of `comparison` as a PNG overlay: orange if positive, turquoise if negative."""
    score_map = comparison.map[:, ::-1] if comparison.mirrored else comparison.map
    normalized_scores = np.nan_to_num(score_map) / comparison.full_scale
    pixels = np.where(normalized_scores[..., None] >= 0, _POSITIVE_RGBA, _NEGATIVE_RGBA).astype(np.uint8)
    pixels[..., 3] = pixels[..., 3] * np.minimum(normalized_scores**2, 1)
    pixels[np.isnan(score_map)] = _IGNORED_RGBA
    return encode_data_url(encode_image(pixels, "PNG"), "PNG")


def encode_ignored_pixels_url(probe: Face) -> str | None:
    """Return a PNG overlay of the ignored pixels of `probe`, or None if it has no mask."""
    return None if probe.ignored is None else encode_mask_url(probe.ignored)


def encode_mask_url(mask: BoolArray) -> str:
    """Return a PNG overlay that covers the True pixels of `mask`, a bool array (125, 100)."""
    pixels = np.where(mask[..., None], _IGNORED_RGBA, 0).astype(np.uint8)
    return encode_data_url(encode_image(pixels, "PNG"), "PNG")


def encode_data_url(content: bytes, image_format: Literal["JPEG", "PNG"]) -> str:
    """Return the encoded image `content` as a base64 data URL."""
    return f"data:image/{image_format.lower()};base64,{base64.b64encode(content).decode()}"
