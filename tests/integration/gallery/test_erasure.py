"""Erasing subjects from a gallery's files, models and backups."""

import io
import random
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import ghfr
from ghfr.channels.patches.encoder import PatchEncoder
from ghfr.gallery.storage import sqlite_connection
from ghfr.gallery.storage.sqlite_page_sanitizer import sanitize_pages
from ghfr.model import subject_removal
from ghfr.model.score_fusion import ScoreFusion
from ghfr.model.weighted_channel import WeightedChannel
from support.cli_runner import run_cli
from support.files import read_directory_bytes
from support.synthetic_data import (
    ENROLLED_SEEDS,
    get_ranking,
    get_subject_id,
    make_crop,
    make_face,
    make_pairs,
    make_picture,
)

PROBE = make_picture(103, "sketch")


@pytest.fixture
def unpaired_gallery(tmp_path):
    """A gallery whose model was fitted without pairs, so that its 40 subjects are also the representation set."""
    ghfr.enroll(tmp_path / "unpaired", map(make_picture, range(100, 140)), preset="patches")
    return ghfr.Gallery(tmp_path / "unpaired")


def make_near_copy(seed):
    """Return the photo of `seed`, compressed as JPEG and with shifted landmarks."""
    original, buffer = make_picture(seed), io.BytesIO()
    Image.fromarray(original.source).save(buffer, "JPEG", quality=60)
    return replace(original, source=buffer.getvalue(), landmarks=original.landmarks + 2)


def test_remove_erases_all_traces_of_subject_and_keeps_others(gallery):
    gallery.edit(get_subject_id(103), {"town": "Oldharbour"})
    gallery.edit(get_subject_id(103), {"town": "Newharbour"})
    gallery.rename(get_subject_id(103), "Zulu-alias")
    result = gallery.search(replace(PROBE, label="Zulu-alias.png"))
    photo, head_crop_jpeg = result.candidates[0].photo, gallery.explain(result)[0].photo.portrait
    texts = [get_subject_id(103), "Zulu-alias", "Oldharbour", "Newharbour", "newharbour", photo.sha256]
    pixel_traces = [head_crop_jpeg[1500:1540], make_crop(103)[20].tobytes(), make_crop(103)[60].tobytes()]
    traces = [*map(str.encode, texts), *pixel_traces]
    assert all(trace in read_directory_bytes(gallery.path) for trace in traces)
    with pytest.raises(ghfr.GhfrError, match="nobody was removed"):
        gallery.remove("Zulu-alias", "unknown")
    assert gallery.remove("Zulu-alias") == 1
    assert (get_ranking(gallery.search(PROBE)), gallery.check()) == (get_ranking(result)[1:], [])
    assert [trace for trace in traces if trace in read_directory_bytes(gallery.path)] == []
    assert [len(np.load(path)["photos"]) for path in gallery.path.rglob("*.npy")] == [11]


@pytest.mark.parametrize("page_size", [512, 4096, 65536])
def test_page_sanitizer_overwrites_deleted_rows_and_keeps_live_rows(tmp_path, page_size):
    path, generator = tmp_path / "names.sqlite", random.Random(0)
    names = [f"<{generator.getrandbits(64):x}{'x' * generator.randrange(page_size // 16)}>" for _ in range(3000)]
    deleted_names = generator.sample(names, 2000)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            f"PRAGMA page_size = {page_size}; PRAGMA secure_delete = ON; CREATE TABLE people (name UNIQUE)"
        )
        connection.executemany("INSERT INTO people VALUES (?)", zip(names))
        connection.executemany("DELETE FROM people WHERE name = ?", zip(deleted_names))
        connection.commit()
        original_dump = list(connection.iterdump())

    def find_residual_names():
        content = path.read_bytes()
        return [name for name in deleted_names[::4] if name[:14].encode() in content]

    if page_size == 4096 and not find_residual_names():
        pytest.skip("this SQLite version left no copy of a deleted row")
    with sqlite_connection.open_transaction(path, write=True) as database:
        sanitize_pages(database)
        assert (database.find_integrity_errors(), list(database.connection.iterdump())) == ([], original_dump)
    assert find_residual_names() == []


def test_erased_subject_is_blocklisted_until_readmitted(gallery):
    gallery.remove(get_subject_id(103))
    pictures = [
        make_picture(103),
        make_picture(103, take=1),
        replace(make_picture(103), subject="respelled"),
        make_picture(104),
    ]
    result = gallery.enroll(pictures)
    assert (result.added, result.unchanged, [failure.code for failure in result.failures]) == (0, 1, ["erased"] * 3)
    assert get_subject_id(103).encode() not in read_directory_bytes(gallery.path)
    assert gallery.enroll(make_picture(103), readmit=get_subject_id(103)).added == 1
    assert gallery.enroll(make_picture(103, take=1)).added == 1
    assert gallery.erasures() == []


