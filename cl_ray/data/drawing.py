"""Labels and predictions drawn on frames."""

import colorsys
import functools
import importlib.metadata
import itertools
import zlib
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cl_ray.data.formats.cityscapes_classes import COLORS

Color = tuple[int, ...]
Rectangle = tuple[float, float, float, float]

# Cityscapes gives every vehicle a dark blue and both kinds of people a red, which no one can tell apart.
_ROAD_USERS = {
    "person": (220, 20, 60),
    "rider": (255, 160, 200),
    "car": (30, 100, 255),
    "truck": (255, 105, 0),
    "bus": (0, 215, 200),
    "train": (150, 95, 45),
    "motorcycle": (190, 110, 255),
    "bicycle": (40, 200, 60),
}
_KNOWN = COLORS | _ROAD_USERS | {"shuttle": (255, 235, 160), "road line": (157, 234, 50)}
_SYNONYMS = {
    "tree": "vegetation",
    "pedestrian": "person",
    "bicyclist": "rider",
    "cyclist": "rider",
    "bike": "bicycle",
    "motorbike": "motorcycle",
    "sign": "traffic sign",
    "pavement": "sidewalk",
    "vehicle": "car",
    "marking": "road line",
}
_DISTINCT = 30
"""The distance in CIELAB at which two thin lines are plainly of different colours."""
_PAPER, _INK = (24, 26, 30), (235, 235, 235)


def palette(classes: Sequence[str]) -> np.ndarray:
    """uint8, N x 3. A class has the same colour in every list. Scenery has Cityscapes' colours, and each kind of road
    user has one that no other class comes near."""
    return np.array([_color(name) for name in classes], np.uint8).reshape(-1, 3)


def draw_mask(image: np.ndarray, mask: np.ndarray, classes: Sequence[str], opacity: float = 0.55) -> np.ndarray:
    """Unlabelled pixels keep the image's own colour."""
    table = np.zeros((256, 3), np.uint8)
    table[: len(classes)] = palette(classes)
    drawn = cv2.addWeighted(image, 1 - opacity, table.take(mask, axis=0), opacity, 0)
    np.copyto(drawn, image, where=(mask >= len(classes))[..., None])
    return drawn


def draw_boxes(
    image: np.ndarray,
    boxes_xyxy: np.ndarray | Sequence[Sequence[float]],
    labels: Sequence[str],
    captions: Sequence[str] | None = None,
) -> np.ndarray:
    """`labels` choose the colours, and are the captions unless others are given.

    No caption covers another, or most of a box. Earlier boxes choose their places first; in a crowd, a later one gets
    its label alone, or no caption. Text is at least 12 pixels high, so draw after scaling a picture down.
    """
    picture = Image.fromarray(image)
    pen = ImageDraw.Draw(picture)
    line, font = max(round(max(picture.size) / 600), 2), _font(max(round(max(picture.size) / 85), 12))
    boxes = np.sort(np.asarray(boxes_xyxy, float).reshape(-1, 2, 2), axis=1).reshape(-1, 4).round().tolist()
    for box, label in zip(boxes[::-1], labels[::-1], strict=True):
        pen.rectangle(box, outline=_color(label), width=line)

    taken: list[Rectangle] = []
    for box, label, caption in zip(boxes, labels, captions or labels, strict=True):
        for text in dict.fromkeys((caption, label)) if caption else ():
            size = round(font.getlength(text)) + 2 * line + 2, sum(font.getmetrics()) + 1
            if place := _free_place(box, size, picture.size, taken, boxes):
                left, top, right, bottom = place
                is_light = np.dot(_color(label), (0.3, 0.6, 0.1)) > 125
                pen.rectangle((left, top, right - 1, bottom - 1), fill=_color(label))
                pen.text((left + line + 1, top), text, "black" if is_light else "white", font)
                taken.append(place)
                break
    return np.array(picture)


def contact_sheet(rows: Sequence[Sequence[tuple[np.ndarray, str]]], width: int = 320) -> np.ndarray:
    """Rows of captioned pictures, each fitted into a cell `width` pixels wide."""
    margin, band, font = 6, 22, _font(13)
    height = round(width * float(np.median([image.shape[0] / image.shape[1] for row in rows for image, _ in row])))
    height = min(max(height, 1), 2 * width)
    across, down = width + margin, height + band + margin
    sheet = Image.new("RGB", (margin + across * max(map(len, rows)), margin + down * len(rows)), _PAPER)
    pen = ImageDraw.Draw(sheet)
    for row, cells in enumerate(rows):
        for column, (image, caption) in enumerate(cells):
            scale = min(width / image.shape[1], height / image.shape[0])
            fitted = Image.fromarray(image).resize([max(round(side * scale), 1) for side in image.shape[1::-1]])
            x, y = margin + column * across, margin + row * down
            sheet.paste(fitted, (x + (width - fitted.width) // 2, y + (height - fitted.height) // 2))
            while pen.textlength(caption, font) > width:
                caption = caption[:-4] + "..."
            pen.text((x, y + height + 3), caption, _INK, font)
    return np.array(sheet)


def _free_place(
    box: Rectangle, size: tuple[int, int], canvas: tuple[int, int], taken: list[Rectangle], boxes: list[Rectangle]
) -> Rectangle | None:
    """For a caption of `size`: above its box, or else below it or just inside, and within the picture."""
    (x1, y1, x2, y2), (width, height) = box, size
    for y, x in itertools.product((y1 - height, y2 + 1, y1), (x1, x2 + 1 - width)):
        left, top = max(min(x, canvas[0] - width), 0), max(min(y, canvas[1] - height), 0)
        place = left, top, left + width, top + height
        if any(_common_area(place, caption) for caption in taken):
            continue
        # The first caption always finds a place, wherever the boxes are.
        if not taken or not any(_common_area(place, other) > _common_area(other, other) / 2 for other in boxes):
            return place
    return None


def _common_area(a: Rectangle, b: Rectangle) -> float:
    return max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)


@functools.lru_cache(4096)
def _color(name: str) -> Color:
    name = name.lower().replace("_", " ")
    spare = _spare_colors()
    return _KNOWN.get(_SYNONYMS.get(name, name)) or spare[zlib.crc32(name.encode()) % len(spare)]


@functools.cache
def _spare_colors() -> list[Color]:
    """For all other classes: bright colours that are unlike the road users', and spread evenly to the eye."""
    users = _lab(list(_ROAD_USERS.values()))
    spare: list[Color] = []
    for value, saturation, hue in itertools.product((1, 0.8, 0.62), (1, 0.7, 0.4), range(0, 360, 10)):
        color = tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue / 360, saturation, value))
        lab = _lab([color])
        from_users = np.linalg.norm(users - lab, axis=1).min()
        from_spare = np.linalg.norm(_lab(spare) - lab, axis=1).min() if spare else np.inf
        if lab[0, 0] > 40 and from_users > _DISTINCT and from_spare > _DISTINCT / 2:
            spare.append(color)
    return spare


def _lab(colors: Sequence[Color]) -> np.ndarray:
    return cv2.cvtColor(np.array([colors], np.float32) / 255, cv2.COLOR_RGB2Lab)[0]


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's DejaVu Sans, since Pillow's own font has only Latin letters."""
    path = importlib.metadata.distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(path), size)
