"""The typed rows of the case database, each with an explicit mapping to its stored keys.

The string keys in `to_stored` and `from_stored` are part of the gallery format, and must not change with the field
names. Timestamps are ISO 8601 strings in UTC.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

from ghfr.runtime.notices import Notice
from ghfr.search.results import Candidate, Filtered, Photo, SearchScope

Role = Literal["examiner", "custodian"]
CaseStatus = Literal["open", "closed"]
Verdict = Literal["agree", "unsure", "disagree"]  # on whether a shortlisted subject is worth following up

StoredFields = dict[str, Any]  # a row's id, lookup columns, JSON body fields and binary content, by stored key

ERASED_PHOTO_ID = 0  # the `photo_id` of a shortlist entry whose subject has been erased


@dataclass(frozen=True, kw_only=True)
class Row(ABC):
    """A row of any table. Its `id` is 0 until it is inserted."""

    id: int = 0

    @abstractmethod
    def to_stored(self) -> StoredFields:
        """Return the row's values by stored key."""

    @classmethod
    @abstractmethod
    def from_stored(cls, stored: StoredFields) -> Self:
        """Return the row that has the `stored` values."""


@dataclass(frozen=True, kw_only=True)
class CaseChildRow(Row):
    """A row that belongs to one case, and is deleted with it."""

    case_id: int


@dataclass(frozen=True, kw_only=True)
class PhotoLinkedRow(CaseChildRow):
    """A row that refers to a catalog photo. The SHA-256 detects an id that a restored catalog has reassigned."""

    photo_id: int
    photo_sha256: str


@dataclass(frozen=True, kw_only=True)
class UserRow(Row):
    """A workbench user. `token_hash` is the SHA-256 of their access token."""

    casefolded_name: str
    token_hash: str
    name: str
    role: Role
    added_at: str

    def to_stored(self) -> StoredFields:
        """Return the row's values by stored key."""
        return {
            "id": self.id,
            "folded": self.casefolded_name,
            "token": self.token_hash,
            "name": self.name,
            "role": self.role,
            "added": self.added_at,
        }

    @classmethod
    def from_stored(cls, stored: StoredFields) -> Self:
        """Return the row that has the `stored` values."""
        return cls(
            id=stored["id"],
            casefolded_name=stored["folded"],
            token_hash=stored["token"],
            name=stored["name"],
            role=stored["role"],
            added_at=stored["added"],
        )


@dataclass(frozen=True, kw_only=True)
class CaseRow(Row):
    """A case.

    Attributes:
        uuid: Identifies the case in the audit log, whatever its reference.
        prior_search_count: The number of searches that were run before the case was started.
        revision: A counter that every change increments.
        readers: The users who have seen the case's contents, and whose reviews are therefore not blind.
    """

    casefolded_reference: str
    reference: str
    uuid: str
    status: CaseStatus = "open"
    notes: str = ""
    examiner: str = ""
    prior_search_count: int
    revision: int = 0
    started_by: str
    readers: list[str]
    started_at: str
    changed_at: str

    @property
    def is_open(self) -> bool:
        """Whether the case can be changed and is included in reverse searches."""
        return self.status == "open"

    def to_stored(self) -> StoredFields:
        """Return the row's values by stored key."""
        return {
            "id": self.id,
            "folded": self.casefolded_reference,
            "reference": self.reference,
            "key": self.uuid,
            "status": self.status,
            "notes": self.notes,
            "examiner": self.examiner,
            "unfiled": self.prior_search_count,
            "revision": self.revision,
            "user": self.started_by,
            "readers": self.readers,
            "started": self.started_at,
            "changed": self.changed_at,
        }

    @classmethod
    def from_stored(cls, stored: StoredFields) -> Self:
        """Return the row that has the `stored` values."""
        return cls(
            id=stored["id"],
            casefolded_reference=stored["folded"],
            reference=stored["reference"],
            uuid=stored["key"],
            status=stored["status"],
            notes=stored["notes"],
            examiner=stored["examiner"],
            prior_search_count=stored["unfiled"],
            revision=stored["revision"],
            started_by=stored["user"],
            readers=stored["readers"],
            started_at=stored["started"],
            changed_at=stored["changed"],
        )


