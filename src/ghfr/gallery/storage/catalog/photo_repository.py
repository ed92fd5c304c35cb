"""The catalog's `photos` and `pictures` tables: each enrolled photo's record and pixels.

A record has a checksum of its own, so that listing photos reads no pixels, and a second checksum also covers the
pixels. Both are verified before an update, so a new checksum never hides corruption.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ghfr.gallery.storage.audit_entries import get_timestamp
from ghfr.gallery.storage.catalog import metadata_index, schema, settings_repository, subject_repository
from ghfr.gallery.storage.sqlite_connection import IN_JSON_LIST, MAX_ROW_ID, Database
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.alignment import CROP_HEIGHT, CROP_WIDTH
from ghfr.runtime.array_types import UInt8Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.search.results import Photo

_FROM_PHOTOS = "FROM photos JOIN people ON people.id = person"
_SELECT_RECORDS = f"SELECT {schema.RECORD_CHECKSUM_COLUMNS}, seal {_FROM_PHOTOS}"
_PIXEL_COLUMNS = "frame, crop, portrait, crc"
_SELECT_IDENTITIES = f"SELECT photos.id, person, CAST(subject AS TEXT), CAST(sha256 AS TEXT) {_FROM_PHOTOS}"
_IS_ALIGNED = "(landmarks = 'null')"


class IdPair(NamedTuple):
    """The id of a photo and that of its subject."""

    photo_id: int
    subject_id: int


class PhotoIdentity(NamedTuple):
    """The columns that identify a photo. They are not verified, so that a corrupt photo can be erased."""

    photo_id: int
    subject_id: int
    subject_name: str
    sha256: str


class EnrolledRecord(NamedTuple):
    """The columns with which enrollment compares an input sample. They are not verified.

    Attributes:
        photo_id: The photo's id.
        subject_name: The current name of its subject.
        path: The stored name of its source image.
        sha256: The hash of its source image.
        file_signature: The size and modification time of that file when it last had this hash.
        manifest_state: Its serialized `ManifestRowState`, or `None` if no manifest has listed it.
        is_aligned: It was enrolled as already cropped, without landmarks.
    """

    photo_id: int
    subject_name: str
    path: str
    sha256: str
    file_signature: str | None
    manifest_state: str | None
    is_aligned: bool


class _RecordRow(NamedTuple):
    """The columns of `schema.RECORD_CHECKSUM_COLUMNS`, in order, and their stored checksum."""

    photo_id: int
    subject_name: str
    path: str
    sha256: str
    landmarks_json: str
    metadata_json: str
    enrollment_time: str
    subject_id: int
    checksum: int | None = None

    def compute_checksum(self) -> int:
        return schema.compute_record_checksum(*self[:-1])

    def is_valid(self) -> bool:
        return self.checksum == self.compute_checksum()


class _PixelRow(NamedTuple):
    """A row of `pictures`."""

    bounding_box_json: str
    crop: bytes
    head_crop_jpeg: bytes
    checksum: int | None = None

    def compute_checksum(self, record: _RecordRow) -> int | None:
        """Return the checksum of the values that `schema.IMAGE_CHECKSUM_COLUMNS` selects."""
        text = f"{record.subject_name}{record.path}{record.sha256}{record.landmarks_json}{record.metadata_json}"
        return schema.compute_image_checksum(f"{text}{self.bounding_box_json}".encode(), self.crop, self.head_crop_jpeg)

    def is_valid(self, record: _RecordRow) -> bool:
        return self.checksum is not None and self.checksum == self.compute_checksum(record)


def count_photos(database: Database, subject_id: int | None = None) -> int:
    """Return the number of photos of `subject_id`, or of all subjects."""
    if subject_id is None:
        return int(database.fetch_value("SELECT count(*) FROM photos"))
    return int(database.fetch_value("SELECT count(*) FROM photos WHERE person = ?", subject_id))


def has_any_photo(database: Database) -> bool:
    """Return whether at least one photo is enrolled."""
    return bool(database.fetch_value("SELECT 1 FROM photos LIMIT 1"))


def has_photo(database: Database, photo_id: int) -> bool:
    """Return whether `photo_id` is enrolled."""
    return 0 <= photo_id <= MAX_ROW_ID and bool(database.fetch_value("SELECT 1 FROM photos WHERE id = ?", photo_id))


def get_max_photo_id(database: Database) -> int:
    """Return the highest photo id ever assigned, or 0."""
    return int(database.fetch_value("SELECT CAST(seq AS INTEGER) FROM sqlite_sequence WHERE name = 'photos'") or 0)


def get_photo(database: Database, photo_id: int) -> Photo:
    """Return the verified record of `photo_id`. Raise `GhfrError` if it is missing or corrupt."""
    return _decode_record(_read_record(database, photo_id))


def list_photos(database: Database, subject_name: str | None = None) -> list[Photo]:
    """Return the verified records of `subject_name`, or of all subjects by name, in order of enrollment."""
    if subject_name is None:
        rows = database.execute(f"{_SELECT_RECORDS} ORDER BY subject, photos.id")
        return [_decode_record(_verify_record(row)) for row in rows]
    subject_id = subject_repository.find_subject_id(database, subject_name)
    return [get_photo(database, photo_id) for photo_id in list_photo_ids(database, subject_id)]


def get_face(database: Database, photo_id: int) -> Face:
    """Return the stored face of `photo_id`. Raise `GhfrError` if it is missing or corrupt."""
    record = _read_record(database, photo_id)
    pixels = _read_pixels(database, record)
    landmarks = json.loads(record.landmarks_json)
    return Face(
        record.path,
        record.sha256,
        None if landmarks is None else np.array(landmarks),
        _decode_crop(pixels.crop),
        pixels.head_crop_jpeg,
        tuple(json.loads(pixels.bounding_box_json)),
    )


def find_corrupt_photo_ids(database: Database, first_id: int, last_id: int) -> list[int]:
    """Return the sorted ids, from `first_id` to `last_id` inclusive, of the photos that fail either checksum."""
    in_range = "WHERE photos.id BETWEEN ? AND ?"
    query = f"""SELECT {schema.RECORD_CHECKSUM_COLUMNS}, seal, {_PIXEL_COLUMNS} {_FROM_PHOTOS}
        JOIN pictures ON photo = photos.id {in_range}"""
    valid_ids, record_length = set(), len(_RecordRow._fields)
    for row in database.execute(query, first_id, last_id):
        record, pixels = _RecordRow._make(row[:record_length]), _PixelRow._make(row[record_length:])
        if record.is_valid() and pixels.is_valid(record):
            valid_ids.add(record.photo_id)
    return sorted(set(database.fetch_column(f"SELECT id FROM photos {in_range}", first_id, last_id)) - valid_ids)


def is_photo_corrupt(database: Database, photo_id: int) -> bool:
    """Return whether `photo_id` exists and fails either checksum."""
    return bool(find_corrupt_photo_ids(database, photo_id, photo_id))


def find_unverified_crop(database: Database, photo_id: int) -> UInt8Array | None:
    """Return the (HEIGHT, WIDTH) uint8 crop of `photo_id`, or `None`. This is several times faster than `get_face`."""
    content = database.fetch_value("SELECT CAST(crop AS BLOB) FROM pictures WHERE photo = ?", photo_id)
    return _decode_crop(content) if content and len(content) == CROP_HEIGHT * CROP_WIDTH else None


def list_id_pairs(database: Database, subject_id: int | None = None) -> list[tuple[int, int]]:
    """Return the (photo id, subject id) of each photo of `subject_id`, or of all subjects, in order of enrollment."""
    if subject_id is None:
        return database.execute("SELECT id, person FROM photos ORDER BY id").fetchall()
    return [(photo_id, subject_id) for photo_id in list_photo_ids(database, subject_id)]


def list_photo_ids(database: Database, subject_id: int | None) -> list[int]:
    """Return the photo ids of `subject_id` in order of enrollment. The list is empty for `None`."""
    return database.fetch_column("SELECT id FROM photos WHERE person = ? ORDER BY id", subject_id)


def list_newest_photo_ids(database: Database, limit: int, excluded_ids: Iterable[int]) -> list[int]:
    """Return the `limit` highest photo ids that are not among `excluded_ids`, in ascending order."""
    query = f"SELECT id FROM photos WHERE id NOT {IN_JSON_LIST} ORDER BY id DESC LIMIT ?"
    return sorted(database.fetch_column(query, json.dumps(list(excluded_ids)), limit))


def find_owner_id(database: Database, photo_id: int) -> int | None:
    """Return the id of the subject of `photo_id`, or `None` if that photo does not exist."""
    subject_id: int | None = database.fetch_value("SELECT person FROM photos WHERE id = ?", photo_id)
    return subject_id


def list_owners_and_landmarks(database: Database, photo_ids: Sequence[int]) -> list[tuple[int | None, str]]:
    """Return the subject id and landmarks JSON of each of `photo_ids`, in order. A missing photo has no subject id."""
    query = "SELECT person, landmarks FROM json_each(?) AS ids LEFT JOIN photos ON photos.id = value ORDER BY ids.key"
    return database.execute(query, json.dumps(list(photo_ids))).fetchall()


def find_photo_id(database: Database, subject_name: str, sha256: str) -> int | None:
    """Return the id of the photo of `subject_name` whose image has the hash `sha256`, or `None`."""
    query = f"SELECT photos.id {_FROM_PHOTOS} WHERE subject = ? AND sha256 = ?"
    photo_id: int | None = database.fetch_value(query, subject_name, sha256)
    return photo_id


def has_image(database: Database, sha256: str) -> bool:
    """Return whether any photo's image has the hash `sha256`."""
    return bool(database.fetch_value("SELECT 1 FROM photos WHERE sha256 = ? LIMIT 1", sha256))


