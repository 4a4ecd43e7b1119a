"""Each of the papers' experiments runs for a step or two, on generated files in the published layouts."""

from pathlib import Path

import pytest

from cl_ray.config import load_config
from cl_ray.data.scenes import write_scenes
from cl_ray.models.faster_rcnn.network import describe as describe_detector
from cl_ray.models.smp.network import describe
from tests.data import layouts

CONFIGS = Path(__file__).parents[2] / "configs"
BRIEF = ("train.steps=1", "train.batch_size=2", "train.image_size=64", "router.steps=1")
TINY = (*BRIEF, "expert.encoder=tu-test_resnet", "expert.pretrained=false")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("published")
    for write in (layouts.cityscapes, layouts.acdc, layouts.idd, layouts.dark_zurich):
        write(root / write.__name__, val=1)
    layouts.nighttime_driving(root / "nighttime_driving", test=1)
    layouts.write(root / "cityscapes-generated", {"0.png": layouts.scene("generated").image})
    with pytest.MonkeyPatch.context() as patch:
        scene = layouts.scene
        patch.setitem(layouts.SHIFT_DOMAINS, "overcast", ("overcast", "daytime"))
        patch.setattr(layouts, "scene", lambda name, condition: scene(name, condition.replace("overcast", "day")))
        layouts.shift(root / "shift", val=1, conditions=tuple(layouts.SHIFT_DOMAINS))
    write_scenes(root / "shuttle", "day", train=8, val=2, task="detection", shuttles=True)
    for split in ("train2017", "val2017"):
        drawn = {number: layouts.scene(f"{split} {number}") for number in (1, 2)}
        boxes = [
            (n, label, box) for n, s in drawn.items() for label, box in zip(s.labels, s.boxes.tolist(), strict=True)
        ]
        instances = {
            "images": [{"id": n, "file_name": f"{n:012}.jpg", "width": 96, "height": 64} for n in drawn],
            "categories": [{"id": 1, "name": "person"}, {"id": 3, "name": "car"}],
            "annotations": [
                {"id": i, "image_id": n, "category_id": 3 if label == "car" else 1, "bbox": [x, y, x2 - x, y2 - y]}
                for i, (n, label, (x, y, x2, y2)) in enumerate(boxes)
            ],
        }
        images = {f"{split}/{n:012}.jpg": scene.image for n, scene in drawn.items()}
        layouts.write(root / "coco", {f"annotations/instances_{split}.json": instances, **images})
    return root


@pytest.fixture
def run(compare_here, data, tmp_path):
    def run(name, *overrides):
        report = compare_here(CONFIGS / "paper" / f"{name}.yaml", tmp_path, f"data_root={data}", *overrides)
        assert not report["left_out"] and report["tables"]["scores"]["rows"].keys() == report["methods"].keys()
        return report

    return run


@pytest.mark.parametrize("path", sorted([*CONFIGS.glob("paper/*"), *CONFIGS.glob("compare/*")]), ids=lambda p: p.stem)
def test_each_config_names_a_model_that_exists(path):
    config = load_config(path, ["store=unused"])
    described = describe_detector(config.expert) if config.task != "segmentation" else describe(config.expert, 19)
    assert ("resnet101" in described["encoder"]) == (path.parent.name == "paper" and path.stem != "arc")


def test_cityscapes_to_acdc(run):
    tables = run("cityscapes_acdc", *TINY)["tables"]
    assert {"ilt", "replay"} < tables["scores"]["rows"].keys()
    assert tables["unseen"]["columns"] == ["dark_zurich", "nighttime_driving"]


def test_shift(run):
    tables = run("shift", *TINY)["tables"]
    assert tables["scores"]["columns"][:5] == ["day", "night", "fog", "rain", "overcast"]


def test_joint_training_on_idd_is_scored_on_the_classes_of_cityscapes(run):
    report = run("cityscapes_idd", *TINY, "compare.class_map={autorickshaw: car}")
    classes = {row["method"]: set(row["iou"]) for row in report["scores"] if row["data"] == "idd"}
    assert classes["single_task"] - classes["joint"] == {"autorickshaw"} and "car" in classes["joint"]
    cell = report["tables"]["scores"]["rows"]["joint"]["idd"]
    assert cell["mapped"] and "gain" not in cell


def test_shift_detection(run):
    report = run("shift_detection", *TINY, "compare.methods=[fine_tuning, pss, joint]")
    assert report["tables"]["scores"]["title"] == "mAP50-95" and {cost["steps"] for cost in report["costs"]} == {2}


def test_arc(run, yolo_checkpoint):
    report = run("arc", *BRIEF, f"expert.weights={yolo_checkpoint}")
    assert list(report["methods"]) == ["base", "fine_tuning", "ewc", "lwf", "second_head", "arc", "default", "joint"]
    assert report["tables"]["scores"]["columns"] == ["base", "shuttle", "(forgetting)"]
    assert report["tables"]["class shuttle"]["columns"] == ["mAP50-95", "mAP50", "precision", "recall"]
    size = {cost["method"]: cost["megabytes"] for cost in report["costs"]}
    assert size["arc"] > size["second_head"] > size["base"] == pytest.approx(size["fine_tuning"], rel=0.01)
