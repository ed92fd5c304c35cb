"""Reproducing figures 2, 4 and 5 of the G-HFR paper on the user's pairs."""

from collections import defaultdict
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from ghfr.evaluation.bootstrap import MethodSummary, summarize_scores
from ghfr.evaluation.dataset import load_datasets
from ghfr.evaluation.face_cache import FaceCache, build_face_cache
from ghfr.evaluation.paper.ablation import NEIGHBOR_COUNT_SWEEP, MapRequest, SimilarityMaps, run_ablation
from ghfr.evaluation.protocol import Protocol
from ghfr.evaluation.protocol_loader import resolve_protocol
from ghfr.evaluation.results import TextTable, serialize_failures
from ghfr.evaluation.score_table import ScoreTable, build_score_table
from ghfr.evaluation.split_runner import create_partition_data
from ghfr.evaluation.splits import Partition, make_partitions
from ghfr.inputs.sample_discovery import Inputs
from ghfr.model.presets import PAPER_PRESET
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import Failure, GhfrError
from ghfr.runtime.filesystem import StrPath

BINARY_MAP_THRESHOLD = 0.5  # figure 2 is white where the patch similarity exceeds this
MAX_GALLERY_PHOTOS = 5000  # the templates and scores of all variants are in memory at once
PANEL_TITLES = {  # by JSON key
    "weights": "Weights (SURF, K = 15)",
    "measures": "Measure (SURF, K = 15)",
    "neighbours": "Neighbours, K (SURF)",
    "fusion": "Values of K fused (SURF)",
    "descriptors": "Descriptor (K fused)",
}
_UNSUPPORTED_SETTINGS = ("model", "no_pairs", "embedding", "ignore", "tune")


@dataclass(frozen=True, repr=False)
class Figures:
    """The result of `figures`.

    Attributes:
        protocol: The settings that reproduce it.
        maps: The patch similarity maps of figure 2, for two mated pairs and one non-mated pair.
        panels: The metrics of figures 4 and 5, by panel and then by variant. The panels are `weights`, `measures`,
            `neighbours`, `fusion` and `descriptors`.
        failures: The images that could not be used.
    """

    protocol: Protocol
    maps: list[SimilarityMaps]
    panels: dict[str, dict[str, MethodSummary]]
    failures: list[Failure]

    @property
    def tables(self) -> list[TextTable]:
        """A table for each panel, with a header row and then each variant's rank-1 rate in percent."""
        return [
            [
                [PANEL_TITLES[panel], "Rank 1, percent (95% interval)"],
                *([variant, str(summary.figures["rank_1"])] for variant, summary in summaries.items()),
            ]
            for panel, summaries in self.panels.items()
        ]

    def to_json(self) -> dict[str, Any]:
        """Serialize the statistics of each map, and the rank-1 rate and CMC curve of each variant.

        Returns:
            The content of `figures.json`.
        """
        return {
            "ghfr": version("ghfr"),
            "protocol": self.protocol.to_json(),
            "maps": [_serialize_maps(pair_maps) for pair_maps in self.maps],
            "panels": {
                panel: {variant: _serialize_variant(summary) for variant, summary in summaries.items()}
                for panel, summaries in self.panels.items()
            },
            "failures": serialize_failures(self.failures),
        }


