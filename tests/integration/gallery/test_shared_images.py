"""One image under several subjects, and the results of stored searches."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import ghfr
from ghfr.gallery.identification import searcher
from ghfr.gallery.identification.image_ranks import collapse_copies
from ghfr.gallery.identification.top_candidates import TopCandidates
from ghfr.gallery.storage.catalog.repository import open_catalog
from ghfr.reports.case_export import build_case_export
from ghfr.reports.case_report import render_case_report
from ghfr.reports.csv_export import render_search_csv
from support.cli_runner import run_cli
from support.files import read_directory_bytes
from support.synthetic_data import get_ranking, get_subject_id, make_picture

pytestmark = pytest.mark.slow
SHARED_SEED = 150
PROBE = make_picture(SHARED_SEED, "sketch")
SUBJECTS = [f"holder-{index}" for index in range(6)]


def make_copy(name, scale=1.0, quality=None, **metadata):
    """Return the shared image under the subject `name`, resized by `scale`, as a JPEG of `quality` or else a PNG."""
    original, buffer = make_picture(SHARED_SEED), io.BytesIO()
    image = Image.fromarray(original.source)
    image = image.resize((round(image.width * scale), round(image.height * scale)))
    image.save(buffer, "JPEG" if quality else "PNG", quality=quality)
    return ghfr.Picture(buffer.getvalue(), name, landmarks=original.landmarks * scale, metadata=metadata)


def get_subjects(candidate):
    return sorted([candidate.subject, *candidate.other_subjects])


@pytest.fixture
def shared_gallery(gallery):
    """`gallery` with one image enrolled under each of SUBJECTS, as photos 13 to 18."""
    gallery.enroll(make_copy(name, sex="mf"[index % 2]) for index, name in enumerate(SUBJECTS))
    return gallery


@pytest.mark.parametrize("model_fixture", ["model", "default_model"])
def test_exact_and_near_copies_are_reported_and_share_one_rank(tmp_path, request, monkeypatch, model_fixture):
    gallery = ghfr.Gallery(tmp_path, request.getfixturevalue(model_fixture))
    gallery.enroll([*map(make_picture, range(100, 104)), make_copy(SUBJECTS[0])])
    expected_ranking = get_ranking(gallery.search(PROBE, top=4))
    encodings = (1, None), (1, None), (1, 60), (0.6, 85), (1.5, 90)
    copies = [make_copy(name, *encoding) for name, encoding in zip(SUBJECTS[1:], encodings, strict=True)]
    with ghfr.noticing() as notices:
        enrollment = gallery.enroll(copies)
    assert sorted(warning.photo.subject for warning in enrollment.doubts if warning.kind == "alias") == SUBJECTS[1:]
    assert [notice.code for notice in notices].count("same_image") == 1
    monkeypatch.setattr(searcher, "FPIR_CANDIDATE_COUNT", 1)  # so that the copies fill the first pass
    monkeypatch.setattr(searcher, "_EXTRA_CANDIDATES", 0)
    for top_k in 1, 4:
        result = gallery.search(PROBE, top=top_k)
        assert (get_subjects(result.candidates[0]), get_ranking(result)[1:]) == (SUBJECTS, expected_ranking[1:top_k])
        assert [candidate.rank for candidate in result.candidates] == [*range(1, top_k + 1)]


def test_filter_limits_subjects_of_shared_rank(shared_gallery):
    assert get_subjects(shared_gallery.search(PROBE, where="sex=f").candidates[0]) == SUBJECTS[1::2]


def test_subject_with_better_photo_gets_separate_rank_and_stays_in_shared_rank(shared_gallery):
    shared_gallery.enroll(replace(make_picture(151), subject=SUBJECTS[3]))
    top_candidate, *other_candidates = shared_gallery.search(make_picture(151, "sketch")).candidates
    assert get_subjects(top_candidate) == [SUBJECTS[3]]
    assert [get_subjects(candidate) for candidate in other_candidates if candidate.other_subjects] == [SUBJECTS]


def test_exact_copies_count_once_in_score_sample(shared_gallery):
    photo_ids, scores = np.arange(1, 19), np.minimum(np.arange(18), 12)[::-1].astype(np.float32)
    sample = scores[::-1]  # photos 13 to 18 are tied, and none of them is a top candidate
    top_candidates = TopCandidates(
        sample[:2], sample[:2], photo_ids[:2], photo_ids[:2], np.empty((2, 0)), sample, photo_ids, 18
    )
    with open_catalog(shared_gallery.path, write=False) as catalog:
        collapsed = collapse_copies(catalog, top_candidates, match_threshold=1).candidates
    assert (collapsed.sample_scores.tolist(), collapsed.searched_count) == ([*range(13)], 13)


def test_every_output_format_names_all_subjects_of_shared_rank(shared_gallery, tmp_path):
    case = ghfr.Cases(shared_gallery).start("case")
    record = case.search(PROBE, top=3)
    case.shortlist(record.probe, record.result.candidates[0].other_photos[1].id, "second note")
    ghfr.write_report(tmp_path / "report.html", shared_gallery, record.result)
    csv_text, case_html = (build_case_export(case, kind).decode("utf-8-sig") for kind in ("csv", "html"))
    table = run_cli("case", "show", shared_gallery.path, "case", "--search", 1).stdout
    for output in table, json.dumps(record.to_json()), csv_text, case_html, (tmp_path / "report.html").read_text():
        assert [name for name in SUBJECTS if name not in output] == []
    assert "Not among the candidates" not in case_html
    rows = list(csv.DictReader(io.StringIO(csv_text)))
    assert [(row["rank"], row["shares_rank"], row["note"]) for row in rows[2:]] == [
        ("3", "", ""),
        ("", "1", "second note"),
    ]
    assert "search" in [entry["action"] for entry in shared_gallery.log(subject=SUBJECTS[4])]


def test_remove_drops_subjects_from_stored_search_and_keeps_other_warnings(shared_gallery):
    case = ghfr.Cases(shared_gallery).start()
    record = case.search(PROBE, top=3)
    shared_gallery.remove(SUBJECTS[0], SUBJECTS[3])
    remaining_names = [SUBJECTS[index] for index in (1, 2, 4, 5)]
    for current_record in case.record(record.id), ghfr.Record.from_result(shared_gallery, record.result):
        assert (get_subjects(current_record.result.candidates[0]), current_record.removed) == (remaining_names, [])
    assert [name for name in SUBJECTS if name.encode() in read_directory_bytes(shared_gallery.path)] == remaining_names
    warned_photos = [photo for warning in shared_gallery.doubts() for photo in (warning.photo, warning.other)]
    assert {photo.subject for photo in warned_photos} == set(remaining_names)


def test_reverse_search_alerts_on_each_new_subject_of_listed_image(shared_gallery):
    cases = ghfr.Cases(shared_gallery)
    cases.start().search(PROBE)
    shared_gallery.enroll([make_copy("new-1"), make_copy("new-2")])
    assert [(alert.subject, alert.rank) for alert in cases.watch().alerts] == [("new-1", 1), ("new-2", 1)]


@pytest.mark.parametrize("search_options", [{}, {"ignore": "hair"}])
def test_explain_stored_result_equals_new_result(gallery, search_options):
    stored_result = ghfr.Cases(gallery).start().search(PROBE, top=2, **search_options).result
    expected_comparisons = gallery.explain(gallery.search(PROBE, top=2, **search_options))
    for comparison, expected_comparison in zip(gallery.explain(stored_result), expected_comparisons, strict=True):
        np.testing.assert_array_equal(comparison.map, expected_comparison.map)


def test_report_of_stored_result_after_rebuild_uses_original_model(gallery, other_model, tmp_path):
    case = ghfr.Cases(gallery).start()
    record = case.search(make_picture(103, "sketch"), top=3)
    gallery.remove(get_subject_id(103))
    gallery.rebuild(other_model)
    result = case.record(record.id).result
    for comparison in gallery.explain(result):
        assert comparison.map.mean() == pytest.approx(comparison.score, abs=1e-3)
    ghfr.write_report(tmp_path / "report.html", gallery, result)
    for html in (tmp_path / "report.html").read_text(), render_case_report(gallery, result, {}).decode():
        assert ("Candidate 1 has been removed" in html, result.fingerprint in html) == (True, True)
        assert (other_model.fingerprint in html, "changed or gone" in html) == (False, False)
    assert b"[erased]" in render_search_csv(result, {})
