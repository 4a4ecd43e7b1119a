"""A pinhole camera that paints colour, class, depth, lamplight and object identity together."""

from collections.abc import Sequence

import cv2
import numpy as np

CLASSES = ("sky", "building", "road", "sidewalk", "vegetation", "car", "person")
FAR = 150.0
_SCALE = 2  # Drawn at twice the size, for smooth edges.
_EYE_HEIGHT = 1.7

Color = Sequence[float] | np.ndarray
Point = tuple[float, float, float]
"""Metres to the right, up and ahead."""


class Canvas:
    def __init__(self, size: tuple[int, int], random: np.random.Generator) -> None:
        self.size = size
        self.width, self.height = size[0] * _SCALE, size[1] * _SCALE
        self.focal = 0.85 * self.width
        self.centre = self.width * random.uniform(0.42, 0.58)
        self.horizon = self.height * random.uniform(0.44, 0.54)
        self.eye = random.uniform(-1, 1.5)
        self.color = np.zeros((self.height, self.width, 3), np.uint8)
        self.glow = np.zeros_like(self.color)
        self.classes = np.zeros((self.height, self.width), np.uint8)
        self.owner = np.zeros_like(self.classes)
        self.depth = np.full(self.classes.shape, FAR, np.float32)
        self.objects: list[str] = []
        self.current = 0

    def begin(self, label: str | None) -> None:
        """What is painted from here on belongs to a new object with a box, or to none."""
        self.objects += [label] if label else []
        self.current = len(self.objects) if label else 0

    def project(self, points: Sequence[Point]) -> np.ndarray:
        x, y, z = np.array(points).T
        return np.stack(
            [self.centre + self.focal * (x - self.eye) / z, self.horizon + self.focal * (_EYE_HEIGHT - y) / z], 1
        )

    def polygon(self, points: Sequence[Point], color: Color, name: str, glow: Color = (0, 0, 0)) -> None:
        corners = self.project(points).round().astype(np.int32)
        depth = sum(point[2] for point in points) / len(points)
        layers = (self.color, self.glow, self.classes, self.owner, self.depth)
        values = (tuple(map(float, color)), tuple(map(float, glow)), CLASSES.index(name), self.current, depth)
        for layer, value in zip(layers, values, strict=True):
            cv2.fillConvexPoly(layer, corners, value)

    def panel(
        self, at: Point, half: float, height: float, color: Color, name: str, glow: Color = (0, 0, 0), taper: float = 1
    ) -> None:
        """A face towards the camera that stands on `at`. Its top is `taper` times as wide as its foot."""
        x, y, z = at
        top = half * taper
        self.polygon(
            [(x - half, y, z), (x + half, y, z), (x + top, y + height, z), (x - top, y + height, z)], color, name, glow
        )

    def wall(self, at: Point, length: float, height: float, color: Color, name: str, glow: Color = (0, 0, 0)) -> None:
        """A face along the street."""
        x, y, z = at
        self.polygon([at, (x, y, z + length), (x, y + height, z + length), (x, y + height, z)], color, name, glow)

    def floor(self, at: Point, half: float, length: float, color: Color, name: str) -> None:
        x, y, z = at
        self.polygon(
            [(x - half, y, z), (x + half, y, z), (x + half, y, z + length), (x - half, y, z + length)], color, name
        )

    def disc(self, at: Point, radius: float, color: Color, name: str, glow: Color = (0, 0, 0)) -> None:
        angles = np.linspace(0, 2 * np.pi, 14, endpoint=False)
        outline = zip(at[0] + radius * np.cos(angles), at[1] + radius * np.sin(angles), strict=True)
        self.polygon([(x, y, at[2]) for x, y in outline], color, name, glow)

    def level_ground(self) -> None:
        """The ground's depth changes with every row, where an upright thing has one."""
        rows = np.arange(self.height, dtype=np.float32)[:, None] - self.horizon
        depth = np.minimum(self.focal * _EYE_HEIGHT / np.maximum(rows, 0.01), FAR)
        np.copyto(self.depth, depth, where=self.classes > 0)

    def mask(self) -> np.ndarray:
        return self.classes[::_SCALE, ::_SCALE].copy()

    def boxes(self) -> tuple[np.ndarray, tuple[str, ...]]:
        """Around what is visible of each object."""
        owner = self.owner[::_SCALE, ::_SCALE]
        found = [(cv2.boundingRect((owner == n).astype(np.uint8)), name) for n, name in enumerate(self.objects, 1)]
        visible = [((x, y, x + w, y + h), name) for (x, y, w, h), name in found if min(w, h) >= 2]
        return np.array([box for box, _ in visible], np.float32).reshape(-1, 4), tuple(name for _, name in visible)
