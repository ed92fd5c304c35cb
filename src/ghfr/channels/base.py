"""The protocols through which a model fits and uses its channels."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ghfr.channels.fitting_data import FittingData, Role
from ghfr.channels.reference_removal import ReferenceRemoval
from ghfr.preprocessing.aligned_face import Face
from ghfr.runtime.array_types import BoolArray, Float32Array, NamedArrays


class Collection(NamedTuple):
    """The template index of several photos.

    Attributes:
        size: The number of photos.
        arrays: Every channel's index arrays, by name.
    """

    size: int
    arrays: NamedArrays

    @classmethod
    def from_indexes(cls, size: int, indexes: Iterable[NamedArrays]) -> Collection:
        """Return a collection of `size` photos that combines `indexes`, the results of each channel's `index`."""
        return cls(size, {name: array for index in indexes for name, array in index.items()})


class Trace(NamedTuple):
    """One channel's scores of several photos, attributed to the 456 patches.

    Attributes:
        maps: (photos, 456) float32, in the probe's orientation. The mean over the unmasked patches is the score.
        mirrored: (photos,) bool, True where the score is that of the probe's mirror image.
    """

    maps: Float32Array
    mirrored: BoolArray


class SerializedProbe(NamedTuple):
    """A probe's features as a case stores them.

    Attributes:
        kind: A stored label of their type.
        arrays: The values that `Channel.deserialize_probe` receives.
    """

    kind: str
    arrays: Sequence[NDArray[Any]]


class DescriptorCache(Protocol):
    """Persistent storage for large arrays that can be recomputed from a model."""

    def read(self, arrays: Sequence[NDArray[Any]]) -> bool:
        """Fill `arrays` in place, and return whether they now hold valid cached values."""

    def write(self, arrays: Sequence[NDArray[Any]]) -> None:
        """Store `arrays`. A failure is ignored."""


