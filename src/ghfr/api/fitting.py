"""Fitting a model from image files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from ghfr.channels.embedding.embedders import Embedder
from ghfr.channels.fitting_data import Role, SubjectSamples
from ghfr.gallery.gallery import Gallery
from ghfr.inputs.sample import Picture
from ghfr.inputs.sample_discovery import (
    Inputs,
    PairsBySubject,
    list_pairs,
    list_photos,
    resolve_probe_modality,
)
from ghfr.inputs.subject_assignment import SubjectFrom
from ghfr.model.fine_tuning import check_dataset_size, resolve_fine_tuning
from ghfr.model.fitting import (
    MAX_TRAINING_PAIRS,
    check_base_model,
    check_pair_count,
    check_unpaired_subject_count,
    fit_model,
    fit_without_pairs,
    resolve_embedding,
    sample_subjects,
)
from ghfr.model.model import Model, resolve_model
from ghfr.model.presets import Preset, resolve_preset
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.pipeline import call_capturing_failure, ensure_detector, read_face
from ghfr.preprocessing.pose import is_profile
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import Failure
from ghfr.runtime.filesystem import StrPath
from ghfr.runtime.messages import format_count, logger
from ghfr.runtime.parallel import map_batches


def fit(
    pairs: Inputs,
    probes: Inputs | None = None,
    *,
    preset: str | Preset = "default",
    tune: bool = False,
    tune_steps: int | None = None,
    base: Gallery | Model | StrPath | None = None,
    seed: int = 0,
    train: Inputs | None = None,
    embedding: Embedder | StrPath | None = None,
    embedding_share: float | None = None,
    modality: str | None = None,
    subject_from: SubjectFrom | None = None,
    aligned: bool = False,
) -> Model:
    """Fit a model on subjects seen in both modalities, using each one's first usable photo and probe.

    Args:
        pairs: Manifests or `Picture`s of both modalities, or only the photos if `probes` is given.
        probes: The other modality, as a directory whose file names match the photos'.
        preset: A `Preset`, or `"default"`, `"paper"`, or `"patches"`, which needs no face network.
        tune: Also fine-tune the network for probes, on all images of every subject. It needs PyTorch.
        tune_steps: The number of fine-tuning steps. The default is in proportion to the number of probes.
        base: A gallery or a model whose network parameters for photos are reused. A gallery with those parameters
            then takes the new model without running its photos through the network again.
        seed: For fine-tuning, and for sampling the representation set if there are more pairs than the preset takes.
        train: A manifest of further pairs, which serve for fusion weights and the cohort but not as reference faces.
        embedding: An ArcFace-family ONNX file or an `Embedder`, as an additional channel.
        embedding_share: That channel's fraction of the score, from 0.01 to 0.99. The default is 0.25.
        modality: The probes' modality. The default is the manifest's, or `"sketch"` for directories.
        subject_from: What names the subject of a file in a subdirectory: its `"folder"` or its own `"name"`.
        aligned: Take the images as already cropped.

    Returns:
        The model, with the images that could not be used in its `failures`.

    Raises:
        GhfrError: An argument is invalid, there are too few or too many usable pairs, or a network is unavailable.
    """
    preset, embedding_settings = resolve_preset(preset), resolve_embedding(embedding, embedding_share)
    fine_tuning = resolve_fine_tuning(tune, tune_steps, [preset])
    reference_pairs, modality = list_pairs(pairs, probes, modality=modality, subject_from=subject_from)
    training_pairs = {} if train is None else list_pairs(train, None, modality=modality, subject_from=None)[0]
    check_pair_count(len(reference_pairs))
    if training_pairs:
        check_pair_count(len(training_pairs), MAX_TRAINING_PAIRS)
    all_pairs = training_pairs | reference_pairs
    samples = [sample for photos, probe_samples in all_pairs.values() for sample in (*photos, *probe_samples)]
    if fine_tuning:
        check_dataset_size(len(all_pairs), len(samples))
    base_model = None if base is None else _resolve_base_model(base, modality)
    if base_model:
        check_base_model(base_model, preset, aligned=aligned, fine_tuning=fine_tuning)
    ensure_detector(samples, aligned=aligned)
    preset.require()
    reader = _FaceReader(aligned=aligned, reads_all_images=tune)
    subjects = reader.read_pairs(reference_pairs)
    training = reader.read_pairs(training_pairs) if training_pairs else []
    for failure in reader.failures:
        failure.log_warning()
    model = fit_model(
        subjects,
        preset,
        modality=modality,
        aligned=aligned,
        training=training,
        embedding=embedding_settings,
        fine_tuning=fine_tuning,
        base=base_model,
        seed=seed,
    )
    return replace(model, failures=tuple(reader.failures))


def fit_photos(
    photos: Inputs,
    *,
    preset: str | Preset = "default",
    modality: str | None = None,
    subject_from: SubjectFrom | None = None,
    aligned: bool = False,
    seed: int = 0,
) -> Model:
    """Fit a model without pairs, by synthesizing a probe from one photo of each of up to 300 subjects.

    Real pairs give better accuracy, so every result of this model has a notice that it had none.

    Args:
        photos: Files, directories, manifests or `Picture`s of at least 30 subjects.
        preset: A `Preset`, or the name of a built-in one.
        modality: The modality of future probes. The default is `"sketch"`.
        subject_from: What names the subject of a file in a subdirectory: its `"folder"` or its own `"name"`.
        aligned: Take the images as already cropped.
        seed: For sampling the subjects.

    Returns:
        The model, with the images that could not be used in its `failures`.

    Raises:
        GhfrError: An argument is invalid, too few subjects have a usable photo, or a network is unavailable.
    """
    preset, modality = resolve_preset(preset), resolve_probe_modality([], modality)
    samples_by_subject: dict[str, list[Picture]] = {}
    for sample in list_photos(photos, subject_from=subject_from):
        samples_by_subject.setdefault(sample.subject or "", []).append(sample)
    check_unpaired_subject_count(len(samples_by_subject))
    preset.require()
    reader = _FaceReader(aligned=aligned, reads_all_images=False)
    selected = {subject: samples_by_subject[subject] for subject in sample_subjects(samples_by_subject, seed)}
    first_faces = {subject: faces[0] for subject, faces in reader.read_faces(selected, "photo").items()}
    model = fit_without_pairs(first_faces, preset, modality=modality, aligned=aligned)
    return replace(model, failures=tuple(reader.failures))


def _resolve_base_model(base: Gallery | Model | StrPath, modality: str) -> Model:
    """Return `base` as a model. Among a gallery's models, prefer one with a network, then the one for `modality`."""
    if not isinstance(base, Gallery | Model) and Path(base).is_dir():
        base = Gallery(base)
    models = base.models.values() if isinstance(base, Gallery) else [resolve_model(base)]
    return min(models, key=lambda model: (not model.network, model.modality != modality))


