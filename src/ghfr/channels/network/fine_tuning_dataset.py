"""The training inputs and targets for fine-tuning, and their augmentation."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from ghfr.backbones.base import ARCFACE_INPUT_SIZE
from ghfr.channels.fitting_data import SubjectSamples
from ghfr.channels.linalg import normalize_rows
from ghfr.channels.network.channel import NetworkChannel
from ghfr.channels.network.test_time_augmentation import align_grayscale, extract_feature_map
from ghfr.runtime.array_types import Float32Array, Int64Array, UInt8Array
from ghfr.runtime.parallel import map_batches

TRAINING_BATCH_SIZE = 16  # probes in each step
_ROTATION_CENTER = 56, 66  # near the nose, in an ArcFace crop


class FineTuningDataset(NamedTuple):
    """Probe images, and the embedding that each should have.

    Attributes:
        probe_images: (probes, input_size, input_size) uint8.
        subject_indices: (probes,) int64 row of each probe's subject in `target_embeddings`.
        target_embeddings: (subjects, embedding_size) float32 unit embeddings of the photos, after the metric.
    """

    probe_images: UInt8Array
    subject_indices: Int64Array
    target_embeddings: Float32Array


def build_dataset(channel: NetworkChannel, subjects: Sequence[SubjectSamples]) -> FineTuningDataset:
    """Align the probes of `subjects`, and embed their photos with the pretrained backbone of `channel`."""
    backbone, landmarks = channel.backbone, channel.canonical_landmarks

    def compute_target(samples: SubjectSamples) -> Float32Array:
        # The mean over all photos, with a probe's four views, is the best estimate of an unseen photo's embedding.
        feature_maps = np.array([extract_feature_map(backbone, photo, "probe", landmarks) for photo in samples.photos])
        return np.asarray(channel.embed_feature_maps(feature_maps).mean(axis=0))

    probes = [probe for samples in subjects for probe in samples.probes]
    images = map_batches(None, lambda batch: [align_grayscale(backbone, probe, landmarks) for probe in batch], probes)
    targets = map_batches("Embedding the photos for tuning", lambda batch: [*map(compute_target, batch)], subjects)
    subject_indices = np.repeat(np.arange(len(subjects)), [len(samples.probes) for samples in subjects])
    return FineTuningDataset(np.array([*images]), subject_indices, normalize_rows(np.array([*targets])))


def augment_image(image: UInt8Array, rng: np.random.Generator) -> Float32Array:
    """Return a square uint8 `image` as float32 with a small random affine warp, tone curve and horizontal flip.

    Larger or non-affine warps reduce accuracy, because face shape is much of the information in a sketch.
    """
    coordinates = _get_pixel_coordinates(len(image))
    centered = coordinates - np.multiply(_ROTATION_CENTER, len(image) / ARCFACE_INPUT_SIZE)
    rotation, zoom, stretch = rng.normal(0, (0.018, 0.015, 0.006))
    displacements = np.einsum("yxi,ij->yxj", centered, [[zoom + stretch, rotation], [-rotation, zoom]])
    displacements += rng.normal(0, 0.6, 2)
    map_x, map_y = cv2.split((coordinates + displacements).astype(np.float32))
    intensities = cv2.remap(image, map_x, map_y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE) / 255
    black_level, white_level = rng.uniform((0, 0.8), (0.2, 1))
    intensities = black_level + (white_level - black_level) * intensities ** np.exp(rng.normal(0, 0.4))
    return np.asarray(255 * intensities[:, :: rng.choice((1, -1))], np.float32)


@cache
def _get_pixel_coordinates(size: int) -> Float32Array:
    return np.dstack(np.meshgrid(range(size), range(size))).astype(np.float32)