@dataclass(frozen=True, kw_only=True)
class FileRow(CaseChildRow):
    """A content-addressed file of a case: a submitted image, its preview, or an aligned face."""

    sha256: str
    content: bytes = field(repr=False)

    def to_stored(self) -> StoredFields:
        """Return the row's values by stored key."""
        return {"id": self.id, "case_id": self.case_id, "sha256": self.sha256, "content": self.content}

    @classmethod
    def from_stored(cls, stored: StoredFields) -> Self:
        """Return the row that has the `stored` values."""
        return cls(id=stored["id"], case_id=stored["case_id"], sha256=stored["sha256"], content=stored["content"])


class CheckpointPhoto(NamedTuple):
    """A top-ranked photo in a `SearchCheckpoint`. Its score is valid while its landmarks have this checksum."""

    photo_id: int
    landmarks_checksum: int
    score: float


@dataclass(frozen=True)
class SearchCheckpoint:
    """The top photos of a probe's last search, best first. `cache_key` identifies that search's model and settings."""

    cache_key: str
    top_photos: list[CheckpointPhoto]

    def to_stored(self) -> dict[str, Any]:
        """Return the checkpoint as it is stored in a probe's row."""
        photos = [[photo.photo_id, photo.landmarks_checksum, photo.score] for photo in self.top_photos]
        return {"key": self.cache_key, "photos": photos}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """Return the checkpoint that has the `stored` values."""
        top_photos = [CheckpointPhoto(photo_id, checksum, score) for photo_id, checksum, score in stored["photos"]]
        return cls(stored["key"], top_photos)


@dataclass(frozen=True, kw_only=True)
class ProbeRow(CaseChildRow):
    """A probe: one image, or a combination of the probes in `part_ids`, which has no file of its own.

    Attributes:
        subject_digest: The digest of the subject whom `file_name` may name. Erasing them erases the file name.
        image_size: The image's width and height in pixels.
        page: The page number, if the file has several.
        watched_photo_id: The highest photo id that a reverse search has covered.
        settings: The JSON object that `ghfr.cases.probe_settings` defines.
    """

    subject_digest: str = ""
    file_name: str = ""
    file_sha256: str | None = None
    preview_sha256: str | None = None
    image_size: tuple[int, int] | None = None
    page: int | None = None
    part_ids: list[int] = field(default_factory=list)
    is_removed: bool = False
    last_search_id: int | None = None
    added_by: str
    added_at: str
    watched_photo_id: int
    checkpoint: SearchCheckpoint | None = None
    settings: dict[str, Any] = field(repr=False)

    @property
    def is_combination(self) -> bool:
        """Whether the probe combines other probes."""
        return bool(self.part_ids)

    def to_stored(self) -> StoredFields:
        """Return the row's values by stored key. A combination has no `preview` key."""
        return {
            "id": self.id,
            "case_id": self.case_id,
            "mark": self.subject_digest,
            "name": self.file_name,
            "sha256": self.file_sha256,
            "size": self.image_size,
            "parts": self.part_ids,
            "removed": self.is_removed,
            "search": self.last_search_id,
            **({} if self.is_combination else {"preview": self.preview_sha256}),
            "page": self.page,
            "user": self.added_by,
            "time": self.added_at,
            "watched": self.watched_photo_id,
            "leaders": self.checkpoint.to_stored() if self.checkpoint else None,
            "settings": self.settings,
        }

    @classmethod
    def from_stored(cls, stored: StoredFields) -> Self:
        """Return the row that has the `stored` values."""
        return cls(
            id=stored["id"],
            case_id=stored["case_id"],
            subject_digest=stored["mark"],
            file_name=stored["name"],
            file_sha256=stored["sha256"],
            preview_sha256=stored.get("preview"),
            image_size=(stored["size"][0], stored["size"][1]) if stored["size"] else None,
            page=stored["page"],
            part_ids=stored["parts"],
            is_removed=stored["removed"],
            last_search_id=stored["search"],
            added_by=stored["user"],
            added_at=stored["time"],
            watched_photo_id=stored["watched"],
            checkpoint=SearchCheckpoint.from_stored(stored["leaders"]) if stored["leaders"] else None,
            settings=stored["settings"],
        )


