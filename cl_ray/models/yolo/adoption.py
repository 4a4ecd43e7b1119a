"""Reading an Ultralytics checkpoint, once. It is a pickle, so it must come from someone the user trusts."""

import cl_ray.models.yolo.offline  # noqa: F401

# isort: split
import os
import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ultralytics.nn.tasks import DetectionModel, guess_model_task, load_checkpoint
from ultralytics.utils import USER_CONFIG_DIR
from ultralytics.utils.downloads import GITHUB_ASSETS_NAMES, attempt_download_asset

from cl_ray.core.errors import ConfigError
from cl_ray.core.resizing import round_up
from cl_ray.io import files
from cl_ray.io.scratch import scratch_folder
from cl_ray.models.yolo.architecture import KEYS, check
from cl_ray.models.yolo.network import Detector, Head
from cl_ray.store import Network, Objects


def adopt(weights: str, image_size: int | None, objects: Objects, exact: bool = False) -> Network:
    """`weights` is a location, or the name of one of Ultralytics' checkpoints. `exact` keeps its answers as they are.

    Without an `image_size`, it runs at the size that it was trained at.
    """
    model = _read(weights)
    if (task := guess_model_task(model.yaml)) != "detect":
        raise ConfigError(f"{weights} is a checkpoint for the task {task!r}. Give a detector, such as yolo11n.pt.")
    strides = [int(stride) for stride in model.stride]
    description = {key: model.yaml[key] for key in KEYS if key in model.yaml} | {"nc": len(model.names)}
    check(description, weights)
    tower = model.model[-1].cv3 or model.model[-1].one2one_cv3
    architecture = {"model": description, "strides": strides, "class_width": tower[0][2].in_channels}
    detector = Detector(architecture)
    try:
        detector.layers.load_state_dict(model.model[:-1].state_dict())
        detector.head.load_state_dict(Head(model.model[-1], strides).state_dict())
    except (RuntimeError, TypeError) as error:
        raise ConfigError(
            f"{weights} does not match its own architecture, as happens after fusing or pruning. "
            "Give the checkpoint that training wrote."
        ) from error
    image_size = image_size or round_up(int(np.max(model.args["imgsz"])), max(strides))
    return Network(
        kind="yolo",
        architecture=architecture,
        classes=tuple(str(name) for _, name in sorted(dict(model.names).items())),
        preprocessing={"long_side": image_size, **({"precision": "fp32"} if exact else {})},
        weights=objects.put_tensors(detector.state_dict()),
    )


def _read(weights: str) -> Any:
    content = files.read_bytes(_fetch(weights) if posixpath.basename(weights) == weights else weights)
    with scratch_folder() as folder:
        # Under a plain name of our own, because Ultralytics reads meaning into a file's name.
        (copy := Path(folder, "checkpoint.pt")).write_bytes(content)
        try:
            return load_checkpoint(copy)[0]
        except Exception as error:
            raise ConfigError(f"{weights} is not an Ultralytics checkpoint. Give a detector's .pt file.") from error


def _fetch(name: str) -> str:
    if name not in GITHUB_ASSETS_NAMES:
        raise ConfigError(f"{name} is neither a file here nor one of Ultralytics' checkpoints, such as yolo11n.pt.")
    try:
        return os.path.abspath(attempt_download_asset(USER_CONFIG_DIR / "weights" / name))
    except ConnectionError as error:
        raise ConfigError(
            f"{name} cannot be downloaded. Fetch it elsewhere, and give its path as --base or expert.weights."
        ) from error


def write_untrained(architecture: str, classes: Sequence[str], path: Path) -> Path:
    """A checkpoint with random weights, for where none can be downloaded. `architecture` is such as yolo11n.yaml."""
    torch.manual_seed(0)
    model = DetectionModel(architecture, nc=len(classes), verbose=False)
    model.names = dict(enumerate(classes))
    torch.save({"model": model}, path)
    return path
