"""Which system is scored on which data, and the rows that come of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from cl_ray.comparison.courses import Stage
from cl_ray.comparison.study import Labelled, Study
from cl_ray.comparison.systems import System
from cl_ray.learning.steps import job_key
from cl_ray.training.jobs import Job, Result

Courses = dict[tuple[str, int], list[Stage]]
"""By method and seed."""


@dataclass(frozen=True)
class Question:
    method: str
    seed: int
    after: str
    final: bool
    data: str
    system: System
    expert: str | None = None
    """Set where nobody can tell the domain, and so each expert is asked."""
    mapped: bool = False
    """Scored on the first domain's classes, not on the data's own."""


def questions(study: Study, courses: Courses, results: Mapping[str, Result]) -> Iterator[Question]:
    """After each step, all that has been learned so far. After the last, everything."""
    names, first = list(study.targets), next(iter(study.targets.values())).split
    for (method, seed), stages in courses.items():
        for stage in stages:
            system, final = System.of(stage, results), stage is stages[-1]
            so_far = names[: names.index(stage.after) + 1] if stage.after in names else []
            for name in names if final else so_far:
                mapped = stage.class_map is not None and study.targets[name].split.classes != first.classes
                asked = Question(method, seed, stage.after, final, name, system, mapped=mapped)
                if system.router or "" in system.experts:
                    yield asked
                elif name in system.experts:
                    yield replace(asked, system=system.told(name))
                elif method == "single_task":
                    yield from (replace(asked, system=system.told(own), expert=own) for own in system.experts)


def scoring_jobs(study: Study, asked: list[Question]) -> dict[tuple[str, bool], Job]:
    """One for each split, and one more where it is also scored on mapped classes."""
    jobs = {}
    for name, mapped in dict.fromkeys((question.data, question.mapped) for question in asked):
        own = [question for question in asked if question.data == name]
        systems = {question.system.key: question.system for question in own if question.mapped == mapped}
        drawn = [q for q in own if q.final and q.seed == own[0].seed and not (q.expert or mapped)]
        # The frames shown are the worst of the method that a reader is deciding on.
        drawn.sort(key=lambda question: (question.method != "default", question.mapped, question.method == "base"))
        shown = {question.method: question.system for question in drawn if question.method != "default_given"}
        shown = shown if shown and next(iter(shown.values())).key in systems else {}
        target = _target(study, name, mapped)
        key = job_key(target.key, sorted(systems), [(method, system.key) for method, system in shown.items()])
        arguments = {"target": target, "systems": list(systems.values()), "shown": shown}
        title = f"scoring {name}{' mapped' * mapped}"
        function = "cl_ray.comparison.scoring:score_target"
        jobs[name, mapped] = Job(title, job_key(title, key), function, arguments, heavy=False, trains=False)
    return jobs


def score_row(study: Study, question: Question, scores: Mapping[str, Any]) -> dict[str, Any]:
    score = {key: value for key, value in scores[question.system.key].items() if key != "quality"}
    role = study.targets[question.data].role
    if "routed_to" in score and role == "domain":
        score["routing_accuracy"] = 100 * score["routed_to"][question.data] / score["frames"]
    boxes = score.pop("boxes", {})
    if study.of == "classes" and role != "class":
        new = {label for lesson in study.lessons.values() for label in lesson.train.classes}
        score["false_alarms"] = sum(
            boxes.get(label, 0) for label in new - set(study.targets[question.data].split.classes)
        )
    return {**{key: value for key, value in vars(question).items() if key != "system"}, "role": role, **score}


def cost_row(study: Study, stages: list[Stage], results: Mapping[str, Result]) -> dict[str, Any]:
    """A job that several methods share counts for each."""
    trained = {job.key: results[job.key] for stage in stages for job in (*stage.experts.values(), *stage.specialists)}
    runs = [results[key]["run"] for key in {job.key for stage in stages for job in stage.jobs} if "run" in results[key]]
    spans = (datetime.fromisoformat(run["ended"]) - datetime.fromisoformat(run["started"]) for run in runs)
    return {
        "steps": sum(result.get("facts", {}).get("steps", 0) for result in trained.values()),
        "minutes": sum(span.total_seconds() for span in spans) / 60,
        "megabytes": System.of(stages[-1], results).megabytes(study.plan.store.objects),
    }


def _target(study: Study, name: str, mapped: bool) -> Labelled:
    target = study.targets[name]
    split = target.split
    if mapped:
        classes = next(iter(study.targets.values())).split.classes
        split = replace(split, classes=classes, aliases=study.plan.config.compare.class_map or {})
    return replace(target, split=split, key=job_key(target.key, target.role, split.classes, dict(split.aliases)))
