"""Discovery of samples and their subjects in manifests and directories, and the errors for invalid inputs."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ghfr
from ghfr.inputs.sample_discovery import list_pairs, list_photos, list_probes
from support.cli_runner import run_cli, run_cli_subprocess
from support.image_formats import build_exif
from support.synthetic_data import make_picture

VALID_MANIFEST = """path,subject,modality,left_eye_x,left_eye_y,right_eye_x,right_eye_y,year
a/1.jpg,007,photo,10.5,20,40,21,1980
a/2.jpg,7,photo,,,,,
b/1.jpg,007,sketch,,,,,
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create_images("a/1.jpg", "a/2.jpg", "b/1.jpg", "a.jpg")


def create_images(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (60, 80)).save(path, "PNG")


def write_manifest(text):
    Path("list.csv").write_bytes(text.encode())
    return "list.csv"


def get_subjects_by_path(samples):
    return {Path(sample.name).as_posix(): sample.subject for sample in samples}


def replace_landmark_cells(row, cells):
    return f"{row.rsplit(',', 10)[0]},{cells}"


@pytest.mark.parametrize(
    "text",
    [
        VALID_MANIFEST,
        VALID_MANIFEST.replace(",", ";").replace("10.5", "10,5"),
        VALID_MANIFEST.replace(",", "\t"),
        VALID_MANIFEST.replace(",", " , "),
        VALID_MANIFEST.replace("\n", "\r\n\r\n,,\r\n").replace("/", "\\"),
        "\ufeff" + VALID_MANIFEST.replace("path", "PATH").replace("left_eye_x", "Left Eye X").replace("photo", "Photo"),
        "Case 12, exported today\n\n" + VALID_MANIFEST,
        VALID_MANIFEST + VALID_MANIFEST.splitlines()[0],
        VALID_MANIFEST.replace("photo", "\uff50hoto").replace("path", "\uff50ath").replace("10.5", "\uff110\uff0e5"),
        "sep=;\r\n" + VALID_MANIFEST.replace(",", ";").replace("\n", ";;\r\n").replace("007", '"007"'),
        VALID_MANIFEST.replace("\n", "\r"),
    ],
)
def test_csv_dialects_give_same_samples(text):
    first, second = photos = list_photos(write_manifest(text))
    assert get_subjects_by_path(photos) == {"a/1.jpg": "007", "a/2.jpg": "7"}
    np.testing.assert_array_equal(first.landmarks, [(10.5, 20), (40, 21)])
    assert (first.metadata, second.metadata, second.landmarks) == ({"year": "1980"}, {}, None)
    assert get_subjects_by_path(list_probes("list.csv")) == {"b/1.jpg": None}


def test_invalid_rows_are_reported_in_one_error():
    rows = "c.jpg,,photo\nd.jpg,d,photo,1,2,3\ne.jpg,e,photo,1,2,3,n/a\nf.jpg,last,first,photo,1,2,3,4,1980\n"
    with pytest.raises(ghfr.GhfrError, match=r"(?s)5: the subject.*6: right_eye_y is missing.*7: .*'n/a'.*8: 9 cells"):
        list_photos(write_manifest(VALID_MANIFEST + rows))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,subject\na.jpg,a", "no header with a path"),
        ("path,name\na.jpg,a", "no subject column"),
        ("path,subject,Subject\na.jpg,a,b", "two columns named subject"),
        ("path,subject,modality\na.jpg,a,vis", "no photos: the rows are 1 vis"),
        ('path,subject\na.jpg,"a\nb.jpg,b\n', "unclosed quote in row 2"),
        ('path,subject,note\na.jpg,a,\na.jpg,a,"tall', "unclosed quote in row 3"),
        ('path,subject,note\na.jpg,a,"tall\nb.jpg,b,\nc.jpg,c,6"\nd.jpg,d,\n', "unclosed quote in row 2"),
        ('note,path,subject\n"tall,a.jpg,a\n6",b.jpg,b\n', "unclosed quote in row 2"),
        pytest.param('path,subject,note\na.jpg,a,"tall\n' + "b.jpg,b,\n" * 20_000, "quote in row 2", id="long"),
        ("path,subject,modality\na.jpg,a,photo\na.jpg,b,photos", "row 3: .*'photos' is nearly 'photo'"),
        ("path,subject,modality\na.jpg,a,Foto", "nearly 'photo'"),
        ("path,subject,modalty\na.jpg,a,sketch", "misnamed: modalty"),
        ("path,subject,leye_x,LeftEyeY,x_nose,re_x,rigth_eye_y\n", "leye_x, lefteyey, x_nose, re_x, rigth_eye_y"),
        ("path,subject\na.jpg,1.23457E+11", "rounded by a spreadsheet"),
        ("path,subject\ngone.jpg,a", "row 2: gone.jpg: there is no such file"),
    ],
)
def test_invalid_manifest_error_names_cause(text, message):
    with pytest.raises(ghfr.GhfrError, match=message):
        list_photos(write_manifest(text))


