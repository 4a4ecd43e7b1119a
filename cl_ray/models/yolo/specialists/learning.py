"""Learning a new class: what the base makes of it, then a branch, a crop check or both."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cl_ray.core.boxes import CONFIDENCE
from cl_ray.engine.jobs import Result, Session
from cl_ray.models.yolo.arbitration import Arbitration
from cl_ray.models.yolo.specialists.calibration import with_rule
from cl_ray.models.yolo.specialists.checking import RELABELLING_THRESHOLD, gather_evidence, passes, proposals
from cl_ray.models.yolo.specialists.crop_classifier import FEWEST_ORDINARY_FRAMES
from cl_ray.models.yolo.specialists.negatives import Negatives
from cl_ray.models.yolo.specialists.spec import CROPS, SpecialistSpec
from cl_ray.models.yolo.specialists.training import BranchTraining
from cl_ray.models.yolo.survey import Resemblance, survey
from cl_ray.models.yolo.training import agreed
from cl_ray.store import Network

FEWEST_TO_COUNT_WHEN_EXTENDING = 100
"""Fewer negatives than this are taken for confirmed false alarms, and every one is learned."""


class LearnedClass(NamedTuple):
    network: Network
    scored: Network
    """`network`, unless that has learned from every labelled picture. It is then the same without the held-out ones."""
    negatives: Negatives
    facts: Result
    notes: Result
    """How it was learned, for the version's metrics."""
    attachments: dict[str, str]


def learn_class(session: Session, spec: SpecialistSpec, of_conditions: Sequence[str]) -> LearnedClass | None:
    """`of_conditions` are the files of the store's ordinary objects. Only the first worker gives a result."""
    objects, hardware = session.store.objects, session.hardware
    resemblances = agreed(session, survey(spec.base, objects, hardware, spec.pictures))
    rule = _first_rule(spec, resemblances)
    proposer = proposals(spec, rule.look_alikes, {name for each in resemblances.values() for name in each.usual})
    fewest = FEWEST_TO_COUNT_WHEN_EXTENDING if spec.extended else FEWEST_ORDINARY_FRAMES
    negatives, evidence = Negatives.read(spec.negatives, fewest), None
    if spec.has_crop_check:
        gathered = (
            None
            if session.rank
            else gather_evidence(spec, rule.look_alikes, proposer, negatives, of_conditions, objects, hardware)
        )
        evidence = agreed(session, gathered)
        negatives = evidence.negatives

    facts: Result = {"steps": 0}
    trials: dict[str, float] = {}
    if spec.method == "trained":
        hardest = evidence.hardest if evidence and evidence.labels else None
        training = BranchTraining(session, spec, rule, resemblances)
        network, rule, negatives, facts, trials = training.run(negatives, hardest)
    elif spec.extended and spec.extended.network.kind == "branch":
        network = spec.extended.network
        rule = replace(rule, thresholds=Arbitration.from_json(network.arbitration).thresholds)
    else:
        network = proposer
        rule = replace(rule, thresholds=dict.fromkeys(network.classes, RELABELLING_THRESHOLD))
    if session.rank:
        return None

    notes: Result = {
        "depth": network.architecture.get("depth"),
        "depth_trials": trials,
        "coverage": {label: 100 * each.coverage for label, each in resemblances.items()},
    }
    if not evidence:
        network = with_rule(network, rule).model_copy(update={"embedder": None})
        return LearnedClass(network, network, negatives, facts, notes | {"method": "trained"}, {})
    if spec.method == "trained":
        # The check stops a look-alike's false alarms, so the threshold need not.
        lowered = {
            label: min(rule.thresholds[label], CONFIDENCE) for label in evidence.labels if rule.look_alikes[label]
        }
        rule = replace(rule, thresholds=rule.thresholds | lowered)
    checked, cautious, indistinct = evidence.check(network, rule)
    is_scored_on_held_out = evidence.labels and spec.held_out and not spec.reported
    scored = evidence.check(network, rule, with_held_out=False).network if is_scored_on_held_out else checked
    notes |= {
        "method": "crops" if network.kind == "crops" else "both" if checked.embedder else "trained",
        "cautious": cautious,
        "indistinct": indistinct,
        "condition_frames": evidence.of_conditions.ordinary_frames,
    }
    if spec.extended and checked.embedder:
        own = evidence.kept.where(np.isin(evidence.kept.labels, checked.classes))
        before, after = (int(passes(each, own).sum()) for each in (spec.extended.network, checked))
        notes["own_crops"] = {"count": len(own), "before": before, "after": after}
    return LearnedClass(
        checked, scored, negatives, facts, notes, {CROPS: objects.put_arrays(evidence.kept.to_arrays())}
    )


def _first_rule(spec: SpecialistSpec, resemblances: dict[str, Resemblance]) -> Arbitration:
    earlier = Arbitration.from_json(spec.extended.network.arbitration).look_alikes if spec.extended else {}
    look_alikes = {
        label: tuple(dict.fromkeys([*earlier.get(label, ()), *resemblances.get(label, Resemblance()).look_alikes]))
        for label in spec.train.classes
    }
    return Arbitration(spec.specialist.arbitration, dict.fromkeys(spec.train.classes, CONFIDENCE), look_alikes)
