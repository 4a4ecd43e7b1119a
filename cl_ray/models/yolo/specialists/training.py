"""Training a specialist's branch: its depth, its weights and its thresholds."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from cl_ray.core.boxes import CONFIDENCE
from cl_ray.data.examples import Example, Split
from cl_ray.engine.jobs import Result, Session
from cl_ray.engine.schedule import Schedule
from cl_ray.models.yolo.arbitration import Arbitration
from cl_ray.models.yolo.branch import Branch
from cl_ray.models.yolo.network import Detector
from cl_ray.models.yolo.specialists.calibration import answers, best_threshold, held_out_hits, with_rule
from cl_ray.models.yolo.specialists.depth import shallowest_enough, trial_steps
from cl_ray.models.yolo.specialists.expert import on_its_base
from cl_ray.models.yolo.specialists.negatives import Negatives, set_apart
from cl_ray.models.yolo.specialists.spec import DEEP_BUDGET, HEAD_BUDGET, LOOK_ALIKE_STEPS, SpecialistSpec
from cl_ray.models.yolo.survey import Resemblance
from cl_ray.models.yolo.training import agreed, fit_branch, score_branch
from cl_ray.store import Network
from cl_ray.store.objects import Pending

HEAD_COVERAGE = 0.85
"""A head is enough for a class of which the base boxes this share."""
HARD_SHARE = 0.2
"""Where a crop check learns from all the negatives, the branch gets the hardest: so many for each picture."""
FEWEST_TO_REFIT = 20
"""With fewer held-out objects, an extended specialist keeps its threshold."""
SUSPECT_QUANTILE = 1 / 3
"""A negative is doubted if the trial is as sure of it as of this share of the class's own objects."""


class TrainedBranch(NamedTuple):
    network: Network
    rule: Arbitration
    negatives: Negatives
    facts: Result
    trials: dict[str, float]


class BranchTraining:
    def __init__(
        self, session: Session, spec: SpecialistSpec, rule: Arbitration, resemblances: Mapping[str, Resemblance]
    ) -> None:
        self.session, self.spec, self.rule = session, spec, rule
        self.start = spec.extended.network if spec.extended and spec.extended.network.kind == "branch" else None
        is_fitted = rule.mode == "fitted"
        self.starts_from = {label: names[0] for label, names in rule.look_alikes.items() if names and is_fitted}
        self.is_covered = is_fitted and min(each.coverage for each in resemblances.values()) >= HEAD_COVERAGE
        self.trial = functools.cache(lambda depth: self._fit(spec.train, depth, trial=True)[0])

    def run(self, negatives: Negatives, hardest: Sequence[Example] | None) -> TrainedBranch:
        """`hardest` is given if a crop check has screened and ranked the negatives."""
        session, spec = self.session, self.spec
        depth, trials = self._depth()
        held_out: Sequence[Example] = ()
        if hardest is None:
            negatives = agreed(session, self._screen(negatives, depth)) if negatives.learned else negatives
            learned, held_out = set_apart(negatives.learned)
        else:
            learned = list(hardest[: round(HARD_SHARE * len(spec.train))])
        branch, facts = self._fit(spec.train.plus(learned), depth)

        objects = Pending(session.store.objects.folder) if session.rank else session.store.objects
        network, rule = branch.save(objects), self.rule
        if rule.mode == "fitted":
            hits = held_out_hits(network, rule, objects, session.hardware, spec.held_out.plus(held_out))
            earlier = Arbitration.from_json(self.start.arbitration).thresholds if self.start else {}
            fitted = {
                n: best_threshold(each) for n, each in hits.items() if each.objects >= FEWEST_TO_REFIT or not earlier
            }
            rule = replace(rule, thresholds=earlier | fitted)
        return TrainedBranch(network, rule, negatives, facts, trials)

    def _depth(self) -> tuple[str | int, dict[str, float]]:
        def trial_score(depth: str) -> float:
            return agreed(self.session, score_branch(self.session, self.trial(depth), self.spec.held_out))

        if self.start:
            return self.start.architecture["depth"], {}
        if self.spec.specialist.depth != "auto":
            return self.spec.specialist.depth, {}
        return ("head", {}) if self.is_covered else shallowest_enough(trial_score, self.spec.steps)

    def _screen(self, negatives: Negatives, depth: str | int) -> Negatives:
        """By a trial specialist that has not seen them."""
        scratch, hardware, classes = (
            Pending(self.session.store.objects.folder),
            self.session.hardware,
            self.spec.train.classes,
        )
        trial, rule = self.trial(depth).save(scratch), replace(self.rule, mode="fitted")
        hits = held_out_hits(trial, rule, scratch, hardware, self.spec.held_out).values()
        true_scores = np.concatenate([each.scores[each.correct] for each in hits])
        if not len(true_scores):
            return negatives
        limit = float(np.quantile(true_scores, SUSPECT_QUANTILE))
        expert = on_its_base(with_rule(trial, rule), scratch, hardware)
        claims = (found for _, found in answers(expert, Split(classes, negatives.learned), min(limit, CONFIDENCE)))
        suspicions = [max((each.score for each in found if each.label in classes), default=0) for found in claims]
        return negatives.screened(np.array(suspicions), limit)

    def _fit(self, split: Split, depth: str | int, trial: bool = False) -> tuple[Branch, Result]:
        spec, settings, objects = self.spec, self.spec.settings, self.session.store.objects
        torch.manual_seed(settings.seed)
        if self.start:
            branch = Branch.load(self.start, objects)
        else:
            detector = Detector.load(spec.base, objects)
            branch = Branch(spec.base, detector, split.classes, depth, spec.specialist.bridge, self.starts_from)
        schedule = Schedule.of((DEEP_BUDGET if branch.layers else HEAD_BUDGET).fill(settings, len(split)))
        if trial:
            # Mosaic pays only over a long run.
            settings = settings.model_copy(update={"mosaic": 0, "mixup": 0})
            schedule = replace(schedule, steps=trial_steps(schedule.steps))
        elif self.is_covered and not (branch.layers or settings.steps or settings.epochs):
            schedule = replace(schedule, steps=min(schedule.steps, LOOK_ALIKE_STEPS))
        stage = f"trial {depth}" if trial else ""
        return branch, fit_branch(self.session, branch, (split, spec.held_out), settings, schedule, stage)
