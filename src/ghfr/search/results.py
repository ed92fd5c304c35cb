"""The result types of a search, and their JSON forms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from ghfr.inputs.sample import Picture
from ghfr.model.template import FaceTemplate
from ghfr.preprocessing.aligned_face import Face
from ghfr.runtime.messages import format_count
from ghfr.runtime.notices import Notice, serialize_notices
from ghfr.search.comparison import Comparison
from ghfr.search.query import Query

MAX_SIGNIFICANT_FPIR = 0.05  # a candidate "stands out" up to this estimated FPIR
MAX_INFORMATIVE_FPIR = 0.99  # a higher estimate only means that the score is typical of non-mated subjects
MIN_REPORTED_FPIR = 0.001  # the calibration of lower estimates has not been measured


@dataclass(frozen=True)
class Photo:
    """The catalog record of an enrolled photo.

    Attributes:
        id: Its id in the gallery.
        subject: The name of the subject that it is enrolled under.
        image: The path or name of its file at enrollment.
        sha256: The SHA-256 that identifies its image.
        landmarks: Its 2 or 5 (x, y) points in image pixels, or `None` if it was enrolled already aligned.
        metadata: Its metadata values by column name.
        enrolled: The time of enrollment, in ISO 8601 format and UTC.
    """

    id: int
    subject: str
    image: str
    sha256: str
    landmarks: list[list[float]] | None
    metadata: dict[str, str]
    enrolled: str

    def to_json(self) -> dict[str, Any]:
        """Serialize the record.

        Returns:
            The object that `ghfr list --photos --json` prints, and that cases store.
        """
        return {
            "id": self.id,
            "subject": self.subject,
            "image": self.image,
            "sha256": self.sha256,
            "landmarks": self.landmarks,
            "metadata": self.metadata,
            "enrolled": self.enrolled,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Deserialize a record.

        Args:
            stored: An object that `to_json` returned.

        Returns:
            A record equal to the serialized one.
        """
        return cls(
            id=stored["id"],
            subject=stored["subject"],
            image=stored["image"],
            sha256=stored["sha256"],
            landmarks=stored["landmarks"],
            metadata=stored["metadata"],
            enrolled=stored["enrolled"],
        )


class SearchScope(NamedTuple):
    """The state of the gallery at the time of a search.

    Attributes:
        people: The number of enrolled subjects, before any filter.
        photos: The number of enrolled photos, before any filter.
        version: The gallery's `version`.
    """

    people: int
    photos: int
    version: str


@dataclass(frozen=True)
class Filtered:
    """A search's metadata filter and its effect.

    Attributes:
        where: The filter's conditions.
        removed: The number of subjects that it excluded.
        searched: The number of subjects that remained.
    """

    where: tuple[str, ...]
    removed: int
    searched: int

    def __str__(self) -> str:
        total_text = format_count(self.removed + self.searched, "person", "people")
        return f"{' and '.join(self.where)} (removed {self.removed:,} of {total_text})"

    def to_json(self) -> dict[str, Any]:
        """Serialize the filter and its counts.

        Returns:
            The `filter` object that `ghfr search --json` prints, and that cases store.
        """
        return {"where": list(self.where), "removed": self.removed, "searched": self.searched}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Deserialize a filter and its counts.

        Args:
            stored: An object that `to_json` returned.

        Returns:
            A value equal to the serialized one.
        """
        return cls(where=tuple(stored["where"]), removed=stored["removed"], searched=stored["searched"])


@dataclass(frozen=True)
class Candidate:
    """One rank of a candidate list: a subject, with their best-scoring photo.

    Attributes:
        rank: The position in the list, from 1.
        score: The similarity score. Higher is more similar.
        chance: The estimated false positive identification rate (FPIR) at `score`: how often some non-mated subject
            in such a gallery would score as high. It is not the probability that this candidate is non-mated. It is
            never below 0.001, and is `None` if too few subjects were searched.
        photo: The subject's best-scoring photo.
        channels: Each channel's term of the score, and any cohort normalization term as `correction`. They sum to
            the score.
        missing: The filtered columns in which the subject has no value, and which therefore did not exclude them.
        other_subjects: The other subjects who are enrolled with the same image. An image takes only one rank.
        other_photos: The photo of that image for each of `other_subjects`.
    """

    rank: int
    score: float
    chance: float | None
    photo: Photo
    channels: dict[str, float]
    missing: tuple[str, ...] = ()
    other_subjects: tuple[str, ...] = ()
    other_photos: tuple[Photo, ...] = field(default=(), repr=False)

    def with_photos(self, photos: Sequence[Photo]) -> Self:
        """Replace the candidate's photos.

        Args:
            photos: One or more copies of one image. Only the first photo of each subject is used.

        Returns:
            A copy whose `photo` is the first of `photos`, and whose `other_photos` are those of other subjects.
        """
        photos_by_subject = dict[str, Photo]()
        for photo in photos:
            photos_by_subject.setdefault(photo.subject, photo)
        first_photo, *other_photos = photos_by_subject.values()
        other_subjects = tuple(photo.subject for photo in other_photos)
        return replace(self, photo=first_photo, other_subjects=other_subjects, other_photos=tuple(other_photos))

    @property
    def photos(self) -> tuple[Photo, ...]:
        """`photo`, followed by `other_photos`."""
        return self.photo, *self.other_photos

    @property
    def subject(self) -> str:
        """The subject's name."""
        return self.photo.subject

    @property
    def image(self) -> str:
        """The path or name of the photo's file at enrollment."""
        return self.photo.image

    @property
    def stands_out(self) -> bool:
        """Whether `chance` is known and at most 0.05."""
        return self.chance is not None and self.chance <= MAX_SIGNIFICANT_FPIR

    @property
    def chance_text(self) -> str:
        """`chance` as a percentage for display, or `"-"` if it is unknown."""
        return format_fpir(self.chance)


