"""The lifecycle of a case in Chromium, and the failures and user errors that must lose no data."""

import csv
import zipfile
from dataclasses import replace

import numpy as np
import pypdfium2
import pytest
from playwright.sync_api import expect

import ghfr
from ghfr.runtime.server_url import build_server_url
from support.browser_driver import (
    click_confirm_button,
    click_landmarks,
    count_overflowing_panes,
    download_file,
    get_button,
    get_scores,
    get_top_subject,
    open_tab,
    paint_over_mouth,
    run_search,
    to_screen_position,
    upload_images,
    upload_two_face_probe,
    wait_until_saved,
)
from support.http_server import TOKEN, encode_png, run_server
from support.synthetic_data import get_subject_id, make_picture

pytestmark = pytest.mark.slow


def get_star_button(page, seed):
    return get_button(page, f"Shortlist {get_subject_id(seed)}")


def capture_editor_canvas(page):
    return page.locator("#probe-editor canvas").evaluate("canvas => canvas.toDataURL()")


def test_case_survives_restart_review_and_alert_through_export(gallery, open_page):
    tokens = [ghfr.Users(gallery).add(name) for name in ("first", "second")]
    with run_server(gallery) as port:
        page = open_page(build_server_url(port, tokens[0]))
        open_tab(page, "Cases")
        get_button(page, "New case").click()
        page.get_by_label("Case reference").fill("C-17")
        page.keyboard.press("Enter")
        expect(page.locator("#results-placeholder")).to_contain_text("stored in the case C-17")
        run_search(page, 150)
        paint_over_mouth(page, 150)
        expect(page.locator("#summary")).to_contain_text("ignoring paint")
        scores = get_scores(page)
        get_star_button(page, 105).click()
        wait_until_saved(page)
    page.get_by_label("Notes on the case").fill("Typed while it was down")
    expect(page.locator("#save-error")).to_contain_text("does not answer")

    with run_server(ghfr.Gallery(gallery.path), port):
        wait_until_saved(page)
        page.reload()
        assert get_scores(page) == scores
        expect(page.get_by_label("Notes on the case")).to_have_value("Typed while it was down")
        expect(page.locator("#search-count")).to_contain_text("2 searches tried")
        get_button(page, "Shortlist and report 1").click()
        page.get_by_label(f"Note on {get_subject_id(105)}").fill("First view")
        get_button(page, "Ask a second examiner").click()
        click_confirm_button(page, "Ask")
        expect(page.locator("#case-reviews")).to_contain_text("second has been asked")

        reviewer_page = open_page(build_server_url(port, tokens[1]))
        responses = []
        reviewer_page.on("response", lambda response: responses.append(response))
        open_tab(reviewer_page, "Gallery")
        expect(get_button(reviewer_page, "Add photos")).to_be_hidden()
        open_tab(reviewer_page, "Cases")
        get_button(reviewer_page, "Review C-17").click()
        reviewer_page.get_by_label(f"Your view of {get_subject_id(105)}").fill("Second view")
        get_button(reviewer_page, "Give my view").click()
        expect(reviewer_page.locator("#review-error")).to_have_text("Give a verdict on everyone first.")
        get_button(reviewer_page, "Cannot say").click()
        api_bodies = [response.body() for response in responses[:] if "/api/" in response.url]
        assert not any(text in body for body in api_bodies for text in (b"First view", b'"score"', b'"rank"'))
        get_button(reviewer_page, "Give my view").click()
        click_confirm_button(reviewer_page, "Give it")
        assert get_scores(reviewer_page) == scores
        expect(page.locator(".opinion")).to_contain_text("second: Cannot say")

        gallery.enroll(make_picture(150))
        page.keyboard.press("Escape")
        open_tab(page, "Cases")
        get_button(page, "Check new photos").click()
        expect(page.locator("#alerts")).to_contain_text(f"{get_subject_id(150)} is new in the top ten of C-17")
        get_button(page, f"Search again for {get_subject_id(150)}").click()
        expect(page.locator("#candidates .name").first).to_have_text(get_subject_id(150))
        get_button(page, "Shortlist and report 1").click()
        with zipfile.ZipFile(download_file(page, "Export for disclosure").path()) as archive:
            report_html = archive.read("report.html").decode()
            log_rows = csv.DictReader(archive.read("log.csv").decode().splitlines())
            assert archive.read("probes/1-sketch.png") == encode_png(150)
        assert all(text in report_html for text in ("First view", "Second view", "without having opened", "3 searches"))
        assert ("second", "case review") in [(row["user"], row["action"]) for row in log_rows]

        page.keyboard.press("Escape")
        open_tab(page, "Cases")
        get_button(page, "Close C-17").click()
        expect(reviewer_page.locator("#save-status")).to_have_text("Closed")
        get_button(page, "Delete C-17").click()
        click_confirm_button(page, "Delete")
        expect(page.locator("#cases")).to_have_text("There are no cases yet.")


