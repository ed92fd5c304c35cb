"""Stored cases, through the Python API and the CLI."""

import hashlib
import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, replace

import numpy as np
import pytest

import ghfr
from ghfr.cases.three_way_merge import merge_text
from ghfr.gallery.storage.redaction import redact_name
from ghfr.reports.case_export import build_case_export
from support.cli_runner import run_cli
from support.files import flip_bit, read_directory_bytes
from support.http_server import encode_png
from support.synthetic_data import get_ranking, get_subject_id, make_picture

STROKE = ghfr.Stroke(20, [(90, 210), (150, 210)])


def make_sketch_file(seed, label="sketch.png"):
    return replace(make_picture(seed, "sketch"), source=encode_png(seed), label=label)


def capture_error_code(function, *args, **kwargs):
    """Call `function`, and return the code of the `GhfrError` that it must raise."""
    with pytest.raises(ghfr.GhfrError) as raised:
        function(*args, **kwargs)
    return raised.value.code


def run_json_command(*arguments):
    """Run the CLI with `--json`, and return the object on each line of its output."""
    return [json.loads(line) for line in run_cli(*arguments, "--json").stdout.splitlines()]


@pytest.fixture
def case(gallery):
    """A new case, with "first" as the current user."""
    with ghfr.logged_as("api", "first"):
        yield ghfr.Cases(gallery).start("C/17")


def test_stored_search_is_unchanged_by_later_gallery_changes(case, gallery):
    settings = {"ignore": ["hair", STROKE], "top": 5}
    expected = gallery.search(make_sketch_file(103), **settings)
    record = case.search(make_sketch_file(103), **settings)
    assert record.result.to_json() == expected.to_json()
    for stored_comparison, expected_comparison in zip(record.comparisons, gallery.explain(expected), strict=True):
        assert stored_comparison.regions == pytest.approx(expected_comparison.regions, abs=0.001)
    assert get_ranking(case.run(record.probe).result) == get_ranking(expected)
    gallery.enroll(make_picture(103))  # already enrolled, so the gallery is unchanged
    assert case.record(record.id).is_current

    gallery.correct(4, make_picture(103).landmarks + 3)
    gallery.rename(get_subject_id(103), "other")
    gallery.enroll(make_picture(150))
    reloaded_record = ghfr.Cases(ghfr.Gallery(gallery.path)).open(" c/17").record(record.id)
    assert reloaded_record.result.to_json() == expected.to_json()
    assert (reloaded_record.result.scope.people, reloaded_record.is_current) == (12, False)
    assert np.array_equal(reloaded_record.comparisons[0].photo.view(2), record.comparisons[0].photo.view(2))
    assert (case.file(record.probe), case.read().tried) == (encode_png(103), 2)


def test_stroke_ignores_same_pixels_as_equivalent_mask(gallery):
    y, x = np.indices((300, 240))
    mask_image = np.hypot(x - np.clip(x, 90, 150), y - 210) <= 10
    ignored_by_stroke = gallery.search(make_sketch_file(103), ignore=[STROKE]).probe.ignored
    ignored_by_mask = gallery.search(make_sketch_file(103), ignore=[mask_image]).probe.ignored
    assert ignored_by_stroke.sum() > 100
    assert (ignored_by_stroke ^ ignored_by_mask).sum() < 0.05 * ignored_by_mask.sum()


