"""Detections and false alarms of the label checks, for mislabeled photos and aliases that are injected into LFW.

    python benchmarks/label_check_accuracy.py

It uses the subjects whose names begin with K to Z, which were not used to set any threshold.
"""

import random
import tempfile
from collections import defaultdict
from dataclasses import replace

import ghfr
from face_datasets import LFW
from ghfr.inputs.sample_discovery import list_photos
from reporting import print_header, print_row

ERRORS_PER_KIND = 200


def inject_label_errors():
    """Return the photos to enroll, the true subject of each image name, and the relabeled photos by warning kind."""
    rng = random.Random(0)
    photos_by_subject = defaultdict(list)
    for photo in list_photos(LFW / "all.csv"):
        if photo.subject.upper() >= "K":
            photos_by_subject[photo.subject].append(photo)
    true_subjects = {photo.stored_name: subject for subject, photos in photos_by_subject.items() for photo in photos}

    multi_photo_subjects = [subject for subject, photos in photos_by_subject.items() if len(photos) > 1]
    aliased_subjects = rng.sample(multi_photo_subjects, ERRORS_PER_KIND)
    alias_photos = [
        replace(photos_by_subject[subject].pop(), subject=f"alias {i}") for i, subject in enumerate(aliased_subjects)
    ]

    single_photo_subjects = [
        subject for subject, photos in photos_by_subject.items() if len(photos) == 1 and subject not in aliased_subjects
    ]
    moved_photos = [photos_by_subject.pop(subject)[0] for subject in rng.sample(single_photo_subjects, ERRORS_PER_KIND)]
    wrong_subjects = rng.sample(list(photos_by_subject), ERRORS_PER_KIND)
    mislabeled_photos = [
        replace(photo, subject=subject) for photo, subject in zip(moved_photos, wrong_subjects, strict=True)
    ]

    correct_photos = [photo for photos in photos_by_subject.values() for photo in photos]
    all_photos = [*correct_photos, *mislabeled_photos, *alias_photos]
    return all_photos, true_subjects, {"stranger": mislabeled_photos, "alias": alias_photos}


def main():
    """Enroll the photos, and print the detections and false alarms of each check."""
    photos, true_subjects, relabeled_photos_by_kind = inject_label_errors()
    with tempfile.TemporaryDirectory() as gallery_directory:
        enrollment = ghfr.enroll(gallery_directory, photos, face=1)
        checks = {
            "Misfiled, at enrolment": ("stranger", enrollment.doubts),
            "Aliases, at enrolment": ("alias", enrollment.doubts),
            "Aliases, by `duplicates`": ("alias", ghfr.Gallery(gallery_directory).duplicates()),
        }
    profile_count = sum(warning.kind == "profile" for warning in enrollment.doubts)
    print(f"{enrollment.added:,} photos, of which {profile_count} are reported as profiles\n")
    print_header("Fault", "Planted", "Found", "False alarms")
    for label, (kind, warnings) in checks.items():
        flagged_pairs = [(warning.photo.image, warning.other.image) for warning in warnings if warning.kind == kind]
        expects_same_subject = kind == "alias"
        true_positives = [
            (first, second)
            for first, second in flagged_pairs
            if (true_subjects[first] == true_subjects[second]) == expects_same_subject
        ]
        injected_images = {photo.stored_name for photo in relabeled_photos_by_kind[kind]}
        detected_images = {image for pair in true_positives for image in pair} & injected_images
        print_row(label, ERRORS_PER_KIND, len(detected_images), len(flagged_pairs) - len(true_positives))


if __name__ == "__main__":
    main()
