"""`cl-ray serve` with many domains on one backbone: its memory, its start, and its speed while the store changes.

python -m benchmarks.many_domains [footprint] [load] [--domains 16 50] [--store STORE --images FOLDER] [KEY=VALUE ...]

The domains are copies of one expert, each with weights and a router part of its own. Memory is the PSS of the command
and all of its processes. The clients run on the server's cores, over loopback.
"""

import argparse
import asyncio
import itertools
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np
import psutil

import cl_ray
from benchmarks.serving import CLIENTS, CORES, Outcome, client, generated_store, post
from cl_ray.cli.console import print_table
from cl_ray.config import RouterSettings
from cl_ray.data import list_images
from cl_ray.engine.jobs import Job, Session
from cl_ray.learning.jobs import FitRouter
from cl_ray.models.kinds import kind_of
from cl_ray.store import Store, Version
from cl_ray.store.changes import publish

PARTS = ("footprint", "load")
PART_FRAMES = 5
PATIENCE = 300
Rows = Iterator[tuple[str, str]]


class Copies:
    """A store whose domains are copies of the last expert of `source` that has a backbone or base."""

    def __init__(self, source: str, location: Path, images: list[str]) -> None:
        self.store, self.images = Store(shutil.copytree(source, location)), images
        self.manifest = self.store.manifest()
        live = self.store.live(self.manifest, "domain")
        self.original = [v for v in live.values() if kind_of(v.networks[0]).base_of(v.networks[0])][-1]
        self.count = 0
        self.grow_to(1)
        for name in live:
            cl_ray.remove(location, name)

    def version(self, name: str) -> Version:
        """Its weights differ a little, so that no cache can take it for another."""
        objects, network = self.store.objects, self.original.networks[0]
        factor = 1 + np.random.default_rng().uniform(0, 1e-3)
        tensors = objects.get_tensors(network.weights)
        weights = objects.put_tensors({key: t * factor if t.is_floating_point() else t for key, t in tensors.items()})
        self.count += 1
        frames = [self.images[(self.count * PART_FRAMES + n) % len(self.images)] for n in range(PART_FRAMES)]
        work = FitRouter(self.manifest.router, frames, RouterSettings())
        part = work.run(Session(self.store, Job("part", "", work)), {})["part"]
        networks = (network.model_copy(update={"weights": weights}),)
        changes = {"name": name, "id": secrets.token_hex(6), "networks": networks, "router_part": part}
        return self.original.model_copy(update=changes)

    def publish(self, version: Version) -> None:
        publish(self.store, version, self.store.manifest().entries.get(version.name))

    def grow_to(self, count: int) -> list[str]:
        names = [f"drive {number}" for number in range(count)]
        for name in names:
            if name not in self.store.manifest().entries:
                self.publish(self.version(name))
        return names


@dataclass
class Server:
    url: str
    process: psutil.Process

    def domains(self) -> dict[str, dict]:
        return {domain["name"]: domain for domain in self._call("domains")["domains"]}

    def version_of(self, domain: str, image: bytes) -> str | None:
        """Of the expert that answers."""
        with suppress(urllib.error.HTTPError):
            return self._call(f"predict?domain={quote(domain)}", image)["version"]
        return None

    def replicas(self) -> int:
        return max(domain["replicas"] for domain in self.domains().values())

    def each_process(self, measure: Callable[[psutil.Process], float]) -> Counter[str]:
        totals: Counter[str] = Counter()
        for process in (self.process, *self.process.children(recursive=True)):
            with suppress(psutil.Error, IndexError):
                program = next((word for word in process.cmdline() if word.endswith(".py")), process.cmdline()[0])
                title = Path(program.split()[0]).stem if "/" in program else program.split()[0].rpartition(":")[2]
                totals["command" if process == self.process else title] += measure(process)
        return totals

    def megabytes_alone(self) -> float:
        """PSS splits a library with every process that has loaded it, such as this one. Here it counts whole."""
        own, files = 0, Counter[str]()
        for process in (self.process, *self.process.children(recursive=True)):
            with suppress(psutil.Error):
                maps = process.memory_maps()
                own += sum(each.anonymous for each in maps)
                files |= Counter({each.path: each.rss - each.anonymous for each in maps})
        return (own + files.total()) / 1e6

    def _call(self, path: str, body: bytes | None = None) -> dict:
        request = urllib.request.Request(f"{self.url}/v1/{path}", body)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=PATIENCE) as response:
            return json.load(response)


