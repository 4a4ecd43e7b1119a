"""What every kind of expert provides. Importing this, or a kind's spec, does not import torch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from cl_ray.config import Domain, ExpertSettings, Task, TrainSettings
from cl_ray.core.errors import ConfigError
from cl_ray.core.hardware import Hardware
from cl_ray.core.names import index_of
from cl_ray.core.resizing import fit_size
from cl_ray.core.results import Answer
from cl_ray.data.examples import Split
from cl_ray.engine.jobs import Result, Session
from cl_ray.store import Network, Objects, Version

if TYPE_CHECKING:
    from torch import Tensor

    from cl_ray.graphs.runtimes import Runtime
    from cl_ray.graphs.tracing import GraphFolder

Json = dict[str, Any]
SGD_RATE = 0.01
FEW_FRAMES = 20
"""Held-out frames from so few say too little to score or to choose by."""
STATISTICS = "statistics"
"""The attachment that holds what other domains, and a later `--extend`, need of a version's frames."""
_Input = TypeVar("_Input")
_Output = TypeVar("_Output")


class Expert(Protocol):
    classes: tuple[str, ...]

    def predict(self, frames: Sequence[np.ndarray], confidence: float | None = None) -> Sequence[Answer]:
        """A mask or detections for each RGB frame. `confidence` replaces the detectors' own thresholds."""


@dataclass(frozen=True)
class TrainSpec:
    """What one domain's expert learns from, and how."""

    train: Split
    validation: Split
    frame_size: tuple[int, int]
    expert: ExpertSettings
    settings: TrainSettings
    base: Network | None = None
    """The frozen network that the expert grows from, for a kind that has one."""
    base_data: Split | None = None
    """Labelled data of the base's classes, which measures forgetting and decides nothing."""
    parent: "Outline | None" = None
    pooled: Mapping[str, str] = field(default_factory=dict)
    """For a pooling kind: the digest of each other domain's statistics."""
    summary: Result | None = None
    """For a pooling kind: what `summarise` gave, if that was a job of its own."""
    extends: str | None = None
    """For a pooling kind: the digest of the statistics that these frames add to."""

    @property
    def working_size(self) -> tuple[int, int]:
        """Segmentation works at the training frames' own size, up to `expert.max_size`."""
        return fit_size(self.frame_size, min(max(self.frame_size), self.expert.max_size))


class Trained(NamedTuple):
    network: Network
    facts: Json
    """About the run, such as its steps."""
    metrics: Json = {}
    """Beside the validation score, which the job adds."""
    attachments: dict[str, str] = {}
    """Tensor files for the version to keep, by their role."""
    pooled: dict[str, float] = {}
    """How much each other domain counted."""


class Outline(NamedTuple):
    """What is known of an expert before it has weights: enough to tell whether another can start from it."""

    kind: str
    architecture: Json
    base: Network | None = None

    @classmethod
    def of(cls, network: Network) -> Self:
        return cls(network.root.kind, network.architecture, network.base)


@dataclass(frozen=True)
class Budget:
    """A kind's defaults for the training settings that the user left open."""

    lr: float
    steps: int = 0
    epochs: int = 0
    image_size: int | tuple[int, int] | None = None

    def fill(self, settings: TrainSettings, frames: int) -> TrainSettings:
        """`settings`, with steps in place of epochs and nothing left open."""
        given = settings if settings.steps or settings.epochs else self
        resolved = {
            "steps": given.steps or math.ceil((given.epochs or 0) * frames / settings.batch_size),
            "epochs": None,
            "lr": settings.lr or (SGD_RATE if settings.optimizer == "sgd" else self.lr),
            "image_size": settings.image_size or self.image_size,
        }
        return settings.model_copy(update=resolved)


class ClassKind(ABC):
    """How classes that were learned later join an expert."""

    @abstractmethod
    def networks_for(self, network: Network, classes: Sequence[Version]) -> list[Network]:
        """Of each class that can join the expert `network`, the network that does."""

    @abstractmethod
    def attach(
        self, expert: Any, network: Network, added: Sequence[Network], objects: Objects, hardware: Hardware
    ) -> Expert:
        """`expert` is `network`, loaded."""

    @abstractmethod
    def export(self, attached: Any, kind: "ExpertKind", graphs: "GraphFolder", name: str) -> Json:
        """As `ExpertKind.export`, for what `attach` gave. `kind` is that of the expert inside."""


