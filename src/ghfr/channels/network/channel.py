"""The network channel. It is robust to hair, pose and lighting, so it finds a subject in a photo from another day.

Its score is a weighted mean of two cosine similarities: that of the backbone's embeddings, and that of the local
features, which are the projected cells of the last feature map. Local features still match where a probe is too
coarse for the embedding.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ghfr.backbones.base import Backbone, TunableBackbone, get_cell_count
from ghfr.channels.base import Channel, Collection, SerializedProbe, Trace
from ghfr.channels.fitting_data import Role
from ghfr.channels.flat_index import FlatIndex
from ghfr.channels.linalg import normalize_rows, project_vectors
from ghfr.channels.network.binary_prefilter import BinaryProbe, pack_sign_bits
from ghfr.channels.network.feature_map_geometry import FeatureMapGeometry
from ghfr.channels.network.occlusion_compensation import (
    compute_occluded_fractions,
    fit_occlusion_offsets,
    generate_training_masks,
)
from ghfr.channels.network.test_time_augmentation import extract_feature_map, extract_fine_tuned_feature_map
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.inpainting import apply_crop_mask
from ghfr.runtime.array_types import (
    BoolArray,
    Float32Array,
    Float64Array,
    Int8Array,
    Int16Array,
    Int64Array,
    NamedArrays,
)
from ghfr.runtime.jit import kernel
from ghfr.runtime.parallel import iter_chunks, map_batches, parallel_map

_PHOTO_SCALE, _PROBE_SCALE = 127, 2**14  # the norms of quantized unit vectors
_PROBE_BATCH_SIZE = 32
_MAX_MODALITY_OFFSET_SCALE = 1.5
_ALL_ROWS = slice(None)


class ProbeFeatures(NamedTuple):
    """A probe's features. A photo's are one int8 row: its embedding, followed by its local features.

    Attributes:
        cell_embeddings: (cells, embedding_size) float32, whose sum is a unit vector. A cohort stores only that sum.
        local_features: (cells, dimensions) float32.
    """

    cell_embeddings: Float32Array
    local_features: Float32Array

    @property
    def embedding(self) -> Float32Array:
        """The (embedding_size,) unit embedding."""
        return np.asarray(self.cell_embeddings.sum(axis=0))


@dataclass(frozen=True, eq=False)
class NetworkChannel(FlatIndex, Channel[Any]):
    """A fitted network channel. All arrays are float32 unless stated.

    Attributes:
        backbone: The pretrained network, which encodes every photo.
        local_feature_weight: The local features' fraction of the score.
        canonical_landmarks: (5, 2) float64 positions of the landmarks in a crop.
        local_projection: (feature_depth, dimensions), from a cell to its local feature vector.
        metric: (embedding_size, embedding_size), applied to centered embeddings.
        embedding_means: (2, cells, embedding_size) means of the reference photos, then of the reference probes.
        local_feature_means: (2, cells, dimensions), in the same order.
        occlusion_offsets: (regressors, cells, embedding_size + dimensions) bias that masking adds to a probe.
        fine_tuned_backbone: The network that probes also go through, if the model is fine-tuned.
    """

    backbone: Backbone
    local_feature_weight: float
    canonical_landmarks: Float64Array
    local_projection: Float32Array
    metric: Float32Array
    embedding_means: Float32Array
    local_feature_means: Float32Array
    occlusion_offsets: Float32Array
    fine_tuned_backbone: TunableBackbone | None = None

    name = "network"
    array_names = ("network", "identities", "signs")

    def fit_probe_means(self, probes: Sequence[Face], fine_tuned_backbone: TunableBackbone | None) -> NetworkChannel:
        """Return a copy that uses `fine_tuned_backbone` and the means of `probes`. Photos are encoded as before."""
        channel = replace(self, fine_tuned_backbone=fine_tuned_backbone)

        def extract_batch(batch: Sequence[Face]) -> list[tuple[Float32Array, Float32Array]]:
            return list(zip(*channel._extract_features(batch, "probe"), strict=True))

        features = map_batches("Extracting features of the probes", extract_batch, probes)
        cell_embeddings, local_features = zip(*features, strict=True)
        return replace(
            channel,
            embedding_means=np.array([self.embedding_means[0], np.mean(cell_embeddings, axis=0)]),
            local_feature_means=np.array([self.local_feature_means[0], np.mean(local_features, axis=0)]),
        )

    def fit_occlusion_compensation(self, probes: Sequence[Face]) -> NetworkChannel:
        """Fit occlusion offsets on randomly masked copies of `probes`, and return a copy that subtracts them."""

        def measure_batch(batch: Sequence[tuple[Face, BoolArray]]) -> list[tuple[Float32Array, Float32Array]]:
            masked_faces = [apply_crop_mask(face, mask) for face, mask in batch]
            unmasked_features = np.dstack(self._extract_features([face for face, _ in batch], "probe"))
            masked_features = np.dstack(self._extract_features(masked_faces, "probe"))
            fractions = [compute_occluded_fractions(self._geometry, face.patch_mask) for face in masked_faces]
            return list(zip(fractions, masked_features - unmasked_features, strict=True))

        samples = [*zip(probes, generate_training_masks(), strict=False)]
        fractions, changes = zip(*map_batches("Measuring the effect of masks", measure_batch, samples), strict=True)
        return replace(self, occlusion_offsets=fit_occlusion_offsets(np.array(fractions), np.array(changes)))

    def prepare(self, side: Role) -> None:
        """Load the weights that encode faces in the role `side`."""
        fine_tuned_backbone = self.fine_tuned_backbone if side == "probe" else None
        (fine_tuned_backbone or self.backbone).prepare()

    def encode(self, faces: Sequence[Face], side: Role, excluded: Sequence[int] = ()) -> list[Any]:
        """Return `ProbeFeatures` for each probe, or an int8 row for each photo. `excluded` has no effect."""
        cell_embeddings, local_features = self._extract_features(faces, side)
        local_features = local_features - self.local_feature_means[0]
        if side == "probe":
            cell_embeddings, patch_masks = (
                cell_embeddings - self.embedding_means[0],
                [face.patch_mask for face in faces],
            )
            return list(map(self._normalize_probe, cell_embeddings, local_features, patch_masks, strict=True))
        rows = np.hstack([self._apply_metric(cell_embeddings), normalize_rows(local_features.reshape(len(faces), -1))])
        return list(np.rint(rows * _PHOTO_SCALE).astype(np.int8))

    def embed_feature_maps(self, feature_maps: Float32Array) -> Float32Array:
        """Return the (faces, embedding_size) unit embeddings that photos with these `feature_maps` are indexed by."""
        return self._apply_metric(compute_unit_cell_embeddings(self.backbone, feature_maps))

    def get_embeddings(self, photos: Collection, rows: Int64Array | BoolArray | slice = _ALL_ROWS) -> Float32Array:
        """Return the dequantized (rows, embedding_size) float32 embeddings at `rows` of `photos`."""
        return np.asarray(photos.arrays["identities"][rows] / np.float32(_PHOTO_SCALE))

    def to_vector(self, features: Int8Array | ProbeFeatures) -> Float32Array:
        """Return the embedding in `features` followed by its local features, each with unit norm."""
        if isinstance(features, ProbeFeatures):
            return np.append(features.embedding, features.local_features / _compute_norm(features.local_features))
        return np.asarray(features / _PHOTO_SCALE, np.float32)

    def index(self, photos: Sequence[Int8Array]) -> NamedArrays:
        """Return the rows of `photos`, and separate arrays for the prefilter so that it reads contiguous memory."""
        rows, size = np.array(photos), self.backbone.embedding_size
        binary_codes = pack_sign_bits(rows[:, size:].reshape(len(rows), get_cell_count(self.backbone), -1))
        return {"network": rows, "identities": rows[:, :size].copy(), "signs": binary_codes}

    def indexes_like(self, other: Channel[Any]) -> bool:
        """Return whether `other` has the same backbone and the same parameters for photos."""
        if not isinstance(other, NetworkChannel) or other.backbone.name != self.backbone.name:
            return False
        return all(map(np.array_equal, self._photo_parameters, other._photo_parameters, strict=True))

    def score(
        self, photos: Collection, probes: Sequence[ProbeFeatures], patch_mask: BoolArray | None, /
    ) -> Float32Array:
        """Return the (probes, photos) float32 weighted cosine similarities."""
        photo_rows, visibility = photos.arrays["network"], self._geometry.compute_cell_visibility(patch_mask)

        def score_batch(batch: Sequence[ProbeFeatures]) -> Float32Array:
            embeddings = np.array([probe.embedding for probe in batch])
            local_features = np.array([probe.local_features for probe in batch])
            embeddings, local_features = self._apply_weights(embeddings, local_features, visibility)
            probe_rows = np.hstack([embeddings, local_features.reshape(len(batch), -1)])
            if photo_rows.shape != (expected := (photos.size, probe_rows.shape[1])):
                raise ValueError(f"The index has shape {photo_rows.shape}, but this model expects {expected}.")
            return _compute_dot_products(np.rint(probe_rows * _PROBE_SCALE).astype(np.int16), photo_rows)

        dot_products = np.vstack([*parallel_map(score_batch, [*iter_chunks(probes, _PROBE_BATCH_SIZE)])])
        return dot_products / np.float32(_PHOTO_SCALE * _PROBE_SCALE)

    def approximate_scores(
        self, indexes: Sequence[Collection], probe: ProbeFeatures, patch_mask: BoolArray | None, /
    ) -> Float32Array:
        """Return (photos,) float32 scores that use only the sign bits of the photos' local features."""
        visibility = self._geometry.compute_cell_visibility(patch_mask)
        cell_embeddings, local_features = self._apply_weights(*probe, visibility)
        binary_probe = BinaryProbe.from_features(cell_embeddings.sum(axis=0), local_features, _PHOTO_SCALE)
        return np.concatenate(
            [binary_probe.score(index.arrays["identities"], index.arrays["signs"]) for index in indexes]
        )

    def explain(
        self, photos: Collection, row_indices: Sequence[int], probe: ProbeFeatures, patch_mask: BoolArray | None, /
    ) -> Trace:
        """Split each score at `row_indices` exactly into cells, and distribute those to the nearest patches."""
        visibility = self._geometry.compute_cell_visibility(patch_mask)
        cell_embeddings, local_features = self._apply_weights(*probe, visibility)
        rows, size = photos.arrays["network"][row_indices] / np.float32(_PHOTO_SCALE), self.backbone.embedding_size
        photo_local_features = rows[:, size:].reshape(len(rows), *local_features.shape)
        cell_scores = np.einsum("cd,nd->nc", cell_embeddings, rows[:, :size])
        cell_scores += np.einsum("cd,ncd->nc", local_features, photo_local_features)
        return Trace(self._geometry.distribute_to_patches(cell_scores, patch_mask), np.zeros(len(rows), bool))

    def to_arrays(self, cohort: Sequence[ProbeFeatures]) -> NamedArrays:
        """Return the fitted parameters and `cohort` under their stored names."""
        arrays: dict[str, NDArray[Any]] = {
            "network.place": self.canonical_landmarks,
            "network.axes": self.local_projection,
            "network.metric": self.metric,
            "network.identity_means": self.embedding_means,
            "network.part_means": self.local_feature_means,
            "network.shifts": self.occlusion_offsets,
        }
        if self.fine_tuned_backbone and self.fine_tuned_backbone.weight_delta is not None:
            arrays["network.change"] = self.fine_tuned_backbone.weight_delta
        embeddings = np.array([probe.embedding for probe in cohort], np.float32)
        local_features = np.array([probe.local_features for probe in cohort], np.float32)
        arrays["cohort.identities"] = embeddings.reshape(-1, 1, self.backbone.embedding_size)
        arrays["cohort.parts"] = local_features.reshape(-1, *self.local_feature_means.shape[1:])
        return arrays

    def serialize_probe(self, probe: ProbeFeatures) -> SerializedProbe:
        """Return the two arrays of `probe`."""
        return SerializedProbe("Probe", [probe.cell_embeddings, probe.local_features])

    def deserialize_probe(self, arrays: Sequence[NDArray[Any]]) -> ProbeFeatures:
        """Return the features that consist of `arrays`."""
        return ProbeFeatures(*arrays)

    @cached_property
    def _geometry(self) -> FeatureMapGeometry:
        return FeatureMapGeometry(self.backbone, self.canonical_landmarks)

    @property
    def _photo_parameters(self) -> list[NDArray[Any]]:
        photo_means = self.embedding_means[0], self.local_feature_means[0]
        return [self.canonical_landmarks, self.local_projection, self.metric, *photo_means]

    def _extract_features(self, faces: Sequence[Face], role: Role) -> tuple[Float32Array, Float32Array]:
        """Return the uncentered (faces, cells, embedding_size) embeddings and (faces, cells, dimensions) features."""
        backbone, landmarks = self.backbone, self.canonical_landmarks
        if role == "probe" and (fine_tuned := self.fine_tuned_backbone):
            maps = np.array([extract_fine_tuned_feature_map(backbone, fine_tuned, face, landmarks) for face in faces])
        else:
            maps = np.array([extract_feature_map(backbone, face, role, landmarks) for face in faces])
        local_features = np.array([project_vectors(feature_map, self.local_projection) for feature_map in maps])
        return compute_unit_cell_embeddings(backbone, maps), local_features

    def _apply_metric(self, cell_embeddings: Float32Array) -> Float32Array:
        return normalize_rows(project_vectors((cell_embeddings - self.embedding_means[0]).sum(axis=1), self.metric))

    def _normalize_probe(
        self, cell_embeddings: Float32Array, local_features: Float32Array, patch_mask: BoolArray | None
    ) -> ProbeFeatures:
        """Subtract the occlusion offset and the modality offset from a centered probe, and apply the metric.

        The modality offset is scaled by the probe's projection on it. Another artist or camera has a different offset,
        so subtracting all of it would reduce accuracy.

        Returns:
            The cell embeddings, scaled so that their sum has unit norm, and the corrected local features.
        """
        if patch_mask is not None:
            fractions, size = compute_occluded_fractions(self._geometry, patch_mask), self.backbone.embedding_size
            offsets = np.einsum("p,pcv->cv", fractions, self.occlusion_offsets)
            cell_embeddings, local_features = cell_embeddings - offsets[:, :size], local_features - offsets[:, size:]
        embedding_offset = self.embedding_means[1] - self.embedding_means[0]
        embedding_scale = _estimate_offset_scale(cell_embeddings.sum(axis=0), embedding_offset.sum(axis=0))
        cell_embeddings = project_vectors(cell_embeddings - embedding_scale * embedding_offset, self.metric)
        local_offset = self.local_feature_means[1] - self.local_feature_means[0]
        local_features = local_features - _estimate_offset_scale(local_features, local_offset) * local_offset
        return ProbeFeatures(cell_embeddings / _compute_norm(cell_embeddings.sum(axis=0)), local_features)

    def _apply_weights(
        self, embeddings: Float32Array, local_features: Float32Array, visibility: Float32Array
    ) -> tuple[Float32Array, Float32Array]:
        """Scale the features of a probe, or of a stack of probes, so that their dot product with a photo is the score.

        An embedding describes the entire face, so its weight falls with the square root of the mean `visibility`.

        Returns:
            The weighted embeddings and local features, in the shapes of the arguments.
        """
        local_features = local_features * visibility[:, None]
        norms = np.sqrt(np.square(local_features).reshape(*local_features.shape[:-2], -1).sum(axis=-1))
        local_features *= self.local_feature_weight / np.maximum(norms[..., None, None], np.float32(1e-12))
        return embeddings * ((1 - self.local_feature_weight) * float(visibility.mean()) ** 0.5), local_features


