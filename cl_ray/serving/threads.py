"""How a replica spends its cores."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import ray
import torch

_Result = TypeVar("_Result")


def node_cores() -> int:
    here = ray.get_runtime_context().get_node_id()
    return max(1, int(next(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["NodeID"] == here)))


def _pool(workers: int, torch_threads: int) -> ThreadPoolExecutor:
    def start() -> None:
        # Torch gives a thread the last count set anywhere, on first use. Get that over with, and then set its own.
        torch.get_num_threads()
        torch.set_num_threads(torch_threads)

    return ThreadPoolExecutor(workers, initializer=start)


class ThreadPools:
    """A lone job gets every core. Under load each gets one: threads that share a job spin while they wait for each
    other, which wastes most of a busy machine."""

    def __init__(self, cores: int) -> None:
        self._all_cores, self._one_core = _pool(1, cores), _pool(cores, 1)
        self._running = 0

    async def run(self, job: Callable[[], _Result], *, alone: bool) -> _Result:
        pool = self._all_cores if alone and not self._running else self._one_core
        self._running += 1
        try:
            return await asyncio.wrap_future(pool.submit(job))
        finally:
            self._running -= 1
