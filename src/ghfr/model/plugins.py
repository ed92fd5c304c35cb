"""The descriptors, embedders, backbones and channels that a user implements in Python.

A model file stores their names but no code, so opening one executes nothing. They are passed to `Model.load` again.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, cast

import numpy as np

from ghfr.backbones.base import Backbone
from ghfr.channels.base import Channel
from ghfr.channels.linalg import normalize_rows
from ghfr.channels.patches.feature import Descriptor, Feature
from ghfr.preprocessing.alignment import CROP_HEIGHT, CROP_WIDTH
from ghfr.runtime.array_types import Float32Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

type PluginKind = Literal["backbone", "channel", "descriptor", "embedder"]

_MISSING_PLUGIN_CODES: dict[PluginKind, ErrorCode] = {
    "backbone": ErrorCode.NO_NETWORK,
    "channel": ErrorCode.NO_CHANNEL,
    "descriptor": ErrorCode.NO_DESCRIPTOR,
    "embedder": ErrorCode.NO_EMBEDDER,
}
_TEST_PATTERN = (np.arange(CROP_HEIGHT * CROP_WIDTH) ** 2 % 251).astype(np.uint8).reshape(CROP_HEIGHT, CROP_WIDTH)
# A descriptor's signature values have a standard deviation of about 15, and a backbone's of about 3. The tolerance
# allows for the rounding of other processors.
_BACKBONE_SIGNATURE_SCALE = 4
_SIGNATURE_TOLERANCE = 0.05


class _ChannelWithDefaults:
    """A proxy that adds the optional members of `Channel` to a `plugin` that does not inherit them."""

    def __init__(self, plugin: Any) -> None:
        self.plugin = plugin

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # `copy` and `pickle` look these up before `plugin` is set
            raise AttributeError(name)
        if hasattr(self.plugin, name) or not hasattr(Channel, name):
            return getattr(self.plugin, name)
        return getattr(Channel, name).__get__(self)


def add_channel_defaults(channel: Channel[Any]) -> Channel[Any]:
    """Return `channel` with every optional member of the protocol, whether or not it subclasses `Channel`."""
    has_defaults = Channel in type(channel).__mro__ or isinstance(channel, _ChannelWithDefaults)
    return channel if has_defaults else cast(Channel[Any], _ChannelWithDefaults(channel))


def remove_channel_defaults(channel: Channel[Any]) -> Channel[Any]:
    """Return the object that `add_channel_defaults` was given for `channel`."""
    return cast(Channel[Any], channel.plugin) if isinstance(channel, _ChannelWithDefaults) else channel


def get_plugin_name(plugin: object) -> str:
    """Return the `name` of `plugin`, or else the name of its function or class."""
    return str(getattr(plugin, "name", None) or getattr(plugin, "__name__", None) or type(plugin).__name__)


def compute_descriptor_signature(descriptor: Descriptor) -> list[float]:
    """Return four projections of the output of `descriptor` on a fixed image. They change with its code or settings."""
    return _project_values(normalize_rows(Feature(descriptor).compute_descriptors(_TEST_PATTERN)).ravel())


def compute_backbone_signature(backbone: Backbone) -> list[float]:
    """Return four projections of the embedding that `backbone` gives a fixed image. They change with its weights."""
    embedding = run_on_test_pattern(backbone)[1].sum(axis=1)
    return _project_values(_BACKBONE_SIGNATURE_SCALE * normalize_rows(embedding).ravel())


def run_on_test_pattern(backbone: Backbone) -> tuple[Float32Array, Float32Array]:
    """Return the feature map and the cell embeddings that `backbone` gives a fixed image."""
    backbone.prepare()
    feature_map = backbone.extract_feature_map(np.resize(_TEST_PATTERN, (backbone.input_size, backbone.input_size)))
    return feature_map, backbone.compute_cell_embeddings(feature_map[None])


def find_backbone(name: str, signature: list[float], plugins: Sequence[Any]) -> Any:
    """Return the backbone in `plugins` that has `name` and `signature`, or raise `GhfrError`."""
    return _find_by_signature("backbone", name, signature, plugins, compute_backbone_signature)


def find_descriptor(name: str, signature: list[float], plugins: Sequence[Any]) -> Any:
    """Return the descriptor in `plugins` that has `name` and `signature`, or raise `GhfrError`."""
    return _find_by_signature("descriptor", name, signature, plugins, compute_descriptor_signature)


def find_plugins(kind: PluginKind, name: str, plugins: Sequence[Any]) -> list[Any]:
    """Return the `plugins` that have `name`. Raise `GhfrError` with the code for `kind` if there are none."""
    if matches := [plugin for plugin in plugins if get_plugin_name(plugin) == name]:
        return matches
    raise GhfrError(
        f"The model needs the Python {kind} {name!r}. Open it with Model.load(path, using=[…]), and pass that model "
        "to Gallery.",
        code=_MISSING_PLUGIN_CODES[kind],
    )


def _find_by_signature(
    kind: PluginKind,
    name: str,
    signature: list[float],
    plugins: Sequence[Any],
    compute_signature: Callable[[Any], list[float]],
) -> Any:
    for plugin in find_plugins(kind, name, plugins):
        if np.allclose(compute_signature(plugin), signature, rtol=0, atol=_SIGNATURE_TOLERANCE):
            return plugin
    raise GhfrError(
        f"The {kind} {name!r} returns other values than when the model was fitted, so its scores would be wrong. "
        "Pass it with the same code and settings, or fit the model again.",
        code=_MISSING_PLUGIN_CODES[kind],
    )


def _project_values(values: Float32Array) -> list[float]:
    return [round(float((values * np.cos(k * np.arange(len(values)) ** 2)).sum()), 3) for k in range(4)]
