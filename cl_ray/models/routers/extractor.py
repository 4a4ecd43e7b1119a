"""The statistics router's network."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from cl_ray.core.hardware import Hardware
from cl_ray.core.pretrained import cached_first
from cl_ray.core.resizing import resize
from cl_ray.core.tensors import Normalize, channels_last, to_batch
from cl_ray.graphs.tracing import as_batch
from cl_ray.store import Objects, RouterRecord

PRETRAINED = "timm/resnet18.a1_in1k"


class Extractor(nn.Module):
    """ResNet-18's stem and first stage, BatchNorm folded in. They see light, contrast and texture, not content."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], size: Sequence[int]) -> None:
        super().__init__()
        self.size = (size[0], size[1])
        self.normalize = Normalize(mean, std)
        self.stem = nn.Conv2d(3, 64, 7, stride=2, padding=3)
        self.stage = nn.ModuleList(nn.Conv2d(64, 64, 3, padding=1) for _ in range(4))

    def forward(self, images: Tensor) -> Tensor:
        """uint8 (N, 3, H, W) to (N, 256)."""
        stem = self.stem(self.normalize(images)).relu_()
        stage = nn.functional.max_pool2d(stem, 3, stride=2, padding=1)
        for first, second in (self.stage[:2], self.stage[2:]):
            stage = (stage + second(first(stage).relu_())).relu_()
        # In logarithms, a change of light moves a dark scene as far as a bright one.
        return (torch.cat([*_moments(stem), *_moments(stage)], dim=1) + 0.01).log()

    @torch.inference_mode()
    def features(self, frame: np.ndarray) -> Tensor:
        """Always one frame at a time in fp32, so that a frame's domain never depends on its company."""
        return self(to_batch([resize(frame, self.size)]).to(self.stem.weight.device)).cpu()


def _moments(maps: Tensor) -> tuple[Tensor, Tensor]:
    pixels = maps.flatten(2)
    mean = pixels.mean(2, keepdim=True)
    return mean[..., 0], (pixels - mean).square().mean(2).sqrt()


class FeaturesGraph(nn.Module):
    def __init__(self, extractor: Extractor) -> None:
        super().__init__()
        self.extractor = extractor

    def forward(self, image: Tensor) -> Tensor:
        return self.extractor(as_batch(image))[0]


class DistancesGraph(FeaturesGraph):
    def __init__(self, extractor: Extractor, whitening: np.ndarray, centres: np.ndarray) -> None:
        super().__init__(extractor)
        self.whitening, self.centres = torch.from_numpy(whitening), torch.from_numpy(centres)

    def forward(self, image: Tensor) -> Tensor:
        return (super().forward(image) @ self.whitening - self.centres).norm(dim=1)


def pretrained_state() -> dict[str, Tensor]:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    resnet = load_file(cached_first(lambda: hf_hub_download(PRETRAINED, "model.safetensors"), PRETRAINED))
    layers = {"stem": "{}1"} | {f"stage.{i}": f"layer1.{i // 2}.{{}}{i % 2 + 1}" for i in range(4)}
    state: dict[str, Tensor] = {}
    for name, layer in layers.items():
        mean, variance, scale, shift = (
            resnet[f"{layer.format('bn')}.{key}"] for key in ("running_mean", "running_var", "weight", "bias")
        )
        state[f"{name}.weight"], state[f"{name}.bias"] = nn.utils.fuse_conv_bn_weights(
            resnet[f"{layer.format('conv')}.weight"], None, mean, variance, 1e-5, scale, shift
        )
    return state


def load_extractor(record: RouterRecord, objects: Objects, hardware: Hardware) -> Extractor:
    assert record.extractor
    extractor = Extractor(**record.preprocessing)
    extractor.load_state_dict(objects.get_tensors(record.extractor))
    channels_last(extractor, hardware.device)
    return extractor.eval()