def test_probes_have_separate_settings_and_shortlists(case, gallery):
    sketches = [make_sketch_file(101), make_sketch_file(102)]
    first_record, second_record = case.search(sketches[0], ignore="hair"), case.search(sketches[1])
    case.shortlist(first_record.probe, 2, "brow")
    combination = case.combine([first_record.probe, second_record.probe])
    expected = gallery.search(sketches, ignore={0: "hair"}, same_person=True)
    assert get_ranking(case.run(combination.id).result) == get_ranking(expected)
    assert case.search(sketches, ignore={0: "hair"}, same_person=True).probe == combination.id
    assert case.search(sketches[0], ignore="hair").probe == first_record.probe
    assert case.search(sketches[0]).probe != first_record.probe
    (entry,) = case.read().shortlist
    assert (entry.probe, entry.subject, entry.note) == (1, get_subject_id(101), "brow")

    assert capture_error_code(case.combine, [first_record.probe]) == "bad_combination"
    for settings in {"filter": []}, {"landmarks": [1]}, {"paint": [{}]}, {"where": [1]}, {"top": 0}, {"ignore": ["x"]}:
        assert capture_error_code(case.change, first_record.probe, settings).startswith("bad_")
    other_case = ghfr.Cases(gallery).start()
    assert capture_error_code(other_case.record, first_record.id) == "not_in_case"
    assert capture_error_code(other_case.file, first_record.probe) == "not_in_case"


def test_open_case_id_beyond_sqlite_range_raises_no_case(gallery):
    assert capture_error_code(ghfr.Cases(gallery).open, 2**63) == "no_case"


@pytest.mark.parametrize(
    ("base", "local", "remote", "expected"),
    [
        ("", "a", "b", "a\nb"),
        ("x", "x\na", "x\nb", "x\na\nb"),
        ("x\ny", "x1\ny", "x\ny2", "x1\ny2"),
        ("x", "x1", "x2", "x1\nx2"),
        ("x\ny", "y", "x\ny\nz", "y\nz"),
        ("x", "", "x", ""),
        ("1\nA\n2\nB", "title\n1\nA\n2\nB", "1\nA\nalibi\n2\nB", "title\n1\nA\nalibi\n2\nB"),
        ("A\nno\nB", "A1\nno\nB", "A\nno\nB\nno", "A1\nno\nB\nno"),
    ],
)
def test_merge_text_keeps_both_edits(base, local, remote, expected):
    assert merge_text(base, local, remote) == expected


def test_concurrent_edits_of_one_case_are_all_kept(case, gallery):
    probe_id = case.search(make_sketch_file(101)).probe

    def edit_case(worker_index):
        worker_case = ghfr.Cases(ghfr.Gallery(gallery.path)).open("C/17")
        worker_case.edit(notes=f"line {worker_index}", before="")
        worker_case.shortlist(probe_id, 2, f"note {worker_index}", before="")
        worker_case.change(probe_id, {"paint": [{"width": worker_index + 1, "path": [[5, 5]]}]}, before={"paint": []})

    with ThreadPoolExecutor(6) as executor:
        list(executor.map(edit_case, range(6)))
    contents = case.read()
    (entry,) = contents.shortlist
    assert len(contents.notes.split("\n")) == len(entry.note.split("\n")) == 6
    assert sorted(stroke["width"] for stroke in contents.probes[0].settings["paint"]) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("corrupt_review_id", [1, 3])
def test_log_stays_blinded_when_another_review_is_corrupt(case, gallery, corrupt_review_id):
    case.shortlist(case.search(make_sketch_file(105)).probe, 6)
    for reviewer in "earlier", "second", "later":
        case.ask_review(reviewer)
    with closing(sqlite3.connect(gallery.path / "cases.sqlite")) as connection, connection:
        connection.execute("UPDATE reviews SET seal = seal + 1 WHERE id = ?", [corrupt_review_id])
    assert get_subject_id(105) in str([*gallery.log(action="search")])
    with ghfr.logged_as("api", "second"):
        assert get_subject_id(105) not in str([*gallery.log(action="search")])


