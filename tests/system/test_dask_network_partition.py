"""A Dask cluster across network namespaces, in which a worker is disconnected without closing its connections."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

import ghfr
from ghfr.demo.runner import write_faces
from support.cli_runner import run_cli

pytest.importorskip("distributed")
pytestmark = pytest.mark.slow
HUB, *WORKERS = (f"ghfr-{os.getpid()}-{name}" for name in ("hub", "1", "2"))
SCHEDULER = "tcp://10.77.0.1:8786"
SHORT_TIMEOUTS = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s", "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "8s"}


def run_ip(command):
    subprocess.run(["ip", *command.split()], check=True)


def start_process(stack, host, *arguments, **options):
    command = ["ip", "netns", "exec", host, sys.executable, *map(str, arguments)]
    process = stack.enter_context(subprocess.Popen(command, env=os.environ | SHORT_TIMEOUTS, text=True, **options))
    stack.callback(process.kill)
    return process


@pytest.fixture
def hosts():
    """A scheduler on a bridge, and two workers on links to it. These namespaces have no external route."""
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", HUB], capture_output=True).returncode:
        pytest.skip("needs iproute2, and the right to make network namespaces")
    with ExitStack() as stack:
        stack.callback(run_ip, f"netns delete {HUB}")
        for command in "link add hub up type bridge", "address add 10.77.0.1/24 dev hub", "link set lo up":
            run_ip(f"-n {HUB} {command}")
        discard_stderr = {"stderr": subprocess.DEVNULL}
        start_process(stack, HUB, "-m", "dask", "scheduler", "--host", "10.77.0.1", "--no-dashboard", **discard_stderr)
        for number, host in enumerate(WORKERS, 2):
            run_ip(f"netns add {host}")
            stack.callback(run_ip, f"netns delete {host}")
            run_ip(f"-n {HUB} link add to{number} up master hub type veth peer name uplink netns {host}")
            for command in f"address add 10.77.0.{number}/24 dev uplink", "link set uplink up", "link set lo up":
                run_ip(f"-n {host} {command}")
            start_process(
                stack,
                host,
                "-m",
                "dask",
                "worker",
                SCHEDULER,
                "--nthreads",
                1,
                "--no-nanny",
                "--no-dashboard",
                **discard_stderr,
            )
        yield stack


ENROLL_AND_DISCONNECT = f"""
import subprocess, distributed, ghfr

client = distributed.Client({SCHEDULER!r}, timeout=120)
client.wait_for_workers(2, 120)

def disconnect_worker(step, done, total):
    if step == "Enrolling" and done:
        subprocess.run(["ip", "link", "set", "to3", "down"], check=True)

with ghfr.progress(disconnect_worker):
    ghfr.Gallery("gallery", "model.ghfr", scheduler={SCHEDULER!r}).enroll("many.csv")
for _, event in client.get_events("all"):
    if event["action"] == "remove-worker":
        print(event["worker"], len(event["processing-tasks"]))
"""


def test_enrollment_and_search_complete_after_a_worker_is_partitioned(workspace, hosts, small_model):
    """Two workers have at most nine batches of eight in flight, so some are submitted after the disconnection."""
    small_model.save("model.ghfr")
    write_faces(workspace / "many.csv", [(seed, "photo") for seed in range(100, 188)])
    enroll_process = start_process(hosts, HUB, "-c", ENROLL_AND_DISCONNECT, stdout=subprocess.PIPE)
    removed_worker, lost_task_count = enroll_process.communicate(timeout=300)[0].split()
    assert enroll_process.returncode == 0
    assert removed_worker.startswith("tcp://10.77.0.3:")
    assert int(lost_task_count) > 0
    gallery = ghfr.Gallery("gallery")
    assert (gallery.info()["photos"], gallery.check()) == (88, [])
    write_faces(workspace / "probes.csv", [(100, "sketch"), (101, "sketch")])
    search = "search", "gallery", "probes.csv", "--json"
    search_process = start_process(hosts, HUB, "-m", "ghfr", *search, "--scheduler", SCHEDULER, stdout=subprocess.PIPE)
    remote_output = search_process.communicate(timeout=300)[0]
    assert remote_output == run_cli(*search).stdout
    assert json.loads(remote_output.splitlines()[0])["candidates"][0]["subject"] == "synthetic-100"
