"""What answers for a method at one stage: its networks and its router, as the finished jobs left them."""

from collections.abc import Mapping
from typing import Self

from pydantic import Field

from cl_ray import files
from cl_ray.comparison.courses import Stage
from cl_ray.comparison.marks import thresholds_of
from cl_ray.experts import load_expert
from cl_ray.experts.base import Expert
from cl_ray.inference.routing import Routing
from cl_ray.store import Network, Objects, RouterRecord, Version
from cl_ray.store.objects import TENSORS
from cl_ray.store.records import Record, digest_of
from cl_ray.training.jobs import Result


class System(Record):
    experts: dict[str, Network]
    specialists: tuple[Network, ...] = ()
    router: RouterRecord | None = None
    parts: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def of(cls, stage: Stage, results: Mapping[str, Result]) -> Self:
        return cls(
            experts={name: results[job.key]["network"] for name, job in stage.experts.items()},
            specialists=tuple(results[job.key]["network"] for job in stage.specialists),
            router=stage.router,
            parts={name: results[job.key]["part"] for name, job in stage.parts.items()},
        )

    @property
    def key(self) -> str:
        return digest_of(self.model_dump(mode="json"))[:16]

    @property
    def thresholds(self) -> dict[str, float]:
        return thresholds_of(self.specialists)

    def told(self, domain: str) -> "System":
        """That domain's expert, alone."""
        return System(experts={"": self.experts[domain]}, specialists=self.specialists)

    def routing(self, objects: Objects) -> Routing | None:
        versions = {
            name: Version(id=part[:12], name=name, kind="domain", settings={}, inputs={}, networks=(), router_part=part)
            for name, part in self.parts.items()
        }
        return Routing(self.router, objects, versions) if self.router else None

    def load(self, objects: Objects) -> Expert:
        """Of a system that has one expert."""
        (network,) = self.experts.values()
        if not _is_whole(network):
            return load_expert(network, objects, self.specialists)
        from cl_ray.comparison.strategies.whole import WholeDetector

        return WholeDetector(network, objects)

    def megabytes(self, objects: Objects) -> float:
        """Of the weights that it needs to answer."""
        networks = [*self.experts.values(), *self.specialists]
        digests = {digest for n in networks for digest in (n.weights, n.embedder, not _is_whole(n) and n.root.weights)}
        digests |= {*self.parts.values(), self.router.extractor if self.router else None}
        places = (files.filesystem(objects.location(digest, TENSORS)) for digest in digests if digest)
        return sum(fs.size(path) for fs, path in places) / 1e6


def _is_whole(network: Network) -> bool:
    owns_layers = network.kind == "branch" and network.architecture["depth"] == "all"
    return owns_layers and set(network.root.classes) <= set(network.classes)
