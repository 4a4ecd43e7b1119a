"""The job that scores all systems on one split. Each network sees each frame once, whichever systems share it."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cl_ray.core.hardware import Hardware
from cl_ray.core.results import Answer, Route
from cl_ray.data.examples import Split
from cl_ray.engine.jobs import Result, Session, Work
from cl_ray.io import files
from cl_ray.io.writing import write
from cl_ray.metrics.frames import FrameScore, box_counts, reported, score_frame
from cl_ray.models.base import Expert
from cl_ray.models.scoring import ALL_DETECTIONS, Tally, predict_split
from cl_ray.tasks.compare.experiment import Target
from cl_ray.tasks.compare.systems import System
from cl_ray.tasks.reports.samples import choose_frames, picture, sample

TIMED = 2
"""The frames on which each expert is timed."""
_Value = TypeVar("_Value")


class SystemAnswer(NamedTuple):
    """What one system made of one frame."""

    system: int
    frame: int
    truth: Any
    answer: Answer
    classes: Sequence[str]
    route: Route
    seconds: float


class SystemScore:
    def __init__(self, system: System, split: Split) -> None:
        self.split, self.thresholds = split, system.thresholds
        self.tally = Tally(split, list(system.experts) if system.router else ())
        self.frames: dict[int, FrameScore] = {}
        self.seconds: list[float] = []

    def add(self, each: SystemAnswer) -> None:
        self.tally.add(each.truth, each.answer, each.classes, each.route)
        shown = reported(each.answer, self.thresholds)
        self.frames[each.frame] = score_frame(each.truth, self.split.classes, shown, each.classes)
        self.seconds.append(each.seconds)

    def result(self) -> dict[str, Any]:
        frames = [score for _, score in sorted(self.frames.items())]
        score = self.tally.result() | ({} if self.split.has_masks else box_counts(frames))
        return score | {"ms": 1000 * median(self.seconds), "quality": [round(frame.quality, 2) for frame in frames]}


@dataclass(frozen=True)
class ScoreSystems(Work):
    target: Target
    systems: Sequence[System]
    shown: Mapping[str, System]
    """By method: those whose answers are drawn. The first decides which frames."""
    heavy = False

    def run(self, session: Session, needs: Mapping[str, Result]) -> Result:
        scores = self._scores(session)
        return {"scores": scores, "samples": self._samples(session, scores), "device": _device(session.hardware)}

    def recipe(self) -> Any:
        shown = [(method, system.key) for method, system in self.shown.items()]
        return "score systems", sorted(system.key for system in self.systems), shown

    def _scores(self, session: Session) -> dict[str, Any]:
        """By system key. Each is kept, so that adding a method scores that method alone."""
        folder, split = f"{session.store.location}/scores/{self.target.key}", self.target.split
        places = {system.key: f"{folder}/{system.key}.json" for system in self.systems}
        scores = {key: json.loads(files.read_bytes(place)) for key, place in places.items() if files.exists(place)}
        left = [system for system in self.systems if system.key not in scores]
        running = [SystemScore(system, split) for system in left]
        for count, answered in enumerate(_answers(session, left, split, range(len(split))), 1):
            running[answered.system].add(answered)
            session.report(count, len(left) * len(split))
        for system, score in zip(left, running, strict=True):
            scores[system.key] = score.result()
            write(places[system.key], json.dumps(scores[system.key]).encode())
        return scores

    def _samples(self, session: Session, scores: Mapping[str, Any]) -> list[dict[str, Any]]:
        if not self.shown:
            return []
        split, systems, pictures = self.target.split, list(self.shown.values()), {}
        frames = choose_frames(scores[systems[0].key]["quality"])
        for each in _answers(session, systems, split, list(frames)):
            answer = reported(each.answer, systems[each.system].thresholds)
            drawn = picture(split, each.frame, each.truth, answer, each.classes, each.route.domain)
            pictures[each.system, each.frame] = drawn
        return [
            sample(split, frame, why, {method: pictures[number, frame] for number, method in enumerate(self.shown)})
            for frame, why in frames.items()
        ]


def _answers(
    session: Session, systems: Sequence[System], split: Split, frames: Sequence[int]
) -> Iterator[SystemAnswer]:
    """Route the frames, and then yield what each system's chosen expert answers, one expert in memory at a time."""
    objects, hardware = session.store.objects, session.hardware
    experts: dict[str, System] = {}
    routed: dict[str, dict[int, list[tuple[int, Route, float]]]] = defaultdict(lambda: defaultdict(list))
    for number, system in enumerate(systems):
        routing, keys = system.routing(objects, hardware), {name: system.only(name).key for name in system.experts}
        experts |= {key: system.only(name) for name, key in keys.items()}
        for frame in frames:
            route, seconds = _timed(routing.route, split.image(frame)) if routing else (Route(""), 0.0)
            routed[keys[route.domain]][frame].append((number, route, seconds))
    for key, by_frame in routed.items():
        seconds = _latency(experts[key].load(objects, hardware), [split.image(each) for each in list(by_frame)[:TIMED]])
        expert = experts[key].load(objects, hardware, for_scoring=True)
        for frame, truth, answer in predict_split(
            split, partial(expert.predict, confidence=ALL_DETECTIONS), list(by_frame)
        ):
            for number, route, routing_seconds in by_frame[frame]:
                yield SystemAnswer(number, frame, truth, answer, expert.classes, route, routing_seconds + seconds)


def _latency(expert: Expert, frames: list[np.ndarray]) -> float:
    """Apart from scoring, in which experts on one backbone share its features. The first call warms it up."""
    return min(_timed(expert.predict, [frame])[1] for frame in (frames[0], *frames))


def _timed(function: Callable[..., _Value], *arguments: Any) -> tuple[_Value, float]:
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def _device(hardware: Hardware) -> str:
    import torch

    threads = torch.get_num_threads()
    return (
        f"{threads} CPU thread{'s' * (threads > 1)}" if hardware.is_cpu else torch.cuda.get_device_name(hardware.name)
    )
