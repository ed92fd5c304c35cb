"""Scoring a gallery in shards, on local threads or on a Dask cluster, and keeping the top candidates."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, chain

import numpy as np

from ghfr.gallery.identification import prefilter
from ghfr.gallery.identification.prefilter import RowsBySegment, ScoredRows, SelectionSize
from ghfr.gallery.identification.top_candidates import ScoringTask, TopCandidates, merge_candidates, score_segment
from ghfr.gallery.storage.segment_file import SegmentFile
from ghfr.gallery.storage.segments import Segment, gather_rows
from ghfr.gallery.storage.store import Store
from ghfr.runtime.array_types import Float32Array, Int64Array
from ghfr.runtime.dask_executor import distributed_map, get_concurrency
from ghfr.runtime.parallel import parallel_map

# The approximate size of the score sample. After a prefilter each sampled photo costs an extra exact score.
_EXHAUSTIVE_SAMPLE_SIZE, _PREFILTERED_SAMPLE_SIZE, _MASKED_SAMPLE_SIZE = 4096, 512, 64
_MAX_SEGMENTS_PER_SHARD = 64  # about 8 GB
_GATHER_BATCH_SIZE = 768  # photos that are copied and scored together

type Shard = dict[int, str]  # segment names by their indices in the gallery


def find_top_candidates(
    store: Store, segment_names: Sequence[str], task: ScoringTask, scheduler: str | None
) -> TopCandidates:
    """Run `task` on `segment_names`, on the Dask `scheduler` if given. Sharding does not affect the result."""
    shard_size = min(-(-len(segment_names) // get_concurrency(scheduler)), _MAX_SEGMENTS_PER_SHARD)
    shards = [
        dict(enumerate(segment_names[start : start + shard_size], start))
        for start in range(0, len(segment_names), shard_size)
    ]

    def map_shards[Input, Output](
        function: Callable[[Store, ScoringTask, Input], Output], inputs: Sequence[Input]
    ) -> list[Output]:
        return [*distributed_map(scheduler, partial(function, store, task), inputs)]

    def partition_rows(rows: RowsBySegment) -> list[RowsBySegment]:
        # A cluster's worker reads only its own segments. Local threads balance better over all rows.
        return [{name: rows[name] for name in shard.values()} for shard in shards] if scheduler else [rows]

    included_counts = np.array([_count_included_photos(store.get_segment_file(name), task) for name in segment_names])
    photo_count = int(included_counts.sum())
    if not store.get_model_by_fingerprint(task.fingerprint).fusion.supports_prefilter:
        search_shard = partial(_search_exhaustively, sample_stride=photo_count // _EXHAUSTIVE_SAMPLE_SIZE + 1)
        return merge_candidates(map_shards(search_shard, shards), task.top_k)

    size = prefilter.get_selection_size(task, photo_count)
    selected = ScoredRows.concatenate_shards(map_shards(partial(_prefilter_shard, size=size), shards)).select_best(size)
    if not photo_count:
        return TopCandidates.create_empty()
    if task.is_masked and photo_count > 2 * size.subject_count:
        scores = map_shards(_score_with_stored_offsets, partition_rows(selected.group_by_segment(segment_names)))
        selected = selected._replace(scores=np.concatenate(scores)).select_best(size._replace(photo_count=1))

    sample_size = _MASKED_SAMPLE_SIZE if task.is_masked else _PREFILTERED_SAMPLE_SIZE
    if len(selected.row_indices) == photo_count:
        sample_size = photo_count
    selected_rows = partition_rows(selected.group_by_segment(segment_names))
    sample_positions = partition_rows(_sample_evenly(segment_names, included_counts, sample_size))
    partial_results = map_shards(_score_selected_rows, [*zip(selected_rows, sample_positions, strict=True)])
    return merge_candidates([*chain.from_iterable(partial_results)], task.top_k)._replace(searched_count=photo_count)


def _count_included_photos(file: SegmentFile, task: ScoringTask) -> int:
    """Count from the unverified ids of `file`. The shard that scores it verifies it."""
    if task.excluded_subjects is None:
        return len(file.subject_ids)
    return len(file.subject_ids) - int(task.excluded_subjects.take(file.subject_ids, mode="clip").sum())


def _sample_evenly(segment_names: Sequence[str], included_counts: Int64Array, sample_size: int) -> RowsBySegment:
    """Return evenly spaced positions among the included photos, relative to each segment's first included photo."""
    start_offsets = np.append(0, np.cumsum(included_counts))
    photo_count = start_offsets[-1]
    positions = np.unique(np.linspace(0, photo_count, sample_size, endpoint=False, dtype=np.int64))[:photo_count]
    groups = np.split(positions, np.searchsorted(positions, start_offsets[1:-1]))
    return {name: group - start for name, group, start in zip(segment_names, groups, start_offsets, strict=False)}


