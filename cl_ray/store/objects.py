"""Files named by the SHA-256 of their contents, and checked against it at every read."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cl_ray.core.errors import DataError, StoreError
from cl_ray.io import files
from cl_ray.io.writing import write

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

TENSORS, RECORD = ".safetensors", ".json"


def serialize(tensors: Mapping[str, "Tensor"]) -> bytes:
    from safetensors.torch import save

    return save({name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()})


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Objects:
    folder: str

    def location(self, digest: str, suffix: str) -> str:
        return f"{self.folder}/{digest}{suffix}"

    def put(self, content: bytes, suffix: str = TENSORS) -> str:
        digest = checksum(content)
        write(self.location(digest, suffix), content)
        return digest

    def get(self, digest: str, suffix: str = TENSORS) -> bytes:
        location = self.location(digest, suffix)
        try:
            content = files.read_bytes(location)
        except DataError as error:
            raise StoreError(f"{error} Restore it from a backup, or roll back to a version that is whole.") from error
        if checksum(content) != digest:
            raise StoreError(f"{location} is corrupted: it does not match its checksum. Restore it from a backup.")
        return content

    def put_tensors(self, tensors: Mapping[str, "Tensor"]) -> str:
        return self.put(serialize(tensors))

    def put_arrays(self, arrays: Mapping[str, "np.ndarray"]) -> str:
        from safetensors.numpy import save

        return self.put(save(dict(arrays)))

    def get_arrays(self, digest: str) -> dict[str, "np.ndarray"]:
        from safetensors.numpy import load

        return load(self.get(digest))

    def get_tensors(self, digest: str) -> dict[str, "Tensor"]:
        from safetensors.torch import load

        return load(self.get(digest))


@dataclass(frozen=True)
class Pending(Objects):
    """Holds new objects in memory, so that a command that is refused has written nothing."""

    held: dict[str, bytes] = field(default_factory=dict)

    def put(self, content: bytes, suffix: str = TENSORS) -> str:
        self.held[digest := checksum(content)] = content
        return digest

    def get(self, digest: str, suffix: str = TENSORS) -> bytes:
        return self.held.get(digest) or super().get(digest, suffix)

    def flush(self) -> None:
        while self.held:
            super().put(self.held.popitem()[1])
