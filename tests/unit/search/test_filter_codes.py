"""Metadata filters on abbreviations, coded attributes and missing-value codes."""

from dataclasses import replace

import pytest

from ghfr.metadata.column_types import infer_column_type
from support.filters import evaluate_condition
from support.synthetic_data import get_subject_id, make_picture

# Each row has a condition, then the values that it keeps, that it keeps and marks as missing, and that it excludes.
FILTER_CASES = """
area=ne                : NE, N.E. : : N, NW, NNE
area=ne                : NE, North East : : North West, Newtown
area=n                 : N : : NE, NW, NNE, N1204
area=ne,s              : NE, S : : N, NW, SE
area!=ne               : N, NW, NNE : : NE
area=north             : North, N : : NE, Northeast, S
state=tx               : TX, Texas : : TN, Utah, Ohio
country=fra            : FRA, France : XX : ITA, Italy
town=rye               : Rye : : Ryde, Dover, R2
town=harbour           : Harbour, HBR, HAR : : North
town=lodz              : Lodz, Łódź : : Bern
eyes=brown             : brown, BR, BRO : XXX : BL
eyes!=bl               : BLU, BLK : : BL
hair!=bld              : BLN : : BLD
hai=bro                : BRO, brown, STR, BAL; BRO : XXX, UNK : BLK, BAL
haircolorcode=brown    : BRN : XXX : BLK
hair_length=long       : long : : bald, X
sex_offender_unit=a    : A : : U, M
rac=w                  : W, white : U : B, I, A, H
race=hispanic          : Hispanic, H : : White, Black, Other
skn=lgt                : LGT : XXX, U : DRK
build=thn              : THN : XXX : HVY
eyes=dark              : dark, BRO : : ash
grösse=175..185        : 180 : 0 : 160
race=i                 : I, American Indian, Native-American : U : W, African American, Asian Indian
race=american indian   : I : : A
race=h                 : H : U : W, B
rac=w,u                : W, U : : B
rac=w,u                : W : : B
rac!=u                 : W : : U
sex=f                  : F, G, N, Y, Z : X, U, 9 : M
sex=1                  : 1 : : 0
ethnicity=h            : H : U : N
pob=tx                 : TX : XX : CA
nam=test               : TEST : UNKNOWN DECEASED,XX : OTHER
weight=140..190        : 150, 140; 200 : 000, 0, 0.0, 999, -1 : 1, 200, 499
wgt<140                : 090 : 000 : 150
weight!=150            : 160 : 000 : 150
weight=0               : 000, 0 : 999 : 150
weight=150 lbs         : 150 lbs : 000, 0 lbs : 200 lbs, heavy
age=20..30             : 25 : 0, 999 : 1, 40
age_group=1..2         : 1 : : 0, 3
priors=2..3            : 2 : : 0, 5
cell=140..190          : 150 : : 000, 999, 0
birth_order=second     : second : : first, third, fourth, fifth, 0, 9
hgt=508..600           : N70, 510 : 000, 999, N00 : N65, 601
hgt=N70                : 510, 178 cm : : 511
dob=1970..1980         : 19750000, 19750300, 00/00/1975 : 00000000, 19000000, 01011900, 12/30/1899 : 19600000
dob=1970..1980         : 19600101; 19750304, 1975 | 1990 : 1960-01-01; c. 1975 : 19600101; 00000000, 1960; 1990
dob!=1975              : 1975-03-04; 1980-01-01 : : 1975-03-04; 1975-04-03
"""


@pytest.mark.parametrize("row", FILTER_CASES.strip().splitlines(), ids=lambda row: row.split(":")[0].strip())
def test_filter_on_coded_values_keeps_marks_and_excludes_subjects(row):
    condition, *groups = row.split(":")
    matching_values, missing_values, excluded_values = (
        [value.strip() for value in group.split(", ") if value.strip()] for group in groups
    )
    values = [*matching_values, *missing_values, *excluded_values]
    result = evaluate_condition(condition, *values)
    assert [value for index, value in enumerate(values) if result.excluded_mask[index]] == excluded_values
    assert [value for index, value in enumerate(values) if result.get_missing_columns(index)] == missing_values


def test_inch_notation_infers_height_only_in_height_column():
    assert infer_column_type("hgt", ["n70", "n65"]) == "height"
    assert infer_column_type("cell", ["n70", "n65"]) == "text"


@pytest.mark.parametrize(
    ("condition", "values"),
    [("hgt=510", ["N70", "000", "N65"]), ("dob=19700101..19800101", ["19750304", "00000000", "19900101"])],
)
def test_column_stored_as_text_recognizes_ebts_values(condition, values):
    result = evaluate_condition(condition, *values, column_type="text")
    assert result.excluded_mask.tolist() == [False, False, True]
    assert result.get_missing_columns(1) == (condition.partition("=")[0],)


def test_search_marks_missing_codes_and_choices_omit_them(gallery):
    gallery.edit(get_subject_id(100), {"WGT": "000", "HAI": "XXX", "RAC": "U"})
    gallery.edit(get_subject_id(101), {"WGT": "150", "HAI": "BRO", "RAC": "W"})
    gallery.enroll(replace(make_picture(102), metadata={"WGT": "150", "HAI": "BRO", "RAC": "I"}))
    result = gallery.search(make_picture(100, "sketch"), where=["wgt=140..190", "hai=bro", "rac=w"])
    missing_columns_by_subject = {candidate.subject: candidate.missing for candidate in result.candidates}
    assert missing_columns_by_subject[get_subject_id(100)] == ("wgt", "hai", "rac")
    assert missing_columns_by_subject[get_subject_id(101)] == ()
    assert get_subject_id(102) not in missing_columns_by_subject
    assert gallery.choices() == {"hai": ["brown"], "rac": ["american indian", "white"]}
