"""The presets that the models of format 1 stored."""

from ghfr.model.model import Model
from ghfr.model.presets import PRESETS, Preset


def get_unreduced_preset(model: Model) -> Preset:
    """Return the preset that `model` was fitted with. Format 1 stored it as reduced for a small representation set."""
    if model.format_version == 1:
        return PRESETS.get(model.preset.name, model.preset)
    return model.preset
