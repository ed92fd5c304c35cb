"""The `Descriptor` protocol, and the settings with which one descriptor's patches are encoded."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from ghfr.channels.patches import markov_solver
from ghfr.channels.patches.knn_search import Neighbors, ReferenceDescriptors
from ghfr.channels.patches.sparse_template import WEIGHT_SCALE
from ghfr.preprocessing.alignment import CROP_HEIGHT, CROP_WIDTH
from ghfr.preprocessing.patch_grid import PATCH_LEFTS, PATCH_STRIDE, PATCH_TOPS
from ghfr.runtime.array_types import Float32Array, Int8Array, Int32Array, UInt8Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError, check_setting

MAX_DESCRIPTOR_LENGTH = 4096  # quantizing a longer one could overflow the keys of the k-NN search


class Descriptor(Protocol):
    """A function from image patches to vectors that are compared by cosine similarity. Several threads call it."""

    def describe(self, image: UInt8Array, tops: Int32Array, lefts: Int32Array) -> ArrayLike:
        """Compute the descriptors of a grid of 10×10 patches.

        Args:
            image: A (125, 100) uint8 face crop.
            tops: The int32 top coordinate of each row of patches.
            lefts: The int32 left coordinate of each column of patches.

        Returns:
            Finite values with the shape (len(tops), len(lefts), D).
        """


@dataclass(frozen=True)
class Feature:
    """One descriptor with the settings of its k-NN search and Markov network.

    Attributes:
        descriptor: Computes each patch's vector.
        neighbours: Each K, in ascending order. They share one search, and each gives one layer of the template.
        radius: The search radius around each patch, in pixels along each axis.
        steps: The number of search positions in each 5-pixel stride. 5 searches every pixel.
        dimensions: The length of a learned projection of the descriptor, or None for no projection.
        alpha: The weight of the term that penalizes differences between overlapping patches.
        precision: The tolerance and the maximum sweep count of the quadratic program's solver.
        all_shared: Give all K neighbors a nonzero weight, so that CRSM counts any that two faces share. The solver
            otherwise leaves about three quarters of them at exactly zero.
    """

    descriptor: Descriptor
    neighbours: tuple[int, ...] = (32,)
    radius: int = 5
    steps: int = 2
    dimensions: int | None = None
    alpha: float = 0.025
    precision: markov_solver.Precision = markov_solver.DEFAULT_PRECISION
    all_shared: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.descriptor, type) or not hasattr(self.descriptor, "describe"):
            message = f"descriptor is {self.descriptor!r}; give an instance that has a `describe` method."
            raise GhfrError(message, code=ErrorCode.BAD_SETTING)
        for neighbor_count in self.neighbours:
            check_setting("A value in neighbours", neighbor_count, 1, markov_solver.MAX_NEIGHBOR_COUNT, is_integer=True)
        if not self.neighbours or list(self.neighbours) != sorted(set(self.neighbours)):
            message = f"neighbours is {self.neighbours!r}; give at least one count, in ascending order."
            raise GhfrError(message, code=ErrorCode.BAD_SETTING)
        check_setting("radius", self.radius, 0, CROP_HEIGHT, is_integer=True)
        check_setting("steps", self.steps, 1, PATCH_STRIDE, is_integer=True)
        check_setting("alpha", self.alpha, 0, 100)
        check_setting("precision.tolerance", self.precision.tolerance, 0, 1)
        check_setting("precision.sweeps", self.precision.sweeps, 1, 10_000, is_integer=True)

    def validate_descriptor(self) -> None:
        """Run the descriptor once, and raise `GhfrError` if its length exceeds the limit or is below `dimensions`."""
        length = self.compute_descriptors(np.zeros((CROP_HEIGHT, CROP_WIDTH), np.uint8)).shape[1]
        check_setting("The descriptor's length", length, 1, MAX_DESCRIPTOR_LENGTH)
        if self.dimensions is not None:
            check_setting("dimensions", self.dimensions, 1, length, is_integer=True)

    def compute_descriptors(
        self, crop: UInt8Array, tops: Int32Array = PATCH_TOPS, lefts: Int32Array = PATCH_LEFTS
    ) -> Float32Array:
        """Run the descriptor and check its output.

        Args:
            crop: A (125, 100) uint8 face crop.
            tops: The top coordinate of each row of patches. The default is the patch grid's.
            lefts: The left coordinate of each column of patches.

        Returns:
            (len(tops) · len(lefts), D) float32, in row-major order.

        Raises:
            GhfrError: The output has the wrong shape, or is not finite.
        """
        descriptors = np.asarray(self.descriptor.describe(crop, tops, lefts), np.float32)
        has_expected_shape = descriptors.ndim == 3 and descriptors.shape[:2] == (len(tops), len(lefts))
        if not (has_expected_shape and np.isfinite(descriptors).all()):
            raise GhfrError(
                f"The descriptor {type(self.descriptor).__name__} returned an array of shape {descriptors.shape}. "
                f"It must return finite values with the shape ({len(tops)}, {len(lefts)}, D).",
                code=ErrorCode.BAD_SETTING,
            )
        return descriptors.reshape(len(tops) * len(lefts), -1)

    def compute_weights(
        self, references: ReferenceDescriptors, descriptors: Int8Array, neighbors: Neighbors
    ) -> Float32Array:
        """Solve the Markov network for each K.

        Args:
            references: The reference faces' descriptors.
            descriptors: (faces, patches, D) int8 quantized descriptors.
            neighbors: Each patch's nearest neighbors in `references`, for the largest K.

        Returns:
            (faces, layers, patches, K) float32 weights, which sum to 1 in each patch.
        """
        weights = markov_solver.solve_weights(
            references, descriptors, neighbors, self.neighbours, self.alpha, self.precision
        )
        if self.all_shared:
            for layer, neighbor_count in enumerate(self.neighbours):
                layer_weights = weights[:, layer, :, :neighbor_count]
                layer_weights *= 1 - neighbor_count / WEIGHT_SCALE
                layer_weights += 1 / WEIGHT_SCALE  # the smallest nonzero quantized weight
        return weights
