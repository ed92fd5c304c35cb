"""Accuracy floors on real data sets, where they are installed. `pytest -s` prints the figures that the docs quote."""

import csv
import json
import os
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest

import ghfr
from ghfr.channels.patches.markov_solver import DEFAULT_PRECISION
from ghfr.inputs.sample_discovery import list_probes
from ghfr.preprocessing.pipeline import read_face
from support.cli_runner import run_cli
from support.reference_implementations import HIGH_PRECISION, QuadraticProgram


@pytest.fixture
def cuhk_student_rows(network):
    """Each subject's rows of the manifest in GHFR_CUHK_STUDENT, with absolute paths, in the order of their names."""
    if not (directory := os.environ.get("GHFR_CUHK_STUDENT")):
        pytest.skip("needs the CUHK student pairs, with their pairs.csv, in the directory GHFR_CUHK_STUDENT")
    rows_by_subject = defaultdict(dict)
    with Path(directory, "pairs.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            path = Path(directory, row["path"]).absolute()
            rows_by_subject[row["subject"]][row["modality"]] = [path, row["subject"], row["modality"]]
    return [rows for _, rows in sorted(rows_by_subject.items())]


def write_manifest(path, subject_rows, *modalities):
    with Path(path).open("w", newline="") as file:
        rows = [rows[modality] for rows in subject_rows for modality in modalities]
        csv.writer(file).writerows([["path", "subject", "modality"], *rows])


def test_default_preset_meets_accuracy_floors_on_cuhk_student(cuhk_student_rows, tmp_path, monkeypatch):
    """Run the README's commands. One channel could mask a regression in the other, so each has a floor too."""
    monkeypatch.chdir(tmp_path)
    enrolled = cuhk_student_rows[1::3]
    write_manifest("pairs.csv", cuhk_student_rows[::9], "photo", "sketch")
    write_manifest("photos.csv", enrolled, "photo")
    write_manifest("probes.csv", enrolled[::2], "sketch")
    assert run_cli("fit", "pairs.csv", "-o", "model.ghfr").returncode == 0
    assert run_cli("enroll", "gallery", "photos.csv", "--model", "model.ghfr").returncode == 0
    lines = run_cli("search", "gallery", "probes.csv", "--json", "--top", len(enrolled)).stdout.splitlines()

    hit_counts = Counter()
    for line, rows in zip(lines, enrolled[::2], strict=True):
        scores = {
            candidate["subject"]: candidate["channels"] | {"fused": candidate["score"]}
            for candidate in json.loads(line)["candidates"]
        }
        for name in "fused", "network", "patches":
            hit_counts[name] += max(scores, key=lambda subject: scores[subject][name]) == rows["photo"][1]
    print(f"\nrank 1 of {len(lines)} probes among {len(enrolled)} photos: {dict(hit_counts)}")
    assert len(lines) == 32
    assert hit_counts >= Counter(fused=31, network=29, patches=29)


def test_sync_keeps_a_photo_that_is_overwritten_by_a_similar_non_mate(cuhk_student_rows, default_model, tmp_path):
    """These two subjects have unusually similar photos."""
    paths = {rows["photo"][1]: rows["photo"][0] for rows in cuhk_student_rows}
    gallery, export = ghfr.Gallery(tmp_path / "gallery", default_model), tmp_path / "export.csv"
    export.write_text("path,subject\na.jpg,A\n")
    for subject in "m-014-01", "m-095-01":
        paths[subject].copy(tmp_path / "a.jpg")
        result = gallery.sync(export, remove_missing=True)
    assert (result.added, result.removed, [doubt.kind for doubt in gallery.doubts()]) == (1, 0, ["stranger"])
    assert gallery.doubts()[0].likeness > 0.5


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "min_rank_1"), [("default", 0.99), ("paper", 0.92)])
def test_presets_meet_accuracy_floors_on_cufsf(get_dataset_directory, tmp_path, preset, min_rank_1):
    cufsf, model, gallery = get_dataset_directory("cufsf"), tmp_path / "model", tmp_path / "gallery"
    run_cli("fit", cufsf / "fit.csv", "-o", model, "--preset", preset)
    run_cli("enroll", gallery, cufsf / "gallery.csv", "--model", model)
    lines = list(map(json.loads, run_cli("search", gallery, cufsf / "probes.csv", "--json").stdout.splitlines()))
    hits = [Path(line["probe"]).name.startswith(line["candidates"][0]["subject"]) for line in lines]

    face = read_face(list_probes(cufsf / "probes.csv")[0], aligned=False)
    encoder = ghfr.Model.load(model).patches.encoders["probe"]
    tight, working = QuadraticProgram(encoder, 0, face.crop).compute_optimality_gaps(
        -1, HIGH_PRECISION, DEFAULT_PRECISION
    )
    print(f"\n{preset}: {sum(hits)} of {len(hits)} first; objective +{tight:.1e} tight, +{working:.1e} working")
    assert len(hits) == 350
    assert np.mean(hits) >= min_rank_1
    assert abs(tight) < 1e-4
    assert working < 1e-2


@pytest.mark.slow
def test_default_preset_outperforms_sface_on_fs2k(get_dataset_directory):
    fs2k = get_dataset_directory("fs2k")
    manifests = {name: fs2k / f"{name}.csv" for name in ("fit", "gallery", "probes")}
    results = ghfr.evaluate(**manifests, methods=["ghfr", "sface"]).results
    ghfr_rank_1, sface_rank_1 = (results[name].figures["rank_1"].value for name in ("ghfr", "sface"))
    print(f"\nanother photo: {ghfr_rank_1:.1%} first, and {sface_rank_1:.1%} by SFace")
    assert ghfr_rank_1 >= 0.45
    assert ghfr_rank_1 > 1.5 * sface_rank_1 > 0.3
