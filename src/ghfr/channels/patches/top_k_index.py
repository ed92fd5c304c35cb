"""A forward index that stores the `top_k` largest weights of each photo's patches in a fixed-length row.

A subset of the photos can be scored without reading the others, which an inverted index does not allow. An entry is a
uint16 with a reference index in the high 10 bits and a weight level in the low 6. An entry of level 0 is empty.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ghfr.channels.base import Collection
from ghfr.channels.flat_index import FlatIndex
from ghfr.channels.patches.inverted_index import InvertedIndex
from ghfr.channels.patches.sparse_template import WEIGHT_SCALE, SparseWeights
from ghfr.preprocessing.patch_grid import PATCH_COUNT
from ghfr.runtime.array_types import (
    BoolArray,
    Float32Array,
    Int32Array,
    NamedArrays,
    UInt8Array,
    UInt16Array,
    UInt32Array,
)
from ghfr.runtime.jit import inline_kernel, kernel
from ghfr.runtime.parallel import parallel_map

MAX_TOP_K = 32
_ARRAY_NAME = "strongest"  # the name in segment files
_LEVEL_BITS = 6
_MAX_LEVEL = (1 << _LEVEL_BITS) - 1  # also the bit mask of the level
_WEIGHT_PER_LEVEL = 4  # in the units of `SparseWeights.weights`
_MAX_REFERENCE_COUNT = 1 << (16 - _LEVEL_BITS)
_PATCH_BLOCK_SIZE = 57  # patches whose part of a probe's lookup table fits the L1 cache, and whose sums fit 16 bits
_PHOTO_BLOCK_SIZE = 48  # photos that are scored while that part is cached
_MAX_SERIAL_PHOTO_COUNT = 200  # up to which the thread pool costs more than it saves
assert PATCH_COUNT % _PATCH_BLOCK_SIZE == 0


def keep_top_k_weights(weights: Float32Array, top_k: int) -> Float32Array:
    """Return `weights` (..., K) with all but the `top_k` largest zeroed, and those rounded to an entry's levels."""
    levels = np.clip(np.rint(weights * (WEIGHT_SCALE / _WEIGHT_PER_LEVEL)), weights > 0, _MAX_LEVEL)
    np.put_along_axis(levels, np.argsort(-weights, kind="stable")[..., top_k:], 0, axis=-1)
    return np.asarray(levels * (_WEIGHT_PER_LEVEL / WEIGHT_SCALE), np.float32)


