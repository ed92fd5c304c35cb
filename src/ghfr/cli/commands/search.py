"""The commands `search` (1:N identification) and `verify` (1:1 comparison)."""

from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Option

import ghfr
from ghfr.cli.options import (
    AlignedFlag,
    FaceOption,
    FiltersOption,
    GalleryArgument,
    IgnoreOption,
    JsonFlag,
    ModalityOption,
    ModelOption,
    PageOption,
    ReportOption,
    SchedulerOption,
)
from ghfr.cli.output import finish_batch, print_result_json, print_status
from ghfr.cli.result_tables import print_comparison, print_search_result
from ghfr.runtime.messages import format_count
lazy from ghfr.inputs.sample_discovery import list_probes
lazy from ghfr.reports.json_export import serialize_case_search, serialize_probe_failure
lazy from ghfr.reports.search_report import check_report_output


def search_gallery(
    gallery_directory: GalleryArgument,
    probe_inputs: Annotated[list[str], Argument(metavar="PROBE", description="Images, directories or manifests.")],
    top_k: Annotated[int, Option("--top", ge=1, metavar="N", description="The number of candidates to list.")] = 50,
    filters: FiltersOption = None,
    ignore: IgnoreOption = None,
    fuse_probes: Annotated[bool, Option("--same-person", description="Fuse all the probes into one search.")] = False,
    modality: ModalityOption = None,
    page_number: PageOption = None,
    face_number: FaceOption = None,
    case_reference: Annotated[
        str | None, Option("--case", metavar="REF", description="Store the probes and candidate lists in this case.")
    ] = None,
    as_json: JsonFlag = False,
    report_path: ReportOption = None,
    is_aligned: AlignedFlag = False,
    scheduler_address: SchedulerOption = None,
) -> None:
    """Rank the gallery's subjects for each face in the probes. Candidates are leads, not identifications."""
    gallery = ghfr.Gallery(gallery_directory, scheduler=scheduler_address)
    probes = list_probes(probe_inputs, page=page_number, face=face_number)
    if report_path:
        search_count = 1 if fuse_probes else len(probes)
        check_report_output(report_path, candidate_count=search_count * min(top_k, gallery.info()["people"]))
    query = ghfr.Query.of(
        top=top_k, where=filters or (), ignore=ignore, same_person=fuse_probes, modality=modality, aligned=is_aligned
    )
    case = None if case_reference is None else ghfr.Cases(gallery).open(case_reference, start=True)

    report_results = []
    probe_count = failure_count = 0
    for search in _run_searches(case or gallery, probes, query):
        result = search if isinstance(search, ghfr.Result | ghfr.Failure) else search.result
        if isinstance(result, ghfr.Failure):
            failure_count += 1
        else:
            probe_count += len(result.probes)
        if report_path:  # otherwise results are not retained, so that memory use stays constant
            report_results.append(result)
        if as_json:
            _print_search_json(search, case)
        elif isinstance(result, ghfr.Result):
            print_search_result(result, result.notices)

    summary = f"Searched {format_count(probe_count, 'probe')}"
    if case_reference:
        summary += f" in the case {case_reference}"
    if report_path:
        ghfr.write_report(report_path, gallery, report_results)
        summary += f" and wrote {report_path}"
    finish_batch(summary, failure_count)


def verify_pair(
    probe_input: Annotated[
        str, Argument(metavar="IMAGE", description="The sketch or other probe, or a manifest with one row.")
    ],
    photo_input: Annotated[str, Argument(metavar="PHOTO", description="The photo, or a manifest with one row.")],
    model_path: ModelOption,
    page_number: PageOption = None,
    face_number: FaceOption = None,
    ignore: IgnoreOption = None,
    as_json: JsonFlag = False,
    report_path: ReportOption = None,
    is_aligned: AlignedFlag = False,
) -> None:
    """Score one probe against one photo, and print the score map. No match decision is made."""
    if report_path:
        check_report_output(report_path)
    model = ghfr.Model.load(model_path)
    probe = list_probes(probe_input, page=page_number, face=face_number) if page_number or face_number else probe_input
    comparison = ghfr.verify(probe, photo_input, model, ignore=ignore or (), aligned=is_aligned)
    if as_json:
        print_result_json(comparison.to_json())
    else:
        print_comparison(comparison)
    if report_path:
        ghfr.write_comparison(report_path, comparison, model)
        print_status(f"Wrote {report_path}.")


def _run_searches(
    searcher: ghfr.Gallery | ghfr.Case, probes: list[ghfr.Picture], query: ghfr.Query
) -> Iterator[ghfr.Result | ghfr.Record | ghfr.Failure]:
    """Yield each search's result, which is a stored record if `searcher` is a case, or its failure.

    One unusable probe fails a fused search, since fusing only the others would not be the requested search.
    """
    try:
        if query.same_person:
            yield searcher.search(probes, query)
        else:
            yield from searcher.search_many(probes, query)
    except ghfr.ImageError as error:
        yield error.failure.log_warning()


def _print_search_json(search: ghfr.Result | ghfr.Record | ghfr.Failure, case: ghfr.Case | None) -> None:
    if isinstance(search, ghfr.Failure):
        print_result_json(serialize_probe_failure(search))
    elif case and isinstance(search, ghfr.Record):
        print_result_json(serialize_case_search(case, search))
    else:
        print_result_json(search.to_json())
