"""Taking in a segmentation model that was trained elsewhere."""

import io
import json
import pickle
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load

from cl_ray.config import ExpertSettings
from cl_ray.core.errors import ConfigError
from cl_ray.io import files
from cl_ray.models.smp.network import Segmenter, describe, normalization
from cl_ray.store import Network, Objects

_NOT_OPTIONS = {"encoder_name", "encoder_weights", "in_channels", "classes", "activation"}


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
        raise ConfigError(f"{location} is not an smp model's state dict: it has no segmentation_head.")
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
    content = files.read_bytes(location)
    try:
        is_safetensors = location.endswith(".safetensors")
        state: Any = load(content) if is_safetensors else torch.load(io.BytesIO(content), "cpu", weights_only=True)
        state = state.get("state_dict", state)
        # Lightning and DDP put the attribute that held the model in front of every key.
        prefix = next((key.partition("segmentation_head.")[0] for key in state if "segmentation_head." in key), "")
        parts = ("encoder.", "decoder.", "segmentation_head.", "classification_head.")
        return {
            key.removeprefix(prefix): value
            for key, value in state.items()
            if key.removeprefix(prefix).startswith(parts)
        }
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, IndexError) as error:
        raise ConfigError(
            f"{location} is not a state dict. Save the model with torch.save(model.state_dict(), ...) or "
            "model.save_pretrained(...). For a YOLO checkpoint, set task=detection."
        ) from error
