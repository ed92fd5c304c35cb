"""The two read-only views of a case: its summary for lists, and its full contents."""

from dataclasses import dataclass
from typing import Any, Literal

from ghfr.cases.alerts import Alert, build_alerts
from ghfr.cases.blind_review import Review, build_review, is_reviewable_by
from ghfr.cases.case_transaction import CaseTransaction
from ghfr.cases.probe_settings import SettingsSnapshot
from ghfr.cases.probes import Probe, build_probe
from ghfr.cases.shortlist import Entry, build_entry
from ghfr.gallery.storage.audit_context import get_current_user
from ghfr.gallery.storage.cases.rows import CaseStatus, SearchRow

ReviewStatus = Literal["awaited", "possible"]


@dataclass(frozen=True)
class Tried:
    """The summary of one stored search. `Case.record` loads its candidates.

    Attributes:
        id: The search's id.
        number: Its position among the case's searches, from 1.
        probe: The probe's id.
        time: The time of the search, in ISO 8601 format and UTC.
        user: The user who ran it.
        where: Its filter conditions.
        ignored: The names of its ignored regions and mask images.
    """

    id: int
    number: int
    probe: int
    time: str
    user: str
    where: list[str]
    ignored: list[str]

    def to_json(self) -> dict[str, Any]:
        """Serialize the search's summary.

        Returns:
            An item of `searches` in the output of `ghfr case show --json`.
        """
        return {
            "id": self.id,
            "number": self.number,
            "probe": self.probe,
            "time": self.time,
            "user": self.user,
            "where": self.where,
            "ignored": self.ignored,
        }


@dataclass(frozen=True)
class _CaseHeader:
    """The leading fields of both `Summary` and `Contents`."""

    id: int
    reference: str
    status: CaseStatus
    user: str
    started: str
    changed: str
    revision: int

    def _serialize_header(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "reference": self.reference,
            "status": self.status,
            "user": self.user,
            "started": self.started,
            "changed": self.changed,
            "revision": self.revision,
        }


@dataclass(frozen=True)
class Summary(_CaseHeader):
    """A case as lists show it. It contains nothing that a blind reviewer must not see.

    Attributes:
        id: The case's id.
        reference: The case's reference.
        status: `"open"` or `"closed"`.
        user: The user who started it.
        started: When it was started, in ISO 8601 format and UTC.
        changed: When a user last changed it, in ISO 8601 format and UTC.
        revision: A counter that every change increments.
        probes: The number of probes that have not been removed.
        tried: The number of searches, including any that were run before the case was started.
        shortlisted: The number of listed entries on those probes' shortlists.
        alerts: The number of alerts that have not been dismissed.
        reviews: The pending and submitted reviews.
        review: `"awaited"` if the current user has a pending review, `"possible"` if they could begin a blind one,
            and otherwise `None`.
    """

    probes: int
    tried: int
    shortlisted: int
    alerts: int
    reviews: list[Review]
    review: ReviewStatus | None

    def to_json(self) -> dict[str, Any]:
        """Serialize the summary.

        Returns:
            The object that `ghfr case list --json` prints.
        """
        return {
            **self._serialize_header(),
            "probes": self.probes,
            "tried": self.tried,
            "shortlisted": self.shortlisted,
            "alerts": self.alerts,
            "reviews": [review.to_json() for review in self.reviews],
            "review": self.review,
        }


@dataclass(frozen=True)
class Contents(_CaseHeader):
    """All of a case except its files and candidate lists.

    Attributes:
        id: The case's id.
        reference: The case's reference.
        status: `"open"` or `"closed"`.
        user: The user who started it.
        started: When it was started, in ISO 8601 format and UTC.
        changed: When a user last changed it, in ISO 8601 format and UTC.
        revision: A counter that every change increments.
        examiner: The examiner's name for reports, as free text.
        notes: The case's notes.
        tried: The number of searches, including any that were run before the case was started.
        probes: All probes, including removed ones.
        searches: The stored searches, oldest first.
        shortlist: The entries of all probes' shortlists, including unlisted ones.
        reviews: The pending and submitted reviews.
        alerts: All alerts, including dismissed ones.
    """

    examiner: str
    notes: str
    tried: int
    probes: list[Probe]
    searches: list[Tried]
    shortlist: list[Entry]
    reviews: list[Review]
    alerts: list[Alert]

    def to_json(self) -> dict[str, Any]:
        """Serialize the contents.

        Returns:
            The object that `ghfr case show --json` prints.
        """
        return {
            **self._serialize_header(),
            "examiner": self.examiner,
            "notes": self.notes,
            "tried": self.tried,
            "probes": [probe.to_json() for probe in self.probes],
            "searches": [search.to_json() for search in self.searches],
            "shortlist": [entry.to_json() for entry in self.shortlist],
            "reviews": [review.to_json() for review in self.reviews],
            "alerts": [alert.to_json() for alert in self.alerts],
        }


def build_summary(transaction: CaseTransaction) -> Summary:
    """Return the summary of the transaction's case, for the current user."""
    active_probe_ids = {probe.id for probe in transaction.list_active_probes()}
    entries = transaction.list_shortlist_entries()
    return Summary(
        **_read_shared_fields(transaction),
        probes=len(active_probe_ids),
        shortlisted=sum(entry.is_listed and entry.probe_id in active_probe_ids for entry in entries),
        alerts=sum(not alert.is_dismissed for alert in transaction.list_alerts()),
        review=_get_review_status(transaction),
    )


def build_contents(transaction: CaseTransaction) -> Contents:
    """Return the contents of the transaction's case."""
    return Contents(
        **_read_shared_fields(transaction),
        examiner=transaction.case.examiner,
        notes=transaction.case.notes,
        probes=[build_probe(transaction, probe) for probe in transaction.list_probes()],
        searches=[_summarize_search(search) for search in transaction.list_searches()],
        shortlist=[build_entry(transaction, entry) for entry in transaction.list_shortlist_entries()],
        alerts=build_alerts(transaction, transaction.list_alerts()),
    )


def _read_shared_fields(transaction: CaseTransaction) -> dict[str, Any]:
    """Return the constructor arguments that `Summary` and `Contents` have in common."""
    case = transaction.case
    return {
        "id": case.id,
        "reference": case.reference,
        "status": case.status,
        "user": case.started_by,
        "started": case.started_at,
        "changed": case.changed_at,
        "revision": case.revision,
        "tried": case.prior_search_count + transaction.count_searches(),
        "reviews": [build_review(review) for review in transaction.list_reviews()],
    }


def _get_review_status(transaction: CaseTransaction) -> ReviewStatus | None:
    if transaction.find_pending_review():
        return "awaited"
    if not transaction.case.is_open or transaction.is_read_by_current_user():
        return None
    return "possible" if is_reviewable_by(transaction, get_current_user()) else None


def _summarize_search(search: SearchRow) -> Tried:
    return Tried(
        id=search.id,
        number=search.number,
        probe=search.probe_id,
        time=search.searched_at,
        user=search.searched_by,
        where=SettingsSnapshot.from_json(search.settings).search["where"],
        ignored=search.ignored_regions,
    )
