"""The `ScoreMatrix` type, and its readers for delimited text and NumPy files."""

import csv
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import Failure, GhfrError

_NUMPY_SUFFIXES = (".npz", ".npy")
SCORE_FILE_SUFFIXES = (".csv", ".tsv", *_NUMPY_SUFFIXES)
_MISSING_SCORES = ("", "NA", "N/A", "#N/A")


@dataclass(frozen=True, eq=False, repr=False)
class ScoreMatrix:
    """The comparison score of every probe with every photo.

    Attributes:
        scores: A floating-point array of shape (probe_count, photo_count), with NaN where there is no score.
        probes: The name of each row's probe.
        photos: The name of each column's photo.
        failures: The images that could not be used, whose rows or columns are NaN.
    """

    scores: NDArray[np.floating]
    probes: list[str]
    photos: list[str]
    failures: Sequence[Failure] = ()


def read_score_matrix(path: Path) -> ScoreMatrix:
    """Read the matrix at `path` as float64, since rounding could create ties.

    Returns:
        The scores with their row and column names. For a `.npy` file, the name lists are empty.

    Raises:
        GhfrError: The file is unreadable or is not a score matrix.
    """
    try:
        return _read_numpy_file(path) if path.suffix.lower() in _NUMPY_SUFFIXES else _read_text_file(path)
    except OSError as error:
        raise GhfrError(f"Cannot read {path}: {error.strerror}.", code=ErrorCode.BAD_SCORES) from error
    except (ValueError, TypeError, KeyError, EOFError, csv.Error, zipfile.BadZipFile) as error:
        message = f"{path} is not a matrix of scores, with a row for each probe and a column for each photo: {error}."
        raise GhfrError(message, code=ErrorCode.BAD_SCORES) from error


def _read_numpy_file(path: Path) -> ScoreMatrix:
    content = np.load(path, allow_pickle=False)
    if isinstance(content, np.ndarray):
        return ScoreMatrix(content.astype(float), [], [])
    with content as archive:
        probes, photos = list(map(str, archive["probes"])), list(map(str, archive["photos"]))
        scores = archive["scores"].astype(float)
    if scores.shape != (len(probes), len(photos)):
        raise ValueError(f"its scores have shape {scores.shape}, for {len(probes):,} probes and {len(photos):,} photos")
    return ScoreMatrix(scores, probes, photos)


def _read_text_file(path: Path) -> ScoreMatrix:
    """Read a table whose header row names the photos and whose first column names the probes."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = [line for line in file if line.strip(' ",;|\t\r\n')]
    delimiter = _detect_delimiter(lines)
    photos_by_column: dict[int, str] = {}
    probes, score_rows = [], []
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        probe, *cells = (cell.strip() for cell in row)
        if probe == "probe_template_id":
            raise ValueError("it lists one score per row, as bob.bio does. `ghfr evaluate --scores` writes a .npz file")
        if not photos_by_column:
            if sum(map(bool, cells)) > 1:  # a shorter row is a title
                photos_by_column = {column: photo for column, photo in enumerate(cells) if photo}
            continue
        column_count = max(photos_by_column) + 1
        if len(cells) < column_count or any(cells[column_count:]):
            raise ValueError(
                f"the row of {probe!r} has {len(cells):,} scores, but the header has {len(photos_by_column):,} photos"
            )
        probes.append(probe)
        score_rows.append(np.array([_parse_score(cells[column], probe, delimiter) for column in photos_by_column]))
    if not score_rows:
        raise ValueError("it has no row of scores under a header that names the photos")
    return ScoreMatrix(np.array(score_rows), probes, list(photos_by_column.values()))


def _detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter of the last two lines. A comma has the lowest priority, since it can be a decimal mark."""
    return next((delimiter for delimiter in "\t;|" if lines and all(delimiter in line for line in lines[-2:])), ",")


def _parse_score(cell: str, probe: str, delimiter: str) -> float:
    if cell in _MISSING_SCORES:
        return np.nan
    try:
        return float(cell if delimiter == "," else cell.replace(",", "."))
    except ValueError:
        raise ValueError(f"the row of {probe!r} has {cell!r}, which is not a plain number") from None
