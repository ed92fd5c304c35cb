"""Querying the audit log, and logging searches."""
