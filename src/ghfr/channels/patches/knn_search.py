"""Exact search for each patch's K nearest reference patches, with at most one from each reference face.

Descriptors are quantized to int8 and all arithmetic is on integers, so the result is independent of the batch, the
thread and the processor.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ghfr.channels.fitting_data import NO_EXCLUSION
from ghfr.preprocessing.patch_grid import GRID_COLUMNS, PATCH_COUNT, PATCH_LEFTS, PATCH_STRIDE, PATCH_TOPS
from ghfr.runtime.array_types import Int8Array, Int16Array, Int32Array, UInt8Array
from ghfr.runtime.jit import inline_kernel, kernel
from ghfr.runtime.simd import (
    LANES,
    broadcast_scalar,
    dot_pairs,
    load_vector,
    min_unsigned,
    reduce_min,
    round_up,
    store_vector,
    tag_lanes,
)

QUANTIZED_NORM = 127  # the norm of a quantized descriptor
FACE_BLOCK_SIZE = 2 * LANES  # reference faces that are compared together
_MAX_ROW_MAJOR_COPY_BYTES = 2**27  # for larger descriptor arrays, a second copy is not worth its memory

# A sort key is `squared distance · _TAG_COUNT + tag`. The tag is first a position, and later a reference index.
_TAG_BITS = 14
_TAG_COUNT = 1 << _TAG_BITS
_INFINITE_KEY = 6 * QUANTIZED_NORM**2 * _TAG_COUNT  # above the key of any two descriptors, and a positive int32


class ReferenceDescriptors(NamedTuple):
    """The quantized descriptors of one modality's reference faces, at every position that a search visits.

    Attributes:
        tops: int32 (Y,), the top edges of the positions.
        lefts: int32 (X,), the left edges of the positions.
        radius: A patch is compared with the positions within this many pixels along both axes.
        blocked: int8 (Y·X, blocks, D/2, 2·FACE_BLOCK_SIZE), with each pair of dimensions interleaved across a block of
            faces, as `dot_pairs` reads them.
        row_major: int16 (Y·X, M, D/2), the same pairs by face, which are faster to gather. Empty if `blocked` is large.
        squared_norms: int32 (Y·X, blocks·FACE_BLOCK_SIZE).
        pixels: int8 (M, height, width), the crops' intensities minus 128.
    """

    tops: Int32Array
    lefts: Int32Array
    radius: int
    blocked: Int8Array
    row_major: Int16Array
    squared_norms: Int32Array
    pixels: Int8Array


class Neighbors(NamedTuple):
    """The K nearest reference patches, nearest first. Ties are broken by the lower reference index and position.

    Attributes:
        reference_indices: int32 (..., PATCH_COUNT, K).
        positions: int32 (..., PATCH_COUNT, K), indices into the first axis of the reference descriptors.
    """

    reference_indices: Int32Array
    positions: Int32Array


def compute_search_grid(steps: int) -> tuple[Int32Array, Int32Array]:
    """Return the top edges and the left edges of the search positions, with `steps` positions per patch stride."""
    rows, columns = (np.arange((len(edges) - 1) * steps + 1, dtype=np.int32) for edges in (PATCH_TOPS, PATCH_LEFTS))
    return (rows * PATCH_STRIDE + steps // 2) // steps, (columns * PATCH_STRIDE + steps // 2) // steps


def allocate_descriptors(crops: UInt8Array, *, steps: int, radius: int, dimensions: int) -> ReferenceDescriptors:
    """Allocate zeroed descriptors of length `dimensions` for `crops` (M, height, width), for `store_descriptors`."""
    tops, lefts = compute_search_grid(steps)
    position_count, slot_count = len(tops) * len(lefts), round_up(len(crops), FACE_BLOCK_SIZE)
    blocked = np.zeros((position_count, slot_count // FACE_BLOCK_SIZE, dimensions // 2, 2 * FACE_BLOCK_SIZE), np.int8)
    row_major_count = position_count if blocked.nbytes < _MAX_ROW_MAJOR_COPY_BYTES else 0
    row_major = np.zeros((row_major_count, len(crops), dimensions // 2), np.int16)
    squared_norms = np.zeros((position_count, slot_count), np.int32)
    return ReferenceDescriptors(tops, lefts, radius, blocked, row_major, squared_norms, (crops ^ 128).view(np.int8))


@kernel
def store_descriptors(references: ReferenceDescriptors, first_index: int, descriptors: Int8Array) -> None:
    """Store `descriptors` (faces, Y·X, D) as those of the reference faces from `first_index` on."""
    target_pairs, source_pairs = references.blocked.view(np.int16), descriptors.view(np.int16)
    for position in range(descriptors.shape[1]):
        for face in range(len(descriptors)):
            reference = first_index + face
            block, slot = divmod(reference, FACE_BLOCK_SIZE)
            for pair in range(source_pairs.shape[2]):
                target_pairs[position, block, pair, slot] = source_pairs[face, position, pair]
            if len(references.row_major):
                for pair in range(source_pairs.shape[2]):
                    references.row_major[position, reference, pair] = source_pairs[face, position, pair]
            references.squared_norms[position, reference] = _compute_squared_norm(descriptors[face, position])


def find_neighbors(
    references: ReferenceDescriptors, descriptors: Int8Array, neighbor_count: int, excluded_indices: Iterable[int]
) -> Neighbors:
    """Find the nearest reference patches for each patch in a batch of faces.

    Args:
        references: The descriptors to search.
        descriptors: The queries, int8 (faces, PATCH_COUNT, D).
        neighbor_count: K.
        excluded_indices: For each face, the index of a reference face to exclude, or −1 for none.

    Returns:
        Arrays of shape (faces, PATCH_COUNT, K).
    """
    queries = descriptors.reshape(-1, descriptors.shape[-1]).astype(np.int16)
    best_keys = _find_best_positions(references, queries)
    excluded = np.fromiter(excluded_indices, np.int32)
    return Neighbors(*_select_top_k(best_keys, len(references.pixels), neighbor_count, excluded))


@inline_kernel
def _compute_squared_norm(descriptor: Int8Array | Int16Array) -> int:
    total = 0
    for i in range(len(descriptor)):
        total += int(descriptor[i]) * int(descriptor[i])
    return total


@kernel
def _find_best_positions(references: ReferenceDescriptors, queries: Int16Array) -> Int32Array:
    """Return the sort key of the nearest position for each query and reference face, int32 (queries, padded M).

    The outer loop is over positions, so the references are read once, for any batch size and search radius.
    """
    blocked, reference_norms = references.blocked, references.squared_norms
    best_keys = np.full((len(queries), reference_norms.shape[1]), _INFINITE_KEY, np.int32)
    query_norms = np.array([_compute_squared_norm(query) for query in queries], np.int32)
    active_queries = np.empty(len(queries) + 3, np.int32)
    for position in range(len(blocked)):
        active_count = _list_queries_in_range(references, position, len(queries), active_queries)
        for block in range(blocked.shape[1]):
            low, high = block * FACE_BLOCK_SIZE, block * FACE_BLOCK_SIZE + LANES
            low_keys = load_vector(reference_norms, (position, low)) * _TAG_COUNT + position
            high_keys = load_vector(reference_norms, (position, high)) * _TAG_COUNT + position
            # A tile is four queries by two vectors of faces. Eight accumulators hide the multiplier's latency.
            for i in range(0, active_count, 4):
                query0, query1 = active_queries[i], active_queries[i + 1]
                query2, query3 = active_queries[i + 2], active_queries[i + 3]
                low0 = high0 = low1 = high1 = low2 = high2 = low3 = high3 = broadcast_scalar(0)
                for pair in range(blocked.shape[2]):
                    low_index, high_index = (position, block, pair, 0), (position, block, pair, FACE_BLOCK_SIZE)
                    low0 += dot_pairs(blocked, low_index, queries, (query0, 2 * pair))
                    high0 += dot_pairs(blocked, high_index, queries, (query0, 2 * pair))
                    low1 += dot_pairs(blocked, low_index, queries, (query1, 2 * pair))
                    high1 += dot_pairs(blocked, high_index, queries, (query1, 2 * pair))
                    low2 += dot_pairs(blocked, low_index, queries, (query2, 2 * pair))
                    high2 += dot_pairs(blocked, high_index, queries, (query2, 2 * pair))
                    low3 += dot_pairs(blocked, low_index, queries, (query3, 2 * pair))
                    high3 += dot_pairs(blocked, high_index, queries, (query3, 2 * pair))
                tile = (query0, low0, high0), (query1, low1, high1), (query2, low2, high2), (query3, low3, high3)
                for query, low_dots, high_dots in tile:
                    query_key = query_norms[query] * _TAG_COUNT
                    keys = low_keys + query_key - low_dots * (2 * _TAG_COUNT)
                    store_vector(best_keys, (query, low), min_unsigned(keys, load_vector(best_keys, (query, low))))
                    keys = high_keys + query_key - high_dots * (2 * _TAG_COUNT)
                    store_vector(best_keys, (query, high), min_unsigned(keys, load_vector(best_keys, (query, high))))
    return best_keys


@inline_kernel
def _list_queries_in_range(
    references: ReferenceDescriptors, position: int, query_count: int, active_queries: Int32Array
) -> int:
    """Write the queries whose search region contains `position` to `active_queries`.

    The first query is repeated three times at the end, to complete the last tile.

    Returns:
        The number of queries, excluding those repetitions.
    """
    top, left = references.tops[position // len(references.lefts)], references.lefts[position % len(references.lefts)]
    first_row = -(-max(top - references.radius, 0) // PATCH_STRIDE)
    last_row = min(top + references.radius, PATCH_TOPS[-1]) // PATCH_STRIDE
    first_column = -(-max(left - references.radius, 0) // PATCH_STRIDE)
    last_column = min(left + references.radius, PATCH_LEFTS[-1]) // PATCH_STRIDE
    count = 0
    for row in range(first_row, last_row + 1):
        for column in range(first_column, last_column + 1):
            for query in range(row * GRID_COLUMNS + column, query_count, PATCH_COUNT):
                active_queries[count] = query
                count += 1
    active_queries[count : count + 3] = active_queries[0]
    return count


@kernel
def _select_top_k(
    best_keys: Int32Array, reference_count: int, neighbor_count: int, excluded_indices: Int32Array
) -> tuple[Int32Array, Int32Array]:
    """Return the reference indices and positions of the smallest keys in each row of `best_keys`, which is modified."""
    reference_indices = np.empty((len(excluded_indices), PATCH_COUNT, neighbor_count), np.int32)
    positions = np.empty_like(reference_indices)
    best_keys[:, reference_count:] = _INFINITE_KEY
    for query in range(len(best_keys)):
        face, patch = divmod(query, PATCH_COUNT)
        if excluded_indices[face] != NO_EXCLUSION:
            best_keys[query, excluded_indices[face]] = _INFINITE_KEY
        lower_bound = 0
        for k in range(neighbor_count):
            # Selected keys are below `lower_bound`, so the unsigned subtraction wraps them to the largest values.
            minima = broadcast_scalar(-1)
            for start in range(0, best_keys.shape[1], LANES):
                keys = tag_lanes(load_vector(best_keys, (query, start)), start, _TAG_BITS)
                minima = min_unsigned(minima, keys - lower_bound)
            lower_bound += reduce_min(minima) + 1
            reference = (lower_bound - 1) % _TAG_COUNT
            reference_indices[face, patch, k] = reference
            positions[face, patch, k] = best_keys[query, reference] % _TAG_COUNT
    return reference_indices, positions