@contextmanager
def serving(store: str, settings: list[str]) -> Iterator[Server]:
    command = [sys.executable, "-m", "cl_ray", "serve", store, "--host", "127.0.0.1", "--port", "0", *settings]
    environment = os.environ | {"RAY_ADDRESS": "local", "CL_RAY_API_KEY": ""}
    with tempfile.NamedTemporaryFile("r+") as log:
        process = subprocess.Popen(command, stderr=log, env=environment)
        said = Path(log.name).read_text
        try:
            seconds_until(lambda: "Serving at" in said() or process.poll() is not None)
            assert process.poll() is None, said()
            yield Server(said().split("Serving at ")[1].split()[0], psutil.Process(process.pid))
        finally:
            process.terminate()
            process.wait(PATIENCE)


def seconds_until(condition: Callable[[], object]) -> float:
    started = time.perf_counter()
    while not condition():
        assert time.perf_counter() - started < PATIENCE, "It did not happen in time."
        time.sleep(0.2)
    return time.perf_counter() - started


def footprint(copies: Copies, count: int, options: argparse.Namespace) -> Rows:
    def cpu_seconds(process: psutil.Process) -> float:
        return sum(process.cpu_times()[:2])

    def itemized(amounts: Counter[str], form: str) -> str:
        return ", ".join(f"{name} {amount:{form}}" for name, amount in amounts.most_common(14))

    names, image = copies.grow_to(count), Path(copies.images[0]).read_bytes()
    extra, started = copies.version("new"), time.perf_counter()
    with serving(copies.store.location, options.settings) as server:
        assert server.domains().keys() == set(names)
        ready, work = time.perf_counter() - started, server.each_process(cpu_seconds)
        yield f"{count} domains: all in service after", f"{ready:.1f} s, and {work.total():.0f} s of CPU"
        yield "  by process", itemized(work, ".1f")
        assert all(server.version_of(name, image) for name in names)
        yield "  each has answered a frame, one by one, after", f"{time.perf_counter() - started:.1f} s"
        time.sleep(3)
        before = server.each_process(cpu_seconds)
        time.sleep(options.seconds)
        idle = server.each_process(cpu_seconds) - before
        yield "  idle", f"{idle.total() / options.seconds:.3f} of a core"
        yield "  by process", itemized(Counter({name: s / options.seconds for name, s in idle.items()}), ".3f")
        memory = server.each_process(lambda process: process.memory_full_info().pss / 1e6)
        yield (
            "  memory",
            f"{memory.total():,.0f} MB of PSS; {server.megabytes_alone():,.0f} MB with libraries counted whole",
        )
        yield "  by process", itemized(memory, ".0f")
        copies.publish(extra)
        yield "  a published domain answers after", f"{seconds_until(lambda: server.version_of('new', image)):.1f} s"
    cl_ray.remove(copies.store.location, "new")


def under_load(url: str, images: list[bytes], meanwhile: Callable[[], object]) -> tuple[list[Outcome], float]:
    """Clients that each wait for their last answer, until `meanwhile` returns. Gives the answers a second too."""
    outcomes, frames, started = list[Outcome](), itertools.cycle(images), time.perf_counter()

    async def run() -> None:
        async def ask() -> None:
            while not other.done():
                outcomes.append(await post(session, f"{url}/v1/predict", next(frames), accept="application/json"))

        other = asyncio.create_task(asyncio.to_thread(meanwhile))
        async with client() as session:
            await asyncio.gather(other, *(ask() for _ in range(CLIENTS)))

    asyncio.run(run())
    return outcomes, len(outcomes) / (time.perf_counter() - started)


