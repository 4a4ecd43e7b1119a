"""Classes and conditions on a base that already finds cars, and calls a shuttle one."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import cl_ray
from cl_ray.cli.detection_notes import detection_counts, detection_notes
from cl_ray.core.boxes import overlaps
from cl_ray.core.errors import ConfigError
from cl_ray.data.scenes import generate_scene, write_scenes
from cl_ray.models.yolo.adoption import write_untrained
from cl_ray.models.yolo.branch import Branch
from tests.stores import learn_here

STREETS = [generate_scene("day", seed, shuttles=True).image for seed in range(500, 508)]
STILL = {"steps": 1, "batch_size": 2, "lr": 1e-9}


@pytest.fixture(scope="module")
def base(tmp_path_factory, box_scenes):
    """A YOLO small enough to learn cars and people from nothing in seconds. It has never seen a bus."""
    root = tmp_path_factory.mktemp("known-base")
    backbone = [[-1, 1, "Conv", [width, 3, stride]] for width, stride in ((16, 2), (32, 2), (32, 2), (32, 1), (32, 1))]
    architecture = {"nc": 2, "backbone": backbone, "head": [[[4], 1, "Detect", ["nc"]]]}
    (root / "small.yaml").write_text(json.dumps(architecture))
    weights = write_untrained(str(root / "small.yaml"), ("car", "person"), root / "base.pt")
    train = {"steps": 300, "batch_size": 4, "image_size": 128, "lr": 0.01, "mosaic": 0}
    day = {"data": box_scenes / "day", "expert": {"weights": weights, "depth": "all"}, "train": train}
    learn_here({"store": root / "store", "domains": {"day": day}})
    model, checkpoint = cl_ray.load(root / "store"), torch.load(weights, weights_only=False)
    assert list(model.domains) == ["day"], "an untrained base is no help with unknown frames"
    branch = Branch.load(model.domains["day"].networks[0], model.store.objects)
    *layers, head = checkpoint["model"].model
    for own, learned in zip((*layers, head.cv2, head.cv3), (*branch.layers, *branch.head.towers.values()), strict=True):
        own.load_state_dict(learned.state_dict())
    torch.save({**checkpoint, "train_args": {"imgsz": 128}}, weights)
    return weights


def shuttle_pictures(folder, count, seed):
    return write_scenes(folder, "day", train=count, val=12, seed=seed, task="detection", shuttles=True)


def add(store, name="shuttle", *, extend=False, base=None, **new):
    config = {"store": store, "expert": {"weights": base}, "new_classes": {name: new}}
    return learn_here(config, extend=extend)[name]


def found(store, label, frames=STREETS):
    return [d for answer in cl_ray.load(store).predict(frames) for d in answer.detections if d.label == label]


@pytest.fixture(scope="module")
def from_five(tmp_path_factory, base):
    """Its pictures are gone."""
    root = tmp_path_factory.mktemp("from-five")
    outcome = add(root / "store", base=base, data=shuttle_pictures(root / "five", 5, seed=3))
    shutil.rmtree(root / "five")
    return root / "store", outcome


@pytest.fixture
def store(tmp_path, from_five):
    return shutil.copytree(from_five[0], tmp_path / "store")


def test_five_pictures_make_a_class_without_training(from_five):
    store, outcome = from_five
    metrics = outcome.metrics
    assert (metrics["method"], metrics["look_alikes"], metrics["cautious"]) == (
        "crops",
        {"shuttle": ["car"]},
        ["shuttle"],
    )
    assert metrics["recall"] > 40 and metrics["intervals"]["recall"][0] < metrics["recall"] - 10
    assert "--negatives" in " ".join(detection_notes(metrics))
    assert detection_counts(metrics).endswith("false alarms not counted")
    assert "car" in {shuttle.base_label for shuttle in found(store, "shuttle")}
    for answer in cl_ray.load(store).predict(STREETS):
        cars, shuttles = ([d for d in answer.detections if d.label == label] for label in ("car", "shuttle"))
        assert (overlaps(cars, shuttles) < 0.5).all()


def test_compiled_graphs_give_the_same_answers(from_five):
    on_torch, compiled = (
        cl_ray.load(from_five[0], "fp32", backend=name).predict(STREETS[:3]) for name in ("torch", "onnxruntime")
    )
    ours, theirs = ([d for answer in answers for d in answer.detections] for answers in (on_torch, compiled))
    assert [d.label for d in ours] == [d.label for d in theirs] and "shuttle" in {d.label for d in ours}
    np.testing.assert_allclose([(*d.box, d.score) for d in ours], [(*d.box, d.score) for d in theirs], atol=0.01)


def test_extending_needs_none_of_the_earlier_pictures(store, tmp_path):
    outcome = add(store, extend=True, data=shuttle_pictures(tmp_path / "more", 12, seed=4))
    assert outcome.status == "published" and outcome.metrics["map"] >= outcome.metrics["previous"]["map"] - 1
    assert any(note.startswith("old and new") for note in detection_notes(outcome.metrics))
    model = cl_ray.load(store)
    assert len(model.store.trained_on(model.new_classes["shuttle"])) == 5 + 12
    assert add(store, extend=True, data=tmp_path / "more").status == "skipped"
    assert add(store, data=tmp_path / "gone").status == "skipped"
    with pytest.raises(ConfigError, match="no live class named 'tram'"):
        add(store, "tram", extend=True, data=tmp_path / "more")
    with pytest.raises(ConfigError, match="nothing to extend"):
        add(store, extend=True)


def test_negatives_are_learned_from_screened_and_counted_apart(store, tmp_path):
    cameras = write_scenes(tmp_path / "cameras", "day", train=56, val=0, seed=5, task="detection") / "images/train"
    planted = [str(cameras / f"zz-{number}.png") for number in range(4)]
    for path, street in zip(planted, STREETS, strict=False):
        Image.fromarray(street).save(path)
    five = shuttle_pictures(tmp_path / "five", 5, seed=3)
    metrics = add(store, data=five, negatives=cameras).metrics
    negatives = metrics["negatives"]
    assert set(negatives["review"]) <= set(planted) and len(negatives["review"]) >= 2
    assert negatives["trained_on"] + negatives["held_out"] + len(negatives["review"]) == 60
    assert negatives["held_out"] == 12 and negatives["false_alarms"] <= 1
    assert metrics["cautious"] == [] and metrics["recall"] > 40


def test_a_class_that_takes_objects_says_whose_and_what_that_costs(store, box_scenes, tmp_path):
    """The new class is given the cars, so the base's classes must lose."""
    cars = {"data": box_scenes / "day", "keep": ["car"], "base_data": box_scenes / "day"}
    metrics = add(store, "taxi", **cars).metrics
    before, after = metrics["base_ap"]["car"]
    assert after < 0.5 * before and metrics["forgetting"] > 2
    assert metrics["base_map_after"] == pytest.approx(
        cl_ray.evaluate(store, {"base": box_scenes / "day"})["domains"]["base"]["map"], abs=0.1
    )

    taken = add(store, "minibus", data=shuttle_pictures(tmp_path / "many", 20, seed=6)).metrics["takes"]
    assert taken["shuttle"]["taken"] > 0


