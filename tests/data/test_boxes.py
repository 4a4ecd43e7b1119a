"""COCO and VOC, and what all formats of boxes share."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cl_ray.core.errors import DataError
from cl_ray.data import check_dataset, read_image
from tests.data.layouts import encoded, noise, opened, write

NAMES = ("car", "pedestrian")


def yolo(boxes):
    lines = [f"{c} {(x + w / 2) / 40} {(y + h / 2) / 20} {w / 40} {h / 20}" for c, x, y, w, h in boxes]
    return {"labels/a.txt": "\n".join(lines), "classes.txt": "\n".join(NAMES)}


def coco(boxes, name="a.png", path="annotations/instances.json", **extra):
    document = {
        "images": [{"id": 5, "file_name": name, "width": 40, "height": 20}],
        "annotations": [{"image_id": 5, "category_id": (3, 90)[c], "bbox": box, **extra} for c, *box in boxes],
        "categories": [{"id": 90, "name": NAMES[1]}, {"id": 3, "name": NAMES[0]}],
    }
    return {path: document}


def voc(boxes, extra=""):
    objects = "".join(
        f"<object><name> {NAMES[c]} </name>{extra}<bndbox><xmin>{x + 1}</xmin><ymin>{y + 1}</ymin>"
        f"<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
        for c, x, y, w, h in boxes
    )
    size = "<size><width>40</width><height>20</height></size>"
    return {"Annotations/a.xml": f"<annotation><filename>wrong.jpg</filename>{size}{objects}</annotation>"}


def scalabel(boxes):
    labels = [
        {"category": NAMES[c], "box2d": {"x1": x, "y1": y, "x2": x + w - 1, "y2": y + h - 1}} for c, x, y, w, h in boxes
    ]
    return {"labels/boxes.json": [{"name": "a.png", "labels": labels}]}


def read(root, labels, image=None):
    dataset = opened(write(root, {"images/a.png": noise() if image is None else image, **labels}))
    check_dataset(dataset).raise_errors()
    return dataset, dataset.read_boxes(dataset.train[0])


BOX = [(1, 4, 2, 10, 6)]
BOXES = st.tuples(st.integers(0, 1), st.floats(0, 20), st.floats(0, 10), st.floats(1, 20), st.floats(1, 10))


@pytest.mark.parametrize("writer", [yolo, coco, voc, scalabel])
@given(boxes=st.lists(BOXES, min_size=1, max_size=5))
def test_boxes_round_trip(tmp_path_factory, writer, boxes):
    dataset, found = read(tmp_path_factory.mktemp("boxes"), writer(boxes))
    assert [dataset.classes[label] for label in found.labels] == [NAMES[box[0]] for box in boxes]
    assert np.allclose(found.xyxy, [(x, y, x + w, y + h) for _, x, y, w, h in boxes], atol=1e-4)
    assert (found.xyxy.dtype, found.labels.dtype, found.crowd.dtype) == (np.float32, np.int64, bool)
    assert not (found.crowd | found.difficult).any()


def test_crowds_and_difficult_objects_are_flagged(tmp_path):
    for flag, labels in (("crowd", coco(BOX, iscrowd=1)), ("difficult", voc(BOX, "<difficult>1</difficult>"))):
        with pytest.raises(DataError, match="only boxes that are marked iscrowd or difficult, so there is nothing"):
            read(tmp_path / flag, labels)
        dataset = opened(tmp_path / flag)
        assert getattr(dataset.read_boxes(dataset.train[0]), flag).tolist() == [True]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_a_sideways_photo_are_turned_with_it(tmp_path, orientation):
    exif, pixels = Image.Exif(), np.zeros((20, 40, 3), np.uint8)
    exif[0x0112], pixels[2:8, 4:14] = orientation, 255
    dataset, found = read(tmp_path, coco(BOX), encoded(pixels, exif=exif))
    assert tuple(found.xyxy[0]) == Image.fromarray(read_image(dataset.train[0].image)).getbbox()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("writer", [coco, voc])
def test_encodings(tmp_path, writer, encoding):
    labels = {name: encoded(content).decode().encode(encoding) for name, content in writer(BOX).items()}
    assert read(tmp_path, labels)[1].xyxy.tolist() == [[4, 2, 14, 8]]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (coco(BOX, category_id=7), "category_id 7"),
        (coco(BOX, bbox=[1, 2]), "cannot be read as COCO JSON"),
        (coco(BOX, name="b.png"), "lists no image"),
        ({"x.json": json.dumps(*coco(BOX).values())[:-9]}, "x.json is not valid JSON.*line 1"),
        ({"x.json": json.dumps(*scalabel(BOX).values())[:-9]}, "x.json cannot be read.*cut short"),
        ({"x.json": {"images": [], "categories": []}}, "lacks the field 'annotations'"),
        ({"Annotations/a.xml": "<annotation>"}, "a.xml is not valid XML"),
        ({"Annotations/a.xml": "<annotation><object><name>a</name></object></annotation>"}, "bndbox/xmin"),
        ({"Annotations/a.xml": '<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>'}, "Entities"),
        (coco(BOX) | {"images/a.png": noise(size=(80, 40))}, "is 80x40, but its boxes were drawn on .* 40x20"),
        (coco(BOX) | yolo(BOX), "fits the formats coco and yolo. Choose one"),
    ],
)
def test_errors_name_the_cause(tmp_path, labels, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, labels)


def test_format_and_task_settle_what_fits(tmp_path):
    write(tmp_path, {"images/a.png": noise()} | coco(BOX) | yolo(BOX))
    assert opened(tmp_path, format="coco").format == "coco"
    assert opened(tmp_path / "annotations/instances.json", format="coco").format == "coco"
    with pytest.raises(DataError, match=r"labelled for detection .* but the task is segmentation"):
        opened(tmp_path, "segmentation")
    with pytest.raises(DataError, match="Did you mean coco"):
        opened(tmp_path, format="cocoo")


@pytest.mark.parametrize("path", ["{split}/_annotations.coco.json", "annotations/instances_{split}2017.json"])
def test_coco_splits_may_repeat_a_file_name(tmp_path, path):
    for label, split in enumerate(("train", "valid")):
        write(tmp_path, {f"{split}/a.png": noise(label)} | coco([(label, 1, 1, 5, 5)], path=path.format(split=split)))
    dataset = opened(tmp_path)
    assert [sample.image for sample in dataset.val] == [f"{tmp_path}/valid/a.png"]
    assert check_dataset(dataset).counts == {"train": {"car": 1, "pedestrian": 0}, "val": {"car": 0, "pedestrian": 1}}


def test_voc_image_sets_and_masks(tmp_path):
    root = tmp_path / "VOC2012"
    for name in "abc":
        write(root, {f"JPEGImages/{name}.jpg": noise(ord(name)), f"Annotations/{name}.xml": [*voc(BOX).values()][-1]})
    mask = np.uint8([0, 1, 255])[noise()[..., 0] % 3]
    lists = {"Main/trainval.txt": "a\nb\n", "Main/val.txt": "b\r\n", "Segmentation/train.txt": "c"}
    write(root / "ImageSets", lists)
    write(root, {"SegmentationClass/c.png": mask, "SegmentationObject/c.png": mask})
    dataset = opened(tmp_path)
    assert [[sample.image[-5] for sample in split] for split in dataset.splits.values()] == [["a"], ["b"], []]
    assert not dataset.problems
    dataset = opened(tmp_path, "segmentation", classes=["background", "car"])
    assert np.array_equal(dataset.read_mask(*dataset.train), mask)


def test_class_names_that_drift(tmp_path):
    (frames,) = scalabel(BOX * 3).values()
    for label, name in zip(frames[0]["labels"], (" traffic\u00a0light ", "car", "Car"), strict=True):
        label["category"] = name
    dataset, found = read(tmp_path, {"boxes.json": frames})
    assert [dataset.classes[label] for label in found.labels] == ["traffic light", "car", "Car"]
    assert "set rename: {Car: car}" in check_dataset(dataset).problems[-1].message
    assert check_dataset(opened(tmp_path, rename={"Car": "car"})).totals["car"] == 2
