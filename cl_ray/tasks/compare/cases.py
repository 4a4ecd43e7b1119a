"""Which system is scored on which data, and the rows that come of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from cl_ray.engine.jobs import Job, Result, job_key
from cl_ray.tasks.compare.experiment import Experiment, Target
from cl_ray.tasks.compare.planning import Stage
from cl_ray.tasks.compare.scoring import ScoreSystems
from cl_ray.tasks.compare.systems import System

Sequences = dict[tuple[str, int], list[Stage]]
"""By method and seed."""


@dataclass(frozen=True)
class Case:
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


def list_cases(experiment: Experiment, sequences: Sequences, results: Mapping[str, Result]) -> Iterator[Case]:
    """After each step, all that has been learned so far. After the last, everything."""
    names, first = list(experiment.targets), next(iter(experiment.targets.values())).split
    for (method, seed), stages in sequences.items():
        for stage in stages:
            system, final = System.of(stage, results), stage is stages[-1]
            so_far = names[: names.index(stage.after) + 1] if stage.after in names else []
            for name in names if final else so_far:
                mapped = stage.class_map is not None and experiment.targets[name].split.classes != first.classes
                case = Case(method, seed, stage.after, final, name, system, mapped=mapped)
                if system.router or "" in system.experts:
                    yield case
                elif name in system.experts:
                    yield replace(case, system=system.only(name))
                elif method == "single_task":
                    yield from (replace(case, system=system.only(own), expert=own) for own in system.experts)


def scoring_jobs(experiment: Experiment, cases: list[Case]) -> dict[tuple[str, bool], Job]:
    """One for each split, and one more where it is also scored on mapped classes."""
    jobs = {}
    for name, mapped in dict.fromkeys((case.data, case.mapped) for case in cases):
        own = [case for case in cases if case.data == name]
        systems = {case.system.key: case.system for case in own if case.mapped == mapped}
        drawn = [q for q in own if q.final and q.seed == own[0].seed and not (q.expert or mapped)]
        # The frames shown are the worst of the method that a reader is deciding on.
        drawn.sort(key=lambda case: (case.method != "default", case.mapped, case.method == "base"))
        shown = {case.method: case.system for case in drawn if case.method != "default_given"}
        shown = shown if shown and next(iter(shown.values())).key in systems else {}
        target = _target(experiment, name, mapped)
        title, work = f"scoring {name}{' mapped' * mapped}", ScoreSystems(target, list(systems.values()), shown)
        jobs[name, mapped] = Job.of(title, work, (title, target.key))
    return jobs


def score_row(experiment: Experiment, case: Case, scores: Mapping[str, Any]) -> dict[str, Any]:
    score = {key: value for key, value in scores[case.system.key].items() if key != "quality"}
    role = experiment.targets[case.data].role
    if "routed_to" in score and role == "domain":
        score["routing_accuracy"] = 100 * score["routed_to"][case.data] / score["frames"]
    boxes = score.pop("boxes", {})
    if experiment.of == "classes" and role != "class":
        new = {label for spec in experiment.classes.values() for label in spec.train.classes}
        score["false_alarms"] = sum(
            boxes.get(label, 0) for label in new - set(experiment.targets[case.data].split.classes)
        )
    return {**{key: value for key, value in vars(case).items() if key != "system"}, "role": role, **score}


def cost_row(experiment: Experiment, stages: list[Stage], results: Mapping[str, Result]) -> dict[str, Any]:
    """A job that several methods share counts for each."""
    trained = {job.key: results[job.key] for stage in stages for job in (*stage.experts.values(), *stage.specialists)}
    runs = [results[key]["run"] for key in {job.key for stage in stages for job in stage.jobs} if "run" in results[key]]
    spans = (datetime.fromisoformat(run["ended"]) - datetime.fromisoformat(run["started"]) for run in runs)
    return {
        "steps": sum(result.get("facts", {}).get("steps", 0) for result in trained.values()),
        "minutes": sum(span.total_seconds() for span in spans) / 60,
        "megabytes": System.of(stages[-1], results).megabytes(experiment.plan.store.objects),
    }


def _target(experiment: Experiment, name: str, mapped: bool) -> Target:
    target = experiment.targets[name]
    split = target.split
    if mapped:
        classes = next(iter(experiment.targets.values())).split.classes
        split = replace(split, classes=classes, aliases=experiment.plan.config.compare.class_map or {})
    return replace(target, split=split, key=job_key(target.key, target.role, split.classes, dict(split.aliases)))
