"""A comparison from end to end: plan, train, score, report."""

from collections.abc import Iterable
from typing import Any

from cl_ray import files
from cl_ray.comparison.courses import LeftOut, Planner
from cl_ray.comparison.examination import Courses, cost_row, questions, score_row, scoring_jobs
from cl_ray.comparison.methods import select
from cl_ray.comparison.report.tables import tabulate
from cl_ray.comparison.report.writing import write_report
from cl_ray.comparison.study import Study, open_study
from cl_ray.config import Config
from cl_ray.errors import ClRayError, ConfigError
from cl_ray.store import Store
from cl_ray.training.jobs import Job, Result, Runner, job_file, saved_result

WORK = "work"


def compare(config: Config, out: str, runner: Runner, dry_run: bool = False) -> dict[str, Any]:
    """Work that is finished under `out` is not repeated. If a job fails, the other methods are still reported."""
    if files.is_file(out):
        raise ConfigError(f"--out: {out} is a file. Give a folder.")
    study = open_study(config, f"{out}/{WORK}")
    store, task = study.plan.store, study.plan.manifest.task
    methods = select(study.of, task, config.compare.methods)
    results: dict[str, Any] = {}
    courses: Courses = {}
    left_out = {}
    for name, method in methods.items():
        try:
            courses |= {(name, s): method.course(Planner(study, name, s, results)) for s in config.compare.seeds}
        except LeftOut as reason:
            left_out[name] = str(reason)
    if not courses:
        raise ConfigError("\n".join(f"{name} cannot run. {reason}" for name, reason in left_out.items()))
    jobs = [job for job in _distinct(courses) if job.key not in results]
    report: dict[str, Any] = {
        "task": task,
        "of": study.of,
        "seeds": list(dict.fromkeys(config.compare.seeds)),
        "methods": {name: {"title": method.title, "about": method.about} for name, method in methods.items()},
        "left_out": left_out,
        "jobs": [_describe(study, job, courses) for job in jobs],
    }
    if dry_run:
        return report

    runner.check(jobs)
    study.plan.objects.flush()
    # Joint training is as long as all the domains together. Started last, it would end alone on its share of the cores.
    failures = _run(runner, sorted(jobs, key=lambda job: not job.name.startswith("joint ")), store, results)
    for (name, _), stages in courses.items():
        if failed := [job for stage in stages for job in stage.jobs if job.key in failures]:
            left_out[name] = failures[failed[0].key]
    if courses := {key: stages for key, stages in courses.items() if key[0] not in left_out}:
        report = _examine(study, courses, runner, results, report, out)
    if failures:
        rest = [f"The other methods are in {out}/report.html."] if courses else []
        raise ClRayError("\n".join([*failures.values(), *rest]))
    return report


def _examine(
    study: Study, courses: Courses, runner: Runner, results: dict[str, Any], report: dict[str, Any], out: str
) -> dict[str, Any]:
    asked = list(questions(study, courses, results))
    jobs = scoring_jobs(study, asked)
    runner.check(list(jobs.values()))
    if failures := _run(runner, list(jobs.values()), study.plan.store, results):
        raise ClRayError("\n".join(failures.values()))
    scored = {key: results[job.key] for key, job in jobs.items()}
    report = report | {
        "device": next(iter(scored.values()))["device"],
        "scores": [score_row(study, q, scored[q.data, q.mapped]["scores"]) for q in asked],
        "costs": [{"method": m, "seed": s, **cost_row(study, stages, results)} for (m, s), stages in courses.items()],
    }
    report["tables"] = tabulate(report)
    write_report(out, report, {name: result["samples"] for (name, mapped), result in scored.items() if not mapped})
    return report


def _distinct(courses: Courses) -> Iterable[Job]:
    """Each job once, under the name of the first method that needs it, and after the job that it starts from."""
    jobs: dict[str, Job] = {}
    for job in (job for stages in courses.values() for stage in stages for job in stage.jobs):
        jobs.setdefault(job.key, job)
    return jobs.values()


def _describe(study: Study, job: Job, courses: Courses) -> dict[str, Any]:
    users = [name for (name, _), stages in courses.items() if any(job.key == j.key for s in stages for j in s.jobs)]
    lesson, start = job.arguments.get("lesson"), job.needs.get("start")
    return {
        "name": job.name,
        "methods": list(dict.fromkeys(users)),
        "starts_from": start and next(other.name for other in _distinct(courses) if other.key == start.key),
        "steps": Planner(study, "", 0, {}).budget(lesson.settings, lesson.train)
        if lesson
        else job.arguments["settings"].steps,
        "reused": saved_result(study.plan.store, job) is not None,
    }


def _run(runner: Runner, jobs: list[Job], store: Store, results: dict[str, Result]) -> dict[str, str]:
    """Adds to `results`, and gives the failures by key."""
    failures = {}
    for job, outcome in runner.run(jobs, store):
        if isinstance(outcome, ClRayError):
            failures[job.key] = f"{job.name} failed: {outcome}"
            continue
        results[job.key] = outcome
        # The result stays for a rerun. A checkpoint is four times the size of the weights, and of no further use.
        fs, folder = files.filesystem(job_file(store, job, ""))
        for path in fs.ls(folder, detail=False):
            if path.endswith(".safetensors"):
                fs.rm_file(path)
    return failures
