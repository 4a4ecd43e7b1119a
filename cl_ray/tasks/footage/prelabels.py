"""A model's masks or boxes in the formats that labelling tools import, so that people correct and do not draw."""

import json
import posixpath
import zipfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np
import yaml

from cl_ray.core.errors import ConfigError, choices
from cl_ray.core.results import Prediction
from cl_ray.data import palette
from cl_ray.data.brush import encode_brush
from cl_ray.data.classes import BACKGROUND
from cl_ray.data.legends import format_labelmap
from cl_ray.inference.pictures import png
from cl_ray.io.writing import replacing, save


class Prelabelled(NamedTuple):
    path: str
    """Of the image, under the command's `--out`."""
    content: bytes
    size: tuple[int, int]
    prediction: Prediction


def write_cvat(folder: str, frames: Iterable[Prelabelled]) -> None:
    """One zip file with the images, as "Segmentation mask 1.1" or "Ultralytics YOLO Detection 1.0"."""
    colors: dict[str, tuple[int, ...]] = {BACKGROUND: (0, 0, 0)}  # CVAT's label for pixels that no mask covers.
    numbers: dict[str, int] = {}
    listed = []
    with replacing(f"{folder}/cvat.zip") as draft, zipfile.ZipFile(draft, "w") as archive:
        for path, content, size, prediction in frames:
            file = posixpath.basename(path)
            name = posixpath.splitext(file)[0]
            if prediction.mask is not None:
                table = np.array([_own_color(label, colors) for label in prediction.classes], np.uint8)
                archive.writestr(f"JPEGImages/{file}", content)
                archive.writestr(f"SegmentationClass/{name}.png", png(table[prediction.mask]))
                listed.append(f"{name}\n")
            else:
                numbers = {label: number for number, label in enumerate(dict.fromkeys((*numbers, *prediction.classes)))}
                archive.writestr(f"images/train/{file}", content)
                archive.writestr(f"labels/train/{name}.txt", "".join(_yolo_lines(prediction, size, numbers)))
                listed.append(f"images/train/{file}\n")
        if numbers:
            description = {"path": ".", "train": "train.txt", "names": dict(enumerate(numbers))}
            archive.writestr("data.yaml", yaml.safe_dump(description, allow_unicode=True))
            archive.writestr("train.txt", "".join(listed))
        else:
            archive.writestr("labelmap.txt", format_labelmap(colors))
            archive.writestr("ImageSets/Segmentation/default.txt", "".join(listed))


def _own_color(label: str, taken: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    """In a mask the colour is the class, and the palette gives `tree` and `vegetation` the same one."""
    color = tuple(palette([label])[0].tolist())
    while label not in taken and color in taken.values():
        color = (*color[:2], (color[2] + 1) % 256)
    return taken.setdefault(label, color)


def _yolo_lines(prediction: Prediction, size: tuple[int, int], numbers: dict[str, int]) -> Iterator[str]:
    """No score is written: CVAT takes a sixth field for a track's id."""
    for label, (x, y, width, height) in _relative_boxes(prediction, size):
        yield f"{numbers[label]} {x + width / 2:.6f} {y + height / 2:.6f} {width:.6f} {height:.6f}\n"


def _relative_boxes(prediction: Prediction, size: tuple[int, int]) -> Iterator[tuple[str, list[float]]]:
    """Left, top, width and height, as shares of the frame."""
    for found in prediction.detections or ():
        x1, y1, x2, y2 = np.clip(np.divide(found.box, (*size, *size)), 0, 1).tolist()
        if x2 > x1 and y2 > y1:
            yield found.label, [x1, y1, x2 - x1, y2 - y1]


def write_label_studio(folder: str, frames: Iterable[Prelabelled]) -> None:
    """Tasks with predictions, and the project's labelling interface."""
    tasks, labels, control = [], dict[str, None](), "RectangleLabels"
    for path, _, size, prediction in frames:
        control = "RectangleLabels" if prediction.mask is None else "BrushLabels"
        labels |= dict.fromkeys(prediction.classes)
        shared = {"from_name": "label", "to_name": "image", "type": control.lower(), "image_rotation": 0}
        shared |= {"original_width": size[0], "original_height": size[1]}
        results = [{"id": f"r{n}", **shared, "value": value} for n, value in enumerate(_regions(prediction, size))]
        predictions = [{"model_version": "cl-ray", "result": results}]
        tasks.append({"data": {"image": f"/data/local-files/?d={quote(path)}"}, "predictions": predictions})
    save(f"{folder}/tasks.json", json.dumps(tasks).encode())

    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoom="true")
    picker = ElementTree.SubElement(view, control, name="label", toName="image")
    for label, color in zip(labels, palette(list(labels)), strict=True):
        ElementTree.SubElement(picker, "Label", value=label, background=f"#{color.tobytes().hex()}")
    ElementTree.indent(view)
    save(f"{folder}/interface.xml", ElementTree.tostring(view, "utf-8"))


def _regions(prediction: Prediction, size: tuple[int, int]) -> Iterator[dict[str, Any]]:
    if prediction.mask is not None:
        for index in np.unique(prediction.mask):
            rle = encode_brush(prediction.mask == index)
            yield {"format": "rle", "rle": rle, "brushlabels": [prediction.classes[index]]}
    for label, box in _relative_boxes(prediction, size):
        percentages = {side: 100 * share for side, share in zip(("x", "y", "width", "height"), box, strict=True)}
        yield {**percentages, "rotation": 0, "rectanglelabels": [label]}


class Tool(NamedTuple):
    write: Callable[[str, Iterable[Prelabelled]], None]
    instructions: str
    """With the fields `folder`, `root` and `cvat_format`."""


TOOLS = {
    "cvat": Tool(
        write_cvat,
        'In a CVAT project, import {folder}/cvat.zip as the dataset format "{cvat_format}".\n'
        "Correct the labels, and export them in the same format with the images.",
    ),
    "label-studio": Tool(
        write_label_studio,
        "Have Label Studio serve local files from {root}, with {folder}/interface.xml as the labelling interface.\n"
        "Import {folder}/tasks.json, correct the labels, and export them as JSON into {folder}.",
    ),
}
CVAT_FORMATS = {"segmentation": "Segmentation mask 1.1", "detection": "Ultralytics YOLO Detection 1.0"}


def require_tool(name: str | None) -> None:
    if name is not None and name not in TOOLS:
        raise ConfigError(f"--prelabel: there is no format {name!r}. {choices(name, TOOLS)}")


def instructions(tool: str | None, task: str, root: str, folder: str) -> str:
    if tool is None:
        return f"Label the frames in {folder}/images. With --prelabel, the store's own answers are there to correct."
    return TOOLS[tool].instructions.format(folder=folder, root=root, cvat_format=CVAT_FORMATS[task])
