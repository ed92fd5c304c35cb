"""A gallery's segment files, and the in-process cache of their memory mappings."""

from collections.abc import Collection
from pathlib import Path

from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.paths import get_data_directory
from ghfr.gallery.storage.segment_file import SegmentFile
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError


class SegmentCache:
    """The mapped segment files of one gallery, by file name."""

    def __init__(self, gallery_directory: Path) -> None:
        self._data_directory = get_data_directory(gallery_directory)
        self._files_by_name: dict[str, SegmentFile] = {}
        # For each modality, the last list of files whose photo count matched the catalog's.
        self._validated_names_by_modality: dict[str, list[str]] = {}

    def get_index_files(self, catalog: Catalog, modality: str) -> dict[str, SegmentFile]:
        """Return the segment files of the index for `modality` by name, oldest first.

        Raises:
            GhfrError: `DAMAGED`, if they do not contain as many photos as `catalog`.
        """  # noqa: DOC501 (ruff mistakes the error factory for an exception class)
        files_by_name = {name: self.get_file(name) for name in catalog.list_segment_names(modality)}
        file_names = list(files_by_name)
        if self._validated_names_by_modality.get(modality) != file_names:
            if sum(len(file.photo_ids) for file in files_by_name.values()) != catalog.count_photos():
                raise create_index_mismatch_error()
            self._validated_names_by_modality[modality] = file_names
        return files_by_name

    def get_file(self, file_name: str) -> SegmentFile:
        """Return the segment file `file_name`, mapping it on first use and whenever it has changed on disk."""
        file = self._files_by_name.get(file_name)
        if file is None or not file.is_current:
            file = self._files_by_name[file_name] = self.open_uncached_file(file_name)
        return file

    def open_uncached_file(self, file_name: str) -> SegmentFile:
        """Return a new mapping of the segment file `file_name`, which reuses no earlier checksum verification.

        A segment must be opened this way before it is rewritten, or a new checksum could cover recent corruption.
        """
        return SegmentFile(self._data_directory / file_name)

    def evict_except(self, file_names: Collection[str]) -> None:
        """Evict every segment file that is not in `file_names`."""
        for name in self._files_by_name.copy():  # other threads may add or evict concurrently
            if name not in file_names:
                self._files_by_name.pop(name, None)


def create_index_mismatch_error() -> GhfrError:
    """Return the error for an index whose photos differ from the catalog's."""
    message = "The index and the catalog list different photos. Run `ghfr rebuild` to recreate the index."
    return GhfrError(message, code=ErrorCode.DAMAGED)
