"""Correcting an enrolled photo's landmarks, using only the head crop that the gallery stores."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import ArrayLike

from ghfr.gallery.storage import segment_updates
from ghfr.gallery.storage.audit_entries import tag_subject_value
from ghfr.gallery.storage.catalog.photo_repository import IdPair
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.segments import create_segment
from ghfr.gallery.storage.store import Store
from ghfr.inputs.landmark_validation import validate_landmarks
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.alignment import CROP_HEIGHT, CROP_LANDMARKS, CROP_WIDTH
from ghfr.preprocessing.head_crop import get_out_of_bounds_mask
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import ImageError

_MAX_OUT_OF_BOUNDS_FRACTION = 0.6  # of the aligned crop's pixels
_MIN_EYE_DISTANCE_RATIO = 0.06  # to the width of the head crop; 0.26 is typical


def correct_landmarks(store: Store, catalog: Catalog, photo_id: int, landmarks: ArrayLike) -> None:
    """Realign `photo_id` to `landmarks`, as in `realign_face`, and replace its templates in every model's index."""
    face = realign_face(catalog.get_face(photo_id), landmarks).with_feature_cache()
    id_pair = store_alignment(catalog, photo_id, face)
    segment_updates.remove_templates(store, catalog, [photo_id])
    for model in store.get_models(catalog):
        segment = create_segment([id_pair], model.encode([face], "photo"), model.fusion)
        segment_updates.append_segment(store, catalog, model, segment)


def store_alignment(catalog: Catalog, photo_id: int, face: Face) -> IdPair:
    """Store and log `face` as the alignment of `photo_id`, and return its ids. The caller replaces its templates."""
    old_photo = catalog.get_photo(photo_id)
    catalog.update_photo(photo_id, face=face)
    subject_name, sha256 = old_photo.subject, old_photo.sha256
    catalog.log_action(
        "correct",
        subject=tag_subject_value(subject_name, subject_name, sha256),
        photo=photo_id,
        sha256=tag_subject_value(sha256, subject_name, sha256),
        landmarks=tag_subject_value([old_photo.landmarks, catalog.get_photo(photo_id).landmarks], subject_name, sha256),
    )
    return IdPair(photo_id, catalog.find_subject_id(subject_name) or 0)


def realign_face(face: Face, landmarks: ArrayLike) -> Face:
    """Return `face` aligned to `landmarks`. Its head crop is not resampled, so a correction can be undone exactly.

    Args:
        face: An enrolled face.
        landmarks: (2, 2) or (5, 2) coordinates (x, y) in the pixels of the original image.

    Raises:
        ImageError: `face` has no landmarks, or `landmarks` do not describe a face within its head crop.
    """
    if face.landmarks is None:
        raise ImageError("it was enrolled as already cropped, so it has no landmarks", code=ErrorCode.BAD_LANDMARKS)
    left, top, right, bottom = face.frame
    points = validate_landmarks(landmarks, (bottom, right))
    if (points < (left, top)).any():
        reason = "its landmarks lie outside the head crop that the gallery stores; enroll a manifest that lists them"
        raise ImageError(reason, code=ErrorCode.BAD_LANDMARKS)
    is_too_small = np.hypot(*(points[1] - points[0])) < _MIN_EYE_DISTANCE_RATIO * (right - left)
    if is_too_small or get_out_of_bounds_mask(face.frame, points).mean() > _MAX_OUT_OF_BOUNDS_FRACTION:
        reason = "its landmarks are too close together for this head, or put most of the crop outside it"
        raise ImageError(reason, code=ErrorCode.BAD_LANDMARKS)
    realigned_face = replace(face, landmarks=points)
    grayscale_crop = cv2.cvtColor(realigned_face.warp(CROP_LANDMARKS, CROP_WIDTH, CROP_HEIGHT), cv2.COLOR_RGB2GRAY)
    return replace(realigned_face, crop=np.asarray(grayscale_crop, np.uint8))
