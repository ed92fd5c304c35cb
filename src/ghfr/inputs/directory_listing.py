"""Recursive file listing that excludes system directories and lists each link target once."""

import os
import re
from collections import deque
from pathlib import Path

from ghfr.inputs.images.reader import IMAGE_SUFFIXES
from ghfr.inputs.text_normalization import escape_surrogates, format_examples
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.messages import format_count, logger

# Recycle bins, snapshots, thumbnail caches and file system metadata. Names that start with a dot are excluded too.
_SYSTEM_NAME = re.compile(
    r"""
    [#@$_]?recycle[ ._]?bin | [#@$]recycle | recycle[rd] | network\ recycle\ bin(\ \d+)? | trashbox | @sharebin
    | [#@~]snapshots? | ~snapsht | @recently-snapshot | @sharesnap | @gmt[-+].* | \#synoversion
    | @eadir | @tmp | @__thumb | @transcode | @syno.* | @cloudstation | _vti_cnf
    | thumbs\.db | desktop\.ini | system\ volume\ information | dfsrprivate | found\.\d{3} | lost\+found
    | __macosx | network\ trash\ folder | temporary\ items | thevolumesettingsfolder | backups\.backupdb
    """,
    re.IGNORECASE | re.VERBOSE,
)


def list_image_files(directory: Path) -> list[Path]:
    """Return the files below `directory` that have an image extension, sorted by parent directory and then by name."""
    walker = _DirectoryWalker(directory)
    walker.walk_tree()
    if names := walker.system_directories:
        count_text = format_count(len(names), "system directory", "system directories")
        logger.info(f"Skipped {count_text} in {directory}: {format_examples(names)}")
    if names := walker.redundant_links:
        logger.info(
            f"Skipped {format_count(len(names), 'duplicate or cyclic link')} in {directory}: {format_examples(names)}"
        )
    if names := walker.non_image_files:
        count_text = format_count(len(names), "file")
        logger.info(f"Skipped {count_text} in {directory} with no image extension: {format_examples(names)}")
    if not walker.image_files:
        raise GhfrError(f"There are no images in {directory}.", code=ErrorCode.NO_FILE)
    return sorted(walker.image_files, key=lambda file: (file.parts[:-1], file.name))


class _DirectoryWalker:
    """A directory traversal that follows links last, so that a target inside the tree is listed under its real name."""

    def __init__(self, root: Path) -> None:
        self.image_files: list[Path] = []
        self.non_image_files: list[str] = []
        self.system_directories: list[str] = []
        self.redundant_links: list[str] = []
        self._root, self._real_root = root, os.path.realpath(root)
        self._visited_real_paths: set[str] = set()
        self._pending_links: deque[Path] = deque()

    def walk_tree(self) -> None:
        """Fill the four public lists with the entries below the root."""
        self._walk_directory(self._root, self._real_root)
        while self._pending_links:
            link = self._pending_links.popleft()
            target = os.path.realpath(link)
            if target in self._visited_real_paths or self._is_excluded_target(link, Path(target)):
                self.redundant_links.append(escape_surrogates(link.relative_to(self._root)))
            elif link.is_dir():
                self._walk_directory(link, target)
            else:
                self._add_file(link, target)

    def _is_excluded_target(self, link: Path, target: Path) -> bool:
        """Return whether `link` leads to one of its ancestors, or into a system directory of the tree."""
        if Path(self._real_root).is_relative_to(target) or link.parent.resolve().is_relative_to(target):
            return True
        parts = target.relative_to(self._real_root).parts if target.is_relative_to(self._real_root) else ()
        return any(map(_SYSTEM_NAME.fullmatch, parts))

    def _walk_directory(self, top_directory: Path, real_top_directory: str) -> None:
        stack = [(top_directory, real_top_directory)]
        while stack:
            directory, real_directory = stack.pop()
            self._visited_real_paths.add(real_directory)
            for entry in _scan_directory(directory):
                path, real_path = directory / entry.name, os.path.join(real_directory, entry.name)  # noqa: PTH118
                if entry.name.startswith(".") or real_path in self._visited_real_paths:
                    continue
                if _SYSTEM_NAME.fullmatch(entry.name):
                    if path.is_dir():
                        self.system_directories.append(escape_surrogates(path.relative_to(self._root)))
                elif entry.is_symlink() or entry.is_junction():
                    self._pending_links.append(path)
                elif entry.is_dir():
                    stack.append((path, real_path))
                else:
                    self._add_file(path, real_path)

    def _add_file(self, path: Path, real_path: str) -> None:
        if path.suffix.lower() in IMAGE_SUFFIXES:
            self._visited_real_paths.add(real_path)
            self.image_files.append(path)
        else:
            self.non_image_files.append(escape_surrogates(path.name))


def _scan_directory(directory: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError as error:
        raise GhfrError(f"Cannot read the directory {directory}: {error.strerror}.", code=ErrorCode.NO_FILE) from error
