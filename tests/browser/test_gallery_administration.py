"""Gallery administration in Chromium: enrollment, record edits, label checks, synchronization and backup."""

import tarfile
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

import ghfr
from ghfr.demo.runner import write_faces
from ghfr.inputs.images.reader import encode_image
from support.browser_driver import (
    click_confirm_button,
    click_landmarks,
    delay_request,
    download_file,
    drop_images,
    drop_paths,
    get_button,
    open_enrollment_form,
    open_subject,
    open_tab,
    upload_images,
)
from support.http_server import encode_png
from support.synthetic_data import get_subject_id, make_picture

pytestmark = pytest.mark.slow


def list_photo_subjects(gallery):
    """Return the subject of each photo, in the gallery's order."""
    return [photo.subject for photo in gallery.photos()]


def test_enrollment_correction_and_removal_appear_in_audit_log(page, gallery):
    open_enrollment_form(page)
    upload_images(page, "#photo-files", newcomer=encode_png(160, "photo"))
    page.locator("#enrollment").get_by_label("born").fill("1961")
    get_button(page, "Add to gallery").click()
    expect(page.locator("#enrollment-status")).to_have_text("Added 0 photos, 1 could not be used.")
    get_button(page, "Place points").click()
    click_landmarks(page, make_picture(160).landmarks, "#landmark-dialog-editor")
    get_button(page, "Add with these points").click()
    expect(page.locator("#enrollment-status")).to_have_text("Added 1 photo.")
    (photo,) = gallery.photos("newcomer")
    assert photo.metadata == {"born": "1961"}
    assert np.abs(photo.landmarks - make_picture(160).landmarks).max() < 1

    page.keyboard.press("Escape")
    page.get_by_label("Find by name").fill("1961")
    expect(page.locator("#subjects .name")).to_have_text(["newcomer"])
    page.locator("#subjects .card-button").click()
    get_button(page, "tip of the nose").press("Shift+ArrowDown")
    get_button(page, "Save points").click()
    expect(page.get_by_role("alert")).to_contain_text("Saved")
    displacement = np.subtract(gallery.photo(photo.id).landmarks, photo.landmarks)
    assert np.argwhere(displacement > 1).tolist() == [[2, 1]]

    get_button(page, "Undo last correction").click()
    expect(page.get_by_role("alert")).to_contain_text("earlier points")
    assert gallery.photo(photo.id).landmarks == photo.landmarks
    expect(get_button(page, "Undo last correction")).to_be_hidden()
    get_button(page, "tip of the nose").focus()
    for _ in range(25):
        page.keyboard.press("Shift+ArrowUp")
    get_button(page, "Save points").click()
    expect(page.locator("#toast.failed")).to_contain_text("nose")
    assert gallery.photo(photo.id).landmarks == photo.landmarks

    for button_name, expected_count in (("Cancel", 1), ("Remove", 0)):
        get_button(page, "Remove person").click()
        click_confirm_button(page, button_name)
        expect(page.locator("#subjects .name")).to_have_count(expected_count)
        assert len(gallery.photos("newcomer")) == expected_count
    open_tab(page, "Audit log")
    expect(page.locator("#log-entries tr").first).to_contain_text("webremovesubjects [erased]")

    page.locator("#log-filters").get_by_label("Action").fill("correct")
    page.keyboard.press("Tab")
    expect(page.locator("#log-entries strong")).to_have_text(["correct"] * 2)


def test_bulk_enrollment_adds_detected_faces_and_lists_failures(page, gallery, detector):
    open_enrollment_form(page)
    photos_by_stem = {get_subject_id(seed): encode_png(seed, "photo") for seed in range(160, 178)}
    upload_images(page, "#photo-files", bad=b"text", **photos_by_stem)
    get_button(page, "Add to gallery").click()
    expect(page.locator("#enrollment-status")).to_have_text("Added 18 photos, 1 could not be used.")
    expect(page.locator("#failures")).to_contain_text("bad.png")
    assert gallery.info()["people"] == 15 + 18


