"""Helpers and pytest plugins that the tests share."""
