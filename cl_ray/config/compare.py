"""Which methods are compared, and the data that some of them need."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt

from cl_ray.config.base import DataLocation, Name, Settings
from cl_ray.config.data import ClassName, DataSpec

_OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)


class CompareSettings(Settings):
    of: Literal["domains", "classes"] | None = None
    """What is compared. Default: the new classes, if the config has any."""
    methods: Annotated[tuple[str, ...], _OneOrMore] = ()
    """Default: all that suit the task."""
    seeds: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1), _OneOrMore] = (0,)
    """Each method runs once per seed."""
    unseen: dict[Name, DataSpec] = Field(default_factory=dict)
    """Labelled data that is scored and never learned."""
    class_map: dict[ClassName, ClassName] | None = None
    """For joint training over different class lists: the first domain's name for each of the others' classes."""
    replay: dict[Name, DataLocation] = Field(default_factory=dict)
    """For replay: unlabelled frames that stand for each earlier domain, such as a generator's output."""
    old_data: DataLocation | None = None
    """For joint training and EWC on a new class: labelled data of the base's classes."""
    ilt: NonNegativeFloat = 1.0
    """The weight of ILT's distillation."""
    ewc: NonNegativeFloat = 10_000.0
    """The weight of EWC's penalty. A useful value depends on the detector."""
    lwf: NonNegativeFloat = 1.0
    """The weight of LwF's distillation."""
