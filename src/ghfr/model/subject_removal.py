"""Finding subjects in a model, and deriving the same model without them."""

from collections.abc import Callable, Container, Iterable
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from ghfr.channels.base import Collection
from ghfr.channels.linalg import normalize_rows
from ghfr.channels.network.test_time_augmentation import embed_photos
from ghfr.channels.reference_removal import ReferenceRemoval
from ghfr.model.model import Model
from ghfr.model.plugins import add_channel_defaults
from ghfr.model.presets import MIN_PAIRS
from ghfr.model.score_fusion import ScoreFusion
from ghfr.model.template import FaceTemplate
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.near_duplicates import NearDuplicateIndex
from ghfr.runtime.array_types import Float32Array
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.parallel import iter_chunks

_PHOTO_BATCH_SIZE = 64

_computed_embeddings: WeakKeyDictionary[Model, Float32Array] = WeakKeyDictionary()
_duplicate_detectors: WeakKeyDictionary[Model, NearDuplicateIndex] = WeakKeyDictionary()


def requires_network(model: Model) -> bool:
    """Return whether erasure from `model` needs its backbone, as it does once the model stores reference embeddings."""
    return model.representation_set.embeddings is not None or model.network is not None


def load_backbones(models: Iterable[Model]) -> bool:
    """Make the backbones of `models` available for erasure, downloading them if necessary.

    Returns:
        Whether all are available. A model without a network must work where SFace was never installed.

    Raises:
        GhfrError: A backbone is unavailable, and a model that uses it requires it.
    """
    models, are_available = list(models), True
    for backbone in {model.backbone.name: model.backbone for model in models}.values():
        try:
            backbone.ensure_available()
        except GhfrError as error:
            if any(requires_network(model) for model in models if model.backbone.name == backbone.name):
                message = f"Erasure must search the model's reference faces, so nothing was changed. {error}"
                raise GhfrError(message, code=error.code) from error
            are_available = False
    return are_available


def find_subjects_by_face(model: Model, photos: Iterable[Face], *, use_network: bool) -> set[str]:
    """Return the reference subjects who appear in `photos`, as near duplicates or, if `use_network`, by embedding."""
    if model not in _duplicate_detectors:
        _duplicate_detectors[model] = NearDuplicateIndex(model.crops["photo"])
    is_match = np.zeros(len(model.subjects), bool)
    for batch in iter_chunks(photos, _PHOTO_BATCH_SIZE):
        for photo in batch:
            is_match |= _duplicate_detectors[model].match_crop(photo.crop)
        if use_network:
            references = _get_reference_embeddings(model)
            embeddings, mean = embed_photos(model.backbone, batch, model.canonical_landmarks), references.mean(axis=0)
            similarities = normalize_rows(references - mean) @ normalize_rows(embeddings - mean).T
            is_match |= similarities.max(axis=1) >= model.backbone.thresholds.erasure_match
    return {subject for subject, matches in zip(model.subjects, is_match, strict=True) if matches} - {""}


def find_subjects_by_checksum(model: Model, is_erased_image: Callable[[str], bool]) -> set[str]:
    """Return the reference and training subjects with an image whose SHA-256 satisfies `is_erased_image`."""
    reference_images = zip(model.subjects, model.representation_set.photo_checksums, strict=False)
    images = [*reference_images, *_list_training_images(model)]
    return {subject for subject, checksum in images if checksum and is_erased_image(checksum)}


def remove_subjects(
    model: Model, subjects: Container[str], is_erased_image: Callable[[str], bool]
) -> tuple[Model, ReferenceRemoval]:
    """Remove the faces, cohort templates and names of `subjects`. Means and fine-tuned weights are unchanged.

    Args:
        model: The model, which is not modified.
        subjects: The names to remove.
        is_erased_image: Whether a SHA-256 is that of an erased image, and must leave the fine-tuning report.

    Returns:
        The new model, and the removal to pass to `remove_subjects_from_index`.
    """
    keep_mask = np.array([bool(subject) and subject not in subjects for subject in model.subjects])
    min_size = max(
        min(MIN_PAIRS, len(keep_mask)), *(channel.min_reference_count for channel in model.fusion.channels.values())
    )
    removal = ReferenceRemoval(keep_mask, blank_count=max(min_size - int(keep_mask.sum()), 0))
    representation_set = model.representation_set
    if representation_set.embeddings is None:
        representation_set = replace(representation_set, embeddings=_computed_embeddings.get(model))
    report = model.tuned and replace(
        model.tuned,
        subjects=tuple("" if subject in subjects else subject for subject in model.tuned.subjects),
        sha256=tuple(checksum for checksum in model.tuned.sha256 if not is_erased_image(checksum)),
    )
    new_model = replace(
        model,
        representation_set=representation_set.remove_subjects(removal),
        fusion=_remove_from_fusion(model, subjects, removal),
        training=tuple(subject for subject in model.training if subject not in subjects),
        training_sha256=tuple(
            checksum for subject, checksum in _list_training_images(model) if subject not in subjects
        ),
        base_people=tuple(subject for subject in model.base_people if subject not in subjects),
        tuned=report,
        origin=model.lineage,
    )
    return new_model, removal


def remove_subjects_from_index(model: Model, photos: Collection, removal: ReferenceRemoval) -> Collection:
    """Convert the index `photos` for the `model` that `remove_subjects` returned with `removal`."""
    changed_arrays = (channel.remove_subjects_from_index(photos, removal) for channel in model.fusion.channels.values())
    return Collection.from_indexes(photos.size, [photos.arrays, *changed_arrays])


def _remove_from_fusion(model: Model, subjects: Container[str], removal: ReferenceRemoval) -> ScoreFusion:
    fusion = model.fusion

    def convert_probe(probe: FaceTemplate) -> FaceTemplate:
        features = {
            name: channel.remove_subjects_from_probe(probe.features[name], removal)
            for name, channel in fusion.channels.items()
        }
        return probe._replace(features=features)

    # The cohort is in the order of `FittingData.all_pairs`.
    reference_subjects = [subject for subject in model.subjects if subject and subject not in model.training]
    cohort = zip([*model.training, *reference_subjects], fusion.cohort, strict=False)
    return replace(
        fusion,
        weighted_channels=tuple(
            weighted._replace(channel=add_channel_defaults(weighted.channel.remove_subjects(removal)))
            for weighted in fusion.weighted_channels
        ),
        cohort=[convert_probe(probe) for subject, probe in cohort if subject not in subjects],
    )


def _list_training_images(model: Model) -> list[tuple[str, str]]:
    """Return (subject, SHA-256) for the photo and the probe of each training subject."""
    return [(model.training[i // 2], checksum) for i, checksum in enumerate(model.training_sha256)]


def _get_reference_embeddings(model: Model) -> Float32Array:
    """Return the stored embeddings of the reference photos, or compute them once for a model that has none."""
    references = model.representation_set
    if references.embeddings is not None:
        return references.embeddings
    if model not in _computed_embeddings:
        faces = references.to_faces("photo", aligned=model.aligned)
        _computed_embeddings[model] = embed_photos(model.backbone, faces, model.canonical_landmarks)
    return _computed_embeddings[model]
