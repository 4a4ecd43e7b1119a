"""How a new object class is added to a detector."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from cl_ray.config.base import Settings

Depth = Literal["head", "neck", "all"] | NonNegativeInt


class BridgeSettings(Settings):
    enabled: bool = True
    """Feed the frozen head's features to the specialist."""
    alpha: float = 0.5
    """The starting value of the learnable residual scale."""
    reduction: PositiveInt = 8
    """The channel attention has this many times fewer hidden units than channels."""
    kernel: Literal[1, 3, 5, 7, 9] = 7
    """The spatial gate's kernel size."""
    context: Literal["class", "box"] = "class"
    """The tower of the frozen head that gives the context."""


class SpecialistSettings(Settings):
    method: Literal["auto", "crops", "trained"] = "auto"
    """`crops` relabels the base's own boxes, and takes seconds. `trained` trains a specialist. `auto` takes `crops` for
    under 100 pictures of a class that the base already boxes, unless you give a `depth`."""
    depth: Literal["auto"] | Depth = "auto"
    """Where the private copy of the base begins: `head`, `neck`, `all` or a layer's number."""
    bridge: BridgeSettings = BridgeSettings()
    arbitration: Literal["fitted", "veto", "none"] = "fitted"
    """How the new class and the base's settle an overlap. `veto` is the ARC paper's rule."""
    second_look: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    """How strict the crop check is. Higher gives fewer false alarms and less recall; 0 turns the check off."""

    @model_validator(mode="after")
    def _crops_need_the_check(self) -> Self:
        if self.method == "crops" and not (self.second_look and self.arbitration == "fitted"):
            raise ValueError("method=crops needs arbitration=fitted and a second_look above 0")
        return self
