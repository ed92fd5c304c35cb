"""The examples in the README and the guides, executed verbatim on synthetic faces."""

import hashlib
import re
import shlex
import shutil
import zipfile
from functools import partial
from pathlib import Path

import pytest
import scipy.sparse
from PIL import Image
from typer.testing import CliRunner

import ghfr
from ghfr.cli.main import app
from ghfr.demo import runner
from ghfr.demo.runner import write_faces
from support.environment import get_repetition_count
from support.files import REPOSITORY_ROOT
from support.synthetic_data import ENROLLED_SEEDS, get_subject_id, make_picture

DOCUMENT_PATHS = [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
EXPORT_HEADER = "SID,Photo File,View,Height,Eye Color"


def read_document(relative_path):
    return (REPOSITORY_ROOT / relative_path).read_text("utf-8")


def run_examples(relative_path, section=""):
    """Run the Python blocks and `ghfr` commands of a document or of one `section`, and return each command's stdout."""
    markdown = read_document(relative_path)
    if section:
        markdown = markdown.split(f"\n## {section}\n")[1].split("\n## ")[0]
    outputs = []
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", markdown, re.DOTALL):
        if language == "python":
            exec(code, {"ghfr": ghfr})
        for command in re.findall(r"^ghfr (.*)", code, re.MULTILINE):
            result = CliRunner().invoke(app, shlex.split(command, comments=True), catch_exceptions=False)
            assert result.exit_code == 0, f"{command}\n{result.output}"
            outputs.append(result.stdout)
    return outputs


def write_export(heights_by_seed, profile_seeds=()):
    """Write a booking system's `export.csv`. Its profile rows name missing files, so reading one would fail."""
    rows = [f"S{seed},photos/{get_subject_id(seed)}.jpg,FRONT,{height},BRO" for seed, height in heights_by_seed.items()]
    rows += [f"S{seed},photos/side-{seed}.jpg,PROFILE,{heights_by_seed[seed]},BRO" for seed in profile_seeds]
    Path("export.csv").write_text("\n".join([EXPORT_HEADER, *rows]))


def write_pairs(manifest_path, seeds):
    return write_faces(manifest_path, [(seed, modality) for seed in seeds for modality in ("photo", "sketch")])


def read_subjects(gallery_directory):
    return {photo.subject for photo in ghfr.Gallery(gallery_directory).photos()}


@pytest.fixture
def served_gallery_names(monkeypatch):
    """The names of the galleries passed to a stub of `ghfr.serve`. The browser tests run the real server."""
    names = []
    monkeypatch.setattr(ghfr, "serve", lambda gallery, **_: names.append(gallery.path.name))
    return names


@pytest.fixture
def working_directory(workspace, network):
    """The input files that the examples name. The real detector finds their faces."""
    Image.fromarray(make_picture(103, "sketch").source).save("sketch.png")
    return workspace


def test_readme_examples_find_mate(working_directory, served_gallery_names, capsys):
    assert len(run_examples("README.md")) == 4
    assert capsys.readouterr().out.startswith("1 synthetic-103 ")
    assert served_gallery_names == ["gallery"]
    assert "synthetic-103" in (working_directory / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_walkthrough_examples_run_from_enrollment_to_backup(working_directory, served_gallery_names):
    run_section = partial(run_examples, "docs/walkthrough.md")
    write_pairs(working_directory / "pairs.csv", range(get_repetition_count(12, 30)))
    heights_by_seed = dict.fromkeys(range(100, 111), 180)
    write_export(heights_by_seed, profile_seeds=[101])
    assert EXPORT_HEADER in read_document("docs/walkthrough.md")
    run_section("2. Enrol")
    assert read_subjects("gallery") == {f"S{seed}" for seed in heights_by_seed}
    roles = {user.name: user.role for user in ghfr.Users(ghfr.Gallery("gallery")).list()}
    assert roles == {"keeper-01": "custodian", "examiner-07": "examiner", "examiner-12": "examiner"}

    del heights_by_seed[107]
    heights_by_seed |= {105: 160, 111: 180}
    write_export(heights_by_seed)
    run_section("3. The nightly run")
    assert read_subjects("gallery") == {f"S{seed}" for seed in heights_by_seed}

    run_section("4. A case")
    assert served_gallery_names == ["gallery"]
    run_section("5. Review")
    case = ghfr.Cases(ghfr.Gallery("gallery")).open("2026-0412")
    contents = case.read()
    candidate_subjects = {candidate.subject for candidate in case.record(contents.searches[0].id).result.candidates}
    assert candidate_subjects == read_subjects("gallery") - {"S105"}  # the filter excludes the new height of S105
    (entry,) = contents.shortlist
    (review,) = contents.reviews
    assert (entry.subject, entry.users, entry.opinions[0].verdict) == ("S103", ["examiner-07"], "agree")
    assert (review.reviewer, review.blind, bool(review.given)) == ("examiner-12", True, True)

    # A later export has the probe's mate again, under another subject id.
    Image.fromarray(make_picture(103, take=1).source).save(f"photos/{get_subject_id(900)}.jpg")
    heights_by_seed[900] = 180
    write_export(heights_by_seed)
    _, alerts_output, label_warnings_output, _ = run_section("3. The nightly run")
    assert re.search(r"2026-0412 .* S900 ", alerts_output)
    assert re.search(r"alias .*S900 .*S103", label_warnings_output)

    run_section("6. Disclosure")
    assert case.summary().status == "closed"
    with zipfile.ZipFile("disclosure.zip") as archive:
        members = {path: archive.read(path) for path in archive.namelist()}
    checksum_rows = (line.split(maxsplit=1) for line in members.pop("SHA256SUMS").decode().splitlines())
    checksums = {path: checksum for checksum, path in checksum_rows}
    assert checksums == {path: hashlib.sha256(content).hexdigest() for path, content in members.items()}
    assert Path("sketch.png").read_bytes() in members.values()
    for expected_text in "S103", "Brow line agrees.", "examiner-12", "The jaw agrees too.":
        assert expected_text in members["report.html"].decode()

    run_section("7. Backup")
    backup = ghfr.Gallery("backup")
    assert backup.photos() == ghfr.Gallery("gallery").photos()
    assert ghfr.Cases(backup).open("2026-0412").read().reviews == [review]
    assert not backup.check()

    # The nightly erasure list also applies to a backup that predates the erasure.
    del heights_by_seed[110]
    write_export(heights_by_seed)
    run_section("3. The nightly run")
    CliRunner().invoke(app, ["erasures", "backup", "--apply", "erasures.txt"], catch_exceptions=False)
    assert read_subjects("backup") == read_subjects("gallery")
    assert "S110" not in read_subjects("backup")


@pytest.mark.slow
def test_examiner_guide_examples_print_same_list_from_stored_search(working_directory):
    ghfr.enroll("gallery", "photos", model="model.ghfr")
    search_output, stored_search_output = run_examples("docs/examiners.md")
    assert "synthetic-103" in search_output
    assert stored_search_output == search_output


@pytest.mark.slow
def test_maintenance_guide_examples_update_records(working_directory):
    write_export(dict.fromkeys(ENROLLED_SEEDS, 180))
    ghfr.sync("gallery", "export.csv", model="model.ghfr", layout=ghfr.Layout(path="Photo File", subject="SID"))
    *_, log_output = run_examples("docs/keeping.md")
    assert read_subjects("gallery") == {"S100", "S101", "S903", "S105", "S106", "S109", "S110", "S111"}
    assert "181" in log_output


@pytest.mark.slow
def test_model_guide_examples_add_second_modality(working_directory):
    ghfr.enroll("gallery", "photos", model="model.ghfr")
    Image.open("sketch.png").save("probe.tif")
    shutil.rmtree("photos")
    shutil.rmtree("sketches")
    manifest_path = write_pairs(working_directory / "pairs.csv", [seed + 20 for seed in ENROLLED_SEEDS])
    manifest_path.write_text(manifest_path.read_text().replace(",sketch,", ",nir,"))
    shutil.copytree("sketches", "nir")
    *_, search_output = run_examples("docs/models.md")
    assert set(ghfr.Gallery("gallery").models) == {"sketch", "nir"}
    assert "synthetic-103" in search_output


@pytest.mark.usefixtures("network")
@pytest.mark.slow
def test_evaluation_guide_examples_write_results_and_templates(tmp_path, monkeypatch):
    pair_count = get_repetition_count(32, runner.REFERENCE_SUBJECT_COUNT)  # half are fitted, and `figures` needs 16
    monkeypatch.setattr(runner, "REFERENCE_SUBJECT_COUNT", pair_count)
    monkeypatch.setattr(runner, "GALLERY_SUBJECT_COUNT", get_repetition_count(6, runner.GALLERY_SUBJECT_COUNT))
    monkeypatch.chdir(tmp_path)
    assert len(run_examples("docs/evaluation.md")) == 7
    assert {"results", "figures", "mine"} <= {path.parent.name for path in tmp_path.glob("*/protocol.toml")}
    assert scipy.sparse.load_npz("templates.npz").shape == (6, 2 * 456 * pair_count)


@pytest.mark.parametrize("document_path", DOCUMENT_PATHS, ids=lambda path: path.name)
def test_relative_links_resolve_to_files_and_headings(document_path):
    for relative_path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", document_path.read_text("utf-8")):
        target_path = document_path.parent / relative_path if relative_path else document_path
        assert target_path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target_path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
