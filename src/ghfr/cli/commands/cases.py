"""The subcommands of `ghfr case`, and the command `watch`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import ghfr
from ghfr.cli.options import GalleryArgument, JsonFlag
from ghfr.cli.output import finish_batch, print_json, print_result_json, print_status, print_table
from ghfr.cli.result_tables import print_search_result
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.messages import format_count
lazy from ghfr.reports.case_export import sanitize_file_name

ReferenceArgument = Annotated[str, Argument(metavar="REF", description="The case's reference.")]


def list_cases(
    gallery_directory: GalleryArgument,
    text: Annotated[
        str, Argument(metavar="TEXT", description="List only cases with this in their reference or notes.")
    ] = "",
    status: Annotated[
        Literal["open", "closed"] | None, Option("--status", description="List only cases with this status.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the cases, most recently changed first."""
    _, cases = ghfr.Cases(ghfr.Gallery(gallery_directory)).find(text, status=status)
    if as_json:
        for case in cases:
            print_json(case.to_json())
        return
    rows = (
        (case.reference, case.status, case.user, case.changed, case.probes, case.tried, case.shortlisted, case.alerts)
        for case in cases
    )
    print_table(("case", "status", "started by", "changed", "probes", "searches", "shortlisted", "alerts"), rows)


def show_case(
    gallery_directory: GalleryArgument,
    reference: ReferenceArgument,
    search_number: Annotated[
        int | None,
        Option("--search", metavar="N", description="Print the stored candidates of this search, counted from 1."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print a case's notes, probes, searches, shortlists, reviews and alerts."""
    case = _open_case(gallery_directory, reference)
    if search_number is not None:
        _print_stored_search(case.record(_get_search_id(case, search_number)), as_json=as_json)
    elif as_json:
        print_json(case.read().to_json())
    else:
        _print_case_contents(case.read())


def export_case(
    gallery_directory: GalleryArgument,
    reference: ReferenceArgument,
    output_path: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", description="The .zip archive, the .html report or a .csv candidate list."
        ),
    ] = None,
    search_number: Annotated[
        int | None, Option("--search", metavar="N", description="Report this search instead of its probe's latest.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write one archive for disclosure: the report, the probes, every search, the log and their hashes."""
    case = _open_case(gallery_directory, reference)
    stored_reference = case.summary().reference  # `reference` may differ from it in letter case or spacing
    output_path = output_path or Path(f"{sanitize_file_name(stored_reference)}.zip")
    search_id = None if search_number is None else _get_search_id(case, search_number)
    sha256 = ghfr.export_case(output_path, case, search=search_id)
    if as_json:
        print_json({"case": stored_reference, "file": str(output_path), "sha256": sha256})
    print_status(f"Wrote {output_path}, whose SHA-256 is {sha256}.")


def close_case(gallery_directory: GalleryArgument, reference: ReferenceArgument, as_json: JsonFlag = False) -> None:
    """Make a case read-only, and exclude it from `watch`. It can still be exported."""
    case = _open_case(gallery_directory, reference)
    case.close()
    _print_case_status(case.summary(), as_json=as_json)


def reopen_case(gallery_directory: GalleryArgument, reference: ReferenceArgument, as_json: JsonFlag = False) -> None:
    """Reopen a closed case."""
    case = _open_case(gallery_directory, reference)
    case.reopen()
    _print_case_status(case.summary(), as_json=as_json)


def delete_case(gallery_directory: GalleryArgument, reference: ReferenceArgument, as_json: JsonFlag = False) -> None:
    """Erase a case with its probes, searches and notes."""
    case = _open_case(gallery_directory, reference)
    summary = case.summary()
    case.delete()
    if as_json:
        print_json(summary.to_json() | {"status": "deleted"})
    print_status(f"The case {summary.reference} is deleted, with {format_count(summary.probes, 'probe')}.")


def run_reverse_search(gallery_directory: GalleryArgument, as_json: JsonFlag = False) -> None:
    """Report each subject enrolled since the last run who is in an open case's top ten. Suitable as a nightly job."""
    result = ghfr.Cases(ghfr.Gallery(gallery_directory)).watch()
    if as_json:
        for alert in result.alerts:
            print_json(alert.to_json())
    elif result.alerts:
        _print_alerts(result.alerts)
    failure_count = len(result.failures)
    probe_count_text = format_count(result.probes - failure_count, "probe")
    finish_batch(
        f"Compared {probe_count_text} with new photos: {format_count(len(result.alerts), 'alert')}", failure_count
    )


def _open_case(gallery_directory: Path, reference: str) -> ghfr.Case:
    return ghfr.Cases(ghfr.Gallery(gallery_directory)).open(reference)


def _get_search_id(case: ghfr.Case, search_number: int) -> int:
    """Return the id of the search at the 1-based position `search_number` in `case`."""
    searches = case.read().searches
    if not 1 <= search_number <= len(searches):
        raise ghfr.GhfrError(
            f"There is no search {search_number}: the case has {format_count(len(searches), 'search', 'searches')}.",
            code=ErrorCode.NOT_IN_CASE,
        )
    return searches[search_number - 1].id


def _print_case_status(summary: ghfr.Summary, *, as_json: bool) -> None:
    if as_json:
        print_json(summary.to_json())
    print_status(f"The case {summary.reference} is {summary.status}.")


def _print_stored_search(record: ghfr.Record, *, as_json: bool) -> None:
    if as_json:
        print_result_json(record.to_json())
        return
    print_search_result(record.result, record.notices)
    print_status(f"Searched at {record.time}." + ("" if record.is_current else " The gallery has changed since."))


def _print_case_contents(case: ghfr.Contents) -> None:
    probe_names = {probe.id: f"{probe.name} (set aside)" if probe.removed else probe.name for probe in case.probes}
    overview_rows = [
        ("Case", case.reference),
        ("Status", case.status),
        ("Started", f"{case.started} by {case.user}"),
        ("Searches tried", str(case.tried)),
        *(("Probe", probe_name) for probe_name in probe_names.values()),
        *(("Review", _format_review(review)) for review in case.reviews),
        *(("Notes", line) for line in case.notes.splitlines()),
    ]
    print_table((), overview_rows)

    search_rows = [
        (search.number, search.time, search.user, probe_names[search.probe], " and ".join(search.where), search.ignored)
        for search in case.searches
    ]
    if search_rows:
        print()
        print_table(("search", "time", "user", "probe", "filter", "ignored"), search_rows)

    shortlist_rows = [
        (entry.subject or "(removed)", probe_names[entry.probe], _format_verdicts(entry), entry.note)
        for entry in case.shortlist
        if entry.listed
    ]
    if shortlist_rows:
        print()
        print_table(("shortlisted", "for", "reviews", "note"), shortlist_rows)

    if case.alerts:
        print()
        _print_alerts(case.alerts)


def _format_review(review: ghfr.Review) -> str:
    return f"{review.reviewer}, {review.given or 'awaited'}{'' if review.blind else ', not blind'}"


def _format_verdicts(entry: ghfr.Entry) -> str:
    return ", ".join(f"{opinion.reviewer}: {opinion.verdict}" for opinion in entry.opinions)


def _print_alerts(alerts: Sequence[ghfr.Alert]) -> None:
    rows = (
        (
            alert.reference,
            alert.probe_name,
            alert.rank,
            alert.subject,
            f"{alert.score:.4f}",
            alert.chance_text,
            alert.time,
        )
        for alert in alerts
    )
    print_table(("case", "probe", "rank", "new person", "score", "chance", "time"), rows)
