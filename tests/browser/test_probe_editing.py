"""Editing probes in Chromium: undo history, several faces, multi-page files, focus and shared images."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

import ghfr
from support.browser_driver import (
    click_confirm_button,
    click_landmarks,
    drag_in_editor,
    get_button,
    get_scores,
    get_top_subject,
    make_faint_page,
    open_tab,
    paint_over_mouth,
    run_search,
    to_screen_position,
    upload_images,
    upload_two_face_probe,
    wait_until_saved,
)
from support.image_formats import encode_multipage
from support.synthetic_data import get_subject_id, make_picture

pytestmark = pytest.mark.slow


def search_two_face_probe(page):
    """Upload an image of two sketches, and return the subjects of Face 1 and Face 2."""
    upload_two_face_probe(page)
    first_subject = get_top_subject(page)
    (second_subject,) = {get_subject_id(103), get_subject_id(104)} - {first_subject}
    return first_subject, second_subject


def get_shortlisted_pairs(gallery):
    """Return each shortlisted subject with the top candidate of its probe's stored settings."""
    case = ghfr.Cases(gallery).open(1)
    return [(entry.subject, case.run(entry.probe).result.candidates[0].subject) for entry in case.read().shortlist]


def test_second_face_has_separate_filters_history_and_shortlist(page, gallery, detector):
    _, second_subject = search_two_face_probe(page)
    max_birth_year = page.locator("#filters").get_by_label("born to")
    max_birth_year.fill("1980")
    get_button(page, "hair").click()
    get_button(page, "Face 2").click()
    expect(page.locator("#candidates .name").first).to_have_text(second_subject)
    expect(max_birth_year).to_have_value("")
    expect(get_button(page, "hair")).to_have_attribute("aria-pressed", "false")
    get_button(page, f"Shortlist {second_subject}").click()
    page.keyboard.press("Control+z")
    wait_until_saved(page)
    assert get_shortlisted_pairs(gallery) == [(second_subject, second_subject)]
    get_button(page, "Face 1").click()
    expect(max_birth_year).to_have_value("1980")


def test_landmarks_on_another_face_create_probe_without_shortlist(page, gallery):
    def click_face_landmarks(face_index):
        seed = 103 + face_index
        for point in make_picture(seed, "sketch").landmarks + np.array([240 * face_index, 0]):
            page.mouse.click(*to_screen_position(page, point, image_size=(480, 300)))
        expect(page.locator("#candidates .name").first).to_have_text(get_subject_id(seed))

    upload_two_face_probe(page)
    expect(page.locator("#probe-editor .prompt")).to_be_visible()
    click_face_landmarks(0)
    get_button(page, "Place anew").click()
    click_face_landmarks(1)
    get_button(page, f"Shortlist {get_subject_id(104)}").click()
    expect(get_button(page, "Undo")).to_be_disabled()
    page.keyboard.press("Control+z")
    get_button(page, "Place anew").click()
    click_face_landmarks(0)
    expect(page.locator("#probe-name")).to_have_text("two.png (face 2)")
    expect(page.locator(".star[aria-pressed=true]")).to_have_count(0)
    wait_until_saved(page)
    assert get_shortlisted_pairs(gallery) == [(get_subject_id(104), get_subject_id(104))]
    get_button(page, "Mark another face").click()
    expect(page.locator("#probe-name")).to_have_text("two.png (face 3)")
    expect(page.locator("#probe-editor .prompt")).to_contain_text("1 of 5")


def test_combination_of_two_faces_in_one_image_averages_scores(page, gallery, detector):
    first_subject, _ = search_two_face_probe(page)
    first_scores = get_scores(page)
    get_button(page, f"Shortlist {first_subject}").click()
    expect(page.locator("#summary")).to_contain_text("search 1")
    page.reload()
    get_button(page, "Combine pictures").click()
    for face_number in 1, 2:
        page.locator("#confirm").get_by_label(f"two.png (face {face_number})").check()
    click_confirm_button(page, "Combine")
    expect(page.locator("#summary")).to_contain_text("2 probes as one person")
    combined_scores = get_scores(page)
    get_button(page.locator("#probes"), "two.png (face 2)").click()
    expected_scores = {subject: (first_scores[subject] + score) / 2 for subject, score in get_scores(page).items()}
    assert combined_scores == pytest.approx(expected_scores, abs=0.0011)


