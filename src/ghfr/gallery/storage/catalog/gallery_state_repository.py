"""Gallery-wide state in the catalog: the revision, the pending post-commit work, and the audit log's last head."""

from ghfr.gallery.storage.audit_log import LogHead
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.catalog.settings_repository import PENDING_CASE_UPDATES_SETTING

SANITIZATION_PENDING_SETTING = "unscrubbed"  # true from an erasure's commit until none of its bytes remain
_AUDIT_LOG_HEAD_SETTING = "log"


def increment_revision(catalog: Catalog) -> None:
    """Increment the revision of `catalog`, which invalidates the caches of every process."""
    catalog.execute("UPDATE gallery SET revision = revision + 1")


def is_sanitization_pending(catalog: Catalog) -> bool:
    """Return whether bytes of a committed erasure may remain in the gallery's files."""
    return bool(catalog.get_setting(SANITIZATION_PENDING_SETTING))


def clear_sanitization_pending(catalog: Catalog) -> None:
    """Record in `catalog` that no bytes of any erasure remain."""
    catalog.set_setting(SANITIZATION_PENDING_SETTING, False)


def has_pending_case_updates(catalog: Catalog) -> bool:
    """Return whether `catalog` lists removals that have not been applied to the case database."""
    return bool(catalog.get_setting(PENDING_CASE_UPDATES_SETTING))


def read_audit_log_head(catalog: Catalog) -> LogHead:
    """Return the head that the audit log had when the outbox of `catalog` was last flushed."""
    return LogHead(*catalog.get_setting(_AUDIT_LOG_HEAD_SETTING) or ())


def write_audit_log_head(catalog: Catalog, head: LogHead) -> None:
    """Store `head` in `catalog`, so that a later truncation or replacement of the audit log can be detected."""
    catalog.set_setting(_AUDIT_LOG_HEAD_SETTING, [head.number, head.hash])
