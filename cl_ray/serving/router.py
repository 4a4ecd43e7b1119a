"""The ingress deployment: it admits a request, picks the domain, and asks that domain's expert."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from prometheus_client import Metric
from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from cl_ray.config.serve import ServeSettings
from cl_ray.core.results import Route
from cl_ray.serving.access import Access
from cl_ray.serving.messages import Reply, RouterStatus, Service
from cl_ray.serving.metrics import Metrics
from cl_ray.serving.refusals import Unavailable
from cl_ray.serving.routing_table import RoutingTable, result
from cl_ray.serving.threads import ThreadPools, node_cores

SYNC_SECONDS = 0.5
STEADY_SECONDS = 2
MOST_CORES = 4

logger = logging.getLogger("ray.serve")


class RouterReplica:
    service: Service

    async def __init__(  # type: ignore[misc]
        self, reconciler: DeploymentHandle, settings: ServeSettings, access: Access
    ) -> None:
        # A Serve config file sets the address apart from our arguments, so ask Serve where it really listens.
        access.require_for(serve.context._get_global_client().http_config.host)
        self.settings, self.access, self._reconciler = settings, access, reconciler
        self.metrics = Metrics(serve.get_replica_context().replica_id.unique_id)
        self.other_metrics: list[Metric] = []
        self._threads = ThreadPools(min(node_cores(), MOST_CORES))
        self._tables: list[RoutingTable] = []
        self._waiting: Counter[str] = Counter()
        # Serve sends no traffic, and keeps a router that this one replaces, until the constructor returns.
        while not self._tables:
            with suppress(RayError):
                await self._sync()
            await asyncio.sleep(SYNC_SECONDS)
        self._following = asyncio.create_task(self._follow())

    @property
    def table(self) -> RoutingTable:
        return self._tables[-1]

    @property
    def requests(self) -> int:
        return sum(table.requests for table in self._tables)

    def require_ready(self) -> None:
        if self.service.draining:
            raise Unavailable("The server is shutting down.")
        if not self.table.releases:
            raise Unavailable("No expert is in service. /v1/domains says why.")

    @contextmanager
    def admit(self) -> Iterator[RoutingTable]:
        self.require_ready()
        if self.requests >= self.settings.max_requests:
            raise Unavailable(f"The server is busy with {self.requests} requests.")
        table = self.table
        table.requests += 1
        try:
            yield table
        finally:
            table.requests -= 1

    async def route(self, table: RoutingTable, image: bytes, camera: str | None) -> Route:
        route = await self._threads.run(partial(table.route, image), alone=self.requests == 1)
        if camera is not None:
            # While the reconciler restarts, a frame's own route is better than no answer.
            with suppress(TimeoutError, RayError, RayServeException):
                async with asyncio.timeout(STEADY_SECONDS):
                    route = await result(self._reconciler.steady.remote(camera, route, list(table.releases)))
        self.metrics.routed(route)
        return route

    async def ask(self, table: RoutingTable, domain: str, image: bytes, confidence: float | None) -> Reply:
        # Frames that wait for an expert to start must leave room for the other domains'.
        if not self.service.replicas.get(domain) and self._waiting[domain] >= self.settings.max_requests / 2:
            raise Unavailable(f"The expert for {domain} is starting.")
        self._waiting[domain] += 1
        try:
            return await table.ask(domain, image, confidence, alone=self.requests == 1)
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
        handles = {app: handle for table in self._tables for app, handle in table.handles.items()}
        self._tables = [table for table in self._tables if table.requests or table is self.table]
        apps = frozenset(app for table in self._tables for app in table.handles)
        for app in handles.keys() - apps:
            await handles[app].shutdown_async()
        drained = not self._tables or (self.service.draining and not self.requests)
        report = RouterStatus(apps, drained, self.metrics.collect())
        service, self.other_metrics = await self._reconciler.sync.remote(self.metrics.router, report)
        if service:
            if not self._tables or service.releases != self.table.releases:
                self._tables.append(await asyncio.to_thread(RoutingTable, service))
            self.service = service
