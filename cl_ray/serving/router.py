"""The ingress deployment: it admits a request, picks the domain, and asks that domain's expert."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial

import numpy as np
from prometheus_client import Metric
from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from cl_ray.config.serve import ServeSettings
from cl_ray.core.results import Route
from cl_ray.data import read_image
from cl_ray.graphs.runtimes import choose_runtime
from cl_ray.serving.access import Access
from cl_ray.serving.messages import Reply, RouterStatus, Service
from cl_ray.serving.metrics import Metrics
from cl_ray.serving.refusals import Unavailable
from cl_ray.serving.resources import ThreadPools, node_cores, reserved_hardware, return_freed_memory
from cl_ray.serving.routing_table import RoutingLoader, RoutingTable, result
from cl_ray.serving.uploads import Upload, Uploads

RETRY_SECONDS = 0.5
STEADY_SECONDS = 2
MOST_CORES = 4
MOST_DECODED_PIXELS = 200_000_000
"""600 MB. Beyond that, frames wait as the files that they came as."""

logger = logging.getLogger("ray.serve")


class RouterReplica:
    service: Service

    async def __init__(  # type: ignore[misc]
        self, store: str, reconciler: DeploymentHandle, settings: ServeSettings, access: Access
    ) -> None:
        # A Serve config file sets the address apart from our arguments, so ask Serve where it really listens.
        access.require_for(serve.context._get_global_client().http_config.host)
        self.settings, self.access, self._reconciler = settings, access, reconciler
        self.metrics = Metrics(serve.get_replica_context().replica_id.unique_id)
        self.other_metrics: list[Metric] = []
        self.uploads = Uploads(settings)
        hardware = reserved_hardware(settings.router_gpus, "serve.router_gpus")
        cores = min(node_cores(), MOST_CORES)
        self._threads = ThreadPools(cores)
        # A router on a GPU runs on torch, whichever back end the experts on a CPU were given.
        backend = settings.backend if hardware.is_cpu else "torch"
        self._routings = RoutingLoader(hardware, choose_runtime(hardware, backend, threads=1, streams=cores))
        self._tables: list[RoutingTable] = []
        self._waiting: Counter[str] = Counter()
        self._decoded_pixels, self._frame_freed = 0, asyncio.Event()
        await asyncio.to_thread(self._routings.warm_up, store)
        # Serve sends no traffic, and keeps a router that this one replaces, until the constructor returns.
        while not self._tables:
            try:
                await self._sync()
            except RayError:
                await asyncio.sleep(RETRY_SECONDS)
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

    def require_room(self) -> None:
        if self.requests >= self.settings.max_requests:
            raise Unavailable(f"The server is busy with {self.requests} requests.")

    @contextmanager
    def admit(self) -> Iterator[RoutingTable]:
        """A place for a prediction whose upload is complete."""
        self.require_room()
        table = self.table
        table.requests += 1
        try:
            yield table
        finally:
            table.requests -= 1

    @asynccontextmanager
    async def decoded(self, upload: Upload) -> AsyncIterator[np.ndarray]:
        """The one decoding of a frame: the router, the expert and any drawing all use these pixels."""
        while self._decoded_pixels and self._decoded_pixels + upload.pixels > MOST_DECODED_PIXELS:
            self._frame_freed.clear()
            await self._frame_freed.wait()
        self._decoded_pixels += upload.pixels
        try:
            yield await self._threads.run(partial(read_image, upload.content, upload.pixels), alone=self.requests == 1)
        finally:
            self._decoded_pixels -= upload.pixels
            self._frame_freed.set()

    async def route(self, table: RoutingTable, frame: np.ndarray, camera: str | None) -> Route:
        route = await self._threads.run(partial(table.route, frame), alone=self.requests == 1)
        if camera is not None:
            # While the reconciler restarts, a frame's own route is better than no answer.
            with suppress(TimeoutError, RayError, RayServeException):
                async with asyncio.timeout(STEADY_SECONDS):
                    route = await result(self._reconciler.steady.remote(camera, route, list(table.releases)))
        self.metrics.routed(route)
        return route

    async def ask(self, table: RoutingTable, domain: str, frame: np.ndarray, confidence: float | None) -> Reply:
        app = table.releases[domain].app
        # Frames that wait for a replica to start must leave room for the other domains'.
        if not self.service.replicas.get(domain) and self._waiting[app] >= self.settings.max_requests / 2:
            raise Unavailable(f"The expert for {domain} is starting.")
        self._waiting[app] += 1
        try:
            return await table.ask(domain, frame, confidence, alone=self.requests == 1)
        finally:
            self._waiting[app] -= 1

    async def _follow(self) -> None:
        while True:
            try:
                await self._sync()
            except Exception as error:
                logger.warning(f"Keeping the present experts: {error}")
                await asyncio.sleep(RETRY_SECONDS)

    async def _sync(self) -> None:
        """The reconciler answers as soon as it has news, and otherwise after a while."""
        handles = {app: handle for table in self._tables for app, handle in table.handles.items()}
        self._tables = [table for table in self._tables if table.requests or table is self.table]
        apps = frozenset(app for table in self._tables for app in table.handles)
        for app in handles.keys() - apps:
            await handles[app].shutdown_async()
        drained = not self._tables or (self.service.draining and not self.requests and not self.uploads.in_progress)
        report = RouterStatus(apps, drained, self.metrics.collect())
        service, self.other_metrics = await self._reconciler.sync.remote(self.metrics.router, report)
        if service:
            if not self._tables or service.releases != self.table.releases:
                self._tables.append(await asyncio.to_thread(RoutingTable, service, self._routings))
                return_freed_memory()
            self.service = service