@pytest.mark.slow
def test_remove_reference_subject_erases_it_from_model_and_keeps_others_searchable(unpaired_gallery, tmp_path):
    gallery, original_model_path = unpaired_gallery, tmp_path / "original"
    gallery.model.save(original_model_path)
    traces = [get_subject_id(107).encode(), *(crops[7][60].tobytes() for crops in gallery.model.crops.values())]
    gallery.remove(get_subject_id(107))
    assert (len(gallery.model.subjects), gallery.check()) == (39, [])
    assert ghfr.enroll(gallery.path, make_picture(150), model=original_model_path).added == 1
    seeds = [100, 106, 108, 139, 150]
    results = gallery.search_many(make_picture(seed, "sketch") for seed in seeds)
    assert [result.candidates[0].subject for result in results] == list(map(get_subject_id, seeds))
    for _ in range(2):  # rebuilding with the original model must not restore the subject
        assert not any(trace in read_directory_bytes(gallery.path) for trace in traces)
        gallery.rebuild(original_model_path)


def test_reference_removal_drops_only_weights_of_removed_faces(model):
    photo_templates = model.encode(list(map(make_face, ENROLLED_SEEDS)), "photo")
    probe_weights = model.encode([make_face(103, "sketch")], "probe")[0].features["patches"]
    new_model, removal = subject_removal.remove_subjects(
        model, {get_subject_id(0), get_subject_id(17)}, lambda sha256: False
    )

    def convert_weights(sparse_weights):
        return model.patches.remove_subjects_from_probe(sparse_weights, removal)

    def to_dense(sparse_weights, reference_count):
        weights = np.zeros(model.patches.key_count // 50 * reference_count, int)
        weights[sparse_weights.keys] = sparse_weights.weights
        return weights.reshape(-1, reference_count)

    expected_weights = np.delete(to_dense(probe_weights, 50), [0, 17], axis=1)
    np.testing.assert_array_equal(to_dense(convert_weights(probe_weights), 48), expected_weights)
    updated_arrays = subject_removal.remove_subjects_from_index(
        new_model, model.fusion.build_index(photo_templates), removal
    ).arrays
    rebuilt_arrays = new_model.patches.index(
        [convert_weights(template.features["patches"]) for template in photo_templates]
    )
    assert all(np.array_equal(updated_arrays[name], rebuilt_arrays[name]) for name in rebuilt_arrays)
    assert len(new_model.fusion.cohort) == 48


@pytest.mark.parametrize(("neighbor_counts", "expected_size"), [((15, 20, 25, 30, 35, 40), 37), ((32,), 19)])
def test_reference_removal_keeps_enough_slots_for_preset_layers(model, neighbor_counts, expected_size):
    encoders = {
        role: PatchEncoder([replace(encoder.features[0], neighbours=neighbor_counts)], [None], encoder.crops)
        for role, encoder in model.patches.encoders.items()
    }
    channel = WeightedChannel(replace(model.patches, encoders=encoders))
    model = replace(model, fusion=ScoreFusion((channel,)))
    new_model, _ = subject_removal.remove_subjects(model, {*map(get_subject_id, range(31))}, lambda sha256: False)
    assert (len(new_model.subjects), new_model.reference_people) == (expected_size, 19)
    assert len(new_model.patches.encoders["photo"].features[0].neighbours) == len(neighbor_counts)


@pytest.mark.slow
def test_remove_all_reference_subjects_leaves_searchable_gallery(unpaired_gallery):
    unpaired_gallery.remove(*map(get_subject_id, range(100, 140)))
    assert b"synthetic" not in read_directory_bytes(unpaired_gallery.path)
    unpaired_gallery.enroll(make_picture(1))
    assert "only 0 reference people" in " ".join(unpaired_gallery.search(PROBE).notices)


def test_remove_near_copy_under_other_name_erases_reference_subject(gallery):
    gallery.enroll(replace(make_near_copy(3), subject="other"))
    gallery.remove("other")
    assert set(map(get_subject_id, range(50))) - set(gallery.model.subjects) == {get_subject_id(3)}


@pytest.mark.parametrize("model_fixture", ["default_model", "model"])
def test_remove_mated_photo_under_other_name_erases_reference_subject(tmp_path, network, request, model_fixture):
    gallery = ghfr.Gallery(tmp_path, request.getfixturevalue(model_fixture))
    mated_photo = make_picture(3, take=1)
    mirrored_landmarks = mated_photo.landmarks[[1, 0, 2, 4, 3]] * (-1, 1) + (239, 0)
    mirrored_pixels = 255 - (255 - mated_photo.source[:, ::-1]) // 2
    gallery.enroll([ghfr.Picture(mirrored_pixels, "other", landmarks=mirrored_landmarks), make_picture(103)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "ghfr.preprocessing.near_duplicates._MIN_DETAIL_CORRELATION", 2
        )  # so that only the network can match it
        gallery.remove("other")
    assert get_subject_id(3) not in gallery.model.subjects
    assert gallery.model.reference_people >= 48
    assert (gallery.search(PROBE).candidates[0].subject, gallery.check()) == (get_subject_id(103), [])


def test_remove_training_subject_erases_its_name_and_cohort_probe(tmp_path):
    def get_cohort_keys(model):
        return [probe.features["patches"].keys.tolist() for probe in model.fusion.cohort]

    gallery = ghfr.Gallery(tmp_path, ghfr.fit(make_pairs(range(6)), train=make_pairs(range(6, 12)), preset="patches"))
    gallery.enroll(replace(make_picture(7), subject="other"))
    original_keys = get_cohort_keys(gallery.model)
    gallery.remove("other")
    assert get_subject_id(7).encode() not in read_directory_bytes(tmp_path)
    assert get_cohort_keys(ghfr.Gallery(tmp_path).model) == original_keys[:1] + original_keys[2:]


def test_removal_during_batch_search_omits_subject_from_results_and_reports(unpaired_gallery, tmp_path, monkeypatch):
    monkeypatch.setenv("GHFR_THREADS", "1")
    result_iterator = unpaired_gallery.search_many([PROBE] * 9, top=3)
    first_result = next(result_iterator)
    unpaired_gallery.remove(get_subject_id(103))
    results = [first_result, *result_iterator]
    assert get_subject_id(103) not in dict(get_ranking(results[-1]))
    ghfr.write_report(tmp_path / "report.html", unpaired_gallery, results)
    ghfr.write_case_report(tmp_path / "case.html", unpaired_gallery, first_result, {get_subject_id(103): "note"})
    for html in (tmp_path / "report.html").read_text(), (tmp_path / "case.html").read_text():
        assert ("Candidate 1 has been removed" in html, get_subject_id(103) in html) == (True, False)
        assert first_result.candidates[1].subject in html


def test_save_erasures_overwrites_only_list_of_applied_erasures(unpaired_gallery, tmp_path):
    gallery, path = unpaired_gallery, tmp_path / "erasures.txt"
    gallery.backup(tmp_path / "restored")
    gallery.remove(get_subject_id(100))
    gallery.save_erasures(path)
    with pytest.raises(ghfr.GhfrError, match="has not made") as error:
        ghfr.Gallery(tmp_path / "restored").save_erasures(path)
    assert error.value.code == "bad_output"
    original_lines = gallery.erasures()
    assert path.read_text().splitlines() == original_lines
    gallery.enroll(make_picture(100), readmit=[get_subject_id(100)])
    gallery.save_erasures(path)
    assert path.read_text().splitlines() == gallery.erasures() != original_lines


def test_apply_erasures_repeats_later_erasures_in_backup(unpaired_gallery, tmp_path):
    gallery, list_path = unpaired_gallery, tmp_path / "erasures.txt"
    gallery.enroll(make_picture(101, take=1))
    gallery.backup(tmp_path / "restored")
    gallery.rename(get_subject_id(107), "renamed")
    gallery.remove("renamed", photos=[41])
    (tmp_path / "notes.txt").write_text("notes")
    assert run_cli("erasures", gallery.path, "-o", list_path).returncode == 0
    assert run_cli("erasures", tmp_path / "missing", "-o", list_path).returncode == 2
    assert run_cli("erasures", gallery.path, "-o", tmp_path / "notes.txt").returncode == 2
    assert list_path.read_text() == run_cli("erasures", gallery.path).stdout
    assert "synthetic" not in list_path.read_text()
    assert "Removed 2 photos" in run_cli("erasures", tmp_path / "restored", "--apply", list_path).stderr
    restored_gallery = ghfr.Gallery(tmp_path / "restored")
    assert (restored_gallery.photos(), restored_gallery.check()) == (gallery.photos(), [])
    assert get_subject_id(107).encode() not in read_directory_bytes(restored_gallery.path)
    assert restored_gallery.enroll(make_picture(107)).failures[0].code == "erased"
    with pytest.raises(ghfr.GhfrError, match="Line 2"):
        restored_gallery.apply_erasures(["", get_subject_id(100)])
