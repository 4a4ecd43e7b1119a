"""The inputs in cases/, each in the shape of what one tool or camera writes, with its right values."""

import numpy as np
import pytest

from cl_ray.core.errors import DataError
from cl_ray.data import check_dataset, read_image
from cl_ray.data.frames import read_frames
from cl_ray.data.video import list_footage
from tests.data.layouts import opened

SPLIT = {"train": 4, "val": 1, "test": 1}
PIXELS = {"background": 5120, "road": 6144, "car": 1024}
BOXES = {"car": 4, "sign": 4}


@pytest.fixture
def cases(real):
    return real / "cases"


@pytest.mark.parametrize(
    ("name", "task", "images", "totals"),
    [
        ("cvat-yolo11-subsets", None, SPLIT, {"car": 6, "sign": 6}),
        ("cvat-voc-subsets", None, SPLIT, {"car": 6}),
        ("cvat-coco-default", None, {"train": 5, "val": 1}, {"car": 6}),
        ("cvat-coco-brush", None, {"train": 4}, {"pothole": 4}),
        ("cvat-segmentation-mask", None, {"train": 4}, PIXELS),
        ("labelme2voc-boxes", None, {"train": 4}, {"car": 4}),
        ("labelme-json", None, {"train": 4}, PIXELS),
        ("label-studio-yolo", None, {"train": 4}, BOXES),
        ("coco-polygons", "segmentation", {"train": 4}, PIXELS),
        ("coco-empty-bbox", None, {"train": 4}, {"road": 4, "car": 4}),
        ("kitti-objects", None, {"train": 4}, {"Car": 4}),
        ("mapillary", None, {"train": 4}, {"sky": 5120, "road": 6144, "car": 1024}),
        *((f"yolo-{name}", None, {"train": 4}, BOXES) for name in ("commas", "decimal-commas", "confidence")),
    ],
)
def test_counts(cases, name, task, images, totals):
    report = check_dataset(opened(cases / name, task))
    assert (report.errors, report.images, report.totals) == ([], images, totals)


@pytest.mark.parametrize(
    ("name", "box"),
    [
        ("cvat-coco-brush", [16, 8, 32, 24]),
        ("cvat-coco-rotated", [28, 4, 36, 44]),
        ("yolo-confidence-track", [16, 8, 32, 24]),
    ],
)
def test_boxes(cases, name, box):
    dataset = opened(cases / name)
    boxes = dataset.read_boxes(dataset.train[0])
    assert np.allclose(boxes.xyxy, [box], atol=1e-3)
    assert not boxes.crowd.any()


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [("palette-per-file", {"classes": [*PIXELS]}, "palettes differ"), ("voc-gb2312", {}, "Save it as UTF-8")],
)
def test_errors(cases, name, options, cause):
    with pytest.raises(DataError, match=cause):
        check_dataset(opened(cases / name, **options)).raise_errors()


def test_cameras(cases):
    deep = read_image(cases / "twelve-bit/images/f0.png")
    assert (deep.min(), deep.max()) == (65, 206)
    assert len(np.unique(read_image(cases / "thermal/images/f0.tiff"))) >= 7
    assert read_image(cases / "jpeg-no-end-marker/frame.jpg").shape[2] == 3
    footage = list_footage(cases / "cctv-extensions")
    assert [len(list(read_frames(source))) for source in footage.sources] == [10] * 5
    assert {frame.pixels.shape for frame in read_frames(str(cases / "anamorphic/anamorphic.mp4"))} == {(96, 160, 3)}
