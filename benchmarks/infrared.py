"""The gain from fine-tuning on simulated infrared probes. They are filtered LFW photos, not real infrared images.

python benchmarks/infrared.py [nir] [thermal]
"""

import sys
from collections import defaultdict

import cv2
import numpy as np

import ghfr
from face_datasets import LFW
from ghfr.inputs.sample_discovery import list_photos
from reporting import print_header, print_row

NOISE_STANDARD_DEVIATION = 4  # in 8-bit intensity levels


def simulate_nir(image):
    """Weight the red channel, brighten the skin, and add on-axis lighting and blur.

    `image` is uint8 RGB (height, width, 3), and the result is float64 (height, width), from 0 to 1.
    """
    intensities = (image @ (0.8, 0.2, 0) / 255) ** 0.6
    y, x = (np.linspace(-1, 1, size) for size in intensities.shape)
    return cv2.GaussianBlur(intensities * np.exp(-1.2 * (y[:, None] ** 2 + x**2)), (0, 0), 1.5)


def simulate_thermal(image):
    """Invert and blur `image`, so that the eyes and the mouth are bright. The types are as for `simulate_nir`."""
    return cv2.GaussianBlur(1 - image.mean(axis=2) / 255, (0, 0), 2)


SIMULATORS = {"nir": simulate_nir, "thermal": simulate_thermal}


def simulate_lfw_pairs(modality, subject_count):
    """Return alternating photos and probes of the first `subject_count` LFW subjects that have two photos.

    A probe is the subject's second photo, filtered and with noise added. Its landmarks are detected before filtering,
    which stands in for accurate manual annotation.
    """
    photos_by_subject = defaultdict(list)
    for photo in list_photos(LFW / "all.csv"):
        photos_by_subject[photo.subject].append(photo)
    photo_pairs = [photos[:2] for photos in photos_by_subject.values() if len(photos) > 1]
    rng = np.random.default_rng(0)
    samples = []
    for photo, source_photo in photo_pairs[:subject_count]:
        intensities = SIMULATORS[modality](ghfr.read_image(source_photo))
        landmarks_by_face = ghfr.find_faces(source_photo)
        if len(landmarks_by_face) == 1:
            noise = rng.normal(0, NOISE_STANDARD_DEVIATION, intensities.shape)
            image = np.uint8(np.clip(255 * intensities + noise, 0, 255))
            samples += [photo, ghfr.Picture(image, source_photo.subject, modality, landmarks_by_face[0])]
    return samples


def main():
    """Print each modality's rank-1 rate with fine-tuning, without it, and for pretrained SFace."""
    print_header("Simulated", "People tested", "Tuned, rank 1", "Untuned", "SFace alone")
    for modality in sys.argv[1:] or SIMULATORS:
        evaluation = ghfr.evaluate(simulate_lfw_pairs(modality, 600), methods="ghfr,default,sface", tune=True, splits=1)
        rank_1_rates = (summary.figures["rank_1"] for summary in evaluation.results.values())
        print_row(modality, evaluation.size("people"), *rank_1_rates)
        print(*evaluation.notices, sep="\n", file=sys.stderr)


if __name__ == "__main__":
    main()
