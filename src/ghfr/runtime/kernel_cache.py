"""The on-disk cache of compiled kernels. It overrides private Numba APIs, so `pyproject.toml` caps Numba's version."""

import hashlib
import pickle
import uuid
from collections.abc import Iterator
from contextlib import suppress
from inspect import iscode
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_CHECKSUM_SIZE_BYTES = hashlib.sha256().digest_size


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Stores each signature of a kernel in one checksummed file. Any unusable file is a cache miss.

    Numba's own cache writes an index and a data file separately, so a full disk or a concurrent writer can pair the
    index with stale machine code. It also ignores changes to the constants and functions that a kernel imports.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled kernel for `signature`, or None if its file is missing, corrupt or stale."""
        rtsys.initialize(context)  # Numba calls context.refresh(), which takes longer than a search
        try:
            content = self._get_path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_SIZE_BYTES], content[_CHECKSUM_SIZE_BYTES:]
        if checksum != self._compute_checksum(payload):
            return None
        return self._impl.rebuild(context, pickle.loads(payload))

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        """Store `compile_result`. If the write fails, the next process compiles the kernel again."""
        if not self._impl.check_cachable(compile_result):
            return
        payload = dumps(self._impl.reduce(compile_result))
        path = self._get_path(signature, compile_result.codegen)
        temporary_path = path.with_name(f"{uuid.uuid4().hex}.tmp")
        with suppress(OSError):
            self._impl.locator.ensure_cache_path()
            try:
                temporary_path.write_bytes(self._compute_checksum(payload) + payload)
                temporary_path.replace(path)
            finally:
                temporary_path.unlink(missing_ok=True)

    def _get_path(self, signature: Any, codegen: Any) -> Path:
        """Return the cache file for the argument types in `signature` on the CPU that `codegen` targets."""
        key = hashlib.sha256(repr((signature, codegen.magic_tuple())).encode()).hexdigest()
        return Path(self._cache_path, f"{self._impl.filename_base}.{key[:16]}.nbc")

    def _compute_checksum(self, payload: bytes) -> bytes:
        """Hash `payload` with every input of its compilation, so one comparison detects stale and corrupt files."""
        digest = hashlib.sha256(numba.__version__.encode())
        for filename in "jit.py", "kernel_cache.py", "simd.py":
            digest.update(Path(__file__).with_name(filename).read_bytes())
        for key_input in _iter_cache_key_inputs(self._py_func):
            digest.update(key_input)
        digest.update(payload)
        return digest.digest()


def _iter_cache_key_inputs(function: Any) -> Iterator[bytes]:
    """Yield the source file of `function`, and the constants and compiled functions that it references."""
    yield Path(function.__code__.co_filename).read_bytes()
    code_objects = [function.__code__]
    for code_object in code_objects:
        code_objects += filter(iscode, code_object.co_consts)
        for value in map(function.__globals__.get, code_object.co_names):
            if hasattr(value, "py_func"):
                yield from _iter_cache_key_inputs(value.py_func)
            elif isinstance(constant := getattr(value, "_fields", value), np.ndarray):
                yield constant.tobytes()
            elif isinstance(constant, int | float | tuple | np.generic):
                yield repr(constant).encode()
