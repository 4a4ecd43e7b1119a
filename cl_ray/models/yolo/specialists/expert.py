"""A detector with its specialists."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cl_ray.core.hardware import Hardware
from cl_ray.core.results import Detection
from cl_ray.models.yolo.arbitration import ALL_LABELS, Arbitration
from cl_ray.models.yolo.expert import YoloExpert
from cl_ray.models.yolo.specialists.second_look import Embedder
from cl_ray.models.yolo.specialists.verdict import SpecialistClaims, lowest_score, verdict
from cl_ray.store import Network, Objects


class Host(NamedTuple):
    """A base, and the specialists that run on its pass."""

    base: Network
    detector: YoloExpert
    specialists: list[Network]


class WithSpecialists:
    """Specialists that grew on the expert's own base share its pass. Others run on the base that they pin."""

    def __init__(
        self, expert: Any, network: Network, specialists: Sequence[Network], objects: Objects, hardware: Hardware
    ) -> None:
        self.expert = expert
        self.classes = tuple(dict.fromkeys(expert.classes + sum((n.classes for n in specialists), ())))
        self.hosts: list[Host] = []
        self.own_rule = ALL_LABELS
        if isinstance(expert, YoloExpert):
            self.hosts.append(Host(network.root, expert, []))
            self.own_rule = expert.rule
        for specialist in specialists:
            if all(host.base != specialist.base for host in self.hosts):
                self.hosts.append(Host(specialist.root, YoloExpert(specialist.root, objects, hardware), []))
            host = next(host for host in self.hosts if host.base == specialist.base)
            host.detector.attach(specialist)
            host.specialists.append(specialist)
        relearned = network.classes if network.base else ()
        self.rules = {
            n.classes: replace(
                Arbitration.from_json(n.arbitration), relearned=relearned if n.base == network.root else expert.classes
            )
            for n in specialists
        }
        weights = {specialist.embedder for specialist in specialists}
        self.embedders = {digest: Embedder(digest, objects, hardware) for digest in weights if digest}

    def predict(self, frames: Sequence[np.ndarray], confidence: float | None = None) -> list[list[Detection]]:
        found = self.claims(frames, lowest_score(self.rules.values(), confidence))
        return [
            verdict(frame, own, self.own_rule, cases, lambda name, crops: self.embedders[name].run(crops), confidence)
            for frame, own, cases in zip(frames, *found, strict=True)
        ]

    def claims(
        self, frames: Sequence[np.ndarray], lowest: float
    ) -> tuple[list[list[Detection]], list[list[SpecialistClaims]]]:
        """For each frame, before arbitration: the expert's own detections, and each specialist's."""
        own = [] if isinstance(self.expert, YoloExpert) else self.expert.predict(frames, lowest)
        cases: list[list[SpecialistClaims]] = [[] for _ in frames]
        for _, host, specialists in self.hosts:
            found = host.find(frames, lowest)
            if host is self.expert:
                own = [first for first, *_ in found]
            for frame_cases, (_, *by_specialist) in zip(cases, found, strict=True):
                pairs = zip(specialists, by_specialist, strict=True)
                frame_cases += [SpecialistClaims(self.rules[n.classes], claims, n.embedder) for n, claims in pairs]
        return own, cases


def on_its_base(specialist: Network, objects: Objects, hardware: Hardware) -> WithSpecialists:
    base = specialist.root
    return WithSpecialists(YoloExpert(base, objects, hardware), base, [specialist], objects, hardware)
