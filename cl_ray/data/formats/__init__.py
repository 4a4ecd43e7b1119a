"""One module per format. A new one is a `Format` and a line here.

They are named, not imported, so that predicting on one image does not wait for every reader.
"""

FORMATS = {
    "cityscapes": "cityscapes:CITYSCAPES",
    "acdc": "cityscapes:ACDC",
    "dark_zurich": "cityscapes:DARK_ZURICH",
    "nighttime_driving": "cityscapes:NIGHTTIME_DRIVING",
    "idd": "idd:IDD",
    "shift": "shift:SHIFT",
    "bdd100k": "bdd100k:BDD100K",
    "kitti_semantic": "kitti:KITTI_SEMANTIC",
    "mapillary": "mapillary:MAPILLARY",
    "masks": "folders:MASKS",
    "yolo": "yolo:YOLO",
    "coco": "coco:COCO",
    "voc": "voc:VOC",
    "kitti": "kitti:KITTI",
    "cvat": "cvat:CVAT",
    "label_studio": "label_studio:LABEL_STUDIO",
    "labelme": "labelme:LABELME",
    "images": "folders:IMAGES",
}
