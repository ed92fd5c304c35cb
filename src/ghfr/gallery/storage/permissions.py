"""Creation of gallery files and directories with the owner, group and mode of the gallery directory."""

import os
from contextlib import suppress
from pathlib import Path

from ghfr.gallery.storage.paths import get_data_directory
from ghfr.runtime.atomic_write import PRIVATE_FILE_MODE, get_temporary_path, set_shared_permissions, sync_directory


def create_private_directory(directory: Path) -> None:
    """Create `directory` durably with mode 0o700, so that only its owner can read the faces until they share it."""
    directory.mkdir(0o700, parents=True, exist_ok=True)
    directory.chmod(0o700)
    sync_directory(directory.parent)


def get_inherited_file_mode(directory: Path) -> int:
    """Return the mode for a new file in `directory`, which is the directory's read and write bits."""
    return directory.stat().st_mode & 0o666


def inherit_owner(path: Path) -> None:
    """Change the owner of `path` to that of its directory, who could not read a private file created by root.

    This has no effect for other accounts, since only root may change an owner.
    """
    with suppress(OSError, AttributeError):  # Windows has no chown
        os.chown(path, path.parent.stat().st_uid, -1, follow_symlinks=False)


def create_empty_file(path: Path) -> None:
    """Create `path` with its directory's group and mode, unless it exists.

    The file is prepared under a temporary name and then hard-linked, so that a killed process cannot leave `path` with
    permissions that exclude other accounts.
    """
    if path.exists():
        return
    temporary_path = get_temporary_path(path.parent)
    temporary_path.touch(PRIVATE_FILE_MODE, exist_ok=False)
    try:
        mode = get_inherited_file_mode(path.parent)
        set_shared_permissions(temporary_path, mode)
        inherit_owner(temporary_path)
        with suppress(FileExistsError):
            try:
                path.hardlink_to(temporary_path)
            except OSError:  # FAT and some network file systems have no hard links
                path.touch(PRIVATE_FILE_MODE, exist_ok=False)
                set_shared_permissions(path, mode)
    finally:
        temporary_path.unlink()


def create_data_directory(gallery_directory: Path) -> None:
    """Create the data directory atomically with the group and mode of `gallery_directory`, unless it exists.

    The caller must hold the catalog's write lock.
    """
    data_directory = get_data_directory(gallery_directory)
    if data_directory.is_dir():
        return
    gallery_mode = gallery_directory.stat().st_mode
    temporary_path = get_temporary_path(gallery_directory)
    temporary_path.mkdir(gallery_mode & 0o777)
    set_shared_permissions(temporary_path, gallery_mode & 0o2777)  # including the setgid bit
    inherit_owner(temporary_path)
    temporary_path.rename(data_directory)
    sync_directory(gallery_directory)
