"""Resolution of a manifest's path cells, which another computer may have written, to local files."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from ghfr.inputs.sample import strip_part_suffix
from ghfr.inputs.text_normalization import escape_surrogates, format_examples, normalize_subject

# "Copy as path" adds quotes, and the Windows properties dialog adds direction marks.
_QUOTES_AND_PADDING = " \"'\u2018\u2019\u201c\u201d\u00a0\u200b\u200e\u200f\u202a\u202c\ufeff"
_URL_SCHEME = re.compile(r"[a-z]{3,5}:(?=/)", re.IGNORECASE)
_LOCAL_URL_PREFIX = re.compile(r"file:(//(localhost)?(?=/))?(/(?=[a-z]:))?", re.IGNORECASE)
_WINDOWS_ROOT = re.compile(r"//|[a-z]:", re.IGNORECASE)

_PathParts = tuple[str, ...]


class Resolution(NamedTuple):
    """The result for one path cell.

    Attributes:
        path: The matching file or, if there is no unique match, the path to name in messages.
        is_found: `path` exists or is enrolled.
        ambiguity: The reason why none of `candidates` was selected.
        candidates: The absolute paths of the files that match an ambiguous cell.
    """

    path: Path
    is_found: bool
    ambiguity: str | None = None
    candidates: Sequence[str] = ()


class _PathMatch(NamedTuple):
    """The `files` that match a cell's `parts` after the first `prefix_length` are replaced by the photo directory."""

    parts: _PathParts
    prefix_length: int
    files: list[str]


