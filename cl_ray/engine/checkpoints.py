"""A job's place in its training, kept in the store.

These are not Ray Train's checkpoints, because two commands may run the same job at once, and a Ray run's folder takes
one writer. One file, replaced atomically, takes any number.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor, nn

from cl_ray.io import files
from cl_ray.io.writing import write
from cl_ray.store.objects import serialize


class Checkpoint:
    """Written by a thread, so that training waits only for a copy. Its `with` block ends once the last is stored."""

    def __init__(
        self, location: str, state: dict[str, Tensor], optimizer: torch.optim.Optimizer, scaler: torch.GradScaler
    ) -> None:
        """`state` holds live tensors, which are read when saving and filled when resuming."""
        self.location, self.state, self.optimizer, self.scaler = location, state, optimizer, scaler
        self._writer = ThreadPoolExecutor(1)
        self._writes: list[Future[None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._writer.shutdown()
        if failure is None:
            self._collect()

    def save(self, step: int) -> None:
        self._collect()
        moments = self.optimizer.state_dict()["state"]
        tensors = {f"optimizer/{i}/{name}": value for i, state in moments.items() for name, value in state.items()}
        tensors |= {**self.state, "step": torch.tensor(step)}
        if self.scaler.is_enabled():
            tensors["loss scale"] = torch.tensor(self.scaler.get_scale())
        copies = {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors.items()}
        # On slow storage, a checkpoint that still waits for its turn gives way to this one.
        self._writes = [earlier for earlier in self._writes if not earlier.cancel()]
        self._writes.append(self._writer.submit(lambda: write(self.location, serialize(copies))))

    def _collect(self) -> None:
        """Raise what went wrong in the writes that have ended."""
        while self._writes and self._writes[0].done():
            self._writes.pop(0).result()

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
        if "loss scale" in tensors:
            self.scaler.load_state_dict({**self.scaler.state_dict(), "scale": float(tensors["loss scale"])})
        return int(tensors["step"])
