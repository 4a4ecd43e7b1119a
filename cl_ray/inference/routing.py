"""From a frame to the domain that answers for it."""

import math
import threading
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cl_ray.core.errors import StoreError
from cl_ray.core.hardware import Hardware
from cl_ray.core.results import Route
from cl_ray.graphs.runtimes import Runtime
from cl_ray.models.routers import load_router
from cl_ray.store import Objects, RouterRecord


class Routing:
    """The router among some domains. A base adopted without frames answers when alone, and takes the unknown frames."""

    def __init__(
        self,
        record: RouterRecord,
        objects: Objects,
        parts: Mapping[str, str | None],
        hardware: Hardware,
        runtime: Runtime | None = None,
    ) -> None:
        """`parts` holds the digest of each domain's router part."""
        if not parts:
            raise StoreError("The store has no live domain. Add one, or promote a staged one.")
        self.router = load_router(record, objects, parts, hardware, runtime)
        self.fallback = next((name for name, part in parts.items() if not part), None)
        self.domains = list(parts)

    def route(self, frame: np.ndarray) -> Route:
        if self.router is None:
            return Route(self.domains[0])
        distances = self.router.distances(frame)
        nearest = int(distances.argmin())
        unknown = bool(distances[nearest] > self.router.thresholds[nearest])
        domain = self.fallback if unknown and self.fallback else self.router.domains[nearest]
        return Route(domain, unknown, dict(zip(self.router.domains, distances.tolist(), strict=True)))


class Cameras:
    """Keeps each camera on its domain until the evidence against it has piled up.

    A frame's evidence is the logarithm of how much nearer another domain is, capped so that a clear change takes five
    frames and a flash takes none. Frames that favour the current domain take evidence away.
    """

    MOST = 10_000
    CAP = 0.21

    def __init__(self) -> None:
        self._states: OrderedDict[str, tuple[str, float]] = OrderedDict()
        self._lock = threading.Lock()

    def steady(self, camera: str, route: Route, domains: list[str]) -> Route:
        with self._lock:
            current, evidence = self._states.pop(camera, (route.domain, 0.0))
            evidence = max(0.0, evidence + self._evidence(current, route))
            if (evidence > 1 and route.domain != current) or current not in domains:
                current, evidence = route.domain, 0.0
            self._states[camera] = current, evidence
            if len(self._states) > self.MOST:
                self._states.popitem(last=False)
        return replace(route, domain=current)

    def _evidence(self, current: str, route: Route) -> float:
        others = [score for name, score in route.scores.items() if name != current]
        if not (others and {current, route.domain} <= route.scores.keys()):
            return -self.CAP if route.domain == current else self.CAP
        ratio = math.log((route.scores[current] + 1e-12) / (min(others) + 1e-12))
        return min(self.CAP, max(-self.CAP, ratio))
