"""Exporting templates and score matrices as plain arrays, for a researcher's own analysis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.sparse import csr_array

from ghfr.channels.fitting_data import ROLES, Role
from ghfr.channels.patches.sparse_template import WEIGHT_SCALE, SparseWeights, concatenate_weights
from ghfr.inputs.sample import Picture
from ghfr.inputs.sample_discovery import Inputs, list_unlabeled_samples
from ghfr.inputs.score_matrix import ScoreMatrix
from ghfr.model.model import COMPARISON_BATCH_SIZE, Model, resolve_model
from ghfr.model.template import FaceTemplate
from ghfr.preprocessing.aligned_face import Face
from ghfr.preprocessing.masks import Mask, MaskSpec, parse_mask
from ghfr.preprocessing.patch_grid import PATCH_COUNT
from ghfr.preprocessing.pipeline import call_capturing_failure, ensure_detector, read_face, read_probe
from ghfr.runtime.array_types import Float32Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import Failure, GhfrError
from ghfr.runtime.filesystem import StrPath
from ghfr.runtime.parallel import map_batches

MAX_EXPORTED_VALUES = 600_000_000  # in the templates of one call
MAX_SCORES = 1_000_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Templates:
    """The templates of several images.

    Attributes:
        images: The names of the usable images, one for each row.
        references: The reference subjects.
        layers: Each layer's descriptor and K.
        weights: (images, layers × 456 patches × references) sparse float32 weights of the patch channel. It has no
            columns if the model has no such channel.
        vectors: (images, values) float32: the network's embedding followed by its local features, each with unit
            norm. It has no columns if the model has no network.
        fingerprint: The model's fingerprint. Only templates with equal fingerprints are comparable.
        failures: The images that could not be used.
    """

    images: list[str]
    references: list[str]
    layers: list[str]
    weights: csr_array
    vectors: Float32Array
    fingerprint: str
    failures: list[Failure]

    def patches(self, image: int, layer: int = 0) -> csr_array:
        """Select one layer of one image's weights.

        Args:
            image: An index into `images`.
            layer: An index into `layers`.

        Returns:
            A (456, references) sparse array. The patches are in row-major order, in 24 rows of 19.
        """
        start = range(len(self.layers))[layer] * PATCH_COUNT
        return self.weights[[image]].reshape(-1, len(self.references)).tocsr()[start : start + PATCH_COUNT]


def templates(inputs: Inputs, model: Model | StrPath, *, side: Role, aligned: bool = False) -> Templates:
    """Encode images exactly as enrollment or a search would.

    Args:
        inputs: Files, directories, manifests, arrays or `Picture`s.
        model: A model, or the path of its file.
        side: `"photo"` or `"probe"`.
        aligned: Take the images as already cropped, even if the model does not.

    Returns:
        The templates of the usable images, and a failure for each other one.

    Raises:
        GhfrError: `side` is invalid, the model has no built-in channel, there are too many images, or none is usable.
    """
    if side not in ROLES:
        raise GhfrError(f"side is {side!r}; give 'photo' or 'probe'.", code=ErrorCode.BAD_SETTING)
    model, samples = resolve_model(model), list_unlabeled_samples(inputs, "photos" if side == "photo" else "probes")
    if len(samples) > (max_count := _get_max_template_count(model)):
        message = f"One call exports at most {max_count:,} of this model's templates, not {len(samples):,}."
        raise GhfrError(f"{message} Split the inputs.", code=ErrorCode.TOO_MANY)
    patches, network = model.patches, model.network
    if not (patches or network):
        message = f"The {model.preset.name} preset has neither patches nor a network, whose templates this exports."
        raise GhfrError(f"{message} Use `Model.templates`.", code=ErrorCode.BAD_SETTING)
    failures: list[Failure] = []
    names, sparse_rows, vectors = [], [], []
    for sample_index, template in _iter_templates(model, samples, side, aligned, None, failures):
        names.append(samples[sample_index].name)
        if patches:  # the first view omits the mirror image
            sparse_rows.append(patches.split_views(template.features[patches.name], template.patch_mask)[0])
        vectors.append(network.to_vector(template.features[network.name]) if network else np.empty(0, np.float32))
    weights = _to_csr(sparse_rows, patches.key_count) if patches else csr_array((len(names), 0), dtype=np.float32)
    layers = patches.layer_names if patches else []
    return Templates(names, list(model.subjects), layers, weights, np.array(vectors), model.fingerprint, failures)


def score_matrix(
    probes: Inputs, photos: Inputs, model: Model | StrPath, *, ignore: MaskSpec = (), aligned: bool = False
) -> ScoreMatrix:
    """Score every probe against every photo exactly as a search would, without a gallery.

    Args:
        probes: Files, directories, manifests, arrays or `Picture`s.
        photos: The same kinds of input.
        model: A model, or the path of its file.
        ignore: The parts of each probe to exclude: names from `REGIONS`, or mask images.
        aligned: Take the images as already cropped, even if the model does not.

    Returns:
        The (probes, photos) float32 scores, with NaN for an unusable image.

    Raises:
        GhfrError: There are too many pairs, or no probe or no photo is usable.
    """
    model, mask = resolve_model(model), parse_mask(ignore)
    probe_samples, photo_samples = list_unlabeled_samples(probes, "probes"), list_unlabeled_samples(photos, "photos")
    if (score_count := len(probe_samples) * len(photo_samples)) > MAX_SCORES:
        message = f"A matrix holds at most {MAX_SCORES:,} scores, not {score_count:,}. Split the inputs."
        raise GhfrError(message, code=ErrorCode.TOO_MANY)
    failures: list[Failure] = []
    scores = np.full((len(probe_samples), len(photo_samples)), np.nan, np.float32)
    rows, probe_templates = zip(*_iter_templates(model, probe_samples, "probe", aligned, mask, failures), strict=True)
    photo_templates = _iter_templates(model, photo_samples, "photo", aligned, None, failures)
    while templates_by_column := dict(islice(photo_templates, COMPARISON_BATCH_SIZE)):
        scores[np.ix_(rows, [*templates_by_column])] = model.compare(probe_templates, [*templates_by_column.values()])
    probe_names, photo_names = [sample.name for sample in probe_samples], [sample.name for sample in photo_samples]
    return ScoreMatrix(scores, probe_names, photo_names, failures)


def _get_max_template_count(model: Model) -> int:
    """Return how many templates fit in MAX_EXPORTED_VALUES. The patch channel's weights dominate their size."""
    if model.preset.patches:
        value_count = PATCH_COUNT * sum(sum(feature.neighbours) for feature in model.preset.patches.features)
    else:
        value_count = model.network.local_feature_means[0].size if model.network else 1
    return MAX_EXPORTED_VALUES // value_count


