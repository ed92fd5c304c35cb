"""A channel that scores the cosine similarity of a user's embeddings, each centered on its modality's mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ghfr.channels.base import Channel, Collection, Trace, get_checked_array
from ghfr.channels.embedding.embedders import Embedder, OnnxEmbedder, embed_faces
from ghfr.channels.fitting_data import ROLES, FittingData, Role, get_faces
from ghfr.channels.flat_index import FlatIndex
from ghfr.channels.linalg import normalize_rows
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.patch_grid import PATCH_COUNT
from ghfr.runtime.array_types import BoolArray, Float32Array, NamedArrays
from ghfr.runtime.parallel import map_batches


@dataclass(frozen=True)
class EmbeddingSettings:
    """The settings of the embedding channel.

    Attributes:
        embedders: Alternative configurations of one network. Fitting keeps the one that separates the pairs best.
        share: The channel's relative fusion weight.
    """

    embedders: Sequence[Embedder]
    share: float = 1

    @classmethod
    def from_stored_onnx(cls, name: str, arrays: NamedArrays) -> EmbeddingSettings | None:
        """Return settings for the ONNX network in a model file's `arrays`, or None if the embedder was a plugin."""
        if "onnx.network" not in arrays:
            return None
        return cls([OnnxEmbedder(name, arrays["onnx.network"], normalizes_input=bool(arrays["onnx.scaled"]))])

    def require(self) -> None:
        """Do nothing, since an embedder can be validated only by running it."""

    def fit(self, data: FittingData, /) -> EmbeddingChannel:
        """Return the channel whose mated pairs in `data` have the highest standardized mean score."""
        return max((_fit_embedder(embedder, data) for embedder in self.embedders), key=lambda result: result[0])[1]

    def load(self, arrays: NamedArrays) -> tuple[EmbeddingChannel, list[Float32Array]]:
        """Return the channel and the cohort that are stored in `arrays`."""
        means = {role: get_checked_array(arrays, f"{role}.mean", np.float32, -1) for role in ROLES}
        return EmbeddingChannel(self.embedders[0], means), list(arrays.get("cohort.vectors", ()))


@dataclass(frozen=True, eq=False)
class EmbeddingChannel(FlatIndex, Channel[Float32Array]):
    """A fitted embedding channel, whose features are float32 unit vectors.

    Attributes:
        means: The (embedding_size,) float32 mean unit embedding in each role.
    """

    embedder: Embedder
    means: dict[Role, Float32Array]

    name = "embedding"
    array_names = ("vectors",)

    def prepare(self, side: Role) -> None:
        """Do nothing, since each thread loads its own network on first use."""

    def encode(self, faces: Sequence[Face], side: Role, excluded: Sequence[int] = ()) -> list[Float32Array]:
        """Return the centered unit embeddings of `faces`, with any masked pixels filled in."""
        embeddings = normalize_rows(embed_faces(self.embedder, [face.painted or face for face in faces]))
        return list(normalize_rows(embeddings - self.means[side]))

    def indexes_like(self, other: Channel[Any]) -> bool:
        """Return False, since two embedders with one name need not be the same network."""
        return False

    def score(
        self, photos: Collection, probes: Sequence[Float32Array], patch_mask: BoolArray | None, /
    ) -> Float32Array:
        """Return the (probes, photos) float32 cosine similarities."""
        return np.array([np.einsum("ij,j->i", photos.arrays["vectors"], probe) for probe in probes])

    def explain(
        self, photos: Collection, row_indices: Sequence[int], probe: Float32Array, patch_mask: BoolArray | None, /
    ) -> Trace:
        """Return uniform maps, since an embedder gives no spatial information."""
        scores = np.einsum("ij,j->i", photos.arrays["vectors"][row_indices], probe)
        return Trace(scores[:, None].repeat(PATCH_COUNT, axis=1), np.zeros(len(scores), bool))

    def to_arrays(self, cohort: Sequence[Float32Array]) -> NamedArrays:
        """Return the means, `cohort` and any ONNX network under their stored names."""
        arrays: dict[str, Any] = {f"{role}.mean": self.means[role] for role in ROLES}
        arrays["cohort.vectors"] = np.array(cohort, np.float32)
        if isinstance(self.embedder, OnnxEmbedder):
            arrays["onnx.network"] = self.embedder.serialized_model
            arrays["onnx.scaled"] = np.array(self.embedder.normalizes_input)
        return arrays


def _fit_embedder(embedder: Embedder, data: FittingData) -> tuple[float, EmbeddingChannel]:
    """Return the mean mated score over the standard deviation of all scores, and the fitted channel."""

    def embed_role(role: Role) -> Float32Array:
        faces = get_faces(data.all_pairs, role)
        rows = map_batches(f"Embedding the {role}s", lambda batch: [*embed_faces(embedder, batch)], faces)
        return normalize_rows(np.array([*rows]))

    embeddings = {role: embed_role(role) for role in ROLES}
    means = {role: embeddings[role].mean(axis=0) for role in ROLES}
    scores = np.einsum("ik,jk->ij", *(normalize_rows(embeddings[role] - means[role]) for role in ROLES))
    return float(scores.diagonal().mean() / (scores.std() or 1)), EmbeddingChannel(embedder, means)
