"""Copy-on-write updates of the segments of a gallery's indexes, within the caller's write transaction.

Every segment is mapped and verified again before it is rewritten, so that a new checksum never covers corrupt data.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ghfr.channels.reference_removal import ReferenceRemoval
from ghfr.gallery.storage.catalog.repository import Catalog
from ghfr.gallery.storage.segment_cache import create_index_mismatch_error
from ghfr.gallery.storage.segment_file import should_merge
from ghfr.gallery.storage.segments import Segment, filter_segment, merge_segments
from ghfr.gallery.storage.store import Store
from ghfr.model.model import Model
from ghfr.model.subject_removal import remove_subjects_from_index
from ghfr.runtime.parallel import parallel_map
from ghfr.runtime.progress import track_progress


def append_segment(store: Store, catalog: Catalog, model: Model, segment: Segment) -> None:
    """Append `segment` to the index of `model`, merging it with the preceding segments of similar size."""
    file_names = catalog.list_segment_names(model.modality)
    while file_names:
        previous_file = store.segment_cache.open_uncached_file(file_names[-1])
        if not should_merge(previous_file, segment):
            break
        segment = merge_segments(previous_file.read_verified(), segment, model.fusion)
        file_names.pop()
    catalog.set_segment_names(model.modality, [*file_names, store.write_segment(segment)])


def remove_templates(store: Store, catalog: Catalog, photo_ids: Collection[int]) -> None:
    """Remove the templates of `photo_ids` from the index of every model."""

    def remove_rows(model: Model, segment: Segment) -> Segment | None:
        keep_mask = ~np.isin(segment.photo_ids, list(photo_ids))
        return filter_segment(segment, keep_mask, model.fusion) if keep_mask.any() else None

    for model in store.get_models(catalog):
        _rewrite_segments(store, catalog, model.modality, photo_ids, partial(remove_rows, model))


def reassign_templates(store: Store, catalog: Catalog, subject_ids_by_photo: Mapping[int, int]) -> None:
    """Assign the template of each photo ID in `subject_ids_by_photo` to its new subject ID, in every index."""

    def reassign_rows(segment: Segment) -> Segment:
        id_pairs = zip(segment.photo_ids.tolist(), segment.subject_ids.tolist(), strict=True)
        subject_ids = [subject_ids_by_photo.get(photo_id, subject_id) for photo_id, subject_id in id_pairs]
        return replace(segment, subject_ids=np.array(subject_ids, np.int64))

    for modality in catalog.get_model_fingerprints():
        _rewrite_segments(store, catalog, modality, subject_ids_by_photo, reassign_rows)


def apply_reference_removal(store: Store, catalog: Catalog, reduced_model: Model, removal: ReferenceRemoval) -> None:
    """Replace a model with `reduced_model`, which `removal` derived from it, and update its templates to match."""

    def rewrite_file(file_name: str) -> list[str]:
        """Return the new file's name as a batch of one, for progress reporting."""
        if removal.keep_mask.all():
            return [file_name]
        segment = store.segment_cache.open_uncached_file(file_name).read_verified()
        templates = remove_subjects_from_index(reduced_model, segment.collection, removal)
        return [store.write_segment(replace(segment, collection=templates))]

    old_names = catalog.list_segment_names(reduced_model.modality)
    batches = track_progress("Erasing from the index", parallel_map(rewrite_file, old_names), len(old_names))
    new_names = [file_name for (file_name,) in batches]
    store.register_model(catalog, reduced_model, reduced_model.modality)
    catalog.set_segment_names(reduced_model.modality, new_names)


def _rewrite_segments(
    store: Store,
    catalog: Catalog,
    modality: str,
    photo_ids: Collection[int],
    transform: Callable[[Segment], Segment | None],
) -> None:
    """Apply `transform` to each segment for `modality` that has any of `photo_ids`. `None` deletes the segment."""
    file_names = catalog.list_segment_names(modality)
    target_ids = np.fromiter(photo_ids, np.int64)
    match_counts = [int(np.isin(store.get_segment_file(name).photo_ids, target_ids).sum()) for name in file_names]
    if sum(match_counts) != len(target_ids):
        raise create_index_mismatch_error()

    def rewrite_file(file_index: int) -> str | None:
        segment = transform(store.segment_cache.open_uncached_file(file_names[file_index]).read_verified())
        return None if segment is None else store.write_segment(segment)

    affected_indices = np.flatnonzero(match_counts).tolist()
    replacements = dict(zip(affected_indices, parallel_map(rewrite_file, affected_indices), strict=True))
    new_names = [replacements.get(index, name) for index, name in enumerate(file_names)]
    catalog.set_segment_names(modality, [name for name in new_names if name])
