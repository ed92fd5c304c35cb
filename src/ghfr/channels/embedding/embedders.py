"""The `Embedder` protocol, and its implementation for ONNX files."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np
from numpy.typing import ArrayLike
lazy import onnx
lazy from google.protobuf.message import DecodeError, EncodeError

from ghfr.backbones.base import ARCFACE_INPUT_SIZE, ARCFACE_LANDMARKS
from ghfr.preprocessing.aligned_face import Face
from ghfr.runtime.array_types import Float32Array, UInt8Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import StrPath

_MIN_EMBEDDING_SIZE = 16
_INPUT_SHAPE = 1, 3, ARCFACE_INPUT_SIZE, ARCFACE_INPUT_SIZE


class Embedder(Protocol):
    """A function from a face to a vector that is compared by cosine similarity. Several threads call it."""

    @property
    def name(self) -> str:
        """The identifier that a model file stores. A model opens only with an embedder of the same name."""

    def embed(self, face: Face) -> ArrayLike:
        """Compute one embedding.

        Args:
            face: The face. `face.warp` returns its pixels in any alignment.

        Returns:
            A vector of finite values, with the same length for every face.
        """


class OnnxEmbedder:
    """An ArcFace-family ONNX network, which maps a (1, 3, 112, 112) RGB face to an embedding.

    Attributes:
        serialized_model: The ONNX protobuf, as a uint8 array.
        normalizes_input: True if the network takes values from -1 to 1, and False for 0 to 255.
    """

    def __init__(self, name: str, serialized_model: UInt8Array, *, normalizes_input: bool) -> None:
        self.name, self.serialized_model, self.normalizes_input = name, serialized_model, normalizes_input
        self._thread_state = threading.local()

    def embed(self, face: Face) -> ArrayLike:
        """Return the network's output for `face`."""
        image = face.warp(ARCFACE_LANDMARKS, ARCFACE_INPUT_SIZE, ARCFACE_INPUT_SIZE)
        inputs = image.transpose(2, 0, 1)[None].astype(np.float32, order="C")
        try:
            if not hasattr(self._thread_state, "network"):
                self._thread_state.network = cv2.dnn.readNetFromONNX(self.serialized_model)
            self._thread_state.network.setInput(inputs / 127.5 - 1 if self.normalizes_input else inputs)
            return np.asarray(self._thread_state.network.forward())
        except cv2.error as error:
            raise _create_invalid_network_error(self.name) from error


def load_onnx_embedders(path: StrPath) -> list[Embedder]:
    """Return the network at `path` once for each input range, since an ONNX file does not record its range."""
    name = Path(path).name
    try:
        model = onnx.load(str(path), "protobuf")
    except DecodeError as error:
        raise _create_invalid_network_error(name) from error
    except (onnx.checker.ValidationError, ValueError) as error:
        message = f"{name} stores its weights in external files, which must be in the same directory. {error}"
        raise GhfrError(message, code=ErrorCode.BAD_MODEL) from error
    _remove_weight_inputs(model.graph)
    if len(model.graph.output) > 1:
        input_names = [value.name for value in model.graph.input]
        model = onnx.utils.Extractor(model).extract_model(input_names, [_find_embedding_output(name, model)])
    serialized_model = _serialize_model(name, model)
    return [OnnxEmbedder(name, serialized_model, normalizes_input=normalizes) for normalizes in (True, False)]


def embed_faces(embedder: Embedder, faces: Sequence[Face]) -> Float32Array:
    """Return the (faces, embedding_size) float32 embeddings of `faces`. Raise `GhfrError` if any is not finite."""
    embeddings = np.array([np.ravel(embedder.embed(face)) for face in faces], np.float32)
    if not np.isfinite(embeddings).all():
        raise GhfrError(f"The embedder {embedder.name} returned values that are not finite.", code=ErrorCode.BAD_MODEL)
    return embeddings


def _remove_weight_inputs(graph: Any) -> None:
    """Remove initializers and unused values from the inputs of `graph`, since OpenCV refuses a model with them."""
    consumed_names = {name for node in graph.node for name in node.input}
    runtime_input_names = consumed_names - {tensor.name for tensor in graph.initializer}
    for value in [value for value in graph.input if value.name not in runtime_input_names]:
        graph.input.remove(value)


def _find_embedding_output(name: str, model: Any) -> str:
    """Return the name of the only vector-shaped output of `model`. OpenCV's default output varies by version."""
    output_names = [value.name for value in model.graph.output]
    try:
        network = cv2.dnn.readNetFromONNX(_serialize_model(name, model))
        network.setInput(np.zeros(_INPUT_SHAPE, np.float32))
        shapes = dict(zip(output_names, map(np.shape, network.forward(output_names)), strict=True))
    except cv2.error as error:
        raise _create_invalid_network_error(name) from error
    vector_names = [
        output for output, shape in shapes.items() if np.prod(shape) == max(shape, default=1) >= _MIN_EMBEDDING_SIZE
    ]
    if len(vector_names) != 1:
        outputs = ", ".join(f"{output} {shape}" for output, shape in shapes.items())
        message = f"It is unclear which output of {name} is its embedding: {outputs}. Export it with only that output."
        raise GhfrError(message, code=ErrorCode.BAD_MODEL)
    return str(vector_names[0])


def _serialize_model(name: str, model: Any) -> UInt8Array:
    try:
        return np.frombuffer(model.SerializeToString(), np.uint8)
    except (EncodeError, ValueError) as error:
        message = f"{name} has over 2 GB of weights, which is the limit for an embedder in a model file."
        raise GhfrError(message, code=ErrorCode.TOO_LARGE) from error


def _create_invalid_network_error(name: str) -> GhfrError:
    shape = "×".join(map(str, _INPUT_SHAPE))
    return GhfrError(f"{name} is not an ONNX network that takes a {shape} face.", code=ErrorCode.BAD_MODEL)
