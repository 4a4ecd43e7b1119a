"""Timing work in a process of its own. This one stays free of torch, whose memory its children would be charged."""

import multiprocessing
import os
import pkgutil
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import psutil

WARM_UP = 2
CPU_TIME = "BENCHMARKS_CPU_TIME"
"""Set in the environment, it times every process by the CPU time that it and its children use."""


def clock() -> float:
    if not os.environ.get(CPU_TIME):
        return time.perf_counter()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def gpu_megabytes() -> float | None:
    torch = sys.modules.get("torch")
    return torch.cuda.max_memory_allocated() / 2**20 if torch and torch.cuda.is_initialized() else None


@dataclass
class Side:
    """One side's measurements of one piece of work."""

    seconds: list[float]
    accuracy: float | None = None
    megabytes: float | None = field(default_factory=peak_megabytes)
    """The peak of its largest process."""
    gpu_megabytes: float | None = field(default_factory=gpu_megabytes)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


@dataclass
class Line:
    work: str
    plain: Side | None
    product: Side | None

    @property
    def speed_up(self) -> float | None:
        return self.plain.median / self.product.median if self.plain and self.product else None


def isolated(function: str, *arguments: Any) -> Any:
    """Call `module:function` of this package in a fresh interpreter."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call, function, arguments).result()


def _call(function: str, arguments: Sequence[Any]) -> Any:
    os.dup2(2, 1)  # Standard output is for the results.
    return pkgutil.resolve_name(f"benchmarks.{function}")(*arguments)


def side_by_side(module: str, *arguments: Any) -> list[Line]:
    """A module's `plain` and `product` each give their measurements by the name of the work."""
    plain, product = (isolated(f"{module}:{side}", *arguments) for side in ("plain", "product"))
    return paired("{}", plain, product)


def paired(title: str, plain: Mapping[str, Side], product: Mapping[str, Side]) -> list[Line]:
    return [Line(title.format(work), plain.get(work), side) for work, side in product.items()]


def timed(run: Callable[[Any], object], inputs: Sequence[Any], warm_up: Iterable[Any] | None = None) -> Side:
    """`run` must bring its answer to the host, so that a GPU has finished."""
    for each in inputs[:WARM_UP] if warm_up is None else warm_up:
        run(each)
    seconds = []
    for each in inputs:
        started = clock()
        run(each)
        seconds.append(clock() - started)
    return Side(seconds)


def command(*arguments: object, environment: Mapping[str, str] | None = None) -> tuple[Side, str]:
    """Run `python -m ...` from start to end. Gives its standard output too."""
    line, peak = [sys.executable, "-m", *map(str, arguments)], 0
    with tempfile.TemporaryFile("w+") as output:
        started, launched = clock(), time.monotonic()
        process = subprocess.Popen(line, stdout=output, env={**os.environ, **(environment or {})})
        while process.returncode is None:
            with suppress(psutil.Error):
                family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
                peak = max(peak, *(member.memory_info().rss for member in family))
            # Often at first, so that a short command's peak is seen, and then seldom enough to cost nothing.
            with suppress(subprocess.TimeoutExpired):
                process.wait(min(2, 0.02 + (time.monotonic() - launched) / 50))
        side = Side([clock() - started], megabytes=peak / 2**20)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, line)
        output.seek(0)
        return side, output.read()


def repeated(measure: Callable[[], Side], times: int) -> Side:
    sides = [measure() for _ in range(times)]
    peak = max(side.megabytes or 0 for side in sides)
    return Side([seconds for side in sides for seconds in side.seconds], sides[-1].accuracy, peak)
