"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

GalleryArgument = Annotated[Path, Argument(metavar="GALLERY", description="The gallery's directory.")]

AlignedFlag = Annotated[
    bool,
    Option(
        "--aligned", description="Treat the images as already cropped, and skip detection. Implied by an aligned model."
    ),
]
JsonFlag = Annotated[bool, Option("--json", description="Print JSON, one object per line.")]
TuneFlag = Annotated[
    bool, Option("--tune", description="Also fine-tune the network for probes on the pairs. Requires the tune extra.")
]

EmbeddingOption = Annotated[
    Path | None,
    Option(
        "--embedding", metavar="FILE.onnx", description="An ArcFace- or SFace-style network, as an additional channel."
    ),
]
EmbeddingWeightOption = Annotated[
    float | None,
    Option("--embedding-share", metavar="0..1", description="The fusion weight of --embedding; by default 0.25."),
]
FaceOption = Annotated[
    int | None, Option("--face", ge=1, metavar="N", description="Use only this face; 1 is a page's most prominent.")
]
FiltersOption = Annotated[
    list[str] | None,
    Option(
        "--where",
        metavar="FILTER",
        description="A metadata filter, such as sex=f or born=1970..1980; repeatable. Subjects with no value pass it.",
    ),
]
IgnoreOption = Annotated[
    list[str] | None,
    Option(
        "--ignore",
        metavar="REGIONS|MASK",
        description="Parts of the probe to ignore: hair, forehead, eyebrows, eyes, nose, mouth, chin, ears or outline, "
        "separated by commas; or a mask image that is white where the probe is ignored.",
    ),
]
ModalityOption = Annotated[
    str | None,
    Option("--modality", metavar="NAME", description="The probes' modality, such as sketch, nir or thermal."),
]
ModelOption = Annotated[Path, Option("--model", metavar="MODEL", description="A model file from `ghfr fit`.")]
PageOption = Annotated[
    int | None, Option("--page", ge=1, metavar="N", description="Use only this page of a PDF or TIFF file.")
]
PortOption = Annotated[
    int,
    Option("--port", ge=0, le=65535, metavar="PORT", description="The workbench's port. For serve, 0 is any free one."),
]
PresetOption = Annotated[
    Literal["default", "patches", "paper"] | None,
    Option(
        "--preset", description="default: a face network and patches. patches: no network. paper: G-HFR as published."
    ),
]
ReportOption = Annotated[
    Path | None, Option("--report", metavar="FILE.html", description="Also write a report with faces and score maps.")
]
SchedulerOption = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", description="Run on the workers of this Dask scheduler.")
]
SubjectFromOption = Annotated[
    Literal["folder", "name"] | None,
    Option(
        "--subject-from",
        description="The subject of a file in a subdirectory: that directory's name, or the file's stem.",
    ),
]
TuneStepsOption = Annotated[
    int | None,
    Option("--tune-steps", metavar="N", description="Fine-tuning steps; by default proportional to the pair count."),
]


def parse_assignments(arguments: list[str] | None) -> dict[str, str]:
    """Return the values of `arguments` of the form COLUMN=VALUE, by column."""
    values_by_column = {}
    for argument in arguments or ():
        column, separator, value = argument.partition("=")
        if not separator:
            raise GhfrError(f"Expected COLUMN=VALUE, but got {argument!r}.", code=ErrorCode.BAD_SETTING)
        values_by_column[column.strip()] = value
    return values_by_column
