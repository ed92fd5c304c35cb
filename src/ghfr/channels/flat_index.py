"""An index that stores one fixed-length row for each photo."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ghfr.channels.base import Collection
from ghfr.runtime.array_types import BoolArray, NamedArrays


class FlatIndex:
    """A mixin that implements `index`, `merge` and `subset` for row-indexed arrays.

    Attributes:
        array_names: The stored names of the arrays. By default `index` stacks the features into the first.
    """

    array_names: ClassVar[tuple[str, ...]]

    @property
    def is_row_indexed(self) -> bool:
        """Always True."""
        return True

    def index(self, photos: Sequence[Any]) -> NamedArrays:
        """Stack the features of `photos` into one array."""
        return {self.array_names[0]: np.array(photos)}

    def merge(self, older: Collection, newer: Collection) -> NamedArrays:
        """Concatenate the rows of `older` and `newer`."""
        return {name: np.concatenate([older.arrays[name], newer.arrays[name]]) for name in self.array_names}

    def subset(self, photos: Collection, keep_mask: BoolArray, /) -> NamedArrays:
        """Return the rows of `photos` that `keep_mask` selects."""
        return {name: photos.arrays[name][keep_mask] for name in self.array_names}
