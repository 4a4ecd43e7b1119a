"""The libraries that run graphs on a CPU. Importing this imports none of them, and not torch."""

import functools
import importlib.util
import io
import os
import platform
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, get_args

import numpy as np
import psutil

from cl_ray.core.errors import ConfigError, choices
from cl_ray.core.hardware import Hardware
from cl_ray.graphs.traced import Fp32, GraphError, Traced, first_line
from cl_ray.io.scratch import scratch_folder

Backend = Literal["auto", "torch", "openvino", "onnxruntime", "onnxruntime-int8"]
Arrays = Mapping[str, np.ndarray]


class GraphPart(NamedTuple):
    """A compiled graph, or the part of one that has a precision of its own."""

    precision: str
    outputs: Sequence[str]
    content: bytes


class CompiledGraph:
    """Any number of threads may call it."""

    def __init__(self, runtime: "Runtime", stages: Sequence[GraphPart], outputs: Sequence[str]) -> None:
        self.outputs, self.precisions = outputs, [stage.precision for stage in stages]
        self._stages = [(runtime.open(stage), stage.outputs) for stage in stages]

    def __call__(self, image: np.ndarray | None = None, **inputs: np.ndarray) -> list[np.ndarray]:
        values = inputs if image is None else {"image": np.ascontiguousarray(image), **inputs}
        try:
            for run, outputs in self._stages:
                values.update(zip(outputs, run(values), strict=True))
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise GraphError(first_line(error)) from error
        return [values[name] for name in self.outputs]


@dataclass(frozen=True)
class Runtime(ABC):
    name: ClassVar[str]
    precision: str = "fp32"
    """Of the layers that need not stay in fp32."""
    threads: int = 0
    """For each frame. 0 is one for each core."""
    streams: int = 1
    """How many frames can run through one graph at once."""
    required: bool = False
    """It was asked for by name, so a network that it cannot take is an error."""

    def for_graph(self, fp32: Fp32) -> "Runtime":
        """The runtime that compiles and runs such a graph."""
        return self

    def compile(self, traced: Traced) -> tuple[Sequence[GraphPart], CompiledGraph]:
        """In fp32 if the faster format fails the check against torch. Raises if that fails too."""
        if self.precision != "fp32" and traced.fp32 != "all":
            with suppress(Exception):  # Whatever is wrong with the graph itself shows again in fp32.
                return self._checked(traced, self.precision)
        return self._checked(traced, "fp32")

    def _checked(self, traced: Traced, precision: str) -> tuple[Sequence[GraphPart], CompiledGraph]:
        stages = self.stages(traced, precision)
        graph = CompiledGraph(self, stages, list(traced.expected))
        traced.check(graph(**traced.inputs), precision)
        return stages, graph

    @abstractmethod
    def identity(self) -> list[str]:
        """All that decides what `stages` gives, beside the graph."""

    @abstractmethod
    def stages(self, traced: Traced, precision: str) -> list[GraphPart]: ...

    @abstractmethod
    def open(self, stage: GraphPart) -> Callable[[Arrays], Sequence[np.ndarray]]: ...


class OpenVino(Runtime):
    name = "openvino"

    @staticmethod
    def capabilities() -> list[str]:
        return openvino_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")

    def for_graph(self, fp32: Fp32) -> Runtime:
        """In fp32 ONNX Runtime is as fast, and holds a domain's small decoder in 5 MB where OpenVINO takes 30."""
        return OnnxRuntime("fp32", self.threads) if fp32 == "all" else self

    def identity(self) -> list[str]:
        core = openvino_core()
        device = core.get_property("CPU", "FULL_DEVICE_NAME")
        return [self.name, core.get_versions("CPU")["CPU"].build_number, device, *self.capabilities(), self.precision]

    def stages(self, traced: Traced, precision: str) -> list[GraphPart]:
        core, outputs = openvino_core(), list(traced.expected)
        model = core.read_model(traced.onnx)
        parts = [(precision, outputs, model)]
        if precision != "fp32" and traced.fp32 == "last":
            from cl_ray.graphs.last_layers import split_openvino

            body, between, tail = split_openvino(model)
            parts = [(precision, between, body), ("fp32", outputs, tail)]
        stages = []
        for own_precision, names, part in parts:
            core.compile_model(part, "CPU", self._settings(own_precision)).export_model(content := io.BytesIO())
            stages.append(GraphPart(own_precision, names, content.getvalue()))
        return stages

    def open(self, stage: GraphPart) -> Callable[[Arrays], Sequence[np.ndarray]]:
        model = openvino_core().import_model(stage.content, "CPU", self._settings(stage.precision))
        ports = [port.get_names() for port in model.inputs]

        def run(values: Arrays) -> Sequence[np.ndarray]:
            inputs = [next(values[name] for name in names if name in values) for names in ports]
            return model.create_infer_request().infer(inputs, share_inputs=True).to_tuple()

        return run

    def _settings(self, precision: str) -> dict[str, Any]:
        return {
            "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[precision],
            "INFERENCE_NUM_THREADS": self.threads * self.streams,
            "NUM_STREAMS": self.streams,
            "ENABLE_HYPER_THREADING": bool(self.threads),  # Or else it would give fewer threads than were asked for.
            "ENABLE_CPU_PINNING": False,  # Every process would pin itself to the same cores.
        }


