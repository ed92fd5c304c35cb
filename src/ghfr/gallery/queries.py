"""Read-only queries on a gallery's subjects, metadata and audit log."""

from collections.abc import Iterator
from typing import Any

from ghfr.gallery.audit import queries as audit_queries
from ghfr.gallery.audit.queries import OptionalDate
from ghfr.gallery.results import People
from ghfr.gallery.storage import audit_log
from ghfr.gallery.storage.audit_log import AuditLogFilter
from ghfr.gallery.storage.catalog import metadata_index, subject_lookup
from ghfr.gallery.storage.catalog.label_warning_repository import count_open_warnings
from ghfr.gallery.storage.catalog.subject_search import search_subjects
from ghfr.gallery.storage.store import Store
from ghfr.metadata import categorical_matching
from ghfr.runtime.notices import emit_notice
from ghfr.search.metadata_filter import FilterEvaluator
from ghfr.search.query import FilterTexts, Query
from ghfr.search.results import Photo


def list_photo_records(store: Store, subject_name: str | None) -> list[Photo]:
    """Return the photos of `subject_name`, or all photos sorted by subject if it is `None`."""
    with store.read_transaction() as catalog:
        if subject_name:
            subject_name = subject_lookup.find_subject_name(catalog, subject_name) or subject_name
        return catalog.list_photos(subject_name)


def read_subject_page(
    store: Store, filter_evaluator: FilterEvaluator, text: str, where: FilterTexts, offset: int, limit: int | None
) -> People:
    """Return up to `limit` subjects from `offset`, among those that match `text` and the filters in `where`."""
    with store.read_transaction() as catalog:
        matches = search_subjects(catalog, text)
        if conditions := Query.of(where=where).where:
            selection = filter_evaluator(catalog, conditions)
            matches = [(subject_id, name) for subject_id, name in matches if not selection.excluded_mask[subject_id]]
            for notice in selection.notices:
                emit_notice(notice)
        page = matches[offset:]
        if limit is not None and limit >= 0:
            page = page[:limit]
        photos_by_subject = {}
        for subject_id, _ in page:
            if photos := [catalog.get_photo(photo_id) for photo_id, _ in catalog.list_id_pairs(subject_id)]:
                photos_by_subject[photos[0].subject] = photos  # a record's name is checksummed, unlike a match's
        return People(len(matches), photos_by_subject)


def list_column_examples(store: Store, example_count: int) -> dict[str, list[str]]:
    """Return the first `example_count` distinct values of each metadata column."""
    with store.read_transaction() as catalog:
        return {name: metadata_index.list_values(catalog, name, example_count) for name in catalog.get_columns()}


def list_column_choices(store: Store, max_choices: int) -> dict[str, list[str]]:
    """Return the canonical values of each text column that has from 1 to `max_choices` of them."""
    value_limit = 2 * max_choices  # several stored values may have the same canonical one
    with store.read_transaction() as catalog:
        text_columns = [name for name, column in catalog.get_columns().items() if column.type == "text"]
        values_by_column = {name: metadata_index.list_values(catalog, name, value_limit) for name in text_columns}
    choices_by_column = {}
    for name, stored_values in values_by_column.items():
        if len(stored_values) < value_limit:
            canonical_values = categorical_matching.list_filter_options(name, stored_values)
            if 0 < len(canonical_values) <= max_choices:
                choices_by_column[name] = canonical_values
    return choices_by_column


def describe_gallery(store: Store) -> dict[str, Any]:
    """Return the JSON object that `ghfr info` prints for the gallery."""
    with store.read_transaction() as catalog:
        model_summaries = [model.info() for model in store.get_models(catalog)]
        columns_by_name = catalog.get_columns()
        return {
            "format": catalog.get_format_version(),
            "people": catalog.count_subjects(),
            "photos": catalog.count_photos(),
            "doubts": count_open_warnings(catalog),
            "columns": list(columns_by_name),
            "types": {name: column.type for name, column in columns_by_name.items()},
            "date_orders": {name: column.date_order for name, column in columns_by_name.items() if column.date_order},
            "layout": catalog.get_layout().to_json(),
            "photo_folder": catalog.get_setting("photo folder"),
            "model": model_summaries[0],
            "models": {summary["modality"]: summary for summary in model_summaries},
        }


def iter_audit_entries(store: Store, **filters: Any) -> Iterator[dict[str, Any]]:
    """Return an iterator over the audit log entries that match the `filters` of `Gallery.log`, oldest first."""
    entry_filter = _create_entry_filter(store, **filters)
    return audit_queries.hide_rankings_from_reviewer(store, audit_log.iter_entries(store.directory, entry_filter))


def read_audit_page(store: Store, offset: int, limit: int, **filters: Any) -> tuple[int, list[dict[str, Any]]]:
    """Return the number of entries that match `filters`, and up to `limit` of them from `offset`, newest first."""
    total_count, entries = audit_log.read_page(store.directory, _create_entry_filter(store, **filters), offset, limit)
    return total_count, list(audit_queries.hide_rankings_from_reviewer(store, entries))


def _create_entry_filter(
    store: Store,
    *,
    subject: str | None = None,
    action: str | None = None,
    user: str | None = None,
    since: OptionalDate = None,
    until: OptionalDate = None,
    case: str | None = None,
) -> AuditLogFilter:
    """Convert the public keyword arguments of `Gallery.log` to an audit log filter."""
    return audit_queries.build_log_filter(store, subject, action, user, since, until, case)
