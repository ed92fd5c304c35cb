"""The search view in Chromium. Only tests that use the `detector` fixture have a face detector."""

import csv
import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from playwright.sync_api import expect

import ghfr
from ghfr.gallery.storage import audit_log
from ghfr.inputs.images.reader import encode_image
from support.browser_driver import (
    MARKUP_NAME,
    click_confirm_button,
    click_landmarks,
    download_file,
    drag_in_editor,
    get_button,
    get_scores,
    get_top_subject,
    paint_over_mouth,
    run_search,
    upload_images,
    upload_two_face_probe,
)
from support.http_server import encode_png
from support.image_formats import COVER_SHEET, encode_multipage
from support.synthetic_data import get_subject_id, make_picture

pytestmark = pytest.mark.slow


def test_dragging_misplaced_landmark_restores_score(page, gallery):
    landmarks = make_picture(104, "sketch").landmarks
    upload_images(page, "#probe-files", sketch=encode_png(104))
    expect(page.locator(".prompt")).to_contain_text("There is no face detector")
    misplaced_eye = landmarks[0] - (22, 30)
    click_landmarks(page, [misplaced_eye, *landmarks[1:]])
    misaligned_scores = get_scores(page)
    drag_in_editor(page, misplaced_eye, landmarks[0])
    corrected_scores = get_scores(page)

    top_candidate = gallery.search(make_picture(104, "sketch")).candidates[0]
    assert next(iter(corrected_scores)) == top_candidate.subject == get_subject_id(104)
    assert corrected_scores[top_candidate.subject] == pytest.approx(top_candidate.score, abs=0.02)
    assert misaligned_scores[top_candidate.subject] < top_candidate.score - 0.05
    expect(page.locator("#notices")).to_contain_text("No chances are given")
    rank_change_count = sum(old != new for old, new in zip(misaligned_scores, corrected_scores, strict=True))
    assert page.locator(".rank-change").count() == rank_change_count > 0

    page.keyboard.press("Shift+ArrowUp")
    assert get_scores(page) != corrected_scores


def test_rotated_tiff_with_ignored_regions_is_searched_and_undone(page):
    sketch = make_picture(105, "sketch")
    upload_images(page, "#probe-files", scan=encode_image(np.rot90(sketch.source), "TIFF"))
    get_button(page, "Rotate").click()
    click_landmarks(page, sketch.landmarks)
    unmasked_scores = get_scores(page)
    assert next(iter(unmasked_scores)) == get_subject_id(105)

    paint_over_mouth(page, 105)
    get_button(page, "hair").click()
    assert get_scores(page) != unmasked_scores
    expect(page.locator("#summary")).to_contain_text("ignoring hair, paint")
    page.locator("#candidates .card-button").first.click()
    value_texts = page.locator("#compare-regions .value").all_text_contents()
    text_by_region = dict(zip([*ghfr.REGIONS, "rest"], value_texts, strict=True))
    assert text_by_region["mouth"] == text_by_region["hair"] == "ignored" != text_by_region["eyes"]

    page.keyboard.press("Escape")
    get_button(page, "Undo").click()
    get_button(page, "Undo").click()
    assert get_scores(page) == unmasked_scores


def test_filter_invalid_range_shows_error_and_valid_range_applies(page):
    unfiltered_scores = run_search(page, 151)
    min_birth_year = page.locator("#filters").get_by_label("born from")
    max_birth_year = page.locator("#filters").get_by_label("born to")
    min_birth_year.fill("1990")
    max_birth_year.fill("1980")
    max_birth_year.press("Enter")
    expect(page.locator("#filters .error")).to_have_text("Give years, or dates like 1980-12-31, the earlier first.")
    expect(page.locator("#filters .error")).to_be_visible()
    assert get_scores(page).items() <= unfiltered_scores.items()
    expect(page.locator("#open-case")).to_be_enabled()
    min_birth_year.fill("")
    min_birth_year.press("Enter")
    assert unfiltered_scores.keys() - get_scores(page).keys() == {get_subject_id(151)}
    expect(page.locator("#summary")).to_contain_text("born<=1980 removed 1")
    expect(page.get_by_text("no value for born")).to_have_count(13)

    upload_images(page, "#probe-files", notes=b"not a picture")
    expect(page.get_by_role("alert")).to_contain_text("notes.png")


