"""One module per format. A new one is a `Format` and a line here."""

from cl_ray.data.formats import folders, yolo
from cl_ray.data.formats.base import Format

FORMATS: dict[str, Format] = {
    "masks": folders.MASKS,
    "yolo": yolo.YOLO,
    "images": folders.IMAGES,
}
