"""The output directories of `ghfr evaluate` and `ghfr figures`."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import batched
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ghfr.evaluation.metrics import FAILED_SCORE
from ghfr.evaluation.paper.figures import Figures
from ghfr.evaluation.results import Evaluation
from ghfr.evaluation.score_table import ScoreTable
from ghfr.inputs.score_matrix import ScoreMatrix
from ghfr.reports.array_export import write_score_matrix
from ghfr.reports.csv_export import escape_cell, format_csv_row
from ghfr.reports.data_urls import encode_data_url
from ghfr.reports.plots import render_evaluation_plots, render_paper_figures
from ghfr.reports.rendering import render_template, write_file
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import StrPath, is_writable
from ghfr.runtime.progress import track_progress

type OutputKind = Literal["results", "figures"]  # also the stem of the directory's JSON file

_BOB_SCORE_HEADER = "probe_template_id,probe_subject_id,probe_key,bio_ref_template_id,bio_ref_subject_id,score"


def write_evaluation(folder: StrPath, evaluation: Evaluation, *, scores: bool = False) -> None:
    """Write `report.html`, its plots, `results.json`, and the `protocol.toml` that repeats `evaluation`.

    Args:
        folder: The output directory, which must be new, empty, or that of an earlier evaluation. An earlier
            evaluation's score files are deleted, except those that `evaluation` has as input.
        evaluation: The result of `evaluate`.
        scores: Whether to also write each method's scores in each partition, as bob.bio's CSV and as a `.npz` matrix.

    Raises:
        GhfrError: If `folder` is not writable, or contains unrelated files.
    """
    output_directory = Path(folder)
    check_output_directory(output_directory)
    stale_paths = _find_stale_score_files(output_directory, evaluation)
    _write_results_and_protocol(output_directory, "results", evaluation.to_json(), evaluation.protocol.to_toml())
    for path in stale_paths:
        path.unlink(missing_ok=True)

    plots = render_evaluation_plots(evaluation.results)
    _write_files(output_directory, plots)
    plot_urls = {file_name.removesuffix(".png"): encode_data_url(png, "PNG") for file_name, png in plots.items()}
    html_chunks = render_template("evaluation.html", evaluation=evaluation, plot_urls=plot_urls)
    write_file(output_directory / "report.html", html_chunks)
    if scores:
        _write_score_files(output_directory, evaluation)


def write_figures(folder: StrPath, figures: Figures) -> None:
    """Write the paper's figures 2, 4 and 5, `figures.json`, and the `protocol.toml` that repeats the run.

    Figure 2 shows faces from the data set.

    Args:
        folder: The output directory, which must be new, empty, or that of an earlier call.
        figures: The result of `ghfr.figures`.

    Raises:
        GhfrError: If `folder` is not writable, or contains unrelated files.
    """
    output_directory = Path(folder)
    check_output_directory(output_directory, "figures")
    _write_results_and_protocol(output_directory, "figures", figures.to_json(), figures.protocol.to_toml())
    _write_files(output_directory, render_paper_figures(figures))


def check_output_directory(directory: StrPath, kind: OutputKind = "results") -> None:
    """Raise GhfrError unless `directory` is writable, and is new, empty or the output of an earlier run of `kind`."""
    directory = Path(directory)
    existing_path = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not existing_path.is_dir() or not is_writable(existing_path):
        reason = "read-only" if existing_path.is_dir() else "a file"
        raise GhfrError(f"Cannot write to {directory}: {existing_path} is {reason}.", code=ErrorCode.BAD_OUTPUT)
    if directory.exists() and any(directory.iterdir()) and not _is_ghfr_json(directory / f"{kind}.json"):
        raise GhfrError(
            f"{directory} contains files that are not an earlier run's {kind}. Choose a new output directory.",
            code=ErrorCode.BAD_OUTPUT,
        )


def _is_ghfr_json(path: Path) -> bool:
    return path.is_file() and re.match(rb'\{\s*"ghfr":', path.read_bytes()) is not None


def _get_score_paths(directory: Path, method_name: str, seed: int) -> tuple[Path, Path]:
    """Return the paths of the CSV file and the `.npz` matrix for one method in one partition."""
    stem = f"scores-{method_name}-seed{seed}"
    return directory / f"{stem}.csv", directory / f"{stem}.npz"


def _find_stale_score_files(directory: Path, evaluation: Evaluation) -> list[Path]:
    """Return the score files of the previous run in `directory`, except those that `evaluation` has as input."""
    results_path = directory / "results.json"
    if not results_path.exists():
        return []
    previous_run = json.loads(results_path.read_bytes())
    previous_paths = {
        path
        for method_name in previous_run["results"]
        for partition in previous_run["partitions"]
        for path in _get_score_paths(directory, method_name, partition["seed"])
    }
    input_paths = {method.resolve() for _, method in evaluation.protocol.named_methods if isinstance(method, Path)}
    return [path for path in directory.iterdir() if path in previous_paths and path.resolve() not in input_paths]


def _write_results_and_protocol(directory: Path, kind: OutputKind, results: dict[str, Any], protocol_toml: str) -> None:
    """Write the JSON file before any other: it is costly to recompute, and identifies `directory` as ghfr's output."""
    directory.mkdir(parents=True, exist_ok=True)
    write_file(directory / f"{kind}.json", [json.dumps(results, indent=1).encode(), b"\n"])
    write_file(directory / "protocol.toml", [protocol_toml.encode(errors="replace")])


def _write_files(directory: Path, contents_by_name: Mapping[str, bytes]) -> None:
    for file_name, content in contents_by_name.items():
        write_file(directory / file_name, [content])


def _write_score_files(directory: Path, evaluation: Evaluation) -> None:
    for method_name, score_tables in evaluation.scores.items():
        for partition, score_table in zip(evaluation.partitions, score_tables, strict=True):
            csv_path, matrix_path = _get_score_paths(directory, method_name, partition["seed"])
            write_file(csv_path, _iter_bob_csv_chunks(score_table))
            scores = np.where(score_table.values > FAILED_SCORE, score_table.values, np.nan)
            probe_names = [probe.name for probe in score_table.probes]
            reference_names = [reference.name for reference in score_table.gallery]
            write_score_matrix(matrix_path, ScoreMatrix(scores, probe_names, reference_names))


def _iter_bob_csv_chunks(score_table: ScoreTable) -> Iterator[bytes]:
    """Yield the header, then each probe's rows. A failed comparison is `nan`, bob.bio's failure to acquire."""

    def format_cells(*texts: str) -> str:
        return format_csv_row(map(escape_cell, texts))

    yield f"{_BOB_SCORE_HEADER}\n".encode()
    digit_count = 9 if score_table.values.itemsize == 4 else 17  # enough to round-trip a float32 or a float64
    reference_cells = [format_cells(reference.name, reference.subject) for reference in score_table.gallery]
    probe_count = len(score_table.probes)
    for (probe_index,) in track_progress("Writing scores", batched(range(probe_count), 1, strict=True), probe_count):
        probe = score_table.probes[probe_index]
        probe_cells = format_cells(probe.name, probe.subject, probe.pictures[0].name)
        scores = score_table.values[probe_index].tolist()
        score_texts = ("nan" if score == FAILED_SCORE else f"{score:.{digit_count}g}" for score in scores)
        rows = (f"{probe_cells},{cells},{text}\n" for cells, text in zip(reference_cells, score_texts, strict=True))
        yield "".join(rows).encode()
