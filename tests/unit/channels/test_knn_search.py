"""The nearest neighbor search and descriptor quantization, compared with brute force."""

import numpy as np
import pytest

from ghfr.channels.fitting_data import NO_EXCLUSION
from ghfr.channels.linalg import normalize_rows
from ghfr.channels.patches import knn_search
from ghfr.channels.patches.descriptors.surf import Surf
from ghfr.channels.patches.encoder import Feature, PatchEncoder
from ghfr.channels.patches.projection import Projection, quantize_descriptors
from ghfr.preprocessing.patch_grid import GRID_COLUMNS, GRID_ROWS, PATCH_COUNT, PATCH_LEFTS, PATCH_TOPS
from support.synthetic_data import make_crop, make_crops


def search_brute_force(queries, references, tops, lefts, radius):
    """Return each patch's minimum squared distance to each reference face, and its position, both (PATCH_COUNT, M)."""
    distances, positions = [], []
    for query, (row, column) in zip(queries, np.ndindex(GRID_ROWS, GRID_COLUMNS), strict=True):
        is_in_range = (abs(tops - PATCH_TOPS[row]) <= radius)[:, None] & (abs(lefts - PATCH_LEFTS[column]) <= radius)
        region = np.flatnonzero(is_in_range)
        squared_distances = ((references[:, region].astype(float) - query) ** 2).sum(axis=-1)
        distances.append(squared_distances.min(axis=1))
        positions.append(region[squared_distances.argmin(axis=1)])
    return np.array(distances), np.array(positions)


@pytest.mark.parametrize(
    ("reference_count", "steps", "radius", "dimensions", "max_value"),
    [(37, 2, 5, 16, 30), (5, 5, 7, 8, 40), (64, 1, 0, 4, 60), (33, 3, 8, 4, 1)],  # the last has many ties
)
def test_find_neighbors_equals_brute_force(reference_count, steps, radius, dimensions, max_value):
    rng = np.random.default_rng(reference_count)
    crops = np.zeros((reference_count, 125, 100), np.uint8)
    references = knn_search.allocate_descriptors(crops, steps=steps, radius=radius, dimensions=dimensions)
    descriptors = rng.integers(
        -max_value, max_value + 1, (reference_count, len(references.blocked), dimensions), np.int8
    )
    knn_search.store_descriptors(references, 0, descriptors[:3])
    knn_search.store_descriptors(references, 3, descriptors[3:])
    queries = rng.integers(-max_value, max_value + 1, (3, PATCH_COUNT, dimensions), np.int8)
    excluded_indices = [NO_EXCLUSION, 0, reference_count - 1]

    neighbors = knn_search.find_neighbors(references, queries, reference_count - 1, excluded_indices)

    for query, excluded_index, indices, positions in zip(queries, excluded_indices, *neighbors, strict=True):
        distances, best_positions = search_brute_force(query, descriptors, references.tops, references.lefts, radius)
        distances[:, np.arange(reference_count) == excluded_index] = np.inf
        expected_indices = np.argsort(distances, axis=1, kind="stable")[:, :-1]
        np.testing.assert_array_equal(indices, expected_indices)
        np.testing.assert_array_equal(positions, np.take_along_axis(best_positions, expected_indices, 1))


def test_quantized_search_recalls_neighbors_of_float_descriptors():
    feature, crop = Feature(Surf(), (15,), radius=7, steps=5), make_crop(99)
    references = PatchEncoder([feature], [None], make_crops(range(40)))
    (quantized,) = references.load_descriptors()
    tops, lefts = quantized.tops, quantized.lefts
    float_descriptors = np.array(
        [normalize_rows(feature.compute_descriptors(face, tops, lefts)) for face in references.crops]
    )
    distances, _ = search_brute_force(
        normalize_rows(feature.compute_descriptors(crop)), float_descriptors, tops, lefts, 7
    )

    (indices,) = knn_search.find_neighbors(
        quantized, references.compute_quantized_descriptors(0, [crop]), 15, [NO_EXCLUSION]
    ).reference_indices

    kth_distances = np.sort(distances, axis=1)[:, [14]]
    selected_distances = np.take_along_axis(distances, indices, 1)
    assert np.mean(selected_distances <= kth_distances) > 0.97
    assert np.max(np.sqrt(selected_distances) - np.sqrt(kth_distances)) < 0.02


@pytest.mark.parametrize("steps", range(1, 6))
def test_search_grid_includes_every_patch_position(steps):
    tops, lefts = knn_search.compute_search_grid(steps)
    np.testing.assert_array_equal(tops[::steps], PATCH_TOPS)
    np.testing.assert_array_equal(lefts[::steps], PATCH_LEFTS)


@pytest.mark.parametrize("row_count", [1, 6, 8])
def test_quantized_projection_matches_matrix_product(row_count):
    rng = np.random.default_rng(row_count)
    vectors, axes, offset = (rng.normal(size=shape).astype(np.float32) for shape in [(row_count, 20), (20, 32), 32])
    projected = vectors / np.linalg.norm(vectors, axis=1, keepdims=True) @ axes + offset
    expected = 127 * projected / np.linalg.norm(projected, axis=1, keepdims=True)
    np.testing.assert_allclose(quantize_descriptors(vectors, Projection(axes, offset)), expected, atol=0.501)
