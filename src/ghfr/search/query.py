"""The settings of a search, as one immutable and serializable value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

from ghfr.inputs.text_normalization import normalize_modality
from ghfr.preprocessing.masks import Mask, MaskSpec, parse_mask
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.search.filter_parser import FILTER_SYNTAX_HINT

MAX_FUSED_PROBES = 16  # images of one person in one search
DEFAULT_TOP_K = 50

FilterTexts = str | Iterable[str]  # one filter condition, or several


@dataclass(frozen=True)
class Query:
    """All that determines a search's result, apart from the probes and the gallery. `Query.of` builds one.

    It contains mask images by value and not by path, so it repeats the same search wherever it is loaded.

    Attributes:
        top: The number of candidates to return.
        where: The metadata filter's conditions, such as `"sex=f"`.
        mask: The part of every probe image to ignore.
        own_masks: The part of individual probe images to ignore instead, by the image's index from 0.
        same_person: Whether the probe is several images of one person, whose scores are averaged.
        modality: The modality of the model to use, or `None` to infer it.
        aligned: Whether the probe images are already aligned crops.

    Raises:
        GhfrError: If `top` is not a positive integer, or a field has the wrong type.
    """

    top: int = DEFAULT_TOP_K
    where: tuple[str, ...] = ()
    mask: Mask | None = None
    own_masks: Mapping[int, Mask] = field(default_factory=dict, hash=False)
    same_person: bool = False
    modality: str | None = None
    aligned: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.top, Integral) or self.top < 1:
            raise GhfrError(f"`top` is {self.top!r}; give an integer of at least 1.", code=ErrorCode.BAD_SETTING)
        _check_field_type("where", self.where, tuple)
        _check_field_type("mask", self.mask, Mask, is_optional=True)
        _check_field_type("same_person", self.same_person, bool)
        _check_field_type("modality", self.modality, str, is_optional=True)
        _check_field_type("aligned", self.aligned, bool)

    @classmethod
    def of(
        cls,
        *,
        top: int = DEFAULT_TOP_K,
        where: FilterTexts = (),
        ignore: MaskSpec | Mapping[int, MaskSpec] = (),
        same_person: bool = False,
        modality: str | None = None,
        aligned: bool = False,
    ) -> Self:
        """Build a query from the arguments of `Gallery.search`.

        Args:
            top: The number of candidates to return.
            where: One metadata condition or several, such as `["sex=f", "born=1970..1980"]`.
            ignore: The parts of the probe to ignore: names from `REGIONS`, strokes, or mask images that are white
                there. A mapping gives each probe image its own, by index from 0.
            same_person: Whether the probe is several images of one person, whose scores are averaged.
            modality: The modality of the model to use, or `None` to infer it.
            aligned: Whether the probe images are already aligned crops.

        Returns:
            The query, with any mask files read into it.

        Raises:
            GhfrError: If an argument has the wrong type or range, or a mask cannot be read.
        """
        conditions = _normalize_filter_texts(where)
        if isinstance(ignore, Mapping):
            shared_mask = None
            masks_by_index = {index: parse_mask(regions) for index, regions in ignore.items()}
        else:
            shared_mask = parse_mask(ignore)
            masks_by_index = {}
        return cls(
            top=top,
            where=conditions,
            mask=shared_mask,
            own_masks={index: mask for index, mask in masks_by_index.items() if mask},
            same_person=bool(same_person),
            modality=normalize_modality(modality or "") or None,
            aligned=bool(aligned),
        )

    @property
    def ignored(self) -> tuple[str, ...]:
        """The names of the ignored regions and mask images, without duplicates."""
        masks = filter(None, (self.mask, *self.own_masks.values()))
        return tuple(dict.fromkeys(name for mask in masks for name in mask.names))

    def resolve_masks(self, image_count: int) -> list[Mask | None]:
        """Determine the mask of each probe image.

        Args:
            image_count: The number of probe images.

        Returns:
            For each image, its entry in `own_masks`, or else `mask`.

        Raises:
            GhfrError: If a key of `own_masks` is not the index of an image.
        """
        for index in self.own_masks:
            if index not in range(image_count):
                message = f"`ignore` has the key {index!r}, but the probe images have indices 0 to {image_count - 1}."
                raise GhfrError(message, code=ErrorCode.BAD_MASK)
        return [self.own_masks.get(index, self.mask) for index in range(image_count)]

    def to_json(self) -> dict[str, Any]:
        """Serialize the query.

        Returns:
            A JSON object that `from_json` accepts.
        """
        return {
            "top": self.top,
            "where": list(self.where),
            "mask": self.mask.to_json() if self.mask else None,
            "own_masks": {str(index): mask.to_json() for index, mask in self.own_masks.items()},
            "same_person": self.same_person,
            "modality": self.modality,
            "aligned": self.aligned,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Deserialize a query.

        Args:
            stored: An object that `to_json` returned.

        Returns:
            A query equal to the serialized one.

        Raises:
            GhfrError: If `stored` has missing or unknown keys, or invalid values.
        """
        defaults = cls().to_json()
        try:
            if unknown_keys := stored.keys() - defaults.keys():
                message = f"`stored` is not a stored query: it has the unknown key {min(unknown_keys)!r}."
                raise GhfrError(message, code=ErrorCode.BAD_SETTING)
            values = {**defaults, **stored}
            return cls(
                top=values["top"],
                where=tuple(stored["where"]),
                mask=None if stored["mask"] is None else Mask.from_json(stored["mask"]),
                own_masks={int(index): Mask.from_json(mask) for index, mask in stored["own_masks"].items()},
                same_person=values["same_person"],
                modality=values["modality"],
                aligned=values["aligned"],
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            message = f"`stored` is not a stored query ({error!r}). Pass an object that `Query.to_json` returned."
            raise GhfrError(message, code=ErrorCode.BAD_SETTING) from error


def _normalize_filter_texts(where: FilterTexts) -> tuple[str, ...]:
    if not where:
        return ()
    conditions = (where,) if isinstance(where, str) else tuple(where)
    if isinstance(where, dict) or not all(isinstance(condition, str) for condition in conditions):
        message = f"`where` must be a string or a list of strings, not {where!r}. {FILTER_SYNTAX_HINT}"
        raise GhfrError(message, code=ErrorCode.BAD_FILTER)
    return conditions


def _check_field_type(name: str, value: object, expected_type: type, *, is_optional: bool = False) -> None:
    if not isinstance(value, expected_type) and not (is_optional and value is None):
        message = f"`Query.{name}` must be a {expected_type.__name__}, not {value!r}. Build the query with `Query.of`."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING)
