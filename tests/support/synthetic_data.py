"""Synthetic subjects. An integer `seed` determines a subject's face, and `take` selects one capture of it."""

from functools import cache

import numpy as np

import ghfr
from ghfr.demo import synthetic_faces
from ghfr.preprocessing.pipeline import read_face

REFERENCE_SEEDS = range(50)
ENROLLED_SEEDS = range(100, 112)


def get_subject_id(seed):
    return f"synthetic-{seed:03}"


@cache
def make_picture(seed, modality="photo", take=0):
    pixels, landmarks = synthetic_faces.render_face(seed, modality, take)
    return ghfr.Picture(pixels, get_subject_id(seed), modality, landmarks)


@cache
def make_face(seed, modality="photo", take=0):
    return read_face(make_picture(seed, modality, take), aligned=False)


def make_crop(seed, modality="photo", take=0):
    return make_face(seed, modality, take).crop


def make_crops(seeds, modality="photo"):
    return np.array([make_crop(seed, modality) for seed in seeds])


def make_pairs(seeds):
    return [make_picture(seed, modality) for seed in seeds for modality in ("photo", "sketch")]


def get_ranking(result):
    """Return the (subject, score) of each candidate in `result`, in rank order."""
    return [(candidate.subject, candidate.score) for candidate in result.candidates]
