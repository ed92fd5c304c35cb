"""The patch channel's hyperparameters, and fitting or loading the channel from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ghfr.channels.base import Collection, get_checked_array
from ghfr.channels.fitting_data import ROLES, FittingData, Pair, get_faces
from ghfr.channels.linalg import normalize_rows
from ghfr.channels.patches.channel import PatchChannel, limit_neighbor_counts
from ghfr.channels.patches.encoder import PatchEncoder
from ghfr.channels.patches.feature import Feature
from ghfr.channels.patches.layer_fusion import create_uniform_weights, fit_svm_weights
from ghfr.channels.patches.projection import Projection, fit_projections
from ghfr.channels.patches.sparse_template import SparseWeights
from ghfr.channels.patches.top_k_index import MAX_TOP_K
from ghfr.preprocessing.alignment import CROP_HEIGHT, CROP_WIDTH
from ghfr.runtime.array_types import NamedArrays
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError, check_setting
from ghfr.runtime.parallel import limit_blas_threads, parallel_map

MAX_LAYERS = 256
_MAX_PROJECTION_PAIRS = 128  # each gives 456 samples, and more do not improve accuracy


@dataclass(frozen=True)
class Patches:
    """The settings of the patch channel, which implements G-HFR.

    Attributes:
        features: The descriptors and their settings. Each K of each feature is one layer.
        fusion: How the layers' scores are combined: `"sum"` for their mean, or `"svm"` for the paper's linear SVM.
        mirror: Score each probe and its mirror image, and take the higher score.
        share: The channel's relative fusion weight.
        kept: The number of weights that a photo keeps in each patch, or None for all. It shrinks the index, and lets
            the network prefilter a large gallery. Without a network, a search takes several times as long with it.
    """

    features: tuple[Feature, ...]
    fusion: Literal["sum", "svm"] = "sum"
    mirror: bool = False
    share: float = 1
    kept: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.features, Sequence):
            message = f"features is {self.features!r}; give a tuple of features, as in Patches((feature,))."
            raise GhfrError(message, code=ErrorCode.BAD_SETTING)
        check_setting("The number of layers in `features`", self.layers, 1, MAX_LAYERS)
        if self.kept is not None:
            check_setting("kept", self.kept, 2, MAX_TOP_K, is_integer=True)
        if self.fusion not in ("sum", "svm"):
            raise GhfrError(f"fusion is {self.fusion!r}; give 'sum' or 'svm'.", code=ErrorCode.BAD_SETTING)

    @property
    def layers(self) -> int:
        """The number of layers in a template."""
        return _count_layers(self.features)

    def require(self) -> None:
        """Raise `GhfrError` if a descriptor's output is invalid."""
        for feature in self.features:
            feature.validate_descriptor()

    def fit(self, data: FittingData, /) -> PatchChannel:
        """Fit the descriptor projections and, for SVM fusion on real pairs, the layer weights.

        Args:
            data: Its `references` become the representation set. Its `real` is False for synthesized probes.

        Returns:
            The fitted channel.
        """
        features = limit_neighbor_counts(self.features, len(data.references) - 1)
        projections_by_role = zip(*_fit_projections(features, data.references), strict=True)
        encoders = {
            role: PatchEncoder(
                features, projections, np.array([face.crop for face in get_faces(data.references, role)])
            )
            for role, projections in zip(ROLES, projections_by_role, strict=True)
        }
        channel = PatchChannel(encoders, create_uniform_weights(_count_layers(features)), self.mirror, self.kept)
        # The scores of synthesized probes do not predict those of real ones.
        return _fit_layer_weights(channel, data) if self.fusion == "svm" and data.real else channel

    def load(self, arrays: NamedArrays) -> tuple[PatchChannel, list[SparseWeights]]:
        """Return the channel and the cohort that are stored in `arrays`, with the representation set's crops."""
        reference_count = len(arrays["photo.crops"])
        features = limit_neighbor_counts(self.features, reference_count - 1)
        encoders = {
            role: PatchEncoder(
                features,
                [_load_projection(arrays, f"{role}.{i}", feature) for i, feature in enumerate(features)],
                get_checked_array(arrays, f"{role}.crops", np.uint8, reference_count, CROP_HEIGHT, CROP_WIDTH),
            )
            for role in ROLES
        }
        layer_weights = get_checked_array(arrays, "fusion", np.float32, _count_layers(features))
        channel = PatchChannel(encoders, layer_weights, self.mirror, self.kept)
        return channel, _load_cohort(arrays, channel.view_count * channel.key_count)


def _count_layers(features: Sequence[Feature]) -> int:
    return sum(len(feature.neighbours) for feature in features)


def _fit_projections(
    features: Sequence[Feature], pairs: Sequence[Pair]
) -> list[tuple[Projection | None, Projection | None]]:
    """Return the photo and probe projections of each feature, fitted on an evenly spaced sample of `pairs`."""
    sampled_pairs = pairs[:: -(-len(pairs) // _MAX_PROJECTION_PAIRS)]

    def fit_feature(feature: Feature) -> tuple[Projection | None, Projection | None]:
        if feature.dimensions is None:
            return None, None
        photos = np.concatenate(
            [normalize_rows(feature.compute_descriptors(pair.photo.crop)) for pair in sampled_pairs]
        )
        probes = np.concatenate(
            [normalize_rows(feature.compute_descriptors(pair.probe.crop)) for pair in sampled_pairs]
        )
        return fit_projections(photos, probes, feature.dimensions)

    with limit_blas_threads():
        return list(parallel_map(fit_feature, features))


def _fit_layer_weights(channel: PatchChannel, data: FittingData) -> PatchChannel:
    """Return `channel` with the weights of an SVM on the layer scores of `data.fusion_pairs`."""
    for role in ROLES:
        channel.prepare(role)
    photos, probes = (data.encode_leave_one_out(channel.encode, data.fusion_pairs, role) for role in ROLES)
    collection = Collection(len(photos), channel.index(photos))
    scores = np.stack([channel.score_layers(collection, probe, None)[0] for probe in probes], axis=1)
    return replace(channel, layer_weights=fit_svm_weights(scores, np.eye(len(photos), dtype=bool)))


def _load_projection(arrays: NamedArrays, prefix: str, feature: Feature) -> Projection | None:
    if feature.dimensions is None:
        return None
    axes = get_checked_array(arrays, f"{prefix}.axes", np.float32, -1, feature.dimensions)
    return Projection(axes, get_checked_array(arrays, f"{prefix}.offset", np.float32, feature.dimensions))


def _load_cohort(arrays: NamedArrays, key_count: int) -> list[SparseWeights]:
    if "cohort.ends" not in arrays:
        return []
    keys = get_checked_array(arrays, "cohort.keys", np.int32, -1)
    weights = get_checked_array(arrays, "cohort.weights", np.uint8, len(keys))
    if keys.min(initial=0) < 0 or keys.max(initial=0) >= key_count:
        raise ValueError(f"cohort.keys has values outside the range from 0 to {key_count - 1}")
    boundaries = arrays["cohort.ends"][:-1]
    return list(map(SparseWeights, np.split(keys, boundaries), np.split(weights, boundaries), strict=True))
