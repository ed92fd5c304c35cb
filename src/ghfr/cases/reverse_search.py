"""Reverse search: comparing the probes of open cases with the photos that were enrolled since the last run.

Only the new photos are scored at first. A probe is searched against the full gallery only if one of them reaches the
tenth-best score in its checkpoint, which remains a lower bound while those ten photos are unchanged.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from ghfr.cases import probes, search_checkpoint
from ghfr.cases.alerts import Alert, build_alerts
from ghfr.cases.case_transaction import CaseTransaction, open_databases
from ghfr.cases.probe_settings import SettingsSnapshot
from ghfr.gallery.identification.searcher import Searcher
from ghfr.gallery.modality_selection import select_modality
from ghfr.gallery.storage.audit_entries import get_timestamp, tag_subject_value
from ghfr.gallery.storage.cases import case_database
from ghfr.gallery.storage.cases.rows import AlertRow, CaseRow, CheckpointPhoto, ProbeRow
from ghfr.gallery.storage.catalog import photo_repository
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.segments import Segment, filter_segment
from ghfr.gallery.storage.store import Store
from ghfr.runtime.array_types import BoolArray
from ghfr.runtime.errors import Failure, GhfrError, ImageError
from ghfr.runtime.parallel import iter_chunks, parallel_map
from ghfr.runtime.progress import track_progress
from ghfr.search.metadata_filter import FilterEvaluator
from ghfr.search.results import Result

ALERT_TOP_K = 10  # a new subject raises an alert up to this rank
_COMMIT_BATCH_SIZE = 100  # probes per write transaction
_SCORE_TOLERANCE = 1e-5  # covers the rounding of stored scores


@dataclass
class Watched:
    """The result of one run of `Cases.watch`.

    Attributes:
        probes: The number of probes that had new photos to be compared with, including those that failed.
        alerts: The new alerts, by case, probe and rank.
        failures: The probes that could not be searched. The next run retries them.
    """

    probes: int = 0
    alerts: list[Alert] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)


class _PendingProbe(NamedTuple):
    """A probe that has not been compared with the newest photos, as it was at the start of the run."""

    case: CaseRow
    probe: ProbeRow
    settings: SettingsSnapshot


def run_reverse_search(store: Store, filter_evaluator: FilterEvaluator) -> Watched:
    """Compare all pending probes with the new photos in `store`, store the alerts, and log the run."""
    with store.read_transaction() as catalog:
        max_photo_id = catalog.get_max_photo_id()
    # Probes with the same mask or filter are made adjacent, since only the most recent of each are cached.
    pending_probes = sorted(
        _iter_pending_probes(store, max_photo_id),
        key=lambda pending: (pending.settings.images[0]["ignore"], pending.settings.search["where"]),
    )
    min_watched_id = min((pending.probe.watched_photo_id for pending in pending_probes), default=0)
    prefilter = _CheckpointPrefilter(store, filter_evaluator, min_watched_id)

    def search_probe(pending: _PendingProbe) -> list[tuple[_PendingProbe, Result | Failure | None]]:
        """Return a batch of one item for the progress counter. The result is `None` if no full search was needed."""
        try:
            result = _run_full_search(store, filter_evaluator, pending) if prefilter.may_alert(pending) else None
        except GhfrError as error:
            reason = error.reason if isinstance(error, ImageError) else str(error)
            return [(pending, Failure(f"{pending.case.reference}, probe {pending.probe.id}", reason, error.code))]
        return [(pending, result)]

    report = Watched(probes=len(pending_probes))
    probe_results = track_progress("Watching", parallel_map(search_probe, pending_probes), len(pending_probes))
    for batch in iter_chunks(probe_results, _COMMIT_BATCH_SIZE):
        with open_databases(store, write=True) as (database, catalog):
            for [(pending, result)] in batch:
                case = database.cases.find_by_id(pending.case.id)
                if case is None:  # deleted during the run
                    continue
                if isinstance(result, Failure):
                    report.failures.append(result.log_warning())
                else:
                    transaction = CaseTransaction(database, catalog, case)
                    report.alerts += _store_probe_result(store, transaction, pending, result, max_photo_id)
    with case_database.write_transaction(store.directory) as database:
        database.log_action("watch", probes=report.probes, alerts=len(report.alerts), failed=len(report.failures))
    report.alerts.sort(key=lambda alert: (alert.case, alert.probe, alert.rank))
    return report


def _iter_pending_probes(store: Store, max_photo_id: int) -> Iterator[_PendingProbe]:
    with open_databases(store, write=False) as (database, catalog):
        for case in database.cases.list_all():
            if not case.is_open:
                continue
            transaction = CaseTransaction(database, catalog, case)
            for probe in transaction.list_active_probes():
                if probe.watched_photo_id < max_photo_id:
                    yield _PendingProbe(case, probe, probes.snapshot_settings(transaction, probe))


class _CheckpointPrefilter:
    """Scores only the photos with ids above `min_watched_id`, to rule out alerts without a full search."""

    def __init__(self, store: Store, filter_evaluator: FilterEvaluator, min_watched_id: int) -> None:
        self._store = store
        self._filter_evaluator = filter_evaluator
        self._min_watched_id = min_watched_id
        self._get_new_photo_segment = cache(self._load_new_photo_segment)

    def may_alert(self, pending: _PendingProbe) -> bool:
        """Return False only if a valid checkpoint shows that no new photo can enter the probe's top ten."""
        store, probe, settings = self._store, pending.probe, pending.settings
        with case_database.read_transaction(store.directory) as database:
            features = database.probe_features.find_by_probe(probe.id)
        with store.read_transaction() as catalog:
            model = store.get_model(
                catalog, select_modality(catalog.get_model_fingerprints(), settings.search["modality"])
            )
            if probe.checkpoint is None or features is None:
                return True
            cache_key = search_checkpoint.compute_cache_key(model.fingerprint, settings)
            if probe.checkpoint.cache_key != cache_key or features.cache_key != cache_key:
                return True
            where = settings.search["where"]
            excluded_mask = self._filter_evaluator(catalog, where).excluded_mask if where else None
            score_threshold = _compute_score_threshold(catalog, probe.checkpoint.top_photos, excluded_mask)
            segment_names = [
                name
                for name, segment_file in store.get_segment_files(catalog, model.modality).items()
                if segment_file.photo_ids.max() > self._min_watched_id
            ]
        if score_threshold is None:
            return True

        templates = search_checkpoint.deserialize_features(model.fusion, features.content, len(settings.images))
        try:
            for name in segment_names:
                segment = self._get_new_photo_segment(name, model.fingerprint)
                new_mask = segment.photo_ids > probe.watched_photo_id
                if excluded_mask is not None:
                    new_mask &= ~excluded_mask[segment.subject_ids]
                if (
                    new_mask.any()
                    and model.fusion.score(segment.index, templates).scores[new_mask].max() >= score_threshold
                ):
                    return True
        except GhfrError:  # a concurrent writer has deleted a segment, which a full search retries
            return True
        return False

    def _load_new_photo_segment(self, name: str, model_fingerprint: str) -> Segment:
        """Return the rows of the segment `name` that are new to at least one pending probe."""
        segment = self._store.get_segment_file(name).read_verified()
        keep_mask = segment.photo_ids > self._min_watched_id
        if keep_mask.all():
            return segment
        return filter_segment(segment, keep_mask, self._store.get_model_by_fingerprint(model_fingerprint).fusion)


