"""Direct, slow implementations of the paper's equations, which use none of the optimized memory layouts."""

import clarabel
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from ghfr.channels.fitting_data import NO_EXCLUSION
from ghfr.channels.patches import knn_search, markov_solver
from ghfr.channels.patches.markov_solver import Precision
from ghfr.preprocessing.patch_grid import GRID_COLUMNS, GRID_ROWS, PATCH_COUNT

HIGH_PRECISION = Precision(tolerance=2e-5, sweeps=200)


class QuadraticProgram:
    """Equation 5 for one face, as the least-squares problem ‖matrix @ w − target‖² with one row for each term."""

    def __init__(self, references, feature_index, crop):
        self.feature = references.features[feature_index]
        self.reference_descriptors = references.load_descriptors()[feature_index]
        self.descriptors = references.compute_quantized_descriptors(feature_index, [crop])
        self.neighbors = knn_search.find_neighbors(
            self.reference_descriptors, self.descriptors, self.feature.neighbours[-1], [NO_EXCLUSION]
        )
        reference_indices, positions = self.neighbors.reference_indices[0], self.neighbors.positions[0]
        tops, lefts = self.reference_descriptors.tops, self.reference_descriptors.lefts
        self.atom_descriptors = np.empty((*reference_indices.shape, self.descriptors.shape[-1]))
        for reference in np.unique(reference_indices):
            dense_descriptors = references.compute_quantized_descriptors(
                feature_index, [references.crops[reference]], tops, lefts
            )[0]
            is_reference = reference_indices == reference
            self.atom_descriptors[is_reference] = dense_descriptors[positions[is_reference]] / 127
        rows, columns = np.divmod(positions, len(lefts))
        windows = sliding_window_view(references.crops, (10, 10), axis=(1, 2))
        self.atom_pixels = windows[reference_indices, tops[rows], lefts[columns]] / 255

    def build_least_squares(self, neighbor_count):
        """Return the sparse matrix and the target vector for the first `neighbor_count` atoms of each patch."""

        def build_block(patch, atoms):
            values = atoms.reshape(neighbor_count, -1).T
            rows, columns = np.indices(values.shape).reshape(2, -1)
            shape = len(values), PATCH_COUNT * neighbor_count
            return sparse.csr_array((values.ravel(), (rows, patch * neighbor_count + columns)), shape)

        blocks = [build_block(patch, self.atom_descriptors[patch, :neighbor_count]) for patch in range(PATCH_COUNT)]
        pixels = self.atom_pixels[:, :neighbor_count] * np.sqrt(self.feature.alpha)
        for row, column in np.ndindex(GRID_ROWS, GRID_COLUMNS):
            patch = row * GRID_COLUMNS + column
            right, below = patch + 1, patch + GRID_COLUMNS
            if column + 1 < GRID_COLUMNS:
                blocks.append(build_block(patch, pixels[patch, :, :, 5:]) - build_block(right, pixels[right, :, :, :5]))
            if row + 1 < GRID_ROWS:
                blocks.append(build_block(patch, pixels[patch, :, 5:]) - build_block(below, pixels[below, :, :5]))
        matrix = sparse.vstack(blocks)
        return matrix, np.pad(self.descriptors.ravel() / 127, (0, matrix.shape[0] - self.descriptors.size))

    def solve_weights(self, precision):
        """Return the weights (layers, PATCH_COUNT, K) that ghfr's solver computes at `precision`."""
        problem = self.reference_descriptors, self.descriptors, self.neighbors
        return markov_solver.solve_weights(*problem, self.feature.neighbours, self.feature.alpha, precision)[0]

    def compute_optimality_gaps(self, layer, *precisions):
        """Return the relative excess of ghfr's objective over Clarabel's in `layer`, at each of `precisions`."""
        neighbor_count = self.feature.neighbours[layer]
        matrix, target = self.build_least_squares(neighbor_count)
        variable_count = PATCH_COUNT * neighbor_count
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        patch_sums = sparse.kron(sparse.eye(PATCH_COUNT), np.ones((1, neighbor_count)))
        constraints = sparse.vstack([patch_sums, -sparse.eye(variable_count)])
        bounds = np.concatenate([np.ones(PATCH_COUNT), np.zeros(variable_count)])
        cones = [clarabel.ZeroConeT(PATCH_COUNT), clarabel.NonnegativeConeT(variable_count)]
        quadratic, linear = sparse.triu(2 * matrix.T @ matrix).tocsc(), -2 * matrix.T @ target
        solution = clarabel.DefaultSolver(quadratic, linear, constraints.tocsc(), bounds, cones, settings).solve()
        assert solution.status == clarabel.SolverStatus.Solved

        def compute_objective(weights):
            return np.sum((matrix @ np.ravel(weights) - target) ** 2)

        optimum = compute_objective(solution.x)
        return [
            compute_objective(self.solve_weights(precision)[layer, :, :neighbor_count]) / optimum - 1
            for precision in precisions
        ]


def compute_crsm(probe_weights, photo_weights):
    """Evaluate equation 7 for each patch, given dense weights on the M reference subjects along the last axis."""
    is_shared = (probe_weights > 0) & (photo_weights > 0)
    return 0.5 * ((probe_weights + photo_weights) * is_shared).sum(axis=-1)
