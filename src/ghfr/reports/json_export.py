"""The JSON objects that the CLI and the HTTP API both return for a search."""

from typing import Any

from ghfr.cases.case import Case
from ghfr.cases.stored_search import Record
from ghfr.runtime.errors import Failure


def serialize_case_search(case: Case, record: Record) -> dict[str, Any]:
    """Return the JSON object of a search `record` that was stored in `case`, for the CLI and the HTTP API."""
    return record.to_json() | {"case": case.summary().reference}


def serialize_probe_failure(failure: Failure) -> dict[str, Any]:
    """Return the JSON object that replaces the result of a probe that could not be searched."""
    return {"probe": failure.image, "error": failure.reason, "code": failure.code}
