"""The preprocessing pipeline: decode a sample, detect or accept its landmarks, align the face, and apply any mask."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from ghfr.inputs.images import reader
from ghfr.inputs.sample import Picture, append_part_suffix
from ghfr.preprocessing import yunet
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.alignment import CROP_HEIGHT, CROP_LANDMARKS, CROP_WIDTH
from ghfr.preprocessing.face_selection import FaceLocation, map_faces
from ghfr.preprocessing.head_crop import align_region, compute_head_box, crop_region
from ghfr.preprocessing.inpainting import fill_with_mean_color, inpaint_face
from ghfr.preprocessing.masks import REGIONS, Mask
from ghfr.runtime.array_types import BoolArray, UInt8Array
from ghfr.runtime.codes import ErrorCode, NoticeCode
from ghfr.runtime.errors import Failure, ImageError
from ghfr.runtime.notices import Notice

MAX_HEAD_SIZE_PIXELS = 512
_HEAD_JPEG_QUALITY = 92
_HEAD_PIXELS = Mask(tuple(REGIONS)).region_pixels
_MAX_IGNORED_HEAD_FRACTION = 0.95
_MAX_SALIENCY_RATIO = 0.8  # of a second face to the first; above this, the choice between them is ambiguous
_MAX_LISTED_FACES = 8  # in an error message


def read_face(sample: Picture, *, aligned: bool, require_single_face: bool = False) -> Face:
    """Decode `sample`, and align its primary face. Landmarks in `sample` replace detection.

    Args:
        sample: The input.
        aligned: Whether to use the entire image as the crop.
        require_single_face: Whether to reject an image with several faces even if one is clearly the most salient.

    Returns:
        The aligned face.

    Raises:
        ImageError: The image is unreadable, or has no face or no unambiguous primary face.
    """
    with attribute_errors_to(sample), reader.open_document(sample.source) as document:
        results = map_faces(document, sample, partial(call_capturing_failure, _align_face, sample), aligned=aligned)
        return _select_primary_face(results, require_single_face=require_single_face)


def read_probe(sample: Picture, *, aligned: bool, mask: Mask | None = None) -> Face:
    """Read a face as `read_face` does, and ignore the pixels that are in `mask` or outside the image."""
    with attribute_errors_to(sample):
        return _select_primary_face(_read_masked_faces(sample, aligned, mask), require_single_face=False)


def read_probes(sample: Picture, *, aligned: bool, mask: Mask | None = None) -> list[Face | Failure]:
    """Read every face in `sample` as `read_probe` does, with a `Failure` for each that is unusable."""
    try:
        with attribute_errors_to(sample):
            results = _read_masked_faces(sample, aligned, mask)
    except ImageError as error:
        return [error.failure]
    return [
        result
        if isinstance(result, Face)
        else replace(result, image=append_part_suffix(sample.name, page, face_number))
        for (page, face_number, _, _), result in results
    ]


def call_capturing_failure(read: Callable[..., Face], *arguments: Any, **options: Any) -> Face | Failure:
    """Return `read(*arguments, **options)`, or the `Failure` for any ImageError that it raises."""
    try:
        return read(*arguments, **options)
    except ImageError as error:
        return error.failure


def ensure_detector(samples: Iterable[Picture], *, aligned: bool) -> None:
    """Download the detector if any of `samples` requires it, so that a missing detector fails before other work."""
    if not aligned and any(sample.landmarks is None for sample in samples):
        yunet.WEIGHTS.ensure_downloaded()


@contextmanager
def attribute_errors_to(sample: Picture) -> Iterator[None]:
    """Add the name of `sample` to any ImageError in the block, and convert an allocation failure to one."""
    try:
        yield
    except ImageError as error:
        raise error.with_image(sample.name) from error
    except (MemoryError, cv2.error) as error:
        if isinstance(error, cv2.error) and error.code != cv2.Error.StsNoMem:
            raise
        raise ImageError(reader.OUT_OF_MEMORY_REASON, sample.name, code=ErrorCode.TOO_LARGE) from error


def _select_primary_face(results: Sequence[tuple[FaceLocation, Face | Failure]], *, require_single_face: bool) -> Face:
    """Return the first of `results`, unless another face is on a different page or is almost as salient."""
    (primary, face), *others = results
    is_ambiguous = any(
        location.page != primary.page or location.saliency_score > _MAX_SALIENCY_RATIO * primary.saliency_score
        for location, _ in others
    )
    if is_ambiguous or (others and require_single_face):
        labels = [append_part_suffix("", location.page, location.face_number).strip(" ()") for location, _ in results]
        reason = f"it has {len(results)} faces ({'; '.join(labels[:_MAX_LISTED_FACES])}); specify one, or crop it"
        raise ImageError(reason, code=ErrorCode.SEVERAL_FACES)
    if isinstance(face, Failure):
        raise ImageError(face.reason, code=face.code)
    if not others:
        return face
    message = f"{face.image} has {len(results)} faces, and only the most prominent was used."
    return replace(face, notices=(*face.notices, Notice(message, NoticeCode.OTHER_FACES)))


def _read_masked_faces(sample: Picture, aligned: bool, mask: Mask | None) -> list[tuple[FaceLocation, Face | Failure]]:
    """Return the location and the masked probe, or the failure, of each face in `sample`."""
    marked_pixels: BoolArray | None = None  # of the current page

    def apply_mask(pixels: UInt8Array) -> UInt8Array:
        """Fill in the marked pixels before detection, where they would otherwise affect the landmarks."""
        nonlocal marked_pixels
        if not (mask and (mask.images or mask.strokes)):
            return pixels
        marked_pixels = mask.rasterize_markings(pixels)
        return fill_with_mean_color(pixels, marked_pixels)

    def create_probe(contents: reader.DecodedPage, visible_pixels: UInt8Array, location: FaceLocation) -> Face:
        face = _align_face(sample, contents, visible_pixels, location)
        return _exclude_pixels(face, visible_pixels, _compute_ignored_pixels(face, mask, marked_pixels))

    with reader.open_document(sample.source) as document:
        try:
            process_face = partial(call_capturing_failure, create_probe)
            return map_faces(document, sample, process_face, aligned=aligned, apply_mask=apply_mask)
        except ImageError as error:
            if marked_pixels is None or error.code not in (ErrorCode.BLANK, ErrorCode.NO_FACE):
                raise
            reason = "no face is found outside its mask, in which white is ignored; ignore less, or give its landmarks"
            raise ImageError(reason, code=ErrorCode.NO_FACE) from error


def _compute_ignored_pixels(face: Face, mask: Mask | None, marked_pixels: BoolArray | None) -> BoolArray:
    """Return the crop's pixels (125, 100) that are in a region of `mask`, in `marked_pixels`, or outside the image."""
    ignored = np.zeros((CROP_HEIGHT, CROP_WIDTH), bool)
    if mask:
        ignored |= mask.region_pixels
    if marked_pixels is not None:
        marked_head = crop_region(marked_pixels * np.uint8(255), face.frame, MAX_HEAD_SIZE_PIXELS)
        ignored |= align_region(marked_head, face.frame, face.landmarks, CROP_LANDMARKS, CROP_WIDTH, CROP_HEIGHT) > 0
    if (truncation_mask := face.truncation_mask) is not None:
        ignored |= truncation_mask  # replicated border pixels form streaks, which would be matched as hair
    return ignored


