"""The demo's three acts, on generated street scenes."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import cl_ray
from cl_ray.core.errors import ClRayError
from cl_ray.data import contact_sheet, draw_boxes, draw_mask
from cl_ray.data.scenes import CLASSES, DETECTION_CLASSES, generate_scene, write_scenes

SIZE = (192, 128)
MARKER = ".cl-ray-demo"


@dataclass(frozen=True)
class Demo:
    folder: Path

    @property
    def roads(self) -> Path:
        return self.folder / "roads"

    @property
    def traffic(self) -> Path:
        return self.folder / "traffic"

    def prepare(self) -> None:
        """An earlier demo's folder is replaced, and no other."""
        if (self.folder / MARKER).exists():
            shutil.rmtree(self.folder)
        elif self.folder.exists() and any(self.folder.iterdir()):
            raise ClRayError(f"{self.folder} is not empty. Give --out a new folder.")
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / MARKER).touch()

    def learn_day_and_night(self) -> None:
        domains = {name: {"data": self._scenes(name)} for name in ("day", "night")}
        cl_ray.train({"store": self.roads, "classes": CLASSES, "train": {"steps": 120}, "domains": domains})
        for domain in domains.values():
            shutil.rmtree(domain["data"])

    def add_fog(self) -> Any:
        return cl_ray.add_domain(self.roads, "fog", self._scenes("fog"), train={"steps": 80})

    def scores(self) -> dict[str, Any]:
        """On scenes that no training has seen."""
        tests = {name: self.folder / "test" / name for name in ("day", "night", "fog")}
        for name, folder in tests.items():
            if not folder.exists():
                write_scenes(folder, name, train=0, val=16, size=SIZE, seed=1)
        return cl_ray.evaluate(self.roads, tests)

    def add_shuttles(self) -> Any:
        """The demo downloads no detector: it teaches a blank one cars, and adds the class to that."""
        from cl_ray.models.yolo.adoption import write_untrained

        day, shuttles = self._scenes("day", task="detection"), self._scenes("day", task="detection", shuttles=True)
        config = {
            "store": self.traffic,
            "expert": {
                "weights": write_untrained("yolov8n.yaml", DETECTION_CLASSES, self.folder / "blank.pt"),
                "depth": "all",
            },
            "specialist": {"depth": "all", "bridge": {"enabled": False}},
            "train": {"steps": 250, "image_size": 160, "lr": 0.004, "mosaic": 0},
            "domains": {"day": {"data": day}},
            "new_classes": {"shuttle": {"data": shuttles}},
        }
        return cl_ray.train(config)

    def draw(self) -> Path:
        roads, traffic = cl_ray.load(self.roads), cl_ray.load(self.traffic)
        frames = [generate_scene(name, seed, SIZE).image for seed, name in enumerate(("day", "night", "fog"), 11)]
        street = generate_scene("day", 14, SIZE, shuttles=True).image
        found = traffic.predict(street).detections or []
        boxes = draw_boxes(
            _enlarged(street), 2 * np.array([d.box for d in found]).reshape(-1, 4), [d.label for d in found]
        )
        answers = [
            (draw_mask(_enlarged(frame), _enlarged(np.asarray(p.mask)), p.classes), f"routed to {p.domain}")
            for frame, p in zip(frames, roads.predict(frames), strict=True)
        ]
        rows = [
            [(_enlarged(f), "generated frame") for f in (*frames, street)],
            [*answers, (boxes, "new class: shuttle")],
        ]
        Image.fromarray(contact_sheet(rows, 2 * SIZE[0])).save(path := self.folder / "demo.png")
        return path

    def _scenes(self, condition: str, **kind: Any) -> Path:
        folder = self.folder / "data" / "-".join([condition, *kind])
        return write_scenes(folder, condition, train=96, val=16, size=SIZE, **kind)


def _enlarged(frame: np.ndarray) -> np.ndarray:
    return frame.repeat(2, 0).repeat(2, 1)
