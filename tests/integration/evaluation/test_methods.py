"""User-supplied methods and imported scores in `evaluate`, and the paired permutation test."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest, permutation_test

import ghfr
from ghfr.backbones import sface
from ghfr.evaluation.permutation_test import compute_sign_flip_p_value
from ghfr.inputs.score_matrix import read_score_matrix
from support.cli_runner import run_cli
from support.synthetic_data import ENROLLED_SEEDS, get_subject_id, make_face, make_pairs, make_picture

pytestmark = pytest.mark.slow
FIXED_TEST_SET = {"gallery": "pairs.csv", "probes": "pairs.csv"}
SUBJECT_IDS = [get_subject_id(seed) for seed in ENROLLED_SEEDS]
PROBE_PATHS = [f"sketches/{subject_id}.jpg" for subject_id in SUBJECT_IDS]
PHOTO_PATHS = [f"photos/{subject_id}.jpg" for subject_id in SUBJECT_IDS]
SCORES = np.random.default_rng(0).normal(size=(12, 12)).round(3) + 2 * np.eye(12)


class PixelMatcher:
    """Scores faces by the correlation of their downsampled crops."""

    def templates(self, faces, side):
        return np.array([face.crop[::5, ::5].ravel() for face in faces], float)

    def compare(self, probes, photos):
        return np.corrcoef(probes, photos)[: len(probes), len(probes) :]


class NegatedMatcher(PixelMatcher):
    def compare(self, probes, photos):
        return -super().compare(probes, photos)


class TransposedMatcher(PixelMatcher):
    def compare(self, probes, photos):
        return super().compare(photos, probes)


class MutatingMatcher(PixelMatcher):
    def templates(self, faces, side):
        for face in faces:
            face.crop[:60] = 0
        return super().templates(faces, side)


def format_score_csv(row_labels=PROBE_PATHS, column_labels=PHOTO_PATHS, scores=SCORES):
    rows = [[label, *map(str, row)] for label, row in zip(row_labels, scores, strict=True)]
    return "".join(",".join(row) + "\n" for row in [["", *column_labels], *rows])


def import_scores(file_name):
    """Return the score matrix that `evaluate` reads from `file_name` for the fixed test set."""
    (score_tables,) = ghfr.evaluate(**FIXED_TEST_SET, methods=[file_name]).scores.values()
    return score_tables[0].values


def parse_seed(subject_id):
    return int(subject_id[-3:])


def test_evaluate_compares_presets_with_user_matcher_and_fit_function(tmp_path):
    fitting_pairs_by_partition = []

    def fit_negated(pairs):
        fitting_pairs_by_partition.append(pairs)
        return NegatedMatcher()

    custom_preset = replace(ghfr.PRESETS["patches"], name="no hubs", hubs=None)
    methods = ["ghfr", PixelMatcher(), lambda pairs: fit_negated(pairs)]  # the name "<lambda>" must be sanitized
    evaluation = ghfr.evaluate(make_pairs(range(24)), preset=["patches", custom_preset], methods=methods, splits=2)
    assert evaluation.tables[0][0][1:] == ["patches", "no-hubs", "PixelMatcher", "lambda"]
    assert [row[0] for row in evaluation.tables[1][1:]] == ["no-hubs", "PixelMatcher", "lambda"]

    matcher = PixelMatcher()
    for pairs, table in zip(fitting_pairs_by_partition, evaluation.scores["PixelMatcher"], strict=True):
        assert sorted([pair.subject for pair in pairs] + table.people) == list(map(get_subject_id, range(24)))
        seeds = list(map(parse_seed, table.people))
        probes = matcher.templates([make_face(seed, "sketch") for seed in seeds], "probe")
        photos = matcher.templates([make_face(seed, "photo") for seed in seeds], "photo")
        np.testing.assert_allclose(table.values, matcher.compare(probes, photos), atol=1e-6)

    baseline_rate, negated_rate = (evaluation.results[name].figures["rank_1"].value for name in ("patches", "lambda"))
    difference = evaluation.differences["lambda"]["rank_1"]
    assert difference.low <= difference.value == pytest.approx(negated_rate - baseline_rate)
    assert difference.high < 0
    assert difference.p < 0.05
    assert [(notice.code, notice.split()[0]) for notice in evaluation.notices] == [("below_chance", "lambda")]

    ghfr.write_evaluation(tmp_path, evaluation, scores=True)
    assert json.loads((tmp_path / "results.json").read_text())["differences"]["lambda"]["rank_1"]["p"] == difference.p
    assert "Points ahead of patches" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(ghfr.GhfrError, match="needs `methods`"):
        ghfr.evaluate(make_pairs(range(24)), protocol=tmp_path / "protocol.toml")


@pytest.mark.parametrize(("win_count", "loss_count"), [(0, 0), (1, 0), (9, 2), (3, 14), (40, 31)])
def test_sign_flip_p_value_with_one_search_per_subject_matches_mcnemar(win_count, loss_count):
    discordant_count = win_count + loss_count
    expected = binomtest(win_count, discordant_count).pvalue if discordant_count else 1
    differences = np.repeat([1, -1, 0], [win_count, loss_count, 50]) / 7
    assert compute_sign_flip_p_value(differences, 0) == pytest.approx(expected, abs=0.005)


def test_sign_flip_p_value_with_several_searches_per_subject_matches_scipy():
    differences = np.array([5, 3, -1, 2, 2, -2, 1, 0, 4, -1]) / 30
    expected = permutation_test([differences], np.sum, permutation_type="samples", n_resamples=np.inf).pvalue
    assert compute_sign_flip_p_value(differences, 0) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    "content",
    [
        format_score_csv(),
        format_score_csv(PROBE_PATHS[::-1], PHOTO_PATHS, SCORES[::-1]),
        format_score_csv([path.replace("/", "\\") for path in PROBE_PATHS], SUBJECT_IDS),
        format_score_csv([path.split("/")[1] for path in PROBE_PATHS]),
        "\ufeffMy scores,,\r\n\r\n" + format_score_csv().replace("\n", ",\r\n") + ",,,\r\n",
        format_score_csv().upper().replace(",", "\t"),
        format_score_csv().replace(",", ";").replace(".", ",").replace(",jpg", ".jpg"),
    ],
    ids=["plain", "reordered", "windows-and-subjects", "file-names", "title", "uppercase-and-tabs", "decimal-commas"],
)
def test_import_scores_accepts_csv_dialects_and_label_styles(workspace, content):
    (workspace / "external.csv").write_text(content, "utf-8", newline="")
    np.testing.assert_array_equal(import_scores("external.csv"), SCORES)


def test_import_scores_unlabeled_array_requires_fixed_test_set(workspace):
    np.save("unlabeled.npy", SCORES)
    np.testing.assert_array_equal(import_scores("unlabeled.npy"), SCORES)
    with pytest.raises(ghfr.GhfrError, match="no row or column labels"):
        ghfr.evaluate("pairs.csv", methods="unlabeled.npy", splits=1)


def test_import_scores_labeled_array_follows_random_partitions(workspace):
    scores_with_failure = SCORES.copy()
    scores_with_failure[0, 0] = np.nan
    np.savez("labeled.npz", scores=scores_with_failure, probes=PROBE_PATHS, photos=PHOTO_PATHS)
    assert import_scores("labeled.npz")[0, 0] == -np.inf
    for table in ghfr.evaluate("pairs.csv", methods="external=labeled.npz", splits=3, seed=1).scores["external"]:
        indices = [SUBJECT_IDS.index(subject_id) for subject_id in table.people]
        assert len(indices) == 6
        np.testing.assert_array_equal(table.values[1:], SCORES[np.ix_(indices, indices)][1:])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_score_csv(PHOTO_PATHS, PROBE_PATHS), "Rows are probes"),
        (format_score_csv(PROBE_PATHS[1:], PHOTO_PATHS, SCORES[1:]), "no row for .*synthetic-100"),
        (format_score_csv([*PROBE_PATHS, PROBE_PATHS[0]], PHOTO_PATHS, [*SCORES, SCORES[0]]), "is ambiguous"),
        (format_score_csv().replace(str(SCORES[2, 3]), "high"), "synthetic-102.jpg' has 'high'"),
        (format_score_csv().replace(f",{SCORES[2, 3]!s}", ""), "has 11 scores"),
        (format_score_csv().replace(str(SCORES[2, 3]), "inf"), "infinite"),
        ("", "no row of scores"),
    ],
    ids=["transposed", "missing-row", "duplicate-row", "non-numeric", "short-row", "infinite", "empty"],
)
def test_import_scores_malformed_csv_raises(workspace, content, message):
    (workspace / "external.csv").write_text(content)
    with pytest.raises(ghfr.GhfrError, match=message):
        import_scores("external.csv")


def test_import_scores_float64_keeps_order_below_float32_precision(workspace):
    np.save("saturated.npy", 1 - 1e-12 * (10 - SCORES))
    np.testing.assert_array_equal(import_scores("saturated.npy").argsort(), SCORES.argsort())


def test_cli_exported_scores_round_trip_through_evaluate(workspace):
    (workspace / "with space").mkdir()
    export = run_cli("scores", "pairs.csv", "pairs.csv", "--model", "model.ghfr", "-o", "with space/a b.csv")
    assert export.returncode == 0
    arguments = ["evaluate", "--gallery", "pairs.csv", "--probes", "pairs.csv", "--scores", "-o", "out"]
    assert run_cli(*arguments, "--methods", "model.ghfr,external=with space/a b.csv").returncode == 0
    model_scores = read_score_matrix(workspace / "out/scores-model-seed0.npz").scores
    np.testing.assert_allclose(
        model_scores, read_score_matrix(workspace / "out/scores-external-seed0.npz").scores, rtol=1e-6
    )

    rerun_results = json.loads(run_cli("evaluate", "--protocol", "out/protocol.toml", "--json").stdout)
    expected_difference = {"value": 0, "low": -0.2646, "high": 0.2646, "p": 1}  # the zero-event bound for 12 subjects
    assert rerun_results["differences"]["external"]["rank_1"] == pytest.approx(expected_difference, abs=1e-3)

    assert run_cli(*arguments, "--methods", "copy=out/scores-model-seed0.npz").returncode == 0
    assert sorted(path.name for path in workspace.glob("out/*.npz")) == [
        "scores-copy-seed0.npz",
        "scores-model-seed0.npz",
    ]
    np.testing.assert_array_equal(read_score_matrix(workspace / "out/scores-copy-seed0.npz").scores, model_scores)


def test_model_file_with_npz_suffix_loads_as_model(workspace):
    (workspace / "model.ghfr").rename("model.npz")
    assert ghfr.evaluate(**FIXED_TEST_SET, model="model.npz").presets["ghfr"].name == "patches"


def test_onnx_method_with_sface_weights_matches_builtin_sface(workspace, network):
    """SFace's ONNX file expects intensities from 0 to 255, which is the second candidate input range."""
    scores = ghfr.evaluate(
        **FIXED_TEST_SET, methods={"onnx": sface.WEIGHTS.ensure_downloaded(), "builtin": "sface"}
    ).scores
    np.testing.assert_allclose(scores["onnx"][0].values, scores["builtin"][0].values, atol=2e-3)


