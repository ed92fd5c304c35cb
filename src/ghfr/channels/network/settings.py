"""The network channel's hyperparameters, and fitting or loading the channel from them."""

from dataclasses import dataclass

import numpy as np

from ghfr.backbones.base import Backbone, TunableBackbone, get_cell_count
from ghfr.backbones.sface import SFACE
from ghfr.channels.base import get_checked_array
from ghfr.channels.fitting_data import ROLES, FittingData, Role, get_faces
from ghfr.channels.linalg import fit_cross_modal_axes, project_vectors
from ghfr.channels.network.channel import NetworkChannel, ProbeFeatures, compute_unit_cell_embeddings
from ghfr.channels.network.feature_map_geometry import estimate_canonical_landmarks
from ghfr.channels.network.occlusion_compensation import count_regressors
from ghfr.channels.network.test_time_augmentation import extract_feature_map
from ghfr.runtime.array_types import Float32Array, Float64Array, NamedArrays
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError, check_setting
from ghfr.runtime.parallel import limit_blas_threads, map_batches

_MAX_PROJECTION_PAIRS = 300  # each gives one sample for each cell
_PROJECTION_SHRINKAGE = 20
_WITHIN_SUBJECT_SHRINKAGE = 3
_BETWEEN_SUBJECT_POWER = 0.25  # of the photos' covariance, by which embeddings are scaled


@dataclass(frozen=True)
class Network:
    """The settings of the network channel.

    Attributes:
        dimensions: The length of each cell's local feature vector.
        parts: The local features' fraction of the channel's score. The embedding has the rest.
        share: The channel's relative fusion weight.
        backbone: The face recognition network.
    """

    dimensions: int = 64
    parts: float = 0.5
    share: float = 1
    backbone: Backbone = SFACE

    def __post_init__(self) -> None:
        if isinstance(self.backbone, type) or not isinstance(getattr(self.backbone, "name", None), str):
            message = f"backbone is {self.backbone!r}; give an instance that implements Backbone, with a `name`."
            raise GhfrError(message, code=ErrorCode.BAD_SETTING)
        check_setting("dimensions", self.dimensions, 1, self.backbone.feature_depth, is_integer=True)
        check_setting("parts", self.parts, 0, 1)
        if self.backbone.name == SFACE.name and self.backbone is not SFACE:
            message = f"The backbone's name is {SFACE.name!r}, which a model file reserves for the built-in network."
            raise GhfrError(f"{message} Give it another name.", code=ErrorCode.BAD_SETTING)

    def require(self) -> None:
        """Raise `GhfrError` if the backbone's weights are unavailable."""
        self.backbone.ensure_available()

    def fit(self, data: FittingData, /) -> NetworkChannel:
        """Fit the projection, the metric and the means.

        Args:
            data: Its `references` are the pairs to fit on. Its `real` is False for synthesized probes.

        Returns:
            The fitted channel, which has no occlusion offsets.
        """
        backbone, landmarks = self.backbone, estimate_canonical_landmarks(get_faces(data.references, "photo"))

        def extract_feature_maps(role: Role) -> Float32Array:
            feature_maps = map_batches(
                f"Extracting features of the {role}s",
                lambda batch: [extract_feature_map(backbone, face, role, landmarks) for face in batch],
                get_faces(data.references, role),
            )
            return np.array([*feature_maps])

        maps_by_role = [extract_feature_maps(role) for role in ROLES]
        with limit_blas_threads():
            stride = -(-len(data.references) // _MAX_PROJECTION_PAIRS)
            photo_rows, probe_rows = (
                (maps[::stride] - maps.mean(axis=0)).reshape(-1, backbone.feature_depth) for maps in maps_by_role
            )
            projection = fit_cross_modal_axes(photo_rows, probe_rows, self.dimensions, _PROJECTION_SHRINKAGE)
            photo_cells, probe_cells = (compute_unit_cell_embeddings(backbone, maps) for maps in maps_by_role)
            metric = _fit_metric(photo_cells.sum(axis=1), probe_cells.sum(axis=1), has_real_pairs=data.real)
        return NetworkChannel(
            backbone=backbone,
            local_feature_weight=self.parts,
            canonical_landmarks=landmarks,
            local_projection=projection,
            metric=metric,
            embedding_means=np.array([photo_cells.mean(axis=0), probe_cells.mean(axis=0)]),
            local_feature_means=np.array([project_vectors(maps.mean(axis=0), projection) for maps in maps_by_role]),
            occlusion_offsets=np.zeros(self._occlusion_offsets_shape, np.float32),
        )

    def load(self, arrays: NamedArrays) -> tuple[NetworkChannel, list[ProbeFeatures]]:
        """Return the channel and the cohort that are stored in `arrays`."""
        backbone, dimensions = self.backbone, self.dimensions
        cell_count, size = get_cell_count(backbone), backbone.embedding_size

        def get_floats(name: str, *shape: int) -> Float32Array:
            return np.asarray(get_checked_array(arrays, name, np.float32, *shape))

        channel = NetworkChannel(
            backbone=backbone,
            local_feature_weight=self.parts,
            canonical_landmarks=get_checked_array(arrays, "network.place", np.float64, 5, 2),
            local_projection=get_floats("network.axes", backbone.feature_depth, dimensions),
            metric=get_floats("network.metric", size, size),
            embedding_means=get_floats("network.identity_means", 2, cell_count, size),
            local_feature_means=get_floats("network.part_means", 2, cell_count, dimensions),
            occlusion_offsets=get_floats("network.shifts", *self._occlusion_offsets_shape),
            fine_tuned_backbone=self._load_fine_tuned_backbone(arrays),
        )
        embeddings = get_floats("cohort.identities", -1, 1, size)
        local_features = get_floats("cohort.parts", len(embeddings), cell_count, dimensions)
        return channel, list(map(ProbeFeatures, embeddings, local_features, strict=True))

    @property
    def _occlusion_offsets_shape(self) -> tuple[int, int, int]:
        backbone = self.backbone
        return count_regressors(backbone.grid_size), get_cell_count(backbone), backbone.embedding_size + self.dimensions

    def _load_fine_tuned_backbone(self, arrays: NamedArrays) -> TunableBackbone | None:
        if "network.change" not in arrays:
            return None
        if not isinstance(self.backbone, TunableBackbone):
            raise ValueError(f"it has fine-tuned weights, but the backbone {self.backbone.name!r} cannot be fine-tuned")
        weight_delta = get_checked_array(arrays, "network.change", np.float16, self.backbone.parameter_count)
        return self.backbone.with_weight_delta(weight_delta)


def _fit_metric(photos: Float32Array, probes: Float32Array, *, has_real_pairs: bool) -> Float32Array:
    """Return a (size, size) matrix that whitens the within-subject differences and amplifies between-subject ones.

    Row i of the (subjects, size) arrays `photos` and `probes` holds the embeddings of the same subject.
    """

    def compute_covariance_power(samples: Float32Array | Float64Array, power: float, shrinkage: float) -> Float64Array:
        eigenvalues, eigenvectors = np.linalg.eigh(np.cov(samples, rowvar=False))
        return np.asarray(eigenvectors * (eigenvalues / (eigenvalues.mean() or 1) + shrinkage) ** power)

    whitening = np.eye(photos.shape[1])
    if has_real_pairs:
        whitening = compute_covariance_power(photos - probes, -0.5, _WITHIN_SUBJECT_SHRINKAGE)
    return np.asarray(whitening @ compute_covariance_power(photos @ whitening, _BETWEEN_SUBJECT_POWER, 1), np.float32)