def find_subjects_with_image(database: Database, sha256: str) -> list[str]:
    """Return the names of the subjects under which the image `sha256` is enrolled."""
    return database.fetch_column(f"SELECT subject {_FROM_PHOTOS} WHERE sha256 = ?", sha256)


def find_first_exact_copy(database: Database, photo_id: int) -> int | None:
    """Return the lowest other photo id with the same image hash as `photo_id`, or `None`."""
    query = """SELECT copy.id FROM photos AS photo JOIN photos AS copy USING (sha256)
        WHERE photo.id = ?1 AND copy.id != ?1 ORDER BY copy.id LIMIT 1"""
    copy_id: int | None = database.fetch_value(query, photo_id)
    return copy_id


def find_exact_copy_ids(database: Database, photo_ids: Iterable[int]) -> set[int]:
    """Return the ids of all photos that have the image hash of one of `photo_ids`, including those photos."""
    query = f"SELECT id FROM photos WHERE sha256 IN (SELECT sha256 FROM photos WHERE id {IN_JSON_LIST})"
    return set(database.fetch_column(query, json.dumps(list(photo_ids))))


def get_image_hashes(database: Database, photo_ids: Iterable[int]) -> dict[int, str]:
    """Return the image's SHA-256 for each of `photo_ids` that exists."""
    query = f"SELECT id, CAST(sha256 AS TEXT) FROM photos WHERE id {IN_JSON_LIST}"
    return dict(database.execute(query, json.dumps(list(photo_ids))))


