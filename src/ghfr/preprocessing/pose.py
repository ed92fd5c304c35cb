"""Checks that a photo is frontal, and that a pre-aligned image is framed like those of the model."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from ghfr.inputs.text_normalization import casefold_text, normalize_column_name
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.alignment import CROP_WIDTH, rescale_points
from ghfr.preprocessing.detection import detect_faces
from ghfr.runtime.array_types import Float64Array

_MAX_NOSE_OFFSET = 0.4  # from the midline, in eye distances, which is a yaw of about half a profile
_MIN_EYE_DISTANCE_RATIO = 0.7  # of the distance between the eyes to the distance from the eyes to the mouth
_VIEW_COLUMN_PATTERN = re.compile(r"((photo|image)_?)?(view|pose)(_?(type|code))?")
_NON_FRONTAL_VIEW_PATTERN = re.compile(r"\b(profile|side|left|right|rear|back)\b|^[lrp]$")
_DETECTION_ZOOM = 2


def is_view_column(name: str) -> bool:
    """Return whether the metadata column `name` gives the photo's pose."""
    return bool(_VIEW_COLUMN_PATTERN.fullmatch(normalize_column_name(name)))


def is_profile(face: Face, metadata: Mapping[str, object]) -> bool:
    """Return whether `metadata` or the landmarks of `face` indicate a non-frontal view.

    Either is sufficient, because the detector returns frontal landmarks for some profiles.
    """
    views = (value for name, value in metadata.items() if is_view_column(name))
    if any(_NON_FRONTAL_VIEW_PATTERN.search(casefold_text(view)) for view in views):
        return True
    if face.landmarks is None or len(face.landmarks) < 5:
        return False
    left_eye, right_eye, nose, *mouth_corners = face.landmarks @ (1, 1j)  # as complex numbers
    eye_center, mouth_center = (left_eye + right_eye) / 2, np.mean(mouth_corners)
    eye_axis = right_eye - left_eye
    nose_offset = abs(((nose - (eye_center + mouth_center) / 2) / eye_axis).real)
    is_foreshortened = abs(eye_axis) < _MIN_EYE_DISTANCE_RATIO * abs(mouth_center - eye_center)
    return bool(nose_offset > _MAX_NOSE_OFFSET or is_foreshortened)


def detect_mean_landmarks(faces: Sequence[Face]) -> Float64Array | None:
    """Detect the landmarks (5, 2) of the mean crop of `faces`, in crop coordinates. Return None if it has no face."""
    mean_image = np.mean([face.view(_DETECTION_ZOOM) for face in faces], axis=0).astype(np.uint8)
    detection = next(detect_faces(mean_image), None)
    return rescale_points(detection.landmarks, 1 / _DETECTION_ZOOM) if detection else None


def is_misframed(face: Face, expected_landmarks: Float64Array) -> bool:
    """Return whether the pre-aligned `face` clearly differs from `expected_landmarks` (5, 2) in position or size."""
    landmarks = detect_mean_landmarks([face])
    if landmarks is None:
        return False
    size, expected_size = (np.linalg.norm(points - points.mean(axis=0)) for points in (landmarks, expected_landmarks))
    displacement = np.hypot(*(landmarks - expected_landmarks).mean(axis=0))
    return bool(not 2 / 3 < size / expected_size < 3 / 2 or displacement > CROP_WIDTH / 5)
