"""A probe's settings as JSON, and the only conversion between them and a `Query`.

There are two groups. The *search settings* (`where`, `modality`, `aligned`, `top`) apply to an entire search, and the
*image settings* (`landmarks`, `ignore`, `paint`, `masks`) to one image. An image probe has both. A combination has only
search settings, and uses the image settings of each of its parts. The defaults are those of `Query`.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ghfr.cases.three_way_merge import merge_lists
from ghfr.preprocessing.masks import Mask
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError, check_setting
from ghfr.search.query import Query

MAX_TOP_K = 1000  # candidates in a stored search
MAX_SETTINGS_LENGTH = 4 * 2**20  # characters in one probe's settings, as JSON

ProbeSettings = dict[str, Any]

_VIEW_KEY = "view"  # how the workbench displays the image, which does not affect searches
_LIST_KEYS = ("ignore", "paint", "masks", "where")  # the settings whose concurrent edits are merged


def serialize_search_settings(query: Query) -> ProbeSettings:
    """Return the search settings of `query`."""
    return {"where": list(query.where), "modality": query.modality, "aligned": query.aligned, "top": query.top}


def serialize_image_settings(landmarks: ArrayLike | None, mask: Mask | None) -> ProbeSettings:
    """Return the image settings for `mask` and the (2 or 5, 2) `landmarks`."""
    mask_json = (mask or Mask()).to_json()
    return {
        "landmarks": None if landmarks is None else np.asarray(landmarks, float).tolist(),
        "ignore": mask_json["regions"],
        "paint": mask_json["paint"],
        "masks": mask_json["drawn"],
    }


DEFAULT_SEARCH_SETTINGS = serialize_search_settings(Query())
DEFAULT_IMAGE_SETTINGS = serialize_image_settings(landmarks=None, mask=None)


@dataclass(frozen=True)
class SettingsSnapshot:
    """All the settings that determine a probe's candidate list: its search settings, and each image's settings."""

    search: ProbeSettings
    images: list[ProbeSettings]

    @classmethod
    def from_probe_settings(cls, probe_settings: ProbeSettings, image_settings: Sequence[ProbeSettings]) -> Self:
        """Return the search settings in `probe_settings`, with the image settings in each of `image_settings`."""
        return cls(
            search={key: probe_settings[key] for key in DEFAULT_SEARCH_SETTINGS},
            images=[{key: settings[key] for key in DEFAULT_IMAGE_SETTINGS} for settings in image_settings],
        )

    @classmethod
    def from_json(cls, stored: Sequence[ProbeSettings]) -> Self:
        """Return the snapshot for which `to_json` returned `stored`."""
        search_settings, *image_settings = stored
        return cls(search_settings, image_settings)

    def to_json(self) -> list[ProbeSettings]:
        """Return the search settings, followed by each image's settings."""
        return [self.search, *self.images]

    def to_query(self) -> Query:
        """Return the query that searches the images as one person. The landmarks are not part of a query."""
        query = Query.of(
            where=self.search["where"],
            modality=self.search["modality"],
            aligned=self.search["aligned"],
            top=self.search["top"],
            same_person=True,
        )
        masks = [
            Mask.from_json({"regions": settings["ignore"], "drawn": settings["masks"], "paint": settings["paint"]})
            for settings in self.images
        ]
        return replace(query, own_masks={index: mask for index, mask in enumerate(masks) if mask.names})


def merge_settings(base: Mapping[str, Any], changes: ProbeSettings, stored: ProbeSettings) -> ProbeSettings:
    """Return `stored` updated with `changes`. A list whose earlier value is in `base` is merged and not replaced."""
    merged_lists = {
        key: merge_lists(base[key], changes[key], stored[key])
        for key in _LIST_KEYS
        if all(isinstance(settings.get(key), list) for settings in (base, changes, stored))
    }
    return stored | changes | merged_lists


def check_top_k(query: Query) -> None:
    """Raise `GhfrError` if `query` requests more candidates than a case stores."""
    check_setting("top", query.top, 1, MAX_TOP_K, is_integer=True)


def validate_settings(settings: ProbeSettings, *, is_combination: bool) -> ProbeSettings:
    """Return `settings` in canonical JSON form, with defaults for missing keys.

    Only their structure is checked. A filter or landmarks that a search would reject are still stored, so that what the
    examiner has entered is not lost.

    Raises:
        GhfrError: A key is unknown, a value is malformed, or the JSON exceeds `MAX_SETTINGS_LENGTH`.
    """
    defaults = DEFAULT_SEARCH_SETTINGS if is_combination else DEFAULT_IMAGE_SETTINGS | DEFAULT_SEARCH_SETTINGS
    settings = defaults | settings
    valid_keys = [*defaults, _VIEW_KEY]
    if unknown_keys := settings.keys() - valid_keys:
        message = f"This probe has no setting {min(unknown_keys)!r}. Its settings are {', '.join(valid_keys)}."
        raise GhfrError(message, code=ErrorCode.BAD_SETTING)
    try:
        query = SettingsSnapshot.from_probe_settings(settings, [] if is_combination else [settings]).to_query()
        settings |= serialize_search_settings(query)
        if not is_combination:
            settings |= serialize_image_settings(settings["landmarks"], query.own_masks.get(0))
            _check_landmarks_shape(settings["landmarks"])
        settings_json = json.dumps(settings, allow_nan=False)
    except (TypeError, ValueError, KeyError) as error:
        raise GhfrError(f"The probe's settings are invalid: {error}.", code=ErrorCode.BAD_SETTING) from error
    check_top_k(query)
    if len(settings_json) > MAX_SETTINGS_LENGTH:
        message = (
            f"The probe's paint and masks take {len(settings_json) / 2**20:.1f} MB, but the limit is "
            f"{MAX_SETTINGS_LENGTH // 2**20} MB. Remove some of them."
        )
        raise GhfrError(message, code=ErrorCode.TOO_LARGE)
    return dict(json.loads(settings_json))


def _check_landmarks_shape(landmarks: list[Any] | None) -> None:
    if landmarks is not None and np.shape(landmarks) not in ((2, 2), (5, 2)):
        raise ValueError(f"`landmarks` must have shape (2, 2) or (5, 2), not {np.shape(landmarks)}")
