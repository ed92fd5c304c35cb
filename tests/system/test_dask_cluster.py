"""Enrollment, search and evaluation on a real Dask scheduler and worker processes on loopback."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import ghfr
from ghfr.gallery.enrollment import executor
from ghfr.runtime import dask_executor
from support.cli_runner import run_cli
from support.environment import get_repetition_count
from support.synthetic_data import get_ranking, get_subject_id, make_picture

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.slow
LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, directory, stack):
        self.directory, self.stack, self.workers = directory, stack, []
        self.process = self.start_process("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        self.client = stack.enter_context(
            distributed.Client(scheduler_file=directory / "scheduler.json", timeout=120, set_as_default=False)
        )
        self.address = self.client.scheduler.address
        stack.callback(lambda: [client.close() for client in dask_executor._clients_by_address.values()])

    def start_process(self, role, *options):
        command = [sys.executable, "-m", "dask", role, *options, *LOOPBACK_OPTIONS]
        process = self.stack.enter_context(subprocess.Popen(command, cwd=self.directory, stderr=subprocess.DEVNULL))
        self.stack.callback(process.kill)
        return process

    def ensure_two_workers(self):
        while len(self.workers) < 2:
            self.workers.append(self.start_process("worker", self.address, "--nthreads", "1", "--no-nanny"))
        self.client.wait_for_workers(2, timeout=120)
        return self

    def kill_worker(self):
        self.workers.pop().kill()


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)


@pytest.fixture
def cluster(shared_cluster):
    # Wait until the scheduler has removed any worker that the previous test killed.
    while len(shared_cluster.client.nthreads()) > len(shared_cluster.workers):
        time.sleep(0.05)
    return shared_cluster.ensure_two_workers()


def test_results_equal_local_ones_after_a_worker_is_killed(cluster, small_model, tmp_path, monkeypatch):
    monkeypatch.setattr(executor, "COMMIT_BATCH_SIZE", 16)
    photos = [make_picture(100 + index % 30, take=index // 30) for index in range(get_repetition_count(48, 112))]
    local = ghfr.Gallery(tmp_path / "a", small_model)
    remote = ghfr.Gallery(tmp_path / "b", small_model, scheduler=cluster.address)
    local.enroll(photos)
    with ghfr.progress(lambda step, done, total: (step, done) == ("Enrolling", 16) and cluster.kill_worker()):
        assert remote.enroll(photos).added == len(photos)
    assert len(cluster.workers) == 1
    assert len([*remote.path.rglob("*.npy")]) > 1
    cluster.ensure_two_workers()
    probes = [make_picture(seed, "sketch") for seed in range(100, 106)]
    for index, probe in enumerate(probes):
        if index == 3:
            cluster.kill_worker()
        query = {"top": 7, "ignore": ["hair"] * (index % 2)}
        assert get_ranking(remote.search(probe, **query)) == get_ranking(local.search(probe, **query))


def test_commands_resolve_relative_paths_and_report_unreadable_images(cluster, workspace, small_model):
    small_model.save("model.ghfr")
    (workspace / "photos/synthetic-100.jpg").write_text("not a picture")
    process = run_cli("enroll", "gallery", "pairs.csv", "--model", "model.ghfr", "--scheduler", cluster.address)
    assert (process.returncode, "synthetic-100.jpg" in process.stderr) == (1, True)
    remote, local = (
        run_cli("search", "gallery", "pairs.csv", "--json", *options)
        for options in (["--scheduler", cluster.address], [])
    )
    assert remote.stdout == local.stdout
    assert len(json.loads(remote.stdout.splitlines()[0])["candidates"]) == 11


def test_timeout_error_from_a_task_is_raised(cluster):
    def raise_timeout(message):
        raise TimeoutError(message)

    with pytest.raises(TimeoutError, match="from the task"):
        list(dask_executor.distributed_map(cluster.address, raise_timeout, ["from the task"]))


def test_evaluation_on_workers_equals_local_evaluation(cluster, workspace, small_model):
    small_model.save("model.ghfr")
    for settings in ({"splits": 2, "preset": "patches"}, {"model": "model.ghfr"}):
        remote, local = (
            ghfr.evaluate("pairs.csv", scheduler=address, **settings) for address in (cluster.address, None)
        )
        for remote_scores, local_scores in zip(remote.scores["ghfr"], local.scores["ghfr"], strict=True):
            assert remote_scores.values.tolist() == local_scores.values.tolist()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_idle_workers_unmap_erased_segments(cluster, gallery):
    def read_memory_maps():
        return "".join(Path(f"/proc/{worker.pid}/maps").read_text() for worker in cluster.workers)

    ghfr.Gallery(gallery.path, scheduler=cluster.address).search(make_picture(103, "sketch"))
    (segment,) = gallery.path.rglob("*.npy")
    assert segment.name in read_memory_maps()
    gallery.remove(get_subject_id(103))
    for _ in range(300):
        if segment.name not in read_memory_maps():
            break
        time.sleep(0.1)
    assert segment.name not in read_memory_maps()


def test_lost_scheduler_raises_error(tmp_path, small_model, monkeypatch):
    monkeypatch.setattr(dask_executor, "CLUSTER_TIMEOUT_SECONDS", 5)
    gallery = ghfr.Gallery(tmp_path / "gallery", small_model)
    with ExitStack() as stack:
        cluster = Cluster(tmp_path, stack)
        cluster.start_process("worker", cluster.address, "--nthreads", "1", "--no-nanny")
        cluster.client.wait_for_workers(1, timeout=120)
        cluster.client.close()
        kill_scheduler = ghfr.progress(
            lambda step, done, total: step == "Enrolling" and done and cluster.process.kill()
        )
        with kill_scheduler, pytest.raises(ghfr.GhfrError, match="was lost"):
            ghfr.Gallery(gallery.path, scheduler=cluster.address).enroll(map(make_picture, range(100, 148)))
    assert gallery.check() == []


def test_cluster_without_workers_raises_error(shared_cluster, gallery, monkeypatch):
    while shared_cluster.workers:
        shared_cluster.kill_worker()
    monkeypatch.setattr(dask_executor, "CLUSTER_TIMEOUT_SECONDS", 1)
    with pytest.raises(ghfr.GhfrError, match="no workers"):
        ghfr.Gallery(gallery.path, scheduler=shared_cluster.address).search(make_picture(103, "sketch"))
