"""One repository for each table of the case database.

All tables have one layout: `id`, the indexed lookup columns, a JSON `body` with the other fields, a CRC-32 row checksum
in `seal`, and an optional binary `content`. The checksum is verified whenever a row is read.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

from zlib_ng.zlib_ng import crc32

from ghfr.gallery.storage.audit_context import is_current_user
from ghfr.gallery.storage.cases.rows import (
    AlertRow,
    CandidateRow,
    CaseChildRow,
    CaseRow,
    FileRow,
    PhotoLinkedRow,
    ProbeFeaturesRow,
    ProbeRow,
    ReviewRow,
    Row,
    SearchRow,
    ShortlistRow,
    UserRow,
)
from ghfr.gallery.storage.sqlite_connection import MAX_ROW_ID, Database
from ghfr.gallery.storage.sqlite_errors import create_corruption_error
from ghfr.inputs.text_normalization import casefold_text
from ghfr.runtime.errors import GhfrError


class Table[RowT: Row]:
    """A table of checksummed rows in the open transaction `database`. Lists of rows are in insertion order."""

    name: ClassVar[str]
    lookup_columns: ClassVar[tuple[str, ...]]
    row_type: type[RowT]

    def __init__(self, database: Database) -> None:
        self._database = database

    def create_schema(self) -> None:
        """Create the table, with an index on each lookup column."""
        lookup_columns = ", ".join(self.lookup_columns)
        columns = f"id INTEGER PRIMARY KEY AUTOINCREMENT, {lookup_columns}, body TEXT, seal INTEGER, content BLOB"
        self._database.execute(f"CREATE TABLE {self.name} ({columns})")
        for column in self.lookup_columns:
            self._database.execute(f"CREATE INDEX {self.name}_by_{column} ON {self.name} ({column})")

    def list_all(self) -> list[RowT]:
        """Return every row."""
        return self._select_rows()

    def find_by_id(self, row_id: int) -> RowT | None:
        """Return the row with `row_id`, or `None` if there is none."""
        return self._find_row(id=int(row_id)) if _is_valid_id(row_id) else None

    def has_id(self, row_id: int) -> bool:
        """Return whether a row has `row_id`, without reading it."""
        return bool(self._count_rows(id=row_id))

    def insert(self, row: RowT) -> RowT:
        """Store `row` under an id that has never been used, and return it with that id."""
        # The checksum covers the id, so it is chosen here and not by AUTOINCREMENT.
        sequence_id = self._database.fetch_value(
            "SELECT CAST(seq AS INTEGER) FROM sqlite_sequence WHERE name = ?", self.name
        )
        max_id = self._database.fetch_value(f"SELECT max(id) FROM {self.name}")
        return self.update(replace(row, id=max(sequence_id or 0, max_id or 0) + 1))

    def update(self, row: RowT) -> RowT:
        """Store `row` under its id with a new checksum, and return it."""
        body_fields = row.to_stored()
        key_columns = ["id", *self.lookup_columns]
        key_values = [body_fields.pop(column) for column in key_columns]
        content = body_fields.pop("content", None)
        body = json.dumps(body_fields)
        values = [*key_values, body, _compute_row_checksum(key_values, body, content), content]
        placeholders = ", ".join("?" * len(values))
        statement = f"REPLACE INTO {self.name} ({', '.join(key_columns)}, body, seal, content) VALUES ({placeholders})"
        self._database.execute(statement, *values)
        return row

    def delete(self, row_id: int) -> None:
        """Delete the row with `row_id`, if there is one."""
        self._delete_rows(id=row_id)

    def _select_rows(self, **conditions: object) -> list[RowT]:
        return [
            self.row_type.from_stored(keys | json.loads(body) | {"content": content})
            for keys, body, content in self._iter_verified_columns(conditions)
        ]

    def _find_row(self, **conditions: object) -> RowT | None:
        rows = self._select_rows(**conditions)
        return rows[0] if rows else None

    def _count_rows(self, **conditions: object) -> int:
        query = f"SELECT count(*) FROM {self.name} WHERE {_format_conditions(conditions)}"
        return int(self._database.fetch_value(query, *conditions.values()))

    def _delete_rows(self, **conditions: object) -> None:
        self._database.execute(f"DELETE FROM {self.name} WHERE {_format_conditions(conditions)}", *conditions.values())

    def _iter_verified_columns(
        self, conditions: Mapping[str, object]
    ) -> Iterator[tuple[dict[str, Any], str, bytes | None]]:
        """Yield the key columns, body and content of each row whose key columns equal `conditions`."""
        key_columns = ["id", *self.lookup_columns]
        query = f"""SELECT {", ".join(key_columns)}, body, content, seal FROM {self.name}
            WHERE {_format_conditions(conditions)} ORDER BY id"""
        for *key_values, body, content, checksum in self._database.execute(query, *conditions.values()):
            keys = dict(zip(key_columns, key_values, strict=True))
            # A corrupt index can return a row that does not match.
            is_match = all(keys[column] == value for column, value in conditions.items())
            if not is_match or checksum != _compute_row_checksum(key_values, body, content):
                raise create_corruption_error(
                    self._database.path, f"a row of the table {self.name} has a wrong checksum"
                )
            yield keys, body, content


class CaseChildTable[RowT: CaseChildRow](Table[RowT]):
    """A table whose rows each belong to one case."""

    def list_by_case(self, case_id: int) -> list[RowT]:
        """Return the rows of the case `case_id`."""
        return self._select_rows(case_id=case_id)

    def find_in_case(self, case_id: int, row_id: int) -> RowT | None:
        """Return the row with `row_id`, or `None` if the case `case_id` has no such row."""
        return self._find_row(case_id=case_id, id=row_id) if _is_valid_id(row_id) else None

    def count_by_case(self, case_id: int) -> int:
        """Return the row count of the case `case_id`."""
        return self._count_rows(case_id=case_id)

    def delete_by_case(self, case_id: int) -> None:
        """Delete the rows of the case `case_id`."""
        self._delete_rows(case_id=case_id)

    def verify_checksums(self, case_id: int) -> None:
        """Raise `GhfrError` if a row of the case `case_id` is corrupt. Only one row is in memory at a time."""
        for _ in self._iter_verified_columns({"case_id": case_id}):
            pass


class PhotoLinkedTable[RowT: PhotoLinkedRow](CaseChildTable[RowT]):
    """A table whose rows each refer to a catalog photo."""

    def list_by_photo(self, photo_id: int) -> list[RowT]:
        """Return the rows, in all cases, that refer to `photo_id`."""
        return self._select_rows(photo=photo_id)

    def relink_photo(self, photo_id: int, new_photo_id: int, new_photo_sha256: str) -> None:
        """Make the rows that refer to `photo_id` refer to `new_photo_id`."""
        for row in self.list_by_photo(photo_id):
            self.update(replace(row, photo_id=new_photo_id, photo_sha256=new_photo_sha256))

    def delete_by_photo(self, photo_id: int) -> None:
        """Delete the rows, in all cases, that refer to `photo_id`."""
        self._delete_rows(photo=photo_id)


class UserTable(Table[UserRow]):
    """The workbench's users. Names are compared without letter case and spacing."""

    name = "users"
    lookup_columns = ("folded", "token")
    row_type = UserRow

    def find_by_name(self, user_name: str) -> UserRow | None:
        """Return the user named `user_name`, or `None`."""
        return self._find_row(folded=casefold_text(user_name))

    def find_by_token_hash(self, token_hash: str) -> UserRow | None:
        """Return the user whose token has `token_hash`, or `None`."""
        return self._find_row(token=token_hash)