@pytest.mark.parametrize("text", ["path,subject,modality\na.jpg,,nir", "path\na.jpg"])
def test_probe_manifest_without_subject_is_accepted(text):
    assert get_subjects_by_path(list_probes(write_manifest(text))) == {"a.jpg": None}


def test_top_level_file_subject_is_its_stem():
    create_images("in/a.b.JPG", "in/c.png", "in/._c.png", "in/Thumbs.db", "in/notes.txt", "in/.cache/d.png", "e.dat")
    assert get_subjects_by_path(list_photos(["in", "e.dat"])) == {"in/a.b.JPG": "a.b", "in/c.png": "c", "e.dat": "e"}


def test_photos_in_subdirectories_require_subject_option():
    create_images("in/a.png", "in/x/017/1.png", "in/y/017/2.png")
    with pytest.raises(ghfr.GhfrError, match="`subject_from="):
        list_photos("in")
    assert [photo.subject for photo in list_photos("in", subject_from="folder")] == ["a", "x/017", "y/017"]
    assert [photo.subject for photo in list_photos("in", subject_from="name")] == ["a", "1", "2"]
    assert {photo.subject for photo in list_photos("in", subject="z")} == {"z"}
    assert len(list_probes("in")) == 3


def test_subject_option_that_contradicts_manifest_is_rejected():
    with pytest.raises(ghfr.GhfrError, match="listed as '7'"):
        list_photos(write_manifest(VALID_MANIFEST), subject="007")


def test_subject_option_replaces_missing_subject_column():
    assert get_subjects_by_path(list_photos(write_manifest("path\na.jpg"), subject="z")) == {"a.jpg": "z"}


def test_array_without_subject_is_rejected():
    with pytest.raises(ghfr.GhfrError, match="needs a subject"):
        list_photos(np.zeros((9, 9)))


def test_two_directories_are_paired_by_name_not_by_order(caplog):
    create_images("p/a.jpg", "p/b.jpg", "p/c.jpg", "s/b.png", "s/c.png", "s/d.png")
    pairs, modality = list_pairs("p", "s", modality="NIR", subject_from=None)
    assert {subject: [*get_subjects_by_path(photos + probes)] for subject, (photos, probes) in pairs.items()} == {
        "b": ["p/b.jpg", "s/b.png"],
        "c": ["p/c.jpg", "s/c.png"],
    }
    assert modality == "nir"
    assert "a, d" in caplog.text
    create_images("p/b.png")
    with pytest.raises(ghfr.GhfrError, match="would both be 'b'"):
        list_pairs("p", "s", modality=None, subject_from=None)


def test_subject_subdirectories_are_paired_with_flat_directory():
    create_images("p/x/1.jpg", "p/x/2.jpg", "s/x.png")
    pairs, _ = list_pairs("p", "s", modality=None, subject_from="folder")
    assert list(pairs) == ["x"]


def test_multiline_cells_and_facial_feature_columns_are_metadata():
    text = 'path,subject,modality,eye_colour,left_eye_color,nose,note\na.jpg,a,Photo ,blue,blue,long,"x, y\nz"\n'
    (photo,) = list_photos(write_manifest(text + "a.jpg,a,photofit"))
    assert photo.metadata == {"eye_colour": "blue", "left_eye_color": "blue", "nose": "long", "note": "x, y\nz"}


def test_picture_modality_is_normalized_and_validated():
    assert list_photos(ghfr.Picture("a.jpg", "a", "Photo "))[0].modality == "photo"
    with pytest.raises(ghfr.GhfrError, match="nearly 'photo'"):
        list_probes(ghfr.Picture("a.jpg", "a", "photos"))


