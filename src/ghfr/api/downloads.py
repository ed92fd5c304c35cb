"""Downloading the pretrained networks for a machine that is offline."""

from pathlib import Path

from ghfr.backbones import sface
from ghfr.preprocessing import yunet
from ghfr.runtime.filesystem import StrPath
from ghfr.runtime.weight_downloads import download_shared


def download(folder: StrPath) -> list[Path]:
    """Download the face detector and the face network.

    Args:
        folder: The directory to create or fill, which `GHFR_MODELS` can then name.

    Returns:
        The paths of the two files.

    Raises:
        GhfrError: A download failed, or its file could not be stored.
    """
    return download_shared((yunet.WEIGHTS, sface.WEIGHTS), Path(folder))
