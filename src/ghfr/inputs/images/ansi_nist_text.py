"""Decoding of ANSI/NIST-ITL text in the character sets that field 1.015 lists."""

import base64
import codecs
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import batched

type CharacterSets = dict[int, str]  # Python codec names by character set index

_STANDARD_ENCODINGS = {1: "latin-1", 2: "utf-16", 3: "utf-8", 4: "utf-32"}
_WIDE_ENCODINGS = ("utf-32", "utf-16")
_USER_DEFINED_INDICES = range(128, 1000)
_CHARACTER_ENCODING = re.compile(r"iso8859|cp\d|koi8|gb|big5|shift_jis|euc|utf-(8|16|32)")  # excludes other codecs
_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE, codecs.BOM_UTF32_BE)

# Text in another character set is STX, a three-digit index, "=" if it is in Base64, the data, and ETX.
_SEGMENT_START, _SEGMENT_END = re.compile(rb"\x02(\d{3})"), b"\x03"
_UNSPECIFIED_INDEX = b"000"
_FIELD_SEPARATOR = re.compile(rb"\x1d(?=\d{1,2}\.\d+:)")
_SEPARATOR = re.compile(rb"[\x1c-\x1f]")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f]")


def parse_character_sets(subfields: Iterable[Sequence[str]]) -> CharacterSets:
    """Return the supported encodings in field 1.015, each of whose `subfields` has an index, a name and a version."""
    character_sets = {}
    for index_text, *names in subfields:
        index = int(index_text) if re.fullmatch(r"[0-9]{1,3}", index_text) else 0
        if index in _STANDARD_ENCODINGS:
            character_sets[index] = _STANDARD_ENCODINGS[index]
        elif index in _USER_DEFINED_INDICES and names:
            with suppress(LookupError, ValueError):
                if _CHARACTER_ENCODING.match(encoding := codecs.lookup(names[0]).name):
                    character_sets[index] = encoding
    return character_sets


def escape_wide_fields(record: bytes, character_sets: CharacterSets) -> bytes:
    """Base64-encode the fields in which a byte of a UTF-16 or UTF-32 character would be parsed as a separator.

    U+041D, for example, ends in the field separator 0x1D.

    Returns:
        `record` with those fields encoded. It is unchanged if `character_sets` has no wide encoding.
    """
    if not any(encoding in _WIDE_ENCODINGS for encoding in character_sets.values()):
        return record
    fields = []
    for field in _FIELD_SEPARATOR.split(record):
        tag, colon, content = field.partition(b":")
        if _has_embedded_separator(content):
            content = b"\x02" + _UNSPECIFIED_INDEX + b"=" + base64.b64encode(content) + _SEGMENT_END
        fields.append(tag + colon + content)
    return b"\x1d".join(fields)


def _has_embedded_separator(content: bytes) -> bool:
    """Return whether `content` is unmarked wide text that splitting at separator bytes would cut within a character."""
    parts = _SEPARATOR.split(content)
    if len(content) % 2 or not any(len(part) % 2 for part in parts) or _SEGMENT_START.search(content):
        return False
    text = b"".join(parts).decode(errors="surrogateescape")
    return not text.isprintable() or b"\x1c" in content or b"\x1d" in content


def decode_item(item: bytes, character_sets: CharacterSets) -> str:
    """Decode an information item, which may switch between `character_sets` any number of times."""
    prefix, *segments = _SEGMENT_START.split(item)
    parts = [_decode_unmarked(prefix, character_sets)]
    for index, segment in batched(segments, 2, strict=True):
        content, _, suffix = segment.rpartition(_SEGMENT_END) if _SEGMENT_END in segment else (segment, b"", b"")
        if content.startswith(b"="):
            content = base64.b64decode(content[1:] + b"==")  # padding is optional
        if encoding := character_sets.get(int(index)) or _STANDARD_ENCODINGS.get(int(index)):
            parts.append(content.decode(_resolve_byte_order(content, encoding), "replace"))
        else:
            parts.append(_decode_unmarked(content, character_sets))
        parts.append(_decode_unmarked(suffix, character_sets))
    return "".join(parts).strip()


def _decode_unmarked(content: bytes, character_sets: CharacterSets) -> str:
    """Decode `content` with the first encoding that gives valid text without control characters.

    UTF-8 includes ASCII and rarely accepts another encoding's bytes, so it is tried first, even if it is not listed.

    Returns:
        The text, which is decoded as Windows-1252 if no encoding qualifies.
    """
    wide_encodings = [encoding for encoding in _WIDE_ENCODINGS if encoding in character_sets.values()]
    narrow_encodings = [encoding for encoding in character_sets.values() if encoding not in wide_encodings]
    has_byte_order_mark = content.startswith(_BYTE_ORDER_MARKS)
    for encoding in wide_encodings if has_byte_order_mark else ["utf-8-sig", *narrow_encodings, *wide_encodings]:
        with suppress(UnicodeDecodeError):
            text = content.decode(_resolve_byte_order(content, encoding))
            if not _CONTROL_CHARACTER.search(text):
                return text
    return content.decode("cp1252", "replace")


def _resolve_byte_order(content: bytes, encoding: str) -> str:
    """Return `encoding` with an explicit byte order if it needs one: big-endian, unless the high bytes come last."""
    if encoding not in _WIDE_ENCODINGS or content.startswith(_BYTE_ORDER_MARKS):
        return encoding
    code_unit_bytes = 2 if encoding == "utf-16" else 4
    # The high byte is below 7 in the Latin, Greek, Cyrillic, Hebrew and Arabic scripts.
    big_endian_votes, little_endian_votes = (
        sum(map(content[offset::code_unit_bytes].count, range(7))) for offset in (0, code_unit_bytes - 1)
    )
    has_majority = 2 * little_endian_votes * code_unit_bytes > len(content)
    return f"{encoding}-le" if little_endian_votes > big_endian_votes and has_majority else f"{encoding}-be"
