"""A fitted model, which encodes and compares faces."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from ghfr.backbones.base import Backbone
from ghfr.backbones.sface import SFACE
from ghfr.channels.base import Channel, DescriptorCache
from ghfr.channels.embedding.embedders import Embedder, OnnxEmbedder
from ghfr.channels.fitting_data import Role
from ghfr.model import model_file
from ghfr.model.cohort_normalization import NormalizedIndex
from ghfr.model.notices import (
    CUT_OFF_NOTICE,
    MIN_RECOMMENDED_REFERENCES,
    MISFRAMED_NOTICE,
    NO_PAIRS_NOTICE,
    create_few_references_notice,
)
from ghfr.model.plugins import remove_channel_defaults
from ghfr.model.preset_serialization import list_plugins
from ghfr.model.serialization import deserialize_model, serialize_model
from ghfr.model.state import ModelState
from ghfr.model.template import FaceTemplate
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.alignment import CROP_LANDMARKS
from ghfr.runtime.array_types import Float32Array, Float64Array, NamedArrays, UInt8Array
from ghfr.runtime.atomic_write import PRIVATE_FILE_MODE
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import Failure, GhfrError
from ghfr.runtime.filesystem import StrPath
from ghfr.runtime.notices import Notice
from ghfr.runtime.parallel import iter_chunks, map_batches, parallel_map

COMPARISON_BATCH_SIZE = 512  # photos; in the paper preset each template takes 1 MB


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(ModelState):
    """A representation set of subjects seen in both modalities, and the channels that were fitted on it.

    It stores those subjects' faces, so protect it as you do the images. Threads may share it.

    Attributes:
        preset: The settings.
        modality: The probes' modality, such as `"sketch"`.
        representation_set: The reference subjects and their faces.
        fusion: The fitted channels, their weights and the cohort.
        aligned: Whether it takes images as already cropped.
        real_pairs: False if the reference probes were synthesized from the photos.
        origin: Its fingerprint before any subject was erased from it, or None if none was.
        training: The further subjects on whom fusion weights were learned. The cohort may hold their probes' templates.
        training_sha256: The checksums of each such subject's photo and probe, in that order.
        base_people: The subjects on whom the network's photo parameters were fitted, if a base model supplied those.
        tuned: The result of fine-tuning, if it was requested.
        failures: The images that fitting could not use. They are not saved.
    """

    failures: tuple[Failure, ...] = ()
    _loaded_arrays: NamedArrays | None = field(default=None, init=False)

    @property
    def subjects(self) -> tuple[str, ...]:
        """The names of the reference subjects. A blank face that erasure left has the name ""."""
        return self.representation_set.subjects

    @property
    def crops(self) -> dict[Role, UInt8Array]:
        """The (references, 125, 100) uint8 reference faces, under the keys `"photo"` and `"probe"`."""
        return self.representation_set.crops

    @property
    def channels(self) -> list[Channel[Any]]:
        """The fitted channels."""
        return [*map(remove_channel_defaults, self.fusion.channels.values())]

    @property
    def backbone(self) -> Backbone:
        """The network channel's backbone. A model without one uses SFace to recognize erased subjects."""
        return self.network.backbone if self.network else SFACE

    @property
    def canonical_landmarks(self) -> Float64Array:
        """The (5, 2) float64 positions at which the backbone expects the landmarks in a crop."""
        return self.network.canonical_landmarks if self.network else np.asarray(CROP_LANDMARKS)

    @property
    def plugins(self) -> list[Any]:
        """The parts that the user implemented in Python, which `load` needs again."""
        has_plugin_embedder = not isinstance(self.embedder, OnnxEmbedder | None)
        return list_plugins(self.preset) + ([self.embedder] if has_plugin_embedder else [])

    @property
    def tuned_on(self) -> tuple[str, ...]:
        """The subjects whose images changed the backbone's weights."""
        return self.tuned.subjects if self.tuned else ()

    @property
    def people(self) -> set[str]:
        """Every subject from whom the model holds any data."""
        return {*self.subjects, *self.training, *self.tuned_on, *self.base_people} - {""}

    @property
    def reference_people(self) -> int:
        """The number of reference subjects, without blank faces."""
        return sum(map(bool, self.subjects))

    @property
    def lineage(self) -> str:
        """The fingerprint before any erasure, which identifies the model as subjects are erased from it."""
        return self.origin or self.fingerprint

    @property
    def shares(self) -> dict[str, float]:
        """Each channel's fusion weight, by name."""
        return {weighted.name: round(weighted.fusion_weight, 3) for weighted in self.fusion.weighted_channels}

    @property
    def is_z_normalized(self) -> bool:
        """Whether scores are in standard deviations of non-mated scores, and not raw similarities."""
        return any(weighted.non_mated_mean for weighted in self.fusion.weighted_channels)

    @property
    def full_scale(self) -> float:
        """The value in a score map that indicates a strong match. The paper's figure 2 uses 0.5."""
        return 10 if self.is_z_normalized else 0.5

    @property
    def format_version(self) -> int:
        """The format of the file that it was loaded from, or that `save` would write."""
        return int(model_file.decode_header(self._arrays)["format"])

    @property
    def notices(self) -> list[Notice]:
        """The notices that accompany every result of this model."""
        notices = [] if self.real_pairs else [NO_PAIRS_NOTICE]
        if self.reference_people < MIN_RECOMMENDED_REFERENCES:
            notices.append(create_few_references_notice(self.reference_people))
        return notices

    @cached_property
    def fingerprint(self) -> str:
        """The SHA-256 of the stored arrays. Templates are comparable only if their models' fingerprints are equal."""
        digest = hashlib.sha256()
        for array in self._arrays.values():
            digest.update(array.tobytes())
        return digest.hexdigest()

    def prepare(self, side: Role) -> None:
        """Load what encoding needs, on all cores. Call it before calling `encode` from several threads.

        Args:
            side: `"photo"` or `"probe"`.
        """
        self.fusion.prepare(side)

    def prepare_probes(self, cache: DescriptorCache) -> None:
        """Do what `prepare("probe")` does, with the reference descriptors read from or written to `cache`."""
        for channel in self.fusion.channels.values():
            channel.load_descriptor_cache(cache)
        self.prepare("probe")

    def encode(self, faces: Sequence[Face], side: Role) -> list[FaceTemplate]:
        """Encode a small batch.

        Args:
            faces: The aligned faces.
            side: `"photo"` or `"probe"`.

        Returns:
            One template for each face.
        """
        return self.fusion.encode(faces, side)

    def templates(self, faces: Sequence[Face], side: Role) -> list[FaceTemplate]:
        """Encode any number of faces on all cores, as a `Matcher` does.

        Args:
            faces: The aligned faces.
            side: `"photo"` or `"probe"`.

        Returns:
            One template for each face.
        """
        self.prepare(side)
        return list(map_batches(f"Encoding the {side}s", partial(self.encode, side=side), faces))

    def compare(self, probes: Sequence[FaceTemplate], photos: Sequence[FaceTemplate]) -> Float32Array:
        """Score every probe against every photo, exactly as a search would.

        Args:
            probes: Templates that were encoded as probes.
            photos: Templates that were encoded as photos.

        Returns:
            (probes, photos) float32 scores.
        """
        masks = {probe.mask_key: probe.patch_mask for probe in probes}

        def score_batch(batch: Sequence[FaceTemplate]) -> Float32Array:
            collection, normalizer = self.fusion.build_index(batch), self.fusion.normalizer
            # The offsets are computed before the threads start, so that each mask's are computed once.
            offsets_by_mask = {key: normalizer.compute_offsets(collection, mask) for key, mask in masks.items()}
            index = NormalizedIndex(collection, offsets_by_mask)
            return np.array([*parallel_map(lambda probe: self.fusion.score(index, [probe]).scores, probes)])

        return np.hstack([*map(score_batch, iter_chunks(photos, COMPARISON_BATCH_SIZE))])

    def get_probe_notices(self, probes: Sequence[Face]) -> list[Notice]:
        """Return the notices that accompany a result for the faces `probes`."""
        notices = [*self.notices, *dict.fromkeys(notice for probe in probes for notice in probe.notices)]
        if any(probe.truncation_mask is not None for probe in probes):
            notices.append(CUT_OFF_NOTICE)
        if any((probe.landmarks is None) != self.aligned for probe in probes):
            notices.append(MISFRAMED_NOTICE)
        return notices

    def was_fitted_on(self, face: Face) -> bool:
        """Return whether the image of `face` is a reference, or was used for fusion weights or fine-tuning."""
        return face.crop.tobytes() in self._reference_crop_bytes or face.sha256 in self._training_checksums

    def info(self) -> dict[str, Any]:
        """Return the summary that `ghfr info --json` prints."""
        return {
            "format": self.format_version,
            "fingerprint": self.fingerprint,
            "preset": self.preset.name,
            "modality": self.modality,
            "reference_people": self.reference_people,
            "real_pairs": self.real_pairs,
            "aligned": self.aligned,
            "backbone": self.network and self.network.backbone.name,
            "embedding": self.embedder and self.embedder.name,
            "shares": self.shares,
            "tuning": self.tuned and self.tuned.info(),
        }

    def save(self, path: StrPath) -> None:
        """Write the model as one file that only its owner can read.

        Args:
            path: The destination. An existing model there is replaced.

        Raises:
            GhfrError: `path` is another kind of file, or its directory is unusable.
        """
        self.check_output(path)
        self.write(Path(path), PRIVATE_FILE_MODE)

    def write(self, path: Path, mode: int) -> None:
        """Write the model to `path` with the permissions `mode`, replacing any file there."""
        model_file.write_arrays(path, self._arrays, mode)

    @staticmethod
    def check_output(path: StrPath) -> None:
        """Raise `GhfrError` if `save` would refuse `path`, so that a caller can find out before fitting."""
        model_file.check_model_output_path(Path(path))

    @classmethod
    def load(cls, path: StrPath, *, embedder: Embedder | None = None, using: Sequence[Any] = ()) -> Model:
        """Open a model file. It holds no code, so the parts that were implemented in Python must be passed again.

        Args:
            path: A file that `save` wrote, in this or an earlier release.
            embedder: The embedder that the model was fitted with, unless that was an ONNX file.
            using: Instances of the user's descriptors, backbone and channels in its preset.

        Returns:
            The model.

        Raises:
            GhfrError: The file is missing, corrupt or from a newer release, or a part is not given.
        """
        if not isinstance(using, Sequence) or any(isinstance(plugin, type) for plugin in using):
            message = f"using is {using!r}; give a list of instances, as in using=[MyDescriptor()]."
            raise GhfrError(message, code=ErrorCode.BAD_SETTING)
        with model_file.open_arrays(Path(path)) as archive:
            arrays = dict(archive)
            model = deserialize_model(cls, arrays, [*using, embedder] if embedder else using)
        # It is not a constructor argument, so that `dataclasses.replace` gives a model that is serialized again.
        object.__setattr__(model, "_loaded_arrays", arrays)
        return model

    @cached_property
    def _arrays(self) -> NamedArrays:
        """A loaded model keeps its file's arrays, so that no later release changes its fingerprint."""
        return self._loaded_arrays or serialize_model(self)

    @cached_property
    def _training_checksums(self) -> set[str]:
        return {*self.training_sha256, *(self.tuned.sha256 if self.tuned else ())}

    @cached_property
    def _reference_crop_bytes(self) -> set[bytes]:
        return {crop.tobytes() for crops in self.crops.values() for crop in crops}


def resolve_model(model: Model | StrPath) -> Model:
    """Return `model`, or the model in the file at that path."""
    return model if isinstance(model, Model) else Model.load(model)
