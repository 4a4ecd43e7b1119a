"""The PSS paper written plainly on stock PyTorch and smp: fp32, eager, and a loader that decodes every epoch.

python -m benchmarks.plain train OUT STEPS DATASET ...   learns one domain after another, and prints the mean mIoU
python -m benchmarks.plain predict WEIGHTS OUT IMAGE ...
"""

import itertools
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
import segmentation_models_pytorch as smp
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import tv_tensors
from torchvision.transforms import v2

from cl_ray.core.pretrained import cached_first

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
CLASSES, BATCH, CROP = 11, 8, (192, 256)
"""CamVid's classes; the next value marks unlabelled pixels. The batch and the crop are the product's defaults."""
STANDARDISE = v2.Compose(
    [v2.ToDtype(torch.float32, scale=True), v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
)


class Frames(Dataset):
    def __init__(self, root: Path, split: str) -> None:
        self.images, self.masks = (sorted((root / part / split).iterdir()) for part in ("images", "masks"))
        self.augment = v2.Compose(
            [v2.RandomResizedCrop(CROP, (0.13, 0.63)), v2.RandomHorizontalFlip(), v2.ColorJitter(0.3, 0.3), STANDARDISE]
        )

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.augment(
            tv_tensors.Image(Image.open(self.images[index])), tv_tensors.Mask(Image.open(self.masks[index]))
        )


def expert(arch: str = "deeplabv3plus", encoder: str = "tu-resnet18", pretrained: bool = False) -> nn.Module:
    model = cached_first(lambda: smp.create_model(arch, encoder, pretrained or None, classes=CLASSES), encoder)
    return model.to(DEVICE).eval()


def train(root: Path, steps: int) -> tuple[nn.Module, list[float]]:
    """The model, and the time at which each step ended."""
    torch.manual_seed(0)
    model, ended = expert(pretrained=True).train(), []
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    rate = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.01, steps)
    workers = min(8, torch.get_num_threads()) if DEVICE.type == "cuda" else 0
    loader = DataLoader(
        Frames(root, "train"),
        BATCH,
        shuffle=True,
        drop_last=True,
        num_workers=workers,
        persistent_workers=bool(workers),
    )
    for images, masks in itertools.islice(itertools.chain.from_iterable(itertools.repeat(loader)), steps):
        loss = nn.functional.cross_entropy(
            model(images.to(DEVICE)), masks[:, 0].to(DEVICE).long(), ignore_index=CLASSES
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        rate.step()
        loss.item()
        ended.append(time.perf_counter())
    return model.eval(), ended


@torch.inference_mode()
def segment(model: nn.Module, frame: np.ndarray, long_side: int = 480) -> np.ndarray:
    """At the scale that the model was trained at, as the product's experts work."""
    size = [max(1, round(side * long_side / max(frame.shape) / 16)) * 16 for side in frame.shape[:2]]
    image = STANDARDISE(torch.from_numpy(frame).to(DEVICE).permute(2, 0, 1)[None].contiguous())
    logits = model(nn.functional.interpolate(image, size, mode="bilinear"))
    return nn.functional.interpolate(logits, frame.shape[:2], mode="bilinear").argmax(1)[0].byte().cpu().numpy()


def miou(model: nn.Module, root: Path) -> float:
    frames, counts = Frames(root, "val"), np.zeros((CLASSES + 1) * CLASSES)
    for image, mask in zip(frames.images, frames.masks, strict=True):
        pairs = np.array(Image.open(mask), int) * CLASSES + segment(model, np.array(Image.open(image)))
        counts += np.bincount(pairs.ravel(), minlength=len(counts))
    confusion = counts.reshape(-1, CLASSES)[:CLASSES]
    hits, present = confusion.diagonal(), confusion.sum(1)
    return 100 * float(np.mean(hits[present > 0] / (present + confusion.sum(0) - hits)[present > 0]))


def main(action: str, arguments: Sequence[str]) -> None:
    if action == "train":
        out, steps, *roots = arguments
        scores = []
        for root in map(Path, roots):
            model, _ = train(root, int(steps))
            torch.save(model.state_dict(), Path(out, f"{root.name}.pt"))
            scores.append(miou(model, root))
        print(fmean(scores))
    else:
        weights, out, *images = arguments
        (model := expert()).load_state_dict(torch.load(weights, DEVICE))
        for image in map(Path, images):
            Image.fromarray(segment(model, np.array(Image.open(image)))).save(Path(out, f"{image.stem}.png"))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
