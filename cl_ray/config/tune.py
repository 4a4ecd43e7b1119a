"""What a sweep searches."""

from collections.abc import Iterator
from typing import Any, Self

from pydantic import (
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from cl_ray.config.base import DataLocation, Name, Settings, Weights

_PATHS: dict[str, TypeAdapter] = {"weights": TypeAdapter(Weights | None), "negatives": TypeAdapter(DataLocation | None)}


class Range(Settings):
    low: float
    high: float
    log: bool = False
    """Draw evenly in the logarithm, as suits a learning rate."""

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 in a log range")
        return self


Dimension = Range | list[JsonValue]


class TuneSettings(Settings):
    target: Name | None = None
    """The class or domain to tune. Default: the only new class, or else the only domain."""
    space: dict[str, Dimension] = Field(default_factory=dict)
    """For each dotted key, a list of choices or {low, high, log}. Default for a class: the bridge, depth and rate."""
    trials: PositiveInt = 12
    """How many settings are tried."""
    parallel: PositiveInt = 4
    """The most trials at once. The search learns only from those that have ended."""
    early_stopping: bool = True
    """ASHA stops the worse half of the trials after a quarter of their steps, and again after half."""
    seed: NonNegativeInt = 0
    """Seeds the search. `train.seed` seeds the trials."""

    @field_validator("space", mode="before")
    @classmethod
    def _read_space(cls, space: Any, info: ValidationInfo) -> Any:
        if not isinstance(space, dict):
            return space
        flat: dict[str, Any] = {}
        for key, value in _flattened(space):
            both_ranges = isinstance(value, dict) and isinstance(flat.get(key), dict)
            flat[key] = flat[key] | value if both_ranges else value
        return {key: _dimension(key, value, info) for key, value in flat.items() if value is not None}


def _flattened(space: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """`tune.space.train.lr=...` arrives nested, and stands for the key `train.lr`."""
    for key, value in space.items():
        if isinstance(value, dict) and value and not value.keys() & Range.model_fields:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _dimension(key: str, value: Any, info: ValidationInfo) -> Dimension:
    try:
        if not (value and isinstance(value, list | tuple)):
            return Range.model_validate(value)
        if paths := _PATHS.get(key.rpartition(".")[2]):
            value = [paths.validate_python(path, context=info.context) for path in value]
    except ValidationError:
        raise ValueError(
            f"{key} takes a list of choices, or a rising range such as {{low: 0.0001, high: 0.01, log: true}}, "
            f"not {value!r}"
        ) from None
    return [choice for index, choice in enumerate(value) if choice not in value[:index]]
