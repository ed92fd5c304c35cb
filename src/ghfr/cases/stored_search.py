"""The record of a search as the examiner saw it, and its storage in a case."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Self

import numpy as np

from ghfr.cases import search_checkpoint
from ghfr.cases.case_transaction import CaseTransaction
from ghfr.cases.probe_settings import ProbeSettings, SettingsSnapshot
from ghfr.gallery.gallery import Gallery
from ghfr.gallery.storage import digests
from ghfr.gallery.storage.audit_context import get_current_user
from ghfr.gallery.storage.audit_entries import get_timestamp
from ghfr.gallery.storage.cases.rows import CandidateRow, SearchedFace, SearchRow
from ghfr.gallery.storage.store import Store
from ghfr.model.model import Model
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.patch_grid import GRID_COLUMNS, GRID_ROWS
from ghfr.runtime.array_types import Float64Array
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.notices import Notice
from ghfr.search.comparison import Comparison
from ghfr.search.results import Candidate, Result, StoredSearch

_SCORE_MAP_DTYPE = "<f2"


@dataclass(frozen=True, eq=False)
class Record:
    """A search with everything that is displayed of it. Reports are rendered from this, and never search again.

    Attributes:
        result: The result, without the candidates who have been erased since.
        comparisons: The comparison of each candidate in `result`.
        model: The description of the model in reports.
        removed: The ranks of the candidates who have been erased since.
        time: The time of the search, in ISO 8601 format and UTC.
        user: The user who ran the search.
        id: The search's id, or `None` if it is not stored in a case.
        probe: The id of its probe, or `None` if it is not stored in a case.
        number: Its position among its case's searches, from 1, or `None` if it is not stored in a case.
        settings: The probe's search settings at that time, followed by each image's settings.
        is_current: Whether the gallery is unchanged since the search.
    """

    result: Result
    comparisons: list[Comparison] = field(repr=False)
    model: dict[str, Any] = field(repr=False)
    removed: list[int]
    time: str
    user: str
    id: int | None = None
    probe: int | None = None
    number: int | None = None
    settings: list[ProbeSettings] = field(default_factory=list, repr=False)
    is_current: bool = True

    @classmethod
    def from_result(cls, gallery: Gallery, result: Result) -> Self:
        """Build the record of a search, without storing it.

        Args:
            gallery: The gallery that was searched.
            result: A new result, or one that was loaded from a case.

        Returns:
            The record, without the candidates who have been erased since the search.
        """
        candidates, comparisons = _explain_remaining_candidates(gallery, result)
        remaining_result = replace(result, candidates=candidates)
        removed_ranks = {candidate.rank for candidate in result.candidates}
        removed_ranks -= {candidate.rank for candidate in candidates}
        if stored := result.stored:
            return cls(
                result=remaining_result,
                comparisons=comparisons,
                model=stored.model_info,
                removed=sorted(removed_ranks.union(stored.removed_ranks)),
                time=stored.time,
                user=stored.user,
                is_current=result.scope.version == gallery.version,
            )
        return cls(
            result=remaining_result,
            comparisons=comparisons,
            model=describe_model(gallery.models[str(result.query.modality)]) | {"fingerprint": result.fingerprint},
            removed=sorted(removed_ranks),
            time=get_timestamp(),
            user=get_current_user(),
        )

    @property
    def notices(self) -> list[Notice]:
        """The result's notices, followed by one for each rank in `removed`."""
        removal_notices = [
            Notice(f"Candidate {rank} has been removed since the search.", NoticeCode.REMOVED) for rank in self.removed
        ]
        return [*self.result.notices, *removal_notices]

    def to_json(self) -> dict[str, Any]:
        """Serialize the record.

        Returns:
            The object of `Result.to_json`, with the record's other fields under the key `search`.
        """
        return {
            **replace(self.result, notices=self.notices).to_json(),
            "search": {
                "id": self.id,
                "number": self.number,
                "probe": self.probe,
                "time": self.time,
                "user": self.user,
                "people": self.result.scope.people,
                "photos": self.result.scope.photos,
                "model": self.model,
                "version": self.result.scope.version,
                "settings": self.settings,
                "removed": self.removed,
                "is_current": self.is_current,
            },
        }


