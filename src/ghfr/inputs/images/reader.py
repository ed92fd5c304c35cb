"""The entry point for image decoding: format detection, memory limits and the translation of decoder errors."""

import ctypes
import errno
import hashlib
import io
import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from ghfr.inputs.images import ansi_nist_decoder, pdf_decoder, pillow_decoder, tiff_decoder
from ghfr.inputs.images.colormap_inversion import invert_false_color
from ghfr.inputs.images.raster import (
    MAX_PIXELS,
    PILLOW_PIXEL_BYTES,
    TOO_LARGE_REASON,
    PageHeader,
    Raster,
    render_raster,
    wrap_array,
)
from ghfr.inputs.sample import ImageSource
from ghfr.runtime.array_types import BoolArray, UInt8Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import ImageError
from ghfr.runtime.memory import is_out_of_memory
from ghfr.runtime.notices import Notice

# Directories are searched for these. Some unsupported formats are included, so that they are reported, not skipped.
IMAGE_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .png .tif .tiff .bmp .pbm .pgm .ppm .pnm .webp .jp2 .jpx .j2k .gif .heic .heif .hif .avif "  # noqa: SIM905
    ".pdf .jxl .psd .dng".split()
).union(ansi_nist_decoder.SUFFIXES)
OUT_OF_MEMORY_REASON = "there is not enough memory to read it; scale it down, or set GHFR_THREADS=1"
# Image codecs report a failed allocation only in a message, often that of an OSError, which `is_out_of_memory` ignores.
_CODEC_ALLOCATION_FAILURE = re.compile(r"out.of.memory|insufficient memory|(cannot|unable to) allocate", re.IGNORECASE)
_SIGNATURE_BYTES = 1024
_LARGE_IMAGE_BYTES = 48 << 20  # decoded size

_large_image_lock = threading.RLock()  # bounds the process's memory by allowing one large image at a time


class DecodedPage(NamedTuple):
    """One decoded page of an image source.

    Attributes:
        pixels: Upright uint8 RGB with square pixels, of shape (height, width, 3).
        sha256: The hexadecimal digest of the file or, for an array or Pillow image, of the pixels.
        metadata: The subject's attributes that the file specifies, by column name.
        notices: Warnings about how the file was decoded.
    """

    pixels: UInt8Array
    sha256: str
    metadata: dict[str, str]
    notices: tuple[Notice, ...] = ()


class Document:
    """The pages of an open image source, excluding thumbnails. `open_document` creates it."""

    def __init__(
        self, header_readers: Sequence[Callable[[], PageHeader]], file_sha256: str | None, exit_stack: ExitStack
    ) -> None:
        self._header_readers = header_readers
        self._file_sha256 = file_sha256
        self._exit_stack = exit_stack

    def __len__(self) -> int:
        return len(self._header_readers)

    def read_page(self, page_number: int = 1, background_color: str = "white") -> DecodedPage:
        """Decode page `page_number`, counted from 1, and composite any transparency over `background_color`.

        Returns:
            The page's RGB pixels, SHA-256, metadata and notices.

        Raises:
            ImageError: The page does not exist, is too large or cannot be decoded.
            MemoryError: A decoder could not allocate its buffers.
        """
        if not 0 < page_number <= len(self):
            raise ImageError(f"it has no page {page_number}, only {len(self)}", code=ErrorCode.NO_PAGE)
        with _translate_decoder_errors():
            header = self._header_readers[page_number - 1]()
            header.check_limits()
            if header.decoded_byte_count > _LARGE_IMAGE_BYTES:
                self._exit_stack.enter_context(_large_image_lock)
                self._exit_stack.callback(_release_free_memory)
            raster = _decode_page(header)
            metadata, notices = raster.metadata, raster.notices
            pixels = render_raster(raster, background_color)
            del raster  # lowers peak memory
            sha256 = self._file_sha256 or hashlib.sha256(pixels.data).hexdigest()
            if inversion := invert_false_color(pixels):
                pixels, notice = inversion
                notices = (*notices, notice)
        return DecodedPage(pixels, sha256, dict(metadata), notices)


@contextmanager
def open_document(source: ImageSource) -> Iterator[Document]:
    """Open `source`.

    Process the pixels inside the `with` block. Reading a large page takes a process-wide lock until the block exits.

    Yields:
        Its pages, which are decoded on demand.
    """
    with ExitStack() as exit_stack:
        if isinstance(source, np.ndarray):
            yield Document([partial(wrap_array, source)], None, exit_stack)
        elif isinstance(source, Image.Image):
            yield Document([partial(pillow_decoder.wrap_image, source)], None, exit_stack)
        else:
            file = io.BytesIO(source) if isinstance(source, bytes) else _open_file(Path(source))
            exit_stack.enter_context(file)
            with _translate_decoder_errors():
                header_readers = _list_pages(file, exit_stack)
                sha256 = _hash_file(file)
            yield Document(header_readers, sha256, exit_stack)


