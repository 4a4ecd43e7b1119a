"""A method's course: the jobs behind what it knows after each step. Equal work has equal keys, and so is shared."""

import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_core import to_jsonable_python

from cl_ray.comparison.study import Study
from cl_ray.config import TrainSettings
from cl_ray.experts import TRAINERS
from cl_ray.learning.steps import job_key
from cl_ray.store import RouterRecord
from cl_ray.training.jobs import Job, Result
from cl_ray.training.lesson import Example, Lesson, Split
from cl_ray.training.schedule import Schedule

LEARN_EXPERT = "cl_ray.experts.job:learn_expert"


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
class Planner:
    """Makes one method's jobs for one seed."""

    study: Study
    method: str
    seed: int
    settled: dict[str, Result]
    """The results of jobs that were done while planning, by key."""

    def job(self, subject: str, function: str, arguments: dict[str, Any], *key: Any, start: Job | None = None) -> Job:
        seed = f" seed {self.seed}" if len(self.study.plan.config.compare.seeds) > 1 else ""
        identity = job_key(function, to_jsonable_python(key), start and start.key)
        return Job(f"{self.method} {subject}{seed}", identity, function, arguments, {"start": start} if start else {})

    def expert(
        self,
        subjects: Sequence[str],
        lesson: Lesson,
        start: Job | None = None,
        function: str = LEARN_EXPERT,
        key: Any = None,
        **options: Any,
    ) -> Job:
        """`lesson` is made of the data of `subjects`. `key` stands for `options` and for any other data."""
        # Networks are scored later, each once on each split.
        lesson = replace(lesson, validation=Split((), ()), settings=self.seeded(lesson.settings))
        arguments = {"lesson": lesson, **(options if function != LEARN_EXPERT else {"kind": self.study.kind})}
        data = [self.study.targets[name].key for name in subjects]
        recipe = (lesson.expert.model_dump(exclude={"weights"}), lesson.settings, lesson.base, lesson.train.classes)
        subject = subjects[0] if len(subjects) == 1 else "all"
        return self.job(subject, function, arguments, self.study.kind, data, recipe, key, start=start)

    def seeded(self, settings: TrainSettings) -> TrainSettings:
        return settings.model_copy(update={"seed": self.seed})

    def budget(self, settings: TrainSettings, *splits: Split) -> int:
        """The steps that the product takes on each of these splits, in all."""
        trainer = pkgutil.resolve_name(TRAINERS[self.study.kind].partition(":")[0])
        defaults = {"steps": getattr(trainer, "STEPS", 0), "epochs": getattr(trainer, "EPOCHS", 0)}
        return sum(Schedule.of(settings, len(split), 0, **defaults).steps for split in splits)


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


def shared(lesson: Lesson, earlier: Iterable[str]) -> Lesson:
    """For one network that has to hold everything. A YOLO then owns all its layers, and answers for all classes."""
    classes = dict.fromkeys([*(lesson.base.classes if lesson.base else ()), *earlier, *lesson.train.classes])
    expert = lesson.expert.model_copy(update={"depth": "all"}) if lesson.base else lesson.expert
    return replace(lesson, train=replace(lesson.train, classes=tuple(classes)), expert=expert)
