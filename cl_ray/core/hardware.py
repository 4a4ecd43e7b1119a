"""Where networks run, and in which number format. Importing this does not import torch."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

if TYPE_CHECKING:
    import torch

Precision = Literal["auto", "fp32"]


@dataclass(frozen=True)
class Hardware:
    """Whoever owns a process chooses this once, and passes it to everything that builds a network."""

    name: str
    """Torch's name for the device, such as `cpu` or `cuda:0`."""
    precision: Precision = "auto"

    @classmethod
    def detect(cls, precision: Precision = "auto") -> Self:
        """The current GPU if there is one, and otherwise the CPU."""
        import torch

        return cls(f"cuda:{torch.cuda.current_device()}" if torch.cuda.is_available() else "cpu", precision)

    @property
    def is_cpu(self) -> bool:
        return self.name == "cpu"

    @property
    def device(self) -> "torch.device":
        import torch

        return torch.device(self.name)

    @property
    def dtype(self) -> "torch.dtype":
        """bf16 where the hardware has it natively. Emulated, it is slower than fp32."""
        import torch

        if self.precision == "fp32":
            return torch.float32
        if self.is_cpu:
            has_bf16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
        else:
            has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_bf16 else torch.float32

    def in_fp32(self) -> Self:
        return replace(self, precision="fp32")

    def autocast(self) -> "torch.autocast":
        import torch

        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)


CPU = Hardware("cpu")
