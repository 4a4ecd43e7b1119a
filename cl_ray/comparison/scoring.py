"""The job that scores all systems on one split. Each network sees each frame once, whichever systems share it."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, TypeVar

import torch

from cl_ray import files, hardware
from cl_ray.comparison.marks import Mark, box_counts, mark, reported
from cl_ray.comparison.report.samples import choose_frames, picture, sample
from cl_ray.comparison.study import Labelled
from cl_ray.comparison.systems import System
from cl_ray.evaluation.scoring import ALL_DETECTIONS, Tally
from cl_ray.results import Route
from cl_ray.store import Objects
from cl_ray.store.writing import write
from cl_ray.training.jobs import Result, Session
from cl_ray.training.lesson import Split

_Value = TypeVar("_Value")


@dataclass
class Sheet:
    """One system's way through a split."""

    system: System
    tally: Tally
    routes: dict[int, Route] = field(default_factory=dict)
    marks: dict[int, Mark] = field(default_factory=dict)
    seconds: dict[int, float] = field(default_factory=lambda: defaultdict(float))

    def result(self) -> dict[str, Any]:
        marks, routes = [mark for _, mark in sorted(self.marks.items())], self.routes.values()
        score = self.tally.result() | ({} if self.tally.masks else box_counts(marks))
        if self.system.router:
            score["routed_to"] = dict.fromkeys(self.system.experts, 0) | Counter(route.domain for route in routes)
            score["unknown"] = 100 * sum(route.unknown for route in routes) / len(routes)
        return score | {"ms": 1000 * median(self.seconds.values()), "quality": [round(m.quality, 2) for m in marks]}


def score_target(session: Session, target: Labelled, systems: Sequence[System], shown: Mapping[str, System]) -> Result:
    """Scores by system key, and pictures of what `shown` answers. The first of those decides which frames."""
    places = {system.key: f"{session.store.location}/scores/{target.key}/{system.key}.json" for system in systems}
    scores = {key: json.loads(files.read_bytes(place)) for key, place in places.items() if files.exists(place)}
    split, objects = target.split, session.store.objects
    sheets = [Sheet(system, Tally(split)) for system in systems if system.key not in scores]
    for count, (sheet, index, answer, classes, truth) in enumerate(_answers(sheets, split, range(len(split)), objects)):
        sheet.tally.add(truth, answer, classes)
        sheet.marks[index] = mark(truth, split.classes, reported(answer, sheet.system.thresholds), classes)
        session.report(count + 1, len(sheets) * len(split))
    for sheet in sheets:
        scores[key := sheet.system.key] = sheet.result()
        write(places[key], json.dumps(scores[key]).encode())

    frames = choose_frames(scores[next(iter(shown.values())).key]["quality"]) if shown else {}
    drawn = {method: Sheet(system, Tally(split)) for method, system in shown.items()}
    pictures = {}
    for sheet, index, answer, classes, truth in _answers(list(drawn.values()), split, list(frames), objects):
        answer = reported(answer, sheet.system.thresholds)
        pictures[id(sheet), index] = picture(split, index, truth, answer, classes, sheet.routes[index].domain)
    samples = [
        sample(split, index, why, {method: pictures[id(sheet), index] for method, sheet in drawn.items()})
        for index, why in frames.items()
    ]
    return {"scores": scores, "samples": samples, "device": _device()}


def _answers(sheets: Sequence[Sheet], split: Split, indices: Sequence[int], objects: Objects) -> Iterator[tuple]:
    """Route the frames, and then yield what each sheet's chosen expert answers, one expert in memory at a time."""
    experts: dict[str, System] = {}
    askers: dict[str, dict[int, list[Sheet]]] = defaultdict(lambda: defaultdict(list))
    for sheet in sheets:
        routing, alone = sheet.system.routing(objects), {name: sheet.system.told(name) for name in sheet.system.experts}
        keys = {name: system.key for name, system in alone.items()}
        experts |= {keys[name]: system for name, system in alone.items()}
        for index in indices:
            route, sheet.seconds[index] = _timed(routing.route, split.image(index)) if routing else (Route(""), 0)
            sheet.routes[index] = route
            askers[keys[route.domain]][index].append(sheet)
    for key, by_frame in askers.items():
        expert = experts[key].load(objects)
        for index, asking in by_frame.items():
            (answer,), seconds = _timed(expert.predict, [split.image(index)], ALL_DETECTIONS)
            truth = asking[0].tally.truth(index)
            for sheet in asking:
                sheet.seconds[index] += seconds
                yield sheet, index, answer, expert.classes, truth


def _timed(function: Callable[..., _Value], *arguments: Any) -> tuple[_Value, float]:
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def _device() -> str:
    device, threads = hardware.default_device(), torch.get_num_threads()
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"{threads} CPU thread{'s' * (threads > 1)}"
