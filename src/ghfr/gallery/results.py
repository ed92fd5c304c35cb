"""The result types of enrollment and of gallery queries, and their JSON form."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal

from ghfr.inputs.text_normalization import escape_control_characters
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.errors import Failure
from ghfr.runtime.notices import Notice
from ghfr.search.results import Photo

LabelWarningKind = Literal["stranger", "alias", "profile"]
_MAX_NOTICE_ITEMS = 20


@dataclass(frozen=True)
class Doubt:
    """A label warning: a possible fault in an enrolled photo, for a user to review. The photo is still searched.

    Attributes:
        kind: `"stranger"` if the photo matches none of its subject's other photos, `"alias"` if it matches a photo of
            another subject, and `"profile"` if it is not a frontal view.
        photo: The suspect photo.
        other: The photo that it was compared with, or `None` for a profile.
        likeness: The cosine similarity of the two photos' embeddings. It is 1 for copies of one image. It is `None`
            for a profile, and for a photo that replaces `other` in a gallery without a face network.
    """

    kind: LabelWarningKind
    photo: Photo
    other: Photo | None = None
    likeness: float | None = None

    def __str__(self) -> str:
        suspect, other = _describe_photo(self.photo), self.other
        if other is None:
            return f"{suspect} is a profile, or turned far from the front, so searches will seldom find it."
        if self.kind == "stranger" and self.likeness is None:
            return f"{suspect} replaces their photo {other.id}, and the gallery has no network to compare the two."
        if self.kind == "stranger":
            return f"{suspect} does not look like their photo {other.id} ({other.image})."
        relation = "is the same image as" if self.likeness == 1 else "looks like"
        return f"{suspect} {relation} photo {other.id} of {other.subject!r} ({other.image})."


@dataclass(frozen=True)
class Change:
    """One change that an enrollment makes to one photo.

    Attributes:
        what: `"add"` for a new photo, `"move"` for another subject, `"landmarks"` for a realignment, or `"cell"` for
            a metadata value.
        subject: The photo's subject after the change.
        image: The name of the input image.
        old: The previous subject name, landmarks or cell value. `None` is an absent value.
        new: The new subject name, landmarks or cell value. `None` is an absent value.
        column: The column name of a `"cell"` change.
    """

    what: Literal["add", "move", "landmarks", "cell"]
    subject: str
    image: str
    old: Any = None
    new: Any = None
    column: str | None = None

    @property
    def detail(self) -> str:
        """A short description of a `"cell"` or `"move"` change. It is empty for the other kinds."""
        if self.what == "cell":
            return f"{self.column}: {self.old or '(blank)'} → {self.new or '(blank)'}"
        return f"from {self.old}" if self.what == "move" else ""


@dataclass(frozen=True)
class Misfit:
    """A type mismatch: a cell that cannot be parsed as its column's type. It is stored, and filters treat it as blank.

    Attributes:
        image: The name of the input image.
        column: The normalized column name.
        value: The cell's text.
        type: The column's type: `"number"`, `"date"` or `"height"`.
    """

    image: str
    column: str
    value: str
    type: str


@dataclass
class Enrolment:
    """The result of an enrollment or a sync. In a dry run, it is the predicted result.

    Attributes:
        added: The number of new photos.
        to_known_people: How many of those belong to a subject that was already enrolled.
        unchanged: The number of photos that were already enrolled and did not change.
        updated: The number of enrolled photos whose metadata, landmarks or subject changed.
        failures: The images that could not be enrolled.
        changes: Every addition and update.
        doubts: The new label warnings.
        misfits: The stored cells that do not match their column's type.
        kept_out: The subjects of the manifest rows that were skipped because the subject or the image was erased.
        left: After a sync, the subjects that are no longer in the export and have no photo from another source.
        left_photos: After a sync, the other subjects' photos that are no longer in the export.
        replaced: The ids of those `left_photos` whose file now holds another image.
        removed: The number of photos that `remove_missing` erased.
        retained: The photos that are no longer in the export, but that `remove_missing` does not erase: their
            replacement is unusable or has a label warning, or a user has moved them. With `remove_missing`, they are
            not in `left_photos`.
    """

    added: int = 0
    to_known_people: int = 0
    unchanged: int = 0
    updated: int = 0
    failures: list[Failure] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list, repr=False)
    doubts: list[Doubt] = field(default_factory=list)
    misfits: list[Misfit] = field(default_factory=list)
    kept_out: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    left_photos: list[Photo] = field(default_factory=list)
    replaced: list[int] = field(default_factory=list)
    removed: int = 0
    retained: list[Photo] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        """Convert the result to the JSON object that `ghfr sync --json` prints.

        Returns:
            A dictionary with one key for each attribute, which shares no mutable value with this result.
        """
        return {
            "added": self.added,
            "to_known_people": self.to_known_people,
            "unchanged": self.unchanged,
            "updated": self.updated,
            "failures": [failure.to_json() for failure in self.failures],
            "changes": [_serialize_change(change) for change in self.changes],
            "doubts": [serialize_label_warning(warning) for warning in self.doubts],
            "misfits": [_serialize_type_mismatch(mismatch) for mismatch in self.misfits],
            "kept_out": list(self.kept_out),
            "left": list(self.left),
            "left_photos": [photo.to_json() for photo in self.left_photos],
            "replaced": list(self.replaced),
            "removed": self.removed,
            "retained": [photo.to_json() for photo in self.retained],
        }

    @property
    def notices(self) -> list[Notice]:
        """One notice for each of `misfits`, `kept_out`, `doubts` and `retained` that is not empty."""
        sections = [
            (
                NoticeCode.MISFITS,
                "These cells do not match their column's type, so filters treat them as blank",
                [f"{cell.image}: {cell.column} is {cell.value!r}, which is not a {cell.type}" for cell in self.misfits],
            ),
            (
                NoticeCode.KEPT_OUT,
                "These subjects, or photos of them, were erased. Their rows are skipped unless they are readmitted",
                self.kept_out,
            ),
            (
                NoticeCode.DOUBT,
                "These photos are enrolled, but in doubt. `ghfr doubts` and the workbench list them",
                [str(warning) for warning in self.doubts],
            ),
            (
                NoticeCode.RETAINED,
                "These photos have left the export, but are not erased, since they were moved manually or their "
                "replacement is unusable or in doubt. See `ghfr doubts`, or use `ghfr remove --photo`",
                [_describe_photo(photo) for photo in self.retained],
            ),
        ]
        return [Notice(_format_list(heading, items), code) for code, heading, items in sections if items]


@dataclass(frozen=True)
class People:
    """One page of a gallery's subjects.

    Attributes:
        total: The number of matching subjects on all pages.
        photos: The photos of each subject on this page, by subject name.
    """

    total: int
    photos: dict[str, list[Photo]]


def serialize_label_warning(warning: Doubt) -> dict[str, Any]:
    """Return the JSON object of `warning`."""
    return {
        "kind": warning.kind,
        "photo": warning.photo.to_json(),
        "other": None if warning.other is None else warning.other.to_json(),
        "likeness": warning.likeness,
    }


def _serialize_change(change: Change) -> dict[str, Any]:
    return {
        "what": change.what,
        "subject": change.subject,
        "image": change.image,
        "old": deepcopy(change.old),
        "new": deepcopy(change.new),
        "column": change.column,
    }


def _serialize_type_mismatch(mismatch: Misfit) -> dict[str, Any]:
    return {"image": mismatch.image, "column": mismatch.column, "value": mismatch.value, "type": mismatch.type}


def _describe_photo(photo: Photo) -> str:
    return f"Photo {photo.id} of {photo.subject!r} ({photo.image})"


def _format_list(heading: str, items: Sequence[str]) -> str:
    """Return `heading` with the number of `items`, and the first `_MAX_NOTICE_ITEMS` of them on indented lines."""
    lines = [f"{heading} ({len(items):,}):", *map(escape_control_characters, items[:_MAX_NOTICE_ITEMS])]
    if len(items) > _MAX_NOTICE_ITEMS:
        lines.append(f"and {len(items) - _MAX_NOTICE_ITEMS:,} more")
    return "\n  ".join(lines)
