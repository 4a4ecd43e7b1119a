import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import cl_ray
from cl_ray.core.errors import ClRayError, ConfigError, DataError
from cl_ray.core.hardware import CPU
from cl_ray.core.tensors import to_batch
from cl_ray.data import list_images, read_image
from cl_ray.data.scenes import generate_scene
from cl_ray.models.yolo.adoption import adopt, write_untrained
from cl_ray.models.yolo.expert import YoloExpert
from cl_ray.models.yolo.network import Detector
from cl_ray.store import Store
from tests.stores import domains, learn_here

BRIEF = {"steps": 2, "batch_size": 2, "image_size": 128}
STREETS = [generate_scene("day", seed, shuttles=True).image for seed in range(500, 506)]


@pytest.fixture
def detector(tmp_path, detection_store):
    return shutil.copytree(detection_store, tmp_path / "store")


def shuttles(store, domain="day"):
    answers = cl_ray.load(store).predict(STREETS, domain=domain)
    return [[(d.score, d.box) for d in answer.detections if d.label == "shuttle"] for answer in answers]


def test_the_new_class_is_found_beside_the_old_ones(detection_store):
    scores = cl_ray.evaluate(detection_store)
    assert scores["routing_accuracy"] == 100
    assert scores["domains"]["day"]["map50"] > 5
    assert scores["classes"]["shuttle"]["map50"] > 30
    assert cl_ray.load(detection_store).predict(STREETS[0]).classes == ("car", "person", "shuttle")


def test_a_second_class_leaves_the_base_and_the_first_bit_identical(detector, box_scenes):
    def raw_outputs():
        return [raw[:2] for raw in cl_ray.load(detector).expert("day").expert.raw(to_batch(STREETS))]

    before = raw_outputs()
    van = {"data": box_scenes / "shuttle", "negatives": box_scenes / "night/images", "base_data": box_scenes / "day"}
    metrics = learn_here({"store": detector, "train": BRIEF, "new_classes": {"van": van}})["van"].metrics
    torch.testing.assert_close(raw_outputs()[:3], before, rtol=0, atol=0)
    assert set(metrics["depth_trials"]) >= {"all"}


def test_a_specialist_screens_out_the_negatives_that_hold_its_class(detector, box_scenes, tmp_path):
    cameras = shutil.copytree(box_scenes / "day/images/train", tmp_path / "cameras")
    planted = [str(cameras / f"planted-{number}.png") for number in range(len(STREETS))]
    for path, street in zip(planted, STREETS, strict=True):
        Image.fromarray(street).save(path)
    # Extending starts from the trained specialist, so two steps make a trial that knows the class.
    more = {"data": box_scenes / "shuttle", "negatives": cameras, "specialist": {"second_look": 0}}
    config = {"store": detector, "train": {**BRIEF, "lr": 1e-6}, "new_classes": {"shuttle": more}}
    negatives = learn_here(config, extend=True)["shuttle"].metrics["negatives"]
    assert len(set(negatives["review"]) & set(planted)) >= 3 and len(set(negatives["review"]) - set(planted)) <= 2
    assert negatives["trained_on"] == 30 - len(negatives["review"])


def test_no_change_to_the_domains_makes_a_class_vanish(detector, box_scenes, tmp_path):
    before = shuttles(detector)
    assert any(before)
    other = write_untrained("yolov8n.yaml", ("car", "person"), tmp_path / "other.pt")
    learn_here({"store": detector, "domains": {"day": {"data": box_scenes / "day/images", "adopt": other}}}, force=True)
    assert cl_ray.describe(detector)["classes"][0]["on_pinned_base"] == ["day"]
    assert all(set(old) <= set(new) for old, new in zip(before, shuttles(detector), strict=True))
    cl_ray.rollback(detector, "day")
    assert shuttles(detector) == before
    cl_ray.remove(detector, "day")
    assert any(shuttles(detector, "night"))
    with pytest.raises(ClRayError, match="last domain"):
        cl_ray.remove(detector, "night")


def test_each_base_gets_its_specialist(detector, box_scenes, tmp_path):
    other = write_untrained("yolo26n.yaml", ("car", "person"), tmp_path / "other.pt")
    night = {"data": box_scenes / "night/images", "adopt": other}
    config = {"store": detector, "train": BRIEF, "specialist": {"depth": "neck"}, "domains": {"night": night}}
    learn_here({**config, "new_classes": {"van": {"data": box_scenes / "shuttle"}}}, force=True)
    van = cl_ray.describe(detector)["classes"][1]
    assert (van["name"], van["on_pinned_base"], len(van["jobs"])) == ("van", [], 2)


def test_of_several_classes_only_those_that_the_base_lacks_are_learned(tmp_path, box_scenes):
    base = write_untrained("yolov8n.yaml", ("Car", "bus"), tmp_path / "base.pt")
    config = {"store": tmp_path / "store", "expert": {"weights": base}, "train": BRIEF, "specialist": {"depth": 15}}
    outcomes = learn_here({**config, "new_classes": {"walkers": {"data": box_scenes / "day"}}})
    assert "forgetting" in outcomes["walkers"].metrics
    answer = cl_ray.load(tmp_path / "store").predict(STREETS[0])
    assert (answer.domain, answer.unknown, answer.classes) == ("base", False, ("Car", "bus", "person"))

    learn_here({"store": tmp_path / "store", "train": BRIEF, "domains": domains(box_scenes, "night")})
    routes = cl_ray.load(tmp_path / "store").route([STREETS[0], box_scenes / "night/images/train/0003.png"])
    assert [(route.domain, route.unknown) for route in routes] == [("base", True), ("night", False)]


