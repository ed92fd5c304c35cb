"""Inference for a network of depthwise separable convolutions, with the pointwise ones in 16-bit integers.

Pointwise convolutions are nearly all of the work, and most processors have twice the throughput for int16 products as
for float32 ones. Each pixel's inputs and each output channel's weights are scaled to the norm `_QUANTIZED_NORM`, so by
the Cauchy-Schwarz inequality no sum can overflow. Integer sums are exact, so the result is independent of the batch
and of the processor.

Feature maps are float32 (height + 2, width + 2, channels), with one pixel of zero padding. The channel count of each
layer's output is a multiple of `LANES`.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from ghfr.runtime.array_types import Float32Array, Int16Array, Int64Array
from ghfr.runtime.jit import inline_kernel, kernel
from ghfr.runtime.simd import (
    LANES,
    broadcast_scalar,
    dot_pairs,
    load_vector,
    reduce_sum,
    round_to_int,
    select_positive,
    store_vector,
    to_float,
)

_QUANTIZED_NORM = np.float32(32_700)
_PIXEL_TILE_SIZE = 4  # pixels whose accumulators stay in registers
_PIXEL_BATCH_SIZE = 196  # pixels whose inputs stay in the CPU cache


class Conv3x3(NamedTuple):
    """A 3×3 convolution followed by a PReLU.

    Attributes:
        weights: float32 (3, 3, input channels per output, output channels).
        bias: float32 (output channels,).
        prelu_slopes: float32 (output channels,).
        stride: The stride in pixels.
    """

    weights: Float32Array
    bias: Float32Array
    prelu_slopes: Float32Array
    stride: int


class PointwiseConv(NamedTuple):
    """A quantized 1×1 convolution followed by a PReLU.

    Attributes:
        weights: int16 (output channels / LANES, input channels / 2, 2·LANES), the layout that `dot_pairs` reads.
        scales: float32 (output channels,), the quantization step of each output's weights.
        bias: float32 (output channels,).
        prelu_slopes: float32 (output channels,).
    """

    weights: Int16Array
    scales: Float32Array
    bias: Float32Array
    prelu_slopes: Float32Array

    @classmethod
    def from_float_weights(cls, weights: Float32Array, bias: Float32Array, prelu_slopes: Float32Array) -> Self:
        """Quantize `weights` (output channels, input channels), and return the layer."""
        if any(size % LANES for size in weights.shape):
            raise ValueError(f"weights has shape {weights.shape}, but each dimension must be a multiple of {LANES}.")
        scales = np.maximum(np.sqrt(np.square(weights).sum(axis=1)), 1e-12) / _QUANTIZED_NORM
        pairs = np.rint(weights / scales[:, None]).astype(np.int16).view(np.int32)
        tiled_pairs = np.ascontiguousarray(pairs.reshape(-1, LANES, pairs.shape[1]).swapaxes(1, 2))
        return cls(tiled_pairs.view(np.int16), scales.astype(np.float32), bias, prelu_slopes)


@kernel
def run_convolutions(
    image: Float32Array,
    stem: Conv3x3,
    depthwise_layers: tuple[Conv3x3, ...],
    pointwise_layers: tuple[PointwiseConv, ...],
) -> Float32Array:
    """Apply `stem` to a padded square `image`, and then each depthwise layer followed by its pointwise layer.

    Returns:
        The final feature map without padding, float32 (size, size, channels).
    """
    size, weights = len(image) - 2, stem.weights
    feature_map = _allocate_padded_map(size, len(stem.bias))
    for y in range(size):
        for x in range(size):
            for channel in range(0, len(stem.bias), LANES):
                total = load_vector(stem.bias, (channel,))
                for plane in range(image.shape[2]):
                    for dy in range(3):
                        for dx in range(3):
                            total += load_vector(weights, (dy, dx, plane, channel)) * image[y + dy, x + dx, plane]
                store_vector(feature_map, (y + 1, x + 1, channel), _apply_prelu(total, stem.prelu_slopes, channel))
    for i in range(len(pointwise_layers)):
        feature_map = _apply_separable_conv(feature_map, depthwise_layers[i], pointwise_layers[i])
    return feature_map[1:-1, 1:-1].copy()


@kernel
def apply_locally_connected(feature_maps: Float32Array, layers: tuple[PointwiseConv, ...]) -> Float32Array:
    """Apply `layers[i]` at position i of `feature_maps` (faces, positions, input channels).

    Returns:
        float32 (faces, positions, output channels).
    """
    face_count, output_channel_count = len(feature_maps), len(layers[0].bias)
    output = np.empty((face_count * len(layers), output_channel_count), np.float32)
    quantized = np.zeros((face_count + _PIXEL_TILE_SIZE, feature_maps.shape[2]), np.int16)
    scales = np.empty(face_count, np.float32)
    for position in range(len(layers)):
        for face in range(face_count):
            scales[face] = _quantize_pixel(feature_maps[face, position], quantized, face)
        output_rows = np.arange(face_count) * len(layers) + position
        _apply_pointwise_conv(quantized, scales, face_count, layers[position], output, output_rows)
    return output.reshape(face_count, len(layers), output_channel_count)


@kernel
def _allocate_padded_map(size: int, channel_count: int) -> Float32Array:
    """Return a square feature map whose padding is zero and whose interior is uninitialized."""
    feature_map = np.empty((size + 2, size + 2, channel_count), np.float32)
    feature_map[0] = feature_map[-1] = feature_map[:, 0] = feature_map[:, -1] = 0
    return feature_map


@kernel
def _apply_separable_conv(feature_map: Float32Array, depthwise: Conv3x3, pointwise: PointwiseConv) -> Float32Array:
    """Apply `depthwise` and then `pointwise` to a padded `feature_map`, and return the padded output."""
    size = (len(feature_map) - 2) // depthwise.stride
    channel_count, weights = feature_map.shape[2], depthwise.weights
    output = _allocate_padded_map(size, len(pointwise.bias))
    pixel = np.empty(channel_count, np.float32)
    quantized = np.zeros((_PIXEL_BATCH_SIZE, channel_count), np.int16)
    scales = np.empty(_PIXEL_BATCH_SIZE, np.float32)
    output_rows = np.empty(_PIXEL_BATCH_SIZE, np.int64)
    for start in range(0, size * size, _PIXEL_BATCH_SIZE):
        row_count = min(_PIXEL_BATCH_SIZE, size * size - start)
        for row in range(row_count):
            y, x = divmod(start + row, size)
            top, left = y * depthwise.stride, x * depthwise.stride
            for channel in range(0, channel_count, LANES):
                total = load_vector(depthwise.bias, (channel,))
                for dy in range(3):
                    for dx in range(3):
                        tap_weights = load_vector(weights, (dy, dx, 0, channel))
                        total += tap_weights * load_vector(feature_map, (top + dy, left + dx, channel))
                store_vector(pixel, (channel,), _apply_prelu(total, depthwise.prelu_slopes, channel))
            scales[row] = _quantize_pixel(pixel, quantized, row)
            output_rows[row] = (y + 1) * (size + 2) + x + 1
        flat_output = output.reshape(-1, len(pointwise.bias))
        _apply_pointwise_conv(quantized, scales, row_count, pointwise, flat_output, output_rows)
    return output


@inline_kernel
def _apply_prelu(vector: Any, slopes: Float32Array, channel: int) -> Any:
    return select_positive(vector, vector, vector * load_vector(slopes, (channel,)))


@inline_kernel
def _quantize_pixel(pixel: Float32Array, quantized: Int16Array, row: int) -> np.float32:
    """Write `pixel` (channels,) to `quantized[row]` as integers, and return the quantization step."""
    squares = broadcast_scalar(0.0)
    for channel in range(0, len(pixel), LANES):
        squares += load_vector(pixel, (channel,)) * load_vector(pixel, (channel,))
    scale = np.float32(max(np.sqrt(reduce_sum(squares)), np.float32(1e-12)) / _QUANTIZED_NORM)
    for channel in range(0, len(pixel), LANES):
        store_vector(quantized, (row, channel), round_to_int(load_vector(pixel, (channel,)) * (np.float32(1) / scale)))
    return scale


@inline_kernel
def _apply_pointwise_conv(
    quantized: Int16Array,
    scales: Float32Array,
    row_count: int,
    layer: PointwiseConv,
    output: Float32Array,
    output_rows: Int64Array,
) -> None:
    """Apply `layer` to the first `row_count` rows of `quantized`, and write row i to `output[output_rows[i]]`.

    `quantized` must be padded to a multiple of `_PIXEL_TILE_SIZE` rows. `scales` has each row's quantization step.
    """
    weights = layer.weights
    for block in range(len(weights)):
        channel = block * LANES
        weight_scales, bias = load_vector(layer.scales, (channel,)), load_vector(layer.bias, (channel,))
        for row in range(0, row_count, _PIXEL_TILE_SIZE):
            sum0 = sum1 = sum2 = sum3 = broadcast_scalar(0)
            for pair in range(weights.shape[1]):
                sum0 += dot_pairs(weights, (block, pair, 0), quantized, (row, 2 * pair))
                sum1 += dot_pairs(weights, (block, pair, 0), quantized, (row + 1, 2 * pair))
                sum2 += dot_pairs(weights, (block, pair, 0), quantized, (row + 2, 2 * pair))
                sum3 += dot_pairs(weights, (block, pair, 0), quantized, (row + 3, 2 * pair))
            for i, total in ((row, sum0), (row + 1, sum1), (row + 2, sum2), (row + 3, sum3)):
                if i < row_count:
                    values = to_float(total) * weight_scales * scales[i] + bias
                    store_vector(output, (output_rows[i], channel), _apply_prelu(values, layer.prelu_slopes, channel))
