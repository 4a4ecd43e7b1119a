"""The deployment that answers for a group of domains."""

import asyncio
import logging
import math
from functools import partial

import numpy as np
from ray import serve

from cl_ray.config.serve import ReplicaSettings
from cl_ray.core.errors import StoreError
from cl_ray.graphs.runtimes import choose_runtime
from cl_ray.serving.loaded import ExpertSet, QueuedFrame, answer_batch, cause_of
from cl_ray.serving.messages import Group, Recipe, Reply, TrialResult
from cl_ray.serving.releases import SavedReleases
from cl_ray.serving.resources import ThreadPools, node_cores, reserved_hardware, return_freed_memory
from cl_ray.store import Store

MOST_SHARED_CORES = 8
MOST_FRAME_CORES = 4
"""For one frame in a compiled graph. More cores do more good on further frames."""
GPU_BATCH = 8
TIDY_SECONDS = 10

logger = logging.getLogger("ray.serve")


class ExpertReplica:
    """Each request names its recipe, so a replica that started while the set changed still answers rightly."""

    async def __init__(  # type: ignore[misc]
        self, location: str, group: Group, first: list[Recipe], saved: SavedReleases, settings: ReplicaSettings
    ) -> None:
        """`first` is what to load while the application has nothing in service yet."""
        self._saved, self._app = saved, serve.get_replica_context().app_name
        hardware = reserved_hardware(group.gpus, "serve.gpus", settings.precision)
        cores = max(1, int(settings.cpus or min(node_cores(), MOST_SHARED_CORES))) if hardware.is_cpu else 1
        streams = math.ceil(cores / MOST_FRAME_CORES)
        runtime = choose_runtime(hardware, settings.backend, cores // streams, streams)
        self._experts = ExpertSet(Store(location), hardware, runtime, shared=group.domain is None)
        self._threads = ThreadPools(cores)

        # No request waits for company: a batch is whatever queued up while the last one ran.
        @serve.batch(
            max_batch_size=settings.batch_size or (1 if hardware.is_cpu else GPU_BATCH),
            batch_wait_timeout_s=0,
            max_concurrent_batches=cores,
        )
        async def batched(jobs: list[QueuedFrame]) -> list[Reply | Exception]:
            return await self._threads.run(partial(answer_batch, jobs), alone=all(job.alone for job in jobs))

        self._batched = batched
        # A replica that can answer for no domain, as while the store is away, must not take requests from the others.
        problems = [result.problem for result in (await self.try_out(self._in_service() or first)).values()]
        if all(problems):
            raise StoreError(problems[0])
        self._tidying = asyncio.create_task(self._tidy())

    async def try_out(self, recipes: list[Recipe]) -> dict[Recipe, TrialResult]:
        """In a thread of its own, so that predictions go on."""
        results = await asyncio.to_thread(self._experts.try_out, recipes)
        return_freed_memory()
        return results

    async def predict(self, recipe: Recipe, frame: np.ndarray, confidence: float | None, alone: bool) -> Reply:
        """`alone` says that the router holds no other request."""
        try:
            loaded = self._experts.get(recipe) or await asyncio.to_thread(self._experts.load, recipe)
        except Exception as error:
            raise StoreError(f"The expert for {recipe.domain} cannot be loaded: {cause_of(error)}") from error
        outcome = await self._batched(QueuedFrame(loaded, frame, confidence, alone))
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _in_service(self) -> list[Recipe]:
        return [release.recipe for release in self._saved.read().values() if release.app == self._app]

    async def _tidy(self) -> None:
        while True:
            await asyncio.sleep(TIDY_SECONDS)
            try:
                self._experts.keep(set(await asyncio.to_thread(self._in_service)))
            except Exception as error:
                logger.warning(f"Keeping every loaded expert: {error}")
