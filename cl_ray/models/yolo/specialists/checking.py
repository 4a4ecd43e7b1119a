"""Learning a class's crop check: gathering the crops, screening the ordinary ones, and fitting the classifier."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cl_ray.core.hardware import Hardware
from cl_ray.core.names import index_of
from cl_ray.data.examples import Example, Split
from cl_ray.models.yolo.arbitration import Arbitration
from cl_ray.models.yolo.specialists.calibration import with_rule
from cl_ray.models.yolo.specialists.crop_classifier import ORDINARY, OTHER, Crops, fit_classifier, suspicion
from cl_ray.models.yolo.specialists.crops import CropCollector, gather
from cl_ray.models.yolo.specialists.negatives import Negatives
from cl_ray.models.yolo.specialists.spec import SpecialistSpec
from cl_ray.store import Network, Objects
from cl_ray.store.objects import Pending

CONFIRMED_SHARE = 0.5
"""If the extended version fires on this share of the negatives, someone has picked them out as its false alarms."""
RELABELLING_THRESHOLD, RELABELLING_POWER = 0.5, 0.05
"""The base's score says little about the new class. It only picks the best of several boxes on one object."""
TYPICAL_SCORE = 0.9


def proposals(spec: SpecialistSpec, look_alikes: Mapping[str, Sequence[str]], usual: Set[str]) -> Network:
    """A specialist without a branch, whose claims are the base's boxes of look-alikes."""
    base, classes = spec.base, spec.train.classes
    proposed_by = sorted({name for names in look_alikes.values() for name in names})
    if spec.extended:
        earlier = spec.extended.network.architecture
        usual = {*usual, *(set(earlier.get("proposed_by", proposed_by)) - set(earlier.get("rare", ())))}
    architecture = {"proposed_by": proposed_by, "rare": [name for name in proposed_by if name not in usual]}
    return Network(
        kind="crops", architecture=architecture, classes=classes, preprocessing={}, weights=base.weights, base=base
    )


class Fitted(NamedTuple):
    network: Network
    cautious: list[str]
    """The labels whose checks have seen too few ordinary frames."""
    indistinct: list[str]
    """Those whose line had to rise above their own typical object, to keep false alarms rare."""


@dataclass(frozen=True)
class Evidence:
    """The crops that a class's checks are fitted to."""

    spec: SpecialistSpec
    embedder: str
    labels: Sequence[str]
    """Those that get a check."""
    own: Crops
    """Of earlier versions, the training pictures and the negatives."""
    held_out: Crops
    of_conditions: Crops
    negatives: Negatives
    hardest: Sequence[Example]
    """The negatives that are learned from, those most like the class first."""

    @property
    def kept(self) -> Crops:
        return Crops.join([self.own, self.held_out]).distinct()

    def check(self, specialist: Network, rule: Arbitration, *, with_held_out: bool = True) -> Fitted:
        """`specialist` under `rule`, whose thresholds are those for its claims before any check."""
        crops = Crops.join([self.of_conditions, self.kept if with_held_out else self.own]).distinct()
        relabels = specialist.kind == "crops"
        power = RELABELLING_POWER if relabels else 1
        checks, cautious, indistinct = {}, [], []
        for label in [label for label in self.labels if label in crops.labels]:
            strictness = self.spec.specialist.second_look
            classifier = fit_classifier(crops, label, strictness, has_look_alikes=bool(rule.look_alikes[label]))
            # A claim with a typical score then just reaches the threshold when its crop is on the line.
            checks[label] = classifier.as_check(min(0.9, rule.thresholds[label] / TYPICAL_SCORE**power), power)
            cautious += [label] * classifier.is_cautious
            indistinct += [label] * (classifier.line > 1)
        specialist = specialist.model_copy(update={"embedder": self.embedder if checks else None})
        rule = replace(rule, checks=checks, likeness={}, relabels=relabels)
        return Fitted(with_rule(specialist, rule), cautious, indistinct)


