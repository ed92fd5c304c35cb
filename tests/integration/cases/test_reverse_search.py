"""Reverse search: its alerts against a brute-force oracle, and its use of stored checkpoints."""

import json
import shutil
from dataclasses import replace
from unittest import mock

import pytest

import ghfr
from ghfr.cases import reverse_search
from support.cli_runner import run_cli
from support.files import DATA_DIRECTORY, read_directory_bytes
from support.synthetic_data import get_subject_id, make_picture


def make_photo_with_sex(seed, take=0):
    return replace(make_picture(seed, take=take), metadata={"sex": "fm"[seed % 2]})


@pytest.fixture
def full_search_spy(monkeypatch):
    """A mock that counts the searches of the whole gallery that `watch` runs."""
    spy = mock.Mock(wraps=reverse_search._run_full_search)
    monkeypatch.setattr(reverse_search, "_run_full_search", spy)
    return spy


@pytest.mark.parametrize("model_fixture", ["model", "default_model"])
def test_watch_alerts_match_full_search_of_every_probe(tmp_path, request, full_search_spy, model_fixture):
    gallery = ghfr.Gallery(tmp_path, request.getfixturevalue(model_fixture))
    gallery.enroll(map(make_photo_with_sex, range(100, 150)))
    cases = ghfr.Cases(gallery)
    case = cases.start()
    searches = [
        (make_picture(150, "sketch"), {}),
        (make_picture(151, "sketch"), {"where": "sex=m"}),
        (make_picture(152, "sketch"), {"ignore": "hair"}),
        (make_picture(153, "sketch"), {}),
        ([make_picture(150, "sketch"), make_picture(154, "sketch")], {"same_person": True}),
    ]
    for probe, settings in searches:
        case.search(probe, **settings)
    searches.insert(4, (make_picture(154, "sketch"), {}))  # each part of a combination is also a probe

    def search_all_probes():
        return [gallery.search(probe, top=10, **settings).candidates for probe, settings in searches]

    initial_candidate_lists = search_all_probes()
    alerted_pairs = set()
    seed_batches = [[150], [160], [151, 161], [163], [152], [162], [153, 154]]
    for batch_index, seeds in enumerate(seed_batches):
        previous_max_id = max(photo.id for photo in gallery.photos())
        new_photos = [make_photo_with_sex(seed) for seed in seeds]
        if batch_index == 4:  # removing top candidates lowers a checkpoint's score threshold
            top_subjects = {candidate.subject for candidate in initial_candidate_lists[3][:8]}
            gallery.remove(*top_subjects - {get_subject_id(150), get_subject_id(151)})
        if batch_index == 5:  # a second photo of a subject must not raise a second alert
            new_photos.append(make_photo_with_sex(150, take=1))
        gallery.enroll(new_photos)
        expected = [
            (probe_id, candidate.subject, candidate.rank, candidate.chance)
            for probe_id, candidates in enumerate(search_all_probes(), start=1)
            for candidate in candidates
            if candidate.photo.id > previous_max_id and (probe_id, candidate.subject) not in alerted_pairs
        ]
        assert [(alert.probe, alert.subject, alert.rank, alert.chance) for alert in cases.watch().alerts] == expected
        alerted_pairs |= {(probe_id, subject) for probe_id, subject, _, _ in expected}

    mated_pairs = {(probe_id, get_subject_id(seed)) for probe_id, seed in enumerate(range(150, 154), start=1)}
    assert mated_pairs <= alerted_pairs
    assert full_search_spy.call_count < len(searches) * len(seed_batches) - 5
    assert cases.watch().probes == 0
    assert len(cases.alerts()) == len(case.read().alerts)


def test_watch_after_reopening_uses_checkpoint_instead_of_full_search(gallery, full_search_spy):
    case = ghfr.Cases(gallery).start()
    last_candidate = case.search(make_picture(103, "sketch"), ignore="hair").result.candidates[-1]
    assert last_candidate.rank > reverse_search.ALERT_TOP_K
    case.close()
    case.reopen()
    gallery.enroll(replace(make_picture(int(last_candidate.subject[-3:])), subject="copy of last candidate"))

    report = ghfr.Cases(ghfr.Gallery(gallery.path)).watch()
    assert report == ghfr.Watched(probes=1)
    full_search_spy.assert_not_called()


@pytest.mark.usefixtures("network")
def test_watch_on_format_2_gallery_uses_stored_checkpoint(tmp_path, monkeypatch, full_search_spy):
    shutil.unpack_archive(DATA_DIRECTORY / "released_formats/format-2.zip", tmp_path)
    monkeypatch.setattr(reverse_search, "ALERT_TOP_K", 2)  # the stored checkpoint has only five subjects
    gallery = ghfr.Gallery(tmp_path / "gallery")

    gallery.enroll(replace(make_picture(103, take=1), subject="non-mate"))
    assert ghfr.Cases(gallery).watch() == ghfr.Watched(probes=1)
    full_search_spy.assert_not_called()

    gallery.enroll(replace(make_picture(101, take=1), subject="mate"))
    assert [alert.subject for alert in ghfr.Cases(gallery).watch().alerts] == ["mate"]
    full_search_spy.assert_called_once()


def test_watch_command_alerts_once_on_open_cases_and_erasure_deletes_alert(gallery):
    cases = ghfr.Cases(gallery)
    for reference in "open", "closed":
        cases.start(reference).search(make_picture(150, "sketch"))
    cases.open("closed").close()
    cases.open("open").add(make_picture(151, "sketch"), {"where": ["absent=1"]})
    gallery.enroll(make_picture(150))

    process = run_cli("watch", gallery.path, "--json")
    (alert_json,) = map(json.loads, process.stdout.splitlines())
    assert (alert_json["reference"], alert_json["subject"], alert_json["rank"]) == ("open", get_subject_id(150), 1)
    assert process.returncode == 1
    assert "no column 'absent'" in process.stderr
    assert run_cli("watch", gallery.path, "--json").stdout == ""

    cases.open("closed").reopen()
    assert [alert.reference for alert in cases.watch().alerts] == ["closed"]
    cases.open("open").dismiss(alert_json["id"])
    assert len(cases.alerts()) == 1

    gallery.remove(get_subject_id(150))
    assert cases.alerts() == []
    assert get_subject_id(150).encode() not in read_directory_bytes(gallery.path)
