"""Fixtures that open the workbench in Chromium, and helpers that perform a user's actions on it."""

import base64
import shutil
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from ghfr.inputs.images.reader import encode_image
from ghfr.preprocessing import yunet
from ghfr.runtime.server_url import build_server_url
from support.http_server import TOKEN, encode_png, run_server
from support.synthetic_data import get_subject_id, make_picture

# A subject name that must be displayed as text. It would be a formula in a spreadsheet, and a script in HTML.
MARKUP_NAME = '=<img src=x onerror="window.run=1">'
IMAGE_SIZE = (240, 300)  # the width and height of a synthetic face image
TIMEOUT_MS = 120_000  # the first search may compile the kernels, on a loaded machine
CHROMIUM_COMMANDS = ["chromium-headless-shell", "chromium", "chromium-browser"]  # the fastest first
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
NO_GPU_FLAGS = ["--disable-gpu", "--disable-software-rasterizer"]
# Even when headless, Chromium starts renderers for each window's address bar, which nearly doubles its CPU time.
DISABLED_FEATURES = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,WebUIReloadButton,"
    "PreloadTopChromeWebUI,SpareRendererForSitePerProcess,PaintHolding,Translate,OptimizationHints,MediaRouter"
)


@pytest.fixture(scope="session")
def browser():
    """A headless Chromium. The test is skipped if none is installed."""
    executable_path = next(filter(None, map(shutil.which, CHROMIUM_COMMANDS)), None)
    if executable_path is None:
        pytest.skip("needs Chromium on the PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    flags = [*OFFLINE_FLAGS, *NO_GPU_FLAGS, f"--disable-features={DISABLED_FEATURES}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=flags)


@pytest.fixture
def port(gallery, monkeypatch):
    """The port of a server for `gallery`, in which three more subjects are enrolled with a `born` column."""
    monkeypatch.setattr(
        yunet, "_thread_state", threading.local()
    )  # a server thread may cache an earlier test's detector
    records = [(150, get_subject_id(150), "1975"), (151, get_subject_id(151), "1990"), (152, MARKUP_NAME, MARKUP_NAME)]
    gallery.enroll(
        replace(make_picture(seed), subject=subject, metadata={"born": birth_year})
        for seed, subject, birth_year in records
    )
    with run_server(gallery) as port:
        yield port


@pytest.fixture
def open_page(browser):
    """A function that opens a URL in a new browser context, and returns the page.

    Teardown fails if any page had an uncaught error, violated its Content Security Policy, or executed MARKUP_NAME.
    """
    pages, page_errors = [], []

    def record_policy_violation(message):
        if "Content Security Policy" in message.text:
            page_errors.append(message.text)

    def open_url(url, **context_options):
        # Without a GPU, the progress animations cost more CPU time than the search that they accompany.
        viewport = {"width": 1366, "height": 900}
        page = browser.new_context(viewport=viewport, reduced_motion="reduce", **context_options).new_page()
        pages.append(page)
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", lambda error: page_errors.append(error))
        page.on("console", record_policy_violation)
        page.goto(url)
        expect(page.locator("#tabs")).to_be_visible()
        return page

    yield open_url
    was_markup_executed = any(page.evaluate("() => window.run") for page in pages)
    for page in pages:
        page.context.close()
    assert page_errors == []
    assert not was_markup_executed


@pytest.fixture
def page(port, open_page):
    """The workbench's search view, authenticated as a custodian."""
    return open_page(build_server_url(port, TOKEN))


def get_button(scope, name):
    """Return the button with the accessible `name` in `scope`, a page or locator."""
    return scope.get_by_role("button", name=name, exact=True)


def click_confirm_button(page, name):
    """Click the button `name` in the confirmation dialog."""
    get_button(page.locator("#confirm"), name).click()


def open_tab(page, name):
    page.get_by_role("link", name=name).click()


def open_subject(page, subject):
    open_tab(page, "Gallery")
    page.locator("#subjects .card-button", has_text=subject).click()


def open_enrollment_form(page):
    """Open "Add photos", and return its subject input."""
    open_tab(page, "Gallery")
    get_button(page, "Add photos").click()
    return page.locator("#enrollment").get_by_label("Person", exact=True)


def upload_images(page, input_selector, **contents_by_stem):
    """Select files in a file input. Each is named STEM.png, whatever its format."""
    files = [
        {"name": f"{stem}.png", "mimeType": "image/png", "buffer": content}
        for stem, content in contents_by_stem.items()
    ]
    page.set_input_files(input_selector, files)


def upload_two_face_probe(page):
    """Upload two.png, which has the sketches of the seeds 103 and 104 side by side."""
    pixels = np.hstack([make_picture(seed, "sketch").source for seed in (103, 104)])
    upload_images(page, "#probe-files", two=encode_image(pixels, "PNG"))


