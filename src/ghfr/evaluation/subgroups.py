"""Grouping probes by their metadata columns, for per-subgroup metrics."""

from collections import defaultdict
from collections.abc import Sequence

from ghfr.evaluation.capture_sessions import SESSION_COLUMN
from ghfr.evaluation.protocol_importers import TEMPLATE_ID_COLUMN
from ghfr.evaluation.splits import Partition
from ghfr.inputs.sample import Picture
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

MAX_AUTOMATIC_SUBGROUPS = 12  # per column, if no columns are requested
MAX_REQUESTED_SUBGROUPS = 200  # per requested column
MISSING_VALUE_LABEL = "(no value)"

type Subgroups = dict[str, dict[str, set[Picture]]]  # probes by column and then by value


def group_probes(partitions: Sequence[Partition], requested_columns: Sequence[str]) -> Subgroups:
    """Group the probes of `partitions` by each of `requested_columns`, or else by each column with few values."""
    metadata_by_probe = _collect_probe_metadata(partitions)
    all_columns = {column for metadata in metadata_by_probe.values() for column in metadata}
    columns = sorted(all_columns - {TEMPLATE_ID_COLUMN, SESSION_COLUMN})
    subgroups: Subgroups = {}
    for name in requested_columns or columns:
        column = name if name in columns else "_".join(name.casefold().replace("-", " ").split())
        if column not in columns:
            raise GhfrError(
                f"The probes have no column {name!r} for `by`. Their columns are: {', '.join(columns) or 'none'}.",
                code=ErrorCode.BAD_SETTING,
            )
        probes_by_value: dict[str, set[Picture]] = defaultdict(set)
        for probe, metadata in metadata_by_probe.items():
            probes_by_value[str(metadata.get(column, MISSING_VALUE_LABEL))].add(probe)
        if requested_columns and len(probes_by_value) > MAX_REQUESTED_SUBGROUPS:
            raise GhfrError(
                f"The column {name!r} has {len(probes_by_value):,} distinct values, but `by` allows at most "
                f"{MAX_REQUESTED_SUBGROUPS}. Bin the values.",
                code=ErrorCode.TOO_MANY,
            )
        if requested_columns or 1 < len(probes_by_value) <= MAX_AUTOMATIC_SUBGROUPS:
            subgroups[column] = dict(sorted(probes_by_value.items()))
    return subgroups


def _collect_probe_metadata(partitions: Sequence[Partition]) -> dict[Picture, dict[str, str]]:
    """Return each probe's metadata. A missing value is taken from the first photo of its subject that has one."""
    metadata_by_subject: dict[str | None, dict[str, str]] = {}
    for partition in partitions:
        for photo in partition.gallery:
            if photo.metadata:
                metadata_by_subject[photo.subject] = {**photo.metadata, **metadata_by_subject.get(photo.subject, {})}
    return {
        probe: {**metadata_by_subject.get(probe.subject, {}), **probe.metadata}
        for partition in partitions
        for probe in partition.probes
    }
