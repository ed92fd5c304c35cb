"""Extraction of the face image and the subject's metadata from an ANSI/NIST-ITL transaction in traditional encoding."""

import io
import re
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

from PIL import Image

from ghfr.inputs.images import pillow_decoder
from ghfr.inputs.images.ansi_nist_text import CharacterSets, decode_item, escape_wide_fields, parse_character_sets
from ghfr.inputs.images.raster import PageHeader, Raster, compute_pixel_aspect_ratio
from ghfr.runtime.codes import ErrorCode, NoticeCode
from ghfr.runtime.errors import ImageError
from ghfr.runtime.notices import Notice

SUFFIXES = (".an2", ".nist", ".nst", ".eft", ".ebts")
SIGNATURE = re.compile(rb"1\.0*1:\d")
MAX_FILE_BYTES = 256 << 20

_TAGGED_RECORD_HEADER = re.compile(rb"(?P<type>\d{1,2})\.0*1:(?P<length>\d+)\x1d")
_IMAGE_DATA_TAG = re.compile(rb"\x1d10\.0*999:")
_RAW_IMAGE_MODES = {"GRAY": "L", "RGB": "RGB", "SRGB": "RGB", "YCC": "YCbCr", "SYCC": "YCbCr"}

# Field numbers in the Type-1 record.
_CONTENT_FIELD, _DOMAIN_FIELD, _CHARACTER_SETS_FIELD = 3, 13, 15
# Field numbers in a Type-10 record.
_IMAGE_TYPE_FIELD, _WIDTH_FIELD, _HEIGHT_FIELD, _X_DENSITY_FIELD, _Y_DENSITY_FIELD = 3, 6, 7, 9, 10
_COMPRESSION_FIELD, _COLOR_SPACE_FIELD, _POSE_FIELD, _POSE_ANGLE_FIELD = 11, 12, 20, 21

# The metadata fields by number, each with a column name and a format that excludes the codes for "unknown".
_COLOR_FORMAT, _DATE_FORMAT = "(?!XXX|UNK)[A-Z]{3}", r"(?!0000|9999)\d{8}"
_TYPE_10_COLUMNS = {27: ("eyes", _COLOR_FORMAT), 28: ("hair", _COLOR_FORMAT), 5: ("photographed", _DATE_FORMAT)}
# Each application profile numbers the Type-2 fields differently. These are the numbers in the FBI's EBTS.
_EBTS_TYPE_2_COLUMNS = {
    18: ("name", ".+"),
    22: ("born", _DATE_FORMAT),
    24: ("sex", "[FGMNYZ]"),
    25: ("race", "(?![UX])[A-Z]"),
    27: ("height_ftin", r"(?![N0]00|999)[N\d]\d\d"),
    29: ("weight_lb", r"(?!0+$|999$)\d+"),
    31: ("eyes", _COLOR_FORMAT),
    32: ("hair", _COLOR_FORMAT),
}

Fields = dict[int, list[list[str]]]  # by field number, the information items of each subfield


class _FaceRecord(NamedTuple):
    fields: Fields
    image_data: bytes


class _Transaction(NamedTuple):
    header: Fields
    type_2_records: list[Fields]
    faces: list[_FaceRecord]


