"""Eviction of obsolete models and segments, so that erased data leaves the process's memory.

Eviction also unmaps a deleted segment, which lets the file system free its blocks.
"""

import threading
import time
import weakref
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.data_files import list_existing_files, list_referenced_files
from ghfr.gallery.storage.model_cache import ModelCache
from ghfr.gallery.storage.segment_cache import SegmentCache

_POLL_INTERVAL_SECONDS = 1


class CacheEvictor:
    """Evicts from a gallery's caches the files that the catalog no longer references, or that have been deleted."""

    def __init__(self, gallery_directory: Path, model_cache: ModelCache, segment_cache: SegmentCache) -> None:
        self._gallery_directory = gallery_directory
        self._model_cache = model_cache
        self._segment_cache = segment_cache
        self._polling_thread: threading.Thread | None = None
        self._start_lock = threading.Lock()

    def evict_unreferenced_files(self, catalog: Catalog) -> None:
        """Evict the files that `catalog` does not reference."""
        self._evict_except(list_referenced_files(self._gallery_directory, catalog))

    def evict_deleted_files(self) -> None:
        """Evict the files that no longer exist, unless the data directory cannot be read."""
        with suppress(OSError):
            self._evict_except(list_existing_files(self._gallery_directory))

    def start_polling(self) -> None:
        """Start a thread, once, that evicts deleted files until this object is garbage-collected.

        An idle server or worker is not notified of another process's erasure, so it must poll.
        """
        with self._start_lock:
            if self._polling_thread is None:
                self._polling_thread = threading.Thread(target=_poll_deletions, args=[weakref.ref(self)], daemon=True)
                self._polling_thread.start()

    def _evict_except(self, file_names: Collection[str]) -> None:
        self._segment_cache.evict_except(file_names)
        self._model_cache.evict_except(file_names)


def _poll_deletions(evictor_reference: weakref.ref[CacheEvictor]) -> None:
    while True:
        time.sleep(_POLL_INTERVAL_SECONDS)
        evictor = evictor_reference()
        if evictor is None:
            return
        evictor.evict_deleted_files()
        del evictor  # a strong reference during the sleep would keep the caches alive
