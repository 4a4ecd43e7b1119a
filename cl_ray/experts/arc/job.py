"""The job that learns a specialist: its depth, its weights, its arbitration, and the report on it."""

import functools
from dataclasses import replace
from typing import Any

import torch
from torch import distributed

from cl_ray.evaluation.scoring import score_expert
from cl_ray.experts import load_expert
from cl_ray.experts.arc.arbitration import Arbitration
from cl_ray.experts.arc.calibration import calibrate, count_hits
from cl_ray.experts.arc.depth import shallowest_enough, trial_steps
from cl_ray.experts.arc.negatives import Negatives, screen
from cl_ray.experts.job import interim_score
from cl_ray.experts.yolo.branch import Branch
from cl_ray.experts.yolo.network import Detector
from cl_ray.experts.yolo.training import EPOCHS, fit_branch
from cl_ray.routers.base import spread
from cl_ray.store import Network, Objects
from cl_ray.store.objects import Pending
from cl_ray.training.jobs import Result, Session
from cl_ray.training.lesson import ClassLesson, Split
from cl_ray.training.schedule import Schedule

HEAD_RATE, DEEP_RATE = 1e-3, 4e-4
"""Pretrained layers below the head take less before they unlearn."""
LOOK_ALIKE_FRAMES = 256


def learn_specialist(session: Session, lesson: ClassLesson, rival: Network | None = None) -> Result:
    objects, settings = session.store.objects, lesson.specialist
    depth: str | int = settings.depth
    labelled = replace(
        lesson.train, examples=[lesson.train.examples[i] for i in spread(len(lesson.train), LOOK_ALIKE_FRAMES)]
    )

    @functools.cache
    def trial(depth: str | int) -> Branch:
        return _train(session, lesson, lesson.train, depth, trial=True)[0]

    def trial_score(depth: str) -> float:
        return _agreed(session, interim_score(trial(depth).save, objects, lesson.held_out))

    trials: dict[str, float] = {}
    if depth == "auto":
        steps = Schedule.of(lesson.settings, len(lesson.train), HEAD_RATE, epochs=EPOCHS).steps
        depth, trials = shallowest_enough(trial_score, steps)
    negatives = Negatives()
    if lesson.negatives:
        scratch = Pending(objects.folder)
        fitted = settings.model_copy(update={"arbitration": "fitted"})
        first = calibrate(trial(depth).save(scratch), scratch, fitted, labelled, lesson.held_out)
        expert = load_expert(lesson.base, scratch, [first])
        negatives = _agreed(session, screen(lesson.negatives, max(100, len(lesson.train)), expert, first.classes))

    branch, facts = _train(session, lesson, lesson.train.plus(negatives.train), depth)
    if session.rank:
        return {}
    specialist = calibrate(branch.save(objects), objects, settings, labelled, lesson.held_out.plus(negatives.held_out))
    metrics = {**report(specialist, objects, lesson, negatives), "depth": depth, "depth_trials": trials}
    if rival:
        metrics["replaced"] = score_expert(
            load_expert(rival.root, objects, [rival]), lesson.reported or lesson.held_out
        )["map"]
    return {"network": specialist.model_dump(mode="json"), "metrics": metrics, "facts": facts}


def report(specialist: Network, objects: Objects, lesson: ClassLesson, negatives: Negatives) -> dict[str, Any]:
    expert, split = load_expert(lesson.base, objects, [specialist]), lesson.reported or lesson.held_out
    rule, hits = Arbitration.from_json(specialist.arbitration), count_hits(expert, split, None).values()
    correct, found = sum(int(h.correct.sum()) for h in hits), sum(len(h.correct) for h in hits)
    metrics = score_expert(expert, split) | {
        "scored_on": "validation" if lesson.reported else "held-out",
        "precision": 100 * correct / max(1, found),
        "recall": 100 * correct / max(1, sum(h.objects for h in hits)),
        "false_alarms": found - correct,
        "thresholds": rule.thresholds,
        "look_alikes": rule.look_alikes,
    }
    if lesson.negatives:
        alarms = count_hits(expert, replace(split, examples=negatives.held_out), None).values()
        counts = {"trained_on": len(negatives.train), "held_out": len(negatives.held_out)}
        metrics["negatives"] = {
            **counts,
            "false_alarms": sum(len(h.correct) for h in alarms),
            "review": negatives.review,
        }
    if lesson.base_data:
        before, after = (score_expert(e, lesson.base_data)["map"] for e in (load_expert(lesson.base, objects), expert))
        metrics |= {"base_map_before": before, "base_map_after": after, "forgetting": before - after}
    return metrics


def _train(
    session: Session, lesson: ClassLesson, split: Split, depth: str | int, trial: bool = False
) -> tuple[Branch, Result]:
    settings = lesson.settings
    torch.manual_seed(settings.seed)
    detector = Detector.load(lesson.base, session.store.objects)
    branch = Branch(lesson.base, detector, split.classes, depth, lesson.specialist.bridge)
    schedule = Schedule.of(settings, len(split), DEEP_RATE if branch.layers else HEAD_RATE, epochs=EPOCHS)
    if trial:
        # Mosaic pays only over a long run.
        settings = settings.model_copy(update={"mosaic": 0, "mixup": 0})
        schedule = replace(schedule, steps=trial_steps(schedule.steps))
    stage = f"trial {depth}" if trial else ""
    return branch, fit_branch(session, branch, (split, lesson.held_out), settings, schedule, stage)


def _agreed(session: Session, value: Any) -> Any:
    """The first worker's value. Each worker has its own BatchNorm statistics, and might decide otherwise."""
    shared = [value]
    if session.workers > 1:
        distributed.broadcast_object_list(shared)
    return shared[0]
