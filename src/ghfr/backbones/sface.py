"""The SFace network (Zhong, Deng and others, 2021) as a `Backbone`, run on 16-bit integer kernels."""

import threading
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
lazy import onnx
lazy from onnx import helper, numpy_helper

from ghfr.backbones.base import (
    ARCFACE_INPUT_SIZE,
    ARCFACE_LANDMARKS,
    ConvolutionLayer,
    NetworkWeights,
    VerificationThresholds,
)
from ghfr.backbones.int16_convolution import Conv3x3, PointwiseConv, apply_locally_connected, run_convolutions
from ghfr.runtime.array_types import Float16Array, Float32Array, UInt8Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.weight_downloads import PretrainedWeights

WEIGHTS = PretrainedWeights(
    title="The face network SFace",
    repository="opencv/face_recognition_sface",
    revision="3d7082438a6e4551e840c9b2bb60b71e8da4b524",
    file="face_recognition_sface_2021dec_int8bq.onnx",
    sha256="fb143eea07838aa532d1c95df5f69899974ea0140e1fba05e94204be13ed74ee",
    alternatives=(
        'fit or rebuild with `preset="patches"`, which needs no network but finds far fewer people from a photo that '
        "the artist did not see",
    ),
    error_code=ErrorCode.NO_NETWORK,
)
_GRID_SIZE, _FEATURE_DEPTH, _EMBEDDING_SIZE = 7, 1024, 128
_CELL_COUNT = _GRID_SIZE**2
_QUANTIZATION_BLOCK_SIZE = 64  # weights that share a scale and a zero point

_load_lock = threading.RLock()


class _KernelLayers(NamedTuple):
    """The convolutions in the memory layout of the integer kernels."""

    stem: Conv3x3
    depthwise: tuple[Conv3x3, ...]
    pointwise: tuple[PointwiseConv, ...]


class SFace:
    """SFace with its pretrained weights, plus `weight_delta` if it is fine-tuned. It implements `TunableBackbone`."""

    name = "sface"
    input_size = ARCFACE_INPUT_SIZE
    input_landmarks = ARCFACE_LANDMARKS
    grid_size = _GRID_SIZE
    feature_depth = _FEATURE_DEPTH
    embedding_size = _EMBEDDING_SIZE
    parameter_count = 3_196_032
    # Calibrated on the LFW subjects whose names begin with A to J, and on FERET.
    thresholds = VerificationThresholds(
        non_match=0.25,  # 98% of non-mated pairs are below it, and under 0.1% of mated pairs
        match=0.55,  # 92% of mated pairs are above it, and a few in a million non-mated pairs
        erasure_match=0.5,
        replacement_match=0.75,  # non-mated photos from one camera can reach 0.6
        near_copy=0.7,
        min_duplicate=0.58,
        duplicate_at_1000=0.56,
        duplicate_slope=0.05,
    )

    def __init__(self, weight_delta: Float16Array | None = None) -> None:
        self.weight_delta = weight_delta
        self._layers_by_plane_count: dict[int, _KernelLayers] = {}

    def __repr__(self) -> str:
        return "SFace()" if self.weight_delta is None else "SFace(weight_delta=...)"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickle the pretrained instance by reference, so that a copied preset still equals its original."""
        return "SFACE" if self is SFACE else (SFace, (self.weight_delta,))

    def ensure_available(self) -> None:
        """Download the ONNX file if necessary, and verify its checksum."""
        WEIGHTS.ensure_downloaded()

    def prepare(self) -> None:
        """Convert the weights to the kernels' layout."""
        self._get_kernel_layers(plane_count=1)

    def extract_feature_map(self, image: UInt8Array | Float32Array) -> Float32Array:
        """Return the (49, 1024) float32 feature map of a 112×112 grayscale or RGB `image`."""
        padded_image = np.pad(self.normalize_input(image), ((1, 1), (1, 1), (0, 0)))
        layers = self._get_kernel_layers(plane_count=padded_image.shape[2])
        return run_convolutions(padded_image, *layers).reshape(_CELL_COUNT, _FEATURE_DEPTH)

    def compute_cell_embeddings(self, feature_maps: Float32Array) -> Float32Array:
        """Return the (faces, 49, 128) float32 cell embeddings of (faces, 49, 1024) `feature_maps`."""
        with _load_lock:
            head = _load_head(WEIGHTS.ensure_downloaded())
        feature_maps = np.ascontiguousarray(feature_maps, np.float32).reshape(-1, _CELL_COUNT, _FEATURE_DEPTH)
        return apply_locally_connected(feature_maps, head)

    def with_weight_delta(self, weight_delta: Float16Array) -> Self:
        """Return a fine-tuned SFace that adds the (parameter_count,) float16 `weight_delta` to its parameters."""
        return type(self)(weight_delta)

    def load_pretrained_weights(self) -> NetworkWeights:
        """Return the float32 parameters, which each process reads once."""
        with _load_lock:
            return _load_weights(WEIGHTS.ensure_downloaded())

    def normalize_input(self, image: UInt8Array | Float32Array) -> Float32Array:
        """Scale a (112, 112) or (112, 112, 3) `image` from [0, 255] to about [-1, 1], with a plane axis."""
        shape = self.input_size, self.input_size
        if image.shape not in (shape, (*shape, 3)):
            raise ValueError(f"image has shape {image.shape}, but SFace expects {shape} or {(*shape, 3)}.")
        return (np.atleast_3d(image).astype(np.float32, order="C") - np.float32(127.5)) / np.float32(128)

    def get_convolutions(self) -> list[ConvolutionLayer]:
        """Return the convolutions with `weight_delta` applied."""
        layers = self.load_pretrained_weights().convolutions
        if self.weight_delta is None:
            return layers
        end_offsets = np.cumsum([size for layer in layers for size in (layer.weights.size, layer.bias.size)])
        deltas = np.split(self.weight_delta, end_offsets[:-1])
        return [
            layer._replace(weights=layer.weights + weights.reshape(layer.weights.shape), bias=layer.bias + bias)
            for layer, weights, bias in zip(layers, deltas[::2], deltas[1::2], strict=True)
        ]

    def _get_kernel_layers(self, plane_count: int) -> _KernelLayers:
        with _load_lock:
            if not self._layers_by_plane_count:
                stem, *blocks = self.get_convolutions()
                depthwise, pointwise = tuple(map(_pack_3x3, blocks[::2])), tuple(map(_pack_pointwise, blocks[1::2]))
                grayscale_stem = stem._replace(weights=stem.weights.sum(axis=1, keepdims=True))
                self._layers_by_plane_count = {
                    1: _KernelLayers(_pack_3x3(grayscale_stem), depthwise, pointwise),
                    3: _KernelLayers(_pack_3x3(stem), depthwise, pointwise),
                }
            return self._layers_by_plane_count[plane_count]


