"""The stored forms of a layout and of a manifest's schema, which existing galleries depend on."""

from dataclasses import replace

import pytest

import ghfr
from ghfr.inputs.sample import ManifestSchema


@pytest.fixture
def layout(tmp_path):
    return ghfr.Layout("File", "SID", ("View=F",), str(tmp_path), "Bookings", "cp1252", {"dob": "date"}, "dmy")


def test_layout_json_has_fixed_keys_and_omits_encoding(layout, tmp_path):
    assert layout.to_json() == {
        "path": "File",
        "subject": "SID",
        "rows": ["View=F"],
        "folder": str(tmp_path),
        "sheet": "Bookings",
        "types": {"dob": "date"},
        "date_order": "dmy",
    }
    assert ghfr.Layout(rows=("",)).to_json() == {}


def test_layout_round_trips_through_json(layout):
    assert ghfr.Layout.from_json(layout.to_json()) == replace(layout, encoding=None)
    assert ghfr.Layout.from_json({}) == ghfr.Layout()


def test_layout_json_with_unknown_key_is_rejected():
    with pytest.raises(ghfr.GhfrError, match="'rowz'") as raised:
        ghfr.Layout.from_json({"rowz": ["View=F"]})
    assert raised.value.code == "damaged"


def test_layout_with_other_path_column_inherits_only_types_and_date_order(layout):
    assert ghfr.Layout().with_defaults(layout) == layout
    assert ghfr.Layout("Image").with_defaults(layout) == ghfr.Layout("Image", types=layout.types, date_order="dmy")


def test_manifest_schema_repr_matches_stored_digests():
    assert ascii(ManifestSchema(("é",), True)) == r"Row(columns=('\xe9',), landmarks=True)"
