"""A second examiner's review of a case's shortlists, given without seeing notes, ranks or scores."""

from dataclasses import dataclass, field, replace
from typing import Any, get_args

from ghfr.cases import stored_search
from ghfr.cases.case_transaction import CaseTransaction
from ghfr.cases.users import get_user_row
from ghfr.cases.validation import apply_note_edit, validate_name
from ghfr.gallery.storage.audit_context import get_current_user, is_current_user
from ghfr.gallery.storage.audit_entries import get_timestamp
from ghfr.gallery.storage.cases.rows import ReviewAnswer, ReviewRow, ShortlistRow, Verdict
from ghfr.inputs.text_normalization import casefold_text
from ghfr.preprocessing.aligned_face import Face
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.search.results import Photo

_VERDICTS = get_args(Verdict)


@dataclass(frozen=True)
class Opinion:
    """A reviewer's opinion on whether a shortlisted subject is worth following up.

    Attributes:
        reviewer: The reviewer's name.
        verdict: `"agree"`, `"unsure"` or `"disagree"`, or `None` if they have only written a note.
        note: The reviewer's note.
    """

    reviewer: str
    verdict: Verdict | None
    note: str

    def to_json(self) -> dict[str, Any]:
        """Serialize the opinion.

        Returns:
            An item of a shortlist entry's `opinions` in the output of `ghfr case show --json`.
        """
        return {"reviewer": self.reviewer, "verdict": self.verdict, "note": self.note}


@dataclass(frozen=True)
class Review:
    """A pending or submitted review of a case's shortlists. Times are in ISO 8601 format and UTC.

    Attributes:
        id: The review's id.
        reviewer: The reviewer's name.
        asked_by: The user who requested it.
        asked: When it was requested.
        given: When it was submitted, or `None` while it is pending.
        blind: Whether the reviewer had never opened the case when it was requested.
    """

    id: int
    reviewer: str
    asked_by: str
    asked: str
    given: str | None
    blind: bool

    def to_json(self) -> dict[str, Any]:
        """Serialize the review.

        Returns:
            An item of `reviews` in the output of `ghfr case show --json`.
        """
        return {
            "id": self.id,
            "reviewer": self.reviewer,
            "asked_by": self.asked_by,
            "asked": self.asked,
            "given": self.given,
            "blind": self.blind,
        }


@dataclass(frozen=True, eq=False)
class Question:
    """All that a reviewer sees of one shortlist entry.

    Attributes:
        entry: The entry's id.
        probes: The probe's faces, as its last search used them.
        subject: The shortlisted subject's name.
        photo: The shortlisted photo.
        verdict: The reviewer's saved verdict, or `None` if there is none yet.
        note: The reviewer's saved note.
    """

    entry: int
    probes: list[Face] = field(repr=False)
    subject: str
    photo: Photo
    verdict: Verdict | None
    note: str


def build_review(row: ReviewRow) -> Review:
    """Return the public form of the review `row`."""
    return Review(
        id=row.id,
        reviewer=row.reviewer,
        asked_by=row.requested_by,
        asked=row.requested_at,
        given=row.submitted_at,
        blind=row.is_blind,
    )


def list_submitted_opinions(transaction: CaseTransaction, entry: ShortlistRow) -> list[Opinion]:
    """Return the opinions on `entry`, except those of pending reviews."""
    reviewers_by_id = {review.id: review.reviewer for review in transaction.list_reviews() if not review.is_pending}
    return [
        Opinion(reviewers_by_id[review_id], answer.verdict, answer.note)
        for review_id, answer in entry.answers_by_review_id.items()
        if review_id in reviewers_by_id
    ]


def is_reviewable_by(transaction: CaseTransaction, reviewer: str) -> bool:
    """Return whether the case has a reviewable entry that someone other than `reviewer` created."""
    return any(
        casefold_text(entry.editors[0]) != casefold_text(reviewer) for entry, _ in _list_reviewable_entries(transaction)
    )


def request_review(transaction: CaseTransaction, reviewer: str) -> ReviewRow:
    """Return the pending review by `reviewer`, which is created if they have none."""
    reviewer = _resolve_reviewer_name(transaction, reviewer)
    if not is_reviewable_by(transaction, reviewer):
        message = f"There is nothing for {reviewer} to review: the shortlist has no entry by another examiner."
        raise GhfrError(message, code=ErrorCode.NOTHING_TO_REVIEW)
    for review in transaction.list_reviews():
        if review.is_pending and casefold_text(review.reviewer) == casefold_text(reviewer):
            return review
    transaction.log_action("case ask review", reviewer=reviewer)
    new_review = ReviewRow(
        case_id=transaction.case.id,
        reviewer=reviewer,
        requested_by=get_current_user(),
        requested_at=get_timestamp(),
        is_blind=casefold_text(reviewer) not in map(casefold_text, transaction.case.readers),
    )
    return transaction.database.reviews.insert(new_review)


