"""Excluding subjects from a search by their metadata.

A condition excludes a subject only if they have a comparable value and none of their photos' values satisfies it.
Records are often incomplete or inconsistent, and an examiner never sees a subject who is wrongly excluded.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import NamedTuple, Protocol

import numpy as np

from ghfr.metadata import categorical_matching
from ghfr.metadata.attributes import is_missing_code
from ghfr.metadata.column_types import Column
from ghfr.runtime.array_types import BoolArray
from ghfr.runtime.codes import ErrorCode, NoticeCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.notices import Notice
from ghfr.search.filter_parser import FILTER_SYNTAX_HINT, Condition, Option, parse_condition

MAX_CONDITION_COUNT = 32
MAX_CONDITION_LENGTH = 2000  # characters
_MAX_CACHED_CONDITIONS = 2 * MAX_CONDITION_COUNT
_MAX_VALUES_FOR_SUGGESTION = 1000  # a column with more distinct values is not searched for a similar spelling

ColumnIndex = dict[str, list[int]]  # the ids of the subjects who have each casefolded value of one column


class MetadataSource(Protocol):
    """The catalog queries that filters need."""

    def get_state_token(self) -> Hashable:
        """Return a value that changes whenever the gallery does."""
        ...

    def get_max_subject_id(self) -> int:
        """Return the highest subject id that was ever assigned."""
        ...

    def get_columns(self) -> dict[str, Column]:
        """Return the metadata columns by name."""
        ...

    def get_subject_ids_by_value(self, column_name: str, /) -> ColumnIndex:
        """Return the ids of the subjects who have each value of the column `column_name`."""
        ...


class ConditionResult(NamedTuple):
    """The result of one condition. Both masks are (max_subject_id + 1,) bool arrays, indexed by subject id."""

    has_value_mask: BoolArray
    excluded_mask: BoolArray
    notices: list[Notice]


@dataclass(frozen=True, eq=False)
class FilterResult:
    """The result of all of a filter's conditions.

    Attributes:
        results_by_condition: Each condition's result.
        excluded_mask: A (max_subject_id + 1,) bool array that is true for the subjects whom any condition excludes.
    """

    results_by_condition: dict[Condition, ConditionResult]
    excluded_mask: BoolArray

    def get_missing_columns(self, subject_id: int) -> tuple[str, ...]:
        """Return the names of the filtered columns in which the subject `subject_id` has no comparable value."""
        column_names = (
            condition.column.name
            for condition, result in self.results_by_condition.items()
            if not result.has_value_mask[subject_id]
        )
        return tuple(dict.fromkeys(column_names))

    @property
    def where(self) -> tuple[str, ...]:
        """The conditions' texts, with normalized whitespace and without duplicates."""
        return tuple(condition.text for condition in self.results_by_condition)

    @property
    def notices(self) -> list[Notice]:
        """A notice for each option that no record matches."""
        return [notice for result in self.results_by_condition.values() for notice in result.notices]


@dataclass
class _FilterCache:
    """The intermediate results that are valid in one state of the catalog."""

    catalog_state: Hashable
    last_parsed: tuple[tuple[str, ...], tuple[Condition, ...]] = ((), ())  # a filter's texts and its conditions
    indexes_by_column: dict[str, ColumnIndex] = field(default_factory=dict)
    results_by_condition: dict[Condition, ConditionResult] = field(default_factory=dict)


class FilterEvaluator:
    """Evaluates filters, and caches parsed conditions, column indexes and recent results until the catalog changes.

    Threads may share an instance: a race only repeats a computation.
    """

    def __init__(self) -> None:
        self._cache = _FilterCache(catalog_state=None)

    def parse_filter(self, catalog: MetadataSource, where: Sequence[str]) -> tuple[Condition, ...]:
        """Validate the condition texts `where` against `catalog`.

        Returns:
            The conditions. A following evaluation of `where` reuses them, unless the catalog has changed in between.
        """
        return _parse_with_cache(self._get_cache(catalog), catalog, where) if where else ()

    def __call__(self, catalog: MetadataSource, where: Sequence[str]) -> FilterResult:
        """Evaluate the condition texts `where`, of which there must be at least one, on all subjects in `catalog`."""
        cache = self._get_cache(catalog)
        cached_results = cache.results_by_condition
        results = {}
        for condition in _parse_with_cache(cache, catalog, where):
            column_name = condition.column.name
            if column_name not in cache.indexes_by_column:
                cache.indexes_by_column[column_name] = catalog.get_subject_ids_by_value(column_name)
            if condition in cached_results:
                results[condition] = cached_results[condition]
            else:
                column_index = cache.indexes_by_column[column_name]
                results[condition] = _evaluate_condition(condition, column_index, catalog.get_max_subject_id())
        cache.results_by_condition = dict(list((cached_results | results).items())[-_MAX_CACHED_CONDITIONS:])
        return FilterResult(results, np.any([result.excluded_mask for result in results.values()], axis=0))

    def _get_cache(self, catalog: MetadataSource) -> _FilterCache:
        catalog_state, cache = catalog.get_state_token(), self._cache
        if cache.catalog_state != catalog_state:
            cache = self._cache = _FilterCache(catalog_state)
        return cache


