"""Ways to add classes to a pretrained detector."""

from dataclasses import replace
from functools import partial
from typing import Any

from cl_ray.config import ExpertSettings, SpecialistSettings
from cl_ray.data.examples import Split
from cl_ray.engine.jobs import Job
from cl_ray.learning.classes import BASE_DOMAIN
from cl_ray.learning.jobs import ScoreExpert
from cl_ray.models.base import TrainSpec
from cl_ray.models.yolo.specialists.job import TrainSpecialist
from cl_ray.models.yolo.specialists.spec import DEEP_BUDGET, SpecialistSpec
from cl_ray.tasks.compare.experiment import Target
from cl_ray.tasks.compare.planning import LeftOut, MethodPlanner, Stage, for_one_network, pooled, with_steps
from cl_ray.tasks.compare.strategies.jobs import FineTune, TrainWithEwc, TrainWithLwf


def base(planner: MethodPlanner) -> list[Stage]:
    """Where every sequence starts."""
    network = next(iter(planner.experiment.classes.values())).base
    job = Job.of(planner.title(BASE_DOMAIN), ScoreExpert(network, Split((), ())), None)
    planner.settled[job.key] = {"network": network.model_dump(mode="json")}
    return [Stage(BASE_DOMAIN, {"": job})]


def fine_tuning(planner: MethodPlanner) -> list[Stage]:
    return _in_turn(planner, strategy=FineTune)


def lwf(planner: MethodPlanner) -> list[Stage]:
    weight = planner.experiment.plan.config.compare.lwf
    return _in_turn(planner, strategy=partial(TrainWithLwf, weight=weight))


def ewc(planner: MethodPlanner) -> list[Stage]:
    old, weight = _old(planner, "Its Fisher information"), planner.experiment.plan.config.compare.ewc
    return _in_turn(planner, strategy=partial(TrainWithEwc, weight=weight, old=old.split), other_data=old.key)


def joint(planner: MethodPlanner) -> list[Stage]:
    old, specs = _old(planner, "It"), planner.experiment.classes
    first = next(iter(specs.values()))
    steps = sum(spec.steps for spec in specs.values())
    new = [label for spec in specs.values() for label in spec.train.classes]
    train = pooled([*(spec.train for spec in specs.values()), old.split], new)
    spec = for_one_network(_whole(first, train, steps + replace(first, train=old.split).steps), ())
    return [*base(planner), Stage(list(specs)[-1], {"": planner.expert(list(specs), spec, None, FineTune, old.key)})]


def second_head(planner: MethodPlanner) -> list[Stage]:
    return _specialists(planner, "none", bridge=False)


def arc(planner: MethodPlanner) -> list[Stage]:
    return _specialists(planner, "veto")


def default(planner: MethodPlanner) -> list[Stage]:
    return _specialists(planner)


def _old(planner: MethodPlanner, subject: str) -> Target:
    if not planner.experiment.old:
        raise LeftOut(f"{subject} needs labelled frames of the base's classes. Give them as compare.old_data=DATA.")
    return planner.experiment.old


def _whole(spec: SpecialistSpec, train: Split, steps: int) -> TrainSpec:
    """A spec for all of the detector's layers and classes, at the rate that a deep specialist gets."""
    settings = DEEP_BUDGET.fill(with_steps(spec.settings, steps), len(train))
    train = replace(train, classes=tuple(dict.fromkeys([*spec.base.classes, *train.classes])))
    return TrainSpec(train, spec.held_out, (0, 0), ExpertSettings(depth="all"), settings, spec.base)


def _in_turn(planner: MethodPlanner, **strategy: Any) -> list[Stage]:
    stages, job = base(planner), None
    known: tuple[str, ...] = ()
    for name, own in planner.experiment.classes.items():
        spec = _whole(own, own.train, own.steps)
        spec = for_one_network(spec, known)
        known = spec.train.classes
        job = planner.expert([name], spec, job, **strategy)
        stages.append(Stage(name, {"": job}))
    return stages


def _specialists(planner: MethodPlanner, arbitration: Any = None, bridge: bool = True) -> list[Stage]:
    """With an `arbitration`, a head alone that sees no negatives. Without, whatever the config asks of the product."""
    stages = base(planner)
    for name, spec in planner.experiment.classes.items():
        if arbitration:
            switched = spec.specialist.bridge.model_copy(update={"enabled": bridge})
            head = SpecialistSettings(depth="head", bridge=switched, arbitration=arbitration)
            spec = replace(spec, specialist=head, negatives=None, method="trained")
        job = _specialist(planner, name, spec)
        stages.append(replace(stages[-1], after=name, specialists=(*stages[-1].specialists, job)))
    return stages


def _specialist(planner: MethodPlanner, name: str, spec: SpecialistSpec) -> Job:
    step = planner.experiment.plan.steps[name]
    settings = with_steps(planner.seeded(spec.settings), spec.steps)
    spec = replace(spec, settings=settings, reported=Split((), ()), base_data=None)
    data = (step.identity.inputs["data"], spec.negatives and step.identity.inputs["negatives"])
    return Job.of(planner.title(name), TrainSpecialist(spec), data)
