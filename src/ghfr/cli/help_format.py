"""Typer classes whose help omits the `<bool>` that Typer shows after each flag, although a flag takes no value."""

from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption


class Command(TyperCommand):
    """A command whose help shows no value type for flags."""

    def get_params(self, ctx: Any) -> list[Any]:
        """Return the command's parameters, including `--help`."""
        return _clear_flag_metavars(super().get_params(ctx))


class CommandGroup(TyperGroup):
    """A command group whose help shows no value type for flags."""

    def get_params(self, ctx: Any) -> list[Any]:
        """Return the group's parameters, including `--help` and the shell completion flags."""
        return _clear_flag_metavars(super().get_params(ctx))


def _clear_flag_metavars[Parameter](parameters: list[Parameter]) -> list[Parameter]:
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    return parameters
