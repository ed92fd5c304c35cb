"""The `watching` part of speed.py: reverse search of new photos against open cases, and case operations over HTTP."""

import logging
import shutil

import ghfr
from face_datasets import CUFS, CUFSF, LFW
from ghfr.inputs.sample_discovery import list_photos, list_probes
from http_load import serve_gallery
from reporting import format_duration, format_gigabytes, print_header, print_row
from timing import run_cli, time_call, time_median
lazy from ghfr.reports.case_export import build_case_export

GALLERY_SIZE = 100_000
CASE_COUNT = 1000
NEW_PHOTO_COUNT = 1000


def benchmark_reverse_search(workspace):
    """Print the time of `ghfr watch` after an enrollment, and of the operations on a case."""
    logging.getLogger("ghfr").setLevel(logging.ERROR)  # synthetic faces cause many label warnings
    gallery_directory = workspace.directory / "watched"
    shutil.rmtree(gallery_directory, ignore_errors=True)
    gallery = ghfr.Gallery(shutil.copytree(_ensure_gallery_with_cases(workspace), gallery_directory))
    gallery.enroll(list_photos(LFW / "all.csv")[-NEW_PHOTO_COUNT:], face=1)
    usage = run_cli("watch", gallery_directory)
    case_manager = ghfr.Cases(gallery)
    print_header(f"With {GALLERY_SIZE:,} people and {CASE_COUNT:,} cases", "Measured")
    print_row(
        f"`watch`, {NEW_PHOTO_COUNT:,} new photos, new process",
        f"{format_duration(usage.seconds)}, {format_gigabytes(usage.peak_rss_bytes)}, "
        f"{len(case_manager.alerts())} alerts",
    )
    cases = [case_manager.open(f"case {number}") for number in range(5, 200, 10)]
    with serve_gallery(gallery_directory) as (_, client):
        for label, seconds in _iter_workbench_timings(client, cases):
            print_row(label, format_duration(seconds))
    print_row("`case export`", format_duration(time_median(build_case_export, cases[:3])))
    print_row("`case delete`", format_duration(time_call(cases[0].delete)))
    shutil.rmtree(gallery_directory)


def _make_search_settings(case_number):
    """Return the search settings of a case. Of every ten cases, three have filters and one masks the hair."""
    if case_number % 10 < 3:
        first_year = 1945 + case_number % 41
        return {"where": [f"sex={'mf'[case_number % 2]}", f"dob={first_year}..{first_year + 15}"]}
    if case_number % 10 == 3:
        return {"ignore": "hair"}
    return {}


def _ensure_gallery_with_cases(workspace):
    """Return the directory of a gallery with one case per sketch. It is cached, because it takes minutes to create."""
    gallery_directory = workspace.directory / "with-cases"
    if not gallery_directory.exists():
        gallery = ghfr.Gallery(shutil.copytree(workspace.ensure_synthetic_gallery(GALLERY_SIZE), gallery_directory))
        sketches = [*list_probes(CUFSF / "pairs.csv"), *list_probes(CUFS / "pairs.csv")][:CASE_COUNT]
        for number, sketch in enumerate(sketches):
            ghfr.Cases(gallery).start(f"case {number}").search(sketch, **_make_search_settings(number))
    return gallery_directory


def _iter_workbench_timings(client, cases):
    """Yield (label, median seconds) for each user action, replaying the workbench's requests sequentially."""
    probes_by_case_id = {case.id: case.read().probes[0] for case in cases}

    def request_json(method, route, **options):
        return client.request(method, f"api/{route}", **options).raise_for_status().json()

    def move_landmark(case):
        probe = probes_by_case_id[case.id]
        landmarks = probe.settings["landmarks"]
        landmarks[0][0] += 1
        request_json("PUT", f"cases/{case.id}/probes/{probe.id}", json={"settings": {"landmarks": landmarks}})
        request_json("POST", f"cases/{case.id}/probes/{probe.id}/searches")

    def open_case(case):
        (probe,) = request_json("GET", f"cases/{case.id}")["probes"]
        client.get(f"api/cases/{case.id}/probes/{probe['id']}/file?preview=true").raise_for_status()
        request_json("GET", f"cases/{case.id}/searches/{probe['search']}")

    def save_note(case):
        request_json("PUT", f"cases/{case.id}", json={"notes": "note"})

    yield "From a dragged point to the new list, in a case", time_median(move_landmark, cases)
    yield "Opening a case with its list", time_median(open_case, cases)
    yield "Saving a note", time_median(save_note, cases)
    for route, page_size in ("people", 50), ("log", 100), ("cases", 25):
        queries = [{"offset": page * page_size, "limit": page_size} for page in range(0, 20, 2)]
        seconds = time_median(lambda query, route=route: request_json("GET", route, params=query), queries)
        yield f"A page of {route}", seconds
