"""Validating, storing and logging edits to the metadata of enrolled photos."""

from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from ghfr.gallery.storage.audit_entries import tag_subject_value
from ghfr.gallery.storage.catalog import metadata_index
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.inputs.manifests.column_mapping import Layout
from ghfr.inputs.text_normalization import normalize_column_name
from ghfr.metadata.column_types import Column
from ghfr.runtime.codes import ErrorCode, NoticeCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.notices import Notice, emit_notice

CellValues = Mapping[str, object]  # by column name; `None` or "" clears a cell

_MIN_COLUMN_NAME_SIMILARITY = 0.8  # the `difflib` ratio from which a new column's name may be a typo


class CellChange(NamedTuple):
    """The old and new text of a cell. `None` is a blank."""

    old_value: str | None
    new_value: str | None


def edit_metadata(catalog: Catalog, photo_ids: Sequence[int], cells: CellValues) -> None:
    """Apply a user's edit of `cells` to each of `photo_ids`.

    Raises:
        GhfrError: A column name is blank or reserved, or a value does not match its column's type. Enrollment only
            reports such a mismatch, but a user who types the value can correct it at once.
    """
    for name in cells:
        if not isinstance(name, str) or not normalize_column_name(name):
            raise GhfrError(f"Each key of `cells` must be a column name, not {name!r}.", code=ErrorCode.BAD_CELL)
    layout = catalog.get_layout()
    existing_names = set(catalog.get_columns())
    for photo_id in photo_ids:
        existing_names.update(map(normalize_column_name, catalog.get_photo(photo_id).metadata))
    cells = {metadata_index.resolve_column_name(name, existing_names): value for name, value in cells.items()}
    new_names = sorted(set(map(normalize_column_name, cells)) - existing_names)
    for name in new_names:
        if name in (layout.subject_column, layout.path_column):
            raise GhfrError(
                f"{name} is the subject or path column, not metadata. Rename the subject, or move the photo.",
                code=ErrorCode.BAD_CELL,
            )
    values = dict(metadata_index.get_index_entries(cells))
    columns = _validate_types(catalog, values, layout)
    for photo_id in photo_ids:
        update_cells(catalog, photo_id, cells)
    metadata_index.store_column_types(catalog, columns)
    for name in new_names:
        _warn_of_similar_column(name, existing_names, has_value=name in values)


def update_cells(catalog: Catalog, photo_id: int, cells: CellValues) -> None:
    """Store `cells` in the metadata of `photo_id` without validating them, and log those that change."""
    photo = catalog.get_photo(photo_id)
    changes = diff_cells(photo.metadata, cells)
    if not changes:
        return
    old_values = {name: change.old_value for name, change in changes.items()}
    new_values = {name: change.new_value for name, change in changes.items()}
    metadata = {name: value for name, value in {**photo.metadata, **new_values}.items() if value is not None}
    catalog.update_photo(photo_id, metadata=metadata)
    catalog.log_action(
        "edit",
        subject=tag_subject_value(photo.subject, photo.subject, photo.sha256),
        photo=photo_id,
        old=tag_subject_value(old_values, photo.subject, photo.sha256),
        new=tag_subject_value(new_values, photo.subject, photo.sha256),
    )


def diff_cells(metadata: Mapping[str, str], cells: CellValues) -> dict[str, CellChange]:
    """Return the changes that `cells` would make to `metadata`, by column name as `metadata` spells it."""
    spellings = {normalize_column_name(name): name for name in metadata}
    changes = {}
    for name, value in cells.items():
        stored_name = spellings.get(normalize_column_name(name), name)
        text = "" if value is None else str(value).strip()
        changes[stored_name] = CellChange(metadata.get(stored_name) or None, text or None)
    return {name: change for name, change in changes.items() if change.old_value != change.new_value}


def _validate_types(catalog: Catalog, values: Mapping[str, str], layout: Layout) -> list[Column]:
    """Return the columns of `values` with their updated types. Raise `GhfrError` if a value fails its current type."""
    new_values = {name: [value] for name, value in values.items()}
    updated_columns = metadata_index.resolve_column_types(catalog, new_values, Layout(), layout)
    stored_columns = catalog.get_columns()
    for updated_column in updated_columns:
        column = stored_columns.get(updated_column.name, updated_column)
        if not column.is_valid_value(values[column.name]):
            message = f"{values[column.name]!r} is not a {column.type}, which is the type of the column {column.name}."
            raise GhfrError(message, code=ErrorCode.BAD_CELL)
    return updated_columns


def _warn_of_similar_column(name: str, existing_names: Collection[str], *, has_value: bool) -> None:
    for similar_name in get_close_matches(name, existing_names, n=1, cutoff=_MIN_COLUMN_NAME_SIMILARITY):
        summary = f"Added the column {name!r}" if has_value else f"There was no column {name!r} to clear"
        message = f"{summary}. The similarly named column {similar_name!r} is a separate one."
        emit_notice(Notice(message, NoticeCode.SIMILAR_COLUMN))