@dataclass(frozen=True)
class TopKIndexFormat(FlatIndex):
    """Operations on photo templates that are stored as one array, uint16 (photos, layers, PATCH_COUNT · top_k)."""

    layer_count: int
    reference_count: int
    top_k: int
    array_names = (_ARRAY_NAME,)

    def __post_init__(self) -> None:
        if self.reference_count > _MAX_REFERENCE_COUNT:
            raise ValueError(f"reference_count is {self.reference_count}, but the maximum is {_MAX_REFERENCE_COUNT}.")

    @property
    def key_count(self) -> int:
        """The number of possible keys in one view of a template."""
        return self.layer_count * PATCH_COUNT * self.reference_count

    def index(self, photos: Sequence[SparseWeights]) -> NamedArrays:
        """Return the arrays of an index of `photos`."""
        rows = np.zeros((len(photos), self.layer_count * PATCH_COUNT, self.top_k), np.uint16)
        for row, photo in zip(rows, photos, strict=True):
            _pack_row(row, photo, self.reference_count)
        return {_ARRAY_NAME: rows.reshape(len(photos), self.layer_count, PATCH_COUNT * self.top_k)}

    def score_layers(self, photos: Collection, views: Sequence[SparseWeights]) -> Float32Array:
        """Return the mean patch similarities of a probe's `views` to `photos`, float32 (views, layers, photos).

        One pass scores both views, the probe and its mirror image.
        """
        lookup_table = np.zeros((self.key_count + _MAX_REFERENCE_COUNT, 2), np.uint8)
        for column, view in zip(lookup_table.T, views, strict=False):
            column[view.keys] = view.weights
        patch_keys = np.arange(self.layer_count * PATCH_COUNT, dtype=np.uint32) * self.reference_count
        base_keys = patch_keys.repeat(self.top_k).reshape(self.layer_count, -1)
        sum_layer = partial(_sum_layer, self._load_rows(photos), lookup_table.view("<u2").ravel(), base_keys)
        is_parallel = photos.size > _MAX_SERIAL_PHOTO_COUNT
        map_function: Callable[..., Iterator[Int32Array]] = parallel_map if is_parallel else map
        totals = np.stack([*map_function(sum_layer, range(self.layer_count))], axis=1)
        return np.divide(totals[: len(views)], 2 * WEIGHT_SCALE * PATCH_COUNT, dtype=np.float32)

    def score_cohort(self, photos: Collection, cohort: InvertedIndex, patch_masks: BoolArray) -> Float32Array:
        """Score many probes against `photos`, as `score_layers` does for one.

        Args:
            photos: The photos' index.
            cohort: An inverted index of the probes, with all their views.
            patch_masks: bool (views, PATCH_COUNT), the patches to include.

        Returns:
            float32 (probes, views, layers, photos).

        Raises:
            ValueError: The number of keys in `cohort` does not match this model and the number of views.
        """
        view_count = len(patch_masks)
        actual_count, expected_count = len(cohort.starts) - 1, view_count * self.key_count
        if actual_count != expected_count:
            raise ValueError(f"The cohort index has {actual_count:,} keys; this model expects {expected_count:,}.")
        rows = self._load_rows(photos)

        def sum_layer(view_and_layer: tuple[int, ...]) -> Int32Array:
            view, layer = view_and_layer
            return _sum_cohort_layer(rows, cohort, patch_masks[view].copy(), self.reference_count, view, layer)

        totals = [*parallel_map(sum_layer, [*np.ndindex(view_count, self.layer_count)])]
        scores = np.divide(totals, 2 * WEIGHT_SCALE * PATCH_COUNT, dtype=np.float32)
        return scores.reshape(view_count, self.layer_count, photos.size, cohort.face_count).transpose(3, 0, 1, 2)

    def score_patches(self, photos: Collection, photo_indices: Sequence[int], view: SparseWeights) -> Float32Array:
        """Return the patch similarities of `view` to selected photos, float32 (photo_indices, layers, PATCH_COUNT)."""
        lookup_table = np.zeros((self.layer_count * PATCH_COUNT, self.reference_count), np.uint16)
        lookup_table.flat[view.keys] = view.weights
        entries = self._load_rows(photos)[photo_indices].reshape(len(photo_indices), len(lookup_table), self.top_k)
        probe_weights = lookup_table[np.arange(len(lookup_table))[:, None], entries >> _LEVEL_BITS]
        photo_weights = (entries & _MAX_LEVEL) * _WEIGHT_PER_LEVEL
        is_shared = (probe_weights > 0) & (photo_weights > 0)
        totals = np.einsum("npk->np", (probe_weights + photo_weights) * is_shared)
        return np.asarray(totals / (2 * WEIGHT_SCALE), np.float32).reshape(-1, self.layer_count, PATCH_COUNT)

    def remove_references(self, photos: Collection, keep_mask: BoolArray, blank_count: int) -> NamedArrays:
        """Return the arrays of `photos` with only the reference subjects in `keep_mask` (M,), renumbered.

        `blank_count` is unused, because the rows do not depend on the number of reference subjects.
        """
        new_entries = np.zeros((_MAX_REFERENCE_COUNT, _MAX_LEVEL + 1), np.uint16)  # indexed by the old entry
        new_indices = np.arange(keep_mask.sum())[:, None]
        new_entries[np.flatnonzero(keep_mask), 1:] = new_indices << _LEVEL_BITS | np.arange(1, _MAX_LEVEL + 1)
        return {_ARRAY_NAME: new_entries.ravel()[self._load_rows(photos)]}

    def _load_rows(self, photos: Collection) -> UInt16Array:
        rows = photos.arrays[_ARRAY_NAME]
        expected_shape = photos.size, self.layer_count, PATCH_COUNT * self.top_k
        if rows.shape != expected_shape:
            raise ValueError(f"The top-k index has shape {rows.shape}; this model expects {expected_shape}.")
        return rows