def gather_evidence(
    spec: SpecialistSpec,
    look_alikes: Mapping[str, Sequence[str]],
    proposer: Network,
    negatives: Negatives,
    of_conditions: Sequence[str],
    objects: Objects,
    hardware: Hardware,
) -> Evidence:
    """`of_conditions` are the files in which the store's conditions keep their ordinary objects.

    A class with look-alikes learns against `proposer`'s boxes of those. Any other gets a check only when it is
    extended with negatives, and learns against its own false alarms.
    """
    classes, extended = spec.train.classes, spec.extended
    labels = [name for name in classes if look_alikes[name]]
    if extended and not labels:
        proposer = extended.network
        labels = list(classes if negatives.learned else Arbitration.from_json(proposer.arbitration).checks)
    if labels:
        collector = CropCollector(spec.base, proposer, objects, hardware)
    else:  # The class's own objects are kept all the same, for a later `--extend`. The embedder is not.
        collector = CropCollector(spec.base, None, Pending(objects.folder), hardware)
    earlier = [Crops.from_arrays(objects.get_arrays(extended.crops))] if extended and extended.crops else []
    train, held_out = (collector.labelled(split, with_boxes=bool(labels)) for split in (spec.train, spec.held_out))
    known, nothing = Crops.join([*earlier, train]), gather([])
    labels = [label for label in labels if label in known.labels or label in held_out.labels]
    if not labels:
        return Evidence(spec, collector.weights, labels, known, held_out, nothing, negatives, ())

    by_frame = collector.unlabelled(Split(classes, negatives.learned), len(negatives.learned))
    alarms = sum(passes(extended.network, crops).any() for crops in by_frame) if extended else 0
    are_confirmed = alarms > 0 and alarms >= CONFIRMED_SHARE * len(by_frame)
    # Frames that were picked out need no screening, and do not tell how common false alarms are.
    by_frame = [replace(crops, labels=np.full(len(crops), OTHER if are_confirmed else ORDINARY)) for crops in by_frame]
    alike = [name for names in look_alikes.values() for name in names]
    conditions = Crops.join([nothing, *(_ordinary(objects, file, alike) for file in of_conditions if alike)])
    if len(conditions):  # A condition may have learned the very frames on which false alarms are counted.
        counted = collector.unlabelled(Split(classes, negatives.counted), len(negatives.counted))
        conditions = conditions.without(gather(counted))

    everything = Crops.join([known, held_out, conditions, gather(by_frame)])
    suspicions = np.max([suspicion(everything, label) for label in labels], axis=0)
    lengths = [len(known) + len(held_out), len(conditions), *map(len, by_frame)]
    _, of_condition_crops, *of_frames, _ = np.split(suspicions, np.cumsum(lengths))
    by_suspicion = np.array([each.max(initial=-np.inf) for each in of_frames])
    limit = np.inf if are_confirmed else 0
    clean = np.flatnonzero(by_suspicion < limit).tolist()
    return Evidence(
        spec,
        collector.weights,
        labels,
        Crops.join([known, gather([by_frame[index] for index in clean], are_ordinary=not are_confirmed)]),
        held_out,
        conditions.where(of_condition_crops < 0),
        negatives.screened(by_suspicion, limit),
        [negatives.learned[index] for index in sorted(clean, key=lambda index: -by_suspicion[index])],
    )


def passes(specialist: Network, crops: Crops) -> np.ndarray:
    """For each crop, whether the specialist would report a typical claim on it."""
    rule = Arbitration.from_json(specialist.arbitration)
    checks = [(rule.check_for(label), threshold) for label, threshold in rule.thresholds.items()]
    verdicts = (
        any(not check or check.rescore(TYPICAL_SCORE, embedding) >= threshold for check, threshold in checks)
        for embedding in crops.embeddings
    )
    return np.fromiter(verdicts, bool, len(crops))


def _ordinary(objects: Objects, file: str, look_alikes: Sequence[str]) -> Crops:
    crops = Crops.from_arrays(objects.get_arrays(file))
    alike = crops.where(np.array([index_of(label, look_alikes) is not None for label in crops.labels], bool))
    return replace(alike, labels=np.full(len(alike), ORDINARY))
