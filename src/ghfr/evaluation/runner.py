"""The evaluation pipeline: partition the data, preprocess the images, score each partition and compute the metrics."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ghfr.evaluation.bootstrap import summarize_scores
from ghfr.evaluation.capture_sessions import create_session_notice
from ghfr.evaluation.dataset import Dataset, load_datasets
from ghfr.evaluation.external_scores import read_external_scores
from ghfr.evaluation.face_cache import build_face_cache
from ghfr.evaluation.methods import MethodSet, resolve_methods
from ghfr.evaluation.permutation_test import compare_methods
from ghfr.evaluation.protocol import Protocol
from ghfr.evaluation.protocol_loader import resolve_protocol
from ghfr.evaluation.results import Evaluation
from ghfr.evaluation.score_table import ScoreTable, build_score_table
from ghfr.evaluation.split_runner import PartitionData, create_partition_data, score_partition
from ghfr.evaluation.splits import Partition, check_disjoint_subjects, get_subject_ids, make_partitions
from ghfr.evaluation.subgroups import group_probes
from ghfr.inputs.sample_discovery import Inputs
from ghfr.model.model import Model
from ghfr.model.notices import MISFRAMED_NOTICE, NO_PAIRS_NOTICE
from ghfr.preprocessing.masks import REGIONS, Mask, parse_mask
from ghfr.runtime.codes import ErrorCode, NoticeCode
from ghfr.runtime.dask_executor import distributed_map
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import StrPath
from ghfr.runtime.messages import format_count, logger
from ghfr.runtime.notices import Notice, emit_notice

# A method is reported as below chance if, over enough searches, its median rank exceeds this fraction of the gallery.
_BELOW_CHANCE_RANK_FRACTION = 0.75
_BELOW_CHANCE_MIN_SEARCHES = 10


def evaluate(
    pairs: Inputs | None = None,
    *,
    protocol: Protocol | StrPath | None = None,
    scheduler: str | None = None,
    **settings: Any,
) -> Evaluation:
    """Measure accuracy on subjects that the model was not fitted on, over random partitions or a fixed test set.

    Args:
        pairs: A manifest or `Picture`s of subjects with images in both modalities.
        protocol: The name of a built-in protocol, the path of a TOML file, or a `Protocol`.
        scheduler: The address of a Dask scheduler, whose workers then run the partitions.
        **settings: Attributes of `Protocol` that override those of `protocol`, such as `distractors` or `splits`.

    Returns:
        Each method's scores and metrics.

    Raises:
        GhfrError: If a setting or an input file is invalid, or if a subject or an image is both fitted on and tested.
    """
    protocol = resolve_protocol(protocol, pairs=pairs, **settings)
    mask = _parse_region_mask(protocol.ignore)
    methods = resolve_methods(protocol, mask, is_distributed=bool(scheduler))
    datasets = load_datasets(protocol)
    partitions = make_partitions(protocol, datasets, requires_fitting=methods.requires_fitting)
    subgroups = group_probes(partitions, protocol.by)
    external_scores = {name: read_external_scores(path, partitions) for name, path in methods.score_files.items()}
    models = list(methods.prefitted_models.values())
    is_aligned = protocol.aligned or any(model.aligned for model in models)
    if any(is_aligned != model.aligned for model in models):
        emit_notice(MISFRAMED_NOTICE)
    paired_models = [model for model in models if model.real_pairs]
    for model in paired_models:
        _check_subjects_not_in_model(model, partitions)
    methods.ensure_weights()

    face_cache = build_face_cache(partitions, is_aligned=is_aligned, mask=mask)
    modality = datasets[0].modality
    partition_data = [
        create_partition_data(partition, face_cache, modality, is_aligned=is_aligned, is_unpaired=protocol.no_pairs)
        for partition in partitions
    ]
    for model in paired_models:
        _check_images_not_in_model(model, partition_data)

    notices = [notice for model in models for notice in model.notices]
    if protocol.no_pairs:
        notices.append(NO_PAIRS_NOTICE)
    score_tables: dict[str, list[ScoreTable]] = {name: [] for name in methods.names}
    task = partial(score_partition, methods.factories)
    results = distributed_map(scheduler, task, partition_data) if scheduler else map(task, partition_data)
    for i, result in enumerate(results):
        for name, image_scores in result.scores.items():
            score_tables[name].append(build_score_table(partitions[i], face_cache, image_scores))
        for name, scores_by_partition in external_scores.items():
            score_tables[name].append(build_score_table(partitions[i], None, scores_by_partition[i]))
        notices += result.notices
        rates = ", ".join(f"{name} {_compute_rank_1_rate(tables[i]):.2%}" for name, tables in score_tables.items())
        logger.info(f"Partition {i + 1} of {len(partitions)}, rank 1: {rates}")

    if partitions[0].excluded_photo_count is not None:
        notices.append(create_session_notice(partitions[0].excluded_photo_count))
    notices += [
        _create_below_chance_notice(name) for name, tables in score_tables.items() if _is_below_chance(tables[0])
    ]
    notices += _create_published_size_notices(protocol, datasets[0], partitions)
    baseline_name, *other_names = methods.names
    baseline_tables = score_tables[baseline_name]
    return Evaluation(
        protocol,
        partitions=[
            _describe_partition(partition, data, table, methods)
            for partition, data, table in zip(partitions, partition_data, baseline_tables, strict=True)
        ],
        results={name: summarize_scores(tables, subgroups, protocol.seed) for name, tables in score_tables.items()},
        differences={name: compare_methods(score_tables[name], baseline_tables, protocol.seed) for name in other_names},
        scores=score_tables,
        presets=methods.presets,
        failures=face_cache.failures,
        notices=list(dict.fromkeys(notices)),
    )


def _parse_region_mask(ignore: Sequence[str]) -> Mask | None:
    mask = parse_mask(ignore)
    if mask and mask.images:
        raise GhfrError(
            f"`ignore` has a mask image, which applies to one probe only. Use region names: {', '.join(REGIONS)}.",
            code=ErrorCode.BAD_MASK,
        )
    return mask


def _check_subjects_not_in_model(model: Model, partitions: Sequence[Partition]) -> None:
    test_samples = (sample for partition in partitions for sample in partition.gallery + partition.probes)
    check_disjoint_subjects(model.people, get_subject_ids(test_samples), "both in the model and tested")


def _check_images_not_in_model(model: Model, partition_data: Sequence[PartitionData]) -> None:
    for face in {face for data in partition_data for face in data.photos + data.probes}:
        if model.was_fitted_on(face):
            raise GhfrError(
                f"{face.image} is tested, but the model was fitted on it under another name. Remove it from the test "
                "set.",
                code=ErrorCode.BAD_PROTOCOL,
            )


def _compute_rank_1_rate(table: ScoreTable) -> float:
    return float(np.mean(table.ranks[table.mated] == 1))


def _is_below_chance(table: ScoreTable) -> bool:
    ranks = table.ranks[np.isfinite(table.ranks)]
    if len(ranks) < _BELOW_CHANCE_MIN_SEARCHES:
        return False
    return bool(np.median(ranks) > _BELOW_CHANCE_RANK_FRACTION * len(table.people))


def _create_below_chance_notice(method_name: str) -> Notice:
    return Notice(
        f"{method_name} ranks the mated subjects near the end of the list. If its scores are distances, negate them.",
        NoticeCode.BELOW_CHANCE,
    )


def _create_published_size_notices(
    protocol: Protocol, dataset: Dataset, partitions: Sequence[Partition]
) -> list[Notice]:
    """Return a notice for each size in `protocol.published` that differs from the size in this run."""
    actual_sizes = {  # the count, its singular noun and its plural noun
        "people": (len(get_subject_ids(partitions[0].probes)), "tested subject", "tested subjects"),
        "distractors": (len(dataset.distractors), "distractor", "distractors"),
        "folds": (len(partitions), "fold", "folds"),
    }
    return [
        Notice(
            f"This run has {format_count(*actual_sizes[key])}, but the published protocol has {published_count}, so "
            "their results are not comparable.",
            NoticeCode.UNLIKE_PUBLISHED,
        )
        for key, published_count in protocol.published.items()
        if key in actual_sizes and actual_sizes[key][0] != published_count
    ]


def _describe_partition(
    partition: Partition, data: PartitionData, table: ScoreTable, methods: MethodSet
) -> dict[str, int]:
    """Return the entry of `Evaluation.partitions`. Its `reference_people` is that of the first ghfr method."""
    fitted_count = len(data.unpaired_photos or data.reference_subjects)
    reference_count = fitted_count
    if methods.presets:
        name, preset = next(iter(methods.presets.items()))
        if name in methods.prefitted_models:
            reference_count = len(methods.prefitted_models[name].subjects)
        else:
            reference_count = min(fitted_count, preset.references)
    return {
        "seed": partition.seed,
        "fitted_people": fitted_count,
        "reference_people": reference_count,
        "training_people": len(data.training_subjects),
        "people": len(table.people),
        "photos": len(partition.gallery),
        "failed_photos": len(partition.gallery) - len(data.photos),
        "searches": len(table.probes),
        "mated": int(table.mated.sum()),
        "failed_searches": int(table.failed_probe_mask.sum()),
    }