def read_image(source: ImageSource, page_number: int | None = None) -> DecodedPage:
    """Decode page `page_number` of `source`, or its first page by default."""
    with open_document(source) as document:
        return document.read_page(page_number or 1)


def read_stored_shape(path: Path) -> tuple[int, int]:
    """Return the height and width in the header of the file at `path`, before its orientation is applied."""
    with _translate_decoder_errors(), _open_file(path) as file, pillow_decoder.open_image(file) as image:
        return image.height, image.width


def decode_image(content: bytes) -> UInt8Array:
    """Decode `content` that `encode_image` returned, to uint8 RGB of shape (height, width, 3)."""
    with _translate_decoder_errors():
        return render_raster(Raster(pillow_decoder.open_image(io.BytesIO(content))), "white")


def encode_image(pixels: UInt8Array | BoolArray, image_format: str, **save_options: Any) -> bytes:
    """Encode `pixels` of shape (height, width) or (height, width, channels) in Pillow's `image_format`."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, image_format, **save_options)
    return file.getvalue()


def _open_file(path: Path) -> Any:
    try:
        return path.open("rb")
    except OSError as error:
        raise ImageError(f"cannot be opened ({error.strerror})") from error
    except ValueError as error:
        raise ImageError(f"cannot be opened: its file name is invalid on this system ({error})") from error


def _hash_file(file: Any) -> str:
    """Return the SHA-256 of all of `file`, and restore its offset."""
    offset = file.tell()
    file.seek(0)
    sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    file.seek(offset)
    return sha256


def _list_pages(file: BinaryIO, exit_stack: ExitStack) -> Sequence[Callable[[], PageHeader]]:
    """Select a decoder by the signature of `file`, and return a header reader for each page."""
    prefix = file.read(_SIGNATURE_BYTES)
    file.seek(0)
    if not prefix:
        raise ImageError("the file is damaged (it is empty)")
    if ansi_nist_decoder.SIGNATURE.match(prefix):
        return [partial(ansi_nist_decoder.read_face_header, file)]
    if tiff_decoder.SIGNATURE.match(prefix):
        return tiff_decoder.list_pages(file, exit_stack)
    if pdf_decoder.SIGNATURE.match(prefix):
        return pdf_decoder.list_pages(file, exit_stack)
    return [partial(pillow_decoder.read_header, file)]


def _decode_page(header: PageHeader) -> Raster:
    try:
        return header.decode()
    except Exception:
        _check_memory_available(header.decoded_byte_count)
        raise


def _release_free_memory() -> None:
    """Return freed memory to the system. glibc would retain Pillow's 16 MB blocks in each thread's separate arena."""
    if sys.platform == "linux" and (malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        malloc_trim(0)


def _check_memory_available(image_byte_count: int) -> None:
    """Raise `MemoryError` if a decoder's buffers do not fit. libjpeg and libwebp report that like corrupt data."""
    np.empty(2 * image_byte_count, np.uint8)  # never written, so it takes address space only


@contextmanager
def _translate_decoder_errors() -> Iterator[None]:
    """Convert any decoder's exception to `ImageError`, or to `MemoryError` if it is a failed allocation."""
    try:
        yield
    except ImageError, MemoryError, ImportError:
        raise
    except UnidentifiedImageError as error:
        raise ImageError(
            "not a JPEG, PNG, TIFF, PDF, BMP, PNM, WebP, JPEG 2000, GIF, HEIC or AVIF image, or its header is damaged"
        ) from error
    except Image.DecompressionBombError as error:
        raise ImageError(TOO_LARGE_REASON, code=ErrorCode.TOO_LARGE) from error
    except Exception as error:  # the decoders' exceptions have no common base class
        if is_out_of_memory(error) or _CODEC_ALLOCATION_FAILURE.search(str(error)):
            raise MemoryError(str(error)) from error
        if str(error) == "could not create decoder object":  # WebP allocates its canvas before its size is reported
            _check_memory_available(PILLOW_PIXEL_BYTES * MAX_PIXELS)
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # a corrupt offset gives EINVAL
            raise ImageError(f"cannot be read ({error.strerror})") from error
        if isinstance(error, NotImplementedError):
            raise ImageError(f"it uses an unsupported feature of its format ({error})") from error
        raise ImageError(f"the file is damaged ({str(error).strip()})") from error
