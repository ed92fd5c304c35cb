"""Expansion of the user's files, directories, manifests and arrays into lists of photos, probes or training pairs."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image

from ghfr.inputs.directory_listing import list_image_files
from ghfr.inputs.manifests.column_mapping import Layout, Upload
from ghfr.inputs.manifests.parser import ManifestReader
from ghfr.inputs.manifests.table_reader import TABLE_SUFFIXES
from ghfr.inputs.sample import ImageSource, Picture, RoleFilter
from ghfr.inputs.subject_assignment import (
    SubjectFrom,
    assign_subjects,
    check_name_collisions,
    check_subdirectories_present,
    group_by_subject,
)
from ghfr.inputs.text_normalization import PHOTO_MODALITY, format_examples, normalize_modality
from ghfr.runtime.codes import ErrorCode, NoticeCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.messages import format_count, logger
from ghfr.runtime.notices import Notice, emit_notice

Input = ImageSource | Picture | Upload
Inputs = Input | Iterable[Input]
PairsBySubject = dict[str, tuple[list[Picture], list[Picture]]]  # each subject's photos and probes

_DEFAULT_PROBE_MODALITY = "sketch"


def list_photos(
    inputs: Inputs, *, subject: str | None = None, subject_from: SubjectFrom | None = None, layout: Layout | None = None
) -> list[Picture]:
    """Return the photos in `inputs` with their subjects, reading manifests with `layout`. See `collect_photos`."""
    return collect_photos(inputs, ManifestReader(layout or Layout()), subject, subject_from)


def collect_photos(
    inputs: Inputs, manifest_reader: ManifestReader, subject: str | None = None, subject_from: SubjectFrom | None = None
) -> list[Picture]:
    """Return the photos in `inputs`, each with its subject.

    Args:
        inputs: Image files, directories, manifests or in-memory images.
        manifest_reader: Reads each manifest, and accumulates the state that enrollment needs.
        subject: The subject of every photo.
        subject_from: How to infer the subject of a file in a subdirectory.

    Raises:
        GhfrError: An input is invalid, a subject is missing or ambiguous, or there are no photos.
    """
    if subject is not None and subject_from:
        raise GhfrError("Pass either `subject` or `subject_from`, not both.", code=ErrorCode.BAD_SETTING)
    samples_by_input = [
        _list_with_subjects(item, "photos", subject_from, subject, manifest_reader) for item in _iter_inputs(inputs)
    ]
    for samples in samples_by_input:
        check_subdirectories_present(samples, subject_from)
    photos = _filter_by_role(list(chain.from_iterable(samples_by_input)), "photos")
    check_name_collisions(photos)
    return photos


def list_probes(inputs: Inputs, *, page: int | None = None, face: int | None = None) -> list[Picture]:
    """Return the probes in `inputs` without subjects, with `page` and `face` as defaults."""
    return set_default_part(list_unlabeled_samples(inputs, "probes"), page, face)


def set_default_part(samples: list[Picture], page: int | None, face: int | None) -> list[Picture]:
    """Return `samples` with `page` and `face` set wherever a sample does not specify them."""
    if page is None and face is None:
        return samples
    return [replace(sample, page=sample.page or page, face=sample.face or face) for sample in samples]


def list_unlabeled_samples(inputs: Inputs, role: RoleFilter) -> list[Picture]:
    """Return the samples in `inputs` that have `role`, with their subjects removed."""
    return _filter_by_role([replace(sample, subject=None) for sample, _ in _expand_inputs(inputs, role)], role)


def list_labeled_probes(inputs: Inputs, subject_from: SubjectFrom | None) -> list[Picture]:
    """Return the probes in `inputs` with their subjects, which an evaluation uses as ground truth."""
    return _list_labeled_samples(inputs, "probes", subject_from)


def list_pairs(
    pairs: Inputs, probes: Inputs | None, *, modality: str | None, subject_from: SubjectFrom | None
) -> tuple[PairsBySubject, str]:
    """Return the photos and probes of each subject that has both, and the probe modality.

    Args:
        pairs: Photos and probes with their modalities or, if `probes` is not None, only the photos.
        probes: The probes. If `pairs` and `probes` are both manifests of pairs, they are concatenated.
        modality: The probe modality to select. It is required only if the probes have several.
        subject_from: How to infer the subject of a file in a subdirectory.

    Raises:
        GhfrError: An input is invalid, a subject or the modality is ambiguous, or no subject has a pair.
    """
    if probes is None:
        photo_samples, probe_samples = _split_pairs(pairs, subject_from)
    elif _is_pair_manifest(pairs) and _is_pair_manifest(probes):
        photo_samples, probe_samples = _split_pairs([*_iter_inputs(pairs), *_iter_inputs(probes)], subject_from)
    else:
        photo_samples = _list_labeled_samples(pairs, "photos", subject_from)
        probe_samples = _list_labeled_samples(probes, "probes", subject_from)
        # One of the two directories can legitimately have a single file per subject.
        check_subdirectories_present(photo_samples + probe_samples, subject_from)
    modality = resolve_probe_modality(probe_samples, modality)
    probe_samples = [sample for sample in probe_samples if sample.modality in (None, modality)]
    return _pair_by_subject(photo_samples, probe_samples, modality), modality


def get_single_sample(inputs: Inputs) -> Picture:
    """Return the only sample in `inputs`, of any modality. Raise `GhfrError` unless there is exactly one."""
    samples = [sample for sample, _ in _expand_inputs(inputs, None)]
    if len(samples) != 1:
        raise GhfrError(
            f"The input has {format_count(len(samples), 'image')}, but exactly one is required.",
            code=ErrorCode.TOO_MANY if samples else ErrorCode.TOO_FEW,
        )
    return samples[0]


def resolve_probe_modality(probes: list[Picture], requested_modality: str | None) -> str:
    """Return `requested_modality` normalized, or else the only modality of `probes`, or else `"sketch"`.

    Raises:
        GhfrError: The result would be `"photo"`, is absent from the labels of `probes`, or is ambiguous.
    """
    labels = sorted({probe.modality for probe in probes if probe.modality})
    modality = normalize_modality(requested_modality or "") or (labels[0] if labels else _DEFAULT_PROBE_MODALITY)
    if modality == PHOTO_MODALITY:
        message = f"`modality` is the probes' modality, so it cannot be {PHOTO_MODALITY}."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING)
    if (labels and modality not in labels) or (len(labels) > 1 and not requested_modality):
        message = f"A model supports one probe modality. Pass `modality` with one of: {', '.join(labels)}."
        raise GhfrError(message, code=ErrorCode.WHICH_MODALITY)
    return modality


def is_manifest(item: object) -> bool:
    """Return whether `item` is an `Upload`, or a path with the extension of a CSV file or workbook."""
    if isinstance(item, str | os.PathLike):
        return Path(item).suffix.lower() in TABLE_SUFFIXES
    return isinstance(item, Upload)


def _iter_inputs(inputs: Inputs) -> Iterable[Input]:
    is_single_input = isinstance(inputs, str | os.PathLike | bytes | Image.Image | np.ndarray | Picture | Upload)
    return cast(Iterable[Input], [inputs] if is_single_input else inputs)


def _expand_inputs(
    inputs: Inputs,
    role: RoleFilter | None,
    required_fields: tuple[str, ...] = (),
    manifest_reader: ManifestReader | None = None,
) -> Iterator[tuple[Picture, Path | None]]:
    """Yield each sample in `inputs`, with the relative path from which its subject can be inferred.

    That path is relative to the input directory. It is None for a manifest row, a `Picture` or an in-memory image.

    Raises:
        GhfrError: A path is empty or names a Numbers file, or the path of a photo does not exist.
    """
    read_samples = (manifest_reader or ManifestReader()).read_samples
    for item in _iter_inputs(inputs):
        if isinstance(item, Upload):
            yield from ((sample, None) for sample in read_samples(item, required_fields=required_fields, role=role))
        elif not isinstance(item, str | os.PathLike):
            sample = item if isinstance(item, Picture) else Picture(item)
            yield replace(sample, modality=normalize_modality(sample.modality or "") or None), None
        elif item == "":  # typically an unset shell variable, which `Path` would treat as the working directory
            message = "One of the input paths is empty. Pass an image, a directory or a manifest."
            raise GhfrError(message, code=ErrorCode.NO_FILE)
        elif (path := Path(item)).is_dir():
            yield from ((Picture(file), file.relative_to(path)) for file in list_image_files(path))
        elif is_manifest(path):
            yield from ((sample, None) for sample in read_samples(path, required_fields=required_fields, role=role))
        elif path.suffix.lower() == ".numbers":
            message = f"{path} is a Numbers file. Export it as .xlsx or CSV to use it as a manifest."
            raise GhfrError(message, code=ErrorCode.BAD_MANIFEST)
        elif role in ("photos", "both") and not path.exists():
            raise GhfrError(f"There is no file or directory {path}.", code=ErrorCode.NO_FILE)
        else:
            yield Picture(item), Path(path.name)


def _list_with_subjects(
    inputs: Inputs,
    role: RoleFilter,
    subject_from: SubjectFrom | None,
    subject: str | None = None,
    manifest_reader: ManifestReader | None = None,
) -> list[Picture]:
    """Return every sample in `inputs` with its subject, including the samples that do not have `role`."""
    required_fields: tuple[str, ...] = ("subject",) if subject is None else ()
    if role == "both":
        required_fields = ("subject", "modality")
    return assign_subjects(_expand_inputs(inputs, role, required_fields, manifest_reader), role, subject_from, subject)


def _list_labeled_samples(inputs: Inputs, role: RoleFilter, subject_from: SubjectFrom | None) -> list[Picture]:
    samples = _filter_by_role(_list_with_subjects(inputs, role, subject_from), role)
    check_name_collisions(samples)
    return samples


def _filter_by_role(samples: list[Picture], role: RoleFilter, *, log_skipped: bool = True) -> list[Picture]:
    """Return the `samples` that have `role`. Raise `GhfrError` if there are none."""
    selected_samples = [sample for sample in samples if sample.has_role(role)]
    skipped_counts = Counter(sample.modality for sample in samples if not sample.has_role(role))
    summary = ", ".join(f"{count:,} {modality}" for modality, count in skipped_counts.most_common())
    if not selected_samples:
        detail = f": the rows are {summary}, and a probe is any row whose modality is not {PHOTO_MODALITY}"
        raise GhfrError(f"The input has no {role}{detail if summary else ''}.", code=ErrorCode.TOO_FEW)
    if summary and log_skipped:
        logger.info(f"Skipped the rows of other modalities: {summary}.")
    return selected_samples


def _is_pair_manifest(item: Inputs) -> bool:
    return is_manifest(item) and _has_both_roles([sample for sample, _ in _expand_inputs(item, None)])


def _has_both_roles(samples: list[Picture]) -> bool:
    return {sample.modality == PHOTO_MODALITY for sample in samples if sample.modality} == {True, False}


def _split_pairs(pairs: Inputs, subject_from: SubjectFrom | None) -> tuple[list[Picture], list[Picture]]:
    """Return the photos and the probes in `pairs`, in which every sample must have a modality."""
    samples_by_input = [_list_with_subjects(item, "both", subject_from) for item in _iter_inputs(pairs)]
    _warn_of_shared_subjects(samples_by_input)
    samples = list(chain.from_iterable(samples_by_input))
    check_name_collisions(samples)
    if not all(sample.modality for sample in samples):
        raise GhfrError(
            "Pairs require a manifest with a modality column, or two directories: the photos, then the probes.",
            code=ErrorCode.WHICH_MODALITY,
        )
    return _filter_by_role(samples, "photos", log_skipped=False), _filter_by_role(samples, "probes", log_skipped=False)


def _warn_of_shared_subjects(samples_by_input: list[list[Picture]]) -> None:
    """Warn about subjects in several pair manifests, because unrelated datasets often use the same numbering."""
    manifest_counts = Counter[str]()
    for samples in filter(_has_both_roles, samples_by_input):
        manifest_counts.update({sample.subject or "" for sample in samples})
    if shared_subjects := sorted(subject for subject, count in manifest_counts.items() if count > 1):
        message = (
            f"{format_count(len(shared_subjects), 'subject is', 'subjects are')} in several manifests, and each counts "
            f"as one person: {format_examples(shared_subjects)}. If they are different people, rename them."
        )
        emit_notice(Notice(message, NoticeCode.SHARED_SUBJECTS))


def _pair_by_subject(photos: list[Picture], probes: list[Picture], modality: str) -> PairsBySubject:
    photos_by_subject, probes_by_subject = group_by_subject(photos), group_by_subject(probes)
    paired_subjects = sorted(photos_by_subject.keys() & probes_by_subject)
    if not paired_subjects:
        raise GhfrError(
            f"No subject has both a photo and a {modality}: the photos have subjects such as "
            f"{min(photos_by_subject)!r}, and the probes such as {min(probes_by_subject)!r}. Give both files of a pair "
            "the same name, or list the pairs in a manifest.",
            code=ErrorCode.TOO_FEW,
        )
    if unpaired_subjects := sorted(photos_by_subject.keys() ^ probes_by_subject):
        count_text = format_count(len(unpaired_subjects), "subject")
        logger.warning(f"Skipped {count_text} with no photo or no {modality}: {format_examples(unpaired_subjects)}")
    return {subject: (photos_by_subject[subject], probes_by_subject[subject]) for subject in paired_subjects}
