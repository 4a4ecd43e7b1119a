"""Scores that were once wrong, and comparisons."""

import shutil
from contextlib import nullcontext

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

import cl_ray
from cl_ray.cli import app
from cl_ray.core.errors import ClRayError
from cl_ray.data.scenes import CLASSES, write_scenes
from cl_ray.engine.jobs import InProcess
from cl_ray.metrics.segmentation import MaskMetric
from cl_ray.tasks.evaluate.datasets import choose_test_sets
from tests.stores import QUICK, learn_here

SMALL = {"size": (64, 48)}


def learn(store, name, data, stage=False, **options):
    config = {**QUICK, **options, "store": store, "domains": {name: {"data": data}}}
    return learn_here(config, stage=stage, force=not stage)[name]


def run(*arguments):
    result = CliRunner().invoke(app, ["evaluate", *map(str, arguments)], catch_exceptions=False)
    return " ".join(result.output.split())


@pytest.fixture(scope="module")
def staged(tmp_path_factory, segmentation_store, scenes):
    """Day and night, with fog staged."""
    store = shutil.copytree(segmentation_store, tmp_path_factory.mktemp("staged") / "store")
    learn(store, "fog", scenes / "fog", stage=True)
    return store


@pytest.fixture(scope="module")
def renamed(tmp_path_factory):
    """A store, and data that names its own classes, two of which the store has merged."""
    root = tmp_path_factory.mktemp("renamed")
    data = write_scenes(root / "day", "day", train=4, val=3, **SMALL)
    (data / "classes.txt").write_text("\n".join(CLASSES))
    learn(root / "store", "day", data, classes=None, rename={"road": "ground", "sidewalk": "ground"})
    return root / "store", data


def test_a_copy_of_the_data_is_read_as_the_original_was(renamed, tmp_path):
    store, data = renamed
    original = cl_ray.evaluate(store)["domains"]
    assert cl_ray.evaluate(store, {"day": shutil.copytree(data, tmp_path / "copy")})["domains"] == original
    assert "ground" in original["day"]["iou"]


def test_other_data_takes_the_renames_that_apply(renamed, tmp_path):
    data = write_scenes(tmp_path / "later", "day", train=0, val=3, seed=5, **SMALL)
    (data / "classes.txt").write_text("\n".join(name.replace("sidewalk", "kerb") for name in CLASSES))
    scored = cl_ray.evaluate(renamed[0], {"day": data})["domains"]["day"]["iou"]
    assert {"ground", "kerb"} <= scored.keys() and "road" not in scored


def test_a_staged_store_scores_as_it_will_when_promoted(staged, scenes, tmp_path):
    result = cl_ray.evaluate(staged, staged="fog")
    promoted = shutil.copytree(staged, tmp_path / "store")
    cl_ray.promote(promoted, "fog")
    assert result["domains"] == cl_ray.evaluate(promoted)["domains"]
    assert result["changes"]["fog"]["before"] == cl_ray.evaluate(staged, {"other": scenes / "fog"})["miou"]
    assert (result["changes"]["day"]["change"], result["changes"]["day"]["interval"]) == (0, [0, 0])
    assert "fog" not in cl_ray.load(staged).domains


def test_data_named_after_a_staged_domain_scores_that_version(staged, scenes):
    result = cl_ray.evaluate(staged, [f"fog={scenes / 'fog'}"])
    assert result["staged"] == "fog" and result["confusion"]["fog"]["fog"] == 6
    assert result["miou"] == cl_ray.evaluate(cl_ray.load(staged, staged="fog"), {"fog": scenes / "fog"})["miou"]


def test_a_name_with_nothing_staged(staged):
    with pytest.raises(ClRayError, match=r"no staged version of day\. Staged: fog"):
        cl_ray.evaluate(staged, staged="day")


