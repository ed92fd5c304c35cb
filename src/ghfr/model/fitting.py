"""Fitting a model on paired faces, or on photos alone."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from ghfr.channels.base import Channel
from ghfr.channels.embedding.channel import EmbeddingSettings
from ghfr.channels.embedding.embedders import Embedder, load_onnx_embedders
from ghfr.channels.fitting_data import ROLES, FittingData, Pair, SubjectSamples, get_faces
from ghfr.channels.network.channel import NetworkChannel
from ghfr.channels.network.settings import Network
from ghfr.channels.network.test_time_augmentation import embed_photos
from ghfr.model.fine_tuning import FineTuningSettings, fine_tune_backbone
from ghfr.model.fine_tuning_report import FineTuningReport
from ghfr.model.model import Model
from ghfr.model.notices import MIN_RECOMMENDED_REFERENCES
from ghfr.model.plugin_validation import validate_array_names, validate_channel
from ghfr.model.plugins import add_channel_defaults
from ghfr.model.presets import DEFAULT_FINE_TUNED_PRESET, DEFAULT_PRESET, DEFAULT_UNPAIRED_PRESET, MIN_PAIRS, Preset
from ghfr.model.probe_synthesis import synthesize_probe
from ghfr.model.representation_set import RepresentationSet
from ghfr.model.score_fusion import ScoreFusion
from ghfr.model.weighted_channel import WeightedChannel, assign_unique_names
from ghfr.preprocessing.aligned_face import Face
from ghfr.runtime.codes import ErrorCode, NoticeCode
from ghfr.runtime.errors import GhfrError, check_setting
from ghfr.runtime.filesystem import StrPath
from ghfr.runtime.messages import logger
from ghfr.runtime.notices import Notice, emit_notice

MAX_PAIRS = 10_000
MAX_TRAINING_PAIRS = 1000
MIN_UNPAIRED_SUBJECTS = 30
MAX_UNPAIRED_SUBJECTS = 300
DEFAULT_EMBEDDING_SHARE = 0.25  # enough to help, and too little for an uninformative embedder to do much harm
_Z_NORMALIZATION_SUBJECTS = 100


def check_pair_count(pair_count: int, max_count: int = MAX_PAIRS) -> None:
    """Raise `GhfrError` unless `pair_count` is from MIN_PAIRS to `max_count`."""
    if not MIN_PAIRS <= pair_count <= max_count:
        code = ErrorCode.TOO_FEW if pair_count < MIN_PAIRS else ErrorCode.TOO_MANY
        raise GhfrError(f"Fitting takes {MIN_PAIRS} to {max_count:,} usable pairs, not {pair_count:,}.", code=code)


def check_unpaired_subject_count(subject_count: int) -> None:
    """Raise `GhfrError` if `subject_count` is too small to fit a model without pairs."""
    if subject_count < MIN_UNPAIRED_SUBJECTS:
        raise GhfrError(
            f"Without pairs, a model is built from the photos, which needs photos of {MIN_UNPAIRED_SUBJECTS} people "
            f"or more, not {subject_count}. Add more, or fit a model on other people and pass it as `model`.",
            code=ErrorCode.TOO_FEW,
        )


def check_base_model(base: Model, preset: Preset, *, aligned: bool, fine_tuning: FineTuningSettings | None) -> None:
    """Raise `GhfrError` if a model with `preset` and `aligned` cannot reuse the network photo parameters of `base`."""
    if not (base.network and preset.network):
        preset_name = preset.name if base.network else base.preset.name
        message = f"`base` supplies a network channel, but the {preset_name} preset has none. Omit `base`."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING)
    actual = base.network.backbone.name, base.network.local_projection.shape[1]
    expected = preset.network.backbone.name, preset.network.dimensions
    if actual != expected:
        message = f"The network of `base` has the backbone and dimensions {actual}, but the preset has {expected}."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING)
    if base.aligned != aligned:
        framing = "already cropped" if base.aligned else "not already cropped"
        raise GhfrError(f"`base` takes its images as {framing}. Set `aligned` to match.", code=ErrorCode.MISFRAMED)
    if base.tuned_on and not fine_tuning:
        text = "A base model supplies only its parameters for photos, so the new model is not tuned."
        emit_notice(Notice(text, NoticeCode.NOT_TUNED))


def resolve_embedding(embedding: Embedder | StrPath | None, share: float | None = None) -> EmbeddingSettings | None:
    """Return settings for the embedder or ONNX file `embedding`, with the fraction `share` of the fused score."""
    if embedding is None:
        if share is not None:
            raise GhfrError(f"`embedding_share` is {share!r}, but there is no `embedding`.", code=ErrorCode.BAD_SETTING)
        return None
    share = DEFAULT_EMBEDDING_SHARE if share is None else share
    check_setting("`embedding_share`", share, 0.01, 0.99)
    embedders = load_onnx_embedders(embedding) if isinstance(embedding, str | PathLike) else [embedding]
    return EmbeddingSettings(embedders, share)


def sample_subjects(subjects: Iterable[str], seed: int = 0, max_count: int | None = None) -> list[str]:
    """Return a sorted sample of `subjects`, whatever their order. `max_count` defaults to an unpaired model's."""
    check_setting("`seed`", seed, 0, 2**63, is_integer=True)
    population, max_count = sorted(set(subjects)), max_count or MAX_UNPAIRED_SUBJECTS
    return [population[i] for i in sorted(np.random.default_rng(seed).permutation(len(population))[:max_count])]