def test_reviewer_is_blinded_until_review_is_submitted(case, gallery):
    record = case.search(make_sketch_file(105))
    case.edit(notes="secret")
    mate_entry_id, other_entry_id = (case.shortlist(record.probe, photo_id, "secret").id for photo_id in (6, 2))
    assert capture_error_code(case.ask_review, "FIRST") == "nothing_to_review"
    assert case.ask_review("second").blind

    with ghfr.logged_as("api", "Second"):
        assert capture_error_code(case.read) == "review_first"
        assert capture_error_code(case.record, record.id) == "review_first"
        assert capture_error_code(case.run, record.probe) == "review_first"
        assert capture_error_code(build_case_export, case) == "review_first"
        assert capture_error_code(case.amend, mate_entry_id) == "review_first"
        assert capture_error_code(case.delete) == "review_first"
        assert ghfr.Cases(gallery).find("secret") == (0, [])
        assert case.summary().review == "awaited"
        questions = [(question.entry, question.note) for question in case.questions()]
        assert questions == [(other_entry_id, ""), (mate_entry_id, "")]
        assert get_subject_id(105) not in str([*gallery.log(action="search"), gallery.log_page(action="search")])
        case.answer(mate_entry_id, "agree", "same jaw")
        assert capture_error_code(case.give_review) == "unanswered"
        case.answer(other_entry_id, "disagree")
    assert case.read().shortlist[0].opinions == []

    with ghfr.logged_as("api", "second"):
        case.give_review()
        assert next(gallery.log(action="search"))["found"][0] == get_subject_id(105)
        assert case.read().shortlist[0].opinions == [ghfr.Opinion("second", "agree", "same jaw")]
        assert capture_error_code(case.answer, mate_entry_id, "unsure") == "no_review"

    with ghfr.logged_as("api", "third"):
        assert case.summary().review == "possible"
        case.read()
    assert not case.ask_review("third").blind


def test_erasure_removes_subject_from_cases_in_gallery_and_backup(case, gallery, tmp_path):
    erased_subject, remaining_subject = get_subject_id(103), get_subject_id(104)
    gallery.edit(erased_subject, {"town": "Oldharbour"})
    record = case.search(make_sketch_file(103, label=f"{erased_subject}.png"))
    case.shortlist(record.probe, 4, "Crooked nose")
    case.shortlist(record.probe, 5, "Similar chin")
    case.edit(notes=f"Ask about {erased_subject}, then {remaining_subject}.")
    personal_data = [text.encode() for text in (erased_subject, "Oldharbour", "Crooked", gallery.photo(4).sha256)]
    assert all(value in (gallery.path / "cases.sqlite").read_bytes() for value in personal_data)

    gallery.backup(tmp_path / "backup")
    gallery.remove(erased_subject)
    ghfr.Gallery(tmp_path / "backup").apply_erasures(gallery.erasures())

    for gallery_directory in gallery.path, tmp_path / "backup":
        reopened_case = ghfr.Cases(ghfr.Gallery(gallery_directory)).open("C/17")
        reloaded_record, contents = reopened_case.record(record.id), reopened_case.read()
        assert reloaded_record.removed == [1]
        assert get_ranking(reloaded_record.result) == get_ranking(record.result)[1:]
        entries = [(entry.subject, entry.note) for entry in contents.shortlist]
        assert entries == [(None, ""), (remaining_subject, "Similar chin")]
        assert contents.notes == f"Ask about [erased], then {remaining_subject}."
        report_html = build_case_export(reopened_case, "html")
        assert b"Removed from the gallery" in report_html
        all_bytes = read_directory_bytes(gallery_directory) + report_html
        assert [value for value in personal_data if value in all_bytes] == []
        assert reopened_case.gallery.check() == []


def test_erasure_redacts_name_from_notes_on_other_subjects(case, gallery):
    probe_id = case.search(make_sketch_file(103)).probe
    entry = case.shortlist(probe_id, 5, f"Less like than {get_subject_id(103)}")
    case.ask_review("second")
    with ghfr.logged_as("api", "second"):
        case.answer(entry.id, "agree", f"{get_subject_id(103)}'s brother?")
        case.give_review()
    gallery.remove(get_subject_id(103))
    (entry,) = case.read().shortlist
    assert (entry.note, entry.opinions[0].note) == ("Less like than [erased]", "[erased]'s brother?")
    assert get_subject_id(103).encode() not in read_directory_bytes(gallery.path)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("S107", "S107, S1070, XS107 (s107) S107_a.jpg", "[erased], S1070, XS107 ([erased]) [erased]_a.jpg"),
        ("TEST, Ñ A", "see TEST,\nÑ A. TEST, Ñ", "see [erased]. TEST, Ñ"),
        ("TEST, Ñ", "TEST, Ñ or TEST, Ñ Jr.", "[erased] or TEST, Ñ Jr."),
        ("#4471 (b)", "#4471 (b)!", "[erased]!"),
        ("2026-04", "2026-04-12, A-2026-04 - 2026-04", "2026-04-12, A-2026-04 - [erased]"),
        ("017", "017 is 17", "[erased] is 17"),
        ("1234567", "SID 1234567", "SID [erased]"),
        ("180", "180 cm", "180 cm"),
        ("Brown", "Brown hair", "Brown hair"),
    ],
)
def test_redact_name_replaces_only_unambiguous_occurrences(name, text, expected):
    assert redact_name(text, name, protected_names=["TEST, Ñ Jr."]) == expected


