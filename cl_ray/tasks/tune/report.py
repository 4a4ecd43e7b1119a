"""What a sweep leaves: a table, a plot and the best config."""

import io
import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from cl_ray.config.tune import Range
from cl_ray.core.errors import ClRayError
from cl_ray.io.writing import write
from cl_ray.metrics import HEADLINE
from cl_ray.tasks.tune.sweep import OUTPUTS, Sweep
from cl_ray.tasks.tune.trial import QUARTERS, Trial

COLOURS = {"completed": "tab:blue", "stopped": "darkgrey", "failed": "tab:red"}
PLOT_COLUMNS = 4


def report(sweep: Sweep) -> dict[str, Any]:
    completed = [trial for trial in sweep.trials if trial.status == "completed"]
    if not completed:
        sweep.forget()  # The cause may lie outside the config, and a rerun must then try again.
        failed = next(trial for trial in sweep.trials if trial.error)
        raise ClRayError(f"No trial reached its end. {failed.name.capitalize()} failed: {failed.error}")
    best, metric = max(completed, key=lambda trial: trial.scores[QUARTERS]), HEADLINE[sweep.planner.task]
    rows = [_row(trial) for trial in sweep.trials]
    # Every trial of a class trains a specialist, which `train` might otherwise decide against.
    point = {"specialist.method": "trained", **best.point} if sweep.space.is_class else best.point
    config = sweep.space.at(point).model_dump(mode="json", exclude_unset=True, exclude={"tune", "data_root"})
    heading = f"# The best settings for {sweep.space.target}: {best.name}, held-out {metric} {best.score:.2f}.\n"
    contents = {
        "table": _table(rows),
        "plot": _plot(sweep, best, metric),
        "config": (heading + yaml.safe_dump(config, sort_keys=False, allow_unicode=True)).encode(),
    }
    locations = {role: f"{sweep.out}/{name}" for role, name in OUTPUTS.items()}
    for role, content in contents.items():
        write(locations[role], content)
    summary = {"target": sweep.space.target, "metric": metric, "keys": list(sweep.space.dimensions)}
    return {**summary, "best": _row(best), "trials": rows, **locations}


def _row(trial: Trial) -> dict[str, Any]:
    curve = [trial.scores.get(quarter + 1) for quarter in range(QUARTERS)]
    outcome = {"trial": trial.number, "status": trial.status, "score": trial.score}
    return {**outcome, **trial.point, "scores": curve, "seconds": trial.seconds, "error": trial.error}


def _table(rows: Sequence[dict[str, Any]]) -> bytes:
    def column(values: list[Any]) -> pa.Array:
        try:
            return pa.array(values)
        except pa.ArrowException:  # Choices of mixed types, such as the depths `neck` and 5.
            return pa.array(map(_text, values))

    buffer = io.BytesIO()
    pq.write_table(pa.table({key: column([row[key] for row in rows]) for key in rows[0]}), buffer)
    return buffer.getvalue()


def _plot(sweep: Sweep, best: Trial, metric: str) -> bytes:
    """Every trial's curve, and then its last score against each setting."""
    from matplotlib.figure import Figure

    dimensions, scored = sweep.space.dimensions, [trial for trial in sweep.trials if trial.scores]
    columns = min(PLOT_COLUMNS, len(dimensions) + 1)
    rows = len(dimensions) // columns + 1
    figure = Figure((3.4 * columns, 3 * rows), layout="constrained")
    figure.suptitle(f"{sweep.space.target}: orange is best, grey stopped early")
    colours = ["tab:orange" if trial is best else COLOURS[trial.status] for trial in scored]
    curves = figure.add_subplot(rows, columns, 1, xlabel="share of the steps", ylabel=f"held-out {metric}")
    for trial, colour in zip(scored, colours, strict=True):
        curves.plot([quarter / QUARTERS for quarter in trial.scores], list(trial.scores.values()), "o-", color=colour)
    for place, (key, dimension) in enumerate(dimensions.items(), 2):
        axes = figure.add_subplot(rows, columns, place, xlabel=key, sharey=curves)
        values = [trial.point[key] for trial in scored]
        if isinstance(dimension, Range):
            axes.set_xscale("log" if dimension.log else "linear")
        else:
            values = [dimension.index(value) for value in values]
            axes.set_xticks(range(len(dimension)), [_text(choice)[-20:] for choice in dimension])
            axes.set_xlim(-0.5, len(dimension) - 0.5)
        axes.scatter(values, [trial.scores[max(trial.scores)] for trial in scored], c=colours)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
