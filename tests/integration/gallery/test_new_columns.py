"""Adding a column by editing a record."""

import pytest

import ghfr
from support.cli_runner import run_cli
from support.synthetic_data import get_subject_id


def test_edit_similar_column_name_adds_column_with_one_notice(gallery):
    gallery.edit(get_subject_id(100), {"height": "180"})
    with ghfr.noticing() as notices:
        (photo,) = gallery.edit(get_subject_id(100), {"weight": "80"})
    assert photo.metadata == {"height": "180", "weight": "80"}
    assert [(notice.code, "'height'" in notice) for notice in notices] == [("similar_column", True)]
    with ghfr.noticing() as notices:
        gallery.edit(get_subject_id(101), {"weight": "70"})
    assert not notices


def test_cli_edit_similar_column_name_adds_column(gallery):
    gallery.edit(get_subject_id(100), {"height": "180"})
    assert run_cli("edit", gallery.path, get_subject_id(100), "weight=80").returncode == 0
    assert gallery.columns() == {"height": ["180"], "weight": ["80"]}


@pytest.mark.parametrize("name", ["EYE  color", "eye-color", "EyeColor"])
def test_edit_case_or_spacing_variant_updates_existing_column(gallery, name):
    gallery.edit(get_subject_id(100), {"Eye Color": "BLU"})
    assert gallery.edit(get_subject_id(100), {name: "BRO"})[0].metadata == {"Eye Color": "BRO"}
    gallery.edit(get_subject_id(101), {name: "GRN"})
    assert gallery.columns() == {"eye_color": ["bro", "grn"]}
