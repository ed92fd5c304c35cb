"""The work that follows a catalog commit: flushing the outbox, updating cases, deleting files and sanitizing pages.

Every task is idempotent, and the catalog records which are pending. Crash recovery therefore runs the same tasks again.
"""

from contextlib import suppress
from pathlib import Path

from ghfr.gallery.storage import audit_log
from ghfr.gallery.storage.audit_outbox import has_pending_entries
from ghfr.gallery.storage.cache_eviction import CacheEvictor
from ghfr.gallery.storage.cases import case_database
from ghfr.gallery.storage.cases.erasure_propagation import apply_pending_case_updates
from ghfr.gallery.storage.catalog.gallery_state_repository import (
    clear_sanitization_pending,
    has_pending_case_updates,
    is_sanitization_pending,
)
from ghfr.gallery.storage.catalog.outbox_repository import flush_catalog_outbox
from ghfr.gallery.storage.catalog.repository import Catalog, open_catalog
from ghfr.gallery.storage.catalog.settings_repository import PENDING_CASE_UPDATES_SETTING
from ghfr.gallery.storage.data_files import delete_orphan_files
from ghfr.gallery.storage.format1 import residual_data
from ghfr.gallery.storage.paths import get_data_directory
from ghfr.gallery.storage.sqlite_page_sanitizer import sanitize_pages
from ghfr.runtime.atomic_write import sync_directory
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.notices import Notice, emit_notice


class PostCommitTasks:
    """Runs the post-commit tasks of one gallery.

    Attributes:
        erasure_notice: Why the last attempt to complete an erasure failed. `recover` resets it before it retries.
    """

    def __init__(self, gallery_directory: Path, cache_evictor: CacheEvictor) -> None:
        self.erasure_notice: Notice | None = None
        self._gallery_directory = gallery_directory
        self._cache_evictor = cache_evictor

    def recover(self) -> None:
        """Run the tasks that an interrupted change to the catalog or the case database has left pending."""
        with open_catalog(self._gallery_directory, write=False) as catalog:
            needs_sanitization = is_sanitization_pending(catalog)
            has_pending_tasks = needs_sanitization or _has_unpropagated_changes(catalog)
        self.erasure_notice = None
        if has_pending_tasks:
            self.run(needs_sanitization=needs_sanitization)
        if case_database.has_pending_audit_entries(self._gallery_directory):
            with suppress(GhfrError, OSError):
                case_database.run_post_commit_tasks(self._gallery_directory)

    def run(self, *, needs_sanitization: bool) -> None:
        """Run the pending tasks. One that fails is left to the next change, with a notice if it affects an erasure.

        Args:
            needs_sanitization: The caller's last value of `is_sanitization_pending`, so that an incomplete erasure is
                reported even if the catalog cannot be opened here.
        """
        try:
            with open_catalog(self._gallery_directory, write=True) as catalog:
                if not catalog.get_format_version():
                    return
                needs_sanitization = is_sanitization_pending(catalog)
                needs_case_update = has_pending_case_updates(catalog)
                with suppress(GhfrError, OSError):  # `_sanitize_gallery` retries this, and its failure is reported
                    self._release_orphan_files(catalog)
                flush_catalog_outbox(self._gallery_directory, catalog)
            if needs_case_update:
                self._apply_case_updates()
            if needs_sanitization:
                self._sanitize_gallery()
        except (GhfrError, OSError) as error:
            if needs_sanitization:
                message = f"Erased data remains on disk until the next change or `ghfr check`. {error}"
                self.erasure_notice = Notice(message, NoticeCode.UNFINISHED)
                emit_notice(self.erasure_notice)

    def _apply_case_updates(self) -> None:
        """Apply the catalog's pending removals to the case database."""
        with open_catalog(self._gallery_directory, write=True) as catalog:
            case_updates = catalog.get_setting(PENDING_CASE_UPDATES_SETTING) or ()
            apply_pending_case_updates(self._gallery_directory, case_updates, catalog.find_names_containing)
            catalog.set_setting(PENDING_CASE_UPDATES_SETTING, None)

    def _sanitize_gallery(self) -> None:
        """Remove the remaining bytes of erased data from the three databases and the data directory."""
        with open_catalog(self._gallery_directory, write=True) as catalog:
            if _has_unpropagated_changes(catalog):  # another writer has committed since, and will sanitize
                return
            audit_log.sanitize_log_pages(self._gallery_directory)
            sanitize_pages(catalog)
            case_database.run_post_commit_tasks(self._gallery_directory, force_sanitize=True)
            self._release_orphan_files(catalog)
            residual_data.delete_jsonl_log(self._gallery_directory)
            # A power failure must not restore the deleted files.
            sync_directory(get_data_directory(self._gallery_directory))
            clear_sanitization_pending(catalog)

    def _release_orphan_files(self, catalog: Catalog) -> None:
        """Unmap the unreferenced files and then delete them. Windows cannot delete a mapped file."""
        self._cache_evictor.evict_unreferenced_files(catalog)
        delete_orphan_files(self._gallery_directory, catalog)


def _has_unpropagated_changes(catalog: Catalog) -> bool:
    """Return whether a committed change has yet to reach the audit log or the case database."""
    return has_pending_entries(catalog) or has_pending_case_updates(catalog)
