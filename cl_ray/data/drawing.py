"""Labels and predictions drawn on frames."""

import colorsys
import functools
import zlib
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cl_ray.data.formats.cityscapes_classes import COLORS

_KNOWN = COLORS | {"shuttle": (255, 140, 0), "road line": (157, 234, 50)}
_SYNONYMS = {
    "tree": "vegetation",
    "pedestrian": "person",
    "bicyclist": "rider",
    "cyclist": "rider",
    "sign": "traffic sign",
    "pavement": "sidewalk",
    "vehicle": "car",
    "marking": "road line",
}
_PAPER, _INK = (24, 26, 30), (235, 235, 235)


def palette(classes: Sequence[str]) -> np.ndarray:
    """uint8, N x 3. A class has the same colour in every list, and the usual road classes have Cityscapes'."""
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
    """`labels` choose the colours, and are the captions unless others are given."""
    picture = Image.fromarray(image).copy()
    pen = ImageDraw.Draw(picture)
    line = max(round(max(picture.size) / 400), 1)
    font = _font(max(6 * line, 10))
    corners = np.asarray(boxes_xyxy, float).reshape(-1, 2, 2)
    for box, label, caption in zip(np.sort(corners, axis=1), labels, captions or labels, strict=True):
        x1, y1, x2, y2 = box.ravel().tolist()
        color = _color(label)
        pen.rectangle((x1, y1, x2, y2), outline=color, width=line)
        if caption:
            _, _, width, height = pen.textbbox((0, 0), caption, font)
            x, y = max(min(x1, picture.width - width - 4), 0), max(y1 - height - 2, 0)
            pen.rectangle((x, y, x + width + 4, y + height + 2), fill=color)
            pen.text((x + 2, y), caption, _PAPER if np.dot(color, (0.3, 0.6, 0.1)) > 140 else _INK, font)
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


def _color(name: str) -> tuple[int, ...]:
    name = name.lower().replace("_", " ")
    if known := _KNOWN.get(_SYNONYMS.get(name, name)):
        return known
    hue, saturation, value, _ = (zlib.crc32(name.encode()) * 2654435761 % 2**32).to_bytes(4)
    return tuple(
        round(255 * part) for part in colorsys.hsv_to_rgb(hue / 256, 0.55 + saturation / 640, 0.7 + value / 850)
    )


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
