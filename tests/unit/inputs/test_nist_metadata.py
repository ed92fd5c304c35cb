"""Repeated fields, codes and character sets in ANSI/NIST-ITL transactions."""

import base64
import io

import pytest
from PIL import Image

from ghfr.inputs.images import ansi_nist_decoder
from support.filters import evaluate_condition
from support.image_formats import encode_tagged_record

ASCII, LATIN_1, UTF_16, UTF_8, UTF_32 = (
    b"000\x1fASCII",
    b"001\x1fLatin-1",
    b"002\x1fUTF-16",
    b"003\x1fUTF-8\x1f4.0",
    b"004\x1fUTF-32",
)
LATIN_NAME, CYRILLIC_NAME = "ÉCHANTILLON,Ñ", "ПРИМЕР-ЖНОМ"  # in UTF-16 the second has all four separator bytes


def encode_segment(index, text, encoding):
    return b"\x02" + index + b"=" + base64.b64encode(text.encode(encoding)) + b"\x03"


def read_metadata(type_2_fields, type_10_fields=None, character_sets=()):
    image_file = io.BytesIO()
    Image.new("L", (8, 8)).save(image_file, "PNG")
    header = {3: b"1\x1f2\x1e2\x1f0\x1e10\x1f1"} | ({15: b"\x1e".join(character_sets)} if character_sets else {})
    face = {3: b"FACE", **(type_10_fields or {}), 999: image_file.getvalue()}
    content = b"".join(map(encode_tagged_record, (1, 2, 10), (header, type_2_fields, face), strict=True))
    return ansi_nist_decoder.read_face_header(io.BytesIO(content)).decode().metadata


def test_repeated_birth_dates_all_match_filter():
    birth_dates = read_metadata({22: b"19710304\x1e00000000\x1e19850600\x1e19710304"})["born"]
    assert birth_dates == "1971-03-04; 1985-06"
    assert [evaluate_condition(f"born={year}", birth_dates).excluded_mask[0] for year in (1971, 1978, 1985)] == [
        False,
        True,
        False,
    ]


def test_ebts_codes_are_stored():
    metadata = read_metadata({24: b"G", 25: b"I", 27: b"N70", 29: b"090"})
    assert metadata == {"sex": "G", "race": "I", "height_ftin": "N70", "weight_lb": "090"}


def test_missing_codes_are_omitted():
    fields = {22: b"99999999", 24: b"X", 25: b"U", 27: b"N00", 29: b"999", 31: b"XXX", 32: b"UNK"}
    assert read_metadata(fields, {5: b"00000000"}) == {}


def test_colors_of_both_records_are_stored():
    metadata = read_metadata({31: b"BRO", 32: b"GRY"}, {27: b"BRO", 28: b"BAL\x1eBRO"})
    assert metadata == {"eyes": "BRO", "hair": "GRY; BAL; BRO"}


@pytest.mark.parametrize(
    ("character_sets", "content", "expected"),
    [
        ([ASCII, UTF_8], LATIN_NAME.encode(), LATIN_NAME),
        ([UTF_16, UTF_8], LATIN_NAME.encode(), LATIN_NAME),
        ([UTF_8, UTF_16], LATIN_NAME.encode("utf-16-be"), LATIN_NAME),
        ([LATIN_1, UTF_16], LATIN_NAME.encode("utf-16"), LATIN_NAME),
        ([UTF_16, LATIN_1], "ÉCHANTILLON,ÑA".encode("latin-1"), "ÉCHANTILLON,ÑA"),
        ([ASCII, UTF_16], LATIN_NAME.encode("utf-16-le"), LATIN_NAME),
        ([UTF_16, UTF_32], LATIN_NAME.encode("utf-32-be"), LATIN_NAME),
        ([UTF_16], CYRILLIC_NAME.encode("utf-16-be"), CYRILLIC_NAME),
        ([UTF_16], CYRILLIC_NAME.encode("utf-16-le"), CYRILLIC_NAME),
        ([UTF_16], b"\x1f".join(word.encode("utf-16-be") for word in "ÉAB"), "É A B"),
        ([UTF_16], "一例".encode("utf-16-be"), "一例"),
        ([UTF_16], b"SAMPLE,A\x1eSAMPLE,B", "SAMPLE,A; SAMPLE,B"),
        ([UTF_8, UTF_16], "ÉA\x1fBC".encode(), "ÉA BC"),
        ([ASCII, b"128\x1fISO-8859-5"], CYRILLIC_NAME.encode("iso8859-5"), CYRILLIC_NAME),
        ([b"128\x1fhex", b"129\x1fno such set", b"x"], LATIN_NAME.encode("latin-1"), LATIN_NAME),
        ([], LATIN_NAME.encode(), LATIN_NAME),
        ([UTF_8, UTF_16], encode_segment(b"002", CYRILLIC_NAME, "utf-16-be"), CYRILLIC_NAME),
        (
            [UTF_16, UTF_8],
            b"A" + encode_segment(b"003", "É", "utf-8") + b"," + encode_segment(b"002", "Ñ", "utf-16-be") + b"Z",
            "AÉ,ÑZ",
        ),
    ],
)
def test_name_is_decoded_in_any_listed_character_set(character_sets, content, expected):
    metadata = read_metadata({22: b"19710304\x1e19720304", 24: b"F", 18: content}, character_sets=character_sets)
    assert metadata == {"name": expected, "born": "1971-03-04; 1972-03-04", "sex": "F"}
