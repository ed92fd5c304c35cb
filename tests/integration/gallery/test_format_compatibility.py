"""Every released format opens without loss. Each archive holds synthetic faces and the output of its release.

Never regenerate an archive. For a new format, add one, together with the migration that keeps these tests passing.
"""

import json
import shutil
import signal
import sqlite3
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import pytest

import ghfr
from ghfr.gallery.storage.catalog import migrations
from ghfr.gallery.storage.catalog.migrations import FORMAT_VERSION
from ghfr.gallery.storage.catalog.repository import open_catalog
from ghfr.gallery.storage.format1.jsonl_log import FORMAT_1_LOG_FILE_NAME
from ghfr.gallery.storage.paths import AUDIT_LOG_FILE_NAME, CASE_DATABASE_FILE_NAME, CATALOG_FILE_NAME
from support.child_process import kill_before_call, requires_fork, run_in_child
from support.cli_runner import run_cli
from support.environment import get_repetition_count
from support.files import DATA_DIRECTORY
from support.small_gallery import memoize_descriptors
from support.synthetic_data import get_ranking, get_subject_id, make_picture

FORMAT_1_SCORE_TOLERANCE = 0.002
FORMAT_2_SCORE_TOLERANCE = 0.01


@pytest.fixture
def expected(request, tmp_path, monkeypatch):
    """Unpack an archive (format 1 by default) into the working directory, and return its recorded values and images."""
    format_version = getattr(request, "param", 1)
    shutil.unpack_archive(DATA_DIRECTORY / f"released_formats/format-{format_version}.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    recorded_values = json.loads(Path("expected.json").read_text())
    samples = {
        modality: ghfr.Picture(f"{modality}.png", landmarks=landmarks)
        for modality, landmarks in recorded_values["landmarks"].items()
    }
    return recorded_values | samples


def read_files_except_log(directory):
    paths = Path(directory).rglob("*.*")
    return {path: path.read_bytes() for path in paths if path.name not in (FORMAT_1_LOG_FILE_NAME, AUDIT_LOG_FILE_NAME)}


def get_scores(gallery, probe, **settings):
    return dict(get_ranking(gallery.search(probe, **settings)))


def reopen_and_search(gallery_directory, probe):
    return get_scores(ghfr.Gallery(gallery_directory), probe)


def approximate_format_1(score_or_scores):
    return pytest.approx(score_or_scores, abs=FORMAT_1_SCORE_TOLERANCE)


def test_format_1_model_reproduces_score(expected):
    score = ghfr.verify(expected["sketch"], expected["photo"], "model.ghfr").score
    assert score == approximate_format_1(expected["verified"])


def test_format_1_gallery_reproduces_contents_and_accepts_changes(expected):
    gallery = ghfr.Gallery("gallery")
    assert gallery.check() == []
    assert [asdict(photo) for photo in gallery.photos()] == expected["photos"]
    assert list(gallery.log())[: len(expected["log"])] == expected["log"]
    assert get_scores(gallery, expected["sketch"]) == approximate_format_1(expected["scores"])
    assert gallery.search(expected["sketch"], where="born>1970").filter.removed == 1

    gallery.enroll(make_picture(103))
    gallery.remove(get_subject_id(100))
    gallery.rebuild("model.ghfr")
    assert set(get_scores(gallery, expected["sketch"])) == set(map(get_subject_id, (101, 102, 103)))


def test_format_1_model_keeps_fingerprint_when_resaved(expected):
    (model_path,) = Path("gallery/data").glob("model-*")
    ghfr.Model.load(model_path).save("resaved.ghfr")
    assert model_path.name == f"model-{ghfr.Model.load('resaved.ghfr').fingerprint[:16]}.ghfr"
    assert ghfr.Gallery("gallery", "resaved.ghfr").check() == []


def test_read_only_format_1_gallery_is_searchable_and_unmodified(expected, monkeypatch):
    """Permissions do not restrict root, so the connections are opened in SQLite's read-only mode instead."""
    original_files = read_files_except_log("gallery")
    original_log = list(ghfr.Gallery("gallery").log())
    connect = sqlite3.connect

    def connect_read_only(database_uri, **options):
        return connect(database_uri.replace("mode=rw", "mode=ro"), **options)

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", connect_read_only)
        assert reopen_and_search("gallery", expected["sketch"]) == approximate_format_1(expected["scores"])
        assert list(ghfr.Gallery("gallery").log()) == original_log
        assert original_log[: len(expected["log"])] == expected["log"]
        with pytest.raises(ghfr.GhfrError, match="readonly"):
            ghfr.Gallery("gallery").remove(get_subject_id(100))
    assert ghfr.Gallery("gallery").check() == []
    with pytest.raises(ghfr.GhfrError, match="nobody was removed"):
        ghfr.Gallery("gallery").remove("nobody")
    assert read_files_except_log("gallery") == original_files


def test_first_change_migrates_catalog_and_preserves_scores(expected):
    gallery, probe = ghfr.Gallery("gallery"), expected["sketch"]
    gallery.enroll(make_picture(103))
    assert gallery.info()["format"] == FORMAT_VERSION
    assert gallery.check() == []
    verification_score = ghfr.verify(probe, make_picture(103), gallery.model).score
    assert reopen_and_search("gallery", probe)[get_subject_id(103)] == verification_score
    gallery.remove(get_subject_id(103))
    assert reopen_and_search("gallery", probe) == approximate_format_1(expected["scores"])


@pytest.mark.slow
@requires_fork
def test_sigkill_during_migration_loses_nothing(expected, monkeypatch):
    monkeypatch.setenv("GHFR_THREADS", "1")
    memoize_descriptors(monkeypatch)
    shutil.copytree("gallery", "warm-up")
    ghfr.Gallery("warm-up").remove(get_subject_id(100))  # so that no child compiles a kernel

    def remove_until_killed(gallery, statement_index):
        kill_before_call({"execute"}, statement_index)
        gallery.remove(get_subject_id(100))

    states_after_kill = set()  # of (format version, subject count)
    for statement_index in range(0, 1000, get_repetition_count(11, 2)):
        gallery = ghfr.Gallery(shutil.copytree("gallery", str(statement_index)))
        status = run_in_child(remove_until_killed, gallery, statement_index)
        actual_scores = reopen_and_search(gallery.path, expected["sketch"])
        assert actual_scores == approximate_format_1({name: expected["scores"][name] for name in actual_scores})
        assert gallery.check() == []
        state = gallery.info()["format"], len(actual_scores)
        if status != -signal.SIGKILL:
            break
        states_after_kill.add(state)
    assert status == 0
    assert state == (FORMAT_VERSION, 2)
    assert states_after_kill == {(1, 3), (FORMAT_VERSION, 2)}


def test_subject_left_in_model_by_format_1_removal_is_reported_and_erasable(expected):
    subject_name = ghfr.Gallery("gallery").model.subjects[2]
    removal_entry = expected["log"][0] | {"action": "remove", "subjects": [subject_name]}
    with Path("gallery", FORMAT_1_LOG_FILE_NAME).open("a") as log_file:
        log_file.write(json.dumps(removal_entry) + '\n{"truncated li')
    (message,) = ghfr.Gallery("gallery").check()
    assert repr(subject_name) in message
    assert run_cli("remove", "gallery", subject_name).returncode == 0
    assert ghfr.Gallery("gallery").check() == []
    assert not any(subject_name.encode() in path.read_bytes() for path in Path("gallery").rglob("*.*"))
    assert reopen_and_search("gallery", expected["sketch"]).keys() == expected["scores"].keys()


def test_corrupt_record_is_detected_before_and_after_migration(expected):
    catalog_path = Path("gallery", CATALOG_FILE_NAME)
    image_hash = expected["photos"][-1]["sha256"].encode()
    catalog_path.write_bytes(catalog_path.read_bytes().replace(image_hash, image_hash[::-1]))
    for _ in "before migration", "after migration":
        with pytest.raises(ghfr.GhfrError, match="damaged"):
            ghfr.Gallery("gallery").photos()
        ghfr.Gallery("gallery").edit(1, {"born": "1950"})


def test_corrupt_format_1_model_is_replaceable(expected):
    next(Path("gallery/data").glob("model-*")).write_bytes(b"")
    gallery = ghfr.Gallery("gallery")
    assert "truncated" in gallery.check()[0]
    gallery.rebuild("model.ghfr")
    assert gallery.check() == []
    assert list(gallery.models) == ["sketch"]


@pytest.mark.slow
@pytest.mark.usefixtures("network")
def test_rebuild_converts_format_1_gallery_to_default_preset(expected):
    gallery = ghfr.Gallery("gallery")
    old_model = gallery.model
    assert old_model.preset.name == "patches"
    assert run_cli("rebuild", "gallery", "--preset", "default").returncode == 0
    new_model = gallery.model
    assert new_model.preset.name == "default"
    assert new_model.subjects == old_model.subjects
    assert new_model.real_pairs
    assert set(new_model.shares) == {*old_model.shares, "network"}
    assert [asdict(photo) for photo in gallery.photos()] == expected["photos"]
    expected_top_subject = max(expected["scores"], key=expected["scores"].get)
    assert gallery.search(expected["sketch"]).candidates[0].subject == expected_top_subject


def read_user_version(database_path):
    with closing(sqlite3.connect(database_path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


class TestNextFormat:
    """A test-only step to the next format adds a table, which it fills from one of format 2, and a column."""

    @pytest.fixture(autouse=True)
    def add_migration_step(self, monkeypatch):
        def convert_rows(database, *, is_persistent):
            database.execute("INSERT INTO modalities SELECT modality FROM models")
            if not is_persistent:
                database.execute("CREATE TEMP VIEW gallery AS SELECT *, 'untitled' AS title FROM main.gallery")

        step = migrations.MigrationStep(
            tables=["TABLE modalities (name TEXT)"],
            alterations=["ALTER TABLE gallery ADD COLUMN title TEXT DEFAULT 'untitled'"],
            convert_rows=convert_rows,
        )
        monkeypatch.setitem(migrations.MIGRATION_STEPS, FORMAT_VERSION, step)
        monkeypatch.setattr(migrations, "FORMAT_VERSION", FORMAT_VERSION + 1)

    def assert_has_next_schema(self, gallery, expected_modalities):
        with open_catalog(gallery.path.absolute(), write=False) as catalog:
            assert catalog.fetch_value("SELECT title FROM gallery") == "untitled"
            assert sorted(catalog.fetch_column("SELECT name FROM modalities")) == sorted(expected_modalities)

    @pytest.mark.parametrize(("expected", "stored_version"), [(1, 1), (2, 2)], indirect=["expected"])
    def test_released_gallery_passes_through_every_step(self, expected, stored_version):
        catalog_path = Path("gallery", CATALOG_FILE_NAME)
        original_content = catalog_path.read_bytes()
        gallery = ghfr.Gallery("gallery")
        assert is_json_superset([asdict(photo) for photo in gallery.photos()], expected["photos"])
        self.assert_has_next_schema(gallery, gallery.models)
        assert read_user_version(catalog_path) == stored_version
        assert catalog_path.read_bytes() == original_content

        gallery.edit(expected["photos"][0]["id"], {"born": "1950"})
        assert read_user_version(catalog_path) == FORMAT_VERSION + 1
        self.assert_has_next_schema(gallery, gallery.models)
        assert gallery.check() == []

    @pytest.mark.usefixtures("expected")
    def test_new_gallery_has_next_format_and_case_database_keeps_its_version(self):
        gallery = ghfr.Gallery("new", "model.ghfr")
        ghfr.Cases(gallery).start("case-1")
        assert read_user_version(gallery.path / CATALOG_FILE_NAME) == FORMAT_VERSION + 1
        assert read_user_version(gallery.path / CASE_DATABASE_FILE_NAME) == 2
        self.assert_has_next_schema(gallery, expected_modalities=[])  # a new catalog has no rows to convert
        assert gallery.check() == []


def is_json_superset(actual, recorded):
    """Return whether `actual` equals `recorded`, apart from object keys that a later release has added."""
    if isinstance(recorded, dict):
        return all(is_json_superset(actual[key], value) for key, value in recorded.items())
    if isinstance(recorded, list):
        return len(actual) == len(recorded) and all(map(is_json_superset, actual, recorded, strict=True))
    return actual == recorded


@pytest.mark.usefixtures("network", "strict_erasure_threshold")
@pytest.mark.parametrize("expected", [2], indirect=True)
class TestFormat2:
    """The archive has two models (one with the network), an erasure, a former name, users, and a reviewed case."""

    def test_gallery_reproduces_contents_and_scores(self, expected):
        gallery = ghfr.Gallery("gallery")
        assert is_json_superset(list(gallery.log()), expected["log"])
        assert is_json_superset([asdict(photo) for photo in gallery.photos()], expected["photos"])
        assert gallery.check() == []
        assert gallery.erasures() == expected["erasures"]
        for settings, expected_scores in expected["searches"]:
            actual_scores = get_scores(gallery, expected["sketch"], **settings)
            assert actual_scores == pytest.approx(expected_scores, abs=FORMAT_2_SCORE_TOLERANCE)
        score = ghfr.verify(expected["sketch"], expected["photo"], gallery.models["sketch"]).score
        assert score == pytest.approx(expected["verified"], abs=FORMAT_2_SCORE_TOLERANCE)

    def test_users_and_case_are_preserved(self, expected):
        gallery = ghfr.Gallery("gallery")
        assert [ghfr.Users(gallery).find_by_token(token).role for token in expected["tokens"]] == [
            "custodian",
            "examiner",
        ]
        case = ghfr.Cases(gallery).open("2027-001")
        with ghfr.logged_as("api", "examiner-01"):
            assert is_json_superset(asdict(case.read()), expected["case"])
            search_records = [case.record(search.id).to_json() for search in case.read().searches]
            assert is_json_superset(search_records, expected["records"])
            assert case.file(1) == Path("sketch.png").read_bytes()
            ghfr.export_case("report.html", case)
        assert "The jaw agrees too." in Path("report.html").read_text("utf-8")

    def test_gallery_accepts_enrollment_reverse_search_and_removal(self, expected):
        gallery = ghfr.Gallery("gallery")
        assert [failure.code for failure in gallery.enroll(make_picture(105)).failures] == ["erased"]
        gallery.enroll(replace(make_picture(101, take=1), subject="new"))
        assert "new" in [alert.subject for alert in ghfr.Cases(gallery).watch().alerts]
        gallery.remove(get_subject_id(101), gallery.model.subjects[0])
        assert gallery.search(expected["sketch"], modality="sketch").candidates[0].subject == "new"
        assert gallery.check() == []
