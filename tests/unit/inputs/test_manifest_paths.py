"""Manifest paths that another computer wrote, and directory listings with system directories and links."""

import os
import unicodedata
from pathlib import Path

import pytest

import ghfr
from ghfr.inputs.manifests.column_mapping import Upload
from ghfr.inputs.manifests.parser import ManifestReader
from ghfr.inputs.sample_discovery import list_photos

DECOMPOSED_NAME = unicodedata.normalize("NFD", "photos/É1.jpg")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_files(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def write_manifest(*rows):
    lines = ['"{}",{}'.format(cell.replace('"', '""'), subject) for cell, subject in rows]
    Path("export.csv").write_text("\n".join(["path,subject", *lines]), "utf-8")
    return Path("export.csv")


def list_existing_files(*rows, directory="photos"):
    photos = list_photos(write_manifest(*rows), layout=ghfr.Layout(folder=directory))
    return {photo.subject: Path(os.path.relpath(photo.path)).as_posix() for photo in photos if photo.path.exists()}


def read_export(*rows, enrolled_names=(), is_upload=False):
    directory, path = str(Path("photos").absolute()), write_manifest(*rows)
    reader = ManifestReader(
        ghfr.Layout(folder=directory),
        get_enrolled_names=lambda: enrolled_names,
        upload_photo_directory=directory,
        is_full_export=True,
    )
    source = Upload(path.name, path.read_bytes()) if is_upload else path
    photos = reader.read_samples(source, required_fields=("subject",), role="photos")
    return [photo.stored_name for photo in photos], reader.unresolved_rows


@pytest.mark.parametrize("directory", ["photos", None])
@pytest.mark.parametrize(
    "cell",
    [
        r"C:\Booking\photos\Year 1\A1.jpg",
        r"\\records\booking\photos\Year 1\A1.jpg",
        r"\\?\C:\Booking\photos\Year 1\A1.jpg",
        r"\\?\UNC\records\booking\photos\Year 1\A1.jpg",
        r'"C:\Booking\photos\Year 1\A1.jpg"',
        "\u202aC:\\Booking\\photos\\Year 1\\A1.jpg",
        "file:///C:/Booking/photos/Year%201/A1.jpg",
        "file://records/photos/Year%201/A1.jpg",
        r"\photos\Year 1\A1.jpg",
        "/absent/booking/photos/Year 1/A1.jpg",
        r".\PHOTOS\YEAR 1\a1.JPG",
    ],
)
def test_foreign_path_resolves_to_matching_file(cell, directory):
    create_files("photos/Year 1/A1.jpg", "photos/Year 2/A1.jpg", "photos/A1.jpg")
    assert list_existing_files((cell, "A"), directory=directory) == {"A": "photos/Year 1/A1.jpg"}


def test_local_url_and_unicode_form_resolve():
    create_files(DECOMPOSED_NAME, "other/B 1.jpg")
    rows = ("photos/É1.jpg", "A"), (Path("other/B 1.jpg").absolute().as_uri(), "B")
    assert list_existing_files(*rows) == {"A": DECOMPOSED_NAME, "B": "other/B 1.jpg"}


def test_ambiguous_letter_case_names_both_files():
    create_files("photos/a1.jpg", "photos/A1.jpg")
    assert list_existing_files((r"C:\x\a1.jpg", "a"), (r"C:\x\A1.jpg", "A")) == {
        "a": "photos/a1.jpg",
        "A": "photos/A1.jpg",
    }
    with pytest.raises(ghfr.GhfrError, match=r"matches 2 files \(photos.A1.jpg, photos.a1.jpg\)"):
        list_existing_files((r"C:\x\A1.JPG", "A"))


@pytest.mark.parametrize(
    ("other_cell", "cell"),
    [
        (r"C:\x\B\front.jpg", r"C:\x\A\front.jpg"),
        (r"C:\x\B\front.jpg", r"D:\y\B2\front.jpg"),
        ("B/front.jpg", "A/front.jpg"),
        ("B/front.jpg", "b/front.jpg"),
        ("B/front.jpg", r"C:\2019\B\front.jpg"),
    ],
)
def test_missing_file_does_not_resolve_to_another_subject(other_cell, cell):
    create_files("photos/B/front.jpg", "photos/B2/side.jpg", "photos/front.jpg")
    assert list_existing_files((other_cell, "B"), (cell, "A")) == {"B": "photos/B/front.jpg"}


def test_missing_local_file_does_not_resolve_to_file_beside_manifest():
    create_files("archive/other.jpg", "1.jpg")
    with pytest.raises(ghfr.GhfrError, match="no such file"):
        list_existing_files((str(Path("archive/1.jpg").absolute()), "A"), directory=None)


def test_stored_name_is_stable_after_file_is_deleted():
    create_files("photos/A/1.jpg", "photos/1.jpg")
    stored_names, _ = read_export((r"C:\x\a\1.JPG", "A"))
    assert stored_names == read_export(("A/1.jpg", "A"))[0]
    Path("photos/A/1.jpg").unlink()
    Path("photos/A").rmdir()
    assert read_export((r"C:\x\a\1.JPG", "A"), enrolled_names=stored_names) == (stored_names, [])


def test_unresolved_export_rows_protect_their_enrolled_photos():
    create_files("photos/a1.jpg", "photos/A1.jpg", "photos/B1.jpg", "photos/C1.jpg")
    enrolled_names = [str(Path("photos", name).absolute()) for name in ("A1.jpg", "B1.jpg", "C1.jpg")]
    rows = (r"C:\x\A1.JPG", "A"), (r"C:\x\B1.jpg", "#N/A"), (r"C:\x\C1.jpg", "C")
    stored_names, unresolved_rows = read_export(*rows, enrolled_names=enrolled_names)
    assert stored_names == enrolled_names[2:]
    assert {row.failure.code: row.stored_name for row in unresolved_rows} == {
        "ambiguous_path": enrolled_names[0],
        "blank_cell": enrolled_names[1],
    }


def test_export_row_with_only_error_values_stops_sync():
    create_files("photos/A1.jpg")
    with pytest.raises(ghfr.GhfrError, match=r"Row 3 .* spreadsheet error #REF!"):
        read_export(("A1.jpg", "A"), ("#REF!", "#REF!"))


def test_upload_resolves_only_inside_photo_directory():
    create_files("photos/A1.jpg", "private/A1.jpg")
    stored_names, _ = read_export((r"\\records\x\A1.jpg", "A"), (r"\\records\x\absent.jpg", "B"), is_upload=True)
    assert stored_names == [str(Path("photos", name).absolute()) for name in ("A1.jpg", "absent.jpg")]
    private_file = Path("private/A1.jpg").absolute()
    for cell in str(private_file), "../PRIVATE/a1.jpg":
        with pytest.raises(ghfr.GhfrError, match="lies outside"):
            read_export((cell, "A"), is_upload=True)
    for cell in private_file.as_uri(), f'"{private_file}"':
        with pytest.raises(ghfr.GhfrError, match=r"no such file|lies outside"):
            read_export((cell, "A"), is_upload=True)


def test_each_directory_is_scanned_once(monkeypatch):
    create_files(*(f"photos/{number}.jpg" for number in range(50)))
    scanned_directories, list_directory = [], os.listdir

    def record_scan(path):
        scanned_directories.append(path)
        return list_directory(path)

    monkeypatch.setattr(os, "listdir", record_scan)
    assert len(list_existing_files(*((rf"C:\x\{number}.JPG", number) for number in range(50)))) == 50
    assert len(scanned_directories) == 1


def list_directory_names():
    return [photo.path.as_posix() for photo in list_photos("nas", subject_from="folder")]


def test_system_directories_are_skipped():
    names = "#recycle", "@Recycle", "#snapshot", "@Recently-Snapshot", "~snapshot", "RECYCLER", "lost+found", "trashbox"
    create_files("nas/B1/1.jpg", "nas/#12/1.jpg", *(f"nas/{name}/B2/1.jpg" for name in names))
    Path("nas/latest").symlink_to("#snapshot/B2")
    assert list_directory_names() == ["nas/#12/1.jpg", "nas/B1/1.jpg"]


def test_link_targets_are_listed_once_under_real_name():
    create_files("nas/B1/1.jpg", "nas/C1/deep/1.jpg", "outside/D1/1.jpg", "outside/2.jpg", "unrelated/1.jpg")
    create_files("nas/#recycle/1.jpg")
    links = {
        "A-sibling": "B1",
        "Z-sibling": "B1",
        "A-nested": "C1/deep",
        "B1/0.jpg": "1.jpg",
        "B1/2.jpg": "../../outside/2.jpg",
        "B1/3.jpg": "../#recycle/1.jpg",
        "B1/cycle": "..",
        "D1": "../outside/D1",
        "D2": "../outside/D1",
        "parent": "..",
        "self": "self",
    }
    for name, target in links.items():
        Path("nas", name).symlink_to(target)
    assert list_directory_names() == ["nas/B1/1.jpg", "nas/B1/2.jpg", "nas/C1/deep/1.jpg", "nas/D1/1.jpg"]
