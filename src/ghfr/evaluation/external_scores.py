"""Importing another program's score matrix, so that it is evaluated on the same partitions as the other methods."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from ghfr.evaluation.score_table import validate_scores
from ghfr.evaluation.splits import Partition
from ghfr.inputs.sample import Picture
from ghfr.inputs.score_matrix import read_score_matrix
from ghfr.inputs.text_normalization import normalize_subject
from ghfr.runtime.array_types import Float32Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError


def read_external_scores(path: Path, partitions: Sequence[Partition]) -> list[Float32Array]:
    """Return each partition's scores from the matrix at `path`, float32 or float64 (probes, photos).

    They cover all of the partition's test images, including those that ghfr cannot use.
    """
    matrix = read_score_matrix(path)
    scores = validate_scores(matrix.scores, path)
    if not matrix.probes:
        _check_unlabeled_matrix(path, scores, partitions)
        return [scores] * len(partitions)
    partition_scores = []
    for partition in partitions:
        row_indices = _find_label_indices(path, matrix.probes, partition.probes, "row")
        column_indices = _find_label_indices(path, matrix.photos, partition.gallery, "column")
        partition_scores.append(scores[np.ix_(row_indices, column_indices)])
    return partition_scores


def _check_unlabeled_matrix(path: Path, scores: Float32Array, partitions: Sequence[Partition]) -> None:
    """Raise unless the rows and columns of `scores` can be matched to every partition's images by position."""
    first = partitions[0]
    is_constant = all(partition.probes + partition.gallery == first.probes + first.gallery for partition in partitions)
    if not (is_constant and first.is_full_fixed_test):
        raise GhfrError(
            f"{path} has no row or column labels, so it requires `gallery` and `probes`, with every image tested. Use "
            "a CSV or .npz file with labels.",
            code=ErrorCode.BAD_SCORES,
        )
    if scores.shape != (len(first.probes), len(first.gallery)):
        raise GhfrError(
            f"{path} has shape {scores.shape}, but there are {len(first.probes):,} probes and {len(first.gallery):,} "
            "photos. It needs a row for each probe and a column for each photo.",
            code=ErrorCode.BAD_SCORES,
        )


def _find_label_indices(
    path: Path, labels: Sequence[str], samples: Sequence[Picture], axis_name: Literal["row", "column"]
) -> list[int]:
    """Return the index in `labels` of each of `samples`.

    Two images may share an index only if they are photos of one subject and the label is that subject's id.

    Raises:
        GhfrError: A sample has no label, or its label is ambiguous.
    """
    indices_by_label: dict[str, list[int]] = defaultdict(list)
    for index, raw_label in enumerate(labels):
        indices_by_label[_normalize_label(raw_label)].append(index)
    first_sample_by_label: dict[str, Picture] = {}
    indices = []
    for sample in samples:
        candidate_labels = map(_normalize_label, _iter_candidate_labels(sample))
        label = next((candidate for candidate in candidate_labels if candidate in indices_by_label), None)
        if label is None:
            raise GhfrError(
                f"{path} has no {axis_name} for {sample.name}; its first {axis_name} label is {labels[0]!r}. Rows are "
                "probes and columns are photos, each labeled with its path or its subject.",
                code=ErrorCode.BAD_SCORES,
            )
        first_sample = first_sample_by_label.setdefault(label, sample)
        is_subject_column = (
            axis_name == "column"
            and first_sample.subject == sample.subject
            and _normalize_label(sample.subject or "") == label
        )
        if len(indices_by_label[label]) > 1 or (first_sample.name != sample.name and not is_subject_column):
            raise GhfrError(
                f"In {path}, the {axis_name} label {label!r} is ambiguous: it could be {sample.name} or another image. "
                "Label each image with its path.",
                code=ErrorCode.BAD_SCORES,
            )
        indices.append(indices_by_label[label][0])
    return indices


def _iter_candidate_labels(sample: Picture) -> Iterator[str]:
    """Yield the labels that another program might give `sample`, the most specific first."""
    full_path = sample.path.absolute() if sample.path else Path(sample.name)
    yield sample.name
    for start in range(len(full_path.parts)):
        yield Path(*full_path.parts[start:]).as_posix()
    yield sample.subject or ""
    yield full_path.stem


def _normalize_label(label: str) -> str:
    """Normalize case and path separators, and drop the leading apostrophe that escapes a spreadsheet formula."""
    return normalize_subject(label).casefold().removeprefix("'").replace("\\", "/").removeprefix("./")