def figures(pairs: Inputs | None = None, *, protocol: Protocol | StrPath | None = None, **settings: Any) -> Figures:
    """Run the G-HFR paper's ablations of the `paper` preset on `pairs`.

    Args:
        pairs: A manifest or `Picture`s of subjects with images in both modalities.
        protocol: The name of a built-in protocol, the path of a TOML file, or a `Protocol`. The default has one
            partition.
        **settings: Attributes of `Protocol` that override those of `protocol`, except `model`, `no_pairs`, `embedding`,
            `ignore` and `tune`.

    Returns:
        The data of figures 2, 4 and 5, which `write_figures` plots.

    Raises:
        GhfrError: If a setting is invalid or unsupported, or if the gallery or the representation set is too small or
            too large.
    """
    protocol = resolve_protocol(protocol or Protocol(splits=1), pairs=pairs, **settings)
    for name in _UNSUPPORTED_SETTINGS:
        if getattr(protocol, name):
            raise GhfrError(
                f"The figures evaluate the paper's method, which does not support `{name}`. Omit it.",
                code=ErrorCode.BAD_SETTING,
            )
    datasets = load_datasets(protocol)
    partitions = make_partitions(protocol, datasets)
    _check_size_limits(partitions[0])
    face_cache = build_face_cache(partitions, is_aligned=protocol.aligned, mask=None)

    score_tables: dict[str, dict[str, list[ScoreTable]]] = defaultdict(lambda: defaultdict(list))
    maps: list[SimilarityMaps] = []
    for i, partition in enumerate(partitions):
        data = create_partition_data(partition, face_cache, datasets[0].modality, is_aligned=protocol.aligned)
        min_k = NEIGHBOR_COUNT_SWEEP[0]
        if len(data.reference_subjects) <= min_k:
            raise GhfrError(
                f"There are {len(data.reference_subjects)} usable pairs to fit on, but the smallest K is {min_k}. "
                f"Raise `fit_pairs` to {min_k + 1} or more.",
                code=ErrorCode.TOO_FEW,
            )
        panel_scores, partition_maps = run_ablation(data, _select_map_pairs(partition, face_cache) if i == 0 else [])
        maps += partition_maps
        for panel, scores_by_variant in panel_scores.items():
            for variant, image_scores in scores_by_variant.items():
                score_tables[panel][variant].append(build_score_table(partition, face_cache, image_scores))
    panels = {
        panel: {
            variant: summarize_scores(tables, {}, protocol.seed)
            for variant, tables in tables_by_variant.items()
            if len(tables) == len(partitions)  # a partition with few usable pairs lacks the largest values of K
        }
        for panel, tables_by_variant in score_tables.items()
    }
    return Figures(protocol, maps, panels, face_cache.failures)


def _check_size_limits(partition: Partition) -> None:
    if len(partition.gallery) > MAX_GALLERY_PHOTOS:
        raise GhfrError(
            f"The gallery has {len(partition.gallery):,} photos, but the figures allow at most {MAX_GALLERY_PHOTOS:,}. "
            "Use fewer `distractors`, or lower `test_pairs`.",
            code=ErrorCode.TOO_MANY,
        )
    if len(partition.reference_pairs) > PAPER_PRESET.references:
        raise GhfrError(
            f"There are {len(partition.reference_pairs):,} pairs to fit on, but the figures allow at most "
            f"{PAPER_PRESET.references:,}. Lower `fit_pairs`.",
            code=ErrorCode.TOO_MANY,
        )


def _select_map_pairs(partition: Partition, face_cache: FaceCache) -> list[MapRequest]:
    """Return the mated pairs of the first two subjects, then the first one's probe with the second one's photo.

    The selection is by position, so that the examples are not chosen for their scores.

    Raises:
        GhfrError: Fewer than two subjects have both a usable probe and a usable photo.
    """
    probe_subjects = [probe.subject for probe in partition.probes if probe in face_cache.probe_faces]
    photo_subjects = [photo.subject for photo in partition.gallery if photo in face_cache.unmasked_faces]
    mated_subjects = [subject for subject in dict.fromkeys(probe_subjects) if subject in photo_subjects]
    if len(mated_subjects) < 2:
        raise GhfrError(
            f"The figures need at least 2 tested subjects with a usable probe and photo, not {len(mated_subjects)}. "
            "Add more pairs.",
            code=ErrorCode.TOO_FEW,
        )
    first, second = mated_subjects[:2]
    return [
        MapRequest(probe_subjects.index(first), photo_subjects.index(first), is_mated=True),
        MapRequest(probe_subjects.index(second), photo_subjects.index(second), is_mated=True),
        MapRequest(probe_subjects.index(first), photo_subjects.index(second), is_mated=False),
    ]


def _serialize_maps(maps: SimilarityMaps) -> dict[str, Any]:
    return {
        "probe": maps.probe.image,
        "photo": maps.photo.image,
        "same_person": maps.same_person,
        "neighbours": maps.neighbours,
        "scores": maps.similarities.mean(axis=(1, 2)).tolist(),
        "bright": (maps.similarities > BINARY_MAP_THRESHOLD).mean(axis=(1, 2)).tolist(),
    }


def _serialize_variant(summary: MethodSummary) -> dict[str, Any]:
    return {"rank_1": summary.figures["rank_1"].to_json(), "cmc": summary.curves["cmc"]["found"]}