def test_reauthentication_saves_notes_typed_while_locked(gallery, open_page):
    with run_server(gallery) as port:
        page = open_page(build_server_url(port, TOKEN))
        run_search(page, 101)
        assert not (gallery.path / "cases.sqlite").exists()
        get_star_button(page, 101).click()
        wait_until_saved(page)
    page.get_by_label("Notes on the case").fill("Kept")
    with run_server(gallery, port, "another"):
        page.get_by_label("New link").fill(build_server_url(port, "another"))
        get_button(page, "Unlock").click()
        wait_until_saved(page)
        assert ghfr.Cases(gallery).open(1).read().notes == "Kept"
    with run_server(gallery, port, "a third"):
        page.reload()
        expect(page.get_by_text("This workbench is locked")).to_be_visible()


def test_concurrent_edits_by_two_users_are_merged(page, port, open_page, gallery):
    run_search(page, 101)
    get_star_button(page, 101).click()
    expect(page.locator("#summary")).to_contain_text("search 1")
    second_page = open_page(f"{build_server_url(port, TOKEN)}#case/1")
    get_scores(second_page)
    for user_page, text, seed in (page, "one", 102), (second_page, "two", 103):
        user_page.get_by_label("Notes on the case").press_sequentially(text)
        get_star_button(user_page, seed).click()
    for user_page in page, second_page:
        expect(user_page.locator(".star[aria-pressed=true]")).to_have_count(3)
    notes = ghfr.Cases(gallery).open(1).read().notes
    assert sorted(notes.replace("\n", "")) == sorted("onetwo")
    expect(page.get_by_label("Notes on the case")).to_have_value(notes)


def test_caret_stays_in_its_line_when_remote_edit_inserts_above(page, gallery):
    run_search(page, 101)
    notes_field = page.get_by_label("Notes on the case")
    notes_field.press_sequentially("First:\nSecond: sure")
    expect(page.locator("#summary")).to_contain_text("search 1")
    ghfr.Cases(gallery).open(1).edit(notes="Title\nFirst: saw little", before="First:")
    expect(notes_field).to_have_value("Title\nFirst: saw little\nSecond: sure")
    page.keyboard.type(" of it")
    expect(notes_field).to_have_value("Title\nFirst: saw little\nSecond: sure of it")


@pytest.mark.parametrize("should_reload", [False, True])
def test_second_face_does_not_inherit_shortlist(page, gallery, detector, should_reload):
    upload_two_face_probe(page)
    first_subject = get_top_subject(page)
    page.locator(".star").first.click()
    expect(page.locator("#summary")).to_contain_text("search 1")
    if should_reload:
        page.reload()
    get_button(page, "Face 2").click()
    expect(page.locator("#summary")).to_contain_text("search 2")
    assert {first_subject, get_top_subject(page)} == {get_subject_id(103), get_subject_id(104)}
    expect(page.locator(".star[aria-pressed=true]")).to_have_count(0)
    get_button(page, "Face 1").click()
    expect(page.locator(".star[aria-pressed=true]")).to_have_count(1)
    assert [probe.name for probe in ghfr.Cases(gallery).open(1).read().probes] == ["two.png"] * 2


def test_renamed_probe_file_is_searched_and_blocked_download_is_not_reported_saved(port, open_page, tmp_path):
    page = open_page(build_server_url(port, TOKEN), accept_downloads=False)
    expect(get_button(page, "Choose files")).to_be_visible()
    probe_path = tmp_path / "sketch.png"
    probe_path.write_bytes(encode_png(101))
    page.set_input_files("#probe-files", probe_path)
    expect(page.locator(".prompt")).to_be_visible()
    probe_path.rename(tmp_path / "other.png")
    click_landmarks(page, make_picture(101, "sketch").landmarks)
    assert get_top_subject(page) == get_subject_id(101)
    get_button(page, "Shortlist and report").click()
    assert download_file(page, "Save report").failure()
    expect(page.locator("#toast")).to_have_text("Check that case-report.html is among your browser's downloads.")


def test_undo_reverts_paint_landmarks_and_removal(page):
    unmasked_scores = run_search(page, 150)
    min_birth_year = page.locator("#filters").get_by_label("born from")
    min_birth_year.press_sequentially("1980\n")
    expect(page.locator("#summary")).to_contain_text("removed 1")
    min_birth_year.press("Control+a")
    min_birth_year.press("Backspace")
    paint_over_mouth(page, 150)
    expect(page.locator("#summary")).to_contain_text("ignoring paint")
    page.keyboard.press("Control+z")
    expect(page.locator("#summary")).not_to_contain_text("paint")
    assert (get_scores(page), min_birth_year.input_value()) == (unmasked_scores, "")

    get_button(page, "Points").click()
    initial_canvas = capture_editor_canvas(page)
    get_button(page, "Place anew").click()
    get_button(page, "Undo").click()
    expect(page.locator("#probe-editor .landmark:not(.next):visible")).to_have_count(5)
    assert page.evaluate("() => document.activeElement.closest('#probe-editor') !== null")
    get_button(page, "Remove").first.click()
    get_button(page, "Undo removing sketch.png").click()
    assert (get_scores(page), capture_editor_canvas(page)) == (unmasked_scores, initial_canvas)
    get_button(page, "hair").click()
    get_scores(page)
    assert capture_editor_canvas(page) != initial_canvas


