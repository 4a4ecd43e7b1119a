"""One generated dataset, written as each labelling tool exports it.

A writer takes frames and the name of each split's subset, and returns the images and the label files by path.
"""

from typing import NamedTuple
from urllib.parse import quote

import numpy as np
from pycocotools import mask as coco_masks

from cl_ray.data.brush import encode_brush
from cl_ray.data.legends import format_labelmap

WIDTH, HEIGHT = 40, 20
COLORS = {"background": (0, 0, 0), "car": (0, 0, 142), "road sign": (220, 220, 0)}
NAMES = ("car", "road sign")


class Frame(NamedTuple):
    name: str
    split: str
    boxes: list
    """The class and the corners of each object. None hides a smaller one."""

    @property
    def image(self):
        return np.random.default_rng(list(self.name.encode())).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)

    @property
    def mask(self):
        mask = np.zeros((HEIGHT, WIDTH), np.uint8)
        for label, *box in sorted(self.boxes, key=lambda box: -covered(*box[1:]).sum()):
            mask[covered(*box)] = label + 1
        return mask


def covered(x1, y1, x2, y2):
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[y1:y2, x1:x2] = True
    return mask


def outline(x1, y1, x2, y2):
    return [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]


def runs(flat):
    lengths = np.diff([0, *(np.flatnonzero(flat[1:] != flat[:-1]) + 1), len(flat)]).tolist()
    return [0, *lengths] if flat[0] else lengths


def by_subset(frames, subsets):
    groups = {subsets[split]: [frame for frame in frames if frame.split == split] for split in subsets}
    return {subset: members for subset, members in groups.items() if members}


def lists(frames, subsets, path, line):
    return {
        path.format(subset): "\n".join(line.format(subset=subset, name=frame.name) for frame in members)
        for subset, members in by_subset(frames, subsets).items()
    }


def placed(frames, subsets, path, content=lambda frame: frame.image):
    return {path.format(subset=subsets[frame.split], name=frame.name): content(frame) for frame in frames}


