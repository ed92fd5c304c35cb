"""Decoding and aligning each image once, however many partitions use it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ghfr.channels.fitting_data import SubjectSamples
from ghfr.evaluation.splits import Partition
from ghfr.inputs.sample import Picture
from ghfr.inputs.sample_discovery import PairsBySubject
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.masks import Mask
from ghfr.preprocessing.pipeline import call_capturing_failure, ensure_detector, read_face, read_probe
from ghfr.runtime.errors import Failure
from ghfr.runtime.parallel import map_batches

_MAX_LOGGED_FAILURES = 10  # the results list all of them
_MAX_MEMOIZED_FACES = 5000  # faces that keep their network features between partitions, at 100 KB each


@dataclass(frozen=True)
class FaceCache:
    """The aligned faces of all partitions. An unusable image has no entry.

    Attributes:
        unmasked_faces: The gallery photos, and the images of either modality that are fitted on.
        probe_faces: The tested probes, with the protocol's mask applied.
        failures: The images that could not be used.
    """

    unmasked_faces: dict[Picture, Face]
    probe_faces: dict[Picture, Face]
    failures: list[Failure]

    def get_unmasked_faces(self, samples: Sequence[Picture]) -> list[Face]:
        """Return the unmasked faces of the usable `samples`, in order."""
        return [self.unmasked_faces[sample] for sample in samples if sample in self.unmasked_faces]

    def get_probe_faces(self, samples: Sequence[Picture]) -> list[Face]:
        """Return the masked faces of the usable `samples`, in order."""
        return [self.probe_faces[sample] for sample in samples if sample in self.probe_faces]

    def get_usable_subjects(self, pairs: PairsBySubject) -> list[SubjectSamples]:
        """Return the unmasked faces of the subjects in `pairs` that have both a usable photo and a usable probe."""
        subjects = (
            SubjectSamples(subject_id, self.get_unmasked_faces(photos), self.get_unmasked_faces(probes))
            for subject_id, (photos, probes) in pairs.items()
        )
        return [subject for subject in subjects if subject.photos and subject.probes]


def build_face_cache(partitions: Sequence[Partition], *, is_aligned: bool, mask: Mask | None) -> FaceCache:
    """Preprocess every image in `partitions`, applying `mask` to the tested probes only."""
    probes = list(dict.fromkeys(probe for partition in partitions for probe in partition.probes))
    unmasked_samples = list(
        dict.fromkeys(sample for partition in partitions for sample in partition.fitting_samples + partition.gallery)
    )
    ensure_detector(probes + unmasked_samples, aligned=is_aligned)
    failures: dict[Picture, Failure] = {}

    def read_samples(label: str, samples: list[Picture], read_sample: Callable[[Picture], Face]) -> dict[Picture, Face]:
        faces: dict[Picture, Face] = {}
        results = map_batches(
            label, lambda batch: [call_capturing_failure(read_sample, sample) for sample in batch], samples
        )
        for sample, result in zip(samples, results, strict=True):
            if isinstance(result, Failure):
                failures[sample] = result
            elif len(partitions) > 1 and len(faces) < _MAX_MEMOIZED_FACES:
                faces[sample] = result.with_feature_cache()
            else:
                faces[sample] = result
        return faces

    probe_faces = read_samples("Reading the probes", probes, partial(read_probe, aligned=is_aligned, mask=mask))

    def read_unmasked_face(sample: Picture) -> Face:
        face = probe_faces.get(sample)
        return face if face and face.ignored is None else read_face(sample, aligned=is_aligned)

    unmasked_faces = read_samples("Reading the other images", unmasked_samples, read_unmasked_face)
    for failure in list(failures.values())[:_MAX_LOGGED_FAILURES]:
        failure.log_warning()
    return FaceCache(unmasked_faces, probe_faces, list(failures.values()))
