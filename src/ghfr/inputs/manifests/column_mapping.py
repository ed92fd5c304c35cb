"""The `Layout` type, which maps another system's table to a manifest, and the in-memory table type `Upload`."""

import codecs
import csv
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from ghfr.inputs.text_normalization import casefold_text, normalize_column_name
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import StrPath

COLUMN_TYPES = ("text", "number", "date", "height")
DATE_ORDERS = ("dmy", "mdy")
_JSON_KEYS = frozenset({"path", "subject", "rows", "folder", "sheet", "types", "date_order"})


class Upload(NamedTuple):
    """An in-memory CSV file or workbook. The extension of `name` identifies the format of `content`."""

    name: str
    content: bytes


class RowCondition(NamedTuple):
    """A requirement that a row's cell in `column` is one of the casefolded `values` or, if `is_negated`, none."""

    column: str
    values: set[str]
    is_negated: bool


@dataclass(frozen=True)
class Layout:
    """The columns and rows to read from a table, and the types of its cells. A gallery stores all but `encoding`.

    Attributes:
        path: The column of the photos' file paths. The default is `path`.
        subject: The column of the subjects' names. The default is `subject`.
        rows: Conditions such as `"View=FRONT"`, `"View=FRONT,F"` or `"Status!=void"`, all of which a row must meet.
        folder: The base directory of relative paths. The default is the table's directory.
        sheet: The worksheet to read, if several have a path column.
        encoding: The encoding of a text file. The default is UTF-8.
        types: `"text"`, `"number"`, `"date"` or `"height"` by column name, overriding the inferred type.
        date_order: `"dmy"` or `"mdy"`, for columns in which the order of day and month is ambiguous.

    Raises:
        GhfrError: `rows`, `encoding`, `types` or `date_order` is invalid.
    """

    path: str | None = None
    subject: str | None = None
    rows: tuple[str, ...] = ()
    folder: StrPath | None = None
    sheet: str | None = None
    encoding: str | None = None
    types: Mapping[str, str] = field(default_factory=dict, hash=False)
    date_order: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", (self.rows,) if isinstance(self.rows, str) else tuple(self.rows))
        types = {normalize_column_name(name): casefold_text(column_type) for name, column_type in self.types.items()}
        object.__setattr__(self, "types", types)
        for column_type in types.values():
            if column_type not in COLUMN_TYPES:
                message = f"`Layout.types` has the type {column_type!r}; expected one of: {', '.join(COLUMN_TYPES)}."
                raise GhfrError(message, code=ErrorCode.BAD_SETTING)
        if self.date_order not in (None, *DATE_ORDERS):
            message = f"`Layout.date_order` is {self.date_order!r}; expected dmy or mdy."
            raise GhfrError(message, code=ErrorCode.BAD_SETTING)
        try:
            "".encode(self.codec)  # also rejects codecs that are not text encodings
        except LookupError as error:
            message = f"`Layout.encoding` is {self.encoding!r}; expected an encoding such as cp1252, latin-1 or utf-16."
            raise GhfrError(message, code=ErrorCode.BAD_SETTING) from error
        self.parse_conditions()

    @property
    def codec(self) -> str:
        """The Python codec for `encoding`. For UTF-8, it accepts a byte order mark."""
        return "utf-8-sig" if codecs.lookup(self.encoding or "utf-8").name == "utf-8" else str(self.encoding)

    @property
    def path_column(self) -> str:
        """The normalized name of the path column."""
        return normalize_column_name(self.path or "path")

    @property
    def subject_column(self) -> str:
        """The normalized name of the subject column."""
        return normalize_column_name(self.subject or "subject")

    def parse_conditions(self) -> list[RowCondition]:
        """Parse `rows`.

        Returns:
            The column, values and negation of each non-empty condition.
        """
        return [_parse_condition(text) for text in self.rows if text]

    def with_defaults(self, defaults: Layout) -> Self:
        """Fill the unset fields of this layout from `defaults`.

        Args:
            defaults: The gallery's stored layout. If `path` names a different column, the table comes from another
                system, and only the default `types` and `date_order` apply.

        Returns:
            The merged layout.
        """
        if self.path and self.path_column != defaults.path_column:
            defaults = Layout(types=defaults.types, date_order=defaults.date_order)
        return replace(
            self,
            path=defaults.path if self.path is None else self.path,
            subject=defaults.subject if self.subject is None else self.subject,
            rows=self.rows or defaults.rows,
            folder=defaults.folder if self.folder is None else self.folder,
            sheet=defaults.sheet if self.sheet is None else self.sheet,
            encoding=defaults.encoding if self.encoding is None else self.encoding,
            types={**defaults.types, **self.types},
            date_order=self.date_order or defaults.date_order,
        )

    def to_json(self) -> dict[str, Any]:
        """Serialize this layout as a gallery stores it.

        Returns:
            The non-empty fields, with `folder` as an absolute path. `encoding` is omitted, because a stored encoding
            would decode a later UTF-8 file incorrectly without an error.
        """
        data = {
            "path": self.path,
            "subject": self.subject,
            "rows": [condition for condition in self.rows if condition],
            "folder": str(Path(self.folder).absolute()) if self.folder else None,
            "sheet": self.sheet,
            "types": self.types,
            "date_order": self.date_order,
        }
        return {key: value for key, value in data.items() if value}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        """Deserialize a stored layout.

        Args:
            data: The result of `to_json`.

        Returns:
            The layout, with defaults for the absent keys.

        Raises:
            GhfrError: `data` has an unknown key. Ignoring a corrupt key could select different rows.
        """
        if unknown_keys := data.keys() - _JSON_KEYS:
            message = f"The stored layout is damaged: it has the unknown key {min(unknown_keys)!r}."
            raise GhfrError(message, code=ErrorCode.DAMAGED)
        return cls(
            path=data.get("path"),
            subject=data.get("subject"),
            rows=data.get("rows", ()),
            folder=data.get("folder"),
            sheet=data.get("sheet"),
            types=data.get("types", {}),
            date_order=data.get("date_order"),
        )


def _parse_condition(text: str) -> RowCondition:
    column_text, equals_sign, values_text = text.partition("=")
    column = normalize_column_name(column_text.removesuffix("!"))
    if not equals_sign or not column:
        message = f"`Layout.rows` has the condition {text!r}; expected COLUMN=VALUE, as in View=FRONT."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING)
    values = next(csv.reader([" ".join(values_text.split())], skipinitialspace=True)) or [""]
    return RowCondition(column, set(map(casefold_text, values)), is_negated=column_text.endswith("!"))
