"""End-to-end evaluations of synthetic faces, checked against gallery searches and through the CLI."""

import csv
import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.decomposition import PCA

import ghfr
from ghfr.channels.fitting_data import Pair
from ghfr.evaluation import baselines, runner, split_runner
from ghfr.inputs.images import reader
from ghfr.model.presets import PATCHES_PRESET
from ghfr.reports.evaluation_report import check_output_directory
from ghfr.search.comparison import round_score
from support.cli_runner import run_cli
from support.synthetic_data import ENROLLED_SEEDS, get_ranking, get_subject_id, make_face, make_pairs, make_picture

pytestmark = pytest.mark.slow
FITTING_SEEDS = range(12)
DISTRACTORS = [make_picture(seed, take=take) for seed in range(20, 24) for take in range(3)]


class ThumbnailEmbedder:
    name = "thumbnail"

    def embed(self, face):
        return face.view(1)[::10, ::10]


def get_scores_by_subject(table, probe_index):
    return dict(zip(table.people, map(round_score, table.values[probe_index]), strict=True))


def make_blank_copy(sample):
    return replace(sample, source=np.zeros_like(sample.source))


def make_face_pairs(seeds):
    return [Pair(get_subject_id(seed), make_face(seed), make_face(seed, "sketch")) for seed in seeds]


