"""Building a model's index of all enrolled photos, reusing the compatible channel features of an existing index."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ghfr.channels.base import Channel, Collection
from ghfr.gallery.maintenance.integrity_check import find_index_errors
from ghfr.gallery.storage import segment_updates
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.segments import Segment
from ghfr.gallery.storage.store import Store
from ghfr.model.model import Model
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.messages import logger
from ghfr.runtime.parallel import iter_chunks, map_batches
from ghfr.runtime.progress import track_progress

_PHOTO_BATCH_SIZE = 256

type _IdPairs = Sequence[tuple[int, int]]  # (photo ID, subject ID)


class ReusableIndex(NamedTuple):
    """An existing index whose features are valid for some channels of another model.

    Attributes:
        file_names: The segment files of the index.
        channels: The other model's channels that can reuse its features.
    """

    file_names: Sequence[str] = ()
    channels: Sequence[Channel[Any]] = ()


def find_reusable_index(store: Store, catalog: Catalog, model: Model) -> ReusableIndex:
    """Return the valid index that shares the most channels with `model`, or an empty one.

    The index of `model` itself is never reused, because a rebuild must be able to repair it.
    """
    candidates = []
    for modality, fingerprint in catalog.get_model_fingerprints().items():
        if fingerprint == model.fingerprint:
            continue
        with suppress(GhfrError):  # the index of a corrupt model cannot be reused
            stored_channels = store.get_model_by_fingerprint(fingerprint).channels
            shared_channels = [channel for channel in model.channels if any(map(channel.indexes_like, stored_channels))]
            if shared_channels:
                candidates.append(ReusableIndex(catalog.list_segment_names(modality), shared_channels))
    for candidate in sorted(candidates, key=lambda index: len(index.channels), reverse=True):
        if not find_index_errors(store, candidate.file_names, catalog.list_id_pairs()):
            return candidate
    return ReusableIndex()


def build_index(store: Store, catalog: Catalog, model: Model, reusable_index: ReusableIndex) -> None:
    """Add every enrolled photo to the empty index of `model`, extracting only the features not in `reusable_index`."""
    reused_channels = reusable_index.channels
    new_channels = [channel for channel in model.channels if channel not in reused_channels]
    if reused_channels:
        channel_names = ", ".join(channel.name for channel in reused_channels)
        logger.info(f"Reusing the photos' stored features for these channels: {channel_names}.")
    if model.tuned_on and model.network not in reused_channels:
        logger.info(
            "Extracting the photos' network features again. A model fitted with this gallery as base avoids that."
        )
    progress_label = f"Indexing for {model.modality} probes"
    for id_pairs, stored_templates in _iter_photo_batches(store, catalog, reusable_index, progress_label):
        photo_count = len(id_pairs)
        features_by_channel = _extract_features(catalog, id_pairs, new_channels)
        arrays = [channel.index(features) for channel, features in zip(new_channels, features_by_channel, strict=True)]
        arrays += [channel.subset(stored_templates, np.ones(photo_count, bool)) for channel in reused_channels]
        segment = Segment.from_collection(id_pairs, Collection.from_indexes(photo_count, arrays), model.fusion)
        segment_updates.append_segment(store, catalog, model, segment)


def _extract_features(catalog: Catalog, id_pairs: _IdPairs, channels: Sequence[Channel[Any]]) -> list[list[Any]]:
    """Return, for each of `channels`, the features of each photo in `id_pairs`."""
    if not channels:
        return []
    features_by_channel: list[list[Any]] = [[] for _ in channels]
    for batch in iter_chunks(id_pairs, _PHOTO_BATCH_SIZE):
        faces = [catalog.get_face(photo_id) for photo_id, _ in batch]
        for channel, features in zip(channels, features_by_channel, strict=True):
            features.extend(map_batches(None, partial(channel.encode, side="photo"), faces))
    return features_by_channel


def _iter_photo_batches(
    store: Store, catalog: Catalog, reusable_index: ReusableIndex, progress_label: str
) -> Iterator[tuple[_IdPairs, Collection]]:
    """Yield batches of all enrolled photos, each with its templates from `reusable_index` or with empty ones."""
    all_pairs = catalog.list_id_pairs()
    segments = [store.segment_cache.open_uncached_file(name).read_verified() for name in reusable_index.file_names]
    if segments:
        batches = [
            list(zip(segment.photo_ids.tolist(), segment.subject_ids.tolist(), strict=True)) for segment in segments
        ]
        for id_pairs, segment in zip(track_progress(progress_label, batches, len(all_pairs)), segments, strict=True):
            yield id_pairs, segment.collection
    else:
        for batch in track_progress(progress_label, iter_chunks(all_pairs, _PHOTO_BATCH_SIZE), len(all_pairs)):
            yield batch, Collection(len(batch), {})
