"""Callables that build a `Matcher` for one partition.

They are dataclasses rather than closures so that they can be pickled and sent to Dask workers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ghfr.channels.embedding.channel import EmbeddingSettings
from ghfr.channels.embedding.embedders import Embedder, load_onnx_embedders
from ghfr.channels.fitting_data import FittingData, Pair
from ghfr.evaluation.baselines import EmbedderMatcher
from ghfr.evaluation.split_runner import Matcher, PartitionData
from ghfr.model.fine_tuning import FineTuningSettings
from ghfr.model.fitting import fit_model, fit_without_pairs, resolve_embedding
from ghfr.model.model import Model
from ghfr.model.presets import Preset

_MAX_CALIBRATION_PAIRS = 100  # on which the input range of an ONNX network is selected


@dataclass(frozen=True)
class ModelFactory:
    """Fits a ghfr model with `preset` on each partition."""

    preset: Preset
    embedding: Embedder | Path | None = None
    embedding_share: float | None = None
    tuning: FineTuningSettings | None = None

    def __call__(self, data: PartitionData) -> Matcher:
        """Return a model that is fitted on the pairs of `data`, or on its unpaired photos if it has any."""
        if data.unpaired_photos:
            return fit_without_pairs(
                data.unpaired_photos, preset=self.preset, modality=data.modality, aligned=data.is_aligned
            )
        return fit_model(
            data.reference_subjects,
            preset=self.preset,
            modality=data.modality,
            aligned=data.is_aligned,
            training=data.training_subjects,
            seed=data.seed,
            embedding=resolve_embedding(self.embedding, self.embedding_share),
            fine_tuning=self.tuning,
        )


@dataclass(frozen=True)
class PrebuiltMatcherFactory:
    """Provides the same matcher for every partition. A model reaches Dask workers as the path of its file."""

    source: Matcher | Path

    def __call__(self, data: PartitionData) -> Matcher:
        """Return the matcher, loading it if `source` is a path."""
        return Model.load(self.source) if isinstance(self.source, Path) else self.source


@dataclass(frozen=True)
class TrainableMatcherFactory:
    """Fits a subspace baseline or a user's matcher on each partition."""

    fit: Callable[[list[Pair]], Matcher]

    def __call__(self, data: PartitionData) -> Matcher:
        """Return the result of `fit` on the pairs of `data`."""
        return self.fit(data.copy_fitting_pairs())


@dataclass(frozen=True)
class OnnxMatcherFactory:
    """Provides the cosine similarity of the ONNX network at `path`."""

    path: Path

    def __call__(self, data: PartitionData) -> Matcher:
        """Return a matcher that uses the input range under which the network best separates the subjects of `data`."""
        pairs = data.copy_fitting_pairs()[:_MAX_CALIBRATION_PAIRS]
        if not pairs:
            pairs = [Pair(str(i), photo, photo) for i, photo in enumerate(data.photos[:_MAX_CALIBRATION_PAIRS])]
        return EmbedderMatcher(EmbeddingSettings(load_onnx_embedders(self.path)).fit(FittingData(pairs)).embedder)
