"""Metadata filters: parsing, column types, and their effect on searches and subject lists."""

import json
import random
import shutil
from dataclasses import replace
from datetime import date
from unittest import mock

import pytest

import ghfr
from ghfr.demo.runner import write_faces
from ghfr.inputs.text_normalization import normalize_metadata_value
from ghfr.metadata.column_types import Column, infer_column_type, resolve_date_order
from ghfr.search import metadata_filter
from support.cli_runner import run_cli
from support.filters import SingleColumnCatalog, evaluate_condition
from support.synthetic_data import get_ranking, get_subject_id, make_picture

PROBE = make_picture(103, "sketch")
# The seed, take and metadata of each photo. Subject 105 has two photos with conflicting records.
PHOTO_RECORDS = [
    (100, 0, {"Sex": "F", "born": "1970"}),
    (101, 0, {"Sex": "m", "born": "1980-06-01"}),
    (102, 0, {"Sex": "Unknown", "born": "c. 1975"}),
    (103, 0, {"Sex": "M", "born": "1990"}),
    (104, 0, {}),
    (105, 0, {"Sex": "M", "born": "1960"}),
    (105, 1, {"Sex": "f", "born": "1975"}),
]

# Each row has a condition, then the values that it keeps, that it keeps and marks as missing, and that it excludes.
FILTER_CASES = """
eyes = Blue, GREY    : grey; GRY; Gray; BLU; bl; blue/green; marron : XXX; U : green; BRO
eyes=brown           : BRO; BRN; dark brown : UNK : BLU; BLK
eye_color=BRO        : brown : : hazel
eyes!=blue,grey      : green; blue/green : : Blue; GRY
sex=male             : m; M; Male; 2 : U; X : F; female
sex=f                : Female; woman : : male
sex!=m               : f : u : MALE
wing=f               : F : : U
town="Halle, Saale"  : halle,  saale : : halle
name=Doe, Jo         : DOE, JO : : Roe, Al
street=STRASSE       : Straße : : Weg
town=zurich,st gallen: Zürich; St. Gallen; ZH : : Bern
born=1970..1980      : 19750304; 25996; 1980-12-31; 4 Mar 1975; 1970; 3/14/75 : 0; 0000-00-00 : 19900304
born=1970-1980       : 1975/03/04; Mar 4, 1975; 04MAR1975; 19750000 : 1900-01-01; c. 1975 : 1969-12-31
born>=1990           : 32874; 1990-01-01 : 99999999 : 19750304; 25996; 32873
born>1980-06-01      : 1980; 1980-06-02 : : 1980-06-01; 1979
born<1975-04-01      : 03/04/1975 : : 05/06/1975
born!=1975-03        : 1975; 1975-04-01 : : 1975-03-31
geboren=1970..1980   : 1975; 19750304 : 0 : 1990
height=155-160, 170  : 157; 1,55; 5'2"; 507; 170 cm; 62 : 0; tall : 165; 6'01"; 1.8 m
height>=6'           : 6'01"; 183; 6 ft; 6-2; 6\u20320\u2033 : : 5'11"; 180
height<180           : 179; 5'11" : : 180
height_ftin=500..600 : 510; 600 : : 601; 411
weight=90..180       : 100; 180.0 : 0; 1,800 : 181
priors>0             : 1 : : 0
"""


@pytest.fixture(scope="module")
def shared_gallery(tmp_path_factory, model):
    """A gallery of PHOTO_RECORDS, for tests that do not change it."""
    gallery = ghfr.Gallery(tmp_path_factory.mktemp("filters") / "gallery", model)
    gallery.enroll(replace(make_picture(seed, take=take), metadata=metadata) for seed, take, metadata in PHOTO_RECORDS)
    return gallery


@pytest.fixture
def gallery(tmp_path, shared_gallery, model):
    return ghfr.Gallery(shutil.copytree(shared_gallery.path, tmp_path / "gallery"), model)


def get_seed(subject_name):
    return int(subject_name[-3:])


def search_with_filter(gallery, where):
    """Return each candidate's missing columns, keyed by the subject's seed."""
    candidates = gallery.search(PROBE, where=where).candidates
    return {get_seed(candidate.subject): candidate.missing for candidate in candidates}


@pytest.mark.parametrize("row", FILTER_CASES.strip().splitlines(), ids=lambda row: row.split(":")[0].strip())
def test_filter_keeps_marks_and_excludes_subjects(row):
    condition, *groups = row.split(":")
    matching_values, missing_values, excluded_values = (list(filter(str.strip, group.split(";"))) for group in groups)
    result = evaluate_condition(condition, *matching_values, *missing_values, *excluded_values)
    included_count = len(matching_values) + len(missing_values)
    assert result.excluded_mask.tolist() == [False] * included_count + [True] * len(excluded_values)
    is_missing = [bool(result.get_missing_columns(subject_id)) for subject_id in range(included_count)]
    assert is_missing == [False] * len(matching_values) + [True] * len(missing_values)
    assert not result.notices


