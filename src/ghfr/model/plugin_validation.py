"""Validating a user's channel or backbone during fitting, before a mistake in it can corrupt a model or an index."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, get_protocol_members

import numpy as np

from ghfr.backbones.base import Backbone, get_cell_count
from ghfr.channels.base import Channel, ChannelSettings
from ghfr.model.plugins import get_plugin_name, run_on_test_pattern
from ghfr.model.score_fusion import ScoreFusion
from ghfr.model.template import get_features
from ghfr.preprocessing.aligned_face import Face
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

# The arrays that a segment file and a model file store beside the channels' own.
RESERVED_INDEX_NAMES = "token", "photos", "people", "penalties"
RESERVED_MODEL_NAMES = "ghfr-model", "photo.crops", "probe.crops", "identities"
_REQUIRED_CHANNEL_MEMBERS = "name prepare encode index indexes_like merge subset score explain to_arrays"


def validate_channel_settings(settings_list: Sequence[ChannelSettings]) -> None:
    """Raise `GhfrError` if one of `settings_list` is incomplete, or has the same stored name as another."""
    for settings in settings_list:
        _check_members(settings, ChannelSettings, get_protocol_members(ChannelSettings))
    if name := _find_duplicate(map(get_plugin_name, settings_list)):
        message = f"Two settings in `others` are both stored as {name!r}. Give each a distinct `name` attribute."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING)


def validate_channel(channel: object) -> None:
    """Raise `GhfrError` if the fitted `channel` lacks a required member of `Channel`."""
    _check_members(channel, Channel, _REQUIRED_CHANNEL_MEMBERS.split())


def validate_array_names(fusion: ScoreFusion, photo: Face) -> None:
    """Raise `GhfrError` if two channels of `fusion` name an array alike. It indexes `photo` to find the names."""
    templates = fusion.encode([photo], "photo")
    index_names, model_names = [*RESERVED_INDEX_NAMES], [*RESERVED_MODEL_NAMES]
    for channel_name, channel in fusion.channels.items():
        index_names += channel.index(get_features(templates, channel_name))
        model_names += channel.to_arrays(get_features(fusion.cohort, channel_name))
    for method_name, names in ("index", index_names), ("to_arrays", model_names):
        if name := _find_duplicate(names):
            raise GhfrError(
                f"A channel's `{method_name}` returns the array {name!r}, but ghfr or another channel uses that name. "
                "Prefix it with the channel's name.",
                code=ErrorCode.BAD_SETTING,
            )


def validate_backbone(backbone: Backbone) -> None:
    """Raise `GhfrError` if `backbone` lacks a member, or if its outputs do not have the shapes that it declares."""
    _check_members(backbone, Backbone, get_protocol_members(Backbone))
    feature_map, cell_embeddings = run_on_test_pattern(backbone)
    cell_count = get_cell_count(backbone)
    for member_name, array, expected_shape in (
        ("input_landmarks", backbone.input_landmarks, (5, 2)),
        ("extract_feature_map", feature_map, (cell_count, backbone.feature_depth)),
        ("compute_cell_embeddings", cell_embeddings, (1, cell_count, backbone.embedding_size)),
    ):
        if np.shape(array) != expected_shape or not np.isfinite(array).all():
            raise GhfrError(
                f"`{member_name}` of the backbone {backbone.name!r} gives an array of shape {np.shape(array)}. It must "
                f"give finite values with the shape {expected_shape}.",
                code=ErrorCode.BAD_SETTING,
            )


def _check_members(plugin: object, protocol: type[Any], member_names: Iterable[str]) -> None:
    """Raise `GhfrError` unless `plugin` implements `member_names`. A stub inherited from `protocol` does not count."""
    missing_names = [
        name
        for name in sorted(member_names)
        if getattr(plugin, name, None) is None or getattr(type(plugin), name, None) is getattr(protocol, name)
    ]
    if missing_names:
        message = f"{type(plugin).__name__} does not implement these members of {protocol.__name__}"
        raise GhfrError(f"{message}: {', '.join(missing_names)}.", code=ErrorCode.BAD_SETTING)


def _find_duplicate(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)
