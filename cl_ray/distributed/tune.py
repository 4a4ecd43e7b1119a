"""`cl_ray.tune`."""

import os
from typing import Any

from cl_ray import files
from cl_ray.config import ConfigSource, load_config
from cl_ray.distributed.runtime import connect
from cl_ray.tuning.report import report
from cl_ray.tuning.sweep import Sweep


def tune(
    config: ConfigSource,
    *overrides: str,
    out: str | os.PathLike[str],
    address: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Search `tune.space` for one class or domain, and write trials.parquet, trials.png and best.yaml into `out`.

    The same call again resumes the sweep. The config's own store is only read.
    """
    sweep = Sweep(load_config(config, overrides, settings), files.locate(out))
    if sweep.remaining:
        with connect(address):
            from cl_ray.distributed.tuner import run_trials

            run_trials(sweep, progress)
    return report(sweep)
