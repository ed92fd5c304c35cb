"""Repeatedly syncing a gallery with a booking system's export."""

import csv
import json
import os
import re
import shutil
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
from PIL import Image

import ghfr
from ghfr.gallery.enrollment import sample_matching
from ghfr.gallery.storage.catalog.manifest_row_state import serialize_row_state
from ghfr.inputs.manifests.column_mapping import Upload
from ghfr.inputs.manifests.row_parser import LANDMARK_COLUMNS
from ghfr.inputs.sample_discovery import list_photos
from ghfr.metadata.column_types import Column
from support.cli_runner import run_cli
from support.files import read_directory_bytes
from support.synthetic_data import ENROLLED_SEEDS, get_ranking, get_subject_id, make_picture

LAYOUT_FLAGS = "--path-column", "Photo File", "--subject-column", "SID", "--rows", "View=FRONT"
LAYOUT = ghfr.Layout(path="Photo File", subject="SID", rows="View=FRONT")


@pytest.fixture
def rows(workspace):
    """The export's row for each subject's frontal photo, by seed."""
    return {
        seed: {
            "Booking No": f"2017-{seed:06}",
            "SID": f"S{seed}",
            "Name": f"Échantillon, {seed}",
            "DOB": f"03/{seed - 97:02}/{seed + 1870}",
            "Height": f"6'{seed - 100:02}\"",
            "Eye Color": ("BRO", "BLU")[seed % 2],
            "View": "FRONT",
            "Photo File": f"photos\\{get_subject_id(seed)}.jpg",
            **dict(zip(LANDMARK_COLUMNS, make_picture(seed).landmarks.round(1).flat, strict=True)),
        }
        for seed in ENROLLED_SEEDS
    }


@pytest.fixture
def gallery(rows):
    assert ghfr.sync("gallery", write_export(rows), model="model.ghfr", layout=LAYOUT).added == 12
    return ghfr.Gallery("gallery")


def build_table(rows):
    """Return the header and `rows` as lists of cells, with a row for a profile view before each frontal one."""
    all_rows = []
    for row in rows.values():
        all_rows += [row | {"View": "PROFILE", "Photo File": "side.jpg"}, row]
    return [list(all_rows[0]), *(list(row.values()) for row in all_rows)]


def write_export(rows, encoding="utf-8"):
    with Path("export.csv").open("w", newline="", encoding=encoding) as file:
        csv.writer(file).writerows(build_table(rows))
    return "export.csv"


def summarize_changes(result):
    return [(change.what, change.subject, change.detail) for change in result.changes]


def test_cli_errors_name_layout_flags_and_gallery_stores_layout(rows):
    command = "sync", "gallery", write_export(rows, "cp1252"), "--model", "model.ghfr"
    process = run_cli(*command)
    assert (process.returncode, "--encoding cp1252" in process.stderr) == (2, True)
    command += "--encoding", "cp1252"
    process = run_cli(*command)
    assert process.returncode == 2
    assert "--path-column" in process.stderr
    assert "Eye Color, View, Photo File" in process.stderr
    process = run_cli(*command, *LAYOUT_FLAGS, "--dry-run")
    assert (process.stdout.count("add "), Path("gallery").exists()) == (12, False)
    assert run_cli(*command, *LAYOUT_FLAGS).returncode == 0
    assert json.loads(run_cli("sync", "gallery", write_export(rows), "--json").stdout)["unchanged"] == 12
    assert "dob (date mdy), eye_color (text), height (height)" in run_cli("info", "gallery").stdout
    gallery = ghfr.Gallery("gallery")
    result = gallery.search(make_picture(103, "sketch"), where=["dob=1972..1976", "eye color=blue", "height>=190"])
    assert [candidate.subject for candidate in result.candidates] == ["S103", "S105"]
    Path("plain.csv").write_text(Path("pairs.csv").read_text().replace("photos/", "sketches/"))
    assert gallery.enroll("plain.csv").added == 12


