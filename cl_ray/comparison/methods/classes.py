"""Ways to add classes to a pretrained detector."""

from dataclasses import replace
from typing import Any

from cl_ray.comparison.courses import LeftOut, Planner, Stage, pooled, shared, with_steps
from cl_ray.comparison.study import Labelled
from cl_ray.config import ExpertSettings, SpecialistSettings
from cl_ray.experts.arc.job import DEEP_RATE
from cl_ray.learning.classes import BASE_DOMAIN
from cl_ray.training.jobs import Job
from cl_ray.training.lesson import ClassLesson, Lesson, Split
from cl_ray.training.schedule import Schedule


def base(planner: Planner) -> list[Stage]:
    """Where every course starts."""
    network = next(iter(planner.study.lessons.values())).base
    job = planner.job(BASE_DOMAIN, "", {}, network)
    planner.settled[job.key] = {"network": network.model_dump(mode="json")}
    return [Stage(BASE_DOMAIN, {"": job})]


def fine_tuning(planner: Planner) -> list[Stage]:
    return _in_turn(planner)


def lwf(planner: Planner) -> list[Stage]:
    weight = planner.study.plan.config.compare.lwf
    return _in_turn(planner, function="cl_ray.comparison.strategies.lwf:learn", key=weight, weight=weight)


def ewc(planner: Planner) -> list[Stage]:
    old, weight = _old(planner, "Its Fisher information"), planner.study.plan.config.compare.ewc
    function = "cl_ray.comparison.strategies.ewc:learn"
    return _in_turn(planner, function=function, key=(weight, old.key), weight=weight, old=old.split)


def joint(planner: Planner) -> list[Stage]:
    old, lessons = _old(planner, "It"), planner.study.lessons
    first = next(iter(lessons.values()))
    steps = sum(planner.budget(lesson.settings, lesson.train) for lesson in lessons.values())
    new = [label for lesson in lessons.values() for label in lesson.train.classes]
    train = pooled([*(lesson.train for lesson in lessons.values()), old.split], new)
    lesson = shared(_whole(first, train, steps + planner.budget(first.settings, old.split)), ())
    return [*base(planner), Stage(list(lessons)[-1], {"": planner.expert(list(lessons), lesson, key=old.key)})]


def second_head(planner: Planner) -> list[Stage]:
    return _specialists(planner, "none", bridge=False)


def arc(planner: Planner) -> list[Stage]:
    return _specialists(planner, "veto")


def default(planner: Planner) -> list[Stage]:
    return _specialists(planner)


def _old(planner: Planner, subject: str) -> Labelled:
    if not planner.study.old:
        raise LeftOut(f"{subject} needs labelled frames of the base's classes. Give them as compare.old_data=DATA.")
    return planner.study.old


def _whole(lesson: ClassLesson, train: Split, steps: int) -> Lesson:
    """A lesson for all of the detector's layers, at the rate that a deep specialist gets."""
    rate = Schedule.of(lesson.settings, len(train), DEEP_RATE).lr
    settings = with_steps(lesson.settings, steps).model_copy(update={"lr": rate})
    return Lesson(train, lesson.held_out, (0, 0), ExpertSettings(), settings, lesson.base)


def _in_turn(planner: Planner, **strategy: Any) -> list[Stage]:
    stages, job = base(planner), None
    for name, own in planner.study.lessons.items():
        lesson = _whole(own, own.train, planner.budget(own.settings, own.train))
        lesson = shared(lesson, job.arguments["lesson"].train.classes if job else ())
        job = planner.expert([name], lesson, job, **strategy)
        stages.append(Stage(name, {"": job}))
    return stages


def _specialists(planner: Planner, arbitration: Any = None, bridge: bool = True) -> list[Stage]:
    """With an `arbitration`, a head alone that sees no negatives. Without, whatever the config asks of the product."""
    stages = base(planner)
    for name, lesson in planner.study.lessons.items():
        if arbitration:
            switched = lesson.specialist.bridge.model_copy(update={"enabled": bridge})
            head = SpecialistSettings(depth="head", bridge=switched, arbitration=arbitration)
            lesson = replace(lesson, specialist=head, negatives=None)
        job = _specialist(planner, name, lesson)
        stages.append(replace(stages[-1], after=name, specialists=(*stages[-1].specialists, job)))
    return stages


def _specialist(planner: Planner, name: str, lesson: ClassLesson) -> Job:
    step = planner.study.plan.steps[name]
    settings = with_steps(planner.seeded(lesson.settings), planner.budget(lesson.settings, lesson.train))
    lesson = replace(lesson, settings=settings, reported=Split((), ()), base_data=None)
    data = (step.identity.inputs["data"], lesson.negatives and step.identity.inputs["negatives"])
    recipe = (lesson.train.classes, lesson.base, lesson.specialist, settings)
    return planner.job(name, step.jobs["specialist"].function, {"lesson": lesson}, data, recipe)