class Channel[Features](Protocol):
    """A fitted matcher, whose scores a model fuses with those of its other channels. Threads may share it.

    `Features` is the type that it extracts from one face.
    The members from `is_row_indexed` on are optional, and have the defaults that they describe.
    """

    @property
    def name(self) -> str:
        """The key of its score in results. A model appends a number to a name that is already in use."""

    def prepare(self, side: Role) -> None:
        """Load what `encode` needs. It is called before `encode` runs on several threads.

        Args:
            side: `"photo"` or `"probe"`.
        """

    def encode(self, faces: Sequence[Face], side: Role, excluded: Sequence[int] = ()) -> list[Features]:
        """Extract the features of a small batch.

        Args:
            faces: The aligned faces.
            side: `"photo"` or `"probe"`.
            excluded: If not empty, the index of a reference subject whom each face must not use, or -1 for none.

        Returns:
            One value for each face.
        """

    def index(self, photos: Sequence[Features]) -> NamedArrays:
        """Build the arrays that a gallery stores.

        Args:
            photos: The features of each photo.

        Returns:
            The arrays by name. Prefix the names with the channel's, since all channels share one namespace.
        """

    def indexes_like(self, other: Channel[Any]) -> bool:
        """Return whether the index of the channel `other` is valid for this one too. False is always safe."""

    def merge(self, older: Collection, newer: Collection) -> NamedArrays:
        """Return this channel's arrays for the photos of `older` followed by those of `newer`."""

    def subset(self, photos: Collection, keep_mask: BoolArray, /) -> NamedArrays:
        """Return this channel's arrays for the `photos` that the (photos,) bool `keep_mask` selects."""

    def score(self, photos: Collection, probes: Sequence[Features], patch_mask: BoolArray | None, /) -> Float32Array:
        """Compare probes with photos. No score may depend on the other photos or probes.

        Args:
            photos: The index to search.
            probes: The features of each probe.
            patch_mask: (456,) bool, True for the patches to compare, or None for all.

        Returns:
            (probes, photos) float32 similarities.
        """

    def explain(
        self, photos: Collection, row_indices: Sequence[int], probe: Features, patch_mask: BoolArray | None, /
    ) -> Trace:
        """Attribute scores to patches.

        Args:
            photos: The index that was searched.
            row_indices: The positions in `photos` to explain.
            probe: The probe's features.
            patch_mask: As for `score`.

        Returns:
            One map for each of `row_indices`.
        """

    def to_arrays(self, cohort: Sequence[Features]) -> NamedArrays:
        """Return the arrays that a model file stores for this channel and the probe features in `cohort`."""

    @property
    def is_row_indexed(self) -> bool:
        """Whether each index array has one row for each photo. Prefiltering requires it. The default is False."""
        return False

    @property
    def is_in_prefilter(self) -> bool:
        """Whether `approximate_scores` is fast enough to run on all of a large gallery. The default is True."""
        return True

    def approximate_scores(
        self, indexes: Sequence[Collection], probe: Features, patch_mask: BoolArray | None, /
    ) -> Float32Array:
        """Estimate `score` for the prefilter. The default is the exact score.

        Args:
            indexes: Consecutive parts of a gallery.
            probe: The probe's features.
            patch_mask: (456,) bool, True for the patches to compare, or None for all.

        Returns:
            (photos,) float32 estimated similarities, for all `indexes` in order.
        """
        return np.concatenate([self.score(photos, [probe], patch_mask)[0] for photos in indexes])

    def index_cohort(self, cohort: Sequence[Features]) -> Any:
        """Return the probe features in `cohort` in the form that `score_cohort` takes. The default is unchanged."""
        return cohort

    def score_cohort(self, photos: Collection, cohort: Any, patch_mask: BoolArray | None, /) -> Float32Array:
        """Compare an indexed cohort of probes with photos.

        Args:
            photos: The index to search.
            cohort: The result of `index_cohort`.
            patch_mask: (456,) bool, True for the patches to compare, or None for all.

        Returns:
            (probes, photos) float32 similarities, equal to those of `score`.
        """
        return self.score(photos, cohort, patch_mask)

    def load_descriptor_cache(self, cache: DescriptorCache) -> None:
        """Read from `cache`, or compute and write, what `prepare("probe")` would compute. The default does nothing."""
        return

    def serialize_probe(self, probe: Features) -> SerializedProbe | None:
        """Return `probe` as arrays, or None if it must be encoded again. The default handles a single array."""
        return SerializedProbe("ndarray", [probe]) if isinstance(probe, np.ndarray) else None

    def deserialize_probe(self, arrays: Sequence[NDArray[Any]]) -> Any:
        """Return the features whose `arrays` came from `serialize_probe`."""
        return arrays[0]

    @property
    def min_reference_count(self) -> int:
        """The size below which `remove_subjects` must not shrink the representation set. The default is 0."""
        return 0

    def remove_subjects(self, removal: ReferenceRemoval) -> Channel[Features]:
        """Return this channel without its data on the subjects that `removal` drops. The default is unchanged."""
        return self

    def remove_subjects_from_probe(self, probe: Features, removal: ReferenceRemoval) -> Features:
        """Return `probe` as it is valid after `removal`. The default is unchanged."""
        return probe

    def remove_subjects_from_index(self, photos: Collection, removal: ReferenceRemoval) -> NamedArrays:
        """Return the arrays of `photos` that `removal` changes. The default is none."""
        return {}


class ChannelSettings(Protocol):
    """The hyperparameters of a channel, from which it is fitted or loaded.

    A model file identifies them by their `name` attribute, or by their class's name if they have none.
    """

    @property
    def share(self) -> float:
        """The channel's relative fusion weight, after each channel's scores are z-normalized."""

    def require(self) -> None:
        """Check, before any image is read, that the channel can be fitted.

        Raises:
            GhfrError: A setting is invalid, or a dependency is unavailable.
        """

    def fit(self, data: FittingData, /) -> Channel[Any]:
        """Fit the channel.

        Args:
            data: Its `references` and `training` are sequences of `Pair`. Its `real` is False for synthesized probes.

        Returns:
            The fitted channel.
        """

    def load(self, arrays: NamedArrays) -> tuple[Channel[Any], list[Any]]:
        """Restore the channel from a model file.

        Args:
            arrays: All arrays of the file, by name.

        Returns:
            The channel, and the cohort that its `to_arrays` was given.

        Raises:
            ValueError: The arrays do not match these settings.
        """


def get_checked_array(arrays: NamedArrays, name: str, dtype: type, *shape: int) -> Any:
    """Return `arrays[name]` after checking `dtype` and `shape`, since kernels check no bounds. A size of -1 is free."""
    array = arrays[name]
    has_shape = array.ndim == len(shape) and all(
        expected in (-1, actual) for expected, actual in zip(shape, array.shape, strict=True)
    )
    if array.dtype != dtype or not has_shape:
        raise ValueError(f"{name} is {array.dtype} {array.shape}, but the model expects {np.dtype(dtype)} {shape}")
    return array
