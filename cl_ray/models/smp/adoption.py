"""Taking in a segmentation model that was trained elsewhere."""

import json
import re

import torch

from cl_ray.config import ExpertSettings
from cl_ray.core.errors import ConfigError
from cl_ray.io import files
from cl_ray.models.smp.checkpoints import read_tensors
from cl_ray.models.smp.network import Segmenter, describe, normalization
from cl_ray.store import Network, Objects

_NOT_OPTIONS = {"encoder_name", "encoder_weights", "in_channels", "classes", "activation"}
_HEAD = "segmentation_head."
_WRAPPER = re.compile(r"(?<![^.])(module|_orig_mod)\.")
_OTHER_COPY = re.compile(r"(?<![a-z])(ema|swa|teacher|optim)", re.IGNORECASE)


def adopt(location: str, expert: ExpertSettings, classes: tuple[str, ...] | None, objects: Objects) -> Network:
    """`location` is a folder from smp's `save_pretrained`, or a state dict of the model that `expert` describes."""
    if files.exists(f"{location}/config.json"):
        config = json.loads(files.read_bytes(f"{location}/config.json"))
        if not {"_model_class", "encoder_name"} <= config.keys():
            raise ConfigError(f"{location}/config.json was not written by smp's save_pretrained.")
        options = {key: value for key, value in config.items() if key not in _NOT_OPTIONS and key[0] != "_"}
        update = {"arch": config["_model_class"], "encoder": config["encoder_name"], "options": options}
        expert, location = expert.model_copy(update=update), f"{location}/model.safetensors"
    state = _read_state(location)
    heads = [tensor for key, tensor in state.items() if key.startswith("segmentation_head.") and tensor.ndim == 4]
    if not heads:
        raise ConfigError(
            f"{location} is not an smp model's state dict: it has no segmentation_head. "
            "For a YOLO checkpoint, set task=detection."
        )
    outputs = len(heads[-1])
    if not classes or len(classes) != max(outputs, 2):
        raise ConfigError(
            f"{location} tells {max(outputs, 2)} classes apart, but {len(classes or ())} are named. "
            "Name them in the model's order: classes=[road,sky,...]."
        )
    architecture = describe(expert, outputs)
    preprocessing = {**normalization(expert.model_copy(update={"pretrained": False})), "long_side": None}
    segmenter = Segmenter(architecture, preprocessing)
    try:
        segmenter.smp.load_state_dict(state)
    except RuntimeError as error:
        raise ConfigError(
            f"{location} does not fit {architecture['arch']} on {expert.encoder}. Set expert.arch, expert.encoder "
            f"and expert.options to those it was trained with. First: {str(error).splitlines()[1].strip():.200}"
        ) from error
    weights = objects.put_tensors(segmenter.smp.state_dict())
    return Network(kind="smp", architecture=architecture, classes=classes, preprocessing=preprocessing, weights=weights)


def _read_state(location: str) -> dict[str, torch.Tensor]:
    """The model's own tensors, wherever in the checkpoint they are and whatever wrapped the model."""
    # DDP and torch.compile put their own names into the keys.
    tensors = {_WRAPPER.sub("", key): tensor for key, tensor in read_tensors(location).items()}
    prefixes = [key.partition(_HEAD)[0] for key in tensors if _HEAD in key]
    prefix = min(prefixes, key=lambda prefix: bool(_OTHER_COPY.search(prefix)), default="")
    wanted = tuple(prefix + part for part in ("encoder.", "decoder.", _HEAD, "classification_head."))
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(wanted)}
