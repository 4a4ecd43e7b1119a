"""The same page for a store, from the scores of `evaluate`."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from cl_ray import files
from cl_ray.comparison.marks import Mark, box_counts, mark, reported, thresholds_of
from cl_ray.comparison.report.samples import choose_frames, picture, sample
from cl_ray.comparison.report.tables import METRICS, table, tabulate
from cl_ray.comparison.report.writing import write_page
from cl_ray.evaluation.metrics import HEADLINE
from cl_ray.evaluation.scoring import Tally
from cl_ray.inference.model import Model
from cl_ray.results import Prediction
from cl_ray.training.lesson import Split

METHODS = {
    "default": {"title": "As routed", "about": "The router chooses the expert, as it does in service."},
    "given": {"title": "Domain given", "about": "Each domain's own expert answers."},
}


class StorePage:
    def __init__(self, model: Model, splits: Mapping[str, Split]) -> None:
        self.model, self.splits = model, splits
        self.thresholds = thresholds_of(version.networks[0] for version in model.new_classes.values())
        self.marks: dict[str, list[Mark]] = defaultdict(list)

    def watch(self, name: str, truth: Any, prediction: Prediction) -> None:
        """Takes each frame's routed prediction, in order."""
        answer = reported(prediction.answer, self.thresholds)
        self.marks[name].append(mark(truth, self.splits[name].classes, answer, prediction.classes))

    def write(self, location: str, scores: Mapping[str, dict[str, Any]], missing: list[str]) -> None:
        model = self.model
        report: dict[str, Any] = {
            "task": model.task,
            "of": "store",
            "store": files.redact(model.store.location),
            "revision": model.manifest.revision,
            "methods": METHODS,
            "left_out": dict.fromkeys(missing, "Its data is gone or has no labels."),
            "scores": [row for name, score in scores.items() for row in self._rows(name, score)],
            "costs": [],
        }
        by_class = [
            (label, name, v) for name, s in scores.items() for label, v in s["ap" if "ap" in s else "iou"].items()
        ]
        note = f"{METRICS[HEADLINE[model.task]].removeprefix('m')}, as routed."
        tables = tabulate(report) | {"classes": table("By class", note, by_class, {})}
        write_page(location, report | {"tables": tables}, {name: self._samples(name) for name in scores})

    def _rows(self, name: str, score: dict[str, Any]) -> list[dict[str, Any]]:
        role = "domain" if name in self.model.domains else "class" if name in self.model.new_classes else "unseen"
        common = {"seed": 0, "after": "", "final": True, "data": name, "role": role, "expert": None, "mapped": False}
        counts = box_counts(self.marks[name]) if role == "class" else {}
        given = {key.removesuffix("_given"): value for key, value in score.items() if key.endswith("_given")}
        rows = {"default": score | counts, "given": given}
        return [{"method": method, **common, **row} for method, row in rows.items() if row]

    def _samples(self, name: str) -> list[dict[str, Any]]:
        split, samples = self.splits[name], []
        for index, why in choose_frames([each.quality for each in self.marks[name]]).items():
            truth, pictures = Tally(split).truth(index), {}
            for method, domain in ({"default": None} | ({"given": name} if name in self.model.domains else {})).items():
                p = self.model.predict(split.image(index), domain=domain)
                pictures[method] = picture(split, index, truth, p.answer, p.classes, "" if domain else p.domain)
            samples.append(sample(split, index, why, pictures))
        return samples
