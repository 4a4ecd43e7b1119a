"""Running a sweep's trials on Ray Tune.

Each trial is the product's own job, with no Ray Train around it. A sweep resumes from its own record and its jobs'
checkpoints, not through `Tuner.restore`: that unpickles the folder, lags behind the trials, and keeps the resources and
the number of trials that the first run had.
"""

import logging
import math
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import ray
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from cl_ray.core.errors import ClRayError, OutOfGpuMemory
from cl_ray.distributed.capacity import Capacity, Share
from cl_ray.distributed.nodes import provide
from cl_ray.distributed.runtime import environment
from cl_ray.distributed.visibility import require_shared
from cl_ray.distributed.worker import claim_hardware
from cl_ray.engine.display import Display
from cl_ray.engine.jobs import Job, Progress, Session, execute, own_failure, saved_result
from cl_ray.io import files
from cl_ray.io.writing import delete
from cl_ray.metrics import headline
from cl_ray.store import Store
from cl_ray.tasks.tune.sweep import Sweep
from cl_ray.tasks.tune.trial import QUARTERS, Trial

SWITCHES = ("TUNE_DISABLE_AUTO_CALLBACK_LOGGERS", "TUNE_DISABLE_SIGINT_HANDLER", "TUNE_DISABLE_STRICT_METRIC_CHECKING")


@dataclass(frozen=True)
class TrialAssignment:
    job: Job
    store: Store
    share: Share
    checkpoint_seconds: float
    scores: dict[int, float]
    """Those that it had reached when its sweep was killed."""


def run_trial(config: dict[str, Any]) -> None:
    """A trial that ASHA stops ends inside `report`. Its own failure is reported, since a restart would repeat it."""
    assignment: TrialAssignment = ray.get(config["assignment"])
    reached, since = 0, time.monotonic()

    def report(quarter: int, score: float | None) -> None:
        nonlocal reached, since
        if quarter > reached:
            tune.report({"quarter": quarter, "score": score, "seconds": time.monotonic() - since})
            reached, since = quarter, time.monotonic()

    for quarter, score in assignment.scores.items():
        report(quarter, score)
    try:
        session = Session(
            assignment.store,
            assignment.job,
            hardware=claim_hardware(assignment.share),
            checkpoint_seconds=assignment.checkpoint_seconds,
            on_score=lambda share, score: report(math.ceil(share * QUARTERS), score),
        )
        result = saved_result(session.store, session.job) or execute(session, {})
    except Exception as error:
        failure = own_failure(error)
        tune.report({"error": str(failure or repr(error)), "out_of_memory": isinstance(failure, OutOfGpuMemory)})
    else:
        report(QUARTERS, headline(result["metrics"]))


class SweepSearcher(Searcher):
    """Hands Tune the sweep's trials, and records what becomes of them."""

    def __init__(self, sweep: Sweep, share: Share, display: Display) -> None:
        super().__init__(metric="score", mode="max")
        self.sweep, self.share, self.display = sweep, share, display
        self._pending, self._running = sweep.pending(), dict[str, Trial]()
        self.needs_whole_gpus = False
        """A trial ran out of memory on its share of a GPU. It stays unfinished, and no other is begun."""

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher for a restore that is never asked of it.

    def suggest(self, trial_id: str) -> dict[str, Any] | str:
        for trial in () if self.needs_whole_gpus else self._pending:
            self._running[trial_id] = trial
            self.display.start(trial.name)
            try:
                job = self.sweep.prepare(trial)
            except ClRayError as error:  # Values that each passed the check may still not go together.
                self._end(trial_id, str(error))
                continue
            seconds = self.sweep.space.config.resources.checkpoint_seconds
            return {"assignment": ray.put(TrialAssignment(job, self.sweep.store, self.share, seconds, trial.scores))}
        return Searcher.FINISHED

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        trial = self._running[trial_id]
        if "score" in result and (quarter := result["quarter"]) not in trial.scores:
            trial.scores[quarter], trial.seconds = result["score"], trial.seconds + result["seconds"]
            self.sweep.save()
            self.display.update(Progress(trial.name, quarter, QUARTERS, stage=f"score {trial.score:.1f} at"))

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        self.on_trial_result(trial_id, result or {})
        if (result or {}).get("out_of_memory") and self.share.gpus < 1:
            self.needs_whole_gpus = True
            return
        self._end(trial_id, "its worker kept dying." if error else (result or {}).get("error"))

    def _end(self, trial_id: str, error: str | None) -> None:
        self.sweep.end(trial := self._running.pop(trial_id), error)
        self.display.finish(trial.name, bool(error), f"{trial.status}, score {trial.score or 0:.1f}")


def run_trials(sweep: Sweep, progress: bool) -> None:
    resources = sweep.space.config.resources.model_copy(update={"workers": 1})
    most = min(sweep.remaining, sweep.settings.parallel)
    capacity = provide(resources, most, progress)
    read = sweep.space.entry(sweep.space.config).model_dump(include={"data", "labels", "negatives"}, exclude_none=True)
    require_shared(read.values(), [sweep.out])
    sweep.begin()
    if not _search(sweep, capacity, capacity.share(resources, most), progress):
        _search(sweep, capacity, capacity.share(resources.model_copy(update={"gpus": 1}), most), progress)
    delete(sweep.store.objects.folder)


def _search(sweep: Sweep, capacity: Capacity, share: Share, progress: bool) -> bool:
    """Whether `share` was enough for all the trials."""
    fs, path = files.filesystem(folder := f"{sweep.store.location}/ray")
    with _quiet(), Display(sweep.pending_names(), progress) as display:
        searcher = SweepSearcher(sweep, share, display)
        tune.Tuner(
            tune.with_resources(run_trial, {"cpu": share.cpus, "gpu": share.gpus}),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=_asha(sweep.ended) if sweep.settings.early_stopping else None,
                num_samples=sweep.remaining,
                max_concurrent_trials=min(sweep.remaining, sweep.settings.parallel, capacity.most_at_once(share)),
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="trials",
                storage_path=path,
                storage_filesystem=PyFileSystem(FSSpecHandler(fs)) if files.is_remote(folder) else None,
                failure_config=tune.FailureConfig(max_failures=sweep.space.config.resources.retries),
                verbose=0,
            ),
        ).fit()
    delete(folder)
    return not searcher.needs_whole_gpus


def _asha(ended: list[Trial]) -> ASHAScheduler:
    """With the scores of earlier runs on its rungs."""
    scheduler = ASHAScheduler("quarter", "score", "max", max_t=QUARTERS, reduction_factor=2)
    for trial in ended:
        scheduler.on_trial_add(None, stand_in := SimpleNamespace(trial_id=trial.name))
        for quarter, score in trial.scores.items():
            scheduler.on_trial_result(None, stand_in, {"quarter": quarter, "score": score})
    return scheduler


@contextmanager
def _quiet() -> Iterator[None]:
    """Tune sets its logger's level itself, so it is the handlers that are kept from its records."""
    logger = logging.getLogger("ray.tune")
    before, logger.propagate, logger.handlers = (logger.propagate, logger.handlers), False, [logging.NullHandler()]
    try:
        with warnings.catch_warnings(), environment({**dict.fromkeys(SWITCHES, "1"), "RAY_AIR_NEW_OUTPUT": "0"}):
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.propagate, logger.handlers = before