def compute_unit_cell_embeddings(backbone: Backbone, feature_maps: Float32Array) -> Float32Array:
    """Return the (faces, cells, embedding_size) cell embeddings of `feature_maps`, each face's sum with unit norm."""
    cell_embeddings = backbone.compute_cell_embeddings(feature_maps)
    norms = np.array([_compute_norm(face_cells.sum(axis=0)) for face_cells in cell_embeddings], np.float32)
    return cell_embeddings / norms[:, None, None]


def _compute_norm(values: Float32Array) -> float:
    return max(float(np.square(values).sum()) ** 0.5, 1e-12)


def _estimate_offset_scale(values: Float32Array, offset: Float32Array) -> float:
    """Return the least-squares coefficient of `offset` in `values`, clipped to a plausible range."""
    return min(max(float((values * offset).sum()) / _compute_norm(offset) ** 2, 0), _MAX_MODALITY_OFFSET_SCALE)


@kernel
def _compute_dot_products(probes: Int16Array, photos: Int8Array) -> Float32Array:
    """Return (probes, photos) dot products. Integer sums are exact in any order, so the compiler may vectorize them."""
    products = np.empty((len(probes), len(photos)), np.float32)
    for block_start in range(0, len(probes), 4):  # four probes fit in the L1 cache
        for photo in range(len(photos)):
            for probe in range(block_start, min(block_start + 4, len(probes))):
                product = np.int32(0)
                for i in range(photos.shape[1]):
                    product = np.int32(product + np.int32(probes[probe, i]) * np.int32(photos[photo, i]))
                products[probe, photo] = product
    return products
