"""The 19 classes that Cityscapes scores, which ACDC, Dark Zurich, Nighttime Driving and BDD100K share."""

from cl_ray.config import DataOptions
from cl_ray.data.classes import ClassMap, map_classes
from cl_ray.data.masks import IGNORE, IndexMasks, indices

# In the order of their train ids: label id and colour.
_TABLE = {
    "road": (7, (128, 64, 128)),
    "sidewalk": (8, (244, 35, 232)),
    "building": (11, (70, 70, 70)),
    "wall": (12, (102, 102, 156)),
    "fence": (13, (190, 153, 153)),
    "pole": (17, (153, 153, 153)),
    "traffic light": (19, (250, 170, 30)),
    "traffic sign": (20, (220, 220, 0)),
    "vegetation": (21, (107, 142, 35)),
    "terrain": (22, (152, 251, 152)),
    "sky": (23, (70, 130, 180)),
    "person": (24, (220, 20, 60)),
    "rider": (25, (255, 0, 0)),
    "car": (26, (0, 0, 142)),
    "truck": (27, (0, 0, 70)),
    "bus": (28, (0, 60, 100)),
    "train": (31, (0, 80, 100)),
    "motorcycle": (32, (0, 0, 230)),
    "bicycle": (33, (119, 11, 32)),
}
NAMES = tuple(_TABLE)
LABEL_IDS = tuple(label_id for label_id, _ in _TABLE.values())
COLORS = {name: color for name, (_, color) in _TABLE.items()}


def decoder(options: DataOptions, origin: str, *, label_ids: bool = False) -> tuple[ClassMap, IndexMasks]:
    classes = map_classes(NAMES, options, origin)
    if label_ids:
        meanings = dict.fromkeys((*range(34), 255), IGNORE) | dict(zip(LABEL_IDS, indices(classes), strict=True))
        return classes, IndexMasks(meanings, "Cityscapes' label ids are 0-33")
    return classes, IndexMasks({255: IGNORE} | dict(enumerate(indices(classes))), "train ids are 0-18 and 255")
