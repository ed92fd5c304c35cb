"""The photos and metadata that `sync --remove-missing`, `remove` and `move` must not lose."""

import csv
import shutil
from dataclasses import replace
from itertools import count
from os import utime

import pytest
from PIL import Image

import ghfr
from ghfr.backbones.sface import SFace
from ghfr.gallery.label_validation import label_warnings
from ghfr.gallery.storage import digests
from ghfr.gallery.storage.catalog.label_warning_repository import LabelWarningRow
from ghfr.gallery.storage.catalog.repository import open_catalog
from ghfr.inputs.manifests.row_parser import LANDMARK_COLUMNS
from support.synthetic_data import make_picture

NON_MATED_SEED = 150


class Export:
    """A manifest, its image files, and a gallery synced with it. Subject `A` has photo 1, and `B` has photo 2."""

    def __init__(self, directory, model):
        self.directory, self.gallery = directory, ghfr.Gallery(directory / "gallery", model)
        self.subjects_by_path, self._landmarks, self._timestamps = {"a.png": "A", "b.png": "B"}, {}, count()
        self.metadata_by_subject = {"A": {"town": "North"}, "B": {"town": "South"}}
        self.write_image("a.png", 101)
        self.write_image("b.png", 102)
        assert self.sync().added == 2

    def write_image(self, name, seed, take=0):
        Image.fromarray(make_picture(seed, take=take).source).save(self.directory / name)
        utime(self.directory / name, (next(self._timestamps),) * 2)
        self._landmarks[name] = make_picture(seed, take=take).landmarks.ravel().tolist()

    def sync(self):
        """Sync with `remove_missing`, and check that a dry run lists at least what is erased."""
        path = self.directory / "export.csv"
        with path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["path", "subject", "town", *LANDMARK_COLUMNS])
            for name, subject in self.subjects_by_path.items():
                writer.writerow(
                    [name, subject, self.metadata_by_subject.get(subject, {}).get("town"), *self._landmarks[name]]
                )
        preview = self.gallery.sync(path, remove_missing=True, dry_run=True)
        result = self.gallery.sync(path, remove_missing=True)
        assert result.removed <= preview.removed
        assert {photo.id for photo in result.left_photos} <= {photo.id for photo in preview.left_photos}
        assert result.left == preview.left
        return result

    def get_photo_ids(self, subject):
        return [photo.id for photo in self.gallery.photos(subject)]

    def get_mismatch_pairs(self):
        warnings = self.gallery.doubts()
        return {(warning.photo.id, warning.other.id) for warning in warnings if warning.kind == "stranger"}


@pytest.fixture
def export(tmp_path, model):
    return Export(tmp_path, model)


@pytest.mark.parametrize("model_fixture", ["model", "default_model"])
@pytest.mark.parametrize("path", ["a.png", "renamed.png"])
def test_photo_with_non_mated_replacement_is_retained_until_dismissal(
    tmp_path, request, strict_erasure_threshold, model_fixture, path
):
    export = Export(tmp_path, request.getfixturevalue(model_fixture))
    export.subjects_by_path[path] = export.subjects_by_path.pop("a.png")
    export.write_image(path, NON_MATED_SEED)
    for _ in range(2):
        result = export.sync()
        assert (result.removed, result.left_photos, [photo.id for photo in result.retained]) == (0, [], [1])
        assert (export.get_photo_ids("A"), export.get_mismatch_pairs()) == ([1, 3], {(3, 1)})
    export.gallery.dismiss(3, 1)
    assert (export.sync().removed, export.get_photo_ids("A"), export.gallery.doubts()) == (1, [3], [])


def test_replacement_below_threshold_retains_predecessor(
    tmp_path, default_model, strict_erasure_threshold, monkeypatch
):
    monkeypatch.setattr(
        SFace, "thresholds", SFace.thresholds._replace(non_match=-1)
    )  # so that only the replacement threshold can flag it
    export = Export(tmp_path, default_model)
    export.write_image("a.png", NON_MATED_SEED)
    export.write_image("b.png", 102, take=1)
    assert (export.sync().removed, export.get_photo_ids("A"), export.get_photo_ids("B")) == (1, [1, 3], [4])


