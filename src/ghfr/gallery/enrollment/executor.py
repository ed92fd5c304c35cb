"""Executing an enrollment plan, with one write transaction for each batch.

Each committed batch is durable, so repeating an interrupted request resumes it. The first transaction also stores the
request's layout and logs the start, and the last also logs the summary. If several photos must be encoded, the first
writes nothing else.
"""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ghfr.gallery.enrollment.batch_writer import BatchWriter, EnrollmentState
from ghfr.gallery.enrollment.feature_extraction import extract_features
from ghfr.gallery.enrollment.plan import EnrollmentPlan, PlannedSample
from ghfr.gallery.enrollment.request import EnrollmentRequest
from ghfr.gallery.results import Enrolment
from ghfr.gallery.storage.catalog import metadata_index, settings_repository
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.store import Store
from ghfr.inputs.text_normalization import MAX_LISTED_NAMES, format_examples
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.notices import Notice, emit_notice
from ghfr.runtime.parallel import iter_chunks, limit_opencv_threads
from ghfr.runtime.progress import track_progress

COMMIT_BATCH_SIZE = 256  # encoded photos in one transaction, which bounds the work that an interruption loses
_RECORD_BATCH_SIZE = 2000  # record updates in one transaction


class EnrollmentExecutor:
    """Applies `plan`, which was made for `request`, to the gallery in `store`. An instance runs once."""

    def __init__(self, store: Store, request: EnrollmentRequest, plan: EnrollmentPlan) -> None:
        self._store, self._request, self._plan = store, request, plan
        self._committed_state: EnrollmentState | None = None
        self._pending_count = 0  # the samples and missing photos that no committed batch has covered

    def execute(self, scheduler: str | None) -> Enrolment:
        """Write every batch and return the result. Photos are encoded on the Dask `scheduler`, if there is one."""
        samples_to_update, samples_to_encode = self._plan.samples_to_update, self._plan.samples_to_encode
        removable_count = len(self._plan.removable_photos)
        self._pending_count = len(samples_to_update) + len(samples_to_encode) + removable_count
        # A request that changes nothing is still logged. A long one is logged first, which also detects an unwritable
        # gallery before any image is decoded or sent to a worker.
        if not self._pending_count or len(samples_to_encode) > 1 or scheduler:
            with self._open_batch(0):
                pass
        record_batches = iter_chunks(samples_to_update, _RECORD_BATCH_SIZE)
        for batch in track_progress("Updating the records", record_batches, len(samples_to_update)):
            with self._open_batch(len(batch)) as writer:
                writer.update_records(batch)
        with limit_opencv_threads():
            self._enroll_photos(samples_to_encode, scheduler)
        if removable_count:  # a batch of their own, so that a failed erasure rolls back no enrollment
            with self._open_batch(removable_count) as writer:
                writer.resolve_missing_photos()
        assert self._committed_state is not None
        return self._committed_state.result

    def _enroll_photos(self, samples: Sequence[PlannedSample], scheduler: str | None) -> None:
        """Encode and write `samples`. If another process changes the models, encode the remaining samples again."""
        while samples:
            with self._store.read_transaction() as catalog:
                models = self._store.get_models(catalog)
            results = extract_features(self._store, models, samples, scheduler, is_aligned=self._plan.is_aligned)
            try:
                for batch in iter_chunks(zip(samples, results, strict=True), COMMIT_BATCH_SIZE):
                    with self._open_batch(len(batch)) as writer:
                        writer.write_photos(models, batch)
                    samples = samples[len(batch) :]
            except GhfrError:
                with self._store.read_transaction() as catalog:
                    current_fingerprints = list(catalog.get_model_fingerprints().values())
                if current_fingerprints == [model.fingerprint for model in models]:
                    raise

    @contextmanager
    def _open_batch(self, batch_size: int) -> Generator[BatchWriter]:
        """Yield a writer in a new transaction. Its `batch_size` items and their results count only if that commits."""
        with self._store.write_transaction() as catalog:
            state = (self._committed_state or self._start_enrollment(catalog)).copy()
            yield BatchWriter(self._store, catalog, self._request, self._plan, state)
            if batch_size == self._pending_count:
                _warn_of_shared_images(catalog, state)
                _log_summary(catalog, state.result)
        self._committed_state = state
        self._pending_count -= batch_size

    def _start_enrollment(self, catalog: Catalog) -> EnrollmentState:
        """Log the start, store the request's layout and column types, and return the initial state."""
        plan, old_columns = self._plan, catalog.get_columns()
        catalog.log_action("enroll started", photos=len(self._request.samples))
        _store_manifest_settings(catalog, self._request)
        if any(old_columns.get(column.name, column) != column for column in plan.columns):
            catalog.renew_search_version()  # a column's type affects filters
        metadata_index.store_column_types(catalog, plan.columns)
        # A planned addition may yet fail, so additions are counted as they are written.
        updates = [change for change in plan.result.changes if change.what != "add"]
        return EnrollmentState(
            result=replace(plan.result, added=0, to_known_people=0, changes=updates),
            initial_max_subject_id=catalog.get_max_subject_id(),
            columns=old_columns | {column.name: column for column in plan.columns},
        )


def _store_manifest_settings(catalog: Catalog, request: EnrollmentRequest) -> None:
    """Store the layout and the photo directory of `request` as the defaults for later manifests."""
    old_layout = catalog.get_layout()
    new_layout = request.layout.with_defaults(old_layout)
    old_json, new_json = old_layout.to_json(), new_layout.to_json()
    if new_json != old_json:
        settings_repository.set_layout(catalog, new_layout)
        catalog.log_action("layout", old=old_json, new=new_json)
    is_export = request.is_full_export or bool(new_json)
    if request.photo_directory and (is_export or not settings_repository.get_photo_directory(catalog)):
        settings_repository.set_photo_directory(catalog, request.photo_directory)


def _warn_of_shared_images(catalog: Catalog, state: EnrollmentState) -> None:
    for sha256, image_name in state.shared_image_names.items():
        subject_names = [repr(name) for name in catalog.find_subjects_with_image(sha256)]
        if len(subject_names) > 1:
            message = (
                f"The image {image_name} is enrolled under {len(subject_names):,} subjects: "
                f"{format_examples(subject_names, MAX_LISTED_NAMES)}. It takes one rank in a candidate list. If it is "
                "a placeholder, erase its photos with `ghfr remove --photo`."
            )
            emit_notice(Notice(message, NoticeCode.SAME_IMAGE))


def _log_summary(catalog: Catalog, result: Enrolment) -> None:
    optional_counts = {"kept_out": len(result.kept_out), "left": len(result.left), "removed": result.removed}
    catalog.log_action(
        "enroll",
        added=result.added,
        unchanged=result.unchanged,
        updated=result.updated,
        failed=len(result.failures),
        **{key: count for key, count in optional_counts.items() if count},
    )
