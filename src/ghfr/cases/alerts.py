"""Alerts on newly enrolled subjects who entered the top ten of an open case's probe."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ghfr.cases.case_transaction import CaseTransaction
from ghfr.cases.probes import format_probe_name
from ghfr.gallery.storage.cases.rows import AlertRow
from ghfr.search.results import Photo, format_fpir


@dataclass(frozen=True)
class Alert:
    """A newly enrolled subject who entered the top ten of a probe.

    Attributes:
        id: The alert's id.
        case: The case's id.
        reference: The case's reference.
        probe: The probe's id.
        probe_name: The probe's name.
        photo: The new photo.
        rank: The subject's rank in the full gallery at `time`, from 1.
        score: The similarity score.
        chance: The estimated false positive identification rate at `time`, as in `Candidate.chance`.
        time: When the alert was raised, in ISO 8601 format and UTC.
        dismissed: Whether an examiner has dismissed it.
    """

    id: int
    case: int
    reference: str
    probe: int
    probe_name: str
    photo: Photo
    rank: int
    score: float
    chance: float | None
    time: str
    dismissed: bool

    @property
    def subject(self) -> str:
        """The subject's current name."""
        return self.photo.subject

    @property
    def chance_text(self) -> str:
        """`chance` as a percentage for display, or `"-"` if it is unknown."""
        return format_fpir(self.chance)

    def to_json(self) -> dict[str, Any]:
        """Serialize the alert.

        Returns:
            The object that `ghfr watch --json` prints.
        """
        return {
            "id": self.id,
            "case": self.case,
            "reference": self.reference,
            "probe": self.probe,
            "probe_name": self.probe_name,
            "photo": self.photo.to_json(),
            "rank": self.rank,
            "score": self.score,
            "chance": self.chance,
            "time": self.time,
            "dismissed": self.dismissed,
            "subject": self.subject,
            "chance_text": self.chance_text,
        }


def build_alerts(transaction: CaseTransaction, rows: Iterable[AlertRow]) -> list[Alert]:
    """Return the public form of the alert `rows`, except those whose photos have been removed."""
    return [
        Alert(
            id=row.id,
            case=transaction.case.id,
            reference=transaction.case.reference,
            probe=row.probe_id,
            probe_name=format_probe_name(transaction, transaction.get_probe(row.probe_id)),
            photo=photo,
            rank=row.rank,
            score=row.score,
            chance=row.estimated_fpir,
            time=row.created_at,
            dismissed=row.is_dismissed,
        )
        for row in rows
        if (photo := transaction.find_linked_photo(row))
    ]
