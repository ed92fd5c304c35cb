"""A sync keeps existing subjects when a workbook's number format respells their ids."""

import openpyxl
from PIL import Image

import ghfr
from support.synthetic_data import make_picture


def write_export(path, subject_ids, format_code):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.append(["path", "subject"])
    for subject_id in subject_ids:
        sheet.append([rf"C:\Booking\{subject_id}.PNG", subject_id])
        sheet.cell(sheet.max_row, 2).number_format = format_code
    workbook.save(path)
    return path


def test_sync_with_new_number_format_keeps_existing_renamed_and_erased_subjects(tmp_path, aligned_model):
    for subject_id in range(100, 104):
        Image.fromarray(make_picture(subject_id).source).save(tmp_path / f"{subject_id}.png")
    gallery, export_path = ghfr.Gallery(tmp_path / "gallery", aligned_model), tmp_path / "export_path.xlsx"
    gallery.sync(write_export(export_path, range(100, 103), "General"))
    gallery.rename("101", "renamed")
    gallery.remove("102")
    Image.fromarray(make_picture(102, take=1).source).save(tmp_path / "102.png")
    write_export(export_path, range(100, 104), "000000")
    for expected_added_count in 1, 0:
        result = gallery.sync(export_path, remove_missing=True)
        assert (result.added, result.updated, result.removed, result.kept_out) == (expected_added_count, 0, 0, ["102"])
    assert {photo.subject for photo in gallery.photos()} == {"100", "renamed", "000103"}
    gallery.rename("100", "000100")
    assert gallery.sync(export_path, remove_missing=True).unchanged == 3
