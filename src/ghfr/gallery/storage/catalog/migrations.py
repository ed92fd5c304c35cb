"""Creation of a catalog, and migration of an older one to the current format, from one table of steps.

A writer migrates inside its own transaction, so the migration commits or rolls back with that change. A reader creates
the same tables as temporary ones, so a read-only gallery can be searched. Neither modifies a model or segment file.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ghfr.gallery.storage.catalog import schema
from ghfr.gallery.storage.format1 import catalog_conversion
from ghfr.gallery.storage.sqlite_connection import Database


class RowConverter(Protocol):
    """The part of a migration step that an empty catalog does not need."""

    def __call__(self, database: Database, *, is_persistent: bool) -> None:
        """Fill the step's new tables and columns in `database` from the rows of the previous format.

        Unless `is_persistent`, the file must not be written and the step's alterations have not run, so a temporary
        view must present each altered table. An earlier step may already have shadowed that table with a view.
        """


class MigrationStep(NamedTuple):
    """The changes from one catalog format to the next, which are applied in the order of the fields.

    Attributes:
        tables: The definitions of the new tables, without `CREATE`. A reader creates them as temporary tables.
        alterations: The statements that add columns and indexes. A reader skips them.
        convert_rows: The conversion of existing rows. A new catalog skips it.
    """

    tables: Sequence[str]
    alterations: Sequence[str]
    convert_rows: RowConverter


# Each key is the format version that its step upgrades from. Adding a step raises `FORMAT_VERSION`.
MIGRATION_STEPS = {
    1: MigrationStep(schema.FORMAT_2_TABLES, schema.FORMAT_2_ALTERATIONS, catalog_conversion.convert_rows),
}
FORMAT_VERSION = max(MIGRATION_STEPS) + 1  # PRAGMA user_version


def create_schema(database: Database) -> None:
    """Create an empty catalog of the current format in `database`."""
    database.execute(f"PRAGMA application_id = {schema.APPLICATION_ID}")
    for definition in schema.FORMAT_1_TABLES:
        database.execute(f"CREATE {definition}")
    for version in range(1, FORMAT_VERSION):
        _upgrade_schema(database, version, is_persistent=True)
    database.execute("INSERT INTO gallery (revision) VALUES (0)")


def migrate_catalog(database: Database, stored_version: int | None, *, is_persistent: bool) -> None:
    """Convert `database` to the current format: in its file if `is_persistent`, else for this connection only.

    Nothing is done unless `stored_version` is an older format. `gallery_detection` rejects the unsupported ones.
    """
    if stored_version is None or stored_version not in MIGRATION_STEPS:
        return
    for version in range(stored_version, FORMAT_VERSION):
        _upgrade_schema(database, version, is_persistent=is_persistent)
        MIGRATION_STEPS[version].convert_rows(database, is_persistent=is_persistent)


def _upgrade_schema(database: Database, old_version: int, *, is_persistent: bool) -> None:
    """Create the tables of the format after `old_version`. If `is_persistent`, also alter and stamp the file."""
    step = MIGRATION_STEPS[old_version]
    for definition in step.tables:
        database.execute(f"CREATE {definition}" if is_persistent else f"CREATE TEMP {definition}")
    if is_persistent:
        for statement in step.alterations:
            database.execute(statement)
        database.execute(f"PRAGMA user_version = {old_version + 1}")