def test_erasure_redacts_former_names_and_warns_of_ambiguous_names(case, gallery):
    for seed, new_name in (101, "Brown"), (102, "TEST A"), (104, "TEST A Jr"):
        gallery.rename(get_subject_id(seed), new_name)
    case.edit(notes=f"Brown hair. TEST A, once {get_subject_id(102)}, not TEST A Jr")
    with ghfr.noticing() as notices:
        gallery.remove("Brown", "TEST A")
    assert case.read().notes == "Brown hair. [erased], once [erased], not TEST A Jr"
    assert any(notice.code == "in_notes" and "'Brown'" in notice and "C/17" in notice for notice in notices)


def test_shortlist_note_survives_merge_and_removal_of_one_photo(case, gallery):
    gallery.enroll([replace(make_picture(103), subject="alias"), make_picture(103, take=1)])
    record = case.search(make_sketch_file(103))
    case.shortlist(record.probe, 13, "Scar on chin")
    gallery.merge("alias", get_subject_id(103))
    assert (case.read().shortlist[0].photo.id, case.record(record.id).removed) == (4, [])
    gallery.remove(photos=[4])
    (entry,) = case.read().shortlist
    assert (entry.subject, entry.photo, entry.note) == (get_subject_id(103), None, "Scar on chin")
    gallery.remove(get_subject_id(103))
    assert b"Scar on chin" not in (gallery.path / "cases.sqlite").read_bytes()


def test_photo_id_reused_by_restored_catalog_is_not_attributed(case, gallery, tmp_path):
    gallery.backup(tmp_path / "backup")
    gallery.enroll(make_picture(150))
    case.shortlist(case.search(make_sketch_file(150)).probe, 13, "note")
    restored_gallery = ghfr.Gallery(tmp_path / "backup")
    restored_gallery.enroll(make_picture(151))  # also gets the photo id 13
    shutil.copy(gallery.path / "cases.sqlite", restored_gallery.path)
    assert ghfr.Cases(restored_gallery).open("C/17").read().shortlist[0].subject is None


def test_probe_bytes_are_stored_only_in_case_and_erased_on_delete(case, gallery):
    gallery.search(make_sketch_file(102))
    case.search(make_sketch_file(101))
    case.edit(notes="Witness words")
    other_record = ghfr.Cases(gallery).start().search(make_sketch_file(104))
    case_fragments = encode_png(101)[5000:5040], encode_png(101)[-300:-260], b"Witness words"
    gallery_bytes = read_directory_bytes(gallery.path)
    assert encode_png(102)[5000:5040] not in gallery_bytes
    assert all(fragment in gallery_bytes for fragment in case_fragments)

    case.close()
    assert capture_error_code(case.search, make_sketch_file(101)) == "case_closed"
    assert capture_error_code(case.edit, notes="") == "case_closed"

    case.delete()
    gallery_bytes = read_directory_bytes(gallery.path)
    assert not any(fragment in gallery_bytes for fragment in case_fragments)
    assert capture_error_code(case.read) == "no_case"
    assert ghfr.Cases(gallery).open(2).file(other_record.probe) == encode_png(104)


