"""The YuNet face detector, run through OpenCV."""

import threading
from typing import NamedTuple

import cv2
import numpy as np

from ghfr.runtime.array_types import Float64Array, UInt8Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.weight_downloads import PretrainedWeights

WEIGHTS = PretrainedWeights(
    title="The face detector",
    repository="opencv/face_detection_yunet",
    revision="3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
    file="face_detection_yunet_2023mar.onnx",
    sha256="8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    alternatives=(
        "specify the eye positions in a manifest (left_eye_x, left_eye_y, right_eye_x, right_eye_y)",
        'if the images are already cropped consistently, pass `aligned=True`, and when fitting also `preset="patches"`',
    ),
    error_code=ErrorCode.NO_DETECTOR,
)
MIN_CONFIDENCE = 0.6

_thread_state = threading.local()


class YuNetOutput(NamedTuple):
    """The n faces that YuNet detected in one image.

    Attributes:
        boxes: float64 (n, 4), as x, y, width and height.
        landmarks: float64 (n, 5, 2).
        confidences: float64 (n,).
    """

    boxes: Float64Array
    landmarks: Float64Array
    confidences: Float64Array


def run_detector(image: UInt8Array) -> YuNetOutput:
    """Detect the faces in a square RGB `image` (size, size, 3)."""
    _, faces = _get_detector(len(image)).detect(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    rows = np.empty((0, 15)) if faces is None else faces.astype(np.float64)
    return YuNetOutput(rows[:, :4], rows[:, 4:14].reshape(-1, 5, 2), rows[:, 14])


def _get_detector(input_size: int) -> cv2.FaceDetectorYN:
    """Return this thread's detector for `input_size`. A detector is not thread-safe, and is slow to resize."""
    detectors: dict[int, cv2.FaceDetectorYN] = vars(_thread_state).setdefault("detectors", {})
    if input_size not in detectors:
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)  # OpenCV warns about its default settings
        model, empty_config = np.fromfile(WEIGHTS.ensure_downloaded(), np.uint8), np.empty(0, np.uint8)
        shape = input_size, input_size
        detectors[input_size] = cv2.FaceDetectorYN.create("onnx", model, empty_config, shape, MIN_CONFIDENCE)
    return detectors[input_size]
