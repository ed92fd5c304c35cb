"""Transactions on a gallery directory, and access to its cached models and segments.

Data files are written atomically under new names and never modified. A file becomes part of the gallery only when a
catalog transaction that references it commits, so an interrupted change leaves only orphan files, which the next
change deletes.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from ghfr.gallery.storage import audit_log
from ghfr.gallery.storage.cache_eviction import CacheEvictor
from ghfr.gallery.storage.catalog import migrations
from ghfr.gallery.storage.catalog.gallery_state_repository import increment_revision, is_sanitization_pending
from ghfr.gallery.storage.catalog.outbox_repository import flush_catalog_outbox
from ghfr.gallery.storage.catalog.repository import Catalog, open_catalog
from ghfr.gallery.storage.gallery_detection import is_gallery
from ghfr.gallery.storage.model_cache import ModelCache, create_model_load_error
from ghfr.gallery.storage.paths import get_data_directory
from ghfr.gallery.storage.permissions import create_private_directory, get_inherited_file_mode
from ghfr.gallery.storage.recovery import PostCommitTasks
from ghfr.gallery.storage.segment_cache import SegmentCache
from ghfr.gallery.storage.segment_file import SegmentFile, write_segment
from ghfr.gallery.storage.segments import Segment
from ghfr.gallery.storage.sqlite_errors import create_corruption_error, get_code_name
from ghfr.model.model import Model
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError


class Store:
    """One process's handle on a gallery directory. Threads may share it.

    Attributes:
        directory: The gallery directory.
        model_cache: The loaded models.
        segment_cache: The mapped segment files.
        post_commit_tasks: The work that follows each write transaction.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.model_cache = ModelCache(directory)
        self.segment_cache = SegmentCache(directory)
        self._cache_evictor = CacheEvictor(directory, self.model_cache, self.segment_cache)
        self.post_commit_tasks = PostCommitTasks(directory, self._cache_evictor)
        self._subject_count_cache = "", 0  # the catalog's state, and its subject count in that state

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the path, so that a Dask worker reuses one store and its caches across tasks."""
        return _get_worker_store, (str(self.directory),)

    @classmethod
    def open(cls, directory: Path, model: Model | None) -> Self:
        """Return a store for the gallery in `directory`, creating the gallery with `model` if there is none.

        Raises:
            GhfrError: `NO_GALLERY` if there is neither a gallery nor a `model`, and `OTHER_MODEL` if `model` does not
                belong to the existing gallery.
        """
        store = cls(directory)
        if model:
            store.model_cache.add_model(model)
        if not is_gallery(directory):
            if model is None:
                message = (
                    f"There is no gallery at {directory}. Create one with `ghfr enroll`, or in Python with "
                    "`Gallery(path, model)`."
                )
                raise GhfrError(message, code=ErrorCode.NO_GALLERY)
            store._create_gallery(model)
        with store.read_transaction() as catalog:
            if model and not store._has_model(catalog, model):
                raise GhfrError(
                    f"The gallery {directory} has another model than {model.fingerprint[:16]}. Omit `model` to use "
                    "the gallery's, replace it with `ghfr rebuild`, or add one for another modality with "
                    "`ghfr add-model`.",
                    code=ErrorCode.OTHER_MODEL,
                )
        return store

    def open_copy(self, copy_directory: Path) -> Store:
        """Return a store for the copy of this gallery in `copy_directory`, with the plugins that its models need."""
        copy_store = Store(copy_directory)
        copy_store.model_cache.plugins = self.model_cache.plugins
        return copy_store

    @contextmanager
    def read_transaction(self) -> Iterator[Catalog]:
        """Yield a consistent snapshot of the catalog. No writer can commit until the block ends, so keep it short."""
        with open_catalog(self.directory, write=False) as catalog:
            yield catalog

    @contextmanager
    def lock_for_reading(self) -> Iterator[Catalog]:
        """Yield the catalog for a long read, holding the write lock unless the gallery is read-only.

        Other writers then wait before they begin. Behind a read transaction they would wait at their commit, where
        they block new searches.

        Raises:
            GhfrError: The catalog cannot be opened or locked, for a reason other than being read-only.
        """
        with ExitStack() as stack:
            try:
                catalog = stack.enter_context(open_catalog(self.directory, write=True))
            except GhfrError as error:
                if "READONLY" not in get_code_name(error.__cause__):
                    raise
                catalog = stack.enter_context(self.read_transaction())
            yield catalog

    @contextmanager
    def write_transaction(self, *, create: bool = False) -> Iterator[Catalog]:
        """Yield the catalog for one atomic change with its audit entries, creating the file first if `create`.

        A catalog of an older format is migrated in the same transaction. The post-commit tasks also run after a
        rollback, to delete the files that the block wrote.
        """
        has_begun = has_committed_erasure = False
        try:
            with open_catalog(self.directory, write=True, migrate=True, create=create) as catalog:
                has_begun = True
                if catalog.get_format_version():
                    audit_log.require_writable(self.directory)
                    flush_catalog_outbox(self.directory, catalog)
                    increment_revision(catalog)
                yield catalog
                has_erasure = is_sanitization_pending(catalog)
            has_committed_erasure = has_erasure
        finally:
            if has_begun:
                self.post_commit_tasks.run(needs_sanitization=has_committed_erasure)

    def recover(self) -> None:
        """Complete the post-commit tasks of any interrupted change."""
        self.post_commit_tasks.recover()

    def upgrade_format(self) -> None:
        """Migrate the catalog to the current format, so that a release that predates cases cannot erase from it."""
        with self.read_transaction() as catalog:
            is_outdated = catalog.get_format_version() != migrations.FORMAT_VERSION
        if is_outdated:
            with self.write_transaction():
                pass

    def count_subjects(self, catalog: Catalog) -> int:
        """Return the subject count of `catalog`. It is cached, as each search needs it and counting scans an index."""
        cached_state, subject_count = self._subject_count_cache
        current_state = catalog.get_state_token()
        if cached_state != current_state:
            subject_count = catalog.count_subjects()
            self._subject_count_cache = current_state, subject_count
        return subject_count

    def get_model(self, catalog: Catalog, modality: str) -> Model:
        """Return the model that `catalog` references for `modality`."""
        fingerprints_by_modality = catalog.get_model_fingerprints()
        self._cache_evictor.evict_unreferenced_files(catalog)
        try:
            return self.get_model_by_fingerprint(fingerprints_by_modality[modality])
        except GhfrError as error:
            raise create_model_load_error(modality, error) from error

    def get_models(self, catalog: Catalog) -> list[Model]:
        """Return the models that `catalog` references, oldest first. There is at least one."""
        modalities = list(catalog.get_model_fingerprints())
        if not modalities:
            raise create_corruption_error(catalog.path, "it references no model")
        return [self.get_model(catalog, modality) for modality in modalities]

    def get_model_by_fingerprint(self, fingerprint: str) -> Model:
        """Return the model with `fingerprint`, without reading the catalog."""
        self._cache_evictor.start_polling()
        return self.model_cache.get_model(fingerprint)

    def require_unchanged_models(self, catalog: Catalog, expected_fingerprints: Iterable[str]) -> None:
        """Raise `GhfrError` unless the models in `catalog` are exactly those with `expected_fingerprints`.

        Templates are extracted outside transactions, so a writer must check this before it stores them.
        """
        if set(expected_fingerprints) != set(catalog.get_model_fingerprints().values()):
            raise self.create_model_changed_error()

    def create_model_changed_error(self) -> GhfrError:
        """Return the error for an operation during which another writer changed the gallery's models."""
        message = f"The gallery {self.directory} was rebuilt with another model during this operation. Try again."
        return GhfrError(message, code=ErrorCode.CHANGED)

    def register_model(self, catalog: Catalog, model: Model, replaced_modality: str | None = None) -> None:
        """Store `model` with an empty index, as a replacement for the model of `replaced_modality` if that is given."""
        self.model_cache.write_model_file(model)
        catalog.set_model(model.modality, model.fingerprint, replaced_modality)
        self.model_cache.add_model(model)

    def get_segment_files(self, catalog: Catalog, modality: str) -> dict[str, SegmentFile]:
        """Return the segment files of the index for `modality` by name, oldest first."""
        self._cache_evictor.evict_unreferenced_files(catalog)
        return self.segment_cache.get_index_files(catalog, modality)

    def get_segment_file(self, file_name: str) -> SegmentFile:
        """Return the segment file `file_name`, without reading the catalog."""
        return self.segment_cache.get_file(file_name)

    def write_segment(self, segment: Segment) -> str:
        """Write `segment` to a new file and return its name. The file is an orphan until the catalog references it."""
        file_mode = get_inherited_file_mode(self.directory)
        return write_segment(get_data_directory(self.directory), segment, file_mode)

    def _has_model(self, catalog: Catalog, model: Model) -> bool:
        """Return whether `catalog` references `model`, or a model that differs from it only by erasures."""
        if model.fingerprint in catalog.get_model_fingerprints().values():
            return True
        return any(stored_model.lineage == model.lineage for stored_model in self.get_models(catalog))

    def _create_gallery(self, model: Model) -> None:
        create_private_directory(self.directory)
        with self.write_transaction(create=True) as catalog:
            if not catalog.get_format_version():  # another process may have created it first
                migrations.create_schema(catalog)
                self.register_model(catalog, model)


@lru_cache(maxsize=2)
def _get_worker_store(directory: str) -> Store:
    return Store(Path(directory))
