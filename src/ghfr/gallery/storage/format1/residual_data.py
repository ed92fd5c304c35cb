"""The personal data that a removal in format 1 did not erase: names in its audit log, and subjects in its model."""

from collections.abc import Iterable
from pathlib import Path

from ghfr.gallery.storage import audit_log
from ghfr.gallery.storage.catalog import subject_repository
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.format1.jsonl_log import FORMAT_1_LOG_FILE_NAME
from ghfr.model.model import Model
from ghfr.runtime.filesystem import is_regular_file
from ghfr.runtime.messages import format_count


def delete_jsonl_log(gallery_directory: Path) -> None:
    """Import and delete a remaining format 1 log, whose names no erasure reaches. Raises `OSError` on failure."""
    path = gallery_directory / FORMAT_1_LOG_FILE_NAME
    if is_regular_file(path):
        audit_log.append_entries(gallery_directory, [])  # every write transaction imports it
        path.unlink(missing_ok=True)


def find_incomplete_erasures(gallery_directory: Path, catalog: Catalog, models: Iterable[Model]) -> list[str]:
    """Return, in a list, a message that names the removed subjects whom `models` still have, if there are any."""
    entries = audit_log.iter_entries(gallery_directory, audit_log.AuditLogFilter(action="remove"))
    logged_names = {name for entry in entries for name in entry.get("subjects", ())}
    removed_names = {name for name in logged_names if catalog.find_subject_id(name) is None}
    removed_names -= {former.name for former in subject_repository.list_former_names(catalog)}
    subject_names = sorted({name for model in models for name in model.people & removed_names})
    if not subject_names:
        return []
    message = (
        f"An earlier version removed {format_count(len(subject_names), 'subject')} from the catalog but not from a "
        f"model: {', '.join(map(repr, subject_names))}. Erase them with `ghfr remove`."
    )
    return [message]
