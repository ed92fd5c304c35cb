"""Extraction of the raw thermal frame from a FLIR radiometric JPEG."""

import io
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image

from ghfr.inputs.images.intensity_normalization import normalize_intensity
from ghfr.inputs.images.raster import Raster
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.notices import Notice

_ASPECT_RATIO_TOLERANCE = 0.02
_RAW_FRAME_NOTICE = Notice(
    "The thermal camera's raw frame was read instead of its displayed image.", NoticeCode.RAW_FRAME
)


def is_radiometric(image: Image.Image) -> bool:
    """Return whether the JPEG `image` has a FLIR application segment."""
    return any(segment.startswith(b"FLIR\0") for _, segment in getattr(image, "applist", ()))


def decode_raw_frame(file: BinaryIO, displayed_raster: Raster, displayed_size: tuple[int, int]) -> Raster:
    """Return `displayed_raster` with the temperatures in `file` as its pixels, or with a notice if they are unreadable.

    A frame with the aspect ratio of `displayed_size` (width, height) is resized to it, so that landmarks still apply.

    Raises:
        MemoryError: The frame cannot be allocated. Any other decoding error becomes the notice.
    """
    try:
        import flyr
    except ImportError:
        return _add_fallback_notice(displayed_raster, "reading the frame requires the extra ghfr[flir]")
    try:
        file.seek(0)
        kelvin = np.asarray(flyr.unpack(io.BytesIO(file.read())).kelvin, np.float32)
    except MemoryError:
        raise
    except Exception as error:  # flyr's exceptions have no common base class
        return _add_fallback_notice(displayed_raster, f"the frame is unreadable ({error})")
    width, height = displayed_size
    is_same_shape = abs(kelvin.shape[1] / kelvin.shape[0] * height / width - 1) < _ASPECT_RATIO_TOLERANCE
    frame = cv2.resize(normalize_intensity(kelvin[..., None]), displayed_size) if is_same_shape else kelvin
    return displayed_raster._replace(pixels=frame, notices=(_RAW_FRAME_NOTICE,))


def _add_fallback_notice(raster: Raster, reason: str) -> Raster:
    message = f"The file has a thermal camera's raw frame, but only its displayed image was read: {reason}."
    return raster._replace(notices=(Notice(message, NoticeCode.NO_RAW_FRAME),))
