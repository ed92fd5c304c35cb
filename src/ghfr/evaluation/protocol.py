"""The `Protocol` class: the settings that determine an evaluation's results, with validation and serialization."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import tomli_w

from ghfr.channels.embedding.embedders import Embedder
from ghfr.evaluation.method_specs import format_method_specs, parse_method_specs
from ghfr.inputs.sample_discovery import Inputs
from ghfr.inputs.subject_assignment import SubjectFrom
from ghfr.model.model import Model
from ghfr.model.preset_serialization import list_plugins, serialize_preset
from ghfr.model.presets import PRESETS, Preset, resolve_preset
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.filesystem import StrPath

MAX_SPLITS = 1000

# The keys of a protocol file, in the order in which they are written, with the TOML types that each accepts. A list
# holds strings. Each key is also the name of a `Protocol` field.
TOML_TYPES_BY_KEY: dict[str, tuple[type, ...]] = {
    "description": (str,),
    "pairs": (str, list),
    "fit": (str, list),
    "train": (str, list),
    "gallery": (str, list),
    "probes": (str, list),
    "distractors": (str, list),
    "bob": (str,),
    "casia": (str,),
    "images": (str,),
    "fit_pairs": (int,),
    "train_pairs": (int,),
    "test_pairs": (int,),
    "one_image": (bool,),
    "splits": (int,),
    "seed": (int,),
    "methods": (str, list),
    "preset": (str, list),
    "tune": (bool,),
    "tune_steps": (int,),
    "embedding": (str,),
    "embedding_share": (float,),
    "model": (str,),
    "no_pairs": (bool,),
    "ignore": (str, list),
    "modality": (str,),
    "subject_from": (str,),
    "aligned": (bool,),
    "by": (str, list),
    "needs": (dict,),
    "published": (dict,),
}
PATH_KEYS = frozenset(
    {"pairs", "fit", "train", "gallery", "probes", "distractors", "bob", "casia", "images", "model", "embedding"}
)
_LIST_KEYS = ("distractors", "methods", "ignore", "by")
_MIN_VALUES = {"fit_pairs": 1, "train_pairs": 0, "test_pairs": 1, "splits": 1, "seed": 0, "tune_steps": 1}
_CONFLICTING_SETTINGS = {
    "model": ("no_pairs", "fit", "train", "embedding", "tune"),
    "no_pairs": ("fit", "train", "embedding", "tune"),
    "bob": ("casia", "pairs", "gallery", "probes", "test_pairs"),
    "casia": ("pairs", "gallery", "probes", "test_pairs"),
    "gallery": ("test_pairs",),
}


@dataclass(frozen=True)
class Protocol:
    """The settings of an evaluation. Each is also a key in a protocol file, and most are options of `ghfr evaluate`.

    Attributes:
        description: A title for reports.
        pairs: A manifest of subjects with images in both modalities, which is split at random.
        fit: Pairs from which the representation set (the reference people) is drawn, instead of from `pairs`.
        train: Pairs from which the training set is drawn, instead of from `pairs`. Score fusion is fitted on it.
        gallery: The photos of a fixed test set, which replaces `pairs`. Requires `probes`.
        probes: The probes of a fixed test set. A probe whose subject is not in the gallery is a non-mated search.
        distractors: Photos of other subjects, which are added to every gallery.
        bob: The `dev` or `eval` directory of a bob.bio protocol.
        casia: The directory of the View 2 list files of CASIA NIR-VIS 2.0.
        images: The root directory of the image paths in `bob` or `casia`.
        fit_pairs: The size of the representation set. Defaults to all of `fit`, or to half of `pairs` up to 250.
        train_pairs: The size of the training set. Defaults to the rest of `train`, or to 0.
        test_pairs: The number of subjects of `pairs` to test. Defaults to all that are not fitted on.
        one_image: Whether each partition samples one photo and one probe per subject.
        splits: The number of partitions.
        seed: The random seed of the first partition. Partition i has the seed `seed + i`.
        methods: The methods to evaluate, as a list or by name. Each is `"ghfr"`, `"sface"`, `"pca"`, `"fisherface"`,
            `"pls"`, a preset, a model, an ONNX network, an `Embedder`, a file of scores, a `Matcher`, or a function
            that fits one on a list of `Pair`s. The first is the baseline of the paired tests.
        preset: The preset with which the method `"ghfr"` is fitted. Several presets give one method each.
        tune: Whether to fine-tune the network of `"ghfr"` in each partition, on all images of the representation and
            training sets.
        tune_steps: The number of fine-tuning steps.
        embedding: An ONNX file or an `Embedder`, which `"ghfr"` uses as an additional channel.
        embedding_share: The fusion weight of `embedding`.
        model: A fitted model to test as `"ghfr"`. Nothing is then fitted.
        no_pairs: Whether to build each model from the gallery's photos alone, as `enroll` does.
        ignore: The names of the face regions to mask in every tested probe.
        modality: The modality of the probes, if the inputs have several.
        subject_from: How to derive the subject of an image that no manifest labels.
        aligned: Whether the images are already aligned crops, which need no face detection.
        by: The manifest columns by which to break results down. Defaults to all that have 2 to 12 values.
        needs: The settings that the user must supply, each with a description of the expected value.
        published: What a paper reports: its `result`, the `preset` that implements its method, and its numbers of
            `people` tested, `distractors` and `folds`.
    """

    description: str = ""
    pairs: Inputs | None = None
    fit: Inputs | None = None
    train: Inputs | None = None
    gallery: Inputs | None = None
    probes: Inputs | None = None
    distractors: Inputs = ()
    bob: StrPath | None = None
    casia: StrPath | None = None
    images: StrPath | None = None
    fit_pairs: int | None = None
    train_pairs: int | None = None
    test_pairs: int | None = None
    one_image: bool = False
    splits: int = 10
    seed: int = 0
    methods: Sequence[Any] | Mapping[str, Any] = ("ghfr",)
    preset: str | Preset | Sequence[str | Preset] = "default"
    tune: bool = False
    tune_steps: int | None = None
    embedding: Embedder | StrPath | None = None
    embedding_share: float | None = None
    model: Model | StrPath | None = None
    no_pairs: bool = False
    ignore: Sequence[str] = ()
    modality: str | None = None
    subject_from: SubjectFrom | None = None
    aligned: bool = False
    by: Sequence[str] = ()
    needs: Mapping[str, str] = field(default_factory=dict)
    published: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Wrap a single value in a list. A string would otherwise be iterated character by character.
        for key in _LIST_KEYS:
            value = getattr(self, key)
            if _is_str_or_path(value) or (key == "methods" and not isinstance(value, Sequence | Mapping)):
                object.__setattr__(self, key, [value])

    def changed(self, **settings: Any) -> Self:
        """Return a copy of this protocol with `settings` replaced.

        Args:
            **settings: New values by attribute name. `None` leaves an attribute unchanged.

        Returns:
            The new protocol, which is not yet validated.

        Raises:
            GhfrError: If a name is not an attribute.
        """
        for name in settings:
            if name not in TOML_TYPES_BY_KEY:
                raise GhfrError(
                    f"A protocol has no setting {name!r}. Its settings are: {', '.join(TOML_TYPES_BY_KEY)}.",
                    code=ErrorCode.BAD_PROTOCOL,
                )
        return replace(self, **{name: value for name, value in settings.items() if value is not None})

    def check(self) -> None:
        """Validate the settings, without reading any file.

        Raises:
            GhfrError: If a setting is missing, is out of range or conflicts with another.
        """
        self._check_required_settings()
        self._check_ranges()
        self._check_conflicts()
        self._check_data_sources()

    @property
    def fits(self) -> bool:
        """Whether each partition fits on real pairs."""
        return self.model is None and not self.no_pairs

    @property
    def presets(self) -> list[Preset]:
        """The `Preset`s in `preset`, where a string may hold several names between commas or spaces."""
        presets: list[Preset] = []
        for item in [self.preset] if isinstance(self.preset, str | Preset) else self.preset:
            if isinstance(item, str):
                presets += map(resolve_preset, item.replace(",", " ").split() or [item])
            else:
                presets.append(item)
        return presets

    @property
    def named_methods(self) -> list[tuple[str, Any]]:
        """The (name, method) pairs in `methods`. The name is empty unless the user gave one, and a file is a `Path`."""
        return list(parse_method_specs(self.methods))

    def to_json(self) -> dict[str, Any]:
        """Serialize the settings that have a value, with absolute paths.

        Returns:
            The values by protocol file key. A setting that holds in-memory objects is described under `needs` instead.
        """
        settings: dict[str, Any] = {}
        needs: dict[str, str] = {}
        for key in TOML_TYPES_BY_KEY:
            if key == "needs" or not self._has_setting(key):
                continue
            value = getattr(self, key)
            if key == "methods":
                if all(isinstance(method, str | Path) for _, method in self.named_methods):
                    settings[key] = format_method_specs(self.named_methods, Path.cwd())
                else:
                    needs[key] = "the methods that were passed in Python"
            elif key == "preset":
                if any(map(list_plugins, self.presets)):
                    needs[key] = "the preset that was passed in Python"
                else:
                    preset_texts = [_format_preset(preset) for preset in self.presets]
                    settings[key] = preset_texts if len(preset_texts) > 1 else preset_texts[0]
            elif key not in PATH_KEYS:
                settings[key] = list(value) if key in _LIST_KEYS else value
            elif _is_str_or_path(value):
                settings[key] = str(Path(value).absolute())
            elif isinstance(value, list | tuple) and all(map(_is_str_or_path, value)):
                settings[key] = [str(Path(path).absolute()) for path in value]
            else:
                needs[key] = f"the {type(value).__name__} that was passed in Python"
        if needs:
            settings["needs"] = needs
        return settings

    def to_toml(self) -> str:
        """Serialize the settings as `to_json` does, in TOML.

        Returns:
            The text of a protocol file, which `evaluate` accepts as its `protocol`.
        """
        settings = self.to_json()
        if self.published:  # TOML has no null
            settings["published"] = {key: value for key, value in self.published.items() if value is not None}
        return tomli_w.dumps(settings)

    def _has_setting(self, name: str) -> bool:
        """Return whether the setting `name` is other than None, False or empty. Zero counts as a value."""
        value = getattr(self, name, None)
        return bool(value) if isinstance(value, bool | str | list | tuple | dict) else value is not None

    def _check_required_settings(self) -> None:
        for name, description in self.needs.items():
            # These two always have a value, so test whether it is still the default object.
            is_default = name in ("methods", "preset") and getattr(self, name) is getattr(Protocol, name)
            if is_default or not self._has_setting(name):
                raise GhfrError(f"The protocol needs `{name}`: {description}.", code=ErrorCode.BAD_PROTOCOL)

    def _check_ranges(self) -> None:
        for name, min_value in _MIN_VALUES.items():
            value = getattr(self, name)
            if value is not None and value < min_value:
                raise GhfrError(f"`{name}` is {value}, but must be at least {min_value}.", code=ErrorCode.BAD_SETTING)
        if self.splits > MAX_SPLITS:
            raise GhfrError(
                f"`splits` is {self.splits:,}, but must be at most {MAX_SPLITS:,}. The usual value is 10.",
                code=ErrorCode.BAD_SETTING,
            )

    def _check_conflicts(self) -> None:
        for name, conflicting_names in _CONFLICTING_SETTINGS.items():
            for conflicting_name in conflicting_names:
                if self._has_setting(name) and self._has_setting(conflicting_name):
                    raise GhfrError(
                        f"`{name}` cannot be combined with `{conflicting_name}`. Omit one of them.",
                        code=ErrorCode.BAD_SETTING,
                    )
        if self._has_setting("model") and self.presets != [resolve_preset("default")]:
            raise GhfrError(
                "`model` cannot be combined with `preset`, because a model includes its preset. Omit one of them.",
                code=ErrorCode.BAD_SETTING,
            )

    def _check_data_sources(self) -> None:
        has_pairs, has_gallery = self._has_setting("pairs"), self._has_setting("gallery")
        has_list_files = self._has_setting("bob") or self._has_setting("casia")
        if has_gallery != self._has_setting("probes"):
            raise GhfrError(
                "A fixed test set needs both `gallery` and `probes`. To add photos to a gallery, use `distractors`.",
                code=ErrorCode.BAD_SETTING,
            )
        if has_pairs and has_gallery and (self._has_setting("fit") or not self.fits):
            raise GhfrError(
                "With `gallery` and `probes`, `pairs` is used only for fitting, which `fit`, `model` or `no_pairs` "
                "overrides. Omit `pairs`.",
                code=ErrorCode.BAD_SETTING,
            )
        if not (has_pairs or has_gallery or has_list_files):
            raise GhfrError(
                "There is no test set. Pass a manifest as `pairs`, or `gallery` and `probes`, or `bob`, or `casia`.",
                code=ErrorCode.BAD_SETTING,
            )
        if has_list_files != self._has_setting("images"):
            raise GhfrError(
                "`images` is the root directory of the paths that `bob` or `casia` lists. Pass it with one of them, "
                "and not otherwise.",
                code=ErrorCode.BAD_SETTING,
            )


def _is_str_or_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _format_preset(preset: Preset) -> str:
    """Return the name of a built-in `preset`, or else its settings as a JSON string, because TOML has no null."""
    return preset.name if PRESETS.get(preset.name) == preset else json.dumps(serialize_preset(preset))
