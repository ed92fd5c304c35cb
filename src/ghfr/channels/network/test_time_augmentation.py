"""Feature map extraction that averages a backbone's output over several views of a face."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from ghfr.backbones.base import Backbone
from ghfr.channels.fitting_data import Role
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.alignment import CROP_HEIGHT, CROP_WIDTH, rescale_points, resize_image
from ghfr.preprocessing.sketch_filter import apply_sketch_filter
from ghfr.runtime.array_types import Float32Array, Float64Array, UInt8Array
from ghfr.runtime.parallel import parallel_map

SKETCH_VIEW_WEIGHT = 0.7  # relative to 1 for the grayscale view
FINE_TUNED_WEIGHT = 0.7  # the pretrained backbone has the rest, which preserves styles that fine-tuning never saw


def extract_feature_map(backbone: Backbone, face: Face, role: Role, canonical_landmarks: Float64Array) -> Float32Array:
    """Average the feature maps of `face` in grayscale and of its mirrored sketch-filtered view.

    The filter keeps the fine lines that a photo shares with a drawing. A probe also gets the mirror images of both
    views, so its features do not depend on the direction that it faces.

    Args:
        backbone: A pretrained backbone.
        face: The face. Its memo, if it has one, caches the result.
        role: Selects two views for a photo, or four for a probe.
        canonical_landmarks: (5, 2) float64 positions in the crop, used if `face` has no landmarks.

    Returns:
        (cells, feature_depth) float32, rounded to float16 precision.
    """
    cache_key = backbone.name, role, canonical_landmarks.tobytes()
    if face.feature_cache is not None and cache_key in face.feature_cache:
        return np.asarray(face.feature_cache[cache_key], np.float32)
    grayscale = align_grayscale(backbone, face.painted or face, canonical_landmarks)
    views = [grayscale, apply_sketch_filter(grayscale, sigma=1, gamma=3)[:, ::-1]]
    if role == "probe":
        views += [view[:, ::-1] for view in views]
    view_maps = list(parallel_map(backbone.extract_feature_map, views))
    grayscale_map, sketch_map = np.mean(view_maps[::2], axis=0), np.mean(view_maps[1::2], axis=0)
    feature_map = ((grayscale_map + SKETCH_VIEW_WEIGHT * sketch_map) / (1 + SKETCH_VIEW_WEIGHT)).astype(np.float16)
    if face.feature_cache is not None:
        face.feature_cache[cache_key] = feature_map
    return np.asarray(feature_map, np.float32)


def extract_fine_tuned_feature_map(
    pretrained: Backbone, fine_tuned: Backbone, probe: Face, canonical_landmarks: Float64Array
) -> Float32Array:
    """Blend the `fine_tuned` backbone's mean map of `probe` and its mirror image with the `pretrained` one's map."""
    grayscale = align_grayscale(fine_tuned, probe.painted or probe, canonical_landmarks)
    fine_tuned_map = np.mean([*parallel_map(fine_tuned.extract_feature_map, [grayscale, grayscale[:, ::-1]])], axis=0)
    pretrained_map = extract_feature_map(pretrained, probe, "probe", canonical_landmarks)
    return np.asarray(FINE_TUNED_WEIGHT * fine_tuned_map + (1 - FINE_TUNED_WEIGHT) * pretrained_map, np.float32)


def embed_photos(backbone: Backbone, photos: Sequence[Face], canonical_landmarks: Float64Array) -> Float32Array:
    """Return the (photos, embedding_size) float32 unit embeddings of `photos`, with no learned centering or metric."""
    feature_maps = parallel_map(
        lambda photo: extract_feature_map(backbone, photo, "photo", canonical_landmarks), photos
    )
    embeddings = backbone.compute_cell_embeddings(np.array([*feature_maps])).sum(axis=1)
    return np.asarray(embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True))


def align_grayscale(backbone: Backbone, face: Face, canonical_landmarks: Float64Array) -> UInt8Array:
    """Warp `face` to the input of `backbone`.

    Warping to twice the size and then downsampling keeps thin lines sharper than a single warp does.

    Returns:
        The grayscale image, (input_size, input_size) uint8.
    """
    if face.landmarks is None:
        face = replace(
            face, landmarks=rescale_points(canonical_landmarks, np.divide(face.frame[2:], (CROP_WIDTH, CROP_HEIGHT)))
        )
    size = backbone.input_size
    oversampled = cv2.cvtColor(
        face.warp(rescale_points(backbone.input_landmarks, 2), 2 * size, 2 * size), cv2.COLOR_RGB2GRAY
    )
    return resize_image(np.asarray(oversampled, np.uint8), size, size)
