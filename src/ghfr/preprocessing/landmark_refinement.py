"""Refinement of a face's coarse landmarks, by detecting it again in upright views of fixed sizes.

YuNet's landmarks vary with a face's size, roll and position. Normalizing those halves the disagreement between the
landmarks of a subject's sketch and photo.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from ghfr.preprocessing import yunet
from ghfr.preprocessing.alignment import (
    MEAN_SHAPE,
    estimate_similarity_transform,
    invert_transform,
    transform_points,
    warp_image,
)
from ghfr.preprocessing.head_crop import compute_head_box, crop_region, to_image_coordinates, to_region_coordinates
from ghfr.runtime.array_types import Float64Array, UInt8Array

_VIEWS = ((26, 96), (35, 128), (48, 160))  # (eye distance, image size) in pixels; each view is also mirrored
_HEAD_SIZE = 256  # pixels, a higher resolution than any view
_MIRRORED_LANDMARK_ORDER = [1, 0, 2, 4, 3]
# For each further iteration, the change in roll that the previous one must have produced.
_MIN_ROLL_CHANGES_DEGREES = (2, 0.5, 0.5, 0.5, 0.5, 0.5)


class LandmarkEstimate(NamedTuple):
    """A face's landmarks, float64 (5, 2) in image coordinates, and the detector's mean confidence."""

    landmarks: Float64Array
    confidence: float


def refine_landmarks(image: UInt8Array, initial_landmarks: Float64Array) -> LandmarkEstimate | None:
    """Refine `initial_landmarks` (5, 2) in the RGB `image`.

    YuNet reports about half of a face's roll, so each iteration rotates the views by twice the reported change, until
    the roll converges.

    Returns:
        The refined estimate, or None if `initial_landmarks` are a false detection.
    """
    estimate = _average_over_views(image, initial_landmarks)
    if estimate is None:
        return None
    for min_roll_change in _MIN_ROLL_CHANGES_DEGREES:
        (cosine, _, _), (sine, _, _) = estimate_similarity_transform(initial_landmarks, estimate.landmarks)
        roll_change = np.degrees(np.arctan2(sine, cosine))
        if abs(roll_change) < min_roll_change:
            break
        rotation = cv2.getRotationMatrix2D(tuple(estimate.landmarks.mean(axis=0)), -roll_change, 1)
        initial_landmarks = transform_points(estimate.landmarks, np.asarray(rotation, float))
        next_estimate = _average_over_views(image, initial_landmarks)
        if next_estimate is None:
            break
        estimate = next_estimate
    return estimate


def _average_over_views(image: UInt8Array, initial_landmarks: Float64Array) -> LandmarkEstimate | None:
    """Average the detections in views aligned to `initial_landmarks`. Return None if most views have no face."""
    left, top, right, bottom = box = compute_head_box(image, initial_landmarks)
    if left == right or top == bottom:  # the detection was in the padding around the image
        return None
    head = crop_region(image, box, _HEAD_SIZE)
    estimates, confidence_sum = [], 0.0
    for eye_distance, size in _VIEWS:
        expected = MEAN_SHAPE * eye_distance + (size / 2, size / 2 - 0.35 * eye_distance)
        transform = estimate_similarity_transform(to_region_coordinates(head, box, initial_landmarks), expected)
        for landmarks, confidence in _detect_with_mirroring(warp_image(head, transform, size, size)):
            is_same_face = np.hypot(*(landmarks - expected).mean(axis=0)) < eye_distance / 2
            if is_same_face:
                estimates.append(transform_points(landmarks, invert_transform(transform)))
                confidence_sum += confidence
    if len(estimates) < len(_VIEWS):
        return None
    mean_landmarks = to_image_coordinates(head, box, np.mean(estimates, axis=0))
    return LandmarkEstimate(mean_landmarks, confidence_sum / max(len(estimates), 2 * len(_VIEWS)))


def _detect_with_mirroring(view: UInt8Array) -> Iterator[tuple[Float64Array, float]]:
    """Yield the landmarks and confidence of each face in the square `view`, and then in its mirror image."""
    original = yunet.run_detector(view)
    yield from zip(original.landmarks, original.confidences, strict=True)
    mirrored = yunet.run_detector(view[:, ::-1])
    unmirrored_landmarks = mirrored.landmarks[:, _MIRRORED_LANDMARK_ORDER] * (-1, 1) + (len(view) - 1, 0)
    yield from zip(unmirrored_landmarks, mirrored.confidences, strict=True)