def _compute_score_threshold(
    catalog: Catalog, top_photos: Sequence[CheckpointPhoto], excluded_mask: BoolArray | None
) -> float | None:
    """Return a lower bound on the tenth-best subject's score, or `None` if fewer than ten subjects' scores are valid.

    A score in `top_photos` is invalid if its photo was removed or realigned, or its subject is in `excluded_mask`.
    """
    best_scores_by_subject: dict[int, float] = {}
    photo_states = photo_repository.list_owners_and_landmarks(catalog, [photo.photo_id for photo in top_photos])
    for photo, (subject_id, landmarks_json) in zip(top_photos, photo_states, strict=True):
        if subject_id is None:
            continue
        if photo.landmarks_checksum != search_checkpoint.compute_landmarks_checksum(landmarks_json):
            continue
        if excluded_mask is None or not excluded_mask[subject_id]:
            best_scores_by_subject[subject_id] = max(photo.score, best_scores_by_subject.get(subject_id, photo.score))
    if len(best_scores_by_subject) < ALERT_TOP_K:
        return None
    return sorted(best_scores_by_subject.values())[-ALERT_TOP_K] - _SCORE_TOLERANCE


def _run_full_search(store: Store, filter_evaluator: FilterEvaluator, pending: _PendingProbe) -> Result:
    with open_databases(store, write=False) as (database, catalog):
        samples = probes.load_samples(CaseTransaction(database, catalog, pending.case), pending.probe, pending.settings)
    query = replace(pending.settings.to_query(), top=search_checkpoint.CHECKPOINT_SIZE)
    return Searcher(store, filter_evaluator, samples, query, None).search_combined()


