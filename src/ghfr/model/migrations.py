"""Upgrading the header of a model file from each released format. The arrays and the file itself are unchanged."""

from collections.abc import Callable

from ghfr.model.preset_serialization import JsonObject

FORMAT_VERSION = 3


def upgrade_header(header: JsonObject) -> JsonObject:
    """Return `header`, which has any released format, in the current format."""
    for version in range(header["format"], FORMAT_VERSION):
        header = _UPGRADES[version](header) | {"format": version + 1}
    return header


def add_default_backbone(preset: JsonObject) -> JsonObject:
    """Return the stored `preset` with SFace as its backbone if it names none, as in a format 2 model or protocol."""
    return preset | {"network": preset["network"] and {"backbone": "sface"} | preset["network"]}


def _upgrade_format_1(header: JsonObject) -> JsonObject:
    """Format 1 had no network channel, and fused the channels' raw scores."""
    preset = header["preset"]
    features = [{"all_shared": False} | feature for feature in preset["channels"]]
    fusion_weights = [1 - header["embedding_share"], header["embedding_share"]] if header["embedder"] else [1]
    added_keys: JsonObject = {
        "training": [],
        "base_people": [],
        "sha256": [],
        "training_sha256": [],
        "origin": None,
        "tuned": None,
    }
    return (
        added_keys
        | header
        | {
            "weights": [{"share": weight, "weight": weight, "typical": 0} for weight in fusion_weights],
            "preset": {
                "name": "patches" if preset["name"] == "default" else preset["name"],
                "patches": {
                    "features": features,
                    "fusion": preset["fusion"],
                    "mirror": False,
                    "share": 1,
                    "kept": None,
                },
                "network": None,
                "hubs": preset["hubs"],
                "references": 1000,
                "others": [],
            },
        }
    )


def _upgrade_format_2(header: JsonObject) -> JsonObject:
    return header | {"preset": add_default_backbone(header["preset"])}


_UPGRADES: dict[int, Callable[[JsonObject], JsonObject]] = {1: _upgrade_format_1, 2: _upgrade_format_2}
