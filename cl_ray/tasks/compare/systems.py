"""What answers for a method at one stage: its networks and its router, as the finished jobs left them."""

from collections.abc import Mapping
from typing import Self

from pydantic import Field

from cl_ray.core.hardware import Hardware
from cl_ray.engine.jobs import Result
from cl_ray.inference.routing import Routing
from cl_ray.io import files
from cl_ray.metrics.frames import thresholds_of
from cl_ray.models.base import Expert
from cl_ray.models.kinds import load_expert
from cl_ray.models.yolo.bases import is_retrained_whole
from cl_ray.store import Network, Objects, RouterRecord
from cl_ray.store.objects import TENSORS
from cl_ray.store.records import Record, digest_of
from cl_ray.tasks.compare.planning import Stage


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

    def only(self, domain: str) -> "System":
        """That domain's expert, alone."""
        return System(experts={"": self.experts[domain]}, specialists=self.specialists)

    def routing(self, objects: Objects, hardware: Hardware) -> Routing | None:
        return Routing(self.router, objects, self.parts, hardware) if self.router else None

    def load(self, objects: Objects, hardware: Hardware, for_scoring: bool = False) -> Expert:
        """Of a system that has one expert."""
        (network,) = self.experts.values()
        if not is_retrained_whole(network):
            return load_expert(network, objects, hardware, self.specialists, for_scoring=for_scoring)
        from cl_ray.models.yolo.whole import WholeDetector

        return WholeDetector(network, objects, hardware)

    def megabytes(self, objects: Objects) -> float:
        """Of the weights that it needs to answer."""
        networks = [*self.experts.values(), *self.specialists]
        digests: set[str | None] = {
            digest for n in networks for digest in ({n.weights} if is_retrained_whole(n) else n.tensor_files)
        }
        digests |= {*self.parts.values(), self.router.extractor if self.router else None}
        places = (files.filesystem(objects.location(digest, TENSORS)) for digest in digests if digest)
        return sum(fs.size(path) for fs, path in places) / 1e6
