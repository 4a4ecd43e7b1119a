"""YAML as people write it."""

from typing import Any

import yaml

from cl_ray.errors import ConfigError


def parse_yaml(content: bytes | str, origin: str) -> Any:
    """`origin` names the file or argument in errors."""
    try:
        return yaml.safe_load(content)
    except yaml.YAMLError as error:
        raise ConfigError(f"{origin} is not valid YAML: {error}") from error
