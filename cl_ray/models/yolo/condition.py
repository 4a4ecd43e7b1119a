"""A condition's expert: a branch for the classes that its data labels, in charge only where it beats the base."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from cl_ray.core.names import index_of
from cl_ray.data import hold_out
from cl_ray.data.examples import Split
from cl_ray.engine.batches import Batch
from cl_ray.engine.jobs import Session
from cl_ray.engine.schedule import Schedule
from cl_ray.metrics.detection import forgetting
from cl_ray.models.base import STATISTICS, Json, Trained, TrainSpec
from cl_ray.models.scoring import score_expert
from cl_ray.models.yolo.arbitration import Arbitration
from cl_ray.models.yolo.branch import Branch
from cl_ray.models.yolo.expert import YoloExpert
from cl_ray.models.yolo.network import Detector, Raw
from cl_ray.models.yolo.specialists.crop_classifier import Crops
from cl_ray.models.yolo.specialists.crops import gather, ordinary_crops
from cl_ray.models.yolo.survey import Resemblance, survey
from cl_ray.models.yolo.training import BranchLoss, agreed, fit_branch
from cl_ray.store import Network

HELD_OUT_SHARE = 0.15
FEWEST_BOXES = 10
"""With fewer held-out boxes of a class, the branch cannot show that it beats the base."""


class _SparingLoss(BranchLoss):
    """The objects of a class that the data does not label are no background."""

    def __init__(self, branch: Branch, session: Session, unlabelled: Sequence[str]) -> None:
        super().__init__(branch, session)
        self.is_unlabelled = torch.tensor([name in unlabelled for name in branch.classes])[:, None]

    def loss(self, raw: Raw, batch: Batch) -> Tensor:
        scores = raw.scores.masked_fill(self.is_unlabelled.to(raw.scores.device), -30)
        return super().loss(raw._replace(scores=scores), batch)


def learn_condition(session: Session, spec: TrainSpec, start: Network | None) -> Trained:
    base, objects, hardware = spec.base, session.store.objects, session.hardware
    assert base
    parent = start if start and start.base else None
    extended = parent if spec.extends else None
    labelled = _in_known_spelling(_in_known_spelling(spec.train, parent.classes if parent else ()), base.classes)
    resemblances: dict[str, Resemblance] = agreed(session, survey(base, objects, hardware, labelled))
    # A class that the data only declares stays with the base, or with the parent if it is the parent's own.
    declared = [name for name in labelled.classes if parent and name in parent.classes and name not in base.classes]
    earlier = extended.classes if extended else declared
    unlabelled = [name for name in earlier if name not in resemblances]
    labelled = replace(labelled, classes=tuple(dict.fromkeys([*earlier, *resemblances])))
    new = {name: each for name, each in resemblances.items() if name not in base.classes}
    found = {each.same_as: name for name, each in new.items() if each.same_as}
    renamed = found | (extended.architecture["renamed"] if extended else {})
    # An untrained base finds nothing, and contests nothing.
    has_objects = any(each.coverage for each in resemblances.values())
    contested = [*renamed.values(), *(name for name in resemblances if name not in new and has_objects)]
    train, held_out = _hold_out(labelled) if contested else (labelled, Split((), ()))
    crops = [ordinary_crops(base, objects, hardware, labelled) if has_objects and not session.rank else gather([])]

    torch.manual_seed(spec.settings.seed)
    starts_from = {name: each.look_alikes[0] for name, each in new.items() if each.look_alikes}
    branch = Branch(base, Detector.load(base, objects), train.classes, spec.expert.depth, None, starts_from)
    if parent:
        branch.inherit(Branch.load(parent, objects))
    loss, schedule = partial(_SparingLoss, unlabelled=unlabelled), Schedule.of(spec.settings)
    facts = fit_branch(session, branch, (train, spec.validation), spec.settings, schedule, objective=loss)
    network = _with(branch.save(objects), renamed=renamed)
    if session.rank:
        return Trained(network, facts)

    # Without evidence the base keeps a class, unless the expert that is extended had already won it.
    beats_base = dict.fromkeys(contested, False)
    if extended:
        beats_base |= {name: name not in extended.architecture["kept_by_base"] for name in extended.classes}
    beats_base |= _verdicts(session, network, contested, held_out)
    kept = [name for name, beats in beats_base.items() if not beats]

    look_alikes = dict(Arbitration.from_json(extended.arbitration).look_alikes) if extended else {}
    look_alikes |= {name: [renamed.get(other, other) for other in each.look_alikes] for name, each in new.items()}
    # A new label replaces what the base says. Between two of the branch's own, the better score wins.
    from_branch = set(network.classes) - set(kept)
    look_alikes = {
        name: [other for other in others if other not in from_branch]
        for name, others in look_alikes.items()
        if name not in renamed.values()
    }
    rule = Arbitration("fitted", look_alikes=look_alikes)
    network = _with(network, kept_by_base=kept).model_copy(update={"arbitration": rule.to_json()})

    crops += [Crops.from_arrays(objects.get_arrays(spec.extends))] if spec.extends else []
    attachments = {STATISTICS: objects.put_arrays(Crops.join(crops).to_arrays())}
    return Trained(network, facts, _report(session, spec, network, {} if extended else starts_from), attachments)


def _in_known_spelling(split: Split, known: Sequence[str]) -> Split:
    """`Car` is the store's `car`."""
    spelled = (name if (index := index_of(name, known)) is None else known[index] for name in split.classes)
    return replace(split, classes=tuple(dict.fromkeys(spelled)))