def fit_model(
    subjects: Sequence[SubjectSamples],
    preset: Preset,
    *,
    modality: str,
    aligned: bool = False,
    training: Sequence[SubjectSamples] = (),
    embedding: EmbeddingSettings | None = None,
    real_pairs: bool = True,
    fine_tuning: FineTuningSettings | None = None,
    base: Model | None = None,
    seed: int = 0,
) -> Model:
    """Fit every channel of `preset`, the fusion weights and the cohort.

    Args:
        subjects: The representation set, or the population from which it is sampled.
        preset: The settings. The default preset is replaced by its variant for unpaired or fine-tuned models.
        modality: The probes' modality.
        aligned: Whether the images were taken as already cropped.
        training: Further subjects, for the fusion weights and the cohort.
        embedding: An additional channel, whose `share` is its fraction of the fused score.
        real_pairs: False if the probes were synthesized from the photos.
        fine_tuning: If given, the backbone is fine-tuned on all images of `subjects` and `training`.
        base: A model whose network parameters for photos are reused.
        seed: For sampling and fine-tuning.

    Returns:
        The fitted model.
    """
    check_pair_count(len(subjects))
    preset.require()
    references = _select_references(subjects, seed, preset.references)
    data = FittingData(references, [samples.pair for samples in training], real_pairs)
    if not real_pairs:
        preset = _adapt_to_synthesized_probes(preset)
    network, report, reference_embeddings = None, None, None
    if preset.network:
        all_subjects = {samples.subject: samples for samples in (*training, *subjects)}
        network, report = _fit_network(preset.network, data, [*all_subjects.values()], base, fine_tuning, seed)
        if network.fine_tuned_backbone and preset == DEFAULT_PRESET:
            preset = DEFAULT_FINE_TUNED_PRESET
        reference_embeddings = embed_photos(
            network.backbone, get_faces(references, "photo"), network.canonical_landmarks
        )
    fusion = ScoreFusion(_fit_channels(preset, embedding, network, data), preset.hubs)
    return Model(
        preset,
        modality,
        RepresentationSet.from_pairs(references, reference_embeddings),
        _fit_fusion(fusion, data, has_plugins=bool(preset.others)),
        aligned=aligned,
        real_pairs=real_pairs,
        training=tuple(samples.subject for samples in training),
        training_sha256=tuple(face.sha256 for samples in training for face in (samples.photo, samples.probe)),
        base_people=(base.base_people or base.subjects) if base else (),
        tuned=report,
    )


def fit_without_pairs(photos: Mapping[str, Face], preset: Preset, *, modality: str, aligned: bool = False) -> Model:
    """Fit a model on each subject's face in `photos` and a probe that is synthesized from it."""
    check_unpaired_subject_count(len(photos))
    subjects = [
        SubjectSamples(subject, [photo], [synthesize_probe(photo, modality)]) for subject, photo in photos.items()
    ]
    return fit_model(subjects, preset, modality=modality, aligned=aligned, real_pairs=False)


def refit_model(model: Model, preset: Preset) -> Model:
    """Fit `preset` on the representation set of `model`. Its crops serve nearly as well as the original images."""
    if model.tuned_on:
        raise GhfrError(
            f"The {model.modality} model is tuned, and does not store the images to tune it again. Fit a new one on "
            "the pairs, and rebuild with that.",
            code=ErrorCode.TUNED,
        )
    if model.training:
        text = "The model stores no images of its training pairs, so the new one has only its reference pairs."
        emit_notice(Notice(text, NoticeCode.TRAINING_DROPPED))
    embedding = None
    if model.embedder:  # a weight on raw scores, as format 1 learned it, does not apply to z-normalized ones
        share = [*model.shares.values()][-1] if model.is_z_normalized else None  # it is the last channel
        embedding = resolve_embedding(model.embedder, share)
    photos, probes = (model.representation_set.to_faces(role, aligned=model.aligned) for role in ROLES)
    subjects = [
        SubjectSamples(subject, [photo], [probe])
        for subject, photo, probe in zip(model.subjects, photos, probes, strict=True)
        if subject
    ]
    return fit_model(subjects, preset, modality=model.modality, aligned=model.aligned, embedding=embedding)


