"""The accuracy cost of int8 descriptors, early stopping and 8-bit weights in the patch channel.

    python benchmarks/quantization_error.py [SEED...]

The reference is the same method in floating point, with a brute-force neighbor search and a tight solver tolerance.
K is the number of neighbors of a patch, and M is the size of the representation set.
"""

import itertools
import sys

import numba
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array, vstack
from threadpoolctl import threadpool_limits

from face_datasets import compute_rank_1_rate, get_test_faces, load_cufsf, split_pairs
from ghfr.channels.linalg import normalize_rows
from ghfr.channels.patches.knn_search import compute_search_grid
from ghfr.model.fitting import fit_model
from ghfr.model.presets import PATCHES_PRESET
from ghfr.preprocessing.patch_grid import GRID_COLUMNS, PATCH_COUNT, PATCH_LEFTS, PATCH_TOPS
from ghfr.runtime.parallel import parallel_map
from reporting import print_header, print_row

GRADIENT_TOLERANCE = 1e-5
MAX_STEPS_PER_PATCH = 30  # in one sweep
BLOCKS_PER_PATCH = 5  # of the Hessian: the patch itself, then its right, left, lower and upper neighbors
EXCLUSION_PENALTY = 9  # larger than any difference between two cosine similarities


def compute_float_weights(references, feature_index, crops, leave_one_out_count):
    """Return one feature's Markov network weights, as a sparse float64 array (crops, PATCHES · M).

    Args:
        references: The representation set of the crops' modality.
        feature_index: An index into its features.
        crops: The grayscale crops to encode, each uint8 (height, width).
        leave_one_out_count: How many leading crops are from the representation set, and must not match themselves.
    """
    feature, (axes, offset) = references.features[feature_index], references.projections[feature_index]
    tops, lefts = compute_search_grid(feature.steps)
    (neighbor_count,) = feature.neighbours
    reference_count = len(references.crops)

    def compute_descriptors(crop, *corners):
        return normalize_rows(normalize_rows(feature.compute_descriptors(crop, *corners)) @ axes + offset)

    reference_descriptors = np.stack([compute_descriptors(crop, tops, lefts) for crop in references.crops], axis=1)
    query_descriptors = np.stack([compute_descriptors(crop) for crop in crops], axis=1)
    is_excluded = np.eye(len(crops), reference_count) * (np.arange(reference_count) < leave_one_out_count)
    neighbor_subjects, neighbor_positions = np.empty((2, len(crops), PATCH_COUNT, neighbor_count), int)
    for patch, (top, left) in enumerate(itertools.product(PATCH_TOPS, PATCH_LEFTS)):
        window = np.flatnonzero(np.outer(abs(tops - top) <= feature.radius, abs(lefts - left) <= feature.radius))
        cosines = query_descriptors[patch] @ reference_descriptors[window].transpose(0, 2, 1)  # (window, crops, M)
        best_cosines = cosines.max(axis=0) - EXCLUSION_PENALTY * is_excluded
        nearest_subjects = np.argsort(-best_cosines, axis=1)[:, :neighbor_count]
        neighbor_subjects[:, patch] = nearest_subjects
        neighbor_positions[:, patch] = window[np.take_along_axis(cosines.argmax(axis=0), nearest_subjects, axis=1)]
    reference_patches = sliding_window_view(references.crops, (10, 10), axis=(1, 2))

    def solve_crop(crop_index):
        subjects, positions = neighbor_subjects[crop_index], neighbor_positions[crop_index]
        atoms = reference_descriptors[positions, subjects].astype(float)
        row_indices, column_indices = np.divmod(positions, len(lefts))
        pixels = reference_patches[subjects, tops[row_indices], lefts[column_indices]] * (feature.alpha**0.5 / 255)
        linear_terms = -(atoms @ query_descriptors[:, crop_index, :, None])[..., 0]
        weights = _solve_quadratic_program(*_build_hessian_blocks(atoms, pixels), linear_terms)
        is_nonzero = weights > 0
        columns = (np.arange(PATCH_COUNT)[:, None] * reference_count + subjects)[is_nonzero]
        return csr_array((weights[is_nonzero], (np.zeros_like(columns), columns)), (1, PATCH_COUNT * reference_count))

    return vstack(list(parallel_map(solve_crop, range(len(crops)))))


def _compute_inner_products(first, second):
    """Return the inner products (patches, K, K) of two arrays (patches, K, ...), over their trailing axes."""
    return first.reshape(*first.shape[:2], -1) @ second.reshape(*second.shape[:2], -1).transpose(0, 2, 1)


