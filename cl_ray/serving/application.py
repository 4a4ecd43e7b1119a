"""The Serve application: routers and their reconciler. The experts are applications of their own."""

from fastapi import FastAPI
from ray import serve

from cl_ray.config.serve import ServeSettings
from cl_ray.serving.access import Access
from cl_ray.serving.api import create_api
from cl_ray.serving.apps import lifecycle
from cl_ray.serving.reconciler import Reconciler
from cl_ray.serving.refusals import RETRY_SECONDS
from cl_ray.serving.router import RouterReplica

SPARE_REQUESTS = 4
"""Room beyond a router's predictions and uploads, for `/healthz`, `/metrics` and refusals. Serve's proxy sheds a
greater flood, at a fraction of the cost."""


class Ingress(RouterReplica):
    """A router behind the HTTP API."""

    async def __serve_build_asgi_app__(self) -> FastAPI:
        return create_api(self)


def bind(store: str, settings: ServeSettings) -> serve.Application:
    access = Access.from_environment()
    access.require_for(settings.host)
    shared = {"max_constructor_retry_count": 3, **lifecycle(settings)}
    reconciler = serve.deployment(Reconciler, ray_actor_options={"num_cpus": 0}, max_ongoing_requests=10_000, **shared)
    router = serve.deployment(
        serve.ingress()(Ingress),
        name="Router",
        num_replicas=settings.routers,
        ray_actor_options={"num_cpus": 0, "num_gpus": settings.router_gpus},
        max_ongoing_requests=settings.max_requests + settings.max_uploads + SPARE_REQUESTS,
        max_queued_requests=settings.max_requests * settings.routers,
        backpressure_config={"retry_after_s": RETRY_SECONDS},
        max_surge_percent=100,
        **shared,
    )
    return router.bind(store, reconciler.bind(store, settings), settings, access)
