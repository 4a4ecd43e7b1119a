"""What the router makes of each frame of some footage, as small batches. No pixels are kept."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from cl_ray.core.errors import ClRayError, DataError
from cl_ray.core.hardware import CPU, Hardware
from cl_ray.data.frames import Frame, read_frames
from cl_ray.models.routers import load_router
from cl_ray.models.routers.statistics import StatisticsRouter
from cl_ray.store import Store
from cl_ray.store.objects import Pending
from cl_ray.store.records import router_parts
from cl_ray.tasks.footage.grouping import KnownDomains

ROWS = 256
SCHEMA = pa.schema(
    {
        "file": pa.int64(),  # An index into the list of sources.
        "frame": pa.int64(),
        "time": pa.float64(),
        "domain": pa.string(),
        "unknown": pa.bool_(),
        "distance": pa.float64(),
        "features": pa.list_(pa.float32()),
        "error": pa.string(),
    }
)


@dataclass(frozen=True)
class Stride:
    """Which frames of a video are looked at. The same stride gives the same frames again."""

    every: float = 0
    about: int | None = None

    def read(self, location: str) -> Iterator[Frame]:
        return read_frames(location, every=self.every, about=self.about)


def require_router(store: Store) -> None:
    if not any(router_parts(store.live(store.manifest(), "domain")).values()):
        raise ClRayError(f"{store} has learned no domain from frames, so it cannot tell what is unknown.")


class Scanner:
    """A store's router, with the statistics router's features whichever kind that is."""

    def __init__(self, store: Store, hardware: Hardware = CPU) -> None:
        manifest = store.manifest()
        router = load_router(manifest.router, store.objects, router_parts(store.live(manifest, "domain")), hardware)
        assert router
        self._router = router
        self._statistics = router if isinstance(router, StatisticsRouter) else None
        if not self._statistics:
            from cl_ray.models.routers.extractor import load_extractor

            objects = Pending(store.objects.folder)
            self._extractor = load_extractor(StatisticsRouter.create(objects), objects, hardware)

    def known_domains(self) -> KnownDomains | None:
        """None for autoencoders, which keep no statistics."""
        if not self._statistics:
            return None
        unwhitening = np.linalg.inv(self._statistics.whitening.astype(np.float64))
        return KnownDomains(self._statistics.centres @ unwhitening, unwhitening.T @ unwhitening)

    def scan(self, files: Iterable[tuple[int, str]], stride: Stride) -> Iterator[pa.RecordBatch]:
        """A row for each frame. A file that fails keeps the frames before the fault, and gets a row that says why."""
        rows: list[dict[str, Any]] = []
        for index, location in files:
            try:
                for frame in stride.read(location):
                    rows.append({"file": index, "frame": frame.number, "time": frame.time, **self._row(frame.pixels)})
                    if len(rows) >= ROWS:
                        yield pa.RecordBatch.from_pylist(rows, SCHEMA)
                        rows = []
            except DataError as error:
                rows.append({"file": index, "error": str(error).encode(errors="replace").decode()})
        if rows:
            yield pa.RecordBatch.from_pylist(rows, SCHEMA)

    def features(self, pixels: np.ndarray) -> np.ndarray:
        return self._statistics.features(pixels) if self._statistics else self._extractor.features(pixels)[0].numpy()

    def _row(self, pixels: np.ndarray) -> dict[str, Any]:
        features = self.features(pixels)
        to_domains = self._statistics.distances_from(features) if self._statistics else self._router.distances(pixels)
        nearest = int(to_domains.argmin())
        return {
            "domain": self._router.domains[nearest],
            "unknown": bool(to_domains[nearest] > self._router.thresholds[nearest]),
            "distance": float(to_domains[nearest]),
            "features": features,
        }
