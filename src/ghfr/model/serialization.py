"""The mapping between a model's fields and the header and arrays of its file."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ghfr.channels.base import get_checked_array
from ghfr.channels.embedding.channel import EmbeddingSettings
from ghfr.channels.fitting_data import ROLES
from ghfr.model.fine_tuning_report import FineTuningReport
from ghfr.model.migrations import FORMAT_VERSION, upgrade_header
from ghfr.model.model_file import decode_header, encode_header
from ghfr.model.plugins import add_channel_defaults, find_plugins
from ghfr.model.preset_serialization import JsonObject, deserialize_preset, serialize_preset
from ghfr.model.presets import Preset
from ghfr.model.representation_set import RepresentationSet
from ghfr.model.score_fusion import ScoreFusion
from ghfr.model.state import ModelState
from ghfr.model.template import FaceTemplate, get_features
from ghfr.model.weighted_channel import WeightedChannel, assign_unique_names
from ghfr.preprocessing.alignment import CROP_HEIGHT, CROP_WIDTH
from ghfr.runtime.array_types import NamedArrays


def serialize_model(model: ModelState) -> NamedArrays:
    """Return every array of the file of `model`, starting with the header. Their order determines the fingerprint."""
    references, fusion = model.representation_set, model.fusion
    header = {
        "format": FORMAT_VERSION,
        "preset": serialize_preset(model.preset),
        "modality": model.modality,
        "subjects": references.subjects,
        "training": model.training,
        "aligned": model.aligned,
        "real_pairs": model.real_pairs,
        "base_people": model.base_people,
        "sha256": references.photo_checksums,
        "training_sha256": model.training_sha256,
        "origin": model.origin,
        "embedder": model.embedder and model.embedder.name,
        "tuned": model.tuned and model.tuned.to_json(),
        "weights": [
            {"share": weighted.fusion_weight, "weight": weighted.scale, "typical": weighted.non_mated_mean}
            for weighted in fusion.weighted_channels
        ],
    }
    arrays = {**encode_header(header)} | {f"{role}.crops": references.crops[role] for role in ROLES}
    for name, channel in fusion.channels.items():
        arrays |= channel.to_arrays(get_features(fusion.cohort, name))
    if references.embeddings is not None:
        arrays["identities"] = references.embeddings
    return arrays


def deserialize_model[State: ModelState](model_type: type[State], arrays: NamedArrays, plugins: Sequence[Any]) -> State:
    """Return the `model_type` that `arrays` hold in any released format, with the user's parts from `plugins`."""
    header = upgrade_header(decode_header(arrays))
    preset, subjects = deserialize_preset(header["preset"], plugins), tuple(header["subjects"])
    crops = {
        role: get_checked_array(arrays, f"{role}.crops", np.uint8, len(subjects), CROP_HEIGHT, CROP_WIDTH)
        for role in ROLES
    }
    return model_type(
        preset,
        header["modality"],
        RepresentationSet(subjects, crops, tuple(header["sha256"]), arrays.get("identities")),
        _deserialize_fusion(preset, header, arrays, plugins),
        aligned=header["aligned"],
        real_pairs=header["real_pairs"],
        origin=header["origin"],
        training=tuple(header["training"]),
        training_sha256=tuple(header["training_sha256"]),
        base_people=tuple(header["base_people"]),
        tuned=header["tuned"] and FineTuningReport.from_json(header["tuned"]),
    )


def _deserialize_fusion(preset: Preset, header: JsonObject, arrays: NamedArrays, plugins: Sequence[Any]) -> ScoreFusion:
    channel_settings = preset.channels
    if embedder_name := header["embedder"]:
        onnx_settings = EmbeddingSettings.from_stored_onnx(embedder_name, arrays)
        channel_settings.append(onnx_settings or EmbeddingSettings(find_plugins("embedder", embedder_name, plugins)))
    weighted_channels, cohort_by_channel = [], []
    for settings, weights in zip(channel_settings, header["weights"], strict=True):
        channel, cohort_features = settings.load(arrays)
        cohort_by_channel.append(cohort_features)
        weighted_channels.append(
            WeightedChannel(add_channel_defaults(channel), weights["share"], weights["weight"], weights["typical"])
        )
    named_channels = assign_unique_names(weighted_channels)
    names = [weighted.name for weighted in named_channels]
    cohort = [
        FaceTemplate(dict(zip(names, features, strict=True))) for features in zip(*cohort_by_channel, strict=True)
    ]
    return ScoreFusion(named_channels, preset.hubs, cohort)