def describe_model(model: Model) -> dict[str, Any]:
    """Return the description of `model` that reports show and stored searches keep."""
    model_info = {key: value for key, value in model.info().items() if key not in ("format", "tuning")}
    return model_info | {"tuned_on": len(model.tuned_on), "full_scale": model.full_scale}


def save_record(
    store: Store, transaction: CaseTransaction, probe_id: int, settings: SettingsSnapshot, record: Record
) -> Record:
    """Store `record` as the last search of the probe `probe_id`, run with `settings`, and return it as stored."""
    probe = transaction.get_probe(probe_id)
    search = _insert_search(transaction, probe.id, settings, record)
    for candidate, comparison in zip(record.result.candidates, record.comparisons, strict=True):
        _insert_candidate(transaction, search, candidate, comparison)
    probe = search_checkpoint.update_checkpoint(store, transaction, probe, settings, record.result)
    transaction.database.probes.update(replace(probe, last_search_id=search.id))
    return load_record(transaction, search.id)


def load_record(transaction: CaseTransaction, search_id: int) -> Record:
    """Return the stored search `search_id`, without the candidates who have been erased since."""
    search = transaction.get_search(search_id)
    probe_faces = load_probe_faces(transaction, search)
    candidates, comparisons_by_rank = [], {}
    for candidate, comparison in _iter_stored_candidates(transaction, search, probe_faces[0]):
        candidates.append(candidate)
        comparisons_by_rank[candidate.rank] = comparison
    removed_ranks = [rank for rank in range(1, search.rank_count + 1) if rank not in comparisons_by_rank]
    requested_query = SettingsSnapshot.from_json(search.settings).to_query()
    result = Result(
        probes=probe_faces,
        candidates=candidates,
        notices=search.notices,
        query=replace(requested_query, modality=search.modality, aligned=search.is_aligned),
        encodings=[],
        fingerprint=search.model_info["fingerprint"],
        lineage=search.model_lineage,
        scope=search.scope,
        filter=search.filter_summary,
        stored=StoredSearch(
            comparisons_by_rank, removed_ranks, search.model_info, search.searched_at, search.searched_by
        ),
    )
    return Record(
        result=result,
        comparisons=list(comparisons_by_rank.values()),
        model=search.model_info,
        removed=removed_ranks,
        time=search.searched_at,
        user=search.searched_by,
        id=search.id,
        probe=search.probe_id,
        number=search.number,
        settings=search.settings,
        is_current=search.scope.version == transaction.catalog.get_search_version(),
    )


def load_probe_faces(transaction: CaseTransaction, search: SearchRow) -> list[Face]:
    """Return the aligned probe faces that `search` used, with their masks."""
    images = transaction.list_image_probes(transaction.get_probe(search.probe_id))
    faces = []
    for image, searched_face in zip(images, search.faces, strict=True):
        with np.load(io.BytesIO(transaction.read_file(searched_face.file_sha256))) as archive:
            face = Face(
                image=image.file_name,
                sha256=image.file_sha256 or "",
                landmarks=_convert_landmarks(searched_face.landmarks),
                crop=archive["crop"],
                portrait=archive["portrait"].tobytes(),
                frame=tuple(archive["frame"].tolist()),
                ignored=archive.get("ignored"),
                page=image.page,
                number=searched_face.face_number,
            )
        faces.append(face)
    return faces


def _explain_remaining_candidates(gallery: Gallery, result: Result) -> tuple[list[Candidate], list[Comparison]]:
    """Return the candidates of `result` without their erased photos, and the comparison of each."""
    erased_ids = set(gallery.missing(photo.id for candidate in result.candidates for photo in candidate.photos))
    candidates = [
        candidate.with_photos(remaining_photos)
        for candidate in result.candidates
        if (remaining_photos := [photo for photo in candidate.photos if photo.id not in erased_ids])
    ]
    comparisons = gallery.explain(replace(result, candidates=candidates))  # None for a photo erased in the meantime
    explained_candidates = [
        candidate for candidate, comparison in zip(candidates, comparisons, strict=True) if comparison
    ]
    return explained_candidates, [comparison for comparison in comparisons if comparison]


