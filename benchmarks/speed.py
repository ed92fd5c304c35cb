"""Time ghfr against OpenCV, dlib and faiss, on the same files and cores. See docs/speed.md.

    python benchmarks/speed.py [PART...] [--folder DIR]

Each part runs in a new process. With --folder, the shared models and galleries are cached there for later runs.
"""

import argparse
import itertools
import logging
import multiprocessing
import shutil
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import baselines
import ghfr
import opencv_baseline
from face_datasets import CUFSF
from ghfr.inputs.sample_discovery import list_photos
from ghfr.runtime.parallel import get_thread_count
from http_load import get_index_bytes, report_http_performance
from large_gallery_speed import benchmark_scoring
from maintenance_speed import benchmark_maintenance
from reporting import format_duration, format_gigabytes, format_speedup, print_header, print_row
from reverse_search_speed import benchmark_reverse_search
from timing import run_cli, run_python, time_call, time_median
from workspace import SMALL_GALLERY_SIZE, Workspace

SYNTHETIC_GALLERY_SIZES = (10_000, 100_000, 1_000_000)
GROWTH_GALLERY_SIZE = 13_000


def run_opencv_baseline(workspace, *image_paths):
    """Embed `image_paths` with the OpenCV baseline in a new process, and return its `ProcessUsage`."""
    network_paths, output_path = workspace.ensure_opencv_networks(), workspace.directory / "embeddings.npy"
    return run_python(opencv_baseline.__file__, *network_paths, get_thread_count(), output_path, *image_paths)


def run_dlib_baseline(workspace, *image_paths):
    """Embed `image_paths` with the dlib baseline in a new process, and return its `ProcessUsage`."""
    list_path = workspace.directory / "files.txt"
    list_path.write_text("\n".join(map(str, image_paths)))
    return run_python(baselines.__file__, get_thread_count(), list_path, workspace.directory / "embeddings.npy")


def benchmark_enrollment(workspace):
    """Print the enrollment time per photo against both baselines, and the storage per photo."""
    logging.getLogger("ghfr").setLevel(logging.ERROR)  # LFW's profile views and aliases cause label warnings
    size = SMALL_GALLERY_SIZE
    manifest_path = workspace.write_lfw_manifest(size)
    image_paths = [photo.path for photo in list_photos(manifest_path)]
    dlib_seconds = run_dlib_baseline(workspace, *image_paths).seconds
    opencv_seconds = run_opencv_baseline(workspace, *image_paths).seconds
    cli_usage = workspace.enroll_lfw_gallery(size)
    with tempfile.TemporaryDirectory(dir=workspace.directory) as directory:
        api_seconds = time_call(lambda: ghfr.enroll(directory, manifest_path, model=workspace.ensure_model(), face=1))
    print_header(f"Enrolling {size:,} LFW photos, each", "ghfr", "Beside OpenCV's", "Beside dlib's")
    cli_label = f"CLI, in {format_gigabytes(cli_usage.peak_rss_bytes)}"
    for label, seconds in (cli_label, cli_usage.seconds), ("API", api_seconds):
        comparisons = (
            f"{format_duration(baseline_seconds / size)}, {format_speedup(seconds, baseline_seconds)}"
            for baseline_seconds in (opencv_seconds, dlib_seconds)
        )
        print_row(label, format_duration(seconds / size), *comparisons)
    gallery_directory = workspace.ensure_lfw_gallery(size)
    index_kb = get_index_bytes(gallery_directory) / (1000 * size)
    catalog_kb = (gallery_directory / "catalogue.sqlite").stat().st_size / (1000 * size)
    print(f"\nStored, a face: {index_kb:.1f} KB of index, {catalog_kb:.1f} KB of catalogue")


def benchmark_enrollment_growth(workspace):
    """Print the time per photo and the peak memory of a larger enrollment, which should match the small one's."""
    usage = workspace.enroll_lfw_gallery(GROWTH_GALLERY_SIZE)
    print(
        f"Enrolling {GROWTH_GALLERY_SIZE:,} LFW photos: {format_duration(usage.seconds / GROWTH_GALLERY_SIZE)} each, "
        f"in {format_gigabytes(usage.peak_rss_bytes)}"
    )


