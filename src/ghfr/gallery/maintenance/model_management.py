"""Adding, replacing, refitting and removing a gallery's models."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ghfr.gallery.maintenance.model_erasure import exclude_erased_subjects
from ghfr.gallery.maintenance.reindexing import build_index, find_reusable_index
from ghfr.gallery.modality_selection import select_modality
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.format1.model_presets import get_unreduced_preset
from ghfr.gallery.storage.store import Store
from ghfr.inputs.sample_discovery import resolve_probe_modality
from ghfr.model.fitting import fit_without_pairs, refit_model, sample_subjects
from ghfr.model.model import Model, resolve_model
from ghfr.model.plugins import get_plugin_name
from ghfr.model.presets import (
    DEFAULT_FINE_TUNED_PRESET,
    DEFAULT_PRESET,
    DEFAULT_UNPAIRED_PRESET,
    Preset,
    resolve_preset,
)
from ghfr.preprocessing.pose import is_profile
from ghfr.runtime.codes import ErrorCode, NoticeCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import StrPath
from ghfr.runtime.notices import Notice, emit_notice


class _ModelChange(NamedTuple):
    """A model to install, and the modality whose model it replaces, or `None` if it is an addition."""

    model: Model
    replaced_modality: str | None


def rebuild_gallery(
    store: Store,
    model: Model | StrPath | None,
    *,
    preset: str | Preset | None,
    no_pairs: bool,
    modality: str | None,
    discard_pairs: bool,
) -> None:
    """Reindex the gallery with `model`, or else with its current or refitted models. See `Gallery.rebuild`."""
    if model is None:
        _refit_models(store, preset, modality, no_pairs=no_pairs, discard_pairs=discard_pairs)
    elif no_pairs or preset:
        message = "`model` cannot be combined with `preset` or `no_pairs`, which fit a new model."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING)
    else:
        _replace_model(store, resolve_model(model), modality, discard_pairs=discard_pairs)


def add_model(store: Store, model: Model | StrPath | None, modality: str | None, preset: str | Preset | None) -> Model:
    """Install `model`, or else one fitted on the gallery's photos for `modality`, and return the installed model."""
    if (model is None) == (modality is None) or (model is not None and preset):
        message = "Specify either `model`, or `modality` and optionally `preset` to fit a model without pairs."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING)
    new_model = None if model is None else resolve_model(model)
    with store.read_transaction() as catalog:
        old_fingerprints = catalog.get_model_fingerprints()
        is_aligned = store.get_models(catalog)[0].aligned
    new_modality = new_model.modality if new_model else resolve_probe_modality([], modality)
    if new_modality in old_fingerprints:
        message = f"The gallery already has a model for {new_modality} probes. Replace it with `ghfr rebuild`."
        raise GhfrError(message, code=ErrorCode.OTHER_MODEL)
    sampled_subjects: list[str] = []
    if new_model is None:
        new_model = _fit_on_gallery_photos(
            store, resolve_preset(preset or "default"), new_modality, is_aligned=is_aligned
        )
        sampled_subjects += new_model.subjects
    changes = [_ModelChange(new_model, None)]
    (installed_model,) = _install_models(store, old_fingerprints, changes, "add model", sampled_subjects)
    return installed_model


def remove_model(store: Store, modality: str) -> None:
    """Delete the model for `modality` and its index, unless it is the gallery's only model."""
    with store.write_transaction() as catalog:
        fingerprints = catalog.get_model_fingerprints()
        if len(fingerprints) == 1:
            message = "The gallery's only model cannot be removed. Replace it with `ghfr rebuild`."
            raise GhfrError(message, code=ErrorCode.LAST_MODEL)
        modality = select_modality(fingerprints, modality)
        catalog.remove_model(modality)
        catalog.log_action("remove model", modality=modality, model=fingerprints[modality])


def _replace_model(store: Store, model: Model, modality: str | None, *, discard_pairs: bool) -> None:
    """Install `model` instead of the model for `modality`, or else the only one, or else that for its own modality."""
    with store.read_transaction() as catalog:
        old_fingerprints = catalog.get_model_fingerprints()
    default_modality = model.modality if len(old_fingerprints) > 1 else None
    replaced_modality = select_modality(old_fingerprints, modality or default_modality)
    changes_modality = model.modality != replaced_modality
    if changes_modality and model.modality in old_fingerprints:
        raise GhfrError(
            f"The new model cannot replace the {replaced_modality} model: it is for {model.modality} probes, for which "
            "the gallery has another.",
            code=ErrorCode.OTHER_MODEL,
        )
    if not discard_pairs and (changes_modality or not model.real_pairs):
        _require_no_real_pairs(store, old_fingerprints[replaced_modality])
    if changes_modality:
        message = f"The gallery was for {replaced_modality} probes, and will be for {model.modality} probes."
        emit_notice(Notice(message, NoticeCode.OTHER_MODALITY))
    _install_models(store, old_fingerprints, [_ModelChange(model, replaced_modality)], "rebuild")


def _refit_models(
    store: Store, preset: str | Preset | None, modality: str | None, *, no_pairs: bool, discard_pairs: bool
) -> None:
    """Reinstall the model for `modality`, or all models. They are refitted only with `preset` or `no_pairs`."""
    with store.read_transaction() as catalog:
        old_fingerprints = catalog.get_model_fingerprints()
    modalities = [select_modality(old_fingerprints, modality)] if modality or no_pairs else list(old_fingerprints)
    changes = []
    sampled_subjects: list[str] = []
    for model_modality in modalities:
        fingerprint = old_fingerprints[model_modality]
        model = store.get_model_by_fingerprint(fingerprint)
        if no_pairs and not discard_pairs:
            _require_no_real_pairs(store, fingerprint)
        if no_pairs or (preset and not model.real_pairs):
            new_preset = resolve_preset(preset or _get_base_preset(model))
            model = _fit_on_gallery_photos(store, new_preset, model_modality, is_aligned=model.aligned)
            sampled_subjects += model.subjects
        elif preset:
            model = refit_model(model, resolve_preset(preset))
        changes.append(_ModelChange(model, model_modality))
    _install_models(store, old_fingerprints, changes, "rebuild", sampled_subjects)


