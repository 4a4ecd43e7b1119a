"""Training a branch of a frozen detector."""

from collections.abc import Callable
from types import SimpleNamespace

import torch
from torch import Tensor, nn
from ultralytics.utils.loss import v8DetectionLoss

from cl_ray import hardware
from cl_ray.config import TrainSettings
from cl_ray.experts.job import interim_score
from cl_ray.experts.yolo.augmentation import mosaics
from cl_ray.experts.yolo.branch import Branch
from cl_ray.experts.yolo.network import Detector, Raw, freeze
from cl_ray.resizing import round_up
from cl_ray.store import Network, Objects
from cl_ray.training.batches import Batch
from cl_ray.training.jobs import Result, Session
from cl_ray.training.lesson import Lesson, Split
from cl_ray.training.loop import fit
from cl_ray.training.schedule import Schedule

EPOCHS = 20
CONDITION_LEARNING_RATE = 2e-4
"""A condition's classes are mostly known to the base already, and a higher rate would unlearn them."""


class Objective(nn.Module):
    def __init__(self, branch: Branch, objects: Objects) -> None:
        super().__init__()
        self.branch, self.base = branch, Detector.load(branch.base, objects)
        freeze(self.base, "auto")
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


def fit_branch(
    session: Session,
    branch: Branch,
    splits: tuple[Split, Split],
    settings: TrainSettings,
    schedule: Schedule,
    stage: str = "",
    objective: Callable[[Branch, Objects], nn.Module] = Objective,
) -> Result:
    """`splits` are the training and the held-out examples."""
    objects, stride = session.store.objects, max(branch.head.strides)
    size = round_up(branch.base.preprocessing["long_side"], stride)
    batches = mosaics(splits[0], settings, size, schedule.steps)
    branch.to(hardware.default_device())
    score = None if stage else lambda: interim_score(branch.save, objects, splits[1])
    return fit(objective(branch, objects), batches, schedule, session, stage=stage, score=score)


def train(
    session: Session,
    lesson: Lesson,
    start: Network | None,
    objective: Callable[[Branch, Objects], nn.Module] = Objective,
) -> tuple[Network, Result]:
    """A condition's expert: a branch for the classes that its data labels. The frozen base keeps all the others."""
    assert lesson.base
    objects, settings = session.store.objects, lesson.settings
    torch.manual_seed(settings.seed)
    branch = Branch(lesson.base, Detector.load(lesson.base, objects), lesson.train.classes, lesson.expert.depth, None)
    if start and start.base:
        branch.inherit(Branch.load(start, objects))
    schedule = Schedule.of(settings, len(lesson.train), CONDITION_LEARNING_RATE, epochs=EPOCHS)
    facts = fit_branch(session, branch, (lesson.train, lesson.validation), settings, schedule, objective=objective)
    return branch.save(objects), facts
