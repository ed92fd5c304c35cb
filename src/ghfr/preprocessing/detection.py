"""Multi-scale detection of faces and their five landmarks, in an image of any orientation.

An orientation is the number of counterclockwise quarter turns that makes a face upright. Landmarks are always in the
coordinates of the unrotated image.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ghfr.preprocessing import yunet
from ghfr.preprocessing.alignment import downscale_image, rescale_points
from ghfr.preprocessing.head_crop import compute_head_box
from ghfr.preprocessing.landmark_refinement import refine_landmarks
from ghfr.runtime.array_types import Float64Array, UInt8Array

# Tried in order until one yields a face. The larger sizes detect a small face on a large page.
_INPUT_SIZES = (256, 640, 1280)
_PADDING_FRACTION = 0.12  # of the input size on each side, because YuNet misses a face that fills its input
# If the primary face is narrower than this in the detector's input, a face a third as wide would be missed.
_MIN_PRIMARY_FACE_WIDTH_PIXELS = 42
# YuNet detects an upright face in most inverted photos, with a confidence of up to 0.9. True faces score about 0.93.
_DECISIVE_CONFIDENCE = 0.91  # at or above this, no other orientation is tried
_MIN_ROTATED_CONFIDENCE = 0.8  # for a primary face that is not upright
_MIN_SECONDARY_CONFIDENCE = 0.75  # for another face in the primary face's orientation
_MIN_ROTATED_SECONDARY_CONFIDENCE = 0.85  # for another face in a different orientation
_ORIENTATION_CONFIDENCE_MARGIN = 0.02  # by which another orientation must exceed the more likely one


class Detection(NamedTuple):
    """A detected face.

    Attributes:
        landmarks: float64 (5, 2), the eyes, the nose tip and the mouth corners.
        saliency_score: The face's width in pixels, discounted by its distance from the image's center.
    """

    landmarks: Float64Array
    saliency_score: float


class _Candidate(NamedTuple):
    """A possible face in one orientation. Until it is refined, its landmarks are coarse and its confidence is 0."""

    landmarks: Float64Array
    confidence: float
    orientation: int
    saliency_score: float


class _PyramidLevel(NamedTuple):
    """The unrefined candidates at one scale and orientation, most salient first."""

    candidates: list[_Candidate]
    scale: float


class _ImagePyramid:
    """An image with its downscaled copies and their detections, each computed on first use and then cached."""

    def __init__(self, image: UInt8Array) -> None:
        self._image = image
        self._downscaled_by_size: dict[int, tuple[UInt8Array, Float64Array]] = {}
        self._levels: dict[tuple[int, int], _PyramidLevel] = {}  # by input size and orientation
        self._refined_by_landmarks: dict[bytes, _Candidate | None] = {}

    def refine_candidate(self, candidate: _Candidate) -> _Candidate | None:
        """Return `candidate` with refined landmarks and a confidence, or None if it is a false detection."""
        key = candidate.landmarks.tobytes()
        if key not in self._refined_by_landmarks:
            estimate = refine_landmarks(self._image, candidate.landmarks)
            self._refined_by_landmarks[key] = (
                candidate._replace(landmarks=estimate.landmarks, confidence=estimate.confidence) if estimate else None
            )
        return self._refined_by_landmarks[key]

    def iter_levels(self, orientation: int) -> Iterator[_PyramidLevel]:
        """Yield the levels for `orientation` from coarse to fine, and stop at the image's full resolution."""
        for input_size in _INPUT_SIZES:
            if input_size not in self._downscaled_by_size:
                max_size = round(input_size * (1 - 2 * _PADDING_FRACTION))
                self._downscaled_by_size[input_size] = downscale_image(self._image, max_size)
            downscaled, scale = self._downscaled_by_size[input_size]
            if (input_size, orientation) not in self._levels:
                self._levels[input_size, orientation] = _detect_level(downscaled, scale, input_size, orientation)
            yield self._levels[input_size, orientation]
            if downscaled is self._image:
                break


def detect_faces(image: UInt8Array) -> Iterator[Detection]:
    """Yield the faces in the RGB `image`, most salient first. Each is refined only when the iterator reaches it."""
    pyramid = _ImagePyramid(image)
    primary = _find_primary_face(pyramid)
    if primary is None:
        return
    # Several prints on one scanner bed may have different orientations.
    orientation_count = 4 if _has_room_for_second_face(image, primary) else 1
    orientations = [(primary.orientation + offset) % 4 for offset in range(orientation_count)]
    accepted_faces: list[_Candidate] = []
    candidates = [primary]
    for levels in zip(*map(pyramid.iter_levels, orientations), strict=True):
        candidates += [candidate for level in levels for candidate in level.candidates]
        for candidate in sorted(candidates, key=lambda candidate: -candidate.saliency_score):
            if any(_is_same_head(candidate, face) for face in accepted_faces):
                continue
            overlapping = [other for other in candidates if _is_same_head(other, candidate)]
            if face := _select_best_candidate(pyramid, overlapping, primary):
                accepted_faces.append(face)
                yield Detection(face.landmarks, candidate.saliency_score)
        if primary.saliency_score * levels[0].scale >= _MIN_PRIMARY_FACE_WIDTH_PIXELS:
            break
        candidates = []


