"""Ways to learn domains one after another."""

from collections.abc import Callable
from dataclasses import replace

from cl_ray.comparison.courses import LeftOut, Planner, Stage, pooled, shared, with_steps
from cl_ray.data import list_images
from cl_ray.errors import ConfigError, choices
from cl_ray.learning.classes import fingerprint_images
from cl_ray.learning.domains import router_job
from cl_ray.learning.parents import nearest_domain
from cl_ray.learning.steps import job_key
from cl_ray.routers import ROUTERS, fit_part
from cl_ray.store import RouterRecord, Store
from cl_ray.training.jobs import Job, Session
from cl_ray.training.lesson import Lesson


def single_task(planner: Planner) -> list[Stage]:
    return _growing({name: planner.expert([name], lesson) for name, lesson in planner.study.lessons.items()})


def pss(planner: Planner) -> list[Stage]:
    record = ROUTERS["autoencoder"].create(planner.study.plan.objects)
    return _routed(single_task(planner), record, {name: _part(planner, name, record) for name in planner.study.lessons})


def default(planner: Planner) -> list[Stage]:
    return _routed(default_given(planner), planner.study.plan.manifest.router, _statistics(planner))


def default_given(planner: Planner) -> list[Stage]:
    plan, parts, experts = planner.study.plan, _statistics(planner), dict[str, Job]()
    for name, lesson in planner.study.lessons.items():
        init = plan.config.domain(name).init
        if init == "nearest" and experts:
            known = {other: plan.objects.get_tensors(planner.settled[parts[other].key]["part"]) for other in experts}
            init = nearest_domain(ROUTERS["statistics"](plan.manifest.router, plan.objects, known), lesson)
        experts[name] = planner.expert([name], lesson, experts.get(init))
    return _growing(experts)


def fine_tuning(planner: Planner) -> list[Stage]:
    return _in_turn(planner, lambda name, lesson, start: planner.expert([name], lesson, start))


def ilt(planner: Planner) -> list[Stage]:
    weight, function = planner.study.plan.config.compare.ilt, "cl_ray.comparison.strategies.ilt:learn"
    return _in_turn(
        planner, lambda name, lesson, start: planner.expert([name], lesson, start, function, weight, weight=weight)
    )


def replay(planner: Planner) -> list[Stage]:
    names, folders = list(planner.study.lessons), planner.study.plan.config.compare.replay
    if missing := [name for name in names[:-1] if name not in folders]:
        raise LeftOut(f"It needs frames that stand for {', '.join(missing)}. Give them as compare.replay.NAME=FOLDER.")
    keys = [fingerprint_images(folders[name]) for name in names[:-1]]

    def step(name: str, lesson: Lesson, start: Job) -> Job:
        earlier = names[: names.index(name)]
        frames = [frame for other in earlier for frame in list_images(folders[other])]
        lesson = replace(lesson, settings=with_steps(lesson.settings, planner.budget(lesson.settings, lesson.train)))
        function = "cl_ray.comparison.strategies.replay:learn"
        return planner.expert([name], lesson, start, function, keys[: len(earlier)], frames=frames)

    return _in_turn(planner, step)


def joint(planner: Planner) -> list[Stage]:
    lessons, class_map = planner.study.lessons, planner.study.plan.config.compare.class_map
    name, first = next(iter(lessons.items()))
    classes, named = first.train.classes, {label for lesson in lessons.values() for label in lesson.train.classes}
    if class_map is None and named - set(classes):
        raise LeftOut(
            f"The domains' classes differ. Give compare.class_map, from other domains' classes to those of {name}; "
            "with {} it learns only those that have the same name."
        )
    for source, target in (class_map or {}).items():
        for label, valid in ((source, sorted(named)), (target, classes)):
            if label not in valid:
                raise ConfigError(f"compare.class_map: {source}: {target} names no {label}. {choices(label, valid)}")
    steps = sum(planner.budget(lesson.settings, lesson.train) for lesson in lessons.values())
    train = pooled((lesson.train for lesson in lessons.values()), classes, class_map)
    lesson = shared(replace(first, train=train, settings=with_steps(first.settings, steps)), ())
    return [Stage(list(lessons)[-1], {"": planner.expert(list(lessons), lesson, key=class_map)}, class_map=class_map)]


def _growing(experts: dict[str, Job]) -> list[Stage]:
    return [Stage(name, dict(list(experts.items())[:count])) for count, name in enumerate(experts, 1)]


def _routed(stages: list[Stage], record: RouterRecord, parts: dict[str, Job]) -> list[Stage]:
    return [replace(stage, router=record, parts={name: parts[name] for name in stage.experts}) for stage in stages]


def _in_turn(planner: Planner, step: Callable[[str, Lesson, Job], Job]) -> list[Stage]:
    """One network through all domains. The first is learned plainly: there is nothing to keep yet."""
    stages, job = [], None
    for name, own in planner.study.lessons.items():
        lesson = shared(own, job.arguments["lesson"].train.classes if job else ())
        job = step(name, lesson, job) if job else planner.expert([name], lesson)
        stages.append(Stage(name, {"": job}))
    return stages


def _part(planner: Planner, name: str, record: RouterRecord) -> Job:
    arguments = planner.study.plan.steps[name].jobs["router"].arguments
    key = job_key(record.model_dump(), planner.study.targets[name].key, arguments["settings"].steps)
    return router_job(f"{record.kind} {name}", key, record, arguments["images"], arguments["settings"])


def _statistics(planner: Planner) -> dict[str, Job]:
    """These parts are fitted here and now, in memory: they take seconds, and decide which expert starts from which."""
    plan = planner.study.plan
    parts = {name: _part(planner, name, plan.manifest.router) for name in planner.study.lessons}
    unwritten = Store(plan.store.location)
    unwritten.objects = plan.objects
    for job in parts.values():
        if job.key not in planner.settled:
            planner.settled[job.key] = fit_part(Session(unwritten, job), **job.arguments)
    return parts
