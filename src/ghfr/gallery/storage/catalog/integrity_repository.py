"""Catalog queries for the integrity check. They verify no checksums, so they also work on corrupt rows."""

from ghfr.gallery.storage.sqlite_connection import Database


def find_photos_with_other_alignment(database: Database, *, is_aligned: bool) -> list[int]:
    """Return the IDs of the photos that were enrolled with the opposite of `is_aligned`."""
    return database.fetch_column("SELECT id FROM photos WHERE (landmarks = 'null') != ?", is_aligned)


def read_unverified_subject_name(database: Database, photo_id: int) -> str:
    """Return the subject name of `photo_id` with invalid UTF-8 replaced, or "" if it has no subject."""
    query = "SELECT CAST(subject AS BLOB) FROM photos JOIN people ON people.id = person WHERE photos.id = ?"
    encoded_name: bytes = database.fetch_value(query, photo_id) or b""
    return encoded_name.decode(errors="replace")
