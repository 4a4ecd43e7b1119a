"""Batches as a function of the step, so that a resumed run sees what an unbroken one would."""

import functools
import mmap
import multiprocessing
import pickle
import random
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from cl_ray.engine.jobs import Session
from cl_ray.io.remote import assuming_unchanged

Batch = dict[str, Tensor]
CACHE_BYTES = 512 * 2**20
_OVERHEAD_BYTES = 16 * 2**20
_PAIR = struct.Struct("qq")
_Item = TypeVar("_Item", bound=tuple)


@dataclass(frozen=True)
class Batches:
    count: int
    """The number of samples. Each epoch takes all of them, in a new order."""
    size: int
    seed: int
    make: Callable[[list[int], int, np.random.Generator], Batch]
    """From sample indices and the step to a batch."""
    background: bool = True
    """Whether other processes may call `make` ahead of a GPU. They cannot use the GPU themselves."""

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
        with assuming_unchanged():
            return self.make(indices, step, rng)


@functools.lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


class Decoded(Generic[_Item]):
    """Keeps decoded samples until the budget is spent. Under shuffling, evicting would gain nothing.

    They are appended to memory that forked loaders share, so all of a job's loaders fill and read one cache.
    """

    def __init__(self, load: Callable[[int], _Item], budget: int = CACHE_BYTES) -> None:
        self._load, self._budget = load, budget
        self._log = mmap.mmap(-1, _PAIR.size + budget + _OVERHEAD_BYTES)  # Pages cost nothing until they are written.
        self._lock = multiprocessing.Lock()
        _PAIR.pack_into(self._log, 0, _PAIR.size, 0)  # Where the log ends, and how much of the budget is spent.
        self._places: dict[int, slice] = {}
        self._read_to = _PAIR.size

    def __getitem__(self, index: int) -> _Item:
        with self._lock:
            self._catch_up()
        if index in self._places:
            return pickle.loads(self._log[self._places[index]])
        item = self._load(index)
        with self._lock:
            self._append(index, item)
        return item

    def _catch_up(self) -> None:
        end, _ = _PAIR.unpack_from(self._log)
        while self._read_to < end:
            index, length = _PAIR.unpack_from(self._log, self._read_to)
            start = self._read_to + _PAIR.size
            self._places[index], self._read_to = slice(start, start + length), start + length

    def _append(self, index: int, item: _Item) -> None:
        self._catch_up()
        end, spent = _PAIR.unpack_from(self._log)
        spent += sum(getattr(part, "nbytes", 0) for part in item)
        if spent > self._budget or index in self._places:
            return
        content = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        record = _PAIR.pack(index, len(content)) + content
        if end + len(record) <= len(self._log):
            self._log[end : end + len(record)] = record
            _PAIR.pack_into(self._log, 0, end + len(record), spent)


@dataclass
class _Steps(Dataset[Batch]):
    batches: Batches
    rank: int
    workers: int

    def __getitem__(self, step: int) -> Batch:
        return self.batches.at(step, self.rank, self.workers)


def stream(batches: Batches, steps: range, session: Session) -> Iterator[Batch]:
    """A GPU is fed by background processes; on a CPU they would only take cores from the training."""
    device, is_fed = session.hardware.device, batches.background and not session.hardware.is_cpu
    background: dict[str, Any] = {
        "num_workers": min(8, torch.get_num_threads()),
        "multiprocessing_context": "fork",
        "pin_memory": True,
    }
    dataset = _Steps(batches, session.rank, session.workers)
    loader = DataLoader(dataset, batch_size=None, sampler=steps, **(background if is_fed else {}))
    for step, batch in zip(steps, loader, strict=True):
        torch.manual_seed(hash((batches.seed, step, session.rank)))
        yield {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}
