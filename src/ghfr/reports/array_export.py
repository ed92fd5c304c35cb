"""Export of templates and score matrices as NumPy and CSV files."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from ghfr.inputs.score_matrix import ScoreMatrix
from ghfr.model.template_export import Templates
from ghfr.reports.csv_export import escape_cell, format_csv_row
from ghfr.runtime.atomic_write import write_atomically
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import StrPath, check_output_path

type ExportKind = Literal["scores", "templates"]

_CSV_SIGNATURE = "probe/photo"  # the first cell, which identifies a score matrix that ghfr wrote


def write_scores(path: StrPath, matrix: ScoreMatrix) -> None:
    """Write the score `matrix` to `path`.

    Args:
        path: A `.npz` file, which gets the arrays `scores`, `probes` and `photos`, or a `.csv` file, which gets a row
            for each probe and a column for each photo.
        matrix: The result of `score_matrix`.

    Raises:
        GhfrError: If `path` has another suffix, is not writable, or exists and is not an earlier export of scores.
    """
    check_export_path(path, "scores")
    write_score_matrix(Path(path), matrix)


def write_templates(path: StrPath, templates: Templates) -> None:
    """Write `templates` to a `.npz` file that only its owner can read.

    `scipy.sparse.load_npz(path)` returns `templates.weights`. `numpy.load(path)` has the arrays `images`,
    `references`, `layers`, `vectors` and `fingerprint`.

    Args:
        path: The `.npz` file.
        templates: The result of `ghfr.templates`.

    Raises:
        GhfrError: If `path` has another suffix, is not writable, or exists and is not an earlier export of templates.
    """
    check_export_path(path, "templates")
    weights = templates.weights
    with write_atomically(Path(path)) as file:
        np.savez(
            file,
            allow_pickle=False,
            data=weights.data,
            indices=weights.indices,
            indptr=weights.indptr,
            format=weights.format,
            shape=weights.shape,
            images=templates.images,
            references=templates.references,
            layers=templates.layers,
            vectors=templates.vectors,
            fingerprint=templates.fingerprint,
            _is_array=True,  # makes SciPy load a sparse array, not a sparse matrix
            ghfr_templates=True,
        )


def check_export_path(path: StrPath, kind: ExportKind) -> None:
    """Raise GhfrError if an export of `kind` cannot be written to `path`, or would overwrite an unrelated file."""
    path = Path(path)
    suffixes = [".npz", ".csv"] if kind == "scores" else [".npz"]
    if path.suffix.lower() not in suffixes:
        raise GhfrError(
            f"The output path for {kind} must end in {' or '.join(suffixes)}, but is {path}.", code=ErrorCode.BAD_OUTPUT
        )
    check_output_path(path)
    if path.exists() and path.stat().st_size and not _is_earlier_export(path, kind):
        raise GhfrError(
            f"{path} exists and is not an earlier export of {kind}, so it is not overwritten. Choose another path.",
            code=ErrorCode.BAD_OUTPUT,
        )


def write_score_matrix(path: Path, matrix: ScoreMatrix) -> None:
    """Write `matrix` atomically in the format of the suffix of `path`, replacing any existing file."""
    with write_atomically(path) as file:
        if path.suffix.lower() == ".npz":
            np.savez(
                file,
                allow_pickle=False,
                scores=matrix.scores,
                probes=matrix.probes,
                photos=matrix.photos,
                ghfr_scores=True,
            )
        else:
            file.writelines(f"{row}\r\n".encode(errors="replace") for row in _iter_csv_rows(matrix))


def _iter_csv_rows(matrix: ScoreMatrix) -> Iterator[str]:
    yield format_csv_row([_CSV_SIGNATURE, *map(escape_cell, matrix.photos)])
    for probe_name, scores in zip(matrix.probes, matrix.scores, strict=True):
        yield format_csv_row([escape_cell(probe_name), *map(str, scores)])


def _is_earlier_export(path: Path, kind: ExportKind) -> bool:
    if zipfile.is_zipfile(path):
        return zipfile.Path(path, f"ghfr_{kind}.npy").exists()
    with path.open("rb") as file:
        return file.read(len(_CSV_SIGNATURE)) == _CSV_SIGNATURE.encode()