def test_date_parsing_matches_standard_library():
    rng = random.Random(0)
    orders_by_format = {
        "%Y%m%d": None,
        "%m/%d/%Y": "mdy",
        "%d.%m.%Y %H:%M": "dmy",
        "%d-%b-%Y": None,
        "%B %d, %Y": None,
    }
    for _ in range(500):
        ordinal = rng.randrange(date(1930, 1, 1).toordinal(), date(2030, 1, 1).toordinal())
        day = date.fromordinal(ordinal)
        spreadsheet_serial = (day - date(1899, 12, 30)).days
        orders_by_text = {day.strftime(date_format): order for date_format, order in orders_by_format.items()}
        orders_by_text |= {str(spreadsheet_serial): None, f"{day}T00:00:00": None}
        for text, order in orders_by_text.items():
            assert Column("born", "date", order).parse_value(normalize_metadata_value(text)) == [
                (ordinal, ordinal + 1)
            ], text


@pytest.mark.parametrize(
    ("column_name", "values", "expected_type"),
    [
        ("sid", ["25996", "30001", "00017"], "number"),
        ("booking_no", ["2017-001234", "2018-000001"], "text"),
        ("booking_no", ["20170001", "20171234", "20179999"], "number"),
        ("dob", ["25996", "30001"], "date"),
        ("seen", ["08/16/2017", "soon", "01/02/2018"], "date"),
        ("place_of_birth", ["harbour", "north"], "text"),
        ("size", ["6'01\"", "5'9\""], "height"),
        ("weight", ["170", "180"], "number"),
        ("height", ["1080", "1200", "2000"], "number"),
    ],
)
def test_column_type_is_inferred_from_name_and_values(column_name, values, expected_type):
    assert infer_column_type(column_name, values) == expected_type


def infer_date_order(values, stored_order=None, requested_order=None):
    return resolve_date_order(
        Column("dob", "date", stored_order), values, requested_order=requested_order, default_order=None
    ).date_order


def test_date_order_is_inferred_from_values_or_settings():
    assert infer_date_order(["03/04/1975", "08/16/2017"]) == "mdy"
    assert infer_date_order(["16.8.2017"]) == "dmy"
    assert infer_date_order(["1975-03-04", "04/04/1975"]) is None
    assert infer_date_order(["03/04/1975"], requested_order="dmy") == "dmy"
    assert infer_date_order(["03/04/1975"], stored_order="mdy") == "mdy"


@pytest.mark.parametrize(
    ("values", "stored_order"),
    [(["03/04/1975"], None), (["16/08/2017", "08/16/2017"], None), (["16/08/2017"], "mdy")],
)
def test_ambiguous_or_conflicting_date_order_raises(values, stored_order):
    with pytest.raises(ghfr.GhfrError) as raised:
        infer_date_order(values, stored_order)
    assert raised.value.code == "which_date_order"


def test_filter_unknown_value_keeps_all_subjects():
    result = evaluate_condition("town=Harbor, North", "Harbour", "North", "South")
    assert not result.excluded_mask.any()
    assert "'harbor'" in result.notices[0]
    assert "Did you mean 'harbour'" in result.notices[0]


def test_filter_unmatched_option_is_named_in_notice():
    result = evaluate_condition("height=155..160, 170", "157", "180")
    assert result.excluded_mask.tolist() == [False, True]
    (notice,) = result.notices
    assert "'170'" in notice


def test_filter_is_parsed_once_for_validation_and_evaluation():
    catalog, evaluator = SingleColumnCatalog("sex", ["f", "m"]), metadata_filter.FilterEvaluator()
    with mock.patch.object(metadata_filter, "parse_condition", wraps=metadata_filter.parse_condition) as parse_spy:
        conditions = evaluator.parse_filter(catalog, ["sex=f"])
        result = evaluator(catalog, ["sex=f"])
    assert parse_spy.call_count == 1
    assert tuple(result.results_by_condition) == conditions


def test_filter_cache_is_invalidated_when_backup_replaces_open_gallery(gallery, tmp_path):
    gallery.backup(tmp_path / "backup")
    ghfr.Gallery(tmp_path / "backup").edit(get_subject_id(103), {"sex": "f"})
    gallery.edit(get_subject_id(101), {"sex": "f"})
    assert 103 not in search_with_filter(gallery, "sex=f")
    shutil.rmtree(gallery.path)
    shutil.copytree(tmp_path / "backup", gallery.path)
    assert {101, 103} & search_with_filter(gallery, "sex=f").keys() == {103}