class OnnxRuntime(Runtime):
    name = "onnxruntime"

    def identity(self) -> list[str]:
        return [self.name, _onnxruntime().__version__, platform.machine(), self.precision]

    def stages(self, traced: Traced, precision: str) -> list[GraphPart]:
        return [GraphPart(precision, list(traced.expected), traced.onnx if precision == "fp32" else _in_int8(traced))]

    def open(self, stage: GraphPart) -> Callable[[Arrays], Sequence[np.ndarray]]:
        library = _onnxruntime()
        options = library.SessionOptions()
        # Left to choose, it would pin its threads to cores, even to those that this process may not use.
        options.log_severity_level, options.intra_op_num_threads = 4, self.threads or _cores()
        # Each graph has threads and memory of its own, which must cost nothing while another graph runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.enable_cpu_mem_arena = False
        session = library.InferenceSession(stage.content, options, providers=["CPUExecutionProvider"])
        names = [port.name for port in session.get_inputs()]
        return lambda values: session.run(None, {name: values[name] for name in names})


def choose_runtime(
    hardware: Hardware, backend: Backend = "auto", threads: int | None = None, streams: int = 1
) -> Runtime | None:
    """None stands for torch. `threads` are for each frame, and `streams` is how many frames may run at once."""
    name = (os.environ.get("CL_RAY_BACKEND") or "auto") if backend == "auto" else backend
    if name not in get_args(Backend):
        raise ConfigError(f"{name!r} is no back end. {choices(name, get_args(Backend))}")
    if name == "torch" or (backend == "auto" and not hardware.is_cpu):
        return None
    if not hardware.is_cpu:
        raise ConfigError(f"The {name} back end runs on a CPU, not on {hardware.name}. Leave the back end at auto.")
    if threads is None:
        limit = os.environ.get("OMP_NUM_THREADS", "")
        threads = int(limit) if limit.isdecimal() else 0
    settings: dict[str, Any] = {"threads": threads, "streams": streams, "required": name != "auto"}
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    if name == "openvino" or (name == "auto" and is_x86 and importlib.util.find_spec("openvino")):
        _require("openvino")
        has_bf16 = hardware.precision != "fp32" and "BF16" in OpenVino.capabilities()
        return OpenVino("bf16" if has_bf16 else "fp32", **settings)
    if name == "auto" and not importlib.util.find_spec("onnxruntime"):
        return None
    _require("onnxruntime")
    if name.endswith("int8") and hardware.precision == "fp32":
        raise ConfigError(f"The {name} back end does not run in fp32. Leave the precision at auto.")
    return OnnxRuntime("int8" if name.endswith("int8") else "fp32", **settings)


def _cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


def _require(package: str) -> None:
    if not importlib.util.find_spec(package):
        raise ConfigError(f"The {package} back end is not installed. Run `pip install {package}`, or leave it at auto.")


@functools.cache
def openvino_core() -> Any:
    # Importing OpenVINO reports usage, unless the package that sends the reports cannot be imported.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino.Core()


def _onnxruntime() -> Any:
    import onnxruntime  # cl_ray/__init__.py has turned its usage reports off.

    return onnxruntime


def _in_int8(traced: Traced) -> bytes:
    """Matrix products alone, which is where transformers spend their time."""
    import onnx
    from onnxruntime.quantization import quant_utils, quantize_dynamic

    model = onnx.load_from_string(traced.onnx)
    quant_utils.add_pre_process_metadata(model)  # Or it logs advice, which is of no use to our users.
    weighted = [node.name for node in model.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    with scratch_folder() as folder:
        quantize_dynamic(
            model,
            path := folder / "int8.onnx",
            op_types_to_quantize=["MatMul"],
            nodes_to_exclude=weighted[-1:] if traced.fp32 == "last" else [],
            per_channel=True,
            reduce_range=True,  # Sums of full-range products overflow on processors without VNNI.
        )
        return path.read_bytes()
