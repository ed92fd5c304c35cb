"""Runs a fixed sequence of gallery operations and crashes it at many points, for `test_crash_recovery.py`."""

import os
import resource
import shutil
import signal
import sys
from bisect import bisect_right
from functools import partial
from itertools import pairwise

import numpy as np

import ghfr
from ghfr.gallery.storage.paths import CATALOG_FILE_NAME
from support.child_process import kill_before_call, run_in_child
from support.environment import get_repetition_count

KILL_POINT_COUNT = get_repetition_count(12, 110)  # evenly spaced; the middle of each step is a kill point too
FILE_SIZE_LIMITS_BYTES = np.geomspace(2_000, 1_500_000, get_repetition_count(6, 12)).astype(int).tolist()
STORAGE_ERROR_STATUS = 2
_IO_FUNCTION_NAMES = {"execute", "write", "writelines", "flush", "fsync", "replace", "unlink", "mkdir", "close"}


def build_steps(gallery_directory, photo_paths, first_model, second_model):
    """Return the operations by name, in order. Each may be repeated after a crash."""
    backup_directory = gallery_directory.parent / "backup"

    def create_case():
        case = ghfr.Cases(ghfr.Gallery(gallery_directory)).open("case", start=True)
        if not case.read().shortlist:
            case.shortlist(case.search(photo_paths[0]).probe, case.gallery.photos("1")[0].id, "a note on 1")

    def remove_enrolled_subject():
        gallery = ghfr.Gallery(gallery_directory)
        gallery.remove(*{photo.subject for photo in gallery.photos("1")})

    def remove_reference_subject():
        gallery = ghfr.Gallery(gallery_directory)
        gallery.remove(*{first_model.subjects[0]} & gallery.model.people)

    def merge_subjects():
        gallery = ghfr.Gallery(gallery_directory)
        if gallery.photos("4"):
            gallery.merge("4", "5")

    def create_backup():
        if not (backup_directory / CATALOG_FILE_NAME).exists():
            ghfr.Gallery(gallery_directory).backup(backup_directory)

    return {
        "first enrollment": lambda: ghfr.enroll(gallery_directory, photo_paths[:2], model=first_model),
        "second enrollment": lambda: ghfr.enroll(gallery_directory, photo_paths[2:], model=first_model),
        "case creation": create_case,
        "subject removal": remove_enrolled_subject,
        "reference removal": remove_reference_subject,
        "sync": lambda: ghfr.Gallery(gallery_directory).sync(photo_paths[0].with_name("export.csv")),
        "merge": merge_subjects,
        "backup creation": create_backup,
        "rebuild": lambda: ghfr.Gallery(gallery_directory).rebuild(second_model),
    }


def inject_crashes(root):
    """Run the steps once for each crash point, each in a subdirectory of `root`, and return the exit statuses by run.

    `root` must contain the photos, `export.csv`, and the models `first` and `second`. A run creates a file named after
    each step that it completes. The run `uninterrupted` does not crash.
    """
    photo_paths = sorted(root.glob("*.png"))
    paths_by_model = {ghfr.Model.load(root / name): root / name for name in ("first", "second")}
    statuses_by_run, snapshot_directories, io_calls, step_boundaries = {}, [], [], [0]

    def run_steps(run_name, first_step_index=0, after_step=lambda: None):
        steps = build_steps(root / run_name / "gallery", photo_paths, *paths_by_model)
        for step_name, run_step in list(steps.items())[first_step_index:]:
            run_step()
            (root / run_name / step_name).touch()
            after_step()

    def run_from_snapshot(run_name, first_step_index, schedule_crash):
        def run_until_crash():
            try:
                schedule_crash()
                run_steps(run_name, first_step_index)
            except ghfr.GhfrError, OSError:
                os._exit(STORAGE_ERROR_STATUS)

        shutil.copytree(snapshot_directories[first_step_index], root / run_name)
        statuses_by_run[run_name] = run_in_child(run_until_crash)

    def save_snapshot():
        snapshot_directories.append(shutil.copytree(root / "warm-up", root / f"snapshot-{len(snapshot_directories)}"))

    def record_io_call(_frame, event, function):
        if event == "c_call" and function.__name__ in _IO_FUNCTION_NAMES:
            io_calls.append(function.__name__)

    def limit_file_size(limit_bytes, signal_action):
        """Make the kernel fail any write beyond `limit_bytes` or kill the process, even inside SQLite's commit."""
        signal.signal(signal.SIGXFSZ, signal_action)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limit_bytes))
        for model, source_path in paths_by_model.items():
            object.__setattr__(model, ghfr.Model.write.__name__, partial(_link_model_file, source_path))

    (root / "warm-up").mkdir()
    (root / "uninterrupted").mkdir()
    save_snapshot()
    run_steps("warm-up", after_step=save_snapshot)
    sys.setprofile(record_io_call)
    try:
        run_steps("uninterrupted", after_step=lambda: step_boundaries.append(len(io_calls)))
    finally:
        sys.setprofile(None)
    step_midpoints = [(start + end) // 2 for start, end in pairwise(step_boundaries)]
    for call_index in {*np.linspace(0, len(io_calls) - 1, KILL_POINT_COUNT).astype(int).tolist(), *step_midpoints}:
        step_index = bisect_right(step_boundaries, call_index) - 1
        schedule_kill = partial(kill_before_call, _IO_FUNCTION_NAMES, call_index - step_boundaries[step_index])
        run_from_snapshot(f"sigkill-{call_index}", step_index, schedule_kill)
    for limit_bytes in FILE_SIZE_LIMITS_BYTES:
        run_from_snapshot(f"torn-write-{limit_bytes}", 0, partial(limit_file_size, limit_bytes, signal.SIG_DFL))
        run_from_snapshot(f"failed-write-{limit_bytes}", 0, partial(limit_file_size, limit_bytes, signal.SIG_IGN))
    return statuses_by_run


def _link_model_file(source_path, destination_path, _mode):
    """Hard-link a model instead of writing it. It is the largest file, and would always reach the size limit first."""
    os.link(source_path, destination_path)