def test_filter_excludes_subject_only_if_all_values_fail(gallery):
    assert search_with_filter(gallery, "SEX=f") == {100: (), 102: ("sex",), 104: ("sex",), 105: ()}
    assert search_with_filter(gallery, ["sex=m", "born=1970..1980"]) == {
        101: (),
        102: ("sex", "born"),
        104: ("sex", "born"),
        105: (),
    }


def test_filter_applies_before_top_k_and_keeps_scores(gallery):
    unfiltered_ranking = get_ranking(gallery.search(PROBE))
    excluded_subjects = {get_subject_id(101), get_subject_id(103)}
    expected = [(subject, score) for subject, score in unfiltered_ranking if subject not in excluded_subjects]
    result = gallery.search(PROBE, where="sex=f", top=2)
    assert get_ranking(result) == expected[:2]
    assert result.to_json()["filter"] == {"where": ["sex=f"], "removed": 2, "searched": 4}


def test_filter_cache_is_invalidated_by_another_writer(gallery):
    assert 103 not in search_with_filter(gallery, "sex=f")
    writer = ghfr.Gallery(gallery.path)
    writer.enroll([replace(make_picture(103, take=1), metadata={"sex": "F"}), make_picture(106)])
    writer.remove(get_subject_id(100))
    assert search_with_filter(gallery, "sex=f").keys() == {102, 103, 104, 105, 106}


def test_filter_excluding_all_subjects_is_explained_in_report(gallery, tmp_path):
    gallery.remove(get_subject_id(102), get_subject_id(104))
    result = gallery.search(PROBE, where="born=2001")
    assert (result.candidates, result.filter.removed) == ([], 4)
    ghfr.write_report(tmp_path / "report.html", gallery, result)
    html = (tmp_path / "report.html").read_text()
    assert "No record meets the filter born=2001" in html
    assert "removed 4 of 4 people" in html


@pytest.mark.parametrize(
    "where",
    [
        "age=3",
        "sex",
        "sex=",
        "sex==f",
        "sex=f,",
        "born>old",
        "born=1970,old",
        "born=03/04/1975",
        "born=1980..1970",
        "=f",
    ],
)
def test_invalid_filter_error_lists_columns(shared_gallery, where):
    with pytest.raises(ghfr.GhfrError, match="columns are: born, sex"):
        shared_gallery.search_many(PROBE, where=where)


def test_subject_list_supports_paging_text_and_filters(gallery):
    page = gallery.people(offset=4, limit=3)
    assert (page.total, [len(photos) for photos in page.photos.values()]) == (6, [1, 2])
    assert list(gallery.people("TIC-103").photos) == [get_subject_id(103)]
    assert list(gallery.people("1975").photos) == [get_subject_id(102), get_subject_id(105)]
    assert gallery.people("%").total == 0
    assert (gallery.columns()["sex"], gallery.choices()) == (["f", "m"], {"sex": ["female", "male"]})
    assert set(map(get_seed, gallery.people(where="sex=f").photos)) == search_with_filter(gallery, "sex=f").keys()


def test_cli_search_applies_and_logs_filter(gallery, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_faces(tmp_path / "one.csv", [(100, "sketch")])
    output = run_cli("search", "gallery", "one.csv", "--where", "sex=f", "--where", "born<1972").stdout
    assert "sex=f and born<1972 (removed 2 of 6 people)" in output
    assert "no value for" in output
    entry = json.loads(run_cli("log", "gallery", "--json").stdout.splitlines()[-1])
    assert (entry["interface"], entry["action"], entry["where"]) == ("cli", "search", ["sex=f", "born<1972"])
    assert "where: sex=f, born<1972" in run_cli("log", "gallery").stdout


@pytest.mark.parametrize("value", ["NA", "NULL", "#N/A", float("nan"), None])
def test_null_marker_in_export_is_stored_as_missing(value):
    assert normalize_metadata_value(value) is None


def test_reenrollment_updates_filtered_metadata(gallery, model):
    assert 103 not in search_with_filter(gallery, "born<1980")
    corrected_photo = replace(make_picture(103), metadata={"born": 1979})
    results = [ghfr.Gallery(gallery.path, model).enroll(corrected_photo) for _ in range(2)]
    assert [(result.added, result.updated, result.unchanged) for result in results] == [(0, 1, 0), (0, 0, 1)]
    assert gallery.photos(get_subject_id(103))[0].metadata == {"Sex": "M", "born": "1979"}
    assert 103 in search_with_filter(gallery, "born<1980")
    assert 103 not in search_with_filter(gallery, "born=1990")
    assert gallery.check() == []
