"""Jobs, a sweep and a prediction on a cluster whose GPUs are only declared, so that the workers stand in for them."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import cl_ray
from cl_ray.config import Resources
from cl_ray.data.scenes import CLASSES
from cl_ray.distributed.runtime import job_environment
from cl_ray.distributed.train import RayRunner
from cl_ray.engine.jobs import Job, Work
from cl_ray.store import Store

SMALL_STORE = Path(__file__).parents[1] / "fixtures/format-1/adopted/store"
UNPATCHED = 0.75
"""A job with this share looks for a real GPU."""


def stand_in_for_gpus():
    """In each worker. Trials and predictions need a whole GPU's memory, and a trial's score is the GPUs that it had."""
    import ray

    from cl_ray.core.hardware import CPU, Hardware
    from cl_ray.engine import jobs

    def reserved(gpus, setting, real=Hardware.reserved):
        if gpus == UNPATCHED:
            return real(gpus, setting)
        if gpus < 1 and setting == "--gpus":
            raise RuntimeError("CUDA error: out of memory")
        return CPU

    def execute(session, needs, real=jobs.execute):
        if not session.job.name.startswith("trial"):
            return real(session, needs)
        if (gpus := ray.get_runtime_context().get_assigned_resources()["GPU"]) < 1:
            raise RuntimeError("CUDA error: out of memory")
        return {"metrics": {"miou": gpus}}

    Hardware.reserved, jobs.execute = reserved, execute


@dataclass(frozen=True)
class Probe(Work):
    folder: Path
    together: int = 1
    """It ends once this many have begun."""
    memory: float = 0
    """In GPUs."""

    def run(self, session, needs):
        import time

        import ray
        import torch

        context = ray.get_runtime_context()
        gpus = context.get_assigned_resources()["GPU"]
        if gpus < self.memory:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
        (self.folder / session.job.key).touch()
        while len(list(self.folder.iterdir())) < self.together:
            time.sleep(0.1)
        return {"gpus": gpus, "place": [context.get_node_id(), *ray.get_gpu_ids()]}

    def recipe(self):
        return self.together, self.memory


def main(address, folder, day):
    import ray

    def run(asked, probes):
        jobs = [Job.of(name, probe, name) for name, probe in probes.items()]
        with RayRunner(address, asked) as runner:
            runner.check(jobs)
            return {job.name: outcome for job, outcome in runner.run(jobs, Store(folder / "store"))}

    (begun := folder / "begun").mkdir()
    ray.init(address, runtime_env={**job_environment(), "worker_process_setup_hook": stand_in_for_gpus})
    outcomes = run(Resources(), {name: Probe(begun, together=4) for name in "abcd"})
    outcomes |= run(Resources(gpus=0.25), {"large": Probe(begun, memory=1), "huge": Probe(begun, memory=2)})
    outcomes |= run(Resources(gpus=UNPATCHED), {"unusable": Probe(begun)})
    config = {
        "store": folder / "store",
        "classes": CLASSES,
        "domains": {"day": {"data": day}},
        "resources": {"gpus": 0.5},
    }
    config |= {"expert": {"arch": "fpn", "encoder": "tu-test_resnet", "pretrained": False}}
    config |= {"tune": {"parallel": 1, "early_stopping": False, "space": {"train.lr": [0.1, 0.2]}}}
    outcomes["trials"] = cl_ray.tune(config, out=folder / "sweep")["trials"]
    options = {"out": folder / "predicted", "gpus": 0.5, "backend": "torch"}
    outcomes["frames"] = cl_ray.predict(SMALL_STORE, SMALL_STORE.with_name("frames"), **options).frames
    (folder / "outcomes.json").write_text(json.dumps(outcomes, default=str))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
