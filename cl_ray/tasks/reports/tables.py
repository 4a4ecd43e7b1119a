"""The figures that the terminal, the page and the JSON all show: each a mean and spread over the seeds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean, mean, stdev
from typing import Any

from cl_ray.metrics import HEADLINE

Row = dict[str, Any]
Table = dict[str, Any]
Figure = tuple[str, str, float]
"""A table's row and column, and one seed's value there."""
METRICS = {"miou": "mIoU", "map": "mAP50-95", "map50": "mAP50", "precision": "precision", "recall": "recall"}
MEAN, FORGETTING = "(mean)", "(forgetting)"
"""In brackets, which no domain's name can have."""


def tabulate(report: dict[str, Any]) -> dict[str, Table]:
    metric, scores = HEADLINE[report["task"]], report["scores"]
    titles = {name: method["title"] for name, method in report["methods"].items()}
    final = [row for row in scores if row["final"]]
    learned, unseen = ([row for row in final if (row["role"] == "unseen") == wanted] for wanted in (False, True))
    tables = {"scores": _main(report, learned, metric)} if learned else {}

    def add(key: str, title: str, note: str, figures: Iterable[Figure], **more: Any) -> None:
        if (made := table(title, note, figures, titles, **more))["rows"]:
            tables[key] = made

    for name in dict.fromkeys(row["data"] for row in learned if row["role"] == "class"):
        figures = [(r["method"], METRICS[k], r[k]) for r in learned if r["data"] == name for k in METRICS if k in r]
        note = "Precision and recall are at each method's own threshold."
        add(f"class {name}", f"The new class {name}", note, figures)
    alarms = ((row["method"], row["data"], row["false_alarms"]) for row in final if "false_alarms" in row)
    add("false_alarms", "False alarms", "Boxes of a new class on frames that are not labelled with it.", alarms)
    titles |= {_row(row): f"{titles[row['method']]}: the {row['expert']} expert" for row in unseen if row["expert"]}
    figures = [(_row(row), row["data"], row[metric]) for row in unseen]
    add("unseen", "Unseen domains", f"{METRICS[metric]} on data that no method learned from.", figures)
    for method in dict.fromkeys(row["method"] for row in final if "routed_to" in row):
        note = "The percentage of each row's frames that went to each expert, and that was flagged as unknown."
        add(f"routing {method}", f"Routing: {titles[method]}", note, _routes(final, method), kind="routing")
    for method in report["methods"]:
        steps = [row for row in scores if row["method"] == method and row["role"] != "unseen"]
        if len({row["after"] for row in steps}) > 1:
            figures = [(f"after {row['after']}", row["data"], row[metric]) for row in steps]
            add(f"steps {method}", titles[method], "", figures, kind="steps", method=method)
    note = "A shared job counts for each method that uses it. A frame's time is the median while scoring, router "
    add("costs", "Time and size", f"{note}included, on {report.get('device')}.", _costs(report["costs"], learned))
    return tables


def table(title: str, note: str, figures: Iterable[Figure], titles: dict[str, str], **more: Any) -> Table:
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row, column, value in figures:
        values[row][column].append(value)
    rows = {
        row: {column: {"mean": mean(v), "std": stdev(v) if len(v) > 1 else None} for column, v in cells.items()}
        for row, cells in values.items()
    }
    columns = list(dict.fromkeys(column for cells in sorted(rows.values(), key=len, reverse=True) for column in cells))
    labels = {row: row if more.get("kind") else titles.get(row, row) for row in rows}
    return {"title": title, "note": note, "columns": columns, "labels": labels, "rows": rows, "kind": "plain", **more}


def _main(report: dict[str, Any], learned: list[Row], metric: str) -> Table:
    figures: list[Figure] = [(row["method"], row["data"], row[metric]) for row in learned]
    for method, seed in dict.fromkeys((row["method"], row["seed"]) for row in learned):
        own = [row for row in report["scores"] if (row["method"], row["seed"]) == (method, seed)]
        last = {row["data"]: row[metric] for row in own if row["final"] and row["role"] in ("domain", "base")}
        fresh = {row["data"]: row[metric] for row in own if row["after"] == row["data"] and not row["final"]}
        if report["of"] != "classes" and len(last) > 1:
            figures.append((method, MEAN, fmean(last.values())))
        if losses := [fresh[name] - last[name] for name in last if name in fresh]:
            figures.append((method, FORGETTING, fmean(losses)))

    titles = {name: method["title"] for name, method in report["methods"].items()}
    made = table(METRICS[metric], _NOTES[report["of"]], figures, titles)
    rows, roles = made["rows"], {row["data"]: row["role"] for row in learned}
    mapped = {(row["method"], column) for row in learned if row["mapped"] for column in (row["data"], MEAN)}
    for method, column, cell in ((m, column, cell) for m, cells in rows.items() for column, cell in cells.items()):
        against = _REFERENCES.get((report["of"], roles.get(column, "domain")))
        if (method, column) in mapped:
            cell["mapped"] = True
        elif column != FORGETTING and method != against and column in rows.get(against, {}):
            cell["gain"] = cell["mean"] - rows[against][column]["mean"]
    if mapped:
        made["note"] += " * On the first domain's classes, through the class map."
    if report["of"] == "classes" and "base" not in roles.values():
        made["note"] += " Forgetting was not measured: that takes base_data."
    return made


_REFERENCES = {
    ("domains", "domain"): "single_task",
    ("classes", "base"): "base",
    ("classes", "class"): "fine_tuning",
    ("store", "domain"): "given",
}
_NOTES = {
    "domains": "Gains and losses are against single task. Forgetting is the mean fall on the earlier domains, from "
    "just after each was learned.",
    "classes": "Gains and losses are against the pretrained base on its own classes, and against fine-tuning on a new "
    "one. Forgetting is the fall on the base's classes.",
    "store": "Gains and losses are against each domain's own expert.",
}


def _row(row: Row) -> str:
    return f"{row['method']}/{row['expert']}" if row["expert"] else row["method"]


def _routes(final: list[Row], method: str) -> Iterator[Figure]:
    for row in (row for row in final if row["method"] == method):
        yield from ((row["data"], expert, 100 * count / row["frames"]) for expert, count in row["routed_to"].items())
        yield row["data"], "(unknown)", row["unknown"]


def _costs(costs: list[Row], learned: list[Row]) -> Iterator[Figure]:
    names = {"steps": "steps", "minutes": "minutes of training", "megabytes": "MB"}
    for cost in costs:
        yield from ((cost["method"], title, cost[key]) for key, title in names.items() if key in cost)
        own = (row["ms"] for row in learned if (row["method"], row["seed"]) == (cost["method"], cost["seed"]))
        yield cost["method"], "ms a frame", fmean(own)
