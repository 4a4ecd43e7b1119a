"""Scores after each step: a chart for each domain, as coordinates for the page to draw."""

import math
from typing import Any

from cl_ray.tasks.reports.tables import Table

COLOURS = {
    "default": "#1769e0",
    "default_given": "#7fb0f5",
    "fine_tuning": "#d9480f",
    "joint": "#2b8a3e",
    "single_task": "#868e96",
    "base": "#868e96",
    **dict.fromkeys(("pss", "arc"), "#9c36b5"),
    **dict.fromkeys(("ilt", "ewc"), "#d9a400"),
    **dict.fromkeys(("replay", "lwf"), "#0c9aa8"),
    "second_head": "#e066a6",
}
LEFT, RIGHT, TOP, BOTTOM = 52, 270, 12, 152


def step_charts(tables: dict[str, Table]) -> list[dict[str, Any]]:
    courses = {table["method"]: table["rows"] for table in tables.values() if table["kind"] == "steps"}
    steps = list(max(courses.values(), key=len, default=()))
    across = {step: LEFT + (RIGHT - LEFT) * index / (len(steps) - 1) for index, step in enumerate(steps)}
    charts = []
    for name in dict.fromkeys(name for rows in courses.values() for cells in rows.values() for name in cells):
        lines = {m: {s: row[name]["mean"] for s, row in rows.items() if name in row} for m, rows in courses.items()}
        if all(len(line) < 2 for line in lines.values()):
            continue
        values = [value for line in lines.values() for value in line.values()]
        tick = next(size for size in (1, 2, 5, 10, 25) if max(values) - min(values) <= 4 * size)
        low = math.floor(min(values) / tick) * tick
        high = max(low + tick, math.ceil(max(values) / tick) * tick)
        scale = (BOTTOM - TOP) / (high - low)
        points = {
            method: [(across[step], BOTTOM - (value - low) * scale, value) for step, value in line.items()]
            for method, line in sorted(lines.items(), key=lambda line: line[0] == "default")  # Ours is drawn on top.
        }
        ticks = {value: BOTTOM - (value - low) * scale for value in range(low, high + 1, tick)}
        labels = {step.removeprefix("after "): x for step, x in across.items()}
        charts.append({"name": name, "lines": points, "ticks": ticks, "steps": labels})
    return charts
