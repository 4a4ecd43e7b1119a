"""Writing one ONNX graph, and checking it at an image size other than the one it was traced at."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from cl_ray.core.errors import ClRayError
from cl_ray.core.resizing import round_up

OPSET = 18
Size = tuple[int, int]
Axes = Mapping[str, Sequence[str | None]]
"""For each output, the names of its leading axes. None marks one of fixed length."""


def free_sizes(stride: int = 1) -> tuple[Size, Size]:
    """Two sizes that differ in both sides and in their shape."""
    first, second, third, fourth = (round_up(side, stride) for side in (195, 131, 229, 262))
    return (first, second), (third, fourth)


def as_batch(image: Tensor) -> Tensor:
    """Every graph takes one RGB image, uint8 (H, W, 3). Networks take (1, 3, H, W)."""
    return image[None].permute(0, 3, 1, 2)


@dataclass(frozen=True)
class GraphFolder:
    root: Path

    def write(
        self, file: str, graph: nn.Module, sizes: Sequence[Size], outputs: Axes, *, with_mask_size: bool = False
    ) -> str:
        """Gives `file`. Given a single size, the graph takes that size alone. A file is written only once."""
        if not (self.root / file).exists():
            _trace(graph, self.root / file, sizes, outputs, with_mask_size)
        return file


def _trace(graph: nn.Module, path: Path, sizes: Sequence[Size], outputs: Axes, with_mask_size: bool) -> None:
    examples = [_inputs(size, with_mask_size) for size in sizes]
    axes = {**outputs, "image": ("height", "width") if len(sizes) > 1 else ()}
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        torch._C._jit_set_onnx_log_enabled(False)  # On failure, it would print the whole graph among our results.
        with warnings.catch_warnings(), torch.no_grad():
            # The tracer warns of every size that it might have frozen. The check below finds those that it has.
            warnings.simplefilter("ignore")
            torch.onnx.export(
                graph.eval().cpu(),
                tuple(examples[0].values()),
                path,
                input_names=list(examples[0]),
                output_names=list(outputs),
                dynamic_axes={name: {i: axis for i, axis in enumerate(each) if axis} for name, each in axes.items()},
                opset_version=OPSET,
                dynamo=False,  # torch.export cannot follow Faster R-CNN, and takes many times as long on the rest.
            )
            _check(graph, path, examples[-1])
    except Exception as error:  # Neither the tracer's errors nor ONNX Runtime's share a base class.
        cause = str(error).strip().partition("\n")[0].partition(". Please")[0]
        raise ClRayError(f"{path.name} cannot be written as an ONNX graph for any frame size: {cause:.300}") from error


def _inputs(size: Size, with_mask_size: bool) -> dict[str, Tensor]:
    blotches = cv2.resize(np.random.default_rng(0).integers(256, size=(12, 12, 3), dtype=np.uint8), size)
    return {"image": torch.from_numpy(blotches)} | ({"mask_size": torch.tensor(size) + 3} if with_mask_size else {})


def _check(graph: nn.Module, path: Path, inputs: dict[str, Tensor]) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    answers = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    expected = graph(*inputs.values())
    for answer, tensor in zip(answers, [expected] if isinstance(expected, Tensor) else expected, strict=True):
        if answer.shape[1:] != tensor.shape[1:]:
            raise ValueError(f"an output has the shape {answer.shape}, not {tuple(tensor.shape)}")
        # By quantiles, because rounding may reorder, add or drop a detection whose score nearly ties.
        if tensor.is_floating_point() and answer.size and tensor.numel():
            theirs, ours = (np.quantile(values, np.linspace(0.05, 0.95, 19)) for values in (answer, tensor.numpy()))
            if np.abs(theirs - ours).max() > 0.05 * np.ptp(ours) + 1e-3 * np.abs(ours).max():
                raise ValueError("ONNX Runtime's answer differs from torch's")