@kernel
def _pack_row(row: UInt16Array, photo: SparseWeights, reference_count: int) -> None:
    """Write the weights of `photo` to the zeroed `row` (layers · PATCH_COUNT, top_k)."""
    entry_counts = np.zeros(len(row), np.int64)
    for i, key in enumerate(photo.keys):
        patch, reference = divmod(key, reference_count)
        if not 0 <= patch < len(row) or entry_counts[patch] == row.shape[1]:
            raise ValueError("The template has a key outside this model's range, or over top_k weights in a patch.")
        row[patch, entry_counts[patch]] = reference << _LEVEL_BITS | max(photo.weights[i] // _WEIGHT_PER_LEVEL, 1)
        entry_counts[patch] += 1


@kernel
def _sum_layer(rows: UInt16Array, lookup_table: UInt16Array, base_keys: UInt32Array, layer: int) -> Int32Array:
    """Sum the weights that each view of a probe shares with each photo in `layer`.

    Args:
        rows: The index, uint16 (photos, layers, PATCH_COUNT · top_k).
        lookup_table: The probe's weights by key, with the mirror image's in the high byte.
        base_keys: uint32 (layers, PATCH_COUNT · top_k), the key of reference 0 in each entry's patch.
        layer: The layer to score.

    Returns:
        int32 (2, photos).
    """
    totals = np.zeros((2, len(rows)), np.int32)
    entries_per_block = rows.shape[2] // PATCH_COUNT * _PATCH_BLOCK_SIZE
    scratch = np.empty(entries_per_block, np.uint16)
    for first_photo in range(0, len(rows), _PHOTO_BLOCK_SIZE):
        for start in range(0, rows.shape[2], entries_per_block):
            for photo in range(first_photo, min(first_photo + _PHOTO_BLOCK_SIZE, len(rows))):
                original, mirrored = _sum_patch_block(rows, (photo, layer, start), lookup_table, base_keys, scratch)
                totals[0, photo] += original
                totals[1, photo] += mirrored
    return totals


@inline_kernel
def _sum_patch_block(
    rows: UInt16Array,
    index: tuple[int, int, int],
    lookup_table: UInt16Array,
    base_keys: UInt32Array,
    probe_weights: UInt16Array,
) -> tuple[np.uint16, np.uint16]:
    """Return both views' sums over the block of entries at `index` in `rows`. `probe_weights` is a scratch buffer."""
    photo, layer, start = index
    entries, keys = rows[photo, layer, start:], base_keys[layer, start:]
    for i in range(len(probe_weights)):
        probe_weights[i] = lookup_table[np.uint64(keys[i]) + (np.uint64(entries[i]) >> np.uint64(_LEVEL_BITS))]
    original = mirrored = np.uint16(0)
    for i in range(len(probe_weights)):  # separate from the lookups, so that this loop vectorizes
        photo_weight = np.uint16((entries[i] & _MAX_LEVEL) * _WEIGHT_PER_LEVEL)
        original = np.uint16(original + _add_if_nonzero(np.uint16(probe_weights[i] & 255), photo_weight))
        mirrored = np.uint16(mirrored + _add_if_nonzero(np.uint16(probe_weights[i] >> 8), photo_weight))
    return original, mirrored


@kernel
def _sum_cohort_layer(
    rows: UInt16Array, cohort: InvertedIndex, patch_mask: BoolArray, reference_count: int, view: int, layer: int
) -> Int32Array:
    """Return the sums of shared weights in one `view` and `layer`, int32 (photos, probes).

    Each patch's posting lists are expanded to a dense table, so that the additions vectorize over the probes.
    """
    top_k = rows.shape[2] // PATCH_COUNT
    padded_probe_count = -(-cohort.face_count // 64) * 64
    totals = np.zeros((len(rows), cohort.face_count), np.int32)
    block_sums = np.zeros((len(rows), padded_probe_count), np.uint16)
    probe_weights = np.zeros((_MAX_REFERENCE_COUNT, padded_probe_count), np.uint8)
    for patch in range(PATCH_COUNT):
        if patch_mask[patch]:
            probe_weights[:reference_count] = 0
            for reference in range(reference_count):
                key = ((view * rows.shape[1] + layer) * PATCH_COUNT + patch) * reference_count + reference
                probe = np.uint32(0)
                for i in range(cohort.starts[key], cohort.starts[key + 1]):
                    probe = np.uint32(probe + (cohort.entries[i] & 255))
                    probe_weights[reference, probe] = cohort.entries[i] >> 8
            _accumulate_patch(rows, layer, patch * top_k, top_k, probe_weights, block_sums)
        if patch % _PATCH_BLOCK_SIZE == _PATCH_BLOCK_SIZE - 1:
            for photo in range(len(rows)):
                for j in range(cohort.face_count):
                    totals[photo, j] += block_sums[photo, j]
            block_sums[:] = 0
    return totals


@inline_kernel
def _accumulate_patch(
    rows: UInt16Array, layer: int, start: int, top_k: int, probe_weights: UInt8Array, sums: UInt16Array
) -> None:
    """Add one patch's shared weights to `sums` (photos, probes), given its `probe_weights` (references, probes)."""
    for photo in range(len(rows)):
        for k in range(start, start + top_k):
            reference = np.uint64(rows[photo, layer, k] >> _LEVEL_BITS)
            photo_weight = np.uint16((rows[photo, layer, k] & _MAX_LEVEL) * _WEIGHT_PER_LEVEL)
            for probe in range(sums.shape[1] if photo_weight else 0):
                probe_weight = np.uint16(probe_weights[reference, probe])
                shared_weight = np.uint16(probe_weight + photo_weight) if probe_weight else np.uint16(0)
                sums[photo, probe] = np.uint16(sums[photo, probe] + shared_weight)


@inline_kernel
def _add_if_nonzero(probe_weight: np.uint16, photo_weight: np.uint16) -> np.uint16:
    """Return the sum of two weights on the same reference subject, or 0 if either is 0."""
    return np.uint16(probe_weight + photo_weight) if (probe_weight != 0) & (photo_weight != 0) else np.uint16(0)