def test_grown_data_is_scored_only_on_frames_that_no_version_trained_on(tmp_path):
    store, data = tmp_path / "store", write_scenes(tmp_path / "day", "day", train=12, val=0, **SMALL)

    def scored(*models):
        return [int(example.image[-8:-4]) for example in choose_test_sets(models, {}, {}).splits["day"].examples]

    learn(store, "day", data)
    assert scored(cl_ray.load(store)) == [10, 11]
    write_scenes(data, "day", train=14, val=0, **SMALL)
    assert scored(cl_ray.load(store)) == [10, 11, 12, 13]
    learn(store, "day", data, stage=True)
    assert scored(cl_ray.load(store), cl_ray.load(store, staged="day")) == [12, 13]
    assert "day has a staged version" in run(store)


def test_training_frames_are_known_by_content_under_any_name(segmentation_store, scenes, tmp_path):
    for kind in ("images", "masks"):
        shutil.copytree(scenes / "day" / kind / "val", tmp_path / kind)
        for number in range(4):
            shutil.copy(scenes / "day" / kind / f"train/000{number}.png", tmp_path / kind / f"new{number}.png")
    result = cl_ray.evaluate(segmentation_store, {"day": tmp_path})
    assert result["domains"]["day"] == cl_ray.evaluate(segmentation_store)["domains"]["day"]
    assert result["notes"] == ["day: left out 4 frames that the store trained on."]
    for file in tmp_path.glob("*/0*.png"):
        file.unlink()
    with pytest.raises(ClRayError, match="trained on every frame"):
        cl_ray.evaluate(segmentation_store, {"day": tmp_path})


@pytest.mark.parametrize("split", ["val", "test"])
def test_copies_of_training_frames_are_left_out(segmentation_store, tmp_path, split):
    data = write_scenes(tmp_path / "rain", "rain", train=4, val=3, **SMALL)
    expected = cl_ray.evaluate(segmentation_store, data)["domains"]
    for kind in ("images", "masks"):
        (data / kind / "val").rename(data / kind / split)
        for number in range(2):
            shutil.copy(data / kind / f"train/000{number}.png", data / kind / split / f"copy{number}.png")
    assert cl_ray.evaluate(segmentation_store, data)["domains"] == expected
    assert "rain: left out 2 frames copied from the training split." in run(segmentation_store, data)


def test_the_score_is_that_of_the_predictions(segmentation_store, scenes):
    model, metric = cl_ray.load(segmentation_store), MaskMetric(CLASSES)
    split = choose_test_sets([model], {}, {}).splits["night"]
    for index in range(len(split)):
        metric.add(split.mask(index), model.predict(split.image(index)).mask, CLASSES)
    assert cl_ray.evaluate(model)["domains"]["night"]["iou"] == pytest.approx(metric.result()["iou"], abs=0.05)


def test_a_plain_yolo_is_a_baseline(detection_store, yolo_checkpoint, box_scenes, tmp_path):
    data = {"day": box_scenes / "day"}
    alone = cl_ray.evaluate(yolo_checkpoint, data, image_size=128)
    beside = cl_ray.evaluate(detection_store, data, baseline=yolo_checkpoint, report=tmp_path / "page.html")
    assert beside["baseline"]["domains"] == alone["domains"]
    assert beside["changes"]["day"]["change"] == beside["map"] - alone["map"] > 0
    with pytest.raises(ClRayError, match="takes data to score on"):
        cl_ray.evaluate(yolo_checkpoint)


def test_a_new_classes_alarms_are_counted_where_it_is_not_labelled(detection_store, box_scenes, tmp_path):
    data = shutil.copytree(box_scenes / "shuttle", tmp_path / "unmarked")
    shutil.rmtree(data / "images/train")
    shutil.rmtree(data / "labels/train")
    (data / "data.yaml").write_text("val: images/val\nnames: [car]\n")
    answers = cl_ray.load(detection_store).predict(sorted(data.glob("images/val/*")))
    counts = [sum(found.label == "shuttle" for found in answer.detections) for answer in answers]
    result = cl_ray.evaluate(detection_store, {"streets": data, "shuttle": box_scenes / "shuttle"})
    assert result["domains"]["streets"]["alarms"] == {
        "shuttle": {"boxes": sum(counts), "frames": sum(map(bool, counts))}
    }
    assert sum(counts) and result["classes"]["shuttle"]["alarms"] == {}
    assert f"shuttle unmarked {sum(map(bool, counts))} of 8" in run(detection_store, data)