def format_fpir(estimated_fpir: float | None) -> str:
    """Return `estimated_fpir` as a percentage, with no more precision than its calibration supports."""
    if estimated_fpir is None:
        return "-"
    if estimated_fpir <= MIN_REPORTED_FPIR:
        return "<0.1%"
    if estimated_fpir > MAX_INFORMATIVE_FPIR:
        return ">99%"
    return f"{estimated_fpir:.1%}" if estimated_fpir < 0.01 else f"{estimated_fpir:.0%}"


class StoredSearch(NamedTuple):
    """The data that a case stores with a result, which explains its scores after the gallery has changed.

    Attributes:
        comparisons_by_rank: The comparison of each remaining candidate.
        removed_ranks: The ranks of the candidates who have been erased since.
        model_info: The description of the model in reports.
        time: The time of the search, in ISO 8601 format and UTC.
        user: The user who ran the search.
    """

    comparisons_by_rank: Mapping[int, Comparison]
    removed_ranks: Sequence[int]
    model_info: dict[str, Any]
    time: str
    user: str


@dataclass(frozen=True, eq=False)
class Result:
    """The result of one search.

    Attributes:
        probes: The probe's face, or several faces of one person.
        candidates: The candidate list, best first.
        notices: The caveats that must be shown wherever the candidates are.
        query: The settings, with the `modality` and `aligned` values that were used. It repeats the search.
        encodings: The features of each face in `probes`.
        fingerprint: The fingerprint of the model that extracted `encodings`.
        lineage: That model's fingerprint before any reference subject was erased from it.
        scope: The gallery's size and version at the time of the search.
        filter: The effect of `query.where`, or `None` if there was no filter.
        pictures: The probe images as they were passed in.
        stored: Set if the result was loaded from a case. It then has no `encodings` or `pictures`.
    """

    probes: list[Face] = field(repr=False)
    candidates: list[Candidate]
    notices: list[Notice]
    query: Query
    encodings: list[FaceTemplate] = field(repr=False)
    fingerprint: str = field(repr=False)
    lineage: str = field(repr=False)
    scope: SearchScope
    filter: Filtered | None = None
    pictures: Sequence[Picture] = field(default=(), repr=False)
    stored: StoredSearch | None = field(default=None, repr=False)

    @property
    def probe(self) -> Face:
        """The first face in `probes`."""
        return self.probes[0]

    @property
    def ignored(self) -> tuple[str, ...]:
        """The names of the ignored regions and mask images."""
        return self.query.ignored

    def to_json(self) -> dict[str, Any]:
        """Serialize the result.

        Returns:
            The object that `ghfr search --json` prints. Keys that do not apply are omitted.
        """
        output: dict[str, Any] = {
            "probe": self.probe.image,
            "modality": self.query.modality,
            "candidates": [self._serialize_candidate(candidate) for candidate in self.candidates],
        }
        if self.probe.page:
            output["page"] = self.probe.page
        if self.probe.number:
            output["face"] = self.probe.number
        output |= serialize_notices(self.notices)
        if len(self.probes) > 1:
            output["probes"] = [probe.image for probe in self.probes]
        if self.filter:
            output["filter"] = self.filter.to_json()
        if self.ignored:
            output["ignored"] = list(self.ignored)
        return output

    def _serialize_candidate(self, candidate: Candidate) -> dict[str, Any]:
        output: dict[str, Any] = {
            "rank": candidate.rank,
            "subject": candidate.subject,
            "score": candidate.score,
            "chance": candidate.chance,
            "image": candidate.image,
            "channels": candidate.channels,
        }
        if self.filter:
            output["missing"] = list(candidate.missing)
        if candidate.other_subjects:
            output["other_subjects"] = list(candidate.other_subjects)
        return output
