"""Generated street scenes, so that the demo and the tests need no dataset."""

import os
import zlib
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from cl_ray.config import Task
from cl_ray.core.errors import DataError, choices
from cl_ray.data.scenes.canvas import CLASSES, Canvas
from cl_ray.data.scenes.street import draw_street
from cl_ray.data.scenes.traffic import draw_traffic
from cl_ray.data.scenes.weather import CONDITIONS

__all__ = ["CLASSES", "CONDITIONS", "DETECTION_CLASSES", "Scene", "generate_scene", "write_scenes"]

DETECTION_CLASSES = ("car", "person")


@dataclass(frozen=True, eq=False)
class Scene:
    image: np.ndarray
    """uint8, height x width x 3."""
    mask: np.ndarray
    """Indices into CLASSES."""
    boxes: np.ndarray
    """N x 4 corners, in pixels."""
    labels: tuple[str, ...]
    """For each box: car, person or shuttle."""


def generate_scene(condition: str, seed: int, size: tuple[int, int] = (160, 128), *, shuttles: bool = False) -> Scene:
    """A seed is one street, in whichever condition."""
    if condition not in CONDITIONS:
        raise DataError(f"There are no scenes of {condition}. {choices(condition, CONDITIONS)}")
    random = np.random.default_rng(seed)
    canvas = Canvas(size, random)
    draw_street(canvas, random)
    draw_traffic(canvas, random, shuttles)
    light = cv2.resize(CONDITIONS[condition](canvas, random), size, interpolation=cv2.INTER_AREA)
    image = light + 2 * random.standard_normal(light.shape, np.float32)
    return Scene(image.clip(0, 255).astype(np.uint8), canvas.mask(), *canvas.boxes())


def write_scenes(
    folder: str | os.PathLike[str],
    condition: str,
    *,
    train: int,
    val: int,
    size: tuple[int, int] = (160, 128),
    seed: int = 0,
    task: Task = "segmentation",
    shuttles: bool = False,
) -> Path:
    """Write image and mask folders, or a YOLO dataset. With `shuttles`, only the shuttles have boxes."""
    root = Path(folder)
    names = ("shuttle",) if shuttles else DETECTION_CLASSES
    splits = {split: count for split, count in (("train", train), ("val", val)) if count}
    for split, count in splits.items():
        images, labels = root / "images" / split, root / ("masks" if task == "segmentation" else "labels") / split
        images.mkdir(parents=True, exist_ok=True)
        labels.mkdir(parents=True, exist_ok=True)
        for index in range(count):
            street = zlib.crc32(f"{condition} {seed} {split} {index}".encode())
            scene = generate_scene(condition, street, size, shuttles=shuttles)
            Image.fromarray(scene.image).save(images / f"{index:04}.png", compress_level=1)
            if task == "segmentation":
                Image.fromarray(scene.mask).save(labels / f"{index:04}.png")
            else:
                (labels / f"{index:04}.txt").write_text(_yolo_text(scene, names, size))
    if task == "detection":
        lines = [f"{split}: images/{split}\n" for split in splits]
        (root / "data.yaml").write_text("".join(lines) + f"names: [{', '.join(names)}]\n")
    return root


def _yolo_text(scene: Scene, names: tuple[str, ...], size: tuple[int, int]) -> str:
    return "".join(
        f"{names.index(label)} {(x1 + x2) / 2:.6f} {(y1 + y2) / 2:.6f} {x2 - x1:.6f} {y2 - y1:.6f}\n"
        for label, (x1, y1, x2, y2) in zip(scene.labels, scene.boxes / [*size, *size], strict=True)
        if label in names
    )