def test_the_comparison_is_printed_and_fits_a_phone(staged, tmp_path):
    printed = run(staged, "--staged", "fog", "--report", tmp_path / "page.html")
    assert "live staged change 95% interval" in printed and "fog: IoU by class" in printed
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 390, "height": 800})
        page.goto((tmp_path / "page.html").as_uri())
        assert "Staged against live" in (text := page.inner_text("body")) and ("Gained" in text or "Lost" in text)
        assert page.evaluate(
            "[document.body, ...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= 390)"
        )


def test_a_domain_from_a_labelling_tools_export(store, scenes, tmp_path, monkeypatch):
    monkeypatch.setattr("cl_ray.distributed.learning.RayRunner", lambda *_: nullcontext(InProcess()))
    cl_ray.sample(scenes / "fog/images/train", out=tmp_path / "fog", store=store, prelabel="cvat", most=3)
    shutil.unpack_archive(tmp_path / "fog/cvat.zip", export := tmp_path / "export")
    for path in export.glob("SegmentationClass/*"):
        unpainted = np.array(Image.open(path))
        unpainted[:20] = 0
        Image.fromarray(unpainted).save(path)
    assert cl_ray.evaluate(store, {"unpainted": export})["miou"] == pytest.approx(100, abs=0.5)
    cl_ray.add_domain(store, "fog", export, "train.steps=2", "train.batch_size=2", force=True)
    assert cl_ray.evaluate(store, {"fog": scenes / "fog"})["domains"]["fog"]["frames"] == 6


def test_a_class_added_to_masks_is_scored_alone(scenes, tmp_path):
    cars = write_scenes(tmp_path / "cars", "day", train=4, val=4, seed=3)
    for path in cars.glob("masks/*/*"):
        Image.fromarray(np.uint8(np.array(Image.open(path)) == CLASSES.index("car"))).save(path)
    config = {"store": tmp_path / "store", "train": {"steps": 3}}
    day = {"data": scenes / "day", "classes": CLASSES, "keep": [name for name in CLASSES if name != "car"]}
    learn_here({**config, "expert": {"encoder": "test_vit", "pretrained": False}, "domains": {"day": day}})
    learn_here({**config, "new_classes": {"car": {"data": cars, "classes": ["background", "object"]}}}, stage=True)

    result = cl_ray.evaluate(config["store"], {"car": cars}, report=tmp_path / "page.html")
    answers = cl_ray.load(config["store"], staged="car").predict(sorted(cars.glob("images/val/*")))
    found = np.stack([answer.mask == answer.classes.index("car") for answer in answers])
    truth = np.stack([np.array(Image.open(path), bool) for path in sorted(cars.glob("masks/val/*"))])
    iou = pytest.approx(100 * (found & truth).sum() / (found | truth).sum(), abs=0.1)
    assert result["classes"]["car"]["iou"] == {"car": iou} and found.any()
    assert (result["changes"]["car"]["before"], result["changes"]["car"]["after"]) == (0, iou)


def test_a_first_domain_is_judged_with_nothing_to_compare(tmp_path):
    learn(tmp_path / "store", "day", write_scenes(tmp_path / "day", "day", train=4, val=2, **SMALL), stage=True)
    result = cl_ray.evaluate(tmp_path / "store", staged="day", report=tmp_path / "page.html")
    assert result["domains"]["day"]["frames"] == 2 and "changes" not in result