def test_sync_workbook_gives_same_records_as_csv(rows, gallery):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet("Bookings")
    for row in ["Exported last night"], [], *build_table(rows):
        sheet.append(row)
    workbook.save("export.xlsx")
    assert gallery.sync("export.xlsx").unchanged == 12
    sheet["D5"], sheet["B5"] = datetime(1971, 2, 3), 100.0
    workbook.save("export.xlsx")
    assert summarize_changes(gallery.sync("export.xlsx")) == [
        ("move", "100", "from S100"),
        ("cell", "100", "dob: 03/03/1970 → 1971-02-03"),
    ]
    workbook.copy_worksheet(sheet)
    workbook.save("export.xlsx")
    with pytest.raises(ghfr.GhfrError, match=r"(Layout\.|--)sheet"):
        gallery.sync("export.xlsx")
    assert gallery.sync("export.xlsx", layout=ghfr.Layout(sheet="bookings")).unchanged == 12
    Path("export.xlsx").write_text("path\n")
    with pytest.raises(ghfr.GhfrError, match="cannot be read as a workbook"):
        gallery.sync("export.xlsx")


def test_ambiguous_date_order_raises_before_gallery_is_created(rows):
    ambiguous_rows = {seed: rows[seed] for seed in (101, 102)}
    with pytest.raises(ghfr.GhfrError, match="day or the month first"):
        ghfr.sync("gallery", write_export(ambiguous_rows), model="model.ghfr", layout=LAYOUT)
    assert not Path("gallery").exists()
    process = run_cli("enroll", "gallery", "export.csv", "--model", "model.ghfr", *LAYOUT_FLAGS, "--date-order", "dmy")
    assert process.returncode == 0
    assert list(ghfr.Gallery("gallery").people(where="dob=1971-04").photos) == ["S101"]


def test_dry_run_predicts_changes_that_sync_applies(rows, gallery):
    probe, original_photos = make_picture(105, "sketch"), gallery.photos()
    original_score = gallery.search(probe).candidates[0].score
    rows[100] |= {"Eye Color": "GRN", "Height": ""}
    rows[101]["DOB"] = "soon"
    rows[102]["SID"] = "S103"
    rows[105]["nose_y"] += 9
    rows[200] = rows.pop(111) | {"SID": "S200", "Photo File": "sketches/synthetic-111.jpg"}
    expected_changes = [
        ("cell", "S100", "height: 6'00\" → (blank)"),
        ("cell", "S100", "eye_color: BRO → GRN"),
        ("cell", "S101", "dob: 03/04/1971 → soon"),
        ("move", "S103", "from S102"),
        ("landmarks", "S105", ""),
        ("add", "S200", ""),
    ]
    for dry_run in True, False:
        assert gallery.photos() == original_photos
        result = gallery.sync(write_export(rows), dry_run=dry_run)
        assert summarize_changes(result) == expected_changes
        assert (result.added, result.updated, result.unchanged, result.left) == (1, 4, 7, ["S111"])
        assert [(mismatch.column, mismatch.value) for mismatch in result.misfits] == [("dob", "soon")]
    assert "height" not in gallery.photo(1).metadata
    assert (gallery.photos("S102"), len(gallery.photos("S103"))) == ([], 2)
    assert gallery.search(probe).candidates[0].score != original_score
    result = gallery.sync("export.csv")
    assert (result.unchanged, result.changes, result.left, gallery.check()) == (12, [], ["S111"], [])


def test_remove_missing_respects_limit_and_does_not_blocklist(rows, gallery):
    gallery.enroll(make_picture(1))
    gallery.merge("S101", "S100")
    remaining_rows = {seed: row for seed, row in rows.items() if seed not in (101, 102)}
    with pytest.raises(ghfr.GhfrError, match="`most_removed=2`"):
        gallery.sync(write_export(remaining_rows), remove_missing=True, most_removed=1)
    table_lines = run_cli("sync", "gallery", "export.csv", "--remove-missing").stdout.splitlines()[1:]
    assert [line.split()[:2] for line in table_lines] == [["remove", "S102"], ["remove", "S100"]]
    assert (gallery.info()["photos"], b"S102" in read_directory_bytes("gallery")) == (11, False)
    assert summarize_changes(gallery.sync(write_export(rows))) == [("add", "S100", ""), ("add", "S102", "")]


