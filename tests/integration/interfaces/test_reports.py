"""The HTML search report and case report."""

import base64
import io
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import ghfr
from ghfr.reports.search_report import check_report_output
from support.synthetic_data import make_picture

MARKUP = '<script>alert("name")</script>'


def assert_self_contained(html):
    """Assert that `html` has no script and references only data URLs."""
    assert "<script" not in html
    assert all(url.startswith("data:") for url in re.findall(r'(?:src="|href="|url\()([^")]+)', html))


def decode_base64_image(text):
    return Image.open(io.BytesIO(base64.b64decode(text)))


def test_search_report_is_self_contained_and_escapes_names(gallery, tmp_path):
    gallery.enroll(replace(make_picture(150), subject=MARKUP, metadata={MARKUP: MARKUP}))
    results = gallery.search_many([make_picture(150, "sketch"), make_picture(100, "sketch")])
    ghfr.write_report(tmp_path / "report.html", gallery, [*results, ghfr.Failure(MARKUP, "no face")])

    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert_self_contained(html)
    assert "&lt;script&gt;" in html
    assert html.count("data:image/jpeg") == 2 + 13  # each probe and each photo once
    score_maps = [decode_base64_image(text) for text in re.findall(r'png;base64,([^"]+)', html)]
    assert [score_map.size for score_map in score_maps] == [(19, 24)] * 26
    assert np.mean(score_maps[0].getchannel("A")) > 2 * np.mean(score_maps[12].getchannel("A"))


def test_report_check_rejects_non_html_path_and_too_many_candidates(tmp_path):
    with pytest.raises(ghfr.GhfrError, match=r"\.html"):
        check_report_output(tmp_path / "sketch.png")
    with pytest.raises(ghfr.GhfrError, match="Lower `top`"):
        check_report_output(tmp_path / "report.html", candidate_count=50_001)


def test_reports_show_fpir_notices_filter_and_ignored_regions(gallery, tmp_path):
    gallery.enroll(replace(make_picture(150), metadata={"sex": "m"}))
    result = gallery.search(make_picture(100, "sketch"), where="sex=f", ignore="hair")
    result.candidates[0] = replace(result.candidates[0], chance=0.004)
    ghfr.write_report(tmp_path / "search.html", gallery, result)
    ghfr.write_case_report(tmp_path / "case.html", gallery, result, {result.candidates[0].subject: ""})

    for file_name in ("search.html", "case.html"):
        html = (tmp_path / file_name).read_text(encoding="utf-8")
        for expected_text in ("0.4%", "No chances are given", "sex=f (removed 1 of 13 people)", "no value for sex"):
            assert expected_text in html
        assert re.search(r"Ignored(: |</dt><dd>)hair", html)
        overlay = decode_base64_image(re.search(r'class="ignored" src="data:image/png;base64,([^"]+)', html)[1])
        assert np.array_equal(np.asarray(overlay)[..., 3] > 0, ghfr.REGIONS["hair"])


def test_case_report_is_self_contained_and_escapes_notes(gallery, tmp_path):
    gallery.enroll(replace(make_picture(150), subject=MARKUP, metadata={MARKUP: MARKUP}))
    result = gallery.search(replace(make_picture(150, "sketch"), label=MARKUP), top=3)
    shortlist = {MARKUP: f"first {MARKUP}", "items": f"second {MARKUP}"}
    report_path = tmp_path / "report.html"
    ghfr.write_case_report(report_path, gallery, result, shortlist, case=MARKUP, examiner=MARKUP, notes=MARKUP)

    html = report_path.read_text(encoding="utf-8")
    assert_self_contained(html)
    assert html.count("data:image/jpeg") == 5  # the submitted probe, the aligned probe and three candidates
    assert html.count("Not among the candidates") == 1
    digests = [
        result.probe.sha256,
        gallery.model.fingerprint,
        *(candidate.photo.sha256 for candidate in result.candidates),
    ]
    for expected_text in (
        "first &lt;script",
        "second &lt;script",
        "leads, not identifications",
        "people: 13",
        *digests,
    ):
        assert expected_text in html
