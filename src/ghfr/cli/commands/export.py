"""The commands `templates` and `scores`, which export arrays for other programs."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import ghfr
from ghfr.cli.options import AlignedFlag, IgnoreOption, ModelOption
from ghfr.cli.output import finish_batch
from ghfr.runtime.messages import format_count
lazy from ghfr.reports.array_export import check_export_path


def export_templates(
    inputs: Annotated[list[str], Argument(metavar="INPUT", description="Images, directories or manifests.")],
    model_path: ModelOption,
    role: Annotated[
        Literal["photo", "probe"], Option("--side", description="Encode the images as photos or as probes.")
    ],
    output_path: Annotated[
        Path, Option("--output", "-o", metavar="FILE.npz", description="A file for NumPy and SciPy.")
    ],
    is_aligned: AlignedFlag = False,
) -> None:
    """Write images' templates: each patch's weights on the representation set, and the network's features."""
    check_export_path(output_path, "templates")
    templates = ghfr.templates(inputs, model_path, side=role, aligned=is_aligned)
    ghfr.write_templates(output_path, templates)
    finish_batch(f"Wrote {format_count(len(templates.images), 'template')} to {output_path}", len(templates.failures))


def export_scores(
    probe_input: Annotated[str, Argument(metavar="PROBES", description="An image, a directory or a manifest.")],
    photo_inputs: Annotated[list[str], Argument(metavar="PHOTOS", description="Images, directories or manifests.")],
    model_path: ModelOption,
    output_path: Annotated[Path, Option("--output", "-o", metavar="FILE", description="A .npz or a .csv file.")],
    ignore: IgnoreOption = None,
    is_aligned: AlignedFlag = False,
) -> None:
    """Write the matrix of every probe's score against every photo. No gallery is needed."""
    check_export_path(output_path, "scores")
    matrix = ghfr.score_matrix(probe_input, photo_inputs, model_path, ignore=ignore or (), aligned=is_aligned)
    ghfr.write_scores(output_path, matrix)
    counts = f"{format_count(len(matrix.probes), 'probe')} against {format_count(len(matrix.photos), 'photo')}"
    finish_batch(f"Wrote the scores of {counts} to {output_path}", len(matrix.failures))
