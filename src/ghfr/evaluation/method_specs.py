"""Parsing and formatting the method specifications of the command line and of protocol files.

A specification is `method` or `name=method`, where `method` is a built-in method or a file path. One string may hold
several, separated by commas.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ghfr.inputs.score_matrix import SCORE_FILE_SUFFIXES

_METHOD_FILE_SUFFIXES = (*SCORE_FILE_SUFFIXES, ".onnx", ".ghfr")


def parse_method_specs(
    methods: Sequence[Any] | Mapping[str, Any], base_directory: Path = Path()
) -> Iterator[tuple[str, Any]]:
    """Yield (name, method) for each of `methods`, skipping repeated specifications.

    The name is empty unless the user gave one. A file becomes a `Path`, and any other object that is not a string is
    passed through. `base_directory` is where relative paths are looked up, to tell a file name from a list.
    """
    items = methods.items() if isinstance(methods, Mapping) else (("", item) for item in methods)
    seen = set()
    for key, item in items:
        if not isinstance(item, str):
            yield key, Path(item) if isinstance(item, os.PathLike) else item
            continue
        for inline_name, method in _parse_spec_string(item, base_directory):
            named_method = (key or inline_name, method)
            if named_method not in seen:
                seen.add(named_method)
                yield named_method


def format_method_specs(named_methods: Iterable[tuple[str, Any]], base_directory: Path) -> list[str]:
    """Return the specification of each of `named_methods`, with paths resolved against `base_directory`."""
    specs = []
    for name, method in named_methods:
        method_text = str(base_directory / method if isinstance(method, Path) else method)
        specs.append(f"{name}={method_text}" if name else method_text)
    return specs


def _parse_spec_string(text: str, base_directory: Path) -> Iterator[tuple[str, str | Path]]:
    """Yield (name, method) for each specification in `text`. An existing file's name may contain `=` and `,`."""
    name, separator, method = text.partition("=")
    has_name = bool(name and separator) and "," not in name and "/" not in name
    if not has_name or (base_directory / text).is_file():
        name, method = "", text
    has_file_suffix = method.lower().endswith(_METHOD_FILE_SUFFIXES)
    if has_file_suffix and ("," not in method or (base_directory / method).is_file()):
        yield name.strip(), Path(method.strip())
    elif "," in text:
        for spec in text.split(","):
            yield from _parse_spec_string(spec.strip(), base_directory)
    else:
        for builtin_name in method.casefold().split():
            yield name.strip(), builtin_name
