"""Evaluating a metadata filter on a list of values, without a gallery."""

import re

from ghfr.inputs.text_normalization import normalize_metadata_value
from ghfr.metadata.column_types import Column, infer_column_type
from ghfr.search.metadata_filter import FilterEvaluator, FilterResult


class SingleColumnCatalog:
    """A stub `MetadataSource` with one column, in which subject `i` has `values[i]`. Its type may be inferred."""

    def __init__(self, column_name, values, column_type=None):
        self._subject_ids_by_value = {}
        for subject_id, value in enumerate(map(normalize_metadata_value, values)):
            if value is not None:
                self._subject_ids_by_value.setdefault(value, []).append(subject_id)
        self._column = Column(column_name, column_type or infer_column_type(column_name, self._subject_ids_by_value))
        self._max_subject_id = len(values) - 1

    def get_state_token(self):
        return 0

    def get_max_subject_id(self):
        return self._max_subject_id

    def get_columns(self):
        return {self._column.name: self._column}

    def get_subject_ids_by_value(self, column_name):
        return self._subject_ids_by_value


def evaluate_condition(condition, *values, column_type=None) -> FilterResult:
    """Return the result of the filter `condition` on a catalog in which subject `i` has `values[i]`."""
    column_name = re.match(r"\w+", condition)[0]
    return FilterEvaluator()(SingleColumnCatalog(column_name, values, column_type), [condition])