def test_unusable_files_are_reported_first_and_others_are_enrolled(workspace):
    header, *rows = Path("pairs.csv").read_text().splitlines()
    invalid_rows = [
        "gone.jpg,a,photo,1,1,20,1",
        "gone.png,a,sketch",
        replace_landmark_cells(rows[2], "90,9,9,9"),
        replace_landmark_cells(rows[4], "9,9,9000,9"),
    ]
    write_manifest("\n".join([header, *invalid_rows, *rows[6:]]))
    process = run_cli("enroll", "gallery", "list.csv", "--model", "model.ghfr")
    report = [line for line in process.stderr.splitlines() if not line.startswith("Reading")][:4]
    for line, expected in zip(report, ("3 rows to correct", "row 2: gone.jpg", "row 4: ", "row 5: "), strict=True):
        assert expected in line
    assert "swapped" in report[2]
    assert "outside" in report[3]
    assert process.returncode == 1
    assert len(ghfr.Gallery("gallery").photos()) == 9


def test_landmarks_are_validated_after_exif_orientation(caplog):
    Image.new("L", (60, 80)).save("a/1.jpg", exif=build_exif(Orientation=6))
    list_photos(write_manifest(VALID_MANIFEST.replace(",40,", ",75,")))
    assert "to correct" not in caplog.text


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["A", "B"], "would both be '001'"),
        (["C"], "would both be '001'"),
        (["A", "list.csv"], "would both be '001'"),
        (["A/001", "B/001"], "parent of the subjects' directories"),
        (["A/001/x.jpg"], "parent of the subjects' directories"),
        (["A", ""], "is empty"),
        (["A", "typo"], "no file or directory typo"),
        (["list.numbers"], "Export it as"),
    ],
)
def test_invalid_inputs_are_rejected_before_gallery_is_created(model, inputs, message):
    create_images("A/001/x.jpg", "B/001/y.jpg", "C/001.jpg", "C/001/z.jpg")
    write_manifest("path,subject\na.jpg,001")
    with pytest.raises(ghfr.GhfrError, match=message):
        ghfr.enroll("new", inputs, model=model, subject_from="folder", aligned=True)
    assert not Path("new").exists()


def test_other_directory_with_same_name_does_not_join_enrolled_subject(workspace, aligned_model):
    gallery, photo_paths = ghfr.Gallery("gallery", aligned_model), Path("photos").iterdir()
    for root, name, expected_count in ("A", "1.jpg", 1), ("B", "1.jpg", 0), ("A", "2.jpg", 1):
        Path(root, "001").mkdir(parents=True, exist_ok=True)
        shutil.copy(next(photo_paths), Path(root, "001", name))
        result = gallery.enroll(root, subject_from="folder", aligned=True)
        assert (result.added, len(result.failures)) == (expected_count, 1 - expected_count)


def test_subject_names_that_differ_in_padding_or_unicode_form_are_equal(gallery):
    spellings = "caf\u00e9", " cafe\u0301", "caf\u00e9\u00a0\u200b"
    gallery.enroll(replace(make_picture(1, take=index), subject=name) for index, name in enumerate(spellings))
    assert [photo.subject for photo in gallery.photos(spellings[2])] == [spellings[0]] * 3
    assert gallery.remove(spellings[1]) == 3


def test_cli_with_closed_stdout_pipe_prints_no_error(gallery):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    command = [sys.executable, "-m", "ghfr", "list", gallery.path]
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    process = subprocess.run(command, stdout=write_descriptor, stderr=subprocess.PIPE, env=environment, check=False)
    os.close(write_descriptor)
    assert process.stderr == b""


def test_cli_escapes_names_outside_stdout_encoding(gallery):
    gallery.enroll(replace(make_picture(1), subject="\u7167"))
    assert r"\u7167" in run_cli_subprocess("list", gallery.path, PYTHONIOENCODING="cp1252").stdout


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_non_utf_8_manifest_is_rejected_with_remedy(encoding):
    Path("list.csv").write_text(VALID_MANIFEST.replace("007", "caf\u00e9"), encoding)
    with pytest.raises(ghfr.GhfrError, match="CSV UTF-8"):
        list_photos("list.csv")


def test_file_name_with_null_raises_image_error():
    with pytest.raises(ghfr.ImageError, match="file name is invalid"):
        ghfr.read_image("a\0.jpg")
