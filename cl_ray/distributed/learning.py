"""The public calls that learn. Each takes settings as KEY=VALUE strings, as keyword arguments, or both."""

import os
from collections.abc import Mapping
from typing import Any

from cl_ray.config import Config, ConfigSource, load_config, parse_overrides
from cl_ray.distributed.train import RayRunner
from cl_ray.engine.display import waiting_for
from cl_ray.inference.warming import compile_ahead
from cl_ray.learning.learn import LearnOptions, Outcome, learn
from cl_ray.learning.planning import make_plan
from cl_ray.learning.requests import class_config, defaults_of, domain_config
from cl_ray.store import StoreLocation

Path = str | os.PathLike[str]


def train(
    config: ConfigSource,
    *overrides: str,
    address: str | None = None,
    dry_run: bool = False,
    stage: bool = False,
    force: bool = False,
    progress: bool = True,
    **settings: Any,
) -> list[Outcome]:
    """Learn what is new or changed in a config, and skip the rest.

    Args:
        config: A YAML file, or the same settings as a dict.
        *overrides: Settings as text, such as "train.steps=300".
        address: A Ray cluster's HOST:PORT. Default: RAY_ADDRESS, or a Ray that lives as long as the call.
        dry_run: Only say what would be learned, and why.
        stage: Keep the result out of service until `promote`.
        force: Publish even what would stay staged, or was rolled back.
        progress: Show progress on standard error.
        **settings: Settings as keywords, such as `train={"steps": 300}`.

    Returns:
        One outcome for each domain and class: its status, its version and its scores.

    Raises:
        LearningFailed: Some names failed. The others are published all the same.

    Example:
        >>> domains = {"day": {"data": "data/day"}, "night": {"data": "data/night"}}
        >>> cl_ray.train({"store": "runs/roads", "classes": ["road", "sky"], "domains": domains})
    """
    loaded = load_config(config, overrides, settings)
    defaults = defaults_of(loaded) if loaded.domains else None
    return list(_learn(loaded, address, progress, LearnOptions(dry_run, stage, force, defaults=defaults)).values())


def add_domain(
    store: StoreLocation,
    name: str,
    data: Path,
    *overrides: str,
    expert: Path | Mapping[str, Any] | None = None,
    base: Path | None = None,
    base_data: Path | None = None,
    extend: bool = False,
    address: str | None = None,
    dry_run: bool = False,
    stage: bool = False,
    force: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Outcome:
    """Learn one driving condition from its own data, with the store's settings as defaults.

    Args:
        store: The store's folder or URI. It is created if it does not exist.
        name: The condition's name, such as "night".
        data: Labelled frames: a folder, a zip file or a URI.
        *overrides: Settings as text, such as "train.steps=300".
        expert: A finished model to adopt in place of training one, or expert settings as a dict.
        base: Detection: the YOLO checkpoint that the expert grows from. Default: the store's, or yolo11n.pt.
        base_data: Detection: labelled data of the base's classes, to measure forgetting.
        extend: Add these frames to what `name` has learned. Its earlier frames are not needed.
        address: A Ray cluster's HOST:PORT. Default: RAY_ADDRESS, or a Ray that lives as long as the call.
        dry_run: Only say what would be learned, and why.
        stage: Keep the result out of service until `promote`.
        force: Publish even what would stay staged, or was rolled back.
        progress: Show progress on standard error.
        **settings: Settings as keywords, such as `train={"steps": 300}`.

    Returns:
        The domain's status, its version and its scores.

    Example:
        >>> cl_ray.add_domain("runs/roads", "night", "data/night").status
        'published'
    """
    if expert is not None:
        settings["expert" if isinstance(expert, Mapping) else "adopt"] = expert
    if base is not None:
        settings["expert"] = {**settings.get("expert", {}), "weights": base}
    given = parse_overrides(overrides, {**settings, "data": data, "base_data": base_data})
    config, defaults = domain_config(store, name, given, extend)
    return _learn(config, address, progress, LearnOptions(dry_run, stage, force, extend, defaults))[name]


def add_class(
    store: StoreLocation,
    name: str,
    data: Path | None = None,
    *overrides: str,
    base: Path | None = None,
    negatives: Path | None = None,
    base_data: Path | None = None,
    extend: bool = False,
    address: str | None = None,
    dry_run: bool = False,
    stage: bool = False,
    force: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Outcome:
    """Add a class to a store, from data that labels it.

    Args:
        store: The store's folder or URI. It is created if it does not exist.
        name: The class's name, such as "ambulance".
        data: Frames in which the class is labelled: a folder, a zip file or a URI.
        *overrides: Settings as text, such as "train.steps=300".
        base: The YOLO checkpoint to add the class to. Default: the store's, or yolo11n.pt.
        negatives: Ordinary, unlabelled frames or video from your cameras.
        base_data: Labelled data of the base's classes, to measure forgetting. It is never trained on.
        extend: Add these pictures, negatives or both to what `name` has learned. The earlier ones are not needed.
        address: A Ray cluster's HOST:PORT. Default: RAY_ADDRESS, or a Ray that lives as long as the call.
        dry_run: Only say what would be learned, and why.
        stage: Keep the result out of service until `promote`.
        force: Publish even what would stay staged, or was rolled back.
        progress: Show progress on standard error.
        **settings: Settings as keywords, such as `train={"steps": 300}`.

    Returns:
        The class's status, its version and its scores.

    Example:
        >>> cl_ray.add_class("runs/traffic", "ambulance", "data/ambulance", negatives="footage").metrics["recall"]
    """
    if base is not None:
        settings["expert"] = {**settings.get("expert", {}), "weights": base}
    paths = {"data": data, "negatives": negatives, "base_data": base_data}
    given = parse_overrides(overrides, settings | {key: path for key, path in paths.items() if path is not None})
    options = LearnOptions(dry_run, stage, force, extend)
    return _learn(class_config(store, name, given, extend), address, progress, options)[name]


def _learn(config: Config, address: str | None, progress: bool, options: LearnOptions) -> dict[str, Outcome]:
    with waiting_for("Checking the data", progress):
        plan = make_plan(config, options.extend)
    with RayRunner(address, config.resources, progress) as runner:
        outcomes = {outcome.name: outcome for outcome in learn(plan, runner, options)}
    if published := [name for name, outcome in outcomes.items() if outcome.status == "published"]:
        with waiting_for("Compiling", progress):
            compile_ahead(plan.store.location, published)
    return outcomes