def _select_references(subjects: Sequence[SubjectSamples], seed: int, max_count: int) -> list[Pair]:
    """Return the pairs of the representation set, as faces that cache their feature maps during fitting."""
    sampled_subjects = set(sample_subjects((samples.subject for samples in subjects), seed, max_count))
    references = [
        Pair(samples.subject, samples.photo.with_feature_cache(), samples.probe.with_feature_cache())
        for samples in subjects
        if samples.subject in sampled_subjects
    ]
    if len(references) < MIN_RECOMMENDED_REFERENCES:
        logger.warning(
            f"Only {len(references)} reference people: expect poor lists from fewer than about "
            f"{MIN_RECOMMENDED_REFERENCES}."
        )
    if len(references) < len(subjects):
        logger.info(f"The reference set is a seeded sample of {len(references):,} of the {len(subjects):,} people.")
    return references


def _adapt_to_synthesized_probes(preset: Preset) -> Preset:
    if preset == DEFAULT_PRESET:
        return DEFAULT_UNPAIRED_PRESET
    if preset.hubs and not preset.hubs.skipped:  # a photo's offset would include the probe synthesized from it
        return replace(preset, hubs=None)
    return preset


def _fit_network(
    settings: Network,
    data: FittingData,
    subjects: Sequence[SubjectSamples],
    base: Model | None,
    fine_tuning: FineTuningSettings | None,
    seed: int,
) -> tuple[NetworkChannel, FineTuningReport | None]:
    """Fit the network channel or reuse that of `base`, fine-tune it on `subjects`, and fit its occlusion offsets."""
    channel = base.network if base and base.network else settings.fit(data)
    fine_tuned_backbone, report = None, None
    if fine_tuning:
        fine_tuned_backbone, report = fine_tune_backbone(
            settings, channel, subjects, data.references, fine_tuning, seed
        )
    probes = get_faces(data.references, "probe")
    if fine_tuned_backbone or base:
        channel = channel.fit_probe_means(probes, fine_tuned_backbone)
    return channel.fit_occlusion_compensation(probes), report


def _fit_channels(
    preset: Preset, embedding: EmbeddingSettings | None, network: NetworkChannel | None, data: FittingData
) -> tuple[WeightedChannel, ...]:
    """Fit each channel of `preset` except `network`, which is fitted already, and then `embedding`."""
    channel_settings = preset.channels
    if embedding:
        preset_weight = sum(settings.share for settings in channel_settings)
        channel_settings.append(replace(embedding, share=preset_weight * embedding.share / (1 - embedding.share)))
    weighted_channels = []
    for settings in channel_settings:
        channel: Channel[Any]
        if network and preset.network and settings is preset.network:
            channel = replace(network, local_feature_weight=preset.network.parts)
        else:
            channel = settings.fit(data)
            validate_channel(channel)
        weighted_channels.append(WeightedChannel(add_channel_defaults(channel), settings.share))
    return assign_unique_names(weighted_channels)


def _fit_fusion(fusion: ScoreFusion, data: FittingData, *, has_plugins: bool) -> ScoreFusion:
    """Encode the cohort, and z-normalize the channels if there are several. A single channel keeps its raw scores."""
    has_several_channels, normalization_pairs = len(fusion.channels) > 1, data.all_pairs[:_Z_NORMALIZATION_SUBJECTS]
    if has_several_channels or fusion.cohort_settings:
        fusion.prepare("probe")
        probe_pairs = data.all_pairs if fusion.cohort_settings else normalization_pairs
        probes = data.encode_leave_one_out(fusion.encode, probe_pairs, "probe")
        fusion = replace(fusion, cohort=probes if fusion.cohort_settings else ())
    if has_plugins:
        fusion.prepare("photo")
        validate_array_names(fusion, data.references[0].photo)
    if not has_several_channels:
        return replace(fusion, weighted_channels=(fusion.weighted_channels[0]._replace(fusion_weight=1),))
    fusion.prepare("photo")
    return fusion.fit_z_normalization(probes, data.encode_leave_one_out(fusion.encode, normalization_pairs, "photo"))
