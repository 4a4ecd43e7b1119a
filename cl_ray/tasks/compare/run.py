"""A comparison from end to end: plan, train, score, report."""

from collections.abc import Iterable
from typing import Any

from cl_ray.config import Config
from cl_ray.core.errors import ClRayError, ConfigError
from cl_ray.engine.jobs import Job, Result, Runner, job_file, saved_result
from cl_ray.io import files
from cl_ray.io.writing import require_folder
from cl_ray.learning.jobs import START
from cl_ray.store import Store
from cl_ray.tasks.compare.cases import Sequences, cost_row, list_cases, score_row, scoring_jobs
from cl_ray.tasks.compare.experiment import Experiment, open_experiment
from cl_ray.tasks.compare.methods import select
from cl_ray.tasks.compare.planning import LeftOut, MethodPlanner
from cl_ray.tasks.reports.tables import tabulate
from cl_ray.tasks.reports.writing import write_report

WORK = "work"


def compare(config: Config, out: str, runner: Runner, dry_run: bool = False) -> dict[str, Any]:
    """Work that is finished under `out` is not repeated. If a job fails, the other methods are still reported."""
    require_folder(out)
    experiment = open_experiment(config, f"{out}/{WORK}")
    store, task = experiment.plan.store, experiment.plan.manifest.task
    methods = select(experiment.of, task, config.compare.methods)
    results: dict[str, Any] = {}
    sequences: Sequences = {}
    left_out = {}
    for name, method in methods.items():
        try:
            sequences |= {
                (name, s): method.sequence(MethodPlanner(experiment, name, s, results)) for s in config.compare.seeds
            }
        except LeftOut as reason:
            left_out[name] = str(reason)
    if not sequences:
        raise ConfigError("\n".join(f"{name} cannot run. {reason}" for name, reason in left_out.items()))
    jobs = [job for job in _distinct(sequences) if job.key not in results]
    report: dict[str, Any] = {
        "task": task,
        "of": experiment.of,
        "seeds": list(dict.fromkeys(config.compare.seeds)),
        "methods": {name: {"title": method.title, "about": method.about} for name, method in methods.items()},
        "left_out": left_out,
        "jobs": [_describe(experiment, job, sequences) for job in jobs],
    }
    if dry_run:
        return report

    runner.check(jobs)
    experiment.plan.objects.flush()
    # Of the jobs that can start at once, the longest go first. Started last, one would end alone on a few cores.
    failures = _run(runner, sorted(jobs, key=lambda job: 0 if job.needs else -job.work.steps), store, results)
    for (name, _), stages in sequences.items():
        if failed := [job for stage in stages for job in stage.jobs if job.key in failures]:
            left_out[name] = failures[failed[0].key]
    if sequences := {key: stages for key, stages in sequences.items() if key[0] not in left_out}:
        report = _score_and_report(experiment, sequences, runner, results, report, out)
    if failures:
        rest = [f"The other methods are in {out}/report.html."] if sequences else []
        raise ClRayError("\n".join([*failures.values(), *rest]))
    return report


def _score_and_report(
    experiment: Experiment,
    sequences: Sequences,
    runner: Runner,
    results: dict[str, Any],
    report: dict[str, Any],
    out: str,
) -> dict[str, Any]:
    cases = list(list_cases(experiment, sequences, results))
    jobs = scoring_jobs(experiment, cases)
    runner.check(list(jobs.values()))
    if failures := _run(runner, list(jobs.values()), experiment.plan.store, results):
        raise ClRayError("\n".join(failures.values()))
    scored = {key: results[job.key] for key, job in jobs.items()}
    report = report | {
        "device": next(iter(scored.values()))["device"],
        "scores": [score_row(experiment, q, scored[q.data, q.mapped]["scores"]) for q in cases],
        "costs": [
            {"method": m, "seed": s, **cost_row(experiment, stages, results)} for (m, s), stages in sequences.items()
        ],
    }
    report["tables"] = tabulate(report)
    write_report(out, report, {name: result["samples"] for (name, mapped), result in scored.items() if not mapped})
    return report


def _distinct(sequences: Sequences) -> Iterable[Job]:
    """Each job once, under the name of the first method that needs it, and after the job that it starts from."""
    jobs: dict[str, Job] = {}
    for job in (job for stages in sequences.values() for stage in stages for job in stage.jobs):
        jobs.setdefault(job.key, job)
    return jobs.values()


def _describe(experiment: Experiment, job: Job, sequences: Sequences) -> dict[str, Any]:
    users = [name for (name, _), stages in sequences.items() if any(job.key == j.key for s in stages for j in s.jobs)]
    start = job.needs.get(START)
    return {
        "name": job.name,
        "methods": list(dict.fromkeys(users)),
        "starts_from": start and next(other.name for other in _distinct(sequences) if other.key == start.key),
        "steps": job.work.steps,
        "reused": saved_result(experiment.plan.store, job) is not None,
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
