"""Weight downloads from a mock hub on the loopback address, and the errors when weights are unavailable."""

import hashlib
import os
import stat
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import huggingface_hub.constants
import platformdirs
import pytest
from huggingface_hub.utils import _http

import ghfr
from ghfr.backbones import sface
from ghfr.preprocessing import yunet
from ghfr.runtime import weight_downloads
from support.cli_runner import run_cli, run_cli_subprocess
from support.synthetic_data import make_pairs, make_picture

PATCHES_PRESET_PATTERN = 'preset[ =]"?patches'  # as a parameter or as a flag


class MockHubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append((self.path, self.headers))
        if hub.error_statuses:
            self.send_response(hub.error_statuses.pop(0))
        else:
            self.send_response(200 if self.path in hub.files else 404)
        self.end_headers()
        self.wfile.write(hub.files.get(self.path, "").encode())

    def log_message(self, *_):
        pass


def get_url_path(weights):
    return f"/{weights.repository}/resolve/{weights.revision}/{weights.file}"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A server for both weights files, whose content is their title. It first responds with its `error_statuses`."""
    server = HTTPServer(("127.0.0.1", 0), MockHubHandler)
    server.files, server.error_statuses, server.requests = {}, [], []
    server.endpoint = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.delenv("GHFR_MODELS")
    monkeypatch.setenv("HF_TOKEN", "secret")
    template = server.endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(_http, "time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setattr(weight_downloads, "_resolve_path", weight_downloads._resolve_path.__wrapped__)
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / name)
    for module in yunet, sface:
        digest = hashlib.sha256(module.WEIGHTS.title.encode()).hexdigest()
        monkeypatch.setattr(module, "WEIGHTS", replace(module.WEIGHTS, sha256=digest))
        server.files[get_url_path(module.WEIGHTS)] = module.WEIGHTS.title
    with server:
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("module", "alternatives_pattern"), [(yunet, "manifest.*`aligned=True`"), (sface, PATCHES_PRESET_PATTERN)]
)
def test_weights_are_downloaded_once_and_verified(hub, tmp_path, monkeypatch, module, alternatives_pattern):
    weights, url_path = module.WEIGHTS, get_url_path(module.WEIGHTS)
    for files, cause in ({}, "HTTP 404"), ({url_path: "altered"}, "SHA-256"):
        hub.files = files
        with pytest.raises(ghfr.GhfrError, match=f"(?s){cause}.*ghfr download.*GHFR_MODELS.*{alternatives_pattern}"):
            weights.ensure_downloaded()
        assert not weights.is_cached
    hub.files = {url_path: weights.title}
    assert weights.ensure_downloaded().read_text() == weights.title
    weights.ensure_downloaded().write_text("corrupt")
    assert weights.ensure_downloaded().read_text() == weights.title
    hub.files = {}
    assert weights.ensure_downloaded().read_text() == weights.title
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / name / weights.file / "under a file")
    with pytest.raises(ghfr.GhfrError, match=r"(?s)under a file.*GHFR_MODELS"):
        weights.ensure_downloaded()


def test_download_retries_transient_statuses_and_reports_last_one(hub):
    hub.error_statuses = [429, 503, 502]
    assert yunet.WEIGHTS.ensure_downloaded().read_text() == yunet.WEIGHTS.title
    hub.error_statuses = [503] * (weight_downloads.MAX_RETRIES + 1)
    with pytest.raises(ghfr.GhfrError, match="HTTP 503 Service Unavailable"):
        sface.WEIGHTS.ensure_downloaded()
    assert hub.error_statuses == []


def test_download_sends_no_token_or_telemetry(hub):
    yunet.WEIGHTS.ensure_downloaded()
    ((url_path, headers),) = hub.requests
    assert url_path == get_url_path(yunet.WEIGHTS)
    assert "Authorization" not in headers
    assert "hf_hub" not in headers["User-Agent"]


def test_download_command_uses_hf_endpoint(hub, tmp_path):
    process = run_cli_subprocess("download", tmp_path / "networks", HF_ENDPOINT=hub.endpoint)
    assert [url_path for url_path, _ in hub.requests] == [get_url_path(yunet.WEIGHTS)]
    assert (process.returncode, "SHA-256" in process.stderr) == (2, True)


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_download_creates_world_readable_directory_despite_umask(hub, tmp_path, monkeypatch):
    directory = tmp_path / "parent/networks"
    monkeypatch.setenv("GHFR_MODELS", str(directory))
    tmp_path.chmod(0o700)
    previous_umask = os.umask(0o077)
    try:
        paths = ghfr.download(directory)
    finally:
        os.umask(previous_umask)
    assert paths == [yunet.WEIGHTS.ensure_downloaded(), sface.WEIGHTS.ensure_downloaded()]
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (tmp_path, directory.parent, directory, *paths)]
    assert modes == [0o700, 0o755, 0o755, 0o644, 0o644]


@pytest.mark.parametrize("weights", [yunet.WEIGHTS, sface.WEIGHTS], ids=lambda weights: weights.error_code)
def test_local_weights_with_wrong_checksum_raise(tmp_path, monkeypatch, weights):
    (tmp_path / weights.file).write_bytes(b"other weights")
    monkeypatch.setenv("GHFR_MODELS", str(tmp_path))
    with pytest.raises(ghfr.GhfrError, match="SHA-256"):
        weights.ensure_downloaded()


def test_default_preset_without_weights_raises_and_modifies_nothing(tmp_path, gallery):
    initial_info = gallery.info()
    for operation in (
        lambda: ghfr.fit(make_pairs(range(6))),
        lambda: ghfr.enroll(tmp_path / "new", map(make_picture, range(30))),
        lambda: ghfr.evaluate(make_pairs(range(12))),
        lambda: gallery.rebuild(preset="default"),
    ):
        with pytest.raises(ghfr.GhfrError, match=PATCHES_PRESET_PATTERN) as error_info:
            operation()
        assert error_info.value.code == "no_network"
    assert (gallery.info(), (tmp_path / "new").exists()) == (initial_info, False)


@pytest.mark.slow
def test_default_gallery_without_weights_fails_until_rebuilt_with_patches_preset(default_model, workspace):
    ghfr.enroll("gallery", "pairs.csv", model=default_model)
    process = run_cli("search", "gallery", "pairs.csv", GHFR_MODELS=str(workspace))
    assert (process.returncode, process.stdout) == (2, "")
    assert "SFace" in process.stderr
    remove_command = "remove", "gallery", "synthetic-100"
    commands = remove_command, ("rebuild", "gallery", "--preset", "patches"), remove_command
    assert [run_cli(*command, GHFR_MODELS=str(workspace)).returncode for command in commands] == [2, 0, 0]
    assert run_cli("search", "gallery", "pairs.csv", GHFR_MODELS=str(workspace)).returncode == 0