@dataclass(frozen=True, kw_only=True)
class ProbeFeaturesRow(CaseChildRow):
    """The features of a probe's images, cached for reverse searches.

    Attributes:
        cache_key: Identifies the model and settings that the features were extracted with.
        feature_kinds: The stored name of each channel's feature type.
        content: The features, as a NumPy `.npz` archive.
    """

    probe_id: int
    cache_key: str
    feature_kinds: list[str]
    content: bytes = field(repr=False)

    def to_stored(self) -> StoredFields:
        """Return the row's values by stored key."""
        return {
            "id": self.id,
            "case_id": self.case_id,
            "probe": self.probe_id,
            "key": self.cache_key,
            "kinds": self.feature_kinds,
            "content": self.content,
        }

    @classmethod
    def from_stored(cls, stored: StoredFields) -> Self:
        """Return the row that has the `stored` values."""
        return cls(
            id=stored["id"],
            case_id=stored["case_id"],
            probe_id=stored["probe"],
            cache_key=stored["key"],
            feature_kinds=stored["kinds"],
            content=stored["content"],
        )


class SearchedFace(NamedTuple):
    """One probe face of a stored search.

    Attributes:
        file_sha256: Identifies the case file that contains the aligned face.
        face_number: Its number on its page, if that has several faces.
        landmarks: Its 2 or 5 (x, y) points in image pixels, or `None` if the image was already aligned.
    """

    file_sha256: str
    face_number: int | None
    landmarks: list[list[float]] | None


@dataclass(frozen=True, kw_only=True)
class SearchRow(CaseChildRow):
    """A stored search, without its candidates.

    Attributes:
        number: Its position among the case's searches, from 1.
        settings: The probe's search settings at that time, followed by each image's settings.
        ignored_regions: The names of the masked regions and mask images.
        modality: The modality that was used, which `settings` may leave unspecified.
        is_aligned: Whether the images were treated as already aligned.
        model_info: The description of the model in reports.
        rank_count: The length of the original candidate list. A rank with no candidate row has been erased.
    """

    probe_id: int
    number: int
    searched_at: str
    searched_by: str
    settings: list[dict[str, Any]] = field(repr=False)
    ignored_regions: list[str]
    modality: str | None
    is_aligned: bool
    faces: list[SearchedFace]
    notices: list[Notice]
    filter_summary: Filtered | None
    scope: SearchScope
    model_info: dict[str, Any]
    model_lineage: str
    rank_count: int

    def to_stored(self) -> StoredFields:
        """Return the row's values by stored key."""
        return {
            "id": self.id,
            "case_id": self.case_id,
            "probe": self.probe_id,
            "number": self.number,
            "time": self.searched_at,
            "user": self.searched_by,
            "settings": self.settings,
            "ignored": self.ignored_regions,
            "modality": self.modality,
            "aligned": self.is_aligned,
            "faces": [face.file_sha256 for face in self.faces],
            "numbers": [face.face_number for face in self.faces],
            "landmarks": [face.landmarks for face in self.faces],
            "notices": [[notice, notice.code] for notice in self.notices],
            "filter": self.filter_summary.to_json() if self.filter_summary else None,
            "scope": [self.scope.people, self.scope.photos, self.scope.version],
            "model": self.model_info,
            "lineage": self.model_lineage,
            "listed": self.rank_count,
        }

    @classmethod
    def from_stored(cls, stored: StoredFields) -> Self:
        """Return the row that has the `stored` values."""
        subject_count, photo_count, gallery_version = stored["scope"]
        return cls(
            id=stored["id"],
            case_id=stored["case_id"],
            probe_id=stored["probe"],
            number=stored["number"],
            searched_at=stored["time"],
            searched_by=stored["user"],
            settings=stored["settings"],
            ignored_regions=stored["ignored"],
            modality=stored["modality"],
            is_aligned=stored["aligned"],
            faces=list(map(SearchedFace, stored["faces"], stored["numbers"], stored["landmarks"], strict=True)),
            notices=[Notice(text, code) for text, code in stored["notices"]],
            filter_summary=Filtered.from_json(stored["filter"]) if stored["filter"] else None,
            scope=SearchScope(people=subject_count, photos=photo_count, version=gallery_version),
            model_info=stored["model"],
            model_lineage=stored["lineage"],
            rank_count=stored["listed"],
        )


