"""A gallery's files: the databases, index segments, locks and crash recovery."""
