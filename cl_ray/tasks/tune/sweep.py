"""A sweep and its record, in a work store under --out that is named after all that decides its results."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace

from cl_ray.config import Config
from cl_ray.core.errors import ClRayError
from cl_ray.engine.jobs import Job, job_key
from cl_ray.io import files
from cl_ray.io.writing import delete, discard, require_own, write
from cl_ray.store import Store
from cl_ray.tasks.tune.planning import TrialPlanner
from cl_ray.tasks.tune.search import Search
from cl_ray.tasks.tune.space import Space
from cl_ray.tasks.tune.trial import QUARTERS, Trial

WORK = ".sweeps"
OUTPUTS = {"table": "trials.parquet", "plot": "trials.png", "config": "best.yaml"}


class Sweep:
    """Making one checks the whole space and the data, and writes nothing."""

    def __init__(self, config: Config, out: str) -> None:
        if f"{out}/".startswith(f"{config.store}/"):
            raise ClRayError(f"{out} is in the config's store, which a sweep leaves untouched. Choose another --out.")
        require_own(out, "tune", WORK, OUTPUTS.values())
        self.out, self.settings, self.space = out, config.tune, Space(config)
        self.planner = TrialPlanner(self.space)
        self.search = Search(self.space, self.planner.defaults())
        probed = [self.planner.plan(point).job.key for point in self.space.probes()]
        # The number of trials stays out, so that raising it extends a sweep.
        rules = self.settings.model_dump(mode="json", exclude={"trials", "parallel"})
        self.store = Store(f"{out}/{WORK}/{job_key(self.space.target, rules, probed)}")
        self._record = f"{self.store.location}/trials.json"
        self.trials = _read(self._record) if files.exists(self._record) else []

    @property
    def remaining(self) -> int:
        return len(self.pending_names())

    @property
    def ended(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.status != "running"]

    def begin(self) -> None:
        """An earlier sweep's outputs must not pass for this one's. Running that sweep again writes them anew."""
        self.save()
        for name in OUTPUTS.values():
            discard(f"{self.out}/{name}")

    def pending_names(self) -> list[str]:
        unborn = [Trial(index + 1, {}) for index in range(len(self.trials), self.search.budget)]
        return [trial.name for trial in (*self.trials, *unborn) if trial.status == "running"]

    def pending(self) -> Iterator[Trial]:
        """Those that were cut short, and then new ones, each chosen only when it is asked for."""
        yield from [trial for trial in self.trials if trial.status == "running"]
        while len(self.trials) < self.search.budget:
            self.trials.append(Trial(len(self.trials) + 1, self.search.next(self.trials)))
            self.save()
            yield self.trials[-1]

    def prepare(self, trial: Trial) -> Job:
        planned = self.planner.plan(trial.point)
        self.planner.supply(planned, self.store.objects)
        return replace(planned.job, name=trial.name, key=job_key(trial.number))

    def end(self, trial: Trial, error: str | None = None) -> None:
        trial.status = "failed" if error else "completed" if QUARTERS in trial.scores else "stopped"
        trial.error = error
        self.save()
        delete(f"{self.store.jobs}/{job_key(trial.number)}")

    def save(self) -> None:
        write(self._record, json.dumps([asdict(trial) for trial in self.trials]).encode())

    def forget(self) -> None:
        delete(self.store.location)


def _read(record: str) -> list[Trial]:
    trials = [Trial(**fields) for fields in json.loads(files.read_bytes(record))]
    return [replace(trial, scores={int(quarter): s for quarter, s in trial.scores.items()}) for trial in trials]
