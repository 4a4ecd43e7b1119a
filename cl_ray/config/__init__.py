"""The YAML, as frozen pydantic models."""

from cl_ray.config.base import Task
from cl_ray.config.data import DataOptions, DataSpec
from cl_ray.config.learning import (
    BridgeSettings,
    Domain,
    ExpertSettings,
    NewClass,
    Resources,
    RouterSettings,
    SpecialistSettings,
    TrainSettings,
)
from cl_ray.config.loading import ConfigSource, load_config, parse_overrides, validate
from cl_ray.config.root import Config, merge

__all__ = [
    "BridgeSettings",
    "Config",
    "ConfigSource",
    "DataOptions",
    "DataSpec",
    "Domain",
    "ExpertSettings",
    "NewClass",
    "Resources",
    "RouterSettings",
    "SpecialistSettings",
    "Task",
    "TrainSettings",
    "load_config",
    "merge",
    "parse_overrides",
    "validate",
]
