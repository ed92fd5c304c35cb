"""The state of a gallery that one search uses.

No transaction is open while photos are scored: a writer would wait for it, and every other search for that writer. A
writer can therefore invalidate a snapshot, and the search then repeats with a new one.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.store import Store
from ghfr.model.model import Model
from ghfr.runtime.array_types import BoolArray
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.search.metadata_filter import FilterEvaluator, FilterResult
from ghfr.search.results import SearchScope

# The errors from reading a file or a photo that a writer has just deleted.
_DELETED_DATA_CODES = ErrorCode.DAMAGED, ErrorCode.UNAVAILABLE, ErrorCode.NO_PHOTO


class ConcurrentModificationError(GhfrError):
    """A writer deleted a segment, a model or a photo that a search was using."""

    def __init__(self, message: str = "The gallery changed during the search.") -> None:
        super().__init__(message, code=ErrorCode.CHANGED)


@dataclass(frozen=True)
class Snapshot:
    """What one read transaction saw.

    Attributes:
        segment_names: The files of the index of `model`, oldest first.
        filter_result: The subjects that the metadata filter excludes, or None if there is no filter.
    """

    model: Model
    segment_names: list[str]
    scope: SearchScope
    filter_result: FilterResult | None

    @property
    def excluded_subjects(self) -> BoolArray | None:
        """The filter's mask, indexed by subject id."""
        return self.filter_result.excluded_mask if self.filter_result else None


def take_snapshot(store: Store, filter_evaluator: FilterEvaluator, model: Model, filters: Sequence[str]) -> Snapshot:
    """Read the current version of `model`, its index and the result of `filters`. An empty gallery is an error."""
    with store.read_transaction() as catalog:
        model = load_current_model(store, catalog, model.modality, model.lineage)
        files = store.get_segment_files(catalog, model.modality)
        if not files:
            raise GhfrError(f"The gallery {store.directory} is empty. Enrol some photos first.", code=ErrorCode.EMPTY)
        photo_count = sum(len(file.photo_ids) for file in files.values())
        scope = SearchScope(store.count_subjects(catalog), photo_count, catalog.get_search_version())
        return Snapshot(model, [*files], scope, filter_evaluator(catalog, filters) if filters else None)


def load_current_model(store: Store, catalog: Catalog, modality: str, lineage: str) -> Model:
    """Return the model with `lineage`, after any erasures from it. Raise `GhfrError` if it has been replaced."""
    if (
        modality not in catalog.get_model_fingerprints()
        or (model := store.get_model(catalog, modality)).lineage != lineage
    ):
        raise store.create_model_changed_error()
    return model


@contextmanager
def detect_concurrent_modification(store: Store, snapshot: Snapshot) -> Iterator[None]:
    """Convert an error about missing data to `ConcurrentModificationError`, if `snapshot` is no longer current."""
    try:
        yield
    except GhfrError as error:
        if error.code in _DELETED_DATA_CODES and not _is_current(store, snapshot):
            raise ConcurrentModificationError from error
        raise


def _is_current(store: Store, snapshot: Snapshot) -> bool:
    with store.read_transaction() as catalog:
        has_model = snapshot.model.fingerprint in catalog.get_model_fingerprints().values()
        return has_model and catalog.list_segment_names(snapshot.model.modality) == snapshot.segment_names