def _to_csr(rows: Sequence[SparseWeights], column_count: int) -> csr_array:
    (keys, quantized_weights), row_offsets = concatenate_weights(rows), np.cumsum([0, *(len(row.keys) for row in rows)])
    weights = csr_array(
        (quantized_weights / np.float32(WEIGHT_SCALE), keys, row_offsets), shape=(len(rows), column_count)
    )
    weights.sort_indices()
    return weights


def _iter_templates(
    model: Model, samples: Sequence[Picture], role: Role, aligned: bool, mask: Mask | None, failures: list[Failure]
) -> Iterator[tuple[int, FaceTemplate]]:
    """Yield the index and the template of each usable sample, and append the others to `failures`."""
    aligned, previous_failure_count = aligned or model.aligned, len(failures)
    ensure_detector(samples, aligned=aligned)
    model.prepare(role)

    def preprocess_sample(sample: Picture) -> Face:
        return read_face(sample, aligned=aligned) if role == "photo" else read_probe(sample, aligned=aligned, mask=mask)

    def encode_batch(batch: Sequence[Picture]) -> list[FaceTemplate | Failure]:
        faces = [call_capturing_failure(preprocess_sample, sample) for sample in batch]
        batch_templates = iter(model.encode([face for face in faces if isinstance(face, Face)], role))
        return [face if isinstance(face, Failure) else next(batch_templates) for face in faces]

    for sample_index, result in enumerate(map_batches(f"Encoding the {role}s", encode_batch, samples)):
        if isinstance(result, Failure):
            failures.append(result.log_warning())
        else:
            yield sample_index, result
    if len(failures) - previous_failure_count == len(samples):
        message = f"No {role} can be used. {failures[-1].image}: {failures[-1].reason}."
        raise GhfrError(message, code=ErrorCode.TOO_FEW)
