"""The `Picture` type: an undecoded biometric sample with its subject, modality, landmarks and metadata."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from ghfr.inputs.text_normalization import PHOTO_MODALITY, escape_surrogates
from ghfr.runtime.errors import check_setting
from ghfr.runtime.filesystem import StrPath

ImageSource = StrPath | bytes | Image.Image | NDArray[Any]
RoleFilter = Literal["photos", "probes", "both"]

_MAX_PART_NUMBER = 10**6
_PART_SUFFIX = re.compile(r" \((page \d+(, face \d+)?|face \d+)\)$")


def append_part_suffix(name: str, page_number: int | None, face_number: int | None) -> str:
    """Return `name` followed by the numbers that are not None, as in `scan.pdf (page 2, face 3)`.

    Galleries store this format, both in names and in digests.
    """
    parts = [f"{label} {number}" for label, number in (("page", page_number), ("face", face_number)) if number]
    return f"{name} ({', '.join(parts)})" if parts else name


def strip_part_suffix(stored_name: str) -> str:
    """Return `stored_name` without the page and face that `append_part_suffix` added."""
    return _PART_SUFFIX.sub("", stored_name) if stored_name.endswith(")") else stored_name


class ManifestSchema(NamedTuple):
    """The optional columns of a sample's manifest, which distinguish an empty cell from an absent column.

    Attributes:
        metadata_columns: The normalized names of the metadata columns.
        has_landmarks: The manifest has landmark columns.
    """

    metadata_columns: tuple[str, ...]
    has_landmarks: bool

    def __repr__(self) -> str:
        # Galleries store a digest of this text to detect changed rows, so it must not follow the identifiers.
        return f"Row(columns={self.metadata_columns!r}, landmarks={self.has_landmarks!r})"


@dataclass(frozen=True, eq=False)
class Picture:
    """An image file or array with its annotations. Constructing it does not read the image.

    Attributes:
        source: A path, the bytes of an image file, a Pillow image, or a numeric array of shape (height, width) for
            grayscale or (height, width, 3 or 4) for RGB or RGBA.
        subject: The name of the person in the image. Fitting and enrollment require it, and a search never reads it.
        modality: `"photo"`, or any probe modality, such as `"sketch"` or `"nir"`.
        landmarks: Pixel coordinates (x, y) that replace face detection, of shape (2, 2) for the eyes or (5, 2) for the
            eyes, nose and mouth corners. In each pair, the point on the left of the image comes first.
        metadata: The values to store with an enrolled photo, by column name.
        label: The name to use in messages and results instead of the path.
        named_by_file: `subject` was inferred from the file's stem, which is not sufficient to merge two images.
        named_by_folder: `subject` was inferred from the directory's name, which merges only that directory's images.
        page: The page of a PDF or TIFF file, counted from 1. By default, every page is searched for faces.
        face: The face on the page, counted from 1 in order of prominence.
        row: The manifest's optional columns if the sample comes from a manifest row, and otherwise None.

    Raises:
        GhfrError: `page` or `face` is not an integer from 1 to 1,000,000.
    """

    source: ImageSource
    subject: str | None = None
    modality: str | None = None
    landmarks: ArrayLike | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    label: str | None = None
    named_by_file: bool = False
    named_by_folder: bool = False
    page: int | None = None
    face: int | None = None
    row: ManifestSchema | None = None

    def __post_init__(self) -> None:
        for name, number in ("page", self.page), ("face", self.face):
            if number is not None:
                check_setting(name, number, 1, _MAX_PART_NUMBER, is_integer=True)

    @property
    def path(self) -> Path | None:
        """The path of the image file, or None if `source` is in memory."""
        if isinstance(self.source, Path):
            return self.source
        return Path(self.source) if isinstance(self.source, str | os.PathLike) else None

    @property
    def name(self) -> str:
        """The name in messages and results: `label`, or else the path or a description of `source`."""
        if self.label:
            return escape_surrogates(self.label)
        if isinstance(self.source, bytes):
            return f"<file of {len(self.source):,} bytes>"
        if isinstance(self.source, Image.Image):
            return f"<image {self.source.width}×{self.source.height}>"
        if isinstance(self.source, np.ndarray):
            return f"<array {'×'.join(map(str, self.source.shape))}>"
        return escape_surrogates(self.source)

    @cached_property
    def stored_name(self) -> str:
        """The name that a gallery stores: `name` with any path made absolute, and any page or face after the first."""
        name = escape_surrogates(self.path.absolute()) if self.path and not self.label else self.name
        return append_part_suffix(name, *self._part_numbers)

    @property
    def _part_numbers(self) -> tuple[int | None, int | None]:
        """The page and face, with None for 1, so that selecting the first does not change the sample's identity."""
        return None if self.page == 1 else self.page, None if self.face == 1 else self.face

    def compute_digest(self, file_sha256: str) -> str:
        """Compute the digest that identifies this sample in a gallery. One file can contain several subjects.

        Args:
            file_sha256: The hexadecimal SHA-256 of the image file.

        Returns:
            `file_sha256` for the first face on the first page, and otherwise a SHA-256 that includes both numbers.
        """
        if not any(self._part_numbers):
            return file_sha256
        return hashlib.sha256(append_part_suffix(file_sha256, *self._part_numbers).encode()).hexdigest()

    def has_role(self, role: RoleFilter) -> bool:
        """Test whether this sample can be used in `role`.

        Args:
            role: `"photos"`, `"probes"` or `"both"`.

        Returns:
            Whether `modality` belongs to `role`. A sample without a modality has every role.
        """
        return role == "both" or self.modality is None or (self.modality == PHOTO_MODALITY) == (role == "photos")

    def can_join_subject(self, stored_names: Iterable[str]) -> bool:
        """Test whether this sample can be added to an existing subject that has the same name.

        Args:
            stored_names: The `stored_name` of each of that subject's images.

        Returns:
            True if `subject` was explicit, or was inferred from a directory that contains one of those images.
        """
        if not self.named_by_folder:
            return not self.named_by_file
        directory = Path(self.stored_name).parent
        return any(
            other_directory == directory or os.path.realpath(other_directory) == os.path.realpath(directory)
            for other_directory in (Path(name).parent for name in stored_names)
        )
