"""Approximate network scores from a photo's embedding and the sign bits of its local features.

With the default settings these are a sixth of the bytes that an exact score reads.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ghfr.runtime.array_types import Float32Array, Int8Array, Int16Array, Int32Array
from ghfr.runtime.jit import kernel
from ghfr.runtime.simd import count_set_bits

_WORD_BITS = 64
_PROBE_SCALE = 2**14
# Local features correlate with the patch channel, which the prefilter omits, so they get more than their own weight.
_LOCAL_FEATURE_BOOST = 1.4

BinaryCodes = NDArray[np.uint64]


def pack_sign_bits(local_features: Int8Array | Float32Array) -> BinaryCodes:
    """Convert (..., cells, dimensions) `local_features` to (..., cells) uint64 words of their first 64 sign bits."""
    bits = np.zeros((*local_features.shape[:-1], _WORD_BITS), bool)
    bits[..., : local_features.shape[-1]] = local_features[..., :_WORD_BITS] > 0
    return np.packbits(bits, axis=-1).view(np.uint64)[..., 0]


class BinaryProbe(NamedTuple):
    """A probe quantized for approximate scoring.

    Attributes:
        embedding: (embedding_size,) int16.
        binary_codes: (cells,) uint64.
        bit_penalties: (cells,) int32, the score that each cell loses for each differing bit.
        max_local_score: The cells' total score if no bit differs.
        scale: The integer value of a score of 1.
    """

    embedding: Int16Array
    binary_codes: BinaryCodes
    bit_penalties: Int32Array
    max_local_score: int
    scale: float

    @classmethod
    def from_features(cls, embedding: Float32Array, local_features: Float32Array, photo_scale: int) -> Self:
        """Quantize a weighted `embedding` and (cells, dimensions) `local_features`, for photos at `photo_scale`.

        For vectors with a small cosine c, the mean product of their signs is about 2c/π.

        Returns:
            The probe with an int16 embedding, and with packed sign bits and an int32 weight for each cell.
        """
        bit_count, scale = min(local_features.shape[1], _WORD_BITS), _PROBE_SCALE * photo_scale
        # Each cell's norm, times the typical norm of a cell in a photo's unit vector.
        norm_products = np.linalg.norm(local_features, axis=1) / np.sqrt(len(local_features))
        bit_weights = np.rint(norm_products * _LOCAL_FEATURE_BOOST * np.pi / 2 / bit_count * scale).astype(np.int32)
        return cls(
            np.rint(embedding * _PROBE_SCALE).astype(np.int16),
            pack_sign_bits(local_features),
            2 * bit_weights,
            int(bit_weights.sum()) * bit_count,
            scale,
        )

    def score(self, embeddings: Int8Array, binary_codes: BinaryCodes) -> Float32Array:
        """Return (photos,) float32 scores for (photos, size) int8 `embeddings` and (photos, cells) `binary_codes`."""
        actual = embeddings.shape, binary_codes.shape
        expected = (len(binary_codes), len(self.embedding)), (len(binary_codes), len(self.binary_codes))
        if actual != expected:
            raise ValueError(f"The index arrays have shapes {actual}, but this model expects {expected}.")
        return _compute_scores(self, embeddings, binary_codes)


@kernel
def _compute_scores(probe: BinaryProbe, embeddings: Int8Array, binary_codes: BinaryCodes) -> Float32Array:
    probe_embedding, probe_codes, bit_penalties, max_local_score, scale = probe
    scores = np.empty(len(binary_codes), np.float32)
    for photo in range(len(binary_codes)):
        dot_product = np.int32(0)
        for i in range(embeddings.shape[1]):
            dot_product = np.int32(dot_product + np.int32(probe_embedding[i]) * np.int32(embeddings[photo, i]))
        scores[photo] = dot_product
    for photo in range(len(binary_codes)):
        penalty = -max_local_score
        for cell in range(binary_codes.shape[1]):
            penalty += bit_penalties[cell] * np.int64(count_set_bits(probe_codes[cell] ^ binary_codes[photo, cell]))
        scores[photo] = (scores[photo] - np.float32(penalty)) * np.float32(1 / scale)
    return scores