def benchmark_search(workspace):
    """Print the search latency against OpenCV with faiss, cold and warm, and then the cost of masks."""

    def print_comparison(label, ghfr_seconds, baseline_seconds):
        durations = map(format_duration, (ghfr_seconds, baseline_seconds))
        print_row(label, *durations, format_speedup(ghfr_seconds, baseline_seconds))

    lfw_directory, probe_paths = workspace.ensure_lfw_gallery(SMALL_GALLERY_SIZE), workspace.probe_paths[:40]
    cold_ghfr_times, cold_baseline_times = [], []
    for _ in range(8):  # the first run warms the file cache, and is discarded
        cold_ghfr_times.append(run_cli("search", lfw_directory, probe_paths[0]).seconds)
        cold_baseline_times.append(run_opencv_baseline(workspace, probe_paths[0]).seconds)
    print_header("One sketch, from its file to the top 50", "ghfr", "OpenCV, then faiss", "ghfr is")
    print_comparison(
        f"{SMALL_GALLERY_SIZE:,} faces, new process",
        statistics.median(cold_ghfr_times[1:]),
        statistics.median(cold_baseline_times[1:]),
    )

    network_paths = workspace.ensure_opencv_networks()

    def search_baseline(index, probe_path):
        index.search(opencv_baseline.embed_file(network_paths, probe_path)[None], 50)

    galleries = {size: ghfr.Gallery(workspace.ensure_synthetic_gallery(size)) for size in SYNTHETIC_GALLERY_SIZES}
    for size, gallery in {SMALL_GALLERY_SIZE: ghfr.Gallery(lfw_directory), **galleries}.items():
        index = baselines.build_flat_index(size, opencv_baseline.EMBEDDING_SIZE)
        ghfr_seconds = time_median(gallery.search, probe_paths)
        baseline_seconds = time_median(partial(search_baseline, index), probe_paths)
        print_comparison(f"{size:,} faces, warm", ghfr_seconds, baseline_seconds)
    print()
    _report_mask_latency(galleries, probe_paths)


def _report_mask_latency(galleries_by_size, probe_paths):
    print_header("The first search with a new mask", "With none", "A small stroke", "A wide one", "Hair and outline")
    probes = [ghfr.Picture(path, landmarks=ghfr.find_faces(path)[0]) for path in probe_paths]
    for size, gallery in galleries_by_size.items():
        gallery.search(probes[0], ignore="hair")  # warms up the code for masks
        times_by_probe = [
            [time_call(partial(gallery.search, probe, ignore=mask)) for mask in _iter_masks(probe)] for probe in probes
        ]
        unmasked_seconds, *masked_times = map(statistics.median, zip(*times_by_probe, strict=True))
        masked_cells = (f"{format_duration(seconds)}, {seconds / unmasked_seconds:.2f}×" for seconds in masked_times)
        print_row(f"{size:,} faces", format_duration(unmasked_seconds), *masked_cells)


def _iter_masks(probe):
    """Yield no mask, a narrow stroke, a wide stroke, and the regions that cover most of the crop.

    The strokes' position differs between probes, and no search can reuse the work for an earlier mask.
    """
    yield ()
    (left_eye_x, _), (right_eye_x, _), *_ = probe.landmarks
    eye_distance = right_eye_x - left_eye_x
    start_point = probe.landmarks[0] + np.random.default_rng(int(left_eye_x * 1000)).uniform(0, eye_distance, 2)
    for relative_width in 0.4, 1.8:
        yield ghfr.Stroke(relative_width * eye_distance, [start_point, start_point + 0.3 * eye_distance])
    yield "hair,outline"