def _store_probe_result(
    store: Store, transaction: CaseTransaction, pending: _PendingProbe, result: Result | None, max_photo_id: int
) -> list[Alert]:
    """Mark a probe as compared up to `max_photo_id`, store the alerts and checkpoint of `result`, and return alerts."""
    probe = transaction.get_probe(pending.probe.id)  # an examiner may have changed it during the run
    new_alerts = []
    if result is not None:
        new_alerts = _insert_alerts(transaction, pending.probe, result)
        probe = search_checkpoint.update_checkpoint(store, transaction, probe, pending.settings, result)
    transaction.database.probes.update(replace(probe, watched_photo_id=max(max_photo_id, probe.watched_photo_id)))
    if new_alerts:
        transaction.save_revision()
    return build_alerts(transaction, new_alerts)


def _insert_alerts(transaction: CaseTransaction, probe: ProbeRow, result: Result) -> list[AlertRow]:
    """Insert and log an alert for each subject who has a new photo in the top ten of `result`, once per subject."""
    probe_hashes = [face.sha256 for face in result.probes]
    reported_subjects = _find_reported_subjects(transaction, probe, probe_hashes)
    alerts = []
    for candidate in result.candidates[:ALERT_TOP_K]:
        for ranked_photo in candidate.photos:
            if ranked_photo.id <= probe.watched_photo_id:
                continue
            photo = transaction.find_photo(ranked_photo.id, ranked_photo.sha256)
            if photo is None or photo.subject in reported_subjects:
                continue
            reported_subjects.add(photo.subject)
            alert = AlertRow(
                case_id=probe.case_id,
                photo_id=photo.id,
                photo_sha256=photo.sha256,
                rank=candidate.rank,
                score=candidate.score,
                estimated_fpir=candidate.chance,
                probe_id=probe.id,
                probe_hashes=probe_hashes,
                created_at=get_timestamp(),
            )
            alerts.append(transaction.database.alerts.insert(alert))
            tagged_subject = tag_subject_value(photo.subject, photo.subject)
            transaction.log_action("case alert", subject=tagged_subject, rank=candidate.rank, chance=candidate.chance)
    return alerts


def _find_reported_subjects(transaction: CaseTransaction, probe: ProbeRow, probe_hashes: list[str]) -> set[str]:
    """Return the subjects who were already in the top ten of `probe`, or have an alert for the same probe images."""
    top_photos = probe.checkpoint.top_photos[:ALERT_TOP_K] if probe.checkpoint else []
    photo_ids = [photo.photo_id for photo in top_photos if photo.photo_id <= probe.watched_photo_id]
    photo_ids += [alert.photo_id for alert in transaction.list_alerts() if alert.probe_hashes == probe_hashes]
    catalog = transaction.catalog
    return {catalog.get_photo(photo_id).subject for photo_id in photo_ids if catalog.has_photo(photo_id)}