def test_a_fine_tuned_checkpoint_whose_head_kept_its_pretrained_width(tmp_path):
    checkpoint = torch.load(
        write_untrained("yolov8n.yaml", list("abcdefghij" * 8), tmp_path / "a.pt"), weights_only=False
    )
    model = checkpoint["model"]
    model.names, model.yaml["nc"] = {0: "tram"}, 1
    for tower in model.model[-1].cv3:
        tower[2] = torch.nn.Conv2d(80, 1, 1)
    torch.save(checkpoint, tmp_path / "a.pt")
    objects = Store(tmp_path).objects
    (found,) = YoloExpert(adopt(str(tmp_path / "a.pt"), 64, objects), objects, CPU).predict(STREETS[:1])
    assert {detection.label for detection in found} == {"tram"}


def test_faster_rcnn_experts(tmp_path, box_scenes):
    config = {"store": tmp_path, "expert": {"arch": "faster_rcnn"}, "train": {**BRIEF, "steps": 1, "image_size": 64}}
    few = {"data": box_scenes / "day", "keep": ["car"], "init": "night"}
    learn_here({**config, "domains": {**domains(box_scenes, "night"), "day": few}})
    found = cl_ray.load(tmp_path).predict(STREETS[0], domain="day", confidence=0.001).detections
    assert {detection.label for detection in found} == {"car"}
    assert all(0 <= x1 < x2 <= 160 and 0 <= y1 < y2 <= 128 for x1, y1, x2, y2 in (d.box for d in found))


def test_clear_messages(tmp_path, box_scenes, scenes, yolo_checkpoint):
    from ultralytics.nn.tasks import ClassificationModel

    def add(data, base=yolo_checkpoint):
        learn_here({"store": tmp_path / "store", "expert": {"weights": base}, "new_classes": {"new": {"data": data}}})

    with pytest.raises(DataError, match="nothing new in it"):
        add(box_scenes / "day")
    with pytest.raises(DataError, match="labelled for segmentation"):
        add(scenes / "day")
    for labels in shutil.copytree(box_scenes / "shuttle", tmp_path / "blank").rglob("*.txt"):
        labels.write_text("")
    with pytest.raises(DataError, match="no label of any"):
        add(tmp_path / "blank")
    torch.save({"model": ClassificationModel("yolo11n-cls.yaml", verbose=False)}, tmp_path / "cls.pt")
    with pytest.raises(ConfigError, match="for the task 'classify'"):
        add(box_scenes / "shuttle", tmp_path / "cls.pt")
    with pytest.raises(ConfigError, match="not an Ultralytics checkpoint"):
        add(box_scenes / "shuttle", box_scenes / "day/data.yaml")
    too_deep = {"expert": {"weights": yolo_checkpoint, "depth": 99}, "specialist": {"depth": 99}}
    for section in ("domains", "new_classes"):
        with pytest.raises(ConfigError, match="there is no layer 99"):
            learn_here({"store": tmp_path / "store", **too_deep, section: {"new": {"data": box_scenes / "shuttle"}}})
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    "tampered",
    [{"activation": "print(1)"}, {"head": [[-1, 1, "TorchVision", []]]}, {"head": [[-1, 1, "Conv", ["ast"]]]}],
)
def test_a_stored_architecture_is_checked_before_it_is_built(tampered):
    with pytest.raises(ClRayError, match="The stored detector"):
        Detector({"model": {"nc": 1, "backbone": [], "head": [], **tampered}, "strides": [8]})


@pytest.mark.parametrize("name", ["yolov8n.pt", "yolo26n.pt"])
def test_an_adopted_detector_answers_as_ultralytics_does(real, tmp_path, name):
    from ultralytics.nn.tasks import load_checkpoint
    from ultralytics.utils.nms import non_max_suppression

    objects, weights = Store(tmp_path).objects, str(real / "weights" / name)
    frame = read_image(list_images(str(real / "data/bdd/day/images/val"))[0])[:704:2, ::2]
    (ours,) = YoloExpert(adopt(weights, 640, objects, exact=True), objects, CPU).predict([frame])
    reference = load_checkpoint(weights)[0]
    reference.end2end = False
    (theirs,) = non_max_suppression(reference(to_batch([frame]) / 255), iou_thres=0.7)
    assert [found.label for found in ours] == [reference.names[int(label)] for label in theirs[:, 5]] != []
    expected = np.clip(theirs[:, :5].numpy(), 0, [640, 352, 640, 352, 1])
    np.testing.assert_allclose([(*found.box, found.score) for found in ours], expected, atol=0.01)


def test_an_adopted_detector_runs_at_the_size_that_it_was_trained_at(tmp_path, box_scenes, yolo_checkpoint):
    checkpoint = torch.load(yolo_checkpoint, weights_only=False)
    torch.save({**checkpoint, "train_args": {"imgsz": 250}}, tmp_path / "own.pt")
    day = {"data": box_scenes / "day/images", "adopt": tmp_path / "own.pt"}
    learn_here({"store": tmp_path / "store", "domains": {"day": day}})
    assert cl_ray.load(tmp_path / "store").expert("day").long_side == 256


def test_experts_of_one_base_share_it(detection_store):
    model = cl_ray.load(detection_store)
    assert model.expert("day").expert.detector is model.expert("night").expert.detector
