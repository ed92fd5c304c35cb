"""The decorators that compile functions with Numba. All kernels use these, so that they share one set of options."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba

from ghfr.runtime.kernel_cache import KernelCache


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` as a single-threaded kernel, cached on disk.

    The kernel releases the GIL, so `runtime.parallel` can run it on all cores. `fastmath` is off: the CRSM similarity
    tests whether a weight is exactly zero, and results must not depend on how the compiler reorders a sum.

    Returns:
        The Numba dispatcher, typed as `function`.
    """
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no cache directory is writable, so each process compiles the kernel
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function`, which must not allocate, for inlining into the kernels that call it.

    Reference counting is disabled: its atomic operation for each array would cost as much as the function's work.

    Returns:
        The Numba dispatcher, typed as `function`.
    """
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, _nrt=False)(function))
