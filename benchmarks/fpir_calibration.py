"""Calibration of the estimated false positive identification rate (FPIR), which results call `chance`.

    python benchmarks/fpir_calibration.py small|large|another [MODEL]

It removes each probe's mate from the gallery, and counts how often the top candidate's estimate is at most 1% or 10%.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import ghfr
from face_datasets import CUFS, CUFSF, FS2K, LFW, load_cufsf, load_labeled_faces, load_pairs, shuffle_pairs, split_pairs
from ghfr.inputs.sample_discovery import list_photos
from ghfr.model.fitting import fit_model, fit_without_pairs, sample_subjects
from ghfr.model.presets import DEFAULT_PRESET
from ghfr.preprocessing.masks import parse_mask
from ghfr.preprocessing.pipeline import read_probe
from ghfr.search.fpir_estimation import MIN_SUBJECT_COUNT, estimate_fpir
from ghfr.search.results import MAX_SIGNIFICANT_FPIR
from ghfr.search.top_k import select_top_subjects
from reporting import print_header, print_row

FPIR_LEVELS = (0.01, 0.1)


class Scenario(NamedTuple):
    """A set of searches. Scenarios with the same name are pooled in one table row.

    Attributes:
        name: The row's label.
        scores: Float32 (probes, photos).
        photo_subjects: The subject id of each photo.
        mate_indices: The column of each probe's mate. By default, the mates are on the diagonal.
    """

    name: str
    scores: np.ndarray
    photo_subjects: Sequence[str] | np.ndarray
    mate_indices: Sequence[int] | None = None


def label_photos(pairs):
    """Return (subject id, photo) for each of `pairs`."""
    return [(pair.subject, pair.photo) for pair in pairs]


def encode_photos(model, labeled_faces):
    """Return the photo templates of `labeled_faces`, a list of (subject id, face)."""
    return model.templates([face for _, face in labeled_faces], "photo")


def iter_split_scenarios(cufsf_pairs, distractors, extra_photos_by_name, cufs_pairs, seed):
    """Yield the small-gallery scenarios for the split of `cufsf_pairs` that `seed` determines."""
    fitting_pairs, test_pairs = split_pairs(cufsf_pairs, seed)
    gallery = label_photos(test_pairs) + distractors
    subjects = [subject for subject, _ in gallery]
    sketches = [pair.probe for pair in test_pairs]
    model = fit_model(fitting_pairs, DEFAULT_PRESET, modality="sketch")
    photo_templates, probe_templates = encode_photos(model, gallery), model.templates(sketches, "probe")
    scores = model.compare(probe_templates, photo_templates)
    yield Scenario("CUFSF-596", scores, subjects)
    yield Scenario("Filtered to 150 people", scores[:150, :150], subjects[:150])

    additions = {"With the 250 reference photos": label_photos(fitting_pairs), **extra_photos_by_name}
    for name, extra_photos in additions.items():
        extra_scores = model.compare(probe_templates, encode_photos(model, extra_photos))
        yield Scenario(name, np.hstack([scores, extra_scores]), subjects + [subject for subject, _ in extra_photos])

    mask = parse_mask(["hair", "outline"])
    masked_sketches = [
        read_probe(ghfr.Picture(sketch.image, landmarks=sketch.landmarks), aligned=False, mask=mask)
        for sketch in sketches
    ]
    scores = model.compare(model.templates(masked_sketches, "probe"), photo_templates)
    yield Scenario("Hair and outline ignored", scores, subjects)

    cufs_pairs = shuffle_pairs(cufs_pairs, seed)
    cufs_probe_templates = model.templates([pair.probe for pair in cufs_pairs], "probe")
    scores = model.compare(cufs_probe_templates, encode_photos(model, label_photos(cufs_pairs)))
    yield Scenario("Another style: CUFS-606", scores, [pair.subject for pair in cufs_pairs])

    photos_by_subject = dict(gallery)
    reference_photos = {subject: photos_by_subject[subject] for subject in sample_subjects(subjects)}
    unpaired_model = fit_without_pairs(reference_photos, DEFAULT_PRESET, modality="sketch")
    scores = unpaired_model.compare(unpaired_model.templates(sketches, "probe"), encode_photos(unpaired_model, gallery))
    yield Scenario("No pairs", scores, subjects)


def iter_small_gallery_scenarios():
    """Yield the scenarios of two random splits of CUFSF."""
    lfw_photos = list_photos(LFW / "all.csv")
    ((frequent_subject, photo_count),) = Counter(photo.subject for photo in lfw_photos).most_common(1)
    frequent_faces = load_labeled_faces([photo for photo in lfw_photos if photo.subject == frequent_subject])
    extra_photos_by_name = {f"With one person's {photo_count} photos": frequent_faces}
    cufsf_pairs, distractors = load_cufsf()
    cufs_pairs = load_pairs(CUFS / "pairs.csv")
    for seed in range(2):
        yield from iter_split_scenarios(cufsf_pairs, distractors, extra_photos_by_name, cufs_pairs, seed)


def iter_large_gallery_scenarios():
    """Evaluate CUFSF with LFW among the distractors, print that evaluation's metrics, and yield its scenario."""
    # One template per photo keeps each photo's score, and changes no metric.
    lfw_photos = [
        replace(photo, metadata={"template_id": photo.name}) for photo in list_photos(LFW / "distractors.csv")
    ]
    evaluation = ghfr.evaluate(CUFSF / "pairs.csv", distractors=[CUFSF / "distractors.csv", *lfw_photos], splits=1)
    for cells in *evaluation.facts.items(), *evaluation.figure_table:
        print(*cells, sep=": ")
    for table in evaluation.scores["ghfr"]:
        is_usable = np.isfinite(table.values).any(axis=0)
        subjects = [entry.subject for entry in table.gallery]
        assert subjects[: len(table.probes)] == table.probe_subjects
        yield Scenario("With 10,000 LFW photos", table.values[:, is_usable], np.array(subjects)[is_usable])