@pytest.mark.parametrize(("preset", "expected"), [("patches", "this run does not test"), ("paper", "the column ghfr")])
def test_published_result_states_whether_its_preset_was_evaluated(preset, expected):
    evaluation = ghfr.evaluate(make_pairs(range(8)), protocol="cufs", fit_pairs=5, splits=1, preset=preset)
    assert "the paper preset" in evaluation.facts["Published"]
    assert expected in evaluation.facts["Published"]


def test_method_that_mutates_faces_does_not_affect_other_methods():
    def fit_mutating(pairs):
        MutatingMatcher().templates([pair.probe for pair in pairs], "probe")
        return MutatingMatcher()

    actual = ghfr.evaluate(make_pairs(range(12)), methods=[fit_mutating, "pca"], splits=1)
    expected = ghfr.evaluate(make_pairs(range(12)), methods=["pca"], splits=1)
    np.testing.assert_array_equal(actual.scores["pca"][0].values, expected.scores["pca"][0].values)


@pytest.mark.parametrize("setting", [{"model": "m"}, {"embedding": "e"}, {"tune": True}, {"preset": "patches,paper"}])
def test_ghfr_setting_without_ghfr_method_raises(setting):
    with pytest.raises(ghfr.GhfrError, match="applies only to the method ghfr"):
        ghfr.evaluate(make_pairs(range(12)), methods=PixelMatcher(), **setting)


def test_model_training_images_under_other_subject_ids_raise():
    training_pairs = make_pairs(range(6, 12))
    model = ghfr.fit(make_pairs(range(6)), train=training_pairs, preset="patches")
    renamed_pairs = [replace(sample, subject=f"x{sample.subject}") for sample in training_pairs]
    with pytest.raises(ghfr.GhfrError, match="under another name"):
        ghfr.evaluate(renamed_pairs, model=model)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (object(), "templates"),
        (PixelMatcher, "is a class"),
        ([PixelMatcher(), PixelMatcher()], "Two methods"),
        (lambda pairs: None, "lacks"),
        (TransposedMatcher(), r"shape \(7, 6\)"),
        ("missing.onnx", "no file"),
    ],
)
def test_invalid_method_raises(methods, message):
    with pytest.raises(ghfr.GhfrError, match=message):
        ghfr.evaluate(make_pairs(range(12)), distractors=[make_picture(50)], methods=methods, splits=1)
