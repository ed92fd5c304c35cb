"""Detection of a page that is a thumbnail of another page, where the file does not flag it as one."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from ghfr.preprocessing.alignment import resize_image
from ghfr.runtime.array_types import Float64Array, UInt8Array

_SIGNATURE_SIZE = 768  # pixels
_COMPARISON_SIZE = 24  # pixels, to which a box is resized for correlation
_PAGE_BOX = np.array([(0, 0), (_SIGNATURE_SIZE, _SIGNATURE_SIZE)])
_MIN_SIZE_RATIO = 1.5  # of a page to its thumbnail
_MIN_PAGE_CORRELATION = 0.99
_MIN_FACE_CORRELATION = 0.97


class PageSignature(NamedTuple):
    """A page resized to a fixed square, for comparison with other pages.

    Attributes:
        original_size: The page's longer side in pixels.
        gray: uint8 (768, 768).
        face_boxes: The top left and bottom right corners of each face in `gray`, float64 (2, 2).
    """

    original_size: int
    gray: UInt8Array
    face_boxes: list[Float64Array]

    @classmethod
    def from_pixels(cls, pixels: UInt8Array, landmarks: list[Float64Array]) -> Self:
        """Create the signature of a page from its RGB `pixels` and the `landmarks` of each of its faces."""
        square = resize_image(pixels, _SIGNATURE_SIZE, _SIGNATURE_SIZE)
        gray = np.asarray(cv2.cvtColor(square, cv2.COLOR_RGB2GRAY), np.uint8)
        scaled_landmarks = [points * _SIGNATURE_SIZE / pixels.shape[1::-1] for points in landmarks]
        face_boxes = [points.mean(axis=0) + np.outer((-1, 1), np.ptp(points, axis=0)) for points in scaled_landmarks]
        return cls(max(pixels.shape[:2]), gray, face_boxes)

    def is_thumbnail_of(self, other: PageSignature) -> bool:
        """Return whether this page is a smaller copy of `other`.

        The faces are compared too, because two pages that use the same printed form are highly correlated.
        """
        if other.original_size < _MIN_SIZE_RATIO * self.original_size:
            return False
        if self._compute_correlation(other, _PAGE_BOX) < _MIN_PAGE_CORRELATION:
            return False
        return all(self._compute_correlation(other, box) > _MIN_FACE_CORRELATION for box in self.face_boxes)

    def _compute_correlation(self, other: PageSignature, box: Float64Array) -> float:
        (left, top), (right, bottom) = box.clip(0, _SIGNATURE_SIZE - 1).astype(int)
        regions = [page.gray[top : bottom + 1, left : right + 1] for page in (self, other)]
        vectors = [resize_image(region, _COMPARISON_SIZE, _COMPARISON_SIZE).ravel() for region in regions]
        return float(np.asarray(np.corrcoef(vectors))[0, 1])
