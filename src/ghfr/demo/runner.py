"""The demo: fit, enroll, search and report on synthetic faces, with the same files and calls as for real ones."""

import csv
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from ghfr.api.fitting import fit
from ghfr.cases.case_manager import Cases
from ghfr.demo.synthetic_faces import Modality, render_face
from ghfr.gallery.gallery import Gallery
from ghfr.gallery.storage.gallery_detection import is_gallery
from ghfr.inputs.manifests.row_parser import LANDMARK_COLUMNS
from ghfr.reports.search_report import write_report
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import StrPath
from ghfr.runtime.parallel import map_batches
from ghfr.search.results import Result

SYNTHETIC_DATA_NOTICE = (
    "Synthetic faces, drawn by a program. They show how ghfr works, not how accurate it is on real people."
)
REFERENCE_SUBJECT_COUNT = 80
GALLERY_SUBJECT_COUNT = 120
PROBE_COUNT = 6
_MARKER_FILENAME = "SYNTHETIC.txt"
_SUBJECT_PREFIX = "synthetic-"
_SUBDIRECTORIES: dict[Modality, str] = {"photo": "photos", "sketch": "sketches"}

FaceSpec = tuple[int, Modality]  # an identity seed and a modality


class DemoResult(NamedTuple):
    """The outputs of the demo.

    Attributes:
        report_path: The HTML report.
        searches: The true subject and the search result for each probe.
    """

    report_path: Path
    searches: list[tuple[str, Result]]


def run_demo(output_directory: StrPath = "ghfr-demo") -> DemoResult:
    """Run the demo in `output_directory`, which must be new, empty, or the output of an earlier demo."""
    directory = Path(output_directory)
    _prepare_directory(directory)

    gallery_seeds = range(REFERENCE_SUBJECT_COUNT, REFERENCE_SUBJECT_COUNT + GALLERY_SUBJECT_COUNT)
    probe_seeds = gallery_seeds[:: GALLERY_SUBJECT_COUNT // PROBE_COUNT]
    pair_specs = [(seed, modality) for seed in range(REFERENCE_SUBJECT_COUNT) for modality in _SUBDIRECTORIES]
    pair_manifest = write_faces(directory / "pairs.csv", pair_specs, path_prefix="pairs/")
    photo_manifest = write_faces(directory / "photos.csv", [(seed, "photo") for seed in gallery_seeds])
    probe_manifest = write_faces(directory / "probes.csv", [(seed, "sketch") for seed in probe_seeds])

    model = fit(pair_manifest, preset="patches")  # this preset requires no download
    model.save(directory / "model.ghfr")
    gallery = Gallery(directory / "gallery", model)
    gallery.enroll(photo_manifest)
    results = [result for result in gallery.search_many(probe_manifest, top=8) if isinstance(result, Result)]
    report_path = directory / "report.html"
    write_report(report_path, gallery, results, notice=SYNTHETIC_DATA_NOTICE)
    return DemoResult(report_path, list(zip(map(_format_subject_id, probe_seeds), results, strict=True)))


def write_faces(manifest_path: Path, face_specs: Sequence[FaceSpec], path_prefix: str = "") -> Path:
    """Render `face_specs` to JPEG files, and list them in a manifest at `manifest_path`.

    The manifest includes landmarks, so no detector is required. Image paths are relative to it, and start with
    `path_prefix`.

    Returns:
        `manifest_path`.
    """

    def write_batch(batch: Iterable[FaceSpec]) -> list[list[object]]:
        rows = []
        for seed, modality in batch:
            pixels, landmarks = render_face(seed, modality)
            subject_id = _format_subject_id(seed)
            relative_path = f"{path_prefix}{_SUBDIRECTORIES[modality]}/{subject_id}.jpg"
            image_path = manifest_path.parent / relative_path
            image_path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(image_path, quality=92)
            rows.append([relative_path, subject_id, modality, *landmarks.round(1).flat])
        return rows

    with manifest_path.open("w", newline="", encoding="utf-8") as file:
        rows = map_batches(f"Drawing {manifest_path.stem}", write_batch, face_specs)
        csv.writer(file).writerows([["path", "subject", "modality", *LANDMARK_COLUMNS], *rows])
    return manifest_path


def _prepare_directory(directory: Path) -> None:
    """Create `directory`, or delete an earlier demo's outputs from it. Raise GhfrError if it has other data."""
    marker_path, gallery_directory = directory / _MARKER_FILENAME, directory / "gallery"
    if directory.exists() and any(directory.iterdir()) and not marker_path.exists():
        message = f"{directory} contains files that are not a demo's. Specify a new directory."
        raise GhfrError(message, code=ErrorCode.BAD_OUTPUT)
    if _has_user_data(gallery_directory):
        message = f"{gallery_directory} has cases or other photos, so it is not replaced. Specify a new directory."
        raise GhfrError(message, code=ErrorCode.BAD_OUTPUT)
    directory.mkdir(parents=True, exist_ok=True)
    marker_path.write_text(
        f"{SYNTHETIC_DATA_NOTICE}\nThe next demo here replaces the images, model, gallery and report.\n"
    )
    shutil.rmtree(gallery_directory, ignore_errors=True)
    for path in directory.glob(f"*/{_SUBJECT_PREFIX}???.jpg"):
        path.unlink()


def _has_user_data(gallery_directory: Path) -> bool:
    """Return whether `gallery_directory` is a gallery with a case, or with a photo that the demo did not enroll."""
    if not is_gallery(gallery_directory):
        return False
    gallery = Gallery(gallery_directory)
    photos = gallery.photos()
    case_count, _ = Cases(gallery).find(limit=0)
    return bool(case_count) or any(
        not photo.subject.startswith(_SUBJECT_PREFIX) or Path(photo.image).stem != photo.subject for photo in photos
    )


def _format_subject_id(seed: int) -> str:
    return f"{_SUBJECT_PREFIX}{seed:03}"
