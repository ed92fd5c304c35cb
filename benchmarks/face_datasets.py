"""Locating, loading and splitting the real face datasets that docs/accuracy.md describes."""

import os
from pathlib import Path

import numpy as np

import ghfr
from ghfr.channels.fitting_data import SubjectSamples
from ghfr.inputs.sample_discovery import list_pairs, list_photos
from ghfr.preprocessing.pipeline import call_capturing_failure, read_face
from ghfr.runtime.parallel import parallel_map

DATA_DIRECTORY = Path(os.environ.get("GHFR_DATA", "~/.cache/ghfr-data")).expanduser()
CUFSF, CUFS, FS2K, LFW = (DATA_DIRECTORY / name for name in ("cufsf", "cufs", "fs2k", "lfw"))
FITTING_PAIR_COUNT = 250  # the size of the representation set in the G-HFR paper


def load_labeled_faces(samples):
    """Return (subject id, face) for each usable image in `samples`."""
    results = parallel_map(lambda sample: call_capturing_failure(read_face, sample, aligned=False), samples)
    return [
        (sample.subject, result.with_feature_cache())
        for sample, result in zip(samples, results, strict=True)
        if isinstance(result, ghfr.Face)
    ]


def load_pairs(manifest_path):
    """Return the first photo and first probe of each subject in a manifest, if both are usable."""
    samples_by_subject, _ = list_pairs(manifest_path, None, modality=None, subject_from=None)
    photos = dict(load_labeled_faces([subject_photos[0] for subject_photos, _ in samples_by_subject.values()]))
    probes = dict(load_labeled_faces([subject_probes[0] for _, subject_probes in samples_by_subject.values()]))
    return [
        SubjectSamples(subject, [photo], [probes[subject]]) for subject, photo in photos.items() if subject in probes
    ]


def load_cufsf():
    """Return CUFSF's pairs, and the (subject id, face) of its photos that have no sketch."""
    return load_pairs(CUFSF / "pairs.csv"), load_labeled_faces(list_photos(CUFSF / "distractors.csv"))


def shuffle_pairs(pairs, seed):
    """Return `pairs` in the random order that `seed` determines."""
    return [pairs[i] for i in np.random.default_rng(seed).permutation(len(pairs))]


def split_pairs(pairs, seed):
    """Split `pairs` at random into `FITTING_PAIR_COUNT` fitting pairs and the remaining test pairs."""
    shuffled_pairs = shuffle_pairs(pairs, seed)
    return shuffled_pairs[:FITTING_PAIR_COUNT], shuffled_pairs[FITTING_PAIR_COUNT:]


def get_test_faces(test_pairs, distractors):
    """Return the probes and the gallery photos, in which photo i is the mate of probe i."""
    photos = [pair.photo for pair in test_pairs] + [face for _, face in distractors]
    return [pair.probe for pair in test_pairs], photos


def compute_rank_1_rate(scores):
    """Return the rank-1 rate of `scores`, float (probes, photos), with the mates on the diagonal. A tie is a miss."""
    return ((scores >= scores.diagonal()[:, None]).sum(axis=1) == 1).mean()
