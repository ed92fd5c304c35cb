"""The command-line interface, which parses arguments, calls the library and prints its results.

Modules that load NumPy are imported lazily, so that `ghfr --help` starts quickly.
"""
