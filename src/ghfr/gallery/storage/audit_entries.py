"""Audit log entries, whose personal values can be erased without changing their hashes.

A field of an entry, or an item of a list field, may be an *erasable value*:
`{"$of": owner_digests, "$salt": salt, "$value": value}`. The entry's hash covers only the SHA-256 of the salt and the
value, so an erasure can replace both by that digest: `{"$of": owner_digests, "$digest": sha256}`.
"""

import hashlib
import json
import secrets
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import Any

from ghfr.gallery.storage import digests
from ghfr.gallery.storage.audit_context import get_context_fields, get_current_user

ERASED_PLACEHOLDER = "[erased]"  # shown instead of an erased value
ERASED_DIGESTS_KEY = "$erases"  # the field that lists the owner digests whose values an entry erases

AuditEntry = dict[str, Any]
ErasableValue = dict[str, Any]


def get_timestamp() -> str:
    """Return the current UTC time in ISO 8601 format, to the second."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def create_entry(action: str, **details: Any) -> AuditEntry:
    """Return an entry for `action` with the current time, the fields of the audit context, and `details`."""
    header = {"time": get_timestamp(), "user": get_current_user(), "interface": "api", "action": action}
    return {**header, **get_context_fields(), **details}


def create_damaged_entry() -> AuditEntry:
    """Return the placeholder for an entry that cannot be parsed or verified."""
    return {"time": "", "user": "", "interface": "", "action": "damaged entry"}


def tag_value(value: Any, *owner_digests: str) -> ErasableValue:
    """Wrap `value` so that its entry is indexed by `owner_digests`, and erasing any of them erases the value."""
    return {"$of": list(owner_digests), "$salt": secrets.token_hex(16), "$value": value}


def tag_subject_value(value: Any, subject_name: str, image_sha256: str = "") -> ErasableValue:
    """Wrap `value` so that it is erased with the subject `subject_name`, or with the image `image_sha256`."""
    image_digests = [digests.hash_image(image_sha256)] if image_sha256 else []
    return tag_value(value, digests.hash_subject(subject_name), *image_digests)


def get_owner_digests(erasable: ErasableValue) -> list[str]:
    """Return the digests of the subjects, images or case that `erasable` belongs to."""
    owner_digests: list[str] = erasable["$of"]
    return owner_digests


def is_erased(erasable: ErasableValue) -> bool:
    """Return whether the value of `erasable` has been replaced by its digest."""
    return "$value" not in erasable


def list_erasable_values(entry: AuditEntry) -> list[ErasableValue]:
    """Return the erasable values in `entry`, including those that are already erased."""
    items = (item for field in entry.values() for item in (field if isinstance(field, list) else [field]))
    return [item for item in items if _is_erasable(item)]


def unwrap_values(entry: AuditEntry) -> AuditEntry:
    """Return `entry` for display, with each erasable value replaced by its content or by `ERASED_PLACEHOLDER`."""
    visible_fields = {name: field for name, field in entry.items() if name != ERASED_DIGESTS_KEY}
    return _map_erasable_values(visible_fields, lambda erasable: erasable.get("$value", ERASED_PLACEHOLDER))


def erase_values(entry: AuditEntry, owner_digests: Collection[str]) -> AuditEntry:
    """Return a copy of `entry` in which the values that belong to any of `owner_digests` are erased."""

    def erase_if_owned(erasable: ErasableValue) -> ErasableValue:
        is_owned = any(digest in owner_digests for digest in get_owner_digests(erasable))
        return _erase_value(erasable) if is_owned else erasable

    return _map_erasable_values(entry, erase_if_owned)


def compute_entry_hash(entry: AuditEntry, entry_number: int, previous_hash: str) -> str:
    """Return the SHA-256 that chains `entry` to its predecessor. Erasing values does not change it."""
    return _hash_json([entry_number, previous_hash, _map_erasable_values(entry, _erase_value)])


def _is_erasable(item: object) -> bool:
    return isinstance(item, dict) and "$of" in item


def _map_erasable_values(entry: AuditEntry, transform: Callable[[ErasableValue], Any]) -> AuditEntry:
    def map_item(item: Any) -> Any:
        return transform(item) if _is_erasable(item) else item

    return {
        name: [map_item(item) for item in field] if isinstance(field, list) else map_item(field)
        for name, field in entry.items()
    }


def _erase_value(erasable: ErasableValue) -> ErasableValue:
    if is_erased(erasable):
        return erasable
    return {"$of": erasable["$of"], "$digest": _hash_json([erasable["$salt"], erasable["$value"]])}


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
