"""Corruption is never covered by a new checksum, and never produces a wrong result."""

import os
import random
import shutil
from dataclasses import replace

import pytest

import ghfr
from ghfr.gallery.gallery import get_gallery_store
from ghfr.gallery.storage.paths import AUDIT_LOG_FILE_NAME, CASE_DATABASE_FILE_NAME, CATALOG_FILE_NAME
from support.environment import get_repetition_count
from support.files import flip_bit
from support.small_gallery import fit_small_model, memoize_descriptors
from support.small_gallery import gallery as gallery
from support.synthetic_data import get_ranking, get_subject_id, make_crop, make_picture

BIT_FLIP_COUNT = int(os.environ.get("GHFR_FLIPS", get_repetition_count(5, 20)))
CHECK_PASSED = "check found no fault"
SQLITE_PAGE_BYTES = 4096
OPERATIONS_BY_NAME = {
    "remove": lambda gallery: gallery.remove(get_subject_id(100)),
    "move": lambda gallery: gallery.move(4, get_subject_id(100)),
    "merge segments": lambda gallery: gallery.enroll(map(make_picture, range(120, 132))),
    "remove reference": lambda gallery: gallery.remove(get_subject_id(3)),
    "edit": lambda gallery: gallery.edit(4, {"sex": "f"}),
    "rename": lambda gallery: gallery.rename(get_subject_id(103), "other"),
    "correct": lambda gallery: gallery.correct(4, make_picture(103).landmarks + 1),
}


@pytest.mark.parametrize("operation", ["remove", "move", "merge segments", "remove reference", "correct"])
def test_corrupt_segment_is_not_rewritten(gallery, operation):
    gallery.search(make_picture(103, "sketch"))  # caches the segment as verified
    (segment_path,) = gallery.path.rglob("*.npy")
    original_status, content = segment_path.stat(), segment_path.read_bytes()
    segment_path.write_bytes(content[:-20_000] + b"\xff" * 4096 + content[-20_000 + 4096 :])
    os.utime(segment_path, ns=(original_status.st_atime_ns, original_status.st_mtime_ns))  # as after bit rot
    with pytest.raises(ghfr.GhfrError, match="checksum"):
        OPERATIONS_BY_NAME[operation](gallery)
    assert segment_path.name in gallery.check()[0]


@pytest.mark.parametrize("operation", ["move", "edit", "rename", "correct"])
def test_corrupt_photo_cannot_be_updated_but_can_be_removed(gallery, operation):
    catalog_path = gallery.path / CATALOG_FILE_NAME
    flip_bit(catalog_path, catalog_path.read_bytes().index(make_crop(103)[60].tobytes()))
    with pytest.raises(ghfr.GhfrError, match="--photo 4"):
        OPERATIONS_BY_NAME[operation](gallery)
    gallery.remove(photos=[4])
    assert gallery.enroll(make_picture(103)).added == 1
    assert gallery.check() == []


def sample_byte_offsets(path, rng):
    """Return 2 * BIT_FLIP_COUNT offsets of nonzero bytes in the file at `path`.

    Most of a file is pixels or zeros, so half of the offsets are near the ends of the file or of a SQLite page, where
    the headers are.
    """
    content = path.read_bytes()

    def is_near_boundary(offset):
        is_near_page_boundary = path.suffix == ".sqlite" and not 16 < offset % SQLITE_PAGE_BYTES < 3900
        return is_near_page_boundary or not 700 < offset < len(content) - 1500

    nonzero_offsets = [offset for offset, byte in enumerate(content) if byte]
    boundary_offsets = list(filter(is_near_boundary, nonzero_offsets))
    return rng.choices(nonzero_offsets, k=BIT_FLIP_COUNT) + rng.choices(boundary_offsets, k=BIT_FLIP_COUNT)


@pytest.mark.slow
@pytest.mark.parametrize(
    "pattern", ["*.npy", "*.ghfr", CATALOG_FILE_NAME, AUDIT_LOG_FILE_NAME, CASE_DATABASE_FILE_NAME]
)
def test_bit_flip_never_returns_wrong_subject(tmp_path, monkeypatch, pattern):
    """A search is correct or raises an error. A listing may lose a row, but never has a wrong one.

    `check` must report every flip that changes another result, and every flip in a segment.
    """
    memoize_descriptors(monkeypatch)
    intact_gallery = ghfr.Gallery(tmp_path / "intact", fit_small_model())
    intact_gallery.enroll(replace(make_picture(seed), metadata={"sex": "fm"[seed % 2]}) for seed in range(100, 104))
    probe, copy_directory = make_picture(103, "sketch"), tmp_path / "copy"
    case = ghfr.Cases(intact_gallery).start("case")
    case.shortlist(case.search(probe).probe, 4)
    operations = [
        lambda gallery: set(get_ranking(ghfr.Cases(gallery).open("case").record(1).result)),
        lambda gallery: {entry.subject for entry in ghfr.Cases(gallery).open("case").read().shortlist} - {None},
        lambda gallery: get_ranking(gallery.search(probe, where="sex=m")),
        lambda gallery: {(photo.id, photo.subject) for photo in gallery.photos()},
        lambda gallery: {name for entry in gallery.log(action="added") for name in entry.get("subjects", ())},
        lambda gallery: None if gallery.check() else CHECK_PASSED,
        lambda gallery: (gallery.remove(get_subject_id(100)), get_ranking(gallery.search(probe))),
    ]

    def run_on_copy(operation):
        """Return the result of `operation`, or `None` if it raises `GhfrError`."""
        try:
            gallery = ghfr.Gallery(copy_directory)
            if pattern != "*.ghfr":  # reuse the prepared model, unless its file is under test
                get_gallery_store(gallery).model_cache.add_model(fit_small_model())
            return operation(gallery)
        except ghfr.GhfrError:
            return None

    shutil.copytree(intact_gallery.path, copy_directory)
    expected_results = list(map(run_on_copy, operations))
    assert all(expected_results)
    (source_path,) = intact_gallery.path.rglob(pattern)
    rng, detected_count = random.Random(0), 0
    for offset in sample_byte_offsets(source_path, rng):
        shutil.rmtree(copy_directory)
        shutil.copytree(intact_gallery.path, copy_directory)
        flip_bit(copy_directory / source_path.relative_to(intact_gallery.path), offset, rng.randrange(8))
        actual_results = list(map(run_on_copy, operations))
        for actual, expected in zip(actual_results, expected_results, strict=True):
            assert actual in (None, expected) or (isinstance(actual, set) and actual < expected), offset
        if actual_results != expected_results or pattern == "*.npy":
            assert CHECK_PASSED not in actual_results, offset
            detected_count += 1
    assert detected_count
