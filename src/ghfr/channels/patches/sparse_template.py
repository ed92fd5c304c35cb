"""The patch channel's template: a face's quantized weights on the reference subjects, in a sparse format."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ghfr.preprocessing.patch_grid import PATCH_COUNT
from ghfr.runtime.array_types import Float32Array, Int32Array, UInt8Array
from ghfr.runtime.jit import kernel

WEIGHT_SCALE = 255  # the quantized value of a weight of 1


class SparseWeights(NamedTuple):
    """The nonzero weights of one face, ordered by layer and then by patch.

    Attributes:
        keys: int32 (n,). With M reference subjects, a key is `(layer · PATCH_COUNT + patch) · M + reference`.
        weights: uint8 (n,), in units of `1 / WEIGHT_SCALE`.
    """

    keys: Int32Array
    weights: UInt8Array


def concatenate_weights(templates: Sequence[SparseWeights]) -> SparseWeights:
    """Concatenate the keys and the weights of `templates`."""
    keys = np.concatenate([template.keys for template in templates])
    return SparseWeights(keys, np.concatenate([template.weights for template in templates]))


@kernel
def sparsify_weights(
    weights: Float32Array, reference_indices: Int32Array, first_layer: int, reference_count: int
) -> SparseWeights:
    """Quantize the weights of one feature.

    Args:
        weights: float32 (layers, PATCH_COUNT, K).
        reference_indices: int32 (PATCH_COUNT, K), the reference subject of each weight.
        first_layer: The index of this feature's first layer in the template.
        reference_count: The number of reference subjects.

    Returns:
        The int32 keys and uint8 values of the nonzero weights.
    """
    keys, quantized = np.empty(weights.size, np.int32), np.empty(weights.size, np.uint8)
    count = 0
    for layer in range(len(weights)):
        for patch in range(PATCH_COUNT):
            first_key = ((first_layer + layer) * PATCH_COUNT + patch) * reference_count
            for k in range(reference_indices.shape[1]):
                weight = weights[layer, patch, k]
                keys[count] = first_key + reference_indices[patch, k]
                # CRSM depends on which weights are nonzero, so no positive weight may round to 0.
                quantized[count] = max(int(weight * WEIGHT_SCALE + 0.5), 1)
                count += weight > 0
    return SparseWeights(keys[:count].copy(), quantized[:count].copy())
