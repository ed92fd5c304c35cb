"""The mapping between a `Preset` and the JSON in a model file's header.

Every setting is stored, so that a model does not change when the built-in preset of its name does.
"""

from collections.abc import Sequence
from typing import Any

from ghfr.backbones.sface import SFACE
from ghfr.channels.network.settings import Network
from ghfr.channels.patches.descriptors.hog import Hog
from ghfr.channels.patches.descriptors.orientation_histogram import Edges
from ghfr.channels.patches.descriptors.sift import Sift
from ghfr.channels.patches.descriptors.surf import Surf
from ghfr.channels.patches.feature import Descriptor, Feature
from ghfr.channels.patches.markov_solver import Precision
from ghfr.channels.patches.settings import Patches
from ghfr.model.cohort_normalization import HubCorrection
from ghfr.model.plugins import (
    compute_backbone_signature,
    compute_descriptor_signature,
    find_backbone,
    find_descriptor,
    find_plugins,
    get_plugin_name,
)
from ghfr.model.presets import Preset

type JsonObject = dict[str, Any]

# For each built-in descriptor, its stored kind and the stored keys, which are also its parameters.
_DESCRIPTOR_FORMATS: dict[type, tuple[str, tuple[str, ...]]] = {
    Edges: ("Edges", ("cell", "bins", "signed", "blur")),
    Hog: ("Hog", ()),
    Sift: ("Sift", ("cell",)),
    Surf: ("Surf", ("scale",)),
}


def list_plugins(preset: Preset) -> list[Any]:
    """Return the user's descriptors, backbone and channels in `preset`, which a model file only names."""
    descriptors = [feature.descriptor for feature in preset.patches.features] if preset.patches else []
    plugins: list[Any] = [descriptor for descriptor in descriptors if type(descriptor) not in _DESCRIPTOR_FORMATS]
    if preset.network and preset.network.backbone is not SFACE:
        plugins.append(preset.network.backbone)
    return [*plugins, *preset.others]


def serialize_preset(preset: Preset) -> JsonObject:
    """Return the stored form of `preset`."""
    hubs = preset.hubs
    return {
        "name": preset.name,
        "patches": preset.patches and _serialize_patches(preset.patches),
        "network": preset.network and _serialize_network(preset.network),
        "hubs": hubs and [hubs.share, hubs.nearest, hubs.skipped],
        "references": preset.references,
        "others": [*map(get_plugin_name, preset.others)],
    }


def deserialize_preset(stored: JsonObject, plugins: Sequence[Any] = ()) -> Preset:
    """Return the preset whose current-format form is `stored`, with the user's parts taken from `plugins`."""
    return Preset(
        name=stored["name"],
        patches=stored["patches"] and _deserialize_patches(stored["patches"], plugins),
        network=stored["network"] and _deserialize_network(stored["network"], plugins),
        hubs=stored["hubs"] and HubCorrection(*stored["hubs"]),
        references=stored["references"],
        others=tuple(find_plugins("channel", name, plugins)[0] for name in stored["others"]),
    )


def _serialize_network(network: Network) -> JsonObject:
    stored = {
        "dimensions": network.dimensions,
        "parts": network.parts,
        "share": network.share,
        "backbone": network.backbone.name,
    }
    if network.backbone is SFACE:  # the checksum of its file identifies it
        return stored
    return stored | {"backbone_signature": compute_backbone_signature(network.backbone)}


def _deserialize_network(stored: JsonObject, plugins: Sequence[Any]) -> Network:
    name = stored["backbone"]
    backbone = SFACE if name == SFACE.name else find_backbone(name, stored["backbone_signature"], plugins)
    return Network(dimensions=stored["dimensions"], parts=stored["parts"], share=stored["share"], backbone=backbone)


def _serialize_patches(patches: Patches) -> JsonObject:
    return {
        "features": [*map(_serialize_feature, patches.features)],
        "fusion": patches.fusion,
        "mirror": patches.mirror,
        "share": patches.share,
        "kept": patches.kept,
    }


def _deserialize_patches(stored: JsonObject, plugins: Sequence[Any]) -> Patches:
    return Patches(
        features=tuple(_deserialize_feature(feature, plugins) for feature in stored["features"]),
        fusion=stored["fusion"],
        mirror=stored["mirror"],
        share=stored["share"],
        kept=stored["kept"],
    )


def _serialize_feature(feature: Feature) -> JsonObject:
    return {
        "descriptor": _serialize_descriptor(feature.descriptor),
        "neighbours": feature.neighbours,
        "radius": feature.radius,
        "steps": feature.steps,
        "dimensions": feature.dimensions,
        "alpha": feature.alpha,
        "precision": [feature.precision.tolerance, feature.precision.sweeps],
        "all_shared": feature.all_shared,
    }


def _deserialize_feature(stored: JsonObject, plugins: Sequence[Any]) -> Feature:
    return Feature(
        descriptor=_deserialize_descriptor(stored["descriptor"], plugins),
        neighbours=tuple(stored["neighbours"]),
        radius=stored["radius"],
        steps=stored["steps"],
        dimensions=stored["dimensions"],
        alpha=stored["alpha"],
        precision=Precision(*stored["precision"]),
        all_shared=stored["all_shared"],
    )


def _serialize_descriptor(descriptor: Descriptor) -> JsonObject:
    if type(descriptor) not in _DESCRIPTOR_FORMATS:
        return {"name": get_plugin_name(descriptor), "sample": compute_descriptor_signature(descriptor)}
    kind, keys = _DESCRIPTOR_FORMATS[type(descriptor)]
    return {key: getattr(descriptor, key) for key in keys} | {"kind": kind}


def _deserialize_descriptor(stored: JsonObject, plugins: Sequence[Any]) -> Any:
    if "kind" not in stored:
        return find_descriptor(stored["name"], stored["sample"], plugins)
    for descriptor_type, (kind, keys) in _DESCRIPTOR_FORMATS.items():
        if kind == stored["kind"]:
            return descriptor_type(**{key: stored[key] for key in keys})
    raise ValueError(f"its descriptor kind {stored['kind']!r} is unknown")
