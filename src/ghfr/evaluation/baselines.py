"""Baseline matchers, which implement the same `Matcher` interface as a model and receive the same aligned faces.

The subspace baselines (PCA, Fisherface and PLS) are those of the G-HFR paper. Each projects the crop's pixels linearly
and compares by cosine similarity. Ignored regions are excluded from both modalities.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
lazy from sklearn.cross_decomposition import PLSCanonical

from ghfr.backbones import sface
from ghfr.backbones.base import ARCFACE_INPUT_SIZE, ARCFACE_LANDMARKS
from ghfr.channels.embedding.embedders import Embedder, embed_faces
from ghfr.channels.fitting_data import ROLES, Pair, Role
from ghfr.channels.linalg import normalize_rows
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.alignment import CROP_HEIGHT, CROP_WIDTH
from ghfr.runtime.array_types import BoolArray, Float32Array, Float64Array
from ghfr.runtime.parallel import map_batches

MAX_PLS_COMPONENTS = 70
FISHERFACE_SHRINKAGE = 0.1  # ridge on the within-class scatter matrix, as a fraction of its mean diagonal value

FULL_PIXEL_MASK = np.ones((CROP_HEIGHT, CROP_WIDTH), bool)


class _CosineMatcher:
    """Base class of matchers whose templates are L2-normalized vectors."""

    def compare(self, probes: Sequence[Float32Array], photos: Sequence[Float32Array]) -> Float32Array:
        """Return the cosine similarities of `probes` and `photos`, float32 (probes, photos)."""
        return np.asarray(np.array(probes) @ np.array(photos).T)


class PretrainedSfaceMatcher(_CosineMatcher):
    """Pretrained SFace as OpenCV runs it: color input, no test-time augmentation and no fitting."""

    def templates(self, faces: Sequence[Face], side: Role) -> list[Float32Array]:
        """Return the L2-normalized float32 embedding of each of `faces`."""

        def embed_batch(batch: Sequence[Face]) -> list[Float32Array]:
            crops = (
                (face.painted or face).warp(ARCFACE_LANDMARKS, ARCFACE_INPUT_SIZE, ARCFACE_INPUT_SIZE) for face in batch
            )
            activations = np.array([sface.SFACE.extract_feature_map(crop) for crop in crops])
            return list(normalize_rows(sface.SFACE.compute_cell_embeddings(activations).sum(axis=1)))

        return list(map_batches(f"SFace: embedding the {side}s", embed_batch, faces))


@dataclass(frozen=True)
class EmbedderMatcher(_CosineMatcher):
    """The cosine similarity of a user-supplied embedder's vectors, with no fitting."""

    embedder: Embedder

    def templates(self, faces: Sequence[Face], side: Role) -> list[Float32Array]:
        """Return the L2-normalized float32 embedding of each of `faces`."""

        def embed_batch(batch: Sequence[Face]) -> list[Float32Array]:
            return list(normalize_rows(embed_faces(self.embedder, [face.painted or face for face in batch])))

        return list(map_batches(f"Embedding the {side}s", embed_batch, faces))


@dataclass(frozen=True)
class SubspaceMatcher(_CosineMatcher):
    """Cosine similarity after a linear projection of the crop's pixels.

    Attributes:
        pixel_mask: The pixels that are used, bool (HEIGHT, WIDTH).
        means: Each modality's mean face, float64 (pixels,).
        projections: Each modality's projection matrix, float64 (pixels, components).
    """

    pixel_mask: BoolArray
    means: dict[Role, Float64Array]
    projections: dict[Role, Float64Array]

    def templates(self, faces: Sequence[Face], side: Role) -> list[Float32Array]:
        """Return the L2-normalized projection of each of `faces`, float32 (components,)."""
        centered = _extract_pixel_vectors(faces, self.pixel_mask) - self.means[side]
        return list(normalize_rows((centered @ self.projections[side]).astype(np.float32)))


