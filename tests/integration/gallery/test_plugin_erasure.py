"""Erasing a reference subject from a model whose plugin channel stores the reference faces itself."""

from dataclasses import dataclass

import numpy as np

import ghfr
from support.files import read_directory_bytes
from support.synthetic_data import get_subject_id, make_pairs, make_picture


@dataclass(frozen=True, eq=False)
class ReferenceStoringChannel:
    """Correlates downsampled crops. It stores the reference crops, and does not implement `remove_subjects`."""

    reference_crops: np.ndarray | None = None
    name, share = "stored", 1.0

    def require(self): ...

    def prepare(self, side): ...

    def fit(self, data):
        return ReferenceStoringChannel(np.array([pair.photo.crop for pair in data.references]))

    def load(self, arrays):
        return ReferenceStoringChannel(arrays["stored.references"]), list(arrays["stored.cohort"])

    def to_arrays(self, cohort):
        return {"stored.references": self.reference_crops, "stored.cohort": np.array(cohort)}

    def encode(self, faces, side, excluded=()):
        return [face.crop[::5, ::5].ravel().astype(np.float32) / 255 for face in faces]

    def index(self, photos):
        return {self.name: np.array(photos)}

    def indexes_like(self, other):
        return False

    def score(self, photos, probes, patch_mask):
        return np.array(probes) @ photos.arrays[self.name].T

    def merge(self, older, newer):
        return {self.name: np.vstack([older.arrays[self.name], newer.arrays[self.name]])}

    def subset(self, photos, keep_mask):
        return {self.name: photos.arrays[self.name][keep_mask]}

    def explain(self, photos, row_indices, probe, patch_mask):
        scores = self.score(photos, [probe], patch_mask)[0, row_indices]
        return ghfr.Trace(scores[:, None].repeat(456, axis=1), np.zeros(len(row_indices), bool))


def test_notice_reports_face_in_plugin_channel_and_rebuild_erases_it(tmp_path):
    preset = ghfr.Preset("custom", None, others=(ReferenceStoringChannel(),))
    model = ghfr.fit(make_pairs(range(12)), preset=preset)
    subject_name = get_subject_id(0)
    crop_bytes = model.crops["photo"][model.subjects.index(subject_name)].tobytes()
    gallery = ghfr.Gallery(tmp_path, model)
    gallery.enroll(make_picture(100))

    with ghfr.noticing() as notices:
        gallery.remove(subject_name)
    assert subject_name not in gallery.model.people
    assert crop_bytes in read_directory_bytes(tmp_path)
    (message,) = [str(notice) for notice in notices if notice.code == "still_in_model"]
    assert "may still store the face" in message
    assert "no longer has" not in message
    assert "`Gallery.rebuild`" in message
    assert not any("ghfr rebuild" in str(notice) for notice in notices)

    gallery.rebuild(ghfr.fit(make_pairs(range(1, 12)), preset=preset))
    assert crop_bytes not in read_directory_bytes(tmp_path)
    assert gallery.check() == []