def test_confirmed_false_alarms_go_away(base, box_scenes, tmp_path):
    """Taught only what cars look like by day, the class takes shuttles too."""
    store, alarms = tmp_path / "store", tmp_path / "alarms"
    add(store, "taxi", base=base, data=box_scenes / "day", keep=["car"], specialist={"second_look": 0.01})
    alarms.mkdir()
    for number, street in enumerate(STREETS):
        for index, taxi in enumerate(found(store, "taxi", [street])):
            if overlaps([taxi], shuttle_boxes(500 + number)).max() > 0.5:
                left, top, right, bottom = map(int, taxi.box)
                alone = np.full_like(street, 114)
                alone[max(0, top - 8) : bottom + 8, max(0, left - 8) : right + 8] = street[
                    max(0, top - 8) : bottom + 8, max(0, left - 8) : right + 8
                ]
                Image.fromarray(alone).save(alarms / f"{number}-{index}.png")
    counts = add(store, "taxi", extend=True, negatives=alarms).metrics["previous"]["alarms"]
    assert counts["before"] > 0 and counts["after"] == 0


def shuttle_boxes(seed):
    scene = generate_scene("day", seed, shuttles=True)
    return np.array([box for box, label in zip(scene.boxes, scene.labels, strict=True) if label == "shuttle"])


