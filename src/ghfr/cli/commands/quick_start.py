"""The commands `demo`, `download` and `serve`."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

import ghfr
from ghfr.cli.options import GalleryArgument, PortOption
from ghfr.cli.output import print_status, print_table
from ghfr.runtime.server_url import DEFAULT_PORT
lazy from ghfr.demo.runner import run_demo


def run_synthetic_demo(
    output_directory: Annotated[Path, Argument(metavar="DIR", description="The output directory.")] = Path("ghfr-demo"),
) -> None:
    """Fit, enroll and search on synthetic faces, and write a report."""
    print_status("Generating synthetic faces. The first run also compiles the kernels.")
    report_path, searches = run_demo(output_directory)
    rows = []
    for subject, result in searches:
        top_candidate = result.candidates[0]
        rows.append((subject, top_candidate.subject, f"{top_candidate.score:.3f}"))
    print_table(("synthetic sketch of", "first candidate", "score"), rows)

    sketch_directory = output_directory / "sketches"
    print_status(
        f"Open {report_path} in a browser. Then start the workbench, and drop in a file from {sketch_directory}:"
    )
    executable = "ghfr" if shutil.which("ghfr") else str(Path(sys.executable).with_name("ghfr"))
    print_status(f"  {shlex.join([executable, 'serve', str(output_directory / 'gallery')])}")


def download_weights(
    output_directory: Annotated[Path, Argument(metavar="DIR", description="The output directory.")],
) -> None:
    """Download the weights of the face detector and the face network, for use on an offline machine."""
    file_names = " and ".join(path.name for path in ghfr.download(output_directory))
    print_status(f"{output_directory} contains {file_names}. Set GHFR_MODELS to that directory.")


def serve_workbench(gallery_directory: GalleryArgument, port: PortOption = DEFAULT_PORT) -> None:
    """Serve the workbench and the HTTP API on this computer, and print the link to open. Ctrl+C stops the server."""
    gallery = ghfr.Gallery(gallery_directory)
    if ghfr.Users(gallery).list():
        print_status("The gallery has users. Each needs the personal link that `ghfr user add` printed.")
    ghfr.serve(gallery, port=port, ready=lambda url: print(f"Open {url}", flush=True))
