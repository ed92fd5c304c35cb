"""Golden tests of every name that reaches users: flags, JSON keys, the OpenAPI schema and stored keys.

Renaming an identifier must not change these. After an intended addition, run with GHFR_UPDATE_GOLDEN=1 and review the
diff of tests/data/golden.
"""

import json
import os
import sqlite3
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import pytest
import typer

import ghfr
from ghfr.cli.main import app
from support.cli_runner import run_cli
from support.files import DATA_DIRECTORY
from support.synthetic_data import get_subject_id, make_pairs, make_picture

PROSE_KEYS = {"description", "summary", "title", "version"}


def assert_matches_golden(name, lines):
    path = DATA_DIRECTORY / f"golden/{name}.txt"
    actual = sorted(set(lines))
    if os.environ.get("GHFR_UPDATE_GOLDEN"):
        path.write_text("".join(f"{line}\n" for line in actual), "utf-8")
    assert actual == path.read_text("utf-8").splitlines()


def iter_keys(value, prefix):
    """Yield a line for each JSON object in `value`, with its path and sorted keys."""
    if isinstance(value, dict) and value:
        yield f"{prefix}: {' '.join(sorted(value))}"
        for key, child in value.items():
            yield from iter_keys(child, f"{prefix}.{key}")
    elif isinstance(value, list):
        for child in value:
            yield from iter_keys(child, f"{prefix}[]")


def iter_commands(command, prefix):
    """Yield a line for `command` and each subcommand, with its flags and the count of its positional arguments."""
    names = [name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)]
    flags = sorted(name for name in names if name.startswith("-"))
    yield " ".join([f"{prefix} ({len(names) - len(flags)} arguments)", *flags])
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from iter_commands(subcommand, f"{prefix} {name}")


def remove_prose(schema):
    if isinstance(schema, list):
        return [remove_prose(child) for child in schema]
    if not isinstance(schema, dict):
        return schema
    return {key: remove_prose(child) for key, child in schema.items() if not (key in PROSE_KEYS and type(child) is str)}


def iter_database_keys(path):
    """Yield each table's columns, and the keys of each JSON value in its rows."""
    with closing(sqlite3.connect(path)) as connection:
        for (table,) in connection.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall():
            cursor = connection.execute(f"SELECT * FROM {table}")
            columns = [column[0] for column in cursor.description]
            yield f"{path.name} {table}: {' '.join(columns)}"
            for row in cursor:
                for column, value in zip(columns, row, strict=True):
                    with suppress(TypeError, ValueError):
                        yield from iter_keys(json.loads(value), f"{path.name} {table}.{column}")


def iter_model_keys(path, prefix):
    with np.load(path) as arrays:
        header = json.loads(arrays["ghfr-model"].tobytes())
        yield from (f"{prefix} array {name}: {arrays[name].dtype}, {arrays[name].ndim} axes" for name in arrays)
    yield from iter_keys(header, f"{prefix} header")
    yield f"{prefix} preset: {json.dumps(header['preset'])}"


@pytest.fixture
def used_gallery(network, tmp_path, monkeypatch):
    """A gallery in the working directory with metadata, an erasure, a user, and a reviewed case with an alert."""
    monkeypatch.chdir(tmp_path)
    gallery = ghfr.Gallery("gallery", ghfr.fit(make_pairs(range(6))))
    gallery.enroll(replace(make_picture(seed), metadata={"sex": "fm"[seed % 2]}) for seed in range(100, 108))
    gallery.rename(get_subject_id(107), "renamed")
    gallery.remove(get_subject_id(106))
    ghfr.Users(gallery).add("reviewer", "examiner")
    case = ghfr.Cases(gallery).start("case-1")
    record = case.search(make_picture(108, "sketch"), where="sex=f", ignore="hair")
    case.shortlist(record.probe, record.result.candidates[0].photo.id, "a note")
    case.ask_review("reviewer")
    with ghfr.logged_as("cli", "reviewer"):
        case.answer(case.questions()[0].entry, "agree", "a reason")
        case.give_review()
    gallery.enroll(replace(make_picture(108), metadata={"sex": "f"}))
    ghfr.Cases(gallery).watch()
    return gallery


def test_cli_flags():
    assert_matches_golden("cli_flags", iter_commands(typer.main.get_command(app), "ghfr"))


def test_openapi_schema(client):
    schema = remove_prose(client.get("/openapi.json").json())
    operations = {
        f"{method} {path}": value for path, methods in schema["paths"].items() for method, value in methods.items()
    }
    definitions = operations | schema["components"]["schemas"]
    assert_matches_golden("openapi", (f"{name} {json.dumps(value)}" for name, value in definitions.items()))


@pytest.mark.slow
def test_stored_keys(used_gallery, tmp_path):
    lines = [line for path in used_gallery.path.glob("*.sqlite") for line in iter_database_keys(path)]
    for path in used_gallery.path.glob("data/*.npy"):
        record = np.load(path, mmap_mode="r").dtype
        lines += [f"segment {name}: {record[name].base}, {record[name].ndim} axes" for name in record.names]
    lines += iter_model_keys(next(used_gallery.path.glob("data/*.ghfr")), "default model")
    ghfr.fit(make_pairs(range(5)), preset="paper").save(tmp_path / "paper.ghfr")
    lines += iter_model_keys(tmp_path / "paper.ghfr", "paper model")
    assert_matches_golden("stored_keys", lines)


@pytest.mark.slow
def test_json_output_keys(used_gallery, workspace):
    commands = [
        "enroll gallery photos/synthetic-109.jpg --dry-run",
        "sync gallery pairs.csv --dry-run --most-removed 20",
        "search gallery sketches/synthetic-103.jpg --where sex=f --ignore hair --case case-1",
        "verify sketches/synthetic-103.jpg photos/synthetic-103.jpg --model model.ghfr",
        "list gallery",
        "list gallery --photos",
        "log gallery",
        "info gallery",
        "info model.ghfr",
        "doubts gallery",
        "case list gallery",
        "case show gallery case-1",
        "case show gallery case-1 --search 1",
        "user list gallery",
        "evaluate pairs.csv --model model.ghfr --splits 1",
    ]
    lines = []
    for command in commands:
        process = run_cli(*command.split(), "--json")
        assert process.returncode == 0, f"{command}: {process.stderr}"
        lines += [line for output in process.stdout.splitlines() for line in iter_keys(json.loads(output), command)]
    assert_matches_golden("json_keys", lines)
