"""The paired faces on which channels are fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ghfr.preprocessing.aligned_face import Face
from ghfr.runtime.parallel import map_batches

Role = Literal["photo", "probe"]
ROLES: tuple[Role, Role] = ("photo", "probe")
NO_EXCLUSION = -1  # in a list of excluded reference indices


class Pair(NamedTuple):
    """One subject's faces in both modalities.

    Attributes:
        subject: The subject's name.
        photo: The face in the gallery's modality.
        probe: The face in the probes' modality.
    """

    subject: str
    photo: Face
    probe: Face


class SubjectSamples(NamedTuple):
    """All usable faces of one subject, at least one in each role. Only fine-tuning uses more than the first."""

    subject: str
    photos: Sequence[Face]
    probes: Sequence[Face]

    @property
    def photo(self) -> Face:
        """The first photo."""
        return self.photos[0]

    @property
    def probe(self) -> Face:
        """The first probe."""
        return self.probes[0]

    @property
    def pair(self) -> Pair:
        """The first photo with the first probe."""
        return Pair(self.subject, self.photo, self.probe)


@dataclass(frozen=True)
class FittingData:
    """The argument of `ChannelSettings.fit`.

    Attributes:
        references: The representation set, against which faces are encoded.
        training: Further pairs, on which fusion weights are learned.
        real: False if the probes were synthesized from the photos.
    """

    references: Sequence[Pair]
    training: Sequence[Pair] = ()
    real: bool = True

    @property
    def fusion_pairs(self) -> Sequence[Pair]:
        """The pairs on which fusion weights are learned: `training`, or `references` if that is empty."""
        return self.training or self.references

    @property
    def all_pairs(self) -> list[Pair]:
        """One pair for each subject, starting with `fusion_pairs`."""
        fusion_subjects = {pair.subject for pair in self.fusion_pairs}
        return [*self.fusion_pairs, *(pair for pair in self.references if pair.subject not in fusion_subjects)]

    def encode_leave_one_out[Features](
        self, encode: Callable[[list[Face], Role, list[int]], Sequence[Features]], pairs: Sequence[Pair], role: Role
    ) -> list[Features]:
        """Call `encode` on the faces of `pairs` in `role`, excluding each subject's own reference face."""
        reference_indices = {pair.subject: index for index, pair in enumerate(self.references)}

        def encode_batch(batch: Sequence[Pair]) -> Sequence[Features]:
            excluded_indices = [reference_indices.get(pair.subject, NO_EXCLUSION) for pair in batch]
            return encode(get_faces(batch, role), role, excluded_indices)

        return list(map_batches(f"Encoding the {role}s", encode_batch, pairs))


def get_faces(pairs: Sequence[Pair], role: Role) -> list[Face]:
    """Return the face in `role` of each of `pairs`."""
    return [pair.photo if role == "photo" else pair.probe for pair in pairs]