def test_undo_and_redo_cover_landmarks_regions_paint_and_filters(page):
    landmarks = make_picture(150, "sketch").landmarks
    scores_by_step = [run_search(page, 150)]
    drag_in_editor(page, landmarks[0], landmarks[0] - 8)
    scores_by_step.append(get_scores(page))
    get_button(page, "hair").click()
    scores_by_step.append(get_scores(page))
    paint_over_mouth(page, 150)
    scores_by_step.append(get_scores(page))
    min_birth_year = page.locator("#filters").get_by_label("born from")
    min_birth_year.fill("1980")
    min_birth_year.press("Enter")
    scores_by_step.append(get_scores(page))
    assert len(set(map(str, scores_by_step))) == 5

    for shortcut, step in (
        ("Control+z", 3),
        ("Control+z", 2),
        ("Control+Shift+z", 3),
        ("Control+y", 4),
        ("Control+z", 3),
    ):
        page.keyboard.press(shortcut)
        assert get_scores(page) == scores_by_step[step]
    expect(min_birth_year).to_have_value("")
    for button_name, step in ("Undo", 2), ("Undo", 1), ("Undo", 0), ("Redo", 1):
        get_button(page, button_name).click()
        assert get_scores(page) == scores_by_step[step]
    get_button(page, "chin").click()
    expect(get_button(page, "Redo")).to_be_disabled()


def test_undo_preserves_another_users_edit(page, gallery):
    run_search(page, 101)
    get_button(page, "hair").click()
    get_button(page, f"Shortlist {get_subject_id(101)}").click()
    expect(page.locator("#summary")).to_contain_text("search 1")
    case = ghfr.Cases(gallery).open(1)
    case.change(1, {"ignore": ["hair", "chin"]})
    expect(get_button(page, "chin")).to_have_attribute("aria-pressed", "true")
    get_button(page, "Undo").click()
    expect(page.locator("#summary")).to_contain_text("ignoring chin")
    assert case.read().probes[0].settings["ignore"] == ["chin"]


@pytest.mark.parametrize("file_format", ["PDF", "TIFF"])
def test_page_picker_opens_page_without_detected_face(page, detector, file_format):
    content = encode_multipage(file_format, make_picture(103).source, make_faint_page())
    upload_images(page, "#probe-files", scan=content)
    expect(page.locator("#page-tiles img")).to_have_count(2)
    get_button(page, "Cancel").click()
    expect(page.locator("#results-placeholder")).to_contain_text("Drop a sketch here")
    expect(page.locator("#probes .thumbnail")).to_have_count(0)

    upload_images(page, "#probe-files", scan=content)
    get_button(page, "Open 1 page").click()
    get_button(page, f"Shortlist {get_subject_id(103)}").click()
    expect(page.locator("#summary")).to_contain_text("search 1")
    page.reload()
    get_button(page, "Other pages").click()
    page.get_by_label("Page 2").check()
    get_button(page, "Open 1 page").click()
    expect(page.locator("#probe-name")).to_have_text("scan.png (page 2)")
    click_landmarks(page, make_picture(103).landmarks)
    expect(page.locator("#summary")).to_contain_text("search 2")


def test_page_picker_opens_last_page_beyond_detection_limit(page):
    blank_pages = [np.full((40, 40, 3), intensity, np.uint8) for intensity in range(51)]
    upload_images(page, "#probe-files", scan=encode_multipage("TIFF", *blank_pages))
    for last_page in 12, 24, 36, 48:
        expect(page.locator("#page-picker-pagination")).to_contain_text(f"{last_page} of 51")
        get_button(page, "Next page").click()
    page.get_by_label("Page 51").check()
    get_button(page, "Open 1 page").click()
    expect(page.locator("#probe-name")).to_have_text("scan.png (page 51)")


def test_shortcuts_work_after_focused_control_is_hidden_or_disabled(page):
    run_search(page, 101)
    page.locator("#candidates .card-button").nth(1).click()
    page.keyboard.press("w")
    page.locator("#wipe").focus()
    page.keyboard.press("w")
    expect(page.locator("#wipe")).to_be_hidden()
    page.evaluate("() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#compare-position")).to_have_text("3 of 15")
    get_button(page, "Previous candidate").dblclick()
    expect(get_button(page, "Previous candidate")).to_be_disabled()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#compare-position")).to_have_text("2 of 15")


def test_shared_image_card_names_all_subjects(page, gallery):
    gallery.enroll(replace(make_picture(101), subject=subject) for subject in ("copy-a", "copy-b"))
    assert len(run_search(page, 101)) == 15
    card = page.locator("#candidates .card").first
    expect(card).to_contain_text(get_subject_id(101))
    expect(card.locator(".shared-image")).to_have_text("Same image as copy-a, copy-b")
    card.locator(".card-button").click()
    get_button(page, "copy-b").click()
    page.keyboard.press("s")
    page.keyboard.press("Escape")
    expect(card.locator(".star")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#summary")).to_contain_text("search 1")
    get_button(page, "Shortlist and report 1").click()
    expect(page.locator("#shortlist")).to_contain_text("copy-b rank 1")
    expect(page.locator("#shortlist .shared-image")).to_have_text(f"Same image as {get_subject_id(101)}, copy-a")
    page.keyboard.press("Escape")
    gallery.remove(get_subject_id(101))
    expect(card.locator(".name")).to_have_text("copy-a")
    expect(card.locator(".shared-image")).to_have_text("Same image as copy-b")
    gallery.enroll(replace(make_picture(101), subject="copy-c"))
    open_tab(page, "Doubts")
    expect(page.locator(".panel", has_text="copy-c")).to_contain_text("One image is under different names")
