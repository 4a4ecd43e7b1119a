"""Learning a specialist: its depth, its weights, its arbitration, and the report on it."""

import functools
from dataclasses import replace
from typing import Any

import torch
from torch import distributed

from cl_ray.core.hardware import Hardware
from cl_ray.data.examples import Split
from cl_ray.data.splitting import spread
from cl_ray.engine.jobs import Result, Session
from cl_ray.engine.schedule import Schedule
from cl_ray.models.scoring import score_expert
from cl_ray.models.yolo.arbitration import Arbitration
from cl_ray.models.yolo.branch import Branch
from cl_ray.models.yolo.expert import YoloExpert
from cl_ray.models.yolo.network import Detector
from cl_ray.models.yolo.specialists.calibration import calibrate, count_hits
from cl_ray.models.yolo.specialists.depth import shallowest_enough, trial_steps
from cl_ray.models.yolo.specialists.expert import on_its_base
from cl_ray.models.yolo.specialists.negatives import Negatives, screen
from cl_ray.models.yolo.specialists.spec import DEEP_BUDGET, HEAD_BUDGET, SpecialistSpec
from cl_ray.models.yolo.training import fit_branch, score_branch
from cl_ray.store import Network, Objects
from cl_ray.store.objects import Pending

LOOK_ALIKE_FRAMES = 256


def learn_specialist(session: Session, spec: SpecialistSpec, previous: Network | None = None) -> Result:
    objects, hardware, settings = session.store.objects, session.hardware, spec.specialist
    depth: str | int = settings.depth
    labelled = replace(
        spec.train, examples=[spec.train.examples[i] for i in spread(len(spec.train), LOOK_ALIKE_FRAMES)]
    )

    @functools.cache
    def trial(depth: str | int) -> Branch:
        return _train(session, spec, spec.train, depth, trial=True)[0]

    def trial_score(depth: str) -> float:
        return _agreed(session, score_branch(session, trial(depth), spec.held_out))

    trials: dict[str, float] = {}
    if depth == "auto":
        depth, trials = shallowest_enough(trial_score, spec.steps)
    negatives = Negatives()
    if spec.negatives:
        scratch = Pending(objects.folder)
        fitted = settings.model_copy(update={"arbitration": "fitted"})
        first = calibrate(trial(depth).save(scratch), scratch, hardware, fitted, labelled, spec.held_out)
        expert = on_its_base(first, scratch, hardware)
        negatives = _agreed(session, screen(spec.negatives, max(100, len(spec.train)), expert, first.classes))

    branch, facts = _train(session, spec, spec.train.plus(negatives.train), depth)
    if session.rank:
        return {}
    specialist = calibrate(
        branch.save(objects), objects, hardware, settings, labelled, spec.held_out.plus(negatives.held_out)
    )
    metrics = {**report(specialist, objects, hardware, spec, negatives), "depth": depth, "depth_trials": trials}
    if previous:
        metrics["replaced"] = score_expert(on_its_base(previous, objects, hardware), spec.reported or spec.held_out)[
            "map"
        ]
    return {"network": specialist.model_dump(mode="json"), "metrics": metrics, "facts": facts}


def report(
    specialist: Network, objects: Objects, hardware: Hardware, spec: SpecialistSpec, negatives: Negatives
) -> dict[str, Any]:
    expert, split = on_its_base(specialist, objects, hardware), spec.reported or spec.held_out
    rule, hits = Arbitration.from_json(specialist.arbitration), count_hits(expert, split, None).values()
    correct, found = sum(int(h.correct.sum()) for h in hits), sum(len(h.correct) for h in hits)
    metrics = score_expert(expert, split) | {
        "scored_on": "validation" if spec.reported else "held-out",
        "precision": 100 * correct / max(1, found),
        "recall": 100 * correct / max(1, sum(h.objects for h in hits)),
        "false_alarms": found - correct,
        "thresholds": rule.thresholds,
        "look_alikes": rule.look_alikes,
    }
    if spec.negatives:
        alarms = count_hits(expert, replace(split, examples=negatives.held_out), None).values()
        counts = {"trained_on": len(negatives.train), "held_out": len(negatives.held_out)}
        metrics["negatives"] = {
            **counts,
            "false_alarms": sum(len(h.correct) for h in alarms),
            "review": negatives.review,
        }
    if spec.base_data:
        before, after = (
            score_expert(e, spec.base_data)["map"] for e in (YoloExpert(spec.base, objects, hardware), expert)
        )
        metrics |= {"base_map_before": before, "base_map_after": after, "forgetting": before - after}
    return metrics


def _train(
    session: Session, spec: SpecialistSpec, split: Split, depth: str | int, trial: bool = False
) -> tuple[Branch, Result]:
    settings = spec.settings
    torch.manual_seed(settings.seed)
    detector = Detector.load(spec.base, session.store.objects)
    branch = Branch(spec.base, detector, split.classes, depth, spec.specialist.bridge)
    schedule = Schedule.of((DEEP_BUDGET if branch.layers else HEAD_BUDGET).fill(settings, len(split)))
    if trial:
        # Mosaic pays only over a long run.
        settings = settings.model_copy(update={"mosaic": 0, "mixup": 0})
        schedule = replace(schedule, steps=trial_steps(schedule.steps))
    stage = f"trial {depth}" if trial else ""
    return branch, fit_branch(session, branch, (split, spec.held_out), settings, schedule, stage)


def _agreed(session: Session, value: Any) -> Any:
    """The first worker's value. Each worker has its own BatchNorm statistics, and might decide otherwise."""
    shared = [value]
    if session.workers > 1:
        distributed.broadcast_object_list(shared)
    return shared[0]
