"""Case exports: the disclosure archive, the HTML report and the CSV candidate list."""

import csv
import hashlib
import io
import json
import re
import shutil
import subprocess
import zipfile
from dataclasses import replace

import openpyxl
import pytest

import ghfr
from ghfr.reports.case_export import build_case_export
from ghfr.reports.case_report import render_case_report
from ghfr.reports.csv_export import render_search_csv
from support.http_server import build_upload_request, encode_png
from support.synthetic_data import get_subject_id, make_picture


@pytest.fixture
def case(gallery):
    """A case with a masked search, a shortlist entry and a fused search. Its names look like numbers and paths."""
    gallery.rename(get_subject_id(103), "00003")
    case = ghfr.Cases(gallery).start("0017")
    sketches = [
        replace(make_picture(seed, "sketch"), source=encode_png(seed), label=f"../{seed} scan.png")
        for seed in (103, 104)
    ]
    case.shortlist(case.search(sketches[0], ignore="hair").probe, 4, "- brow agrees")
    case.search(sketches, same_person=True, top=5)
    return case


def test_archive_contains_all_case_data_with_checksums(case, gallery):
    case.change(3, removed=True)
    gallery.enroll(make_picture(150))
    with zipfile.ZipFile(io.BytesIO(build_case_export(case))) as archive:
        members = {path: archive.read(path) for path in archive.namelist()}
    checksum_rows = (line.split("  ") for line in members.pop("SHA256SUMS").decode().splitlines())
    checksums = {path: checksum for checksum, path in checksum_rows}
    assert checksums == {path: hashlib.sha256(content).hexdigest() for path, content in members.items()}
    assert members["probes/1-103_scan.png"] == encode_png(103)
    assert members["probes/3-104_scan.png"] == encode_png(104)
    first_search, second_search = (json.loads(members[f"searches/00{number}.json"]) for number in (1, 2))
    assert (first_search["search"]["settings"][1]["ignore"], len(second_search["candidates"])) == (["hair"], 5)
    assert first_search["candidates"][0]["sha256"] == gallery.photo(4).sha256
    assert [row["action"] for row in csv.DictReader(members["log.csv"].decode().splitlines())].count("search") == 2

    html = members["report.html"].decode()
    for expected_text in "2 searches were tried", "The gallery has changed", "people: 12", "- brow agrees":
        assert expected_text in html
    candidate_lists = re.findall(r"<ol>.*?</ol>", html, re.DOTALL)
    assert [candidate_list.count('class="face ') for candidate_list in candidate_lists] == [12, 5]
    assert (html.count("As submitted"), html.count('class="ignored"')) == (3, 1)


def test_export_uses_selected_search_and_rejects_outdated_version(case, gallery, client):
    stored_score = case.record(1).result.candidates[0].score
    case.change(1, {"ignore": []})
    assert case.run(1).result.candidates[0].score != stored_score
    search_count = len(list(gallery.log(action="search")))
    assert f"Score {stored_score:.3f}" in client.get("/api/cases/1/export?format=html&search=1").text
    assert str(stored_score) in client.get("/api/cases/1/export?format=csv&search=1").text
    assert len(list(gallery.log(action="search"))) == search_count

    version = client.post("/api/inspect", **build_upload_request(103)).json()["search"]["version"]
    report_request = build_upload_request(103, version=version)
    assert client.post("/api/report", **report_request).is_success
    gallery.enroll(make_picture(150))
    assert client.post("/api/report", **report_request).json()["code"] == "changed"


def test_exports_flag_low_fpir_and_write_fpir_of_one_as_text(gallery):
    result = gallery.search(make_picture(103, "sketch"), top=2)
    first_candidate, second_candidate = result.candidates
    result.candidates[:] = [replace(first_candidate, chance=0.004), replace(second_candidate, chance=1)]
    rows = csv.DictReader(render_search_csv(result, {}).decode().splitlines())
    assert [(row["chance"], row["stands_out"]) for row in rows] == [("0.004", "yes"), (">99%", "")]
    assert render_case_report(gallery, result, {}).count(b">Stands out<") == 1


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_libreoffice_imports_csv_names_and_notes_unconverted(case, gallery, tmp_path):
    names = ["1e5", "12345678901234567890", "2026-04-12", "=1+1", "17"]
    for seed, name in enumerate(names, 105):
        gallery.rename(get_subject_id(seed), name)
    ghfr.export_case(tmp_path / "list.csv", case, search=case.run(1).id)
    profile_option = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile_option, "--headless", "--convert-to", "xlsx", "list.csv"]
    subprocess.run(command, cwd=tmp_path, check=True)
    header, *value_rows = openpyxl.load_workbook(tmp_path / "list.xlsx").active.values
    rows = [dict(zip(header, values, strict=True)) for values in value_rows]
    assert [rows[0][column].strip() for column in ("subject", "note", "case")] == ["00003", "'- brow agrees", "0017"]
    assert set(names) <= {str(row["subject"]).strip("\t'") for row in rows}
    assert rows[0]["score"] == case.record(1).result.candidates[0].score