def drop_images(page, zone_selector, **contents_by_stem):
    """Dispatch a drop event with in-memory files, each named STEM.png."""
    data_transfer = page.evaluate_handle(
        """(files) => {
            const dataTransfer = new DataTransfer();
            for (const [name, base64] of files) {
                const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
                dataTransfer.items.add(new File([bytes], name));
            }
            return dataTransfer;
        }""",
        [[f"{stem}.png", base64.b64encode(content).decode()] for stem, content in contents_by_stem.items()],
    )
    page.dispatch_event(zone_selector, "drop", {"dataTransfer": data_transfer})


def drop_paths(page, zone_selector, *paths):
    """Drop `paths` as a file manager does. Unlike `drop_images`, this supports directories."""
    box = page.locator(zone_selector).bounding_box()
    devtools_session = page.context.new_cdp_session(page)
    drag_data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    for event_type in "dragEnter", "dragOver", "drop":
        event = {"type": event_type, "x": box["x"] + 20, "y": box["y"] + 20, "data": drag_data}
        devtools_session.send("Input.dispatchDragEvent", event)


def download_file(page, button_name):
    """Click the button `button_name`, and return the download that it starts."""
    with page.expect_download() as download_info:
        get_button(page, button_name).click()
    return download_info.value


def to_screen_position(page, point, editor_selector="#probe-editor", image_size=IMAGE_SIZE):
    """Return the viewport position of `point` in an editor that displays an image upright and unzoomed."""
    box = page.locator(f"{editor_selector} canvas").bounding_box()
    canvas_size = np.array([box["width"], box["height"]])
    canvas_center = np.array([box["x"], box["y"]]) + canvas_size / 2
    scale = min(canvas_size / image_size)
    return (np.add(point, 0.5) - np.divide(image_size, 2)) * scale + canvas_center


def drag_in_editor(page, start_point, end_point):
    """Drag the mouse between two points of the probe's image."""
    start_position, end_position = to_screen_position(page, start_point), to_screen_position(page, end_point)
    page.mouse.move(*start_position)
    page.mouse.down()
    page.mouse.move(*end_position, steps=3)
    page.mouse.up()


def paint_over_mouth(page, seed):
    """Switch to paint mode, and paint from one mouth corner of the sketch of `seed` to the other."""
    get_button(page, "Paint out").click()
    drag_in_editor(page, *make_picture(seed, "sketch").landmarks[3:])


def click_landmarks(page, landmarks, editor_selector="#probe-editor"):
    """Wait for the editor's first prompt, and click the five `landmarks`."""
    expect(page.locator(f"{editor_selector} .prompt")).to_contain_text("1 of 5")
    for point in landmarks:
        page.mouse.click(*to_screen_position(page, point, editor_selector))


def run_search(page, seed, file_stem="sketch"):
    """Add the sketch of `seed` as a probe, place its landmarks, and return `get_scores(page)`."""
    upload_images(page, "#probe-files", **{file_stem: encode_png(seed)})
    expect(page.locator("#probe-name")).to_have_text(f"{file_stem}.png")
    click_landmarks(page, make_picture(seed, "sketch").landmarks)
    return get_scores(page)


def get_scores(page):
    """Wait until no search is pending, and return the displayed score of each subject, in rank order."""
    page.evaluate("() => new Promise((resolve) => setTimeout(resolve))")  # rendering is deferred until after a click
    expect(page.locator("#results-list[aria-busy=false]")).to_be_visible()
    subjects = page.locator("#candidates .name").all_text_contents()
    score_texts = page.locator("#candidates .score").all_text_contents()
    return dict(zip(subjects, map(float, score_texts), strict=True))


def get_top_subject(page):
    """Wait until no search is pending, and return the subject at rank 1."""
    return next(iter(get_scores(page)))


def count_overflowing_panes(page):
    """Return how many of the document and its panes scroll horizontally."""
    return page.locator("html, .pane").evaluate_all(
        "(panes) => panes.filter((pane) => pane.scrollWidth > pane.clientWidth).length"
    )


def make_faint_page():
    """Return a nearly white RGB page of shape (300, 240, 3), in which no face is detected."""
    pixels = np.full((300, 240, 3), 255, np.uint8)
    pixels[::20] = 245
    return pixels


def wait_until_saved(page):
    expect(page.locator("#save-status")).to_have_text("All saved")


@contextmanager
def delay_request(page, url_pattern):
    """Yield a function that waits for the next request matching `url_pattern`. The request is sent on exit."""
    routes = []

    def wait_for_request():
        deadline = time.monotonic() + TIMEOUT_MS / 1000
        while not routes:
            assert time.monotonic() < deadline, f"no request matched {url_pattern}"
            page.wait_for_timeout(20)  # route handlers run only inside Playwright calls

    page.route(url_pattern, lambda route: routes.append(route), times=1)
    yield wait_for_request
    routes[0].continue_()
