"""CRSM scoring (the paper's equation 7) with an inverted index.

A patch's similarity is half the sum of both faces' weights on the reference subjects for which both are nonzero. Only
the posting lists of the probe's keys can therefore contribute to a score, and no others are read.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ghfr.channels.base import Collection
from ghfr.channels.patches.sparse_template import WEIGHT_SCALE, SparseWeights, concatenate_weights
from ghfr.preprocessing.patch_grid import GRID_COLUMNS, GRID_ROWS, PATCH_COUNT
from ghfr.runtime.array_types import (
    BoolArray,
    Float32Array,
    Int32Array,
    Int64Array,
    NamedArrays,
    UInt16Array,
    UInt32Array,
)
from ghfr.runtime.jit import inline_kernel, kernel
from ghfr.runtime.simd import (
    LANES,
    accumulate_lanes,
    broadcast_scalar,
    load_vector,
    min_unsigned,
    prefetch_element,
    store_vector,
)

_MAX_DELTA = 255  # of the face index in one entry, and also the bit mask of that field
_PREFETCH_DISTANCE_KEYS = 4  # between posting lists, which are far apart in memory
_PREFETCH_DISTANCE_ENTRIES = 14 * LANES  # within a list, for one that is longer than the list that prefetched it
_QUEUE_LENGTH = 4 * LANES  # long enough that reading a lane does not stall on its vector's store
_TAIL_MASK = np.repeat(np.array([-1, 0], np.int32), LANES)  # clears the lanes beyond the end of a list


class InvertedIndex(NamedTuple):
    """Posting lists of templates. The list for key k is `entries[starts[k] : starts[k + 1]]`, in ascending face order.

    Attributes:
        starts: uint32 (key count + 1,).
        entries: uint16. The low byte is the face index minus that of the previous entry, or minus 0 in the first. The
            high byte is the weight. Entries of weight 0 only encode larger deltas. `LANES` zeros follow the last list.
        face_count: The number of faces.
    """

    starts: UInt32Array
    entries: UInt16Array
    face_count: int


@dataclass(frozen=True)
class InvertedIndexFormat:
    """Operations on photo templates that are stored as an `InvertedIndex`, in the arrays "starts" and "entries"."""

    layer_count: int
    reference_count: int

    @property
    def key_count(self) -> int:
        """The number of posting lists."""
        return self.layer_count * PATCH_COUNT * self.reference_count

    def index(self, photos: Sequence[SparseWeights]) -> NamedArrays:
        """Return the arrays of an index of `photos`."""
        return _to_arrays(build_index(photos, self.key_count))

    def merge(self, older: Collection, newer: Collection) -> NamedArrays:
        """Return the arrays of an index of the photos in `older` followed by those in `newer`."""
        return _to_arrays(merge_indexes(self._load_index(older), self._load_index(newer)))

    def subset(self, photos: Collection, keep: BoolArray) -> NamedArrays:
        """Return the arrays of an index of the `photos` that the mask `keep` (photos,) selects."""
        return _to_arrays(filter_index(self._load_index(photos), keep))

    def score_layers(self, photos: Collection, views: Sequence[SparseWeights]) -> Float32Array:
        """Return the mean patch similarities of a probe's `views` to `photos`, float32 (views, layers, photos)."""
        return np.array([compute_layer_scores(self._load_index(photos), view, self.layer_count) for view in views])

    def score_patches(self, photos: Collection, photo_indices: Sequence[int], view: SparseWeights) -> Float32Array:
        """Return the patch similarities of `view` to selected photos, float32 (photo_indices, layers, PATCH_COUNT)."""
        maps = compute_similarity_maps(self._load_index(photos), photo_indices, view, self.layer_count)
        return maps.reshape(-1, self.layer_count, PATCH_COUNT)

    def remove_references(self, photos: Collection, keep_mask: BoolArray, blank_count: int) -> NamedArrays:
        """Return the arrays of `photos` with only the reference subjects in `keep_mask` (M,), renumbered.

        Empty posting lists are appended for `blank_count` more reference subjects.
        """
        starts, entries, _ = self._load_index(photos)
        list_lengths = np.diff(starts).reshape(-1, self.reference_count)
        entry_mask = np.repeat(np.broadcast_to(keep_mask, list_lengths.shape).ravel(), list_lengths.ravel())
        new_lengths = np.pad(list_lengths[:, keep_mask], ((0, 0), (0, blank_count)))
        new_starts = np.append(0, np.cumsum(new_lengths)).astype(np.uint32)
        new_entries = entries[np.append(entry_mask, np.ones(LANES, bool))]
        return _to_arrays(InvertedIndex(new_starts, new_entries, photos.size))

    def _load_index(self, photos: Collection) -> InvertedIndex:
        starts, expected_shape = photos.arrays["starts"], (self.key_count + 1,)
        if starts.shape != expected_shape:
            raise ValueError(f"The index array 'starts' has shape {starts.shape}; this model expects {expected_shape}.")
        return InvertedIndex(starts, photos.arrays["entries"], photos.size)


