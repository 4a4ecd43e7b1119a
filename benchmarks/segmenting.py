"""Routing and segmenting one decoded frame. Both sides have the same weights; mIoU is with the domain given."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import cl_ray
from benchmarks.inputs import ODD_SIZES, frames, with_domains
from benchmarks.measuring import Side, timed
from benchmarks.options import FEW_DOMAINS, LARGE
from cl_ray.config import DataSpec
from cl_ray.data import open_dataset
from cl_ray.data.examples import Split
from cl_ray.models.scoring import score_expert
from cl_ray.store import Store

USUAL = "route and segment a CamVid frame"


def plain(options: Namespace, store: Path, crowded: Path | None) -> dict[str, Side]:
    from benchmarks import plain as stock
    from benchmarks.routing import paper_router

    def load(location: str | Path) -> tuple[Callable[[np.ndarray], object], object]:
        opened = Store(location)
        domains = opened.live(opened.manifest(), "domain")
        network, route = domains.get("day", next(iter(domains.values()))).networks[0], paper_router(len(domains))
        expert = stock.expert(network.architecture["arch"], network.architecture["encoder"])
        expert.load_state_dict(opened.objects.get_tensors(network.weights))
        return lambda frame: (route(frame), stock.segment(expert, frame, network.preprocessing["long_side"])), expert

    sides = dict(_measure(options, store, crowded, lambda location: load(location)[0]))
    sides[USUAL].accuracy = stock.miou(load(store)[1], options.camvid / "day")
    return sides


def product(options: Namespace, store: Path, crowded: Path | None) -> dict[str, Side]:
    def load(location: str | Path) -> Callable[[np.ndarray], object]:
        model = cl_ray.load(location)
        domain = "day" if "day" in model.domains else next(iter(model.domains))
        # Every frame is routed, and one expert answers, as on the plain side.
        return lambda frame: (model.route(frame), model.predict(frame, domain=domain))

    sides, expert = dict(_measure(options, store, crowded, load)), cl_ray.load(store).expert("day")
    dataset = open_dataset(DataSpec(data=str(options.camvid / "day"), classes=expert.classes, ignore=(11,)))
    sides[USUAL].accuracy = score_expert(expert, Split.of(dataset, dataset.val))["miou"]
    return sides


def _measure(
    options: Namespace, store: Path, crowded: Path | None, load: Callable[[str | Path], Callable[[np.ndarray], object]]
) -> Iterator[tuple[str, Side]]:
    folder, predict = options.camvid / "day/images/val", load(store)
    yield USUAL, timed(predict, frames(folder, options.frames))
    yield "route and segment odd, mixed sizes", timed(predict, frames(folder, options.frames, *ODD_SIZES), warm_up=())
    if crowded:
        large = frames(folder, options.frames, LARGE)
        yield "route and segment 2048x1024, R101", timed(load(with_domains(crowded, FEW_DOMAINS)), large)
