"""The `scoring` part of speed.py: large-gallery scoring time against faiss, and the recall of the prefilter."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np

import baselines
import ghfr
from face_datasets import CUFSF, FS2K
from ghfr.gallery.gallery import get_gallery_store
from ghfr.gallery.identification.sharded_search import find_top_candidates
from ghfr.gallery.identification.top_candidates import ScoringTask
from ghfr.inputs.sample_discovery import list_labeled_probes, list_photos
from ghfr.preprocessing.pipeline import read_face
from ghfr.runtime.parallel import parallel_map
from reporting import format_duration, format_speedup, print_header, print_row
from timing import time_median

GALLERY_SIZES = (100_000, 1_000_000)
TIMED_PROBE_COUNT = 30
RECALL_PROBE_COUNT = 100
RECALL_TOP_K = 10
SEARCH_TOP_K = 50
INTERNAL_TOP_K = 140  # the number of candidates that a search for SEARCH_TOP_K retrieves internally
FAISS_DIMENSION = 512


def benchmark_scoring(workspace):
    """Print the tables of scoring time and of prefilter recall."""
    logging.getLogger("ghfr").setLevel(logging.ERROR)  # synthetic faces cause many label warnings
    _report_scoring_time(workspace)
    _report_prefilter_recall(workspace)


def _report_scoring_time(workspace):
    print_header("Scoring alone, to the top 50", "ghfr", "faiss flat, 512 floats", "ghfr is")
    for size in GALLERY_SIZES:
        gallery = ghfr.Gallery(workspace.ensure_synthetic_gallery(size))
        templates = [result.encodings for result in gallery.search_many(workspace.probe_paths[:TIMED_PROBE_COUNT])]
        ghfr_seconds = time_median(partial(_run_scoring_stage, gallery), templates)
        faiss_seconds = _time_faiss_search(size)
        durations = map(format_duration, (ghfr_seconds, faiss_seconds))
        print_row(f"{size:,} faces", *durations, format_speedup(ghfr_seconds, faiss_seconds))


def _time_faiss_search(size):
    index = baselines.build_flat_index(size, FAISS_DIMENSION)
    queries = np.random.default_rng(1).random((TIMED_PROBE_COUNT, 1, FAISS_DIMENSION), np.float32)
    return time_median(lambda query: index.search(query, SEARCH_TOP_K), queries)


def _run_scoring_stage(gallery, probe_templates):
    """Run only the scoring stage of a search."""
    with get_gallery_store(gallery).read_transaction() as catalog:
        segment_names, fingerprint = catalog.list_segment_names(), catalog.get_model_fingerprints()["sketch"]
    return find_top_candidates(
        get_gallery_store(gallery), segment_names, ScoringTask(fingerprint, probe_templates, INTERNAL_TOP_K, None), None
    )


def _report_prefilter_recall(workspace):
    print_header(
        f"Of {RECALL_PROBE_COUNT} searches", "The same first ten", "The same first", "The right person lost from them"
    )
    sketches = [sketch for dataset in (FS2K, CUFSF) for sketch in _select_sketches(dataset / "probes.csv")]
    subjects = {sketch.subject for sketch in sketches}
    photos = [photo for dataset in (FS2K, CUFSF) for photo in list_photos(dataset / "gallery.csv")]
    for size in GALLERY_SIZES:
        gallery = ghfr.Gallery(workspace.ensure_synthetic_gallery(size))
        gallery.enroll([photo for photo in photos if photo.subject in subjects], face=1)
        for ignore in (), "mouth", "hair,outline":
            counts = _compare_with_exhaustive_search(gallery, sketches, ignore)
            print_row(f"{size:,} faces, ignoring {ignore or 'nothing'}", *counts)


def _select_sketches(manifest_path):
    """Return half of `RECALL_PROBE_COUNT` sketches, of distinct subjects, whose faces lie fully inside the image."""
    first_sketch_by_subject = {sketch.subject: sketch for sketch in reversed(list_labeled_probes(manifest_path, None))}
    sketches = list(first_sketch_by_subject.values())[:RECALL_PROBE_COUNT]
    faces = parallel_map(lambda sketch: read_face(sketch, aligned=False), sketches)
    complete_sketches = [sketch for sketch, face in zip(sketches, faces, strict=True) if face.truncation_mask is None]
    return complete_sketches[: RECALL_PROBE_COUNT // 2]


def _compute_exact_scores(gallery, probe_templates):
    """Return every photo's id, int64 (photos,), and its score without the prefilter, float32 (probes, photos)."""
    fusion, patch_mask = gallery.model.fusion, probe_templates[0].patch_mask
    batch_scorer = replace(fusion.normalizer, cohort=probe_templates)  # a cohort is scored in one pass
    with get_gallery_store(gallery).read_transaction() as catalog:
        segments = [
            file.read_verified() for file in get_gallery_store(gallery).get_segment_files(catalog, "sketch").values()
        ]
    segment_scores = []
    for segment in segments:
        cohort_offsets = segment.index.get_offsets(fusion.normalizer, probe_templates[0])
        segment_scores.append(batch_scorer.score_cohort(segment.collection, patch_mask) - cohort_offsets)
    return np.concatenate([segment.photo_ids for segment in segments]), np.hstack(segment_scores)


def _compare_with_exhaustive_search(gallery, sketches, ignore):
    """Return how many searches keep the exact top 10, keep the exact top 1, and lose the mate from the top 10."""
    results = list(gallery.search_many(sketches, top=SEARCH_TOP_K, ignore=ignore))
    photo_ids, exact_scores = _compute_exact_scores(gallery, [result.encodings[0] for result in results])
    same_top_k_count = same_top_1_count = lost_mate_count = 0
    for scores, result, sketch in zip(exact_scores, results, sketches, strict=True):
        top_indices = np.argpartition(-scores, RECALL_TOP_K)[:RECALL_TOP_K]
        expected_ids = photo_ids[top_indices[np.argsort(-scores[top_indices])]].tolist()
        actual_ids = [candidate.photo.id for candidate in result.candidates[:RECALL_TOP_K]]
        same_top_k_count += set(expected_ids) == set(actual_ids)
        same_top_1_count += expected_ids[0] == actual_ids[0]
        lost_mate_count += gallery.photos(sketch.subject)[0].id in set(expected_ids) - set(actual_ids)
    return same_top_k_count, same_top_1_count, lost_mate_count
