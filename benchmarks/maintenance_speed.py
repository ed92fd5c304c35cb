"""The `keeping` part of speed.py: sync, record updates, erasure, integrity check and backup of a large gallery."""

import itertools
import logging
import shutil

import openpyxl

import ghfr
from face_datasets import CUFSF
from ghfr.inputs.sample_discovery import list_photos
from reporting import format_duration, print_header, print_row
from synthetic_gallery import get_manifest_path, make_booking_record, write_manifest
from timing import run_cli, time_call, time_median

GALLERY_SIZE = 100_000


def benchmark_maintenance(workspace):
    """Print the time of each maintenance operation on a copy of a synthetic gallery."""
    logging.getLogger("ghfr").setLevel(logging.ERROR)  # synthetic faces cause many label warnings
    source_directory = workspace.ensure_synthetic_gallery(GALLERY_SIZE)
    gallery_directory, backup_directory = workspace.directory / "maintained", workspace.directory / "backup"
    for directory in gallery_directory, backup_directory:
        shutil.rmtree(directory, ignore_errors=True)
    gallery = ghfr.Gallery(shutil.copytree(source_directory, gallery_directory))
    record_numbers = (number % GALLERY_SIZE for number in itertools.count(5, 3001))
    new_photos = iter(list_photos(CUFSF / "gallery.csv"))
    reference_subjects = iter(gallery.model.subjects)
    print_header(f"With {GALLERY_SIZE:,} people", "New process", "API, warm")

    def report_operation(label, command, make_arguments, call_api, *, repeat=True):
        """Print the median time of a CLI `command`, and of the equivalent API call.

        `make_arguments` and `call_api` receive an unused record number, which is both a photo id and a subject number.
        """
        cli_run_count, api_run_count = (3, 5) if repeat else (1, 1)
        cli_seconds = time_median(
            lambda _: run_cli(command, gallery_directory, *make_arguments(next(record_numbers))),
            range(cli_run_count),
            warm_up=False,
        )
        api_seconds = time_median(lambda _: call_api(next(record_numbers)), range(api_run_count), warm_up=False)
        print_row(label, format_duration(cli_seconds), format_duration(api_seconds))

    csv_path = get_manifest_path(source_directory)
    workbook_path = _write_workbook(csv_path.with_suffix(".xlsx"))
    report_operation(
        "`sync`, unchanged, CSV", "sync", lambda _: [csv_path], lambda _: gallery.sync(csv_path), repeat=False
    )
    report_operation(
        "`sync`, unchanged, .xlsx",
        "sync",
        lambda _: [workbook_path],
        lambda _: gallery.sync(workbook_path),
        repeat=False,
    )
    changed_path = write_manifest(csv_path.with_name("blanked.csv"), GALLERY_SIZE, blank_height_interval=100)
    cli_seconds = run_cli("sync", gallery_directory, changed_path).seconds
    api_seconds = time_call(lambda: gallery.sync(csv_path))  # changes the same cells back
    print_row("`sync`, 1,000 changed cells", format_duration(cli_seconds), format_duration(api_seconds))

    probe_path, filters = workspace.probe_paths[0], ["dob=1970..1980", "eye_color=brown"]
    report_operation("`search`", "search", lambda _: [probe_path], lambda _: gallery.search(probe_path))
    filtered_search_time = format_duration(time_call(lambda: gallery.search(probe_path, where=filters)))
    print_row("The first with two filters", "", filtered_search_time)
    subject_page_time = format_duration(time_call(lambda: gallery.people(where=filters)))
    log_page_time = format_duration(time_call(gallery.log_page))
    print_row("A page of people with them; of the log", "", f"{subject_page_time}; {log_page_time}")

    report_operation(
        "`enroll`, one photo", "enroll", lambda _: [next(new_photos).path], lambda _: gallery.enroll(next(new_photos))
    )
    report_operation(
        "`edit`",
        "edit",
        lambda number: [f"{number:08}", "sex=f"],
        lambda number: gallery.edit(f"{number:08}", {"sex": "f"}),
    )
    report_operation(
        "`move`", "move", lambda number: [number, "00000001"], lambda number: gallery.move(number, "00000002")
    )
    report_operation(
        "`remove --photo`", "remove", lambda number: ["--photo", number], lambda number: gallery.remove(photos=[number])
    )
    report_operation(
        "`remove` a person", "remove", lambda number: [f"{number:08}"], lambda number: gallery.remove(f"{number:08}")
    )
    report_operation(
        "`remove` one who is a reference face",
        "remove",
        lambda _: [next(reference_subjects)],
        lambda _: gallery.remove(next(reference_subjects)),
        repeat=False,
    )
    print_row("`check`", format_duration(run_cli("check", gallery_directory).seconds), "")
    print_row("`backup`", format_duration(run_cli("backup", gallery_directory, backup_directory).seconds), "")
    for directory in gallery_directory, backup_directory:
        shutil.rmtree(directory)


def _write_workbook(path):
    """Write the synthetic gallery's manifest to `path` as an Excel workbook, and return `path`."""
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.append(list(make_booking_record(1)))
    for number in range(1, GALLERY_SIZE + 1):
        sheet.append(list(make_booking_record(number).values()))
    workbook.save(path)
    return path
