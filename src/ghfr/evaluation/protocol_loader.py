"""Loading a `Protocol` from a TOML file, or from the built-in protocols of the G-HFR paper."""

import json
import tomllib
from pathlib import Path
from typing import Any

from ghfr.evaluation.method_specs import format_method_specs, parse_method_specs
from ghfr.evaluation.protocol import PATH_KEYS, TOML_TYPES_BY_KEY, Protocol
from ghfr.model.migrations import add_default_backbone
from ghfr.model.preset_serialization import deserialize_preset
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import StrPath

BUILTIN_PROTOCOL_PATHS = {path.stem: path for path in sorted(Path(__file__).with_name("protocols").glob("*.toml"))}

_TOML_TYPE_NAMES: dict[type, str] = {
    str: "a string",
    float: "a float",
    int: "an integer",
    bool: "true or false",
    list: "an array of strings",
    dict: "a table",
}


def resolve_protocol(source: Protocol | StrPath | None, **settings: Any) -> Protocol:
    """Return the validated protocol from `source`, or the default one if that is None, with `settings` replaced."""
    if source is None:
        source = Protocol()
    elif not isinstance(source, Protocol):
        source = read_protocol(source)
    protocol = source.changed(**settings)
    protocol.check()
    return protocol


def read_protocol(source: StrPath) -> Protocol:
    """Read the built-in protocol or TOML file `source`. Relative paths in a file start from the file's directory."""
    path = BUILTIN_PROTOCOL_PATHS.get(source, Path(source)) if isinstance(source, str) else Path(source)
    if not path.is_file():
        raise GhfrError(
            f"There is no protocol {str(source)!r}. Pass a TOML file, or one of: {', '.join(BUILTIN_PROTOCOL_PATHS)}.",
            code=ErrorCode.NO_FILE,
        )
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        Protocol().changed(**values)  # reports a misspelled key, the likelier mistake, before any type error
        return Protocol().changed(**{key: _parse_setting(key, value, path.parent) for key, value in values.items()})
    except (ValueError, KeyError, TypeError) as error:
        raise GhfrError(f"The protocol file {path} is invalid: {error}.", code=ErrorCode.BAD_PROTOCOL) from error


def _parse_setting(key: str, value: Any, base_directory: Path) -> Any:
    """Convert the TOML `value` of `key` to the value of its `Protocol` field. Raise ValueError for a wrong type."""
    allowed_types = TOML_TYPES_BY_KEY[key]
    items = value if isinstance(value, list) else [value]
    has_invalid_item = isinstance(value, list) and not all(isinstance(item, str) for item in items)
    if type(value) not in allowed_types or has_invalid_item:
        expected = " or ".join(_TOML_TYPE_NAMES[allowed_type] for allowed_type in allowed_types)
        raise ValueError(f"{key} is {value!r}, but must be {expected}")
    if key in PATH_KEYS:
        return base_directory / value if isinstance(value, str) else [base_directory / item for item in items]
    if key == "methods":
        return format_method_specs(parse_method_specs(items, base_directory), base_directory)
    if key == "preset":
        presets = [
            deserialize_preset(add_default_backbone(json.loads(text))) if text.startswith("{") else text
            for text in items
        ]
        return presets[0] if len(presets) == 1 else presets
    return value
