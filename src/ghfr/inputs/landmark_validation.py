"""Validation of user-supplied facial landmarks. Left and right always refer to the image, not to the subject."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ghfr.runtime.array_types import Float64Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import ImageError

LANDMARK_NAMES = ("left_eye", "right_eye", "nose", "left_mouth", "right_mouth")
MIN_EYE_DISTANCE_PIXELS = 8

_create_landmark_error = partial(ImageError, code=ErrorCode.BAD_LANDMARKS)


def validate_landmarks(landmarks: ArrayLike, image_shape: tuple[int, ...]) -> Float64Array:
    """Return `landmarks` as float64 of shape (2, 2) or (5, 2), after checking that they can belong to a face.

    Args:
        landmarks: The (x, y) pixel coordinates of the first two or all five `LANDMARK_NAMES`.
        image_shape: The shape of the image as displayed, starting with its height and width.

    Raises:
        ImageError: The points are malformed, outside the image, mirrored or anatomically implausible.
    """
    try:
        points = np.asarray(landmarks, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise _create_landmark_error("landmarks must be two or five (x, y) points, each a pair of numbers") from error
    if points.shape not in ((2, 2), (5, 2)):
        raise _create_landmark_error(f"landmarks must be two or five (x, y) points, but have shape {points.shape}")
    height, width = image_shape[:2]
    if not ((points >= 0) & (points <= (width, height))).all():
        raise _create_landmark_error(f"its landmarks lie outside the picture, which is {width}×{height} pixels")
    if np.hypot(*(points[1] - points[0])) < MIN_EYE_DISTANCE_PIXELS:
        raise _create_landmark_error(
            f"its eyes are under {MIN_EYE_DISTANCE_PIXELS} pixels apart; landmarks must be in pixels"
        )
    if _is_mirrored(points):
        raise _create_landmark_error("its left and right landmarks are swapped; left means left in the picture")
    if len(points) == 5 and (violation := _find_proportion_violation(points)):
        raise _create_landmark_error(f"no face has such landmarks: {violation}")
    return points


def _is_mirrored(points: Float64Array) -> bool:
    """Return whether left and right are swapped. With only the eyes, the face is assumed to be upright."""
    eye_vector = points[1] - points[0]
    if len(points) == 2:
        return bool(eye_vector[0] <= 0)
    down_vector = points[3:].mean(axis=0) - points[0]
    are_eyes_swapped = eye_vector[0] * down_vector[1] - eye_vector[1] * down_vector[0] <= 0
    are_mouth_corners_swapped = (points[4] - points[3]) @ eye_vector <= 0
    return bool(are_eyes_swapped or are_mouth_corners_swapped)


def _find_proportion_violation(points: Float64Array) -> str | None:
    """Describe the first facial proportion that the five `points` violate, if any. The bounds allow for a profile."""
    # Complex coordinates from the midpoint of the eyes, in eye distances, with the real axis through both eyes.
    eye_vector = (points[1] - points[0]) @ (1, 1j)
    normalized_points = (points - points[:2].mean(axis=0)) @ (1, 1j) / eye_vector
    nose, mouth_corners = normalized_points[2], normalized_points[3:]
    mouth = mouth_corners.mean()
    if not 0.4 < mouth.imag < 5 or abs(mouth.real) > mouth.imag or (mouth_corners.imag <= 0.2).any():
        return "the mouth must lie below the eyes, about as far as they are apart"
    if not 0 < nose.imag < 1.1 * mouth.imag or abs(nose.real) > max(mouth.imag, 1):
        return "the nose must lie between the eyes and the mouth"
    if abs(mouth_corners[1] - mouth_corners[0]) >= 2.5:
        return "the mouth is far wider than the eyes are apart"
    return None