@pytest.mark.parametrize("path", ["a.png", "renamed.png"])
@pytest.mark.parametrize("decision", ["move", "remove"])
def test_original_is_retained_after_non_mated_replacement_is_moved_or_removed(export, path, decision):
    export.subjects_by_path[path] = export.subjects_by_path.pop("a.png")
    export.write_image(path, NON_MATED_SEED)
    export.sync()
    if decision == "move":
        export.gallery.move(3, "C")
    else:
        export.gallery.remove(photos=[3])
    result = export.sync()
    assert (result.added, result.removed, export.get_photo_ids("A"), export.gallery.doubts()) == (0, 0, [1], [])


def test_manually_moved_original_is_retained(export):
    export.write_image("a.png", NON_MATED_SEED)
    export.sync()
    export.gallery.move(1, "C")
    assert (export.sync().removed, export.get_photo_ids("A"), export.get_photo_ids("C")) == (0, [3], [1])


def test_restoring_original_file_erases_non_mated_replacement(export):
    for seed in NON_MATED_SEED, 101:
        export.write_image("a.png", seed)
        export.sync()
    assert (export.get_photo_ids("A"), export.gallery.doubts()) == ([1], [])


def test_replacement_added_by_enroll_is_compared_before_erasure(export):
    export.write_image("a.png", NON_MATED_SEED)
    export.gallery.enroll(
        ghfr.Picture(export.directory / "a.png", "A", landmarks=make_picture(NON_MATED_SEED).landmarks)
    )
    assert (export.sync().removed, export.get_mismatch_pairs()) == (0, {(3, 1)})


def test_swapped_files_keep_both_originals(export):
    export.write_image("a.png", 102)
    export.write_image("b.png", 101)
    for _ in range(2):
        export.sync()
        assert (export.get_photo_ids("A"), export.get_photo_ids("B")) == ([1, 3], [2, 4])
        assert export.get_mismatch_pairs() == {(3, 1), (4, 2)}


def test_swapped_subject_cells_move_the_photos(export):
    export.subjects_by_path = {"a.png": "B", "b.png": "A"}
    export.metadata_by_subject = {"B": {"town": "North"}, "A": {"town": "South"}}
    export.sync()
    assert (export.get_photo_ids("A"), export.get_photo_ids("B")) == ([2], [1])


@pytest.mark.parametrize("file_state", ["unreadable", "absent"])
def test_unusable_file_at_a_new_path_erases_nothing(export, file_state):
    export.subjects_by_path["new.png"] = export.subjects_by_path.pop("a.png")
    export.write_image("new.png", 101, take=1)
    if file_state == "absent":
        (export.directory / "new.png").unlink()
    else:
        (export.directory / "new.png").write_text("truncated")
    result = export.sync()
    assert (len(result.failures), result.removed, export.get_photo_ids("A")) == (1, 0, [1])


def test_warning_counterpart_is_retained_when_its_row_is_deleted(tmp_path, default_model):
    export = Export(tmp_path, default_model)
    export.gallery.enroll(replace(make_picture(NON_MATED_SEED), subject="A"))
    del export.subjects_by_path["a.png"]
    assert (export.sync().removed, export.get_mismatch_pairs()) == (0, {(3, 1)})


def test_warning_is_recreated_after_its_counterpart_is_removed(tmp_path, default_model, strict_erasure_threshold):
    gallery = ghfr.Gallery(tmp_path, default_model)
    pictures = make_picture(101), make_picture(101, take=1), make_picture(NON_MATED_SEED)
    gallery.enroll([replace(picture, subject="A") for picture in pictures])
    (warning,) = gallery.doubts()
    gallery.remove(photos=[warning.other.id])
    assert [(warning.kind, warning.photo.id) for warning in gallery.doubts()] == [("stranger", 3)]


@pytest.mark.parametrize("operation", ["enroll", "move", "merge"])
def test_manually_added_photo_is_retained_and_inherits_metadata(export, operation):
    export.gallery.enroll(replace(make_picture(101, take=1), subject="A" if operation == "enroll" else "C"))
    if operation == "move":
        export.gallery.move(3, "A")
    elif operation == "merge":
        export.gallery.merge("C", "A")
    del export.subjects_by_path["a.png"]
    assert (export.sync().removed, export.sync().removed) == (1, 0)
    assert [(photo.id, photo.metadata) for photo in export.gallery.photos("A")] == [(3, {"town": "North"})]


