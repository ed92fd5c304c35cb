"""Search latency over HTTP and through the Python API, and a load test during enrollment. See docs/speed.md.

python benchmarks/http_load.py GALLERY PROBES [--searches N]
"""

import argparse
import itertools
import json
import os
import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import psutil

import ghfr
from ghfr.demo.synthetic_faces import render_face
from ghfr.inputs.images.reader import encode_image
from ghfr.inputs.sample_discovery import list_probes
from reporting import print_header, print_row
from timing import time_call

CLIENT_COUNT = 8
MAX_PROBE_COUNT = 100
DEFAULT_SEARCH_COUNT = 500
ENROLLMENT_BATCH_SIZE = 16
NEW_SUBJECT_PREFIX = "benchmark-"  # of the subjects that the load test enrolls


class ServedGallery(NamedTuple):
    """A gallery that is open in this process and served by another, with an HTTP client and the usable probes."""

    gallery: ghfr.Gallery
    server: psutil.Process
    client: httpx.Client
    probes: list[ghfr.Picture]


@contextmanager
def serve_gallery_copy(gallery_directory: Path, probes_path: Path) -> Iterator[ServedGallery]:
    """Serve a temporary copy of `gallery_directory`, and load the usable probes at `probes_path` into memory."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        gallery = ghfr.Gallery(shutil.copytree(gallery_directory, Path(temporary_directory, "gallery")))
        probes = [
            replace(probe, source=probe.path.read_bytes(), label=probe.path.name)
            for probe in list_probes(probes_path)[:MAX_PROBE_COUNT]
        ]
        results = gallery.search_many(probes)
        usable_probes = [
            probe for probe, result in zip(probes, results, strict=True) if isinstance(result, ghfr.Result)
        ]
        with serve_gallery(gallery.path) as (server, client):
            yield ServedGallery(gallery, server, client, usable_probes)


@contextmanager
def serve_gallery(gallery_directory: Path) -> Iterator[tuple[psutil.Process, httpx.Client]]:
    """Run `ghfr serve` on a free port, and yield its process and an authenticated client."""
    command = [sys.executable, "-m", "ghfr", "serve", gallery_directory, "--port", "0"]
    token = secrets.token_hex()
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | {"GHFR_TOKEN": token}) as server:
        try:
            printed_url = server.stdout.readline().split()[-1]
            base_url, _, _ = printed_url.partition("?")
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=base_url, headers=headers, timeout=300, trust_env=False) as client:
                yield server, client
        finally:
            server.terminate()


def post_images(client: httpx.Client, route: str, samples: list[ghfr.Picture]) -> dict:
    """Upload `samples` with their landmarks to `/api/<route>`, and return the JSON response."""
    landmarks = [
        json.dumps(None if sample.landmarks is None else np.asarray(sample.landmarks).tolist()) for sample in samples
    ]
    files = [("image", (sample.label, sample.source)) for sample in samples]
    return client.post(f"api/{route}", files=files, data={"landmarks": landmarks}).raise_for_status().json()


def measure_latency(served: ServedGallery) -> dict[str, str]:
    """Return table rows with each interface's median latency. The calls are interleaved, so noise affects all alike."""
    search_functions = {
        "`Gallery.search`": served.gallery.search,
        "`POST /api/search`": lambda probe: post_images(served.client, "search", [probe]),
        "`POST /api/inspect`, with 50 maps": lambda probe: post_images(served.client, "inspect", [probe]),
    }
    latencies_ms = {label: [] for label in search_functions}
    for probe in served.probes:
        for label, search in search_functions.items():
            latencies_ms[label].append(1000 * time_call(partial(search, probe)))
    medians_ms = {label: statistics.median(latencies) for label, latencies in latencies_ms.items()}
    api_ms, http_ms, _ = medians_ms.values()
    target_ms = 1.5 * api_ms + 10
    rows = {label: f"{median_ms:.1f} ms" for label, median_ms in medians_ms.items()}
    rows["Target: 1.5 × the API + 10 ms"] = f"{target_ms:.1f} ms, {'met' if http_ms <= target_ms else 'MISSED'}"
    return rows