def test_filter_commit_keeps_click_and_probe_switch_resets_scroll(page):
    run_search(page, 101, "a")
    page.locator("#filters").get_by_label("born to").press_sequentially("1980")
    get_star_button(page, 101).click(delay=700)
    expect(get_star_button(page, 101)).to_have_attribute("aria-pressed", "true")
    run_search(page, 102, "b")
    expect(page.locator("#filters").get_by_label("born to")).to_have_value("")
    page.set_viewport_size({"width": 900, "height": 500})
    page.locator("#candidates .card-button").last.scroll_into_view_if_needed()
    get_button(page, "a.png").click()
    expect(page.locator("#candidates .card-button").first).to_be_in_viewport()
    expect(page.locator("#filters").get_by_label("born to")).to_have_value("1980")


def test_keyboard_and_back_button_operate_workbench(page, gallery):
    upload_images(page, "#probe-files", sketch=encode_png(104))
    expect(page.locator("#probe-editor .prompt")).to_be_visible()
    get_button(page, "Rotate").focus()
    page.keyboard.press("Tab")
    cursor_position = to_screen_position(page, (119.5, 149.5))
    for point in make_picture(104, "sketch").landmarks:
        step_counts = np.rint((to_screen_position(page, point) - cursor_position) / 10).astype(int)
        for step_count, directions in zip(step_counts, (("Left", "Right"), ("Up", "Down")), strict=True):
            for _ in range(abs(step_count)):
                page.keyboard.press(f"Shift+Arrow{directions[int(step_count > 0)]}")
        page.keyboard.press("Enter")
        cursor_position += 10 * step_counts
    assert get_top_subject(page) == get_subject_id(104)
    page.locator("#candidates .card-button").first.press("Enter")
    page.keyboard.type("nnote")
    page.keyboard.press("Escape")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#compare-position")).to_have_text("2 of 15")
    page.keyboard.press("Escape")
    wait_until_saved(page)
    assert ghfr.Cases(gallery).open(1).read().shortlist[0].note == "note"

    for _ in range(50):
        gallery.log_export("list")
    open_tab(page, "Audit log")
    get_button(page, "Next page").press("Enter")
    expect(get_button(page, "Previous page")).to_be_focused()
    open_tab(page, "Gallery")
    for close_dialog in lambda: page.keyboard.press("Escape"), lambda: page.evaluate("() => history.back()"):
        get_button(page, "Add photos").click()
        close_dialog()
        expect(page.locator("#enrollment")).to_be_hidden()
        expect(page.locator("#gallery-view")).to_be_visible()
    page.evaluate("() => history.back()")
    expect(page.locator("#log-view")).to_be_visible()


def test_duplicate_reference_and_oversized_combination_show_errors(page, gallery):
    case = ghfr.Cases(gallery).start("taken")
    for index in range(17):
        case.add(replace(make_picture(100, "sketch"), label=f"{index}.png"))
    open_tab(page, "Cases")
    get_button(page, "New case").click()
    page.get_by_label("Case reference").fill("TAKEN")
    click_confirm_button(page, "Start")
    expect(page.locator("#confirm .error")).to_have_text("Another case has this reference.")
    click_confirm_button(page, "Cancel")
    get_button(page, "Open taken").click()
    get_button(page, "Combine pictures").click()
    for checkbox in page.locator("#confirm input").all():
        checkbox.check()
    click_confirm_button(page, "Combine")
    expect(page.locator("#confirm .error")).to_have_text("Choose up to 16, not 17 pictures.")


@pytest.mark.parametrize("width", [390, 600])
def test_narrow_viewport_has_no_horizontal_scroll_and_printed_pages_name_case(page, gallery, tmp_path, width):
    case = ghfr.Cases(gallery).start("C-17")
    case.shortlist(case.search(make_picture(103, "sketch"), ignore="hair").probe, 4, "note")
    page.set_viewport_size({"width": width, "height": 800})
    for tab_name, row_selector in ("Cases", "#cases li"), ("Audit log", "#log-entries tr"):
        open_tab(page, tab_name)
        expect(page.locator(row_selector).first).to_be_visible()
        assert count_overflowing_panes(page) == 0
    ghfr.export_case(tmp_path / "report.html", case)
    page.goto((tmp_path / "report.html").as_uri())
    assert count_overflowing_panes(page) == 0
    page_texts = [pdf_page.get_textpage().get_text_range() for pdf_page in pypdfium2.PdfDocument(page.pdf())]
    assert len(page_texts) > 2
    assert all("Case C-17" in text for text in page_texts)
