"""A model's settings, and the built-in presets. All presets run on the same code."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ghfr.backbones.sface import SFACE
from ghfr.channels.base import ChannelSettings
from ghfr.channels.network.settings import Network
from ghfr.channels.patches.descriptors.hog import Hog
from ghfr.channels.patches.descriptors.orientation_histogram import Edges
from ghfr.channels.patches.descriptors.sift import Sift
from ghfr.channels.patches.descriptors.surf import Surf
from ghfr.channels.patches.feature import Feature
from ghfr.channels.patches.settings import Patches
from ghfr.model.cohort_normalization import HubCorrection
from ghfr.model.plugin_validation import validate_backbone, validate_channel_settings
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError, check_setting

MIN_PAIRS = 5
MAX_REFERENCES = 1000


@dataclass(frozen=True)
class Preset:
    """A model's settings. It needs at least one channel.

    Attributes:
        name: The label that results show.
        patches: The settings of the patch channel, or None for no such channel.
        network: The settings of the network channel, or None for no such channel.
        hubs: The settings of cohort normalization, or None for none.
        references: The maximum size of the representation set. Encoding time grows with it, so a larger set of pairs
            is reduced to a seeded sample.
        others: The settings of the user's own channels.
    """

    name: str
    patches: Patches | None = None
    network: Network | None = None
    hubs: HubCorrection | None = None
    references: int = MAX_REFERENCES
    others: tuple[ChannelSettings, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.others, Sequence) or any(isinstance(settings, type) for settings in self.others):
            message = f"others is {self.others!r}; give a tuple of instances, as in others=(MySettings(),)."
            raise GhfrError(message, code=ErrorCode.BAD_SETTING)
        if not self.channels:
            message = f"The preset {self.name!r} has no channel. Give it patches, network or others."
            raise GhfrError(message, code=ErrorCode.BAD_SETTING)
        check_setting("references", self.references, MIN_PAIRS, MAX_REFERENCES, is_integer=True)
        for channel in self.channels:
            check_setting("A channel's share", getattr(channel, "share", None), 0.001, 1000)
        if self.hubs is not None:
            check_setting("hubs.share", self.hubs.share, 0, 1)
            check_setting("hubs.nearest", self.hubs.nearest, 1, 1000, is_integer=True)
            check_setting("hubs.skipped", self.hubs.skipped, 0, 4, is_integer=True)

    @property
    def channels(self) -> list[ChannelSettings]:
        """The settings of every channel, in the order in which their scores are added."""
        return [channel for channel in (self.patches, self.network, *self.others) if channel is not None]

    def require(self) -> None:
        """Raise `GhfrError` if a channel cannot be fitted, before any image is read."""
        validate_channel_settings(self.others)
        for channel in self.channels:
            channel.require()
        if self.network and self.network.backbone is not SFACE:
            validate_backbone(self.network.backbone)


_EDGE_FEATURES = tuple(
    Feature(descriptor, neighbours=(32,), radius=5, steps=2, dimensions=64)
    for descriptor in (Edges(cell=4, bins=6), Edges(cell=3, bins=12, signed=True, blur=2))
)
_PAPER_FEATURES = tuple(
    Feature(descriptor, neighbours=(15, 20, 25, 30, 35, 40), radius=7, steps=5, all_shared=True)
    for descriptor in (Surf(), Sift(), Hog())
)
_DEFAULT_PATCHES = Patches(_EDGE_FEATURES, mirror=True, share=0.2, kept=6)

PATCHES_PRESET = Preset("patches", Patches(_EDGE_FEATURES), hubs=HubCorrection(share=0.75, nearest=5))
DEFAULT_PRESET = Preset(
    "default",
    _DEFAULT_PATCHES,
    Network(share=0.8),
    hubs=HubCorrection(share=0.75, nearest=15, skipped=1),
    references=300,
)
# Without pairs the network has no real modality offset, and synthesized probes are a less reliable cohort.
DEFAULT_UNPAIRED_PRESET = replace(
    DEFAULT_PRESET,
    patches=replace(_DEFAULT_PATCHES, share=0.25),
    network=Network(share=0.75),
    hubs=HubCorrection(share=0.5, nearest=15, skipped=1),
)
# Fine-tuning improves the embedding, so it gets more of the network's score.
DEFAULT_FINE_TUNED_PRESET = replace(
    DEFAULT_PRESET,
    network=Network(parts=0.35, share=0.8),
    hubs=HubCorrection(share=1, nearest=30, skipped=1),
)
PAPER_PATCHES = Patches(_PAPER_FEATURES, fusion="svm")
PAPER_PRESET = Preset("paper", PAPER_PATCHES)
PRESETS = {preset.name: preset for preset in (DEFAULT_PRESET, PATCHES_PRESET, PAPER_PRESET)}


def resolve_preset(preset: str | Preset) -> Preset:
    """Return `preset`, or the built-in preset of that name."""
    if not isinstance(preset, str):
        return preset
    if preset not in PRESETS:
        message = f"There is no preset {preset!r}. Choose one of: {', '.join(PRESETS)}."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING)
    return PRESETS[preset]
