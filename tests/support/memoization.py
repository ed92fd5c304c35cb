"""Memoizes the most expensive pure functions, since most tests process the same few synthetic faces.

A key is the hash of every argument's content, so a corrupt or different input is always computed. Memoization hides
only nondeterminism: tests of that use the `no_memoization` fixture, and `make test-soak` memoizes nothing.
"""

import os
import pickle
from functools import wraps
from types import SimpleNamespace

import pytest
import xxhash

from ghfr.backbones import sface
from ghfr.channels.network import settings as network_settings
from ghfr.channels.patches import encoder, markov_solver, projection
from ghfr.channels.patches.descriptors.orientation_histogram import Edges
from ghfr.demo import runner, synthetic_faces

MAX_CACHE_BYTES = 2**30  # for each function
MEMOIZED_FUNCTIONS = [
    (synthetic_faces, "render_face"),
    (runner, "render_face"),
    (sface, "run_convolutions"),
    (Edges, "describe"),
    (encoder, "find_neighbors"),
    (markov_solver, "solve_weights"),
    (projection, "fit_cross_modal_axes"),
    (network_settings, "fit_cross_modal_axes"),
]


settings = SimpleNamespace(is_enabled=not os.environ.get("GHFR_SOAK"))


def memoize(function):
    """Return `function` with a cache that stops growing when full. It has no lock for a forked child to inherit."""
    pickled_results, byte_count = {}, 0

    @wraps(function)
    def call_memoized(*arguments):
        nonlocal byte_count
        if not settings.is_enabled:
            return function(*arguments)
        if (key := hash_arguments(arguments)) in pickled_results:
            return pickle.loads(pickled_results[key])
        result = function(*arguments)
        if byte_count < MAX_CACHE_BYTES:
            pickled_results[key] = pickle.dumps(result)
            byte_count += len(pickled_results[key])
        return result

    return call_memoized


def hash_arguments(arguments):
    digest = xxhash.xxh3_128()
    digest.update(pickle.dumps(arguments, protocol=5, buffer_callback=lambda buffer: digest.update(buffer.raw())))
    return digest.digest()


@pytest.fixture(scope="session", autouse=True)
def memoize_pure_functions():
    with pytest.MonkeyPatch.context() as patch:
        for owner, name in MEMOIZED_FUNCTIONS:
            patch.setattr(owner, name, memoize(getattr(owner, name)))
        yield


@pytest.fixture
def no_memoization(monkeypatch):
    monkeypatch.setattr(settings, "is_enabled", False)
