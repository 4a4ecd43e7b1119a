"""The deployment that answers for one domain."""

import asyncio
from functools import partial
from typing import NamedTuple

import numpy as np
from ray import serve

from cl_ray.config.serve import ReplicaSettings
from cl_ray.core.hardware import Hardware
from cl_ray.data import read_image
from cl_ray.inference.experts import open_expert
from cl_ray.inference.pictures import png
from cl_ray.models.base import in_groups
from cl_ray.serving.messages import Recipe, Reply
from cl_ray.serving.threads import ThreadPools, node_cores
from cl_ray.store import Store

MOST_SHARED_CORES = 8
GPU_BATCH = 8


class QueuedFrame(NamedTuple):
    frame: np.ndarray
    confidence: float | None
    alone: bool


class ExpertReplica:
    async def __init__(self, location: str, recipe: Recipe, settings: ReplicaSettings) -> None:  # type: ignore[misc]
        store = Store(location)
        version = store.version(recipe.digest)
        if version.router_part:
            # A damaged part must fail this version here, before any router tries it.
            store.objects.get(version.router_part)
        classes = [store.version(digest) for digest in recipe.class_digests]
        hardware = Hardware.detect(settings.precision)
        self._expert = open_expert(version, classes, store.objects, hardware)

        on_cpu = hardware.is_cpu
        cores = max(1, int(settings.cpus or min(node_cores(), MOST_SHARED_CORES))) if on_cpu else 1
        self._threads = ThreadPools(cores)

        # No request waits for company: a batch is whatever queued up while the last one ran.
        @serve.batch(
            max_batch_size=settings.batch_size or (1 if on_cpu else GPU_BATCH),
            batch_wait_timeout_s=0,
            max_concurrent_batches=cores,
        )
        async def batched(jobs: list[QueuedFrame]) -> list[Reply | Exception]:
            return await self._threads.run(partial(self._run, jobs), alone=all(job.alone for job in jobs))

        self._batched = batched
        # The first frame pays for the choice of kernels, and shows that the version works.
        await self._threads.run(
            partial(self._answer, [QueuedFrame(np.zeros((360, 480, 3), np.uint8), None, True)]), alone=False
        )

    async def classes(self) -> tuple[str, ...]:
        return self._expert.classes

    async def predict(self, image: bytes, confidence: float | None, alone: bool) -> Reply:
        """`alone` says that the router holds no other request. A bad image fails here, before it joins a batch."""
        outcome = await self._batched(QueuedFrame(await asyncio.to_thread(read_image, image), confidence, alone))
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _run(self, jobs: list[QueuedFrame]) -> list[Reply | Exception]:
        """A batch that fails, as for lack of memory, runs again frame by frame, so that only the culprit fails."""
        try:
            return list(in_groups(jobs, lambda job: job.confidence, self._answer))
        except Exception as error:
            return [error] if len(jobs) == 1 else [self._run([job])[0] for job in jobs]

    def _answer(self, jobs: list[QueuedFrame]) -> list[Reply]:
        results = self._expert.predict([job.frame for job in jobs], jobs[0].confidence)
        return [
            Reply(job.frame.shape[1], job.frame.shape[0], mask=png(result))
            if isinstance(result, np.ndarray)
            else Reply(job.frame.shape[1], job.frame.shape[0], detections=result)
            for job, result in zip(jobs, results, strict=True)
        ]