def _hold_out(split: Split) -> tuple[Split, Split]:
    """Nothing is held out where there would be too little to judge by."""
    examples = {example.sample: example for example in split.examples if example.sample}
    rest, held = (
        replace(split, examples=[examples[sample] for sample in samples])
        for samples in hold_out(list(examples), HELD_OUT_SHARE)
    )
    return (rest, held) if max(_boxes(held).values(), default=0) >= FEWEST_BOXES else (split, Split((), ()))


def _boxes(split: Split) -> Counter[str]:
    return Counter(split.classes[label] for index in range(len(split)) for label in split.boxes(index).labels)


def _with(network: Network, **architecture: object) -> Network:
    return network.model_copy(update={"architecture": network.architecture | architecture})


def _score(session: Session, network: Network, split: Split, *, by_base: bool = False) -> Json:
    """`by_base` scores the base, under the branch's names."""
    network = _with(network, kept_by_base=network.classes) if by_base else network
    return score_expert(YoloExpert(network, session.store.objects, session.hardware), split)


def _verdicts(session: Session, network: Network, contested: Sequence[str], held_out: Split) -> dict[str, bool]:
    """Whether the branch beats the base, for those of the classes that have enough boxes to tell."""
    boxes = _boxes(held_out)
    if not (judged := [name for name in contested if boxes[name] >= FEWEST_BOXES]):
        return {}
    before, after = (_score(session, network, held_out, by_base=each)["ap"] for each in (True, False))
    return {name: after.get(name, 0) > before.get(name, 0) for name in judged}


def _report(session: Session, spec: TrainSpec, network: Network, starts_from: Mapping[str, str]) -> Json:
    renamed = network.architecture["renamed"]
    metrics: Json = {
        "kept_by_base": network.architecture["kept_by_base"],
        "same_as": {name: theirs for theirs, name in renamed.items()},
        "starts_from": dict(starts_from),
    }
    if spec.validation:
        metrics["ap_of_base"] = _score(session, network, spec.validation, by_base=True)["ap"]
    if spec.base_data:
        old = replace(spec.base_data, classes=tuple(renamed.get(n, n) for n in network.root.classes), aliases=renamed)
        before, after = (_score(session, network, old, by_base=each) for each in (True, False))
        metrics |= forgetting(before, after)
    return metrics
