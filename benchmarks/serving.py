"""The server's added latency, its throughput beside a plain Serve router and expert, and ten times too much load.

python -m benchmarks.serving [--store STORE --image FRAME] [--seconds 60] [latency] [throughput] [overload]

The store is one of whole smp networks, learned by cl-ray. The clients run on the server's cores, over loopback.
"""

import argparse
import asyncio
import io
import os
import random
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from statistics import median

import aiohttp
import numpy as np
import psutil
import torch
from PIL import Image

import cl_ray
from cl_ray.cli.console import print_table
from cl_ray.config import load_config
from cl_ray.config.serve import ServeSettings
from cl_ray.data.scenes import CLASSES, generate_scene, write_scenes
from cl_ray.engine.jobs import InProcess
from cl_ray.learning.learn import LearnOptions, learn
from cl_ray.learning.planning import make_plan
from cl_ray.serving.server import running

PARTS = ("latency", "throughput", "overload")
SIZE, CLIENTS, FRAMES, OVERLOAD = (480, 360), 16, 40, 10
CORES = len(psutil.Process().cpu_affinity()) if psutil.LINUX else os.cpu_count() or 1
Outcome = tuple[int | str, float]
"""A status, or what happened in its place, and the seconds that it took."""


class PlainExpert:
    """Stock smp in fp32, on every core."""

    def __init__(self, store: str, domain: str) -> None:
        import segmentation_models_pytorch as smp

        from benchmarks import plain

        model = cl_ray.load(store)
        network = model.domains[domain].networks[0]
        arch, encoder, options, outputs = map(network.architecture.get, ("arch", "encoder", "options", "outputs"))
        expert = smp.create_model(arch, encoder, None, classes=outputs, **options).to(plain.DEVICE).eval()
        expert.load_state_dict(model.store.objects.get_tensors(network.weights))
        torch.set_num_threads(CORES)
        self.segment = lambda frame: plain.segment(expert, frame.copy(), network.preprocessing["long_side"])

    async def __call__(self, frame: np.ndarray) -> np.ndarray:
        return self.segment(frame)


class PlainRouter:
    """It is spared the paper's autoencoders, and routes as the product does."""

    def __init__(self, store: str, experts: dict) -> None:
        self.model, self.experts = cl_ray.load(store), experts

    async def __call__(self, request):
        from starlette.responses import Response

        frame = np.array(Image.open(io.BytesIO(await request.body())).convert("RGB"))
        mask = await self.experts[self.model.route(frame).domain].remote(frame)
        Image.fromarray(mask).save(png := io.BytesIO(), "PNG")
        return Response(png.getvalue(), media_type="image/png")


async def post(
    session: aiohttp.ClientSession, url: str, image: bytes, leave: bool = False, accept: str = "image/png"
) -> Outcome:
    """A client that leaves does so within a second, in half of the cases with half of its body sent."""

    async def stalled() -> AsyncIterator[bytes]:
        yield image[: len(image) // 2]
        await asyncio.sleep(1)

    started, body = time.perf_counter(), stalled() if leave and random.random() < 0.5 else image
    try:
        async with (
            asyncio.timeout(random.random() if leave else 90),
            session.post(url, data=body, headers={"Accept": accept}) as response,
        ):
            await response.read()
            outcome = response.status if response.status != 503 or "Retry-After" in response.headers else "bare 503"
    except (TimeoutError, aiohttp.ClientError) as error:
        outcome = "left" if leave else type(error).__name__
    return outcome, time.perf_counter() - started


def client() -> aiohttp.ClientSession:
    key = {"X-API-Key": os.environ.get("CL_RAY_API_KEY", "")}
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=500), headers=key)


async def in_turn(url: str, image: bytes, clients: int, seconds: float) -> tuple[float, float]:
    """Answers a second and their median milliseconds, from clients that each wait for their last answer."""
    outcomes, started = list[Outcome](), time.perf_counter()

    async def ask(session: aiohttp.ClientSession) -> None:
        while time.perf_counter() - started < seconds:
            outcomes.append(await post(session, url, image))

    async with client() as session:
        await asyncio.gather(*(ask(session) for _ in range(clients)))
    assert {status for status, _ in outcomes} == {200}, Counter(status for status, _ in outcomes)
    return len(outcomes) / (time.perf_counter() - started), 1000 * median(took for _, took in outcomes)


