"""What all settings share: strictness, names, and paths that know what they are relative to."""

import os
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo

from cl_ray.io import files

Task = Literal["segmentation", "detection"]


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )


class Typed(str):
    """Text from the command line or from Python: as a path, it is relative to the current folder."""


def _resolve(value: Any, info: ValidationInfo, anchor: str) -> Any:
    if not isinstance(value, str | os.PathLike | int):
        return value
    if value == "":
        raise ValueError("the path is empty")
    base = "" if isinstance(value, Typed) else (info.context or {}).get(anchor, "")
    return files.locate(str(value), base)


def _weights(value: Any, info: ValidationInfo) -> Any:
    """A bare name that is no file here, such as yolo11n.pt, is left for Ultralytics to fetch."""
    location = _resolve(value, info, "folder")
    bare = isinstance(value, str) and "/" not in value
    return str(value) if bare and not files.exists(location) else location


def _name(name: str) -> str:
    if not re.fullmatch(r"\w([\w .-]{0,62}\w)?", name):
        raise ValueError(
            f"{name!r} cannot be a name: use up to 64 letters, digits and underscores, with spaces, dots "
            "or hyphens between them"
        )
    return name


Location = Annotated[str, BeforeValidator(lambda value, info: _resolve(value, info, "folder"))]
DataLocation = Annotated[str, BeforeValidator(lambda value, info: _resolve(value, info, "data_root"))]
Weights = Annotated[str, BeforeValidator(_weights)]
Name = Annotated[str, AfterValidator(_name)]
