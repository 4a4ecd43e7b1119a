"""Ways to learn domains one after another."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from cl_ray.config import ExpertSettings
from cl_ray.core.errors import ConfigError, choices
from cl_ray.data import list_images
from cl_ray.engine.jobs import Job, Session
from cl_ray.learning.classes import fingerprint_images
from cl_ray.learning.jobs import FitRouter, TrainExpert
from cl_ray.learning.parents import ExpertPlan, Parent
from cl_ray.models.base import PoolingKind, TrainSpec
from cl_ray.models.kinds import kind_for
from cl_ray.models.routers import router_class
from cl_ray.store import RouterRecord, Store
from cl_ray.tasks.compare.planning import LeftOut, MethodPlanner, Stage, for_one_network, pooled, with_steps
from cl_ray.tasks.compare.strategies.jobs import FineTune, TrainWithIlt, TrainWithReplay

WHOLE_NETWORK = ExpertSettings(arch="deeplabv3plus")


def single_task(planner: MethodPlanner) -> list[Stage]:
    return _growing({name: planner.expert([name], spec) for name, spec in _specs(planner).items()})


def pss(planner: MethodPlanner) -> list[Stage]:
    """As published, it has a whole network for each domain, even where the other methods share a backbone."""
    record, experts = router_class("autoencoder").create(planner.experiment.plan.objects), {}
    for name, expert in planner.experiment.domains.items():
        if isinstance(expert.kind, PoolingKind):
            domain = planner.experiment.plan.config.domain(name).model_copy(update={"expert": WHOLE_NETWORK})
            spec = replace(expert.spec, expert=domain.expert, settings=domain.train, base=None)
            expert = ExpertPlan(name, kind_for(domain, expert.kind.task), spec)
        expert = replace(expert, spec=planner.prepared(expert.spec))
        experts[name] = expert.job(planner.title(name), planner.inputs([name]), None)
    return _routed(_growing(experts), record, {name: _part(planner, name, record) for name in _specs(planner)})


def default(planner: MethodPlanner) -> list[Stage]:
    return _routed(default_given(planner), planner.experiment.plan.manifest.router, _statistics(planner))


def default_given(planner: MethodPlanner) -> list[Stage]:
    """What `add-domain` does for each domain in turn."""
    plan, parts = planner.experiment.plan, _statistics(planner)
    earlier: dict[str, Parent] = {}
    experts: dict[str, Job] = {}
    for name, expert in planner.experiment.domains.items():
        expert, init = replace(expert, spec=planner.prepared(expert.spec)), plan.config.domain(name).init
        if init == "nearest":
            parent = expert.nearest_parent(earlier, plan.manifest.router, plan.objects)
        else:
            parent = None if init == "pretrained" else expert.named_parent(init, earlier)
        experts[name] = expert.job(planner.title(name), planner.inputs([name]), parent, expert.poolable(earlier))
        part = planner.settled[parts[name].key]["part"]
        earlier[name] = replace(expert.as_parent(name, experts[name], parent), router_part=part)
    return _growing(experts)


def fine_tuning(planner: MethodPlanner) -> list[Stage]:
    return _in_turn(planner, lambda name, spec, start: planner.expert([name], spec, start, _ordinary(spec)))


def ilt(planner: MethodPlanner) -> list[Stage]:
    strategy = partial(TrainWithIlt, weight=planner.experiment.plan.config.compare.ilt)
    return _in_turn(planner, lambda name, spec, start: planner.expert([name], spec, start, strategy))


def replay(planner: MethodPlanner) -> list[Stage]:
    names, folders = list(planner.experiment.domains), planner.experiment.plan.config.compare.replay
    if missing := [name for name in names[:-1] if name not in folders]:
        raise LeftOut(f"It needs frames that stand for {', '.join(missing)}. Give them as compare.replay.NAME=FOLDER.")
    fingerprints = [fingerprint_images(folders[name]) for name in names[:-1]]

    def step(name: str, spec: TrainSpec, start: Job) -> Job:
        earlier = names[: names.index(name)]
        strategy = partial(TrainWithReplay, frames=[frame for each in earlier for frame in list_images(folders[each])])
        return planner.expert([name], spec, start, strategy, fingerprints[: len(earlier)])

    return _in_turn(planner, step)


def joint(planner: MethodPlanner) -> list[Stage]:
    specs, class_map = _specs(planner), planner.experiment.plan.config.compare.class_map
    name, first = next(iter(specs.items()))
    classes, named = first.train.classes, {label for spec in specs.values() for label in spec.train.classes}
    if class_map is None and named - set(classes):
        raise LeftOut(
            f"The domains' classes differ. Give compare.class_map, from other domains' classes to those of {name}; "
            "with {} it learns only those that have the same name."
        )
    for source, target in (class_map or {}).items():
        for label, valid in ((source, sorted(named)), (target, classes)):
            if label not in valid:
                raise ConfigError(f"compare.class_map: {source}: {target} names no {label}. {choices(label, valid)}")
    steps = sum(planner.experiment.kind.resolve(spec).settings.steps or 0 for spec in specs.values())
    train = pooled((spec.train for spec in specs.values()), classes, class_map)
    spec = for_one_network(replace(first, train=train, settings=with_steps(first.settings, steps)), ())
    job = planner.expert(list(specs), spec, None, _ordinary(spec), class_map)
    return [Stage(list(specs)[-1], {"": job}, class_map=class_map)]


def _ordinary(spec: TrainSpec) -> type[TrainExpert]:
    """Only a base with classes of its own is guarded by the product's training."""
    return FineTune if spec.base and spec.base.classes else TrainExpert


def _specs(planner: MethodPlanner) -> dict[str, TrainSpec]:
    return {name: expert.spec for name, expert in planner.experiment.domains.items()}


def _growing(experts: dict[str, Job]) -> list[Stage]:
    return [Stage(name, dict(list(experts.items())[:count])) for count, name in enumerate(experts, 1)]


def _routed(stages: list[Stage], record: RouterRecord, parts: dict[str, Job]) -> list[Stage]:
    return [replace(stage, router=record, parts={name: parts[name] for name in stage.experts}) for stage in stages]


def _in_turn(planner: MethodPlanner, step: Callable[[str, TrainSpec, Job], Job]) -> list[Stage]:
    """One network through all domains. The first is learned plainly: there is nothing to keep yet."""
    stages, job = [], None
    known: tuple[str, ...] = ()
    for name, own in _specs(planner).items():
        spec = for_one_network(own, known)
        known = spec.train.classes
        job = step(name, spec, job) if job else planner.expert([name], spec, None, _ordinary(spec))
        stages.append(Stage(name, {"": job}))
    return stages


def _part(planner: MethodPlanner, name: str, record: RouterRecord) -> Job:
    plan = planner.experiment.plan
    work = FitRouter(record, plan.steps[name].frames, plan.config.router)
    return Job.of(f"{record.kind} {name}", work, planner.inputs([name]))


def _statistics(planner: MethodPlanner) -> dict[str, Job]:
    """These parts are fitted here and now, in memory: they take seconds, and decide which expert starts from which."""
    plan = planner.experiment.plan
    parts = {name: _part(planner, name, plan.manifest.router) for name in planner.experiment.domains}
    unwritten = Store(plan.store.location)
    unwritten.objects = plan.objects
    for job in parts.values():
        if job.key not in planner.settled:
            planner.settled[job.key] = job.work.run(Session(unwritten, job), {})
    return parts
