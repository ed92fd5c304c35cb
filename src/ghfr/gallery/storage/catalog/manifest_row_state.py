"""The state of a photo's manifest row at its last enrollment.

A later enrollment applies only the cells that have changed since, so it never reverts a manual correction. The state
holds digests and no values, because the photo may be moved to another subject and its first subject then erased.

The serialized form is a digest of the entire row, followed by a JSON array of the three fields of `ManifestRowState`.
"""

import hashlib
import json
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ghfr.gallery.storage import digests
from ghfr.gallery.storage.catalog import photo_repository
from ghfr.gallery.storage.sqlite_connection import Database
from ghfr.inputs.sample import Picture
from ghfr.inputs.text_normalization import casefold_text
from ghfr.metadata.column_types import Column

_ROW_DIGEST_HEX_DIGITS = 16


@dataclass(frozen=True)
class ManifestRowState:
    """The digests of a manifest row. A field that is `None`, or an absent column, has not been in any manifest.

    Attributes:
        subject_digest: The digest of the row's subject name.
        landmarks_checksum: The CRC-32 of the row's landmarks.
        cell_checksums: The CRC-32 of each metadata cell, by column name.
    """

    subject_digest: str | None = None
    landmarks_checksum: int | None = None
    cell_checksums: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def from_sample(cls, sample: Picture, columns: Mapping[str, Column]) -> Self:
        """Return the state of the row of `sample`, whose cells have the types in `columns`."""
        column_names, has_landmark_columns = sample.row or ((), False)
        return cls(
            digests.hash_subject(sample.subject or ""),
            zlib.crc32(_encode_landmarks(sample)) if has_landmark_columns else None,
            {name: _compute_cell_checksum(sample.metadata.get(name, ""), columns.get(name)) for name in column_names},
        )

    @classmethod
    def from_serialized(cls, serialized_state: str | None) -> Self:
        """Parse `serialized_state`. The state is empty if that is `None` or malformed."""
        with suppress(ValueError, TypeError):
            return cls(*json.loads((serialized_state or "")[_ROW_DIGEST_HEX_DIGITS:]))
        return cls()


def load_row_state(database: Database, photo_id: int) -> ManifestRowState:
    """Return the stored state of `photo_id`, which is empty if no manifest has listed the photo."""
    return ManifestRowState.from_serialized(photo_repository.get_manifest_state(database, photo_id))


def is_row_unchanged(serialized_state: str | None, sample: Picture) -> bool:
    """Return whether the row of `sample` is identical to that of `serialized_state`, without parsing the state."""
    return isinstance(serialized_state, str) and serialized_state.startswith(_compute_row_digest(sample))


def serialize_row_state(
    sample: Picture, columns: Mapping[str, Column], previous_state: str | None = None
) -> str | None:
    """Return the state to store once `sample` is applied. Columns that its row lacks keep their `previous_state`."""
    if sample.row is None:
        return previous_state
    old_state = ManifestRowState.from_serialized(previous_state)
    new_state = ManifestRowState.from_sample(sample, columns)
    values = [
        new_state.subject_digest,
        old_state.landmarks_checksum if new_state.landmarks_checksum is None else new_state.landmarks_checksum,
        {**old_state.cell_checksums, **new_state.cell_checksums},
    ]
    return _compute_row_digest(sample) + json.dumps(values, separators=(",", ":"))


def _compute_cell_checksum(cell: str, column: Column | None) -> int:
    """Return the CRC-32 of `cell`. Dates and heights are parsed first, since a workbook and its CSV differ in them."""
    intervals = column.parse_value(casefold_text(cell)) if column and column.type in ("date", "height") else None
    return zlib.crc32((str(intervals) if intervals else cell).encode(errors="replace"))


def _encode_landmarks(sample: Picture) -> bytes:
    return b"" if sample.landmarks is None else np.asarray(sample.landmarks, "<f8").tobytes()


def _compute_row_digest(sample: Picture) -> str:
    """Return the digest of the row of `sample`. Stored states depend on every character of the text that is hashed."""
    row_text = "None"
    if sample.row is not None:
        column_names, has_landmark_columns = sample.row
        row_text = f"Row(columns={column_names!a}, landmarks={has_landmark_columns!a})"
    content = f"({sample.subject!a}, {row_text}, {sample.metadata!a})".encode() + _encode_landmarks(sample)
    return hashlib.blake2b(content, digest_size=_ROW_DIGEST_HEX_DIGITS // 2).hexdigest()
