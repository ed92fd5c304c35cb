"""The description of an erasure from a model's representation set."""

from dataclasses import dataclass

import numpy as np

from ghfr.runtime.array_types import BoolArray, UInt8Array

_BLANK_INTENSITY = 128


@dataclass(frozen=True, eq=False)
class ReferenceRemoval:
    """Which reference subjects remain after an erasure.

    Attributes:
        keep_mask: (references,) bool, True for each subject who remains. Their order is preserved.
        blank_count: The number of blank faces that follow them, so that the set keeps its minimum size.
    """

    keep_mask: BoolArray
    blank_count: int

    @property
    def reference_count(self) -> int:
        """The size of the new representation set, with its blank faces."""
        return int(self.keep_mask.sum()) + self.blank_count

    def filter_crops(self, crops: UInt8Array) -> UInt8Array:
        """Return the remaining rows of the (references, height, width) uint8 `crops`, followed by the blank faces."""
        padding = (0, self.blank_count), (0, 0), (0, 0)
        return np.pad(crops[self.keep_mask], padding, constant_values=_BLANK_INTENSITY)
