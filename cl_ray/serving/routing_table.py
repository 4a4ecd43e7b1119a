"""A router's view of the experts."""

import asyncio
from typing import TYPE_CHECKING, Any

import ray
from ray import serve

from cl_ray.core.hardware import Hardware
from cl_ray.core.results import Route
from cl_ray.data import read_image
from cl_ray.inference.routing import Routing
from cl_ray.serving.messages import Reply, Service
from cl_ray.store import Store
from cl_ray.store.records import router_parts

if TYPE_CHECKING:
    from ray.serve.handle import DeploymentResponse

TRIES = 3
"""A frame that kills replicas must not kill them all."""


class RoutingTable:
    """Running experts, and the router among exactly those. A request keeps the table that it started with."""

    def __init__(self, service: Service) -> None:
        store = Store(service.store)
        manifest = store.manifest(service.revision)
        self.task, self.releases = manifest.task, service.releases
        versions = {name: store.version(release.recipe.digest) for name, release in self.releases.items()}
        self.routing = (
            Routing(manifest.router, store.objects, router_parts(versions), Hardware.detect()) if versions else None
        )
        self.handles = {
            release.app: serve.get_deployment_handle("Expert", release.app) for release in self.releases.values()
        }
        self.requests = 0

    def route(self, image: bytes) -> Route:
        assert self.routing
        return self.routing.route(read_image(image))

    async def ask(self, domain: str, image: bytes, confidence: float | None, alone: bool) -> Reply:
        """A request that a dying replica takes with it goes to another."""
        handle = self.handles[self.releases[domain].app]
        for attempt in range(1, TRIES):
            try:
                return await result(handle.predict.remote(image, confidence, alone))
            except ray.exceptions.RayActorError:
                await asyncio.sleep(0.2 * attempt)
        return await result(handle.predict.remote(image, confidence, alone))


async def result(response: "DeploymentResponse") -> Any:
    """Await a call, and call it off if the wait is cancelled, so that no replica works for a caller who has left."""
    try:
        return await response
    except asyncio.CancelledError:
        response.cancel()
        raise