def get_enrolled_paths(database: Database) -> set[str]:
    """Return the stored names of all photos' source images."""
    return set(database.fetch_column("SELECT image FROM photos"))


def list_alignment_flags(database: Database) -> list[bool]:
    """Return the distinct values, over all photos, of whether a photo was enrolled as already cropped."""
    return [bool(flag) for flag in database.fetch_column(f"SELECT DISTINCT {_IS_ALIGNED} FROM photos")]


def is_input_aligned(database: Database, is_model_aligned: bool) -> bool:
    """Return whether images are taken as already cropped: if `is_model_aligned`, and so was the first photo."""
    return is_model_aligned and all(database.fetch_column(f"SELECT {_IS_ALIGNED} FROM photos ORDER BY id LIMIT 1"))


def get_identity(database: Database, photo_id: int) -> PhotoIdentity:
    """Return the identity of `photo_id`. Raise `GhfrError` if it is missing."""
    return PhotoIdentity._make(_fetch_row(database, _SELECT_IDENTITIES, photo_id))


def list_identities(database: Database) -> list[PhotoIdentity]:
    """Return the identity of every photo."""
    return [PhotoIdentity(*row) for row in database.execute(_SELECT_IDENTITIES)]


def list_enrolled_records(database: Database) -> list[EnrolledRecord]:
    """Return the records of all photos, in order of enrollment."""
    return _select_enrolled_records(database, "TRUE")


def find_records_by_subject(database: Database, subject_names: Collection[str]) -> list[EnrolledRecord]:
    """Return the records of the photos of `subject_names`, in order of enrollment."""
    return _select_enrolled_records(database, f"subject {IN_JSON_LIST}", json.dumps(list(subject_names)))


def find_records_by_hash(database: Database, hashes: Collection[str]) -> list[EnrolledRecord]:
    """Return the records of the photos whose image has one of the SHA-256 `hashes`, in order of enrollment."""
    return _select_enrolled_records(database, f"sha256 {IN_JSON_LIST}", json.dumps(list(hashes)))


def get_manifest_state(database: Database, photo_id: int) -> str | None:
    """Return the serialized `ManifestRowState` of `photo_id`, or `None` if no manifest has listed it."""
    manifest_state: str | None = database.fetch_value("SELECT source FROM photos WHERE id = ?", photo_id)
    return manifest_state


