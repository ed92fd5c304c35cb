"""Fine-tuning the backbone for probes, and keeping the result only if it improves accuracy on held-out subjects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import NamedTuple, cast

import numpy as np

from ghfr.backbones.base import TunableBackbone
from ghfr.channels.base import Collection
from ghfr.channels.fitting_data import FittingData, Pair, SubjectSamples, get_faces
from ghfr.channels.network.channel import NetworkChannel
from ghfr.channels.network.fine_tuning_dataset import TRAINING_BATCH_SIZE, build_dataset
from ghfr.channels.network.settings import Network
from ghfr.model.fine_tuning_report import FineTuningReport, ValidationMetrics
from ghfr.model.presets import Preset
from ghfr.runtime.array_types import Float64Array
from ghfr.runtime.codes import ErrorCode, NoticeCode
from ghfr.runtime.errors import GhfrError, check_setting
from ghfr.runtime.messages import format_count, logger
from ghfr.runtime.notices import Notice, emit_notice
from ghfr.runtime.parallel import map_batches
lazy from ghfr.channels.network.fine_tuning_loop import train_backbone

MIN_SUBJECTS = 30
MAX_IMAGES = 20_000
MAX_STEPS = 100_000
_VALIDATION_FRACTION, _MIN_SPLIT_SIZE, _MAX_VALIDATION_SIZE = 0.1, 10, 60  # of the subjects
_DEFAULT_EPOCHS, _MIN_DEFAULT_STEPS, _MAX_DEFAULT_STEPS = 5, 150, 1000  # more epochs do not improve accuracy
_MIN_GAIN_STANDARD_ERRORS = 2  # mislabeled pairs also change the lead, by chance


@dataclass(frozen=True)
class FineTuningSettings:
    """A request to fine-tune for `step_count` steps. None selects a count in proportion to the number of probes."""

    step_count: int | None = None


class _Validation(NamedTuple):
    metrics: ValidationMetrics
    leads: Float64Array  # (validation subjects,)


def resolve_fine_tuning(tune: bool, step_count: int | None, presets: Sequence[Preset]) -> FineTuningSettings | None:
    """Return the settings for the arguments `tune` and `tune_steps`, or None if `tune` is False.

    Raises:
        GhfrError: The arguments conflict, none of `presets` can be fine-tuned, or PyTorch is not installed.
    """
    if not tune:
        if step_count is not None:
            raise GhfrError(f"`tune_steps` is {step_count!r}, but `tune` is not set.", code=ErrorCode.BAD_SETTING)
        return None
    if step_count is not None:
        check_setting("`tune_steps`", step_count, 1, MAX_STEPS, is_integer=True)
    backbones = [preset.network.backbone for preset in presets if preset.network]
    if not backbones:
        message = f"The {presets[0].name} preset has no network to tune. Use the default preset."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING)
    for backbone in backbones:
        if not isinstance(backbone, TunableBackbone):
            raise GhfrError(f"The backbone {backbone.name!r} cannot be fine-tuned.", code=ErrorCode.BAD_SETTING)
    if find_spec("torch") is None:
        message = "Tuning needs PyTorch, from the extra ghfr[tune]. In a checkout: pip install '.[tune]'"
        raise GhfrError(message, code=ErrorCode.NO_TORCH)
    return FineTuningSettings(step_count)


def check_dataset_size(subject_count: int, image_count: int) -> None:
    """Raise `GhfrError` if `subject_count` is too small or `image_count` too large for fine-tuning."""
    if subject_count < MIN_SUBJECTS:
        message = f"Tuning needs usable pairs of at least {MIN_SUBJECTS} people, not {subject_count}."
        raise GhfrError(f"{message} Several hundred are better.", code=ErrorCode.TOO_FEW)
    if image_count > MAX_IMAGES:
        message = f"Tuning takes at most {MAX_IMAGES:,} images, not {image_count:,}. Give a sample."
        raise GhfrError(message, code=ErrorCode.TOO_MANY)


def fine_tune_backbone(
    network_settings: Network,
    channel: NetworkChannel,
    subjects: Sequence[SubjectSamples],
    references: Sequence[Pair],
    settings: FineTuningSettings,
    seed: int,
) -> tuple[TunableBackbone | None, FineTuningReport]:
    """Train on most of `subjects`, and validate on the rest.

    Args:
        network_settings: The settings with which the validation channel is fitted.
        channel: The fitted channel, whose photo embeddings are the training targets.
        subjects: Every subject's images.
        references: The representation set, which supplies the validation gallery's distractors.
        settings: The number of steps.
        seed: Determines the split, the order of the probes and the augmentation.

    Returns:
        The fine-tuned backbone, or None if it is not significantly better, and the report.
    """
    check_dataset_size(len(subjects), sum(len(samples.photos) + len(samples.probes) for samples in subjects))
    training, validation = _split_subjects(subjects, seed)
    probe_count = sum(len(samples.probes) for samples in training)
    default_step_count = _DEFAULT_EPOCHS * probe_count // TRAINING_BATCH_SIZE
    step_count = settings.step_count or min(max(default_step_count, _MIN_DEFAULT_STEPS), _MAX_DEFAULT_STEPS)
    logger.info(
        f"Tuning on {format_count(probe_count, 'probe')} of {len(training):,} people, "
        f"with {len(validation)} more people held out."
    )
    pretrained_backbone = cast(TunableBackbone, channel.backbone)  # `resolve_fine_tuning` has checked it
    backbone = train_backbone(pretrained_backbone, build_dataset(channel, training), channel, step_count, seed)

    # `channel` was fitted on every reference subject, so validation needs one that never saw the held-out subjects.
    validation_subjects = {samples.subject for samples in validation}
    distractors = [pair for pair in references if pair.subject not in validation_subjects]
    if len(distractors) < _MIN_SPLIT_SIZE:
        distractors = [samples.pair for samples in training[:MIN_SUBJECTS]]
    pretrained_channel = network_settings.fit(FittingData(distractors))
    fine_tuned_channel = pretrained_channel.fit_probe_means(get_faces(distractors, "probe"), backbone)
    before, after = _validate_channels([pretrained_channel, fine_tuned_channel], validation, distractors)
    gallery_size = len(validation) + len(distractors)
    logger.info(
        f"The network alone, on those held out, among {gallery_size:,} people:\n"
        f"  before: {before.metrics}\n  after:  {after.metrics}"
    )
    report = FineTuningReport((), (), step_count, seed, len(validation), gallery_size, before.metrics, after.metrics)
    gains = after.leads - before.leads
    if gains.mean() <= _MIN_GAIN_STANDARD_ERRORS * gains.std(ddof=1) / len(gains) ** 0.5:
        text = "Tuning did not clearly raise the lead of the people held out, so the model keeps the untuned network."
        emit_notice(Notice(text, NoticeCode.NOT_TUNED))
        return None, report
    training_subjects = tuple(sorted(samples.subject for samples in training))
    return backbone, replace(report, subjects=training_subjects, sha256=tuple(sorted(_collect_checksums(training))))


def _split_subjects(subjects: Sequence[SubjectSamples], seed: int) -> tuple[list[SubjectSamples], list[SubjectSamples]]:
    """Return training and validation subjects that share no image, whatever the order of `subjects`."""
    sorted_subjects = sorted(subjects, key=lambda samples: samples.subject)
    shuffled = [sorted_subjects[i] for i in np.random.default_rng([seed, 1]).permutation(len(subjects))]
    validation_size = min(max(round(_VALIDATION_FRACTION * len(subjects)), _MIN_SPLIT_SIZE), _MAX_VALIDATION_SIZE)
    validation = shuffled[:validation_size]
    validation_checksums = _collect_checksums(validation)
    training = [
        samples
        for samples in shuffled[validation_size:]
        if validation_checksums.isdisjoint(_collect_checksums([samples]))
    ]
    if len(training) < _MIN_SPLIT_SIZE:
        raise GhfrError(
            f"Only {len(training)} of {len(subjects)} people remain for tuning, because the others are held out or "
            "share an image with someone who is. List each image under one subject.",
            code=ErrorCode.TOO_FEW,
        )
    return training, validation


def _collect_checksums(subjects: Sequence[SubjectSamples]) -> set[str]:
    return {face.sha256 for samples in subjects for face in (*samples.photos, *samples.probes)}


def _validate_channels(
    channels: Sequence[NetworkChannel], subjects: Sequence[SubjectSamples], distractors: Sequence[Pair]
) -> list[_Validation]:
    """Search the probes of `subjects` with each of `channels`, which encode photos alike. Subjects weigh equally."""
    photos = [samples.photo for samples in subjects] + get_faces(distractors, "photo")
    photo_features = list(map_batches("Validating: photos", lambda batch: channels[0].encode(batch, "photo"), photos))
    gallery = Collection(len(photos), channels[0].index(photo_features))
    probes = [probe for samples in subjects for probe in samples.probes]
    labels = np.repeat(range(len(subjects)), [len(samples.probes) for samples in subjects])
    is_mated = np.arange(len(photos)) == labels[:, None]

    def validate_channel(channel: NetworkChannel) -> _Validation:
        score_rows = map_batches(
            "Validating: probes", lambda batch: [*channel.score(gallery, channel.encode(batch, "probe"), None)], probes
        )
        scores = np.array([*score_rows], float)
        mated_scores, non_mated_scores = scores[is_mated], scores[~is_mated].reshape(len(probes), -1)
        ranks = 1 + (non_mated_scores >= mated_scores[:, None]).sum(axis=1)
        leads = (mated_scores - non_mated_scores.mean(axis=1)) / np.maximum(non_mated_scores.std(axis=1), 1e-9)
        subject_means = [
            np.bincount(labels, values) / np.bincount(labels) for values in (ranks == 1, ranks <= 10, leads)
        ]
        metrics = ValidationMetrics(*(round(float(means.mean()), 4) for means in subject_means))
        return _Validation(metrics, np.asarray(subject_means[-1], float))

    return list(map(validate_channel, channels))
