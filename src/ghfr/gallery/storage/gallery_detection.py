"""Detection of whether a directory is a gallery of a supported format, or may become one."""

from pathlib import Path

from ghfr.gallery.storage.catalog import migrations
from ghfr.gallery.storage.catalog.repository import open_catalog
from ghfr.gallery.storage.paths import CATALOG_FILE_NAME, get_data_directory
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import is_regular_file


def is_gallery(directory: Path) -> bool:
    """Return `True` if `directory` is a gallery, and `False` if a gallery can be created there.

    Raises:
        GhfrError: `NO_GALLERY` if it has other content, `NEWER_FORMAT` if its format is not supported, and `DAMAGED`
            if it has segments but an empty catalog.
    """  # noqa: DOC501 (ruff mistakes the error factory for an exception class)
    if not is_regular_file(directory / CATALOG_FILE_NAME):
        if _is_missing_or_empty(directory):
            return False
        raise _create_not_gallery_error(directory)
    with open_catalog(directory, write=False) as catalog:
        format_version = catalog.get_format_version()
    if format_version is None:
        raise _create_not_gallery_error(directory)
    if format_version > migrations.FORMAT_VERSION:
        raise GhfrError(
            f"The gallery {directory} has format {format_version}, from a newer ghfr, but this release supports "
            f"formats up to {migrations.FORMAT_VERSION}. Upgrade ghfr.",
            code=ErrorCode.NEWER_FORMAT,
        )
    # An interrupted creation also leaves an empty catalog, but no segment.
    if format_version == 0 and any(get_data_directory(directory).glob("*.npy")):
        message = f"The gallery {directory} has index files, but its catalog is empty. Restore it from a backup."
        raise GhfrError(message, code=ErrorCode.DAMAGED)
    return format_version > 0


def _is_missing_or_empty(directory: Path) -> bool:
    """Return whether `directory` does not exist or contains only hidden files."""
    return not directory.exists() or (directory.is_dir() and not any(directory.glob("[!.]*")))


def _create_not_gallery_error(directory: Path) -> GhfrError:
    message = f"{directory} is not a gallery. Specify an existing gallery, or a new or empty directory."
    return GhfrError(message, code=ErrorCode.NO_GALLERY)
