"""A channel with its fusion weight and its z-normalization."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ghfr.channels.base import Channel, Collection
from ghfr.channels.linalg import compute_weighted_sum
from ghfr.model.template import FaceTemplate, get_features
from ghfr.runtime.array_types import BoolArray, Float32Array

COHORT_TERM_NAME = "correction"  # the key of the negated cohort offset in results


class WeightedChannel(NamedTuple):
    """A channel whose raw score s adds the term `scale · (s − non_mated_mean)` to the fused score.

    Attributes:
        fusion_weight: The channel's fraction of the fused score.
        scale: `fusion_weight` divided by the standard deviation of non-mated scores.
        non_mated_mean: The mean of non-mated scores, or 0 if scores are not z-normalized.
        name_suffix: Distinguishes it from an earlier channel with the same name.
    """

    channel: Channel[Any]
    fusion_weight: float = 1
    scale: float = 1
    non_mated_mean: float = 0
    name_suffix: str = ""

    @property
    def name(self) -> str:
        """The key of its features and of its term, which is unique within a model."""
        return self.channel.name + self.name_suffix

    def normalize_scores(self, raw_scores: Float32Array) -> Float32Array:
        """Convert `raw_scores` of any shape to this channel's term of the fused score."""
        return (raw_scores - np.float32(self.non_mated_mean)) * np.float32(self.scale)

    def score(self, photos: Collection, probes: Sequence[FaceTemplate], patch_mask: BoolArray | None) -> Float32Array:
        """Return this channel's (probes, photos) float32 term of the fused score."""
        return self.normalize_scores(self.channel.score(photos, get_features(probes, self.name), patch_mask))


def assign_unique_names(channels: Iterable[WeightedChannel]) -> tuple[WeightedChannel, ...]:
    """Return `channels` with a suffix such as " 2" on each name that an earlier one, or the cohort term, has."""
    name_counts, unique_channels = Counter([COHORT_TERM_NAME]), []
    for weighted in channels:
        name_counts[weighted.name] += 1
        count = name_counts[weighted.name]
        unique_channels.append(weighted._replace(name_suffix=f" {count}") if count > 1 else weighted)
    return tuple(unique_channels)


def sum_terms(terms: Sequence[Float32Array] | Float32Array) -> Float32Array:
    """Return the float32 sum over the first axis of `terms`, added in a fixed order."""
    return compute_weighted_sum(terms, np.ones(len(terms), np.float32))
