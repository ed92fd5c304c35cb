"""The result of comparing a probe with one photo, with its score decomposed by channel, patch and facial region."""

from dataclasses import dataclass, field
from math import isnan
from typing import Any, Self, SupportsFloat

import numpy as np

from ghfr.model.model import Model
from ghfr.model.score_fusion import Explanation
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.masks import REGIONS
from ghfr.preprocessing.patch_grid import compute_patch_coverage
from ghfr.runtime.array_types import Float32Array
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.notices import Notice, serialize_notices

MIRRORED_NOTICE = Notice(
    "The patches match this photo better with the probe mirrored, so the mirrored score is used.", NoticeCode.MIRRORED
)
REMAINDER_REGION = "rest"  # the part of the face outside all named regions

# For each region, the (24, 19) fraction of each patch that it covers.
_COVERAGE_BY_REGION = {name: compute_patch_coverage(pixels) for name, pixels in REGIONS.items()}
# The same, normalized so that overlapping regions share a patch.
_WEIGHTS_BY_REGION = {
    name: coverage / np.maximum(sum(_COVERAGE_BY_REGION.values()), 1) for name, coverage in _COVERAGE_BY_REGION.items()
}


def round_score(score: SupportsFloat) -> float:
    """Return `score` rounded to six decimals, so that every interface reports the same value."""
    return round(float(score), 6)


def label_score_terms(model: Model, score_terms: Float32Array) -> dict[str, float]:
    """Return one photo's (n_terms,) float32 `score_terms`, rounded and keyed by the term names of `model`."""
    return dict(zip(model.fusion.term_names, map(round_score, score_terms), strict=True))


@dataclass(frozen=True, eq=False)
class Comparison:
    """The comparison of a probe with one photo.

    Each map is a (24, 19) float32 array with one value for each patch, and NaN where the patch was ignored. Maps have
    the probe's orientation, even if the match is mirrored.

    Attributes:
        probe: The probe's face, or the first one if several were fused.
        photo: The photo's face.
        score: The similarity score. Higher is more similar.
        channels: Each channel's term of the score, and any cohort normalization term as `correction`. They sum to
            the score.
        map: Each patch's contribution to the score. Its mean is the score.
        similarities: Each channel's unweighted map. That of `patches` is the G-HFR paper's similarity map.
        mirrored: Whether the patch channel matched the probe's mirror image.
        full_scale: The value in `map` that indicates a strong match, for scaling a colormap.
        notices: The caveats to show with the comparison.
    """

    probe: Face = field(repr=False)
    photo: Face = field(repr=False)
    score: float
    channels: dict[str, float]
    map: Float32Array = field(repr=False)
    similarities: dict[str, Float32Array] = field(repr=False)
    mirrored: bool
    full_scale: float
    notices: list[Notice]

    @classmethod
    def from_explanation(
        cls,
        model: Model,
        probes: list[Face],
        photo: Face,
        score: float,
        score_terms: dict[str, float],
        explanation: Explanation,
    ) -> Self:
        """Build a comparison from a score and its `explanation`.

        Args:
            model: The model that computed the score.
            probes: The faces of one person whose scores were averaged.
            photo: The face that they were compared with.
            score: The rounded score.
            score_terms: The rounded terms of the score, by name.
            explanation: The score's maps.

        Returns:
            The comparison, with the notices about `probes` and `photo`.
        """
        notices = [*model.get_probe_notices(probes), *photo.notices]
        if explanation.is_mirrored:
            notices.append(MIRRORED_NOTICE)
        return cls(
            probe=probes[0],
            photo=photo,
            score=score,
            channels=score_terms,
            map=explanation.score_map,
            similarities=explanation.channel_maps,
            mirrored=explanation.is_mirrored,
            full_scale=model.full_scale,
            notices=notices,
        )

    @property
    def regions(self) -> dict[str, float | None]:
        """The contribution of each region in `REGIONS`, and of the `rest` of the face. They sum to the score.

        A region that is more than half ignored has `None`, and its visible part counts toward `rest`.
        """
        visible_mask = ~np.isnan(self.map)
        weights_by_region = {
            name: _WEIGHTS_BY_REGION[name]
            for name, coverage in _COVERAGE_BY_REGION.items()
            if coverage[visible_mask].sum() >= coverage.sum() / 2
        }
        weights_by_region[REMAINDER_REGION] = 1 - sum(weights_by_region.values(), np.zeros(visible_mask.shape))
        contributions = {
            name: round(float((self.map * weights)[visible_mask].mean()), 4)
            for name, weights in weights_by_region.items()
        }
        return {name: contributions.get(name) for name in (*REGIONS, REMAINDER_REGION)}

    def to_json(self) -> dict[str, Any]:
        """Serialize the comparison.

        Returns:
            The object that `ghfr verify --json` prints.
        """
        return {
            "probe": self.probe.image,
            "photo": self.photo.image,
            "score": self.score,
            "channels": self.channels,
            "map": serialize_score_map(self.map),
            "mirrored": self.mirrored,
            "regions": self.regions,
            "similarities": {name: serialize_score_map(score_map) for name, score_map in self.similarities.items()},
            **serialize_notices(self.notices),
        }


def serialize_score_map(score_map: Float32Array) -> list[list[float | None]]:
    """Return the (24, 19) float32 `score_map` as nested lists, rounded to three decimals and with `None` for NaN."""
    return [[None if isnan(value) else round(value, 3) for value in row] for row in score_map.tolist()]
