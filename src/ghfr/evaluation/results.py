"""The result of an evaluation, with its text tables and its JSON form."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from ghfr.evaluation.bootstrap import METRIC_LABELS, SUBGROUP_METRICS, MethodSummary, SubgroupSummary
from ghfr.evaluation.permutation_test import Difference
from ghfr.evaluation.protocol import Protocol
from ghfr.evaluation.score_table import ScoreTable
from ghfr.model.presets import PRESETS, Preset
from ghfr.runtime.errors import Failure
from ghfr.runtime.notices import Notice, serialize_notices

type TextTable = list[list[str]]  # a header row, then the data rows


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The result of `evaluate`.

    Attributes:
        protocol: The settings that reproduce this evaluation.
        partitions: Each partition's `seed`, and its counts of `fitted_people`, `reference_people`, `training_people`,
            gallery `people`, `photos`, `failed_photos`, `searches`, `mated` searches and `failed_searches`.
        results: Each method's metrics (`figures`), `curves` and subgroup metrics (`groups`).
        differences: For each method but the first, its identification rates minus those of the first, by metric, each
            with a confidence interval and a paired test.
        scores: Each method's score table in each partition.
        presets: The preset of each method that is a ghfr model.
        failures: The images that could not be used. Their mated searches count as misses.
        notices: Caveats to report with the results.
    """

    protocol: Protocol
    partitions: list[dict[str, int]]
    results: dict[str, MethodSummary]
    differences: dict[str, dict[str, Difference]]
    scores: dict[str, list[ScoreTable]]
    presets: dict[str, Preset]
    failures: list[Failure]
    notices: list[Notice]

    def size(self, name: str) -> str:
        """Format the count `name` over all partitions.

        Args:
            name: A key of the dictionaries in `partitions`.

        Returns:
            The count, such as "1,200", or its range if it varies, such as "98 to 100".
        """
        counts = [partition[name] for partition in self.partitions]
        min_count, max_count = min(counts), max(counts)
        return f"{min_count:,}" if min_count == max_count else f"{min_count:,} to {max_count:,}"

    @property
    def facts(self) -> dict[str, str]:
        """Human-readable descriptions of the protocol, the model and the data, by heading."""
        descriptions = {
            "Protocol": self.protocol.description,
            "Published": self._describe_published_result(),
            "Partitions": f"{len(self.partitions)}, from seed {self.protocol.seed}",
            "Model": self._describe_model(),
            "Gallery": f"{self.size('photos')} photos of {self.size('people')} people; "
            f"{self.size('failed_photos')} unusable",
            "Searches": f"{self.size('searches')}, {self.size('mated')} for people in the gallery; "
            f"{self.size('failed_searches')} with no usable probe",
            "Ignored": ", ".join(self.protocol.ignore),
        }
        return {heading: description for heading, description in descriptions.items() if description}

    @property
    def figure_table(self) -> TextTable:
        """The metrics in percent, with a header row, a row per metric and a column per method."""
        estimates_by_method = [summary.figures for summary in self.results.values()]
        rows = [
            [label, *(str(estimates.get(metric, "")) for estimates in estimates_by_method)]
            for metric, label in METRIC_LABELS.items()
            if any(metric in estimates for estimates in estimates_by_method)
        ]
        return [["Percent (95% interval)", *self.results], *rows]

    @property
    def difference_table(self) -> TextTable:
        """Each method's difference from the first, in percentage points. It is empty if there is one method."""
        if not self.differences:
            return []
        baseline_name = next(iter(self.results))
        metrics = next(iter(self.differences.values()))
        header = [f"Points ahead of {baseline_name}", *(METRIC_LABELS[metric] for metric in metrics)]
        rows = [[method, *map(str, differences.values())] for method, differences in self.differences.items()]
        return [header, *rows]

    @property
    def group_tables(self) -> list[TextTable]:
        """A table of subgroup metrics for each method and each metadata column."""
        return [
            _format_subgroup_table(f"{method} by {column}", subgroups)
            for method, summary in self.results.items()
            for column, subgroups in summary.groups.items()
        ]

    @property
    def tables(self) -> list[TextTable]:
        """`figure_table`, `difference_table` unless it is empty, and then `group_tables`."""
        return [table for table in (self.figure_table, self.difference_table, *self.group_tables) if table]

    def to_json(self) -> dict[str, Any]:
        """Serialize everything but `scores` and `presets`.

        Returns:
            The content of `results.json`.
        """
        return {
            "ghfr": version("ghfr"),
            "protocol": self.protocol.to_json(),
            **serialize_notices(self.notices),
            "partitions": self.partitions,
            "results": {method: summary.to_json() for method, summary in self.results.items()},
            "differences": {
                method: {metric: difference.to_json() for metric, difference in differences.items()}
                for method, differences in self.differences.items()
            },
            "failures": serialize_failures(self.failures),
        }

    def _describe_model(self) -> str:
        """Return the presets, the sizes of the fitting sets and the fitting options, as one line."""
        phrases = []
        if self.protocol.model is not None:
            phrases.append("as given")
        else:
            for method, preset in self.presets.items():
                needs_method_name = method != preset.name and len(self.presets) > 1
                phrases.append(f"{preset.name} preset ({method})" if needs_method_name else f"{preset.name} preset")
        counts = self.partitions[-1]
        if counts["reference_people"]:
            phrases.append(f"{self.size('reference_people')} reference people")
            if counts["fitted_people"] > counts["reference_people"]:
                phrases[-1] += f" of {self.size('fitted_people')}"
        if counts["training_people"]:
            phrases.append(f"{self.size('training_people')} training people")
        if self.protocol.embedding:
            phrases.append("with an embedding")
        if self.protocol.tune:
            phrases.append("with tuning tried in each partition")
        return ", ".join(phrases)

    def _describe_published_result(self) -> str:
        """Return the protocol's published result, and which evaluated method, if any, is the published one."""
        result = str(self.protocol.published.get("result", ""))
        preset_name = str(self.protocol.published.get("preset", ""))
        if not (result and preset_name):
            return result
        description = f"{result}, by the method of the {preset_name} preset"
        matching_methods = [method for method, preset in self.presets.items() if preset == PRESETS.get(preset_name)]
        if matching_methods and not self.protocol.embedding and not self.protocol.no_pairs:
            return f"{description}, which here is the column {matching_methods[0]}"
        return f"{description}, which this run does not test"


def serialize_failures(failures: Iterable[Failure]) -> list[dict[str, str]]:
    """Return `failures` as JSON objects."""
    return [failure.to_json() for failure in failures]


def _format_subgroup_table(title: str, subgroups: Mapping[str, SubgroupSummary]) -> TextTable:
    metrics = [
        metric for metric in SUBGROUP_METRICS if any(metric in subgroup.figures for subgroup in subgroups.values())
    ]
    table = [[title, "People", "Unusable", *(METRIC_LABELS[metric] for metric in metrics)]]
    for value, subgroup in subgroups.items():
        estimates = [str(subgroup.figures.get(metric, "")) for metric in metrics]
        table.append([value, f"{subgroup.people:,}", f"{100 * subgroup.failed:.2f}", *estimates])
    return table