class ExpertKind(ABC):
    """All that the rest of cl-ray knows about one kind of expert."""

    name: ClassVar[str]
    """The `kind` of its networks in a store, or of their base."""
    task: ClassVar[Task]
    recipe: ClassVar[int]
    """Raise it with any change to training, so that no job reuses a result or a checkpoint from before."""
    architectures: ClassVar[tuple[str, ...]] = ()
    """The values of `expert.arch` that name it."""
    new_classes: ClassVar[ClassKind | None] = None
    extendable: ClassVar[bool] = False
    """Whether an expert can learn more frames and keep what its earlier ones taught it."""

    def claims(self, domain: Domain, first: "ExpertKind | None") -> bool:
        """Whether a domain's settings ask for this kind. `first` is the kind of the store's first expert.

        The first kind in `KINDS` that claims them is used.
        """
        return domain.expert.arch in self.architectures

    def with_defaults(self, domain: Domain) -> Domain:
        """The domain's settings, with this kind's own defaults where they differ from the config's."""
        return domain

    def given_weights(self, domain: Domain) -> str | None:
        """The location of the weights that a domain's settings bring. They are part of its identity."""
        return domain.adopt

    @abstractmethod
    def read_weights(
        self, domain: Domain, classes: tuple[str, ...] | None, stored: Sequence[Network], objects: Objects
    ) -> Network | None:
        """`given_weights` as a network. `classes` is None if the data is gone, and `stored` holds the store's bases."""

    def choose_base(self, domain: Domain, stored: Sequence[Network], objects: Objects) -> Network | None:
        """The frozen network to grow from, for a domain that brings none."""
        return None

    def base_of(self, network: Network) -> Network | None:
        """The frozen network that other experts and new classes can share with this one."""
        return network.base

    @abstractmethod
    def validate(self, spec: TrainSpec) -> Outline:
        """Refuse now what would otherwise fail in a worker."""

    @abstractmethod
    def budget(self, spec: TrainSpec) -> Budget: ...

    def resolve(self, spec: TrainSpec) -> TrainSpec:
        """`spec` with every default filled in, as `train` takes it."""
        return replace(spec, settings=self.budget(spec).fill(spec.settings, len(spec.train)))

    @abstractmethod
    def can_start_from(self, own: Outline, parent: Outline, *, named: bool) -> bool:
        """`parent` is of this kind. One that the user `named` may bring its own base or options."""

    @abstractmethod
    def train(self, session: Session, spec: TrainSpec, start: Network | None) -> Trained:
        """`spec` is resolved, and `start` is a parent that `can_start_from` has accepted."""

    def distil(self, session: Session, spec: TrainSpec, start: Network, weight: float) -> Trained:
        """As `train`, with the encoder frozen and the parent's answers distilled: the baseline ILT."""
        raise ConfigError(f"ILT cannot train an expert of the kind {self.name}.")

    @abstractmethod
    def load(self, network: Network, objects: Objects, hardware: Hardware) -> Expert: ...

    def load_for_scoring(self, network: Network, objects: Objects, hardware: Hardware) -> Expert:
        """As `load`, for frames that other experts see too. It may keep work on them in the node's cache."""
        return self.load(network, objects, hardware)

    def compile_base(self, expert: Any, runtime: "Runtime") -> None:  # noqa: B027
        """Have an expert from `load` run its frozen network on `runtime`, and only its own small part on torch.

        That suits a process with many domains: compiling each one's own part takes far more time and memory than
        it saves. A kind that cannot run the two apart stays on torch.
        """

    def predict_together(
        self, experts: Sequence[Any], frames: Sequence[np.ndarray], confidence: float | None = None
    ) -> list[Answer]:
        """Each frame by its own expert. A kind whose experts share a network can run that once for all the frames."""

        def run(pairs: list[tuple[Expert, np.ndarray]]) -> Sequence[Answer]:
            return pairs[0][0].predict([frame for _, frame in pairs], confidence)

        return in_groups(list(zip(experts, frames, strict=True)), lambda pair: id(pair[0]), run)

    def compiles_by_default(self, network: Network) -> bool:
        """Whether a CPU runs its exported graphs, when the user names no back end."""
        return True

    @abstractmethod
    def export(self, expert: Any, graphs: "GraphFolder", name: str) -> Json:
        """Write the graphs of what `load` gave, and say how the runner feeds and reads them."""


class PoolingKind(ExpertKind):
    """A kind whose experts learn from statistics of the other domains on their base."""

    extendable = True

    @abstractmethod
    def summarise(self, session: Session, spec: TrainSpec) -> Result:
        """The statistics of the training frames, as the attachment STATISTICS, and whatever else `train` needs."""

    @abstractmethod
    def estimate_loss(self, own: Version, other: Version, objects: Objects) -> float | None:
        """The points that `own`'s frames would lose under `other`'s expert. None if that cannot be known."""


def in_groups(
    inputs: Sequence[_Input], key: Callable[[_Input], Hashable], run: Callable[[list[_Input]], Sequence[_Output]]
) -> list[_Output]:
    """Run inputs that share a key together, and give the outputs in the inputs' order."""
    groups: dict[Hashable, list[int]] = {}
    for index, item in enumerate(inputs):
        groups.setdefault(key(item), []).append(index)
    outputs: dict[int, _Output] = {}
    for indices in groups.values():
        outputs.update(zip(indices, run([inputs[index] for index in indices]), strict=True))
    return [outputs[index] for index in range(len(inputs))]


def inherit_rows(own: "Tensor", classes: Sequence[str], theirs: "Tensor", their_classes: Sequence[str]) -> "Tensor":
    """A classifier's weights or biases, with the rows of the classes that another one knows taken from it."""
    rows = own.detach().clone()
    for row, name in enumerate(classes):
        if (known := index_of(name, their_classes)) is not None:
            rows[row] = theirs[known]
    return rows