def in_process(store: str, images: list[bytes], seconds: float) -> float:
    """Frames a second: the better of one thread, and one for each core."""
    model = cl_ray.load(store)
    model.predict(images)

    def rate(threads: int) -> float:
        frames, started = itertools.cycle(images), time.perf_counter()

        def work(_: int) -> int:
            return sum(bool(model.predict(next(frames))) for _ in iter(lambda: time.perf_counter() < end, False))

        end = started + seconds / 2
        with ThreadPoolExecutor(threads) as pool:
            return sum(pool.map(work, range(threads))) / (time.perf_counter() - started)

    return max(rate(1), rate(CORES))


def load(copies: Copies, count: int, options: argparse.Namespace) -> Rows:
    def summary(outcomes: list[Outcome], rate: float) -> str:
        p50, p99 = 1000 * np.percentile([took for _, took in outcomes], (50, 99))
        failed = Counter(status for status, _ in outcomes if status != 200)
        speed = f"{rate:.2f} a second ({rate / alone:.0%}), p50 {p50:.0f} ms, p99 {p99:.0f} ms"
        return f"{speed}; {failed.total()} of {len(outcomes)} failed {dict(failed) or ''}"

    def change_the_store() -> None:
        for version in changes:
            copies.publish(version)
            seconds_until(lambda v=version: server.domains().get(v.name, {}).get("version") == v.id)
        cl_ray.remove(copies.store.location, "added")
        seconds_until(lambda: "added" not in server.domains())

    names = copies.grow_to(count)
    images = [Path(path).read_bytes() for path in copies.images[:: -(-len(copies.images) // CLIENTS)]]
    changes = [copies.version("added"), copies.version(names[0])]
    alone = in_process(copies.store.location, images, options.seconds)
    yield f"{count} domains, in process", f"{alone:.2f} frames a second"
    with serving(copies.store.location, ["downscale_seconds=5", *options.settings]) as server:
        phases = {
            "while the replicas grow": lambda: seconds_until(lambda: server.replicas() > 1),
            "afterwards": lambda: time.sleep(options.seconds),
            "while a domain is added, replaced and removed": change_the_store,
        }
        for title, meanwhile in phases.items():
            yield f"  {CLIENTS} clients, {title}", summary(*under_load(server.url, images, meanwhile))
        answers = list[str | None]()
        seconds_until(lambda: answers.append(server.version_of(names[0], images[0])) or server.replicas() == 1)
        yield "  one client, while the replicas shrink", f"{answers.count(None)} of {len(answers)} failed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="The parts to run (default: all), and serve settings.")
    parser.add_argument("--domains", type=int, nargs="+", default=(16, 50))
    parser.add_argument("--store", help="Default: the default expert, learned on generated scenes.")
    parser.add_argument("--images", help="A folder of frames to send. Needed with --store.")
    parser.add_argument("--seconds", type=float, default=20, help="Of each steady measurement.")
    options = parser.parse_intermixed_args()
    options.settings = [word for word in options.words if "=" in word]
    parts = [word for word in options.words if "=" not in word] or PARTS
    if set(parts) - set(PARTS) or bool(options.store) != bool(options.images):
        parser.error(f"The parts are {', '.join(PARTS)}, and --store and --images go together.")
    rows = []
    with tempfile.TemporaryDirectory(prefix="cl-ray-serving-") as folder:
        source = options.store or generated_store(Path(folder), ("day",))
        images = list_images(options.images or f"{folder}/day/images/train")
        copies = Copies(source, Path(folder, "copies"), images)
        try:
            for count in sorted(options.domains):
                for part in (footprint, load):
                    rows.extend(part(copies, count, options) if part.__name__ in parts else ())
        finally:
            print_table(("serving", f"{CORES} cores"), rows)


if __name__ == "__main__":
    main()
