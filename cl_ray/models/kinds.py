"""The kinds of expert. Nothing outside a kind's own folder depends on which one it is."""

from collections.abc import Sequence

from cl_ray.config import Domain, Task
from cl_ray.core.errors import ConfigError, StoreError
from cl_ray.core.hardware import Hardware
from cl_ray.models.base import Expert, ExpertKind
from cl_ray.models.faster_rcnn.kind import FasterRcnnKind
from cl_ray.models.shared.kind import SharedKind
from cl_ray.models.smp.kind import SmpKind
from cl_ray.models.yolo.kind import YoloKind
from cl_ray.store import Network, Objects, Version

KINDS: dict[str, ExpertKind] = {
    "shared": SharedKind(),
    "smp": SmpKind(),
    "yolo": YoloKind(),
    "faster_rcnn": FasterRcnnKind(),
}


def kind_for(domain: Domain, task: Task, first: Network | None = None) -> ExpertKind:
    """The kind that a domain's settings ask for. `first` is the first expert that its store held."""
    suited = [kind for kind in KINDS.values() if kind.task == task]
    if kind := next((kind for kind in suited if kind.claims(domain, kind_of(first) if first else None)), None):
        return kind
    if domain.expert.arch is None:
        return suited[0]
    names = ", ".join(name for kind in suited for name in kind.architectures)
    raise ConfigError(f"expert.arch: {domain.expert.arch!r} is no architecture for {task}. Choose from: {names}.")


def kind_named(arch: str | None) -> ExpertKind | None:
    return next((kind for kind in KINDS.values() if arch in kind.architectures), None)


def kind_of(network: Network) -> ExpertKind:
    if network.root.kind not in KINDS:
        raise StoreError(f"The store holds an expert of the kind {network.root.kind!r}. Upgrade cl-ray to use it.")
    return KINDS[network.root.kind]


def added_to(network: Network, classes: Sequence[Version]) -> list[Network]:
    """The networks of the new classes that join this expert."""
    new_classes = kind_of(network).new_classes
    return new_classes.networks_for(network, classes) if new_classes else []


def load_expert(
    network: Network, objects: Objects, hardware: Hardware, added: Sequence[Network] = (), *, for_scoring: bool = False
) -> Expert:
    kind = kind_of(network)
    expert = (kind.load_for_scoring if for_scoring else kind.load)(network, objects, hardware)
    if not (added and kind.new_classes):
        return expert
    return kind.new_classes.attach(expert, network, added, objects, hardware)
