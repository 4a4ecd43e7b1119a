"""A unit of work that any process can run. Light to import: Ray's controllers unpickle these."""

import json
import platform
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

from pydantic_core import to_jsonable_python

from cl_ray.core.errors import ClRayError, OutOfGpuMemory
from cl_ray.core.hardware import CPU, Hardware, is_out_of_memory
from cl_ray.io import files
from cl_ray.io.remote import assuming_unchanged
from cl_ray.io.writing import delete, write
from cl_ray.store import Store
from cl_ray.store.records import digest_of, now

Result = dict[str, Any]


class Work(ABC):
    """What a job does. Subclasses are frozen dataclasses, and import their heavy libraries only inside `run`."""

    heavy: ClassVar[bool] = True
    """Light work gets a small share of the machine and never more than one worker."""

    @abstractmethod
    def run(self, session: "Session", needs: Mapping[str, Result]) -> Result:
        """`needs` holds the results of the jobs that this one waited for. JSON must be able to hold the result."""

    @abstractmethod
    def recipe(self) -> Any:
        """All but the data that decides the result: the version of the method, and every setting, defaults included."""

    @property
    def steps(self) -> int:
        """Optimiser steps. Work without any has one worker and no checkpoints, and starts as a plain task."""
        return 0

    def inputs(self) -> Sequence[str | bytes | None]:
        """One file from each place that it reads, which every node must be able to see."""
        return ()


@dataclass(frozen=True)
class Job:
    name: str
    key: str
    """16 hex digits that cover all that decides the result. A job with the same key resumes this one's work."""
    work: Work
    needs: Mapping[str, "Job"] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, work: Work, inputs: Any, needs: Mapping[str, "Job"] = {}) -> Self:
        """`inputs` identifies the data that the work reads, by its contents."""
        return cls(name, job_key(inputs, work.recipe(), {role: job.key for role, job in needs.items()}), work, needs)


def job_key(*parts: Any) -> str:
    return digest_of(to_jsonable_python(parts))[:16]


@dataclass(frozen=True)
class Progress:
    job: str
    step: int
    total: int
    loss: float | None = None
    stage: str = ""


@dataclass(frozen=True)
class Session:
    """What a running job has of its surroundings."""

    store: Store
    job: Job
    listener: Callable[[Progress], None] = lambda progress: None
    hardware: Hardware = CPU
    rank: int = 0
    workers: int = 1
    checkpoint_seconds: float = 20
    on_score: Callable[[float, float], None] | None = None
    """If set, training calls it at intervals with the share of the steps done and the held-out score."""

    def file(self, name: str) -> str:
        return job_file(self.store, self.job, name)

    def report(self, step: int, total: int, loss: float | None = None, stage: str = "") -> None:
        if self.rank == 0:
            self.listener(Progress(self.job.name, step, total, loss, stage))


class Runner(Protocol):
    def check(self, jobs: Sequence[Job]) -> None:
        """Raise if the jobs can never run. Nothing has been written yet."""

    def run(self, jobs: Sequence[Job], store: Store) -> Iterator[tuple[Job, Result | ClRayError]]:
        """Yield each job's outcome as it ends. Jobs come after those that they need."""


def job_file(store: Store, job: Job, name: str) -> str:
    return f"{store.jobs}/{job.key}/{name}"


def execute(session: Session, needs: Mapping[str, Result]) -> Result:
    """Run a job, and keep its result so that a rerun need not."""
    started = now()
    with assuming_unchanged():
        result = session.job.work.run(session, needs)
    run = {"started": started, "ended": now(), "host": platform.node(), "device": session.hardware.model}
    content = json.dumps({**result, "run": run})
    if session.rank == 0:
        write(session.file("result.json"), content.encode())
    return json.loads(content)


def saved_result(store: Store, job: Job) -> Result | None:
    location = job_file(store, job, "result.json")
    return json.loads(files.read_bytes(location)) if files.exists(location) else None


def forget(store: Store, jobs: Iterable[Job]) -> None:
    """Delete the jobs' checkpoints and results."""
    for job in jobs:
        delete(f"{store.jobs}/{job.key}")


def blocked(job: Job, outcomes: Mapping[str, Result | ClRayError]) -> ClRayError | None:
    failed = [need.name for need in job.needs.values() if isinstance(outcomes.get(need.key), ClRayError)]
    return ClRayError(f"it starts from {failed[0]}, which failed.") if failed else None


def attempt(session: Session, needs: Mapping[str, Result]) -> Result | ClRayError:
    try:
        return saved_result(session.store, session.job) or execute(session, needs)
    except Exception as error:
        if not (failure := own_failure(error)):
            raise
        return failure


def own_failure(error: Exception) -> ClRayError | None:
    """`error` as a job's outcome, if it is one that the user can act on."""
    if is_out_of_memory(error):
        return OutOfGpuMemory(
            "it ran out of GPU memory. Lower train.batch_size, or the size of the frames (train.image_size, "
            "expert.max_size), or split each batch among GPUs with resources.workers."
        )
    return error if isinstance(error, ClRayError) else None


@dataclass(frozen=True)
class InProcess:
    """Runs jobs one after another, with no Ray."""

    hardware: Hardware | None = None
    """Default: a GPU if there is one."""
    listener: Callable[[Progress], None] = lambda progress: None

    def check(self, jobs: Sequence[Job]) -> None:
        pass

    def run(self, jobs: Sequence[Job], store: Store) -> Iterator[tuple[Job, Result | ClRayError]]:
        outcomes: dict[str, Any] = {}
        hardware = self.hardware or Hardware.detect()
        for job in jobs:
            needs = {name: outcomes[need.key] for name, need in job.needs.items()}
            outcomes[job.key] = blocked(job, outcomes) or attempt(Session(store, job, self.listener, hardware), needs)
            yield job, outcomes[job.key]