def add_condition(store, base, data, names, **settings):
    renamed = shutil.copytree(data, store.parent / f"{store.name}-data")
    (renamed / "data.yaml").write_text(json.dumps({"train": "images/train", "val": "images/val", "names": names}))
    domain = {"data": renamed, "expert": {"weights": base}, "train": STILL, **settings}
    return learn_here({"store": store, "domains": {"day": domain}})["day"].metrics


def test_a_conditions_spelling_of_a_class_makes_no_difference(base, box_scenes, tmp_path):
    plain = add_condition(tmp_path / "plain", base, box_scenes / "day", ["car", "person"])
    spelled = add_condition(tmp_path / "spelled", base, box_scenes / "day", ["Car", "PER_SON", "bus"])
    assert spelled["map"] == plain["map"] > 5
    assert cl_ray.load(tmp_path / "spelled").predict(STREETS[0], domain="day").classes == ("car", "person")


def test_a_class_of_another_name_is_recognised_by_its_objects(base, box_scenes, tmp_path):
    metrics = add_condition(tmp_path / "store", base, box_scenes / "day", ["Automobile", "person"])
    assert metrics["same_as"] == {"Automobile": "car"} and metrics["ap"]["Automobile"] > 5
    assert "the base's car" in " ".join(detection_notes(metrics))
    assert cl_ray.load(tmp_path / "store").predict(STREETS[0], domain="day").classes == ("Automobile", "person")


def test_the_base_keeps_a_class_that_training_made_worse(base, box_scenes, tmp_path):
    ruinous = {"steps": 6, "batch_size": 2, "lr": 0.5}
    data = write_scenes(tmp_path / "day", "day", train=60, val=6, seed=8, task="detection")
    metrics = add_condition(tmp_path / "store", base, data, ["car", "person"], train=ruinous, base_data=data)
    assert "car" in metrics["kept_by_base"] and metrics["ap_of_base"]["car"] > 5
    assert metrics["ap"]["car"] == pytest.approx(metrics["ap_of_base"]["car"], abs=1)
    assert metrics["base_ap"]["car"][1] == pytest.approx(metrics["base_ap"]["car"][0], abs=1)


def test_a_condition_leaves_unknown_frames_to_the_base_and_its_objects_to_later_classes(base, box_scenes, tmp_path):
    data = write_scenes(tmp_path / "day", "day", train=48, val=4, seed=8, task="detection")
    add_condition(store := tmp_path / "store", base, data, ["car", "person"])
    routes = cl_ray.load(store).route([data / "images/train/0003.png", box_scenes / "night/images/train/0003.png"])
    assert [route.domain for route in routes] == ["day", "base"]
    metrics = add(store, data=shuttle_pictures(tmp_path / "five", 5, seed=3)).metrics
    assert (metrics["condition_frames"], metrics["cautious"]) == (48, []) and metrics["recall"] > 40


def test_an_extended_condition_keeps_the_classes_that_its_new_frames_do_not_label(base, box_scenes, tmp_path):
    add_condition(store := tmp_path / "store", base, box_scenes / "day", ["Automobile", "walker"])
    before = cl_ray.load(store).expert("day").classes
    more = {"data": shuttle_pictures(tmp_path / "more", 6, seed=2), "train": STILL}
    learn_here({"store": store, "domains": {"day": more}}, extend=True, force=True)
    assert cl_ray.load(store).expert("day").classes == (*before, "shuttle")
    assert any(d.label == "Automobile" for p in cl_ray.load(store).predict(STREETS, domain="day") for d in p.detections)
