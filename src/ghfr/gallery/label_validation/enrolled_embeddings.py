"""Reading the face network's embeddings of enrolled photos from a gallery's index."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ghfr.backbones.base import VerificationThresholds
from ghfr.channels.network.channel import NetworkChannel
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.segment_file import SegmentFile
from ghfr.gallery.storage.store import Store
from ghfr.runtime.array_types import BoolArray, Float32Array, Int64Array

_ALL_ROWS = slice(None)


class PhotoEmbeddings(NamedTuple):
    """The embeddings of n enrolled photos.

    Attributes:
        photo_ids: (n,) int64.
        subject_ids: (n,) int64.
        embeddings: (n, dimensions) float32 unit vectors.
    """

    photo_ids: Int64Array
    subject_ids: Int64Array
    embeddings: Float32Array


class EmbeddingIndex(NamedTuple):
    """A network channel, and the segment files that hold its templates."""

    channel: NetworkChannel
    segment_files: Sequence[SegmentFile]

    @property
    def thresholds(self) -> VerificationThresholds:
        """The similarity thresholds of the channel's backbone."""
        return self.channel.backbone.thresholds

    def read_segment(self, segment_file: SegmentFile, rows: BoolArray | slice = _ALL_ROWS) -> PhotoEmbeddings:
        """Return the embeddings in `segment_file` of the photos that `rows` selects."""
        segment = segment_file.read_verified()
        embeddings = self.channel.get_embeddings(segment.collection, rows)
        return PhotoEmbeddings(segment.photo_ids[rows], segment.subject_ids[rows], embeddings)

    def read_photos(self, photo_ids: Collection[int]) -> PhotoEmbeddings:
        """Return the embeddings of `photo_ids`, of which at least one must be enrolled, in index order."""
        parts = []
        for segment_file in self.segment_files:
            row_mask = np.isin(segment_file.photo_ids, list(photo_ids))
            if row_mask.any():
                parts.append(self.read_segment(segment_file, row_mask))
        return PhotoEmbeddings(*map(np.concatenate, zip(*parts, strict=True)))


def find_embedding_index(store: Store, catalog: Catalog) -> EmbeddingIndex | None:
    """Return the index of the gallery's first model that has a network channel, or `None`."""
    for model in store.get_models(catalog):
        if channel := model.network:
            return EmbeddingIndex(channel, list(store.get_segment_files(catalog, model.modality).values()))
    return None