def _require_no_real_pairs(store: Store, fingerprint: str) -> None:
    """Raise `GhfrError` if the model with `fingerprint` has real pairs, of which it may hold the only copy."""
    try:
        model = store.get_model_by_fingerprint(fingerprint)
    except GhfrError:  # the pairs of a corrupt model are already lost
        return
    if model.real_pairs:
        raise GhfrError(
            f"This would discard the gallery's {model.modality} model, which was fitted on real pairs and cannot be "
            "refitted from the gallery's photos. To proceed, use `discard_pairs=True`.",
            code=ErrorCode.REAL_PAIRS,
        )


def _get_base_preset(model: Model) -> Preset:
    """Return the preset of `model` without the adjustments that fitting made to it."""
    preset = get_unreduced_preset(model)
    return DEFAULT_PRESET if preset in (DEFAULT_FINE_TUNED_PRESET, DEFAULT_UNPAIRED_PRESET) else preset


def _fit_on_gallery_photos(store: Store, preset: Preset, modality: str, *, is_aligned: bool) -> Model:
    """Fit a model without pairs on the first frontal photo of each of a sample of the gallery's subjects."""
    faces_by_subject = {}
    with store.read_transaction() as catalog:
        for subject_name in sample_subjects(name for _, name in catalog.list_subjects()):
            for photo in catalog.list_photos(subject_name):
                face = catalog.get_face(photo.id)
                if not is_profile(face, photo.metadata):
                    faces_by_subject[subject_name] = face
                    break
    return fit_without_pairs(faces_by_subject, preset, modality=modality, aligned=is_aligned)


def _install_models(
    store: Store,
    old_fingerprints: Mapping[str, str],
    changes: Sequence[_ModelChange],
    audit_action: str,
    sampled_subjects: Iterable[str] = (),
) -> list[Model]:
    """Apply `changes` and index every photo with each new model, in one transaction.

    Searches use the old models until it commits.

    Args:
        store: The gallery.
        old_fingerprints: The gallery's model fingerprints by modality, as they were when `changes` was computed.
        changes: The models to install.
        audit_action: The action of each model's audit log entry.
        sampled_subjects: The enrolled subjects on whose photos the new models were fitted.

    Returns:
        The installed models, from which any erased subjects have been removed.

    Raises:
        GhfrError: The gallery's models have changed, one of `sampled_subjects` has been removed, or a new model is
            incompatible with the gallery.
    """
    for change in changes:
        change.model.prepare("photo")  # this is slow, so it precedes the write lock
    installed_models = []
    with store.write_transaction() as catalog:
        store.require_unchanged_models(catalog, old_fingerprints.values())
        if any(catalog.find_subject_id(subject_name) is None for subject_name in sampled_subjects):
            message = "A subject was removed while the model was being fitted on their photo. Try again."
            raise GhfrError(message, code=ErrorCode.CHANGED)
        for change in changes:
            model = exclude_erased_subjects(catalog, change.model)
            _require_compatible_model(store, catalog, model, change.replaced_modality)
            model.prepare("photo")
            reusable_index = find_reusable_index(store, catalog, model)
            store.register_model(catalog, model, change.replaced_modality)
            build_index(store, catalog, model, reusable_index)
            old_fingerprint = old_fingerprints.get(change.replaced_modality or "")
            catalog.log_action(audit_action, modality=model.modality, model=model.fingerprint, old=old_fingerprint)
            installed_models.append(model)
    return installed_models


def _require_compatible_model(store: Store, catalog: Catalog, model: Model, replaced_modality: str | None) -> None:
    """Raise `GhfrError` unless `model` matches the photos in alignment, and the other models in that and plugins."""
    other_models = []
    for modality in catalog.get_model_fingerprints().keys() - {replaced_modality}:
        with suppress(GhfrError):  # one corrupt model must not block the replacement of another
            other_models.append(store.get_model(catalog, modality))
    for other_model in other_models:
        if other_model.aligned != model.aligned:
            raise _create_alignment_error(model, f"the gallery's {other_model.modality} model was fitted")
        plugin_names = sorted(set(map(get_plugin_name, model.plugins)))
        other_plugin_names = sorted(set(map(get_plugin_name, other_model.plugins)))
        if plugin_names and other_plugin_names and plugin_names != other_plugin_names:
            raise GhfrError(
                f"The new model has the plugins {plugin_names}, but the gallery's {other_model.modality} model has "
                f"{other_plugin_names}. A gallery is opened with the plugins of one model, so they must be the same.",
                code=ErrorCode.OTHER_MODEL,
            )
    if (
        catalog.list_alignment_flags() == [not model.aligned]
        and model.fingerprint not in catalog.get_model_fingerprints().values()
    ):
        raise _create_alignment_error(model, "the gallery's photos were enrolled")


def _create_alignment_error(model: Model, conflict: str) -> GhfrError:
    """Return the error for a `model` whose `aligned` setting is the opposite of that in the clause `conflict`."""
    actual, expected = ("with", "without") if model.aligned else ("without", "with")
    return GhfrError(
        f"The new model was fitted {actual} `aligned`, which takes images as already cropped, but {conflict} "
        f"{expected} it. Fit the model {expected} `aligned`.",
        code=ErrorCode.MISFRAMED,
    )
