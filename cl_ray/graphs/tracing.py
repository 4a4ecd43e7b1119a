"""Tracing a network into an ONNX graph, which is checked at an image size other than the one it was traced at."""

import io
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from cl_ray.core.resizing import round_up
from cl_ray.graphs.runtimes import OnnxRuntime
from cl_ray.graphs.traced import Fp32, GraphError, Traced, first_line

OPSET = 18
Size = tuple[int, int]
Axes = Mapping[str, Sequence[str | None]]
"""For each output, the names of its leading axes. None marks one of fixed length."""
Shapes = Mapping[str, Callable[[Size], Sequence[int]]]
"""For each float input, its shape at an image's width and height."""
_exporter = threading.Lock()  # It keeps its state in globals.


def free_sizes(stride: int = 1) -> tuple[Size, Size]:
    """Two sizes that differ in both sides and in their shape."""
    first, second, third, fourth = (round_up(side, stride) for side in (195, 131, 229, 262))
    return (first, second), (third, fourth)


def as_batch(image: Tensor) -> Tensor:
    """A graph's image is RGB, uint8 (H, W, 3). Networks take (1, 3, H, W)."""
    return image[None].permute(0, 3, 1, 2)


class Destination(Protocol):
    def holds(self, file: str) -> bool: ...

    def keep(self, file: str, traced: Traced) -> None:
        """Raises if the graph does not answer as torch did."""


@dataclass(frozen=True)
class GraphFolder:
    """Where a kind of expert writes its graphs: an export, or the cache of a compiled back end.

    A file whose name holds a digest, of twelve digits or more, is shared by all the experts that write it. So that
    name must cover all that decides the graph.
    """

    destination: Destination

    def write(
        self,
        file: str,
        graph: nn.Module | Callable[[], nn.Module],
        sizes: Sequence[Size],
        outputs: Axes,
        *,
        with_image: bool = True,
        inputs: Shapes | None = None,
        with_mask_size: bool = False,
        fp32: Fp32 = "all",
    ) -> str:
        """Trace a graph, unless the folder holds it already.

        Args:
            file: Its name.
            graph: A module in fp32, or a function that builds one if it is needed. It takes `image`, then `inputs`,
                and then `mask_size`.
            sizes: Of the image: one to trace at, and another to check at. Given one, the graph takes that size alone.
            outputs: Their names, and their axes.
            with_image: Whether it takes `image`.
            inputs: Further inputs, such as a backbone's features.
            with_mask_size: Whether it takes `mask_size`, an int64 width and height.
            fp32: The layers that no back end may run in bf16 or int8.

        Returns:
            `file`.
        """
        if self.destination.holds(file):
            return file
        module = graph if isinstance(graph, nn.Module) else graph()
        examples = [_example(size, with_image, inputs or {}, with_mask_size) for size in sizes]
        try:
            self.destination.keep(file, _trace(module, examples, outputs, fp32))
        except (OSError, MemoryError):
            raise
        except Exception as error:  # Neither the tracer's errors nor the runtimes' share a base class.
            message = f"{Path(file).name} cannot be written as an ONNX graph for any frame size: {first_line(error)}"
            raise GraphError(message) from error
        return file


@dataclass(frozen=True)
class OnnxFiles:
    root: Path

    def holds(self, file: str) -> bool:
        return (self.root / file).exists()

    def keep(self, file: str, traced: Traced) -> None:
        OnnxRuntime(threads=torch.get_num_threads()).compile(traced)
        (self.root / file).parent.mkdir(parents=True, exist_ok=True)
        (self.root / file).write_bytes(traced.onnx)


def _example(size: Size, with_image: bool, shapes: Shapes, with_mask_size: bool) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    example = {"image": cv2.resize(rng.integers(256, size=(12, 12, 3), dtype=np.uint8), size)} if with_image else {}
    example |= {name: rng.standard_normal(shape(size), np.float32) for name, shape in shapes.items()}
    return example | ({"mask_size": np.array(size, np.int64) + 3} if with_mask_size else {})


def _trace(graph: nn.Module, examples: Sequence[dict[str, np.ndarray]], outputs: Axes, fp32: Fp32) -> Traced:
    first, last = examples[0], examples[-1]
    axes = {**outputs, **{name: _free_axes(name, first[name].shape, last[name].shape) for name in first}}
    # The exporter turns its log on as it starts, and on failure would print the whole graph among our results.
    quiet = graph.register_forward_pre_hook(lambda *_: torch._C._jit_set_onnx_log_enabled(False))
    with _exporter, quiet, warnings.catch_warnings(), torch.inference_mode(False), torch.no_grad():
        # The tracer warns of every size that it might have frozen. The check at another size finds those that it has.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            graph.eval().cpu(),
            tuple(map(torch.tensor, first.values())),
            written := io.BytesIO(),  # type: ignore[arg-type]
            input_names=list(first),
            output_names=list(outputs),
            dynamic_axes={name: {i: axis for i, axis in enumerate(each) if axis} for name, each in axes.items()},
            opset_version=OPSET,
            dynamo=False,  # torch.export cannot follow Faster R-CNN, and takes many times as long on the rest.
        )
        answers = graph(*map(torch.tensor, last.values()))
    arrays = [tensor.numpy() for tensor in ([answers] if isinstance(answers, Tensor) else answers)]
    onnx = written.getvalue()
    selects_rows = b"NonZero" in onnx or b"NonMaxSuppression" in onnx  # The operators' names.
    return Traced(onnx, fp32, last, dict(zip(outputs, arrays, strict=True)), selects_rows)


def _free_axes(name: str, first: Sequence[int], last: Sequence[int]) -> list[str | None]:
    names = ("height", "width", "") if name == "image" else [f"{name}_{axis}" for axis in range(len(first))]
    return [axis if one != other else None for axis, one, other in zip(names, first, last, strict=True)]
