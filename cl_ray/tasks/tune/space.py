"""The settings that a sweep may try, as changes to the one class or domain that it tunes."""

import functools
from collections.abc import Mapping
from typing import Any

from cl_ray.config import Config, Domain, NewClass, load_config
from cl_ray.config.tune import Dimension, Range
from cl_ray.core.errors import ConfigError, choices
from cl_ray.tasks.tune.trial import Point

CLASS_SPACE: dict[str, Dimension] = {
    "specialist.bridge.enabled": [True, False],
    "specialist.bridge.alpha": Range(low=0.1, high=1),
    "specialist.bridge.reduction": [4, 8, 16],
    "specialist.bridge.kernel": [3, 5, 7],
    "specialist.bridge.context": ["class", "box"],
    "specialist.depth": ["head", "neck", "all"],
    "train.lr": Range(low=1e-4, high=3e-3, log=True),
}
DOMAIN_SPACE: dict[str, Dimension] = {
    "train.lr": Range(low=5e-5, high=1e-2, log=True),
    "train.weight_decay": Range(low=1e-4, high=0.1, log=True),
}
_BASE = "expert.weights"
_NOT_LEARNING = {"data", "base_data", "adopt"}


class Space:
    def __init__(self, config: Config) -> None:
        self.config, self.target = config, _target(config)
        self.is_class = self.target in config.new_classes
        self._section = "new_classes" if self.is_class else "domains"
        given = config.tune.space or (CLASS_SPACE if self.is_class else DOMAIN_SPACE)
        self.dimensions = {key.removeprefix(f"{self._section}.{self.target}."): value for key, value in given.items()}
        for key in self.dimensions:
            self._check(key)

    def at(self, point: Point) -> Config:
        """The config at a point. Values go on the target itself, so that `train` relearns nothing else."""
        changes: dict[str, Any] = {}
        for key, value in point.items():
            place = [] if self.is_class and key == _BASE else [self._section, self.target]
            *sections, last = *place, *key.split(".")
            functools.reduce(lambda parent, name: parent.setdefault(name, {}), sections, changes)[last] = value
        return load_config(self.config, (), changes)

    def start(self, defaults: Point) -> Point:
        """The config's own values with `defaults` filled in, where the space holds them."""
        point = {}
        for key, dimension in self.dimensions.items():
            value = defaults.get(key, self._read(self.config, key))
            if isinstance(dimension, Range):
                is_inside = isinstance(value, int | float) and dimension.low <= value <= dimension.high
            else:
                is_inside = value in dimension
            if is_inside:
                point[key] = value
        return point

    def probes(self) -> list[Point]:
        """A few points that, between them, hold every choice and both ends of every range."""
        values = {key: _extremes(dimension) for key, dimension in self.dimensions.items()}
        count = max(map(len, values.values()))
        return [{key: each[index % len(each)] for key, each in values.items()} for index in range(count)]

    def is_whole(self, key: str) -> bool:
        """Whether a range is of integers. The setting decides: alpha from 0 to 1 is not."""
        return isinstance(self._read(self.at({key: _extremes(self.dimensions[key])[0]}), key), int)

    def entry(self, config: Config) -> NewClass | Domain:
        return config.new_class(self.target) if self.is_class else config.domain(self.target)

    def _read(self, config: Config, key: str) -> Any:
        if self.is_class and key == _BASE:
            return config.expert.weights
        value: Any = self.entry(config).model_dump(mode="json")
        for part in key.split("."):
            value = value.get(part) if isinstance(value, Mapping) else None
        return value

    def _check(self, key: str) -> None:
        sections = [name for name in (NewClass if self.is_class else Domain).model_fields if name not in _NOT_LEARNING]
        if (section := key.partition(".")[0]) not in sections and not (self.is_class and key == _BASE):
            raise ConfigError(
                f"tune.space: {key} is no setting of how {self.target} is learned. {choices(section, sections)}"
            )
        if inner := next((other for other in self.dimensions if other.startswith(f"{key}.")), None):
            raise ConfigError(f"tune.space: {inner} lies inside {key}. Sweep one of the two.")
        for value in _extremes(self.dimensions[key]):
            try:
                self.at({key: value})
            except ConfigError as error:
                problem = str(error).removeprefix(f"{self._section}.{self.target}.")
                raise ConfigError(f"tune.space: {problem}") from None


def _extremes(dimension: Dimension) -> list[Any]:
    if isinstance(dimension, Range):
        return [int(end) if end.is_integer() else end for end in (dimension.low, dimension.high)]
    return dimension


def _target(config: Config) -> str:
    names, likely = [*config.new_classes, *config.domains], list(config.new_classes or config.domains)
    if not names:
        raise ConfigError("There is nothing to tune: the config lists no domains and no new_classes.")
    if config.tune.target is None and len(likely) > 1:
        raise ConfigError(f"A sweep tunes one class or domain. Set tune.target to one of: {', '.join(names)}.")
    if (target := config.tune.target or likely[0]) not in names:
        raise ConfigError(f"tune.target: the config has no class or domain {target!r}. {choices(target, names)}")
    return target
