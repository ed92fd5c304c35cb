"""Selecting which of a gallery's models an operation uses, by probe modality."""

from collections.abc import Collection, Iterable

from ghfr.inputs.text_normalization import normalize_modality
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError


def select_modality(
    available_modalities: Collection[str], requested_modality: str | None, probe_modalities: Iterable[str | None] = ()
) -> str:
    """Return `requested_modality`, or else the only available one, or else the one that all the probes have.

    Among several there is no default, because a model for another modality gives a plausible but wrong ranking.

    Raises:
        GhfrError: `WHICH_MODALITY`, if the requested modality is not available or the choice is ambiguous.
    """
    available_names = ", ".join(available_modalities)
    if modality := normalize_modality(requested_modality or ""):
        if modality in available_modalities:
            return modality
        message = f"The gallery has no model for {modality} probes, only for {available_names}."
        raise GhfrError(message, code=ErrorCode.WHICH_MODALITY)
    if len(available_modalities) == 1:
        return next(iter(available_modalities))
    match list(set(probe_modalities)):
        case [str(probe_label)] if probe_label in available_modalities:
            return probe_label
    message = f"The gallery has several models, so set `modality` to one of: {available_names}."
    raise GhfrError(message, code=ErrorCode.WHICH_MODALITY)
