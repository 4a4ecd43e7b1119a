"""Whether this machine can learn and predict: a few real steps of each kind of expert, on generated scenes."""

import platform
import time
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from cl_ray.config import load_config
from cl_ray.core.errors import ClRayError
from cl_ray.core.hardware import CPU, Hardware
from cl_ray.core.results import Answer
from cl_ray.data.scenes import CLASSES, generate_scene, write_scenes
from cl_ray.engine.jobs import InProcess, Progress, own_failure
from cl_ray.io.scratch import scratch_folder
from cl_ray.learning.learn import LIBRARIES, LearnOptions, learn
from cl_ray.learning.planning import make_plan
from cl_ray.models.base import ExpertKind
from cl_ray.models.kinds import KINDS, load_expert

BATCH, SIZE = 2, (128, 96)
CPU_STEPS, GPU_STEPS = 3, 30
LEAST_AGREEMENT = 80
"""A network that has hardly learned is full of near ties, which half precision breaks. A faulty device is far below."""


@dataclass(frozen=True)
class KindReport:
    kind: str
    training_speed: float | None = None
    """Images a second."""
    prediction_ms: float | None = None
    agreement: float | None = None
    """With the CPU in fp32, in percent: of a mask's pixels, or of the best detections' scores."""


@dataclass
class MachineReport:
    host: str
    versions: dict[str, str] = field(default_factory=dict)
    device: str | None = None
    precision: str | None = None
    kinds: list[KindReport] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Each with its remedy."""


def versions() -> dict[str, str]:
    """Of what is installed. cl-ray's own is left out: a cluster's nodes get the sender's copy."""
    installed = {name: found.version for name in LIBRARIES for found in metadata.distributions(name=name)}
    return {"python": platform.python_version(), **{name: each for name, each in installed.items() if name != "cl-ray"}}


def examine(hardware: Hardware) -> MachineReport:
    report = MachineReport(platform.node(), versions(), hardware.model, str(hardware.dtype).removeprefix("torch."))
    for kind in KINDS.values():
        try:
            with scratch_folder() as folder:
                report.kinds.append(found := _try_out(kind, hardware, folder))
        except Exception as error:
            failure = own_failure(error) or f"{type(error).__name__}: {error}. Install cl-ray in a new environment."
            report.kinds.append(KindReport(kind.name))
            report.problems.append(f"{kind.name} experts do not work: {failure}")
        else:
            if not (found.agreement or 0) >= LEAST_AGREEMENT:
                report.problems.append(
                    f"{kind.name} experts answer differently on {report.device} in {report.precision} than on the CPU "
                    "in fp32. Update the GPU's driver, or use --precision fp32 and resources.gpus=0."
                )
    return report


def _try_out(kind: ExpertKind, hardware: Hardware, folder: Path) -> KindReport:
    steps: dict[int, float] = {}

    def listen(progress: Progress) -> None:
        if progress.loss is not None:
            steps[progress.step] = time.perf_counter()

    plan = make_plan(load_config(_config(kind, folder, CPU_STEPS if hardware.is_cpu else GPU_STEPS)))
    learn(plan, InProcess(hardware, listen), LearnOptions(force=True))
    if len(steps) < 2:
        raise ClRayError("it took no training steps.")
    # The first step is left out, since it warms the device up.
    speed = BATCH * (len(steps) - 1) / (steps[max(steps)] - steps[min(steps)])

    network = plan.store.live(plan.store.manifest(), "domain")["day"].networks[0]
    expert, reference = (load_expert(network, plan.store.objects, each) for each in (hardware, CPU.in_fp32()))
    frames = [generate_scene("day", 0, SIZE).image]
    agreement = _agreement(*(each.predict(frames, 1e-6)[0] for each in (expert, reference)))
    started = time.perf_counter()
    expert.predict(frames)
    return KindReport(kind.name, speed, 1000 * (time.perf_counter() - started), agreement)


def _config(kind: ExpertKind, folder: Path, steps: int) -> dict[str, Any]:
    """The kind's network has random weights, so that none is downloaded."""
    expert: dict[str, Any] = {"arch": next(iter(kind.architectures), "deeplabv3plus"), "pretrained": False}
    if kind.name == "shared":
        expert["encoder"] = "test_vit"  # A full-sized one would take a minute to compile, and fill the cache.
    if kind.name == "yolo":
        from cl_ray.models.yolo.adoption import write_untrained

        expert["weights"] = write_untrained("yolo11n.yaml", ("car", "person"), folder / "base.pt")
    data = write_scenes(folder / "day", "day", train=6, val=1, size=SIZE, task=kind.task)
    return {
        "store": folder / "store",
        "task": kind.task,
        "expert": expert,
        "train": {"steps": steps, "batch_size": BATCH, "image_size": min(SIZE)},
        "domains": {"day": {"data": data}},
        **({"classes": CLASSES} if kind.task == "segmentation" else {}),
    }


def _agreement(ours: Answer, theirs: Answer) -> float:
    if isinstance(ours, np.ndarray) or isinstance(theirs, np.ndarray):
        return 100 * float(np.mean(ours == theirs))
    low, high = sorted(max((found.score for found in answer), default=0.0) for answer in (ours, theirs))
    return 100 * low / high if high else 100.0
