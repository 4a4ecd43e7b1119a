"""One module per format. A new one is a `Format` and a line here."""

from cl_ray.data.formats import (
    bdd100k,
    cityscapes,
    coco,
    cvat,
    folders,
    idd,
    kitti,
    label_studio,
    labelme,
    mapillary,
    shift,
    voc,
    yolo,
)
from cl_ray.data.formats.base import Format

FORMATS: dict[str, Format] = {
    "cityscapes": cityscapes.CITYSCAPES,
    "acdc": cityscapes.ACDC,
    "dark_zurich": cityscapes.DARK_ZURICH,
    "nighttime_driving": cityscapes.NIGHTTIME_DRIVING,
    "idd": idd.IDD,
    "shift": shift.SHIFT,
    "bdd100k": bdd100k.BDD100K,
    "kitti_semantic": kitti.KITTI_SEMANTIC,
    "mapillary": mapillary.MAPILLARY,
    "masks": folders.MASKS,
    "yolo": yolo.YOLO,
    "coco": coco.COCO,
    "voc": voc.VOC,
    "kitti": kitti.KITTI,
    "cvat": cvat.CVAT,
    "label_studio": label_studio.LABEL_STUDIO,
    "labelme": labelme.LABELME,
    "images": folders.IMAGES,
}
