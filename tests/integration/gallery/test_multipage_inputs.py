"""Search and enrollment of files with several pages or faces. No face is skipped without a notice or an error."""

import json
import zipfile

import numpy as np
import pypdfium2
import pytest

import ghfr
from ghfr.preprocessing import face_selection
from support.cli_runner import run_cli
from support.image_formats import COVER_SHEET, encode_multipage, encode_pixels
from support.synthetic_data import get_ranking, get_subject_id, make_picture

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("detector")]

FIRST_SKETCH, SECOND_SKETCH = make_picture(103, "sketch").source, make_picture(104, "sketch").source
FIRST_SUBJECT, SECOND_SUBJECT = get_subject_id(103), get_subject_id(104)


def summarize_results(results):
    """Return the page number, face number and top-ranked subject of each result."""
    return [(result.probe.page, result.probe.number, result.candidates[0].subject) for result in results]


def compose_page(shape, faces, origins, quarter_turns):
    """Return a white page with each of `faces` rotated and pasted at its (top, left) origin."""
    page = np.full((*shape, 3), 255, np.uint8)
    for face, (top, left) in zip(map(np.rot90, faces, quarter_turns, strict=True), origins, strict=True):
        page[top : top + face.shape[0], left : left + face.shape[1]] = face
    return page


@pytest.mark.parametrize("image_format", ["PDF", "TIFF"])
def test_search_skips_cover_sheets_and_thumbnails(gallery, tmp_path, image_format):
    path = tmp_path / "fax"
    path.write_bytes(encode_multipage(image_format, COVER_SHEET, FIRST_SKETCH[::2, ::2], FIRST_SKETCH, COVER_SHEET))
    result, expected = gallery.search(path), gallery.search(FIRST_SKETCH)
    assert (result.to_json()["probe"], result.to_json()["page"], result.notices) == (str(path), 3, expected.notices)
    assert result.candidates[0].score == pytest.approx(expected.candidates[0].score, rel=0.1)
    explicit_probe = ghfr.Picture(path, page=3, landmarks=result.probe.landmarks)
    assert get_ranking(gallery.search(explicit_probe)) == get_ranking(result)


def test_smaller_page_with_same_layout_but_other_subject_is_not_thumbnail(gallery):
    margins = (400, 300), (300, 300), (0, 0)
    first_page, second_page = (np.pad(face, margins, constant_values=255) for face in (FIRST_SKETCH, SECOND_SKETCH))
    first_page[:250] = second_page[:250] = 0
    content = encode_multipage("TIFF", first_page, second_page.repeat(2, axis=0).repeat(2, axis=1))
    assert summarize_results(gallery.search_many(content)) == [(1, None, FIRST_SUBJECT), (2, None, SECOND_SUBJECT)]


def test_mask_that_covers_face_is_named_in_error(gallery):
    with pytest.raises(ghfr.ImageError, match="outside its mask"):
        gallery.search(FIRST_SKETCH, ignore=np.full(FIRST_SKETCH.shape[:2], 255, np.uint8))


def test_face_on_rotated_pdf_page_is_detected(gallery, tmp_path):
    document = pypdfium2.PdfDocument.new()
    page, image = document.new_page(595, 842), pypdfium2.PdfImage.new(document)
    (tmp_path / "a.jpg").write_bytes(encode_pixels(FIRST_SKETCH, "JPEG", quality=95))
    image.load_jpeg(tmp_path / "a.jpg")
    image.set_matrix(pypdfium2.PdfMatrix().scale(160, 200).translate(300, 500))
    page.insert_obj(image)
    page.gen_content()
    page.set_rotation(90)
    document.save(tmp_path / "form.pdf")
    assert gallery.search(tmp_path / "form.pdf").candidates[0].subject == FIRST_SUBJECT


