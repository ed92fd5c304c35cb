"""Reading and writing a model file, which is a NumPy archive with a JSON header."""

import errno
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

import numpy as np

from ghfr.model.migrations import FORMAT_VERSION
from ghfr.model.preset_serialization import JsonObject
from ghfr.runtime.array_types import NamedArrays
from ghfr.runtime.atomic_write import write_atomically
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import check_output_path, create_read_error, is_regular_file

_HEADER_ARRAY_NAME = "ghfr-model"
# Everything that `zipfile` and NumPy raise for a corrupt archive.
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    TokenError,
    SyntaxError,
    LookupError,
    ValueError,
    TypeError,
    EOFError,
    RuntimeError,
    OSError,
)


def check_model_output_path(path: Path) -> None:
    """Raise `GhfrError` if the directory of `path` is unusable, or if `path` is a nonempty file but not a model."""
    check_output_path(path)
    if path.exists() and path.stat().st_size and not _is_model_file(path):
        message = f"{path} exists and is not a ghfr model, so it is not overwritten. Choose another name."
        raise GhfrError(message, code=ErrorCode.BAD_OUTPUT)


def write_arrays(path: Path, arrays: NamedArrays, mode: int) -> None:
    """Atomically replace `path` with an archive of `arrays` that has the permissions `mode`."""
    with write_atomically(path, mode) as file:
        np.savez(file, allow_pickle=False, **arrays)


@contextmanager
def open_arrays(path: Path) -> Iterator[NamedArrays]:
    """Yield the lazily read arrays at `path`. A missing or invalid value inside the block is reported as corruption."""
    try:
        if not _is_model_file(path):
            problem = "is not a ghfr model, or is truncated" if path.exists() else "does not exist"
            raise GhfrError(f"{path} {problem}. A model is the file that `ghfr fit` writes.", code=ErrorCode.DAMAGED)
        with np.load(path, allow_pickle=False) as arrays:
            if (version := decode_header(arrays)["format"]) > FORMAT_VERSION:
                message = f"{path} has format {version}, from a newer ghfr. Upgrade ghfr."
                raise GhfrError(message, code=ErrorCode.NEWER_FORMAT)
            yield arrays
    except _CORRUPTION_ERRORS as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # EINVAL: a seek to a corrupt offset
            raise create_read_error(path, error) from error
        message = f"The model {path} is damaged ({error}). Restore it or fit it again."
        raise GhfrError(message, code=ErrorCode.DAMAGED) from error


def encode_header(header: JsonObject) -> NamedArrays:
    """Return `header` as the uint8 array that holds it in a file, under its stored name."""
    return {_HEADER_ARRAY_NAME: np.frombuffer(json.dumps(header).encode(), np.uint8)}


def decode_header(arrays: NamedArrays) -> JsonObject:
    """Return the header in `arrays`, in the format in which it was stored."""
    return dict(json.loads(arrays[_HEADER_ARRAY_NAME].tobytes()))


def _is_model_file(path: Path) -> bool:
    if not is_regular_file(path):
        return False
    with path.open("rb") as file:  # given a path, is_zipfile returns False for a file that it cannot open
        return zipfile.is_zipfile(file) and zipfile.Path(file, f"{_HEADER_ARRAY_NAME}.npy").exists()
