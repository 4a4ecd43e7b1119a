"""From a file, KEY=VALUE arguments and keyword arguments to checked settings."""

import os
import posixpath
import typing
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from cl_ray.config.base import Typed
from cl_ray.config.root import Config, merge
from cl_ray.core.errors import ConfigError, choices
from cl_ray.io import files
from cl_ray.io.documents import MAX_YAML_BYTES, parse_yaml

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | Config
_Model = TypeVar("_Model", bound=BaseModel)
# Pydantic words these in Python's terms.
_WANTED = {
    "tuple_type": "should be a list, such as [a, b]",
    "dict_type": "should be names with their values, such as {name: value}",
    "model_type": "should be settings with their values, such as {setting: value}",
}


def load_config(source: ConfigSource, overrides: Iterable[str] = (), settings: Mapping[str, Any] = {}) -> Config:
    origin, folder = "", ""
    if isinstance(source, Config):
        content = source.model_dump(exclude_unset=True)
    elif isinstance(source, Mapping):
        content = dict(source)
    else:
        origin, location = os.fspath(source), files.locate(source)
        content, folder = parse_yaml(files.read_bytes(location, MAX_YAML_BYTES), origin), posixpath.dirname(location)
        if not isinstance(content, dict):
            raise ConfigError(f"{origin} holds no settings. It needs at least `store:` and `domains:`.")
    content = merge(content, parse_overrides(overrides, settings))
    root = content.get("data_root")
    data_root = files.locate(str(root), "" if isinstance(root, Typed) else folder) if root else folder
    return validate(Config, content, origin, {"folder": folder, "data_root": data_root})


def parse_overrides(overrides: Iterable[str], settings: Mapping[str, Any] = {}) -> dict[str, Any]:
    """`train.steps=10` becomes {"train": {"steps": 10}}, on top of `settings`."""
    parsed = _typed(settings)
    for override in overrides:
        key, equals, text = override.partition("=")
        if not (key and equals):
            raise ConfigError(f"{override!r} is not KEY=VALUE, such as train.steps=300.")
        *sections, last = key.strip().split(".")
        target = parsed
        for section in sections:
            target = target.setdefault(section, {})
            if not isinstance(target, dict):
                raise ConfigError(f"{override!r} sets a key inside {section}, which already has a value.")
        # Only lists and maps are YAML: a path such as `a #1: b` stays whole, and pydantic reads numbers from text.
        is_yaml = text.startswith(("[", "{", '"', "'")) or text == "null" or "options" in sections
        target[last] = _typed(parse_yaml(text, override) if is_yaml else text)
    return parsed


def validate(model: type[_Model], content: Any, origin: str = "", context: dict[str, str] | None = None) -> _Model:
    try:
        return model.model_validate(content, context=context)
    except ValidationError as error:
        problems = dict(reversed([_explain(model, details) for details in error.errors()]))
        message = "\n".join(f"{key}: {text}" if key else text for key, text in reversed(problems.items()))
        raise ConfigError(f"{origin}: {message}" if origin else message) from None


def _typed(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _typed(item) for key, item in value.items()}
    return Typed(os.fspath(value)) if isinstance(value, str | os.PathLike) else value


def _explain(model: type[BaseModel], details: ErrorDetails) -> tuple[str, str]:
    """The dotted key that an error is about, and what is wrong with it."""
    key: list[str] = []
    node: Any = model
    place = details["loc"]
    for part in place[:-2] if place[-1:] == ("[key]",) else place:  # A wrong name is a fault of its section.
        if typing.get_origin(node) is dict:
            node = typing.get_args(node)[1]
        elif not (isinstance(node, type) and issubclass(node, BaseModel)):
            break
        elif part in node.model_fields:
            node = node.model_fields[str(part)].annotation
        else:
            return ".".join([*key, str(part)]), f"there is no such setting. {choices(str(part), node.model_fields)}"
        key.append(str(part))
    if details["type"] == "missing":
        return ".".join(key), "a value is needed."
    if details["type"] == "value_error":
        return ".".join(key), f"{details['ctx']['error']}."
    wanted = _WANTED.get(details["type"], details["msg"].removeprefix("Input "))
    found = "empty" if details["input"] is None else f"{details['input']!r:.80}"
    return ".".join(key), f"{wanted}, not {found}."
