"""A solver for the weights of the Markov network: the joint quadratic program of the paper's equations 4 to 6.

    minimize  Σᵢ ‖f(yᵢ) − Fᵢwᵢ‖² + α Σ₍ᵢ,ⱼ₎ ‖Oᵢʲwᵢ − Oⱼⁱwⱼ‖²    subject to each wᵢ ≥ 0 summing to 1

Descriptors have unit norm, intensities are in [0, 1], and each patch is connected to its four adjacent patches.

The method is block coordinate descent. With the adjacent patches fixed, a patch is a least-squares problem on the
simplex over K *atoms*, where an atom is a reference patch's descriptor followed by its pixels. Each pairwise step moves
weight from one atom to another with an exact line search. That produces exact zeros, and therefore small templates.
A row of the Hessian is computed only when its atom first gains weight.
"""

from typing import NamedTuple

import numpy as np

from ghfr.channels.patches.knn_search import FACE_BLOCK_SIZE, QUANTIZED_NORM, Neighbors, ReferenceDescriptors
from ghfr.preprocessing.patch_grid import GRID_COLUMNS, GRID_ROWS, PATCH_COUNT, PATCH_SIZE, PATCH_STRIDE
from ghfr.runtime.array_types import BoolArray, Float32Array, Int8Array, Int16Array, Int32Array
from ghfr.runtime.jit import inline_kernel, kernel
from ghfr.runtime.simd import (
    LANES,
    broadcast_scalar,
    copy_elements,
    dot_pairs,
    load_vector,
    min_unsigned,
    prefetch_element,
    reduce_min,
    round_up,
    select_positive,
    store_vector,
    tag_lanes,
    to_float,
    to_sort_keys,
)

_TAG_BITS = 7
MAX_NEIGHBOR_COUNT = 1 << _TAG_BITS
_PATCH_AREA = PATCH_SIZE * PATCH_SIZE
_FIXED_POINT_SCALE = 64  # units per gray level when a reconstruction is converted to int16
_MAX_STEP_COUNT = 2000  # per patch and sweep, because rounding errors could otherwise prevent termination


class Precision(NamedTuple):
    """The solver's stopping criteria.

    Attributes:
        tolerance: A patch has converged when no pairwise step has a directional derivative steeper than this.
        sweeps: The number of passes over all patches, for each K.
    """

    tolerance: float
    sweeps: int


DEFAULT_PRECISION = Precision(tolerance=2e-3, sweeps=3)


def _count_overlaps() -> Int16Array:
    """Return the number of adjacent patches that overlap each pixel of each patch, int16 (PATCH_COUNT, _PATCH_AREA)."""
    vertical, horizontal = np.ones((GRID_ROWS, PATCH_SIZE), np.int16), np.ones((GRID_COLUMNS, PATCH_SIZE), np.int16)
    for counts in vertical, horizontal:
        counts[0, :PATCH_STRIDE] = counts[-1, PATCH_STRIDE:] = 0
    return (vertical[:, None, :, None] + horizontal[None, :, None, :]).reshape(PATCH_COUNT, _PATCH_AREA)


_OVERLAP_COUNTS = _count_overlaps()


class _Workspace(NamedTuple):
    """The solver's state for one face. Gradients and Hessians are those of half the objective.

    In these shapes, K_pad is K rounded up to a multiple of `LANES`, and L is the length of an atom, D + _PATCH_AREA.
    """

    atoms: Int8Array  # (PATCH_COUNT, K, L + LANES)
    atom_pairs: Int8Array  # (PATCH_COUNT, L / 2, 2·K_pad) the atoms in the layout that `dot_pairs` reads
    hessians: Float32Array  # (PATCH_COUNT, K, K_pad)
    has_hessian_row: BoolArray  # (PATCH_COUNT, K_pad) whether each row has been computed
    hessian_diagonals: Float32Array  # (PATCH_COUNT, K_pad) valid only for the computed rows
    weights: Float32Array  # (PATCH_COUNT, K_pad)
    gradients: Float32Array  # (PATCH_COUNT, K_pad)
    reconstructions: Float32Array  # (PATCH_COUNT + 1, padded _PATCH_AREA) the last row is zero, for the border
    overlap_sums: Int16Array  # (PATCH_COUNT, _PATCH_AREA) the adjacent reconstructions that `gradients` includes
    scratch: Int16Array  # (L,)
    atom_masks: Float32Array  # (layers, K_pad) 1 for the atoms that each layer may use