def withdraw_review(transaction: CaseTransaction, review_id: int) -> None:
    """Delete the pending review `review_id`."""
    review = transaction.database.reviews.find_in_case(transaction.case.id, review_id)
    if review is None or not review.is_pending:
        message = f"The case has no pending review {review_id!r}. A submitted review cannot be withdrawn."
        raise GhfrError(message, code=ErrorCode.NOT_IN_CASE)
    transaction.database.reviews.delete(review.id)
    transaction.log_action("case withdraw review", reviewer=review.reviewer)


def list_questions(transaction: CaseTransaction) -> list[Question]:
    """Return the current user's questions by probe and subject name. The order of shortlisting would reveal ranks."""
    review = _get_pending_review(transaction)
    faces_by_probe_id: dict[int, list[Face]] = {}
    questions = []
    for entry, photo in _list_reviewable_entries(transaction):
        if entry.probe_id not in faces_by_probe_id:
            search = transaction.get_search(transaction.get_probe(entry.probe_id).last_search_id or 0)
            faces_by_probe_id[entry.probe_id] = stored_search.load_probe_faces(transaction, search)
        verdict, note = entry.get_answer(review.id)
        questions.append(Question(entry.id, faces_by_probe_id[entry.probe_id], photo.subject, photo, verdict, note))
    return questions


def save_answer(
    transaction: CaseTransaction, entry_id: int, verdict: Verdict | None, note: str | None, base_note: str | None
) -> Opinion:
    """Store the current user's `verdict` and `note`, merged against `base_note`. A value of `None` is no change."""
    review = _get_pending_review(transaction)
    entry = transaction.get_shortlist_entry(entry_id)
    if verdict is not None and verdict not in _VERDICTS:
        raise GhfrError(f"`verdict` must be agree, unsure or disagree, not {verdict!r}.", code=ErrorCode.BAD_SETTING)
    if not transaction.find_linked_photo(entry):
        message = f"The person in shortlist entry {entry.id} has been removed from the gallery."
        raise GhfrError(message, code=ErrorCode.NO_PHOTO)
    stored_answer = entry.get_answer(review.id)
    answer = ReviewAnswer(verdict or stored_answer.verdict, apply_note_edit(stored_answer.note, note, base_note))
    answers_by_review_id = entry.answers_by_review_id | {review.id: answer}
    transaction.database.shortlist.update(replace(entry, answers_by_review_id=answers_by_review_id))
    return Opinion(review.reviewer, answer.verdict, answer.note)


def submit_review(transaction: CaseTransaction) -> None:
    """Finalize the current user's pending review, which must have a verdict on every reviewable entry."""
    review = _get_pending_review(transaction)
    verdicts = [entry.get_answer(review.id).verdict for entry, _ in _list_reviewable_entries(transaction)]
    if None in verdicts:
        message = (
            f"Give a verdict on everyone first: {verdicts.count(None):,} of {len(verdicts):,} have none. "
            "The shortlist may have grown."
        )
        raise GhfrError(message, code=ErrorCode.UNANSWERED)
    transaction.database.reviews.update(replace(review, submitted_at=get_timestamp()))
    transaction.add_reader(review.reviewer)
    verdict_counts = {verdict: verdicts.count(verdict) for verdict in _VERDICTS}
    transaction.log_action("case review", blind=review.is_blind, **verdict_counts)


def _resolve_reviewer_name(transaction: CaseTransaction, reviewer: str) -> str:
    """Return the stored name of the user `reviewer`. The current user, and anyone if there are no users, need none."""
    reviewer = validate_name(reviewer, "reviewer's name")
    users = transaction.database.users
    if not users.list_all() or (is_current_user(reviewer) and not users.find_by_name(reviewer)):
        return reviewer
    return get_user_row(transaction.database, reviewer).name


def _list_reviewable_entries(transaction: CaseTransaction) -> list[tuple[ShortlistRow, Photo]]:
    """Return the listed entries of active, searched probes that still have their photos, by probe and subject name."""
    probe_ids = {probe.id for probe in transaction.list_active_probes() if probe.last_search_id}
    entries_with_photos = [
        (entry, photo)
        for entry in transaction.list_shortlist_entries()
        if entry.is_listed and entry.probe_id in probe_ids and entry.has_shortlisted_photo
        if (photo := transaction.find_linked_photo(entry))
    ]
    return sorted(entries_with_photos, key=lambda pair: (pair[0].probe_id, pair[1].subject))


def _get_pending_review(transaction: CaseTransaction) -> ReviewRow:
    review = transaction.find_pending_review()
    if review is None:
        message = f"You have no pending review of the case {transaction.case.reference}."
        raise GhfrError(message, code=ErrorCode.NO_REVIEW)
    return review