def test_near_duplicate_name_prompts_to_join_or_keep_apart(page, gallery, detector):
    subject_input = open_enrollment_form(page)
    for capture_number, button_name in (1, f"Add to {get_subject_id(100)}"), (2, "Keep apart"):
        upload_images(page, "#photo-files", new=encode_png(100, "photo", capture_number))
        subject_input.fill(get_subject_id(100).upper())
        get_button(page, "Add to gallery").click()
        click_confirm_button(page, button_name)
        expect(page.locator("#enrollment-status")).to_contain_text(f"Added {capture_number} photo")
        expect(subject_input).to_have_value("")
    assert [len(gallery.photos(name)) for name in (get_subject_id(100), get_subject_id(100).upper())] == [2, 1]


def test_closed_enrollment_form_resets_subject_and_drops_accumulate(page, gallery, detector):
    open_enrollment_form(page).fill("typed")
    page.keyboard.press("Escape")
    get_button(page, "Add photos").click()
    get_button(page, "Restore what was here before").click()
    expect(page.locator("#enrollment-subject")).to_have_value("typed")
    page.keyboard.press("Escape")
    expect(open_enrollment_form(page)).to_have_value("")
    drop_images(page, "#enrollment", first=encode_png(160, "photo"))
    drop_images(page, "#enrollment", second=encode_png(161, "photo"))
    expect(page.locator("#choose-photos")).to_contain_text("2 files")
    get_button(page, "Add to gallery").click()
    expect(page.locator("#enrollment-status")).to_have_text("Added 2 photos.")
    assert list_photo_subjects(gallery)[1:3] == ["first", "second"]


def test_dropped_directory_names_subjects_by_subdirectory(page, gallery, detector, tmp_path):
    photo_directory = tmp_path / "photos"
    for subject, seed, capture_index in ("a", 160, 0), ("a", 160, 1), ("b", 161, 0):
        (photo_directory / subject).mkdir(parents=True, exist_ok=True)
        (photo_directory / subject / f"{capture_index}.png").write_bytes(encode_png(seed, "photo", capture_index))
    (photo_directory / "Thumbs.db").write_text("a system file")
    open_enrollment_form(page)
    drop_paths(page, "#choose-photos", photo_directory)
    expect(page.locator("#choose-photos")).to_contain_text("3 files")
    expect(get_button(page, "Add to gallery")).to_be_disabled()
    page.get_by_label("Name each person after").select_option("folder")
    get_button(page, "Add to gallery").click()
    expect(page.locator("#enrollment-status")).to_have_text("Added 3 photos.")
    assert list_photo_subjects(gallery)[1:4] == ["a", "a", "b"]


def test_stopped_enrollment_keeps_failures_and_multiple_faces_prompt_for_selection(page, gallery, detector):
    two_face_pixels = np.hstack([make_picture(seed).source for seed in (160, 161)])
    open_enrollment_form(page)
    invalid_files = {f"bad{index}": b"text" for index in range(20)}
    upload_images(page, "#photo-files", two=encode_image(two_face_pixels, "PNG"), **invalid_files)
    with delay_request(page, "**/api/photos") as wait_for_request:
        get_button(page, "Add to gallery").click()
        wait_for_request()
        get_button(page, "Stop").click()
    expect(page.locator("#enrollment-status")).to_have_text("Added 0 photos, 16 could not be used.")
    expect(page.locator("#choose-photos")).to_contain_text("5 files")
    get_button(page, "Add to gallery").click()
    expect(page.locator("#failures li")).to_have_count(21)
    get_button(page, "Choose a face").click()
    get_button(page, "Face 2").click()
    get_button(page, "Add with these points").click()
    expect(page.locator("#enrollment-status")).to_contain_text("Added 1 photo")
    assert np.allclose(gallery.photos("two")[0].landmarks, ghfr.find_faces(two_face_pixels)[1], atol=0.5)