class PathResolver:
    """A resolver that takes each path literally if it names a file, and otherwise uses a case-insensitive index.

    Args:
        directory: The base of relative paths, and the replacement for another computer's path prefix.
        rows: The path cell and subject cell of every row. It is consumed only if some path is not literal.
        enrolled_names: The gallery's stored names. They match like files, so a row still resolves to its enrolled
            photo when the file is deleted or its share is offline.
        is_explicit: The user named `directory`.
        is_confined: No path outside `directory` may be accessed.
    """

    def __init__(
        self,
        directory: Path,
        rows: Iterable[tuple[str, str]],
        enrolled_names: Collection[str],
        *,
        is_explicit: bool,
        is_confined: bool,
    ) -> None:
        self._directory, self._rows, self._enrolled_names = directory, rows, enrolled_names
        self._is_explicit, self._is_confined = is_explicit, is_confined
        self._root = str(directory.absolute())
        self._folded_root_name = _fold_name(os.path.basename(os.path.abspath(directory)))  # noqa: PTH100, PTH119
        self._index = _FileIndex(enrolled_names)

    def resolve_path(self, cell: str) -> Resolution:
        """Return the local file that the path `cell` refers to."""
        if self._find_literal_file(cell):
            return Resolution(self._get_literal_path(cell), True)
        return self._resolutions.get(cell) or Resolution(self._get_literal_path(cell), False)

    def is_inside_directory(self, path: str) -> bool:
        """Return whether the absolute `path` is lexically inside the photo directory."""
        return Path(os.path.normpath(path)).is_relative_to(os.path.normpath(self._root))

    def _get_literal_path(self, cell: str) -> Path:
        return self._directory / cell.replace("\\", "/")

    def _find_literal_file(self, cell: str) -> str | None:
        path = _join_path(self._root, cell.replace("\\", "/").replace("/", os.sep))
        if path in self._enrolled_names:
            return path
        return path if self._may_access(path) and os.path.isfile(path) else None  # noqa: PTH113 (faster on strings)

    def _may_access(self, path: str) -> bool:
        return not self._is_confined or self.is_inside_directory(path)

    @cached_property
    def _resolutions(self) -> dict[str, Resolution]:
        """Resolve all non-literal cells together, because one row's match can disqualify another's."""
        matches: dict[str, _PathMatch] = {}
        references_by_file = defaultdict[str, dict[str, set[str]]](dict)  # file -> cell -> subjects
        for cell, subject in self._rows:
            if not cell:
                continue
            if literal_file := self._find_literal_file(cell):
                files = [os.path.normpath(literal_file)]
            else:
                matches[cell] = matches.get(cell) or self._match_cell(cell)
                files = [os.path.normpath(file) for file in matches[cell].files]
            if len(files) == 1:
                references_by_file[files[0]].setdefault(cell, set()).add(normalize_subject(subject))
        prefixes = {
            _fold_parts(match.parts[: match.prefix_length])
            for match in matches.values()
            if match.files and match.prefix_length
        }
        conflicts = {file: cells for file, cells in references_by_file.items() if _has_conflict(cells)}
        return {cell: self._select_file(cell, match, prefixes, conflicts) for cell, match in matches.items()}

    def _match_cell(self, cell: str) -> _PathMatch:
        """Match the full path or, failing that, its longest suffix that exists under the photo directory."""
        path = _normalize_cell(cell)
        parts = tuple(filter(None, path.split("/")))
        is_foreign = os.name != "nt" and bool(_WINDOWS_ROOT.match(path))
        local_path = _join_path(self._root, path)
        if not is_foreign and self._may_access(local_path):
            base, relative_parts = self._split_local_path(path, parts)
            if files := self._index.find_files(base, relative_parts):
                return _PathMatch(parts, 0, files)
        if _WINDOWS_ROOT.match(path):
            accepts_any_prefix = True
        elif self._is_confined or not path.startswith(("/", "../")):
            accepts_any_prefix = False
        elif self._is_explicit or not Path(local_path).parent.is_dir():
            accepts_any_prefix = True
        else:  # the directory is on this computer, and the file is missing from it
            return _PathMatch(parts, 0, [])
        matches = [
            _PathMatch(parts, length, files)
            for length in range(0 if accepts_any_prefix and path.startswith("/") else 1, len(parts))
            if (accepts_any_prefix or _fold_name(parts[length - 1]) == self._folded_root_name)
            and (files := self._index.find_files(self._root, parts[length:]))
        ]
        if not matches:
            return _PathMatch(parts, 0, [])
        # A shorter suffix is as plausible as the longest if the prefix before it ends with the directory's name.
        alternative_matches = [
            match for match in matches[1:] if _fold_name(parts[match.prefix_length - 1]) == self._folded_root_name
        ]
        return matches[0]._replace(files=[file for match in (matches[0], *alternative_matches) for file in match.files])

    def _split_local_path(self, path: str, parts: _PathParts) -> tuple[str, _PathParts]:
        """Return the directory from which to match a path of this computer, and the parts below that directory."""
        if (local_path := Path(path)).is_relative_to(self._root):
            return self._root, local_path.relative_to(self._root).parts
        if local_path.anchor:
            return local_path.anchor, local_path.parts[1:]
        parent_count = parts.count("..")
        return str(Path(self._root, *parts[:parent_count])), parts[parent_count:]

    def _select_file(
        self, cell: str, match: _PathMatch, prefixes: Collection[_PathParts], conflicts: Mapping[str, Collection[str]]
    ) -> Resolution:
        """Accept the file in `match` unless it is ambiguous.

        Args:
            cell: The path cell.
            match: The files that match `cell`.
            prefixes: The folded prefixes that the photo directory replaces in any row's match.
            conflicts: The cells that match each file, for the files that several subjects' rows match.

        Returns:
            The accepted path, or else a fallback path with the reason and the candidate files of any ambiguity.
        """
        folded_parts = _fold_parts(match.parts)
        expected_length = next(
            (length for length in range(1, len(folded_parts)) if folded_parts[:length] in prefixes), None
        )
        fallback_path = self._get_literal_path(cell)
        if not match.files:
            if expected_length and ".." not in match.parts[expected_length:]:
                fallback_path = self._directory.joinpath(*match.parts[expected_length:])
            return Resolution(fallback_path, False)
        paths = [self._restore_relative_path(file) for file in match.files]
        candidate_names = format_examples([escape_surrogates(path) for path in paths])
        # Other rows, or an existing subdirectory, can show that more of the path belongs below the photo directory.
        skips_directory = match.prefix_length and (
            expected_length != match.prefix_length
            or self._index.has_entry(self._root, match.parts[match.prefix_length - 1])
        )
        if len(paths) > 1:
            ambiguity = f"its path matches {len(paths):,} files ({candidate_names}); write the exact path"
        elif cells := conflicts.get(os.path.normpath(match.files[0])):
            other_cell = next(other_cell for other_cell in cells if other_cell != cell)
            ambiguity = (
                f"its path matches {candidate_names}, but so does another row's path, {other_cell}; "
                "write the exact path"
            )
        elif skips_directory and folded_parts[match.prefix_length - 1] != self._folded_root_name:
            ambiguity = f"there is no such file; {candidate_names} has the same name, but is in a different directory"
        else:
            return Resolution(paths[0], True)
        return Resolution(fallback_path, False, ambiguity, [escape_surrogates(file) for file in match.files])

    def _restore_relative_path(self, file: str) -> Path:
        """Spell `file` as a literal cell would, so that its name and stored name do not depend on the cell."""
        return self._directory / file.removeprefix(_join_path(self._root, ""))


