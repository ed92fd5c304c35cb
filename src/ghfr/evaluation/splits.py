"""Partitioning subjects into disjoint representation, training and test sets.

The order of the random draws determines the partition that a seed gives. Changing it changes every reported result.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np

from ghfr.evaluation.capture_sessions import has_session_column, select_disjoint_sessions
from ghfr.evaluation.dataset import Dataset
from ghfr.evaluation.protocol import Protocol
from ghfr.inputs.sample import Picture
from ghfr.inputs.sample_discovery import PairsBySubject
from ghfr.model.fitting import MAX_PAIRS, MAX_TRAINING_PAIRS, check_unpaired_subject_count, sample_subjects
from ghfr.model.presets import MIN_PAIRS
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.messages import format_count, logger

DEFAULT_FIT_PAIRS = 250  # the size of the representation set in the G-HFR paper

type _PhotosAndProbes = tuple[list[Picture], list[Picture]]


@dataclass(frozen=True)
class Partition:
    """One assignment of images to the fitting and test sets.

    Attributes:
        seed: The random seed from which it was drawn. Equality ignores it.
        reference_pairs: The representation set. With `Protocol.no_pairs`, it has gallery photos and no probes.
        training_pairs: The training set, on which score fusion is fitted.
        gallery: The tested photos, followed by the distractors.
        probes: The tested probes.
        excluded_photo_count: How many source photos of probes were excluded, or None if there is no session column.
        is_full_fixed_test: Whether the test set is a fixed one, with all of its images in their input order.
    """

    seed: int = field(compare=False)
    reference_pairs: PairsBySubject
    training_pairs: PairsBySubject
    gallery: list[Picture]
    probes: list[Picture]
    excluded_photo_count: int | None = None
    is_full_fixed_test: bool = False

    @property
    def fitting_samples(self) -> list[Picture]:
        """All images of the representation and training sets."""
        return _flatten_samples([*self.reference_pairs.values(), *self.training_pairs.values()])


def make_partitions(protocol: Protocol, datasets: list[Dataset], *, requires_fitting: bool = True) -> list[Partition]:
    """Return one partition per predefined fold, or else `protocol.splits` of them, or one if all would be equal.

    If `requires_fitting` is false, a fixed test set needs no pairs to fit on.
    """
    for dataset in datasets:
        _check_dataset(dataset)
    split_datasets = datasets[: protocol.splits] if protocol.casia else datasets * protocol.splits
    partitions = [
        _PartitionSampler(protocol, dataset, protocol.seed + i).sample_partition(requires_fitting=requires_fitting)
        for i, dataset in enumerate(split_datasets)
    ]
    if len(partitions) > 1 and all(partition == partitions[0] for partition in partitions):
        logger.info("This protocol is deterministic, so there is one partition.")
        return partitions[:1]
    return partitions


def get_subject_ids(samples: Iterable[Picture]) -> set[str]:
    """Return the distinct subject ids of `samples`."""
    return {sample.subject or "" for sample in samples}


def check_disjoint_subjects(first_ids: Collection[str], second_ids: Collection[str], overlap_description: str) -> None:
    """Raise if `first_ids` and `second_ids` intersect. `overlap_description` completes "2 subjects are ..."."""
    if shared_ids := sorted(set(first_ids) & set(second_ids)):
        raise GhfrError(
            f"{format_count(len(shared_ids), 'subject is', 'subjects are')} {overlap_description}, such as "
            f"{shared_ids[0]!r}, which would bias the results. Remove them from one list or, if they are different "
            "people, rename them.",
            code=ErrorCode.BAD_PROTOCOL,
        )


class _PartitionSampler:
    """Draws one partition from `dataset`. An instance is used once.

    Fitting takes subjects from the front of the shuffled pairs, and the test set takes them from the back. For a given
    seed and `test_pairs`, the tested subjects are therefore independent of the fitting settings.
    """

    def __init__(self, protocol: Protocol, dataset: Dataset, seed: int) -> None:
        self._protocol = protocol
        self._dataset = dataset
        self._seed = seed
        self._rng = np.random.default_rng(seed)
        self._unassigned_ids = self._shuffle_subject_ids(dataset.pairs)
        self._subsampled_pairs = self._subsample_pairs(dataset.pairs)

    def sample_partition(self, *, requires_fitting: bool) -> Partition:
        """Draw the representation set, the training set and the test set, in that order."""
        protocol, dataset = self._protocol, self._dataset
        reference_pairs: PairsBySubject = {}
        training_pairs: PairsBySubject = {}
        if protocol.fits and (requires_fitting or dataset.reference_pool or dataset.pairs):
            reference_pairs = self._sample_reference_pairs()
            training_pairs = self._sample_training_pairs(reference_pairs)
            _check_fitting_size("fit_pairs", len(reference_pairs), MAX_PAIRS)
            if training_pairs:
                _check_fitting_size("train_pairs", len(training_pairs), MAX_TRAINING_PAIRS)

        test_pairs = _pop_pairs(dataset.pairs, self._unassigned_ids[::-1], protocol.test_pairs, "test_pairs")
        test_groups, excluded_photo_count = self._sample_test_images(test_pairs)
        gallery = [photo for group_photos, _ in test_groups for photo in group_photos] + dataset.distractors
        probes = [probe for _, group_probes in test_groups for probe in group_probes]
        _check_test_set(gallery, probes, has_sessions=excluded_photo_count is not None)
        if protocol.no_pairs:
            reference_pairs = _sample_unpaired_references(gallery, self._seed)
        is_full_fixed_test = (
            not test_pairs and gallery == dataset.gallery + dataset.distractors and probes == dataset.probes
        )
        return Partition(
            self._seed, reference_pairs, training_pairs, gallery, probes, excluded_photo_count, is_full_fixed_test
        )

    def _sample_reference_pairs(self) -> PairsBySubject:
        count = self._protocol.fit_pairs
        if pool := self._dataset.reference_pool:
            subsampled_pool = self._subsample_pairs(pool)
            return _pop_pairs(subsampled_pool, self._shuffle_subject_ids(pool), count, "fit_pairs")
        if not self._subsampled_pairs:
            raise GhfrError(
                "There are no pairs with modality labels to fit on. Pass `fit`, `model` or `no_pairs=True`.",
                code=ErrorCode.BAD_SETTING,
            )
        count = count or min(DEFAULT_FIT_PAIRS, len(self._unassigned_ids) // 2)
        return _pop_pairs(self._subsampled_pairs, self._unassigned_ids, count, "fit_pairs")

    def _sample_training_pairs(self, reference_pairs: PairsBySubject) -> PairsBySubject:
        count = self._protocol.train_pairs
        if pool := self._dataset.training_pool:
            subject_ids = [subject for subject in self._shuffle_subject_ids(pool) if subject not in reference_pairs]
            return _pop_pairs(self._subsample_pairs(pool), subject_ids, count, "train_pairs")
        return _pop_pairs(self._subsampled_pairs, self._unassigned_ids, count or 0, "train_pairs")

    def _sample_test_images(self, test_pairs: PairsBySubject) -> tuple[list[_PhotosAndProbes], int | None]:
        """Return the images of the fixed test set and of each of `test_pairs`, and `Partition.excluded_photo_count`."""
        fixed_group = (self._dataset.gallery, self._dataset.probes)
        groups = [fixed_group, *test_pairs.values()]
        if not has_session_column(_flatten_samples(groups)):
            return [fixed_group, *(self._subsampled_pairs[subject_id] for subject_id in test_pairs)], None
        # Separate the sessions before subsampling, which could leave a subject with one session only.
        disjoint_groups = [select_disjoint_sessions(photos, probes, self._rng) for photos, probes in groups]
        excluded_count = sum(len(photos) for photos, _ in groups) - sum(len(photos) for photos, _ in disjoint_groups)
        fixed_group, *subject_groups = disjoint_groups
        return [fixed_group, *map(self._subsample_group, subject_groups)], excluded_count

    def _shuffle_subject_ids(self, pairs: PairsBySubject) -> list[str]:
        subject_ids = sorted(pairs)
        return [subject_ids[i] for i in self._rng.permutation(len(subject_ids))]

    def _subsample_pairs(self, pairs: PairsBySubject) -> PairsBySubject:
        return {subject_id: self._subsample_group(group) for subject_id, group in pairs.items()}

    def _subsample_group(self, group: _PhotosAndProbes) -> _PhotosAndProbes:
        """Return one random photo and one random probe of `group` with `Protocol.one_image`, and else all of them."""
        if not self._protocol.one_image:
            return group
        photos, probes = (
            [samples[self._rng.integers(len(samples))]] if len(samples) > 1 else samples for samples in group
        )
        return photos, probes


def _flatten_samples(groups: Iterable[_PhotosAndProbes]) -> list[Picture]:
    return [sample for photos, probes in groups for sample in (*photos, *probes)]


def _pop_pairs(pairs: PairsBySubject, subject_ids: list[str], count: int | None, setting_name: str) -> PairsBySubject:
    """Remove the first `count` of `subject_ids`, or all if it is None, and return their `pairs` in order of id."""
    if count is not None and count > len(subject_ids):
        raise GhfrError(
            f"`{setting_name}` is {count:,}, but only {len(subject_ids):,} pairs are available for it. Lower it.",
            code=ErrorCode.TOO_FEW,
        )
    selected_pairs = {subject_id: pairs[subject_id] for subject_id in sorted(subject_ids[:count])}
    del subject_ids[:count]
    return selected_pairs


def _sample_unpaired_references(gallery: list[Picture], seed: int) -> PairsBySubject:
    """Return a representation set of photos from `gallery`, sampled as enrollment without pairs does."""
    subject_ids = get_subject_ids(gallery)
    check_unpaired_subject_count(len(subject_ids))
    reference_pairs: PairsBySubject = {subject_id: ([], []) for subject_id in sample_subjects(subject_ids, seed)}
    for photo in gallery:
        if photo.subject in reference_pairs:
            reference_pairs[photo.subject][0].append(photo)
    return reference_pairs


def _check_dataset(dataset: Dataset) -> None:
    """Raise if the fitting, test and distractor subjects overlap, or if a fixed test set has no mated probe."""
    test_ids = {*dataset.pairs, *get_subject_ids(dataset.gallery + dataset.probes)}
    fitting_ids = {*dataset.reference_pool, *dataset.training_pool}
    check_disjoint_subjects(fitting_ids, test_ids, "both fitted on and tested")
    check_disjoint_subjects(
        fitting_ids | test_ids,
        get_subject_ids(dataset.distractors),
        "both among the distractors and fitted on or tested",
    )
    if dataset.probes and get_subject_ids(dataset.probes).isdisjoint(get_subject_ids(dataset.gallery)):
        raise GhfrError(
            f"No probe's subject is in the gallery: the first probe has the subject {dataset.probes[0].subject!r}, and "
            f"the first photo {dataset.gallery[0].subject!r}. Use the same subject ids in both.",
            code=ErrorCode.BAD_PROTOCOL,
        )


def _check_fitting_size(setting_name: str, count: int, max_count: int) -> None:
    if not MIN_PAIRS <= count <= max_count:
        raise GhfrError(
            f"`{setting_name}` resolves to {count:,}, but fitting needs {MIN_PAIRS} to {max_count:,} pairs.",
            code=ErrorCode.TOO_FEW if count < MIN_PAIRS else ErrorCode.TOO_MANY,
        )


def _check_test_set(gallery: list[Picture], probes: list[Picture], *, has_sessions: bool) -> None:
    gallery_ids = get_subject_ids(gallery)
    if has_sessions and gallery_ids.isdisjoint(get_subject_ids(probes)):
        raise GhfrError(
            "No subject has a photo and a probe from different occasions. Add photos from another occasion, or rename "
            "the occasion column.",
            code=ErrorCode.BAD_OCCASION,
        )
    if len(gallery_ids) < 2 or not probes:
        raise GhfrError(
            f"The test set is too small: it has {format_count(len(gallery_ids), 'gallery subject')} and "
            f"{format_count(len(probes), 'probe')}, but needs at least 2 and 1. Lower `fit_pairs` or `train_pairs`.",
            code=ErrorCode.TOO_FEW,
        )
