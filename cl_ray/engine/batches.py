"""Batches as a function of the step, so that a resumed run sees what an unbroken one would."""

import functools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from cl_ray.engine.jobs import Session

Batch = dict[str, Tensor]
CACHE_BYTES = 512 * 2**20
_Item = TypeVar("_Item", bound=tuple)


@dataclass(frozen=True)
class Batches:
    count: int
    """The number of samples. Each epoch takes all of them, in a new order."""
    size: int
    seed: int
    make: Callable[[list[int], int, np.random.Generator], Batch]
    """From sample indices and the step to a batch."""

    def at(self, step: int, rank: int = 0, workers: int = 1) -> Batch:
        # BatchNorm cannot train on one value per channel, which is what a pooled branch makes of one image.
        share = max(2, self.size // workers)
        first = (step * workers + rank) * share
        indices = [
            int(_order(self.count, self.seed, i // self.count)[i % self.count]) for i in range(first, first + share)
        ]
        rng = np.random.default_rng([self.seed, step, rank])
        # Ultralytics' augmentation draws from the global generators.
        random.seed(seed := int(rng.integers(2**32)))
        np.random.seed(seed)
        return self.make(indices, step, rng)


@functools.lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


class Decoded(Generic[_Item]):
    """Keeps decoded samples until the budget is spent. Under shuffling, evicting would gain nothing."""

    def __init__(self, load: Callable[[int], _Item], budget: int = CACHE_BYTES) -> None:
        self._load, self._free = load, budget
        self._items: dict[int, _Item] = {}

    def __getitem__(self, index: int) -> _Item:
        if index in self._items:
            return self._items[index]
        item = self._load(index)
        size = sum(getattr(part, "nbytes", 0) for part in item)
        if size <= self._free:
            self._items[index] = item
            self._free -= size
        return item


@dataclass
class _Steps(Dataset[Batch]):
    batches: Batches
    rank: int
    workers: int

    def __getitem__(self, step: int) -> Batch:
        return self.batches.at(step, self.rank, self.workers)


def stream(batches: Batches, steps: range, session: Session) -> Iterator[Batch]:
    """A GPU is fed by background processes; on a CPU they would only take cores from the training."""
    device, on_gpu = session.hardware.device, not session.hardware.is_cpu
    background: dict[str, Any] = {"num_workers": min(8, torch.get_num_threads()), "multiprocessing_context": "fork"}
    dataset = _Steps(batches, session.rank, session.workers)
    loader = DataLoader(dataset, batch_size=None, sampler=steps, pin_memory=on_gpu, **(background if on_gpu else {}))
    for step, batch in zip(steps, loader, strict=True):
        torch.manual_seed(hash((batches.seed, step, session.rank)))
        yield {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}
