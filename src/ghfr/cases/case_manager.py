"""The public interface to all of a gallery's cases."""

import uuid
from collections.abc import Sequence
from itertools import count

from ghfr.cases.alerts import Alert, build_alerts
from ghfr.cases.case import Case
from ghfr.cases.case_transaction import CaseTransaction, open_databases
from ghfr.cases.reverse_search import Watched, run_reverse_search
from ghfr.cases.summaries import Summary, build_summary
from ghfr.cases.validation import validate_reference, validate_unused_reference
from ghfr.gallery.gallery import Gallery, get_gallery_filter_evaluator, get_gallery_store
from ghfr.gallery.storage.audit_context import get_current_user
from ghfr.gallery.storage.audit_entries import get_timestamp
from ghfr.gallery.storage.cases import case_database
from ghfr.gallery.storage.cases.case_database import CaseDatabase
from ghfr.gallery.storage.cases.rows import CaseRow, CaseStatus
from ghfr.inputs.text_normalization import casefold_text
from ghfr.metadata.diacritics import strip_diacritics
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError, check_setting
from ghfr.runtime.messages import logger

_MAX_PRIOR_SEARCH_COUNT = 10**6


class Cases:
    """A gallery's cases. References that differ only in letter case or spacing are the same.

    Args:
        gallery: The gallery in whose directory the cases are stored.
    """

    def __init__(self, gallery: Gallery) -> None:
        self._gallery = gallery
        self._store = get_gallery_store(gallery)

    def start(self, reference: str | None = None, *, unfiled: int = 0) -> Case:
        """Create a case.

        Args:
            reference: Its reference, of up to 200 characters. The default is the UTC date and a serial number.
            unfiled: The number of searches that were already run for it, which `Summary.tried` includes.

        Returns:
            The new case.

        Raises:
            GhfrError: If `reference` is invalid or already used, or `unfiled` is out of range.
        """
        check_setting("unfiled", unfiled, 0, _MAX_PRIOR_SEARCH_COUNT, is_integer=True)
        self._store.upgrade_format()
        with open_databases(self._store, write=True) as (database, catalog):
            if reference is None:
                reference = _generate_reference(database)
            reference = validate_unused_reference(database, reference)
            user_name, timestamp = get_current_user(), get_timestamp()
            case = database.cases.insert(
                CaseRow(
                    casefolded_reference=casefold_text(reference),
                    reference=reference,
                    uuid=uuid.uuid4().hex,
                    prior_search_count=unfiled,
                    started_by=user_name,
                    readers=[user_name],
                    started_at=timestamp,
                    changed_at=timestamp,
                )
            )
            CaseTransaction(database, catalog, case).log_action("case start")
        return Case(self._gallery, case.id)

    def open(self, case: str | int, *, start: bool = False) -> Case:
        """Look up a case.

        Args:
            case: The case's reference, or its id.
            start: Whether to create the case if no case has that reference.

        Returns:
            The case.

        Raises:
            GhfrError: If there is no such case, or the reference is invalid.
        """
        self._store.recover()
        with case_database.read_transaction(self._store.directory) as database:
            if isinstance(case, int):
                row = database.cases.find_by_id(case)
            else:
                row = database.cases.find_by_reference(validate_reference(case))
        if row:
            return Case(self._gallery, row.id)
        if not start or isinstance(case, int):
            raise GhfrError(f"There is no case {case!r}. See `ghfr case list`.", code=ErrorCode.NO_CASE)
        try:
            new_case = self.start(case)
        except GhfrError as error:
            if error.code != ErrorCode.CASE_EXISTS:
                raise
            return self.open(case)  # another process has just created it
        logger.info(f"Started the case {case}.")
        return new_case

    def find(
        self, text: str = "", *, status: CaseStatus | None = None, offset: int = 0, limit: int | None = None
    ) -> tuple[int, list[Summary]]:
        """List one page of the cases that match a text.

        Args:
            text: Words that must all occur in the reference, the notes, the name of the user who started the case, or
                one probe's name. Letter case, diacritics and word order are ignored.
            status: `"open"` or `"closed"`, or `None` for both.
            offset: The number of matching cases to skip.
            limit: The maximum number of cases to return, or `None` for all.

        Returns:
            The number of matching cases, and the page. Cases with a pending review by the current user come first,
            and then the most recently changed.
        """
        terms = _normalize_text(text).replace(",", " ").split()
        with open_databases(self._store, write=False) as (database, catalog):
            reviewing_ids = {review.case_id for review in database.reviews.list_pending_for_current_user()}
            cases = [
                case
                for case in database.cases.list_all()
                if status in (None, case.status)
                and _has_all_terms(database, case, terms, include_notes=case.id not in reviewing_ids)
            ]
            cases.sort(key=lambda case: (case.id in reviewing_ids, case.changed_at, case.id), reverse=True)
            page = cases[offset:][:limit]
            return len(cases), [build_summary(CaseTransaction(database, catalog, case)) for case in page]

    def watch(self) -> Watched:
        """Compare the probes of open cases with the photos that were enrolled since the last run.

        Each subject with a new photo in a probe's top ten raises one alert, which is stored in the case.

        Returns:
            The new alerts, and the probes that could not be searched.
        """
        self._store.upgrade_format()
        return run_reverse_search(self._store, get_gallery_filter_evaluator(self._gallery))

    def alerts(self) -> list[Alert]:
        """List the alerts that have not been dismissed.

        Returns:
            The alerts of open cases, newest first, except in cases that the current user has yet to review.
        """
        alerts = []
        with open_databases(self._store, write=False) as (database, catalog):
            for row in reversed(database.alerts.list_all()):
                case = None if row.is_dismissed else database.cases.find_by_id(row.case_id)
                if case is None or not case.is_open:
                    continue
                transaction = CaseTransaction(database, catalog, case)
                if not transaction.find_pending_review():
                    alerts += build_alerts(transaction, [row])
        return alerts


def _generate_reference(database: CaseDatabase) -> str:
    """Return the first unused reference of the form `YYYY-MM-DD-N` for the current UTC date."""
    today = get_timestamp()[:10]
    references = (f"{today}-{serial_number}" for serial_number in count(1))
    return next(reference for reference in references if not database.cases.has_reference(reference))


def _has_all_terms(database: CaseDatabase, case: CaseRow, terms: Sequence[str], *, include_notes: bool) -> bool:
    """Return whether any one searchable text of `case` contains all the normalized `terms`."""
    if not terms:
        return True
    texts = [case.reference, case.started_by, *(probe.file_name for probe in database.probes.list_by_case(case.id))]
    if include_notes:
        texts.append(case.notes)
    return any(all(term in text for term in terms) for text in map(_normalize_text, texts))


def _normalize_text(text: str) -> str:
    return strip_diacritics(casefold_text(text))
