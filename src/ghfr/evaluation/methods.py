"""Resolving the methods of a protocol into matcher factories and score files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from ghfr.backbones import sface
from ghfr.evaluation.baselines import FULL_PIXEL_MASK, SUBSPACE_BASELINES, EmbedderMatcher, PretrainedSfaceMatcher
from ghfr.evaluation.matcher_factories import (
    ModelFactory,
    OnnxMatcherFactory,
    PrebuiltMatcherFactory,
    TrainableMatcherFactory,
)
from ghfr.evaluation.protocol import Protocol
from ghfr.evaluation.split_runner import Matcher, MatcherFactory
from ghfr.inputs import score_matrix
from ghfr.model.fine_tuning import resolve_fine_tuning
from ghfr.model.fitting import resolve_embedding
from ghfr.model.model import Model, resolve_model
from ghfr.model.plugins import get_plugin_name
from ghfr.model.presets import PRESETS, Preset, resolve_preset
from ghfr.preprocessing.masks import Mask
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError

GHFR_METHOD = "ghfr"
SFACE_METHOD = "sface"
BUILTIN_METHODS = (GHFR_METHOD, *PRESETS, SFACE_METHOD, *SUBSPACE_BASELINES)
_MAX_NAME_LENGTH = 60
_GHFR_ONLY_SETTINGS = ("tune", "tune_steps", "embedding", "embedding_share", "model")


@dataclass
class MethodSet:
    """The methods of one evaluation, by name.

    Attributes:
        names: All methods, in the protocol's order.
        factories: The methods that are run on each partition's faces.
        score_files: The methods whose scores are read from a file.
        prefitted_models: The methods in `factories` that are already fitted models.
        presets: The preset of each method that is a ghfr model.
        requires_fitting: Whether any method is fitted in each partition.
    """

    names: list[str] = field(default_factory=list)
    factories: dict[str, MatcherFactory] = field(default_factory=dict)
    score_files: dict[str, Path] = field(default_factory=dict)
    prefitted_models: dict[str, Model] = field(default_factory=dict)
    presets: dict[str, Preset] = field(default_factory=dict)
    requires_fitting: bool = False

    def ensure_weights(self) -> None:
        """Download any missing network weights, so that a failure is reported before images are read."""
        for preset in self.presets.values():
            preset.require()
        for factory in self.factories.values():
            if isinstance(factory, PrebuiltMatcherFactory) and isinstance(factory.source, PretrainedSfaceMatcher):
                sface.WEIGHTS.ensure_downloaded()


def resolve_methods(protocol: Protocol, mask: Mask | None, *, is_distributed: bool) -> MethodSet:
    """Validate the methods of `protocol`, and resolve the source of each one's scores.

    Args:
        protocol: The evaluation's settings.
        mask: The ignored regions, which the subspace baselines exclude.
        is_distributed: Whether the factories will be sent to Dask workers.

    Returns:
        The methods' names in order, each with its matcher factory or score file.

    Raises:
        GhfrError: There is no method, two have the same name, or one cannot be used with these settings.
    """
    methods = MethodSet()
    for raw_name, method in _expand_methods(protocol):
        name = _sanitize_name(raw_name)
        if name.casefold() in map(str.casefold, methods.names):
            raise GhfrError(
                f"Two methods have the name {name!r}. Give each a unique name in `methods`, as in mine=scores.csv.",
                code=ErrorCode.BAD_METHOD,
            )
        methods.names.append(name)
        # The file in `protocol.model` is a model, whatever its suffix.
        is_method_file = isinstance(method, Path) and method != _resolve_if_path(protocol.model)
        suffix = method.suffix.lower() if is_method_file else None
        if suffix in score_matrix.SCORE_FILE_SUFFIXES:
            methods.score_files[name] = method
        elif suffix == ".onnx":
            methods.factories[name] = OnnxMatcherFactory(method)
        elif isinstance(method, Path | Model):
            if is_distributed and isinstance(method, Model):
                raise GhfrError(
                    f"The method {name} is a Model object, but with `scheduler` the workers load a model from its "
                    "file. Save it where they can read it, and pass that path.",
                    code=ErrorCode.BAD_METHOD,
                )
            model = resolve_model(method)
            methods.prefitted_models[name] = model
            methods.presets[name] = model.preset
            methods.factories[name] = PrebuiltMatcherFactory(method if is_distributed else model)
        else:
            factory = _create_factory(method, mask)
            methods.factories[name] = factory
            if isinstance(factory, ModelFactory):
                methods.presets[name] = factory.preset
            if isinstance(factory, ModelFactory | TrainableMatcherFactory):
                _check_can_fit(name, factory, protocol)
                methods.requires_fitting = True
    if not methods.names:
        raise GhfrError(
            f"`methods` is empty. Choose one or more of: {', '.join(BUILTIN_METHODS)}.", code=ErrorCode.BAD_METHOD
        )
    return methods


def _sanitize_name(name: str) -> str:
    """Return `name` in a form that is safe in file names and plot legends."""
    return re.sub(r"[^\w.+]+", "-", name).strip("-_.")[:_MAX_NAME_LENGTH] or "method"


def _is_ghfr_method(method: object) -> bool:
    return isinstance(method, str) and method == GHFR_METHOD


def _expand_methods(protocol: Protocol) -> Iterator[tuple[str, Any]]:
    """Yield each (name, method) of `protocol`, replacing `ghfr` with its model, or with one factory per preset."""
    named_methods = protocol.named_methods
    if not any(_is_ghfr_method(method) for _, method in named_methods):
        _check_no_ghfr_settings(protocol)
    for name, method in named_methods:
        if isinstance(method, PathLike):
            yield name or Path(method).stem, _resolve_if_path(method)
        elif not _is_ghfr_method(method):
            default_name = method if isinstance(method, str) else get_plugin_name(method)
            yield name or default_name, method
        elif protocol.model is not None:
            yield name or GHFR_METHOD, _resolve_if_path(protocol.model)
        else:
            factories = _create_model_factories(protocol)
            if len(factories) == 1:
                yield name or GHFR_METHOD, factories[0]
            else:
                yield from ((f"{name} {factory.preset.name}", factory) for factory in factories)


def _check_no_ghfr_settings(protocol: Protocol) -> None:
    """Raise if `protocol` has a setting that only the method `ghfr` would use."""
    for setting in _GHFR_ONLY_SETTINGS:
        if getattr(protocol, setting):
            raise GhfrError(
                f"`{setting}` applies only to the method ghfr, which is not in `methods`. Add it there, or omit "
                f"`{setting}`.",
                code=ErrorCode.BAD_METHOD,
            )
    if len(protocol.presets) > 1:
        raise GhfrError(
            "`preset` applies only to the method ghfr, which is not in `methods`. Add it there, or list the presets "
            "there.",
            code=ErrorCode.BAD_METHOD,
        )


def _create_model_factories(protocol: Protocol) -> list[ModelFactory]:
    """Return a factory for each preset of `protocol`, with its embedding and fine-tuning settings."""
    presets = protocol.presets
    embedding = _resolve_if_path(protocol.embedding)
    resolve_embedding(embedding, protocol.embedding_share)  # validates both before any image is read
    tuning = resolve_fine_tuning(protocol.tune, protocol.tune_steps, presets)
    return [
        ModelFactory(preset, embedding, protocol.embedding_share, tuning if preset.network else None)
        for preset in presets
    ]


def _create_factory(method: Any, mask: Mask | None) -> MatcherFactory:
    """Return the factory for a `method` that is neither a file nor a fitted model."""
    if isinstance(method, ModelFactory):
        return method
    if isinstance(method, Preset) or (isinstance(method, str) and method in PRESETS):
        return ModelFactory(resolve_preset(method))
    if isinstance(method, str) and method in SUBSPACE_BASELINES:
        pixel_mask = ~mask.region_pixels if mask else FULL_PIXEL_MASK
        return TrainableMatcherFactory(partial(SUBSPACE_BASELINES[method], pixel_mask=pixel_mask))
    if isinstance(method, str) and method == SFACE_METHOD:
        return PrebuiltMatcherFactory(PretrainedSfaceMatcher())
    if isinstance(method, type):
        raise GhfrError(
            f"The method {method.__name__} is a class. Pass an instance, or a function that fits one on a list of "
            "pairs.",
            code=ErrorCode.BAD_METHOD,
        )
    if isinstance(method, Matcher):
        return PrebuiltMatcherFactory(method)
    if hasattr(method, "embed"):
        return PrebuiltMatcherFactory(EmbedderMatcher(method))
    if callable(method):
        return TrainableMatcherFactory(method)
    raise GhfrError(
        f"Unknown method {method!r} in `methods`. Use one of {', '.join(BUILTIN_METHODS)}; an .onnx network; a .ghfr "
        "model; scores in a .csv, .npz or .npy file; or, in Python, an object with `templates` and `compare` methods.",
        code=ErrorCode.BAD_METHOD,
    )


def _check_can_fit(name: str, factory: ModelFactory | TrainableMatcherFactory, protocol: Protocol) -> None:
    """Raise if the partitions of `protocol` will lack the data on which `factory` is fitted."""
    if protocol.fits or (protocol.no_pairs and isinstance(factory, ModelFactory)):
        return
    setting = "no_pairs" if protocol.no_pairs else "model"
    raise GhfrError(
        f"The method {name} is fitted on real pairs, so it cannot be combined with `{setting}`. Omit one of them.",
        code=ErrorCode.BAD_METHOD,
    )


def _resolve_if_path(value: Any) -> Any:
    """Return a path as an absolute `Path`, which is valid in any working directory, and any other `value` unchanged."""
    if not isinstance(value, str | PathLike):
        return value
    if not Path(value).is_file():
        raise GhfrError(f"There is no file {value}. Check the path.", code=ErrorCode.NO_FILE)
    return Path(value).absolute()
