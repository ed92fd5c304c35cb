"""The commands `evaluate` and `figures`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import ghfr
from ghfr.cli.options import (
    AlignedFlag,
    EmbeddingOption,
    EmbeddingWeightOption,
    ModalityOption,
    SchedulerOption,
    SubjectFromOption,
    TuneFlag,
    TuneStepsOption,
)
from ghfr.cli.output import finish_batch, format_notice_rows, print_result_json, print_table
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.messages import format_count
lazy from ghfr.reports.evaluation_report import check_output_directory


def _create_data_option(flag: str, metavar: str, description: str) -> Any:
    return Option(flag, metavar=metavar, description=description, rich_help_panel="Data")


def _create_split_option(flag: str, description: str) -> Any:
    return Option(flag, metavar="N", description=description, rich_help_panel="Partitions")


PairsArgument = Annotated[
    Path | None, Argument(metavar="PAIRS", description="A manifest of both modalities, which is split at random.")
]
ProtocolOption = Annotated[
    str | None,
    Option(
        "--protocol",
        metavar="NAME|FILE.toml",
        description="Settings, which other options override: a file, or cufsf, cufs, iiitd, prip-vsgc, forensic, "
        "casia, casia-view2, ustc-nvie or enlarged-gallery.",
    ),
]
DistractorsOption = Annotated[
    list[Path] | None,
    _create_data_option("--distractors", "INPUT", "Photos of other subjects to add to the gallery; repeatable."),
]
FitCountOption = Annotated[
    int | None,
    _create_split_option("--fit-pairs", "Subjects to fit on. By default 250, or half of PAIRS, or all of --fit."),
]
TrainCountOption = Annotated[
    int | None,
    _create_split_option("--train-pairs", "Subjects to train score weights on. By default none, or all of --train."),
]
TestCountOption = Annotated[
    int | None, _create_split_option("--test-pairs", "Subjects of PAIRS to test on. By default the rest.")
]
SeedOption = Annotated[
    int | None, _create_split_option("--seed", "The first partition's seed, by default 0. It increases by 1 for each.")
]
JsonObjectFlag = Annotated[bool, Option("--json", description="Print the results as one JSON object.")]


def run_evaluation(
    pairs_path: PairsArgument = None,
    protocol: ProtocolOption = None,
    distractor_paths: DistractorsOption = None,
    fit_paths: Annotated[
        list[Path] | None,
        _create_data_option("--fit", "CSV", "Fit on these pairs instead of a part of PAIRS; repeatable."),
    ] = None,
    train_path: Annotated[
        Path | None, _create_data_option("--train", "CSV", "Train the score weights on these pairs.")
    ] = None,
    gallery_path: Annotated[
        Path | None, _create_data_option("--gallery", "INPUT", "With --probes: a fixed test set instead of PAIRS.")
    ] = None,
    probes_path: Annotated[
        Path | None, _create_data_option("--probes", "INPUT", "The probes for --gallery, with their subjects.")
    ] = None,
    bob_directory: Annotated[
        Path | None, _create_data_option("--bob", "DIR", "The dev or eval directory of a bob.bio protocol.")
    ] = None,
    casia_directory: Annotated[
        Path | None, _create_data_option("--casia", "DIR", "The View 2 lists of CASIA NIR-VIS 2.0.")
    ] = None,
    image_directory: Annotated[
        Path | None, _create_data_option("--images", "DIR", "The base of the paths in --bob or --casia.")
    ] = None,
    split_count: Annotated[
        int | None, _create_split_option("--splits", "The number of random partitions, by default 10.")
    ] = None,
    seed: SeedOption = None,
    fit_count: FitCountOption = None,
    train_count: TrainCountOption = None,
    test_count: TestCountOption = None,
    one_image_per_subject: Annotated[
        bool,
        Option("--one-image", description="Sample one photo and one probe per subject.", rich_help_panel="Partitions"),
    ] = False,
    presets: Annotated[
        list[str] | None,
        Option("--preset", metavar="NAMES", description="default, patches or paper; several are compared."),
    ] = None,
    methods: Annotated[
        list[str] | None,
        Option(
            "--methods",
            metavar="METHODS",
            description="Separated by commas: ghfr, a preset, sface, pca, fisherface, pls, NETWORK.onnx, "
            "MODEL.ghfr, or scores in a .csv, .npz or .npy file. NAME=METHOD sets a label. The others are tested "
            "against the first.",
        ),
    ] = None,
    fine_tune: TuneFlag = False,
    tune_steps: TuneStepsOption = None,
    model_path: Annotated[
        Path | None, Option("--model", metavar="MODEL", description="Test this model instead of fitting one.")
    ] = None,
    fit_without_pairs: Annotated[
        bool, Option("--no-pairs", description="Fit the model on the gallery's photos.")
    ] = False,
    embedding_path: EmbeddingOption = None,
    embedding_weight: EmbeddingWeightOption = None,
    ignored_regions: Annotated[
        list[str] | None, Option("--ignore", metavar="REGIONS", description="Regions to ignore, such as hair,outline.")
    ] = None,
    group_columns: Annotated[
        list[str] | None,
        Option(
            "--by",
            metavar="COLUMN",
            description="Group results by this column; by default by each that has few values.",
        ),
    ] = None,
    modality: ModalityOption = None,
    subject_from: SubjectFromOption = None,
    is_aligned: AlignedFlag = False,
    scheduler_address: SchedulerOption = None,
    as_json: JsonObjectFlag = False,
    output_directory: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", description="Write a report, plots, JSON and the protocol here."),
    ] = None,
    write_scores: Annotated[
        bool, Option("--scores", description="With -o: also write every score, as bob.bio's CSV and as a matrix.")
    ] = False,
) -> None:
    """Measure accuracy on subjects whom the model was not fitted on."""
    if output_directory:
        check_output_directory(output_directory)
    elif write_scores:
        raise ghfr.GhfrError("--scores writes files, so it requires -o DIR.", code=ErrorCode.BAD_SETTING)
    # None keeps the protocol's setting. An absent flag is passed as None, since False would override it.
    evaluation = ghfr.evaluate(
        pairs_path,
        protocol=protocol,
        scheduler=scheduler_address,
        distractors=distractor_paths,
        fit=fit_paths,
        train=train_path,
        gallery=gallery_path,
        probes=probes_path,
        bob=bob_directory,
        casia=casia_directory,
        images=image_directory,
        splits=split_count,
        seed=seed,
        fit_pairs=fit_count,
        train_pairs=train_count,
        test_pairs=test_count,
        one_image=one_image_per_subject or None,
        preset=presets,
        methods=methods,
        tune=fine_tune or None,
        tune_steps=tune_steps,
        model=model_path,
        no_pairs=fit_without_pairs or None,
        embedding=embedding_path,
        embedding_share=embedding_weight,
        ignore=ignored_regions,
        by=group_columns,
        modality=modality,
        subject_from=subject_from,
        aligned=is_aligned or None,
    )
    if as_json:
        print_result_json(evaluation.to_json())
    else:
        print_table((), [*evaluation.facts.items(), *format_notice_rows(evaluation.notices)])
        _print_tables(evaluation.tables)
    summary = f"Evaluated {format_count(len(evaluation.partitions), 'partition')}"
    if output_directory:
        ghfr.write_evaluation(output_directory, evaluation, scores=write_scores)
        summary += f" and wrote {output_directory / 'report.html'}"
    finish_batch(summary, len(evaluation.failures))


def draw_paper_figures(
    output_directory: Annotated[
        Path, Option("--output", "-o", metavar="DIR", description="Write the plots and their data here.")
    ],
    pairs_path: PairsArgument = None,
    protocol: ProtocolOption = None,
    distractor_paths: DistractorsOption = None,
    split_count: Annotated[
        int | None, _create_split_option("--splits", "The number of random partitions, by default 1 or the protocol's.")
    ] = None,
    seed: SeedOption = None,
    fit_count: FitCountOption = None,
    train_count: TrainCountOption = None,
    test_count: TestCountOption = None,
    modality: ModalityOption = None,
    is_aligned: AlignedFlag = False,
    as_json: JsonObjectFlag = False,
) -> None:
    """Reproduce the paper's figures 2, 4 and 5 on your pairs."""
    check_output_directory(output_directory, "figures")
    figures = ghfr.figures(
        pairs_path,
        protocol=protocol,
        distractors=distractor_paths,
        splits=split_count,
        seed=seed,
        fit_pairs=fit_count,
        train_pairs=train_count,
        test_pairs=test_count,
        modality=modality,
        aligned=is_aligned or None,  # False would override the protocol's setting
    )
    if as_json:
        print_result_json(figures.to_json())
    else:
        _print_tables(figures.tables)
    ghfr.write_figures(output_directory, figures)
    finish_batch(f"Wrote figures 2, 4 and 5 to {output_directory}", len(figures.failures))


def _print_tables(tables: list[list[list[str]]]) -> None:
    for header, *rows in tables:
        print()
        print_table(header, rows)
