"""The models, manifests and galleries that the parts of speed.py share."""

import shutil

import ghfr
import opencv_baseline
from face_datasets import CUFSF, LFW
from ghfr.inputs.sample_discovery import list_probes
from ghfr.preprocessing import yunet
from synthetic_gallery import build_synthetic_gallery
from timing import run_cli

SMALL_GALLERY_SIZE = 2000


class Workspace:
    """A directory of benchmark inputs. Each `ensure_` method creates its input on first use, and returns its path."""

    def __init__(self, directory):
        self.directory = directory
        self.probe_paths = [probe.path for probe in list_probes(CUFSF / "probes.csv")]

    def ensure_model(self):
        """Return the file of a `default` model that is fitted on CUFSF."""
        model_path = self.directory / "default.ghfr"
        if not model_path.exists():
            run_cli("fit", CUFSF / "fit.csv", "-o", model_path)
        return model_path

    def ensure_opencv_networks(self):
        """Return the ONNX files of YuNet and float32 SFace, for the OpenCV baseline."""
        sface_path = self.directory / "sface.onnx"
        if not sface_path.exists():
            opencv_baseline.write_float_sface(sface_path)
        return yunet.WEIGHTS.ensure_downloaded(), sface_path

    def ensure_lfw_gallery(self, size):
        """Return the directory of a gallery of the first `size` LFW photos."""
        gallery_directory = self._get_lfw_gallery_directory(size)
        if not gallery_directory.exists():
            self.enroll_lfw_gallery(size)
        return gallery_directory

    def ensure_synthetic_gallery(self, size):
        """Return the directory of a gallery of `size` synthetic subjects."""
        gallery_directory = self.directory / f"recombined-{size}"
        if not gallery_directory.exists():
            source_gallery = ghfr.Gallery(self.ensure_lfw_gallery(SMALL_GALLERY_SIZE))
            source_faces = [source_gallery.face(photo.id) for photo in source_gallery.photos()]
            build_synthetic_gallery(gallery_directory, source_gallery.model, source_faces, size)
        return gallery_directory

    def write_lfw_manifest(self, size):
        """Write a manifest of the first `size` LFW photos, and return its path."""
        header, *rows = (LFW / "all.csv").read_text().splitlines()
        manifest_path = self.directory / f"lfw-{size}.csv"
        manifest_path.write_text("\n".join([header, *(f"{LFW}/{row}" for row in rows[:size])]))
        return manifest_path

    def enroll_lfw_gallery(self, size):
        """Recreate the gallery of the first `size` LFW photos with the CLI, and return the `ProcessUsage`."""
        gallery_directory = self._get_lfw_gallery_directory(size)
        shutil.rmtree(gallery_directory, ignore_errors=True)
        manifest_path = self.write_lfw_manifest(size)
        return run_cli("enroll", gallery_directory, manifest_path, "--model", self.ensure_model(), "--face", 1)

    def _get_lfw_gallery_directory(self, size):
        return self.directory / f"real-{size}"
