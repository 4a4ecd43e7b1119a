"""A detector with its specialists."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cl_ray.core.boxes import CONFIDENCE
from cl_ray.core.hardware import Hardware
from cl_ray.core.results import Detection
from cl_ray.models.yolo.expert import YoloExpert
from cl_ray.models.yolo.specialists.arbitration import Arbitration
from cl_ray.models.yolo.specialists.second_look import Embedder
from cl_ray.models.yolo.specialists.verdict import SpecialistClaims, lowest_score, verdict
from cl_ray.store import Network, Objects

ByNetwork = list[tuple[Network, list[Detection]]]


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
        if isinstance(expert, YoloExpert):
            self.hosts.append(Host(network.root, expert, []))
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
        self.embedders = {n.embedder: Embedder(n.embedder, objects, hardware) for n in specialists if n.embedder}

    def predict(self, frames: Sequence[np.ndarray], confidence: float | None = None) -> list[list[Detection]]:
        shown = CONFIDENCE if confidence is None else confidence
        found = self.claims(frames, lowest_score(self.rules.values(), shown))
        return [
            verdict(base, [self._case(frame, *each) for each in claims], confidence, shown)
            for frame, base, claims in zip(frames, *found, strict=True)
        ]

    def claims(self, frames: Sequence[np.ndarray], lowest: float) -> tuple[list[list[Detection]], list[ByNetwork]]:
        """For each frame, before arbitration: the expert's own detections, and each specialist's."""
        own = [] if isinstance(self.expert, YoloExpert) else self.expert.predict(frames, lowest)
        claims: list[ByNetwork] = [[] for _ in frames]
        for _, host, guests in self.hosts:
            found = host.find(frames, lowest)
            if host is self.expert:
                own = [first.named(host.classes) for first, *_ in found]
            for frame_claims, (_, *by_guest) in zip(claims, found, strict=True):
                frame_claims += [(n, f.named(n.classes)) for n, f in zip(guests, by_guest, strict=True)]
        return own, claims

    def _case(self, frame: np.ndarray, specialist: Network, claims: list[Detection]) -> SpecialistClaims:
        embedder = self.embedders.get(specialist.embedder or "")
        embed = (lambda claim: embedder.embed(frame, [claim.box])[0]) if embedder else None
        return SpecialistClaims(self.rules[specialist.classes], claims, embed)


def on_its_base(specialist: Network, objects: Objects, hardware: Hardware) -> WithSpecialists:
    base = specialist.root
    return WithSpecialists(YoloExpert(base, objects, hardware), base, [specialist], objects, hardware)
