"""How each condition lights a painted street. Each gives float32 RGB, height x width x 3."""

from collections.abc import Callable

import cv2
import numpy as np

from cl_ray.data.scenes.canvas import CLASSES, Canvas, Color


def day(canvas: Canvas, random: np.random.Generator) -> np.ndarray:
    lit = _with_sky(
        canvas, random, canvas.color * _rgb(1.08, 1.05, 1), (66, 134, 222), (196, 222, 244), (255, 255, 255)
    )
    return _haze(canvas, lit, (200, 220, 240), 400) * random.uniform(0.92, 1.06)


def night(canvas: Canvas, random: np.random.Generator) -> np.ndarray:
    across = (np.arange(canvas.width, dtype=np.float32) - canvas.centre) / canvas.width
    headlights = (np.exp(-canvas.depth / 11) * np.exp(-9 * across**2))[..., None] * _rgb(0.95, 0.85, 0.6)
    lit = canvas.color * (_rgb(0.2, 0.22, 0.34) * random.uniform(0.85, 1.15) + headlights)
    return _with_lamps(canvas, _with_sky(canvas, random, lit, (4, 6, 22), (30, 30, 62), (30, 32, 52)), 1)


def fog(canvas: Canvas, random: np.random.Generator) -> np.ndarray:
    grey = np.add((204, 207, 210), random.uniform(-12, 12))
    lit = _with_sky(canvas, random, canvas.color * _rgb(0.8, 0.8, 0.8) + 20, grey - 8, grey + 10, grey + 12)
    return _with_lamps(canvas, _haze(canvas, lit, grey, random.uniform(17, 25)), 0.12)


def rain(canvas: Canvas, random: np.random.Generator) -> np.ndarray:
    dull = 0.6 * canvas.color.astype(np.float32) + 0.4 * cv2.cvtColor(canvas.color, cv2.COLOR_RGB2GRAY)[..., None]
    lit = _with_sky(canvas, random, dull * _rgb(0.56, 0.66, 0.74), (70, 86, 102), (132, 148, 160), (58, 70, 84))
    lit = _with_lamps(canvas, _haze(canvas, lit, (112, 128, 142), 80), 0.4)

    mirrored = np.clip(2.1 * canvas.horizon - np.arange(canvas.height), 0, canvas.height - 1).astype(int)
    wet = (canvas.classes == CLASSES.index("road"))[..., None] * np.float32(0.3)
    lit += wet * (cv2.blur(lit[mirrored], (5, 15)) - lit)

    streaks = np.zeros(canvas.classes.shape, np.uint8)
    slant, length = random.uniform(-0.35, 0.35), canvas.height / 14
    starts = random.uniform((0, -length), (canvas.width, canvas.height), (220, 1, 2))
    cv2.polylines(streaks, list((starts + np.array([(0, 0), (slant * length, length)])).astype(np.int32)), False, 42)
    return lit + streaks[..., None]


CONDITIONS: dict[str, Callable[[Canvas, np.random.Generator], np.ndarray]] = {
    "day": day,
    "night": night,
    "fog": fog,
    "rain": rain,
}


def _rgb(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


def _with_sky(
    canvas: Canvas, random: np.random.Generator, lit: np.ndarray, zenith: Color, horizon: Color, cloud: Color
) -> np.ndarray:
    height = np.minimum(np.arange(canvas.height, dtype=np.float32) / canvas.horizon, 1)[:, None, None]
    sky = _rgb(*zenith) + height * (_rgb(*horizon) - _rgb(*zenith))
    noise = cv2.resize(random.random((14, 7), np.float32), (canvas.width, canvas.height), interpolation=cv2.INTER_CUBIC)
    sky = sky + (2.2 * noise - 1.2).clip(0, 1)[..., None] * (_rgb(*cloud) - sky)
    return np.where((canvas.classes == CLASSES.index("sky"))[..., None], sky, lit)


def _haze(canvas: Canvas, lit: np.ndarray, color: Color, metres: float) -> np.ndarray:
    veil = (1 - np.exp(-canvas.depth / metres)) * (canvas.classes != CLASSES.index("sky"))
    return lit + veil[..., None] * (_rgb(*color) - lit)


def _with_lamps(canvas: Canvas, lit: np.ndarray, strength: float) -> np.ndarray:
    glow = canvas.glow * np.float32(strength)
    reach = (canvas.width // 28 + 1,) * 2
    return np.maximum(lit, 0.85 * glow) + 0.8 * cv2.blur(cv2.blur(glow, reach), reach)
