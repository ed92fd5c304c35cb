"""The interface between the network channel and a face recognition network."""

from typing import NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from ghfr.runtime.array_types import Float16Array, Float32Array, Float64Array, UInt8Array

ARCFACE_INPUT_SIZE = 112
# The (x, y) of both eyes, the nose and both mouth corners in the input of an ArcFace-family network.
ARCFACE_LANDMARKS = np.array(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)]
)


class VerificationThresholds(NamedTuple):
    """Thresholds on the cosine similarity of two photos' embeddings. Each backbone needs its own calibration.

    Attributes:
        non_match: Below it, two photos of one subject raise a label warning.
        match: Above it, two candidates count as one subject.
        erasure_match: From it, a reference face is erased with a subject. A miss costs more than a false match here.
        replacement_match: From it, a sync may erase a photo in favor of its replacement.
        near_copy: From it, two photos may be copies of one image.
        min_duplicate: The lowest threshold for reporting two subjects as duplicates.
        duplicate_at_1000: The duplicate threshold in a gallery of 1,000 photos, if it is above `min_duplicate`.
        duplicate_slope: The increase that keeps the false match count constant in a gallery 10 times as large.
    """

    non_match: float
    match: float
    erasure_match: float
    replacement_match: float
    near_copy: float
    min_duplicate: float
    duplicate_at_1000: float
    duplicate_slope: float

    def get_duplicate_threshold(self, photo_count: int) -> float:
        """Return the threshold for reporting duplicates in a gallery of `photo_count` photos."""
        decades = float(np.log10(max(photo_count, 1) / 1000))
        return max(self.min_duplicate, self.duplicate_at_1000 + self.duplicate_slope * decades)


class Backbone(Protocol):
    """A face recognition network whose embedding is linear in a square feature map. Threads may share it.

    The embedding is then a sum of one vector for each cell of the map, so a score can be traced to face regions.
    """

    @property
    def name(self) -> str:
        """The identifier that a model file stores. A model opens only with a backbone of the same name."""

    @property
    def input_size(self) -> int:
        """The width and height of an input image, in pixels."""

    @property
    def input_landmarks(self) -> Float64Array:
        """The (5, 2) float64 positions of the landmarks in an input image."""

    @property
    def grid_size(self) -> int:
        """The width and height of the feature map, in cells."""

    @property
    def feature_depth(self) -> int:
        """The number of values in each cell of the feature map."""

    @property
    def embedding_size(self) -> int:
        """The number of values in an embedding."""

    @property
    def thresholds(self) -> VerificationThresholds:
        """The cosine similarity thresholds that were calibrated for this network."""

    def ensure_available(self) -> None:
        """Check that the weights can be read, downloading them if necessary.

        Raises:
            GhfrError: The weights are unavailable.
        """

    def prepare(self) -> None:
        """Load the weights, before several threads call `extract_feature_map`."""

    def extract_feature_map(self, image: UInt8Array) -> Float32Array:
        """Run the network up to its last feature map.

        Args:
            image: An aligned grayscale face, (input_size, input_size) uint8. It may be a non-contiguous view.

        Returns:
            The cells in row-major order, (grid_size², feature_depth) float32.
        """

    def compute_cell_embeddings(self, feature_maps: Float32Array) -> Float32Array:
        """Apply the linear head to each cell separately.

        Args:
            feature_maps: (faces, grid_size², feature_depth) float32.

        Returns:
            (faces, grid_size², embedding_size) float32, whose sum over the cells is each face's embedding.
        """


class ConvolutionLayer(NamedTuple):
    """A convolution with its batch normalization folded in, followed by a PReLU.

    Attributes:
        weights: (outputs, inputs / groups, size, size) float32.
        bias: (outputs,) float32.
        prelu_slopes: (outputs, 1, 1) float32.
    """

    weights: Float32Array
    bias: Float32Array
    prelu_slopes: Float32Array
    stride: int
    groups: int

    @property
    def padding(self) -> int:
        """The padding that preserves the image size at stride 1."""
        return int(self.weights.shape[-1] // 2)


class NetworkWeights(NamedTuple):
    """The parameters of a sequential convolutional network with a linear head.

    Attributes:
        head_weights: (cells, feature_depth, embedding_size) float32.
        head_bias: (embedding_size,) float32.
    """

    convolutions: list[ConvolutionLayer]
    head_weights: Float32Array
    head_bias: Float32Array


@runtime_checkable
class TunableBackbone(Backbone, Protocol):
    """A backbone whose convolutions can be fine-tuned."""

    @property
    def parameter_count(self) -> int:
        """The number of weights and biases in all convolutions."""

    @property
    def weight_delta(self) -> Float16Array | None:
        """The (parameter_count,) float16 difference from the pretrained parameters, or None if there is none."""

    def with_weight_delta(self, weight_delta: Float16Array) -> Self:
        """Return a copy that adds `weight_delta` to each pretrained convolution's weights and bias, in layer order."""

    def load_pretrained_weights(self) -> NetworkWeights:
        """Return the parameters without any weight delta."""

    def normalize_input(self, image: UInt8Array | Float32Array) -> Float32Array:
        """Convert `image`, with intensities from 0 to 255, to the (size, size, planes) float32 network input."""


def get_cell_count(backbone: Backbone) -> int:
    """Return the number of cells in the feature map of `backbone`."""
    return backbone.grid_size**2