class CaseTable(Table[CaseRow]):
    """The cases. References are compared without letter case and spacing."""

    name = "cases"
    lookup_columns = ("folded",)
    row_type = CaseRow

    def find_by_reference(self, reference: str) -> CaseRow | None:
        """Return the case with `reference`, or `None`."""
        return self._find_row(folded=casefold_text(reference))

    def has_reference(self, reference: str) -> bool:
        """Return whether a case has `reference`, without reading it."""
        return bool(self._count_rows(folded=casefold_text(reference)))


class FileTable(CaseChildTable[FileRow]):
    """The cases' content-addressed files."""

    name = "files"
    lookup_columns = ("case_id", "sha256")
    row_type = FileRow

    def find_by_sha256(self, case_id: int, sha256: str) -> FileRow | None:
        """Return the file with `sha256` in the case `case_id`, or `None`."""
        return self._find_row(case_id=case_id, sha256=sha256)

    def has_sha256(self, case_id: int, sha256: str) -> bool:
        """Return whether the case `case_id` has a file with `sha256`, without reading it."""
        return bool(self._count_rows(sha256=sha256, case_id=case_id))


class ProbeTable(CaseChildTable[ProbeRow]):
    """The cases' probes."""

    name = "probes"
    lookup_columns = ("case_id", "mark")
    row_type = ProbeRow

    def list_by_subject(self, subject_digest: str) -> list[ProbeRow]:
        """Return the probes, in all cases, whose file name is attributed to `subject_digest`."""
        return self._select_rows(mark=subject_digest)


