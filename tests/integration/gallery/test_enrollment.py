"""Enrolling photos, and searching and rebuilding the resulting gallery."""

import hashlib
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import ghfr
from ghfr.channels.patches import encoder
from ghfr.gallery.enrollment import executor
from ghfr.gallery.identification import searcher
from ghfr.gallery.storage import sqlite_connection
from support.disk_full import fail_segment_writes
from support.files import flip_bit
from support.synthetic_data import ENROLLED_SEEDS, get_ranking, get_subject_id, make_crop, make_picture

PROBE = make_picture(103, "sketch")


def save_picture(seed, path):
    """Write the photo of `seed` to `path`, and return a picture that refers to that file."""
    picture = make_picture(seed)
    Image.fromarray(picture.source).save(path)
    return replace(picture, source=path)


def test_search_ranks_each_subject_once_by_best_photo(gallery, model):
    photos = [make_picture(103, take=take) for take in range(4)]
    gallery.enroll(photos)
    candidates = gallery.search(PROBE).candidates
    assert sorted(candidate.subject for candidate in candidates) == list(map(get_subject_id, ENROLLED_SEEDS))
    assert [candidate.rank for candidate in candidates] == list(range(1, 13))
    assert candidates == sorted(candidates, key=lambda candidate: -candidate.score)
    comparisons = [ghfr.verify(PROBE, photo, model) for photo in photos]
    best_comparison = max(comparisons, key=lambda comparison: comparison.score)
    assert (candidates[0].subject, candidates[0].score) == (get_subject_id(103), best_comparison.score)
    assert candidates[0].photo.sha256 == best_comparison.photo.sha256
    assert gallery.search(PROBE, top=3).candidates == candidates[:3]


def test_explain_map_equals_verify_map(gallery, model):
    mated, non_mated = gallery.explain(gallery.search(PROBE, top=2))
    np.testing.assert_array_equal(mated.map, ghfr.verify(PROBE, make_picture(103), model).map)
    assert mated.map.shape == (24, 19)
    assert 0 <= non_mated.similarities["patches"].mean() < mated.similarities["patches"].mean() <= 1


def test_search_ignores_probe_subject(gallery):
    relabeled_probe = replace(PROBE, subject=get_subject_id(100))
    assert get_ranking(gallery.search(relabeled_probe)) == get_ranking(gallery.search(PROBE))


def test_incremental_enrollment_gives_same_scores_and_merges_segments(gallery, model, tmp_path):
    incremental_gallery = ghfr.Gallery(tmp_path / "incremental", model)
    for seed in ENROLLED_SEEDS:
        incremental_gallery.enroll(make_picture(seed))
    assert get_ranking(incremental_gallery.search(PROBE)) == get_ranking(gallery.search(PROBE))
    assert len(list(incremental_gallery.path.rglob("*.npy"))) == 2  # segments of eight and four photos


def test_gallery_without_source_files_can_be_moved_searched_and_rebuilt(workspace, other_model):
    gallery = ghfr.Gallery("gallery", "model.ghfr")
    gallery.enroll("pairs.csv")
    reference_gallery = ghfr.Gallery("reference", other_model)
    reference_gallery.enroll("pairs.csv")
    (photo,) = gallery.photos(get_subject_id(100))
    assert photo.sha256 == hashlib.sha256((workspace / "photos/synthetic-100.jpg").read_bytes()).hexdigest()
    np.testing.assert_allclose(photo.landmarks, make_picture(100).landmarks, atol=0.051)
    original_ranking = get_ranking(gallery.search(PROBE))
    shutil.rmtree("photos")
    (workspace / "model.ghfr").unlink()
    shutil.move("gallery", "moved")

    moved_gallery = ghfr.Gallery("moved")
    assert get_ranking(moved_gallery.search(PROBE)) == original_ranking
    ghfr.Gallery("moved").rebuild(other_model)
    assert get_ranking(moved_gallery.search(PROBE)) == get_ranking(reference_gallery.search(PROBE)) != original_ranking
    assert len(list(moved_gallery.path.rglob("*.ghfr"))) == 1


def test_failed_rebuild_leaves_gallery_unchanged(gallery, other_model, monkeypatch):
    original_ranking = get_ranking(gallery.search(PROBE))
    fail_segment_writes(monkeypatch)
    with pytest.raises(OSError, match="no space"):
        gallery.rebuild(other_model)
    assert get_ranking(gallery.search(PROBE)) == original_ranking
    assert get_ranking(ghfr.Gallery(gallery.path).search(PROBE)) == original_ranking


def test_explain_result_from_before_rebuild_raises(gallery, other_model):
    result = gallery.search(PROBE)
    gallery.rebuild(other_model)
    with pytest.raises(ghfr.GhfrError, match="rebuilt"):
        gallery.explain(result)


