"""The reference subjects whose faces a model stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ghfr.channels.fitting_data import ROLES, Pair, Role, get_faces
from ghfr.channels.reference_removal import ReferenceRemoval
from ghfr.preprocessing.aligned_face import Face
from ghfr.runtime.array_types import Float32Array, UInt8Array


@dataclass(frozen=True, eq=False, repr=False)
class RepresentationSet:
    """One photo and one probe of each reference subject. Erasure can leave blank faces, whose subject is "".

    Attributes:
        subjects: The names.
        crops: For each role, the (subjects, 125, 100) uint8 face crops.
        photo_checksums: The SHA-256 of each photo's file. It is empty in a format 1 model.
        embeddings: (subjects, embedding_size) float32 backbone embeddings of the photos, by which erasure recognizes
            a subject under another name. It is None if the model was fitted without a network.
    """

    subjects: tuple[str, ...]
    crops: dict[Role, UInt8Array]
    photo_checksums: tuple[str, ...] = ()
    embeddings: Float32Array | None = None

    @classmethod
    def from_pairs(cls, pairs: Sequence[Pair], embeddings: Float32Array | None) -> Self:
        """Return the set of `pairs`, whose photos have `embeddings`."""
        crops = {role: np.array([face.crop for face in get_faces(pairs, role)]) for role in ROLES}
        return cls(tuple(pair.subject for pair in pairs), crops, tuple(pair.photo.sha256 for pair in pairs), embeddings)

    def to_faces(self, role: Role, *, aligned: bool) -> list[Face]:
        """Return the crops in `role` as faces, for a model that takes images as pre-`aligned` or not."""
        return [Face.from_crop(crop, aligned=aligned) for crop in self.crops[role]]

    def remove_subjects(self, removal: ReferenceRemoval) -> RepresentationSet:
        """Return the set without the subjects that `removal` drops."""

        def filter_labels(labels: tuple[str, ...]) -> tuple[str, ...]:
            retained = [label for label, is_retained in zip(labels, removal.keep_mask, strict=False) if is_retained]
            return (*retained, *[""] * removal.blank_count) if labels else ()

        embeddings = self.embeddings
        if embeddings is not None:
            embeddings = np.pad(embeddings[removal.keep_mask], ((0, removal.blank_count), (0, 0)))
        crops = {role: removal.filter_crops(self.crops[role]) for role in ROLES}
        return RepresentationSet(filter_labels(self.subjects), crops, filter_labels(self.photo_checksums), embeddings)