def _insert_search(
    transaction: CaseTransaction, probe_id: int, settings: SettingsSnapshot, record: Record
) -> SearchRow:
    result = record.result
    faces = [
        SearchedFace(
            file_sha256=transaction.store_file(_serialize_face(face)),
            face_number=face.number,
            landmarks=None if face.landmarks is None else face.landmarks.tolist(),
        )
        for face in result.probes
    ]
    search = SearchRow(
        case_id=transaction.case.id,
        probe_id=probe_id,
        number=transaction.count_searches() + 1,
        searched_at=record.time,
        searched_by=record.user,
        settings=settings.to_json(),
        ignored_regions=list(result.ignored),
        modality=result.query.modality,
        is_aligned=result.query.aligned,
        faces=faces,
        notices=result.notices,
        filter_summary=result.filter,
        scope=result.scope,
        model_info=record.model,
        model_lineage=result.lineage,
        rank_count=len(result.candidates) + len(record.removed),
    )
    return transaction.database.searches.insert(search)


def _insert_candidate(
    transaction: CaseTransaction, search: SearchRow, candidate: Candidate, comparison: Comparison
) -> None:
    """Insert one row for each subject at the rank of `candidate`, so that each can be erased separately."""
    score_map = comparison.map.astype(_SCORE_MAP_DTYPE).tobytes()
    for photo in candidate.photos:
        subject_digest = digests.hash_subject(photo.subject)
        if not transaction.find_photo(photo.id, photo.sha256) or transaction.catalog.has_tombstone(subject_digest):
            continue  # erased between the search and this transaction
        missing_columns = candidate.missing if photo is candidate.photo else ()
        row = CandidateRow(
            case_id=search.case_id,
            search_id=search.id,
            photo_id=photo.id,
            photo_sha256=photo.sha256,
            subject_digest=subject_digest,
            candidate=replace(candidate, photo=photo, missing=missing_columns, other_subjects=(), other_photos=()),
            is_mirrored=comparison.mirrored,
            score_map=score_map,
        )
        transaction.database.candidates.insert(row)


def _iter_stored_candidates(
    transaction: CaseTransaction, search: SearchRow, probe_face: Face
) -> Iterator[tuple[Candidate, Comparison]]:
    """Yield the candidate and comparison at each rank of `search` that still has an enrolled photo."""
    rows = filter(transaction.find_linked_photo, transaction.database.candidates.list_by_search(search))
    for _, group in groupby(rows, key=lambda row: row.candidate.rank):
        rank_rows = list(group)
        # After a merge of subjects, a row refers to the remaining copy of its image.
        photos = [replace(row.candidate.photo, id=row.photo_id) for row in rank_rows]
        first_row = rank_rows[0]
        candidate = first_row.candidate.with_photos(photos)
        photo_face = transaction.catalog.get_face(candidate.photo.id)
        comparison = Comparison(
            probe=probe_face,
            photo=replace(photo_face, landmarks=_convert_landmarks(candidate.photo.landmarks)),
            score=candidate.score,
            channels=candidate.channels,
            map=np.frombuffer(first_row.score_map, _SCORE_MAP_DTYPE)
            .astype(np.float32)
            .reshape(GRID_ROWS, GRID_COLUMNS),
            similarities={},
            mirrored=first_row.is_mirrored,
            full_scale=search.model_info["full_scale"],
            notices=[],
        )
        yield candidate, comparison


def _convert_landmarks(landmarks: Sequence[Sequence[float]] | None) -> Float64Array | None:
    return None if landmarks is None else np.array(landmarks)


def _serialize_face(face: Face) -> bytes:
    """Return the `.npz` archive of `face` that `load_probe_faces` reads."""
    arrays: dict[str, Any] = {
        "crop": face.crop,
        "portrait": np.frombuffer(face.portrait, np.uint8),
        "frame": face.frame,
    }
    if face.ignored is not None:
        arrays["ignored"] = face.ignored
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()