def iter_cross_session_scenarios(model_path=None):
    """Yield FS2K's sketches against one non-source photo per subject, and print the metrics.

    It uses the model at `model_path`, or else fits one model with pairs and one without.
    """
    if model_path:
        settings_by_name = {"FS2K, as given": {"model": model_path}}
    else:
        settings_by_name = {
            "FS2K": {"fit": FS2K / "fit.csv", "methods": ["ghfr", "sface"]},
            "FS2K, no pairs": {"no_pairs": True},
        }
    for name, settings in settings_by_name.items():
        evaluation = ghfr.evaluate(gallery=FS2K / "gallery.csv", probes=FS2K / "probes.csv", **settings)
        for cells in evaluation.figure_table[:5]:
            print(name, *cells, sep=": ")
        (table,) = evaluation.scores["ghfr"]
        mate_indices = [table.people.index(subject) for subject in table.probe_subjects]
        yield Scenario(name, table.values, table.people, mate_indices)


def estimate_top_candidate_fpir(scores, subject_indices):
    """Return the top candidate's estimated FPIR, as a search computes it, and its index. Both inputs are (photos,)."""
    top_indices = select_top_subjects(scores, subject_indices, MIN_SUBJECT_COUNT)
    photo_counts = [np.sum(subject_indices == subject_index) for subject_index in subject_indices[top_indices[:2]]]
    return estimate_fpir(scores[top_indices], scores, len(scores), photo_counts, is_fused=True)[0], top_indices[0]


def report_calibration(scenarios):
    """Print the actual FPIR at each of `FPIR_LEVELS`, and how often a mate is both first and significant."""
    non_mated_estimates, mate_detections = defaultdict(list), defaultdict(list)
    for name, scores, photo_subjects, mate_indices in scenarios:
        _, subject_indices = np.unique(photo_subjects, return_inverse=True)
        for mate_index, probe_scores in zip(mate_indices or range(len(scores)), scores, strict=True):
            fpir, _ = estimate_top_candidate_fpir(
                np.delete(probe_scores, mate_index), np.delete(subject_indices, mate_index)
            )
            non_mated_estimates[name].append(fpir)
            fpir, top_index = estimate_top_candidate_fpir(probe_scores, subject_indices)
            mate_detections[name].append(top_index == mate_index and fpir <= MAX_SIGNIFICANT_FPIR)
    print_header("Case", "Searches", "Stated 1%", "Stated 10%", "A present mate stands out")
    for name, estimates in non_mated_estimates.items():
        actual_fpirs = (f"{np.mean(np.array(estimates) <= level):.1%}" for level in FPIR_LEVELS)
        print_row(name, f"{len(estimates):,}", *actual_fpirs, f"{np.mean(mate_detections[name]):.0%}")


SCENARIO_GENERATORS = {
    "small": iter_small_gallery_scenarios,
    "large": iter_large_gallery_scenarios,
    "another": iter_cross_session_scenarios,
}

if __name__ == "__main__":
    report_calibration(SCENARIO_GENERATORS[sys.argv[1]](*sys.argv[2:]))