def test_sync_preserves_manual_corrections_and_erasures(rows, gallery):
    gallery.edit("S100", {"eye_color": "HAZ"})
    gallery.correct(2, make_picture(101).landmarks + 3)
    gallery.move(3, "S103")
    gallery.rename("S104", "renamed")
    gallery.remove("S105", photos=[7])
    corrected_photos = gallery.photos()
    rows[100]["Name"] = "Another"
    result = gallery.sync(write_export(rows))
    assert summarize_changes(result) == [("cell", "S100", "name: Échantillon, 100 → Another")]
    assert (result.kept_out, result.left, result.failures) == (["S105", "S106"], [], [])
    assert gallery.photo(1).metadata["eye_color"] == "HAZ"
    assert gallery.photos()[1:] == corrected_photos[1:]
    assert b"S105" not in read_directory_bytes("gallery")
    assert run_cli("sync", "gallery", "export.csv", "--readmit", "S105").returncode == 0
    assert (len(gallery.photos("S105")), gallery.photos("S106")) == (1, [])


def test_sync_hashes_only_files_with_changed_signature(rows, gallery, monkeypatch):
    hashed_subjects, hash_content = [], sample_matching._hash_content

    def record_hashed_subject(sample):
        hashed_subjects.append(sample.subject)
        return hash_content(sample)

    monkeypatch.setattr(sample_matching, "_hash_content", record_hashed_subject)
    os.utime("photos/synthetic-100.jpg", (0, 0))
    shutil.copy("sketches/synthetic-101.jpg", "photos/synthetic-101.jpg")
    result = gallery.sync("export.csv")
    assert (summarize_changes(result), [photo.id for photo in result.left_photos]) == ([("add", "S101", "")], [2])
    assert (gallery.sync("export.csv").unchanged, hashed_subjects) == (12, ["S100", "S101"])


def test_sync_with_deleted_files_still_updates_records(rows, gallery):
    shutil.rmtree("photos")
    rows[100]["Height"], rows[102]["SID"] = "5'2\"", "S300"
    rows[101]["nose_y"] += 4
    result = gallery.sync(write_export(rows), remove_missing=True)
    assert (result.updated, result.failures, result.removed, gallery.check()) == (3, [], 0, [])
    assert gallery.photo(2).landmarks[2][1] == rows[101]["nose_y"]


def test_sync_with_unreadable_file_keeps_enrolled_photo(rows, gallery):
    probe = make_picture(103, "sketch")
    original_ranking = get_ranking(gallery.search(probe))
    Path("photos/synthetic-103.jpg").write_text("truncated")
    result = gallery.sync("export.csv", remove_missing=True)
    assert (len(result.failures), get_ranking(gallery.search(probe))) == (1, original_ranking)


def test_reenrolling_directory_preserves_rename(workspace, aligned_model):
    gallery = ghfr.Gallery("gallery", aligned_model)
    gallery.enroll("photos")
    gallery.rename(get_subject_id(100), "renamed")
    assert gallery.enroll("photos").unchanged == 12


def test_uploaded_export_with_path_outside_photo_directory_raises(rows, gallery):
    def preview_upload(photo_path):
        rows[100]["Photo File"] = photo_path
        return gallery.sync(Upload("new.csv", Path(write_export(rows)).read_bytes()), dry_run=True)

    assert preview_upload("sketches/synthetic-100.jpg").added == 1
    for photo_path in "../other.jpg", str(Path.cwd().parent / "other.jpg"):
        with pytest.raises(ghfr.GhfrError, match="lies outside"):
            preview_upload(photo_path)


