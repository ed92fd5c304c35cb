"""Rank-1 rates of the `default` preset, of dlib's network and of their fusion, on sketches and simulated infrared.

python benchmarks/embedding.py [SEED...]
"""

import sys

import numpy as np
from scipy.spatial.distance import cdist

from baselines import DlibEmbedder
from face_datasets import compute_rank_1_rate, get_test_faces, load_cufsf, load_labeled_faces, split_pairs
from ghfr.channels.embedding.embedders import embed_faces
from ghfr.channels.fitting_data import SubjectSamples
from ghfr.model.fitting import fit_model, resolve_embedding
from ghfr.model.presets import DEFAULT_PRESET
from infrared import simulate_lfw_pairs
from reporting import print_header, print_row


def load_simulated_nir_pairs(subject_count):
    """Return the usable pairs among `subject_count` LFW subjects with a simulated near-infrared probe."""
    samples = simulate_lfw_pairs("nir", subject_count)
    photos, probes = dict(load_labeled_faces(samples[::2])), load_labeled_faces(samples[1::2])
    return [SubjectSamples(subject, [photos[subject]], [probe]) for subject, probe in probes if subject in photos]


def measure_rank_1_rates(pairs, distractors, embedder, seed):
    """Return the rank-1 rates of the `default` preset, of `embedder` and of their fusion, on the split for `seed`."""
    fitting_pairs, test_pairs = split_pairs(pairs, seed)
    probes, photos = get_test_faces(test_pairs, distractors)

    def fit_and_score(embedding):
        model = fit_model(fitting_pairs, DEFAULT_PRESET, modality="any", embedding=embedding)
        return model.compare(model.templates(probes, "probe"), model.templates(photos, "photo"))

    default_scores = fit_and_score(None)
    fused_scores = fit_and_score(resolve_embedding(embedder))
    embedder_scores = -cdist(embed_faces(embedder, probes), embed_faces(embedder, photos))
    return [compute_rank_1_rate(scores) for scores in (default_scores, embedder_scores, fused_scores)]


def main():
    """Print each dataset's rates, averaged over the seeds."""
    embedder = DlibEmbedder()
    seeds = list(map(int, sys.argv[1:] or range(3)))
    print_header("Data", "default", "dlib", "Together")
    datasets = {"CUFSF-596": load_cufsf(), "LFW, simulated infrared": (load_simulated_nir_pairs(600), [])}
    for name, (pairs, distractors) in datasets.items():
        mean_rates = np.mean([measure_rank_1_rates(pairs, distractors, embedder, seed) for seed in seeds], axis=0)
        print_row(name, *(f"{rate:.1%}" for rate in mean_rates))


if __name__ == "__main__":
    main()
