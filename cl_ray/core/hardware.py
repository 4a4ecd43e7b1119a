"""Where networks run, and in which number format. Importing this does not import torch."""

import ctypes
import os
import re
import sys
import warnings
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

from cl_ray.core.errors import ClRayError

if TYPE_CHECKING:
    import torch

Precision = Literal["auto", "fp32"]
_NEEDS = "PyTorch's CUDA 13 build needs NVIDIA's driver 580 or later, and a GPU of the Turing generation (T4) or later."
_USABLE_MEMORY = 0.9
"""Of a process's share of a GPU. The rest is for its CUDA context, which torch does not count."""


@dataclass(frozen=True)
class Hardware:
    """Whoever owns a process chooses this once, and passes it to everything that builds a network."""

    name: str
    """Torch's name for the device, such as `cpu` or `cuda:0`."""
    precision: Precision = "auto"

    @classmethod
    def detect(cls, precision: Precision = "auto") -> Self:
        """The current GPU if there is one, and otherwise the CPU."""
        if "torch" not in sys.modules and not has_gpu_driver():
            return cls("cpu", precision)
        import torch

        return cls(f"cuda:{torch.cuda.current_device()}" if torch.cuda.is_available() else "cpu", precision)

    @classmethod
    def reserved(cls, gpus: float, setting: str, precision: Precision = "auto") -> Self:
        """For a process that was granted `gpus` through `setting`. It never falls back to the CPU.

        Ray counts GPUs without torch, so it can grant one that torch cannot use. Nor does it hold a process to its
        share of one's memory, so that a large job would bring its neighbours down.
        """
        if not gpus:
            return cls("cpu", precision)
        import torch

        try:
            with warnings.catch_warnings(action="ignore"):
                hardware = cls(f"cuda:{torch.cuda.current_device()}", precision)
                torch.ones(1, device=hardware.device).add(1).item()
        except (RuntimeError, AssertionError) as error:  # A build without CUDA asserts.
            if is_out_of_memory(error):
                raise
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise ClRayError(
                f"it reserved a GPU that torch {torch.__version__} cannot use: {cause}. {_NEEDS} "
                f"To use the CPU instead, set {setting}=0."
            ) from error
        torch.cuda.set_per_process_memory_fraction(1.0 if gpus >= 1 else gpus * _USABLE_MEMORY)
        return hardware

    @property
    def model(self) -> str:
        """`cpu`, or a GPU's product name."""
        if not self.name.startswith("cuda"):
            return self.name
        import torch

        return torch.cuda.get_device_name(self.device)

    @property
    def is_cpu(self) -> bool:
        return self.name == "cpu"

    @property
    def device(self) -> "torch.device":
        import torch

        return torch.device(self.name)

    @property
    def dtype(self) -> "torch.dtype":
        """bf16 where the hardware has it natively, since emulated it is slower than fp32. Older GPUs take fp16."""
        import torch

        if self.precision == "fp32":
            return torch.float32
        if self.device.type == "cuda":
            return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
        has_bf16 = self.is_cpu and torch.cpu.get_capabilities().get("avx512_bf16", False)
        return torch.bfloat16 if has_bf16 else torch.float32

    def in_fp32(self) -> Self:
        return replace(self, precision="fp32")

    def autocast(self) -> "torch.autocast":
        import torch

        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)


CPU = Hardware("cpu")


def has_gpu_driver() -> bool:
    """Importing torch to ask it takes seconds, and a compiled model has no other use for it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return False
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return os.path.exists("/dev/kfd")  # AMD's.
    return True


def is_out_of_memory(error: BaseException) -> bool:
    """On a GPU. Only torch's own allocator has an exception for it: CUDA and its libraries say so in words."""
    return isinstance(error, RuntimeError) and bool(re.search(r"CUDA.* out of memory|_ALLOC_FAILED", str(error)))
