"""The workbench: an HTTP API that delegates to the library, and the static web page that uses it."""
