"""The 1:N search pipeline: preprocess, extract templates, prefilter and score, then rank."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from ghfr.gallery.identification.image_ranks import collapse_copies
from ghfr.gallery.identification.ranking import FPIR_CANDIDATE_COUNT, CandidateList, build_candidate_list
from ghfr.gallery.identification.sharded_search import find_top_candidates
from ghfr.gallery.identification.snapshot import (
    ConcurrentModificationError,
    Snapshot,
    detect_concurrent_modification,
    take_snapshot,
)
from ghfr.gallery.identification.top_candidates import ScoringTask
from ghfr.gallery.modality_selection import select_modality
from ghfr.gallery.storage import descriptor_cache
from ghfr.gallery.storage.store import Store
from ghfr.inputs.sample import Picture
from ghfr.model.model import Model
from ghfr.model.template import FaceTemplate
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.pipeline import ensure_detector, read_probe, read_probes
from ghfr.runtime.codes import NoticeCode
from ghfr.runtime.errors import Failure
from ghfr.runtime.notices import Notice
from ghfr.runtime.parallel import map_batches, parallel_map
from ghfr.search.metadata_filter import FilterEvaluator
from ghfr.search.query import Query
from ghfr.search.results import Filtered, Result

_EXTRA_CANDIDATES = 20  # beyond those required, so that a few shared images need no second pass


class Searcher:
    """Searches the gallery in `store` for `samples`. The constructor validates `query` and prepares the model."""

    def __init__(
        self,
        store: Store,
        filter_evaluator: FilterEvaluator,
        samples: Sequence[Picture],
        query: Query,
        scheduler: str | None,
    ) -> None:
        self._store, self._filter_evaluator, self._samples, self._scheduler = (
            store,
            filter_evaluator,
            samples,
            scheduler,
        )
        modalities = {sample.modality for sample in samples}
        with store.read_transaction() as catalog:
            self._model = model = store.get_model(
                catalog, select_modality(catalog.get_model_fingerprints(), query.modality, modalities)
            )
            filter_evaluator.parse_filter(catalog, query.where)  # an invalid filter fails before any image is read
            aligned = query.aligned or catalog.is_input_aligned(model.aligned)
        self._query = replace(query, modality=model.modality, aligned=aligned)
        self._masks = query.resolve_masks(len(samples))
        self._modality_notices = [
            Notice(
                f"The model was fitted for {model.modality} probes, but some are {other}.", NoticeCode.OTHER_MODALITY
            )
            for other in sorted(filter(None, modalities - {model.modality}))
        ]
        ensure_detector(samples, aligned=aligned)
        descriptor_cache.prepare_for_probes(store, model)

    def search_combined(self) -> Result:
        """Return one result for all samples, which show one subject. A photo gets the mean of its scores."""

        def preprocess_sample(index: int) -> Face:
            return read_probe(self._samples[index], aligned=self._query.aligned, mask=self._masks[index])

        faces, model = list(parallel_map(preprocess_sample, range(len(self._samples)))), self._model
        return self._search_templates(self._samples, faces, model, model.encode(faces, "probe"))

    def search_separately(self) -> Iterator[Result | Failure]:
        """Yield a result or a failure for each face in each sample, in order. Batches run on all cores."""

        def search_batch(indices: Sequence[int]) -> list[list[Result | Failure]]:
            aligned, model = self._query.aligned, self._model
            faces_by_sample = [read_probes(self._samples[i], aligned=aligned, mask=self._masks[i]) for i in indices]
            usable_faces = [face for face in chain.from_iterable(faces_by_sample) if isinstance(face, Face)]
            templates = iter(model.encode(usable_faces, "probe"))

            def search_face(sample: Picture, face: Face | Failure) -> Result | Failure:
                if isinstance(face, Failure):
                    return face
                return self._search_templates([sample], [face], model, [next(templates)])

            return [
                [search_face(self._samples[i], face) for face in faces]
                for i, faces in zip(indices, faces_by_sample, strict=True)
            ]

        return chain.from_iterable(map_batches("Searching", search_batch, range(len(self._samples))))

    def _search_templates(
        self, samples: Sequence[Picture], faces: list[Face], model: Model, templates: list[FaceTemplate]
    ) -> Result:
        """Search for the `templates` that `model` made of `faces`, repeating whenever a writer interferes."""
        while True:
            snapshot = take_snapshot(self._store, self._filter_evaluator, model, self._query.where)
            self._model = snapshot.model
            if snapshot.model.fingerprint != model.fingerprint:  # a reference subject has been erased
                model, templates = snapshot.model, snapshot.model.encode(faces, "probe")
            with suppress(ConcurrentModificationError), detect_concurrent_modification(self._store, snapshot):
                candidate_list = self._score_and_rank(snapshot, templates)
                break
        notices, filter_summary = [*model.get_probe_notices(faces), *self._modality_notices], None
        if filter_result := snapshot.filter_result:
            notices += filter_result.notices
            excluded_count = int(filter_result.excluded_mask.sum())
            filter_summary = Filtered(filter_result.where, excluded_count, snapshot.scope.people - excluded_count)
        return Result(
            probes=faces,
            candidates=candidate_list.candidates,
            notices=notices + candidate_list.notices,
            query=self._query,
            encodings=templates,
            fingerprint=model.fingerprint,
            lineage=model.lineage,
            scope=snapshot.scope,
            filter=filter_summary,
            pictures=samples,
        )

    def _score_and_rank(self, snapshot: Snapshot, templates: Sequence[FaceTemplate]) -> CandidateList:
        """Score the gallery, and score it again with a larger `top_k` while copies of one image fill the list."""
        model, top_k = snapshot.model, max(self._query.top + _EXTRA_CANDIDATES, FPIR_CANDIDATE_COUNT)
        min_rank_count = top_k - _EXTRA_CANDIDATES
        task = ScoringTask(model.fingerprint, templates, top_k, snapshot.excluded_subjects)
        while True:
            top = find_top_candidates(self._store, snapshot.segment_names, task, self._scheduler)
            with self._store.read_transaction() as catalog:
                ranks = collapse_copies(catalog, top, model.backbone.thresholds.match)
                if len(ranks.photo_id_groups) >= min_rank_count or len(top.photo_ids) < task.top_k:
                    return build_candidate_list(catalog, snapshot, ranks, self._query.top)
            task = task._replace(top_k=4 * task.top_k)