@dataclass(frozen=True, kw_only=True)
class CandidateRow(PhotoLinkedRow):
    """One subject at one rank of a stored search.

    Attributes:
        subject_digest: The digest of the subject's name at the time of the search.
        candidate: The rank as the examiner saw it, with only this subject's photo.
        is_mirrored: Whether the photo matched the mirrored probe.
        score_map: The (24, 19) score map, as little-endian float16 bytes.
    """

    search_id: int
    subject_digest: str
    candidate: Candidate
    is_mirrored: bool
    score_map: bytes = field(repr=False)

    def to_stored(self) -> StoredFields:
        """Return the row's values by stored key."""
        return {
            "id": self.id,
            "case_id": self.case_id,
            "search": self.search_id,
            "photo": self.photo_id,
            "mark": self.subject_digest,
            "sha256": self.photo_sha256,
            "seen": {
                "rank": self.candidate.rank,
                "score": self.candidate.score,
                "chance": self.candidate.chance,
                "photo": self.candidate.photo.to_json(),
                "channels": self.candidate.channels,
                "missing": self.candidate.missing,
            },
            "mirrored": self.is_mirrored,
            "content": self.score_map,
        }

    @classmethod
    def from_stored(cls, stored: StoredFields) -> Self:
        """Return the row that has the `stored` values."""
        stored_candidate = stored["seen"]
        return cls(
            id=stored["id"],
            case_id=stored["case_id"],
            search_id=stored["search"],
            photo_id=stored["photo"],
            subject_digest=stored["mark"],
            photo_sha256=stored["sha256"],
            candidate=Candidate(
                rank=stored_candidate["rank"],
                score=stored_candidate["score"],
                chance=stored_candidate["chance"],
                channels=stored_candidate["channels"],
                missing=tuple(stored_candidate["missing"]),
                photo=Photo.from_json(stored_candidate["photo"]),
            ),
            is_mirrored=stored["mirrored"],
            score_map=stored["content"],
        )


