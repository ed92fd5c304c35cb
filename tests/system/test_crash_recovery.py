"""A crash at any point loses no completed change, and leaves a gallery on which the same operations can resume."""

import signal
from collections import Counter
from dataclasses import replace

import pytest
from PIL import Image

import ghfr
from ghfr.gallery.enrollment import executor
from ghfr.gallery.storage.catalog.repository import open_catalog
from support.child_process import kill_before_call, run_in_child
from support.environment import get_repetition_count
from support.files import read_directory_bytes
from support.small_gallery import copy_small_gallery, fit_small_model, memoize_descriptors
from support.synthetic_data import get_ranking, get_subject_id, make_crop, make_picture

crash_injector = pytest.importorskip("support.crash_injector", reason="needs fork and resource limits")

# The subjects, each named by one digit, that must be enrolled after each number of completed steps.
REQUIRED_SUBJECTS = ["", "01", "012345", "02345", "02345", "0245", "0257", "0257", "0257", "0257"]


@pytest.fixture(scope="module")
def crashed_runs(tmp_path_factory):
    """The directory of all runs, their two models, and each run's exit status."""
    root = tmp_path_factory.mktemp("crashes")
    models = [replace(fit_small_model(first_seed), aligned=True) for first_seed in (0, 12)]
    (root / "export.csv").write_text("path,subject,sex\n0.png,0,f\n1.png,1,m\n3.png,7,m\n")
    for file_name, model in zip(("first", "second"), models, strict=True):
        model.save(root / file_name)
    for i in range(6):
        Image.fromarray(make_crop(100 + i)).save(root / f"{i}.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GHFR_THREADS", "1")
        patch.setenv("GHFR_MODELS", str(root))  # as the `hide_weights` fixture does, which has not run yet
        patch.setattr(executor, "COMMIT_BATCH_SIZE", 2)
        if get_repetition_count(True, False):  # the soak test also interrupts the writing of descriptor caches
            memoize_descriptors(patch)
        return root, models, crash_injector.inject_crashes(root)


@pytest.mark.parametrize(("call_name", "is_committed"), [("fsync", False), ("scandir", True)])
def test_sigkill_during_removal_is_atomic(tmp_path_factory, tmp_path, call_name, is_committed):
    """The child is killed before it syncs the new segment, or before it lists the old ones for deletion."""
    gallery = copy_small_gallery(tmp_path_factory, tmp_path / "gallery")
    probe, removed_subject = make_picture(103, "sketch"), get_subject_id(103)
    original_ranking = get_ranking(gallery.search(probe))

    def remove_until_killed():
        kill_before_call({call_name}, 0)
        gallery.remove(removed_subject)

    assert run_in_child(remove_until_killed) == -signal.SIGKILL
    recovered_gallery = ghfr.Gallery(gallery.path)
    assert recovered_gallery.check() == []
    expected_ranking = [
        (name, score) for name, score in original_ranking if name != removed_subject or not is_committed
    ]
    assert get_ranking(recovered_gallery.search(probe)) == expected_ranking
    assert len(list(recovered_gallery.log(action="remove"))) == is_committed
    assert (removed_subject.encode() in read_directory_bytes(gallery.path)) != is_committed


def assert_consistent_after_crash(gallery_directory, completed_count):
    """Assert that the first `completed_count` steps are durable, and that the log and the files match the catalog."""
    subjects = {photo.subject for photo in ghfr.Gallery(gallery_directory).photos()}
    is_subject_1_enrolled = "1" in subjects
    assert set(REQUIRED_SUBJECTS[completed_count]) <= subjects
    assert not is_subject_1_enrolled or completed_count < 4
    assert ghfr.Gallery(gallery_directory).check() == []

    action_counts = Counter(entry["action"] for entry in ghfr.Gallery(gallery_directory).log())
    stored_bytes = read_directory_bytes(gallery_directory)
    if completed_count >= 3:  # the case exists
        assert (b"a note on 1" in stored_bytes) == is_subject_1_enrolled
        assert action_counts["case shortlist"] == 1
    assert action_counts["move"] == ("7" in subjects)
    assert action_counts["merge"] == (completed_count > 3 and "4" not in subjects)
    assert (action_counts["remove"] == 0) == is_subject_1_enrolled
    assert (make_crop(101)[60].tobytes() in stored_bytes) == is_subject_1_enrolled


@pytest.mark.slow
@pytest.mark.parametrize(
    ("crash_type", "expected_status", "min_crash_count"),
    [
        ("sigkill", -signal.SIGKILL, get_repetition_count(18, 100)),
        ("torn-write", -signal.SIGXFSZ, len(crash_injector.FILE_SIZE_LIMITS_BYTES) // 2),
        ("failed-write", crash_injector.STORAGE_ERROR_STATUS, len(crash_injector.FILE_SIZE_LIMITS_BYTES) // 2),
    ],
)
def test_crash_preserves_completed_steps_and_remaining_steps_resume(
    crashed_runs, monkeypatch, crash_type, expected_status, min_crash_count
):
    memoize_descriptors(monkeypatch)
    root, models, statuses_by_run = crashed_runs

    def search_run(run_name):
        gallery = ghfr.Gallery(root / run_name / "gallery", models[1])
        return get_ranking(gallery.search(make_crop(103, "sketch"), aligned=True))

    run_names = [name for name, status in statuses_by_run.items() if name.startswith(crash_type) and status]
    assert len(run_names) >= min_crash_count
    assert {statuses_by_run[name] for name in run_names} == {expected_status}
    completed_counts = set()
    for run_name in run_names:
        gallery_directory = root / run_name / "gallery"
        steps = crash_injector.build_steps(gallery_directory, sorted(root.glob("*.png")), *models)
        completed_count = sum((root / run_name / step_name).exists() for step_name in steps)
        completed_counts.add(completed_count)
        if completed_count:
            assert_consistent_after_crash(gallery_directory, completed_count)
        for run_step in list(steps.values())[completed_count:]:
            run_step()
        assert [photo.subject for photo in ghfr.Gallery(gallery_directory).photos()] == list("02557"), run_name
        assert ghfr.Gallery(root / run_name / "backup").check() == [], run_name
        assert search_run(run_name) == search_run("uninterrupted"), run_name
        with open_catalog(gallery_directory, write=False) as catalog:
            expected_file_count = len(catalog.list_segment_names()) + 1  # the segments and the model
            assert len(list((gallery_directory / "data").iterdir())) == expected_file_count, run_name
    assert len(completed_counts) >= (9 if crash_type == "sigkill" else 2)