def test_probes_are_searched_separately_until_combined(page):
    first_scores = run_search(page, 101, "a")
    second_scores = run_search(page, 102, "b")
    get_button(page, "Combine pictures").click()
    page.locator("#confirm").get_by_label("a.png").check()
    click_confirm_button(page, "Combine")
    expect(page.locator("#confirm .error")).to_have_text("Choose at least two pictures.")
    page.locator("#confirm").get_by_label("b.png").check()
    click_confirm_button(page, "Combine")
    expect(page.locator("#summary")).to_contain_text("2 probes as one person")
    expected_scores = {subject: (score + second_scores[subject]) / 2 for subject, score in first_scores.items()}
    assert get_scores(page) == pytest.approx(expected_scores, abs=0.0011)
    get_button(page, f"Shortlist {get_subject_id(101)}").click()
    assert next(iter(run_search(page, 103, "c"))) == get_subject_id(103)
    expect(page.locator(".star[aria-pressed=true]")).to_have_count(0)
    get_button(page, "a.png").click()
    assert get_scores(page) == first_scores


def test_shortlist_from_comparison_appears_in_csv_and_report(page, tmp_path):
    scores = run_search(page, 152)
    subjects = list(scores)
    assert subjects[0] == MARKUP_NAME
    page.locator("#candidates .card-button").first.click()
    page.get_by_label("Note", exact=True).fill(f"first {MARKUP_NAME}")
    get_button(page, "Wipe").click()
    page.locator("#wipe").fill("20")
    expect(page.locator("#candidate-figure")).to_have_css("clip-path", "inset(0px 0px 0px 20%)")
    expect(page.locator("#candidate-figure .overlay")).to_be_hidden()
    page.locator("#compare").focus()
    for key in ("m", "ArrowRight", "ArrowRight", "ArrowLeft", "s"):
        page.keyboard.press(key)
    expect(page.locator("#candidate-figure .overlay")).to_be_visible()
    expect(page.locator("#compare-name")).to_have_text(subjects[1])
    expect(page.get_by_label("Note", exact=True)).to_have_value("")
    page.keyboard.press("Escape")

    get_button(page, "Rename").click()
    page.get_by_label("Case reference").fill("C-17")
    click_confirm_button(page, "Change")
    get_button(page, "Shortlist and report 2").click()
    csv_text = download_file(page, "Save list as CSV").path().read_text(encoding="utf-8-sig")
    shortlisted_subjects = [row["subject"] for row in csv.DictReader(csv_text.splitlines()) if row["shortlisted"]]
    assert shortlisted_subjects == [f"'{MARKUP_NAME}", subjects[1]]
    download = download_file(page, "Save report")
    assert download.suggested_filename == "case-report-C-17.html"
    download.save_as(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("article h4 bdi")).to_have_text(subjects[:2])
    probe_digest = hashlib.sha256(encode_png(152)).hexdigest()
    for expected_text in (f"first {MARKUP_NAME}", f"Score {scores[MARKUP_NAME]:.3f}", probe_digest):
        expect(page.locator("body")).to_contain_text(expected_text)


def test_gallery_change_marks_list_stale_and_removes_erased_candidates(page, gallery):
    initial_scores = run_search(page, 101)
    gallery.correct(3, make_picture(102).landmarks + 2)
    expect(page.locator("#results-warnings")).to_contain_text("This list is old")
    assert get_scores(page) == initial_scores
    gallery.remove(get_subject_id(101))
    expect(page.locator("#candidates > li").first).to_have_text("1Removed from the gallery")
    get_button(page, "Search again").click()
    expect(page.locator("#summary")).to_contain_text("14 people")
    expect(page.locator("#results-warnings")).to_be_empty()


def test_unwritable_audit_log_shows_read_only_badge(page, monkeypatch):
    expect(get_button(page, "Choose files")).to_be_visible()
    expect(page.get_by_text("not logging")).to_be_hidden()
    monkeypatch.setattr(audit_log, "AUDIT_LOG_FILE_NAME", "absent/log.sqlite")  # file permissions do not apply to root
    page.reload()
    expect(page.get_by_text("not logging")).to_be_visible()


