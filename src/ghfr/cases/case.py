"""The public interface to one case."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import Any

from ghfr.cases import blind_review, probe_settings, probes, shortlist, stored_search
from ghfr.cases.blind_review import Opinion, Question, Review
from ghfr.cases.case_transaction import CaseTransaction, open_case
from ghfr.cases.probe_settings import ProbeSettings
from ghfr.cases.probes import Probe
from ghfr.cases.shortlist import Entry
from ghfr.cases.stored_search import Record
from ghfr.cases.summaries import Contents, Summary, build_contents, build_summary
from ghfr.cases.validation import apply_note_edit, validate_note, validate_unused_reference
from ghfr.gallery.audited_search import resolve_search_query
from ghfr.gallery.gallery import Gallery, get_gallery_store
from ghfr.gallery.storage import audit_log, digests
from ghfr.gallery.storage.audit_context import bind_context_fields
from ghfr.gallery.storage.cases.case_database import DELETE_CASE_ACTION
from ghfr.gallery.storage.cases.rows import CaseStatus, Verdict
from ghfr.inputs.sample_discovery import Inputs, get_single_sample, list_probes
from ghfr.inputs.text_normalization import casefold_text
from ghfr.preprocessing.previews import decode_pages
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import Failure, GhfrError, ImageError
from ghfr.search.query import Query
from ghfr.search.results import Result


class Case:
    """One case, which `Cases.start` or `Cases.open` returns. Each call commits at once, and sees others' commits.

    Besides the errors that it lists, a method raises `GhfrError` with the code `no_case` if the case has been deleted,
    `not_in_case` for an id that the case does not have, and `case_closed` if it would change a closed case. A user with
    a pending review can call only `summary` and the review methods, and gets `review_first` from the others.

    Attributes:
        gallery: The gallery that the case belongs to.
        id: The case's id.
    """

    def __init__(self, gallery: Gallery, id: int) -> None:
        self.gallery = gallery
        self.id = id
        self._store = get_gallery_store(gallery)

    def summary(self) -> Summary:
        """Read the case's summary, which reveals nothing to a blind reviewer.

        Returns:
            The case's status, counts and reviews.
        """
        with self._open_transaction(write=False, allow_reviewer=True) as transaction:
            return build_summary(transaction)

    def read(self) -> Contents:
        """Read the case. A later review by the current user is then not blind.

        Returns:
            All of the case except its files and candidate lists.
        """
        with self._open_as_reader() as transaction:
            return build_contents(transaction)

    def edit(
        self,
        *,
        reference: str | None = None,
        examiner: str | None = None,
        notes: str | None = None,
        before: str | None = None,
    ) -> None:
        """Change the case's reference, examiner or notes. An argument of `None` is no change.

        Args:
            reference: A new reference, which no other case may have.
            examiner: The examiner's name for reports, as free text.
            notes: The new notes.
            before: The text that `notes` was edited from. If it is passed, other users' edits since are merged in.
                Otherwise `notes` replaces them.

        Raises:
            GhfrError: If `reference` is invalid or already used, or a text exceeds 100,000 characters.
        """
        with self._open_transaction(write=True) as transaction:
            case = transaction.case
            transaction.case = replace(
                case,
                examiner=case.examiner if examiner is None else validate_note(examiner),
                notes=apply_note_edit(case.notes, notes, before),
            )
            if reference is not None:
                _rename_case(transaction, reference)

    def close(self) -> None:
        """Close the case. It can still be read and exported, but not changed, and `Cases.watch` skips it."""
        self._set_status("closed", "case close")

    def reopen(self) -> None:
        """Reopen the case, if it is closed."""
        self._set_status("open", "case reopen")

    def delete(self) -> None:
        """Erase the case with its probes, searches and notes, even if it is closed. Its audit entries are kept."""
        with self._open_transaction(write=True, allow_closed=True) as transaction:
            transaction.log_action(DELETE_CASE_ACTION)
            transaction.database.delete_case(self.id)

    def search(self, probe: Inputs, query: Query | None = None, **settings: Any) -> Record:
        """Run `Gallery.search`, and store the probe and the candidate list in the case.

        A file that the case already has with the same settings reuses that probe.

        Args:
            probe: One image or, with `same_person`, several images of one person.
            query: The search's settings as one value.
            **settings: The keyword arguments of `Gallery.search`, instead of `query`. `top` can be up to 1,000.

        Returns:
            The stored search.

        Raises:
            ImageError: If an image cannot be used, or its file exceeds 256 MB.
            GhfrError: If a setting is invalid, or the case already has 1,000 probes.
        """
        query = resolve_search_query(query, **settings)
        samples = list_probes(probe) if query.same_person else [get_single_sample(probe)]
        samples = [probes.read_into_memory(sample) for sample in samples]
        with self._enter_search_context(query):
            result = self.gallery.search(samples, query)
        return self._save_probe_and_result(result)

    def search_many(self, inputs: Inputs, query: Query | None = None, **settings: Any) -> Iterator[Record | Failure]:
        """Run `Gallery.search_many`, and store each probe and candidate list in the case.

        Args:
            inputs: Files, directories, manifests or arrays.
            query: The searches' settings as one value.
            **settings: The keyword arguments of `Gallery.search_many`, instead of `query`.

        Yields:
            The stored search of each face in order, or a `Failure` for an image that cannot be used.
        """
        query = resolve_search_query(query, **settings)
        for sample in list_probes(inputs):
            try:
                with self._enter_search_context(query):
                    results = list(self.gallery.search_many(probes.read_into_memory(sample), query))
            except ImageError as error:
                results = [error.failure.log_warning()]
            for result in results:
                yield result if isinstance(result, Failure) else self._save_probe_and_result(result)

    def add(self, picture: Inputs, settings: ProbeSettings | None = None) -> Probe:
        """Store an image as a probe, without searching.

        Args:
            picture: One image. Of a file with several pages, the page that it names is used, or else the first page
                with a face.
            settings: Any of the settings that `Probe.settings` lists.

        Returns:
            The new probe.

        Raises:
            ImageError: If the image cannot be decoded, or its file exceeds 256 MB.
            GhfrError: If a setting is unknown or malformed, or the case already has 1,000 probes.
        """
        sample = probes.read_into_memory(get_single_sample(picture))
        page_view = decode_pages(sample, detect=not sample.page)[0]
        sample_settings = probe_settings.serialize_image_settings(sample.landmarks, mask=None)
        sample_settings["modality"] = sample.modality
        with self._open_transaction(write=True) as transaction:
            row = probes.add_image(transaction, sample, page_view, sample_settings | (settings or {}))
            return probes.build_probe(transaction, row)

    def combine(self, parts: Sequence[int], settings: ProbeSettings | None = None) -> Probe:
        """Create a probe that searches several images as one person. It has its own filter and shortlist.

        Args:
            parts: The ids of 2 to 16 of the case's image probes.
            settings: Any of `where`, `modality`, `aligned` and `top`.

        Returns:
            The new probe.

        Raises:
            GhfrError: If `parts` has too few or too many ids or includes a combination, or a setting is invalid.
        """
        with self._open_transaction(write=True) as transaction:
            return probes.build_probe(transaction, probes.add_combination(transaction, parts, settings or {}))

    def change(
        self,
        probe: int,
        settings: ProbeSettings | None = None,
        *,
        before: ProbeSettings | None = None,
        removed: bool | None = None,
    ) -> Probe:
        """Change a probe's settings, or remove or restore it.

        Args:
            probe: The probe's id.
            settings: The settings to change, among those that `Probe.settings` lists.
            before: The values that `settings` was edited from. Other users' edits to the lists in it are merged in.
            removed: The new value of `Probe.removed`, or `None` for no change.

        Returns:
            The updated probe.

        Raises:
            GhfrError: If a setting is unknown or malformed.
        """
        with self._open_transaction(write=True) as transaction:
            row = probes.update_probe(transaction, transaction.get_probe(probe), settings or {}, before or {}, removed)
            return probes.build_probe(transaction, row)

    def run(self, probe: int) -> Record:
        """Search with a stored probe and its current settings, and store the candidate list.

        Args:
            probe: The probe's id.

        Returns:
            The stored search.

        Raises:
            ImageError: If an image cannot be used with its settings.
            GhfrError: If the probe's filter or modality does not apply to the gallery.
        """
        with self._open_transaction(write=False) as transaction:
            row = transaction.get_probe(probe)
            settings = probes.snapshot_settings(transaction, row)
            samples = probes.load_samples(transaction, row, settings)
        query = settings.to_query()
        with self._enter_search_context(query):
            record = Record.from_result(self.gallery, self.gallery.search(samples, query))
        with self._open_transaction(write=True) as transaction:
            return stored_search.save_record(self._store, transaction, probe, settings, record)

    def record(self, search: int) -> Record:
        """Load a stored search.

        Args:
            search: The search's id.

        Returns:
            The search as the examiner saw it, without the candidates who have been erased since.
        """
        with self._open_as_reader() as transaction:
            return stored_search.load_record(transaction, search)

    def file(self, probe: int, *, preview: bool = False) -> bytes:
        """Read a probe's file.

        Args:
            probe: The probe's id.
            preview: Whether to return a JPEG of the decoded image instead.

        Returns:
            The file's original bytes, or the JPEG.

        Raises:
            GhfrError: If the probe is a combination.
        """
        with self._open_as_reader() as transaction:
            row = transaction.get_probe(probe)
            if row.is_combination:
                message = f"Probe {probe} is a combination, and has no file. Its parts are the probes {row.part_ids}."
                raise GhfrError(message, code=ErrorCode.NOT_IN_CASE)
            return transaction.read_file(row.preview_sha256 if preview else row.file_sha256)

    def shortlist(self, probe: int, photo: int, note: str | None = None, *, before: str | None = None) -> Entry:
        """Add a photo's subject to a probe's shortlist.

        Args:
            probe: The probe's id.
            photo: The photo's id.
            note: The entry's new note, or `None` for no change.
            before: The text that `note` was edited from, as in `edit`.

        Returns:
            The subject's entry. Each subject has only one on a shortlist.

        Raises:
            GhfrError: If the gallery has no such photo, or `note` exceeds 100,000 characters.
        """
        with self._open_transaction(write=True) as transaction:
            probe_row = transaction.get_probe(probe)
            row = shortlist.find_or_add_entry(transaction, probe_row, transaction.catalog.get_photo(photo))
            row = shortlist.update_entry(transaction, row, is_listed=True, note=note, base_note=before)
            return shortlist.build_entry(transaction, row)

    def amend(
        self, entry: int, *, listed: bool | None = None, note: str | None = None, before: str | None = None
    ) -> Entry:
        """Change a shortlist entry.

        Args:
            entry: The entry's id.
            listed: False to take it off the shortlist, True to put it back, or `None` for no change.
            note: Its new note, or `None` for no change.
            before: The text that `note` was edited from, as in `edit`.

        Returns:
            The updated entry.

        Raises:
            GhfrError: If `note` exceeds 100,000 characters.
        """
        with self._open_transaction(write=True) as transaction:
            row = transaction.get_shortlist_entry(entry)
            row = shortlist.update_entry(transaction, row, is_listed=listed, note=note, base_note=before)
            return shortlist.build_entry(transaction, row)

    def ask_review(self, reviewer: str) -> Review:
        """Request a second examiner's independent review of the shortlists.

        Args:
            reviewer: The reviewer's name, which may be the current user's. The shortlists must have an entry by
                someone else. If the gallery has users, any other reviewer must be one of them.

        Returns:
            The reviewer's pending review, which is new unless they already had one.

        Raises:
            GhfrError: If `reviewer` is not a user, or there is nothing for them to review.
        """
        with self._open_transaction(write=True, allow_reviewer=True) as transaction:
            return blind_review.build_review(blind_review.request_review(transaction, reviewer))

    def withdraw_review(self, review: int) -> None:
        """Cancel a pending review, even if the case is closed.

        Args:
            review: The review's id.

        Raises:
            GhfrError: If the review has already been submitted.
        """
        with self._open_transaction(write=True, allow_closed=True, allow_reviewer=True) as transaction:
            blind_review.withdraw_review(transaction, review)

    def questions(self) -> list[Question]:
        """List the entries of the current user's pending review.

        Returns:
            Each entry's faces, without notes, ranks or scores, ordered by probe and then by subject name.

        Raises:
            GhfrError: If the current user has no pending review.
        """
        with self._open_transaction(write=False, allow_reviewer=True) as transaction:
            return blind_review.list_questions(transaction)

    def answer(
        self, entry: int, verdict: Verdict | None = None, note: str | None = None, *, before: str | None = None
    ) -> Opinion:
        """Save the current user's opinion of one entry. Nobody else sees it until `give_review`.

        Args:
            entry: The entry's id.
            verdict: `"agree"`, `"unsure"` or `"disagree"`, or `None` for no change.
            note: The reviewer's new note, or `None` for no change.
            before: The text that `note` was edited from, as in `edit`.

        Returns:
            The saved opinion.

        Raises:
            GhfrError: If the current user has no pending review, `verdict` is invalid, or the subject has been erased.
        """
        with self._open_transaction(write=True, allow_reviewer=True) as transaction:
            return blind_review.save_answer(transaction, entry, verdict, note, before)

    def give_review(self) -> None:
        """Submit the current user's pending review, which makes it final.

        Raises:
            GhfrError: If the current user has no pending review, or a question has no verdict.
        """
        with self._open_transaction(write=True, allow_reviewer=True) as transaction:
            blind_review.submit_review(transaction)

    def dismiss(self, alert: int) -> None:
        """Dismiss an alert, even if the case is closed. It remains in the case's contents and report.

        Args:
            alert: The alert's id.
        """
        with self._open_transaction(write=True, allow_closed=True) as transaction:
            row = transaction.get_alert(alert)
            transaction.database.alerts.update(replace(row, is_dismissed=True))
            transaction.log_action("case dismiss alert", photo=row.photo_id)

    def log(self) -> Iterator[dict[str, Any]]:
        """Read the case's entries in the audit log, under any reference that it has had.

        Returns:
            An iterator over the entries, oldest first, in the form of `Gallery.log`.
        """
        with self._open_as_reader() as transaction:
            log_filter = audit_log.AuditLogFilter(case_digest=digests.hash_case_reference(transaction.case.uuid))
        return audit_log.iter_entries(self._store.directory, log_filter)

    def log_export(self, kind: str, content: bytes, **details: Any) -> None:
        """Record in the audit log that a file was exported from this case.

        Args:
            kind: The kind of file.
            content: The file's bytes, whose SHA-256 is logged.
            **details: Further fields of the audit entry.
        """
        with self._open_transaction(write=False) as transaction:
            case_tag = transaction.create_audit_tag()
        with bind_context_fields(case=case_tag):
            self.gallery.log_export(kind, content, **details)

    def _open_transaction(
        self, *, write: bool, allow_closed: bool = False, allow_reviewer: bool = False
    ) -> AbstractContextManager[CaseTransaction]:
        return open_case(self._store, self.id, write=write, allow_closed=allow_closed, allow_reviewer=allow_reviewer)

    def _open_as_reader(self) -> AbstractContextManager[CaseTransaction]:
        """Open a read transaction, after recording a user's first read, since their later review is not blind."""
        with self._open_transaction(write=False) as transaction:
            is_first_read = not transaction.is_read_by_current_user()
        if is_first_read:
            # The error is suppressed because the gallery may be read-only.
            with suppress(GhfrError), self._open_transaction(write=True, allow_closed=True) as transaction:
                transaction.log_action("case read")
        return self._open_transaction(write=False)

    def _set_status(self, status: CaseStatus, audit_action: str) -> None:
        with self._open_transaction(write=True, allow_closed=True) as transaction:
            if transaction.case.status != status:
                transaction.case = replace(transaction.case, status=status)
                transaction.log_action(audit_action)

    @contextmanager
    def _enter_search_context(self, query: Query) -> Iterator[None]:
        """Check that the case can store a search with `query`, and attribute the block's audit entries to the case."""
        probe_settings.check_top_k(query)
        with self._open_transaction(write=False) as transaction:
            transaction.require_open()
            case_tag = transaction.create_audit_tag()
        with bind_context_fields(case=case_tag):
            yield

    def _save_probe_and_result(self, result: Result) -> Record:
        """Store `result`, with a probe for each of its images and, if there are several, for their combination."""
        record = Record.from_result(self.gallery, result)
        faces = result.probes
        masks = result.query.resolve_masks(len(faces))
        page_views = [
            decode_pages(replace(sample, page=face.page), detect=False)[0]
            for sample, face in zip(result.pictures, faces, strict=True)
        ]
        search_settings = probe_settings.serialize_search_settings(result.query)
        is_combination = len(faces) > 1
        # `where` and `top` belong to the combination, and not to its parts.
        inherited_keys = ("modality", "aligned") if is_combination else tuple(search_settings)
        inherited_settings = {key: search_settings[key] for key in inherited_keys}

        with self._open_transaction(write=True) as transaction:
            images = []
            for sample, face, page_view, mask in zip(result.pictures, faces, page_views, masks, strict=True):
                settings = inherited_settings | probe_settings.serialize_image_settings(face.landmarks, mask)
                images.append(probes.find_or_add_image(transaction, sample, face, page_view, settings))
            if is_combination:
                probe = probes.find_or_add_combination(transaction, [image.id for image in images], search_settings)
            else:
                probe = images[0]
            return stored_search.save_record(
                self._store, transaction, probe.id, probes.snapshot_settings(transaction, probe), record
            )


def _rename_case(transaction: CaseTransaction, reference: str) -> None:
    old_reference = transaction.case.reference
    reference = validate_unused_reference(transaction.database, reference, transaction.case.id)
    if reference != old_reference:
        transaction.case = replace(transaction.case, reference=reference, casefolded_reference=casefold_text(reference))
        transaction.log_action("case rename", old=old_reference)
