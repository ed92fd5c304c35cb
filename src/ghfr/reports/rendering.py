"""Rendering of the Jinja templates into self-contained HTML, and atomic writing of report files."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ghfr.inputs.text_normalization import escape_control_characters
from ghfr.preprocessing.aligned_face import Face
from ghfr.reports.data_urls import encode_data_url, encode_face_url, encode_ignored_pixels_url, encode_score_map_url
from ghfr.runtime.atomic_write import write_atomically
from ghfr.runtime.filesystem import StrPath
from ghfr.search.results import format_fpir


class _FaceRegistry:
    """Numbers the faces in one document. Each gets a CSS class, so that a face in many lists is embedded once."""

    def __init__(self) -> None:
        self._indices: dict[tuple[str, int], int] = {}

    def register_face(self, face: Face, zoom: int) -> tuple[int, str | None]:
        """Return the index of `face`, and its data URL if this is its first occurrence."""
        alignment = face.crop if face.landmarks is None else face.landmarks
        key = face.sha256, hash(alignment.tobytes())
        if key in self._indices:
            return self._indices[key], None
        self._indices[key] = len(self._indices)
        return self._indices[key], encode_face_url(face, zoom)


def render_template(template_name: str, **context: object) -> Iterator[bytes]:
    """Render the template `template_name` with the variables in `context`, lazily, as UTF-8 chunks."""
    environment = Environment(
        loader=PackageLoader("ghfr.reports"),
        autoescape=True,
        finalize=_escape_control_characters,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        register_face=_FaceRegistry().register_face,
        encode_data_url=encode_data_url,
        encode_ignored_pixels_url=encode_ignored_pixels_url,
        encode_score_map_url=encode_score_map_url,
    )
    environment.filters.update(format_time=_format_time, format_fpir=format_fpir)
    template = environment.get_template(template_name)
    chunks = template.generate(context, creation_time=datetime.now(UTC).isoformat(), version=version("ghfr"))
    return (chunk.encode(errors="replace") for chunk in chunks)


def write_file(path: StrPath, chunks: Iterable[bytes]) -> None:
    """Write `chunks` to `path` atomically."""
    with write_atomically(Path(path)) as file:
        file.writelines(chunks)


def _format_time(iso_time: str) -> str:
    """Return the UTC time `iso_time` to the minute, as in "2026-04-12 09:30 UTC"."""
    return f"{iso_time[:16].replace('T', ' ')} UTC"


def _escape_control_characters(value: object) -> str:
    """Return `value` as text in which no bidirectional control character can reorder the surrounding document."""
    text = escape_control_characters(str(value), is_multiline=True)
    return Markup(text) if isinstance(value, Markup) else text
