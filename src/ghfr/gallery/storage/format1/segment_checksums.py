"""The checksum of a format 1 segment file, which covered the record but not the header."""

import numpy as np

_FORMAT_1_FIELDS = {"token|u1", "photos<i8", "people<i8", "penalties<f4", "starts<u4", "entries<u2", "vectors<f4"}


def list_accepted_checksums(record_dtype: np.dtype[np.void], record_checksum: int) -> list[int]:
    """Return `[record_checksum]` if format 1 could have written a record of `record_dtype`, or else an empty list."""
    typed_field_names = {name + record_dtype[name].base.str for name in record_dtype.names or ()}
    return [record_checksum] if typed_field_names <= _FORMAT_1_FIELDS else []
