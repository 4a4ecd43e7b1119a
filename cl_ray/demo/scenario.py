"""The demo's steps, on generated street scenes."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import cl_ray
from cl_ray.core.errors import ClRayError
from cl_ray.data import contact_sheet, draw_boxes, draw_mask
from cl_ray.data.scenes import CLASSES, DETECTION_CLASSES, Scene, generate_scene, write_scenes

SIZE = (192, 128)
DAY_FRAMES, FOG_FRAMES = 12, 24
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
        domains = {name: {"data": self._scenes(name, train=24, val=2)} for name in ("day", "night")}
        cl_ray.train({"store": self.roads, "classes": CLASSES, "train": {"steps": 50}, "domains": domains})
        for domain in domains.values():
            shutil.rmtree(domain["data"])

    def discover(self) -> Any:
        """Unlabelled footage of a drive that begins by day and ends in fog."""
        (footage := self.folder / "footage").mkdir()
        for number in range(DAY_FRAMES + FOG_FRAMES):
            Image.fromarray(_drive(number).image).save(footage / f"{number:04d}.png")
        return cl_ray.discover(self.roads, footage, out=self.folder / "found", most=5)

    def add_fog(self, frames: Sequence[str]) -> Any:
        """The scenes' own masks stand for the labelling of the frames that `discover` chose."""
        data = self.folder / "data/fog"
        for part in ("images", "masks"):
            (data / part).mkdir(parents=True)
        for frame in map(Path, frames):
            shutil.copy(frame, data / "images")
            Image.fromarray(_drive(int(frame.stem)).mask).save(data / "masks" / f"{frame.stem}.png")
        return cl_ray.add_domain(self.roads, "fog", data, train={"steps": 30})

    def scores(self) -> dict[str, Any]:
        """On scenes that no training has seen."""
        tests = {name: self.folder / "test" / name for name in ("day", "night", "fog")}
        for name, folder in tests.items():
            if not folder.exists():
                write_scenes(folder, name, train=0, val=8, size=SIZE, seed=1)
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

    def _scenes(self, condition: str, train: int = 96, val: int = 16, **kind: Any) -> Path:
        folder = self.folder / "data" / "-".join([condition, *kind])
        return write_scenes(folder, condition, train=train, val=val, size=SIZE, **kind)


def _drive(number: int) -> Scene:
    return generate_scene("day" if number < DAY_FRAMES else "fog", 1000 + number, SIZE)


def _enlarged(frame: np.ndarray) -> np.ndarray:
    return frame.repeat(2, 0).repeat(2, 1)
