"""Identifying input samples by their hash, and matching them with the enrolled photos of the same images."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

from ghfr.gallery.enrollment.plan import PlannedSample
from ghfr.gallery.storage import digests
from ghfr.gallery.storage.catalog.manifest_row_state import ManifestRowState, is_row_unchanged
from ghfr.gallery.storage.catalog.photo_repository import EnrolledRecord
from ghfr.inputs.images import reader
from ghfr.inputs.sample import Picture
from ghfr.runtime.errors import ImageError
from ghfr.runtime.filesystem import get_file_signature
from ghfr.runtime.parallel import iter_chunks, parallel_map
from ghfr.runtime.progress import track_progress

_STAT_BATCH_SIZE = 2000
_HASH_BATCH_SIZE = 64


def _read_file_signature(sample: Picture) -> str | None:
    """Return the size and modification time of the file of `sample`, or `None` if it has no accessible file."""
    if path := sample.path:
        with suppress(OSError, ValueError):
            return get_file_signature(path)
    return None


def reuse_stored_hashes(samples: Sequence[PlannedSample], records: Iterable[EnrolledRecord]) -> None:
    """Set the `file_signature` of all `samples`, and copy the `sha256` of unmodified files from their `records`.

    A manifest row whose file no longer exists also keeps its stored hash, so that its metadata can still be updated.
    """
    records_by_path = {record.path: record for record in records}
    for batch in track_progress("Looking at the files", iter_chunks(samples, _STAT_BATCH_SIZE), len(samples)):
        for planned in batch:
            sample = planned.sample
            planned.file_signature = _read_file_signature(sample)
            if sample.path is None or (record := records_by_path.get(sample.stored_name)) is None:
                continue
            if planned.file_signature is None:
                is_hash_current = sample.row is not None
            else:
                is_hash_current = planned.file_signature == record.file_signature
            if is_hash_current:
                planned.sha256 = record.sha256


def hash_samples(samples: Sequence[PlannedSample]) -> None:
    """Set the `sha256` of those `samples` that can be read, on all cores."""

    def hash_batch(batch: list[PlannedSample]) -> list[PlannedSample]:
        for planned in batch:
            if content_sha256 := _hash_content(planned.sample):
                planned.sha256 = planned.sample.compute_digest(content_sha256)
        return batch

    hashed_batches = parallel_map(hash_batch, list(iter_chunks(samples, _HASH_BATCH_SIZE)))
    for _ in track_progress("Reading the files", hashed_batches, len(samples)):
        pass


def deduplicate_samples(samples: Iterable[PlannedSample]) -> list[PlannedSample]:
    """Return one of `samples` for each subject and image.

    The last one takes precedence, except that one listed under a former name never overrides one listed under the
    subject's current name.
    """

    def has_current_name(planned: PlannedSample) -> bool:
        return planned.sample.subject == planned.subject_name

    samples_by_key: dict[tuple[str, str | int], PlannedSample] = {}
    for planned in samples:
        key = planned.subject_name, planned.sha256 or id(planned)
        previous = samples_by_key.get(key)
        if previous is None or has_current_name(planned) or not has_current_name(previous):
            samples_by_key[key] = planned
    return list(samples_by_key.values())


def match_records(samples: Sequence[PlannedSample], records: Iterable[EnrolledRecord], *, is_full_export: bool) -> None:
    """Set the `record` of each of `samples` to an enrolled photo with its hash. Each of `records` is used once.

    In order of precedence, that is a photo of the same subject, the photo that was enrolled from the same manifest row
    or path and then moved by a user, or another subject's photo, which the manifest now moves.
    """
    unmatched_by_hash = defaultdict[str, list[EnrolledRecord]](list)
    for record in records:
        unmatched_by_hash[record.sha256].append(record)

    def iter_matches(
        is_match: Callable[[PlannedSample, EnrolledRecord], bool],
    ) -> Iterator[tuple[PlannedSample, EnrolledRecord]]:
        for planned in samples:
            if planned.record is None:
                for record in unmatched_by_hash.get(planned.sha256, ()):
                    if is_match(planned, record):
                        yield planned, record
                        break

    def assign_record(planned: PlannedSample, record: EnrolledRecord) -> None:
        unmatched_by_hash[planned.sha256].remove(record)
        planned.record = record

    def is_movable(planned: PlannedSample, record: EnrolledRecord) -> bool:
        if planned.sample.row is None:
            return False
        return record.path == planned.sample.stored_name or (is_full_export and record.manifest_state is not None)

    for planned, record in iter_matches(_has_same_subject):
        assign_record(planned, record)
    for planned, record in iter_matches(_has_same_origin):
        assign_record(planned, record)
        planned.subject_name = record.subject_name
    unmatched_by_subject = defaultdict[str, list[EnrolledRecord]](list)
    for record in chain.from_iterable(unmatched_by_hash.values()):
        unmatched_by_subject[record.subject_name].append(record)
    for planned, record in iter_matches(is_movable):
        subject_records = unmatched_by_subject.get(planned.subject_name, ())
        planned.is_displaced = _is_overwriting_photo(planned.sample, record, subject_records)
        if not planned.is_displaced:
            assign_record(planned, record)


def _hash_content(sample: Picture) -> str | None:
    """Return the SHA-256 of the file or pixels of `sample`, or `None`. Decoding it later reports the failure."""
    with suppress(OSError, ValueError, ImageError):
        if sample.path:
            with sample.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        if isinstance(sample.source, bytes):
            return hashlib.sha256(sample.source).hexdigest()
        return reader.read_image(sample.source).sha256
    return None


def _has_same_subject(planned: PlannedSample, record: EnrolledRecord) -> bool:
    return record.subject_name == planned.subject_name


def _has_same_origin(planned: PlannedSample, record: EnrolledRecord) -> bool:
    """Return whether `record` was enrolled from this manifest row, or from this file if its path names its subject."""
    sample = planned.sample
    if sample.row is None:
        return (sample.named_by_file or sample.named_by_folder) and record.path == sample.stored_name
    if is_row_unchanged(record.manifest_state, sample):
        return True
    stored_state = ManifestRowState.from_serialized(record.manifest_state)
    return stored_state.subject_digest == digests.hash_subject(sample.subject or "")


def _is_overwriting_photo(
    sample: Picture, image_record: EnrolledRecord, subject_records: Iterable[EnrolledRecord]
) -> bool:
    """Return whether `sample` has the path or the row of one of `subject_records`, as after two files are swapped.

    `image_record` is the photo that has the image of `sample`, and `subject_records` are its subject's unmatched ones.
    """
    has_metadata = any(sample.metadata.values())
    has_other_path = sample.stored_name != image_record.path
    return any(
        (has_other_path and record.path == sample.stored_name)
        or (has_metadata and is_row_unchanged(record.manifest_state, sample))
        for record in subject_records
    )
