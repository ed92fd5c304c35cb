"""Replacement of a probe's ignored pixels by a constant color, so that they cannot affect the detector or a network."""

from dataclasses import replace

import cv2
import numpy as np

from ghfr.inputs.images import reader
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.alignment import (
    CROP_HEIGHT,
    CROP_LANDMARKS,
    CROP_WIDTH,
    estimate_similarity_transform,
    rescale_points,
    transform_points,
)
from ghfr.preprocessing.head_crop import align_region, to_region_coordinates
from ghfr.runtime.array_types import BoolArray, UInt8Array

_ZOOM = 3  # of the inpainted portrait relative to the crop, which exceeds the resolution of a network's input


def apply_crop_mask(face: Face, ignored: BoolArray) -> Face:
    """Return the unmasked `face` as a probe in which the crop's `ignored` pixels (125, 100) are excluded."""
    face = replace(face, ignored=ignored)
    return replace(face, painted=inpaint_face(face, reader.decode_image(face.portrait), ignored))


def inpaint_face(face: Face, head: UInt8Array, ignored: BoolArray) -> Face:
    """Return a copy of `face` whose portrait is the enlarged crop, with the `ignored` pixels (125, 100) filled in.

    `head` has the RGB pixels of the region `face.frame`.
    """
    targets, width, height = rescale_points(CROP_LANDMARKS, _ZOOM), CROP_WIDTH * _ZOOM, CROP_HEIGHT * _ZOOM
    dilated = cv2.dilate(ignored.view(np.uint8), np.ones((3, 3)))  # interpolation mixes adjacent pixels
    enlarged_mask = dilated.repeat(_ZOOM, axis=0).repeat(_ZOOM, axis=1) > 0
    enlarged_crop = align_region(head, face.frame, face.landmarks, targets, width, height)
    portrait = reader.encode_image(fill_with_mean_color(enlarged_crop, enlarged_mask), "BMP")
    landmarks = None
    if face.landmarks is not None:
        head_landmarks = to_region_coordinates(head, face.frame, face.landmarks)
        landmarks = transform_points(head_landmarks, estimate_similarity_transform(head_landmarks, targets))
    crop = fill_with_mean_color(face.crop[..., None], ignored)[..., 0]
    return replace(face, landmarks=landmarks, crop=crop, portrait=portrait, frame=(0, 0, width, height))


def fill_with_mean_color(image: UInt8Array, mask: BoolArray) -> UInt8Array:
    """Return a copy of `image` (height, width, channels) with the pixels in `mask` set to the mean of the others."""
    mean_color = np.array(cv2.mean(image, (~mask).view(np.uint8))[: image.shape[2]], np.uint8)
    result = image.copy()
    for channel, intensity in enumerate(mean_color):  # several times faster than one broadcast copy
        np.copyto(result[..., channel], intensity, where=mask)
    return result
