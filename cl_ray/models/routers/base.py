"""What every router does."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cl_ray.config import RouterSettings
from cl_ray.core.hardware import Hardware
from cl_ray.engine.jobs import Session
from cl_ray.graphs.runtimes import Runtime
from cl_ray.store import Objects, RouterRecord

if TYPE_CHECKING:
    from torch import nn

Part = dict[str, Any]
"""Tensors from `fit`, or arrays from the store."""
HELD_OUT_FRAMES = 256
KNOWN_SHARE = 0.97
"""Thresholds are set so that this share of held-out frames counts as known."""


class Router(ABC):
    """Built from one part per domain. Each part is fitted on its own domain's frames alone."""

    recipe: ClassVar[int] = 1
    """Raise it with any change to `fit`, so that no job reuses a result from before."""
    trains: ClassVar[bool] = False
    """Whether fitting a part takes the training loop."""
    thresholds: np.ndarray
    """For each domain, the distance beyond which a frame is unknown."""

    def __init__(
        self,
        record: RouterRecord,
        objects: Objects,
        parts: Mapping[str, Part],
        hardware: Hardware,
        runtime: Runtime | None = None,
    ) -> None:
        """A router may compile its network for `runtime`, always in fp32."""
        self.domains = list(parts)

    @classmethod
    @abstractmethod
    def create(cls, objects: Objects) -> RouterRecord:
        """The record for a new store."""

    @classmethod
    @abstractmethod
    def fit(
        cls,
        record: RouterRecord,
        images: Sequence[str],
        settings: RouterSettings,
        session: Session,
        earlier: Part | None = None,
    ) -> tuple[Part, dict[str, Any]]:
        """One domain's part, and facts about the fitting. `images` are in the order of their recording.

        `earlier` is the domain's part from frames that are gone, which these add to.
        """

    @abstractmethod
    def distances(self, frame: np.ndarray) -> np.ndarray:
        """From an RGB frame to each domain. The lowest wins."""

    @abstractmethod
    def graph(self) -> tuple["nn.Module", tuple[int, int] | None]:
        """For export: a module from one image to its distances, and the image's size if that is fixed."""

    def held_out_choices(self) -> dict[str, np.ndarray] | None:
        """For each domain, where its held-out frames go. None if that cannot be known without the images."""
        return None