class ProbeFeaturesTable(CaseChildTable[ProbeFeaturesRow]):
    """The cached features of probes, at most one row for each."""

    name = "codes"
    lookup_columns = ("case_id", "probe")
    row_type = ProbeFeaturesRow

    def find_by_probe(self, probe_id: int) -> ProbeFeaturesRow | None:
        """Return the features of the probe `probe_id`, or `None`."""
        return self._find_row(probe=probe_id)

    def delete_by_probe(self, probe_id: int) -> None:
        """Delete the features of the probe `probe_id`."""
        self._delete_rows(probe=probe_id)


class SearchTable(CaseChildTable[SearchRow]):
    """The cases' stored searches."""

    name = "searches"
    lookup_columns = ("case_id",)
    row_type = SearchRow


class CandidateTable(PhotoLinkedTable[CandidateRow]):
    """The candidates of stored searches."""

    name = "candidates"
    lookup_columns = ("case_id", "search", "photo", "mark")
    row_type = CandidateRow

    def list_by_search(self, search: SearchRow) -> list[CandidateRow]:
        """Return the candidates of `search`, in rank order."""
        return self._select_rows(case_id=search.case_id, search=search.id)

    def delete_by_subject(self, subject_digest: str) -> None:
        """Delete the candidates, in all cases, that were listed under the name with `subject_digest`."""
        self._delete_rows(mark=subject_digest)


class ShortlistTable(PhotoLinkedTable[ShortlistRow]):
    """The entries of the probes' shortlists."""

    name = "shortlist"
    lookup_columns = ("case_id", "photo")
    row_type = ShortlistRow


class ReviewTable(CaseChildTable[ReviewRow]):
    """The cases' pending and submitted reviews."""

    name = "reviews"
    lookup_columns = ("case_id",)
    row_type = ReviewRow

    def list_pending_for_current_user(self, case_id: int | None = None) -> list[ReviewRow]:
        """Return the reviews that the current user has yet to submit, in the case `case_id` or in all cases."""
        reviews = self.list_all() if case_id is None else self.list_by_case(case_id)
        return [review for review in reviews if review.is_pending and is_current_user(review.reviewer)]

    def has_pending_for_current_user(self) -> bool:
        """Return whether the current user has a pending review in any case. A corrupt row hides no valid one."""
        for review_id in self._database.fetch_column("SELECT id FROM reviews"):
            with suppress(GhfrError):
                review = self.find_by_id(review_id)
                if review and review.is_pending and is_current_user(review.reviewer):
                    return True
        return False


class AlertTable(PhotoLinkedTable[AlertRow]):
    """The alerts of reverse searches."""

    name = "alerts"
    lookup_columns = ("case_id", "photo")
    row_type = AlertRow


def _is_valid_id(row_id: object) -> bool:
    return isinstance(row_id, Integral) and 0 <= int(row_id) <= MAX_ROW_ID


def _format_conditions(conditions: Mapping[str, object]) -> str:
    return " AND ".join(f"{column} = ?" for column in conditions) or "1"


def _compute_row_checksum(key_values: Sequence[object], body: object, content: object) -> int:
    """Return the CRC-32 of a row. The columns of a corrupt row may have any type."""
    text_checksum = crc32(ascii([*key_values, body]).encode())
    return int(crc32(content if isinstance(content, bytes) else b"", text_checksum))
