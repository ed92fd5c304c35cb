"""The features that a model extracts from one face."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ghfr.runtime.array_types import BoolArray

NO_MASK_KEY = b""


class FaceTemplate(NamedTuple):
    """Everything that a model compares of one face.

    Attributes:
        features: Each channel's features, by the channel's name.
        patch_mask: (patches,) bool, True for the patches to compare, or None for all.
    """

    features: Mapping[str, Any]
    patch_mask: BoolArray | None = None

    @property
    def mask_key(self) -> bytes:
        """A hashable value that is equal for templates with equal `patch_mask`."""
        return NO_MASK_KEY if self.patch_mask is None else self.patch_mask.tobytes()


def get_features(templates: Sequence[FaceTemplate], channel_name: str) -> list[Any]:
    """Return one channel's features from each of `templates`."""
    return [template.features[channel_name] for template in templates]
