"""The tensors in a checkpoint, whatever a training script saved beside them. No code that the file names is run."""

import io
import pickle
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load

from cl_ray.core.errors import ConfigError
from cl_ray.io import files

_MAX_DEPTH = 64


class _Placeholder(list):
    """Takes the place of any class or function that torch does not trust, and only keeps what it is given."""

    state: Any = None

    def __init__(self, *arguments: object) -> None:
        super().__init__()

    def __setstate__(self, state: object) -> None:
        self.state = state


class _MappingPlaceholder:
    """For dictionaries such as Lightning's AttributeDict: torch fills in only its own kinds."""

    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()


def read_tensors(location: str) -> dict[str, torch.Tensor]:
    """Every tensor, under the dotted path of keys that leads to it."""
    content = files.read_bytes(location)
    try:
        return dict(_tensors(load(content) if location.endswith(".safetensors") else _unpickled(content), "", set()))
    except (
        SafetensorError,
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
    ) as error:
        raise ConfigError(
            f"{location} is not a state dict, or a checkpoint that holds one. Save the model with "
            "torch.save(model.state_dict(), ...) or model.save_pretrained(...)."
        ) from error


def _unpickled(content: bytes) -> object:
    is_zip = content.startswith(b"PK")  # Only that format, torch's since 1.6, lists what it names.
    names = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(content)) if is_zip else []
    placeholders: list[Any] = [(_placeholder(name), name) for name in names]
    with torch.serialization.safe_globals(placeholders):
        return torch.load(io.BytesIO(content), "cpu", weights_only=True)


def _placeholder(name: str) -> type:
    is_mapping = name.lower().endswith(("dict", "cfgnode", "munch")) and not name.endswith(".ModuleDict")
    return _MappingPlaceholder if is_mapping else _Placeholder


def _tensors(item: Any, path: str, seen: set[int]) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(item, torch.Tensor):
        yield path.removesuffix("."), item.detach()
        return
    if id(item) in seen or path.count(".") > _MAX_DEPTH:
        return
    seen.add(id(item))
    children: list[tuple[object, object]] = []
    if isinstance(item, _Placeholder) and isinstance(item.state, dict):  # A whole model, from torch.save(model).
        parts = [item.state.get(part) or {} for part in ("_parameters", "_buffers", "_modules")]
        unsaved = item.state.get("_non_persistent_buffers_set") or ()
        children = [(key, child) for part in parts for key, child in part.items() if key not in unsaved]
    elif isinstance(item, dict):
        children = list(item.items())
    elif isinstance(item, list | tuple):
        children = list(enumerate(item))
    for key, child in children:
        yield from _tensors(child, f"{path}{key}.", seen)
