"""The baselines' jobs. Each is the product's own, with another loss or other data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from cl_ray.data.examples import Split
from cl_ray.engine.jobs import Session
from cl_ray.learning.jobs import TrainExpert
from cl_ray.models.base import Trained
from cl_ray.store import Network


class FineTune(TrainExpert):
    """For a detector on a base, without the product's guards, which would hand classes back to the base."""

    def train(self, session: Session, start: Network | None) -> Trained:
        from cl_ray.models.yolo.training import train

        return train(session, self.spec, start)

    def recipe(self) -> Any:
        return super().recipe(), "fine-tuning"


@dataclass(frozen=True, kw_only=True)
class _Weighted(TrainExpert):
    weight: float
    """Of the term that holds the network to what it was."""

    def recipe(self) -> Any:
        return super().recipe(), type(self).__name__, self.weight


class TrainWithIlt(_Weighted):
    def train(self, session: Session, start: Network | None) -> Trained:
        assert start
        return self.kind.distil(session, self.spec, start, self.weight)


class TrainWithLwf(_Weighted):
    def train(self, session: Session, start: Network | None) -> Trained:
        from cl_ray.models.yolo.training import train
        from cl_ray.tasks.compare.strategies.lwf import Lwf

        start = start or self.spec.base
        assert start
        return train(session, self.spec, start, partial(Lwf, weight=self.weight, known=len(start.classes)))


@dataclass(frozen=True, kw_only=True)
class TrainWithEwc(_Weighted):
    old: Split

    def train(self, session: Session, start: Network | None) -> Trained:
        from cl_ray.models.yolo.training import train
        from cl_ray.tasks.compare.strategies.ewc import Ewc

        return train(session, self.spec, start, partial(Ewc, weight=self.weight, old=self.old))


@dataclass(frozen=True, kw_only=True)
class TrainWithReplay(TrainExpert):
    frames: Sequence[str]

    def train(self, session: Session, start: Network | None) -> Trained:
        from cl_ray.tasks.compare.strategies.replay import with_replayed

        assert start
        teacher = self.kind.load_for_scoring(start, session.store.objects, session.hardware)
        return self.kind.train(session, with_replayed(self.spec, self.frames, teacher), start)

    def recipe(self) -> Any:
        return super().recipe(), "replay"
