"""The catalog's `models` and `indexes` tables: each modality's model, and the segment files of its index."""

import json
from collections.abc import Sequence

from ghfr.gallery.storage.catalog import settings_repository
from ghfr.gallery.storage.sqlite_connection import Database


def get_model_fingerprints(database: Database) -> dict[str, str]:
    """Return each model's fingerprint by modality, oldest first."""
    rows = database.execute("SELECT modality, fingerprint FROM models ORDER BY position")
    return {str(modality): str(fingerprint) for modality, fingerprint in rows}


def set_model(database: Database, modality: str, fingerprint: str, replaced_modality: str | None) -> None:
    """Register a model without segments, at the position of `replaced_modality` or else last."""
    position = database.fetch_value("SELECT position FROM models WHERE modality = ?", replaced_modality)
    remove_model(database, replaced_modality)
    database.execute(
        "INSERT INTO models (position, modality, fingerprint) VALUES (?, ?, ?)", position, modality, fingerprint
    )


def remove_model(database: Database, modality: str | None) -> None:
    """Unregister the model for `modality` and its segments."""
    database.execute("DELETE FROM models WHERE modality = ?", modality)
    database.execute("DELETE FROM indexes WHERE modality = ?", modality)


def list_segment_names(database: Database, modality: str | None = None) -> list[str]:
    """Return the segment file names of the model for `modality`, or of all models, oldest first."""
    query = "SELECT file FROM indexes WHERE modality = coalesce(?, modality) ORDER BY position"
    return [str(name) for name in database.fetch_column(query, modality)]


def set_segment_names(database: Database, modality: str, names: Sequence[str]) -> None:
    """Make the files `names` the index of the model for `modality`."""
    database.execute("DELETE FROM indexes WHERE modality = ?", modality)
    database.execute(
        "INSERT INTO indexes (modality, file) SELECT ?, value FROM json_each(?)", modality, json.dumps(names)
    )
    settings_repository.renew_search_version(database)
