"""Assignment of subjects to samples, with checks that inferred names do not merge different people."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

from ghfr.inputs.sample import Picture, RoleFilter
from ghfr.inputs.text_normalization import normalize_subject
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

SubjectFrom = Literal["folder", "name"]


def assign_subjects(
    samples: Iterable[tuple[Picture, Path | None]],
    role: RoleFilter,
    subject_from: SubjectFrom | None,
    subject: str | None,
) -> list[Picture]:
    """Return `samples`, each with a normalized subject.

    Args:
        samples: Each sample with the relative path from which to infer its subject, or with None to keep its subject.
        role: The samples with this role must not contradict `subject`.
        subject_from: How to infer the subject of a file in a subdirectory.
        subject: The subject of every sample, which replaces inference.

    Raises:
        GhfrError: `subject_from` is invalid, or a sample's subject is missing, ambiguous or different from `subject`.
    """
    if subject_from not in (None, *get_args(SubjectFrom)):
        raise GhfrError(f"`subject_from` is {subject_from!r}; expected 'folder' or 'name'.", code=ErrorCode.BAD_SETTING)
    labeled_samples = []
    for sample, relative_path in samples:
        if subject is not None:
            sample = _override_subject(sample, role, subject)
        elif relative_path:
            sample = _infer_subject(sample, relative_path, subject_from)
        name = _get_normalized_subject(sample)
        labeled_samples.append(sample if name == sample.subject else replace(sample, subject=name))
    return labeled_samples


def check_subdirectories_present(samples: list[Picture], subject_from: SubjectFrom | None) -> None:
    """Check that `samples` have the subdirectories that `subject_from` requires.

    Without any, the directory could contain one subject or many, and neither assumption is safe.

    Raises:
        GhfrError: `subject_from` is `"folder"`, but no sample is in a subdirectory.
    """
    if subject_from == "folder" and samples and all(sample.named_by_file for sample in samples):
        raise GhfrError(
            f'`subject_from="folder"` names subjects after the subdirectories of the input, but {samples[0].name} is '
            "not in one. Pass the parent of the subjects' directories, or omit the option if each file is one subject.",
            code=ErrorCode.BAD_SETTING,
        )


def check_name_collisions(samples: list[Picture]) -> None:
    """Raise `GhfrError` if an inferred subject equals, possibly by coincidence, that of an unrelated sample."""
    first_samples: dict[str | None, Picture] = {}
    for sample in samples:
        first = first_samples.setdefault(sample.subject, sample)
        if first is sample or (first.named_by_file and sample.named_by_file):  # enrollment compares their contents
            continue
        if not (sample.can_join_subject([first.stored_name]) and first.can_join_subject([sample.stored_name])):
            remedy = (
                "If they show two people, rename the file or directory of one. If they show the same person, put them "
                "in one directory or list them in a manifest."
            )
            raise _create_collision_error(first, sample, remedy)


def group_by_subject(samples: list[Picture]) -> dict[str, list[Picture]]:
    """Return `samples` by subject. Raise `GhfrError` if a subject inferred from a file's stem is already in use."""
    groups: dict[str, list[Picture]] = {}
    for sample in samples:
        group = groups.setdefault(sample.subject or "", [])
        if group and sample.named_by_file:
            raise _create_collision_error(group[0], sample, "Rename one.")
        group.append(sample)
    return groups


def _override_subject(sample: Picture, role: RoleFilter, subject: str) -> Picture:
    is_labeled = sample.subject is not None and sample.has_role(role)
    if is_labeled and _get_normalized_subject(sample) != normalize_subject(str(subject)):
        message = f"{sample.name} is listed as {sample.subject!r}, but `subject` is {subject!r}."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING)
    return replace(sample, subject=subject)


def _infer_subject(sample: Picture, relative_path: Path, subject_from: SubjectFrom | None) -> Picture:
    if subject_from == "name" or len(relative_path.parts) == 1:
        return replace(sample, subject=relative_path.stem, named_by_file=True)
    if subject_from == "folder":
        # Use every component: with layouts such as `men/017` and `017/2020`, any single one could merge two subjects.
        return replace(sample, subject=relative_path.parent.as_posix(), named_by_folder=True)
    raise GhfrError(
        f'{sample.name} is in a subdirectory, so its subject is ambiguous. Pass `subject_from="folder"` if each '
        'subdirectory is one subject, or `subject_from="name"` if each file is.',
        code=ErrorCode.BAD_SETTING,
    )


def _get_normalized_subject(sample: Picture) -> str:
    if isinstance(sample.subject, str) and (subject := normalize_subject(sample.subject)):
        return subject
    raise GhfrError(
        f"{sample.name} needs a subject, which must be non-empty text. Pass `subject`, or Picture(image, subject='…').",
        code=ErrorCode.BAD_NAME,
    )


def _create_collision_error(first: Picture, second: Picture, remedy: str) -> GhfrError:
    message = f"{first.name} and {second.name} would both be {second.subject!r}. {remedy}"
    return GhfrError(message, code=ErrorCode.NAME_CLASH)
