"""The road, and what stands beside it."""

import numpy as np

from cl_ray.data.scenes.canvas import Canvas

KERB = 5.2
_FRONTS = 8.2
_FACADES = np.array(
    [(196, 164, 132), (172, 98, 80), (214, 204, 186), (132, 144, 160), (222, 184, 120), (150, 122, 110)]
)
_WINDOW_LIGHT = (250, 200, 110)


def draw_street(canvas: Canvas, random: np.random.Generator) -> None:
    _ground(canvas, random)
    canvas.level_ground()
    for x in np.arange(-30, 30, 6.0):
        canvas.panel(
            (x, 0, 110), 3.1, random.uniform(6, 22), np.add((140, 150, 168), random.uniform(-12, 12)), "building"
        )
    for side in (-1, 1):
        z = 80.0
        while z > 6:
            length = min(random.uniform(8, 15), z - 4)
            z -= length
            if random.random() < 0.8:
                _building(canvas, random, side, z, length)
            else:
                _tree(canvas, random, side * (_FRONTS + 2), z + length / 2, 1.5)
    for index, z in enumerate(np.arange(56, 11, -7.0) + random.uniform(-2, 2)):
        side = 1 if index % 2 else -1
        _lamp(canvas, side, z)
        if random.random() < 0.6:
            _tree(canvas, random, -side * (_FRONTS - 1), z, 1)


def _ground(canvas: Canvas, random: np.random.Generator) -> None:
    canvas.floor((0, 0, 1), 150, 400, (96, 134, 72), "vegetation")
    canvas.floor((0, 0, 1), _FRONTS, 400, np.add((176, 168, 158), random.uniform(-12, 12)), "sidewalk")
    canvas.floor((0, 0, 1), KERB + 0.2, 400, (206, 202, 196), "sidewalk")
    canvas.floor((0, 0, 1), KERB, 400, np.add((88, 90, 96), random.uniform(-12, 12)), "road")
    for z in np.arange(random.uniform(1, 6), 60, 6):
        for x in (-1.75, 1.75):
            canvas.floor((x, 0, z), 0.06, 2.6, (228, 226, 214), "road")
    if random.random() < 0.25:
        z = random.uniform(6, 12)
        for x in np.arange(-4.5, 5):
            canvas.floor((x, 0, z), 0.25, 2.4, (222, 222, 216), "road")


def _building(canvas: Canvas, random: np.random.Generator, side: int, z: float, length: float) -> None:
    floors = int(random.integers(2, 5))
    x, height = side * _FRONTS, 3 * floors + 0.8
    color = random.choice(_FACADES) * random.uniform(0.88, 1.08)
    shaded = color * (0.72 if side > 0 else 0.88)
    canvas.panel((x + side * 6, 0, z), 6, height, color, "building")
    canvas.wall((x, 0, z), length, height, shaded, "building")
    canvas.wall((x, height - 0.4, z), length, 0.4, shaded * 0.7, "building")
    for y in 3 * np.arange(floors) + 1.1:
        for step in np.arange(1, length - 1.5, 2.6 if z < 40 else 5):
            glow = _WINDOW_LIGHT if random.random() < 0.35 else (0, 0, 0)
            canvas.wall((x, y, z + step), 1.3, 1.5, (58, 76, 98), "building", glow)
        canvas.panel((x + side * 1.8, y, z), 0.6, 1.5, (70, 92, 118), "building")


def _tree(canvas: Canvas, random: np.random.Generator, x: float, z: float, size: float) -> None:
    canvas.panel((x, 0, z), 0.16 * size, 3 * size, (84, 62, 44), "vegetation")
    green = np.array((58, 108, 50)) * random.uniform(0.8, 1.15)
    for lift in np.linspace(0, 1, 6):
        at = (x + size * random.uniform(-0.8, 0.8), size * (3.3 + 1.4 * lift), z)
        canvas.disc(at, size * random.uniform(0.75, 1.15), green * (0.8 + 0.5 * lift), "vegetation")


def _lamp(canvas: Canvas, side: int, z: float) -> None:
    x = side * (KERB + 0.5)
    canvas.panel((x, 0, z), 0.05, 5.6, (64, 66, 72), "building")
    canvas.panel((x - side * 0.6, 5.55, z), 0.6, 0.06, (64, 66, 72), "building")
    canvas.disc((x - side * 1.1, 5.4, z), 0.24, (226, 224, 208), "building", (255, 226, 160))