class _FaceReader:
    """Preprocesses each subject's first usable image, or all if `reads_all_images`, and collects `failures`."""

    def __init__(self, *, aligned: bool, reads_all_images: bool) -> None:
        self._aligned, self._reads_all_images = aligned, reads_all_images
        self.failures: list[Failure] = []

    def read_pairs(self, pairs: PairsBySubject) -> list[SubjectSamples]:
        """Return the subjects in `pairs` who have a usable photo and a usable probe."""
        photos = self.read_faces({subject: samples[0] for subject, samples in pairs.items()}, "photo")
        probes = self.read_faces({subject: samples[1] for subject, samples in pairs.items()}, "probe")
        surplus_count = sum(len(samples[0]) + len(samples[1]) > 2 for samples in pairs.values())
        if surplus_count and not self._reads_all_images:
            count_text = format_count(surplus_count, "person has", "people have")
            logger.info(f"Fitting takes one photo and one probe a person; {count_text} more, which only tuning uses.")
        subjects = [SubjectSamples(name, faces, probes[name]) for name, faces in photos.items() if name in probes]
        check_pair_count(len(subjects))
        return subjects

    def read_faces(self, samples_by_subject: Mapping[str, Sequence[Picture]], role: Role) -> dict[str, list[Face]]:
        """Return the faces of each subject who has a usable one."""
        ensure_detector(chain.from_iterable(samples_by_subject.values()), aligned=self._aligned)
        subject_results = map_batches(
            f"Reading {role}s",
            lambda batch: [self._read_subject(samples, role) for samples in batch],
            [*samples_by_subject.values()],
        )
        faces_by_subject = {}
        for subject, results in zip(samples_by_subject, subject_results, strict=True):
            self.failures += [result for result in results if isinstance(result, Failure)]
            if faces := [result for result in results if isinstance(result, Face)]:
                faces_by_subject[subject] = faces
        return faces_by_subject

    def _read_subject(self, samples: Sequence[Picture], role: Role) -> list[Face | Failure]:
        results = []
        for sample in samples:
            result = call_capturing_failure(read_face, sample, aligned=self._aligned)
            if role == "photo" and isinstance(result, Face) and is_profile(result, sample.metadata):
                result = Failure(sample.name, "it is no front view, so a model is not fitted on it", ErrorCode.PROFILE)
            results.append(result)
            if isinstance(result, Face) and not self._reads_all_images:
                break
        return results
