"""The correspondence between the cells of a backbone's feature map and the patches of a face crop."""

from collections.abc import Sequence

import numpy as np

from ghfr.backbones.base import Backbone
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.alignment import CROP_LANDMARKS, estimate_similarity_transform, transform_points
from ghfr.preprocessing.patch_grid import GRID_COLUMNS, GRID_ROWS, PATCH_COUNT, PATCH_LEFTS, PATCH_SIZE, PATCH_TOPS
from ghfr.preprocessing.pose import detect_mean_landmarks
from ghfr.runtime.array_types import BoolArray, Float32Array, Float64Array
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.notices import Notice, emit_notice

_PATCH_CENTERS = (
    np.dstack(np.meshgrid(PATCH_LEFTS, PATCH_TOPS)).reshape(PATCH_COUNT, 2).astype(np.float64) + (PATCH_SIZE - 1) / 2
)
_MAX_AVERAGED_PHOTOS = 100
_NO_MEAN_FACE_NOTICE = Notice(
    "No face was found in the mean of the aligned photos, so the network assumes that each image shows the whole "
    "head, with the eyes a third of its width apart.",
    NoticeCode.UNPLACED,
)


def estimate_canonical_landmarks(photos: Sequence[Face]) -> Float64Array:
    """Return the (5, 2) landmark positions in the crops of `photos`. Pre-aligned images use their mean face's."""
    if photos[0].landmarks is not None:
        return np.asarray(CROP_LANDMARKS)
    landmarks = detect_mean_landmarks(photos[:_MAX_AVERAGED_PHOTOS])
    if landmarks is None:
        emit_notice(_NO_MEAN_FACE_NOTICE)
        return np.asarray(CROP_LANDMARKS)
    return np.asarray(landmarks)


class FeatureMapGeometry:
    """Maps values between the cells of `backbone` and the patches of crops that have `canonical_landmarks`."""

    def __init__(self, backbone: Backbone, canonical_landmarks: Float64Array) -> None:
        self.grid_size = grid_size = backbone.grid_size
        cell_size = backbone.input_size / grid_size
        cell_indices = np.dstack(np.meshgrid(range(grid_size), range(grid_size))).reshape(-1, 2)
        cell_centers = (cell_indices + 0.5) * cell_size - 0.5
        patch_centers = transform_points(
            _PATCH_CENTERS, estimate_similarity_transform(canonical_landmarks, backbone.input_landmarks)
        )
        squared_distances = np.square(cell_centers[:, None] - patch_centers).sum(axis=2)
        # (cells, patches): a Gaussian with a standard deviation of half a cell, and never zero.
        self._affinity = np.exp(-2 * squared_distances / cell_size**2) + 1e-12

    def compute_cell_visibility(self, patch_mask: BoolArray | None) -> Float32Array:
        """Return the (cells,) float32 fraction of each cell that `patch_mask` keeps.

        A probe's feature map is averaged with its mirror image's, so each fraction is averaged with its mirror cell's.
        """
        if patch_mask is None:
            return np.ones(len(self._affinity), np.float32)
        visibility = self._affinity[:, patch_mask].sum(axis=1) / self._affinity.sum(axis=1)
        visibility = visibility.reshape(self.grid_size, self.grid_size)
        return np.asarray((visibility + visibility[:, ::-1]).ravel() / 2, np.float32)

    def distribute_to_patches(self, cell_scores: Float32Array, patch_mask: BoolArray | None) -> Float32Array:
        """Convert (n, cells) `cell_scores` to (n, patches) maps whose mean over `patch_mask` is the cells' sum."""
        is_visible = np.ones(PATCH_COUNT, bool) if patch_mask is None else patch_mask
        # The score of a fully masked cell comes from the mirror image, so it falls back to the mirrored patches.
        mirrored_affinity = self._affinity.reshape(-1, GRID_ROWS, GRID_COLUMNS)[..., ::-1].reshape(-1, PATCH_COUNT)
        weights = (self._affinity + 1e-3 * mirrored_affinity) * is_visible
        weights *= is_visible.sum() / weights.sum(axis=1, keepdims=True)
        return np.asarray(np.einsum("nc,cp->np", cell_scores, weights), np.float32)
