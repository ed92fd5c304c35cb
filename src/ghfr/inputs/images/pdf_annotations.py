"""Access to the images in a PDF page's form fields and annotations. All changes are made in memory."""

import ctypes
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

lazy import pypdfium2


def convert_form_fields(document: Any, page: Any) -> None:
    """Turn the page's form fields into stamp annotations, because PDFium renders only the latter with the page.

    Fields with an appearance stream are converted first. A form environment would rebuild it, and could lose the image.
    """
    raw = pypdfium2.raw
    if not _convert_fields_with_appearance(page):
        return
    # `PdfDocument.init_forms` would skip a page that was extracted from its form.
    config = raw.FPDF_FORMFILLINFO(version=2)
    environment = raw.FPDFDOC_InitFormFillEnvironment(document, config)
    raw.FORM_OnAfterLoadPage(page, environment)  # generates the missing appearance streams
    raw.FORM_OnBeforeClosePage(page, environment)
    raw.FPDFDOC_ExitFormFillEnvironment(environment)
    _convert_fields_with_appearance(page)


@contextmanager
def open_flattened_page(document: Any, page_index: int) -> Iterator[Any]:
    """Yield a page whose objects include its annotations' images. Do not render it: a copy loses layer states."""
    raw = pypdfium2.raw
    with closing(document[page_index]) as page:
        if not any(raw.FPDFAnnot_HasKey(annotation, b"AP") for annotation in _iter_annotations(page)):
            yield page
            return
    with closing(pypdfium2.PdfDocument.new()) as document_copy:
        document_copy.import_pages(document, [page_index])
        with closing(document_copy[0]) as page:
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        with closing(document_copy[0]) as page:
            yield page


def _convert_fields_with_appearance(page: Any) -> int:
    """Convert the fields that have an appearance stream to stamps, and return the number of other fields."""
    raw, remaining_count = pypdfium2.raw, 0
    subtype = ctypes.create_string_buffer("Stamp\0".encode("utf-16-le"))
    for annotation in _iter_annotations(page):
        if raw.FPDFAnnot_GetSubtype(annotation) != raw.FPDF_ANNOT_WIDGET:
            continue
        if raw.FPDFAnnot_HasKey(annotation, b"AP"):
            raw.FPDFAnnot_SetStringValue(annotation, b"Subtype", ctypes.cast(subtype, raw.FPDF_WIDESTRING))
        else:
            remaining_count += 1
    return remaining_count


def _iter_annotations(page: Any) -> Iterator[Any]:
    raw = pypdfium2.raw
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            yield annotation
        finally:
            raw.FPDFPage_CloseAnnot(annotation)
