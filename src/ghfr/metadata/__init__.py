"""Interpretation of subject metadata: column types, and the parsing of dates, heights, numbers and categories."""
