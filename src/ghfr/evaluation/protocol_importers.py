"""Readers of third-party list files: bob.bio's CSV protocols, and View 2 of CASIA NIR-VIS 2.0."""

import csv
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ghfr.inputs.images import reader
from ghfr.inputs.sample import Picture
from ghfr.inputs.text_normalization import PHOTO_MODALITY, normalize_subject
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

TEMPLATE_ID_COLUMN = "template_id"  # a subject's images with the same value form one template, as in bob.bio
_VISIBLE_LIGHT_MODALITIES = {PHOTO_MODALITY, "vis", "visible"}
_BOB_RESERVED_COLUMNS = {"path", "key", "subject_id", "modality"}
_CASIA_FOLD_NUMBERS = range(1, 11)


class Fold(NamedTuple):
    """One predefined partition of a database. `training` has images of both modalities."""

    training: list[Picture]
    gallery: list[Picture]
    probes: list[Picture]


def read_casia_folds(list_directory: Path, image_root: Path) -> list[Fold]:
    """Return the numbered folds in `list_directory`. View 1 (the `_dev` lists) is for tuning, and is skipped."""

    @cache  # folds then share one `Picture` per image, which is decoded once
    def make_sample(relative_path: str, modality: str) -> Picture:
        listed_path = image_root / relative_path
        # The lists give the suffix .jpg to some .bmp files, and the reverse.
        path = _find_existing_file(listed_path, map(listed_path.with_suffix, (".bmp", ".jpg")))
        return Picture(path, relative_path.split("/")[2], modality)

    def read_list(prefix: str, fold_number: int) -> list[Picture]:
        path = list_directory / f"{prefix}_{fold_number}.txt"
        relative_paths = [line.strip().replace("\\", "/") for line in _read_lines(path) if line.strip()]
        if not relative_paths or any(relative_path.count("/") != 3 for relative_path in relative_paths):
            raise GhfrError(
                f"{path} is not a CASIA list file. Each line must be a path such as s2\\NIR\\10153\\001.bmp.",
                code=ErrorCode.BAD_PROTOCOL,
            )
        modality = PHOTO_MODALITY if prefix.startswith("vis") else "nir"
        return [make_sample(relative_path, modality) for relative_path in relative_paths]

    fold_numbers = [number for number in _CASIA_FOLD_NUMBERS if (list_directory / f"nir_probe_{number}.txt").exists()]
    if not fold_numbers:
        raise GhfrError(
            f"{list_directory} has none of nir_probe_1.txt to nir_probe_10.txt. Set `casia` to the database's "
            "protocols directory.",
            code=ErrorCode.BAD_PROTOCOL,
        )
    return [
        Fold(
            training=read_list("vis_train", number) + read_list("nir_train", number),
            gallery=read_list("vis_gallery", number),
            probes=read_list("nir_probe", number),
        )
        for number in fold_numbers
    ]


def read_bob_fold(group_directory: Path, image_root: Path) -> Fold:
    """Return the fold in the `dev` or `eval` `group_directory` of a bob.bio protocol and its sibling `train`.

    A training row is used only if it has a `modality`, which distinguishes photos from probes.

    Raises:
        GhfrError: The protocol has no enrollment list, restricts the comparisons, or has probes in the gallery's
            modality.
    """
    gallery_path = group_directory / "for_enrolling.csv"
    probe_path = group_directory / "for_probing.csv"
    matching_path = group_directory / "for_matching.csv"
    training_path = group_directory.absolute().parent / "train/for_background_model.csv"
    if not gallery_path.exists():
        raise GhfrError(
            f"{group_directory} has no for_enrolling.csv. Set `bob` to the dev or eval directory of a bob.bio "
            "protocol.",
            code=ErrorCode.BAD_PROTOCOL,
        )
    if matching_path.exists():
        raise GhfrError(
            f"{matching_path} restricts the comparisons, but ghfr compares every probe with the entire gallery. Use a "
            "protocol without that file.",
            code=ErrorCode.BAD_PROTOCOL,
        )
    gallery_rows, probe_rows = _read_bob_rows(gallery_path), _read_bob_rows(probe_path)
    training_rows = _read_bob_rows(training_path) if training_path.exists() else []
    gallery_modalities = {row["modality"].casefold() for row in gallery_rows if row.get("modality")}
    photo_modalities = _VISIBLE_LIGHT_MODALITIES | gallery_modalities

    def get_modality(row: dict[str, str]) -> str | None:
        label = row.get("modality", "").casefold()
        return PHOTO_MODALITY if label in photo_modalities else label or None

    if any(get_modality(row) == PHOTO_MODALITY for row in probe_rows):
        raise GhfrError(
            f"{probe_path} has probes in the gallery's modality, but ghfr compares across modalities. Use a "
            "heterogeneous protocol.",
            code=ErrorCode.BAD_PROTOCOL,
        )
    return Fold(
        training=[
            _create_bob_sample(row, get_modality(row), image_root) for row in training_rows if row.get("modality")
        ],
        gallery=[_create_bob_sample(row, PHOTO_MODALITY, image_root) for row in gallery_rows],
        probes=[_create_bob_sample(row, get_modality(row), image_root) for row in probe_rows],
    )


def _create_bob_sample(row: dict[str, str], modality: str | None, image_root: Path) -> Picture:
    listed_path = image_root / (row.get("path") or row["key"])
    # Many protocols omit the suffix.
    path = _find_existing_file(
        listed_path, (Path(f"{listed_path}{suffix}") for suffix in sorted(reader.IMAGE_SUFFIXES))
    )
    metadata = {column: value for column, value in row.items() if value and column not in _BOB_RESERVED_COLUMNS}
    return Picture(path, normalize_subject(row["subject_id"]), modality, metadata=metadata)


def _find_existing_file(listed_path: Path, alternatives: Iterable[Path]) -> Path:
    """Return `listed_path`, unless it is missing and one of `alternatives` exists."""
    return listed_path if listed_path.is_file() else next(filter(Path.is_file, alternatives), listed_path)


def _read_bob_rows(path: Path) -> list[dict[str, str]]:
    try:
        rows = [
            {column.strip().casefold(): value.strip() for column, value in row.items() if column}
            for row in csv.DictReader(_read_lines(path), restval="")
        ]
    except csv.Error as error:
        raise GhfrError(f"{path} is not valid CSV ({error}).", code=ErrorCode.BAD_PROTOCOL) from error
    if not rows or not all(row.get("subject_id") and (row.get("path") or row.get("key")) for row in rows):
        raise GhfrError(
            f"{path} must have at least one row, and each row needs a subject_id and a path or key.",
            code=ErrorCode.BAD_PROTOCOL,
        )
    return rows


def _read_lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
    except OSError as error:
        code = ErrorCode.NO_FILE if isinstance(error, FileNotFoundError) else ErrorCode.UNAVAILABLE
        raise GhfrError(f"Cannot read {path}: {error.strerror}.", code=code) from error
    except UnicodeDecodeError as error:
        raise GhfrError(f"{path} is not UTF-8 text ({error}).", code=ErrorCode.BAD_PROTOCOL) from error
