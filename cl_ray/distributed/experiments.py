"""The public calls that run many trainings and keep only a report: `compare` and `tune`."""

import os
from typing import Any

from cl_ray.config import ConfigSource, load_config
from cl_ray.distributed.runtime import connect
from cl_ray.distributed.train import RayRunner
from cl_ray.io import files
from cl_ray.tasks.compare import run
from cl_ray.tasks.tune.report import report
from cl_ray.tasks.tune.sweep import Sweep


def compare(
    config: ConfigSource,
    *overrides: str,
    out: str | os.PathLike[str] = "runs/compare",
    address: str | None = None,
    dry_run: bool = False,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Train and score cl-ray beside the baselines and the papers' methods.

    Args:
        config: A YAML file, or the same settings as a dict. Its store is not used.
        *overrides: Settings as text, such as "train.steps=300".
        out: A folder for report.html, report.json, two Parquet tables, and the work that a rerun reuses.
        address: A Ray cluster's HOST:PORT. Default: RAY_ADDRESS, or a Ray that lives as long as the call.
        dry_run: Only list the jobs.
        progress: Show progress on standard error.
        **settings: Settings as keywords, such as `train={"steps": 300}`.

    Returns:
        What report.json holds: `tables`, `scores`, `costs`, `jobs` and the methods `left_out`.

    Example:
        >>> report = cl_ray.compare("roads.yaml", "compare.methods=[default, joint]", out="runs/compare")
        >>> report["tables"]["scores"]["rows"]["default"]["(mean)"]["mean"]
    """
    folder = files.locate(out)
    loaded = load_config(config, overrides, {**settings, "store": folder})
    with RayRunner(address, loaded.resources, progress) as runner:
        return run.compare(loaded, folder, runner, dry_run)


def tune(
    config: ConfigSource,
    *overrides: str,
    out: str | os.PathLike[str],
    address: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Search `tune.space` for one class or domain with Ray Tune. The same call again resumes the sweep.

    Args:
        config: A YAML file, or the same settings as a dict. Its store is only read.
        *overrides: Settings as text, such as "train.steps=300".
        out: A folder for trials.parquet, trials.png and best.yaml.
        address: A Ray cluster's HOST:PORT. Default: RAY_ADDRESS, or a Ray that lives as long as the call.
        progress: Show progress on standard error.
        **settings: Settings as keywords, such as `train={"steps": 300}`.

    Returns:
        The `best` trial, all `trials`, and the locations of the `table`, the `plot` and the best `config`.

    Example:
        >>> sweep = cl_ray.tune("ambulance.yaml", "tune.trials=8", out="runs/tune")
        >>> cl_ray.train(sweep["config"])
    """
    sweep = Sweep(load_config(config, overrides, settings), files.locate(out))
    if sweep.remaining:
        with connect(address):
            from cl_ray.distributed.tune import run_trials

            run_trials(sweep, progress)
    return report(sweep)
