"""Running one partition: fit each method, and score every probe against every photo.

`PartitionData` is self-contained and picklable, so a partition gives the same scores locally and on a Dask worker.
"""

import typing
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from ghfr.channels.fitting_data import Pair, Role, SubjectSamples
from ghfr.evaluation.face_cache import FaceCache
from ghfr.evaluation.score_table import validate_scores
from ghfr.evaluation.splits import Partition
from ghfr.model.model import COMPARISON_BATCH_SIZE, Model
from ghfr.preprocessing.aligned_face import Face
from ghfr.runtime.array_types import Float32Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.notices import Notice, noticing


@typing.runtime_checkable
class Matcher(typing.Protocol):
    """The interface of a method that `evaluate` can run. `Model` and the baselines implement it."""

    def templates(self, faces: Sequence[Face], side: Role) -> Any:
        """Extract the templates of `faces`.

        Args:
            faces: Aligned faces.
            side: `"photo"` for gallery photos, or `"probe"` for probes.

        Returns:
            Any object that `compare` accepts.
        """

    def compare(self, probes: Any, photos: Any) -> ArrayLike:
        """Score every one of `probes` against every one of `photos`.

        Args:
            probes: The result of `templates` for the probes.
            photos: The result of `templates` for a batch of photos.

        Returns:
            Similarity scores, float (probes, photos). Higher is more similar, and NaN marks a failed comparison.
        """


@dataclass(frozen=True)
class PartitionData:
    """The usable faces of one partition.

    Attributes:
        seed: The partition's random seed.
        modality: The probes' modality.
        is_aligned: Whether the input images were already aligned crops.
        reference_subjects: The representation set.
        training_subjects: The training set.
        unpaired_photos: One photo by subject id, which replaces both sets if there are no real pairs.
        photos: The gallery.
        probes: The tested probes.
    """

    seed: int
    modality: str
    is_aligned: bool
    reference_subjects: list[SubjectSamples]
    training_subjects: list[SubjectSamples]
    unpaired_photos: dict[str, Face]
    photos: list[Face]
    probes: list[Face]

    def copy_fitting_pairs(self) -> list[Pair]:
        """Return copies of the first photo and the first probe of each reference and training subject."""
        return [
            Pair(subject.subject, _copy_face(subject.photo), _copy_face(subject.probe))
            for subject in self.reference_subjects + self.training_subjects
        ]


type MatcherFactory = Callable[[PartitionData], Matcher]


class PartitionResult(NamedTuple):
    """Each method's scores, float32 or float64 (probes, photos), and the notices issued while computing them."""

    scores: dict[str, Float32Array]
    notices: list[Notice]


def create_partition_data(
    partition: Partition, face_cache: FaceCache, modality: str, *, is_aligned: bool, is_unpaired: bool = False
) -> PartitionData:
    """Collect the faces of `partition` from `face_cache`.

    Returns:
        The usable faces for fitting and testing.

    Raises:
        GhfrError: If no photo or no probe is usable, or if a tested image is also fitted on as part of a real pair.
    """
    photos = face_cache.get_unmasked_faces(partition.gallery)
    probes = face_cache.get_probe_faces(partition.probes)
    if not photos or not probes:
        failure = face_cache.failures[0]
        raise GhfrError(
            f"No {'probe' if photos else 'photo'} can be used. {failure.image}: {failure.reason}.",
            code=ErrorCode.TOO_FEW,
        )
    unpaired_photos = {}
    if is_unpaired:
        for subject_id, (subject_photos, _) in partition.reference_pairs.items():
            if faces := face_cache.get_unmasked_faces(subject_photos):
                unpaired_photos[subject_id] = faces[0]
    else:
        _check_disjoint_images(face_cache.get_unmasked_faces(partition.fitting_samples), photos + probes)
    return PartitionData(
        seed=partition.seed,
        modality=modality,
        is_aligned=is_aligned,
        reference_subjects=face_cache.get_usable_subjects(partition.reference_pairs),
        training_subjects=face_cache.get_usable_subjects(partition.training_pairs),
        unpaired_photos=unpaired_photos,
        photos=photos,
        probes=probes,
    )


def score_partition(factories: Mapping[str, MatcherFactory], data: PartitionData) -> PartitionResult:
    """Build a matcher with each of `factories`, and return its scores on `data`."""
    # The baselines' rounding would otherwise depend on the number of BLAS threads.
    with threadpool_limits(1, "blas"), noticing() as notices:
        scores = {name: _compute_scores(name, factory(data), data) for name, factory in factories.items()}
    return PartitionResult(scores, notices)


def _check_disjoint_images(fitting_faces: Sequence[Face], test_faces: Sequence[Face]) -> None:
    """Raise if one of `test_faces` has the SHA-256 of one of `fitting_faces`, whatever its name and subject."""
    fitting_names_by_digest = {face.sha256: face.image for face in fitting_faces}
    for face in test_faces:
        if face.sha256 in fitting_names_by_digest:
            raise GhfrError(
                f"{face.image} is tested, but is identical to {fitting_names_by_digest[face.sha256]}, which is fitted "
                "on. Remove one of them, or give both the same subject.",
                code=ErrorCode.BAD_PROTOCOL,
            )


def _copy_face(face: Face) -> Face:
    """Return a deep copy of `face`, so that a user's method cannot modify the input of the next method.

    `replace` drops the memoized features, which are then not copied.
    """
    return deepcopy(replace(face))


def _compute_scores(method_name: str, matcher: Matcher, data: PartitionData) -> Float32Array:
    """Return the scores of `matcher`, float32 or float64 (probes, photos), computed one batch of photos at a time."""
    if not isinstance(matcher, Matcher):
        raise GhfrError(
            f"The method {method_name} returned {matcher!r}, which lacks `templates` or `compare`. It must return a "
            "Matcher.",
            code=ErrorCode.BAD_METHOD,
        )

    def extract_templates(faces: list[Face], role: Role) -> Any:
        return matcher.templates(faces if isinstance(matcher, Model) else list(map(_copy_face, faces)), role)

    probe_templates = extract_templates(data.probes, "probe")
    score_batches = []
    for start in range(0, len(data.photos), COMPARISON_BATCH_SIZE):
        photos = data.photos[start : start + COMPARISON_BATCH_SIZE]
        scores = validate_scores(matcher.compare(probe_templates, extract_templates(photos, "photo")), method_name)
        expected_shape = (len(data.probes), len(photos))
        if scores.shape != expected_shape:
            raise GhfrError(
                f"The method {method_name} gave scores of shape {scores.shape}, but {expected_shape} was expected. "
                "`compare` must return a row for each probe and a column for each photo.",
                code=ErrorCode.BAD_METHOD,
            )
        score_batches.append(scores)
    return np.hstack(score_batches)
