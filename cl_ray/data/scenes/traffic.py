"""Cars, people and shuttle buses."""

import numpy as np

from cl_ray.data.scenes.canvas import Canvas, Color
from cl_ray.data.scenes.street import KERB

_LANES = (-3.5, 0.0, 3.5)
_PAINTS = np.array([(190, 36, 40), (36, 78, 160), (226, 228, 230), (44, 46, 52), (150, 156, 164), (30, 110, 90)])
_CLOTHES = np.array([(210, 50, 70), (240, 200, 60), (60, 110, 200), (236, 236, 230), (130, 60, 160)])
_GLASS, _RUBBER = (40, 54, 70), (22, 22, 24)


def draw_traffic(canvas: Canvas, random: np.random.Generator, shuttles: bool) -> None:
    lanes = random.permutation(_LANES)
    buses = int(random.integers(1, 3)) if shuttles else 0
    # Each lane's nearest vehicle is far enough to be in the frame, and no car is nearer than a shuttle.
    things = [(random.uniform(9, 13) + abs(x) / 2, x, _shuttle) for x in lanes[:buses]]
    for x in lanes[buses : int(random.integers(2, 4)) + buses]:
        z = random.uniform(7, 14) + abs(x) / 2 + 6 * bool(buses)
        things += [(z, x, _car), (z + random.uniform(8, 16), x, _car)][: random.integers(1, 3)]
    for side in random.choice((-1, 1), random.integers(1, 4)):
        things.append((random.uniform(10, 17), side * (KERB + random.uniform(-0.2, 0.9)), _person))
    for z, x, draw in sorted(things, key=lambda thing: -thing[0]):
        draw(canvas, random, x + random.uniform(-0.25, 0.25), z)


def _body(canvas: Canvas, label: str, x: float, z: float, half: float, top: float, length: float, paint: Color) -> None:
    """A shadow, wheels, and a box with the side that the camera sees."""
    canvas.begin(None)
    canvas.floor((x, 0, z - 0.25), half + 0.1, length, (46, 47, 52), "road")
    canvas.begin(label)
    for side in (-1, 1):
        for ahead in (length - 0.8, 0.1):
            canvas.panel((x + side * (half - 0.17), 0, z + ahead), 0.15, 0.5, _RUBBER, "car")
    flank = x + (half if x < canvas.eye else -half)
    canvas.wall((flank, 0.28, z), length, top - 0.28, np.multiply(paint, 0.72), "car")
    canvas.floor((x, top, z), half, length, np.multiply(paint, 0.9), "car")
    canvas.panel((x, 0.28, z), half, top - 0.28, paint, "car")
    canvas.panel((x, 0.26, z), half, 0.14, np.multiply(paint, 0.45), "car")
    color, glow = ((250, 246, 220), (255, 250, 225)) if x < -2 else ((170, 20, 20), (255, 40, 30))
    for side in (-1, 1):
        canvas.panel((x + side * (half - 0.24), 0.66, z), 0.17, 0.15, color, "car", glow)
    canvas.panel((x, 0.48, z), 0.22, 0.11, (232, 228, 200), "car")


def _car(canvas: Canvas, random: np.random.Generator, x: float, z: float) -> None:
    paint, half, cabin = random.choice(_PAINTS), random.uniform(0.85, 0.98), random.uniform(0.52, 0.75)
    _body(canvas, "car", x, z, half, 0.95, 3.8, paint)
    canvas.panel((x, 0.95, z + 2.2), half * 0.9, cabin, paint * 0.6, "car", taper=0.78)
    canvas.panel((x, 0.95, z + 1.3), half * 0.9, cabin, _GLASS, "car", taper=0.78)
    canvas.panel((x, 0.95, z + 0.4), half * 0.92, cabin, paint, "car", taper=0.78)
    canvas.panel((x, 1.0, z + 0.4), half * 0.8, cabin - 0.14, _GLASS, "car", taper=0.8)


def _shuttle(canvas: Canvas, random: np.random.Generator, x: float, z: float) -> None:
    half = 1.1
    _body(canvas, "shuttle", x, z, half, 2.6, 4.6, np.multiply((255, 150, 20), random.uniform(0.9, 1)))
    flank = x + (half if x < canvas.eye else -half)
    canvas.wall((flank, 1.35, z + 0.4), 3.8, 0.9, _GLASS, "car", (60, 110, 120))
    canvas.panel((x, 1.35, z), half - 0.16, 0.95, _GLASS, "car", (60, 110, 120))
    canvas.panel((x, 0.95, z), half, 0.24, (20, 200, 200), "car", (20, 200, 200))
    canvas.panel((x, 2.6, z), half, 0.2, (244, 244, 240), "car", taper=0.8)
    canvas.panel((x, 2.8, z), 0.2, 0.2, (20, 200, 200), "car", (20, 200, 200))


def _person(canvas: Canvas, random: np.random.Generator, x: float, z: float) -> None:
    canvas.begin("person")
    top, tall = random.choice(_CLOTHES), random.uniform(0.9, 1.05)
    for side in (-1, 1):
        canvas.panel((x + side * 0.13, 0, z), 0.08, tall, (40, 46, 70), "person", taper=1.4)
        canvas.panel((x + side * 0.31, tall - 0.05, z), 0.05, 0.6, top * 0.8, "person")
    canvas.panel((x, tall, z), 0.22, 0.64, top, "person", taper=1.25)
    canvas.disc((x, tall + 0.8, z), 0.16, np.multiply((232, 186, 152), random.uniform(0.5, 1)), "person")
