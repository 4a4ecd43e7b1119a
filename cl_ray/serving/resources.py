"""What a replica has of its machine: a device, cores and memory."""

import asyncio
import ctypes
import math
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import ray

from cl_ray.core.hardware import Hardware, Precision

_Result = TypeVar("_Result")


def reserved_hardware(gpus: float, setting: str, precision: Precision = "auto") -> Hardware:
    """Ray shows every GPU to a replica that reserved none, so the device follows from what was reserved.

    A replica's share is only there to place it, and may be far less than it needs of the GPU's memory: it sets no cap.
    """
    return Hardware.reserved(math.ceil(gpus), setting, precision)


def return_freed_memory() -> None:
    """After loading. glibc would keep the space of the files that were read, which is more than the models need."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def node_cores() -> int:
    here = ray.get_runtime_context().get_node_id()
    return max(1, int(next(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["NodeID"] == here)))


def _with_threads(count: int, job: Callable[[], _Result]) -> _Result:
    """Compiled graphs have threads of their own, and a replica that runs only those never imports torch."""
    # Torch gives a thread the last count set anywhere, on first use. Asking gets that over with.
    torch: Any = sys.modules.get("torch")
    if hasattr(torch, "set_num_threads") and torch.get_num_threads() != count:
        torch.set_num_threads(count)
    return job()


class ThreadPools:
    """A lone job gets every core. Under load each gets one: threads that share a job spin while they wait for each
    other, which wastes most of a busy machine."""

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._all_cores, self._one_core = ThreadPoolExecutor(1), ThreadPoolExecutor(cores)
        self._running = 0

    async def run(self, job: Callable[[], _Result], *, alone: bool) -> _Result:
        pool, threads = (self._all_cores, self._cores) if alone and not self._running else (self._one_core, 1)
        self._running += 1
        try:
            return await asyncio.wrap_future(pool.submit(_with_threads, threads, job))
        finally:
            self._running -= 1
