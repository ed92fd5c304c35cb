"""The ablation variants, checked against their definitions and against the `paper` preset."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.manifold._locally_linear import barycenter_weights

import ghfr
from ghfr.channels.fitting_data import NO_EXCLUSION
from ghfr.channels.patches.encoder import PatchEncoder
from ghfr.channels.patches.knn_search import find_neighbors
from ghfr.evaluation.paper.ablation_variants import NeighborWeights, compute_lle_weights, compute_similarities
from ghfr.model.presets import PAPER_PRESET
from support.synthetic_data import make_crops, make_pairs

pytestmark = pytest.mark.slow


def test_similarity_measures_match_dense_definitions():
    rng = np.random.default_rng(0)
    patch_count, reference_count, neighbor_count = 3, 12, 5

    def make_random_weights(face_count):
        """Return the same random weights in sparse form and in dense form."""
        all_indices = np.tile(np.arange(reference_count, dtype=np.int32), (face_count, patch_count, 1))
        reference_indices = rng.permuted(all_indices, axis=2)[..., :neighbor_count]
        values = rng.dirichlet(np.ones(neighbor_count), (face_count, patch_count)).astype(np.float32)
        values[values < 0.1] = 0
        dense = np.zeros((face_count, patch_count, reference_count))
        np.put_along_axis(dense, reference_indices, values, axis=2)
        return NeighborWeights(values, reference_indices), dense

    probes, dense_probes = make_random_weights(4)
    photos, dense_photos = make_random_weights(6)
    definitions = {
        "CRSM": lambda x, y: (x + y)[(x > 0) & (y > 0)].sum() / 2,
        "L1": lambda x, y: -abs(x - y).sum(),
        "L2": lambda x, y: -np.linalg.norm(x - y),
        "L∞": lambda x, y: -abs(x - y).max(),
        "cosine": lambda x, y: x @ y / np.linalg.norm(x) / np.linalg.norm(y),
        "chi-square": lambda x, y: -((x - y)[x + y > 0] ** 2 / (x + y)[x + y > 0]).sum(),
    }
    similarities = compute_similarities(probes, photos, reference_count)
    for measure, definition in definitions.items():
        per_patch = [cdist(dense_probes[:, i], dense_photos[:, i], definition) for i in range(patch_count)]
        np.testing.assert_allclose(similarities[measure], np.mean(per_patch, axis=0), atol=1e-5, err_msg=measure)


def test_lle_weights_match_sklearn():
    references = PatchEncoder([replace(PAPER_PRESET.patches.features[0], steps=1)], [None], make_crops(range(40)))
    descriptor_cache = references.load_descriptors()[0]
    descriptors = references.compute_quantized_descriptors(0, make_crops([100]))
    neighbors = find_neighbors(descriptor_cache, descriptors, 15, [NO_EXCLUSION])
    reference_descriptors = references.compute_quantized_descriptors(
        0, references.crops, descriptor_cache.tops, descriptor_cache.lefts
    )
    flat_indices = neighbors.reference_indices[0] * reference_descriptors.shape[1] + neighbors.positions[0]
    atoms = np.vstack(reference_descriptors).astype(float)
    expected = barycenter_weights(descriptors[0].astype(float), atoms, flat_indices)
    np.testing.assert_allclose(compute_lle_weights(descriptor_cache, descriptors, neighbors)[0], expected, atol=1e-3)


def test_figures_fused_variant_matches_paper_preset(tmp_path):
    # The sketches are mislabeled, because every variant would rank all true mates first.
    test_pairs = [
        replace(sample, subject=str((i + 1) // 2 % 8)) for i, sample in enumerate(make_pairs(range(100, 108)))
    ]
    figures = ghfr.figures(test_pairs, fit=make_pairs(range(21)))
    paper_curves = ghfr.evaluate(test_pairs, fit=make_pairs(range(21)), preset="paper").results["ghfr"].curves
    panels = figures.panels
    assert panels["descriptors"]["fused"].curves == paper_curves
    assert panels["descriptors"]["SURF"].curves == panels["fusion"]["2"].curves != paper_curves
    assert panels["neighbours"]["15"].curves == panels["fusion"]["1"].curves
    assert len({str(summary.curves) for summary in panels["weights"].values()}) == 3

    ghfr.write_figures(tmp_path, figures)
    maps = json.loads((tmp_path / "figures.json").read_text())["maps"]
    assert [pair["same_person"] for pair in maps] == [True, True, False]
    assert [pair["neighbours"] for pair in maps] == [[15, 20]] * 3
    assert {path.stem for path in tmp_path.glob("*.png")} == {"figure-2", "figure-2-grey", "figure-4", "figure-5"}
