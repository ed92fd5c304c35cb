"""Three-way merges of concurrent edits to a list or a text, which never discard either side's additions.

`base` is the value that the caller started from, `local` is the caller's edit, and `remote` is the stored value.
"""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple


class _LineDiff(NamedTuple):
    """An edit, by index of the base text's lines: the lines inserted before each, and those that were deleted."""

    insertions_by_index: dict[int, list[str]]
    deleted_indices: set[int]


def merge_lists[Item](base: Sequence[Item], local: Sequence[Item], remote: Sequence[Item]) -> list[Item]:
    """Return an unordered list with the items that either side added to `base`, and without those either removed."""
    if remote == base:
        return list(local)
    if local == base:
        return list(remote)
    local_items = [item for item in local if item in remote or item not in base]
    remote_additions = [item for item in remote if item not in base and item not in local]
    return local_items + remote_additions


def merge_text(base: str | None, local: str, remote: str) -> str:
    """Return `base` with the line edits of both `local` and `remote`, or `local` if `base` is `None`.

    Each inserted line keeps its position, so a line that both sides changed appears in both versions.
    """
    if base is None or remote in (base, local):
        return local
    base_lines = _split_lines(base)
    local_diff = _diff_lines(base_lines, _split_lines(local))
    remote_diff = _diff_lines(base_lines, _split_lines(remote))
    deleted_indices = local_diff.deleted_indices | remote_diff.deleted_indices
    merged_lines = []
    for index in range(len(base_lines) + 1):
        local_insertions = local_diff.insertions_by_index.get(index, [])
        remote_insertions = remote_diff.insertions_by_index.get(index, [])
        merged_lines += local_insertions
        if remote_insertions != local_insertions:
            merged_lines += remote_insertions
        if index < len(base_lines) and index not in deleted_indices:
            merged_lines.append(base_lines[index])
    return "\n".join(merged_lines)


def _split_lines(text: str) -> list[str]:
    return text.split("\n") if text else []


def _diff_lines(base_lines: list[str], edited_lines: list[str]) -> _LineDiff:
    diff = _LineDiff(insertions_by_index={}, deleted_indices=set())
    opcodes = SequenceMatcher(a=base_lines, b=edited_lines).get_opcodes()
    for operation, base_start, base_stop, edited_start, edited_stop in opcodes:
        if operation == "equal":
            continue
        diff.deleted_indices.update(range(base_start, base_stop))
        for offset, line in enumerate(edited_lines[edited_start:edited_stop]):
            diff.insertions_by_index.setdefault(min(base_start + offset, base_stop), []).append(line)
    return diff
