"""The catalog's `erased` table: the tombstones of erased subjects, images and tokens.

A tombstone is a digest, and is all that an erasure leaves. Every tombstone lets the erasure be repeated in a backup,
and a blocklisted one also prevents re-enrollment.
"""

from collections.abc import Mapping

from ghfr.gallery.storage import digests
from ghfr.gallery.storage.sqlite_connection import Database

type Tombstones = dict[str, bool]  # whether each digest is blocklisted


def compute_photo_digests(subject_name: str, sha256: str) -> tuple[str, str, str]:
    """Return the digests of `subject_name`, of the image `sha256`, and of that image under that name."""
    subject_digest = digests.hash_subject(subject_name)
    return subject_digest, digests.hash_image(sha256), digests.hash_subject_image_pair(subject_digest, sha256)


def has_tombstone(database: Database, digest: str) -> bool:
    """Return whether `digest` belongs to something erased."""
    return bool(database.fetch_value("SELECT 1 FROM erased WHERE mark = ?", digest))


def has_any_tombstone(database: Database) -> bool:
    """Return whether the catalog has at least one tombstone."""
    return bool(database.fetch_value("SELECT 1 FROM erased LIMIT 1"))


def is_blocklisted(database: Database, subject_name: str, sha256: str = "") -> bool:
    """Return whether an erasure forbids enrolling `subject_name`, the image `sha256`, or their combination."""
    query = "SELECT max(barred) FROM erased WHERE mark IN (?, ?, ?)"
    return bool(database.fetch_value(query, *compute_photo_digests(subject_name, sha256)))


def list_tombstones(database: Database) -> Tombstones:
    """Return all tombstones, ordered by digest."""
    rows = database.execute("SELECT mark, barred FROM erased ORDER BY mark")
    return {str(digest): bool(blocklist_flag) for digest, blocklist_flag in rows}


def insert_tombstones(database: Database, tombstones: Mapping[str, bool]) -> None:
    """Store `tombstones`. A digest that is already blocklisted stays so."""
    query = "INSERT INTO erased (mark, barred) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET barred = barred | ?2"
    database.execute_many(query, tombstones.items())


def delete_tombstones(database: Database, subject_name: str, sha256: str = "") -> None:
    """Delete the tombstones of `subject_name`, the image `sha256` and their combination, which are enrolled again."""
    database.execute("DELETE FROM erased WHERE mark IN (?, ?, ?)", *compute_photo_digests(subject_name, sha256))