def run_load_test(served: ServedGallery, search_count: int) -> dict[str, str]:
    """Search from `CLIENT_COUNT` threads while this thread enrolls synthetic photos, and return table rows."""
    expected_results = [served.gallery.search(probe).to_json() for probe in served.probes]
    rendered_faces = [render_face(seed, "photo") for seed in range(ENROLLMENT_BATCH_SIZE)]
    photos = [ghfr.Picture(encode_image(image, "JPEG"), landmarks=landmarks) for image, landmarks in rendered_faces]
    serial_numbers = itertools.count()
    rss_bytes_by_search = {}

    def run_search(search_index: int) -> str:
        """Return "correct", "mismatch" or "error", and sample the server's memory at each tenth of the searches."""
        probe_index = search_index % len(served.probes)
        try:
            result = post_images(served.client, "search", [served.probes[probe_index]])
            status = "correct" if is_consistent_result(result, expected_results[probe_index]) else "mismatch"
        except httpx.HTTPError as error:
            print(error, file=sys.stderr)
            status = "error"
        if search_index % max(search_count // 10, 1) == 0 or search_index == search_count - 1:
            rss_bytes_by_search[search_index] = served.server.memory_info().rss
        return status

    def make_unique_copy(photo: ghfr.Picture) -> ghfr.Picture:
        """Append bytes after the JPEG's end marker, which changes the file's hash but not its pixels."""
        number = next(serial_numbers)
        return replace(photo, source=photo.source + b"%d" % number, label=f"{NEW_SUBJECT_PREFIX}{number}.jpg")

    enrolled_count = 0
    initial_index_bytes = get_index_bytes(served.gallery.path)
    start_time = time.perf_counter()
    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        futures = [pool.submit(run_search, search_index) for search_index in range(search_count)]
        while wait(futures, timeout=0).not_done:
            enrolled_count += post_images(served.client, "photos", list(map(make_unique_copy, photos)))["added"]
    statuses = [future.result() for future in futures]
    seconds = time.perf_counter() - start_time
    index_growth_bytes = get_index_bytes(served.gallery.path) - initial_index_bytes
    rss_samples = ", ".join(f"{rss_bytes / 2**20:.0f}" for _, rss_bytes in sorted(rss_bytes_by_search.items()))
    throughput = f"{seconds:.0f} s, {search_count / seconds:.0f} a second"
    return {
        f"{search_count:,} searches from {CLIENT_COUNT} clients": throughput,
        "Photos enrolled meanwhile": f"{enrolled_count:,} of {next(serial_numbers):,}",
        "The index, which the server maps, grew by": f"{index_growth_bytes / 2**20:.0f} MB",
        "Errors": str(statuses.count("error")),
        "Mixed-up results": str(statuses.count("mismatch")),
        "Server's memory, at each tenth": f"{rss_samples} MB",
    }


def get_index_bytes(gallery_directory: Path) -> int:
    """Return the total size of the index segments in `gallery_directory`."""
    return sum(path.stat().st_size for path in gallery_directory.glob("data/*.npy"))


def is_consistent_result(actual: dict, expected: dict) -> bool:
    """Return whether `actual` equals `expected`, except for new subjects and the candidates that they displace."""
    actual_ranking, expected_ranking = (
        [(candidate["subject"], candidate["score"]) for candidate in result["candidates"]]
        for result in (actual, expected)
    )
    original_ranking = [
        (subject, score) for subject, score in actual_ranking if not subject.startswith(NEW_SUBJECT_PREFIX)
    ]
    retained_count = len(original_ranking)
    return (
        actual["probe"] == expected["probe"]
        and original_ranking == expected_ranking[:retained_count]
        and not any(score > actual_ranking[-1][1] for _, score in expected_ranking[retained_count:])
    )


def report_http_performance(
    gallery_directory: Path, probes_path: Path, search_count: int = DEFAULT_SEARCH_COUNT
) -> None:
    """Print the latency and load test table. It runs on a copy, so `gallery_directory` is not modified."""
    with serve_gallery_copy(gallery_directory, probes_path) as served:
        rows = {"Photos in the gallery": f"{served.gallery.info()['photos']:,}"}
        rows |= measure_latency(served)
        rows |= run_load_test(served, search_count)
    print_header("Workbench", "Measured")
    for label, value in rows.items():
        print_row(label, value)


def main() -> None:
    """Parse the command line, and print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gallery", type=Path)
    parser.add_argument("probes", type=Path, help="a manifest or a directory")
    parser.add_argument("--searches", type=int, default=DEFAULT_SEARCH_COUNT)
    arguments = parser.parse_args()
    report_http_performance(arguments.gallery, arguments.probes, arguments.searches)


if __name__ == "__main__":
    main()
