"""The CLI prints flags in place of the Python parameters in library messages, and leaves users' text unchanged."""

import json
from dataclasses import replace

import pytest
import typer

import ghfr
from ghfr.cli.flag_names import FLAGS_BY_PARAMETER, substitute_flags, substitute_flags_in_json
from ghfr.cli.main import app
from ghfr.cli.output import configure_output
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.notices import emit_notice
from support.cli_runner import run_cli
from support.synthetic_data import get_subject_id

NOTICE = ghfr.Notice("Lower `top`.", NoticeCode.TOO_FEW)
PROBE_PATH = f"sketches/{get_subject_id(100)}.jpg"


def iter_parameters(command):
    yield from command.params
    for subcommand in getattr(command, "commands", {}).values():
        yield from iter_parameters(subcommand)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Lower `fit_pairs` or `train_pairs`.", "Lower --fit-pairs or --train-pairs."),
        ('Pass `subject_from="folder"`.', "Pass --subject-from folder."),
        ("Pass `Layout.encoding='cp1252'`.", "Pass --encoding cp1252."),
        ("Pass `aligned=True` or `most_removed=30`.", "Pass --aligned or --most-removed 30."),
        ("Set `Layout.path`.", "Set --path-column."),
        ("Run `ghfr check --accept-log`.", "Run `ghfr check --accept-log`."),
        ("The top `unknown` page", "The top `unknown` page"),
    ],
)
def test_substitute_flags_replaces_only_known_parameters_in_backticks(message, expected):
    assert substitute_flags(message) == expected


def test_every_substituted_flag_exists_in_cli():
    parameters = list(iter_parameters(typer.main.get_command(app)))
    names = {name for parameter in parameters for name in (*parameter.opts, parameter.metavar)}
    assert set(FLAGS_BY_PARAMETER.values()) <= names


def test_json_substitution_changes_only_messages():
    def build_json(message):
        failure = {"image": "`page`", "reason": message}
        return {"probe": "`page`", "error": message, "notices": [message], "failures": [failure]}

    assert substitute_flags_in_json(build_json("Set `page`.")) == build_json("Set --page.")


def test_logged_notice_is_printed_once_with_flag(capsys):
    with configure_output():
        emit_notice(NOTICE)
    assert capsys.readouterr().err == "Lower --top.\n"


def test_search_prints_flag_in_notice_but_not_in_subject_name_or_note(workspace, gallery, monkeypatch):
    case = ghfr.Cases(gallery).start("case-1")
    case.edit(notes="See `page`.")
    gallery.rename(get_subject_id(100), "`top`")
    result = replace(gallery.search(PROBE_PATH, aligned=True), notices=[NOTICE])
    monkeypatch.setattr(ghfr.Gallery, "search_many", lambda *_: [result])

    table = run_cli("search", gallery.path, PROBE_PATH).stdout
    assert (table.count("Lower --top."), table.count("`top`")) == (1, 1)
    result_json = json.loads(run_cli("search", gallery.path, PROBE_PATH, "--json").stdout)
    assert result_json == result.to_json() | {"notices": ["Lower --top."]}
    assert "See `page`." in run_cli("case", "show", gallery.path, "case-1").stdout


def test_verify_prints_flag_in_notice(workspace, monkeypatch):
    comparison = replace(ghfr.verify(PROBE_PATH, PROBE_PATH, "model.ghfr", aligned=True), notices=[NOTICE])
    monkeypatch.setattr(ghfr, "verify", lambda *_, **__: comparison)
    assert "Lower --top." in run_cli("verify", PROBE_PATH, PROBE_PATH, "--model", "model.ghfr").stdout
