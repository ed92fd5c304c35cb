"""Iteration over the faces that a sample selects, across the pages of its file."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np

from ghfr.inputs.images.reader import DecodedPage, Document
from ghfr.inputs.landmark_validation import validate_landmarks
from ghfr.inputs.sample import Picture
from ghfr.preprocessing import yunet
from ghfr.preprocessing.detection import detect_faces
from ghfr.preprocessing.thumbnail_detection import PageSignature
from ghfr.runtime.array_types import Float64Array, UInt8Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import ImageError

MAX_PAGES = 50  # searched if the sample specifies no page
MAX_FACES_PER_PAGE = 50


class FaceLocation(NamedTuple):
    """The location of a face in a file.

    Attributes:
        page: The page number from 1, or None if the file has one page.
        face_number: The face's rank by saliency from 1, or None if the page has one face.
        landmarks: float64 (2 or 5, 2), or None if the image is already aligned.
        saliency_score: As in `Detection`.
    """

    page: int | None
    face_number: int | None
    landmarks: Float64Array | None
    saliency_score: float = 1


def map_faces[Result](
    document: Document,
    sample: Picture,
    process_face: Callable[[DecodedPage, UInt8Array, FaceLocation], Result],
    *,
    aligned: bool,
    apply_mask: Callable[[UInt8Array], UInt8Array] = lambda pixels: pixels,
) -> list[tuple[FaceLocation, Result]]:
    """Call `process_face` for each face that `sample` selects, with only one page in memory at a time.

    Args:
        document: The open file of `sample`.
        sample: The input, which may specify a page, a face number and landmarks.
        process_face: Receives the decoded page, its masked pixels, and the face's location.
        aligned: Whether each page is an aligned face.
        apply_mask: Returns the pixels on which to run detection, given those of a page.

    Returns:
        Each face's location and result, in order of page and saliency. Thumbnails of other pages are omitted.

    Raises:
        ImageError: There is no face, or a limit is exceeded.
    """  # noqa: DOC501 (ruff mistakes the error factory for an exception class)
    has_known_geometry = aligned or sample.landmarks is not None
    page_numbers = _get_page_numbers(document, sample)
    has_several_pages = len(page_numbers) > 1
    if has_known_geometry and has_several_pages and not yunet.WEIGHTS.is_cached:
        raise ImageError(f"it has {len(page_numbers)} pages; specify the page", code=ErrorCode.SEVERAL_FACES)
    results: list[tuple[FaceLocation, Result]] = []
    signatures: dict[int | None, PageSignature] = {}
    is_blank = True
    for page_number in page_numbers:
        contents = document.read_page(page_number)
        page = page_number if len(document) > 1 else None
        visible_pixels = apply_mask(contents.pixels)
        if not has_known_geometry:
            locations = _detect_locations(visible_pixels, page, sample.face)
        elif has_several_pages and not _detect_locations(visible_pixels, page, sample.face):
            locations = []  # with known geometry, detection only decides which pages have a face
        elif aligned or sample.landmarks is None:
            locations = [FaceLocation(page, sample.face, None)]
        else:
            locations = [FaceLocation(page, sample.face, validate_landmarks(sample.landmarks, visible_pixels.shape))]
        results += [(location, process_face(contents, visible_pixels, location)) for location in locations]
        is_blank = is_blank and not locations and not np.ptp(visible_pixels)
        if locations and has_several_pages:
            landmarks = [location.landmarks for location in locations if location.landmarks is not None]
            signatures[page] = PageSignature.from_pixels(visible_pixels, landmarks)
        del contents, visible_pixels  # before the next page is decoded
    if not results:
        raise _create_no_face_error(sample, len(page_numbers), is_blank=is_blank)
    thumbnail_pages = {
        page for page, signature in signatures.items() if any(map(signature.is_thumbnail_of, signatures.values()))
    }
    return [(location, result) for location, result in results if location.page not in thumbnail_pages]


def _get_page_numbers(document: Document, sample: Picture) -> range:
    """Return the page number that `sample` specifies, or else all those of `document`."""
    if sample.page:
        return range(sample.page, sample.page + 1)
    if len(document) > MAX_PAGES:
        reason = f"it has {len(document):,} pages, but at most {MAX_PAGES} can be searched for faces; specify the page"
        raise ImageError(reason, code=ErrorCode.TOO_LARGE)
    return range(1, len(document) + 1)


def _detect_locations(pixels: UInt8Array, page: int | None, requested_number: int | None) -> list[FaceLocation]:
    """Detect the faces in `pixels`, and return all their locations, or only that of face `requested_number`."""
    detections = list(islice(detect_faces(pixels), requested_number or MAX_FACES_PER_PAGE + 1))
    if not requested_number and len(detections) > MAX_FACES_PER_PAGE:
        reason = f"it has over {MAX_FACES_PER_PAGE} faces on a page; crop it, or specify the face"
        raise ImageError(reason, code=ErrorCode.SEVERAL_FACES)
    return [
        FaceLocation(page, number if len(detections) > 1 else None, detection.landmarks, detection.saliency_score)
        for number, detection in enumerate(detections, 1)
        if requested_number in (None, number)
    ]


def _create_no_face_error(sample: Picture, page_count: int, *, is_blank: bool) -> ImageError:
    if is_blank:
        return ImageError("it is blank", code=ErrorCode.BLANK)
    if (sample.face or 1) > 1:
        reason = f"it has no face {sample.face}"
    elif page_count > 1:
        reason = f"no face found on its {page_count} pages; give its page and landmarks in a manifest"
    else:
        reason = "no face found; give its landmarks in a manifest"
    return ImageError(reason, code=ErrorCode.NO_FACE)