def test_case_log_records_user_reference_candidates_and_exports(case, gallery):
    record = case.search(make_sketch_file(103), top=3)
    case.edit(reference="C/18")
    archive = build_case_export(case)
    entries = list(case.log())
    assert [entry["action"] for entry in entries] == ["case start", "search", "case add probe", "case rename", "export"]
    _, search_entry, _, rename_entry, export_entry = entries
    assert (search_entry["user"], search_entry["case"]) == ("first", "C/17")
    assert search_entry["found"] == [candidate.subject for candidate in record.result.candidates]
    assert export_entry["file"] == hashlib.sha256(archive).hexdigest()
    assert list(gallery.log(case="c/18")) == [rename_entry, export_entry]
    assert search_entry in gallery.log(subject=get_subject_id(103))


def test_case_is_saved_while_catalog_is_locked_but_not_while_log_is_corrupt(case, gallery):
    with closing(sqlite3.connect(gallery.path / "catalogue.sqlite")) as writer:
        writer.execute("BEGIN IMMEDIATE")
        record = case.search(make_sketch_file(103))
    (gallery.path / "log.sqlite").write_text("not a database" * 100)
    assert capture_error_code(case.shortlist, record.probe, 4) == "not_logging"
    assert case.read().shortlist == []


@pytest.mark.parametrize(
    "stored_bytes",
    [get_subject_id(103).encode(), b"Witness", encode_png(103)[5000:5040]],
    ids=["name", "note", "probe"],
)
def test_check_export_and_backup_detect_corrupt_case(case, gallery, tmp_path, stored_bytes):
    case.search(make_sketch_file(103))
    case.edit(notes="Witness")
    database_path = gallery.path / "cases.sqlite"
    flip_bit(database_path, database_path.read_bytes().index(stored_bytes) + 3)
    assert "cases.sqlite is damaged" in gallery.check()[0]
    assert capture_error_code(build_case_export, case) == "damaged"
    assert capture_error_code(gallery.backup, tmp_path / "backup") == "damaged"


def test_to_json_of_case_types_has_every_field(case, gallery):
    ghfr.Users(gallery).add("second")
    case.shortlist(case.search(make_sketch_file(103)).probe, 4, "Crooked nose")
    case.ask_review("second")
    with ghfr.logged_as("api", "second"):
        case.answer(case.questions()[0].entry, "agree")
        case.give_review()
    for value in case.read(), case.summary(), *ghfr.Users(gallery).list():
        assert json.dumps(value.to_json()) == json.dumps(asdict(value))


def test_cli_and_python_api_share_cases(workspace):
    reference = "2026/04 é"
    ghfr.enroll("gallery", "pairs.csv", model="model.ghfr")
    records = run_json_command("search", "gallery", "pairs.csv", "--top", "3", "--case", reference)
    assert [record["search"]["number"] for record in records] == list(range(1, 13))
    expected_candidates = records[3]["candidates"]
    assert run_json_command("search", "gallery", "pairs.csv", "--top", "3")[3]["candidates"] == expected_candidates
    (stored_record,) = run_json_command("case", "show", "gallery", reference.upper(), "--search", "4")
    assert stored_record["candidates"] == expected_candidates

    (cli_contents,) = run_json_command("case", "show", "gallery", reference)
    api_contents = ghfr.Cases(ghfr.Gallery("gallery")).open(1).read()
    assert cli_contents == json.loads(json.dumps(api_contents.to_json()))
    assert "synthetic-103.jpg" in run_cli("case", "show", "gallery", reference).stdout

    (export,) = run_json_command("case", "export", "gallery", reference)
    assert export["sha256"] == hashlib.sha256((workspace / "2026_04_é.zip").read_bytes()).hexdigest()
    assert "disclosed before" in run_cli("case", "export", "gallery", reference).stderr

    assert run_json_command("case", "close", "gallery", reference)[0]["status"] == "closed"
    closed_cases = run_json_command("case", "list", "gallery", "--status", "closed")
    assert [summary["tried"] for summary in closed_cases] == [12]
    assert run_json_command("case", "delete", "gallery", reference)[0]["status"] == "deleted"
    assert run_cli("case", "show", "gallery", reference).returncode == 2
