"""Decoding, aligning and encoding the photos of an enrollment, outside any transaction and possibly on Dask workers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ghfr.gallery.enrollment.plan import PlannedSample
from ghfr.gallery.maintenance.realignment import realign_face
from ghfr.gallery.storage.store import Store
from ghfr.inputs.sample import Picture
from ghfr.model.model import Model
from ghfr.model.template import FaceTemplate
from ghfr.preprocessing import pose, yunet
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.pipeline import call_capturing_failure, read_face
from ghfr.runtime.array_types import Float64Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.dask_executor import distributed_map
from ghfr.runtime.errors import Failure, ImageError
from ghfr.runtime.parallel import map_batches

_FRAMING_SAMPLE_SIZE = 50  # reference photos from which the expected position of a cropped face is estimated


class EncodedFace(NamedTuple):
    """An aligned face, and its template for each of the gallery's models."""

    face: Face
    templates: tuple[FaceTemplate, ...]


def extract_features(
    store: Store, models: Sequence[Model], samples: Sequence[PlannedSample], scheduler: str | None, *, is_aligned: bool
) -> Iterator[EncodedFace | Failure]:
    """Lazily encode each of `samples` with `models`.

    Args:
        store: The gallery's files, from which a worker loads the models.
        models: All of the gallery's models.
        samples: The samples to decode.
        scheduler: The address of a Dask scheduler, or `None` for local threads.
        is_aligned: Take the images as already cropped.

    Returns:
        An iterator with the encoded face or the failure of each sample, in order.
    """
    if not scheduler:
        for model in models:
            model.prepare("photo")
    fingerprints = [model.fingerprint for model in models]
    expected_landmarks = _estimate_crop_landmarks(models[0]) if is_aligned else None
    extract_batch = partial(_extract_batch, store, fingerprints, is_aligned, expected_landmarks)
    inputs = [_make_path_absolute(planned.sample) for planned in samples]
    return map_batches("Enrolling", extract_batch, inputs, partial(distributed_map, scheduler))


def encode_stored_face(face: Face, sample: Picture, models: Sequence[Model]) -> EncodedFace | Failure:
    """Realign the enrolled `face` to the landmarks of `sample`, whose file is missing, and encode it with `models`."""
    try:
        face = realign_face(face, np.asarray(sample.landmarks))
    except ImageError as error:
        return error.with_image(sample.name).failure
    return EncodedFace(face, tuple(model.encode([face], "photo")[0] for model in models))


def _make_path_absolute(sample: Picture) -> Picture:
    """Return `sample` for a worker, which may have another working directory."""
    return replace(sample, source=sample.path.absolute(), label=sample.name) if sample.path else sample


def _estimate_crop_landmarks(model: Model) -> Float64Array | None:
    """Return the (5, 2) float64 landmarks of a typical reference crop of `model`, or `None` without a detector."""
    if not yunet.WEIGHTS.is_cached:
        return None
    return pose.detect_mean_landmarks(
        [Face.from_crop(crop, aligned=True) for crop in model.crops["photo"][:_FRAMING_SAMPLE_SIZE]]
    )


def _extract_batch(
    store: Store,
    fingerprints: Sequence[str],
    is_aligned: bool,
    expected_landmarks: Float64Array | None,
    samples: Sequence[Picture],
) -> list[EncodedFace | Failure]:
    """Return the result of each of `samples`. The models with `fingerprints` share one network pass for each face."""
    results = [call_capturing_failure(_preprocess_sample, sample, is_aligned, expected_landmarks) for sample in samples]
    faces = [result.with_feature_cache() for result in results if isinstance(result, Face)]
    templates_by_model = [
        store.get_model_by_fingerprint(fingerprint).encode(faces, "photo") for fingerprint in fingerprints
    ]
    templates_by_face = zip(*templates_by_model, strict=True)
    return [EncodedFace(result, next(templates_by_face)) if isinstance(result, Face) else result for result in results]


def _preprocess_sample(sample: Picture, is_aligned: bool, expected_landmarks: Float64Array | None) -> Face:
    """Return the only face in `sample`, with the hash that identifies it in the gallery."""
    # The planner's hash is not reused. A file can be replaced meanwhile with no change to its size or time, and both
    # the stored hash and the check against erased images must describe the bytes that were decoded.
    face = read_face(sample, aligned=is_aligned, require_single_face=True)
    if expected_landmarks is not None and pose.is_misframed(face, expected_landmarks):
        reason = "the gallery takes images as already cropped, and this one is not cropped like those of its model"
        raise ImageError(reason, sample.name, code=ErrorCode.MISFRAMED)
    return replace(face, sha256=sample.compute_digest(face.sha256))
