"""The catalog database: its schema, migrations and repositories."""
