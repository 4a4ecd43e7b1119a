"""What the cluster can give, and each job's share of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cl_ray.config import Resources
from cl_ray.core.errors import ConfigError

MOST_THREADS = 16
"""Beyond this, a small network trains no faster."""
LIGHT_GPUS = 0.25
AHEAD = 8
"""Under an autoscaler, this many jobs ask for nodes that have not started."""


class Node(NamedTuple):
    cpus: float
    gpus: float


class Share(NamedTuple):
    """For each worker of a job."""

    workers: int
    cpus: float
    gpus: float

    def __str__(self) -> str:
        each = f"{_count(self.cpus, 'CPU')} and {_count(self.gpus, 'GPU')}"
        return each if self.workers == 1 else f"{self.workers} workers with {each} each"


@dataclass(frozen=True)
class Capacity:
    nodes: Sequence[Node]
    """The live ones. Ray does not say what an autoscaler's other nodes are like, so they are taken to be alike."""
    autoscales: bool = False

    @property
    def cpus(self) -> float:
        return sum(node.cpus for node in self.nodes)

    @property
    def gpus(self) -> float:
        """Those of a node that offers no CPU can run no job."""
        return sum(node.gpus for node in self.nodes if node.cpus)

    def room(self, share: Share) -> int:
        """How many jobs of this share fit on the live nodes at once."""
        wanted = Node(share.cpus, share.gpus)
        fits = (
            min((has / need for has, need in zip(node, wanted, strict=True) if need), default=99) for node in self.nodes
        )
        return sum(int(count + 1e-6) for count in fits) // share.workers

    def most_at_once(self, share: Share) -> int:
        return self.room(share) + AHEAD * self.autoscales

    def share(self, asked: Resources, jobs: int) -> Share:
        """An equal share among the heavy jobs that could run now, in whatever `asked` leaves open."""
        gpus = self._gpus_each(asked, jobs)
        usable = [node for node in self.nodes if node.gpus >= gpus and node.cpus] or [Node(1, gpus)]
        if self.autoscales:  # Other nodes will come, so each job has one to itself, or one of its GPUs.
            cpus = min(node.cpus * (gpus / node.gpus if gpus else 1) for node in usable)
        else:
            side_by_side = max(1, jobs) * asked.workers
            if gpus:
                side_by_side = min(side_by_side, max(asked.workers, int(self.gpus / gpus)))
            cpus = min(node.cpus for node in usable) / -(-side_by_side // len(usable))
        return Share(asked.workers, asked.cpus or min(MOST_THREADS, max(1, int(cpus))), gpus)

    def light_share(self, asked: Resources) -> Share:
        """Its core is borrowed: reserving one would keep an expert waiting, or leave it a core short for good."""
        return Share(1, 0, min(LIGHT_GPUS, self._gpus_each(asked, 1)))

    def admits(self, share: Share, held: Sequence[Share]) -> bool:
        """Whether a heavy job may start beside those that hold shares."""
        taken = sum(
            other.workers / share.workers * max(other.cpus / share.cpus, other.gpus / share.gpus if share.gpus else 0)
            for other in held
        )
        return not held or taken + 1 <= self.most_at_once(share)

    def admits_light(self, share: Share, held: Sequence[Share]) -> bool:
        """It takes what heavy jobs leave of the live GPUs, so that it starts no node and holds up no expert."""
        has_gpu = not share.gpus or sum(other.gpus * other.workers for other in held) + share.gpus <= self.gpus
        return not held or (has_gpu and sum(not other.cpus for other in held) < max(2, self.cpus))

    def require(self, asked: Resources) -> None:
        """Ray would wait for ever for what cannot exist."""
        share = self.share(asked, 1)
        if share.gpus > 1 and share.gpus % 1:
            raise ConfigError(f"resources.gpus: {share.gpus:g} is neither a share of one GPU nor a whole number.")
        if share.workers > 1 and 0 < share.gpus < 1:
            raise ConfigError("resources.gpus: DDP workers cannot share a GPU. Give each one, or set workers=1.")
        if not (self.autoscales or self.room(share)):
            remedy = "Lower resources.workers, resources.cpus or resources.gpus."
            if share.gpus and not self.gpus:
                remedy = "Check `nvidia-smi` and Docker's --gpus=all, or ask for 0 GPUs."
            raise ConfigError(
                f"resources: {share.workers} worker(s) with {share.cpus:g} CPUs and {share.gpus:g} GPUs each can never "
                f"fit in this cluster, which has at most {self.cpus:g} CPUs and {self.gpus:g} GPUs on "
                f"{len(self.nodes)} node(s). {remedy}"
            )

    def _gpus_each(self, asked: Resources, jobs: int) -> float:
        """Ray fills one GPU with fractions before the next, so jobs share only if that leaves no GPU idle."""
        if asked.gpus is not None:
            return asked.gpus
        if not self.gpus:
            return 0
        if self.autoscales or asked.workers > 1:
            return 1
        return next((part for part in (0.25, 0.5) if part * jobs >= self.gpus), 1)


def _count(amount: float, noun: str) -> str:
    return f"{amount:g} {noun}{'' if amount == 1 else 's'}"
