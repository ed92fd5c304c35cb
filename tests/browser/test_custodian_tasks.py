"""A custodian's dialogs in Chromium: sync previews, unsaved records, name collisions and small viewports."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

import ghfr
from ghfr.demo.runner import write_faces
from support.browser_driver import (
    click_confirm_button,
    click_landmarks,
    count_overflowing_panes,
    delay_request,
    get_button,
    make_faint_page,
    open_enrollment_form,
    open_subject,
    open_tab,
    run_search,
    upload_images,
)
from support.http_server import encode_png
from support.image_formats import encode_multipage
from support.synthetic_data import get_subject_id, make_picture

pytestmark = pytest.mark.slow


@pytest.fixture
def manifest_path(page, gallery, tmp_path):
    """A manifest that no longer lists the enrolled subject 160. The sync dialog is open."""
    gallery.sync(write_faces(tmp_path / "first.csv", [(160, "photo"), (161, "photo")]))
    open_tab(page, "Gallery")
    get_button(page, "Sync an export").click()
    return write_faces(tmp_path / "second.csv", [(161, "photo")])


@pytest.mark.parametrize("remove_missing", [True, False])
def test_sync_ignores_response_to_outdated_preview(page, gallery, manifest_path, remove_missing):
    checkbox = page.get_by_label("Erase those who have left the")
    first_row = page.locator("#sync-result tr").first
    expected_row = f"{'Erase' if remove_missing else 'Has left'}{get_subject_id(160)}"
    checkbox.set_checked(not remove_missing)
    with delay_request(page, "**/api/sync") as wait_for_request:
        page.set_input_files("#export-file", manifest_path)
        wait_for_request()
        checkbox.set_checked(remove_missing)
        expect(first_row).to_contain_text(expected_row)
    page.wait_for_function("() => performance.getEntriesByName(new URL('api/sync', location).href).length === 2")
    get_button(page, "Apply").click()
    if remove_missing:
        expect(page.locator("#confirm")).to_contain_text(get_subject_id(160))
        assert gallery.photos(get_subject_id(160))
        click_confirm_button(page, "Remove")
    expect(page.locator("#sync-result")).to_contain_text("Done")
    expect(first_row).to_contain_text(expected_row)
    assert bool(gallery.photos(get_subject_id(160))) != remove_missing


def test_sync_applies_nothing_after_gallery_or_option_changes(page, gallery, manifest_path, tmp_path):
    page.get_by_label("Erase those who have left the").check()
    page.set_input_files("#export-file", manifest_path)
    get_button(page, "Apply").click()
    gallery.sync(write_faces(tmp_path / "third.csv", [(160, "photo"), (161, "photo"), (162, "photo")]))
    click_confirm_button(page, "Remove")
    expect(page.locator("#sync-result")).to_contain_text("Nothing was applied")
    expect(page.locator("#sync-result")).to_contain_text(f"Erase{get_subject_id(162)}")
    assert gallery.info()["people"] == 18
    page.get_by_label("Column of people").fill("absent")
    assert get_button(page, "Apply").is_disabled()


def test_sync_lists_retained_photo_as_kept(page, gallery, manifest_path):
    checkbox = page.get_by_label("Erase those who have left the")
    report = page.locator("#sync-result")
    manifest_path = manifest_path.with_name("first.csv")
    (photo,) = gallery.photos(get_subject_id(160))
    (manifest_path.parent / photo.image).write_bytes(encode_png(162, "photo"))
    checkbox.check()
    page.set_input_files("#export-file", manifest_path)
    expect(report).to_contain_text("erased unless its replacement is in doubt")
    get_button(page, "Apply").click()
    expect(page.locator("#confirm-text")).to_have_text(
        "1 replaced photo will be erased unless its replacement is in doubt."
    )
    click_confirm_button(page, "Remove")
    expect(report).to_contain_text("Done")
    expect(report.locator("tr").first).to_contain_text(f"Kept{get_subject_id(160)}")
    assert photo.id in [stored_photo.id for stored_photo in gallery.photos(get_subject_id(160))]
    checkbox.uncheck()
    expect(report).to_contain_text("Nothing has changed yet")
    expect(report.locator("td:first-child")).to_have_text(["Kept"])


def test_multi_page_file_keeps_pages_until_enrolled_or_dismissed(page, gallery, detector):
    faint_page = make_faint_page()
    open_enrollment_form(page).fill("scanned")
    upload_images(page, "#photo-files", scan=encode_multipage("TIFF", make_picture(160).source, faint_page, faint_page))
    get_button(page, "Add to gallery").click()
    get_button(page.locator("#page-picker"), "Cancel").click()
    get_button(page, "Choose pages").click()
    for label in "Page 2", "Page 3":
        page.get_by_label(label).check()
    assert not gallery.photos("scanned")
    get_button(page, "Open 3 pages").click()
    get_button(page, "Add with these points").click()
    expect(page.locator("#landmark-dialog-name")).to_have_text("scan.png (page 2)")
    page.keyboard.press("Escape")
    expect(page.locator("#failures")).to_contain_text("Not added yet: page 2, page 3.")
    get_button(page, "Choose pages").click()
    click_landmarks(page, make_picture(160).landmarks, "#landmark-dialog-editor")
    get_button(page, "Add with these points").click()
    expect(page.locator("#landmark-dialog-name")).to_have_text("scan.png (page 3)")
    get_button(page, "Dismiss this page").click()
    expect(page.locator("#enrollment-status")).to_contain_text("Added 2 photos")
    expect(page.locator("#failures li")).to_have_count(0)
    assert len(gallery.photos("scanned")) == 2

    documents_by_format = {
        file_format: encode_multipage(file_format, make_picture(seed).source, faint_page)
        for file_format, seed in (("PDF", 161), ("TIFF", 162))
    }
    upload_images(page, "#photo-files", single=encode_png(163, "photo"), **documents_by_format)
    get_button(page, "Add to gallery").click()
    expect(page.locator("#enrollment-status")).to_contain_text("2 files still to review")
    assert [len(gallery.photos(name)) for name in ("single", *documents_by_format)] == [1, 0, 0]
    get_button(page, "Add the detected face of all 2 multi-page files").click()
    expect(page.locator("#enrollment-status")).to_contain_text("Added 5 photos")

    upload_images(
        page, "#photo-files", pair=encode_multipage("PDF", make_picture(164).source, make_picture(165).source)
    )
    get_button(page, "Add to gallery").click()
    for page_number in 1, 2:
        expect(page.locator("#landmark-dialog-name")).to_have_text(f"pair.png (page {page_number})")
        get_button(page, "Add with these points").click()
    expect(page.locator("#landmark-dialog")).to_be_hidden()
    expect(page.locator("#failures strong")).to_have_text(["pair.png (page 2)"])
    assert len(gallery.photos("pair")) == 1  # the file's stem alone does not join page 2 to page 1's subject


def test_record_draft_is_marked_until_saved_with_new_column(page, gallery):
    gallery.edit(get_subject_id(150), {"height": "180"})
    open_subject(page, get_subject_id(150))
    page.get_by_label("New column").fill("weight")
    page.keyboard.press("Enter")
    page.keyboard.type("80")
    get_button(page, "tip of the nose").press("Shift+ArrowDown")
    page.keyboard.press("Escape")
    card = page.locator("#subjects .card", has_text=get_subject_id(150))
    expect(card.get_by_text("Unsaved changes")).to_be_visible()
    card.click()
    expect(page.locator("#record-unsaved")).to_be_visible()
    expect(page.locator("#landmarks-unsaved")).to_be_visible()
    expect(page.locator("#subject-fields .unsaved")).to_have_value("80")

    with delay_request(page, "**/api/records") as wait_for_request:
        get_button(page, "Save record").click()
        wait_for_request()
        page.locator("#subject-fields").get_by_label("born").fill("1976")
    expect(page.locator("#subject-notices")).to_contain_text("'height' is a separate one")
    assert gallery.photos(get_subject_id(150))[0].metadata == {"born": "1975", "height": "180", "weight": "80"}
    expect(page.locator("#subject-fields .unsaved")).to_have_value("1976")
    get_button(page, "Discard").click()
    page.keyboard.press("Control+z")
    expect(page.locator("#landmarks-unsaved")).to_be_hidden()
    expect(card.get_by_text("Unsaved changes")).to_be_hidden()
    page.keyboard.press("Control+Shift+z")
    expect(page.locator("#landmarks-unsaved")).to_be_visible()


def test_undo_correction_preserves_another_users_later_correction(page, gallery):
    landmarks = make_picture(100).landmarks
    gallery.correct(1, landmarks + 2)
    open_subject(page, get_subject_id(100))
    expect(get_button(page, "Undo last correction")).to_be_visible()
    gallery.correct(1, landmarks + 4)
    get_button(page, "Undo last correction").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was undone")
    assert np.allclose(gallery.photo(1).landmarks, landmarks + 4)


def test_name_collision_shows_both_faces_and_accepts_another_name(page, gallery, detector):
    open_enrollment_form(page)
    upload_images(page, "#photo-files", **{get_subject_id(100): encode_png(160, "photo")})
    get_button(page, "Add to gallery").click()
    get_button(page, "Decide").click()
    for taken_name, next_name in (get_subject_id(100), get_subject_id(101)), (get_subject_id(101), "unused"):
        expect(page.locator("#confirm").get_by_role("img", name=f"{get_subject_id(100)}.png")).to_be_visible()
        expect(page.locator("#confirm").get_by_role("img", name=taken_name, exact=True)).to_be_visible()
        click_confirm_button(page, "Give another name")
        page.locator("#confirm input").fill(next_name)
        click_confirm_button(page, "Continue")
    expect(page.locator("#enrollment-status")).to_have_text("Added 1 photo.")
    assert [len(gallery.photos(name)) for name in (get_subject_id(100), get_subject_id(101), "unused")] == [1, 1, 1]


def test_text_search_ignores_diacritics_and_word_order(page, gallery):
    gallery.rename(get_subject_id(100), "Tést Sübject")
    for reference in "Tést Cäse", "other":
        ghfr.Cases(gallery).start(reference)
    open_tab(page, "Gallery")
    page.get_by_label("Find by name").fill("subject test")
    expect(page.locator("#subjects .name")).to_have_text(["Tést Sübject"])
    open_tab(page, "Cases")
    page.get_by_label("Find a case").fill("case test")
    expect(page.locator("#cases strong")).to_have_text(["Tést Cäse"])
    open_tab(page, "Audit log")
    page.locator("#log-filters").get_by_label("Person").fill("subject test")
    page.keyboard.press("Tab")
    get_button(page, "Tést Sübject").click()
    expect(page.locator("#log-entries strong").first).to_have_text("rename")


def test_controls_do_not_overlap_in_small_viewports(page, gallery):
    gallery.edit(get_subject_id(100), {f"column_{letter}": "value" for letter in "abcdef"})
    run_search(page, 101)
    page.set_viewport_size({"width": 360, "height": 740})
    page.locator("#candidates .card-button").first.click()
    wipe_box, map_box = (page.locator(selector).bounding_box() for selector in ("#wipe-mode", "#compare-map"))
    assert wipe_box["x"] + wipe_box["width"] <= map_box["x"] or wipe_box["y"] + wipe_box["height"] <= map_box["y"]
    page.keyboard.press("Escape")
    gallery.enroll(replace(make_picture(101), subject="copy"))
    open_tab(page, "Doubts")
    expect(page.locator(".panel")).to_be_visible()
    assert count_overflowing_panes(page) == 0

    page.set_viewport_size({"width": 1280, "height": 800})
    open_enrollment_form(page)
    upload_images(page, "#photo-files", **{f"bad{index}": b"text" for index in range(12)})
    get_button(page, "Add to gallery").click()
    expect(page.locator("#failures li")).to_have_count(12)
    assert page.locator("#choose-photos").evaluate("zone => zone.scrollHeight <= zone.clientHeight")