def read_face_header(file: BinaryIO) -> PageHeader:
    """Return the header of the most frontal face in `file`. Its decoded raster includes the subject's metadata."""
    if file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
        reason = f"it is an ANSI/NIST-ITL file of over {MAX_FILE_BYTES >> 20} MB, which is the limit"
        raise ImageError(reason, code=ErrorCode.TOO_LARGE)
    file.seek(0)
    transaction = _parse_transaction(file.read())
    if not transaction.faces:
        raise ImageError("it is an ANSI/NIST-ITL file with no face in a Type-10 record")
    if len(transaction.type_2_records) > 1 and len(transaction.faces) > 1:  # as in a candidate list
        raise ImageError("it is an ANSI/NIST-ITL file that may describe several people; save each in a separate file")
    face, notices = _select_frontal_face(transaction.faces)
    metadata = _extract_metadata(transaction, face)
    header = _read_image_header(face)
    densities = _get_text(face.fields, _X_DENSITY_FIELD), _get_text(face.fields, _Y_DENSITY_FIELD)
    pixel_aspect_ratio = compute_pixel_aspect_ratio(*densities)

    def decode_face() -> Raster:
        raster = header.decode()
        raster = raster._replace(metadata=metadata, notices=(*raster.notices, *notices))
        return raster if pixel_aspect_ratio == 1 else raster._replace(pixel_aspect_ratio=pixel_aspect_ratio)

    return header._replace(decode=decode_face)


def _parse_transaction(content: bytes) -> _Transaction:
    """Parse the records that field 1.003 lists. Any bytes after the last one, such as a newline, are ignored."""
    records = _iter_records(content)
    _, header_record = next(records)
    header = _parse_fields(header_record[:-1], {})
    character_sets = parse_character_sets(header.get(_CHARACTER_SETS_FIELD, ()))
    record_count = sum(map(len, header[_CONTENT_FIELD])) // 2  # two items for each record, including the header
    type_2_records, faces = [], []
    for _ in range(record_count - 1):
        record_type, record = next(records)
        if record_type == 2:
            type_2_records.append(_parse_fields(record[:-1], character_sets))
        elif record_type == 10 and (data_tag := _IMAGE_DATA_TAG.search(record)):
            fields = _parse_fields(record[: data_tag.start()], character_sets)
            if _get_text(fields, _IMAGE_TYPE_FIELD).upper() in ("FACE", ""):
                faces.append(_FaceRecord(fields, record[data_tag.end() : -1]))
    return _Transaction(header, type_2_records, faces)


def _iter_records(content: bytes) -> Iterator[tuple[int | None, bytes]]:
    """Yield each record's type, which is None for a binary record, and its bytes.

    `nistitl` is not used for this, because it rejects unknown record types and text that contains `999:`.

    Raises:
        ImageError: A record is truncated, or the caller requests more records than `content` has.
    """
    offset = 0
    while True:
        header = _TAGGED_RECORD_HEADER.match(content, offset)
        length = int(header["length"]) if header else int.from_bytes(content[offset : offset + 4])
        if not 4 < length <= len(content) - offset:
            raise ImageError("the file is damaged (a record is truncated or missing)")
        yield int(header["type"]) if header else None, content[offset : offset + length]
        offset += length


def _parse_fields(record: bytes, character_sets: CharacterSets) -> Fields:
    """Parse the text fields of `record`, which excludes its final separator."""
    try:
        import nistitl
    except ImportError as error:
        message = "an ANSI/NIST-ITL file needs the extra ghfr[nist]; in a checkout: pip install '.[nist]'"
        raise ImageError(message) from error
    fields, subfields, items = Fields(), list[list[str]](), list[bytes]()

    def end_subfield(item: bytes | None) -> None:
        if raw_items := items if item is None else [item]:
            subfields.append([decode_item(raw_item, character_sets) for raw_item in raw_items])
        items.clear()

    def end_field(tag: str, item: bytes | None) -> None:
        end_subfield(item)
        field_number = int(tag.partition(".")[2].rstrip(":"))
        fields.setdefault(field_number, []).extend(subfields)
        subfields.clear()

    escaped_record = escape_wide_fields(record, character_sets)
    nistitl.parse_record(escaped_record, lambda: None, end_field, end_subfield, items.append)
    return fields


def _get_text(fields: Fields, field_number: int) -> str:
    return " ".join(item for items in fields.get(field_number, ()) for item in items).strip()