class ReviewAnswer(NamedTuple):
    """A reviewer's verdict and note on one shortlist entry. The default is an unanswered question."""

    verdict: Verdict | None = None
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class ShortlistRow(PhotoLinkedRow):
    """One subject on a probe's shortlist.

    Attributes:
        has_shortlisted_photo: False once that photo is erased. `photo_id` is then another photo of the subject.
        is_listed: False once the subject is taken off the shortlist.
        editors: The users who changed the entry, starting with the one who created it.
    """

    probe_id: int
    has_shortlisted_photo: bool = True
    is_listed: bool = False
    note: str = ""
    editors: list[str] = field(default_factory=list)
    answers_by_review_id: dict[int, ReviewAnswer] = field(default_factory=dict)

    @property
    def is_erased(self) -> bool:
        """Whether the subject has been erased. Only the entry's ids and `is_listed` are then stored."""
        return self.photo_id == ERASED_PHOTO_ID

    @property
    def all_notes(self) -> list[str]:
        """The entry's note, followed by the reviewers' notes."""
        return [self.note, *(answer.note for answer in self.answers_by_review_id.values())]

    def get_answer(self, review_id: int) -> ReviewAnswer:
        """Return the answer in the review `review_id`, which is empty if there is none yet."""
        return self.answers_by_review_id.get(review_id, ReviewAnswer())

    def to_stored(self) -> StoredFields:
        """Return the row's values by stored key."""
        identifiers = {"id": self.id, "case_id": self.case_id, "photo": self.photo_id, "probe": self.probe_id}
        if self.is_erased:
            return {**identifiers, "listed": self.is_listed}
        return {
            **identifiers,
            "sha256": self.photo_sha256,
            "pictured": self.has_shortlisted_photo,
            "listed": self.is_listed,
            "note": self.note,
            "users": self.editors,
            "opinions": {
                str(review_id): {"verdict": answer.verdict, "note": answer.note}
                for review_id, answer in self.answers_by_review_id.items()
            },
        }

    @classmethod
    def from_stored(cls, stored: StoredFields) -> Self:
        """Return the row that has the `stored` values, with empty values for the keys that an erased entry lacks."""
        return cls(
            id=stored["id"],
            case_id=stored["case_id"],
            photo_id=stored["photo"],
            probe_id=stored["probe"],
            photo_sha256=stored.get("sha256", ""),
            has_shortlisted_photo=stored.get("pictured", False),
            is_listed=stored["listed"],
            note=stored.get("note", ""),
            editors=stored.get("users", []),
            answers_by_review_id={
                int(review_id): ReviewAnswer(answer["verdict"], answer["note"])
                for review_id, answer in stored.get("opinions", {}).items()
            },
        )


@dataclass(frozen=True, kw_only=True)
class ReviewRow(CaseChildRow):
    """A second examiner's review of a case. It is blind if they had not read the case when it was requested."""

    reviewer: str
    requested_by: str
    requested_at: str
    submitted_at: str | None = None
    is_blind: bool

    @property
    def is_pending(self) -> bool:
        """Whether the review is yet to be submitted."""
        return not self.submitted_at

    def to_stored(self) -> StoredFields:
        """Return the row's values by stored key."""
        return {
            "id": self.id,
            "case_id": self.case_id,
            "reviewer": self.reviewer,
            "asked_by": self.requested_by,
            "asked": self.requested_at,
            "given": self.submitted_at,
            "blind": self.is_blind,
        }

    @classmethod
    def from_stored(cls, stored: StoredFields) -> Self:
        """Return the row that has the `stored` values."""
        return cls(
            id=stored["id"],
            case_id=stored["case_id"],
            reviewer=stored["reviewer"],
            requested_by=stored["asked_by"],
            requested_at=stored["asked"],
            submitted_at=stored["given"],
            is_blind=stored["blind"],
        )


@dataclass(frozen=True, kw_only=True)
class AlertRow(PhotoLinkedRow):
    """A newly enrolled photo that entered a probe's top ten. `probe_hashes` has the SHA-256 of each probe image."""

    rank: int
    score: float
    estimated_fpir: float | None
    probe_id: int
    probe_hashes: list[str]
    created_at: str
    is_dismissed: bool = False

    def to_stored(self) -> StoredFields:
        """Return the row's values by stored key."""
        return {
            "id": self.id,
            "case_id": self.case_id,
            "photo": self.photo_id,
            "sha256": self.photo_sha256,
            "rank": self.rank,
            "score": self.score,
            "chance": self.estimated_fpir,
            "probe": self.probe_id,
            "files": self.probe_hashes,
            "time": self.created_at,
            "dismissed": self.is_dismissed,
        }

    @classmethod
    def from_stored(cls, stored: StoredFields) -> Self:
        """Return the row that has the `stored` values."""
        return cls(
            id=stored["id"],
            case_id=stored["case_id"],
            photo_id=stored["photo"],
            photo_sha256=stored["sha256"],
            rank=stored["rank"],
            score=stored["score"],
            estimated_fpir=stored["chance"],
            probe_id=stored["probe"],
            probe_hashes=stored["files"],
            created_at=stored["time"],
            is_dismissed=stored["dismissed"],
        )
