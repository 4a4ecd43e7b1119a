"""What every expert does."""

from collections.abc import Callable, Hashable, Sequence
from typing import Protocol, TypeVar

import numpy as np
from torch import Tensor

from cl_ray.results import Detection

Answer = np.ndarray | list[Detection]
_Input = TypeVar("_Input")
_Output = TypeVar("_Output")


class Expert(Protocol):
    classes: tuple[str, ...]

    def predict(self, frames: Sequence[np.ndarray], confidence: float | None = None) -> Sequence[Answer]:
        """A mask or detections for each RGB frame. `confidence` replaces the detectors' own thresholds."""


def in_groups(
    inputs: Sequence[_Input], key: Callable[[_Input], Hashable], run: Callable[[list[_Input]], Sequence[_Output]]
) -> list[_Output]:
    """Run inputs that share a key together, and give the outputs in the inputs' order."""
    groups: dict[Hashable, list[int]] = {}
    for index, item in enumerate(inputs):
        groups.setdefault(key(item), []).append(index)
    outputs: dict[int, _Output] = {}
    for indices in groups.values():
        outputs.update(zip(indices, run([inputs[index] for index in indices]), strict=True))
    return [outputs[index] for index in range(len(inputs))]


def inherit_rows(own: Tensor, classes: Sequence[str], theirs: Tensor, their_classes: Sequence[str]) -> Tensor:
    """A classifier's weights or biases, with the rows of the classes that another one knows taken from it."""
    rows = own.detach().clone()
    for row, name in enumerate(classes):
        if name in their_classes:
            rows[row] = theirs[their_classes.index(name)]
    return rows
