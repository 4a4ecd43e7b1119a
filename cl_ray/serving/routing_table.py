"""A router's view of the experts."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import ray
from ray import serve

from cl_ray.core.errors import ClRayError
from cl_ray.core.hardware import Hardware
from cl_ray.core.results import Route
from cl_ray.graphs.runtimes import Runtime
from cl_ray.inference.routing import Routing
from cl_ray.serving.messages import Reply, Service
from cl_ray.store import Manifest, Store, Version
from cl_ray.store.records import router_parts

if TYPE_CHECKING:
    from ray.serve.handle import DeploymentResponse

TRIES = 3
"""A frame that kills replicas must not kill them all."""


class RoutingLoader:
    """Keeps the last router that it loaded: a new class, or a move to other replicas, does not change it."""

    def __init__(self, hardware: Hardware, runtime: Runtime | None) -> None:
        self._hardware, self._runtime = hardware, runtime
        self._parts: dict[str, str | None] = {}
        self._routing: Routing | None = None

    def load(self, store: Store, manifest: Manifest, versions: dict[str, Version]) -> Routing | None:
        if (parts := router_parts(versions)) != self._parts:
            routing = Routing(manifest.router, store.objects, parts, self._hardware, self._runtime) if parts else None
            self._parts, self._routing = parts, routing
        return self._routing

    def warm_up(self, location: str) -> None:
        """Load the router among all live domains while their experts start. If one is damaged, its expert says so."""
        with suppress(ClRayError, OSError):
            store = Store(location)
            self.load(store, manifest := store.manifest(), store.live(manifest, "domain"))


class RoutingTable:
    """Running experts, and the router among exactly those. A request keeps the table that it started with."""

    def __init__(self, service: Service, routings: RoutingLoader) -> None:
        store = Store(service.store)
        manifest = store.manifest(service.revision)
        self.task, self.releases = manifest.task, service.releases
        versions = {name: store.version(release.recipe.digest) for name, release in self.releases.items()}
        self.routing = routings.load(store, manifest, versions)
        apps = {release.app for release in self.releases.values()}
        self.handles = {app: serve.get_deployment_handle("Expert", app) for app in apps}
        self.requests = 0

    def route(self, frame: np.ndarray) -> Route:
        assert self.routing
        return self.routing.route(frame)

    async def ask(self, domain: str, frame: np.ndarray, confidence: float | None, alone: bool) -> Reply:
        """A request that a dying replica takes with it goes to another."""
        release = self.releases[domain]
        send = partial(self.handles[release.app].predict.remote, release.recipe, frame, confidence, alone)
        for attempt in range(1, TRIES):
            try:
                return await result(send())
            except ray.exceptions.RayActorError:
                await asyncio.sleep(0.2 * attempt)
        return await result(send())


async def result(response: "DeploymentResponse") -> Any:
    """Await a call, and call it off if the wait is cancelled, so that no replica works for a caller who has left."""
    try:
        return await response
    except asyncio.CancelledError:
        response.cancel()
        raise