def benchmark_commands(workspace):
    """Print the time and peak memory of each CLI command, and the time of the equivalent warm API call."""
    print_header("Command, as a new process", "Time", "Peak memory", "Through the API, warm")
    model_path, probe_path = workspace.ensure_model(), workspace.probe_paths[0]
    photo_path = list_photos(CUFSF / "gallery.csv")[0].path
    output_directory = Path(tempfile.mkdtemp(dir=workspace.directory))
    measurements = []

    def measure_command(label, arguments, call_api=None, run_count=3):
        """Record the command's median run. A callable in `arguments` supplies a new value for each run."""
        usages = [
            run_cli(*(argument() if callable(argument) else argument for argument in arguments))
            for _ in range(run_count)
        ]
        measurements.append((label, sorted(usages)[run_count // 2], call_api, run_count))

    measure_command("`--help`", ["--help"])
    fit_arguments = ["fit", CUFSF / "fit.csv", "-o", output_directory / "model"]
    measure_command("`fit`, 250 pairs", fit_arguments, lambda: ghfr.fit(CUFSF / "fit.csv"), run_count=1)
    model = ghfr.Model.load(model_path)
    verify_arguments = ["verify", probe_path, photo_path, "--model", model_path]
    measure_command("`verify`", verify_arguments, lambda: ghfr.verify(probe_path, photo_path, model))

    size = SMALL_GALLERY_SIZE
    gallery_directory = shutil.copytree(workspace.ensure_lfw_gallery(size), output_directory / str(size))
    gallery = ghfr.Gallery(gallery_directory, model)
    report_path = output_directory / "report.html"
    new_subjects = map(str, itertools.count())
    enrolled_subjects = iter(dict.fromkeys(photo.subject for photo in gallery.photos()))
    for name, arguments, call_api in [
        ("search", [probe_path], lambda: gallery.search(probe_path)),
        (
            "search --report",
            [report_path, probe_path],
            lambda: ghfr.write_report(report_path, gallery, [gallery.search(probe_path)]),
        ),
        ("search --ignore", ["hair", probe_path], lambda: gallery.search(probe_path, ignore="hair")),
        (
            "enroll --subject",
            [partial(next, new_subjects), photo_path],
            lambda: gallery.enroll(photo_path, subject=next(new_subjects)),
        ),
        ("remove", [partial(next, enrolled_subjects)], lambda: gallery.remove(next(enrolled_subjects))),
        ("list", [], gallery.photos),
        ("info", [], gallery.info),
        ("check", [], gallery.check),
    ]:
        command, *flags = name.split()
        measure_command(f"`{name}`, {size:,} faces", [command, gallery_directory, *flags, *arguments], call_api)
    batch_arguments = ["search", gallery_directory, CUFSF / "probes.csv"]
    measure_command(f"`search`, 350 probes, {size:,} faces", batch_arguments, run_count=1)

    # The API calls run last, because a child process's peak memory starts from its parent's.
    for label, usage, call_api, run_count in measurements:
        api_time = format_duration(statistics.median(time_call(call_api) for _ in range(run_count))) if call_api else ""
        print_row(label, format_duration(usage.seconds), format_gigabytes(usage.peak_rss_bytes), api_time)
    shutil.rmtree(output_directory)


def benchmark_http(workspace):
    """Print the table of http_load.py for the small LFW gallery."""
    report_http_performance(workspace.ensure_lfw_gallery(SMALL_GALLERY_SIZE), CUFSF / "probes.csv")


BENCHMARKS_BY_PART = {
    "enrolment": benchmark_enrollment,
    "search": benchmark_search,
    "http": benchmark_http,
    "commands": benchmark_commands,
    "keeping": benchmark_maintenance,
    "watching": benchmark_reverse_search,
    "scoring": benchmark_scoring,
    "growth": benchmark_enrollment_growth,
}


def main():
    """Run the requested parts, or all of them."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=", ".join(BENCHMARKS_BY_PART))
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_cli("demo", Path(temporary_directory, "demo"))  # compiles the kernels
        workspace_directory = (arguments.folder or Path(temporary_directory)).absolute()
        workspace_directory.mkdir(exist_ok=True)
        for part in arguments.parts or BENCHMARKS_BY_PART:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                pool.submit(BENCHMARKS_BY_PART[part], Workspace(workspace_directory)).result()
            print(flush=True)


if __name__ == "__main__":
    main()