def _exclude_pixels(face: Face, visible_pixels: UInt8Array, ignored: BoolArray) -> Face:
    """Return `face` with its crop's `ignored` pixels excluded. Raise ImageError if too few remain."""
    if not ignored.any():
        return face
    face = replace(face, ignored=ignored)
    patch_mask = face.patch_mask
    if ignored[_HEAD_PIXELS].mean() > _MAX_IGNORED_HEAD_FRACTION or (patch_mask is not None and not patch_mask.any()):
        raise _create_all_ignored_error()
    head = crop_region(visible_pixels, face.frame, MAX_HEAD_SIZE_PIXELS)
    return replace(face, painted=inpaint_face(face, head, ignored))


def _align_face(
    sample: Picture, contents: reader.DecodedPage, visible_pixels: UInt8Array, location: FaceLocation
) -> Face:
    """Return the face at `location`. Its crop comes from `visible_pixels`, and its portrait from the unmasked page."""
    pixels, landmarks = contents.pixels, location.landmarks
    is_masked = visible_pixels is not pixels
    box = (0, 0, pixels.shape[1], pixels.shape[0]) if landmarks is None else compute_head_box(pixels, landmarks)
    head = crop_region(pixels, box, MAX_HEAD_SIZE_PIXELS)
    visible_head = crop_region(visible_pixels, box, MAX_HEAD_SIZE_PIXELS) if is_masked else head
    gray_head = np.asarray(cv2.cvtColor(visible_head, cv2.COLOR_RGB2GRAY), np.uint8)
    crop = align_region(gray_head, box, landmarks, CROP_LANDMARKS, CROP_WIDTH, CROP_HEIGHT)
    if np.ptp(crop) == 0:
        if is_masked:
            raise _create_all_ignored_error()
        raise ImageError("it is blank where the face should be", code=ErrorCode.BLANK)
    # The JPEG round trip is intentional. Networks see the head as `Face.warp` decodes it from these bytes, which are
    # also what a gallery stores, so `rebuild` reproduces the templates of enrollment without the original image.
    head_jpeg = reader.encode_image(head, "JPEG", quality=_HEAD_JPEG_QUALITY)
    return Face(
        image=sample.name,
        sha256=contents.sha256,
        landmarks=landmarks,
        crop=crop,
        portrait=head_jpeg,
        frame=box,
        metadata=contents.metadata,
        page=location.page,
        number=location.face_number,
        notices=contents.notices,
    )


def _create_all_ignored_error() -> ImageError:
    return ImageError("too little of the face remains outside the ignored parts", code=ErrorCode.ALL_IGNORED)
