"""The fixtures that most tests share: models and a gallery of synthetic subjects, and access to real weights."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import ghfr
from ghfr.backbones import sface
from ghfr.demo.runner import write_faces
from ghfr.preprocessing import yunet
from support.environment import WEIGHTS_DIRECTORY, require_weights
from support.synthetic_data import ENROLLED_SEEDS, REFERENCE_SEEDS, make_pairs, make_picture

pytest_plugins = ["support.memoization", "support.http_server", "support.browser_driver"]

os.environ["GHFR_MODELS"] = str(WEIGHTS_DIRECTORY)  # so that not even a session fixture downloads


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep the costly `default_model` out of `make test`, and start the longest file first to balance the workers."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if "default_model" in (*item.fixturenames, *(value for value in parameters if isinstance(value, str))):
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: item.path.name != "test_fine_tuning.py")


@pytest.fixture(autouse=True)
def hide_weights(monkeypatch, tmp_path_factory):
    """Point GHFR_MODELS at a directory without weights, so that only tests that request them have them."""
    monkeypatch.setenv("GHFR_MODELS", str(tmp_path_factory.getbasetemp()))


@pytest.fixture
def detector(hide_weights, monkeypatch):
    require_weights(yunet.WEIGHTS)
    monkeypatch.setenv("GHFR_MODELS", str(WEIGHTS_DIRECTORY))


@pytest.fixture
def network(detector):
    require_weights(sface.WEIGHTS)


@pytest.fixture
def strict_erasure_threshold(monkeypatch):
    """SFace finds all synthetic faces similar, so erasing one would often erase an unrelated reference face."""
    monkeypatch.setattr(sface.SFace, "thresholds", sface.SFace.thresholds._replace(erasure_match=0.99))


@pytest.fixture
def get_dataset_directory(network):
    """A function that returns the directory of a real data set, or skips the test if that is not installed."""

    def get_directory(name):
        data_directory = os.environ.get("GHFR_DATA")
        if not (data_directory and Path(data_directory, name, "probes.csv").exists()):
            pytest.skip(f"needs {name} in the directory GHFR_DATA (see docs/accuracy.md)")
        return Path(data_directory, name).absolute()

    return get_directory


@pytest.fixture(scope="session")
def _default_model():
    require_weights(sface.WEIGHTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GHFR_MODELS", str(WEIGHTS_DIRECTORY))
        return ghfr.fit(make_pairs(REFERENCE_SEEDS))


@pytest.fixture
def default_model(_default_model, network):
    """A model with SFace. Most tests use `model`, which has only the patch channel and is several times faster."""
    return _default_model


@pytest.fixture(scope="session")
def model():
    return ghfr.fit(make_pairs(REFERENCE_SEEDS), preset="patches")


@pytest.fixture(scope="session")
def small_model():
    """For tests in which other processes encode, since their time grows with the representation set."""
    return ghfr.fit(make_pairs(range(12)), preset="patches")


@pytest.fixture(scope="session")
def other_model():
    return ghfr.fit(make_pairs(range(200, 230)), preset="patches")


@pytest.fixture(scope="session")
def aligned_model(model):
    """A model for image files without landmarks, in tests that have no detector."""
    return replace(model, aligned=True)


@pytest.fixture(scope="session")
def gallery_template(tmp_path_factory, model):
    """The directory of a gallery of ENROLLED_SEEDS, which `gallery` copies."""
    gallery = ghfr.Gallery(tmp_path_factory.mktemp("template") / "gallery", model)
    gallery.enroll(map(make_picture, ENROLLED_SEEDS))
    return gallery.path


@pytest.fixture
def gallery(tmp_path, gallery_template, model):
    return ghfr.Gallery(shutil.copytree(gallery_template, tmp_path / "gallery"), model)


@pytest.fixture(scope="session")
def workspace_template(tmp_path_factory, model):
    directory = tmp_path_factory.mktemp("workspace")
    images = [(seed, modality) for seed in ENROLLED_SEEDS for modality in ("photo", "sketch")]
    write_faces(directory / "pairs.csv", images)
    model.save(directory / "model.ghfr")
    return directory


@pytest.fixture
def workspace(workspace_template, tmp_path, monkeypatch):
    """The working directory, with photos/, sketches/, their pairs.csv, and a model.ghfr fitted on other subjects."""
    shutil.copytree(workspace_template, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path
