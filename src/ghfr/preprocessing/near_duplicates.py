"""Detection of aligned crops that come from the same image, despite differences in compression or alignment."""

from collections.abc import Iterable
from math import prod

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ghfr.preprocessing.alignment import CROP_HEIGHT, CROP_WIDTH
from ghfr.runtime.array_types import BoolArray, Float32Array, UInt8Array

_MAX_SHIFT_PIXELS = 4  # between the crops of an image and of its copy
_MIN_DETAIL_CORRELATION = 0.93  # non-mated photos reach 0.8
WINDOW_SIZE = 1024  # crops that a `CopyDetector` retains
_THUMBNAIL_SIZE = 10, 12
_MIN_THUMBNAIL_CORRELATION = 0.97  # copies at a fifth of the size reach 0.98, and different mugshots 0.966
_MAX_COMPARISONS = 3  # of fine detail, for each crop


class NearDuplicateIndex:
    """A fixed set of crops, each uint8 (125, 100), that is compared exhaustively by correlation of fine detail."""

    def __init__(self, crops: Iterable[UInt8Array]) -> None:
        self._detail_vectors = np.vstack([_extract_detail_vectors(crop, 0) for crop in crops])

    def match_crop(self, crop: UInt8Array) -> BoolArray:
        """Return whether each indexed crop is a near duplicate of `crop`, as bool (crops,)."""
        correlations = self._detail_vectors @ _extract_detail_vectors(crop, _MAX_SHIFT_PIXELS).T
        return np.asarray(correlations.max(axis=1) >= _MIN_DETAIL_CORRELATION)


class CopyDetector:
    """Finds copies among the last `WINDOW_SIZE` crops added, and compares fine detail only where thumbnails match."""

    def __init__(self) -> None:
        self._thumbnails = np.empty((WINDOW_SIZE, prod(_THUMBNAIL_SIZE)), np.float32)
        self._entries: dict[int, tuple[int, UInt8Array]] = {}  # key and crop, by row of `_thumbnails`
        self._added_count = 0
        self._last_thumbnail: tuple[UInt8Array, Float32Array] | None = None

    def add_crop(self, key: int, crop: UInt8Array) -> None:
        """Add `crop` under `key`, and evict the oldest crop if the window is full."""
        row = self._added_count % WINDOW_SIZE
        self._thumbnails[row] = self._get_thumbnail(crop)
        self._entries[row] = key, crop
        self._added_count += 1

    def find_originals(self, crop: UInt8Array) -> list[int]:
        """Return the keys of up to `_MAX_COMPARISONS` crops of which `crop` is a copy, most similar first."""
        correlations = self._thumbnails[: len(self._entries)] @ self._get_thumbnail(crop)
        rows = np.flatnonzero(correlations >= _MIN_THUMBNAIL_CORRELATION)
        if not rows.size:
            return []
        best_rows = rows[np.argsort(-correlations[rows], kind="stable")][:_MAX_COMPARISONS]
        entries = [self._entries[row] for row in best_rows]
        matches = NearDuplicateIndex(original for _, original in entries).match_crop(crop)
        return [key for (key, _), is_match in zip(entries, matches, strict=True) if is_match]

    def _get_thumbnail(self, crop: UInt8Array) -> Float32Array:
        """Return `crop` downsampled to a zero-mean unit vector. `add_crop` reuses that of `find_originals`."""
        if self._last_thumbnail is None or self._last_thumbnail[0] is not crop:
            height = CROP_HEIGHT - CROP_HEIGHT % _THUMBNAIL_SIZE[1]  # an integer scale factor is several times faster
            pixels = cv2.resize(crop[:height], _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
            pixels -= pixels.sum() / len(pixels)
            self._last_thumbnail = crop, pixels / max(float(pixels @ pixels) ** 0.5, 1)
        return self._last_thumbnail[1]


def _extract_detail_vectors(crop: UInt8Array, max_shift: int) -> Float32Array:
    """Return the band-pass filtered `crop` as unit vectors, one row for each translation by up to `max_shift`."""
    intensities, margin = crop.astype(np.float32), 2 * _MAX_SHIFT_PIXELS
    fine_blur, coarse_blur = cv2.GaussianBlur(intensities, (0, 0), 1.5), cv2.GaussianBlur(intensities, (0, 0), 5)
    detail = np.asarray(fine_blur - coarse_blur, np.float32)
    border = margin - max_shift
    interior = detail[border : CROP_HEIGHT - border, border : CROP_WIDTH - border]
    windows = sliding_window_view(interior, (CROP_HEIGHT - 2 * margin, CROP_WIDTH - 2 * margin))[..., ::2, ::2]
    vectors = windows.reshape((2 * max_shift + 1) ** 2, -1)
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1), np.float32)
