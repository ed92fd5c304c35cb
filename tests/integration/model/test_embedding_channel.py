"""A user's embedder, in Python or as an ONNX file, as an additional channel."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import ghfr
from ghfr.backbones.base import ARCFACE_LANDMARKS
from ghfr.channels.embedding.embedders import load_onnx_embedders
from support.environment import get_repetition_count
from support.synthetic_data import ENROLLED_SEEDS, get_ranking, get_subject_id, make_face, make_pairs, make_picture

pytestmark = pytest.mark.slow
FITTING_SEEDS = range(get_repetition_count(20, 30))
TENSOR_SHAPES = {
    "face": [1, 3, 112, 112],
    "cells": [1, 3, 8, 8],
    "flat": [1, 192],
    "vector": [1, 192],
    "quality": [1, 1],
}


class LookupEmbedder:
    """Returns a random vector, seeded by the value that `seeds_by_checksum` has for the image."""

    name = "lookup"

    def __init__(self, seeds_by_checksum):
        self.seeds_by_checksum = seeds_by_checksum

    def embed(self, face):
        return np.random.default_rng(self.seeds_by_checksum[face.sha256]).standard_normal(64)


def build_pooling_network(output_names, head_weights=None):
    """Return a network that average-pools a face into `flat`, with a linear head for each of `head_weights`."""
    head_weights = head_weights or {}
    nodes = [
        helper.make_node("AveragePool", ["face"], ["cells"], kernel_shape=[14, 14], strides=[14, 14]),
        helper.make_node("Flatten", ["cells"], ["flat"]),
        *(helper.make_node("Gemm", ["flat", f"{name} weights"], [name]) for name in head_weights),
    ]
    inputs, outputs = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, TENSOR_SHAPES[name]) for name in names]
        for names in (["face"], output_names)
    )
    initializers = [numpy_helper.from_array(weights, f"{name} weights") for name, weights in head_weights.items()]
    graph = helper.make_graph(nodes, "pooling", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])


def compute_pooled_pixels(face):
    image = face.warp(ARCFACE_LANDMARKS, 112, 112)
    return image.reshape(8, 14, 8, 14, 3).mean(axis=(1, 3)).transpose(2, 0, 1).ravel()


def test_embedder_that_memorized_the_fitting_pairs_gets_no_extra_weight(tmp_path):
    """It is perfect on the pairs, as a network trained on them would be, and returns noise for all other subjects."""
    seeds_by_checksum = {}
    for i, modality in enumerate(("photo", "sketch"), 1):
        seeds_by_checksum |= {make_face(seed, modality).sha256: seed for seed in FITTING_SEEDS}
        seeds_by_checksum |= {make_face(seed, modality).sha256: [seed, i] for seed in ENROLLED_SEEDS}
    model = ghfr.fit(make_pairs(FITTING_SEEDS), preset="patches", embedding=LookupEmbedder(seeds_by_checksum))
    gallery = ghfr.Gallery(tmp_path, model)
    assert gallery.info()["model"]["shares"] == {"patches": 0.75, "embedding": 0.25}
    gallery.enroll(map(make_picture, ENROLLED_SEEDS))
    results = gallery.search_many(make_picture(seed, "sketch") for seed in ENROLLED_SEEDS)
    assert [result.candidates[0].subject for result in results] == list(map(get_subject_id, ENROLLED_SEEDS))


def test_embedder_scores_masked_probe_without_seeing_masked_pixels():
    class PixelEmbedder:
        name = "pixels"

        def embed(self, face):
            return np.append(face.view(1)[::4, ::4], face.crop[::4, ::4])

    model = ghfr.fit(make_pairs(range(8)), preset="patches", embedding=PixelEmbedder())
    probe, mask = make_picture(103, "sketch"), np.zeros((300, 240), bool)
    mask[:120] = True
    blanked_pixels = probe.source.copy()
    blanked_pixels[mask] = 0
    original = ghfr.verify(probe, make_picture(103), model, ignore=mask)
    blanked = ghfr.verify(replace(probe, source=blanked_pixels), make_picture(103), model, ignore=mask)
    assert original.channels == blanked.channels
    assert original.channels["embedding"] > 0


def test_embedder_with_large_share_outweighs_uninformative_patches(tmp_path):
    """Each probe is a sketch of another face, which only the embedder associates with the subject."""

    def make_probe(seed):
        return replace(make_picture(seed + 200, "sketch"), subject=get_subject_id(seed))

    embedder = LookupEmbedder(
        {
            face.sha256: seed
            for seed in (*FITTING_SEEDS, *ENROLLED_SEEDS)
            for face in (make_face(seed), make_face(seed + 200, "sketch"))
        }
    )
    pairs = [*map(make_picture, FITTING_SEEDS), *map(make_probe, FITTING_SEEDS)]
    ghfr.fit(pairs, preset="patches", embedding=embedder, embedding_share=0.8).save(tmp_path / "model")
    with pytest.raises(ghfr.GhfrError, match="needs the Python embedder 'lookup'"):
        ghfr.Model.load(tmp_path / "model")
    gallery = ghfr.Gallery(tmp_path / "gallery", ghfr.Model.load(tmp_path / "model", embedder=embedder))
    for seed in ENROLLED_SEEDS:
        gallery.enroll(make_picture(seed))
    gallery.remove(get_subject_id(ENROLLED_SEEDS[0]))
    results = gallery.search_many(map(make_probe, ENROLLED_SEEDS[1:]))
    assert [result.candidates[0].subject for result in results] == list(map(get_subject_id, ENROLLED_SEEDS[1:]))


@pytest.mark.parametrize("output_names", [("quality", "vector"), ("vector", "quality", "cells")])
def test_onnx_network_may_have_external_weights_and_extra_outputs(tmp_path, output_names):
    path, head_weights = (
        tmp_path / "heads.onnx",
        {"vector": 2 * np.eye(192, dtype="f4"), "quality": np.ones((192, 1), "f4")},
    )

    def load_embedder(*output_names):
        network = build_pooling_network(output_names, head_weights)
        onnx.save(network, path, save_as_external_data=True, location="heads.data")
        return load_onnx_embedders(path)[1]

    embedding = load_embedder(*output_names).embed(make_face(1))[0]
    np.testing.assert_allclose(embedding, 2 * compute_pooled_pixels(make_face(1)), atol=0.01)
    with pytest.raises(ghfr.GhfrError, match="unclear which output"):
        load_embedder("vector", "flat")
    (tmp_path / "heads.data").unlink()
    with pytest.raises(ghfr.GhfrError, match="weights in external files"):
        load_onnx_embedders(path)


def test_onnx_network_is_stored_in_the_model(tmp_path):
    path = tmp_path / "pooling.onnx"
    onnx.save(build_pooling_network(["flat"]), path)
    model = ghfr.fit(make_pairs(FITTING_SEEDS), preset="patches", embedding=path)
    path.write_text("not a network")
    with pytest.raises(ghfr.GhfrError, match="not an ONNX network"):
        ghfr.fit(make_pairs(range(5)), preset="patches", embedding=path)

    pooled_pixels = compute_pooled_pixels(make_face(1))
    expected = pooled_pixels / 127.5 - 1 if model.embedder.normalizes_input else pooled_pixels
    np.testing.assert_allclose(model.embedder.embed(make_face(1))[0], expected, atol=1e-3)
    ghfr.Gallery(tmp_path / "gallery", model).enroll(map(make_picture, ENROLLED_SEEDS))
    probe = make_picture(103, "sketch")
    ranking = get_ranking(ghfr.Gallery(tmp_path / "gallery").search(probe))
    assert ranking[0] == (get_subject_id(103), ghfr.verify(probe, make_picture(103), model).score)
