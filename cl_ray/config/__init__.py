"""The YAML, as frozen pydantic models."""

from cl_ray.config.base import Task
from cl_ray.config.data import DataOptions, DataSpec
from cl_ray.config.learning import Domain, ExpertSettings, NewClass, RouterSettings, TrainSettings
from cl_ray.config.loading import ConfigSource, load_config, parse_overrides, validate
from cl_ray.config.resources import Resources
from cl_ray.config.root import Config, merge
from cl_ray.config.specialists import BridgeSettings, SpecialistSettings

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
