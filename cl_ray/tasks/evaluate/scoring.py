"""One pass over a dataset for one or two models, and the change from one to the other."""

import functools
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cl_ray.core.names import index_of
from cl_ray.core.results import Prediction, Route
from cl_ray.data.examples import Split
from cl_ray.inference.model import Model
from cl_ray.metrics import headline, per_class
from cl_ray.metrics.frames import FrameScore, reported, score_frame, thresholds_of
from cl_ray.metrics.intervals import Jackknife, intervals_of_change
from cl_ray.models.scoring import ALL_DETECTIONS, Tally, predict_split


class Answered(NamedTuple):
    route: Route
    routed: Prediction
    given: Prediction | None
    """From the expert of the domain that the data is named after."""


class Scores:
    """One model's, on the data that goes by `name`."""

    def __init__(self, model: Model, name: str, split: Split, compared: bool) -> None:
        self.model, self.split = model, split
        self.domain = name if name in model.domains else None
        self.frame_scores: list[FrameScore] = []
        self.jackknife = Jackknife(split) if compared else None
        self._routed, self._given = Tally(split, list(model.domains)), Tally(split)
        self._thresholds = thresholds_of(version.networks[0] for version in model.new_classes.values())

    def add(self, truth: Any, answered: Answered) -> None:
        answer, classes = answered.routed.answer, answered.routed.classes
        self._routed.add(truth, answer, classes, answered.route)
        self.frame_scores.append(score_frame(truth, self.split.classes, reported(answer, self._thresholds), classes))
        if answered.given:
            self._given.add(truth, answered.given.answer, answered.given.classes)
        if self.jackknife:
            self.jackknife.add(truth, answer, classes)

    @functools.cached_property
    def result(self) -> dict[str, Any]:
        score = self._routed.result()
        if self.domain:
            score |= {f"{key}_given": value for key, value in self._given.result().items() if key != "frames"}
            score["routing_accuracy"] = 100 * score["routed_to"][self.domain] / len(self.split)
        if "ap" in score and self.model.new_classes:
            score["alarms"] = self._alarms(list(score["ap"]))
        return score

    def _alarms(self, labelled: Sequence[str]) -> dict[str, dict[str, int]]:
        """For each new class that the data has no box of: how often it is reported all the same."""
        labels = [label for version in self.model.new_classes.values() for label in version.networks[0].classes]
        boxes = Counter(label for frame in self.frame_scores for label in frame.labels)
        frames = Counter(label for frame in self.frame_scores for label in set(frame.labels))
        unlabelled = (label for label in labels if index_of(label, labelled) is None)
        return {label: {"boxes": boxes[label], "frames": frames[label]} for label in unlabelled}


def score_models(models: Mapping[str, Model], name: str, split: Split) -> dict[str, Scores]:
    scores = {role: Scores(model, name, split, compared=len(models) > 1) for role, model in models.items()}

    def predict(frames: list[np.ndarray]) -> list[tuple[Answered, ...]]:
        experts = SharedAnswers(frames)
        return list(zip(*(experts.answer(each.model, each.domain) for each in scores.values()), strict=True))

    for _, truth, answers in predict_split(split, predict):
        for each, answered in zip(scores.values(), answers, strict=True):
            each.add(truth, answered)
    return scores


class SharedAnswers:
    """Runs each expert once on a frame, though a live and a staged store share most of theirs."""

    def __init__(self, frames: list[np.ndarray]) -> None:
        self.frames = frames
        self._known: dict[Hashable, Prediction] = {}

    def answer(self, model: Model, domain: str | None) -> list[Answered]:
        routes = model.route(self.frames)
        routed = self._run(model, routes)
        if domain is None:
            return [Answered(route, answer, None) for route, answer in zip(routes, routed, strict=True)]
        given = self._run(model, [Route(domain)] * len(routes))
        return [Answered(*each) for each in zip(routes, routed, given, strict=True)]

    def _run(self, model: Model, routes: Sequence[Route]) -> list[Prediction]:
        classes = tuple(version.id for version in model.new_classes.values())
        keys = [(index, model.domains[route.domain].id, classes) for index, route in enumerate(routes)]
        new = [index for index, key in enumerate(keys) if key not in self._known]
        answers = model.answer([self.frames[i] for i in new], [routes[i] for i in new], ALL_DETECTIONS) if new else []
        self._known.update(zip((keys[index] for index in new), answers, strict=True))
        return [self._known[key] for key in keys]


def compare_scores(before: Scores, after: Scores) -> dict[str, Any]:
    """The headline score and each class's: `before`, `after`, their `change` and its 95% `interval`."""
    assert before.jackknife and after.jackknife
    old, new = per_class(before.result), per_class(after.result)
    changes = {label: new[label] - old[label] for label in new}
    overall, by_class = intervals_of_change(changes, before.jackknife, after.jackknife)

    def change(first: Any, second: Any, interval: list[float] | None) -> dict[str, Any]:
        return {"before": first, "after": second, "change": second - first, "interval": interval}

    classes = {label: change(old[label], new[label], by_class[label]) for label in new}
    return change(headline(before.result), headline(after.result), overall) | {"classes": classes}
