"""Self-contained HTML reports of 1:N searches and of a 1:1 comparison."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path

from ghfr.cases.stored_search import Record, describe_model
from ghfr.gallery.gallery import Gallery
from ghfr.model.model import Model
from ghfr.reports.rendering import render_template, write_file
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import Failure, GhfrError
from ghfr.runtime.filesystem import StrPath, check_output_path
from ghfr.runtime.progress import track_progress
from ghfr.search.comparison import Comparison
from ghfr.search.results import Result

MAX_CANDIDATE_COUNT = 50_000  # in one report; browsers cannot handle a larger document


def write_report(
    path: StrPath, gallery: Gallery, results: Result | Iterable[Result | Failure], *, notice: str = ""
) -> None:
    """Write an HTML report of each probe, its candidates and their score maps, and record that in the audit log.

    Args:
        path: The `.html` file to write.
        gallery: The gallery that was searched.
        results: The result of `Gallery.search`, or the results and failures of `Gallery.search_many`.
        notice: Text to show at the top of the report.

    Raises:
        GhfrError: If `path` does not end in `.html` or is not writable, or if `results` have over 50,000 candidates.
    """
    all_results = [results] if isinstance(results, Result) else list(results)
    successful_results = [result for result in all_results if isinstance(result, Result)]
    check_report_output(path, candidate_count=sum(len(result.candidates) for result in successful_results))

    # A stored result describes its model itself, since the gallery's model may have been replaced.
    modalities = {result.query.modality for result in successful_results if not result.stored}
    models = [model for modality, model in gallery.models.items() if modality in modalities]
    model_infos = [
        *map(describe_model, models),
        *(result.stored.model_info for result in successful_results if result.stored),
    ]
    model_infos_by_fingerprint = {model_info["fingerprint"]: model_info for model_info in model_infos}
    model_notices = list(dict.fromkeys(model_notice for model in models for model_notice in model.notices))

    html_chunks = render_template(
        "search.html",
        searches=_iter_records(gallery, all_results),
        gallery_directory=gallery.path,
        gallery_info=gallery.info(),
        model_infos=list(model_infos_by_fingerprint.values()),
        notices=[notice, *model_notices] if notice else model_notices,
    )
    write_file(path, html_chunks)
    gallery.log_export("report", Path(path).read_bytes(), *successful_results)


def write_comparison(path: StrPath, comparison: Comparison, model: Model) -> None:
    """Write an HTML report of one `comparison`, with both faces and the score map.

    Args:
        path: The `.html` file to write.
        comparison: The result of `verify`, or an item of `Gallery.explain`.
        model: The model that computed `comparison`.

    Raises:
        GhfrError: If `path` does not end in `.html` or is not writable.
    """
    check_report_output(path)
    html_chunks = render_template(
        "comparison.html", comparison=comparison, model_infos=[describe_model(model)], notices=comparison.notices
    )
    write_file(path, html_chunks)


def check_report_output(path: StrPath, *, candidate_count: int = 0) -> None:
    """Check that a report of `candidate_count` candidates can be written to `path`.

    Requiring an HTML suffix prevents a mistyped command from overwriting a probe.

    Raises:
        GhfrError: `path` lacks that suffix or is not writable, or `candidate_count` exceeds `MAX_CANDIDATE_COUNT`.
    """
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise GhfrError(f"The report path must end in .html, but is {path}.", code=ErrorCode.BAD_OUTPUT)
    if candidate_count > MAX_CANDIDATE_COUNT:
        raise GhfrError(
            f"The report would have {candidate_count:,} candidates, but the maximum is {MAX_CANDIDATE_COUNT:,}. "
            "Lower `top`, or search fewer probes.",
            code=ErrorCode.TOO_MANY,
        )
    check_output_path(Path(path))


def _iter_records(gallery: Gallery, results: Sequence[Result | Failure]) -> Iterator[Record | Failure]:
    """Yield each failure, or the result's record. Records are built lazily, which bounds the memory of score maps."""
    for (result,) in track_progress("Writing the report", batched(results, 1, strict=True), len(results)):
        yield result if isinstance(result, Failure) else Record.from_result(gallery, result)
