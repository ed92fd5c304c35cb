"""Identification rates on CUFSF's fixed partition, with every sketch upright, mirrored, or rotated in the plane.

python benchmarks/rotation_robustness.py
"""

from dataclasses import replace

from PIL import Image, ImageOps

import ghfr
from face_datasets import CUFSF
from ghfr.inputs.sample_discovery import list_labeled_probes
from reporting import print_header, print_row

ROTATION_DEGREES = 30


def rotate_image(image, probe_index):
    """Rotate `image` by `ROTATION_DEGREES`, counterclockwise if `probe_index` is even, and otherwise clockwise."""
    degrees = ROTATION_DEGREES * (-1) ** probe_index
    return image.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")


TRANSFORMS = {
    "Upright": lambda image, _: image,
    "Mirrored": lambda image, _: ImageOps.mirror(image),
    f"Tilted {ROTATION_DEGREES}°": rotate_image,
}


def main():
    """Evaluate all transformed sketches in one run, and print a row per transform."""
    probes = [
        replace(probe, source=transform(Image.open(probe.path), i), label=probe.name, metadata={"transform": name})
        for name, transform in TRANSFORMS.items()
        for i, probe in enumerate(list_labeled_probes(CUFSF / "probes.csv", None))
    ]
    evaluation = ghfr.evaluate(fit=CUFSF / "fit.csv", gallery=CUFSF / "gallery.csv", probes=probes)
    print_header("Sketches", "Rank 1", "Rank 10", "No face found")
    for name, subgroup in evaluation.results["ghfr"].groups["transform"].items():
        print_row(name, subgroup.figures["rank_1"], subgroup.figures["rank_10"], f"{subgroup.failed:.1%}")


if __name__ == "__main__":
    main()
