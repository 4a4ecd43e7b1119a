"""Routing and segmenting one decoded frame. Both sides have the same weights; mIoU is with the domain given."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import cl_ray
from benchmarks.inputs import ODD_SIZES, frames
from benchmarks.measuring import Side, timed
from benchmarks.options import LARGE
from cl_ray.config import DataSpec
from cl_ray.data import open_dataset
from cl_ray.data.examples import Split
from cl_ray.data.splitting import spread
from cl_ray.models.scoring import score_expert
from cl_ray.store import Store

SCORED = "dusk"
"""The one condition that every store here has learned."""
SIZES = {"480x360": (), "2048x1024": (LARGE,), "odd, mixed sizes": ODD_SIZES}


class Segmenter(NamedTuple):
    classes: tuple[str, ...]
    route: Callable[[np.ndarray], object]
    segment: Callable[[np.ndarray], np.ndarray]

    def predict(self, images: Sequence[np.ndarray], confidence: float | None = None) -> list[np.ndarray]:
        return [self.segment(image) for image in images]


def product(options: Namespace, store: Path, backend: str = "auto", sizes: Sequence[str] = ()) -> dict[str, Side]:
    model = cl_ray.load(store, backend=backend)
    classes = model.expert(SCORED).classes
    return _measure(options, Segmenter(classes, model.route, lambda f: model.predict(f, domain=SCORED).mask), sizes)


def exported(options: Namespace, export: Path) -> dict[str, Side]:
    from cl_ray.inference.runner import Model

    model = Model(export)
    classes = tuple(model.domains[SCORED]["classes"])
    return _measure(options, Segmenter(classes, model.route, lambda f: model.predict(f, domain=SCORED).mask))


def plain(options: Namespace, store: Path, precision: str) -> dict[str, Side]:
    """timm's own model, eager, at one frame a time. Empty for bf16 where the hardware would only emulate it."""
    import timm
    import torch
    from torch.nn.functional import interpolate
    from torchvision.transforms import Normalize

    from benchmarks.plain import DEVICE
    from cl_ray.core.hardware import Hardware
    from cl_ray.core.resizing import fit_stride
    from cl_ray.models.shared.decoder import SegmentationHead

    dtype = torch.float32 if precision == "fp32" else torch.bfloat16
    if dtype not in (torch.float32, Hardware.detect().dtype):
        return {}
    opened = Store(store)
    network = opened.live(opened.manifest(), "domain")[SCORED].networks[0]
    encoder, blocks, patch = (network.root.architecture[key] for key in ("encoder", "blocks", "patch"))
    backbone = timm.create_model(encoder.removeprefix("tu-"), num_classes=0, dynamic_img_size=True)
    backbone.load_state_dict(opened.objects.get_tensors(network.root.weights))
    backbone.to(DEVICE, dtype).eval()
    standardise = Normalize(**network.root.preprocessing)
    head = SegmentationHead.load(network, opened.objects).to(DEVICE)

    @torch.inference_mode()
    def segment(frame: np.ndarray) -> np.ndarray:
        size = fit_stride(frame.shape[1::-1], network.preprocessing["long_side"], patch)
        image = interpolate(
            torch.tensor(frame, device=DEVICE).permute(2, 0, 1)[None].float(), size[::-1], mode="bilinear"
        )
        maps = backbone.forward_intermediates(
            standardise(image / 255).to(dtype), blocks, norm=True, intermediates_only=True
        )
        logits = head(image, torch.cat(maps, 1).permute(0, 2, 3, 1).float())
        return interpolate(logits, frame.shape[:2], mode="bilinear").argmax(1)[0].byte().cpu().numpy()

    return _measure(options, Segmenter(network.classes, cl_ray.load(store, backend="torch").route, segment))


def _measure(options: Namespace, segmenter: Segmenter, sizes: Sequence[str] = ()) -> dict[str, Side]:
    def answer(frame: np.ndarray) -> None:
        segmenter.route(frame)
        segmenter.segment(frame)

    sides, folder = {}, options.camvid / SCORED
    for name in sizes or SIZES:
        images = frames(folder / "images/val", options.frames, *SIZES[name])
        sides[name] = timed(answer, images, warm_up=() if len(SIZES[name]) > 1 else None)
    dataset = open_dataset(DataSpec(data=str(folder), classes=segmenter.classes, ignore=(11,)))
    scored = [dataset.val[index] for index in spread(len(dataset.val), options.scored)]
    sides["480x360"].accuracy = score_expert(segmenter, Split.of(dataset, scored))["miou"]
    return sides