def _has_room_for_second_face(image: UInt8Array, face: _Candidate) -> bool:
    """Return whether a head a third as large as that of `face` would fit beside it in `image`."""
    left, top, right, bottom = compute_head_box(image, face.landmarks)
    widest_margin = max(left, top, image.shape[1] - right, image.shape[0] - bottom)
    return 3 * widest_margin > min(right - left, bottom - top)


def _select_best_candidate(
    pyramid: _ImagePyramid, candidates: Sequence[_Candidate], primary: _Candidate
) -> _Candidate | None:
    """Return the best of several `candidates` for one head, refined. The orientation of `primary` is preferred."""
    best = None
    for candidate in candidates:
        if candidate is primary:
            best = primary
            continue
        if best and (best.orientation == candidate.orientation or best.confidence >= _DECISIVE_CONFIDENCE):
            continue
        is_rotated = candidate.orientation != primary.orientation
        threshold = _MIN_ROTATED_SECONDARY_CONFIDENCE if is_rotated else _MIN_SECONDARY_CONFIDENCE
        if best:
            threshold = max(threshold, min(best.confidence + _ORIENTATION_CONFIDENCE_MARGIN, _DECISIVE_CONFIDENCE))
        refined = pyramid.refine_candidate(candidate)
        if refined and refined.confidence >= threshold:
            best = refined
    return best


def _is_same_head(candidate: _Candidate, face: _Candidate) -> bool:
    """Return whether `candidate` is on the head of `face`.

    The tolerance doubles between orientations, because a rotated head yields false faces as far away as its forehead.
    """
    face_diagonal = np.hypot(*(face.landmarks[4] - face.landmarks[0]))
    max_distance = face_diagonal * (0.5 if candidate.orientation == face.orientation else 1)
    return bool(np.hypot(*(candidate.landmarks - face.landmarks).mean(axis=0)) <= max_distance)


def _find_primary_face(pyramid: _ImagePyramid) -> _Candidate | None:
    """Return the most salient face in the orientation that has the highest confidence. Upright is preferred."""
    best = _find_max_saliency_face(pyramid, 0)
    threshold = max(best.confidence + _ORIENTATION_CONFIDENCE_MARGIN if best else 0, _MIN_ROTATED_CONFIDENCE)
    for orientation in 2, 1, 3:
        if best and best.confidence >= _DECISIVE_CONFIDENCE:
            break
        face = _find_max_saliency_face(pyramid, orientation)
        if face and face.confidence > min(threshold, _DECISIVE_CONFIDENCE):
            best, threshold = face, face.confidence
    return best


def _find_max_saliency_face(pyramid: _ImagePyramid, orientation: int) -> _Candidate | None:
    """Return the first candidate of the coarsest level at which refinement confirms it."""
    for level in pyramid.iter_levels(orientation):
        if level.candidates and (face := pyramid.refine_candidate(level.candidates[0])):
            return face
    return None


def _detect_level(downscaled: UInt8Array, scale: Float64Array, input_size: int, orientation: int) -> _PyramidLevel:
    """Detect faces in `downscaled` rotated to `orientation`, and map them to the image that was resized by `scale`."""
    landmarks, saliency_scores = _detect_padded(np.rot90(downscaled, orientation), input_size)
    for rotation in range(orientation, 0, -1):  # undo one quarter turn
        landmarks = landmarks[..., ::-1] * (-1, 1) + (downscaled.shape[rotation % 2] - 1, 0)
    faces = zip(rescale_points(landmarks, 1 / scale), (saliency_scores / scale[0]).tolist(), strict=True)
    candidates = [_Candidate(points, 0, orientation, saliency_score) for points, saliency_score in faces]
    return _PyramidLevel(candidates, scale[0])


def _detect_padded(image: UInt8Array, input_size: int) -> tuple[Float64Array, Float64Array]:
    """Pad `image` to a square of `input_size`, and return landmarks (n, 5, 2) and descending saliency scores (n,)."""
    size = np.array(image.shape[1::-1])
    left, top = (input_size - size) // 2
    right, bottom = (input_size - size + 1) // 2
    square = cv2.copyMakeBorder(image, top, bottom, left, right, cv2.BORDER_REPLICATE)
    boxes, landmarks, _ = yunet.run_detector(np.asarray(square, np.uint8))
    center_distances = np.hypot(*(boxes[:, :2] + boxes[:, 2:] / 2 - input_size / 2).T) / np.hypot(*size)
    saliency_scores = boxes[:, 2] * (1 - center_distances) ** 2
    order = np.argsort(-saliency_scores, kind="stable")
    return landmarks[order] - (left, top), saliency_scores[order]
