"""A traced graph, with the answers that torch gave to one example. Importing this does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cl_ray.core.errors import ClRayError

Fp32 = Literal["all", "last", "none"]
"""Which layers stay in fp32 where a back end has a faster format. "last" includes all that follows those layers."""
TOLERANCES = {"fp32": 0.02, "bf16": 0.1, "int8": 0.3}
"""Relative errors. They are several times what rounding causes, and far less than a wrong operator does."""


class GraphError(ClRayError):
    """A network has no graph that answers as it does."""


@dataclass(frozen=True)
class Traced:
    onnx: bytes
    fp32: Fp32
    inputs: dict[str, np.ndarray]
    expected: dict[str, np.ndarray]
    selects_rows: bool
    """Which rows it gives depends on their values, as with detections."""

    def check(self, answers: Sequence[np.ndarray], precision: str = "fp32") -> None:
        """`answers` are a runtime's, to `inputs`."""
        for answer, (name, expected) in zip(answers, self.expected.items(), strict=True):
            fixed = slice(self.selects_rows, None)
            if answer.shape[fixed] != expected.shape[fixed]:
                raise ValueError(f"{name} has the shape {answer.shape}, not {expected.shape}")
            if not self._error(answer, expected) <= TOLERANCES[precision]:  # NaN fails too.
                raise ValueError(f"{name} differs from torch's")

    def _error(self, answer: np.ndarray, expected: np.ndarray) -> float:
        is_float = np.issubdtype(expected.dtype, np.floating)
        if not self.selects_rows:
            return _relative_error(answer, expected) if is_float else float(np.mean(answer != expected))
        if not (is_float and answer.size and expected.size):
            return 0
        # By quantiles, because rounding may reorder, add or drop a row whose score nearly ties.
        shares = np.linspace(0.05, 0.95, 19)
        return _relative_error(np.quantile(answer, shares), np.quantile(expected, shares))


def _relative_error(answer: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(answer - expected) / (np.linalg.norm(expected) + 1e-6))


def first_line(error: Exception) -> str:
    """OpenVINO's messages start with lines that only name its source files."""
    lines = (line for line in str(error).splitlines() if line.strip() and not line.startswith("Exception from"))
    return next(lines, type(error).__name__).partition(". Please")[0].strip(" .")[:300]
