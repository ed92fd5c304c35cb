"""Test settings that come from environment variables."""

import os

import pytest

from ghfr.runtime.weight_downloads import get_weights_directory

WEIGHTS_DIRECTORY = get_weights_directory().absolute()


def get_repetition_count(default, soak):
    """Return `soak` if GHFR_SOAK is set, as it is by `make test-soak`, and otherwise `default`."""
    return soak if os.environ.get("GHFR_SOAK") else default


def require_weights(weights):
    """Skip the test if the file of `weights` is missing, or fail it if GHFR_REQUIRE_MODELS is set."""
    if not (WEIGHTS_DIRECTORY / weights.file).exists():
        stop = pytest.fail if os.environ.get("GHFR_REQUIRE_MODELS") else pytest.skip
        stop(f"needs {weights.file} in {WEIGHTS_DIRECTORY}: run `ghfr download` on that directory, or set GHFR_MODELS")
