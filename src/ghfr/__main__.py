"""The entry point of `python -m ghfr`."""

from ghfr.cli.main import main

main()
