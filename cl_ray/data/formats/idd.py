"""The India Driving Dataset, at its 26 level-3 classes, from the polygons that it ships or from generated masks."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from cl_ray.config import DataOptions, Task
from cl_ray.core.errors import DataError, choices
from cl_ray.data.classes import map_classes
from cl_ray.data.formats.base import Format, Rank, Reading
from cl_ray.data.formats.cityscapes import SPLIT, Layout
from cl_ray.data.images import MAX_PIXELS
from cl_ray.data.masks import IGNORE, IndexMasks, indices
from cl_ray.data.text import expecting, parse_json
from cl_ray.data.tree import Tree

# In the order of their ids, each with the further polygon labels that it takes in.
_CLASSES = {
    "road": (),
    "drivable fallback": ("parking",),
    "sidewalk": (),
    "non-drivable fallback": ("rail track",),
    "person": ("animal",),
    "rider": (),
    "motorcycle": (),
    "bicycle": (),
    "autorickshaw": (),
    "car": (),
    "truck": (),
    "bus": (),
    "vehicle fallback": ("caravan", "trailer", "train"),
    "curb": (),
    "wall": (),
    "fence": (),
    "guard rail": (),
    "billboard": (),
    "traffic sign": (),
    "traffic light": (),
    "pole": (),
    "obs-str-bar-fallback": (),
    "building": (),
    "bridge": ("tunnel",),
    "vegetation": (),
    "sky": ("fallback background",),
}
_UNLABELLED = ("unlabeled", "ego vehicle", "rectification border", "out of roi", "license plate", "ground")
_POLYGONS = r"_gtFine_polygons\.json"
_LAYOUT = Layout(
    "/leftImg8bit",
    f"{SPLIT}/(?P<drive>[^/]+)",
    r"_leftImg8bit\.(png|jpg)",
    (_POLYGONS, r"_gtFine_label[lL]evel3Ids\.png"),
    stem=r"(?![^/]+_\d+_\d+_)[^/]+",  # Cityscapes has polygons too, but three parts to its names.
)


@dataclass(frozen=True)
class PolygonMasks:
    meanings: Mapping[str, int]

    def __call__(self, content: bytes, name: str, size: tuple[int, int]) -> np.ndarray:
        with expecting(name, "IDD polygons"):
            document = parse_json(content, name)
            width, height = int(document["imgWidth"]), int(document["imgHeight"])
            if width * height > MAX_PIXELS:
                raise DataError(f"{name} is for an image of {width}x{height}; the limit is {MAX_PIXELS:,} pixels.")
            mask = Image.new("L", (width, height), IGNORE)
            pen = ImageDraw.Draw(mask)
            for shape in document["objects"]:
                if shape.get("deleted") or len(shape["polygon"]) < 3:
                    continue
                label = shape["label"].removesuffix("group")
                if label not in self.meanings:
                    raise DataError(
                        f"{name} has the label {label}, which is not IDD's. {choices(label, self.meanings)}"
                    )
                pen.polygon([(x, y) for x, y in shape["polygon"]], fill=self.meanings[label])
        return np.array(mask)


def read(tree: Tree, options: DataOptions, task: Task | None) -> Reading:
    reading = _LAYOUT.list_samples(tree, options, task)
    if task is None:
        return reading
    reading.classes = map_classes(list(_CLASSES), options, str(tree))
    targets = indices(reading.classes)
    if _LAYOUT.label_suffix(tree) == _POLYGONS:
        pairs = zip(_CLASSES.items(), targets, strict=True)
        meanings = {label: target for (name, more), target in pairs for label in (name, *more)}
        reading.masks = PolygonMasks(meanings | dict.fromkeys(_UNLABELLED, IGNORE))
    else:
        reading.masks = IndexMasks({255: IGNORE} | dict(enumerate(targets)), "level-3 ids are 0-25 and 255")
    return reading


IDD = Format(_LAYOUT.offers, read, Rank.PUBLISHED, selects=True)