def _select_frontal_face(faces: Sequence[_FaceRecord]) -> tuple[_FaceRecord, list[Notice]]:
    """Return the first face with the smallest yaw, and a notice if other faces have the same yaw."""
    yaws = [_estimate_yaw_degrees(face.fields) for face in faces]
    min_yaw = min(yaws)
    tie_count = yaws.count(min_yaw)
    message = f"The transaction has {tie_count} faces that are equally frontal, and only the first was used."
    return faces[yaws.index(min_yaw)], [Notice(message, NoticeCode.OTHER_FACES)] if tie_count > 1 else []


def _estimate_yaw_degrees(fields: Fields) -> float:
    """Return the absolute yaw for ranking. A full-face pose ranks first, and a missing pose is probably frontal."""
    pose, angle = _get_text(fields, _POSE_FIELD).upper(), _get_text(fields, _POSE_ANGLE_FIELD)
    if pose in ("A", "D"):
        return abs(int(angle)) if re.fullmatch(r"[-+]?\d+", angle) else 45
    return {"F": -1, "L": 90, "R": 90}.get(pose, 10)


def _read_image_header(face: _FaceRecord) -> PageHeader:
    """Return the header of the record's image. Uncompressed color is planar, as NIST's NBIS reads it."""
    mode = _RAW_IMAGE_MODES.get(_get_text(face.fields, _COLOR_SPACE_FIELD).upper())
    if _get_text(face.fields, _COMPRESSION_FIELD).upper() != "NONE" or not mode:
        return pillow_decoder.read_header(io.BytesIO(face.image_data))
    width, height = int(_get_text(face.fields, _WIDTH_FIELD)), int(_get_text(face.fields, _HEIGHT_FIELD))
    plane_bytes, plane_count = width * height, Image.getmodebands(mode)
    if len(face.image_data) != plane_bytes * plane_count:
        raise ImageError(
            f"its uncompressed image has {len(face.image_data):,} bytes, but {width}×{height} pixels of 8-bit {mode} "
            f"require {plane_bytes * plane_count:,}"
        )

    def merge_planes() -> Raster:
        offsets = range(0, len(face.image_data), plane_bytes)
        planes = [Image.frombytes("L", (width, height), face.image_data[offset:]) for offset in offsets]
        return Raster(Image.merge(mode, planes))

    return PageHeader(width, height, merge_planes)


def _extract_metadata(transaction: _Transaction, face: _FaceRecord) -> dict[str, str]:
    """Return the subject's attributes by column name. Type-2 fields are read only if they follow EBTS numbering."""
    values = _extract_values(face.fields, _TYPE_10_COLUMNS)
    profile = _get_text(transaction.header, _DOMAIN_FIELD).upper()
    is_ebts = not profile or "NORAM" in profile or "EBTS" in profile
    if is_ebts and len(transaction.type_2_records) == 1:
        values = _extract_values(transaction.type_2_records[0], _EBTS_TYPE_2_COLUMNS) + values
    return _join_values(values)


def _extract_values(fields: Fields, columns: dict[int, tuple[str, str]]) -> list[tuple[str, str]]:
    """Return a column name and a value for each well-formed occurrence of the fields in `columns`."""
    values = []
    for field_number, (column, pattern) in columns.items():
        for items in fields.get(field_number, ()):
            for text in [" ".join(items).strip()] if column == "name" else items:
                if re.fullmatch(pattern, text, re.IGNORECASE):
                    values.append((column, _format_date(text) if pattern == _DATE_FORMAT else text))
    return values


def _format_date(digits: str) -> str:
    """Convert CCYYMMDD to ISO 8601, omitting a month or day of 00."""
    return f"{digits[:4]}-{digits[4:6]}-{digits[6:]}".partition("-00")[0]


def _join_values(values: list[tuple[str, str]]) -> dict[str, str]:
    """Join each column's distinct values with semicolons, so that a filter accepts any one of them."""
    values_by_column: dict[str, list[str]] = {}
    for column, value in dict.fromkeys(values):
        values_by_column.setdefault(column, []).append(value)
    return {column: "; ".join(column_values) for column, column_values in values_by_column.items()}
