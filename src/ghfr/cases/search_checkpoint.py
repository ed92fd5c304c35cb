"""The checkpoint of a probe's last search, with which a reverse search scores only newly enrolled photos.

It consists of the probe's features and of its top photos' scores. Both are valid while the cache key is unchanged.
"""

import hashlib
import io
import json
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ghfr.cases.case_transaction import CaseTransaction
from ghfr.cases.probe_settings import SettingsSnapshot
from ghfr.gallery.storage.cases.rows import CheckpointPhoto, ProbeFeaturesRow, ProbeRow, SearchCheckpoint
from ghfr.gallery.storage.store import Store
from ghfr.model.score_fusion import ScoreFusion
from ghfr.model.template import FaceTemplate
from ghfr.search.results import Result

CHECKPOINT_SIZE = 20  # top photos, so that ten usually remain after some are removed


def compute_cache_key(model_fingerprint: str, settings: SettingsSnapshot) -> str:
    """Return the SHA-256 of `model_fingerprint` and `settings`, which together determine a probe's scores."""
    return hashlib.sha256(json.dumps([model_fingerprint, settings.to_json()], sort_keys=True).encode()).hexdigest()


def compute_landmarks_checksum(landmarks_json: str) -> int:
    """Return the CRC-32 of a photo's `landmarks_json`, which reveals a correction since the checkpoint."""
    return zlib.crc32(landmarks_json.encode())


def update_checkpoint(
    store: Store, transaction: CaseTransaction, probe: ProbeRow, settings: SettingsSnapshot, result: Result
) -> ProbeRow:
    """Store the features in `result`, and return `probe` with the new checkpoint. The caller stores that row."""
    cache_key = compute_cache_key(result.fingerprint, settings)
    if probe.checkpoint is None or probe.checkpoint.cache_key != cache_key:
        features_table = transaction.database.probe_features
        features_table.delete_by_probe(probe.id)
        serialized_features = None
        if result.fingerprint in transaction.catalog.get_model_fingerprints().values():  # it may have been replaced
            fusion = store.get_model_by_fingerprint(result.fingerprint).fusion
            serialized_features = serialize_features(fusion, result.encodings)
        if serialized_features:
            feature_kinds, content = serialized_features
            features_table.insert(
                ProbeFeaturesRow(
                    case_id=probe.case_id,
                    probe_id=probe.id,
                    cache_key=cache_key,
                    feature_kinds=feature_kinds,
                    content=content,
                )
            )
    top_photos = [
        CheckpointPhoto(
            candidate.photo.id, compute_landmarks_checksum(json.dumps(candidate.photo.landmarks)), candidate.score
        )
        for candidate in result.candidates[:CHECKPOINT_SIZE]
    ]
    return replace(probe, checkpoint=SearchCheckpoint(cache_key, top_photos))


def serialize_features(fusion: ScoreFusion, templates: Sequence[FaceTemplate]) -> tuple[list[str], bytes] | None:
    """Return each channel's feature kind and an `.npz` archive of `templates`, which has one item for each image.

    The arrays are named `IMAGE.CHANNEL.FIELD` by their indices, and an image's mask of visible patches `IMAGE.patches`.
    Return `None` if a channel of `fusion` cannot serialize its features.
    """
    arrays: dict[str, Any] = {}
    kinds_by_channel = {}
    for image_index, template in enumerate(templates):
        if template.patch_mask is not None:
            arrays[f"{image_index}.patches"] = template.patch_mask
        for channel_index, (name, channel) in enumerate(fusion.channels.items()):
            if (serialized := channel.serialize_probe(template.features[name])) is None:
                return None
            kinds_by_channel[name] = serialized.kind
            arrays |= {f"{image_index}.{channel_index}.{i}": array for i, array in enumerate(serialized.arrays)}
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return [*kinds_by_channel.values()], buffer.getvalue()


def deserialize_features(fusion: ScoreFusion, content: bytes, image_count: int) -> list[FaceTemplate]:
    """Return the `image_count` templates in the archive `content` that `serialize_features` made with `fusion`."""
    templates = []
    with np.load(io.BytesIO(content)) as archive:
        for image_index in range(image_count):
            features = {}
            for channel_index, (name, channel) in enumerate(fusion.channels.items()):
                arrays = [archive[key] for key in archive.files if key.startswith(f"{image_index}.{channel_index}.")]
                features[name] = channel.deserialize_probe(arrays)
            templates.append(FaceTemplate(features, archive.get(f"{image_index}.patches")))
    return templates
