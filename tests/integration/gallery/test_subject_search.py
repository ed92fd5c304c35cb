"""Finding subjects by text, regardless of diacritics and word order."""

import shutil

import pytest

import ghfr
from support.cli_runner import run_cli
from support.synthetic_data import get_subject_id

NAMES_BY_SEED = {100: "Échantillon Prøbe", 101: "L'Exemple-Fictif, Łódź", 102: "Müsterfall Größe", 103: "Δοκιμή Ένα"}


@pytest.fixture(scope="module")
def named_gallery(tmp_path_factory, gallery_template):
    gallery = ghfr.Gallery(shutil.copytree(gallery_template, tmp_path_factory.mktemp("named") / "gallery"))
    gallery.edit(
        get_subject_id(104), {"First Name": "Prénom", "height": "5'10", "Last Name": "Témoin", "born": "1975-03-04"}
    )
    gallery.edit(get_subject_id(105), {"name": "MUESTERWORT,TEST", "born": "1975-04-03", "town": "Île Inventée"})
    for seed, name in NAMES_BY_SEED.items():
        gallery.rename(get_subject_id(seed), name)
    return gallery


@pytest.mark.parametrize(
    ("text", "expected_seeds"),
    [
        ("echantillon probe", [100]),
        ("PROBE, echant", [100]),
        ("Probe-E\u0301chantillon", [100]),
        ("lodz fictif lexemple", [101]),
        ("L\u2019Exemple", [101]),
        ("'", [101, 104]),
        ("grosse musterfall", [102]),
        ("muesterfall", [102]),
        ("test müsterwort", [105]),
        ("ενα δοκιμη", [103]),
        ("temoin prenom", [104]),
        ("P. Temoin", [104]),
        ("inventee ile", [105]),
        ("1975-03-04", [104]),
        ("5'10", [104]),
        ("synthetic 75", []),
        ("echantillon temoin", []),
        ("\u0301", []),
        ("\ud800", []),
    ],
)
def test_text_search_returns_expected_subjects(named_gallery, text, expected_seeds):
    expected_names = [NAMES_BY_SEED.get(seed, get_subject_id(seed)) for seed in expected_seeds]
    assert list(named_gallery.people(text).photos) == expected_names


def test_cli_list_with_inexact_name_finds_subject(named_gallery):
    assert NAMES_BY_SEED[100] in run_cli("list", named_gallery.path, "probe echantillon").stdout


@pytest.mark.parametrize("name", ["Echantillon Probe", "Prøbe Échantillon"])
def test_remove_edit_and_rename_with_inexact_name_raise(named_gallery, name):
    with pytest.raises(ghfr.GhfrError, match="not in the gallery"):
        named_gallery.remove(name)
    with pytest.raises(ghfr.GhfrError, match="not in the gallery"):
        named_gallery.edit(name, {"town": "North"})
    with pytest.raises(ghfr.GhfrError, match="not in the gallery"):
        named_gallery.rename(name, "Other")