def parse_conditions(where: Sequence[str], columns: Mapping[str, Column]) -> list[Condition]:
    """Parse the condition texts `where` for a gallery that has `columns`.

    Returns:
        One condition for each text, in order.

    Raises:
        GhfrError: If there are too many conditions, or one is too long or invalid.
    """
    max_length = max(map(len, where), default=0)
    if len(where) > MAX_CONDITION_COUNT or max_length > MAX_CONDITION_LENGTH:
        message = (
            f"A search takes up to {MAX_CONDITION_COUNT} filters of {MAX_CONDITION_LENGTH:,} characters each, "
            f"but this one has {len(where):,}, and the longest has {max_length:,} characters."
        )
        raise GhfrError(message, code=ErrorCode.BAD_FILTER)
    conditions = []
    for text in where:
        try:
            conditions.append(parse_condition(text, columns))
        except ValueError as error:
            message = f"Cannot filter by {text!r}: {error}. {FILTER_SYNTAX_HINT} {_describe_columns(columns)}"
            raise GhfrError(message, code=ErrorCode.BAD_FILTER, about=text) from error
    return conditions


def _parse_with_cache(cache: _FilterCache, catalog: MetadataSource, where: Sequence[str]) -> tuple[Condition, ...]:
    cached_where, conditions = cache.last_parsed
    if cached_where != tuple(where):
        conditions = tuple(parse_conditions(where, catalog.get_columns()))
        cache.last_parsed = tuple(where), conditions
    return conditions


def _describe_columns(column_names: Collection[str]) -> str:
    if column_names:
        return f"The gallery's columns are: {', '.join(column_names)}."
    return "The gallery has no metadata, which comes from a manifest's extra columns at enrollment."


def _evaluate_condition(condition: Condition, column_index: ColumnIndex, max_subject_id: int) -> ConditionResult:
    condition = condition.rejoin_options(column_index)
    comparable_index = {value: ids for value, ids in column_index.items() if condition.is_comparable(value)}
    matches_by_option = {option: condition.match_values(option, comparable_index) for option in condition.options}
    unmatched_options = [option for option, matches in matches_by_option.items() if True not in matches]
    # An unknown word may be a misspelling of any value in the column, so the condition then excludes nobody.
    is_disabled = not condition.is_negated and any(
        _is_unknown_word(condition.column.name, option) for option in unmatched_options
    )

    passing_ids: list[int] = []
    failing_ids: list[int] = []
    for subject_ids, *matches in zip(comparable_index.values(), *matches_by_option.values(), strict=True):
        # An uncertain match, which is None, passes either way.
        is_passing = True not in matches if condition.is_negated else (True in matches or None in matches)
        if is_passing or is_disabled:
            passing_ids += subject_ids
        else:
            failing_ids += subject_ids
    passing_mask, failing_mask = np.zeros((2, max_subject_id + 1), bool)
    passing_mask[passing_ids] = True
    failing_mask[failing_ids] = True

    notices = [
        _create_unmatched_notice(condition, option, comparable_index, is_disabled=is_disabled)
        for option in unmatched_options
    ]
    return ConditionResult(passing_mask | failing_mask, failing_mask & ~passing_mask, notices)


def _is_unknown_word(column_name: str, option: Option) -> bool:
    """Return whether `option` is a word that is neither in the column's vocabulary nor a missing-value code."""
    return (
        isinstance(option, str)
        and not categorical_matching.parse_categories(column_name, option)
        and not is_missing_code(column_name, option)
    )


def _create_unmatched_notice(
    condition: Condition, option: Option, values: Collection[str], *, is_disabled: bool
) -> Notice:
    if len(condition.options) > 1 or condition.is_negated:
        text = f"No record has the value {str(option)!r} in the filter {condition.text}"
    else:
        text = f"No record meets the filter {condition.text}"
    text += ", so that filter removed nobody." if is_disabled else "."
    if isinstance(option, str) and len(values) <= _MAX_VALUES_FOR_SUGGESTION:
        for similar_value in get_close_matches(option, values, n=1):
            text += f" Did you mean {similar_value!r}?"
    return Notice(text, NoticeCode.FILTER_UNMET)