async def flood(url: str, image: bytes, rate: float, seconds: float, leaving: float) -> list[tuple[str, str]]:
    """Requests at a fixed rate, whatever becomes of the earlier ones."""
    tasks, memory, count, started = [], [], int(rate * seconds), time.perf_counter()
    async with client() as session:
        for number in range(count):
            await asyncio.sleep(started + number / rate - time.perf_counter())
            tasks.append(asyncio.create_task(post(session, url, image, random.random() < leaving)))
            if number in (count // 4, count // 2, count - 1):
                memory.append(sum(child.memory_info().rss for child in psutil.Process().children(recursive=True)))
        outcomes = await asyncio.gather(*tasks)
    counts = Counter(status for status, _ in outcomes)
    rows = [
        (f"  {status}", f"{n}, median {1000 * median(took for s, took in outcomes if s == status):.0f} ms")
        for status, n in counts.most_common()
    ]
    rows.append(("  server's MB at 1/4, 1/2 and the end", ", ".join(f"{size / 2**20:.0f}" for size in memory)))
    return [*rows, ("  a lone request afterwards", f"{(await in_turn(url, image, 1, 3))[1]:.0f} ms")]


def measure(base: str, store: str, image: bytes, options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    from ray import serve

    url, model = f"{base}/v1/predict", cl_ray.load(store)
    asyncio.run(in_turn(url, image, 1, 1))
    if "latency" in options.parts:
        times = []
        for _ in range(FRAMES):
            started = time.perf_counter()
            model.predict(image)
            times.append(1000 * (time.perf_counter() - started))
        served = asyncio.run(in_turn(url, image, 1, 4))[1]
        yield "a lone frame, in process / served", f"{median(times):.1f} / {served:.1f} ms"
        yield "  added", f"{served - median(times):.1f} ms"
    if "throughput" in options.parts:
        domain = model.route(image).domain
        gpus = 0.25 * torch.cuda.is_available()
        expert = serve.deployment(PlainExpert, ray_actor_options={"num_cpus": 0, "num_gpus": gpus})
        router = serve.deployment(PlainRouter, ray_actor_options={"num_cpus": 0}, max_ongoing_requests=CLIENTS)
        serve.run(router.bind(store, {domain: expert.bind(store, domain)}), name="plain", route_prefix="/plain")
        asyncio.run(in_turn(f"{base}/plain", image, 1, 1))
        plain = asyncio.run(in_turn(f"{base}/plain", image, CLIENTS, options.seconds / 5))[0]
        serve.delete("plain")
    if {"throughput", "overload"} & set(options.parts):
        growing, grown = (asyncio.run(in_turn(url, image, CLIENTS, options.seconds / n))[0] for n in (3, 5))
        yield f"{CLIENTS} clients, while the expert grows / afterwards", f"{growing:.1f} / {grown:.1f} a second"
    if "throughput" in options.parts:
        yield "  plain Serve", f"{plain:.1f} a second: {growing / plain:.2f}x / {grown / plain:.2f}x"
    if "overload" in options.parts:
        for title, leaving in (("overload", 0), ("overload, and half of the clients leave", 0.5)):
            yield title, f"{OVERLOAD * grown:.0f} a second for {options.seconds:g} s"
            yield from asyncio.run(flood(url, image, OVERLOAD * grown, options.seconds, leaving))


def generated_store(folder: Path, names: Sequence[str], **expert: str) -> str:
    """Barely trained domains: weights do not change the time."""
    domains = {name: {"data": folder / name} for name in names}
    for name, domain in domains.items():
        write_scenes(domain["data"], name, train=8, val=1, size=SIZE)
    train = {"steps": 1, "batch_size": 2, "image_size": 64}
    config = load_config(
        {"store": folder / "store", "classes": CLASSES, "expert": expert, "train": train, "domains": domains}
    )
    learn(make_plan(config), InProcess(), LearnOptions())
    return config.store


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=PARTS, help="Default: all.")
    parser.add_argument("--store", type=os.path.abspath, help="Default: four domains of generated scenes.")
    parser.add_argument("--image", type=Path, help="The frame to send. Default: a generated JPEG of 480x360.")
    parser.add_argument("--seconds", type=float, default=60, help="Of each overload. Other loads are a share of it.")
    options = parser.parse_args()
    if set(options.parts) - set(PARTS):
        parser.error(f"The parts are {', '.join(PARTS)}.")
    torch.set_num_threads(CORES)
    Image.fromarray(generate_scene("day", 0, SIZE).image).save(jpeg := io.BytesIO(), "JPEG", quality=90)
    image = options.image.read_bytes() if options.image else jpeg.getvalue()
    with tempfile.TemporaryDirectory(prefix="cl-ray-serving-") as folder:
        store = options.store or generated_store(Path(folder), ("day", "night", "fog", "rain"), arch="deeplabv3plus")
        started = time.perf_counter()
        with running(store, ServeSettings(port=0)) as (url, _):
            rows = [("start", f"{time.perf_counter() - started:.0f} s"), *measure(url, store, image, options)]
    print_table(("serving", f"{CORES} cores"), rows)


if __name__ == "__main__":
    main()