def insert_photo(
    database: Database,
    subject_name: str,
    face: Face,
    metadata: Mapping[str, str],
    *,
    file_signature: str | None = None,
    manifest_state: str | None = None,
) -> IdPair:
    """Store `face` and `metadata` as a photo of `subject_name`, which is created if necessary.

    `file_signature` and `manifest_state` are as in `EnrolledRecord`. The caller must index the photo's templates.

    Returns:
        The ids of the new photo and of its subject.
    """
    subject_id = subject_repository.get_or_create_subject(database, subject_name)
    record = _RecordRow(
        photo_id=_get_next_photo_id(database),
        subject_name=_to_builtin_str(subject_name),
        path=_to_builtin_str(face.image),
        sha256=face.sha256,
        landmarks_json=_encode_landmarks(face),
        metadata_json=_encode_metadata(metadata),
        enrollment_time=get_timestamp(),
        subject_id=subject_id,
    )
    pixels = _encode_pixels(face)
    database.execute(
        """INSERT INTO photos (id, person, image, sha256, landmarks, metadata, enrolled, stamp, source, seal)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        record.photo_id,
        record.subject_id,
        record.path,
        record.sha256,
        record.landmarks_json,
        record.metadata_json,
        record.enrollment_time,
        file_signature,
        manifest_state,
        record.compute_checksum(),
    )
    database.execute(
        "INSERT INTO pictures (photo, frame, crop, portrait, crc) VALUES (?, ?, ?, ?, ?)",
        record.photo_id,
        pixels.bounding_box_json,
        pixels.crop,
        pixels.head_crop_jpeg,
        pixels.compute_checksum(record),
    )
    settings_repository.renew_search_version(database)
    _refresh_subject(database, subject_id)
    return IdPair(record.photo_id, subject_id)


def update_photo(
    database: Database,
    photo_id: int,
    *,
    subject_name: str | None = None,
    metadata: Mapping[str, str] | None = None,
    face: Face | None = None,
    path: str | None = None,
) -> None:
    """Set those of `subject_name`, `metadata`, `face` and `path` that are not `None` on `photo_id`.

    The caller must update the photo's templates after a change of `subject_name` or `face`.
    """
    record = _read_record(database, photo_id)
    pixels = _read_pixels(database, record)
    old_subject_id = record.subject_id
    if subject_name is not None:
        subject_id = subject_repository.get_or_create_subject(database, subject_name)
        record = record._replace(subject_id=subject_id, subject_name=_to_builtin_str(subject_name))
    if metadata is not None:
        record = record._replace(metadata_json=_encode_metadata(metadata))
    if path is not None:
        record = record._replace(path=_to_builtin_str(path))
    if face is not None:
        record = record._replace(landmarks_json=_encode_landmarks(face))
        pixels = _encode_pixels(face)
        query = "UPDATE pictures SET frame = ?, crop = ?, portrait = ? WHERE photo = ?"
        database.execute(query, pixels.bounding_box_json, pixels.crop, pixels.head_crop_jpeg, photo_id)
    _write_record(database, record, pixels)
    for affected_subject_id in {old_subject_id, record.subject_id}:
        _refresh_subject(database, affected_subject_id)


def update_provenance(
    database: Database, photo_id: int, file_signature: str | None, manifest_state: str | None
) -> None:
    """Store the `manifest_state` of `photo_id`, and its `file_signature` unless that is `None`."""
    query = "UPDATE photos SET stamp = coalesce(?, stamp), source = ? WHERE id = ?"
    database.execute(query, file_signature, manifest_state, photo_id)


def rename_subject(database: Database, subject_id: int, subject_name: str) -> None:
    """Set the name of `subject_id` to `subject_name`, and update its photos' checksums, which cover the name."""
    for photo_id in list_photo_ids(database, subject_id):
        record = _read_record(database, photo_id)
        pixels = _read_pixels(database, record)
        _write_record(database, record._replace(subject_name=_to_builtin_str(subject_name)), pixels)
    subject_repository.update_subject_name(database, subject_id, subject_name)


def delete_photos(database: Database, id_pairs: Sequence[IdPair]) -> None:
    """Delete the photos in `id_pairs`, and the subjects that have no other photo."""
    database.execute_many("DELETE FROM photos WHERE id = ?", ((pair.photo_id,) for pair in id_pairs))
    for subject_id in {pair.subject_id for pair in id_pairs}:
        _refresh_subject(database, subject_id)


def _get_next_photo_id(database: Database) -> int:
    """Return the id that AUTOINCREMENT would assign. The checksum covers it, so it is needed before the insert."""
    return int(max(get_max_photo_id(database), database.fetch_value("SELECT max(id) FROM photos") or 0)) + 1


def _select_enrolled_records(database: Database, condition: str, *parameters: object) -> list[EnrolledRecord]:
    query = f"""SELECT photos.id, subject, image, sha256, stamp, source, {_IS_ALIGNED} {_FROM_PHOTOS}
        WHERE {condition} ORDER BY photos.id"""
    return list(map(EnrolledRecord._make, database.execute(query, *parameters)))


def _fetch_row(database: Database, select_clause: str, photo_id: int) -> tuple[object, ...]:
    row: tuple[object, ...] | None = None
    if 0 <= photo_id <= MAX_ROW_ID:
        row = database.execute(f"{select_clause} WHERE photos.id = ?", photo_id).fetchone()
    if row is None:
        message = f"There is no photo {photo_id} in the gallery; it may have been removed."
        raise GhfrError(message, code=ErrorCode.NO_PHOTO)
    return row


def _read_record(database: Database, photo_id: int) -> _RecordRow:
    return _verify_record(_fetch_row(database, _SELECT_RECORDS, photo_id))


def _verify_record(row: Iterable[object]) -> _RecordRow:
    record = _RecordRow._make(row)
    if not record.is_valid():
        raise _create_corruption_error(record.photo_id)
    return record


def _read_pixels(database: Database, record: _RecordRow) -> _PixelRow:
    row = database.execute(f"SELECT {_PIXEL_COLUMNS} FROM pictures WHERE photo = ?", record.photo_id).fetchone()
    if row is None or not (pixels := _PixelRow._make(row)).is_valid(record):
        raise _create_corruption_error(record.photo_id)
    return pixels


def _write_record(database: Database, record: _RecordRow, pixels: _PixelRow) -> None:
    """Store the mutable columns of `record`, and the checksums of `record` and `pixels`."""
    database.execute(
        "UPDATE photos SET person = ?, image = ?, landmarks = ?, metadata = ?, seal = ? WHERE id = ?",
        record.subject_id,
        record.path,
        record.landmarks_json,
        record.metadata_json,
        record.compute_checksum(),
        record.photo_id,
    )
    database.execute("UPDATE pictures SET crc = ? WHERE photo = ?", pixels.compute_checksum(record), record.photo_id)
    settings_repository.renew_search_version(database)


def _refresh_subject(database: Database, subject_id: int) -> None:
    """Reindex the metadata of `subject_id`, and delete the subject if it has no photo.

    A corrupt record is not indexed, so that it cannot make a filter exclude its subject.
    """
    records = [_RecordRow(*row) for row in database.execute(f"{_SELECT_RECORDS} WHERE person = ?", subject_id)]
    valid_metadata = [json.loads(record.metadata_json) for record in records if record.is_valid()]
    metadata_index.index_subject(database, subject_id, valid_metadata)
    if not records:
        subject_repository.delete_subject(database, subject_id)


def _to_builtin_str(text: str) -> str:
    """Return `text` as SQLite would return it. The checksum covers its `repr`, which differs for `numpy.str_`."""
    return text.encode().decode()


def _encode_landmarks(face: Face) -> str:
    return json.dumps(None if face.landmarks is None else face.landmarks.tolist())


def _encode_metadata(metadata: Mapping[str, object]) -> str:
    """Return `metadata` as JSON in which every value is a string, whatever its type in the caller's table."""
    return json.dumps({name: "" if value is None else str(value) for name, value in metadata.items()})


def _encode_pixels(face: Face) -> _PixelRow:
    return _PixelRow(json.dumps(face.frame), face.crop.tobytes(), face.portrait)


def _decode_crop(content: bytes) -> UInt8Array:
    return np.frombuffer(content, np.uint8).reshape(CROP_HEIGHT, CROP_WIDTH)


def _decode_record(record: _RecordRow) -> Photo:
    return Photo(
        record.photo_id,
        record.subject_name,
        record.path,
        record.sha256,
        json.loads(record.landmarks_json),
        json.loads(record.metadata_json),
        record.enrollment_time,
    )


def _create_corruption_error(photo_id: int) -> GhfrError:
    return GhfrError(
        f"Photo {photo_id} or its record is damaged: its checksum does not match. Restore the gallery from a backup, "
        f"or run `ghfr remove GALLERY --photo {photo_id}` and enroll it again.",
        code=ErrorCode.DAMAGED,
    )
