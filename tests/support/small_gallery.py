"""A gallery for storage tests. Its model has 6 reference subjects, so it loads 8 times faster than conftest's."""

import hashlib
import shutil
from functools import cache

import pytest

import ghfr
from ghfr.channels.patches.encoder import PatchEncoder
from support.synthetic_data import ENROLLED_SEEDS, make_pairs, make_picture

REFERENCE_COUNT = 6

_descriptors_by_key = {}


@cache
def fit_small_model(first_seed=0):
    """Return a `patches` model fitted on REFERENCE_COUNT synthetic subjects, starting at `first_seed`."""
    return ghfr.fit(make_pairs(range(first_seed, first_seed + REFERENCE_COUNT)), preset="patches")


@cache
def _create_template_gallery(base_directory):
    gallery = ghfr.Gallery(base_directory / "small-gallery-template", fit_small_model())
    gallery.enroll(map(make_picture, ENROLLED_SEEDS))
    return gallery.path


def copy_small_gallery(tmp_path_factory, destination):
    """Return a new gallery of ENROLLED_SEEDS at `destination`."""
    template_directory = _create_template_gallery(tmp_path_factory.getbasetemp())
    return ghfr.Gallery(shutil.copytree(template_directory, destination), fit_small_model())


@pytest.fixture
def model():
    """Import this fixture and `gallery` into a test module to override those of conftest."""
    return fit_small_model()


@pytest.fixture
def gallery(tmp_path_factory, tmp_path):
    return copy_small_gallery(tmp_path_factory, tmp_path / "gallery")


def memoize_descriptors(monkeypatch):
    """Share descriptors between models with equal representation sets, so that no descriptor cache file is written."""
    build_descriptors = PatchEncoder._build_descriptors

    def get_descriptors(references: PatchEncoder, _cache_file):
        arrays = [references.crops, *(array for projection in references.projections for array in projection or ())]
        key = repr(references.features), hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()
        if key not in _descriptors_by_key:
            _descriptors_by_key[key] = build_descriptors(references, None)
        return _descriptors_by_key[key]

    monkeypatch.setattr(PatchEncoder, "_build_descriptors", get_descriptors)