def _build_hessian_blocks(atoms, pixels):
    """Return the Hessian's nonzero blocks, float64 (5, PATCHES, K, K), and the patch that each couples, (5, PATCHES).

    `atoms` are the neighbors' descriptors, (PATCHES, K, dimensions), and `pixels` their intensities, (PATCHES, K, 10,
    10). Adjacent patches overlap by 5 pixels.
    """
    patches, neighbor_count = np.arange(PATCH_COUNT), atoms.shape[1]
    blocks = np.zeros((BLOCKS_PER_PATCH, PATCH_COUNT, neighbor_count, neighbor_count))
    coupled_patches = np.tile(patches, (BLOCKS_PER_PATCH, 1))
    blocks[0] = _compute_inner_products(atoms, atoms)
    left_patches, upper_patches = patches[patches % GRID_COLUMNS < GRID_COLUMNS - 1], patches[:-GRID_COLUMNS]
    for block, first, second, oriented_pixels in (
        (1, left_patches, left_patches + 1, pixels),
        (3, upper_patches, upper_patches + GRID_COLUMNS, pixels.swapaxes(2, 3)),
    ):
        first_overlap, second_overlap = oriented_pixels[first, :, :, 5:], oriented_pixels[second, :, :, :5]
        blocks[0, first] += _compute_inner_products(first_overlap, first_overlap)
        blocks[0, second] += _compute_inner_products(second_overlap, second_overlap)
        blocks[block, first] = -_compute_inner_products(first_overlap, second_overlap)
        blocks[block + 1, second] = -_compute_inner_products(second_overlap, first_overlap)
        coupled_patches[block, first] = second
        coupled_patches[block + 1, second] = first
    return blocks, coupled_patches


@numba.njit(nogil=True)
def _add_weight(blocks, coupled_patches, gradients, weights, patch, atom, amount):
    """Add `amount` to one weight, and update `gradients` to match."""
    weights[patch, atom] += amount
    for block in range(BLOCKS_PER_PATCH):
        for k in range(gradients.shape[1]):
            gradients[coupled_patches[block, patch], k] += amount * blocks[block, patch, atom, k]


@numba.njit(nogil=True)
def _solve_quadratic_program(blocks, coupled_patches, gradients):
    """Return the optimal weights, float64 (PATCHES, K), each row on the simplex, by pairwise coordinate descent.

    `gradients`, float64 (PATCHES, K), is the gradient at zero weights, and is updated in place.
    """
    weights = np.zeros_like(gradients)
    for patch in range(PATCH_COUNT):
        _add_weight(blocks, coupled_patches, gradients, weights, patch, 0, 1.0)
    has_converged = False
    while not has_converged:
        has_converged = True
        for patch in range(PATCH_COUNT):
            hessian = blocks[0, patch]
            for _ in range(MAX_STEPS_PER_PATCH):
                # Move weight from the active atom with the largest gradient to the atom with the smallest.
                target, source = gradients[patch].argmin(), weights[patch].argmax()
                for k in range(gradients.shape[1]):
                    if weights[patch, k] > 0 and gradients[patch, k] > gradients[patch, source]:
                        source = k
                gradient_gap = gradients[patch, source] - gradients[patch, target]
                if gradient_gap < GRADIENT_TOLERANCE:
                    break
                curvature = hessian[target, target] + hessian[source, source] - 2 * hessian[target, source]
                step_size = min(gradient_gap / curvature, weights[patch, source])
                _add_weight(blocks, coupled_patches, gradients, weights, patch, target, step_size)
                _add_weight(blocks, coupled_patches, gradients, weights, patch, source, -step_size)
                has_converged = False
    return weights


def compute_float_scores(model, probes, photos):
    """Return the cohort-normalized CRSM scores of `model` without quantization, float64 (probes, photos)."""
    probe_references, photo_references = model.patches.encoders["probe"], model.patches.encoders["photo"]
    cohort_size = len(probe_references.crops)
    probe_crops = [*probe_references.crops, *(face.crop for face in probes)]
    photo_crops = [face.crop for face in photos]
    scores = 0
    for i in range(len(model.preset.patches.features)):
        probe_weights = compute_float_weights(probe_references, i, probe_crops, cohort_size)
        photo_weights = compute_float_weights(photo_references, i, photo_crops, 0)
        shared_weights = probe_weights @ photo_weights.sign().T + probe_weights.sign() @ photo_weights.T
        scores += model.patches.layer_weights[i] * shared_weights.toarray() / (2 * PATCH_COUNT)
    cohort_weight, cohort_top_k = model.preset.hubs.share, model.preset.hubs.nearest
    top_cohort_scores = np.sort(scores[:cohort_size], axis=0)[-cohort_top_k:]
    return scores[cohort_size:] - cohort_weight * top_cohort_scores.mean(axis=0)


def main():
    """Print both rank-1 rates, and the correlation of both score matrices, for each seed."""
    pairs, distractors = load_cufsf()
    print_header("Seed", "Rank-1", "In floats", "Correlation of scores")
    for seed in map(int, sys.argv[1:] or range(3)):
        fitting_pairs, test_pairs = split_pairs(pairs, seed)
        model = fit_model(fitting_pairs, PATCHES_PRESET, modality="sketch")
        probes, photos = get_test_faces(test_pairs, distractors)
        quantized_scores = model.compare(model.templates(probes, "probe"), model.templates(photos, "photo"))
        with threadpool_limits(1):
            float_scores = compute_float_scores(model, probes, photos)
        rank_1_rates = (f"{compute_rank_1_rate(scores):.2%}" for scores in (quantized_scores, float_scores))
        correlation = np.corrcoef(quantized_scores.ravel(), float_scores.ravel())[0, 1]
        print_row(seed, *rank_1_rates, f"{correlation:.4f}")


if __name__ == "__main__":
    main()
