"""Export of a stored case: its HTML report, one candidate list as CSV, or a ZIP archive for disclosure."""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path, PureWindowsPath
from typing import Any, Literal, cast, get_args

from ghfr.cases.case import Case
from ghfr.cases.probes import Probe
from ghfr.cases.stored_search import Record
from ghfr.cases.summaries import Contents
from ghfr.reports.case_report import render_stored_case_report
from ghfr.reports.csv_export import render_log_csv, render_stored_search_csv
from ghfr.reports.rendering import write_file
from ghfr.runtime.atomic_write import PRIVATE_FILE_MODE
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import StrPath, check_output_path
from ghfr.runtime.progress import track_progress

ExportFormat = Literal["zip", "html", "csv"]

_AUDIT_KINDS_BY_FORMAT = {"zip": "archive", "html": "report", "csv": "list"}
_PAGE_SUFFIX_PATTERN = re.compile(r" \(page \d+\)$")
_MAX_FILE_NAME_LENGTH = 60


def export_case(path: StrPath, case: Case, *, search: int | None = None) -> str:
    """Export `case` to a new file, and record the export and its hash in the audit log.

    Args:
        path: The file to create. Its suffix selects the format: `.zip` for the disclosure archive, which has the
            report, the probes, every search, the log and their hashes; `.html` for the report alone; or `.csv` for
            the candidate list of one search.
        case: The case to export.
        search: The id of the search to list, or to report for its probe. By default, the latest search is used.

    Returns:
        The file's SHA-256, in hexadecimal.

    Raises:
        GhfrError: If `path` has another suffix, exists or is not writable, if the case has no such `search`, or if
            a `.csv` file is requested for a case without searches.
    """
    path = Path(path)
    export_format = path.suffix.lower().removeprefix(".")
    if export_format not in get_args(ExportFormat):
        raise GhfrError(f"The export path must end in .zip, .html or .csv, but is {path}.", code=ErrorCode.BAD_SETTING)
    check_output_path(path)
    if path.exists():
        raise GhfrError(
            f"{path} exists and may have been disclosed before, so it is not overwritten. Choose another path.",
            code=ErrorCode.BAD_OUTPUT,
        )
    content = build_case_export(case, cast(ExportFormat, export_format), search_id=search)
    write_file(path, [content])
    return hashlib.sha256(content).hexdigest()


def build_case_export(case: Case, export_format: ExportFormat = "zip", *, search_id: int | None = None) -> bytes:
    """Return the content that `export_case` writes, and record the export and its hash in the audit log."""
    contents = case.read()
    selected_record = None if search_id is None else case.record(search_id)
    if export_format == "zip":
        content = _build_zip_archive(_iter_archive_files(case, contents, selected_record))
    elif export_format == "html":
        content = render_stored_case_report(case, contents, selected_record)
    elif selected_record or contents.searches:
        content = render_stored_search_csv(contents, selected_record or case.record(contents.searches[-1].id))
    else:
        raise GhfrError(f"The case {contents.reference} has no search to export.", code=ErrorCode.NOT_SEARCHED)
    audit_details = {"search": selected_record.number} if selected_record else {}
    case.log_export(_AUDIT_KINDS_BY_FORMAT[export_format], content, **audit_details)
    return content


def sanitize_file_name(text: str) -> str:
    """Return a non-empty file name for `text`, without characters that are special to a file system or a shell."""
    return re.sub(r"[^\w.-]+", "_", text)[-_MAX_FILE_NAME_LENGTH:].strip(".-") or "_"


def _iter_archive_files(case: Case, contents: Contents, selected_record: Record | None) -> Iterator[tuple[str, bytes]]:
    """Yield the path and content of each file in the disclosure archive."""
    yield "report.html", render_stored_case_report(case, contents, selected_record)

    paths_by_probe_id = {probe.id: _get_archive_path(probe) for probe in contents.probes if not probe.parts}
    case_json = contents.to_json()
    case_json["probes"] = [probe | {"file": paths_by_probe_id.get(probe["id"])} for probe in case_json["probes"]]
    yield "case.json", _encode_json(case_json)
    for probe_id, path in paths_by_probe_id.items():
        yield path, case.file(probe_id)

    search_batches = ([search] for search in contents.searches)
    for (search,) in track_progress("Exporting the searches", search_batches, len(contents.searches)):
        record = case.record(search.id)
        yield f"searches/{search.number:03}.json", _encode_json(_serialize_with_photo_hashes(record))
        yield f"searches/{search.number:03}.csv", render_stored_search_csv(contents, record)
    yield "log.csv", render_log_csv(case.log())


def _get_archive_path(probe: Probe) -> str:
    file_name = PureWindowsPath(_PAGE_SUFFIX_PATTERN.sub("", probe.name)).name  # splits at either kind of slash
    return f"probes/{probe.id}-{sanitize_file_name(file_name)}"


def _serialize_with_photo_hashes(record: Record) -> dict[str, Any]:
    """Return the JSON object of `record`, with the id and SHA-256 of each candidate's photo."""
    record_json = record.to_json()
    for candidate_json, candidate in zip(record_json["candidates"], record.result.candidates, strict=True):
        candidate_json.update({"photo": candidate.photo.id, "sha256": candidate.photo.sha256})
    return record_json


def _build_zip_archive(files: Iterable[tuple[str, bytes]]) -> bytes:
    """Return a ZIP archive of the (path, content) `files`, with a SHA256SUMS file that `sha256sum -c` verifies."""
    buffer = io.BytesIO()
    timestamp = datetime.now().timetuple()[:6]
    checksum_lines = []
    with zipfile.ZipFile(buffer, "w") as archive:

        def add_member(path: str, content: bytes) -> None:
            member = zipfile.ZipInfo(path, timestamp)
            member.external_attr = PRIVATE_FILE_MODE << 16  # the upper 16 bits hold the Unix mode
            archive.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=1)

        for path, content in files:
            add_member(path, content)
            checksum_lines.append(f"{hashlib.sha256(content).hexdigest()}  {path}\n")
        add_member("SHA256SUMS", "".join(checksum_lines).encode())
    return buffer.getvalue()


def _encode_json(value: object) -> bytes:
    return json.dumps(value, indent=1).encode()