def test_subject_dialog_edits_moves_renames_merges_and_removes(page, gallery):
    def submit_name(button_name, name):
        get_button(page, button_name).click()
        page.locator("#confirm input").fill(name)
        click_confirm_button(page, "Continue")

    gallery.enroll(make_picture(150, take=1))
    open_subject(page, get_subject_id(150))
    page.locator("#subject-fields").get_by_label("born").fill("1976")
    page.keyboard.press("Escape")
    open_subject(page, get_subject_id(150))
    get_button(page, "Save record").click()
    expect(page.get_by_role("alert")).to_contain_text("Saved the record")
    first_photo, second_photo = gallery.photos(get_subject_id(150))
    assert (first_photo.metadata, second_photo.metadata) == ({"born": "1976"}, {})
    submit_name("Move photo", "other")
    expect(page.locator("#subject-name")).to_have_text("other")
    submit_name("Rename or merge", "renamed")
    expect(page.locator("#subject-name")).to_have_text("renamed")
    assert gallery.photo(first_photo.id).subject == "renamed"
    submit_name("Rename or merge", get_subject_id(150))
    click_confirm_button(page, f"Merge into {get_subject_id(150)}")
    expect(page.locator("#subject-photos .thumbnail")).to_have_count(2)
    get_button(page, "Remove photo").click()
    click_confirm_button(page, "Remove")
    expect(page.locator("#subject-photos .thumbnail")).to_have_count(1)
    assert gallery.photos(get_subject_id(150)) == [replace(second_photo, metadata={"born": "1976"})]


def test_subject_list_applies_metadata_filter(page, gallery):
    for seed in range(100, 112):
        gallery.edit(get_subject_id(seed), {"eyes": "BRO" if seed < 103 else "BLU"})
    page.reload()
    open_tab(page, "Gallery")
    get_button(page, "Filters").click()
    get_button(page.locator("#subjects-filters"), "brown").click()
    expect(page.locator("#subjects-count")).to_have_text("6 people with eyes=brown")  # three have no value


def test_label_warnings_show_both_photos_until_resolved(page, gallery, default_model):
    gallery.rebuild(default_model)
    gallery.enroll(
        [replace(make_picture(160), subject=get_subject_id(101)), replace(make_picture(102, take=1), subject="alias")]
    )
    page.reload()
    open_tab(page, "Doubts")
    alias_warning = page.locator(".panel", has_text="like one person")
    mismatch_warning = page.locator(".panel", has_text="under one name")
    expect(alias_warning.locator("img")).to_have_count(2)
    get_button(alias_warning, "Keep this name for both").last.click()
    click_confirm_button(page, "Merge")
    expect(page.locator(".panel")).to_have_count(1)
    get_button(mismatch_warning, "Same person").click()
    expect(page.locator("#label-warnings")).to_have_text("There is nothing to decide.")
    assert (len(gallery.photos(get_subject_id(102))), gallery.photos("alias"), gallery.doubts()) == (2, [], [])


def test_sync_preview_is_applied_and_gallery_is_checked_and_backed_up(page, gallery, tmp_path):
    gallery.sync(write_faces(tmp_path / "first.csv", [(160, "photo"), (161, "photo")]))
    manifest_path = write_faces(tmp_path / "second.csv", [(161, "photo"), (162, "photo")])
    page.reload()
    open_tab(page, "Gallery")
    get_button(page, "Sync an export").click()
    page.set_input_files("#export-file", manifest_path)
    expect(page.locator("#sync-result")).to_contain_text("1 to add")
    expect(page.locator("#sync-result tr").first).to_contain_text(f"Has left{get_subject_id(160)}")
    assert not gallery.photos(get_subject_id(162))
    page.get_by_label("Erase those who have left").check()
    expect(page.locator("#sync-result tr").first).to_contain_text(f"Erase{get_subject_id(160)}")
    get_button(page, "Apply").click()
    click_confirm_button(page, "Remove")
    expect(page.locator("#sync-result")).to_contain_text("Done")
    assert list_photo_subjects(gallery)[-3:] == [get_subject_id(151), get_subject_id(161), get_subject_id(162)]

    page.keyboard.press("Escape")
    get_button(page, "Back up or check").click()
    get_button(page, "Check").click()
    expect(page.locator("#maintenance-output")).to_have_text("The gallery is whole.")
    with tarfile.open(download_file(page, "Save backup").path()) as archive:
        assert "gallery/catalogue.sqlite" in archive.getnames()
