"""The command-line interface: its main workflows, output, exit statuses and help."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import ghfr
from ghfr.demo import runner
from ghfr.demo.runner import run_demo
from support.cli_runner import run_cli
from support.environment import get_repetition_count
from support.synthetic_data import ENROLLED_SEEDS, get_subject_id, make_picture


def parse_json_lines(process):
    return [json.loads(line) for line in process.stdout.splitlines()]


def test_search_with_manifest_landmarks_ranks_mates_first_without_detector(workspace):
    assert run_cli("enroll", "gallery", "pairs.csv", "--model", "model.ghfr").returncode == 0
    process = run_cli("search", "gallery", "pairs.csv", "--top", 3, "--json", "--report", "report.html")
    assert process.returncode == 0
    for subject, result in zip(map(get_subject_id, ENROLLED_SEEDS), parse_json_lines(process), strict=True):
        assert (result["probe"], len(result["candidates"])) == (str(Path(f"sketches/{subject}.jpg")), 3)
        top_candidate = result["candidates"][0]
        score = top_candidate.pop("score")
        assert sum(top_candidate.pop("channels").values()) == pytest.approx(score, abs=1e-5)
        photo_path = str(workspace / f"photos/{subject}.jpg")
        assert top_candidate == {"rank": 1, "subject": subject, "chance": None, "image": photo_path}
    expected_results = ghfr.Gallery("gallery").search_many("pairs.csv", top=3)
    assert parse_json_lines(process) == [result.to_json() for result in expected_results]
    assert get_subject_id(100) in Path("report.html").read_text(encoding="utf-8")


def test_rebuild_and_remove_update_gallery_and_model(workspace, aligned_model):
    ghfr.Gallery("gallery", aligned_model).enroll("photos", aligned=True)
    fit_options = "-o", "nir.ghfr", "--aligned", "--modality", "nir", "--preset", "patches"
    assert run_cli("fit", "photos", "sketches", *fit_options).returncode == 0
    assert run_cli("rebuild", "gallery", "--model", "nir.ghfr", "--discard-pairs").returncode == 0
    assert run_cli("remove", "gallery", get_subject_id(100), get_subject_id(101)).returncode == 0

    listed_subjects = re.findall(r"synthetic-\d+", run_cli("list", "gallery").stdout)
    assert listed_subjects == [get_subject_id(seed) for seed in ENROLLED_SEEDS[2:]]
    (info,) = parse_json_lines(run_cli("info", "gallery", "--json"))
    assert (info["people"], info["photos"], info["model"]["modality"]) == (10, 10, "nir")
    assert info["model"]["reference_people"] == 10  # removal also erases subjects from the representation set
    assert ghfr.Gallery("gallery").model.lineage in run_cli("info", "nir.ghfr").stdout


def test_unreadable_image_is_reported_and_other_images_are_processed(workspace, aligned_model):
    aligned_model.save("model.ghfr")
    Path("photos/broken.jpg").write_text("not an image")
    process = run_cli("enroll", "gallery", "photos", "--model", "model.ghfr", "--aligned")
    assert process.returncode == 1
    assert "broken.jpg: not a JPEG" in process.stderr
    assert process.stderr.splitlines()[-1] == "Enrolled 12 photos in gallery; 1 image could not be used."

    process = run_cli("search", "gallery", "missing.png", f"sketches/{get_subject_id(100)}.jpg", "--aligned", "--json")
    assert process.returncode == 1
    assert [sorted(result) for result in parse_json_lines(process)] == [
        ["code", "error", "probe"],
        ["candidates", "modality", "notice_codes", "notices", "probe"],
    ]


def test_verify_prints_score_and_score_map(workspace):
    image_paths = f"sketches/{get_subject_id(100)}.jpg", f"photos/{get_subject_id(100)}.jpg"
    arguments = "verify", *image_paths, "--model", "model.ghfr", "--aligned"
    expected = ghfr.verify(*image_paths, "model.ghfr", aligned=True)
    assert parse_json_lines(run_cli(*arguments, "--json", "--report", "pair.html")) == [expected.to_json()]
    assert f"Score {expected.score:.3f}" in Path("pair.html").read_text(encoding="utf-8")
    stdout = run_cli(*arguments).stdout
    assert f"score {expected.score:.4f}" in stdout
    assert len(re.findall(r"^[-\d]( [-\d]){18}$", stdout, re.MULTILINE)) == 24


@pytest.mark.parametrize(
    ("command", "message_pattern"),
    [
        ("enroll new photos --model model.ghfr", "(?s)GHFR_MODELS.*manifest.*--aligned"),
        ("enroll new pairs.csv", "photos of 30 people or more, not 12"),
        ("enroll new missing.csv --model model.ghfr", "Cannot read missing.csv"),
        ("enroll photos pairs.csv --model model.ghfr", "not a gallery"),
        ("fit pairs.csv -o pairs.csv", "not overwritten"),
        ("fit photos -o new", "two directories"),
        ("fit --photos photos --tune -o new", "cannot be combined with --tune"),
        ("info pairs.csv", "not a ghfr model"),
    ],
)
def test_invalid_command_prints_one_error_and_creates_no_output(workspace, command, message_pattern):
    process = run_cli(*command.split())
    assert (process.returncode, process.stdout, process.stderr.count("Error:")) == (2, "", 1)
    assert re.search(message_pattern, process.stderr)
    assert not Path("new").exists()


def test_list_escapes_terminal_control_sequences_in_names_and_metadata(gallery):
    gallery.enroll(replace(make_picture(1), subject="[red]a\x1b[2J\nb\u202e", metadata={"note": "\x1b[2J\u202e"}))
    assert run_cli("list", gallery.path).stdout.splitlines()[1].split() == ["[red]a[2J", "b", "1"]
    assert r"note=\x1b[2J\u202e" in run_cli("list", gallery.path, "--photos").stdout


def test_fused_search_with_unreadable_probe_prints_error_object(workspace, gallery):
    (workspace / "bad.png").write_text("not an image")
    (workspace / "two.csv").write_text("path\nbad.png\nsketches/synthetic-100.jpg\n")
    process = run_cli("search", gallery.path, "two.csv", "--same-person", "--aligned", "--json")
    assert (process.returncode, json.loads(process.stdout)["probe"]) == (1, "bad.png")


def test_demo_ranks_mates_first_and_rejects_unrelated_directory(workspace, monkeypatch):
    monkeypatch.setattr(runner, "REFERENCE_SUBJECT_COUNT", get_repetition_count(50, runner.REFERENCE_SUBJECT_COUNT))
    monkeypatch.setattr(runner, "GALLERY_SUBJECT_COUNT", get_repetition_count(12, runner.GALLERY_SUBJECT_COUNT))
    rows = [line.split() for line in run_cli("demo").stdout.splitlines()[1:]]
    assert [mate == top_candidate for mate, top_candidate, _ in rows] == [True] * 6
    assert "Synthetic faces" in Path("ghfr-demo/report.html").read_text(encoding="utf-8")
    assert "not a demo's" in run_cli("demo", "photos").stderr


def test_demo_does_not_replace_gallery_with_other_photos(tmp_path, model):
    (tmp_path / "SYNTHETIC.txt").touch()
    ghfr.enroll(tmp_path / "gallery", make_picture(1), model=model)
    with pytest.raises(ghfr.GhfrError, match="so it is not replaced"):
        run_demo(tmp_path)


def test_help_does_not_import_numpy():
    script = (
        "import sys; from ghfr.cli.main import app; app(['--help'], standalone_mode=False); "
        "sys.exit('numpy' in sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (process.returncode, b"enroll" in process.stdout) == (0, True)


@pytest.mark.parametrize("command", ["", "search", "case", "case list"])
def test_help_shows_no_value_type_for_flags(command):
    help_text = run_cli(*command.split(), "--help").stdout
    assert "--help" in help_text
    assert "<bool>" not in help_text
