"""The files in a gallery's data directory: which ones the catalog references, and deletion of the rest."""

import re
from pathlib import Path

from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.paths import get_data_directory, get_descriptor_cache_path, get_model_path
from ghfr.runtime.atomic_write import sync_directory
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

# Segments, models, descriptor caches and temporary files. No other file is ever deleted.
_MANAGED_FILE_PATTERN = re.compile(
    r"[0-9a-f]{32}-[0-9a-f]{8}\.npy|model-[0-9a-f]{16}\.(ghfr|banks)|\.[0-9a-f]{32}\.part"
)


def list_referenced_files(gallery_directory: Path, catalog: Catalog) -> set[str]:
    """Return the names of the segment and model files that `catalog` references."""
    model_names = {
        get_model_path(gallery_directory, fingerprint).name for fingerprint in catalog.get_model_fingerprints().values()
    }
    return {*catalog.list_segment_names(), *model_names}


def list_existing_files(gallery_directory: Path) -> set[str]:
    """Return the names of the files in the data directory.

    Unlike `Path.glob`, this raises `OSError` if the directory exists but cannot be read.
    """
    try:
        return {path.name for path in get_data_directory(gallery_directory).iterdir()}
    except FileNotFoundError:
        return set()


def delete_orphan_files(gallery_directory: Path, catalog: Catalog) -> None:
    """Delete the data files that `catalog` does not reference, and raise `GhfrError` if any remains."""
    data_directory = get_data_directory(gallery_directory)
    fingerprints = catalog.get_model_fingerprints().values()
    referenced_names = list_referenced_files(gallery_directory, catalog)
    existing_names = list_existing_files(gallery_directory)
    cache_names = {get_descriptor_cache_path(gallery_directory, fingerprint).name for fingerprint in fingerprints}
    orphan_names = sorted(filter(_MANAGED_FILE_PATTERN.fullmatch, existing_names - referenced_names - cache_names))
    if not orphan_names:
        return
    if not fingerprints or not referenced_names <= existing_names:  # a corrupt catalog must not cause deletions
        message = f"Unreferenced files in {data_directory} are not deleted while a model or an index file is missing."
        raise GhfrError(message, code=ErrorCode.DAMAGED)
    sync_directory(gallery_directory)  # SQLite syncs the journal's deletion, which is the commit, without F_FULLFSYNC
    errors = []
    for name in orphan_names:
        try:
            (data_directory / name).unlink(missing_ok=True)
        except OSError as error:  # as on Windows, while any process maps the file
            errors.append(error)
    if errors:
        message = f"Cannot delete {len(errors):,} of {len(orphan_names):,} unreferenced files: {errors[0]}."
        raise GhfrError(message, code=ErrorCode.UNAVAILABLE) from errors[0]