def _search_exhaustively(store: Store, task: ScoringTask, shard: Shard, sample_stride: int) -> TopCandidates:
    model, partial_results = store.get_model_by_fingerprint(task.fingerprint), []
    for name in shard.values():
        segment = store.get_segment_file(name).read_verified()
        rows = task.get_included_rows(segment)
        partial_results.append(score_segment(model, task, segment, rows, rows[::sample_stride]))
    return merge_candidates(partial_results, task.top_k)


def _prefilter_shard(store: Store, task: ScoringTask, shard: Shard, size: SelectionSize) -> ScoredRows:
    segments = {index: store.get_segment_file(name).read_verified() for index, name in shard.items()}
    return prefilter.select_by_approximate_score(store.get_model_by_fingerprint(task.fingerprint), task, segments, size)


def _score_with_stored_offsets(store: Store, task: ScoringTask, rows: RowsBySegment) -> Float32Array:
    model = store.get_model_by_fingerprint(task.fingerprint)
    scores = _map_row_batches(
        store, rows, lambda batch, _: prefilter.score_with_stored_offsets(model, task.probes, batch)
    )
    return np.concatenate([np.empty(0, np.float32), *scores])


def _score_selected_rows(
    store: Store, task: ScoringTask, selection: tuple[RowsBySegment, RowsBySegment]
) -> list[TopCandidates]:
    """Score the prefilter's rows and the sampled positions in `selection` in one pass."""
    (selected_rows, sample_positions), model = selection, store.get_model_by_fingerprint(task.fingerprint)
    rows, membership_masks = {}, []
    for name in selected_rows:
        file, sample_rows = store.get_segment_file(name), sample_positions[name]
        if task.excluded_subjects is not None:
            sample_rows = task.get_included_rows(file.read_verified())[sample_rows]
        membership = np.zeros((2, len(file.subject_ids)), bool)
        membership[0, selected_rows[name]] = membership[1, sample_rows] = True
        rows[name] = np.flatnonzero(membership[0] | membership[1])
        membership_masks.append(membership[:, rows[name]])
    is_selected, is_sampled = np.hstack(membership_masks)

    def score_batch(batch: Segment, span: slice) -> TopCandidates:
        return score_segment(model, task, batch, np.flatnonzero(is_selected[span]), np.flatnonzero(is_sampled[span]))

    return _map_row_batches(store, rows, score_batch)


def _map_row_batches[Output](
    store: Store, rows: RowsBySegment, function: Callable[[Segment, slice], Output]
) -> list[Output]:
    """Gather `rows` into small segments, and call `function` in parallel on each and on its span among all `rows`."""
    names, start_offsets = [*rows], [0, *accumulate(map(len, rows.values()))]

    def process_batch(start: int) -> Output:
        stop, selections = start + _GATHER_BATCH_SIZE, []
        for i in range(bisect_right(start_offsets, start) - 1, min(bisect_left(start_offsets, stop), len(names))):
            batch_rows = rows[names[i]][max(start - start_offsets[i], 0) : stop - start_offsets[i]]
            selections.append((store.get_segment_file(names[i]).read_verified(), batch_rows))
        return function(gather_rows(selections), slice(start, stop))

    return [*parallel_map(process_batch, range(0, start_offsets[-1], _GATHER_BATCH_SIZE))]
