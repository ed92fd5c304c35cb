"""`check` detects corrupt, missing and foreign data, and searches refuse to use it."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import ghfr
from ghfr.gallery.storage.paths import CATALOG_FILE_NAME
from support.cli_runner import run_cli
from support.files import flip_bit
from support.small_gallery import gallery as gallery
from support.small_gallery import model as model
from support.synthetic_data import get_subject_id, make_crop, make_picture


def test_check_passes_after_enrollment_removal_and_correction(gallery):
    gallery.enroll(make_picture(1))
    gallery.remove(get_subject_id(100))
    photo = gallery.photos()[0]
    gallery.correct(photo.id, [(x + 1, y) for x, y in photo.landmarks])
    process = run_cli("check", gallery.path)
    assert process.returncode == 0
    assert "passed the integrity check" in process.stderr


@pytest.mark.parametrize("pattern", ["*.npy", "*.ghfr"])
def test_bit_flip_in_data_file_is_reported_and_repaired_by_rebuild(gallery, model, pattern):
    path = next(gallery.path.rglob(pattern))
    flip_bit(path, path.stat().st_size // 2)
    process = run_cli("check", gallery.path)
    assert process.returncode == 2
    assert path.name in process.stderr
    ghfr.Gallery(gallery.path).rebuild(model)
    assert ghfr.Gallery(gallery.path).check() == []


def test_bit_flip_in_stored_crop_is_reported_with_subject(gallery):
    catalog_path = gallery.path / CATALOG_FILE_NAME
    flip_bit(catalog_path, catalog_path.read_bytes().index(make_crop(103)[60].tobytes()))
    (message,) = gallery.check()
    assert get_subject_id(103) in message


def test_photos_missing_from_index_are_reported(gallery):
    with closing(sqlite3.connect(gallery.path / CATALOG_FILE_NAME)) as connection, connection:
        connection.execute("DELETE FROM indexes")
    (message,) = gallery.check()
    assert "different photos" in message


def test_search_with_segment_of_other_gallery_raises(gallery, model, tmp_path):
    other_gallery = ghfr.Gallery(tmp_path / "other", model)
    other_gallery.enroll(map(make_picture, range(12)))
    shutil.copy(next(other_gallery.path.rglob("*.npy")), next(gallery.path.rglob("*.npy")))
    with pytest.raises(ghfr.GhfrError, match="token does not match its name"):
        ghfr.Gallery(gallery.path).search(make_picture(103, "sketch"))


@pytest.mark.parametrize("pattern", ["*.npy", "*.ghfr", CATALOG_FILE_NAME])
@pytest.mark.parametrize("remaining_fraction", [0, 0.01, 0.5, 0.99])
def test_search_with_truncated_file_raises(gallery, pattern, remaining_fraction):
    path = next(gallery.path.rglob(pattern))
    path.write_bytes(path.read_bytes()[: int(remaining_fraction * path.stat().st_size)])
    with pytest.raises(ghfr.GhfrError):
        ghfr.Gallery(gallery.path).search(make_picture(103, "sketch"))


def test_enrollment_with_emptied_catalog_raises_and_keeps_segments(gallery, model):
    (gallery.path / CATALOG_FILE_NAME).write_bytes(b"")
    with pytest.raises(ghfr.GhfrError, match="catalog is empty"):
        ghfr.enroll(gallery.path, make_picture(1), model=model)
    assert any(gallery.path.rglob("*.npy"))
