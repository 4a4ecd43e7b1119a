"""The one deployment that knows what is in service. Routers carry on without it while it restarts."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from prometheus_client import Metric
from ray import serve

from cl_ray.config.serve import ServeSettings
from cl_ray.core.results import Route
from cl_ray.inference.routing import Cameras
from cl_ray.serving import apps
from cl_ray.serving.messages import RouterStatus, Service
from cl_ray.serving.rollout import Rollout

SILENCE_SECONDS = 15
"""A router that has not reported for this long is gone."""
REPORT_SECONDS = 5
"""How long a router's report is held for an answer while there is no news."""
STEP_SECONDS = 6
"""The time between steps while the store stays the same. They count replicas, and delete what is unused."""
BUSY_SECONDS = 0.2
"""The time between steps while an expert starts, and between reports during a drain."""

logger = logging.getLogger("ray.serve")


class Reconciler:
    async def __init__(self, store: str, settings: ServeSettings) -> None:  # type: ignore[misc]
        self._rollout = Rollout(store, settings)
        self._cameras = Cameras()
        self._service: Service | None = None
        self._reports: dict[str, tuple[float, RouterStatus]] = {}
        self._told: dict[str, Service | None] = {}
        self._news = asyncio.Event()
        self._draining = False
        self._born = time.monotonic()
        self._following = asyncio.create_task(self._follow(settings.poll_seconds))

    async def service(self) -> Service | None:
        """None until every domain has first started or failed: a router among some of them would answer wrongly."""
        return self._service and replace(self._service, draining=self._draining)

    async def sync(self, router: str, report: RouterStatus) -> tuple[Service | None, list[Metric]]:
        """Take a router's report, and give it what is in service and the other routers' metrics."""
        self._note(router, report)
        if self._told.get(router) == await self.service():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), BUSY_SECONDS if self._draining else REPORT_SECONDS)
        self._note(router, report)
        self._told[router] = service = await self.service()
        others = [family for name, other in self._routers().items() if name != router for family in other.metrics]
        return service, others

    async def steady(self, camera: str, route: Route, domains: list[str]) -> Route:
        """A camera's frames reach any router, so its history is kept here."""
        return self._cameras.steady(camera, route, domains)

    async def drain(self) -> None:
        """Have the routers refuse new requests, and wait until they have answered the rest."""
        self._draining = True
        self._announce()
        while not all(report.drained for report in self._routers().values()):
            await asyncio.sleep(0.1)

    async def __del__(self) -> None:
        """The experts outlive a reconciler that is replaced, but not the application."""
        self._following.cancel()
        status = await _status()
        if status[serve.get_replica_context().app_name].status == "DELETING":
            apps.delete_all_but(set(), status)

    def _note(self, router: str, report: RouterStatus) -> None:
        """The router may also call whatever it is about to be offered."""
        offered = {release.app for release in self._service.releases.values()} if self._service else set()
        self._reports[router] = time.monotonic(), replace(report, apps=report.apps | offered)

    def _announce(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    def _routers(self) -> dict[str, RouterStatus]:
        self._reports = {name: r for name, r in self._reports.items() if time.monotonic() - r[0] < SILENCE_SECONDS}
        self._told = {name: told for name, told in self._told.items() if name in self._reports}
        return {name: report for name, (_, report) in self._reports.items()}

    async def _follow(self, seconds: float) -> None:
        next_step = 0.0
        while True:
            try:
                if time.monotonic() >= next_step or await asyncio.to_thread(self._rollout.is_behind):
                    next_step = time.monotonic() + STEP_SECONDS
                    await self._step()
            except Exception:
                logger.exception("The experts could not be brought into step with the store; trying again.")
            if is_busy := not self._service or self._service.starting:
                next_step = 0
            await asyncio.sleep(BUSY_SECONDS if is_busy else min(seconds, STEP_SECONDS))

    async def _step(self) -> None:
        status = await _status()
        service = await asyncio.to_thread(self._rollout.step, status)
        is_settled = not set(service.starting) - service.releases.keys() - service.problems.keys()
        if service != self._service and (self._service or is_settled):
            self._service = service
            self._announce()
        # A new reconciler does not know what the routers use until they have all had time to report.
        if time.monotonic() - self._born > SILENCE_SECONDS:
            used = (report.apps for report in self._routers().values())
            apps.delete_all_but(self._rollout.needed().union(*used), status)


async def _status() -> dict[str, Any]:
    return (await asyncio.to_thread(serve.status)).applications