def fit_pca(pairs: Sequence[Pair], pixel_mask: BoolArray = FULL_PIXEL_MASK) -> SubspaceMatcher:
    """Fit eigenfaces on both modalities of `pairs` together."""
    means, centered = center_pixel_vectors(pairs, pixel_mask)
    projection = _compute_principal_axes(np.vstack(centered), len(pairs) - 1)
    return SubspaceMatcher(pixel_mask, means, dict.fromkeys(ROLES, projection))


def fit_fisherface(pairs: Sequence[Pair], pixel_mask: BoolArray = FULL_PIXEL_MASK) -> SubspaceMatcher:
    """Fit PCA and then LDA on `pairs`, with each subject's photo and probe as one class."""
    means, centered = center_pixel_vectors(pairs, pixel_mask)
    basis = _compute_principal_axes(np.vstack(centered), len(pairs) - 1)
    photos, probes = (vectors @ basis for vectors in centered)
    between_scatter = (photos + probes).T @ (photos + probes)
    within_scatter = (photos - probes).T @ (photos - probes)
    dimension = len(within_scatter)
    within_scatter += FISHERFACE_SHRINKAGE * (within_scatter.diagonal().mean() or 1) * np.eye(dimension)
    _, eigenvectors = eigh(between_scatter, within_scatter)  # in ascending order of eigenvalue
    return SubspaceMatcher(pixel_mask, means, dict.fromkeys(ROLES, basis @ eigenvectors[:, dimension // 2 :]))


def fit_pls(pairs: Sequence[Pair], pixel_mask: BoolArray = FULL_PIXEL_MASK) -> SubspaceMatcher:
    """Fit partial least squares on `pairs`: one projection per modality, maximizing the cross-covariance."""
    means, (photos, probes) = center_pixel_vectors(pairs, pixel_mask)
    # The samples span far fewer dimensions than there are pixels, so fitting within their span is lossless.
    photo_basis = _compute_principal_axes(photos, len(pairs) - 1)
    probe_basis = _compute_principal_axes(probes, len(pairs) - 1)
    pls = PLSCanonical(min(MAX_PLS_COMPONENTS, len(pairs) // 2), scale=False, algorithm="svd")
    pls.fit(photos @ photo_basis, probes @ probe_basis)
    return SubspaceMatcher(
        pixel_mask, means, {"photo": photo_basis @ pls.x_rotations_, "probe": probe_basis @ pls.y_rotations_}
    )


SUBSPACE_BASELINES: dict[str, Callable[..., SubspaceMatcher]] = {
    "pca": fit_pca,
    "fisherface": fit_fisherface,
    "pls": fit_pls,
}


def center_pixel_vectors(
    pairs: Sequence[Pair], pixel_mask: BoolArray
) -> tuple[dict[Role, Float64Array], list[Float64Array]]:
    """Return each modality's mean vector, and the centered photos and probes, each float64 (pairs, pixels)."""
    vectors = {role: _extract_pixel_vectors([getattr(pair, role) for pair in pairs], pixel_mask) for role in ROLES}
    means = {role: vectors[role].mean(axis=0) for role in ROLES}
    return means, [vectors[role] - means[role] for role in ROLES]


def _extract_pixel_vectors(faces: Sequence[Face], pixel_mask: BoolArray) -> Float64Array:
    """Return float64 (faces, pixels) rows of zero mean and unit norm, which removes brightness and contrast."""
    vectors = np.array([face.crop[pixel_mask] for face in faces], float)
    vectors -= vectors.mean(axis=1, keepdims=True)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _compute_principal_axes(vectors: Float64Array, component_count: int) -> Float64Array:
    """Return the leading principal axes of the centered `vectors`, float64 (pixels, component_count).

    They are derived from the Gram matrix, which is far smaller than the covariance matrix.
    """
    _, eigenvectors = np.linalg.eigh(vectors @ vectors.T)
    axes = vectors.T @ eigenvectors[:, : -component_count - 1 : -1]
    return np.asarray(axes / np.maximum(np.linalg.norm(axes, axis=0), 1e-9))
