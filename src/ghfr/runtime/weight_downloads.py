"""Pretrained weights, which are downloaded from their publisher or read from `GHFR_MODELS`, and verified by SHA-256."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

lazy import httpx2
lazy import platformdirs
lazy from huggingface_hub import constants as hub_constants
lazy from huggingface_hub import hf_hub_url
lazy from huggingface_hub.utils import http_backoff  # type: ignore[attr-defined]

from ghfr.runtime.atomic_write import write_atomically
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

MAX_RETRIES = 4  # after 1, 2, 4 and 8 seconds, unless the server sends Retry-After
_PUBLIC_FILE_MODE = 0o644
_PUBLIC_DIRECTORY_MODE = 0o755


@dataclass(frozen=True)
class PretrainedWeights:
    """A weights file on the Hugging Face hub.

    Attributes:
        title: The network's name, as the subject of a sentence in error messages.
        repository: The repository's ID on the hub.
        revision: The commit hash.
        file: The file's name, both in the repository and in the weights directory.
        sha256: The expected digest of the file.
        alternatives: Ways to work without the file, which error messages list.
        error_code: The code of the error that is raised if the file is unavailable.
    """

    title: str
    repository: str
    revision: str
    file: str
    sha256: str
    alternatives: tuple[str, ...]
    error_code: ErrorCode

    @property
    def url(self) -> str:
        """The file's URL on the hub, or on the mirror in `HF_ENDPOINT`."""
        return hf_hub_url(self.repository, self.file, revision=self.revision)

    @property
    def is_cached(self) -> bool:
        """Whether the file is in the weights directory, so that no download is required."""
        return os.path.isfile(get_weights_directory() / self.file)  # noqa: PTH113 (another account may own it)

    def ensure_downloaded(self) -> Path:
        """Return the path of the verified file. If `GHFR_MODELS` is set it must be there, and nothing is downloaded."""
        return _resolve_path(self, os.environ.get("GHFR_MODELS", ""))

    def download_to(self, directory: Path) -> Path:
        """Download the file into `directory` unless a valid copy is there, and return its path."""
        path = directory / self.file
        try:
            if not (path.is_file() and self.matches_checksum(path.read_bytes())):
                directory.mkdir(parents=True, exist_ok=True)
                content = self._request_content()
                with write_atomically(path, _PUBLIC_FILE_MODE) as file:
                    file.write(content)
        except OSError as error:
            raise self.create_unavailable_error(f"it could not be stored in {directory} ({error})") from error
        return path

    def matches_checksum(self, content: bytes) -> bool:
        """Return whether `content` has the expected SHA-256."""
        return hashlib.sha256(content).hexdigest() == self.sha256

    def create_unavailable_error(self, reason: str) -> GhfrError:
        """Return an error that states `reason`, and lists the ways to obtain the file or to work without it."""
        remedies = (
            f"on a connected machine, run `ghfr download DIRECTORY` or save {self.url} in a directory, copy that "
            "directory to this machine, and set GHFR_MODELS to it",
            *self.alternatives,
        )
        remedy_list = ";\n".join(f"  - {remedy}" for remedy in remedies)
        message = f"{self.title} is required, but {reason}. Do one of these:\n{remedy_list}."
        return GhfrError(message, code=self.error_code)

    def _request_content(self) -> bytes:
        """GET the file, retrying connection errors and the statuses 408, 429 and 5xx.

        `hf_hub_download` is not used: it adds telemetry and the user's token to its requests, and does not retry a
        503 from the CDN.

        Returns:
            The file's content, whose SHA-256 has been verified.

        Raises:
            GhfrError: The download failed, or its SHA-256 differs from `sha256`.
        """
        try:
            response = http_backoff(
                "GET", self.url, max_retries=MAX_RETRIES, timeout=hub_constants.HF_HUB_DOWNLOAD_TIMEOUT
            )
            response.raise_for_status()
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            failed_response = getattr(error, "response", None)
            cause = f"HTTP {failed_response.status_code} {failed_response.reason_phrase}" if failed_response else error
            raise self.create_unavailable_error(f"its download failed ({cause})") from error
        if not self.matches_checksum(response.content):
            raise self.create_unavailable_error(f"the downloaded file does not have the SHA-256 {self.sha256}")
        return response.content


def get_weights_directory() -> Path:
    """Return the directory in `GHFR_MODELS` if that is set, and otherwise ghfr's directory in the user's cache."""
    return Path(os.environ.get("GHFR_MODELS") or platformdirs.user_cache_path("ghfr")).expanduser()


def download_shared(weights_files: Sequence[PretrainedWeights], directory: Path) -> list[Path]:
    """Download `weights_files` into `directory`, readable by every account despite the umask.

    Directories that already exist keep their modes.

    Returns:
        The path of each file, in order.
    """
    new_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    try:
        paths = [weights.download_to(directory) for weights in weights_files]
    finally:
        for path in new_directories:
            _set_mode(path, _PUBLIC_DIRECTORY_MODE)
    for path in paths:
        _set_mode(path, _PUBLIC_FILE_MODE)
    return paths


def _set_mode(path: Path, mode: int) -> None:
    with suppress(OSError):  # removable drives often have no modes
        path.chmod(mode)


@cache
def _resolve_path(weights: PretrainedWeights, configured_directory: str) -> Path:
    """Return the verified file in `configured_directory`, or if that is empty, download it to the user's cache."""
    if not configured_directory:
        return weights.download_to(get_weights_directory())
    path = Path(configured_directory, weights.file).expanduser()
    if not path.is_file():
        raise weights.create_unavailable_error(f"GHFR_MODELS is set and {path} does not exist")
    if not weights.matches_checksum(path.read_bytes()):
        raise weights.create_unavailable_error(f"{path} does not have the SHA-256 {weights.sha256}")
    return path
