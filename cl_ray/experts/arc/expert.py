"""A detector with its specialists."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cl_ray.experts.arc.arbitration import Arbitration
from cl_ray.experts.arc.second_look import Embedder
from cl_ray.experts.arc.verdict import Case, lowest_score, verdict
from cl_ray.experts.boxes import CONFIDENCE
from cl_ray.experts.yolo.expert import YoloExpert
from cl_ray.hardware import Precision
from cl_ray.results import Detection
from cl_ray.store import Network, Objects

Claims = list[tuple[Network, list[Detection]]]


class WithSpecialists:
    """Specialists that grew on the expert's own base share its pass. Others run on the base that they pin."""

    def __init__(
        self, expert: Any, network: Network, specialists: Sequence[Network], objects: Objects, precision: Precision
    ) -> None:
        self.expert = expert
        self.classes = tuple(dict.fromkeys(expert.classes + sum((n.classes for n in specialists), ())))
        self.hosts: list[tuple[Network, YoloExpert, list[Network]]] = []
        if isinstance(expert, YoloExpert):
            self.hosts.append((network.root, expert, []))
        for specialist in specialists:
            if all(base != specialist.base for base, _, _ in self.hosts):
                self.hosts.append((specialist.root, YoloExpert(specialist.root, objects, precision), []))
            _, host, guests = next(entry for entry in self.hosts if entry[0] == specialist.base)
            host.attach(specialist)
            guests.append(specialist)
        relearned = network.classes if network.base else ()
        self.rules = {
            n.classes: replace(
                Arbitration.from_json(n.arbitration), strangers=relearned if n.base == network.root else expert.classes
            )
            for n in specialists
        }
        self.embedders = {n.embedder: Embedder(n.embedder, objects, precision) for n in specialists if n.embedder}

    def predict(self, frames: Sequence[np.ndarray], confidence: float | None = None) -> list[list[Detection]]:
        shown = CONFIDENCE if confidence is None else confidence
        found = self.claims(frames, lowest_score(self.rules.values(), shown))
        return [
            verdict(base, [self._case(frame, *each) for each in claims], confidence, shown)
            for frame, base, claims in zip(frames, *found, strict=True)
        ]

    def claims(self, frames: Sequence[np.ndarray], lowest: float) -> tuple[list[list[Detection]], list[Claims]]:
        """For each frame, before arbitration: the expert's own detections, and each specialist's."""
        own = [] if isinstance(self.expert, YoloExpert) else self.expert.predict(frames, lowest)
        claims: list[Claims] = [[] for _ in frames]
        for _, host, guests in self.hosts:
            found = host.find(frames, lowest)
            if host is self.expert:
                own = [first.named(host.classes) for first, *_ in found]
            for frame_claims, (_, *by_guest) in zip(claims, found, strict=True):
                frame_claims += [(n, f.named(n.classes)) for n, f in zip(guests, by_guest, strict=True)]
        return own, claims

    def _case(self, frame: np.ndarray, specialist: Network, claims: list[Detection]) -> Case:
        embedder = self.embedders.get(specialist.embedder or "")
        embed = (lambda claim: embedder.embed(frame, [claim.box])[0]) if embedder else None
        return Case(self.rules[specialist.classes], claims, embed)
