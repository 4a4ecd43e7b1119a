"""`evaluate --report`: the result as tables, with sample frames."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cl_ray.core.errors import redact
from cl_ray.metrics import HEADLINE, per_class
from cl_ray.metrics.frames import box_counts
from cl_ray.metrics.intervals import verdict
from cl_ray.tasks.evaluate.scoring import Scores
from cl_ray.tasks.reports.samples import choose_frames, picture, sample
from cl_ray.tasks.reports.tables import METRICS, table, tabulate
from cl_ray.tasks.reports.writing import write_page

METHODS = {
    "default": {"title": "As routed", "about": "The router chooses the expert, as it does in service."},
    "given": {"title": "Own expert", "about": "Each domain's own expert answers, whatever the router says."},
}
ROLES = {"live": {"title": "Live"}, "staged": {"title": "Staged"}, "baseline": {"title": "Baseline"}}
CHANGED_FRAMES = 2
"""Shown of those that gained most, and of those that lost most."""


def write_evaluation(
    location: str, title: str, result: Mapping[str, Any], scored: Mapping[str, Mapping[str, Scores]]
) -> None:
    """`scored` holds, for each name, the scores of each model by its role. The last is the one that is judged."""
    judged = {name: list(scores.values())[-1] for name, scores in scored.items()}
    report: dict[str, Any] = {
        "task": result["task"],
        "of": "store",
        "store": redact(title) + (f", with the staged {result['staged']}" if result["staged"] else ""),
        "methods": METHODS,
        "left_out": {},
        "notes": result["notes"],
        "scores": [row for name, scores in judged.items() for row in _rows(name, scores)],
        "costs": [],
    }
    metric = METRICS[HEADLINE[result["task"]]]
    by_class = [(label, name, v) for name, scores in judged.items() for label, v in per_class(scores.result).items()]
    tables = tabulate(report) | {"classes": table("By class", f"{metric[1:]}, as routed.", by_class, {})}
    report["methods"] = {row["method"]: METHODS[row["method"]] for row in report["scores"]}
    if "unseen" in tables:
        tables["unseen"] |= {"title": "Other data", "note": f"{metric} on data that is not named after a domain."}
    if not any(version.router_part for scores in judged.values() for version in scores.model.domains.values()):
        del tables["routing default"]
    alarms = [
        (label, f"{name}, of {len(scores.split):,}", counts["frames"])
        for name, scores in judged.items()
        for label, counts in scores.result.get("alarms", {}).items()
    ]
    if alarms:
        note = "Frames in which a new class is reported, in data that does not label it."
        tables["alarms"] = table("Alarms", note, alarms, {})

    if "changes" in result:
        del tables["classes"]  # The comparison has them.
        roles = [ROLES[role]["title"] for role in next(iter(scored.values()))]
        report["comparison"] = {"metric": metric, "roles": roles, "changes": result["changes"], "verdict": verdict}
        samples = {name: _changed_frames(scores) for name, scores in scored.items()}
    else:
        samples = {name: _ranked_frames(scores) for name, scores in judged.items()}
    write_page(location, report | {"tables": tables, "titles": METHODS | ROLES}, samples)


def _rows(name: str, scores: Scores) -> list[dict[str, Any]]:
    role = "domain" if scores.domain else "class" if name in scores.model.new_classes else "unseen"
    common = {"seed": 0, "after": "", "final": True, "data": name, "role": role, "expert": None, "mapped": False}
    counts = box_counts(scores.frame_scores) if role == "class" and not scores.split.has_masks else {}
    given = {key.removesuffix("_given"): value for key, value in scores.result.items() if key.endswith("_given")}
    rows = {"default": scores.result | counts, "given": given}
    return [{"method": method, **common, **row} for method, row in rows.items() if row]


def _ranked_frames(scores: Scores) -> list[dict[str, Any]]:
    samples = []
    for index, why in choose_frames([frame.quality for frame in scores.frame_scores]).items():
        pictures = {"default": _picture(scores, index)}
        if scores.domain not in (None, pictures["default"]["expert"]):
            pictures["given"] = _picture(scores, index, scores.domain)
        samples.append(sample(scores.split, index, why, pictures))
    return samples


def _changed_frames(scores: Mapping[str, Scores]) -> list[dict[str, Any]]:
    before, after = scores.values()
    gains = np.array(
        [new.quality - old.quality for old, new in zip(before.frame_scores, after.frame_scores, strict=True)]
    )
    order = np.argsort(-gains, kind="stable").tolist()
    shown = {i: f"Gained {gains[i]:.1f}" for i in order[:CHANGED_FRAMES] if gains[i] > 0}
    shown |= {i: f"Lost {-gains[i]:.1f}" for i in order[::-1][:CHANGED_FRAMES] if gains[i] < 0}
    return [
        sample(after.split, index, why, {role: _picture(each, index) for role, each in scores.items()})
        for index, why in shown.items()
    ]


def _picture(scores: Scores, index: int, domain: str | None = None) -> dict[str, Any]:
    split = scores.split
    answer = scores.model.predict(split.image(index), domain=domain)
    return picture(split, index, split.truth(index), answer.answer, answer.classes, "" if domain else answer.domain)
