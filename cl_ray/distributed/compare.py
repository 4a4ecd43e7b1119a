"""The public call that compares methods."""

import os
from typing import Any

from cl_ray import files
from cl_ray.comparison import run
from cl_ray.config import ConfigSource, load_config
from cl_ray.distributed.train import RayRunner


def compare(
    config: ConfigSource,
    *overrides: str,
    out: str | os.PathLike[str] = "runs/compare",
    address: str | None = None,
    dry_run: bool = False,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Train and score the papers' methods and ours, and report under `out`. The config's store is not used."""
    folder = files.locate(out)
    loaded = load_config(config, overrides, {**settings, "store": folder})
    with RayRunner(address, loaded.resources, progress) as runner:
        return run.compare(loaded, folder, runner, dry_run)