def yolo_boxes(frame):
    rows = [(c, (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1) for c, x1, y1, x2, y2 in frame.boxes]
    return "".join(f"{c} {x / WIDTH} {y / HEIGHT} {w / WIDTH} {h / HEIGHT}\n" for c, x, y, w, h in rows)


def yolo_polygons(frame):
    return "".join(
        f"{label} {' '.join(f'{x / WIDTH} {y / HEIGHT}' for x, y in outline(*box))}\n" for label, *box in frame.boxes
    )


def cvat_yolo(frames, subsets):
    labels = placed(frames, subsets, "obj_{subset}_data/{name}.txt", yolo_boxes)
    labels |= lists(frames, subsets, "{}.txt", "data/obj_{subset}_data/{name}.png")
    description = "".join(f"{subset} = data/{subset}.txt\n" for subset in by_subset(frames, subsets))
    labels |= {"obj.names": "\n".join(NAMES), "obj.data": f"classes = 2\n{description}names = data/obj.names\n"}
    return placed(frames, subsets, "obj_{subset}_data/{name}.png"), labels


def cvat_ultralytics(frames, subsets, text=yolo_boxes):
    labels = placed([frame for frame in frames if frame.boxes], subsets, "labels/{subset}/{name}.txt", text)
    labels |= lists(frames, subsets, "{}.txt", "data/images/{subset}/{name}.png")
    description = "".join(f"{subset}: {subset}.txt\n" for subset in by_subset(frames, subsets))
    labels["data.yaml"] = f"{description}names:\n  0: car\n  1: road sign\npath: .\n"
    return placed(frames, subsets, "images/{subset}/{name}.png"), labels


def cvat_ultralytics_polygons(frames, subsets):
    return cvat_ultralytics(frames, subsets, yolo_polygons)


def coco(frames, subsets, region=lambda box: {"bbox": [*box[:2], box[2] - box[0], box[3] - box[1]]}):
    labels = {}
    for subset, members in by_subset(frames, subsets).items():
        labels[f"annotations/instances_{subset}.json"] = {
            "categories": [{"id": index + 1, "name": name, "supercategory": ""} for index, name in enumerate(NAMES)],
            "images": [
                {"id": index, "file_name": f"{frame.name}.png", "width": WIDTH, "height": HEIGHT}
                for index, frame in enumerate(members)
            ],
            "annotations": [
                {"image_id": index, "category_id": label + 1, "iscrowd": 0, **region(box)}
                for index, frame in enumerate(members)
                for label, *box in frame.boxes
            ],
        }
    return placed(frames, subsets, "images/{subset}/{name}.png"), labels


def coco_polygons(frames, subsets):
    return coco(frames, subsets, lambda box: {"bbox": [], "segmentation": [np.ravel(outline(*box)).tolist()]})


def cvat_coco_brush(frames, subsets):
    def region(box):
        segmentation = {"counts": runs(covered(*box).T.ravel()), "size": [HEIGHT, WIDTH]}
        return {"segmentation": segmentation, "iscrowd": 1, "attributes": {"occluded": False}}

    return coco(frames, subsets, region)


def coco_compressed(frames, subsets):
    def region(box):
        rle = coco_masks.encode(np.asfortranarray(covered(*box).astype(np.uint8)))
        return {"bbox": [0, 0, 0, 0], "segmentation": rle | {"counts": rle["counts"].decode()}}

    return coco(frames, subsets, region)


def voc(frames, subsets):
    def annotation(frame):
        objects = "".join(
            f"<object><name>{NAMES[c]}</name><bndbox><xmin>{x1 + 1}</xmin><ymin>{y1 + 1}</ymin>"
            f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
            for c, x1, y1, x2, y2 in frame.boxes
        )
        return f"<annotation><size><width>{WIDTH}</width><height>{HEIGHT}</height></size>{objects}</annotation>"

    labels = placed(frames, subsets, "Annotations/{name}.xml", annotation)
    labels |= lists(frames, subsets, "ImageSets/Main/{}.txt", "{name}")
    return placed(frames, subsets, "JPEGImages/{name}.png"), labels


def colored(frame):
    return np.uint8([*COLORS.values()])[frame.mask]


def cvat_masks(frames, subsets):
    labels = placed(frames, subsets, "SegmentationClass/{name}.png", colored)
    labels |= lists(frames, subsets, "ImageSets/Segmentation/{}.txt", "{name}")
    return placed(frames, subsets, "JPEGImages/{name}.png"), labels | {"labelmap.txt": format_labelmap(COLORS)}


def color_masks(frames, subsets):
    table = "name,r,g,b\n" + "".join(f"{name},{r},{g},{b}\n" for name, (r, g, b) in COLORS.items())
    labels = placed(frames, subsets, "labels/{subset}/{name}_L.png", colored)
    return placed(frames, subsets, "{subset}/{name}.png"), labels | {"class_dict.csv": table}


def mapillary(frames, subsets):
    subsets = {"train": "training", "val": "validation", "test": "testing"}
    classes = [{"name": f"object--{name}", "readable": name, "color": color} for name, color in COLORS.items()]
    labels = placed(frames, subsets, "{subset}/v2.0/labels/{name}.png", lambda frame: frame.mask)
    return placed(frames, subsets, "{subset}/images/{name}.png"), labels | {"config_v2.0.json": {"labels": classes}}


def cvat_box(x1, y1, x2, y2):
    return "box", f'xtl="{x1}.00" ytl="{y1}.00" xbr="{x2}.00" ybr="{y2}.00"'


def cvat_document(body):
    labels = "".join(f"<label><name>{name}</name><type>any</type></label>" for name in NAMES)
    meta = f"<version>1.1</version><meta><project><labels>{labels}</labels></project></meta>"
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotations>{meta}{body}</annotations>'


def cvat(frames, subsets, shape=cvat_box):
    body = "".join(
        f'<image name="{frame.name}.png" subset="{subsets[frame.split]}" width="{WIDTH}" height="{HEIGHT}">'
        + "".join('<{} {} label="{}" z_order="0"/>'.format(*shape(*box), NAMES[label]) for label, *box in frame.boxes)
        + "</image>"
        for frame in frames
    )
    return placed(frames, subsets, "images/{subset}/{name}.png"), {"annotations.xml": cvat_document(body)}


def cvat_polygons(frames, subsets):
    def shape(*box):
        return "polygon", 'points="{}"'.format(";".join(f"{x},{y}" for x, y in outline(*box)))

    return cvat(frames, subsets, shape)


def cvat_brush(frames, subsets):
    def shape(x1, y1, x2, y2):
        return "mask", f'rle="0, {(x2 - x1) * (y2 - y1)}" left="{x1}" top="{y1}" width="{x2 - x1}" height="{y2 - y1}"'

    return cvat(frames, subsets, shape)


def studio_box(name, x1, y1, x2, y2):
    x, y, width, height = np.divide([x1, y1, x2 - x1, y2 - y1], [WIDTH, HEIGHT] * 2) * 100
    return {"x": x, "y": y, "width": width, "height": height, "rotation": 0, "rectanglelabels": [name]}


STUDIO_SIZE = {"original_width": WIDTH, "original_height": HEIGHT}


def studio_address(frame, subsets):
    return "/data/local-files/?d=" + quote(f"project/images/{subsets[frame.split]}/{frame.name}.png")


def label_studio(frames, subsets, value=studio_box):
    def task(frame):
        result = [
            {"id": f"r{index}", **STUDIO_SIZE, "value": value(NAMES[label], *box), "from_name": "label"}
            for index, (label, *box) in enumerate(frame.boxes)
        ]
        annotations = [{"result": result, "was_cancelled": False}, {"result": [], "was_cancelled": True}]
        return {"annotations": annotations, "predictions": [1], "data": {"image": studio_address(frame, subsets)}}

    return placed(frames, subsets, "images/{subset}/{name}.png"), {"project-1-at-2025.json": [*map(task, frames)]}


def label_studio_polygons(frames, subsets):
    def value(name, *box):
        return {"points": (np.divide(outline(*box), (WIDTH, HEIGHT)) * 100).tolist(), "polygonlabels": [name]}

    return label_studio(frames, subsets, value)


def label_studio_brush(frames, subsets):
    def value(name, *box):
        return {"format": "rle", "rle": encode_brush(covered(*box)), "brushlabels": [name]}

    return label_studio(frames, subsets, value)


def label_studio_min(frames, subsets):
    def task(frame):
        regions = [studio_box(NAMES[label], *box) | STUDIO_SIZE for label, *box in frame.boxes]
        return {"img": studio_address(frame, subsets), "annotator": 1, "annotation_id": 7, "label": regions}

    return placed(frames, subsets, "images/{subset}/{name}.png"), {"project-1.json": [*map(task, frames)]}


def label_studio_pictures(frames, subsets):
    labels = {
        f"task-{task}-annotation-{task}-by-1-tag-{NAMES[label]}-{index}.png": covered(*box) * np.uint8(255)
        for task, frame in enumerate(frames)
        for index, (label, *box) in enumerate(frame.boxes)
    }
    rows = "".join(f"{task},{task},{studio_address(frame, subsets)}\n" for task, frame in enumerate(frames))
    return placed(frames, subsets, "images/{subset}/{name}.png"), labels | {"p.csv": f"annotation_id,id,image\n{rows}"}


def labelme(frames, subsets, shape=lambda x1, y1, x2, y2: {"shape_type": "rectangle", "points": [(x2, y2), (x1, y1)]}):
    def document(frame):
        shapes = [{"label": NAMES[label], "group_id": None, **shape(*box)} for label, *box in frame.boxes]
        return {"shapes": shapes, "imagePath": "..\\old.png", "imageWidth": WIDTH, "imageHeight": HEIGHT}

    return placed(frames, subsets, "{subset}/{name}.png"), placed(frames, subsets, "{subset}/{name}.json", document)


def labelme_polygons(frames, subsets):
    return labelme(frames, subsets, lambda x1, y1, x2, y2: {"points": outline(x1, y1, x2 - 1, y2 - 1)})


def kitti(frames, subsets):
    def text(frame):
        return "".join(
            f"{NAMES[c]} 0.00 0 -1.5 {x1} {y1} {x2} {y2} 1 1 3 1 1 20 1.5\n" for c, x1, y1, x2, y2 in frame.boxes
        )

    images = placed(frames, subsets, "{subset}/image_2/{name}.png")
    return images, placed(frames, subsets, "{subset}/label_2/{name}.txt", text)


OUTLINES = (cvat_ultralytics_polygons, coco_polygons, cvat_coco_brush, coco_compressed, cvat_polygons, cvat_brush)
OUTLINES += (label_studio_polygons, label_studio_brush)
WRITERS = {
    "detection": (
        cvat_yolo,
        cvat_ultralytics,
        coco,
        voc,
        cvat,
        label_studio,
        label_studio_min,
        labelme,
        kitti,
        *OUTLINES,
    ),
    "segmentation": (cvat_masks, color_masks, mapillary, labelme_polygons, label_studio_pictures, *OUTLINES),
}
