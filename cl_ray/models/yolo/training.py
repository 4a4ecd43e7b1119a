"""Training a branch of a frozen detector."""

import cl_ray.models.yolo.offline  # noqa: F401
from cl_ray.models.base import Trained
from cl_ray.models.yolo.expert import YoloExpert

# isort: split
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, distributed, nn
from ultralytics.utils.loss import v8DetectionLoss

from cl_ray.config import TrainSettings
from cl_ray.core.resizing import round_up
from cl_ray.data.examples import Split
from cl_ray.engine.batches import Batch
from cl_ray.engine.jobs import Result, Session
from cl_ray.engine.loop import fit
from cl_ray.engine.schedule import Schedule
from cl_ray.models.base import TrainSpec
from cl_ray.models.scoring import interim_score
from cl_ray.models.yolo.augmentation import mosaics
from cl_ray.models.yolo.branch import Branch
from cl_ray.models.yolo.network import Detector, Raw, freeze
from cl_ray.store import Network, Objects


class BranchLoss(nn.Module):
    def __init__(self, branch: Branch, session: Session) -> None:
        super().__init__()
        self.branch, self.base = branch, Detector.load(branch.base, session.store.objects)
        freeze(self.base, session.hardware)
        head = SimpleNamespace(
            stride=torch.tensor(branch.head.strides), nc=len(branch.classes), reg_max=branch.head.bins
        )
        gains = SimpleNamespace(box=7.5, cls=0.5, dfl=1.5)
        self.criterion = v8DetectionLoss(SimpleNamespace(args=gains, model=[head], parameters=self.base.parameters))

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(self.outputs(batch["images"]), batch)

    def outputs(self, images: Tensor) -> Raw:
        tower, head = self.branch.context, self.base.head
        with torch.no_grad():
            maps = self.base.maps(images, None if tower else self.branch.first_layer)
            context = head.hidden([maps[index] for index in head.sources], tower) if tower else ()
        return self.branch(maps, context)

    def loss(self, raw: Raw, batch: Batch) -> Tensor:
        with torch.autocast(raw.boxes.device.type, enabled=False):
            # The loss takes only shapes from `feats`, but also their dtype, in which bf16 would round the anchors.
            shapes = [maps[:1, :1].float() for maps in raw.hidden["box"]]
            outputs = {"boxes": raw.boxes.float(), "scores": raw.scores.float(), "feats": shapes}
            return self.criterion.loss(outputs, batch)[0].sum()


def agreed(session: Session, value: Any) -> Any:
    """The first worker's value. Each worker has its own BatchNorm statistics, and might decide otherwise."""
    shared = [value]
    if session.workers > 1:
        distributed.broadcast_object_list(shared)
    return shared[0]


def score_branch(session: Session, branch: Branch, split: Split) -> float:
    def reload(objects: Objects) -> YoloExpert:
        return YoloExpert(branch.save(objects), objects, session.hardware)

    return interim_score(reload, session.store.objects, split)


def fit_branch(
    session: Session,
    branch: Branch,
    splits: tuple[Split, Split],
    settings: TrainSettings,
    schedule: Schedule,
    stage: str = "",
    objective: Callable[[Branch, Session], nn.Module] = BranchLoss,
) -> Result:
    """`splits` are the training and the held-out examples."""
    stride = max(branch.head.strides)
    size = round_up(branch.base.preprocessing["long_side"], stride)
    batches = mosaics(splits[0], settings, size, schedule.steps)
    branch.to(session.hardware.device)
    score = None if stage else lambda: score_branch(session, branch, splits[1])
    return fit(objective(branch, session), batches, schedule, session, stage=stage, score=score)


def train(
    session: Session,
    spec: TrainSpec,
    start: Network | None,
    objective: Callable[[Branch, Session], nn.Module] = BranchLoss,
) -> Trained:
    """A branch for all of `spec`'s classes, with nothing to guard what the base knew: the baselines' way."""
    assert spec.base
    objects, settings = session.store.objects, spec.settings
    torch.manual_seed(settings.seed)
    branch = Branch(spec.base, Detector.load(spec.base, objects), spec.train.classes, spec.expert.depth, None)
    if start and start.base:
        branch.inherit(Branch.load(start, objects))
    schedule = Schedule.of(settings)
    facts = fit_branch(session, branch, (spec.train, spec.validation), settings, schedule, objective=objective)
    return Trained(branch.save(objects), facts)
