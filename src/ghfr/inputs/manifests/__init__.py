"""Manifest parsing: CSV files and workbooks that list images with their subjects and metadata."""
