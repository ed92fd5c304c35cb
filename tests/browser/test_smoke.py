"""The only browser test that `make test` runs."""

from playwright.sync_api import expect

from support.browser_driver import run_search
from support.synthetic_data import get_subject_id


def test_comparison_shows_top_candidate_and_its_score(page):
    scores = run_search(page, 104)
    page.locator("#candidates .card-button").first.click()
    expect(page.locator("#compare-name")).to_have_text(get_subject_id(104))
    expect(page.locator("#compare-score")).to_have_text(f"{scores[get_subject_id(104)]:.3f}")
