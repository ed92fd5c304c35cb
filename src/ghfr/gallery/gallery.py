"""The public `Gallery` class, whose methods delegate to the gallery's subpackages."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from ghfr.gallery import audited_search, operation_logging, queries
from ghfr.gallery.audit import queries as audit_queries
from ghfr.gallery.audit.queries import OptionalDate
from ghfr.gallery.enrollment import request
from ghfr.gallery.enrollment.pipeline import run_enrollment
from ghfr.gallery.enrollment.request import SubjectNames
from ghfr.gallery.identification.explanation import explain_result
from ghfr.gallery.label_validation.label_warnings import dismiss_warning, list_open_warnings
from ghfr.gallery.maintenance import (
    backup,
    erasure,
    integrity_check,
    manual_corrections,
    model_management,
)
from ghfr.gallery.maintenance.duplicate_subjects import find_duplicate_subjects
from ghfr.gallery.maintenance.erasure_list import format_erasure_list, save_erasure_list
from ghfr.gallery.maintenance.metadata_edits import CellValues
from ghfr.gallery.results import Doubt, Enrolment, People
from ghfr.gallery.storage import descriptor_cache
from ghfr.gallery.storage.catalog import subject_lookup
from ghfr.gallery.storage.store import Store
from ghfr.inputs.manifests.column_mapping import Layout, Upload
from ghfr.inputs.sample_discovery import Inputs
from ghfr.inputs.subject_assignment import SubjectFrom
from ghfr.model.model import Model, resolve_model
from ghfr.model.presets import Preset
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.masks import MaskSpec
from ghfr.runtime.errors import Failure
from ghfr.runtime.filesystem import StrPath
from ghfr.search.comparison import Comparison
from ghfr.search.metadata_filter import FilterEvaluator
from ghfr.search.query import FilterTexts, Query
from ghfr.search.results import Photo, Result


class Gallery:
    """A self-contained directory of enrolled subjects, with one model for each probe modality.

    Every call sees what other threads and processes have committed. Reuse the object between searches, because the
    first one prepares the model. Searches and changes are recorded in the gallery's audit log, and each change is
    atomic, except that an enrollment commits in batches.

    Any method may raise `GhfrError` with the code `damaged` if stored data is corrupt, or `unavailable` if it cannot be
    accessed. Any change raises it with `not_logging` if the audit log cannot be written.

    Args:
        path: The gallery directory.
        model: A model or its file. If there is no gallery at `path`, one is created with it. An existing gallery must
            already have it.
        scheduler: The address of a Dask scheduler, whose workers then enroll and search.

    Attributes:
        path: The gallery directory, as it was given.

    Raises:
        GhfrError: If there is no gallery and no `model` (`no_gallery`), `model` is not one of the gallery's
            (`other_model`), or the gallery is from a later release (`newer_format`).
    """

    def __init__(self, path: StrPath, model: Model | StrPath | None = None, *, scheduler: str | None = None) -> None:
        self.path = Path(path)
        self._scheduler = scheduler
        self._store = Store.open(self.path.absolute(), None if model is None else resolve_model(model))
        self._filter_evaluator = FilterEvaluator()

    # Enrollment

    def enroll(
        self,
        inputs: Inputs,
        *,
        subject: str | None = None,
        subject_from: SubjectFrom | None = None,
        aligned: bool = False,
        page: int | None = None,
        face: int | None = None,
        layout: Layout | None = None,
        readmit: SubjectNames = (),
        dry_run: bool = False,
    ) -> Enrolment:
        """Enroll the photos in `inputs`, and apply the changes in any manifest's rows to photos already enrolled.

        Args:
            inputs: Files, directories, manifests, arrays or `Picture`s. By default a file's stem is its subject.
            subject: The subject of all the inputs.
            subject_from: What names the subject of a file in a subdirectory: its `"folder"` or its own `"name"`.
            aligned: Whether the images are already cropped. This must match the model's setting.
            page: The page of each file, from 1, where a manifest does not specify it.
            face: The face in each image, from 1 for the most prominent. Without it, an image with several fails.
            layout: How to read a manifest that another system wrote. The gallery stores it for later calls.
            readmit: The subjects to enroll although they, or their photos, were erased.
            dry_run: Report what would change, and change nothing. No image is decoded, so some may fail later.

        Returns:
            The counts and changes, with a `Failure` for each unusable image.

        Raises:
            GhfrError: If the arguments or a manifest are invalid.
        """
        enrollment_request = request.build_enrollment_request(
            self._store.read_transaction,
            inputs,
            layout,
            readmit,
            subject,
            subject_from,
            is_aligned=aligned,
            dry_run=dry_run,
            page=page,
            face=face,
        )
        return run_enrollment(self._store, enrollment_request, self._scheduler)

    def sync(
        self,
        export: StrPath | Upload | Iterable[StrPath],
        *,
        layout: Layout | None = None,
        readmit: SubjectNames = (),
        dry_run: bool = False,
        remove_missing: bool = False,
        most_removed: int | None = None,
    ) -> Enrolment:
        """Enroll a booking system's full `export`, and report the subjects and photos that it no longer lists.

        Args:
            export: A manifest, or several that together are the full export. An uploaded manifest may only refer to
                photos in the photo directory of the previous export.
            layout: How to read the manifests. The gallery stores it for later calls.
            readmit: The subjects to enroll although they, or their photos, were erased.
            dry_run: Report what would change, and change nothing.
            remove_missing: Erase what the export no longer lists. It is enrolled again if a later export lists it.
            most_removed: The maximum number of photos to erase or move. The default is a tenth of the gallery, or 20
                if that is more.

        Returns:
            The same as `enroll`, with the subjects and photos that are missing from the export.

        Raises:
            GhfrError: If a manifest is invalid or `most_removed` would be exceeded. Nothing is changed then.
        """
        enrollment_request = request.build_sync_request(
            self._store.read_transaction,
            export,
            layout,
            readmit,
            dry_run=dry_run,
            remove_missing=remove_missing,
            max_removed=most_removed,
        )
        return run_enrollment(self._store, enrollment_request, self._scheduler)

    # Search

    def prepare(self) -> None:
        """Load and prepare every model now, so that the first search is as fast as later ones."""
        for model in self.models.values():
            descriptor_cache.prepare_for_probes(self._store, model)

    def search(
        self,
        probe: Inputs,
        query: Query | None = None,
        *,
        top: int | None = None,
        where: FilterTexts = (),
        ignore: MaskSpec | Mapping[int, MaskSpec] = (),
        same_person: bool = False,
        modality: str | None = None,
        aligned: bool = False,
    ) -> Result:
        """Rank the enrolled subjects by their similarity to `probe`.

        Args:
            probe: A file, an array, a `Picture` or a manifest of one row. If it has several faces, one must be clearly
                the most prominent or be selected by the `Picture`. `search_many` searches them all.
            query: All the following arguments as one value, such as an earlier result's `query`.
            top: The number of candidates to return. The default is 50.
            where: Metadata filters, such as `["sex=f", "born=1970..1980"]`. Subjects with no value pass a filter.
            ignore: The parts of the probe to mask: names from `REGIONS`, or mask images that are white there. A
                mapping gives each of several images its own mask, by index from 0.
            same_person: Whether `probe` is several images of one person, whose scores are averaged.
            modality: The modality of the model to use. With several models it is required, unless the probe has one.
            aligned: Treat the image as already cropped, even if the model does not.

        Returns:
            The `top` candidates in rank order, with the notices to show beside them.

        Raises:
            ImageError: If the probe cannot be used.
            GhfrError: If the query is invalid, the modality is ambiguous (`which_modality`), or the gallery has no
                photos (`empty`).
        """
        query = audited_search.resolve_search_query(
            query, top, where=where, ignore=ignore, same_person=same_person, modality=modality, aligned=aligned
        )
        return audited_search.run_single_search(self._store, self._filter_evaluator, probe, query, self._scheduler)

    def search_many(
        self,
        probes: Inputs,
        query: Query | None = None,
        *,
        top: int | None = None,
        where: FilterTexts = (),
        ignore: MaskSpec = (),
        modality: str | None = None,
        aligned: bool = False,
    ) -> Iterator[Result | Failure]:
        """Search for each face in `probes` separately, in parallel.

        Args:
            probes: Files, directories, manifests, arrays or `Picture`s.
            query: All the following arguments as one value.
            top: The number of candidates for each face. The default is 50.
            where: Metadata filters, as in `search`.
            ignore: The parts of every probe to mask, as in `search`.
            modality: The modality of the model to use, as in `search`.
            aligned: Treat the images as already cropped, even if the model does not.

        Returns:
            A lazy iterator, in input order, of a `Result` for each face and a `Failure` for each unusable image.

        Raises:
            GhfrError: If the query is invalid, combines probes, or has a separate mask for each image.
        """
        query = audited_search.resolve_search_query(
            query, top, where=where, ignore=ignore, modality=modality, aligned=aligned
        )
        return audited_search.run_batch_search(self._store, self._filter_evaluator, probes, query, self._scheduler)

    def explain(self, result: Result) -> list[Comparison | None]:
        """Decompose the score of each candidate in `result` by channel and face region.

        Args:
            result: A result of searching this gallery.

        Returns:
            A `Comparison` for each candidate in rank order, or `None` where the photo has since been removed.

        Raises:
            GhfrError: If the model that produced `result` has been replaced (`changed`).
        """
        return explain_result(self._store, result)

    # Contents

    @property
    def model(self) -> Model:
        """The first of the gallery's models."""
        with self._store.read_transaction() as catalog:
            return self._store.get_model(catalog, next(iter(catalog.get_model_fingerprints())))

    @property
    def models(self) -> dict[str, Model]:
        """The gallery's models by probe modality, oldest first."""
        with self._store.read_transaction() as catalog:
            return {model.modality: model for model in self._store.get_models(catalog)}

    @property
    def layout(self) -> Layout:
        """The stored settings for reading a manifest."""
        with self._store.read_transaction() as catalog:
            return catalog.get_layout()

    @property
    def state(self) -> str:
        """An opaque token that differs after any change to the gallery."""
        with self._store.read_transaction() as catalog:
            return catalog.get_state_token()

    @property
    def version(self) -> str:
        """An opaque token that differs after any change that can alter a ranking. A result's `scope` records it."""
        with self._store.read_transaction() as catalog:
            return catalog.get_search_version()

    def info(self) -> dict[str, Any]:
        """Summarize the gallery.

        Returns:
            The JSON object that `ghfr info` prints: the format, the counts, the metadata columns and the models.
        """
        return queries.describe_gallery(self._store)

    def photos(self, subject: str | None = None) -> list[Photo]:
        """List the records of the enrolled photos.

        Args:
            subject: List only this subject's photos. An unknown name gives an empty list.

        Returns:
            The records, sorted by subject and then in order of enrollment.
        """
        return queries.list_photo_records(self._store, subject)

    def photo(self, photo: int) -> Photo:
        """Read the record of one photo.

        Args:
            photo: The photo's ID.

        Returns:
            Its subject, source, landmarks and metadata.

        Raises:
            GhfrError: If no photo has this ID (`no_photo`).
        """
        with self._store.read_transaction() as catalog:
            return catalog.get_photo(photo)

    def face(self, photo: int) -> Face:
        """Read the gallery's stored copy of one photo.

        Args:
            photo: The photo's ID.

        Returns:
            Its aligned crop, landmarks and head image.

        Raises:
            GhfrError: If no photo has this ID (`no_photo`).
        """
        with self._store.read_transaction() as catalog:
            return catalog.get_face(photo)

    def missing(self, photos: Iterable[int]) -> list[int]:
        """Find which of `photos` are not in the gallery.

        Args:
            photos: Photo IDs.

        Returns:
            The IDs that no photo has, in input order.
        """
        with self._store.read_transaction() as catalog:
            return [photo_id for photo_id in photos if not catalog.has_photo(photo_id)]

    def people(self, text: str = "", *, where: FilterTexts = (), offset: int = 0, limit: int | None = 50) -> People:
        """List one page of the subjects, sorted by name.

        Args:
            text: Words to match against names and metadata, ignoring letter case, diacritics and word order.
            where: Metadata filters, as in `search`.
            offset: The number of matching subjects to skip.
            limit: The page size. `None` or a negative number means no limit.

        Returns:
            The photos of each subject on the page, and the total number of matching subjects.

        Raises:
            GhfrError: If a filter is invalid (`bad_filter`).
        """
        return queries.read_subject_page(self._store, self._filter_evaluator, text, where, offset, limit)

    def namesakes(self, name: str) -> list[str]:
        """Find the subjects whose names equal `name` when letter case and spacing are ignored.

        Args:
            name: A subject name, which need not be enrolled.

        Returns:
            The matching names, sorted.
        """
        with self._store.read_transaction() as catalog:
            return subject_lookup.find_name_collisions(catalog, name)

    def columns(self, examples: int = 20) -> dict[str, list[str]]:
        """List the metadata columns that filters can use.

        Args:
            examples: The maximum number of values to return for each column.

        Returns:
            The first distinct values of each column, by column name.
        """
        return queries.list_column_examples(self._store, examples)

    def choices(self, most: int = 24) -> dict[str, list[str]]:
        """List all values of each categorical metadata column, with codes such as `BRO` expanded to words.

        Args:
            most: The maximum number of distinct values for which a text column counts as categorical.

        Returns:
            The values by column name.
        """
        return queries.list_column_choices(self._store, most)

    # Label checks

    def doubts(self, *, offset: int = 0, limit: int = -1) -> list[Doubt]:
        """List the open label warnings, which enrollment leaves for a user to resolve.

        Args:
            offset: The number of warnings to skip.
            limit: The maximum number to return. A negative number means no limit.

        Returns:
            The warnings, newest first, with those about profile views last.
        """
        with self._store.read_transaction() as catalog:
            return list_open_warnings(catalog, offset, limit)

    def duplicates(self) -> list[Doubt]:
        """Compare all subjects with each other, to find those who are enrolled under several names.

        Returns:
            One warning for each pair of subjects that are probably the same person, most similar first.

        Raises:
            GhfrError: If no model of the gallery has a face network (`no_network`).
        """
        return find_duplicate_subjects(self._store)

    def dismiss(self, photo: int, other: int | None = None) -> None:
        """Mark a label warning as unfounded, so that it is not listed again.

        Args:
            photo: The ID of the warning's photo.
            other: The ID of the photo that it was compared with. Omit it for a warning about a profile view.

        Raises:
            GhfrError: If either photo does not exist (`no_photo`).
        """
        with self._store.write_transaction() as catalog:
            dismiss_warning(catalog, photo, photo if other is None else other)

    # Corrections

    def correct(self, photo: int, landmarks: ArrayLike) -> Photo:
        """Replace a photo's landmarks, and extract its templates again from the gallery's stored copy.

        Args:
            photo: The photo's ID.
            landmarks: The (x, y) pixel coordinates in the original image, of shape (point_count, 2), eyes first.

        Returns:
            The updated record.

        Raises:
            ImageError: If the landmarks do not fit the stored head, or the photo was enrolled as already cropped
                (`bad_landmarks`).
            GhfrError: If no photo has this ID (`no_photo`).
        """
        return manual_corrections.apply_landmark_correction(self._store, photo, landmarks)

    def earlier_landmarks(self, photo: int) -> list[list[float]] | None:
        """Look up a photo's landmarks from before its last correction. Passing them to `correct` undoes it.

        Args:
            photo: The photo's ID.

        Returns:
            The (x, y) points, or `None` if the photo has no correction or the last one was an undo.

        Raises:
            GhfrError: If no photo has this ID (`no_photo`).
        """
        return audit_queries.find_previous_landmarks(self._store, photo)

    def edit(self, whose: str | int, cells: CellValues) -> list[Photo]:
        """Set metadata fields of one photo, or of all photos of one subject.

        Args:
            whose: A photo ID or a subject name.
            cells: The new values by column name. `None` or `""` clears a field.

        Returns:
            The updated records.

        Raises:
            GhfrError: If `whose` does not exist (`no_photo` or `no_subject`), or a value does not have its column's
                type (`bad_cell`).
        """
        return manual_corrections.apply_metadata_edit(self._store, whose, cells)

    def move(self, photo: int, subject: str, *, keep_record: bool = False) -> Photo:
        """Assign a photo to another subject.

        Args:
            photo: The photo's ID.
            subject: The name of an existing or new subject.
            keep_record: Keep all the photo's metadata. By default, the fields that it shares with its former subject's
                other photos are cleared, since they describe that subject.

        Returns:
            The updated record.

        Raises:
            GhfrError: If no photo has this ID (`no_photo`), or `subject` already has the same image (`name_clash`).
        """
        return manual_corrections.apply_photo_move(self._store, photo, subject, keep_metadata=keep_record)

    def rename(self, subject: str, name: str) -> None:
        """Rename a subject. Manifest rows with the former name still refer to that subject.

        Args:
            subject: The current name.
            name: The new name.

        Raises:
            GhfrError: If `subject` does not exist (`no_subject`), or another subject has `name` (`name_clash`).
        """
        manual_corrections.apply_subject_rename(self._store, subject, name)

    def merge(self, subject: str, into: str) -> None:
        """Merge two subjects who are the same person. Manifest rows with either name then refer to `into`.

        Args:
            subject: The subject whose photos are moved.
            into: The subject that remains.

        Raises:
            GhfrError: If either does not exist (`no_subject`), or both are the same subject (`name_clash`).
        """
        manual_corrections.apply_subject_merge(self._store, subject, into)

    # Erasure

    def remove(self, *subjects: str, photos: Iterable[int] = ()) -> int:
        """Erase subjects and individual photos from the records, the indexes, the models, the cases and the audit log.

        What is erased cannot be enrolled again unless it is readmitted.

        Args:
            *subjects: The names of the subjects to erase.
            photos: The IDs of the photos to erase.

        Returns:
            The number of photos erased.

        Raises:
            GhfrError: If a name or an ID is unknown (`no_subject` or `no_photo`). Nothing is erased then.
        """
        photo_ids = list(photos)
        if not subjects and not photo_ids:
            return 0
        with self._store.write_transaction() as catalog:
            return erasure.erase_subjects_and_photos(self._store, catalog, subjects, photo_ids)

    def erasures(self) -> list[str]:
        """List the tombstones of all erasures, with which `apply_erasures` repeats them in a backup.

        Returns:
            One line of text for each digest.
        """
        with self._store.read_transaction() as catalog:
            return format_erasure_list(catalog)

    def save_erasures(self, path: StrPath) -> None:
        """Write the lines of `erasures` to a file atomically.

        Args:
            path: A new file, or an earlier list of this gallery's erasures.

        Raises:
            GhfrError: If `path` is any other file, or lists erasures that this gallery has not made.
        """
        save_erasure_list(self._store, Path(path), self.erasures())

    def apply_erasures(self, lines: Iterable[str]) -> int:
        """Erase everything that another copy of this gallery has erased.

        Args:
            lines: That copy's `erasures`, as lines or as one string.

        Returns:
            The number of photos erased.

        Raises:
            GhfrError: If a line is not a tombstone (`bad_setting`). Nothing is erased then.
        """
        with self._store.write_transaction() as catalog:
            return erasure.apply_erasure_list(
                self._store, catalog, lines.splitlines() if isinstance(lines, str) else lines
            )

    # Models

    def rebuild(
        self,
        model: Model | StrPath | None = None,
        *,
        preset: str | Preset | None = None,
        no_pairs: bool = False,
        modality: str | None = None,
        discard_pairs: bool = False,
    ) -> None:
        """Rebuild the index from the gallery's stored copies of the photos, optionally with another model.

        With no arguments the models stay the same, which repairs a corrupt index. Otherwise the features of any
        channel that a new model shares with an old one are reused, as between a tuned model and its base.

        Args:
            model: A model or its file, to replace the only model or the one for the same modality.
            preset: Refit each model with this preset, on its stored pairs or, if it has none, on the gallery's photos.
            no_pairs: Refit the model without pairs, on the subjects that are now enrolled.
            modality: Rebuild only the model for this modality.
            discard_pairs: Allow a model fitted on real pairs to be replaced by one without, or for another modality.

        Raises:
            GhfrError: If `model` is combined with `preset` or `no_pairs` (`bad_setting`), real pairs would be lost
                (`real_pairs`), the model is incompatible with the gallery (`misframed` or `other_model`), or a
                concurrent change conflicts (`changed`).
        """
        model_management.rebuild_gallery(
            self._store, model, preset=preset, no_pairs=no_pairs, modality=modality, discard_pairs=discard_pairs
        )

    def add_model(
        self, model: Model | StrPath | None = None, *, modality: str | None = None, preset: str | Preset | None = None
    ) -> Model:
        """Add a model for another probe modality, and index the enrolled photos with it.

        Args:
            model: A fitted model or its file.
            modality: Instead of `model`, the modality for which to fit one on the gallery's photos, without pairs.
            preset: The preset for that fit. The default is `"default"`.

        Returns:
            The installed model, from which any erased subjects have been removed.

        Raises:
            GhfrError: If neither or both of `model` and `modality` are given (`bad_setting`), the modality already has
                a model (`other_model`), or the model's `aligned` setting differs from the gallery's (`misframed`).
        """
        return model_management.add_model(self._store, model, modality, preset)

    def remove_model(self, modality: str) -> None:
        """Delete a model and its index.

        Args:
            modality: The model's probe modality.

        Raises:
            GhfrError: If the gallery has only one model (`last_model`), or none for `modality` (`which_modality`).
        """
        model_management.remove_model(self._store, modality)

    # Integrity and backup

    def check(self) -> list[str]:
        """Verify every checksum and the audit log, after completing any interrupted change.

        Returns:
            A message for each fault, with its remedy. The list is empty if the gallery is intact.
        """
        return integrity_check.check_gallery(self._store)

    def accept_log(self) -> None:
        """Record the audit log's current faults in the log, so that `check` reports only later ones.

        Raises:
            GhfrError: If the log has no faults.
        """
        integrity_check.accept_audit_log_errors(self._store)

    def backup(self, folder: StrPath) -> None:
        """Create a verified copy, which is itself a gallery. The gallery may be in use meanwhile.

        Args:
            folder: A new or empty directory outside the gallery.

        Raises:
            GhfrError: If `folder` is unsuitable (`bad_output`), the gallery is corrupt (`damaged`), or the copy cannot
                be written or fails verification (`unavailable`).
        """
        backup.create_backup(self._store, Path(folder).absolute())

    # Audit log

    @property
    def is_logging(self) -> bool:
        """Whether the audit log can be written. It cannot in a read-only gallery."""
        return operation_logging.is_audit_log_writable(self._store)

    def log(
        self,
        *,
        subject: str | None = None,
        action: str | None = None,
        user: str | None = None,
        since: OptionalDate = None,
        until: OptionalDate = None,
        case: str | None = None,
    ) -> Iterator[dict[str, Any]]:
        """Read the audit log entries that match all the given filters.

        Args:
            subject: A subject that the entry mentions, under their current or any former name.
            action: The entry's action, or its first word.
            user: The entry's user.
            since: The first day in UTC, as a date or as text such as `"2026-12-31"`.
            until: The last day in UTC, inclusive.
            case: The reference of a case that the entry concerns.

        Returns:
            An iterator over the entries, oldest first. Each has `time`, `user`, `interface` and `action`, followed by
            the action's details.

        Raises:
            GhfrError: If `since` or `until` is not a date (`bad_setting`).
        """
        return queries.iter_audit_entries(
            self._store, subject=subject, action=action, user=user, since=since, until=until, case=case
        )

    def log_page(self, offset: int = 0, limit: int = 100, **filters: Any) -> tuple[int, list[dict[str, Any]]]:
        """Read one page of the audit log, newest first.

        Args:
            offset: The number of matching entries to skip.
            limit: The page size.
            **filters: The keyword arguments of `log`.

        Returns:
            The total number of matching entries, and the entries on the page.
        """
        return queries.read_audit_page(self._store, offset, limit, **filters)

    def log_export(self, kind: str, content: bytes | None = None, *results: Result, **details: Any) -> None:
        """Record in the audit log that a report or another file was exported, or warn if the log cannot be written.

        Args:
            kind: The type of the file, such as `"report"`.
            content: The file's bytes, whose SHA-256 is recorded.
            *results: The search results in the file, whose probes' hashes are recorded.
            **details: Further JSON values for the entry.
        """
        operation_logging.log_export(self._store, kind, content, results, details)


def get_gallery_store(gallery: Gallery) -> Store:
    """Give ghfr's higher layers access to the storage of `gallery`. This is not part of the public API.

    Returns:
        The gallery's own store, so that its cached models and segments are shared.
    """
    return gallery._store


def get_gallery_filter_evaluator(gallery: Gallery) -> FilterEvaluator:
    """Give ghfr's higher layers access to the metadata filtering of `gallery`. This is not part of the public API.

    Returns:
        The gallery's own filter evaluator, so that its cached columns are shared.
    """
    return gallery._filter_evaluator