def test_photo_moved_by_export_keeps_its_metadata(export):
    export.gallery.enroll(replace(make_picture(101, take=1), subject="A"))
    export.subjects_by_path["a.png"], export.metadata_by_subject["C"] = "C", export.metadata_by_subject["A"]
    export.sync()
    assert [export.gallery.photos(subject)[0].metadata for subject in "AC"] == [{}, {"town": "North"}]


@pytest.mark.parametrize(
    ("edits", "exported_town", "expected_metadata"),
    [
        ({"town": "East", "notes": "scar"}, "North", {"town": "East", "notes": "scar"}),
        ({"town": None}, "North", {}),
        ({"town": "East"}, "West", {"town": "West"}),
    ],
)
def test_replacement_keeps_manual_edits_of_unchanged_cells(export, edits, exported_town, expected_metadata):
    export.gallery.edit("A", edits)
    export.metadata_by_subject["A"] = {"town": exported_town}
    export.write_image("a.png", NON_MATED_SEED)
    export.sync()
    export.gallery.dismiss(3, 1)
    assert export.sync().removed == 1
    assert [photo.metadata for photo in export.gallery.photos("A")] == [expected_metadata]


def test_mismatch_warning_in_reverse_order_is_not_stored(export):
    export.write_image("a.png", NON_MATED_SEED)
    export.sync()
    with open_catalog(export.gallery.path, write=True) as catalog:
        label_warnings.store_warnings(catalog, [LabelWarningRow("stranger", 1, 3)])
    assert export.get_mismatch_pairs() == {(3, 1)}


def test_blank_row_of_merged_name_keeps_metadata(export):
    export.subjects_by_path["copy.png"] = "C"
    export.write_image("copy.png", 101)
    export.sync()
    export.gallery.merge("C", "A")
    export.sync()
    assert [photo.metadata for photo in export.gallery.photos("A")] == [{"town": "North"}]


@pytest.mark.parametrize("operation", ["remove", "move", "apply_erasures"])
def test_metadata_is_preserved_when_its_only_photo_is_removed_or_moved(gallery, tmp_path, operation):
    subject = gallery.photo(1).subject
    gallery.edit(1, {"town": "North"})
    gallery.enroll(replace(make_picture(100, take=1), metadata={"born": "1975-03-04", "town": "South", "view": "left"}))
    if operation == "move":
        gallery.move(13, "other")
    elif operation == "remove":
        gallery.remove(photos=[13])
    else:
        gallery_copy = ghfr.Gallery(shutil.copytree(gallery.path, tmp_path / "copy"))
        gallery_copy.remove(photos=[13])
        gallery.apply_erasures(gallery_copy.erasures())
    assert [photo.metadata for photo in gallery.photos(subject)] == [{"town": "North", "born": "1975-03-04"}]
    assert (subject in gallery.people(where="born>1990").photos, gallery.check()) == (False, [])


@pytest.mark.parametrize("operation", ["remove", "remove_photo", "apply_erasures", "sync"])
def test_erasure_without_required_network_changes_nothing(tmp_path, default_model, monkeypatch, operation):
    export = Export(tmp_path, default_model)
    gallery, erasures = export.gallery, [digests.hash_subject("A")]
    original_state = gallery.photos(), gallery.erasures(), gallery.model.fingerprint
    monkeypatch.setenv("GHFR_MODELS", str(tmp_path))
    del export.subjects_by_path["a.png"]
    export.metadata_by_subject["B"] = {"town": "West"}
    run_erasure = {
        "remove": lambda: gallery.remove("A"),
        "remove_photo": lambda: gallery.remove(photos=[1]),
        "apply_erasures": lambda: gallery.apply_erasures(erasures),
        "sync": export.sync,
    }[operation]
    with pytest.raises(ghfr.GhfrError, match="nothing was changed") as error:
        run_erasure()
    assert error.value.code == "no_network"
    assert (gallery.photos(), gallery.erasures(), gallery.model.fingerprint) == original_state


def test_erasure_without_optional_network_reports_skipped_comparison(gallery):
    with ghfr.noticing() as notices:
        assert gallery.remove(photos=[1]) == 1
    assert [notice.code for notice in notices] == ["not_compared"]
