"""The public calls that learn. Each takes settings as KEY=VALUE strings, as keyword arguments, or both."""

import os
from collections.abc import Mapping
from typing import Any

from cl_ray.config import Config, ConfigSource, load_config, parse_overrides
from cl_ray.distributed.train import RayRunner
from cl_ray.learning.learn import Options, Outcome, learn
from cl_ray.learning.planning import make_plan
from cl_ray.learning.requests import class_config, defaults_of, domain_config
from cl_ray.store import StoreLocation
from cl_ray.training.display import waiting_for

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
    """Learn what is new or changed in a config, and skip the rest. Raises LearningFailed if any of it failed."""
    loaded = load_config(config, overrides, settings)
    defaults = defaults_of(loaded) if loaded.domains else None
    return _learn(loaded, address, progress, Options(dry_run, stage, force, defaults))


def add_domain(
    store: StoreLocation,
    name: str,
    data: Path,
    *overrides: str,
    expert: Path | Mapping[str, Any] | None = None,
    address: str | None = None,
    dry_run: bool = False,
    stage: bool = False,
    force: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Outcome:
    """Learn one condition, with the store's settings as defaults. `expert` is a model to adopt, or expert settings."""
    if expert is not None:
        settings["expert" if isinstance(expert, Mapping) else "adopt"] = expert
    config, defaults = domain_config(store, name, parse_overrides(overrides, {**settings, "data": data}))
    return _learn(config, address, progress, Options(dry_run, stage, force, defaults))[-1]


def add_class(
    store: StoreLocation,
    name: str,
    data: Path,
    *overrides: str,
    base: Path | None = None,
    negatives: Path | None = None,
    base_data: Path | None = None,
    address: str | None = None,
    dry_run: bool = False,
    stage: bool = False,
    force: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Outcome:
    """Add a class to the store's frozen detectors, or to `base` if it has none."""
    if base is not None:
        settings["expert"] = {**settings.get("expert", {}), "weights": base}
    given = parse_overrides(overrides, {**settings, "data": data, "negatives": negatives, "base_data": base_data})
    return _learn(class_config(store, name, given), address, progress, Options(dry_run, stage, force))[-1]


def _learn(config: Config, address: str | None, progress: bool, options: Options) -> list[Outcome]:
    with waiting_for("Checking the data", progress):
        plan = make_plan(config)
    with RayRunner(address, config.resources, progress) as runner:
        return learn(plan, runner, options)
