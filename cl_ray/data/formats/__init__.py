"""One module per format. A new one is a `Format` and a line here."""

from cl_ray.data.formats import bdd100k, cityscapes, coco, folders, idd, shift, voc, yolo
from cl_ray.data.formats.base import Format

FORMATS: dict[str, Format] = {
    "cityscapes": cityscapes.CITYSCAPES,
    "acdc": cityscapes.ACDC,
    "dark_zurich": cityscapes.DARK_ZURICH,
    "nighttime_driving": cityscapes.NIGHTTIME_DRIVING,
    "idd": idd.IDD,
    "shift": shift.SHIFT,
    "bdd100k": bdd100k.BDD100K,
    "masks": folders.MASKS,
    "yolo": yolo.YOLO,
    "coco": coco.COCO,
    "voc": voc.VOC,
    "images": folders.IMAGES,
}
