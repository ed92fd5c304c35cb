"""The command `fit`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ghfr
from ghfr.cli.options import (
    AlignedFlag,
    EmbeddingOption,
    EmbeddingWeightOption,
    ModalityOption,
    PresetOption,
    SubjectFromOption,
    TuneFlag,
    TuneStepsOption,
)
from ghfr.cli.output import finish_batch
from ghfr.runtime.codes import ErrorCode


def fit_model(
    output_path: Annotated[Path, Option("--output", "-o", metavar="MODEL", description="The model file to write.")],
    pair_inputs: Annotated[
        list[str] | None,
        Argument(
            metavar="PAIRS",
            description="Manifests of both modalities; or a directory of photos, then one of same-named probes.",
        ),
    ] = None,
    photo_inputs: Annotated[
        list[str] | None,
        Option(
            "--photos", metavar="INPUT", description="Instead of PAIRS: fit on photos alone, with synthesized probes."
        ),
    ] = None,
    preset: PresetOption = None,
    fine_tune: TuneFlag = False,
    tune_steps: TuneStepsOption = None,
    base_path: Annotated[
        Path | None,
        Option(
            "--base",
            metavar="GALLERY|MODEL",
            description="Reuse its network for photos, whose features then stay valid.",
        ),
    ] = None,
    seed: Annotated[
        int,
        Option("--seed", metavar="N", description="The seed for sampling the representation set, and for fine-tuning."),
    ] = 0,
    train_path: Annotated[
        Path | None,
        Option("--train", metavar="CSV", description="Further pairs, on which the score weights are trained."),
    ] = None,
    embedding_path: EmbeddingOption = None,
    embedding_weight: EmbeddingWeightOption = None,
    modality: ModalityOption = None,
    subject_from: SubjectFromOption = None,
    is_aligned: AlignedFlag = False,
) -> None:
    """Fit a model on subjects who have images in both modalities, or on photos alone."""
    ghfr.Model.check_output(output_path)
    preset = preset or "default"
    if photo_inputs:
        _reject_paired_options(
            {
                "PAIRS": pair_inputs,
                "--tune": fine_tune,
                "--tune-steps": tune_steps,
                "--base": base_path,
                "--train": train_path,
                "--embedding": embedding_path,
                "--embedding-share": embedding_weight,
            }
        )
        model = ghfr.fit_photos(
            photo_inputs, preset=preset, modality=modality, subject_from=subject_from, aligned=is_aligned, seed=seed
        )
        for failure in model.failures:
            failure.log_warning()
    elif pair_inputs:
        first_input, second_input = pair_inputs if len(pair_inputs) == 2 else (pair_inputs, None)
        model = ghfr.fit(
            first_input,
            second_input,
            preset=preset,
            modality=modality,
            subject_from=subject_from,
            aligned=is_aligned,
            seed=seed,
            tune=fine_tune,
            tune_steps=tune_steps,
            base=base_path,
            train=train_path,
            embedding=embedding_path,
            embedding_share=embedding_weight,
        )
    else:
        raise ghfr.GhfrError(
            "No input was specified. Pass a manifest of pairs, a directory of photos and one of probes, or --photos.",
            code=ErrorCode.BAD_SETTING,
        )
    model.save(output_path)
    description = _describe_training_data(model, was_tuning_requested=fine_tune)
    finish_batch(f"Wrote {output_path}: {preset} preset, {description}", len(model.failures))


def _reject_paired_options(values_by_flag: Mapping[str, object]) -> None:
    """Raise GhfrError if any of these options, which require real pairs, is set together with --photos."""
    for flag, value in values_by_flag.items():
        if value:
            message = f"--photos fits without pairs, so it cannot be combined with {flag}."
            raise ghfr.GhfrError(message, code=ErrorCode.BAD_SETTING)


def _describe_training_data(model: ghfr.Model, *, was_tuning_requested: bool) -> str:
    description = f"{len(model.subjects)} {model.modality} pairs"
    if not model.real_pairs:
        description += " synthesized from photos"
    if model.tuned_on:
        description += f", tuned on {len(model.tuned_on):,} subjects"
    elif was_tuning_requested:
        description += ", not tuned"
    return description
