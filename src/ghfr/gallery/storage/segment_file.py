"""The file format of a segment: a `.npy` file of one record, whose fields are the segment's arrays.

The file's name is a random token, which the record repeats, followed by the CRC-32 of the record and then the header.
"""

import io
import uuid
from functools import reduce
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32

from ghfr.channels.base import Collection
from ghfr.gallery.storage.format1 import segment_checksums as format1_checksums
from ghfr.gallery.storage.permissions import inherit_owner
from ghfr.gallery.storage.segments import Segment
from ghfr.runtime.atomic_write import write_atomically
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import create_read_error, get_file_signature
from ghfr.runtime.mmap import map_file

MAX_SEGMENT_BYTES = 125_000_000  # bounds the memory and the time of a merge or a removal
_TOKEN_FIELD, _PHOTO_IDS_FIELD, _SUBJECT_IDS_FIELD, _OFFSETS_FIELD = "token", "photos", "people", "penalties"
_RESERVED_FIELDS = _TOKEN_FIELD, _PHOTO_IDS_FIELD, _SUBJECT_IDS_FIELD, _OFFSETS_FIELD
_MAX_HEADER_BYTES = 1 << 16
_CORRUPTION_ERRORS = (FileNotFoundError, IsADirectoryError, ValueError, TypeError, IndexError, SyntaxError, TokenError)


def write_segment(directory: Path, segment: Segment, mode: int) -> str:
    """Write `segment` to a new file with the permissions `mode` in `directory`, and return the file's name."""
    token = uuid.uuid4()
    segment_arrays: dict[str, NDArray[Any]] = {
        _PHOTO_IDS_FIELD: segment.photo_ids,
        _SUBJECT_IDS_FIELD: segment.subject_ids,
        _OFFSETS_FIELD: segment.cohort_offsets,
        **segment.collection.arrays,
    }
    # With the largest item sizes first, every array is aligned in the file.
    sorted_arrays = dict(sorted(segment_arrays.items(), key=lambda item: -item[1].itemsize))
    arrays = {_TOKEN_FIELD: np.frombuffer(token.bytes, np.uint8)} | sorted_arrays
    record_dtype = np.dtype([(name, array.dtype, array.shape) for name, array in arrays.items()])
    buffers = [np.ascontiguousarray(array).reshape(-1).view(np.uint8).data for array in arrays.values()]
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": record_dtype.descr, "fortran_order": False, "shape": ()})
    checksum = reduce(lambda crc, buffer: crc32(buffer, crc), [*buffers, header.getbuffer()], 0)
    path = directory / f"{token.hex}-{checksum:08x}.npy"
    with write_atomically(path, mode) as file:
        file.writelines([header.getbuffer(), *buffers])  # `np.save` would first copy them all into one record
    inherit_owner(path)
    return path.name


class SegmentFile:
    """A memory-mapped segment. Opening detects a truncated or misnamed file, and `read_verified` any other corruption.

    Attributes:
        photo_ids: The segment's photo ids. They are not verified, so they serve only to choose which files to read.
        subject_ids: Its subject ids, likewise not verified.
        nbytes: The size of its index arrays.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._is_verified = path, False
        try:
            self._file_signature = get_file_signature(path)
            with path.open("rb") as file:
                self._segment = self._parse_content(map_file(file))
        except _CORRUPTION_ERRORS as error:
            raise self._create_corruption_error(str(error)) from error
        except OSError as error:
            raise create_read_error(path, error) from error
        self.photo_ids, self.subject_ids = self._segment.photo_ids, self._segment.subject_ids
        self.nbytes = self._segment.nbytes

    @property
    def is_current(self) -> bool:
        """Whether the path still names the unmodified file that was mapped."""
        try:
            return get_file_signature(self._path) == self._file_signature
        except OSError:
            return False

    def read_verified(self) -> Segment:
        """Return the segment. The first call checks its CRC, since one wrong bit could identify the wrong subject."""
        if not self._is_verified:
            record_checksum = crc32(self._record_bytes.data)
            checksums = [crc32(self._header_bytes.data, record_checksum)]
            checksums += format1_checksums.list_accepted_checksums(self._record_dtype, record_checksum)
            if self._expected_checksum not in [f"{checksum:08x}" for checksum in checksums]:
                raise self._create_corruption_error("its checksum is wrong")
            self._is_verified = True
        return self._segment

    def _parse_content(self, content: NDArray[np.uint8]) -> Segment:
        header = io.BytesIO(content[:_MAX_HEADER_BYTES].tobytes())
        np.lib.format.read_magic(header)
        record_dtype = np.lib.format.read_array_header_1_0(header)[2]
        self._header_bytes, self._record_bytes = content[: header.tell()], content[header.tell() :]
        record, field_names = self._record_bytes.view(record_dtype).reshape(()), record_dtype.names or ()
        token, self._expected_checksum = self._path.stem.split("-")
        if record[_TOKEN_FIELD].tobytes().hex() != token:
            raise ValueError("its token does not match its name")
        self._record_dtype = record_dtype
        arrays = {name: record[name] for name in field_names if name not in _RESERVED_FIELDS}
        photo_ids = record[_PHOTO_IDS_FIELD]
        return Segment(
            Collection(len(photo_ids), arrays), photo_ids, record[_SUBJECT_IDS_FIELD], record[_OFFSETS_FIELD]
        )

    def _create_corruption_error(self, reason: str) -> GhfrError:
        return GhfrError(
            f"The index file {self._path} is missing or damaged ({reason}). `ghfr rebuild` recreates the index.",
            code=ErrorCode.DAMAGED,
        )


def should_merge(older: SegmentFile, newer: Segment) -> bool:
    """Return whether the two have similar sizes. That keeps the segment count and each photo's rewrites logarithmic."""
    return len(older.photo_ids) < 2 * len(newer.photo_ids) and older.nbytes + newer.nbytes <= MAX_SEGMENT_BYTES