SFACE = SFace()


def _pack_3x3(layer: ConvolutionLayer) -> Conv3x3:
    return Conv3x3(layer.weights.transpose(2, 3, 1, 0).copy(), layer.bias, layer.prelu_slopes.flatten(), layer.stride)


def _pack_pointwise(layer: ConvolutionLayer) -> PointwiseConv:
    return PointwiseConv.from_float_weights(layer.weights[:, :, 0, 0], layer.bias, layer.prelu_slopes.flatten())


@cache
def _load_head(path: Path) -> tuple[PointwiseConv, ...]:
    """Return the linear head as one pointwise layer for each cell, with an equal part of the bias in each."""
    weights = _load_weights(path)
    cell_bias, identity_slopes = weights.head_bias / np.float32(_CELL_COUNT), np.ones(_EMBEDDING_SIZE, np.float32)
    return tuple(
        PointwiseConv.from_float_weights(np.ascontiguousarray(cell_weights.T), cell_bias, identity_slopes)
        for cell_weights in weights.head_weights
    )


@cache
def _load_weights(path: Path) -> NetworkWeights:
    """Read the block-quantized ONNX file at `path`, dequantize its weights, and fold in its batch normalizations."""
    graph = onnx.load(path).graph
    tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    batch_norms_by_input = {node.input[0]: node for node in graph.node if node.op_type == "BatchNormalization"}

    def dequantize_tensor(name: str) -> Any:
        quantized, scales, zero_points = (tensors[f"{name}_{part}"] for part in ("quantized", "scales", "zero_point"))
        values = quantized.astype(np.float32)
        values -= zero_points.repeat(_QUANTIZATION_BLOCK_SIZE, axis=-1)[..., : quantized.shape[-1]]
        values *= scales.repeat(_QUANTIZATION_BLOCK_SIZE, axis=-1)[..., : quantized.shape[-1]]
        return values.reshape(tensors.get(f"{name}_shape", values.shape))

    def get_scale_and_bias(input_name: str) -> tuple[Any, Any]:
        node = batch_norms_by_input[input_name]
        gamma, beta, mean, variance = (tensors[name] for name in node.input[1:])
        scale = gamma / np.sqrt(variance + helper.get_node_attr_value(node, "epsilon"))
        return scale, beta - scale * mean

    convolutions = []
    for node in (node for node in graph.node if node.op_type == "Conv"):
        layer_name = node.output[0].removesuffix("_conv2d")
        scale, bias = get_scale_and_bias(node.output[0])
        weights = dequantize_tensor(f"{layer_name}_conv2d_weight") * scale[:, None, None, None]
        stride, groups = helper.get_node_attr_value(node, "strides")[0], helper.get_node_attr_value(node, "group")
        convolutions.append(ConvolutionLayer(weights, bias, tensors[f"{layer_name}_relu_gamma"], stride, groups))

    input_scale, input_bias = get_scale_and_bias(f"{layer_name}_relu")
    output_scale, output_bias = get_scale_and_bias("pre_fc1")
    linear_weights = dequantize_tensor("pre_fc1_weight").reshape(_EMBEDDING_SIZE, _FEATURE_DEPTH, _CELL_COUNT)
    linear_bias = dequantize_tensor("pre_fc1_bias") + np.einsum("odc,d->o", linear_weights, input_bias)
    head_weights = np.ascontiguousarray(linear_weights.T)
    head_weights *= np.outer(input_scale, output_scale)
    return NetworkWeights(convolutions, head_weights, output_scale * linear_bias + output_bias)
