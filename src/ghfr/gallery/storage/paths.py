"""The names and locations of the files in a gallery directory."""

from pathlib import Path

CATALOG_FILE_NAME = "catalogue.sqlite"
AUDIT_LOG_FILE_NAME = "log.sqlite"
CASE_DATABASE_FILE_NAME = "cases.sqlite"
DATA_DIRECTORY_NAME = "data"  # holds the models, the descriptor caches and the segments


def get_data_directory(gallery_directory: Path) -> Path:
    """Return the subdirectory of `gallery_directory` that holds the models and the segments."""
    return gallery_directory / DATA_DIRECTORY_NAME


def get_model_path(gallery_directory: Path, fingerprint: str) -> Path:
    """Return the path of the model with `fingerprint`."""
    return get_data_directory(gallery_directory) / f"model-{fingerprint[:16]}.ghfr"


def get_descriptor_cache_path(gallery_directory: Path, fingerprint: str) -> Path:
    """Return the path of the descriptor cache of the model with `fingerprint`."""
    return get_model_path(gallery_directory, fingerprint).with_suffix(".banks")


def get_journal_path(database_path: Path) -> Path:
    """Return the path of SQLite's rollback journal for `database_path`."""
    return database_path.with_name(f"{database_path.name}-journal")