def test_enroll_different_images_with_same_file_stem_fails(tmp_path, aligned_model):
    for seed, name in enumerate(["a/1.png", "b/1.png", "b/2.png", "b/2.bmp"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(make_crop(seed)).save(tmp_path / name)
    gallery = ghfr.Gallery(tmp_path / "gallery", aligned_model)
    gallery.enroll(tmp_path / "a", aligned=True)
    result = gallery.enroll([tmp_path / "a", tmp_path / "b"], aligned=True)
    assert (result.added, result.unchanged) == (1, 1)
    assert [failure.image for failure in result.failures] == [str(tmp_path / "b/1.png"), str(tmp_path / "b/2.png")]
    assert gallery.enroll(tmp_path / "b/1.png", subject="1", aligned=True).added == 1
    assert [photo.subject for photo in gallery.photos()] == ["1", "1", "2"]


def test_unreadable_images_do_not_misalign_other_results(tmp_path, model, gallery, monkeypatch):
    monkeypatch.setattr(executor, "COMMIT_BATCH_SIZE", 5)
    unreadable = replace(make_picture(1), source=tmp_path / "missing.png")
    mixed_gallery = ghfr.Gallery(tmp_path / "mixed", model)
    enrollment = mixed_gallery.enroll(
        picture for seed in ENROLLED_SEEDS for picture in (unreadable, make_picture(seed), make_picture(seed))
    )
    assert (enrollment.added, enrollment.unchanged, len(enrollment.failures)) == (12, 12, 12)
    failure, result = mixed_gallery.search_many([replace(unreadable, modality=None), PROBE])
    assert "No such file" in failure.reason
    assert get_ranking(result) == get_ranking(gallery.search(PROBE))


@pytest.mark.parametrize(("photo_count", "expected_transaction_count"), [(0, 1), (1, 1), (2, 2), (3, 3), (4, 3)])
def test_enroll_commits_one_transaction_per_batch(gallery, monkeypatch, photo_count, expected_transaction_count):
    def read_revision():
        with closing(sqlite3.connect(gallery.path / "catalogue.sqlite")) as connection:
            return connection.execute("SELECT revision FROM gallery").fetchone()[0]

    monkeypatch.setattr(executor, "COMMIT_BATCH_SIZE", 2)
    initial_revision, initial_entry_count = read_revision(), len(list(gallery.log()))
    gallery.enroll([make_picture(100), *map(make_picture, range(120, 120 + photo_count))])
    assert read_revision() - initial_revision == expected_transaction_count
    first_entry, *batch_entries, summary = list(gallery.log())[initial_entry_count:]
    assert (first_entry["action"], summary["action"], summary["added"]) == ("enroll started", "enroll", photo_count)
    assert [entry["action"] for entry in batch_entries] == ["added"] * ((photo_count + 1) // 2)


def test_enroll_logs_its_start_before_decoding_several_photos(gallery):
    def interrupt_decoding(step, completed_count, _):
        if step == "Enrolling":
            raise KeyboardInterrupt

    with ghfr.progress(interrupt_decoding), pytest.raises(KeyboardInterrupt):
        gallery.enroll([make_picture(120), make_picture(121)])
    assert list(gallery.log())[-1]["action"] == "enroll started"


def test_enroll_rejects_erased_image_that_replaces_a_planned_file_with_equal_size_and_time(gallery, tmp_path):
    erased, planned = (save_picture(seed, tmp_path / f"{seed}.bmp") for seed in (120, 121))
    gallery.enroll(erased)
    gallery.remove(erased.subject)
    status = planned.source.stat()
    assert status.st_size == erased.source.stat().st_size

    def replace_file(step, completed_count, _):
        if (step, completed_count) == ("Enrolling", 0):
            planned.source.write_bytes(erased.source.read_bytes())
            os.utime(planned.source, ns=(status.st_atime_ns, status.st_mtime_ns))

    with ghfr.progress(replace_file):
        assert [failure.code for failure in gallery.enroll(planned).failures] == ["erased"]


def test_enroll_file_modified_after_planning_stores_current_hash(gallery, tmp_path):
    picture = save_picture(120, tmp_path / "new.png")

    def overwrite_file(step, completed_count, _):
        if (step, completed_count) == ("Enrolling", 0):
            save_picture(121, picture.source)

    with ghfr.progress(overwrite_file):
        gallery.enroll(picture)
    assert gallery.photo(13).sha256 == hashlib.sha256(picture.source.read_bytes()).hexdigest()


def test_enroll_and_rename_with_numpy_strings_store_valid_checksums(gallery):
    subject_name, label, new_name = np.array(["first", "first.png", "second"])
    gallery.enroll(replace(make_picture(120), subject=subject_name, label=label))
    assert [photo.image for photo in gallery.photos("first")] == ["first.png"]
    gallery.rename(subject_name, new_name)
    assert gallery.check() == []


def test_search_empty_gallery_raises(gallery):
    gallery.remove(*map(get_subject_id, ENROLLED_SEEDS))
    with pytest.raises(ghfr.GhfrError, match="is empty"):
        gallery.search(PROBE)


def test_concurrent_enrollments_and_searches_add_each_photo_once(gallery, model):
    def enroll_photo(seed):
        return ghfr.Gallery(gallery.path, model).enroll(make_picture(seed)).added

    with ThreadPoolExecutor(4) as pool:
        futures = [(pool.submit(enroll_photo, 120 + i // 2), pool.submit(gallery.search, PROBE)) for i in range(16)]
    assert sum(enrollment.result() for enrollment, _ in futures) == 8
    assert {search.result().candidates[0].subject for _, search in futures} == {get_subject_id(103)}
    assert len(gallery.search(PROBE).candidates) == 20


def test_open_with_wrong_model_directory_or_format_raises(gallery, model, other_model, tmp_path):
    with pytest.raises(ghfr.GhfrError, match="another model"):
        ghfr.Gallery(gallery.path, other_model)
    with pytest.raises(ghfr.GhfrError, match="not a gallery"):
        ghfr.Gallery(tmp_path, model)
    with pytest.raises(ghfr.GhfrError, match="no gallery"):
        ghfr.Gallery(tmp_path / "new")
    other_model.save(next(gallery.path.rglob("*.ghfr")))
    with pytest.raises(ghfr.GhfrError, match="not the model"):
        ghfr.Gallery(gallery.path).search(PROBE)
    with closing(sqlite3.connect(gallery.path / "catalogue.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 3")
    with pytest.raises(ghfr.GhfrError, match="newer ghfr"):
        ghfr.Gallery(gallery.path)


def test_rebuild_repairs_truncated_segment(gallery):
    original_ranking = get_ranking(ghfr.Gallery(gallery.path).search(PROBE))
    segment_path = next(gallery.path.rglob("*.npy"))
    segment_path.write_bytes(segment_path.read_bytes()[:5000])
    with pytest.raises(ghfr.GhfrError, match="damaged"):
        ghfr.Gallery(gallery.path).search(PROBE)
    gallery.rebuild()
    assert get_ranking(gallery.search(PROBE)) == original_ranking


def test_removal_during_search_is_not_blocked_and_omits_subject(gallery, model, monkeypatch):
    monkeypatch.setattr(sqlite_connection, "LOCK_TIMEOUT_SECONDS", 1)
    original_ranking = get_ranking(gallery.search(PROBE))
    find_top_candidates, subjects_to_remove = searcher.find_top_candidates, [get_subject_id(103)]

    def score_then_remove(*arguments):
        top_candidates = find_top_candidates(*arguments)
        while subjects_to_remove:
            ghfr.Gallery(gallery.path, model).remove(subjects_to_remove.pop())
        return top_candidates

    monkeypatch.setattr(searcher, "find_top_candidates", score_then_remove)
    assert get_ranking(gallery.search(PROBE)) == original_ranking[1:]


def test_search_with_other_framing_or_modality_gives_notice(gallery):
    misframed_result = gallery.search(make_crop(103, "sketch"), aligned=True)
    assert "misframed" in [notice.code for notice in misframed_result.notices]
    infrared_result = gallery.search(replace(PROBE, modality="nir"), ignore=None)
    assert any(notice.code == "other_modality" and "nir" in notice for notice in infrared_result.notices)


@pytest.mark.skipif(os.name != "posix", reason="needs Unix permissions")
def test_created_files_have_no_group_or_other_permissions(model, tmp_path):
    (tmp_path / "empty").mkdir(0o755)
    gallery = ghfr.Gallery(tmp_path / "empty", model)
    gallery.enroll(make_picture(103))
    model.save(tmp_path / "model")
    ghfr.write_report(tmp_path / "report.html", gallery, gallery.search(PROBE))
    gallery.backup(tmp_path / "backup")
    assert [path for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077] == []


def test_rebuild_that_drops_real_pairs_requires_discard_pairs(gallery, model):
    gallery.enroll(map(make_picture, range(112, 132)))
    for arguments in (
        {"no_pairs": True},
        {"model": replace(model, real_pairs=False)},
        {"model": replace(model, modality="nir")},
    ):
        with pytest.raises(ghfr.GhfrError, match=r"discard.pairs"):
            gallery.rebuild(**arguments)
    assert gallery.model.fingerprint == model.fingerprint
    gallery.rebuild(no_pairs=True, discard_pairs=True)
    assert not gallery.model.real_pairs


def test_descriptor_cache_is_reused_repaired_and_deleted_with_its_model(gallery, monkeypatch):
    def search_reopened_gallery():
        return get_ranking(ghfr.Gallery(gallery.path).search(PROBE))

    ghfr.Gallery(gallery.path).prepare()
    (cache_path,) = gallery.path.glob("data/*.banks")
    expected_ranking, cache_content = search_reopened_gallery(), cache_path.read_bytes()
    for offset in 0, len(cache_content) // 2, len(cache_content) - 1:
        flip_bit(cache_path, offset)
        assert search_reopened_gallery() == expected_ranking
        is_repaired = cache_path.read_bytes() == cache_content  # pytest would diff the megabytes on failure
        assert is_repaired
    gallery.edit(get_subject_id(101), {"sex": "f"})
    with monkeypatch.context() as patch:
        patch.setattr(encoder, "store_descriptors", None)  # so that recomputing the cache would raise
        assert search_reopened_gallery() == expected_ranking
    gallery.remove(gallery.model.subjects[0])
    assert not list(gallery.path.glob("data/*.banks"))
