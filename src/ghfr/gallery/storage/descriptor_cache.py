"""The on-disk cache of a model's patch descriptors for probes, so that a new process need not recompute them.

The file is not part of the gallery. It is not backed up, and the next search rewrites it if it is missing, corrupt or
from another release. It is derived from the faces of the representation set, so it is deleted with its model.
"""

from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32

from ghfr.gallery.storage.catalog import migrations
from ghfr.gallery.storage.paths import get_descriptor_cache_path
from ghfr.gallery.storage.permissions import get_inherited_file_mode, inherit_owner
from ghfr.gallery.storage.store import Store
from ghfr.model.model import Model
from ghfr.runtime.atomic_write import write_atomically
from ghfr.runtime.errors import GhfrError

MAX_CACHE_BYTES = 300_000_000  # excludes the `paper` preset, whose descriptors take gigabytes


def prepare_for_probes(store: Store, model: Model) -> None:
    """Prepare `model` to encode probes, reading or writing its descriptor cache in `store`."""
    model.prepare_probes(_DescriptorCacheFile(store, model.fingerprint))


class _DescriptorCacheFile:
    """A file that contains the raw bytes of a model's descriptor arrays, followed by their checksum."""

    def __init__(self, store: Store, fingerprint: str) -> None:
        self._store = store
        self._fingerprint = fingerprint
        self._path = get_descriptor_cache_path(store.directory, fingerprint)

    def read(self, arrays: Sequence[NDArray[Any]]) -> bool:
        """Fill the contiguous `arrays` from the file, and return whether their content is complete and valid."""
        with suppress(OSError), self._path.open("rb") as file:
            is_complete = all(file.readinto(array.data) == array.nbytes for array in arrays)
            return is_complete and file.read() == self._compute_checksum(arrays)
        return False

    def write(self, arrays: Sequence[NDArray[Any]]) -> None:
        """Write `arrays`, unless they are too large, the model is obsolete, or the gallery is read-only or unmigrated.

        No erasure can commit during the read transaction, so a later one finds the file and deletes it.
        """
        if sum(array.nbytes for array in arrays) > MAX_CACHE_BYTES:
            return
        with suppress(GhfrError, OSError), self._store.read_transaction() as catalog:
            if (
                catalog.get_format_version() == migrations.FORMAT_VERSION
                and self._fingerprint in catalog.get_model_fingerprints().values()
            ):
                with write_atomically(self._path, get_inherited_file_mode(self._store.directory)) as file:
                    file.writelines([*(array.data for array in arrays), self._compute_checksum(arrays)])
                inherit_owner(self._path)

    def _compute_checksum(self, arrays: Sequence[NDArray[Any]]) -> bytes:
        """Return the CRC-32 of the ghfr version, the model's fingerprint and `arrays`."""
        checksum = crc32(f"{version('ghfr')} {self._fingerprint}".encode())
        for array in arrays:
            checksum = crc32(array.data, checksum)
        return checksum.to_bytes(4)