def test_page_on_another_port_receives_no_cookie_or_image(page, port):
    cookies = []

    class CookieRecorder(BaseHTTPRequestHandler):
        def do_GET(self):
            cookies.append(self.headers["Cookie"])
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<title>other</title>")

    load_image_script = "src => Object.assign(new Image(), {src}).decode().then(() => true, () => false)"
    face_url = f"{page.url.partition('#')[0]}api/photos/1/face"
    assert page.evaluate(load_image_script, face_url)
    with ThreadingHTTPServer(("127.0.0.1", 0), CookieRecorder) as other_server:
        threading.Thread(target=other_server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other_server.server_port}/")
        other_server.shutdown()
    assert set(cookies) == {None}
    assert not page.evaluate(load_image_script, face_url)  # although the URL has the secret path

    page.goto(f"http://127.0.0.1:{port}/")
    expect(page.get_by_text("This workbench is locked")).to_be_visible()


def test_selecting_second_detected_face_searches_it(page, detector):
    upload_two_face_probe(page)
    first_subject = get_top_subject(page)
    get_button(page, "Face 2").click()
    expect(page.locator("#probe-name")).to_have_text("two.png (face 2)")
    assert {first_subject, get_top_subject(page)} == {get_subject_id(103), get_subject_id(104)}


def test_each_selected_page_becomes_probe_that_survives_reload(page, gallery, detector):
    sketch_pages = [make_picture(seed, "sketch").source for seed in (103, 104)]
    upload_images(page, "#probe-files", fax=encode_multipage("PDF", COVER_SHEET, *sketch_pages))
    get_button(page, "Open 2 pages").click()
    assert get_top_subject(page) == get_subject_id(103)
    get_button(page, "fax.png (page 3)").click()
    expect(page.locator("#candidates .name").first).to_have_text(get_subject_id(104))
    page.locator(".star").first.click()
    expect(page.locator("#summary")).to_contain_text("search 2")
    page.reload()
    assert get_top_subject(page) == get_subject_id(104)
    expect(page.locator("#probe-name")).to_have_text("fax.png (page 3)")


def test_detected_sideways_face_is_displayed_upright(page, detector):
    upload_images(page, "#probe-files", scan=encode_image(np.rot90(make_picture(105, "sketch").source), "PNG"))
    assert get_top_subject(page) == get_subject_id(105)
    handles = page.locator("#probe-editor .landmark").all()
    left_eye, right_eye, nose = (handle.bounding_box() for handle in handles[:3])
    assert left_eye["x"] < nose["x"] < right_eye["x"]
    assert nose["y"] > max(left_eye["y"], right_eye["y"])


def test_multiple_models_require_modality_and_show_channel_scores(page, gallery, default_model):
    gallery.add_model(replace(default_model, modality="nir"))
    page.reload()
    upload_images(page, "#probe-files", probe=encode_png(103))
    expect(page.locator("#results-placeholder")).to_contain_text("What kind of picture is this?")
    assert "search" not in [entry["action"] for entry in gallery.log()]
    page.locator("#results-placeholder").get_by_role("button", name="nir").click()
    top_card = page.locator(".card").first
    expect(top_card).to_contain_text(get_subject_id(103))
    expect(top_card.locator(".channels")).to_contain_text("network")
    top_card.locator(".card-button").click()
    score = float(page.locator("#compare-score").text_content())
    for chart_selector in "#compare-channels", "#compare-regions":
        value_texts = page.locator(f"{chart_selector} .value").all_text_contents()
        contributions = [float(text.replace("−", "-")) for text in value_texts]
        assert sum(contributions) == pytest.approx(score, abs=0.01)
    expect(page.locator("#compare-weights")).to_contain_text("network")
    page.keyboard.press("Escape")
    page.locator("#modalities").get_by_role("button", name="sketch").click()
    expect(page.locator("#summary")).to_contain_text("sketch model")
    expect(top_card.locator(".channels")).to_have_count(0)
