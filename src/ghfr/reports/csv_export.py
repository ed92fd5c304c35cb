"""Candidate lists and the audit log as CSV, escaped against formula injection and spreadsheets' type conversion."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ghfr.cases.shortlist import Entry
from ghfr.cases.stored_search import Record
from ghfr.cases.summaries import Contents
from ghfr.gallery.storage.audit_entries import ERASED_PLACEHOLDER
from ghfr.inputs.text_normalization import escape_control_characters
from ghfr.reports.shortlists import create_unsaved_entry, find_candidate
from ghfr.search.results import MAX_INFORMATIVE_FPIR, Candidate, Result

type _Row = dict[str, object]

# A formula can also start inside a field: a spreadsheet that splits at semicolons or tabs ignores the field's quotes.
_FORMULA_START_PATTERN = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")
# Text that a spreadsheet would alter by reading it as a number or a date. Integers of up to 11 digits are unaffected.
_NUMERIC_TEXT_PATTERN = re.compile(r"(?![1-9]\d{0,10}$)\.?\d[\d ,./:eE%+-]*")
_COMMON_LOG_COLUMNS = ("time", "user", "interface", "action")


def render_search_csv(result: Result, shortlist: Mapping[str, str], **case_columns: object) -> bytes:
    """Return a CSV file with a row for each candidate in `result`, then for each other subject in `shortlist`.

    Args:
        result: The search's result. Every row repeats its probe, filter and notices.
        shortlist: The examiner's note on each shortlisted subject.
        **case_columns: Further columns, which have the same value in every row.
    """
    entries = [create_unsaved_entry(subject, note) for subject, note in shortlist.items()]
    removed_ranks = result.stored.removed_ranks if result.stored else []
    return _render_candidate_list(result, result.notices, removed_ranks, entries, case_columns)


def render_stored_search_csv(case: Contents, record: Record) -> bytes:
    """Return the CSV file of `render_search_csv` for a stored `record`, with the shortlist and details of `case`."""
    case_columns = {
        "case": case.reference,
        "status": case.status,
        "examiner": case.examiner or record.user,
        "searched": record.time,
        "search": record.number,
        "searches_tried": case.tried,
        "case_notes": case.notes,
    }
    entries = [entry for entry in case.shortlist if entry.probe == record.probe and entry.listed and entry.subject]
    return _render_candidate_list(record.result, record.notices, record.removed, entries, case_columns)


def render_log_csv(entries: Iterable[Mapping[str, Any]]) -> bytes:
    """Return a CSV file with a row for each of the audit log's `entries`. Action-specific keys are JSON in one cell."""

    def build_row(entry: Mapping[str, Any]) -> list[object]:
        details = {key: value for key, value in entry.items() if key not in _COMMON_LOG_COLUMNS}
        return [*map(entry.get, _COMMON_LOG_COLUMNS), json.dumps(details, ensure_ascii=False)]

    return _encode_table([*_COMMON_LOG_COLUMNS, "details"], map(build_row, entries))


def escape_cell(text: str) -> str:
    """Return `text` with control characters escaped, and an apostrophe before anything that could start a formula."""
    return _FORMULA_START_PATTERN.sub(r"\1'", escape_control_characters(text, is_multiline=True))


def format_csv_row(cells: Iterable[str]) -> str:
    """Return `cells` as one CSV row, quoted where necessary and without a line terminator."""
    buffer = io.StringIO()
    csv.writer(buffer).writerow(cells)
    return buffer.getvalue().removesuffix("\r\n")


def _render_candidate_list(
    result: Result,
    notices: Sequence[str],
    removed_ranks: Sequence[int],
    entries: Sequence[Entry],
    case_columns: Mapping[str, object],
) -> bytes:
    search_columns = {
        "probe": ", ".join(probe.title for probe in result.probes),
        "filter": str(result.filter or ""),
        "ignored": ", ".join(result.ignored),
        "notices": " ".join(notices),
        "modality": result.query.modality,
    }
    context_columns = {"gallery_people": result.scope.people, "model": result.fingerprint, **case_columns}
    channel_names = list(result.candidates[0].channels) if result.candidates else []
    header = [
        *("rank", "subject", "score", "chance", "image", "sha256", "no_value_for", "shortlisted", "note"),
        *search_columns,
        *channel_names,
        *("stands_out", "reviews"),
        *context_columns,
        *("other_subjects", "shares_rank"),
    ]
    rows = ({**row, **search_columns, **context_columns} for row in _build_rows(result, removed_ranks, entries))
    return _encode_table(header, ([row.get(column) for column in header] for row in rows))


def _build_rows(result: Result, removed_ranks: Sequence[int], entries: Sequence[Entry]) -> list[_Row]:
    """Return a row for each rank, then for each shortlist entry whose subject has no ranked row."""
    rows_by_rank = {candidate.rank: _build_candidate_row(candidate) for candidate in result.candidates}
    rows_by_rank |= {rank: {"rank": rank, "subject": ERASED_PLACEHOLDER} for rank in removed_ranks}
    unranked_rows: list[_Row] = []
    for entry in entries:
        candidate = find_candidate(entry, result.candidates)
        row: _Row
        if candidate and candidate.subject == rows_by_rank[candidate.rank]["subject"]:
            row = rows_by_rank[candidate.rank]
        else:  # a further subject of a shared image has a separate note, but no second row with that rank
            row = {"subject": entry.subject, "shares_rank": candidate.rank if candidate else None}
            unranked_rows.append(row)
        reviews = [f"{opinion.reviewer}: {opinion.verdict}. {opinion.note}".strip() for opinion in entry.opinions]
        row.update({"shortlisted": "yes", "note": entry.note, "reviews": "\n".join(reviews)})
    return [*(rows_by_rank[rank] for rank in sorted(rows_by_rank)), *unranked_rows]


def _build_candidate_row(candidate: Candidate) -> _Row:
    # An estimated FPIR near 1 is written as ">99%", since readers would take the number 1 for a certain match.
    is_uninformative = candidate.chance is not None and candidate.chance > MAX_INFORMATIVE_FPIR
    return {
        "rank": candidate.rank,
        "subject": candidate.subject,
        "score": candidate.score,
        "chance": candidate.chance_text if is_uninformative else candidate.chance,
        "image": candidate.image,
        "sha256": candidate.photo.sha256,
        "no_value_for": ", ".join(candidate.missing),
        "other_subjects": "\n".join(candidate.other_subjects),
        "stands_out": "yes" if candidate.stands_out else "",
        **candidate.channels,
    }


def _escape_text_cell(text: str) -> str:
    """Escape `text`. An invisible leading tab stops a spreadsheet from converting text such as 00003, 1e5 or 3-4."""
    prefix = "\t" if _NUMERIC_TEXT_PATTERN.fullmatch(text) else ""
    return prefix + escape_cell(text)


def _encode_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(header)
    writer.writerows([_escape_text_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return buffer.getvalue().encode("utf-8-sig", "replace")  # Excel needs the byte order mark to decode UTF-8