def test_blank_required_cell_fails_its_row_and_erases_nothing(gallery, rows):
    rows[100]["View"] = rows[101]["SID"] = rows[102]["Photo File"] = ""
    rows[103]["Eye Color"] = "GRN"
    result = gallery.sync(write_export(rows), remove_missing=True)
    expected_reasons = [f"its {column_name} is empty" for column_name in ("view", "sid", "photo_file")]
    assert [failure.reason for failure in result.failures] == expected_reasons
    assert (result.updated, result.left, gallery.info()["people"]) == (1, [], 12)


def test_reformatted_date_is_not_a_change(gallery, rows):
    gallery.edit("S100", {"DOB": "1961-02-09"})
    for seed, row in rows.items():
        row["DOB"] = f"{seed + 1870}-03-{seed - 97:02}"
    assert gallery.sync(write_export(rows)).changes == []


def test_export_with_lost_zeros_or_shifted_subjects_raises(gallery, rows):
    gallery.rename("S100", "007")
    with pytest.raises(ghfr.GhfrError, match="leading zeros"):
        gallery.sync(write_export(rows | {100: rows[100] | {"SID": "7"}}))
    shifted_rows = {seed: row | {"SID": row["Booking No"]} for seed, row in rows.items()}
    with pytest.raises(ghfr.GhfrError, match="12 photos have another subject"):
        gallery.sync(write_export(shifted_rows), most_removed=5)


def test_sync_distinguishes_replaced_file_from_deleted_row(gallery, rows):
    Image.fromarray(make_picture(100, take=1).source).save(f"photos/{get_subject_id(100)}.jpg")
    del rows[101]
    result = gallery.sync(write_export(rows))
    assert (result.added, result.replaced, result.left) == (1, [1], ["S101"])


def test_result_json_has_every_field_of_every_type(gallery, rows):
    Image.fromarray(make_picture(150).source).save(f"photos/{get_subject_id(100)}.jpg")
    rows[101]["DOB"], rows[102]["SID"] = "soon", ""
    result = gallery.sync(write_export(rows))
    assert all([result.failures, result.changes, result.doubts, result.misfits, result.left_photos, result.retained])
    assert json.dumps(result.to_json()) == json.dumps(asdict(result))


def test_row_state_matches_released_format(tmp_path):
    (tmp_path / "a.jpg").touch()
    manifest = "path,subject,town,dob\na.jpg,Échantillon,Île,1975-03-04\n"
    (tmp_path / "export.csv").write_text(manifest, encoding="utf-8")
    (sample,) = list_photos(tmp_path / "export.csv")
    expected_state = '0cb282ba207766cb["0f17a6f3cc388391d7fe61c2be1cdbfe",null,{"town":1518803202,"dob":1119532399}]'
    assert serialize_row_state(sample, {"dob": Column("dob", "date")}) == expected_state


def test_remove_erases_typed_names_and_values_from_audit_log(gallery):
    gallery.edit("S103", {"Name": "Quillon, Test"})
    probe = replace(make_picture(103, "sketch"), label="QUILLON_sketch.png")
    gallery.search(probe, where=["name=Quillon, Test", "booking_no=2017-000103", "eye_color=blue"])
    with pytest.raises(ghfr.GhfrError):
        gallery.search(replace(probe, label="s103_bad.png"), where="nmae=Quillon")
    gallery.remove("S103")
    assert not re.search(rb"quillon|2017-000103|s103", read_directory_bytes(gallery.path).lower())
    assert next(gallery.log(action="search"))["where"] == ["[erased]", "[erased]", "eye_color=blue"]


def test_move_clears_cells_of_former_subject_and_edit_rejects_subject_column(gallery):
    gallery.enroll(replace(make_picture(150), subject="S100", metadata={"name": "Échantillon, 100", "booking_no": "X"}))
    assert gallery.move(13, "S101").metadata == {"booking_no": "X"}
    with pytest.raises(ghfr.GhfrError, match="Rename the subject"):
        gallery.edit("S101", {"SID": "181"})
