"""ctypes bindings for VLFeat's HOG and dense SIFT, which serve as independent reference implementations."""

import ctypes
import ctypes.util
from ctypes import POINTER, c_double, c_float, c_int, c_size_t, c_void_p

import numpy as np
import pytest

LIBRARY_PATH = ctypes.util.find_library("vl")
LIBRARY = ctypes.CDLL(LIBRARY_PATH) if LIBRARY_PATH else None
HOG_VARIANT_UOCTTI = 1
FLOAT_POINTER = np.ctypeslib.ndpointer(np.float32, flags="C_CONTIGUOUS")

requires_vlfeat = pytest.mark.skipif(
    LIBRARY is None, reason="VLFeat is not installed (Debian: apt install libvlfeat-dev)"
)


class DenseSiftFilter(ctypes.Structure):
    """The leading fields of `VlDsiftFilter`. Its getters are inline functions, which the library does not export."""

    _fields_ = (
        ("settings", c_int * 14),
        ("window_size", c_double),
        ("frame_count", c_int),
        ("descriptor_size", c_int),
        ("frames", c_void_p),
        ("descriptors", POINTER(c_float)),
    )


def bind_function(name, return_type, *argument_types):
    """Return the library's function `name`, or None if VLFeat is not installed."""
    return ctypes.CFUNCTYPE(return_type, *argument_types)((name, LIBRARY)) if LIBRARY else None


hog_new = bind_function("vl_hog_new", c_void_p, c_int, c_size_t, c_int)
hog_put_image = bind_function("vl_hog_put_image", None, c_void_p, FLOAT_POINTER, c_size_t, c_size_t, c_size_t, c_size_t)
hog_extract = bind_function("vl_hog_extract", None, c_void_p, FLOAT_POINTER)
hog_delete = bind_function("vl_hog_delete", None, c_void_p)
dsift_new = bind_function("vl_dsift_new_basic", POINTER(DenseSiftFilter), c_int, c_int, c_int, c_int)
dsift_process = bind_function("vl_dsift_process", None, POINTER(DenseSiftFilter), FLOAT_POINTER)
dsift_delete = bind_function("vl_dsift_delete", None, POINTER(DenseSiftFilter))


def to_float_image(image):
    return np.ascontiguousarray(image / np.float32(255))


def compute_hog(patch):
    """Describe a 10×10 uint8 `patch` with 5-pixel cells, as 124 values ordered by cell row, cell column and feature."""
    features = np.empty((31, 2, 2), np.float32)
    handle = hog_new(HOG_VARIANT_UOCTTI, 9, False)
    hog_put_image(handle, to_float_image(patch), 10, 10, 1, 5)
    hog_extract(handle, features)
    hog_delete(handle)
    return features.transpose(1, 2, 0).ravel()


def compute_dense_sift(image, cell_size):
    """Describe every frame inside a uint8 `image`, as (rows, columns, 128) indexed by the center of its first cell."""
    height, width = image.shape
    handle = dsift_new(width, height, 1, cell_size)
    dsift_process(handle, to_float_image(image))
    sift_filter = handle.contents
    shape = sift_filter.frame_count, sift_filter.descriptor_size
    descriptors = np.ctypeslib.as_array(sift_filter.descriptors, shape).copy()
    dsift_delete(handle)
    return descriptors.reshape(height - 3 * cell_size, width - 3 * cell_size, 128)
