"""The router and the experts of an export, behind one `predict`."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cl_ray.core.resizing import resize
from cl_ray.core.results import Prediction, Route
from cl_ray.inference.runner.experts import answer, prediction

INDEX, FORMAT = "export.json", 2
UNFINISHED = "unfinished"
"""The format, while an export is being written."""


class BrokenExport(ValueError):
    """The folder does not hold one whole export."""


class ExportedModel:
    """Each graph is read, and its checksum verified, when it is first needed.

    `providers` are ONNX Runtime's.
    """

    def __init__(self, folder: str | os.PathLike[str], providers: Sequence[str] = ("CPUExecutionProvider",)) -> None:
        self.folder, self.providers = Path(folder), list(providers)
        self.index = json.loads((self.folder / INDEX).read_text("utf-8"))
        if self.index["format"] == UNFINISHED:
            raise BrokenExport(f"The export in {folder} is unfinished. Run `cl-ray export` again.")
        if self.index["format"] != FORMAT:
            raise BrokenExport(f"{folder} has format {self.index['format']}. Use the runner that came with it.")
        self.domains: dict[str, Any] = self.index["domains"]
        self._sessions: dict[str, Any] = {}

    def route(self, frame: np.ndarray) -> Route:
        router, fallback = self.index["router"], self.index["fallback"]
        if router is None:
            return Route(fallback)
        (distances,) = self.run(router["file"], resize(frame, tuple(router["size"])) if router["size"] else frame)
        scores = dict(zip(router["thresholds"], distances.tolist(), strict=True))
        nearest = min(scores, key=scores.__getitem__)
        unknown = scores[nearest] > router["thresholds"][nearest]
        return Route(fallback if unknown and fallback else nearest, unknown, scores)

    def predict(self, frame: np.ndarray, *, domain: str | None = None, confidence: float | None = None) -> Prediction:
        """`frame` is RGB, height x width x 3, uint8. `domain` skips the router; `confidence` replaces thresholds."""
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,):
            raise ValueError(f"A frame is height x width x 3 uint8, not {frame.shape} {frame.dtype}.")
        route = self.route(frame) if domain is None else Route(domain)
        expert = self.domains[route.domain]
        found = answer(self.run, expert, self.index.get("boxes", {}), frame, confidence)
        return prediction(route, expert["version"], tuple(expert["classes"]), found)

    def run(self, file: str, image: np.ndarray | None = None, **inputs: np.ndarray) -> list[np.ndarray]:
        if file not in self._sessions:
            self._sessions[file] = self._open(file)
        return self._sessions[file].run(
            None, inputs | ({} if image is None else {"image": np.ascontiguousarray(image)})
        )

    def _open(self, file: str) -> Any:
        path = self.folder / file
        if not path.is_file() or hashlib.sha256(graph := path.read_bytes()).hexdigest() != self.index["files"][file]:
            raise BrokenExport(
                f"{path} is missing, or does not match its checksum in {INDEX}. Export or copy it again."
            )
        # ONNX Runtime reports usage unless this is set before it is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.force_spinning_stop", "1")  # Or its threads slow the next graph's.
        return onnxruntime.InferenceSession(graph, options, providers=self.providers)