def solve_weights(
    references: ReferenceDescriptors,
    descriptors: Int8Array,
    neighbors: Neighbors,
    neighbor_counts: tuple[int, ...],
    alpha: float,
    precision: Precision,
) -> Float32Array:
    """Solve the quadratic program for a batch of faces, once for each K.

    Args:
        references: The reference descriptors and pixels.
        descriptors: The faces' descriptors, int8 (faces, PATCH_COUNT, D).
        neighbors: The result of `find_neighbors` for the largest K.
        neighbor_counts: The values of K, in ascending order.
        alpha: The weight of the overlap term.
        precision: The stopping criteria.

    Returns:
        The weights on `neighbors`, float32 (faces, len(neighbor_counts), PATCH_COUNT, largest K).
    """
    atom_count, atom_length = neighbor_counts[-1], descriptors.shape[-1] + _PATCH_AREA
    padded_count = round_up(atom_count)
    counts = np.array(neighbor_counts)
    workspace = _Workspace(
        atoms=np.zeros((PATCH_COUNT, atom_count, atom_length + LANES), np.int8),
        atom_pairs=np.zeros((PATCH_COUNT, atom_length // 2, 2 * padded_count), np.int8),
        hessians=np.empty((PATCH_COUNT, atom_count, padded_count), np.float32),
        has_hessian_row=np.empty((PATCH_COUNT, padded_count), np.bool_),
        hessian_diagonals=np.zeros((PATCH_COUNT, padded_count), np.float32),
        weights=np.empty((PATCH_COUNT, padded_count), np.float32),
        gradients=np.empty((PATCH_COUNT, padded_count), np.float32),
        reconstructions=np.zeros((PATCH_COUNT + 1, round_up(_PATCH_AREA)), np.float32),
        overlap_sums=np.empty((PATCH_COUNT, _PATCH_AREA), np.int16),
        scratch=np.empty(atom_length, np.int16),
        atom_masks=(np.arange(padded_count) < counts[:, None]).astype(np.float32),
    )
    scaled_alpha = alpha / 255**2  # for 8-bit intensities
    weights = np.empty((len(descriptors), len(counts), PATCH_COUNT, atom_count), np.float32)
    for reference_indices, positions, face_descriptors, output in zip(*neighbors, descriptors, weights, strict=True):
        face_neighbors = Neighbors(reference_indices, positions)
        _solve_face(workspace, references, face_neighbors, face_descriptors, counts, scaled_alpha, precision, output)
    return weights


@kernel
def _solve_face(
    workspace: _Workspace,
    references: ReferenceDescriptors,
    neighbors: Neighbors,
    descriptors: Int8Array,
    neighbor_counts: Int32Array,
    alpha: float,
    precision: Precision,
    output: Float32Array,
) -> None:
    """Write one face's weights to `output` (layers, PATCH_COUNT, K).

    Each patch starts with all weight on its nearest atom, and each K is warm-started from the previous one. The sweeps
    run as a wavefront, each one grid row behind the last. The result equals that of sequential sweeps, but the patches
    are still in the CPU cache.
    """
    workspace.has_hessian_row[:] = False
    workspace.overlap_sums[:] = 0
    workspace.weights[:] = 0
    pair_views = references.blocked.view(np.int16), workspace.atoms.view(np.int16), workspace.atom_pairs.view(np.int16)
    sweep_count = len(neighbor_counts) * precision.sweeps
    for wavefront in range(PATCH_COUNT + sweep_count * GRID_COLUMNS):
        if wavefront < PATCH_COUNT:
            _gather_atoms(workspace, references, pair_views, neighbors, wavefront)
            _initialize_patch(workspace, wavefront, descriptors, alpha)
        first_sweep = max((wavefront - PATCH_COUNT) // GRID_COLUMNS, 0)
        for sweep in range(first_sweep, min(wavefront // GRID_COLUMNS, sweep_count)):
            patch, layer = wavefront - (sweep + 1) * GRID_COLUMNS, sweep // precision.sweeps
            _update_overlap_gradients(workspace, patch, alpha)
            if _optimize_patch(workspace, patch, layer, neighbor_counts[layer], alpha, precision.tolerance):
                _reconstruct_patch(workspace, patch)
            if (sweep + 1) % precision.sweeps == 0:
                for k in range(output.shape[2]):
                    output[layer, patch, k] = workspace.weights[patch, k]


@inline_kernel
def _gather_atoms(
    workspace: _Workspace,
    references: ReferenceDescriptors,
    pair_views: tuple[Int16Array, Int16Array, Int16Array],
    neighbors: Neighbors,
    patch: int,
) -> None:
    """Copy the atoms of `patch` from `references` to `workspace`.

    `pair_views` has int16 views of `references.blocked`, `workspace.atoms` and `workspace.atom_pairs`.
    """
    blocked, atoms, atom_pairs = pair_views
    reference_indices, positions = neighbors.reference_indices, neighbors.positions
    atom_count, descriptor_length = reference_indices.shape[1], 2 * blocked.shape[2]
    next_patch = min(patch + 1, PATCH_COUNT - 1)
    for k in range(atom_count):
        reference, position = np.uint32(reference_indices[patch, k]), np.uint32(positions[patch, k])
        if len(references.row_major):
            prefetch_element(references.row_major, (positions[next_patch, k], reference_indices[next_patch, k], 0))
            for pair in range(0, blocked.shape[2], 2):
                copy_elements(atoms, (patch, k, pair), references.row_major, (position, reference, pair), 2)
        else:
            block, slot = reference // np.uint32(FACE_BLOCK_SIZE), reference % np.uint32(FACE_BLOCK_SIZE)
            for pair in range(blocked.shape[2]):
                atoms[patch, k, pair] = blocked[position, block, pair, slot]
        top = references.tops[position // len(references.lefts)]
        left = references.lefts[position % len(references.lefts)]
        for y in range(PATCH_SIZE):
            target_index = patch, k, descriptor_length + y * PATCH_SIZE
            copy_elements(workspace.atoms, target_index, references.pixels, (reference, top + y, left), PATCH_SIZE)
    for pair in range(atom_pairs.shape[1]):
        for k in range(atom_count):
            atom_pairs[patch, pair, k] = atoms[patch, k, pair]


@inline_kernel
def _add_dot_products(
    workspace: _Workspace, patch: int, start: int, stop: int, scale: float, output: Float32Array, row: int
) -> None:
    """Add `scale` times each atom's dot product with `workspace.scratch`, over `start:stop`, to `output[row]`."""
    atom_pairs, scratch = workspace.atom_pairs, workspace.scratch
    for k in range(0, output.shape[1], LANES):
        even_sums = odd_sums = broadcast_scalar(0)
        for pair in range(start // 2, stop // 2, 2):
            even_sums += dot_pairs(atom_pairs, (patch, pair, 2 * k), scratch, (2 * pair,))
            odd_sums += dot_pairs(atom_pairs, (patch, pair + 1, 2 * k), scratch, (2 * pair + 2,))
        store_vector(output, (row, k), load_vector(output, (row, k)) + to_float(even_sums + odd_sums) * scale)


@inline_kernel
def _compute_hessian_row(workspace: _Workspace, patch: int, atom: int, alpha: float) -> None:
    atoms, scratch, hessian = workspace.atoms, workspace.scratch, workspace.hessians[patch]
    descriptor_length = len(scratch) - _PATCH_AREA
    for i in range(descriptor_length):
        scratch[i] = atoms[patch, atom, i]
    for pixel in range(_PATCH_AREA):
        i = descriptor_length + pixel
        scratch[i] = atoms[patch, atom, i] * _OVERLAP_COUNTS[patch, pixel]
    hessian[atom] = 0
    _add_dot_products(workspace, patch, 0, descriptor_length, 1 / QUANTIZED_NORM**2, hessian, atom)
    _add_dot_products(workspace, patch, descriptor_length, len(scratch), alpha, hessian, atom)
    workspace.hessian_diagonals[patch, atom] = hessian[atom, atom]
    workspace.has_hessian_row[patch, atom] = True


@inline_kernel
def _initialize_patch(workspace: _Workspace, patch: int, descriptors: Int8Array, alpha: float) -> None:
    """Put all weight of `patch` on its nearest atom, and compute the gradients and reconstruction for that point."""
    _compute_hessian_row(workspace, patch, 0, alpha)
    workspace.weights[patch, 0] = 1
    for k in range(workspace.gradients.shape[1]):
        workspace.gradients[patch, k] = workspace.hessians[patch, 0, k]
    for i in range(descriptors.shape[1]):
        workspace.scratch[i] = descriptors[patch, i]
    _add_dot_products(workspace, patch, 0, descriptors.shape[1], -1 / QUANTIZED_NORM**2, workspace.gradients, patch)
    _reconstruct_patch(workspace, patch)


@inline_kernel
def _reconstruct_patch(workspace: _Workspace, patch: int) -> None:
    """Set the reconstruction of `patch` to the weighted sum of its atoms' pixels."""
    atoms, reconstructions = workspace.atoms, workspace.reconstructions
    descriptor_length = len(workspace.scratch) - _PATCH_AREA
    for pixel in range(0, _PATCH_AREA, LANES):
        store_vector(reconstructions, (patch, pixel), broadcast_scalar(0.0))
    for k in range(atoms.shape[1]):
        weight = workspace.weights[patch, k] * _FIXED_POINT_SCALE
        if weight > 0:
            for pixel in range(0, _PATCH_AREA, LANES):
                term = to_float(load_vector(atoms, (patch, k, descriptor_length + pixel))) * weight
                store_vector(reconstructions, (patch, pixel), load_vector(reconstructions, (patch, pixel)) + term)


@inline_kernel
def _update_overlap_gradients(workspace: _Workspace, patch: int, alpha: float) -> None:
    """Update the gradients of `patch` for the changes in the four adjacent reconstructions since its last sweep."""
    reconstructions, overlap_sums, scratch = workspace.reconstructions, workspace.overlap_sums, workspace.scratch
    descriptor_length = len(scratch) - _PATCH_AREA
    row, column = divmod(patch, GRID_COLUMNS)
    above = patch - GRID_COLUMNS if row else PATCH_COUNT
    below = patch + GRID_COLUMNS if row < GRID_ROWS - 1 else PATCH_COUNT
    left = patch - 1 if column else PATCH_COUNT
    right = patch + 1 if column < GRID_COLUMNS - 1 else PATCH_COUNT
    for y in range(PATCH_SIZE):
        for x in range(PATCH_SIZE):
            pixel = y * PATCH_SIZE + x
            vertical = (
                reconstructions[above, pixel + _PATCH_AREA // 2]
                if y < PATCH_STRIDE
                else reconstructions[below, pixel - _PATCH_AREA // 2]
            )
            horizontal = (
                reconstructions[left, pixel + PATCH_STRIDE]
                if x < PATCH_STRIDE
                else reconstructions[right, pixel - PATCH_STRIDE]
            )
            overlap_sum = vertical + horizontal
            scratch[descriptor_length + pixel] = np.int16(overlap_sum) - overlap_sums[patch, pixel]
            overlap_sums[patch, pixel] = np.int16(overlap_sum)
    scale = -alpha / _FIXED_POINT_SCALE
    _add_dot_products(workspace, patch, descriptor_length, len(scratch), scale, workspace.gradients, patch)


@inline_kernel
def _optimize_patch(
    workspace: _Workspace, patch: int, layer: int, atom_count: int, alpha: float, tolerance: float
) -> int:
    """Minimize over the first `atom_count` weights of `patch` by pairwise steps, and return the number of steps."""
    weights, gradients, atom_masks = workspace.weights, workspace.gradients, workspace.atom_masks
    hessians, diagonals = workspace.hessians, workspace.hessian_diagonals
    max_key = broadcast_scalar(-1)
    for step_count in range(_MAX_STEP_COUNT):
        # The target has the lowest gradient, and the source has the highest among the atoms with positive weight.
        target_keys = source_keys = max_key
        for k in range(0, atom_count, LANES):
            keys = to_sort_keys(load_vector(gradients, (patch, k)))
            ascending = select_positive(load_vector(atom_masks, (layer, k)), tag_lanes(keys, k, _TAG_BITS), max_key)
            target_keys = min_unsigned(target_keys, ascending)
            descending = tag_lanes(max_key - keys, k, _TAG_BITS)
            source_keys = min_unsigned(
                source_keys, select_positive(load_vector(weights, (patch, k)), descending, max_key)
            )
        target, source = reduce_min(target_keys) % MAX_NEIGHBOR_COUNT, reduce_min(source_keys) % MAX_NEIGHBOR_COUNT
        gap = gradients[patch, source] - gradients[patch, target]
        if gap <= tolerance:
            return step_count
        if not workspace.has_hessian_row[patch, target]:
            _compute_hessian_row(workspace, patch, target, alpha)
        cross_term = np.float32(2) * hessians[patch, target, source]
        curvature = diagonals[patch, target] + diagonals[patch, source] - cross_term
        step_size = min(gap / max(curvature, np.float32(1e-9)), weights[patch, source])
        weights[patch, target] += step_size
        weights[patch, source] -= step_size
        for k in range(0, weights.shape[1], LANES):
            difference = load_vector(hessians, (patch, target, k)) - load_vector(hessians, (patch, source, k))
            store_vector(gradients, (patch, k), load_vector(gradients, (patch, k)) + difference * step_size)
    return _MAX_STEP_COUNT