def read_csv_rows(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("ignore", [[], ["hair,outline"]])
def test_evaluate_scores_and_ranks_match_gallery_search(tmp_path, monkeypatch, ignore):
    monkeypatch.setattr(split_runner, "COMPARISON_BATCH_SIZE", 10)
    # The sketches are mislabeled, so that the ranks vary.
    probes = [replace(make_picture(seed + 1, "sketch"), subject=get_subject_id(seed)) for seed in ENROLLED_SEEDS[:6]]
    photos = [*map(make_picture, ENROLLED_SEEDS), make_picture(100, take=1)]
    fitting_pairs = make_pairs(FITTING_SEEDS)
    evaluation = ghfr.evaluate(
        fit=fitting_pairs, gallery=photos, probes=probes, distractors=DISTRACTORS, ignore=ignore, preset="patches"
    )
    (table,) = evaluation.scores["ghfr"]
    gallery = ghfr.Gallery(tmp_path / "gallery", ghfr.fit(fitting_pairs, preset="patches"))
    gallery.enroll(photos + DISTRACTORS)
    for i, probe in enumerate(probes):
        search_scores = dict(get_ranking(gallery.search(probe, ignore=ignore)))
        assert get_scores_by_subject(table, i) == search_scores
        assert table.ranks[i] == 1 + list(search_scores).index(probe.subject)
    assert table.ranks.min() > 1


def test_evaluate_no_pairs_matches_model_built_by_enrollment(tmp_path):
    distractors = [make_picture(seed) for seed in range(3, 31)]
    evaluation = ghfr.evaluate(make_pairs(range(3)), distractors=distractors, no_pairs=True, preset="patches")
    ghfr.enroll(tmp_path / "gallery", [make_picture(seed) for seed in range(31)], preset="patches")
    search_result = ghfr.Gallery(tmp_path / "gallery").search(make_picture(0, "sketch"))
    (table,) = evaluation.scores["ghfr"]
    assert get_scores_by_subject(table, 0) == dict(get_ranking(search_result))
    assert "without real pairs" in evaluation.notices[0]


def test_evaluate_counts_unusable_images_as_misses(model):
    samples = make_pairs(ENROLLED_SEEDS[:10])
    for i in (0, 3):  # the first subject's photo and the second subject's sketch
        samples[i] = make_blank_copy(samples[i])
    evaluation = ghfr.evaluate(samples, model=model)
    assert [evaluation.results["ghfr"].figures[metric].value for metric in ("rank_1", "rank_50")] == [0.8, 0.8]
    assert (evaluation.size("failed_photos"), evaluation.size("failed_searches")) == ("1", "1")
    assert [list(failure) for failure in evaluation.to_json()["failures"]] == [["image", "reason", "code"]] * 2


def test_evaluate_without_usable_photos_raises(model):
    with pytest.raises(ghfr.GhfrError, match="No photo can be used"):
        ghfr.evaluate([make_blank_copy(sample) for sample in make_pairs(ENROLLED_SEEDS[:10])], model=model)


def test_evaluate_fitted_subject_or_image_in_test_set_raises(model):
    renamed_pair = [replace(sample, subject="renamed") for sample in make_pairs([3])]
    with pytest.raises(ghfr.GhfrError, match="both in the model and tested, such as 'synthetic-003'"):
        ghfr.evaluate(make_pairs([3, 100, 101]), model=model)
    with pytest.raises(ghfr.GhfrError, match="fitted on it under another name"):
        ghfr.evaluate(make_pairs(ENROLLED_SEEDS) + renamed_pair, model=model)
    with pytest.raises(ghfr.GhfrError, match="is tested, but is identical to"):
        ghfr.evaluate(make_pairs(ENROLLED_SEEDS) + renamed_pair, fit=make_pairs(FITTING_SEEDS), preset="patches")


def test_evaluate_reads_each_image_once_and_partitions_are_picklable(monkeypatch):
    opened_sources = []
    original_open = reader.open_document

    def record_and_open(source):
        opened_sources.append(source)
        return original_open(source)

    def score_after_pickling(*arguments):
        return split_runner.score_partition(*pickle.loads(pickle.dumps(arguments)))

    monkeypatch.setattr(reader, "open_document", record_and_open)
    monkeypatch.setattr(runner, "score_partition", score_after_pickling)
    preset = replace(
        PATCHES_PRESET,
        name="custom",
        patches=replace(PATCHES_PRESET.patches, features=PATCHES_PRESET.patches.features[:1]),
    )
    without_embedding = ghfr.evaluate(make_pairs(range(20)), splits=2, preset=preset)
    assert len(opened_sources) == 40
    with_embedding = ghfr.evaluate(make_pairs(range(20)), splits=1, preset=preset, embedding=ThumbnailEmbedder())
    assert not np.array_equal(without_embedding.scores["ghfr"][0].values, with_embedding.scores["ghfr"][0].values)
    assert with_embedding.facts["Model"] == "custom preset, 10 reference people, with an embedding"


def test_subspace_baselines_exceed_chance():
    evaluation = ghfr.evaluate(make_pairs(range(50)), methods=["pca", "fisherface", "pls"], splits=2, preset="patches")
    rank_1_rates = {method: summary.figures["rank_1"].value for method, summary in evaluation.results.items()}
    assert min(rank_1_rates.values()) > 0.4  # chance level is 0.04
    assert rank_1_rates["fisherface"] > rank_1_rates["pca"]


def test_pca_baseline_matches_sklearn():
    pairs = make_face_pairs(FITTING_SEEDS)
    _, centered = baselines.center_pixel_vectors(pairs, baselines.FULL_PIXEL_MASK)
    expected_components = PCA(11, svd_solver="full").fit(np.vstack(centered)).components_
    projection = baselines.fit_pca(pairs).projections["photo"]
    np.testing.assert_allclose(abs(expected_components @ projection), np.eye(11), atol=1e-6)


def test_subspace_baselines_exclude_masked_pixels_from_photos():
    pairs = make_face_pairs(range(20))
    hair_mask, photo = ghfr.REGIONS["hair"], make_face(50)
    occluded_photo = replace(photo, crop=np.where(hair_mask, 0, photo.crop))
    for fit_baseline in baselines.SUBSPACE_BASELINES.values():
        template, occluded_template = fit_baseline(pairs, ~hair_mask).templates([photo, occluded_photo], "photo")
        np.testing.assert_allclose(template, occluded_template, atol=1e-6)


def test_cli_evaluate_output_directory_reproduces_results(workspace):
    header, *rows = read_csv_rows(workspace / "pairs.csv")
    for row in rows:
        _, subject_id, modality, *_ = row
        site = "south" if int(subject_id[-1]) % 2 else "<b>north"
        row.append(site if modality == "photo" else "")
    with (workspace / "pairs.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[*header, "Site"], *rows])
    options = ["--splits", 2, "--seed", 5, "--methods", "ghfr,pca", "--preset", "patches", "-o", "out", "--scores"]
    process = run_cli("evaluate", "pairs.csv", *options)
    assert process.returncode == 0
    assert "Rank 1" in process.stdout
    assert "pca by site" in process.stdout

    results = json.loads((workspace / "out/results.json").read_text())
    assert [partition["seed"] for partition in results["partitions"]] == [5, 6]
    assert list(results["results"]["ghfr"]["groups"]["site"]) == ["<b>north", "south"]
    report_html = (workspace / "out/report.html").read_text("utf-8")
    assert "&lt;b&gt;north" in report_html
    assert "<b>" not in report_html
    assert report_html.count('src="data:image/png') == 4
    assert len(list(workspace.glob("out/scores-*.csv"))) == 4

    rerun = run_cli("evaluate", "--protocol", "out/protocol.toml", "--json", "-o", "out")
    assert json.loads(rerun.stdout) == results
    assert not list(workspace.glob("out/scores-*.csv"))  # stale score files would be mistaken for the new run's


def test_cli_evaluate_unrelated_output_directory_is_rejected_and_unchanged(workspace):
    (workspace / "unrelated").mkdir()
    (workspace / "unrelated/results.json").write_text("{}")
    process = run_cli("evaluate", "pairs.csv", "-o", "unrelated")
    assert process.returncode == 2
    assert "Choose a new output directory" in process.stderr
    assert [path.read_text() for path in (workspace / "unrelated").iterdir()] == ["{}"]
    with pytest.raises(ghfr.GhfrError, match="is a file"):
        check_output_directory("pairs.csv/out")


def test_bob_protocol_scores_match_search_and_use_bob_columns(workspace):
    def write_list_file(relative_path, header, rows):
        path = workspace / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join([header, *rows]))

    subject_ids = [get_subject_id(seed) for seed in ENROLLED_SEEDS]
    training_ids, gallery_ids = subject_ids[:7], subject_ids[7:11]
    training_rows = [
        f"{directory}/{subject_id},{subject_id},{modality}"
        for subject_id in training_ids
        for directory, modality in (("photos", "VIS"), ("sketches", "sketch"))
    ]
    write_list_file("bob/train/for_background_model.csv", "path,subject_id,modality", training_rows)
    gallery_rows = [f"photos/{subject_id}.jpg,{subject_id},t{i}" for i, subject_id in enumerate(gallery_ids)]
    gallery_rows.append(f"missing.jpg,{gallery_ids[0]},=t4")
    write_list_file("bob/dev/for_enrolling.csv", "path,subject_id,template_id", gallery_rows)
    probes = [(7, 7, "single"), (8, 8, "fused"), (11, 8, "fused"), (11, 11, "non-mated")]
    probe_rows = [
        f"sketches/{subject_ids[image_index]},{subject_ids[subject_index]},{template_id}"
        for image_index, subject_index, template_id in probes
    ]
    write_list_file("bob/dev/for_probing.csv", "key,subject_id,template_id", probe_rows)

    evaluation = ghfr.evaluate(bob="bob/dev", images=".", aligned=True, preset="patches")
    counts = [evaluation.size(name) for name in ("reference_people", "people", "searches", "mated")]
    assert counts == ["7", "4", "3", "2"]
    ghfr.write_evaluation("out", evaluation, scores=True)
    header, *rows = read_csv_rows(workspace / "out/scores-ghfr-seed0.csv")
    expected_header = "probe_template_id,probe_subject_id,probe_key,bio_ref_template_id,bio_ref_subject_id,score"
    assert ",".join(header) == expected_header
    assert (len(rows), rows[4][3:]) == (15, ["'=t4", gallery_ids[0], "nan"])

    training_pairs = [
        ghfr.Picture(f"{directory}/{subject_id}.jpg", subject_id, modality)
        for subject_id in training_ids
        for directory, modality in (("photos", "photo"), ("sketches", "sketch"))
    ]
    gallery = ghfr.Gallery("gallery", ghfr.fit(training_pairs, aligned=True, preset="patches"))
    gallery.enroll([f"photos/{subject_id}.jpg" for subject_id in gallery_ids], aligned=True)
    result = gallery.search([f"sketches/{subject_ids[i]}.jpg" for i in (8, 11)], same_person=True, aligned=True)
    fused_scores = {subject_id: float(score) for *_, subject_id, score in rows[5:9]}
    assert fused_scores == pytest.approx(dict(get_ranking(result)), abs=1e-5)
