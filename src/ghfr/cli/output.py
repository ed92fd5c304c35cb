"""Terminal output. Results go to stdout; progress, log messages and errors go to stderr.

A library message passes through `substitute_flags` exactly once: in `print_status`, `print_notices`,
`format_notice_rows` or `print_result_json`. The other functions print data, such as subject names and notes, unchanged.
"""

import io
import json
import logging
import sys
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import typer
from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from ghfr.cli.flag_names import substitute_flags, substitute_flags_in_json
from ghfr.inputs.text_normalization import escape_control_characters
from ghfr.runtime.messages import format_count, logger
from ghfr.runtime.progress import progress

EXIT_PARTIAL_FAILURE = 1  # some images were unusable, and the others were processed
EXIT_ERROR = 2  # the command could not start, or had to stop

_PROGRESS_LINE_INTERVAL_SECONDS = 2
_MAX_PRINTED_LIST_ITEMS = 20

_stderr_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_status(message: str, style: str | None = None) -> None:
    """Print `message` to stderr in the Rich `style`, with flags substituted and control characters escaped."""
    lines = substitute_flags(message).split("\n")
    _stderr_console.print("\n".join(map(escape_control_characters, lines)), style=style)


def finish_batch(summary: str, failure_count: int) -> None:
    """Print the `summary` of a run over many images, and exit with status 1 if `failure_count` is not 0."""
    if failure_count:
        print_status(f"{summary}; {format_count(failure_count, 'image')} could not be used.", "yellow")
        raise typer.Exit(EXIT_PARTIAL_FAILURE)
    print_status(f"{summary}.")


def print_json(value: object) -> None:
    """Print `value` to stdout as one line of JSON."""
    print(json.dumps(value), flush=True)


def print_result_json(json_object: Mapping[str, Any]) -> None:
    """Print a result's `json_object` as one line, with flags substituted in its notices and failure reasons."""
    print_json(substitute_flags_in_json(json_object))


def print_notices(notices: Iterable[str]) -> None:
    """Print each of `notices` to stdout, with flags substituted."""
    for notice in notices:
        print(substitute_flags(notice))


def format_notice_rows(notices: Iterable[str]) -> list[tuple[str, str]]:
    """Return a table row for each of `notices`, with flags substituted."""
    return [("Notice", substitute_flags(notice)) for notice in notices]


def format_cell(value: object) -> str:
    """Return `value` as a table cell. Items are joined by commas, and those of a mapping are written as key=value."""
    if isinstance(value, Mapping):
        value = [f"{key}={'' if item is None else item}" for key, item in value.items()]
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` to stdout under `header`, if it is not empty.

    Cells are padded but never wrapped or truncated, so that names and paths can be copied.
    """
    text_rows = [[escape_control_characters(format_cell(cell)) for cell in row] for row in (header, *rows) if row]
    widths = [max(map(cell_len, column)) for column in zip(*text_rows, strict=True)]
    for row in text_rows:
        padded_cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        print("  ".join(padded_cells).rstrip())


def print_properties(properties: Mapping[str, Any]) -> None:
    """Print nested `properties` as a table of labels and values. Long lists are truncated."""
    print_table((), _flatten_properties(properties, ""))


def _flatten_properties(properties: Mapping[str, Any], label_prefix: str) -> Iterator[tuple[str, object]]:
    for key, value in properties.items():
        label = label_prefix + key.replace("_", " ")
        if isinstance(value, Mapping):
            yield from _flatten_properties(value, f"{label} ")
        elif isinstance(value, list) and len(value) > _MAX_PRINTED_LIST_ITEMS:
            omitted_count = len(value) - _MAX_PRINTED_LIST_ITEMS
            yield label, [*value[:_MAX_PRINTED_LIST_ITEMS], f"and {omitted_count:,} more, which --json lists"]
        else:
            yield label, value


@contextmanager
def configure_output() -> Generator[None]:
    """Make stdout line-buffered, and print the library's progress and log messages to stderr within the block."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Line buffering raises a closed pipe's error inside the command, where Typer handles it without a traceback.
        # Escaping lets a name be printed even if the output's encoding cannot represent it.
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    log_handler = _StatusLogHandler()
    progress_display = _ProgressDisplay()
    logger.addHandler(log_handler)
    logger.setLevel(logging.INFO)
    try:
        with progress(progress_display.update):
            yield
    finally:
        progress_display.close()
        logger.removeHandler(log_handler)


class _StatusLogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_status(record.getMessage(), "yellow" if record.levelno >= logging.WARNING else None)


class _ProgressDisplay:
    """Shows the current step as a progress bar on a terminal, and otherwise as a line every few seconds."""

    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._last_line_time = time.monotonic()

    def update(self, step: str, completed_count: int, total_count: int) -> None:
        if completed_count == total_count:
            self.close()
        elif _stderr_console.is_terminal:
            self._bar = self._bar or _start_progress_bar(step, total_count)
            self._bar.update(self._bar.task_ids[0], completed=completed_count)
        elapsed_seconds = time.monotonic() - self._last_line_time
        if not _stderr_console.is_terminal and elapsed_seconds > _PROGRESS_LINE_INTERVAL_SECONDS:
            print_status(f"{step}: {completed_count:,} of {total_count:,}")
            self._last_line_time = time.monotonic()

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None


def _start_progress_bar(step: str, total_count: int) -> Progress:
    columns = TextColumn(step, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    # Rich prints redirected results above the bar, on stderr. Results for a pipe or a file must stay on stdout.
    bar = Progress(*columns, console=_stderr_console, transient=True, redirect_stdout=sys.stdout.isatty())
    bar.add_task(step, total=total_count)
    bar.start()
    return bar
