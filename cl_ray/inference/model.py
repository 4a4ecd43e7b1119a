"""A store's router and experts, behind one `predict`."""

import threading
from collections.abc import Sequence
from typing import overload

import numpy as np

from cl_ray.core.errors import ClRayError, choices
from cl_ray.core.hardware import Hardware, Precision
from cl_ray.core.results import Route
from cl_ray.data import ImageSource, read_image
from cl_ray.graphs.runtimes import Backend, choose_runtime
from cl_ray.inference.experts import open_expert
from cl_ray.inference.filtering import ClassFilter, labels_of
from cl_ray.inference.prediction import DrawnPrediction
from cl_ray.inference.routing import Cameras, Routing
from cl_ray.inference.runner.experts import prediction
from cl_ray.models.base import Expert, in_groups
from cl_ray.store import Store, StoreLocation
from cl_ray.store.records import router_parts

BATCH = 16


class Model:
    """A store as it was when loaded: `cl_ray.load`. It needs no Ray, and reads each expert when it is first needed.

    Args:
        store: The store's folder or URI. `STORE@REVISION` reads it as it was.
        precision: "auto" is bf16 where the hardware has it, and "fp32" turns that off.
        device: Such as "cpu" or "cuda:1". Default: a GPU if there is one, unless `backend` runs only on a CPU.
        staged: A domain or class whose staged version answers, as it would after `promote`.
        backend: "auto" is compiled graphs on a CPU, and torch on a GPU. Or "torch", "openvino", "onnxruntime" or
            "onnxruntime-int8".

    Example:
        >>> model = cl_ray.load("runs/roads")
        >>> model.predict("frame.jpg").domain
        'night'
    """

    def __init__(
        self,
        store: StoreLocation,
        precision: Precision = "auto",
        *,
        device: str | None = None,
        staged: str | None = None,
        backend: Backend = "auto",
    ) -> None:
        if precision not in ("auto", "fp32"):
            raise ClRayError(f"precision is auto or fp32, not {precision!r}.")
        self.store = Store(store)
        if device is None and backend not in ("auto", "torch"):
            device = "cpu"
        self.hardware = Hardware(device, precision) if device else Hardware.detect(precision)
        self.runtime = choose_runtime(self.hardware, backend)
        self.manifest = self.store.manifest()
        if staged is not None:
            self.manifest = self.store.as_if_promoted(self.manifest, staged)
        self.task = self.manifest.task
        self.domains = self.store.live(self.manifest, "domain")
        self.new_classes = self.store.live(self.manifest, "class")
        parts = router_parts(self.domains)
        self.routing = Routing(self.manifest.router, self.store.objects, parts, self.hardware, self.runtime)
        self._cameras = Cameras()
        self._experts: dict[str, Expert] = {}
        self._loading = threading.Lock()

    def expert(self, domain: str) -> Expert:
        if domain not in self.domains:
            raise ClRayError(f"{self.store} has no live domain named {domain!r}. {choices(domain, self.domains)}")
        with self._loading:
            if domain not in self._experts:
                version, classes = self.domains[domain], list(self.new_classes.values())
                self._experts[domain] = open_expert(version, classes, self.store.objects, self.hardware, self.runtime)
        return self._experts[domain]

    @overload
    def route(self, image: list | tuple, *, camera: str | None = None) -> list[Route]: ...
    @overload
    def route(self, image: ImageSource, *, camera: str | None = None) -> Route: ...
    def route(self, image: ImageSource | list | tuple, *, camera: str | None = None) -> Route | list[Route]:
        """Find a frame's domain, without running its expert.

        Args:
            image: A path, bytes, a PIL image or an RGB array, or a list of them.
            camera: An id for a stream of frames, which then keeps to one domain through a flicker.

        Returns:
            The `domain`, whether the frame is `unknown`, and its distance to each domain. A list gives a list.

        Example:
            >>> model.route("frame.jpg").unknown
            False
        """
        if isinstance(image, list | tuple):
            return [self.route(one, camera=camera) for one in image]
        route = self.routing.route(read_image(image))
        return route if camera is None else self._cameras.steady(camera, route, self.routing.domains)

    @overload
    def predict(
        self,
        image: list | tuple,
        *,
        domain: str | None = None,
        camera: str | None = None,
        confidence: float | None = None,
        classes: str | Sequence[str] | None = None,
    ) -> list[DrawnPrediction]: ...
    @overload
    def predict(
        self,
        image: ImageSource,
        *,
        domain: str | None = None,
        camera: str | None = None,
        confidence: float | None = None,
        classes: str | Sequence[str] | None = None,
    ) -> DrawnPrediction: ...
    def predict(
        self,
        image: ImageSource | list | tuple,
        *,
        domain: str | None = None,
        camera: str | None = None,
        confidence: float | None = None,
        classes: str | Sequence[str] | None = None,
    ) -> DrawnPrediction | list[DrawnPrediction]:
        """Segment a frame, or detect the objects in it, with the expert that the router picks.

        Args:
            image: A path, bytes, a PIL image or an RGB array, or a list of them.
            domain: Use this domain's expert, and skip the router.
            camera: An id for a stream of frames, which then keeps to one domain through a flicker.
            confidence: Replaces the thresholds: 0.25 for a base's classes, and the fitted one for each new class.
            classes: Return only the detections of these classes.

        Returns:
            The domain, and a `mask` of indices into `classes` or a list of `detections`. A list gives a list.

        Example:
            >>> [found.label for found in model.predict("crossing.jpg").detections]
            ['car', 'ambulance']
        """
        if not isinstance(image, list | tuple):
            return self.predict([image], domain=domain, camera=camera, confidence=confidence, classes=classes)[0]
        wanted = None if classes is None else self.class_filter(classes)
        predictions = []
        for first in range(0, len(image), BATCH):
            frames = [read_image(one) for one in image[first : first + BATCH]]
            routes = self.route(frames, camera=camera) if domain is None else [Route(domain)] * len(frames)
            predictions += self.answer(frames, routes, confidence)
        return list(map(wanted, predictions)) if wanted else predictions

    def class_filter(self, classes: str | Sequence[str]) -> ClassFilter:
        return ClassFilter.of(classes, labels_of(self.domains.values(), self.new_classes.values()), self.task)

    def answer(
        self, frames: Sequence[np.ndarray], routes: Sequence[Route], confidence: float | None = None
    ) -> list[DrawnPrediction]:
        """Run frames that are already routed, batched by expert."""

        def run(group: list[tuple[np.ndarray, Route]]) -> list[DrawnPrediction]:
            domain = group[0][1].domain
            expert = self.expert(domain)
            answers = expert.predict([frame for frame, _ in group], confidence)
            version = self.domains[domain].id
            plain = (
                prediction(route, version, expert.classes, a) for (_, route), a in zip(group, answers, strict=True)
            )
            return [DrawnPrediction(**vars(each)) for each in plain]

        return in_groups(list(zip(frames, routes, strict=True)), lambda pair: pair[1].domain, run)
