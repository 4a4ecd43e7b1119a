"""The same page for a store, from the scores of `evaluate`."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from cl_ray.core.errors import redact
from cl_ray.core.results import Prediction
from cl_ray.data.examples import Split
from cl_ray.inference.model import Model
from cl_ray.metrics import HEADLINE
from cl_ray.metrics.frames import FrameScore, box_counts, reported, score_frame, thresholds_of
from cl_ray.tasks.reports.samples import choose_frames, picture, sample
from cl_ray.tasks.reports.tables import METRICS, table, tabulate
from cl_ray.tasks.reports.writing import write_page

METHODS = {
    "default": {"title": "As routed", "about": "The router chooses the expert, as it does in service."},
    "given": {"title": "Domain given", "about": "Each domain's own expert answers."},
}


class StorePage:
    def __init__(self, model: Model, splits: Mapping[str, Split]) -> None:
        self.model, self.splits = model, splits
        self.thresholds = thresholds_of(version.networks[0] for version in model.new_classes.values())
        self.frame_scores: dict[str, list[FrameScore]] = defaultdict(list)

    def watch(self, name: str, truth: Any, prediction: Prediction) -> None:
        """Takes each frame's routed prediction, in order."""
        answer = reported(prediction.answer, self.thresholds)
        self.frame_scores[name].append(score_frame(truth, self.splits[name].classes, answer, prediction.classes))

    def write(self, location: str, scores: Mapping[str, dict[str, Any]], missing: list[str]) -> None:
        model = self.model
        report: dict[str, Any] = {
            "task": model.task,
            "of": "store",
            "store": redact(model.store.location),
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
        counts = box_counts(self.frame_scores[name]) if role == "class" else {}
        given = {key.removesuffix("_given"): value for key, value in score.items() if key.endswith("_given")}
        rows = {"default": score | counts, "given": given}
        return [{"method": method, **common, **row} for method, row in rows.items() if row]

    def _samples(self, name: str) -> list[dict[str, Any]]:
        split, samples = self.splits[name], []
        for index, why in choose_frames([each.quality for each in self.frame_scores[name]]).items():
            truth, pictures = split.truth(index), {}
            for method, domain in ({"default": None} | ({"given": name} if name in self.model.domains else {})).items():
                p = self.model.predict(split.image(index), domain=domain)
                pictures[method] = picture(split, index, truth, p.answer, p.classes, "" if domain else p.domain)
            samples.append(sample(split, index, why, pictures))
        return samples
