"""A gallery's model files, and the in-process cache of the loaded models."""

import threading
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ghfr.gallery.storage.paths import get_model_path
from ghfr.gallery.storage.permissions import create_data_directory, get_inherited_file_mode, inherit_owner
from ghfr.model.model import Model
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError


class ModelCache:
    """The loaded models of one gallery, by fingerprint.

    Attributes:
        plugins: The user's Python components of the last added model that had any. A model file contains no code, so
            they are supplied to every model that is loaded.
    """

    def __init__(self, gallery_directory: Path) -> None:
        self.plugins: list[Any] = []
        self._gallery_directory = gallery_directory
        self._models_by_fingerprint: dict[str, Model] = {}
        self._load_lock = threading.Lock()

    def get_model(self, fingerprint: str) -> Model:
        """Return the model with `fingerprint`, loading it on first use."""
        with self._load_lock:
            model = self._models_by_fingerprint.get(fingerprint)
            if model is None:
                model = self.read_model_file(fingerprint)
                self.add_model(model)
            return model

    def add_model(self, model: Model) -> None:
        """Cache `model` and its plugins."""
        self.plugins = model.plugins or self.plugins
        self._models_by_fingerprint[model.fingerprint] = model

    def read_model_file(self, fingerprint: str) -> Model:
        """Load the model with `fingerprint` from its file, bypassing the cache, and verify its fingerprint."""
        path = get_model_path(self._gallery_directory, fingerprint)
        model = Model.load(path, using=self.plugins)
        if model.fingerprint != fingerprint:
            raise GhfrError(
                f"{path} is not the model that the catalog references: its fingerprint is {model.fingerprint[:16]}, "
                f"but {fingerprint[:16]} is expected.",
                code=ErrorCode.DAMAGED,
            )
        return model

    def write_model_file(self, model: Model) -> None:
        """Write `model` to the data directory. The caller must hold the catalog's write lock."""
        create_data_directory(self._gallery_directory)
        path = get_model_path(self._gallery_directory, model.fingerprint)
        model.write(path, get_inherited_file_mode(self._gallery_directory))
        inherit_owner(path)

    def evict_except(self, file_names: Collection[str]) -> None:
        """Evict every model whose file is not in `file_names`."""
        for fingerprint in self._models_by_fingerprint.copy():  # other threads may add or evict concurrently
            if get_model_path(self._gallery_directory, fingerprint).name not in file_names:
                self._models_by_fingerprint.pop(fingerprint, None)


def create_model_load_error(modality: str, cause: GhfrError) -> GhfrError:
    """Return `cause` as an error that names the model for `modality` and, if the file is corrupt, the remedy."""
    remedy = " Replace it with `ghfr rebuild --model`." if cause.code == ErrorCode.DAMAGED else ""
    return GhfrError(f"The gallery's {modality} model cannot be opened. {cause}{remedy}", code=cause.code)
