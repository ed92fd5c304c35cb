"""The data that a fitted model consists of."""

from dataclasses import KW_ONLY, dataclass

from ghfr.channels.embedding.channel import EmbeddingChannel
from ghfr.channels.embedding.embedders import Embedder
from ghfr.channels.network.channel import NetworkChannel
from ghfr.channels.patches.channel import PatchChannel
from ghfr.model.fine_tuning_report import FineTuningReport
from ghfr.model.presets import Preset
from ghfr.model.representation_set import RepresentationSet
from ghfr.model.score_fusion import ScoreFusion


@dataclass(frozen=True, eq=False, repr=False)
class ModelState:
    """The stored fields of a `Model`, which documents them."""

    preset: Preset
    modality: str
    representation_set: RepresentationSet
    fusion: ScoreFusion
    _: KW_ONLY
    aligned: bool
    real_pairs: bool
    origin: str | None = None
    training: tuple[str, ...] = ()
    training_sha256: tuple[str, ...] = ()
    base_people: tuple[str, ...] = ()
    tuned: FineTuningReport | None = None

    @property
    def patches(self) -> PatchChannel | None:
        """The patch channel, if the preset has one."""
        return self._get_builtin_channel(PatchChannel)

    @property
    def network(self) -> NetworkChannel | None:
        """The network channel, if the preset has one."""
        return self._get_builtin_channel(NetworkChannel)

    @property
    def embedder(self) -> Embedder | None:
        """The embedder that was passed to `fit`, if any."""
        channel = self._get_builtin_channel(EmbeddingChannel)
        return channel.embedder if channel else None

    def _get_builtin_channel[Builtin: (PatchChannel, NetworkChannel, EmbeddingChannel)](
        self, channel_type: type[Builtin]
    ) -> Builtin | None:
        return next((channel for channel in self.fusion.channels.values() if isinstance(channel, channel_type)), None)
