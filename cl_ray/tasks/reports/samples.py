"""Sample predictions, as small pictures that a page can hold."""

import base64
import io
import posixpath
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image

from cl_ray.core.errors import redact
from cl_ray.core.resizing import fit_size, resize
from cl_ray.core.results import Answer
from cl_ray.data import ImageSource, draw_boxes, draw_mask, palette, read_image
from cl_ray.data.examples import Split
from cl_ray.metrics.frames import score_frame

LONG_SIDE = 560
THUMBNAIL_SIDE = 360


def choose_frames(quality: Sequence[float]) -> dict[int, str]:
    """Indices, each with the reason to show it."""
    order = np.argsort(quality, kind="stable").tolist()
    ranks = {len(order) // 2: "Typical", min(1, len(order) - 1): "Second worst", 0: "Worst"}
    return {order[rank]: why for rank, why in ranks.items()}


def picture(
    split: Split, index: int, truth: Any, answer: Answer, classes: Sequence[str], expert: str = ""
) -> dict[str, Any]:
    if isinstance(answer, np.ndarray):
        image = _draw(split.image(index), classes, mask=answer)
    else:
        image = _draw(split.image(index), [found.label for found in answer], boxes=[found.box for found in answer])
    return {"image": image, "quality": score_frame(truth, split.classes, answer, classes).quality, "expert": expert}


def sample(split: Split, index: int, why: str, pictures: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """A frame with its truth, and each method's picture of it. Masks hide a frame, so it is shown plain too."""
    frame, truth, legend, plain = split.image(index), split.truth(index), {}, None
    if isinstance(truth, np.ndarray):
        plain, drawn = _draw(frame, []), _draw(frame, split.classes, mask=truth)
        colours = zip(split.classes, palette(split.classes), strict=True)
        legend = {name: f"#{colour.tobytes().hex()}" for name, colour in colours}
    else:
        drawn = _draw(frame, [split.classes[label] for label in truth.labels], boxes=truth.xyxy)
    name = posixpath.basename(redact(str(split.examples[index].image)))
    return {"why": why, "file": name, "frame": plain, "truth": drawn, "pictures": pictures, "legend": legend}


def thumbnail(source: ImageSource) -> str:
    frame = read_image(source)
    return _data_uri(resize(frame, fit_size(frame.shape[1::-1], THUMBNAIL_SIDE)))


def _draw(frame: np.ndarray, names: Sequence[str], mask: np.ndarray | None = None, boxes: Any = ()) -> str:
    """`names` are the mask's classes, or the boxes' labels."""
    size = fit_size(frame.shape[1::-1], LONG_SIDE)
    image = resize(frame, size)
    if mask is None:
        image = draw_boxes(image, np.asarray(boxes, float) * size[0] / frame.shape[1], names)
    else:
        image = draw_mask(image, cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT), names, 0.7)
    return _data_uri(image)


def _data_uri(image: np.ndarray) -> str:
    Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
