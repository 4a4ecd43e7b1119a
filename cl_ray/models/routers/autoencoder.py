"""The PSS paper's router: one small autoencoder per domain, and the lowest reconstruction loss wins."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cl_ray.config import RouterSettings
from cl_ray.core.hardware import Hardware
from cl_ray.core.tensors import channels_last, to_batch
from cl_ray.data import read_image
from cl_ray.data.splitting import spread
from cl_ray.engine.batches import Batch, Batches, Decoded
from cl_ray.engine.jobs import Session
from cl_ray.engine.loop import fit
from cl_ray.engine.schedule import Schedule
from cl_ray.graphs.runtimes import Runtime
from cl_ray.graphs.tracing import as_batch
from cl_ray.models.routers.base import HELD_OUT_FRAMES, KNOWN_SHARE, Part, Router
from cl_ray.store import Objects, RouterRecord

WIDTHS = (3, 8, 16, 32, 64)
STRIDE = 16
CROP = 192
"""Each output pixel depends on under 50 pixels around it, so crops teach what whole frames would, at any frame size."""


class Autoencoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for wide, wider in pairwise(WIDTHS):
            layers += [nn.Conv2d(wide, wider, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
        for wider, wide in pairwise(reversed(WIDTHS)):
            layers += [nn.ConvTranspose2d(wider, wide, 2, stride=2), nn.ReLU()]
        self.layers = nn.Sequential(*layers[:-1], nn.Sigmoid())

    def forward(self, batch: Batch) -> Tensor:
        """The mean squared error of reconstructing `images`, uint8 (N, 3, H, W)."""
        images = batch["images"].float() / 255
        height, width = images.shape[2:]
        padded = nn.functional.pad(images, (0, -width % STRIDE, 0, -height % STRIDE), mode="replicate")
        return nn.functional.mse_loss(self.layers(padded)[..., :height, :width], images)

    @torch.inference_mode()
    def loss(self, frame: np.ndarray) -> float:
        return float(self({"images": to_batch([frame]).to(next(self.parameters()).device)}))


class AutoencoderRouter(Router):
    """A part holds an autoencoder's weights and its losses on held-out frames."""

    trains = True

    def __init__(
        self,
        record: RouterRecord,
        objects: Objects,
        parts: Mapping[str, Part],
        hardware: Hardware,
        runtime: Runtime | None = None,
    ) -> None:
        super().__init__(record, objects, parts, hardware)
        self.autoencoders = [Autoencoder().eval() for _ in parts]
        for autoencoder, part in zip(self.autoencoders, parts.values(), strict=True):
            autoencoder.load_state_dict({name: torch.as_tensor(x) for name, x in part.items() if name != "held_out"})
            channels_last(autoencoder, hardware.device)
        self.thresholds = np.array([np.quantile(np.asarray(part["held_out"]), KNOWN_SHARE) for part in parts.values()])

    @classmethod
    def create(cls, objects: Objects) -> RouterRecord:
        return RouterRecord(kind="autoencoder")

    @classmethod
    def fit(
        cls,
        record: RouterRecord,
        images: Sequence[str],
        settings: RouterSettings,
        session: Session,
        earlier: Part | None = None,
    ) -> tuple[Part, dict[str, Any]]:
        if earlier:  # Training it on would make it forget the earlier frames.
            return earlier, {}
        # Three runs of frames, from the start, the middle and the end, calibrate the threshold.
        is_held = np.isin(np.arange(len(images)) * 20 // len(images), (0, 9, 18))
        held, rest = np.array(images)[is_held].tolist(), np.array(images)[~is_held].tolist()
        frames = Decoded(lambda index: (read_image(rest[index]),))

        def crops(indices: list[int], step: int, rng: np.random.Generator) -> Batch:
            chosen = [frames[index][0] for index in indices]
            height, width = (min(CROP, *(frame.shape[axis] for frame in chosen)) for axis in (0, 1))
            corners = [rng.integers(np.subtract(frame.shape[:2], (height, width)) + 1) for frame in chosen]
            cut = [frame[y : y + height, x : x + width] for frame, (y, x) in zip(chosen, corners, strict=True)]
            return {"images": to_batch(cut)}

        torch.manual_seed(0)
        autoencoder = Autoencoder()
        schedule = Schedule(settings.steps, lr=0.001, final_rate=1, mixed_precision=False, stop_below=0.002)
        facts = fit(autoencoder, Batches(len(rest), 8, 0, crops), schedule, session)
        losses = [autoencoder.loss(read_image(held[index])) for index in spread(len(held), HELD_OUT_FRAMES)]
        return {**autoencoder.state_dict(), "held_out": torch.tensor(losses)}, facts

    def distances(self, frame: np.ndarray) -> np.ndarray:
        return np.array([autoencoder.loss(frame) for autoencoder in self.autoencoders])

    def graph(self) -> tuple[nn.Module, None]:
        return AutoencoderGraph(self), None


class AutoencoderGraph(nn.Module):
    def __init__(self, router: AutoencoderRouter) -> None:
        super().__init__()
        self.autoencoders = nn.ModuleList(router.autoencoders)

    def forward(self, image: Tensor) -> Tensor:
        return torch.stack([autoencoder({"images": as_batch(image)}) for autoencoder in self.autoencoders])
