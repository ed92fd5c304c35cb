"""Erasing subjects from the representation sets and training data of a gallery's models."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator
from contextlib import suppress

from ghfr.gallery.storage import digests, segment_updates
from ghfr.gallery.storage.catalog import photo_repository
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.store import Store
from ghfr.model import subject_removal
from ghfr.model.model import Model
from ghfr.model.notices import MIN_RECOMMENDED_REFERENCES
from ghfr.preprocessing.aligned_face import Face
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.notices import Notice, emit_notice


def match_reference_subjects(
    store: Store, catalog: Catalog, photo_ids: Collection[int]
) -> list[tuple[Model, set[str]]]:
    """Return each model with the reference subjects whose face is in `photo_ids`, and warn if any could be missed."""
    models = store.get_models(catalog)
    use_network = bool(photo_ids) and subject_removal.load_backbones(models)
    causes = []
    if photo_ids and not use_network:
        causes.append("the face network SFace is not available")
    if any(photo_repository.is_photo_corrupt(catalog, photo_id) for photo_id in photo_ids):
        causes.append("a removed photo was damaged")
    if causes:
        message = (
            f"The model's reference faces were not all compared with the removed photos, because {' and '.join(causes)}"
            ". If the model has another photo of that person under another name, `ghfr remove` that name too."
        )
        emit_notice(Notice(message, NoticeCode.NOT_COMPARED))
    return [
        (
            model,
            subject_removal.find_subjects_by_face(
                model, _iter_valid_faces(catalog, photo_ids), use_network=use_network
            ),
        )
        for model in models
    ]


def erase_from_model(
    store: Store, catalog: Catalog, model: Model, matched_names: set[str], erased_digests: Container[str]
) -> list[str]:
    """Replace the gallery's `model` by one without the subjects in `matched_names` or with `erased_digests`.

    Returns:
        The digests of the reference faces that were removed.
    """

    def is_image_erased(sha256: str) -> bool:
        return digests.hash_image(sha256) in erased_digests

    subject_names = matched_names | _find_erased_subjects(model, erased_digests.__contains__)
    was_tuned_on_image = any(map(is_image_erased, model.tuned.sha256 if model.tuned else ()))
    if not subject_names and not was_tuned_on_image:
        return []
    new_model, removal = subject_removal.remove_subjects(model, subject_names, is_image_erased)
    segment_updates.apply_reference_removal(store, catalog, new_model, removal)
    catalog.log_action(
        "retire", modality=model.modality, faces=int((~removal.keep_mask).sum()), model=new_model.fingerprint
    )
    was_tuned_on_subject = was_tuned_on_image or not subject_names.isdisjoint(model.tuned_on)
    if was_tuned_on_subject or model.preset.others:
        _warn_of_remaining_data(model, was_tuned_on_subject=was_tuned_on_subject)
    if new_model.reference_people < min(MIN_RECOMMENDED_REFERENCES, model.reference_people):
        _warn_of_small_representation_set(new_model)
    references = zip(model.subjects, model.crops["photo"], strict=True)
    return [digests.hash_reference_crop(crop.tobytes()) for name, crop in references if name in subject_names]


def exclude_erased_subjects(catalog: Catalog, model: Model) -> Model:
    """Return `model`, which comes from outside the gallery, without the subjects that the gallery has erased."""
    subject_names = _find_erased_subjects(model, catalog.has_tombstone)
    if not subject_names:
        return model
    new_model, _ = subject_removal.remove_subjects(
        model, subject_names, lambda sha256: catalog.has_tombstone(digests.hash_image(sha256))
    )
    return new_model


def _find_erased_subjects(model: Model, is_erased: Callable[[str], bool]) -> set[str]:
    """Return the subjects of `model` whose reference face, name or source image has a digest that `is_erased`."""
    references = zip(model.subjects, model.crops["photo"], strict=True)
    subject_names = {
        name for name, crop in references if name and is_erased(digests.hash_reference_crop(crop.tobytes()))
    }
    subject_names |= {name for name in model.people if is_erased(digests.hash_subject(name))}
    return subject_names | subject_removal.find_subjects_by_checksum(
        model, lambda sha256: is_erased(digests.hash_image(sha256))
    )


def _iter_valid_faces(catalog: Catalog, photo_ids: Iterable[int]) -> Iterator[Face]:
    for photo_id in photo_ids:
        with suppress(GhfrError):
            yield catalog.get_face(photo_id)


def _warn_of_remaining_data(model: Model, *, was_tuned_on_subject: bool) -> None:
    """Warn of what erasure cannot reach in `model`: fine-tuned weights, and whatever a plugin channel stores."""
    if model.preset.others:  # `Channel.remove_subjects` is optional, and its result cannot be verified
        description = (
            f"The {model.modality} model has plugin channels, which may still store the face or other data of anyone "
            "removed."
        )
        if was_tuned_on_subject:
            description += " Their images were also used to fit the weights of its fine-tuned network."
    else:
        description = (
            f"The {model.modality} model no longer has the face or the name of anyone removed, but their images were "
            "used to fit the weights of its fine-tuned network."
        )
    message = f"{description} To erase that too, fit a model without them and {_describe_replacement(model)}."
    emit_notice(Notice(message, NoticeCode.STILL_IN_MODEL))


def _warn_of_small_representation_set(model: Model) -> None:
    if model.real_pairs:
        remedy = f"Fit a model on more pairs and {_describe_replacement(model)}"
    elif model.plugins:
        remedy = "Call `Gallery.rebuild(no_pairs=True)`"
    else:
        remedy = "Run `ghfr rebuild --no-pairs`"
    message = f"The {model.modality} model has {model.reference_people} reference people left. {remedy}."
    emit_notice(Notice(message, NoticeCode.FEW_PEOPLE))


def _describe_replacement(model: Model) -> str:
    """Return the instruction to install a replacement for `model`. The CLI cannot load a model with plugins."""
    return "pass it to `Gallery.rebuild`" if model.plugins else "run `ghfr rebuild --model`"
