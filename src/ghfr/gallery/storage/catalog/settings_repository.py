"""The catalog's `settings` table: JSON values by name."""

import json
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ghfr.gallery.storage.sqlite_connection import Database
from ghfr.gallery.storage.sqlite_errors import create_corruption_error
from ghfr.inputs.manifests.column_mapping import Layout

PENDING_CASE_UPDATES_SETTING = "departures"  # the photo deletions that the case database has not yet applied
_LAYOUT_SETTING = "layout"
_PHOTO_DIRECTORY_SETTING = "photo folder"
_SEARCH_VERSION_SETTING = "version"


class DeletedPhoto(NamedTuple):
    """A deleted photo to which cases may still refer.

    Attributes:
        photo_id: Its id.
        is_erased: Its image was erased, and not merely merged with a copy.
        replacement_photo_id: A photo that its subject still has, if any.
    """

    photo_id: int
    is_erased: bool
    replacement_photo_id: int | None


def get_setting(database: Database, name: str) -> Any:
    """Return the decoded value of the setting `name`, or `None` if it is not set."""
    try:
        return json.loads(database.fetch_value("SELECT value FROM settings WHERE name = ?", name) or "null")
    except (ValueError, TypeError) as error:
        raise create_corruption_error(database.path, f"the setting {name!r} is not valid JSON") from error


def set_setting(database: Database, name: str, value: object) -> None:
    """Store `value` as JSON in the setting `name`."""
    database.execute("REPLACE INTO settings (name, value) VALUES (?, ?)", name, json.dumps(value))


def get_search_version(database: Database) -> str:
    """Return a token that changes only when data that a search depends on changes."""
    return str(get_setting(database, _SEARCH_VERSION_SETTING) or "first")


def renew_search_version(database: Database) -> None:
    """Replace the search version by a random one, which marks stored search results as out of date."""
    set_setting(database, _SEARCH_VERSION_SETTING, uuid.uuid4().hex)


def get_layout(database: Database) -> Layout:
    """Return the stored manifest layout."""
    return Layout.from_json(get_setting(database, _LAYOUT_SETTING) or {})


def set_layout(database: Database, layout: Layout) -> None:
    """Store `layout` as the default for later manifests."""
    set_setting(database, _LAYOUT_SETTING, layout.to_json())


def get_photo_directory(database: Database) -> str | None:
    """Return the base directory of the last export's relative paths, if one is stored."""
    photo_directory: str | None = get_setting(database, _PHOTO_DIRECTORY_SETTING)
    return photo_directory


def set_photo_directory(database: Database, photo_directory: Path) -> None:
    """Store `photo_directory` as the only directory to which an uploaded export may refer."""
    set_setting(database, _PHOTO_DIRECTORY_SETTING, str(photo_directory.absolute()))


def enqueue_case_update(
    database: Database,
    deleted_photos: Iterable[DeletedPhoto],
    erased_digests: Iterable[str] = (),
    erased_names: Iterable[str] = (),
) -> None:
    """Queue `deleted_photos`, `erased_digests` and `erased_names` for the case database, which is updated later."""
    replacement_query = "SELECT id, CAST(sha256 AS TEXT) FROM photos WHERE id = ?"
    photos = [
        (photo.photo_id, photo.is_erased, database.execute(replacement_query, photo.replacement_photo_id).fetchone())
        for photo in deleted_photos
    ]
    update = {"photos": photos, "marks": list(erased_digests), "names": list(erased_names)}
    pending_updates = get_setting(database, PENDING_CASE_UPDATES_SETTING) or ()
    set_setting(database, PENDING_CASE_UPDATES_SETTING, [*pending_updates, update])
