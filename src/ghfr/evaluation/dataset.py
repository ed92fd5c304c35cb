"""Listing the images that a protocol refers to, before they are partitioned. No image is decoded here."""

from dataclasses import dataclass, replace
from pathlib import Path

from ghfr.evaluation.protocol import Protocol
from ghfr.evaluation.protocol_importers import Fold, read_bob_fold, read_casia_folds
from ghfr.inputs.sample import Picture
from ghfr.inputs.sample_discovery import (
    Inputs,
    PairsBySubject,
    list_labeled_probes,
    list_pairs,
    list_photos,
    resolve_probe_modality,
)


@dataclass(frozen=True)
class Dataset:
    """The images from which partitions are drawn.

    Attributes:
        modality: The probes' modality.
        pairs: The subjects that are split at random. Empty if the test set is fixed.
        reference_pool: The subjects from which the representation set is drawn, instead of from `pairs`.
        training_pool: The subjects from which the training set is drawn, instead of from `pairs`.
        gallery: The photos of a fixed test set.
        probes: The probes of a fixed test set.
        distractors: The photos that are added to every gallery.
    """

    modality: str
    pairs: PairsBySubject
    reference_pool: PairsBySubject
    training_pool: PairsBySubject
    gallery: list[Picture]
    probes: list[Picture]
    distractors: list[Picture]


def load_datasets(protocol: Protocol) -> list[Dataset]:
    """Return the dataset of `protocol`, or one per fold if it names a database with predefined folds."""
    pairs, modality = _load_pairs(protocol.pairs, protocol)
    reference_pool, _ = _load_pairs(protocol.fit, protocol)
    training_pool, _ = _load_pairs(protocol.train, protocol)
    distractors = _load_photos(protocol.distractors, protocol)
    dataset = Dataset(modality, pairs, reference_pool, training_pool, gallery=[], probes=[], distractors=distractors)
    if protocol.casia and protocol.images:
        folds = read_casia_folds(Path(protocol.casia), Path(protocol.images))
        return [_apply_fold(dataset, fold, protocol) for fold in folds]
    if protocol.bob and protocol.images:
        return [_apply_fold(dataset, read_bob_fold(Path(protocol.bob), Path(protocol.images)), protocol)]
    if protocol.probes:
        gallery = _load_photos(protocol.gallery, protocol)
        probes = list_labeled_probes(protocol.probes, protocol.subject_from)
        return [_apply_fixed_test_set(dataset, gallery, probes, protocol)]
    return [dataset]


def _load_pairs(inputs: Inputs | None, protocol: Protocol) -> tuple[PairsBySubject, str]:
    """Return the photos and probes in `inputs` by subject, and the probes' modality."""
    if inputs is None:
        return {}, ""
    return list_pairs(inputs, None, modality=protocol.modality, subject_from=protocol.subject_from)


def _load_photos(inputs: Inputs | None, protocol: Protocol) -> list[Picture]:
    return list_photos(inputs, subject_from=protocol.subject_from) if inputs else []


def _apply_fold(dataset: Dataset, fold: Fold, protocol: Protocol) -> Dataset:
    """Return `dataset` with the test set of `fold` and, unless it has a reference pool, the fold's training list."""
    if protocol.fits and fold.training and not dataset.reference_pool:
        # The list serves as both pools: subjects who are not drawn for the representation set form the training set.
        fold_pairs, _ = _load_pairs(fold.training, protocol)
        dataset = replace(dataset, reference_pool=fold_pairs, training_pool=dataset.training_pool or fold_pairs)
    return _apply_fixed_test_set(dataset, fold.gallery, fold.probes, protocol)


def _apply_fixed_test_set(
    dataset: Dataset, gallery: list[Picture], probes: list[Picture], protocol: Protocol
) -> Dataset:
    """Return `dataset` with `gallery` and `probes` as its test set. Its `pairs` can then only be fitted on."""
    modality = resolve_probe_modality(probes, protocol.modality)
    return replace(
        dataset,
        modality=modality,
        pairs={},
        reference_pool=dataset.reference_pool or dataset.pairs,
        gallery=gallery,
        probes=[probe for probe in probes if probe.modality in (None, modality)],
    )
