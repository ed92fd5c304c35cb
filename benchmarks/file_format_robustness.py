"""The effect of a probe's file format and cropping on CUFSF results, and the accuracy of orientation correction.

python benchmarks/file_format_robustness.py [PROBES]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import ghfr
from face_datasets import CUFSF
from ghfr.inputs.sample_discovery import list_photos, list_probes

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.image_formats import FORMAT_ENCODERS, encode_tight_crop

MAX_LANDMARK_ERROR = 0.05  # in inter-eye distances


def read_evenly_spaced_images(samples, count):
    """Return the pixels of `count` evenly spaced `samples`."""
    return [ghfr.read_image(sample) for sample in samples[:: len(samples) // count][:count]]


def report_format_changes(gallery, probe_images):
    """Print how often each format keeps the top candidate of `probe_images`, and how much that one's score changes."""
    original_candidates = [gallery.search(image, top=1).candidates[0] for image in probe_images]
    transforms = FORMAT_ENCODERS | {
        f"cut at {margin}": partial(encode_tight_crop, margin=margin) for margin in (1.1, 0.9, 0.5)
    }
    for name, transform in transforms.items():
        results = gallery.search_many(map(transform, probe_images), top=1000)
        unchanged_count, relative_changes = 0, []
        for original, result in zip(original_candidates, results, strict=True):
            unchanged_count += result.candidates[0].subject == original.subject
            relative_changes += [
                abs(candidate.score / original.score - 1)
                for candidate in result.candidates
                if candidate.subject == original.subject
            ]
        print(
            f"{name:26} same first: {unchanged_count} of {len(probe_images)}; "
            f"its score changes by {np.median(relative_changes):.0%} (median)"
        )


def report_orientation_errors(name, images):
    """Print how often the landmarks of `images`, rotated by 90, 180 and 270 degrees, match the upright ones."""
    relative_errors = []
    for image in images:
        expected_landmarks = ghfr.find_faces(image)[0]
        for _ in range(3):
            x, y = expected_landmarks.T
            expected_landmarks = np.column_stack([y, image.shape[1] - 1 - x])
            image = np.rot90(image)
            detected_landmarks = next(iter(ghfr.find_faces(image)), np.inf)
            mean_error = np.hypot(*(detected_landmarks - expected_landmarks).T).mean()
            inter_eye_distance = np.hypot(*(expected_landmarks[1] - expected_landmarks[0]))
            relative_errors.append(mean_error / inter_eye_distance)
    correct_count = np.less(relative_errors, MAX_LANDMARK_ERROR).sum()
    print(
        f"turned {name}: {correct_count} of {len(relative_errors)} within {MAX_LANDMARK_ERROR} eye distances of upright"
    )


def main():
    """Run both measurements on PROBES sketches, 30 by default."""
    image_count = int(sys.argv[1]) if sys.argv[1:] else 30
    sketches = read_evenly_spaced_images(list_probes(CUFSF / "probes.csv"), image_count)
    with tempfile.TemporaryDirectory() as gallery_directory:
        gallery = ghfr.Gallery(gallery_directory, ghfr.fit(CUFSF / "fit.csv"))
        gallery.enroll(CUFSF / "gallery.csv")
        report_format_changes(gallery, sketches)
    report_orientation_errors("sketches", sketches)
    report_orientation_errors("photos", read_evenly_spaced_images(list_photos(CUFSF / "gallery.csv"), image_count))


if __name__ == "__main__":
    main()
