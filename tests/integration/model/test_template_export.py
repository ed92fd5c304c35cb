"""Exporting templates and score matrices as arrays and files."""

import numpy as np
import pytest
from scipy import sparse

import ghfr
from support.cli_runner import run_cli
from support.synthetic_data import ENROLLED_SEEDS, get_ranking, get_subject_id, make_pairs, make_picture

PHOTOS = [*map(make_picture, ENROLLED_SEEDS)]
PROBES = [make_picture(seed, "sketch") for seed in (103, 104)]


def test_exported_weights_reproduce_the_crsm_score():
    features = ghfr.PRESETS["paper"].patches.features[::2]
    model = ghfr.fit(make_pairs(range(21)), preset=ghfr.Preset("two", ghfr.Patches(features)))
    probes, photos = ghfr.templates(PROBES, model, side="probe"), ghfr.templates(PHOTOS[:4], model, side="photo")
    assert probes.layers == ["Surf, K = 15", "Surf, K = 20", "Hog, K = 15", "Hog, K = 20"]

    def compute_crsm(probe_index, photo_index, layer):
        probe, photo = probes.patches(probe_index, layer).toarray(), photos.patches(photo_index, layer).toarray()
        assert probe.shape == (456, 21)
        assert ((probe > 0).sum(axis=1) == (15, 20)[layer % 2]).all()  # every neighbor has a nonzero weight
        np.testing.assert_allclose(probe.sum(axis=1), 1, atol=0.03)
        return ((probe + photo) * ((probe > 0) & (photo > 0))).sum() / 2 / 456

    expected = [[np.mean([compute_crsm(i, j, layer) for layer in range(4)]) for j in range(4)] for i in range(2)]
    np.testing.assert_allclose(ghfr.score_matrix(PROBES, PHOTOS[:4], model).scores, expected, atol=1e-5)


def test_exported_vectors_reproduce_the_network_score(default_model):
    probes = ghfr.templates(PROBES, default_model, side="probe")
    photos = ghfr.templates(PHOTOS, default_model, side="photo")
    expected = np.nanmean(ghfr.verify(PROBES[1], PHOTOS[2], default_model).similarities["network"])
    assert probes.vectors[1] @ photos.vectors[2] / 2 == pytest.approx(expected, abs=1e-3)
    assert probes.weights.shape == (2, 2 * 456 * 50)


@pytest.mark.usefixtures("detector")
def test_score_matrix_equals_search_scores_with_nan_for_failures(gallery, model):
    matrix = ghfr.score_matrix([b"invalid", *PROBES], [PHOTOS[0], b"also invalid", *PHOTOS[1:]], model, ignore="hair")
    assert len(matrix.failures) == 2
    assert np.isnan(matrix.scores).sum(axis=1).tolist() == [13, 1, 1]
    search_scores = dict(get_ranking(gallery.search(PROBES[1], ignore="hair")))
    expected = [search_scores[get_subject_id(seed)] for seed in ENROLLED_SEEDS]
    assert np.delete(matrix.scores[2], 1) == pytest.approx(expected, abs=1e-6)


def test_exported_files_load_in_numpy_and_scipy(workspace, model):
    assert (
        run_cli("templates", "pairs.csv", "--model", "model.ghfr", "--side", "photo", "-o", "photos.npz").returncode
        == 0
    )
    expected = ghfr.templates("pairs.csv", model, side="photo")
    assert (sparse.load_npz("photos.npz") != expected.weights).nnz == 0
    with np.load("photos.npz") as arrays:
        assert (arrays["images"].tolist(), arrays["references"].tolist()) == (expected.images, list(model.subjects))
    matrix = ghfr.score_matrix("pairs.csv", "pairs.csv", model)
    ghfr.write_scores("scores.npz", matrix)
    with np.load("scores.npz") as arrays:
        np.testing.assert_array_equal(arrays["scores"], matrix.scores)
    manifest_bytes = (workspace / "pairs.csv").read_bytes()
    for name in "pairs.csv", "photos.npz":
        with pytest.raises(ghfr.GhfrError, match="not overwritten"):
            ghfr.write_scores(name, matrix)
    assert (workspace / "pairs.csv").read_bytes() == manifest_bytes
