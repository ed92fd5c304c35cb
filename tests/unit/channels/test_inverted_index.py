"""The inverted index, compared with a dense implementation of CRSM."""

import numpy as np
import pytest

from ghfr.channels.patches.inverted_index import (
    build_index,
    compute_layer_scores,
    compute_similarity_maps,
    filter_index,
    merge_indexes,
)
from ghfr.channels.patches.sparse_template import SparseWeights, sparsify_weights
from ghfr.preprocessing.patch_grid import PATCH_COUNT
from support.reference_implementations import compute_crsm

LAYER_COUNT, REFERENCE_COUNT, NEIGHBOR_COUNT = 3, 21, 8
KEY_COUNT = LAYER_COUNT * PATCH_COUNT * REFERENCE_COUNT


def make_random_face(seed):
    """Return a face's dense float weights, of which many are far below one quantization step, and its template."""
    rng = np.random.default_rng(seed)
    permutations = rng.permuted(np.tile(np.arange(REFERENCE_COUNT, dtype=np.int32), (PATCH_COUNT, 1)), axis=1)
    reference_indices = permutations[:, :NEIGHBOR_COUNT].copy()
    weights = rng.random((LAYER_COUNT, PATCH_COUNT, NEIGHBOR_COUNT), np.float32) ** 4
    weights[..., 1:] *= rng.random((LAYER_COUNT, PATCH_COUNT, NEIGHBOR_COUNT - 1)) < 0.7
    weights /= weights.sum(axis=-1, keepdims=True)
    dense_weights = np.zeros((LAYER_COUNT, PATCH_COUNT, REFERENCE_COUNT))
    np.put_along_axis(dense_weights, reference_indices[None], weights, axis=-1)
    return dense_weights, sparsify_weights(weights, reference_indices, 0, REFERENCE_COUNT)


DENSE_WEIGHTS, TEMPLATES = zip(*map(make_random_face, range(9)), strict=True)


def assert_merge_and_filter_match_build(templates, key_count, split_index, keep_mask):
    full_index = build_index(templates, key_count)
    first, second = build_index(templates[:split_index], key_count), build_index(templates[split_index:], key_count)
    np.testing.assert_equal(merge_indexes(first, second), full_index)
    selected_templates = [templates[i] for i in np.flatnonzero(keep_mask)]
    np.testing.assert_equal(filter_index(full_index, keep_mask), build_index(selected_templates, key_count))


def test_index_scores_match_equation_7():
    index, probe = build_index(TEMPLATES, KEY_COUNT), TEMPLATES[0]
    expected = compute_crsm(DENSE_WEIGHTS[0], np.array(DENSE_WEIGHTS))
    np.testing.assert_allclose(compute_layer_scores(index, probe, LAYER_COUNT), expected.mean(axis=-1).T, atol=0.005)
    for face_index, expected_map in enumerate(expected):
        actual_map = compute_similarity_maps(index, [face_index], probe, LAYER_COUNT).reshape(LAYER_COUNT, PATCH_COUNT)
        np.testing.assert_allclose(actual_map, expected_map, atol=NEIGHBOR_COUNT / 255)
        np.testing.assert_array_equal(actual_map > 0, expected_map > 0)


def test_merge_and_filter_match_directly_built_index():
    assert_merge_and_filter_match_build(TEMPLATES, KEY_COUNT, 5, np.arange(9) % 3 > 0)


@pytest.mark.parametrize("seed", range(5))
def test_index_deltas_over_one_byte_are_encoded(seed):
    """The keys are rare, and key 0 has face deltas of exactly 255, 256 and 510."""
    rng = np.random.default_rng(seed)
    dense_weights = rng.integers(1, 256, (1200, PATCH_COUNT))
    dense_weights *= rng.random((1200, PATCH_COUNT)) < rng.random(PATCH_COUNT) ** 6 / 9
    dense_weights[:, :2] = 0
    dense_weights[[255, 511, 1021], 0] = dense_weights[[0, 1199], 1] = 9
    templates = [
        SparseWeights(np.flatnonzero(row).astype(np.int32), row[row > 0].astype(np.uint8)) for row in dense_weights
    ]
    index = build_index(templates, PATCH_COUNT)
    probe = SparseWeights(np.arange(PATCH_COUNT, dtype=np.int32), np.full(PATCH_COUNT, 7, np.uint8))
    expected = compute_crsm(7, dense_weights[..., None]) / 255

    np.testing.assert_allclose(compute_layer_scores(index, probe, 1)[0], expected.mean(axis=1), rtol=1e-6)
    face_indices = [510, 0, 255, 511, 766, 1199]
    maps = compute_similarity_maps(index, face_indices, probe, 1)
    np.testing.assert_allclose(maps.reshape(6, -1), expected[face_indices], rtol=1e-6)
    assert_merge_and_filter_match_build(templates, PATCH_COUNT, rng.integers(1, 1199), rng.random(1200) < 0.8)
