"""The entry point of the `ghfr` command: the table of subcommands, and the handling of errors."""

import gc
import os
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Annotated
lazy from importlib.metadata import version

import typer
from typer import Option

import ghfr
from ghfr.cli.commands import cases, enroll, evaluate, export, fit, maintenance, quick_start, records, search, users
from ghfr.cli.help_format import Command, CommandGroup
from ghfr.cli.output import EXIT_ERROR, configure_output, print_status
from ghfr.runtime.memory import check_memory_limits, is_out_of_memory

type _CommandTable = Mapping[str, Callable[..., None]]

_GENERAL_COMMANDS: _CommandTable = {
    "demo": quick_start.run_synthetic_demo,
    "download": quick_start.download_weights,
    "fit": fit.fit_model,
    "enroll": enroll.enroll_photos,
    "sync": enroll.sync_gallery,
    "search": search.search_gallery,
    "verify": search.verify_pair,
    "serve": quick_start.serve_workbench,
    "list": maintenance.list_subjects,
    "log": maintenance.show_log,
    "info": maintenance.show_info,
    "check": maintenance.check_integrity,
    "backup": maintenance.create_backup,
    "rebuild": maintenance.rebuild_gallery,
    "add-model": maintenance.add_model,
    "remove-model": maintenance.remove_model,
    "evaluate": evaluate.run_evaluation,
    "figures": evaluate.draw_paper_figures,
    "templates": export.export_templates,
    "scores": export.export_scores,
}
_RECORD_COMMANDS: _CommandTable = {
    "remove": records.remove_records,
    "erasures": records.list_or_apply_erasures,
    "edit": records.edit_metadata,
    "correct": records.correct_landmarks,
    "move": records.move_photo,
    "rename": records.rename_subject,
    "merge": records.merge_subjects,
    "doubts": records.list_label_warnings,
    "duplicates": records.find_duplicate_subjects,
    "dismiss": records.dismiss_label_warning,
}
_CASE_SUBCOMMANDS: _CommandTable = {
    "list": cases.list_cases,
    "show": cases.show_case,
    "export": cases.export_case,
    "close": cases.close_case,
    "reopen": cases.reopen_case,
    "delete": cases.delete_case,
}
_USER_SUBCOMMANDS: _CommandTable = {"add": users.add_user, "list": users.list_users, "remove": users.remove_user}

_OUT_OF_MEMORY_MESSAGE = (
    b"Error: Not enough memory. Free some, raise `ulimit -v` or lower GHFR_THREADS, and run the command again.\n"
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"ghfr {version('ghfr')}")
        raise typer.Exit


def _prepare_command(
    _: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, description="Print the version.")
    ] = False,
) -> None:
    """Declare the global options, and check the memory limits before any subcommand runs."""
    check_memory_limits()


def _register_commands(group: typer.Typer, commands: _CommandTable, help_panel: str | None = None) -> None:
    for name, function in commands.items():
        group.command(name, cls=Command, rich_help_panel=help_panel)(function)


def _create_app() -> typer.Typer:
    root_group = typer.Typer(
        cls=CommandGroup,
        description="Find a person in a gallery of photos from a sketch, near-infrared or thermal image.",
        callback=_prepare_command,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    _register_commands(root_group, _GENERAL_COMMANDS)
    _register_commands(root_group, {"watch": cases.run_reverse_search}, "Cases")
    _register_commands(root_group, _RECORD_COMMANDS, "Correcting records")
    for name, subcommands, description in (
        ("case", _CASE_SUBCOMMANDS, "List, show, export, close and delete a gallery's cases."),
        ("user", _USER_SUBCOMMANDS, "Manage the examiners' personal links to the workbench."),
    ):
        subgroup = typer.Typer(cls=CommandGroup, description=description, no_args_is_help=True)
        _register_commands(subgroup, subcommands)
        root_group.add_typer(subgroup, name=name, rich_help_panel="Cases")
    return root_group


app = _create_app()


def main() -> None:
    """Run the command in `sys.argv`. An expected error is printed without a traceback, and exits with status 2."""
    gc.set_threshold(100_000)  # imports allocate many objects and little garbage
    warnings.filterwarnings("ignore", module="PIL")  # the library reports an image's problems with its file name
    try:
        with configure_output(), ghfr.logged_as("cli"):
            app(prog_name="ghfr")
    except Exception as error:
        if is_out_of_memory(error):
            os.write(2, _OUT_OF_MEMORY_MESSAGE)
            os._exit(EXIT_ERROR)  # a normal exit joins threads, which may never return from a failed allocation
        if not isinstance(error, ghfr.GhfrError | OSError):
            raise
        print_status(f"Error: {error}", "red")
        sys.exit(EXIT_ERROR)
