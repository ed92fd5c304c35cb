"""The subcommands of `ghfr`, which `ghfr.cli.main` registers under their public names.

Each flag and metavar is explicit, since Typer would otherwise derive it from a parameter's name. A command's docstring
is its help text.
"""
