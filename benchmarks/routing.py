"""Routing a 2048x1024 frame: the statistics router against the paper's autoencoders."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import cl_ray
from benchmarks.inputs import frames, with_domains
from benchmarks.measuring import Side, timed
from benchmarks.options import FEW_DOMAINS, LARGE, MOST_DOMAINS
from cl_ray.core.hardware import Hardware
from cl_ray.models.routers.autoencoder import STRIDE, Autoencoder


def paper_router(domains: int) -> Callable[[np.ndarray], int]:
    """Untrained, which changes nothing about its time."""
    device = Hardware.detect().device
    autoencoders = [Autoencoder().layers.to(device).eval() for _ in range(domains)]

    @torch.inference_mode()
    def route(frame: np.ndarray) -> int:
        height, width = (side // STRIDE * STRIDE for side in frame.shape[:2])
        image = torch.from_numpy(frame).to(device).permute(2, 0, 1)[None, :, :height, :width].contiguous() / 255
        return int(torch.stack([torch.nn.functional.mse_loss(each(image), image) for each in autoencoders]).argmin())

    return route


def plain(options: Namespace, crowded: Path) -> dict[str, Side]:
    large = frames(options.camvid / "day/images/val", options.frames, LARGE)
    return {
        _work(FEW_DOMAINS): timed(paper_router(FEW_DOMAINS), large),
        _work(MOST_DOMAINS): timed(paper_router(MOST_DOMAINS), large[: max(2, len(large) // 10)], warm_up=()),
    }


def product(options: Namespace, crowded: Path) -> dict[str, Side]:
    large = frames(options.camvid / "day/images/val", options.frames, LARGE)
    return {_work(n): timed(cl_ray.load(with_domains(crowded, n)).route, large) for n in (FEW_DOMAINS, MOST_DOMAINS)}


def _work(domains: int) -> str:
    return f"route 2048x1024 among {domains} domains"
