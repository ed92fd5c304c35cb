"""Substitution of CLI flags for the Python parameters that library messages name in backticks."""

import re
from collections.abc import Mapping
from typing import Any

_PARAMETER_NAMES = """
    accept_log aligned base bob by casia discard_pairs distractors dry_run embedding embedding_share face fit fit_pairs
    gallery ignore images keep_record methods modality model most_removed no_pairs one_image page photos port preset
    probes protocol readmit remove_missing same_person scheduler seed side since splits subject subject_from test_pairs
    top train train_pairs tune tune_steps until where
"""
FLAGS_BY_PARAMETER = {name: f"--{name.replace('_', '-')}" for name in _PARAMETER_NAMES.split()} | {
    "pairs": "PAIRS",  # a positional argument
    "Layout.date_order": "--date-order",
    "Layout.encoding": "--encoding",
    "Layout.path": "--path-column",
    "Layout.folder": "--photo-folder",
    "Layout.rows": "--rows",
    "Layout.sheet": "--sheet",
    "Layout.subject": "--subject-column",
    "Layout.types": "--type",
}

_PARAMETER_PATTERN = re.compile(r"""`(?P<name>[\w.]+)(?:=(?P<quote>["']?)(?P<value>[^`]*)(?P=quote))?`""")


def substitute_flags(message: str) -> str:
    """Return `message` with each `parameter` or `parameter=value` in backticks replaced by its flag."""

    def format_flag(match: re.Match[str]) -> str:
        flag, value = FLAGS_BY_PARAMETER.get(match["name"]), match["value"]
        if flag is None:
            return match[0]
        return flag if value in (None, "True") else f"{flag} {value}"

    return _PARAMETER_PATTERN.sub(format_flag, message)


def substitute_flags_in_json(json_object: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of a result's `json_object` with flags substituted in its messages, and in no other value."""
    result = dict(json_object)
    if "notices" in result:
        result["notices"] = [substitute_flags(notice) for notice in result["notices"]]
    if "error" in result:
        result["error"] = substitute_flags(result["error"])
    if "failures" in result:
        result["failures"] = [
            failure | {"reason": substitute_flags(failure["reason"])} for failure in result["failures"]
        ]
    return result