class _FileIndex:
    """Directory entries by folded name. Each directory is scanned once, on first use."""

    def __init__(self, enrolled_names: Collection[str]) -> None:
        self._enrolled_names = enrolled_names
        self._entries: dict[str, dict[str, list[str]]] = {}

    def find_files(self, base: str, parts: _PathParts) -> list[str]:
        """Return the files at `parts` below `base`. An exact spelling outranks other Unicode forms and letter cases."""
        paths = [base] if parts else []
        for part in parts:
            folded_part = _fold_name(part)
            paths = [_join_path(path, name) for path in paths for name in self._get_entries(path).get(folded_part, ())]
            if not paths:
                break
        existing_files = [path for path in paths if os.path.isfile(path)]  # noqa: PTH113
        files = [path for path in paths if path in existing_files or path in self._enrolled_files]
        if len(files) < 2:
            return files
        if (exact_path := _join_path(base, *parts)) in files:
            return [exact_path]
        same_case_files = [file for file in files if _compose_name(file) == _compose_name(exact_path)]
        return same_case_files or existing_files or files

    def has_entry(self, directory: str, name: str) -> bool:
        """Return whether `directory` has an entry `name`, in any letter case or Unicode form."""
        return _fold_name(name) in self._get_entries(directory)

    def _get_entries(self, directory: str) -> dict[str, list[str]]:
        if directory not in self._entries:
            names = set(self._enrolled_entries.get(directory, ()))
            with suppress(OSError, ValueError):  # opening a file reports the cause
                names.update(os.listdir(directory))  # noqa: PTH208
            entries = self._entries[directory] = {}
            for name in sorted(names):
                entries.setdefault(_fold_name(name), []).append(name)
        return self._entries[directory]

    @cached_property
    def _enrolled_files(self) -> set[str]:
        return set(map(strip_part_suffix, self._enrolled_names))

    @cached_property
    def _enrolled_entries(self) -> dict[str, set[str]]:
        entries = defaultdict[str, set[str]](set)
        for file in self._enrolled_files:
            directory, name = os.path.split(file)
            while name and name not in entries[directory]:
                entries[directory].add(name)
                directory, name = os.path.split(directory)
        return entries


def _has_conflict(subjects_by_cell: Mapping[str, set[str]]) -> bool:
    """Return whether several spellings match one file, and their subjects do not show that they mean the same image."""
    if len(subjects_by_cell) < 2:
        return False
    first_subjects, *other_subjects = subjects_by_cell.values()
    return "" in first_subjects or any(subjects != first_subjects for subjects in other_subjects)


def _normalize_cell(cell: str) -> str:
    """Return the cell as a path with forward slashes. A remote URL becomes a UNC path."""
    path = cell.strip(_QUOTES_AND_PADDING).replace("\\", "/")
    if scheme := _LOCAL_URL_PREFIX.match(path) or _URL_SCHEME.match(path):
        path = unquote(path[scheme.end() :])
    return posixpath.normpath(re.sub(r"^([a-zA-Z]:)(?!/)", r"\1/", path))


def _join_path(directory: str, *names: str) -> str:
    return os.path.join(directory, *names)  # noqa: PTH118 (several times faster than Path, and called for each row)


def _compose_name(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _fold_name(name: str) -> str:
    """Ignore letter case as Windows does. `str.casefold` would also equate distinct names, such as ß and ss."""
    return _compose_name(name).lower().replace("\u03c2", "\u03c3")


def _fold_parts(parts: _PathParts) -> _PathParts:
    return tuple(map(_fold_name, parts))
