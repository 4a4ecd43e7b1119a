"""What the cluster can ever give, and each job's share of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from cl_ray.config import Resources
from cl_ray.core.errors import ConfigError

MOST_THREADS = 16
"""Beyond this, a small network trains no faster."""
MOST_NODES = 1000


class Node(NamedTuple):
    cpus: float
    gpus: float


class Share(NamedTuple):
    """For each worker of a job."""

    workers: int
    cpus: float
    gpus: float


@dataclass(frozen=True)
class Capacity:
    nodes: Sequence[Node]

    @classmethod
    def of_cluster(cls) -> Self:
        """The live nodes or, where there is an autoscaler, those that it may start."""
        import ray
        from ray._private.state import state

        groups = config.node_group_configs if (config := state.get_cluster_config()) else ()
        possible = [
            g.resources for g in groups for _ in range(MOST_NODES if g.max_count < 0 else min(g.max_count, MOST_NODES))
        ]
        live = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return cls([Node(r.get("CPU", 0), r.get("GPU", 0)) for r in (possible if len(possible) > len(live) else live)])

    def room(self, share: Share) -> int:
        """How many jobs of this share fit at once."""
        wanted = Node(share.cpus, share.gpus)
        fits = (
            min((has / need for has, need in zip(node, wanted, strict=True) if need), default=99) for node in self.nodes
        )
        return sum(int(count + 1e-6) for count in fits) // share.workers

    def share(self, asked: Resources, heavy_jobs: int, all_jobs: int, *, heavy: bool = True) -> Share:
        """An equal share among the jobs that could run now, in whatever `asked` leaves open."""
        workers, total_gpus = asked.workers if heavy else 1, sum(node.gpus for node in self.nodes)
        gpus = asked.gpus
        if gpus is None:
            gpus = (
                next((part for part in (1, 0.5) if workers > 1 or total_gpus >= part * all_jobs), 0.25)
                if total_gpus
                else 0
            )
        if not heavy:
            # Its core is borrowed: reserving one would keep an expert waiting, or leave it a core short for good.
            return Share(1, 0, min(gpus, 0.25))
        usable = [node for node in self.nodes if node.gpus >= gpus and node.cpus] or [Node(1, 0)]
        side_by_side = max(1, heavy_jobs) * workers
        if gpus:
            side_by_side = min(side_by_side, max(workers, int(total_gpus / gpus)))
        per_node = -(-side_by_side // len(usable))
        cpus = int(min(node.cpus for node in usable) // per_node)
        return Share(workers, asked.cpus or min(MOST_THREADS, max(1, cpus)), gpus)

    def require(self, asked: Resources) -> None:
        """Ray would wait for ever for what does not exist."""
        share = self.share(asked, 1, 1)
        if share.gpus > 1 and share.gpus % 1:
            raise ConfigError(f"resources.gpus: {share.gpus:g} is neither a share of one GPU nor a whole number.")
        if share.workers > 1 and 0 < share.gpus < 1:
            raise ConfigError("resources.gpus: DDP workers cannot share a GPU. Give each one, or set workers=1.")
        if not self.room(share):
            cpus, gpus = (sum(column) for column in zip(*self.nodes, strict=True))
            raise ConfigError(
                f"resources: {share.workers} worker(s) with {share.cpus:g} CPUs and {share.gpus:g} GPUs each can never "
                f"fit in this cluster, which has at most {cpus:g} CPUs and {gpus:g} GPUs on {len(self.nodes)} node(s). "
                "Lower resources.workers, resources.cpus or resources.gpus."
            )