def _to_arrays(index: InvertedIndex) -> NamedArrays:
    return {"starts": index.starts, "entries": index.entries}


def build_index(templates: Sequence[SparseWeights], key_count: int) -> InvertedIndex:
    """Return an index of `templates`, whose keys must be less than `key_count`."""
    face_offsets = np.cumsum([0, *(len(template.keys) for template in templates)])
    starts, entries = _build_posting_lists(concatenate_weights(templates), face_offsets, key_count)
    return InvertedIndex(starts, entries, len(templates))


def merge_indexes(first: InvertedIndex, second: InvertedIndex) -> InvertedIndex:
    """Return an index of the faces in `first` followed by those in `second`."""
    face_count = first.face_count + second.face_count
    starts, entries = _merge_posting_lists(first, second, np.arange(face_count))
    return InvertedIndex(starts, entries, face_count)


def filter_index(index: InvertedIndex, keep_mask: BoolArray) -> InvertedIndex:
    """Return an index of the faces in `index` that `keep_mask` (faces,) selects."""
    empty_index = InvertedIndex(np.zeros_like(index.starts), np.zeros(LANES, np.uint16), 0)
    starts, entries = _merge_posting_lists(index, empty_index, np.where(keep_mask, np.cumsum(keep_mask) - 1, -1))
    return InvertedIndex(starts, entries, int(keep_mask.sum()))


def compute_layer_scores(index: InvertedIndex, probe: SparseWeights, layer_count: int) -> Float32Array:
    """Return the mean patch similarity of `probe` to each face in `index`, float32 (layers, faces) in [0, 1]."""
    return np.divide(_sum_by_layer(index, probe, layer_count), 2 * WEIGHT_SCALE * PATCH_COUNT, dtype=np.float32)


def compute_similarity_maps(
    index: InvertedIndex, face_indices: Sequence[int], probe: SparseWeights, layer_count: int
) -> Float32Array:
    """Compute the patch similarities of `probe` to the faces at the distinct `face_indices`.

    Returns:
        float32 (face_indices, layers, GRID_ROWS, GRID_COLUMNS) in [0, 1].
    """
    output_rows = np.full(index.face_count, -1)
    output_rows[face_indices] = range(len(face_indices))
    totals = _sum_by_patch(index, output_rows, probe, layer_count)
    return np.divide(totals, 2 * WEIGHT_SCALE, dtype=np.float32).reshape(-1, layer_count, GRID_ROWS, GRID_COLUMNS)


@kernel
def _sum_by_layer(index: InvertedIndex, probe: SparseWeights, layer_count: int) -> Int32Array:
    """Return the sums of the weights that `probe` shares with each face, int32 (layers, faces).

    Entries are decoded one vector at a time into a ring buffer, and are added to the totals when they leave it.
    """
    entries, keys_per_layer = index.entries, (len(index.starts) - 1) // layer_count
    starts, ends = _get_list_bounds(index, probe.keys)
    # Face indices are reduced modulo a power of two, so that a corrupt file cannot cause an out-of-bounds write.
    slot_count = 1 << int(np.log2(2 * index.face_count - 1))
    totals = np.zeros(layer_count * slot_count, np.int32)
    queued_slots, queued_values = np.zeros(_QUEUE_LENGTH, np.uint32), np.zeros(_QUEUE_LENGTH, np.int32)
    head = np.uint64(0)
    for i, key in enumerate(probe.keys):
        layer_offset = key // keys_per_layer * slot_count
        faces = broadcast_scalar(0)
        for offset in range(starts[i], ends[i], LANES):
            prefetch_element(entries, (starts[i + _PREFETCH_DISTANCE_KEYS] + offset - starts[i],))
            prefetch_element(entries, (offset + _PREFETCH_DISTANCE_ENTRIES,))
            vector = load_vector(entries, (offset,))
            faces = accumulate_lanes(vector & _MAX_DELTA, faces)
            weights = (vector >> 8) & load_vector(_TAIL_MASK, (max(LANES + offset - ends[i], 0),))
            for lane in range(LANES):
                totals[queued_slots[head + np.uint64(lane)]] += queued_values[head + np.uint64(lane)]
            store_vector(queued_slots, (head,), (faces & slot_count - 1) + layer_offset)
            # The minimum is 0 where the face's weight is 0, and the sum of both weights elsewhere.
            store_vector(queued_values, (head,), min_unsigned(weights + probe.weights[i], weights * 512))
            head = (head + np.uint64(LANES)) % np.uint64(_QUEUE_LENGTH)
    for lane in range(_QUEUE_LENGTH):
        totals[queued_slots[lane]] += queued_values[lane]
    return totals.reshape(layer_count, slot_count)[:, : index.face_count]