def test_search_returns_one_result_per_face_unless_one_is_selected(gallery, tmp_path):
    small_face = np.pad(SECOND_SKETCH[::2, ::2], ((75, 75), (0, 0), (0, 0)), constant_values=255)
    path = tmp_path / "scan.pdf"
    path.write_bytes(encode_multipage("PDF", SECOND_SKETCH, COVER_SHEET, np.hstack([FIRST_SKETCH, small_face])))
    expected = [(1, None, SECOND_SUBJECT), (3, 1, FIRST_SUBJECT), (3, 2, SECOND_SUBJECT)]
    assert summarize_results(gallery.search_many(path)) == expected
    for options in [], ["--case", "C-1"]:
        results = map(json.loads, run_cli("search", gallery.path, path, "--json", *options).stdout.splitlines())
        actual = [(result["page"], result.get("face"), result["candidates"][0]["subject"]) for result in results]
        assert actual == expected
    assert "scan.pdf (page 3, face 2)" in run_cli("search", gallery.path, path, "--page", 3, "--face", 2).stdout
    with pytest.raises(ghfr.ImageError, match="page 1; page 3, face 1; page 3, face 2"):
        gallery.search(path)
    assert "other_faces" in [notice.code for notice in gallery.search(ghfr.Picture(path, page=3)).notices]
    for selection, message in ({"page": 4}, "no page 4"), ({"page": 1, "face": 2}, "no face 2"):
        with pytest.raises(ghfr.ImageError, match=message):
            gallery.search(ghfr.Picture(path, **selection))

    case = ghfr.Cases(gallery).open("C-1")
    assert get_ranking(case.run(3).result) == get_ranking(case.record(3).result)
    ghfr.export_case(tmp_path / "case.zip", case)
    assert zipfile.Path(tmp_path / "case.zip", "probes/3-scan.pdf").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("quarter_turns", [(0, 1), (0, 2), (0, 3), (1, 0), (2, 3)])
def test_faces_with_different_rotations_are_all_detected(gallery, quarter_turns):
    page = compose_page((500, 900), [FIRST_SKETCH, SECOND_SKETCH], [(100, 80), (100, 500)], quarter_turns)
    subjects = [result.candidates[0].subject for result in gallery.search_many(page)]
    assert sorted(subjects) == [FIRST_SUBJECT, SECOND_SUBJECT]


@pytest.mark.parametrize("quarter_turns", [(1, 0), (0, 1), (2, 0)])
def test_larger_face_is_numbered_first_in_any_rotation(gallery, quarter_turns):
    page = compose_page((320, 470), [FIRST_SKETCH, SECOND_SKETCH[::2, ::2]], [(0, 0), (0, 310)], quarter_turns)
    assert summarize_results(gallery.search_many(page)) == [(None, 1, FIRST_SUBJECT), (None, 2, SECOND_SUBJECT)]
    assert gallery.search(ghfr.Picture(page, face=1)).candidates[0].subject == FIRST_SUBJECT


def test_enrollment_and_http_search_reject_several_faces_unless_page_is_selected(gallery, tmp_path, client):
    path = tmp_path / "two.tif"
    path.write_bytes(encode_multipage("TIFF", make_picture(150).source, make_picture(151).source))
    assert [failure.code for failure in gallery.enroll(path).failures] == ["several_faces"]
    assert gallery.enroll(path, subject="second", page=2).added == 1
    (tmp_path / "list.csv").write_text("path,subject,image_page\ntwo.tif,first,1\n")
    with ghfr.noticing() as notices:
        assert gallery.enroll(tmp_path / "list.csv").added == 1
    assert notices == []
    assert gallery.enroll(path, subject="second", page=2).unchanged == 1
    for seed, subject in (150, "first"), (151, "second"):
        assert gallery.search(make_picture(seed, "sketch")).candidates[0].subject == subject

    files = {"image": ("two.tif", path.read_bytes())}
    response = client.post("/api/faces", files=files).json()
    assert (response["page"], response["pages"], response["others"]) == (1, 2, [2])
    assert client.post("/api/search", files=files).json()["code"] == "several_faces"
    assert client.post("/api/search", files=files, data={"page": 2}).json()["candidates"][0]["subject"] == "second"


def test_file_over_page_limit_is_rejected_unless_page_is_selected(gallery, monkeypatch):
    monkeypatch.setattr(face_selection, "MAX_PAGES", 2)
    content = encode_multipage("PDF", COVER_SHEET, COVER_SHEET, FIRST_SKETCH)
    with pytest.raises(ghfr.ImageError, match="3 pages"):
        gallery.search(content)
    assert gallery.search(ghfr.Picture(content, page=3)).candidates[0].subject == FIRST_SUBJECT
