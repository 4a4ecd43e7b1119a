"""How a dataset is read."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from cl_ray.config.base import DataLocation, Settings, Task


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _distinct(items: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(set(items)) < len(items):
        repeated = next(item for index, item in enumerate(items) if item in items[:index])
        raise ValueError(f"{repeated} is listed twice. To merge classes, use rename")
    return items


def _rgb(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"#[0-9a-fA-F]{6}", value):
        return tuple(bytes.fromhex(value[1:]))
    if not isinstance(value, list | tuple) or len(value) != 3:
        raise ValueError(f'a colour is [128, 64, 128] or "#804080" in quotes, not {value!r}')
    return value


Byte = Annotated[int, Field(ge=0, le=255)]
Color = Annotated[tuple[Byte, Byte, Byte], BeforeValidator(_rgb)]
MaskValue = Annotated[int, Field(ge=0, le=65535)]
ClassName = Annotated[str, Field(min_length=1)]
ClassNames = Annotated[tuple[ClassName, ...], Field(min_length=1), AfterValidator(_distinct)]


class DataOptions(Settings):
    format: str | None = None
    """The dataset's layout, where it cannot be recognised."""
    classes: ClassNames | None = None
    """Class names in index order. A dataset that names its classes needs none; given, they are matched by name."""
    ignore: Annotated[tuple[MaskValue, ...], BeforeValidator(_listed)] | None = None
    """Mask values that mark unlabelled pixels."""
    values: Annotated[tuple[MaskValue, ...], AfterValidator(_distinct)] | None = None
    """Each class's mask value, where they are not 0, 1, 2 and so on: [0, 255] for black and white masks."""
    colors: dict[ClassName, Color] | None = None
    """Each class's colour, for colour masks. The colour named `ignore` marks unlabelled pixels."""
    rename: dict[ClassName, ClassName] | None = None
    """New names by old name. Classes that end up with the same name are merged."""
    keep: ClassNames | None = None
    """The classes to learn, after renaming. Other pixels become unlabelled, and other boxes are dropped."""
    select: dict[str, Annotated[tuple[str, ...], BeforeValidator(_listed)]] | None = None
    """A part of a driving dataset, such as {condition: fog} or {weather: clear, timeofday: night}."""


class DataSpec(DataOptions):
    data: DataLocation
    """A folder, a zip file or a URI."""
    labels: DataLocation | None = None
    """A folder, zip file or label file, where the labels are not with the images."""


class CheckSpec(DataSpec):
    task: Task | None = None
    """Which labels to read, where a dataset has masks and boxes."""
