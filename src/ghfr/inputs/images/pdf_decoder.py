"""Rendering of PDF pages with PDFium, at the resolution of their embedded images."""

import io
import math
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
lazy import pypdfium2

from ghfr.inputs.images.pdf_annotations import convert_form_fields, open_flattened_page
from ghfr.inputs.images.pdf_images import check_image_complete
from ghfr.inputs.images.raster import PILLOW_PIXEL_BYTES, TRUNCATED_REASON, PageHeader, Raster, check_pixel_count
from ghfr.runtime.errors import ImageError

SIGNATURE = re.compile(rb"(?!\xff\xd8|\x89PNG).*?%PDF-", re.DOTALL)  # a mail program may have prepended lines
_TRAILER_BYTES = 2048
_MIN_PIXELS_PER_POINT = 200 / 72  # 200 dpi, for a page that is not a single scan
_MIN_IMAGE_AREA_FRACTION = 1 / 500  # of the page; a smaller image is a logo or an ornament
_MAX_RENDERED_PIXELS = 36_000_000  # A4 at 600 dpi

_pdfium_lock = threading.RLock()  # PDFium is not thread-safe


class _ImageGeometry(NamedTuple):
    """An embedded image's `area` on the page in square points, and its resolution."""

    area: float
    pixels_per_point: float


def list_pages(file: BinaryIO, exit_stack: ExitStack) -> list[Callable[[], PageHeader]]:
    """Return a header reader for each page of `file`. `exit_stack` closes the document."""
    file_size = file.seek(0, io.SEEK_END)
    file.seek(max(file_size - _TRAILER_BYTES, 0))
    has_end_marker = b"%%EOF" in file.read()
    with _pdfium_lock:
        document = _open_pdf(file)
        exit_stack.callback(_close_pdf, document)
        if not has_end_marker and not pypdfium2.raw.FPDF_DocumentHasValidCrossReferenceTable(document.raw):
            raise ImageError(TRUNCATED_REASON)  # PDFium would render the remaining objects without an error
        return [partial(_read_header, document, page_index) for page_index in range(len(document))]


def _open_pdf(file: BinaryIO) -> Any:
    try:
        return pypdfium2.PdfDocument(file)
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            raise ImageError("it is a PDF that needs a password; save a copy without one") from error
        if error.err_code == pypdfium2.raw.FPDF_ERR_SECURITY:
            raise ImageError("it is a PDF with unsupported encryption; save an unencrypted copy") from error
        raise


def _close_pdf(document: Any) -> None:
    with _pdfium_lock:
        document.close()


def _read_header(document: Any, page_index: int) -> PageHeader:
    with _pdfium_lock:
        with closing(document[page_index]) as page:
            width, height = page.get_size()
            convert_form_fields(document, page)
        with open_flattened_page(document, page_index) as page:
            geometries = [geometry for _, geometry in _iter_images(page)]
    page_area = width * height
    scale = _select_scale(geometries, page_area)
    # PDFium decodes each image at its full resolution, which can take more memory than the rendered page.
    relative_sizes = [area * (pixels_per_point / scale) ** 2 / page_area for area, pixels_per_point in geometries]
    bytes_per_pixel = round(PILLOW_PIXEL_BYTES * max([1, *relative_sizes]))
    render = partial(_render_page, document, page_index, scale)
    return PageHeader(math.ceil(width * scale), math.ceil(height * scale), render, bytes_per_pixel)


def _select_scale(geometries: Sequence[_ImageGeometry], page_area: float) -> float:
    """Return the pixels per point for rendering: the highest image resolution, and at least 200 dpi unless a scan."""
    min_area = page_area * _MIN_IMAGE_AREA_FRACTION
    scale = max((geometry.pixels_per_point for geometry in geometries if geometry.area > min_area), default=0)
    is_scan = any(geometry.area > page_area / 2 for geometry in geometries)
    if not is_scan:
        scale = max(scale, _MIN_PIXELS_PER_POINT)
    return min(scale, math.sqrt(_MAX_RENDERED_PIXELS / page_area)) * (1 - 1e-6)  # the rendered size is rounded up


def _iter_images(page: Any) -> Iterator[tuple[Any, _ImageGeometry]]:
    """Yield each image object that has a nonzero area, with its geometry."""
    for image in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]):
        column_count, row_count = image.get_px_size()
        check_pixel_count(column_count or 1, row_count or 1)
        matrix, container = image.get_matrix(), image.container
        while container is not None:
            matrix, container = matrix.multiply(container.get_matrix()), container.container
        width, height = math.hypot(matrix.a, matrix.b), math.hypot(matrix.c, matrix.d)
        if area := width * height:
            yield image, _ImageGeometry(area, max(column_count / width, row_count / height))


def _render_page(document: Any, page_index: int, scale: float) -> Raster:
    with _pdfium_lock:
        with open_flattened_page(document, page_index) as page:
            for image, geometry in _iter_images(page):
                if geometry.area > math.prod(page.get_size()) * _MIN_IMAGE_AREA_FRACTION:
                    check_image_complete(image)
        with closing(document[page_index]) as page, closing(page.render(scale, rev_byteorder=True)) as bitmap:
            return Raster(np.array(bitmap.to_numpy()[..., :3]))
