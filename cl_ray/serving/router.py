"""The ingress deployment: it admits a request, picks the domain, and asks that domain's expert."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from fastapi import FastAPI
from prometheus_client import Metric
from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from cl_ray.config.serve import ServeSettings
from cl_ray.results import Route
from cl_ray.serving.access import Access
from cl_ray.serving.api import create_api
from cl_ray.serving.lanes import Lanes, node_cores
from cl_ray.serving.lineup import Lineup, result
from cl_ray.serving.messages import Answer, Report, Service
from cl_ray.serving.metrics import Metrics
from cl_ray.serving.refusals import Unavailable

SYNC_SECONDS = 0.5
STEADY_SECONDS = 2
MOST_CORES = 4

logger = logging.getLogger("ray.serve")


class Router:
    service: Service

    async def __init__(  # type: ignore[misc]
        self, reconciler: DeploymentHandle, settings: ServeSettings, access: Access
    ) -> None:
        # A Serve config file sets the address apart from our arguments, so ask Serve where it really listens.
        access.require_for(serve.context._get_global_client().http_config.host)
        self.settings, self.access, self._reconciler = settings, access, reconciler
        self.metrics = Metrics(serve.get_replica_context().replica_id.unique_id)
        self.other_metrics: list[Metric] = []
        self._lanes = Lanes(min(node_cores(), MOST_CORES))
        self._lineups: list[Lineup] = []
        self._waiting: Counter[str] = Counter()
        # Serve sends no traffic, and keeps a router that this one replaces, until the constructor returns.
        while not self._lineups:
            with suppress(RayError):
                await self._sync()
            await asyncio.sleep(SYNC_SECONDS)
        self._following = asyncio.create_task(self._follow())

    async def __serve_build_asgi_app__(self) -> FastAPI:
        return create_api(self)

    @property
    def lineup(self) -> Lineup:
        return self._lineups[-1]

    @property
    def requests(self) -> int:
        return sum(lineup.requests for lineup in self._lineups)

    def require_ready(self) -> None:
        if self.service.draining:
            raise Unavailable("The server is shutting down.")
        if not self.lineup.releases:
            raise Unavailable("No expert is in service. /v1/domains says why.")

    @contextmanager
    def admit(self) -> Iterator[Lineup]:
        self.require_ready()
        if self.requests >= self.settings.max_requests:
            raise Unavailable(f"The server is busy with {self.requests} requests.")
        lineup = self.lineup
        lineup.requests += 1
        try:
            yield lineup
        finally:
            lineup.requests -= 1

    async def route(self, lineup: Lineup, image: bytes, camera: str | None) -> Route:
        route = await self._lanes.run(partial(lineup.route, image), alone=self.requests == 1)
        if camera is not None:
            # While the reconciler restarts, a frame's own route is better than no answer.
            with suppress(TimeoutError, RayError, RayServeException):
                async with asyncio.timeout(STEADY_SECONDS):
                    route = await result(self._reconciler.steady.remote(camera, route, list(lineup.releases)))
        self.metrics.routed(route)
        return route

    async def ask(self, lineup: Lineup, domain: str, image: bytes, confidence: float | None) -> Answer:
        # Frames that wait for an expert to start must leave room for the other domains'.
        if not self.service.replicas.get(domain) and self._waiting[domain] >= self.settings.max_requests / 2:
            raise Unavailable(f"The expert for {domain} is starting.")
        self._waiting[domain] += 1
        try:
            return await lineup.ask(domain, image, confidence, alone=self.requests == 1)
        finally:
            self._waiting[domain] -= 1

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(SYNC_SECONDS)
            try:
                await self._sync()
            except Exception as error:
                logger.warning(f"Keeping the present experts: {error}")

    async def _sync(self) -> None:
        handles = {app: handle for lineup in self._lineups for app, handle in lineup.handles.items()}
        self._lineups = [lineup for lineup in self._lineups if lineup.requests or lineup is self.lineup]
        apps = frozenset(app for lineup in self._lineups for app in lineup.handles)
        for app in handles.keys() - apps:
            await handles[app].shutdown_async()
        drained = not self._lineups or (self.service.draining and not self.requests)
        report = Report(apps, drained, self.metrics.collect())
        service, self.other_metrics = await self._reconciler.sync.remote(self.metrics.router, report)
        if service:
            if not self._lineups or service.releases != self.lineup.releases:
                self._lineups.append(await asyncio.to_thread(Lineup, service))
            self.service = service
