"""Pre-labels that nobody corrects come back as the model's own answers."""

import json
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import cl_ray
from cl_ray.config import DataSpec
from cl_ray.core.errors import ClRayError
from cl_ray.core.results import Prediction
from cl_ray.data import open_dataset, read_image
from cl_ray.tasks.footage.prelabels import Prelabelled, write_cvat
from tests.prediction.footage import scene, write_images, write_video


@pytest.fixture
def footage(tmp_path):
    """With names that clash once they are made plain, and a photo that is stored on its side."""
    source = write_images(tmp_path / "in", {"a b/größe.1.png": scene("day", 1), "a_b/größe 1.png": scene("day", 2)})
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(scene("day", 3))).save(source / "phone.jpg", exif=exif)
    write_video(source / "drive.mp4", [scene("night", 4)])
    return source


def export(tool, out):
    """What the tool exports when every pre-label is accepted."""
    if tool == "cvat":
        return out / "cvat.zip"
    tasks = json.loads((out / "tasks.json").read_text())
    reviewed = [{"id": n, "data": task["data"], "annotations": task["predictions"]} for n, task in enumerate(tasks)]
    (out / "project-1.json").write_text(json.dumps(reviewed))
    return out


@pytest.mark.parametrize("tool", ["cvat", "label-studio"])
def test_masks_come_back(segmentation_store, footage, out, tool):
    found = cl_ray.sample(footage, out=out, store=segmentation_store, prelabel=tool)
    assert {Image.open(path).size for path in found.frames} == {(160, 128)} and str(out) in found.instructions
    dataset, model = open_dataset(DataSpec(data=str(export(tool, out)))), cl_ray.load(segmentation_store)
    assert len(dataset.train) == 4
    for sample in dataset.train:
        answer = model.predict(read_image(sample.image))
        assert (np.array(dataset.classes)[dataset.read_mask(sample)] == np.array(answer.classes)[answer.mask]).all()


@pytest.mark.parametrize("tool", ["cvat", "label-studio"])
def test_boxes_come_back(detection_store, footage, out, tool):
    cl_ray.sample(footage, out=out, store=detection_store, prelabel=tool)
    dataset, model = open_dataset(DataSpec(data=str(export(tool, out)))), cl_ray.load(detection_store)
    answers = [model.predict(read_image(sample.image)).detections for sample in dataset.train]
    assert len(answers) == 4 and any(answers)
    for sample, detections in zip(dataset.train, answers, strict=True):
        boxes = dataset.read_boxes(sample)
        assert [dataset.classes[label] for label in boxes.labels] == [found.label for found in detections]
        np.testing.assert_allclose(boxes.xyxy, np.reshape([found.box for found in detections], (-1, 4)), atol=0.01)


def test_label_studios_interface_offers_every_class(segmentation_store, footage, out):
    cl_ray.sample(footage, out=out, store=segmentation_store, prelabel="label-studio", most=1)
    labels = ElementTree.parse(out / "interface.xml").findall("BrushLabels/Label")
    assert tuple(label.get("value") for label in labels) == cl_ray.load(segmentation_store).expert("day").classes


def test_classes_that_are_drawn_alike_get_their_own_colours(tmp_path):
    answer = Prediction("day", version="", classes=("tree", "vegetation", "background"), mask=np.uint8([[0, 1, 2]]))
    write_cvat(str(tmp_path), [Prelabelled("images/a.png", b"", (3, 1), answer)])
    with zipfile.ZipFile(tmp_path / "cvat.zip") as archive:
        tree, vegetation, background = read_image(archive.read("SegmentationClass/a.png"))[0].tolist()
    assert tree != vegetation and background == [0, 0, 0]


def test_prelabels_take_a_store(footage, out):
    with pytest.raises(ClRayError, match="--prelabel and --store go together"):
        cl_ray.sample(footage, out=out, prelabel="cvat")
    assert not Path(out).exists()
