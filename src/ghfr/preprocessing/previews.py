"""Decoded pages and their detected faces, for programs in which a user selects a face or corrects its landmarks."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ghfr.inputs.images import reader
from ghfr.inputs.sample_discovery import Input, get_single_sample
from ghfr.preprocessing.alignment import downscale_image
from ghfr.preprocessing.detection import detect_faces
from ghfr.preprocessing.face_selection import FaceLocation, map_faces
from ghfr.preprocessing.pipeline import attribute_errors_to
from ghfr.runtime.array_types import Float64Array, UInt8Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError, ImageError, check_setting
from ghfr.runtime.notices import Notice

_THUMBNAIL_SIZE_PIXELS = 480
_PREVIEW_JPEG_QUALITY = 90


@dataclass(frozen=True)
class DecodedPage:
    """A preview of one page, with the faces detected on it.

    Attributes:
        page: The page number, from 1.
        page_count: The number of pages in the file.
        width: The page's width in pixels.
        height: The page's height in pixels.
        preview: A JPEG of the page, possibly downscaled.
        faces: The landmarks of each face, float64 (5, 2), most salient first.
        notices: Warnings about how the page was read.
    """

    page: int
    page_count: int
    width: int
    height: int
    preview: bytes = field(repr=False)
    faces: list[Float64Array]
    notices: list[Notice]


class PagePreview(NamedTuple):
    """A page's number with a small `jpeg` of it, or with the `error` that prevents decoding it."""

    page: int
    jpeg: bytes | None
    error: str | None


def read_image(picture: Input) -> UInt8Array:
    """Decode an image as it is displayed, in the coordinate system that landmarks use.

    Args:
        picture: A path, a file's bytes, a Pillow image, an array or a `Picture`. The default page is the first.

    Returns:
        RGB pixels, uint8 (height, width, 3).

    Raises:
        ImageError: The image cannot be decoded.
        GhfrError: `picture` is not exactly one image.
    """
    sample = get_single_sample(picture)
    with attribute_errors_to(sample):
        return reader.read_image(sample.source, sample.page).pixels


def find_faces(picture: Input) -> list[Float64Array]:
    """Detect every face in the pixels that `read_image` returns.

    Args:
        picture: An input as for `read_image`.

    Returns:
        The landmarks of each face, float64 (5, 2) as (x, y), most prominent first. Each is a valid value of
        `Picture.landmarks`.

    Raises:
        ImageError: The image cannot be decoded.
        GhfrError: The face detector is unavailable.
    """
    return [detection.landmarks for detection in detect_faces(read_image(picture))]


def encode_preview(pixels: UInt8Array, max_size: int = 2000) -> bytes:
    """Return a JPEG of the RGB `pixels`, with its longer side at most `max_size` pixels."""
    return reader.encode_image(downscale_image(pixels, max_size)[0], "JPEG", quality=_PREVIEW_JPEG_QUALITY)


def preview_pages(source: Input, *, offset: int = 0, limit: int = 50) -> tuple[int, list[PagePreview]]:
    """Return the page count of `source`, and previews of up to `limit` pages after the first `offset`."""
    check_setting("offset", offset, 0, 2**31, is_integer=True)
    check_setting("limit", limit, 1, 2**31, is_integer=True)
    sample = get_single_sample(source)
    previews = []
    with attribute_errors_to(sample), reader.open_document(sample.source) as document:
        for page in range(1, len(document) + 1)[offset : offset + limit]:
            try:
                jpeg = encode_preview(document.read_page(page).pixels, _THUMBNAIL_SIZE_PIXELS)
                previews.append(PagePreview(page, jpeg, None))
            except ImageError as error:
                previews.append(PagePreview(page, None, error.reason))
        return len(document), previews


def decode_pages(source: Input, *, detect: bool = True) -> list[DecodedPage]:
    """Return each page of `source` that has a face.

    If none has, or `detect` is false, return the specified or first page, on which a user can mark the landmarks.

    Raises:
        GhfrError: `source` cannot be decoded, or detection fails for a reason other than a missing face or detector.
    """
    sample = get_single_sample(source)
    pages: dict[int, DecodedPage] = {}
    detector_notices: list[Notice] = []
    with attribute_errors_to(sample), reader.open_document(sample.source) as document:

        def get_page(contents: reader.DecodedPage, number: int) -> DecodedPage:
            if number not in pages:
                height, width, _ = contents.pixels.shape
                preview, notices = encode_preview(contents.pixels), [*contents.notices, *detector_notices]
                pages[number] = DecodedPage(number, len(document), width, height, preview, [], notices)
            return pages[number]

        def get_page_of_face(contents: reader.DecodedPage, _: UInt8Array, location: FaceLocation) -> DecodedPage:
            return get_page(contents, location.page or 1)

        detections: list[tuple[FaceLocation, DecodedPage]] = []
        try:
            if detect:
                detections = map_faces(document, replace(sample, landmarks=None), get_page_of_face, aligned=False)
        except GhfrError as error:
            if error.code == ErrorCode.NO_DETECTOR:
                detector_notices.append(Notice(str(error), ErrorCode.NO_DETECTOR))
            elif error.code not in (ErrorCode.NO_FACE, ErrorCode.BLANK):
                raise
        for location, page in detections:
            if location.landmarks is not None:
                page.faces.append(location.landmarks)
        if pages_with_faces := [page for page in pages.values() if page.faces]:
            return pages_with_faces
        page_number = sample.page or 1
        return [get_page(document.read_page(page_number), page_number)]
