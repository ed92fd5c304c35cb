"""1:1 comparison of a probe with a photo."""

from ghfr.inputs.sample_discovery import Inputs, get_single_sample
from ghfr.model.cohort_normalization import NormalizedIndex
from ghfr.model.model import Model, resolve_model
from ghfr.preprocessing.masks import MaskSpec, parse_mask
from ghfr.preprocessing.pipeline import ensure_detector, read_face, read_probe
from ghfr.runtime.filesystem import StrPath
from ghfr.search.comparison import Comparison, label_score_terms, round_score


def verify(
    probe: Inputs, photo: Inputs, model: Model | StrPath, *, ignore: MaskSpec = (), aligned: bool = False
) -> Comparison:
    """Score one probe against one photo, exactly as a search would. It gives no verdict, which is for a person to make.

    Args:
        probe: One image: a path, a file's bytes, an array or a `Picture`.
        photo: One image of the same kinds.
        model: A model, or the path of its file.
        ignore: The parts of the probe to exclude: names from `REGIONS`, or mask images.
        aligned: Take both images as already cropped, even if the model does not.

    Returns:
        The score, with its attribution to channels and face regions.

    Raises:
        ImageError: One of the images cannot be used.
    """
    model, probe_sample, photo_sample = resolve_model(model), get_single_sample(probe), get_single_sample(photo)
    mask, aligned = parse_mask(ignore), aligned or model.aligned
    ensure_detector([probe_sample, photo_sample], aligned=aligned)
    probe_face, photo_face = (
        read_probe(probe_sample, aligned=aligned, mask=mask),
        read_face(photo_sample, aligned=aligned),
    )
    probe_templates = model.encode([probe_face], "probe")
    index = NormalizedIndex(model.fusion.build_index(model.encode([photo_face], "photo")))
    scores, terms = model.fusion.score(index, probe_templates)
    (explanation,) = model.fusion.explain(index, [0], probe_templates)
    return Comparison.from_explanation(
        model, [probe_face], photo_face, round_score(scores[0]), label_score_terms(model, terms[:, 0]), explanation
    )
