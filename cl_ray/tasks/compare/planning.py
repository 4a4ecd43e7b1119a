"""The jobs behind what a method knows after each step. Equal work has equal keys, and so is shared."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cl_ray.config import TrainSettings
from cl_ray.data.examples import Example, Split
from cl_ray.engine.jobs import Job, Result
from cl_ray.learning.jobs import START, TrainExpert
from cl_ray.models.base import ExpertKind, TrainSpec
from cl_ray.store import RouterRecord
from cl_ray.tasks.compare.experiment import Experiment


class LeftOut(Exception):
    """Says what a method needs that the config does not give."""


@dataclass(frozen=True)
class Stage:
    after: str
    experts: Mapping[str, Job]
    """By domain. One network for everything goes by the empty name."""
    specialists: Sequence[Job] = ()
    router: RouterRecord | None = None
    """Without one, several experts are told the domain."""
    parts: Mapping[str, Job] = field(default_factory=dict)
    class_map: Mapping[str, str] | None = None
    """Set if the network knows the first domain's classes alone, and is scored on those."""

    @property
    def jobs(self) -> list[Job]:
        return [*self.parts.values(), *self.experts.values(), *self.specialists]


@dataclass(frozen=True)
class MethodPlanner:
    """Makes one method's jobs for one seed."""

    experiment: Experiment
    method: str
    seed: int
    settled: dict[str, Result]
    """The results of jobs that were done while planning, by key."""

    def title(self, subject: str) -> str:
        seed = f" seed {self.seed}" if len(self.experiment.plan.config.compare.seeds) > 1 else ""
        return f"{self.method} {subject}{seed}"

    def inputs(self, subjects: Sequence[str], other: Any = None) -> Any:
        """What identifies the data of `subjects`. `other` stands for any further data."""
        return [self.experiment.targets[name].key for name in subjects], other

    def prepared(self, spec: TrainSpec) -> TrainSpec:
        """With this seed, and without validation frames: networks are scored later, each once on each split."""
        return replace(spec, validation=Split((), ()), settings=self.seeded(spec.settings))

    def expert(
        self,
        subjects: Sequence[str],
        spec: TrainSpec,
        start: Job | None = None,
        strategy: Callable[[ExpertKind, TrainSpec], TrainExpert] = TrainExpert,
        other_data: Any = None,
    ) -> Job:
        """The job that trains one network on the data of `subjects`, of which `spec` is made."""
        kind = self.experiment.kind
        work = strategy(kind, kind.resolve(self.prepared(spec)))
        title = self.title(subjects[0] if len(subjects) == 1 else "all")
        return Job.of(title, work, self.inputs(subjects, other_data), {START: start} if start else {})

    def seeded(self, settings: TrainSettings) -> TrainSettings:
        return settings.model_copy(update={"seed": self.seed})


def with_steps(settings: TrainSettings, steps: int) -> TrainSettings:
    return settings.model_copy(update={"steps": steps, "epochs": None})


def pooled(splits: Iterable[Split], classes: Sequence[str], class_map: Mapping[str, str] | None = None) -> Split:
    """The examples of several splits, each under its own aliases."""
    examples: list[Example] = []
    for split in splits:
        dataset = split.examples[0].dataset
        assert dataset
        renamed = replace(dataset, classes=tuple(split.aliases.get(name, name) for name in dataset.classes))
        examples += [example._replace(dataset=renamed) for example in split.examples]
    return Split(tuple(classes), examples, class_map or {})


def for_one_network(spec: TrainSpec, earlier: Iterable[str]) -> TrainSpec:
    """For one network that has to hold everything. A YOLO's branch then answers for the base's classes too."""
    known = spec.base.classes if spec.base else ()
    classes = dict.fromkeys([*known, *earlier, *spec.train.classes])
    return replace(spec, train=replace(spec.train, classes=tuple(classes)))
