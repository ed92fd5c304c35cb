"""The entry points of 1:N search. They validate the query, and record every result or failure in the audit log."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from ghfr.gallery.audit.search_events import log_search, log_search_failure
from ghfr.gallery.identification.searcher import Searcher
from ghfr.gallery.storage.store import Store
from ghfr.inputs.sample import Picture
from ghfr.inputs.sample_discovery import Inputs, get_single_sample, list_probes
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import Failure, GhfrError, ImageError
from ghfr.search.metadata_filter import FilterEvaluator
from ghfr.search.query import MAX_FUSED_PROBES, Query
from ghfr.search.results import Result


def resolve_search_query(query: Query | None, top: int | None = None, **settings: Any) -> Query:
    """Return `query`, or else a new one from `top` and `settings`. Giving both is an error."""
    if query is None:
        return Query.of(top=Query.top if top is None else top, **settings)
    if not isinstance(query, Query):
        message = f"`query` is {query!r}; give a Query, or pass the setting by keyword, as in `top=10`."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING)
    if top is not None or Query.of(**settings) != Query():
        message = "Pass either `query` or individual search settings such as `top`, not both."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING)
    return query


def run_single_search(
    store: Store, filter_evaluator: FilterEvaluator, probe: Inputs, query: Query, scheduler: str | None
) -> Result:
    """Return the logged result for `probe`, which is one sample, or several that are fused if `query.same_person`."""
    samples = list_probes(probe) if query.same_person else [get_single_sample(probe)]
    if len(samples) > MAX_FUSED_PROBES:
        message = f"One search combines up to {MAX_FUSED_PROBES} images of the same person, not {len(samples):,}."
        raise GhfrError(message, code=ErrorCode.TOO_MANY)
    with _log_search_failure(store, samples, query):
        result = Searcher(store, filter_evaluator, samples, query, scheduler).search_combined()
    return log_search(store, result)


def run_batch_search(
    store: Store, filter_evaluator: FilterEvaluator, probes: Inputs, query: Query, scheduler: str | None
) -> Iterator[Result | Failure]:
    """Validate `probes` and `query` now, and return a lazy iterator over the logged result of each face."""
    if query.own_masks or query.same_person:
        raise GhfrError(
            "`search_many` searches each probe separately with the same mask, so `query` cannot have `same_person` or "
            "a mask for each image. Use `Gallery.search` for this query.",
            code=ErrorCode.BAD_SETTING,
        )
    samples = list_probes(probes)
    with _log_search_failure(store, samples, query):
        search = Searcher(store, filter_evaluator, samples, query, scheduler)
    return _iter_logged_results(store, search, query)


def _iter_logged_results(store: Store, search: Searcher, query: Query) -> Iterator[Result | Failure]:
    with _log_search_failure(store, [], query):
        for result in search.search_separately():
            if isinstance(result, Failure):
                log_search_failure(store, [result.image], query.where, result.reason, result.code)
                yield result.log_warning()
            else:
                yield log_search(store, result)


@contextmanager
def _log_search_failure(store: Store, samples: Collection[Picture], query: Query) -> Iterator[None]:
    """Record any `GhfrError` from the block as a failed search for `samples`, and raise it again."""
    try:
        yield
    except GhfrError as error:
        reason = error.reason if isinstance(error, ImageError) else str(error)
        probe_names = [sample.name for sample in samples][:MAX_FUSED_PROBES]
        log_search_failure(store, probe_names, query.where, reason, error.code)
        raise
