"""The experts in one replica's memory. Those on one frozen network hold it once."""

import threading
import time
import traceback
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cl_ray.core.errors import ClRayError, redact
from cl_ray.core.hardware import Hardware
from cl_ray.graphs.runtimes import Runtime
from cl_ray.inference.experts import CompiledExpert, open_expert
from cl_ray.inference.pictures import png
from cl_ray.models.base import Expert, in_groups
from cl_ray.models.kinds import kind_of
from cl_ray.serving.messages import Recipe, Reply, TrialResult
from cl_ray.store import Network, Store, Version
from cl_ray.store.records import digest_of

TRIAL_SHAPE = (360, 480, 3)
UNUSED_SECONDS = 30
"""Routers may still ask for a version just after it has been replaced."""


@dataclass
class LoadedExpert:
    expert: Expert
    network: Network
    last_used: float
    tried: bool = False


class QueuedFrame(NamedTuple):
    loaded: LoadedExpert
    frame: np.ndarray
    confidence: float | None = None
    alone: bool = False
    """The router holds no other request."""


class ExpertSet:
    def __init__(self, store: Store, hardware: Hardware, runtime: Runtime | None = None, shared: bool = False) -> None:
        self._store, self._hardware, self._runtime, self._shared = store, hardware, runtime, shared
        self._experts: dict[Recipe, LoadedExpert] = {}
        self._loading = threading.Lock()

    def get(self, recipe: Recipe) -> LoadedExpert | None:
        if loaded := self._experts.get(recipe):
            loaded.last_used = time.monotonic()
        return loaded

    def load(self, recipe: Recipe) -> LoadedExpert:
        with self._loading:
            if loaded := self.get(recipe):
                return loaded
            version = self._store.version(recipe.digest)
            if version.router_part:
                # A damaged part must fail this version here, before any router tries it.
                self._store.objects.get(version.router_part)
            classes = [self._store.version(digest) for digest in recipe.class_digests]
            expert = self._open(version, classes)
            self._experts[recipe] = loaded = LoadedExpert(expert, version.networks[0], time.monotonic())
            return loaded

    def try_out(self, recipes: Sequence[Recipe]) -> dict[Recipe, TrialResult]:
        """Load each recipe, and have it answer a frame, which also pays for the choice of kernels. Among experts
        that differ only in their weights one frame does for all, so fifty start almost as fast as one."""
        results: dict[Recipe, TrialResult] = {}
        working: set[str] = set()
        for recipe in recipes:
            try:
                loaded = self.load(recipe)
                design = _design(loaded)
                if not loaded.tried and design not in working:
                    loaded.expert.predict([np.zeros(TRIAL_SHAPE, np.uint8)])
                    working.add(design)
                loaded.tried = True
                results[recipe] = TrialResult(loaded.expert.classes)
            except Exception as error:
                self._experts.pop(recipe, None)
                results[recipe] = TrialResult(problem=cause_of(error))
        return results

    def keep(self, recipes: Collection[Recipe]) -> None:
        """Forget the others, once no one has asked for them for a while."""
        for recipe, loaded in list(self._experts.items()):
            if recipe not in recipes and time.monotonic() - loaded.last_used > UNUSED_SECONDS:
                self._experts.pop(recipe, None)

    def _open(self, version: Version, classes: list[Version]) -> Expert:
        """Experts that share replicas compile only what they share, unless the back end was asked for by name."""
        if not (self._shared and self._runtime) or self._runtime.required:
            return open_expert(version, classes, self._store.objects, self._hardware, self._runtime)
        expert = open_expert(version, classes, self._store.objects, self._hardware)
        kind_of(version.networks[0]).compile_base(expert, self._runtime)
        return expert


def answer_batch(jobs: Sequence[QueuedFrame]) -> list[Reply | Exception]:
    """A batch that fails, as for lack of memory, runs again frame by frame, so that only the culprit fails."""
    try:
        return list(in_groups(jobs, lambda job: job.confidence, _answer))
    except Exception as error:
        # The traceback would keep the failed batch's tensors in memory.
        traceback.clear_frames(error.__traceback__)
        if len(jobs) == 1:
            return [error]
    return [answer_batch([job])[0] for job in jobs]


def cause_of(error: BaseException) -> str:
    return redact(str(error) if isinstance(error, ClRayError) else f"{type(error).__name__}: {error}")


def _answer(jobs: list[QueuedFrame]) -> list[Reply]:
    experts, frames = [job.loaded.expert for job in jobs], [job.frame for job in jobs]
    if len(jobs) == 1 or any(isinstance(expert, CompiledExpert) for expert in experts):
        answers = [job.loaded.expert.predict([job.frame], job.confidence)[0] for job in jobs]
    else:
        answers = kind_of(jobs[0].loaded.network).predict_together(experts, frames, jobs[0].confidence)
    return [Reply(mask=png(one)) if isinstance(one, np.ndarray) else Reply(detections=one) for one in answers]


def _design(loaded: LoadedExpert) -> str:
    network = loaded.network
    return digest_of([network.kind, network.architecture, network.preprocessing, len(loaded.expert.classes)])