@kernel
def _get_list_bounds(index: InvertedIndex, keys: Int32Array) -> tuple[Int64Array, Int64Array]:
    """Return the start and end offsets of the posting lists of `keys`. The starts are padded for prefetching."""
    starts, ends = np.zeros(len(keys) + _PREFETCH_DISTANCE_KEYS, np.int64), np.empty(len(keys), np.int64)
    for i, key in enumerate(keys):
        starts[i] = index.starts[key]
        ends[i] = min(index.starts[key + 1], len(index.entries) - LANES)
    return starts, ends


@kernel
def _sum_by_patch(index: InvertedIndex, output_rows: Int64Array, probe: SparseWeights, layer_count: int) -> Int32Array:
    """Return the sums of shared weights, int32 (rows, layers · PATCH_COUNT). `output_rows` is −1 for omitted faces."""
    totals = np.zeros((output_rows.max() + 1, layer_count * PATCH_COUNT), np.int32)
    reference_count = (len(index.starts) - 1) // (layer_count * PATCH_COUNT)
    for key, probe_weight in zip(probe.keys, probe.weights):  # noqa: B905 (Numba has no `strict`)
        face = 0
        for entry in index.entries[index.starts[key] : index.starts[key + 1]]:
            face += entry & _MAX_DELTA
            if face < index.face_count and output_rows[face] >= 0 and entry >> 8:
                totals[output_rows[face], key // reference_count] += probe_weight + (entry >> 8)
    return totals


@inline_kernel
def _write_entry(entries: UInt16Array, offset: int | np.int64, delta: int, weight: int) -> Any:
    """Write an entry at `offset`, preceded by any zero-weight entries that `delta` needs. Return the next offset."""
    while delta > _MAX_DELTA:
        entries[offset] = _MAX_DELTA
        offset, delta = offset + 1, delta - _MAX_DELTA
    entries[offset] = delta | weight << 8
    return offset + 1


@kernel
def _build_posting_lists(
    templates: SparseWeights, face_offsets: Int64Array, key_count: int
) -> tuple[UInt32Array, UInt16Array]:
    """Counting-sort the concatenated `templates` by key.

    The weights of face i are at `face_offsets[i] : face_offsets[i + 1]`.

    Returns:
        `starts`, the uint32 (keys + 1,) offset of each posting list, and `entries`, the concatenated uint16 lists
        followed by `LANES` zeros.
    """
    starts, previous_faces = np.zeros(key_count + 1, np.uint32), np.zeros(key_count, np.int32)
    for face in range(len(face_offsets) - 1):
        for key in templates.keys[face_offsets[face] : face_offsets[face + 1]]:
            starts[key + 1] += 1 + max(face - previous_faces[key] - 1, 0) // _MAX_DELTA
            previous_faces[key] = face
    for key in range(key_count):
        starts[key + 1] += starts[key]
    entries, write_offsets = np.zeros(starts[-1] + LANES, np.uint16), starts.copy()
    previous_faces[:] = 0
    for face in range(len(face_offsets) - 1):
        for i in range(face_offsets[face], face_offsets[face + 1]):
            key = templates.keys[i]
            delta = face - previous_faces[key]
            write_offsets[key] = _write_entry(entries, np.int64(write_offsets[key]), delta, templates.weights[i])
            previous_faces[key] = face
    return starts, entries


@kernel
def _merge_posting_lists(
    first: InvertedIndex, second: InvertedIndex, new_indices: Int64Array
) -> tuple[UInt32Array, UInt16Array]:
    """Concatenate the lists of `first` and `second` for each key.

    `new_indices` has the ascending new index of each face in both, or a negative value to drop that face.

    Returns:
        `starts` and `entries`, as `_build_posting_lists` returns them.
    """
    starts = np.zeros(len(first.starts), np.uint32)
    # An upper bound on the added zero-weight entries. Pages that are never written use no memory.
    max_filler_count = len(starts) * (first.face_count // _MAX_DELTA + 1)
    entries = np.empty(len(first.entries) + len(second.entries) + max_filler_count, np.uint16)
    offset = 0
    for key in range(len(starts) - 1):
        offset, last_face = _copy_posting_list(first, key, new_indices[: first.face_count], entries, offset, 0)
        offset, _ = _copy_posting_list(second, key, new_indices[first.face_count :], entries, offset, last_face)
        starts[key + 1] = offset
    entries[offset : offset + LANES] = 0
    return starts, entries[: offset + LANES]


@inline_kernel
def _copy_posting_list(
    index: InvertedIndex, key: int, new_indices: Int64Array, entries: UInt16Array, offset: int, last_face: int
) -> tuple[int, int]:
    """Write the list of `key` to `entries` with `new_indices`, and return the updated `offset` and `last_face`."""
    face = 0
    for i in range(index.starts[key], index.starts[key + 1]):
        face += index.entries[i] & _MAX_DELTA
        weight = index.entries[i] >> 8
        if weight and new_indices[face] >= 0:
            offset = _write_entry(entries, offset, new_indices[face] - last_face, weight)
            last_face = new_indices[face]
    return offset, last_face
