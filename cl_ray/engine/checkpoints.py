"""A job's place in its training, kept in the store.

These are not Ray Train's checkpoints, because two commands may run the same job at once, and a Ray run's folder takes
one writer. One file, replaced atomically, takes any number.
"""

from dataclasses import dataclass

import torch
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor, nn

from cl_ray.io import files
from cl_ray.io.writing import write
from cl_ray.store.objects import serialize


@dataclass
class Checkpoint:
    location: str
    state: dict[str, Tensor]
    """Live tensors, read when saving and filled when resuming."""
    optimizer: torch.optim.Optimizer

    def save(self, step: int) -> None:
        moments = self.optimizer.state_dict()["state"]
        tensors = {f"optimizer/{i}/{name}": value for i, state in moments.items() for name, value in state.items()}
        write(self.location, serialize({**self.state, **tensors, "step": torch.tensor(step)}))

    def resume(self) -> int:
        """The number of steps already taken."""
        if not files.exists(self.location):
            return 0
        fs, path = files.filesystem(self.location)
        try:
            tensors = load(fs.cat_file(path))
        except SafetensorError:
            return 0
        for name, tensor in self.state.items():
            tensor.copy_(tensors[name])
        parameters: list[nn.Parameter] = [p for group in self.optimizer.param_groups for p in group["params"]]
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            if key.startswith("optimizer/"):
                _, index, name = key.split("/")
                # Fused optimisers walk raw memory, so a moment must be laid out as its parameter is.
                like = parameters[int(index)]
                laid_out = torch.empty_like(like).copy_(value) if value.shape == like.shape and value.ndim else value
                moments.setdefault(int(index), {})[name] = laid_out
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
        return int(tensors["step"])
